//! What a policy is asked, and what it answers.

use crate::mir::VReg;
use crate::pass::greedy::standing::Standing;
use crate::regalloc::Editor;

/// A place in the queue. It is compared field by field, and higher goes first.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    pub groups: [u16; 4],
    pub within_group: u32,
}

impl Rank {
    /// One number that sorts as the rank does and then puts the lower register first. Its low 32 bits are `!reg`.
    pub fn key(self, reg: VReg) -> u128 {
        let groups = self.groups.into_iter().fold(0, |key, group| key << 16 | u128::from(group));
        (groups << 32 | u128::from(self.within_group)) << 32 | u128::from(!reg.as_u32())
    }

    /// In the last group. `weight` must not be negative: only then do its bits sort as it does.
    pub fn by_weight(weight: f32) -> Self {
        Rank { within_group: weight.to_bits(), ..Rank::default() }
    }
}

/// The options that bear on the order of the queue.
#[derive(Clone, Copy)]
pub struct QueueOrder {
    pub reverses_local: bool,
    pub puts_class_first: bool,
}

pub trait Priority: Sync {
    fn rank(&self, editor: &Editor, reg: VReg, standing: &Standing, order: QueueOrder) -> Rank;
}

/// The circumstances of one eviction.
#[derive(Clone, Copy)]
pub struct Contest<'a> {
    pub evictor: &'a Standing,
    pub victim: &'a Standing,
    /// The register is the evictor's hint.
    pub follows_hint: bool,
    /// It is the victim's hint too.
    pub breaks_hint: bool,
}

pub trait Eviction: Sync {
    fn allows(&self, contest: Contest) -> bool;
}
