//! PHI elimination. Each PHI gets a register of its own, which every predecessor writes and the
//! block then copies out; that is right without ordering the copies, and coalescing removes most.
//! The target's early pseudo-instructions are expanded here too.

use super::analyses::Analyses;
use crate::analysis::{Cycles, DefUse, PhiInputs, side_table};
use crate::context::{Context, counters};
use crate::knobs::Knob;
use crate::machine::Opcode;
use crate::mir::{
    Block, Function, FunctionFlags, Inst, Instr, InstrRef, Operand, Place, Problem, RegFlags, RegOperand, VReg,
};
use crate::target::split_edges;
use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

const KEEP_EDGES: Knob =
    Knob::flag("disable-phi-elim-edge-splitting", false, "Never split a critical edge to hold a PHI's copy");
pub const KNOBS: &[&Knob] = &[&KEEP_EDGES];

/// How many PHIs on either side are compared with one that has an undefined input. Our own bound on the search.
const SHARING_REACH: usize = 32;

counters! { "phi-node-elimination":
    LOWERED "NumLowered" "Number of phis lowered",
    EDGES_SPLIT "NumCriticalEdgesSplit" "Number of critical edges split",
}

/// For each block, the register with which it was last marked. So one table serves a set of blocks for each in turn.
type Marks = SecondaryMap<Block, Option<VReg>>;

pub fn run(function: &mut Function, cx: &mut Context, analyses: &mut Analyses) -> Result<(), Problem> {
    let has_phis = function.blocks().any(|block| function.phis(block).next().is_some());
    let may_split = has_phis && !cx.settings.flag(&KEEP_EDGES);
    let edges = if may_split {
        edges_to_split(function, &cx.flow(function).cycles, analyses.def_use(function))
    } else {
        Vec::new()
    };
    *analyses = Analyses::default();
    cx.backend.expand_early_pseudos(function);
    if has_phis {
        let split = split_edges(function, cx.backend, &edges);
        cx.add(EDGES_SPLIT, split);
        let mut served = side_table(function.block_count());
        for block in function.block_list() {
            lower_phis(function, cx, block, &mut served);
        }
    }
    function.flags = (function.flags - FunctionFlags::SSA) | FunctionFlags::NO_PHIS;
    Ok(())
}

fn lower_phis(function: &mut Function, cx: &mut Context, block: Block, served: &mut Marks) {
    let phis: Vec<Inst> = function.phis(block).collect();
    if phis.is_empty() {
        return;
    }
    let place = function.after_labels(block);
    let may_share = cx.backend.waves().is_none();
    let owners: Vec<usize> =
        (0..phis.len()).map(|own| if may_share { carrier_owner(function, &phis, own) } else { own }).collect();
    let carriers = carriers(function, &phis);
    // A block may be its own predecessor, so all results are copied out before any carrier is written.
    for (&phi, &owner) in phis.iter().zip(&owners) {
        copy_out(function, phi, carriers[owner], place);
    }
    for (position, phi) in phis.into_iter().enumerate() {
        if owners[position] == position {
            copy_in(function, phi, carriers[position], served);
        }
        function.remove(phi);
        cx.count(LOWERED);
    }
}

/// Sets to `reg` the `marks` of the blocks into which that is live, a PHI's use counting for its predecessor.
fn mark_live_in(function: &Function, def_use: &DefUse, inputs: &PhiInputs, reg: VReg, marks: &mut Marks) {
    let home = def_use.only_def(function, reg).map(|def| function.block_of(def));
    let mut pending = SmallVec::<[Block; 32]>::new();
    for user in def_use.users(function, reg).filter(|&user| !function.is_removed(user)) {
        if function.instr(user).is_phi() {
            pending.extend(inputs.sources(function, user, reg));
        } else {
            pending.push(function.block_of(user));
        }
    }
    while let Some(block) = pending.pop() {
        if Some(block) != home && marks[block].replace(reg) != Some(reg) {
            for &pred in function.predecessors(block) {
                pending.push(pred);
            }
        }
    }
}

/// Each register that a PHI reads along a critical edge other than a back edge, with that edge, in layout order.
fn critical_inputs(function: &Function, cycles: &Cycles) -> Vec<(VReg, Block, Block)> {
    let mut found = Vec::new();
    for block in function.blocks() {
        for phi in function.phis(block).map(|phi| function.instr(phi)) {
            for (index, pred) in phi.phi_inputs().filter(|&(_, pred)| function.successors(pred).len() > 1) {
                let is_back_edge = pred == block || cycles.is_header(block) && cycles.of(pred) == cycles.of(block);
                if !is_back_edge && phi.reg_at(index).reads() {
                    found.extend(phi.operands[index].virt().map(|reg| (reg, pred, block)));
                }
            }
        }
    }
    found
}

