//! What it costs to use a callee-saved register.
//!
//! The first use makes the function save and restore it. Where `pei` follows and saves each register
//! on just the paths that use it, that price is paid by degrees: a range adds to it as far as it is
//! *hotter*, that is, reached by more of the function's runs, than those that the register holds already.

use super::state::State;
use crate::machine::PReg;
use crate::mir::VReg;
use smallvec::SmallVec;

/// A lesser rise in heat is free.
const NEGLIGIBLE: f64 = 0.1;

/// The greatest heat that each callee-saved register has held.
#[derive(Default)]
pub struct Saves(SmallVec<[(PReg, f64); 16]>);

/// The share of the function's runs that reach `reg`, roughly.
pub fn heat(state: &State, reg: VReg) -> f64 {
    let (function, flow) = (&*state.function, &state.flow);
    let reach = |&inst: &_| {
        let block = function.block_of(inst);
        let outermost = flow.cycles.outermost(block);
        flow.frequency[outermost.and_then(|cycle| flow.dominators.parent(flow.cycles.header(cycle))).unwrap_or(block)]
    };
    let hottest = || {
        state.occurrences[reg].iter().map(reach).try_fold(0.0, |most, share| (share < 1.0).then_some(share.max(most)))
    };
    state.cx.frames_follow.then(hottest).flatten().unwrap_or(1.0)
}

/// Notes that `reg` has been given `assigned`.
pub fn note(state: &mut State, reg: VReg, assigned: PReg) {
    let Some(saved) = state.registers.save_for(assigned) else { return };
    match state.saves.0.iter().position(|&(known, _)| known == saved) {
        Some(position) if state.saves.0[position].1 >= 1.0 => {}
        Some(position) => state.saves.0[position].1 = heat(state, reg).max(state.saves.0[position].1),
        None => {
            let heat = heat(state, reg);
            state.saves.0.push((saved, heat))
        }
    }
}

impl Saves {
    /// The share of a save and restore that a range of this `heat` would add by using `candidate`.
    pub fn price(&self, state: &State, candidate: PReg, heat: f64) -> f64 {
        let Some(saved) = state.registers.save_for(candidate) else { return 0.0 };
        if !state.matrix.is_used(saved) {
            return heat.clamp(NEGLIGIBLE, 1.0);
        }
        let held = self.0.iter().find(|&&(known, _)| known == saved).map_or(1.0, |&(_, held)| held);
        Some(heat.min(1.0) - held).filter(|&rise| rise > NEGLIGIBLE).unwrap_or(0.0)
    }
}
