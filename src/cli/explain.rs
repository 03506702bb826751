//! `mirtool explain` and `mirtool view`: the reports that follow the passes' decisions.

use super::diagnostics::Source;
use super::sources::{self, Allocator, Build, chosen};
use super::survey::{Versions, survey};
use super::{Located, Status, answer, arguments, costs, files, subcommands};
use crate::mir::Problem;
use crate::pipeline::input::Input;
use crate::pipeline::{Error, Options, study};
use crate::report::explain::{Explanation, Question};
use crate::report::survey::Filter;
use crate::report::view::{self, FunctionView, View};
use crate::toolchain::is_source;
use anyhow::Result;
use clap::ArgMatches;
use std::path::PathBuf;

/// From this many bytes of MIR on, the page's data is compressed.
const LARGE_INPUT: usize = 1 << 20;

fn explanation(source: &str, file: &str, options: &Options, matches: &ArgMatches) -> Result<Explanation, Error> {
    let input = Input::new(source, &options.target)?;
    let top = subcommands::top(matches);
    let mut numbers = chosen(&input, matches)?;
    let question = match (arguments::word(matches, "reg"), matches.get_one::<usize>("line")) {
        (Some(_), _) if numbers.len() > 1 => {
            return Err(Error::Usage("--reg needs --function, since the file has several".into()));
        }
        (Some(name), _) => Question::Value(name),
        (_, Some(&line)) => {
            numbers.retain(|&number| input.lines_of(number).contains(&line));
            numbers.truncate(1);
            Question::Line(line)
        }
        _ if filter(matches).is_set() => Question::Spills(usize::MAX),
        _ => Question::Spills(top),
    };
    let is_raw = study::is_raw(&input);
    if !is_raw && !matches!(question, Question::Line(_)) {
        let help = "--reg follows mirtool's own passes, so give it their input, or ask by --variable";
        return Err(Problem::new("the code is allocated already").help(help).into());
    }
    let mut parts = study::follow(&input, &numbers, options, is_raw, |history| {
        let allocated = study::demand_allocated(history.output());
        if let Question::Spills(_) = question {
            allocated.clone()?;
        }
        let mut explanation = Explanation::new(history, file, question, allocated.is_ok())?;
        explanation.keep(filter(matches));
        Ok(explanation)
    })?;
    match parts.len() {
        0 => Err(Problem::new("that line is not in the function's code").into()),
        1 => Ok(parts.remove(0)),
        _ => Ok(Explanation::merged(parts, top)),
    }
}

fn filter(matches: &ArgMatches) -> Filter<'_> {
    let line = matches.get_one::<(String, u32)>("source-line");
    Filter { variable: arguments::word(matches, "variable"), line: line.map(|(file, line)| (file.as_str(), *line)) }
}

/// Whether the report is on an allocation that `source` already has.
fn is_finished(source: &Source, options: &Options, matches: &ArgMatches) -> bool {
    let follows_passes = matches.contains_id("reg") || matches.contains_id("line");
    !follows_passes && Input::new(&source.text, &options.target).is_ok_and(|input| !study::is_raw(&input))
}

fn of_finished(
    finished: Source,
    build: Option<&Build>,
    options: &Options,
    matches: &ArgMatches,
) -> Result<Explanation> {
    let file = arguments::path(matches, "input").display().to_string();
    let mut all = study::measure(&finished.text, &file, options).map_err(|error| Located::new(error, &finished))?;
    let mut versions = Versions { finished, unframed: None, unallocated: None };
    if let Some(path) = matches.get_one::<PathBuf>("before") {
        versions.unallocated = Some(files::read(path)?);
    } else if let Some(build) = build {
        versions.unallocated = Some(build.before("greedy")?);
    }
    if let Some(build) = build {
        versions.unframed = Some(build.before("prologepilog")?);
        costs::set_rivals(&mut all, build, Allocator::chosen(matches), options);
    }
    Ok(Explanation::of_survey(survey(&versions, &all, options, matches, filter(matches))?))
}

pub fn explain(matches: &ArgMatches) -> Result<Status> {
    let options = arguments::with_knobs(arguments::study(matches)?, matches);
    let path = arguments::path(matches, "input");
    sources::demand_source(matches, [path].into_iter())?;
    let toolchain = arguments::toolchain(matches);
    let build = is_source(path).then(|| Build::new(&toolchain, path, matches, true)).transpose()?;
    if build.is_some() && matches.contains_id("line") {
        return Err(Error::Usage("--line counts the lines of MIR; for source code, use --source-line".into()).into());
    }
    let source = match &build {
        Some(build) => build.code_for(Allocator::chosen(matches), &options)?,
        None => files::read(path)?,
    };
    let mut explanation = if is_finished(&source, &options, matches) {
        of_finished(source, build.as_ref(), &options, matches)?
    } else if matches.contains_id("before") {
        return Err(Error::Usage("--before goes with allocated code".into()).into());
    } else {
        explanation(&source.text, &source.name, &options, matches).map_err(|error| Located::new(error, &source))?
    };
    if let Some(build) = &build
        && let Some(function) = &mut explanation.function
    {
        costs::set_rivals(std::slice::from_mut(function), build, Allocator::chosen(matches), &options);
    }
    anyhow::ensure!(
        !filter(matches).is_set() || explanation.has_values(),
        "no spilled value matches: it stays in registers, or the debug information does not name it"
    );
    let is_full = arguments::is_set(matches, "all");
    answer(matches, &explanation, |explanation| match &explanation.survey {
        Some(survey) => {
            survey.text(subcommands::top(matches), is_full || filter(matches).is_set() && survey.functions.len() > 1)
        }
        None => explanation.text(is_full),
    })
}

fn views<T: Send>(matches: &ArgMatches, finish: impl Fn(FunctionView, bool) -> T + Sync) -> Result<Vec<T>> {
    let options = arguments::with_knobs(arguments::study(matches)?, matches);
    let path = arguments::path(matches, "input");
    sources::demand_source(matches, [path].into_iter())?;
    let source = sources::read(path, matches, &options)?;
    let follow = || {
        let input = Input::new(&source.text, &options.target)?;
        let numbers = chosen(&input, matches)?;
        let is_large =
            numbers.iter().map(|&number| input.documents.functions[number].len()).sum::<usize>() > LARGE_INPUT;
        study::follow(&input, &numbers, &options, study::is_raw(&input), |history| {
            study::demand_allocated(history.output())?;
            if history.output().block_count() == 0 {
                return Ok(None);
            }
            Ok(Some(finish(FunctionView::new(history, &source.name), is_large)))
        })
    };
    let views: Vec<T> = follow().map_err(|error| Located::new(error, &source))?.into_iter().flatten().collect();
    anyhow::ensure!(!views.is_empty(), "{} holds no code", source.name);
    Ok(views)
}

pub fn view(matches: &ArgMatches) -> Result<Status> {
    let pieces = if arguments::wants_json(matches) {
        vec![serde_json::to_string(&View::new(views(matches, |view, _| view)?))?, "\n".into()]
    } else {
        view::page(views(matches, |view, is_large| (view.stats.clone(), view.embedded(is_large)))?)
    };
    files::write(arguments::path(matches, "o"), &pieces).map(|()| Status::Done)
}
