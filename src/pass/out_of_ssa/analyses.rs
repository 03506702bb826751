//! The analyses that the steps out of SSA form share, each built when it is first asked for.

use crate::analysis::{DefUse, Flow, Interval, IntervalBuilder, Numbering};
use crate::mir::{Function, VReg};
use cranelift_entity::SecondaryMap;

/// What one pass on SSA form hands to the next. A pass that takes it keeps it true, or empties it.
///
/// A def-use list may still hold instructions that have been removed.
#[derive(Default)]
pub struct SsaAnalyses {
    def_use: Option<DefUse>,
    flow: Option<Flow>,
}

impl SsaAnalyses {
    pub(super) fn def_use(&mut self, function: &Function) -> &mut DefUse {
        self.def_use.get_or_insert_with(|| DefUse::new(function))
    }

    pub(super) fn flow_and_def_use(&mut self, function: &Function) -> (&Flow, &mut DefUse) {
        let flow = self.flow.get_or_insert_with(|| Flow::new(function));
        let def_use = self.def_use.get_or_insert_with(|| DefUse::new(function));
        (flow, def_use)
    }
}

/// The live intervals of code that does not change while they are in use.
pub(super) struct LazyIntervals {
    pub numbering: Numbering,
    pub def_use: DefUse,
    builder: IntervalBuilder,
    built: SecondaryMap<VReg, Option<Box<Interval>>>,
}

impl LazyIntervals {
    pub fn new(function: &Function) -> Self {
        LazyIntervals {
            numbering: Numbering::new(function),
            def_use: DefUse::new(function),
            builder: IntervalBuilder::default(),
            built: SecondaryMap::new(),
        }
    }

    pub fn of(&mut self, function: &Function, reg: VReg) -> &Interval {
        self.built[reg]
            .get_or_insert_with(|| self.builder.build(function, &self.numbering, reg, &self.def_use[reg], true).into())
    }
}
