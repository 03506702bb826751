//! `mirtool explain` on code that is allocated already.

use super::diagnostics::Source;
use super::{Located, sources};
use crate::mir::Problem;
use crate::pipeline::input::Input;
use crate::pipeline::{Error, Options, study};
use crate::report::history::History;
use crate::report::stats::FunctionStats;
use crate::report::survey::{Filter, FunctionSurvey, Spills, Survey, crowds, frame_entries};
use anyhow::Result;
use clap::ArgMatches;
use rustc_hash::FxHashMap;

/// One program at up to three points of its way.
pub struct Versions {
    pub finished: Source,
    /// Allocated, but without frames, so that its debug instructions still name slots.
    pub unframed: Option<Source>,
    pub unallocated: Option<Source>,
}

/// What `report` makes of each chosen function, by its name.
fn each<T: Send>(
    source: &Source,
    options: &Options,
    matches: &ArgMatches,
    report: impl Fn(&History) -> Result<T, Problem> + Sync,
) -> Result<FxHashMap<String, T>> {
    let follow = || -> Result<_, Error> {
        let input = Input::new(&source.text, &options.target)?;
        let numbers = sources::chosen(&input, matches)?;
        study::follow(&input, &numbers, options, false, |history| Ok((history.input().name.clone(), report(history)?)))
    };
    Ok(follow().map_err(|error| Located::new(error, source))?.into_iter().collect())
}

/// `all` are the figures of every function of `versions.finished`.
pub fn survey(
    versions: &Versions,
    all: &[FunctionStats],
    options: &Options,
    matches: &ArgMatches,
    filter: Filter,
) -> Result<Survey> {
    let stats: FxHashMap<&str, &FunctionStats> = all.iter().map(|each| (each.name.as_str(), each)).collect();
    let mut frames = each(&versions.finished, options, matches, |history| {
        Ok(stats.get(history.input().name.as_str()).map(|stats| frame_entries(history, &stats.frame)))
    })?;
    let unframed = versions.unframed.as_ref().unwrap_or(&versions.finished);
    let mut spills = each(unframed, options, matches, |history| Ok(Spills::new(history)))?;
    let mut crowded = match &versions.unallocated {
        Some(source) => each(source, &Options { passes: Vec::new(), ..options.clone() }, matches, crowds)?,
        None => FxHashMap::default(),
    };
    let join = |stats: &FunctionStats| {
        let frame = frames.remove(&stats.name)??;
        let spills = spills.remove(&stats.name).unwrap_or_default();
        Some(FunctionSurvey::new(stats.clone(), spills, frame, crowded.remove(&stats.name).unwrap_or_default()))
    };
    Ok(Survey::new(all.iter().filter_map(join).collect(), all, filter))
}
