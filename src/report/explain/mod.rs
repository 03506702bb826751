//! `mirtool explain`: why values were spilled, and why instructions moved or stayed.

mod instruction;
mod obstacles;
mod story;
mod text;

pub use story::{Narrator, Story};

use super::SCHEMA_VERSION;
use super::history::History;
use super::rounds::Round;
use super::stats::FunctionStats;
use super::survey::{Filter, Survey};
use crate::cost::Cost;
use crate::mir::Problem;
use instruction::InstructionStory;
use schemars::JsonSchema;
use serde::Serialize;
use story::Peak;

/// What `mirtool explain` reports.
#[derive(Serialize, JsonSchema)]
pub struct Explanation {
    /// The version of this schema.
    pub version: u32,
    /// The function that was asked about; null for a whole file, or if it was left unallocated.
    pub function: Option<FunctionStats>,
    /// That function's highest pressure on each bank of registers.
    pub pressure: Vec<Peak>,
    /// No allocation of that function pays less for spills, reloads and constants. Null on a GPU, or if it spills nothing.
    pub bound: Option<f64>,
    /// How many values were spilled.
    pub spilled: usize,
    /// The values that were asked about, or else the costliest spills, the worst first and the recomputed last.
    pub values: Vec<Story>,
    /// The instruction that was asked about.
    pub instruction: Option<InstructionStory>,
    /// For code that was allocated already, this is the whole report. Otherwise the allocation is mirtool's.
    pub survey: Option<Survey>,
    /// Why each function that is left out could not be explained.
    pub skipped: Vec<String>,
    #[serde(skip)]
    is_ranking: bool,
}

#[derive(Clone, Copy)]
pub enum Question<'a> {
    /// This many of the costliest spills.
    Spills(usize),
    /// A virtual register, or a spill slot.
    Value(&'a str),
    /// The instruction on this line of the file.
    Line(usize),
}

impl Explanation {
    /// `is_allocated` says whether the cost model applies to the last stage of `history`. Values that `filter` does not
    /// ask for are left out.
    pub fn new(
        history: &History,
        file: &str,
        question: Question,
        filter: Filter,
        is_allocated: bool,
    ) -> Result<Self, Problem> {
        let rounds = Round::all(history);
        let function = history.output();
        let narrator = Narrator::new(history, &rounds);
        let spilled = || rounds.iter().flat_map(|round| &round.values).filter(|(_, value)| value.is_spilled());
        let mut explanation = Explanation {
            version: SCHEMA_VERSION,
            function: is_allocated
                .then(|| FunctionStats::new(file, &function.name, Cost::of(function, history.backend))),
            pressure: narrator.peaks(),
            bound: None,
            spilled: spilled().count(),
            values: Vec::new(),
            instruction: None,
            survey: None,
            skipped: Vec::new(),
            is_ranking: matches!(question, Question::Spills(_)),
        };
        let admitted_story = |reg| {
            let story = narrator.story(reg);
            let definition = story.definition.as_ref().and_then(|definition| definition.site.source.clone());
            filter.admits(&story.variables, definition.into_iter().chain(narrator.sources(reg))).then_some(story)
        };
        match question {
            Question::Spills(count) => {
                let mut ranked: Vec<_> = spilled().collect();
                ranked.sort_by(|(_, a), (_, b)| {
                    b.slot.is_some().cmp(&a.slot.is_some()).then(b.tallies.cost().total_cmp(&a.tallies.cost()))
                });
                explanation.values =
                    ranked.into_iter().take(count).filter_map(|(&reg, _)| admitted_story(reg)).collect();
            }
            Question::Value(name) => {
                explanation.values = narrator.called(name)?.into_iter().filter_map(admitted_story).collect()
            }
            Question::Line(line) => explanation.instruction = Some(narrator.movements.on_line(line)?),
        }
        Ok(explanation)
    }

    /// The costliest `count` spills of several functions.
    pub fn merged(parts: Vec<Explanation>, count: usize) -> Self {
        let spilled = parts.iter().map(|part| part.spilled).sum();
        let mut values: Vec<Story> = parts.into_iter().flat_map(|part| part.values).collect();
        values.sort_by(|a, b| b.slot.is_some().cmp(&a.slot.is_some()).then(b.figures.cost.total_cmp(&a.figures.cost)));
        values.truncate(count);
        let function = None;
        let pressure = Vec::new();
        let instruction = None;
        Explanation {
            version: SCHEMA_VERSION,
            function,
            pressure,
            bound: None,
            spilled,
            values,
            instruction,
            survey: None,
            skipped: Vec::new(),
            is_ranking: true,
        }
    }

    pub fn of_survey(survey: Survey) -> Self {
        let spilled = survey.functions.iter().map(|function| function.spilled.len()).sum();
        Explanation { spilled, survey: Some(survey), ..Explanation::merged(Vec::new(), 0) }
    }

    pub fn has_values(&self) -> bool {
        !self.values.is_empty() || self.survey.as_ref().is_some_and(|survey| !survey.functions.is_empty())
    }
}
