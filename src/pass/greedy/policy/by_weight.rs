//! The textbook policies, in which spill weight decides everything.

use super::{Contest, Eviction, Priority};
use crate::mir::VReg;
use crate::pass::greedy::state::State;

pub struct ByWeight;

impl Priority for ByWeight {
    fn of(&self, state: &State, reg: VReg) -> u64 {
        state.ranges[reg].weight.to_bits().into()
    }
}

impl Eviction for ByWeight {
    fn allows(&self, contest: Contest) -> bool {
        contest.evictor.weight > contest.victim.weight
    }
}
