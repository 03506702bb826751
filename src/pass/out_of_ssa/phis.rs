//! PHI elimination. Each PHI gets a register of its own, which every predecessor writes and the
//! block then copies out; that is right without ordering the copies, and coalescing removes most.
//! The target's early pseudo-instructions are expanded here too.

use super::analyses::Analyses;
use crate::analysis::{Cycles, DefUse, PhiInputs};
use crate::context::{Context, counters};
use crate::knobs::Knob;
use crate::machine::Opcode;
use crate::mir::{
    Block, Function, FunctionFlags, Inst, Instr, InstrRef, Operand, Place, Problem, RegFlags, RegOperand, VReg,
};
use crate::target::split_edges;
use rustc_hash::{FxHashMap, FxHashSet};

const KEEP_EDGES: Knob =
    Knob::flag("disable-phi-elim-edge-splitting", false, "Never split a critical edge to hold a PHI's copy");
pub const KNOBS: &[&Knob] = &[&KEEP_EDGES];

/// How many PHIs on either side are compared with one that has an undefined input. Our own bound on the search.
const SHARING_REACH: usize = 32;

counters! { "phi-node-elimination":
    LOWERED "NumLowered" "Number of phis lowered",
    EDGES_SPLIT "NumCriticalEdgesSplit" "Number of critical edges split",
}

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
        for block in function.block_list() {
            lower_phis(function, cx, block);
        }
    }
    function.flags = (function.flags - FunctionFlags::SSA) | FunctionFlags::NO_PHIS;
    Ok(())
}

fn lower_phis(function: &mut Function, cx: &mut Context, block: Block) {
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
    let mut seen = FxHashSet::default();
    for (position, phi) in phis.into_iter().enumerate() {
        if owners[position] == position {
            copy_in(function, phi, carriers[position], &mut seen);
        }
        function.remove(phi);
        cx.count(LOWERED);
    }
}

/// The blocks into which an SSA value is live, a PHI's use counting for its predecessor.
fn live_in_blocks(function: &Function, def_use: &DefUse, inputs: &PhiInputs, reg: VReg) -> FxHashSet<Block> {
    let home = def_use.only_def(function, reg).map(|def| function.block_of(def));
    let mut live = FxHashSet::default();
    let mut pending = Vec::new();
    for user in def_use.users(function, reg).filter(|&user| !function.is_removed(user)) {
        if function.instr(user).is_phi() {
            pending.extend(inputs.sources(function, user, reg));
        } else {
            pending.push(function.block_of(user));
        }
    }
    while let Some(block) = pending.pop() {
        if Some(block) != home && live.insert(block) {
            pending.extend(function.predecessors(block));
        }
    }
    live
}

/// The critical edges whose copy could not be coalesced, because its source lives on along another
/// edge, and would then run needlessly there.
fn edges_to_split(function: &Function, cycles: &Cycles, def_use: &DefUse) -> Vec<(Block, Block)> {
    let inputs = PhiInputs::new(function);
    let mut live_in = FxHashMap::default();
    let mut seen = FxHashSet::default();
    let mut edges = Vec::new();
    for phi in function.blocks().flat_map(|block| function.phis(block)) {
        let block = function.block_of(phi);
        let phi = function.instr(phi);
        for (index, pred) in phi.phi_inputs().filter(|&(_, pred)| function.successors(pred).len() > 1) {
            let Some(reg) = phi.operands[index].virt() else { continue };
            let is_back_edge = pred == block || cycles.is_header(block) && cycles.of(pred) == cycles.of(block);
            if is_back_edge || !phi.reg_at(index).reads() || seen.contains(&(pred, block)) {
                continue;
            }
            let live: &FxHashSet<Block> =
                live_in.entry(reg).or_insert_with(|| live_in_blocks(function, def_use, &inputs, reg));
            let leaves_cycle = cycles.of(pred).is_some_and(|cycle| !cycles.contains(cycle, block));
            if function.successors(pred).any(|next| live.contains(&next)) && (!live.contains(&block) || leaves_cycle) {
                seen.insert((pred, block));
                edges.push((pred, block));
            }
        }
    }
    edges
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

/// Writes `carrier` once in each predecessor. `seen` is scratch memory.
fn copy_in(function: &mut Function, phi: Inst, carrier: VReg, seen: &mut FxHashSet<Block>) {
    let instr = function.instr(phi).to_instr();
    let block = function.block_of(phi);
    seen.clear();
    for (index, pred) in instr.view().phi_inputs().filter(|&(_, pred)| seen.insert(pred)) {
        let source = instr.view().reg_at(index).as_source();
        let write = if source.flags.contains(RegFlags::UNDEF) {
            Instr::bare(Opcode::IMPLICIT_DEF, [RegOperand::write(carrier).into()])
        } else {
            Instr::copy(RegOperand::write(carrier), source)
        };
        function.insert(copy_place(function, pred, block, source), write.with_source(instr.notes.source));
    }
}