/// The critical edges whose copy could not be coalesced, because its source lives on along another
/// edge, and would then run needlessly there.
fn edges_to_split(function: &Function, cycles: &Cycles, def_use: &DefUse) -> Vec<(Block, Block)> {
    let inputs = PhiInputs::new(function);
    let mut by_register: Vec<_> = critical_inputs(function, cycles).into_iter().zip(0u32..).collect();
    by_register.sort_unstable();
    let mut marks = side_table(function.block_count());
    let mut edges = Vec::new();
    for reads in by_register.chunk_by(|((a, ..), _), ((b, ..), _)| a == b) {
        let ((reg, ..), _) = reads[0];
        mark_live_in(function, def_use, &inputs, reg, &mut marks);
        let is_live_in = |block: Block| marks[block] == Some(reg);
        for &((_, pred, block), position) in reads {
            let leaves_cycle = cycles.of(pred).is_some_and(|cycle| !cycles.contains(cycle, block));
            if (!is_live_in(block) || leaves_cycle) && function.successors(pred).any(is_live_in) {
                edges.push((position, (pred, block)));
            }
        }
    }
    edges.sort_unstable();
    let mut seen = FxHashSet::default();
    edges.into_iter().map(|(_, edge)| edge).filter(|&edge| seen.insert(edge)).collect()
}

/// As late as possible, yet before control can leave for `to`.
fn copy_place(function: &Function, from: Block, to: Block, source: RegOperand) -> Place {
    if function[to].is_entered_abnormally()
        && let Some(exit) = function.early_exit(from)
    {
        let mut from_exit = std::iter::once(exit).chain(function.following(exit));
        let def = from_exit.find(|&inst| function.instr(inst).writes(source.reg));
        return def.map_or(function.before(exit), |def| function.after(def));
    }
    function.before_terminators(from)
}

fn result_of(phi: InstrRef) -> VReg {
    phi.operands[0].virt().expect("the verifier admits only virtual registers to a PHI")
}

/// The position of the PHI whose carrier the one at `own` reads: itself, or one that agrees with it on all its defined
/// inputs. Unrolled loops leave such pairs, which would otherwise keep each other's copies from being coalesced.
fn carrier_owner(function: &Function, phis: &[Inst], own: usize) -> usize {
    let inputs = |position: usize| {
        let phi = function.instr(phis[position]);
        phi.phi_inputs().map(move |(index, pred)| (pred, phi.reg_at(index).as_source()))
    };
    if inputs(own).all(|(_, source)| source.reads()) {
        return own;
    }
    let class = |position: usize| function.class(result_of(function.instr(phis[position])));
    let agrees = |&other: &usize| {
        class(own) == class(other)
            && inputs(own).zip(inputs(other)).all(|((own_pred, ours), (other_pred, theirs))| {
                own_pred == other_pred && theirs.reads() && (!ours.reads() || ours == theirs)
            })
    };
    let mut near = own.saturating_sub(SHARING_REACH)..phis.len().min(own + SHARING_REACH);
    near.find(agrees).unwrap_or(own)
}

/// The registers that carry the values of `phis` into their block.
fn carriers(function: &mut Function, phis: &[Inst]) -> Vec<VReg> {
    phis.iter().map(|&phi| function.new_vreg_like(result_of(function.instr(phi)))).collect()
}

fn copy_out(function: &mut Function, phi: Inst, carrier: VReg, place: Place) {
    let result = *function.instr(phi).reg_at(0);
    if let Some(number) = function.instr(phi).notes.debug_number {
        function.insert(place, Instr::bare(Opcode::DBG_PHI, [carrier.into(), Operand::Imm(number.get().into())]));
    }
    function.insert(place, Instr::copy(result, RegOperand::read(carrier)).located_as(function.instr(phi).notes));
}

/// Writes `carrier` once in each predecessor. Those that are `served` have that copy already.
fn copy_in(function: &mut Function, phi: Inst, carrier: VReg, served: &mut Marks) {
    let block = function.block_of(phi);
    for index in (1..function.instr(phi).operands.len()).step_by(2) {
        let instr = function.instr(phi);
        let Some(pred) = instr.operands.get(index + 1).and_then(Operand::block) else { continue };
        if served[pred].replace(carrier) == Some(carrier) {
            continue;
        }
        let source = instr.reg_at(index).as_source();
        let write = if source.flags.contains(RegFlags::UNDEF) {
            Instr::bare(Opcode::IMPLICIT_DEF, [RegOperand::write(carrier).into()])
        } else {
            Instr::copy(RegOperand::write(carrier), source)
        };
        let write = write.with_source(instr.notes.source);
        function.insert(copy_place(function, pred, block, source), write);
    }
}
