//! PHI elimination. Each PHI gets a register of its own, which every predecessor writes and the
//! block then copies out; that is right without ordering the copies, and coalescing removes most.

use super::prepare::{PAIR_LOADS, SIMPLIFY_COMPARES, SPREAD_CONSTANTS, prepare};
use crate::analysis::{Cycles, Occurrences, Order, PhiInputs};
use crate::knobs::Knob;
use crate::machine::Opcode;
use crate::mir::{
    Block, Function, FunctionFlags, Inst, Instr, InstrRef, Operand, Place, Problem, RegFlags, RegOperand, VReg,
};
use crate::pass::Context;
use crate::pass::context::counters;
use crate::target::split_edges;
use rustc_hash::{FxHashMap, FxHashSet};

const KEEP_EDGES: Knob =
    Knob::flag("disable-phi-elim-edge-splitting", false, "Never split a critical edge to hold a PHI's copy");
pub const KNOBS: &[&Knob] = &[&KEEP_EDGES, &SPREAD_CONSTANTS, &PAIR_LOADS, &SIMPLIFY_COMPARES];

/// How many PHIs on either side are compared with one that has an undefined input.
const MODEL_REACH: usize = 32;

counters! { "phi-node-elimination":
    LOWERED "NumLowered" "Number of phis lowered",
    EDGES_SPLIT "NumCriticalEdgesSplit" "Number of critical edges split",
}

pub fn run(function: &mut Function, cx: &mut Context) -> Result<(), Problem> {
    prepare(function, cx)?;
    if function.blocks().any(|block| function.phis(block).next().is_some()) {
        let edges = if cx.settings.flag(&KEEP_EDGES) { Vec::new() } else { edges_to_split(function) };
        (0..split_edges(function, cx.backend, &edges)).for_each(|_| cx.count(EDGES_SPLIT));
        for block in function.block_list() {
            let (place, phis) = (function.after_labels(block), function.phis(block).collect::<Vec<_>>());
            // A block may be its own predecessor, so all results are copied out before any carrier is written.
            let (models, carriers) = (models(function, cx, &phis), carriers(function, &phis));
            phis.iter().zip(&models).for_each(|(&phi, &model)| copy_out(function, phi, carriers[model], place));
            for (position, phi) in phis.into_iter().enumerate() {
                if models[position] == position {
                    copy_in(function, phi, carriers[position]);
                }
                function.remove(phi);
                cx.count(LOWERED);
            }
        }
    }
    function.flags = (function.flags - FunctionFlags::SSA) | FunctionFlags::NO_PHIS;
    Ok(())
}

/// The blocks into which an SSA value is live, a PHI's use counting for its predecessor.
fn live_in_blocks(function: &Function, occurrences: &Occurrences, inputs: &PhiInputs, reg: VReg) -> FxHashSet<Block> {
    let home = occurrences.only_def(function, reg).map(|def| function.block_of(def));
    let (mut live, mut pending) = (FxHashSet::default(), Vec::new());
    for user in occurrences.users(function, reg) {
        match function.instr(user) {
            phi if phi.is_phi() => pending.extend(inputs.sources(function, user, reg)),
            _ => pending.push(function.block_of(user)),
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
fn edges_to_split(function: &Function) -> Vec<(Block, Block)> {
    let (cycles, occurrences) = (Cycles::new(function, &Order::new(function)), Occurrences::new(function));
    let inputs = PhiInputs::new(function);
    let (mut live_in, mut seen, mut edges) = (FxHashMap::default(), FxHashSet::default(), Vec::new());
    for (block, phi) in
        function.blocks().flat_map(|block| function.phis(block).map(move |phi| (block, function.instr(phi))))
    {
        for (index, pred) in phi.phi_inputs().filter(|&(_, pred)| function.successors(pred).len() > 1) {
            let is_back_edge = pred == block || cycles.is_header(block) && cycles.of(pred) == cycles.of(block);
            let Some(reg) = phi.operands[index].virt().filter(|_| !is_back_edge && phi.reg_at(index).reads()) else {
                continue;
            };
            let live: &FxHashSet<Block> =
                live_in.entry(reg).or_insert_with(|| live_in_blocks(function, &occurrences, &inputs, reg));
            let leaves_cycle = cycles.of(pred).is_some_and(|cycle| !cycles.contains(cycle, block));
            if function.successors(pred).any(|next| live.contains(&next))
                && (!live.contains(&block) || leaves_cycle)
                && seen.insert((pred, block))
            {
                edges.push((pred, block));
            }
        }
    }
    edges
}

/// As late as possible, yet before control can leave for `to`.
fn copy_place(function: &Function, from: Block, to: Block, source: RegOperand) -> Place {
    match function.early_exit(from).filter(|_| function[to].is_entered_abnormally()) {
        Some(exit) if function.instr(exit).writes(source.reg) => function.after(exit),
        Some(exit) => function
            .following(exit)
            .find(|&later| function.instr(later).writes(source.reg))
            .map_or(function.before(exit), |def| function.after(def)),
        None => function.before_terminators(from),
    }
}

fn result_of(phi: InstrRef) -> VReg {
    phi.operands[0].virt().expect("the verifier admits only virtual registers to a PHI")
}

/// For each of `phis`, the position of the one whose carrier it reads: itself, or one that agrees with it
/// wherever it is defined. Unrolled loops leave such pairs, which would otherwise keep each other's copies.
fn models(function: &Function, cx: &Context, phis: &[Inst]) -> Vec<usize> {
    let inputs = |position: usize| {
        let phi = function.instr(phis[position]);
        phi.phi_inputs().map(move |(index, pred)| (pred, phi.reg_at(index).as_source()))
    };
    let is_partial = |position: usize| inputs(position).any(|(_, source)| !source.reads());
    let class = |position: usize| function.class(result_of(function.instr(phis[position])));
    let model_of = |own: usize| {
        let agrees = |&other: &usize| {
            let mut pairs = inputs(own).zip(inputs(other));
            class(own) == class(other) && pairs.all(|(a, b)| a.0 == b.0 && b.1.reads() && (!a.1.reads() || a.1 == b.1))
        };
        let mut near = own.saturating_sub(MODEL_REACH)..phis.len().min(own + MODEL_REACH);
        (is_partial(own) && cx.backend.waves().is_none()).then(|| near.find(agrees)).flatten().unwrap_or(own)
    };
    (0..phis.len()).map(model_of).collect()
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

fn copy_in(function: &mut Function, phi: Inst, carrier: VReg) {
    let (instr, block) = (function.instr(phi).to_instr(), function.block_of(phi));
    let mut seen = FxHashSet::default();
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
