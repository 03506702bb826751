//! The code that `explain` and `view` report on, with all that can be learnt about it from beside it.

use super::diagnostics::Source;
use super::sources::{self, Allocator, Build};
use super::{Located, Reported, Status, arguments, costs, files, skipped};
use crate::mir::Problem;
use crate::pipeline::input::Input;
use crate::pipeline::{Error, Options, study};
use crate::report::history::History;
use crate::report::stats::FunctionStats;
use crate::toolchain::{Toolchain, is_source};
use anyhow::Result;
use clap::ArgMatches;
use std::path::PathBuf;

pub struct Subject<'a> {
    matches: &'a ArgMatches,
    pub options: Options,
    /// The input, as the user has named it.
    pub label: String,
    pub source: Source,
    /// Whether `source` is allocated already.
    pub is_finished: bool,
    /// If so, the same code from before allocation.
    pub earlier: Option<Source>,
    pub build: Option<Build<'a>>,
}

impl<'a> Subject<'a> {
    pub fn new(matches: &'a ArgMatches, toolchain: &'a Toolchain) -> Result<Self> {
        let options = arguments::with_knobs(arguments::study(matches)?, matches);
        let path = arguments::path(matches, "input");
        sources::demand_source(matches, [path].into_iter())?;
        let build = is_source(path).then(|| Build::new(toolchain, path, matches, true)).transpose()?;
        let source = match &build {
            Some(build) => build.code_for(Allocator::chosen(matches), &options)?,
            None => files::read(path)?,
        };
        let label = if build.is_some() { path.display().to_string() } else { source.name.clone() };
        let is_finished = Input::new(&source.text, &options.target).is_ok_and(|input| !study::is_raw(&input));
        let earlier = match (matches.get_one::<PathBuf>("before"), &build) {
            (Some(_), _) if !is_finished => return Err(Error::Usage("--before goes with allocated code".into()).into()),
            (Some(path), _) => Some(files::read(path)?),
            (None, Some(build)) if is_finished => Some(build.before_allocation()?),
            _ => None,
        };
        Ok(Subject { matches, options, label, source, is_finished, earlier, build })
    }

    pub fn located(&self, error: impl Into<Error>) -> Located {
        Located::new(error, &self.source)
    }

    pub fn input(&self) -> Result<Input<'_>, Located> {
        Input::new(&self.source.text, &self.options.target).map_err(|problem| self.located(problem))
    }

    /// The functions that `--function` names, or else all.
    pub fn chosen(&self, input: &Input) -> Result<Vec<usize>, Located> {
        sources::chosen(input, self.matches).map_err(|problem| self.located(problem))
    }

    /// What `report` makes of each function, and why any were skipped. Fails if all were.
    pub fn follow<T: Send>(
        &self,
        input: &Input,
        numbers: &[usize],
        report: impl Fn(&History, Option<&History>) -> Result<T, Problem> + Sync,
    ) -> Result<(Vec<T>, Vec<String>)> {
        let mut earlier = None;
        if let Some(source) = &self.earlier {
            let input = Input::new(&source.text, &self.options.target);
            let input = input.map_err(|problem| Located::new(problem, source))?;
            anyhow::ensure!(
                self.build.is_some() || study::is_raw(&input),
                "{} has no virtual registers, so it is not from before allocation",
                source.name
            );
            earlier = Some(input);
        }
        let subject = study::Subject { input, numbers, earlier: earlier.as_ref() };
        let (reports, refusals) = study::follow(subject, &self.options, report).map_err(|error| self.located(error))?;
        let skipped = skipped::announce(refusals, &self.source, &self.label);
        anyhow::ensure!(skipped.is_empty() || !reports.is_empty(), Reported(Status::BadInput));
        Ok((reports, skipped))
    }

    /// The figures of every function that has any, its callees' stack included.
    pub fn measure(&self) -> Result<Vec<FunctionStats>> {
        let measured = study::measure(&self.source.text, &self.label, &self.options);
        let (mut functions, _) = measured.map_err(|error| self.located(error))?;
        self.set_rivals(&mut functions);
        Ok(functions)
    }

    pub fn set_rivals(&self, functions: &mut [FunctionStats]) {
        if let Some(build) = &self.build {
            costs::set_rivals(functions, build, Allocator::chosen(self.matches), &self.options);
        }
    }
}
