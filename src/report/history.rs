//! All that the passes did to one function, and the means to speak of it in the input's terms.

use super::names::Names;
use crate::context::decisions::Decision;
use crate::ir::{Module, Position};
use crate::machine::PReg;
use crate::mir::{Block, Function, Inst, VReg};
use crate::target::Backend;
use crate::text::{Lines, WrittenNumbers};
use schemars::JsonSchema;
use serde::Serialize;
use std::fmt;

/// The code as a pass left it, and what the pass decided on the way.
pub struct Stage {
    pub pass: &'static str,
    pub function: Function,
    pub decisions: Vec<Decision>,
}

/// The file that a function came from.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    pub lines: &'a Lines,
    pub module: Option<&'a Module<'a>>,
}

pub struct History<'a> {
    /// The first is the input.
    pub stages: Vec<Stage>,
    pub backend: &'a dyn Backend,
    pub origin: Origin<'a>,
    pub names: Names,
}

/// An instruction, and where it is.
#[derive(Clone, Serialize, JsonSchema)]
pub struct Site {
    pub text: String,
    pub block: String,
    /// The IR block of a block that has no name, by which it can be found in renumbered output.
    pub ir_block: Option<String>,
    /// Its line in the MIR file; for an instruction that a pass added, the line of its nearest neighbour.
    pub line: Option<usize>,
    /// `file:line:column`, where there is debug information.
    pub source: Option<String>,
}

impl fmt::Display for Site {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}", self.block)?;
        if let Some(block) = &self.ir_block {
            write!(out, " ({block})")?;
        }
        if let Some(line) = &self.line {
            write!(out, ", line {line}")?;
        }
        if let Some(source) = &self.source {
            write!(out, " ({source})")?;
        }
        Ok(())
    }
}

/// How far from an added instruction a neighbour may be that lends it a position.
const NEIGHBOURHOOD: usize = 64;

impl Stage {
    /// Each member and leader that the coalescer joined.
    pub fn joins(&self) -> impl Iterator<Item = (VReg, VReg)> {
        self.decisions.iter().filter_map(|decision| match *decision {
            Decision::Joined { member, leader } => Some((member, leader)),
            _ => None,
        })
    }
}

impl<'a> History<'a> {
    pub fn new(stages: Vec<Stage>, backend: &'a dyn Backend, origin: Origin<'a>, written: &WrittenNumbers) -> Self {
        let names = Names::new(&stages[0].function, written, stages.iter().flat_map(Stage::joins));
        History { stages, backend, origin, names }
    }

    pub fn input(&self) -> &Function {
        &self.stages[0].function
    }

    pub fn output(&self) -> &Function {
        &self.stages[self.stages.len() - 1].function
    }

    /// The code that the allocator was given, or the input if none has run.
    pub fn before_allocation(&self) -> &Function {
        let allocates =
            |stage: &Stage| stage.decisions.iter().any(|decision| matches!(decision, Decision::Allocated(_)));
        &self.stages[self.stages.iter().position(allocates).map_or(0, |position| position - 1)].function
    }

    /// Blocks are never renumbered between passes, so the last stage knows them all.
    pub fn block(&self, block: Block) -> String {
        self.names.block(self.output(), block)
    }

    pub fn physical(&self, reg: PReg) -> String {
        format!("${}", self.input().machine.reg_name(reg))
    }

    pub fn text(&self, function: &Function, inst: Inst) -> String {
        self.names.instr(function, self.backend, function.instr(inst), true)
    }

    pub fn position(&self, function: &Function, inst: Inst) -> Option<Position> {
        self.origin.module?.position(&function[function.instr(inst).notes.debug_location])
    }

    /// `inst` must be in a block of `function`.
    pub fn site(&self, function: &Function, inst: Inst) -> Site {
        let neighbours = || {
            let earlier = function.preceding(function.before(inst)).take(NEIGHBOURHOOD);
            [inst].into_iter().chain(function.following(inst).take(NEIGHBOURHOOD)).chain(earlier)
        };
        let block = function.block_of(inst);
        let offset = neighbours().find_map(|each| function.instr(each).notes.source).or(function[block].source);
        let position = neighbours()
            .filter(|&each| !function.instr(each).is_debug())
            .find_map(|each| self.position(function, each));
        Site {
            text: self.text(function, inst),
            block: self.block(block),
            ir_block: function[function[block].attributes]
                .split(", ")
                .next()
                .filter(|first| first.starts_with('%'))
                .map(str::to_owned),
            line: offset.map(|offset| self.origin.lines.of(offset)),
            source: position.map(|position| position.to_string()),
        }
    }
}
