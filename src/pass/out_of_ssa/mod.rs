//! From SSA to the form that the allocator takes: no PHIs, each tied pair in one register, no
//! sub-register pseudo-instructions, and as few copies as coalescing leaves.

pub mod coalesce;
mod compares;
mod constants;
mod groups;
mod pairs;
pub mod phis;
mod prepare;
mod rename;
mod reorder;
mod reserved_copies;
mod subregs;
mod ties;
pub mod two_address;
mod values;

use crate::analysis::{Interval, IntervalBuilder, Numbering, Occurrences};
use crate::mir::{Function, VReg};
use cranelift_entity::SecondaryMap;

/// Live intervals that are built when first asked for.
struct LazyIntervals {
    numbering: Numbering,
    occurrences: Occurrences,
    builder: IntervalBuilder,
    built: SecondaryMap<VReg, Option<Box<Interval>>>,
}

impl LazyIntervals {
    fn new(function: &Function) -> Self {
        let (numbering, occurrences) = (Numbering::new(function), Occurrences::new(function));
        LazyIntervals { numbering, occurrences, builder: IntervalBuilder::default(), built: SecondaryMap::new() }
    }

    fn of(&mut self, function: &Function, reg: VReg) -> &Interval {
        self.built[reg].get_or_insert_with(|| {
            self.builder.build(function, &self.numbering, reg, &self.occurrences[reg], true).into()
        })
    }
}
