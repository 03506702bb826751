//! The analyses that the steps from SSA form to allocation hand on, each built when it is first asked for.

use crate::analysis::{DefUse, LiveIntervals};
use crate::mir::Function;

/// What one pass hands to the next. A pass that takes it keeps it true, or empties it.
#[derive(Default)]
pub struct Analyses {
    /// In SSA form. A list may be out of order, and hold instructions that have been removed.
    def_use: Option<DefUse>,
    /// Once PHIs are gone.
    intervals: Option<LiveIntervals>,
}

impl Analyses {
    pub(super) fn def_use(&mut self, function: &Function) -> &mut DefUse {
        self.def_use.get_or_insert_with(|| DefUse::new(function))
    }

    /// Leaves nothing behind.
    pub fn take_intervals(&mut self) -> Option<LiveIntervals> {
        std::mem::take(self).intervals
    }

    /// Hands on `intervals`, which are older than some edits of `function`. `def_use` is not.
    pub(super) fn keep_intervals(&mut self, function: &Function, mut intervals: LiveIntervals, def_use: DefUse) {
        intervals.update(function, def_use);
        self.intervals = Some(intervals);
    }
}
