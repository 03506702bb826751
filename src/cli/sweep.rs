//! `mirtool sweep`: every combination of the knobs' values, on every file.

use super::{Located, Status, answer, arguments, files, subcommands};
use crate::knobs::Knob;
use crate::pipeline::table::knobs;
use crate::pipeline::{Error, Options, study};
use crate::report::sweep::{Rank, Sweep, Trial};
use anyhow::{Result, anyhow};
use clap::ArgMatches;
use indexmap::IndexSet;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::path::PathBuf;

const MOST_SETTINGS: usize = 4096;

/// A value for each knob that was given.
type Values = Vec<(&'static Knob, u64)>;

/// All combinations, and the position of the one in which each knob that has a list has its default.
fn combinations(matches: &ArgMatches) -> Result<(Vec<Values>, usize), Error> {
    let given = |knob: &'static Knob| Some((knob, matches.get_many(knob.name)?.copied().collect()));
    let lists: Vec<(_, IndexSet<u64>)> = knobs().filter_map(given).collect();
    if lists.is_empty() {
        return Err(Error::Usage(
            "name a knob and its values, such as -regalloc-csr-first-time-cost=0,5000,20000".into(),
        ));
    } else if lists.iter().fold(1, |count: usize, (_, values)| count.saturating_mul(values.len())) > MOST_SETTINGS {
        return Err(Error::Usage(format!("the lists make more than {MOST_SETTINGS} settings")));
    }
    let mut all = lists.iter().fold(vec![Vec::new()], |all: Vec<Values>, (knob, values)| {
        all.iter().flat_map(|start| values.iter().map(|&value| [&start[..], &[(*knob, value)]].concat())).collect()
    });
    // A single value is a fixed option, unless nothing else varies.
    let usual = |(knob, values): &(&'static Knob, IndexSet<u64>)| {
        (*knob, if values.len() > 1 || all.len() == 1 { knob.default } else { values[0] })
    };
    let default: Values = lists.iter().map(usual).collect();
    let position = all.iter().position(|values| values.iter().zip(&default).all(|(a, b)| a.1 == b.1));
    if position.is_none() {
        all.insert(0, default);
    }
    Ok((all, position.unwrap_or(0)))
}

/// It draws only on a terminal.
fn progress_bar(inputs: &[(PathBuf, String)], settings: usize) -> ProgressBar {
    let bytes: u64 = inputs.iter().filter_map(|(path, _)| path.metadata().ok()).map(|metadata| metadata.len()).sum();
    let style = ProgressStyle::with_template("{bar:40} {percent:>3}%  {eta} left  {wide_msg}");
    ProgressBar::new(bytes * settings as u64)
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        .with_finish(ProgressFinish::AndClear)
}

fn run_trials(inputs: &[(PathBuf, String)], settings: &[Options], trials: &mut [Trial]) -> Result<()> {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(settings[0].threads).build()?;
    let bar = progress_bar(inputs, settings.len());
    for (path, label) in inputs {
        let source = files::read(path)?;
        let fatal = |error| Located::new(error, &source);
        let end = bar.position() + (source.text.len() * settings.len()) as u64;
        bar.set_message(label.clone());
        let results =
            pool.install(|| study::measure_each(&source.text, label, settings, &|bytes| bar.inc(bytes as u64)));
        let results = results.map_err(fatal)?;
        let is_hopeless = results.iter().all(Result::is_err);
        for (trial, result) in trials.iter_mut().zip(results) {
            match result {
                Ok(found) => _ = trial.functions.as_mut().map(|functions| functions.extend(found)),
                Err(Error::Input(problems)) if !is_hopeless => {
                    trial.functions = Err(format!("{label}: {}", problems.0[0].message))
                }
                Err(error) => return Err(fatal(error).into()),
            }
        }
        bar.set_position(end);
    }
    Ok(())
}

pub fn run(matches: &ArgMatches) -> Result<Status> {
    let common = arguments::study(matches)?;
    let (combinations, default) = combinations(matches)?;
    let options = |values: &Values| {
        let mut options = common.clone();
        for &(knob, value) in values.iter() {
            options.settings.set(knob, value);
        }
        options
    };
    let trial = |(position, values): (usize, &Values)| Trial {
        knobs: values.iter().map(|&(knob, value)| (knob.name, knob.show(value))).collect(),
        is_default: position == default,
        functions: Ok(Vec::new()),
    };
    let mut trials: Vec<Trial> = combinations.iter().enumerate().map(trial).collect();
    let settings: Vec<Options> = combinations.iter().map(options).collect();
    run_trials(&files::expand(&arguments::paths(matches, "inputs"))?, &settings, &mut trials)?;
    anyhow::ensure!(!trials[0].functions.as_ref().is_ok_and(Vec::is_empty), "the input holds no machine function");
    let rank = if arguments::word(matches, "rank") == Some("mean") { Rank::Mean } else { Rank::Total };
    let sweep = Sweep::new(&trials, subcommands::metric(matches), rank, subcommands::top(matches));
    let sweep = sweep.ok_or_else(|| anyhow!("no setting works on all the files"))?;
    if arguments::word(matches, "format") == Some("csv") {
        return files::write(arguments::path(matches, "o"), &[sweep.csv()?]).map(|()| Status::Done);
    }
    answer(matches, &sweep, Sweep::text)
}
