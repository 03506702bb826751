//! Colours the operands of one instruction together, when they do not fit one at a time.
//!
//! Every other range can be evicted and spilled, so in the end only the products of spills compete at an instruction,
//! one for each operand. If its operands can be coloured at all, so can those of them that have had their turn.

use super::standing::Stage;
use super::state::State;
use super::{evict, record};
use crate::context::decisions::Step;
use crate::machine::{Class, PReg};
use crate::mir::{Inst, VReg};
use crate::regalloc::colouring::{self, Failure, Node, Units};

/// Clears a register for `reg`, the product of a spill, by moving others of its kind and evicting the rest.
pub fn recolour(state: &mut State, reg: VReg) -> Result<PReg, Failure> {
    let rivals = gather_rivals(state, reg);
    let open: Vec<Vec<PReg>> = rivals.iter().map(|&rival| open_registers(state, rival)).collect();
    let node = |(cliques, open): (Vec<usize>, &Vec<PReg>)| Node {
        cliques,
        choices: open.iter().map(|&candidate| units_of(state, candidate)).collect(),
    };
    let chosen = colouring::solve(cliques(state, &rivals).into_iter().zip(&open).map(node).collect())?;
    let former: Vec<Option<PReg>> = rivals.iter().map(|&rival| state.unassign(rival)).collect();
    for (position, &rival) in rivals.iter().enumerate() {
        let colour = open[position][chosen[position]];
        let victims = state.probe(rival).all_interferers(colour);
        evict::evict(state, rival, &victims);
        if rival != reg {
            state.assign(rival, colour);
        }
        if former[position].is_some_and(|former| former != colour) {
            record::step(state, rival, |_| Step::Recoloured(colour));
        }
    }
    Ok(open[0][chosen[0]])
}

/// `reg`, and the assigned products of spills that overlap it or one another, each in its widest class. Those in
/// registers that none of them could take are left out.
fn gather_rivals(state: &mut State, reg: VReg) -> Vec<VReg> {
    let mut found = vec![reg];
    let mut next = 0;
    while let Some(&rival) = found.get(next) {
        next += 1;
        if state.backend().trusts_operand_classes()
            && let Some(class) = operand_class(state, rival)
        {
            state.editor.widen_class(rival, class);
        }
        for &candidate in state.order(rival) {
            for other in state.probe(rival).all_interferers(candidate) {
                if state.standing[other].stage == Stage::Final && !found.contains(&other) {
                    found.push(other);
                }
            }
        }
    }
    found
}

/// The class that the instructions of `reg` themselves ask for. Its own may be narrower, for the sake of other
/// instructions of its family, where the target names no wider class to inflate it to.
fn operand_class(state: &State, reg: VReg) -> Option<Class> {
    let function = state.function();
    let machine = function.machine;
    let own = function.class(reg);
    let insts = state.insts_of(reg);
    // What a copy can do, and which round of a GPU has a register, go by class alone.
    if state.has_rounds() || insts.iter().any(|&inst| function.instr(inst).as_copy().is_some()) {
        return None;
    }
    let asked_for = |&inst: &Inst| {
        let (index, _) =
            function.instr(inst).indexed_regs().find(|(_, each)| each.reg == reg && each.sub.is_whole())?;
        function.operand_class(function.instr(inst), index)
    };
    let first = insts.iter().find_map(asked_for)?;
    let class =
        insts.iter().try_fold(first, |class, &inst| function.class_allowed_by(function.instr(inst), reg, class))?;
    (machine.is_subclass(own, class) && machine.spill_size(class) == machine.spill_size(own)).then_some(class)
}

fn open_registers(state: &State, reg: VReg) -> Vec<PReg> {
    let order = state.order(reg);
    order.iter().copied().filter(|&candidate| !state.probe(reg).is_blocked(candidate)).collect()
}

fn units_of(state: &State, reg: PReg) -> Units {
    let mut units: Units = state.function().machine.units(reg).iter().map(|unit| unit.index()).collect();
    units.sort_unstable();
    units
}

/// For each of `regs`, the maximal cliques that it is in. There is one wherever an end is the next thing after a start.
fn cliques(state: &State, regs: &[VReg]) -> Vec<Vec<usize>> {
    let range = |reg: VReg| state.range(reg);
    let segments = regs.iter().flat_map(|&reg| &range(reg).segments);
    let mut events: Vec<_> = segments.flat_map(|segment| [(segment.start, true), (segment.end, false)]).collect();
    events.sort_unstable();
    let peaks: Vec<_> = events.windows(2).filter(|pair| pair[0].1 && !pair[1].1).map(|pair| pair[0].0).collect();
    let cliques_of = |&reg: &VReg| (0..peaks.len()).filter(|&clique| range(reg).is_live_at(peaks[clique])).collect();
    regs.iter().map(cliques_of).collect()
}
