//! Explains an allocation that is finished, whoever made it: what it spills and where, which registers are short, and
//! what fills the frames. It reads the code alone, and needs no record of the allocator's decisions.

mod chain;
mod crowds;
mod frame;
mod spills;
mod text;
mod variables;
mod webs;

pub use crowds::{Crowd, crowds};
pub use frame::{FrameEntry, frame_entries};
pub use spills::Spills;

use super::stats::FunctionStats;
use chain::Link;
use schemars::JsonSchema;
use serde::Serialize;
use spills::{LoopCost, SpilledValue};

/// What `mirtool explain` reports on allocated code.
#[derive(Serialize, JsonSchema)]
pub struct Survey {
    /// The costliest first.
    pub functions: Vec<FunctionSurvey>,
    /// The calls that take the most stack, from any of `functions` through the functions of the input.
    pub deepest_chain: Vec<Link>,
}

#[derive(Serialize, JsonSchema)]
pub struct FunctionSurvey {
    #[serde(flatten)]
    pub stats: FunctionStats,
    /// The values in spill slots, the costliest first.
    pub spilled: Vec<SpilledValue>,
    /// The loops that allocation has added code to, the costliest first.
    pub loops: Vec<LoopCost>,
    /// Where registers are shortest. Empty without the code from before allocation.
    pub crowds: Vec<Crowd>,
    /// From the caller's stack pointer down.
    pub frame_entries: Vec<FrameEntry>,
}

/// Which spilled values are of interest.
#[derive(Clone, Copy, Default)]
pub struct Filter<'a> {
    pub variable: Option<&'a str>,
    /// The end of a file's name, and a line.
    pub line: Option<(&'a str, u32)>,
}

impl Filter<'_> {
    pub fn is_set(&self) -> bool {
        self.variable.is_some() || self.line.is_some()
    }

    /// `sources` are of the form `file:line:column`.
    pub fn admits<'s>(&self, variables: &[String], mut sources: impl Iterator<Item = &'s String>) -> bool {
        let is_at = |source: &String, (file, line): (&str, u32)| {
            let place = source.rsplit_once(':').and_then(|(place, _)| place.rsplit_once(':'));
            place.is_some_and(|(path, number)| std::path::Path::new(path).ends_with(file) && number.parse() == Ok(line))
        };
        self.variable.is_none_or(|name| variables.iter().any(|variable| variable == name))
            && self.line.is_none_or(|line| sources.any(|source| is_at(source, line)))
    }
}

impl FunctionSurvey {
    pub fn new(stats: FunctionStats, spills: Spills, mut frame_entries: Vec<FrameEntry>, crowds: Vec<Crowd>) -> Self {
        for entry in &mut frame_entries {
            let named = entry.slot.as_ref().and_then(|slot| spills.variables_by_slot.get(slot));
            entry.variables.extend(named.into_iter().flatten().cloned());
            entry.variables.sort();
            entry.variables.dedup();
        }
        FunctionSurvey { stats, spilled: spills.values, loops: spills.loops, crowds, frame_entries }
    }
}

impl Survey {
    /// `all` are the figures of every function of the input.
    pub fn new(mut functions: Vec<FunctionSurvey>, all: &[FunctionStats], filter: Filter) -> Self {
        for function in &mut functions {
            function.spilled.retain(|value| filter.admits(&value.variables, value.sources.iter()));
        }
        functions.retain(|function| !filter.is_set() || !function.spilled.is_empty());
        functions.sort_by(|a, b| b.stats.figures.cost.total_cmp(&a.stats.figures.cost));
        let deepest_chain = chain::deepest(all, functions.iter().map(|function| function.stats.name.as_str()));
        Survey { functions, deepest_chain }
    }
}
