//! `mirtool stats` and `mirtool compare`.

use super::{Located, Status, answer, arguments, files, subcommands};
use crate::pipeline::{Options, study};
use crate::report::SCHEMA_VERSION;
use crate::report::changes::{Comparison, Limits};
use crate::report::stats::{FunctionStats, Stats};
use anyhow::{Context, Result, ensure};
use clap::ArgMatches;
use std::path::PathBuf;

fn saved(text: &str) -> Result<Vec<FunctionStats>> {
    #[derive(serde::Deserialize)]
    struct Versioned {
        version: u32,
    }
    let Versioned { version } = serde_json::from_str(text)?;
    ensure!(version == SCHEMA_VERSION, "it has version {version}, and this mirtool reads version {SCHEMA_VERSION}");
    Ok(serde_json::from_str::<Stats>(text)?.functions)
}

/// The figures of MIR files, folders of them and saved baselines.
fn figures(paths: &[PathBuf], options: &Options) -> Result<Vec<FunctionStats>> {
    let mut functions = Vec::new();
    for (path, label) in files::expand(paths)? {
        let source = files::read(&path)?;
        functions.extend(
            if source.text.trim_start().strip_prefix('{').is_some_and(|rest| rest.contains("\"version\"")) {
                saved(&source.text).with_context(|| format!("{} is not the JSON of `mirtool stats`", source.name))?
            } else {
                study::measure(&source.text, &label, options).map_err(|error| Located::new(error, &source))?
            },
        );
    }
    ensure!(!functions.is_empty(), "{} holds no machine function", paths[0].display());
    Ok(functions)
}

pub fn stats(matches: &ArgMatches) -> Result<Status> {
    let options = arguments::with_knobs(arguments::study(matches)?, matches);
    let stats = Stats::new(figures(&arguments::paths(matches, "inputs"), &options)?, subcommands::metric(matches));
    answer(matches, &stats, |stats| stats.text(subcommands::top(matches)))
}

pub fn compare(matches: &ArgMatches) -> Result<Status> {
    let options = arguments::with_knobs(arguments::study(matches)?, matches);
    let side = |name| figures(&arguments::paths(matches, name), &options);
    let limits = Limits {
        total: matches.get_one("max-regression").copied(),
        each: matches.get_one("max-function-regression").copied(),
        forbids_missing: arguments::is_set(matches, "fail-on-missing"),
    };
    let comparison = Comparison::new(&side("old")?, &side("new")?, subcommands::metric(matches), &limits);
    answer(matches, &comparison, |comparison| comparison.text(subcommands::top(matches)))?;
    Ok(if comparison.failures.is_empty() { Status::Done } else { Status::BadInput })
}
