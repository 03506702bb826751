//! The analyses that the steps out of SSA form share, each built when it is first asked for.

use crate::analysis::{DefUse, Interval, IntervalBuilder, Numbering, side_table};
use crate::mir::{Function, VReg};
use cranelift_entity::SecondaryMap;

/// What one pass on SSA form hands to the next. A pass that takes it keeps it true, or empties it.
///
/// A def-use list may still hold instructions that have been removed.
#[derive(Default)]
pub struct SsaAnalyses {
    def_use: Option<DefUse>,
}

impl SsaAnalyses {
    pub(super) fn def_use(&mut self, function: &Function) -> &mut DefUse {
        self.def_use.get_or_insert_with(|| DefUse::new(function))
    }
}

/// The live intervals of code that does not change while they are in use.
pub(super) struct LazyIntervals {
    pub numbering: Numbering,
    pub def_use: DefUse,
    builder: IntervalBuilder,
    built: Vec<Interval>,
    /// Where in `built` the interval of each register is.
    positions: SecondaryMap<VReg, Option<u32>>,
}

impl LazyIntervals {
    pub fn new(function: &Function, def_use: DefUse) -> Self {
        LazyIntervals {
            numbering: Numbering::new(function),
            def_use,
            builder: IntervalBuilder::default(),
            built: Vec::with_capacity(function.vregs.len()),
            positions: side_table(function.vregs.len()),
        }
    }

    #[inline]
    pub fn of(&mut self, function: &Function, reg: VReg) -> &Interval {
        let position = *self.positions[reg].get_or_insert_with(|| {
            self.built.push(self.builder.build(function, &self.numbering, reg, &self.def_use[reg], true));
            self.built.len() as u32 - 1
        });
        &self.built[position as usize]
    }
}
