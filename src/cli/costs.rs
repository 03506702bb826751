//! `mirtool stats` and `mirtool compare`.

use super::diagnostics::Source;
use super::sources::{self, Allocator, Build};
use super::{Located, Reported, Status, answer, arguments, files, give_up, skipped, subcommands};
use crate::pipeline::study;
use crate::pipeline::{Error, Options};
use crate::report::SCHEMA_VERSION;
use crate::report::changes::{Comparison, Limits};
use crate::report::stats::{FunctionStats, Stats};
use crate::toolchain::is_source;
use anyhow::{Context, Result, ensure};
use clap::ArgMatches;
use rustc_hash::FxHashMap;
use std::path::{Path, PathBuf};

fn saved(text: &str) -> Result<Vec<FunctionStats>> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        version: u32,
    }
    let Versioned { version } = serde_json::from_str(text)?;
    ensure!(version == SCHEMA_VERSION, "it has version {version}, and this mirtool reads version {SCHEMA_VERSION}");
    Ok(serde_json::from_str::<Stats>(text)?.functions)
}

/// Notes that `allocator` has made `functions` from `build`, and what the other allocator's code costs.
pub fn set_rivals(functions: &mut [FunctionStats], build: &Build, allocator: Allocator, options: &Options) {
    // Whatever keeps the other from a function only leaves its figure out.
    let code = build.code_for(allocator.other(), options).ok();
    let measured = code.and_then(|code| study::measure(&code.text, "", options).ok());
    let rivals = measured.map_or(Vec::new(), |(rivals, _)| rivals);
    let costs: FxHashMap<&str, f64> = rivals.iter().map(|rival| (rival.name.as_str(), rival.figures.cost)).collect();
    for function in functions {
        function.allocator = Some(allocator.name().into());
        function.other_allocator_cost = costs.get(function.name.as_str()).copied();
    }
}

/// Whether the fault lies with one file, and not with the command or with mirtool.
fn is_of_input(error: &anyhow::Error) -> bool {
    let cause = error.downcast_ref::<Located>().map(|located| &located.error).or(error.downcast_ref());
    !error.is::<Reported>() && matches!(cause, None | Some(Error::Input(_)))
}

/// Gathers figures, and goes on past what cannot be measured.
struct Meter<'a> {
    matches: &'a ArgMatches,
    options: Options,
    skipped: Vec<String>,
}

impl<'a> Meter<'a> {
    fn new(matches: &'a ArgMatches, inputs: &[&str]) -> Result<Self> {
        let paths: Vec<PathBuf> = inputs.iter().flat_map(|name| arguments::paths(matches, name)).collect();
        sources::demand_source(matches, paths.iter().map(PathBuf::as_path))?;
        Ok(Meter { matches, options: arguments::with_knobs(arguments::study(matches)?, matches), skipped: Vec::new() })
    }

    fn of_mir(&mut self, source: &Source, label: &str) -> Result<Vec<FunctionStats>> {
        let (functions, refusals) =
            study::measure(&source.text, label, &self.options).map_err(|error| Located::new(error, source))?;
        self.skipped.extend(skipped::announce(refusals, source, label));
        Ok(functions)
    }

    fn of_file(&mut self, path: &Path, label: &str) -> Result<Vec<FunctionStats>> {
        if is_source(path) {
            let toolchain = arguments::toolchain(self.matches);
            let build = Build::new(&toolchain, path, self.matches, false)?;
            let allocator = Allocator::chosen(self.matches);
            let mut functions = self.of_mir(&build.code_for(allocator, &self.options)?, label)?;
            set_rivals(&mut functions, &build, allocator, &self.options);
            return Ok(functions);
        }
        let source = files::read(path)?;
        if source.text.trim_start().strip_prefix('{').is_some_and(|rest| rest.contains("\"version\"")) {
            saved(&source.text).with_context(|| format!("{} is not the JSON of `mirtool stats`", source.name))
        } else {
            self.of_mir(&source, label)
        }
    }

    /// The figures of the files, folders and saved baselines of the argument `name`. There must be some.
    fn figures(&mut self, name: &str) -> Result<Vec<FunctionStats>> {
        let paths = arguments::paths(self.matches, name);
        let known = self.skipped.len();
        let mut functions = Vec::new();
        for (path, label) in files::expand(&paths)? {
            match self.of_file(&path, &label) {
                Ok(found) => functions.extend(found),
                Err(error) if !is_of_input(&error) => return Err(error),
                Err(error) => {
                    self.skipped.push(format!("{label}: {}", error.to_string().lines().next().unwrap_or_default()));
                    give_up(self.matches, error);
                }
            }
        }
        ensure!(!functions.is_empty() || self.skipped.len() == known, Reported(Status::BadInput));
        ensure!(!functions.is_empty(), "{} holds no machine function", paths[0].display());
        let metric = subcommands::metric(self.matches);
        let has_waves = functions.iter().all(|function| function.waves.is_some());
        ensure!(
            has_waves || !metric.is_of_waves(),
            "{} lacks the figure '{}', which is a GPU's",
            paths[0].display(),
            metric.name()
        );
        Ok(functions)
    }
}

pub fn stats(matches: &ArgMatches) -> Result<Status> {
    let mut meter = Meter::new(matches, &["inputs"])?;
    let functions = meter.figures("inputs")?;
    let stats = Stats { skipped: meter.skipped.clone(), ..Stats::new(functions, subcommands::metric(matches)) };
    answer(matches, &stats, |stats| stats.text(subcommands::top(matches)))?;
    Ok(skipped::status(&meter.skipped, matches))
}

pub fn compare(matches: &ArgMatches) -> Result<Status> {
    let mut meter = Meter::new(matches, &["old", "new"])?;
    let limits = Limits {
        total: matches.get_one("max-regression").copied(),
        each: matches.get_one("max-function-regression").copied(),
        forbids_missing: arguments::is_set(matches, "fail-on-missing"),
    };
    let comparison =
        Comparison::new(&meter.figures("old")?, &meter.figures("new")?, subcommands::metric(matches), &limits);
    answer(matches, &comparison, |comparison| comparison.text(subcommands::top(matches)))?;
    Ok(if comparison.failures.is_empty() { skipped::status(&meter.skipped, matches) } else { Status::BadInput })
}
