//! The analyses that the steps out of SSA form share, each built when it is first asked for.

use crate::analysis::{Flow, Interval, IntervalBuilder, Numbering, Occurrences};
use crate::mir::{Function, VReg};
use cranelift_entity::SecondaryMap;

/// What one pass on SSA form hands to the next. A pass that takes it keeps it true, or empties it.
///
/// A def-use list may still hold instructions that have been removed.
#[derive(Default)]
pub struct SsaAnalyses {
    occurrences: Option<Occurrences>,
    flow: Option<Flow>,
}

impl SsaAnalyses {
    pub(super) fn occurrences(&mut self, function: &Function) -> &mut Occurrences {
        self.occurrences.get_or_insert_with(|| Occurrences::new(function))
    }

    pub(super) fn flow_and_occurrences(&mut self, function: &Function) -> (&Flow, &mut Occurrences) {
        let flow = self.flow.get_or_insert_with(|| Flow::new(function));
        let occurrences = self.occurrences.get_or_insert_with(|| Occurrences::new(function));
        (flow, occurrences)
    }
}

/// The live intervals of code that does not change while they are in use.
pub(super) struct LazyIntervals {
    pub numbering: Numbering,
    pub occurrences: Occurrences,
    builder: IntervalBuilder,
    built: SecondaryMap<VReg, Option<Box<Interval>>>,
}

impl LazyIntervals {
    pub fn new(function: &Function) -> Self {
        LazyIntervals {
            numbering: Numbering::new(function),
            occurrences: Occurrences::new(function),
            builder: IntervalBuilder::default(),
            built: SecondaryMap::new(),
        }
    }

    pub fn of(&mut self, function: &Function, reg: VReg) -> &Interval {
        self.built[reg].get_or_insert_with(|| {
            self.builder.build(function, &self.numbering, reg, &self.occurrences[reg], true).into()
        })
    }
}
