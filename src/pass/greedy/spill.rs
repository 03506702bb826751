//! What a spill would cost, and sending a register to memory.

use super::record;
use super::standing::Stage;
use super::state::State;
use crate::context::counters;
use crate::context::decisions::Step;
use crate::mir::{Problem, VReg};
use crate::regalloc::spill::{rematerialise, to_slot};

counters! { "regalloc":
    SPILLED_RANGES "NumSpilledRanges" "Number of spilled live ranges",
}

/// How often the loads and stores would run that spilling `reg` takes.
pub fn cost(state: &State, reg: VReg) -> f64 {
    if !state.standing[reg].is_spillable() {
        return f64::INFINITY;
    }
    let needs_stores = !state.is_rematerialisable(reg);
    let mut total = 0.0;
    for &inst in state.insts_of(reg) {
        let instr = state.function().instr(inst);
        // A copy turns into the load or the store.
        if instr.as_full_copy().is_none() {
            let [reads, writes] = instr.accesses(reg);
            let accesses = u8::from(reads) + u8::from(needs_stores && writes);
            total += f64::from(accesses) * state.frequency_at(inst);
        }
    }
    total
}

pub fn spill(state: &mut State, reg: VReg) -> Result<(), Problem> {
    record::blocked(state, reg);
    record::step(state, reg, |_| Step::Spilled);
    state.count(SPILLED_RANGES);
    let products = rematerialise(state.editor, reg);
    enqueue(state, products);
    let products = to_slot(state.editor, reg)?;
    enqueue(state, products);
    Ok(())
}

fn enqueue(state: &mut State, products: Vec<VReg>) {
    for product in products {
        state.standing[product].stage = Stage::Final;
        state.waiting.push(product);
    }
    state.reweigh_rebuilt();
}
