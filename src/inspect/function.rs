//! One function, and what can be computed from it.

use super::code::{Block, Code, Register};
use super::cost::Cost;
use crate::analysis::{DefUse, Frequencies, IntervalBuilder, Numbering};
use crate::mir;
use crate::pipeline::Error;
use crate::pipeline::forms::{Form, admit_selected};
use crate::pipeline::study::demand_allocated;
use crate::target::Target;
use std::ops::Range;
use std::sync::Arc;

pub struct Function(Code);

/// Where a virtual register is live.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LiveInterval {
    pub register: Register,
    /// The name of its register class.
    pub class: &'static str,
    /// In [positions](super::Instruction::position), sorted: from a definition or a block's start, to the last read or
    /// the next block's start. That of an unread definition is empty.
    pub segments: Vec<Range<usize>>,
}

impl Function {
    pub(super) fn new(function: mir::Function, target: Arc<dyn Target>) -> Self {
        let numbering = Numbering::new(&function);
        let frequency =
            if function.block_count() > 0 { crate::cost::frequencies(&function) } else { Frequencies::default() };
        Function(Code { function, target, numbering, frequency })
    }

    pub fn name(&self) -> &str {
        &self.0.function.name
    }

    /// In layout order.
    pub fn blocks(&self) -> impl Iterator<Item = Block<'_>> {
        self.0.function.blocks().map(|block| Block { code: &self.0, block })
    }

    /// One for each virtual register in the code, by number. The function must have no PHIs.
    pub fn live_intervals(&self) -> Result<Vec<LiveInterval>, Error> {
        let Code { function, numbering, .. } = &self.0;
        admit_selected("live_intervals", function)?;
        Form::WithoutPhis.admit("live_intervals", function)?;
        let def_use = DefUse::new(function);
        let mut builder = IntervalBuilder::default();
        let mut intervals = Vec::new();
        for reg in function.vregs.keys().filter(|&reg| !def_use[reg].is_empty()) {
            let range = builder.build(function, numbering, reg, &def_use[reg], false).whole;
            intervals.push(LiveInterval {
                register: Register::Virtual(reg.as_u32()),
                class: function.machine.class_name(function.class(reg)),
                segments: range
                    .segments
                    .iter()
                    .map(|segment| segment.start.position()..segment.end.position())
                    .collect(),
            });
        }
        Ok(intervals)
    }

    /// The function must be allocated, by mirtool or by llc.
    pub fn cost(&self) -> Result<Cost, Error> {
        let Code { function, target, .. } = &self.0;
        demand_allocated(function)?;
        Ok(Cost::new(&crate::cost::Cost::of(function, target.backend()?)))
    }
}
