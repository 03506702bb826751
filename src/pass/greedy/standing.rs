//! What the greedy allocator remembers of each virtual register.

use super::hints::Hint;

/// What may still be tried for a register. Stages only advance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Take a register or evict; failing that, wait until all others have had their turn.
    #[default]
    Assign,
    Split,
    /// A sibling that is no smaller than its parent, so only splits that surely make progress are tried.
    SplitAgain,
    Spill,
    /// The product of a spill: as short as can be, and never evicted.
    Final,
}

#[derive(Clone, Copy, Default)]
pub struct Standing {
    /// The cost of spilling it, for its length; infinite if spilling would free nothing.
    pub weight: f32,
    pub stage: Stage,
    /// Only a register with a higher number may evict this one. It is 0 until the first eviction.
    pub cascade: u32,
    /// How many splits it descends from.
    pub generation: u8,
    /// Nothing else was free for it when a reassignment asked. That so seldom changes that it is not asked again.
    pub is_stuck: bool,
    /// Its most valuable hint, when it was last weighed or had its turn.
    pub hint: Option<Hint>,
}

impl Standing {
    pub fn is_spillable(&self) -> bool {
        self.weight.is_finite()
    }
}
