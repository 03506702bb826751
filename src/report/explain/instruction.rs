//! What became of one instruction of the input.

use crate::context::decisions::{Decision, Verdict};
use crate::mir::{Block, Inst, Problem};
use crate::report::history::{History, Site};
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::Serialize;

#[derive(Serialize, JsonSchema)]
pub struct InstructionStory {
    /// The instruction in the input.
    #[serde(flatten)]
    pub site: Site,
    /// Whether sinking took it to another block.
    pub sunk: bool,
    /// What each pass did with it, in order.
    pub steps: Vec<InstructionStep>,
}

#[derive(Serialize, JsonSchema)]
pub struct InstructionStep {
    pub pass: &'static str,
    pub text: String,
}

/// The pass that decides about instructions one by one.
const SINK: &str = "sink";

pub struct Movements<'h> {
    history: &'h History<'h>,
    /// By stage and by offset in the file, which an instruction hands on to one that replaces it.
    verdicts: FxHashMap<(usize, u32), Vec<(Block, Verdict)>>,
}

impl<'h> Movements<'h> {
    pub fn new(history: &'h History) -> Self {
        let mut verdicts = FxHashMap::<_, Vec<(Block, Verdict)>>::default();
        for (position, stage) in history.stages.iter().enumerate() {
            for decision in &stage.decisions {
                let Decision::Sink { inst, from, verdict } = *decision else { continue };
                let Some(offset) = stage.function.instr(inst).notes.source else { continue };
                let known = verdicts.entry((position, offset)).or_default();
                // Each sweep decides afresh about what has not moved.
                known.pop_if(|(block, verdict)| {
                    *block == from && matches!(verdict, Verdict::Stays(_) | Verdict::AwaitsSplit(_))
                });
                known.push((from, verdict));
            }
        }
        Movements { history, verdicts }
    }

    pub fn on_line(&self, line: usize) -> Result<InstructionStory, Problem> {
        let input = self.history.input();
        let lines = self.history.origin.lines;
        let found = input
            .all_insts()
            .find(|&inst| input.instr(inst).notes.source.is_some_and(|offset| lines.of(offset) == line));
        found
            .map(|inst| self.story(inst))
            .ok_or_else(|| Problem::new(format!("line {line} holds no instruction of '{}'", input.name)))
    }

    pub fn story(&self, inst: Inst) -> InstructionStory {
        let history = self.history;
        let mut story = InstructionStory { site: history.site(history.input(), inst), sunk: false, steps: Vec::new() };
        for (position, (before, stage)) in (1..).zip(history.stages.iter().zip(&history.stages[1..])) {
            let old = &before.function;
            let new = &stage.function;
            let verdicts = new
                .instr(inst)
                .notes
                .source
                .and_then(|offset| self.verdicts.get(&(position, offset)))
                .map_or(&[][..], Vec::as_slice);
            story.sunk |=
                verdicts.iter().any(|(_, verdict)| matches!(verdict, Verdict::Sinks(_) | Verdict::Repeats(_)));
            let mut texts: Vec<String> = verdicts.iter().map(|&(from, verdict)| self.describe(from, verdict)).collect();
            if texts.is_empty() && !old.is_removed(inst) {
                texts.extend(match new.is_removed(inst) {
                    true => Some("is removed, or replaced by another form".into()),
                    false if new.block_of(inst) != old.block_of(inst) => {
                        Some(format!("moves to {}", history.block(new.block_of(inst))))
                    }
                    false => (stage.pass == SINK)
                        .then(|| "stays: its block does not branch, so no path could skip it".into()),
                });
            }
            story.steps.extend(texts.into_iter().map(|text| InstructionStep { pass: stage.pass, text }));
        }
        story
    }

    fn describe(&self, from: Block, verdict: Verdict) -> String {
        let name = |block| self.history.block(block);
        match verdict {
            Verdict::AwaitsSplit(to) => format!("stays in {}: the edge to {} cannot be split", name(from), name(to)),
            Verdict::Stays(reason) => format!("stays in {}: {reason}", name(from)),
            Verdict::Sinks(_) => {
                format!("{}, since no other path from {} needs its result", verdict.describe(name), name(from))
            }
            _ => verdict.describe(name),
        }
    }
}
