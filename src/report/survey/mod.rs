//! Explains an allocation that is finished, whoever made it: what it spills and where, which registers are short, and
//! what fills the frames. It reads the code alone, and needs no record of the allocator's decisions.

mod chain;
mod crowds;
mod frame;
mod loops;
mod saves;
mod squeezes;
mod text;
mod values;

pub use frame::contents;
pub use loops::{LoopCost, loop_costs};
pub use squeezes::Squeezes;
pub use values::ValueCost;

use super::allocated::{Allocated, Earlier};
use super::bounds::quick_bound;
use super::history::History;
use super::stats::FunctionStats;
use crate::mir::Problem;
use chain::Link;
use crowds::{Crowd, crowds};
use frame::{FrameEntry, frame_entries};
use saves::{SaveCost, save_costs};
use schemars::JsonSchema;
use serde::Serialize;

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
    pub spilled: Vec<ValueCost>,
    /// The other values that are copied or recomputed, or that were asked for, the costliest first.
    pub unspilled: Vec<ValueCost>,
    /// The callee-saved registers that it uses.
    pub saved_registers: Vec<SaveCost>,
    /// Why its values could not be matched with those of the code from before allocation.
    pub unmatched: Option<String>,
    /// No allocation pays less for spills, reloads and constants. Null without the code from before allocation, on a GPU,
    /// and for a function that spills nothing.
    pub bound: Option<f64>,
    /// The loops that allocation has added code to, the costliest first.
    pub loops: Vec<LoopCost>,
    /// Where registers are shortest. Empty without the code from before allocation.
    pub crowds: Vec<Crowd>,
    /// From the caller's stack pointer down.
    pub frame_entries: Vec<FrameEntry>,
}

/// Which values are of interest.
#[derive(Clone, Copy, Default)]
pub struct Filter<'a> {
    pub variable: Option<&'a str>,
    /// A virtual register of the code from before allocation, a physical one, or a spill slot.
    pub register: Option<&'a str>,
    /// The end of a file's name, and a line.
    pub line: Option<(&'a str, u32)>,
}

/// Debug information and the user may each leave out some folders.
fn is_same_file(a: &str, b: &str) -> bool {
    let [a, b] = [a, b].map(|path| std::path::Path::new(path.trim_start_matches("./")));
    a.ends_with(b) || b.ends_with(a)
}

impl Filter<'_> {
    pub fn is_set(&self) -> bool {
        self.variable.is_some() || self.line.is_some() || self.register.is_some()
    }

    fn admits_value(&self, value: &ValueCost) -> bool {
        let is_it = |wanted: &str, name: &String| name == wanted || name[1..] == *wanted;
        let mut names = value.register.iter().chain(value.homes.iter().map(|home| &home.place));
        self.admits(&value.name.variables, value.sources.iter())
            && self.register.is_none_or(|wanted| names.any(|name| is_it(wanted, name)))
    }

    /// `sources` are of the form `file:line:column`. They are read only if a line is asked for.
    pub fn admits(&self, variables: &[String], mut sources: impl Iterator<Item = impl AsRef<str>>) -> bool {
        let is_at = |source: &str, (file, line): (&str, u32)| {
            let place = source.rsplit_once(':').and_then(|(place, _)| place.rsplit_once(':'));
            place.is_some_and(|(path, number)| is_same_file(path, file) && number.parse() == Ok(line))
        };
        self.variable.is_none_or(|name| variables.iter().any(|variable| variable == name))
            && self.line.is_none_or(|line| sources.any(|source| is_at(source.as_ref(), line)))
    }
}

impl FunctionSurvey {
    /// `history` is that of allocated code, and `earlier` that of the same function before allocation.
    pub fn new(
        stats: FunctionStats,
        history: &History,
        earlier: Option<&History>,
        filter: Filter,
    ) -> Result<Self, Problem> {
        let mut survey = FunctionSurvey {
            stats,
            spilled: Vec::new(),
            unspilled: Vec::new(),
            saved_registers: Vec::new(),
            unmatched: None,
            bound: None,
            loops: Vec::new(),
            crowds: earlier.map(crowds).transpose()?.unwrap_or_default(),
            frame_entries: Vec::new(),
        };
        if history.output().block_count() > 0 {
            let mut matched = None;
            match earlier.map(|earlier| Earlier::new(earlier, history.output())) {
                Some(Ok(earlier)) => matched = Some(earlier),
                Some(Err(reason)) => survey.unmatched = Some(reason),
                None => {}
            }
            survey.add(&Allocated::new(history, matched.as_ref()), filter);
        }
        if let Some(earlier) = earlier
            && !survey.spilled.is_empty()
        {
            survey.bound = quick_bound(earlier, usize::MAX);
        }
        Ok(survey)
    }

    fn add(&mut self, allocated: &Allocated, filter: Filter) {
        let squeezes = Squeezes::new(allocated);
        let wanted =
            (0..allocated.values.len()).filter(|&number| filter.is_set() || !allocated.values[number].added.is_empty());
        let mut values: Vec<ValueCost> = wanted.map(|number| ValueCost::new(allocated, &squeezes, number)).collect();
        values.retain(|value| filter.admits_value(value));
        values.sort_by(|a, b| b.figures.cost.total_cmp(&a.figures.cost));
        (self.spilled, self.unspilled) = values.into_iter().partition(ValueCost::is_spilled);
        self.saved_registers = save_costs(allocated);
        self.loops = loop_costs(allocated);
        self.loops.retain(|each| each.figures.cost > 0.0);
        self.frame_entries = frame_entries(allocated, &self.stats.frame);
    }
}

impl Survey {
    /// `all` are the figures of every function of the input.
    pub fn new(mut functions: Vec<FunctionSurvey>, all: &[FunctionStats], filter: Filter) -> Self {
        functions.retain(|function| !filter.is_set() || !function.spilled.is_empty() || !function.unspilled.is_empty());
        functions.sort_by(|a, b| b.stats.figures.cost.total_cmp(&a.stats.figures.cost));
        let deepest_chain = chain::deepest(all, functions.iter().map(|function| function.stats.name.as_str()));
        Survey { functions, deepest_chain }
    }
}
