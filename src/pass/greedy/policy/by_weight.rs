//! The textbook policies, in which spill weight decides everything.

use super::contract::{Contest, Eviction, Priority, QueueOrder, Rank};
use crate::mir::VReg;
use crate::pass::greedy::standing::Standing;
use crate::regalloc::Editor;

pub struct ByWeight;

impl Priority for ByWeight {
    fn rank(&self, _: &Editor, _: VReg, standing: &Standing, _: QueueOrder) -> Rank {
        Rank::by_weight(standing.weight)
    }
}

impl Eviction for ByWeight {
    fn allows(&self, contest: Contest) -> bool {
        contest.evictor.weight > contest.victim.weight
    }
}
