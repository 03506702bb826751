//! Load gathering, on SSA form: brings together two loads that the target can do in one instruction. llc pairs them
//! after allocation, but only if nothing in between has reused the first one's register.

use super::analyses::Analyses;
use crate::context::{Context, counters};
use crate::knobs::Knob;
use crate::machine::Property;
use crate::mir::{Block, Function, Inst, Problem, RegFlags};
use crate::target::{Backend, PairPosition};
use smallvec::SmallVec;

pub const ENABLE: Knob =
    Knob::flag("gather-load-pairs", true, "Bring together loads that the target can pair, before allocation");

/// How many instructions a load may move up, and so lengthen its live range. Our own choice.
const REACH: usize = 32;

counters! { "phi-node-elimination":
    GATHERED "NumLoadsGathered" "Number of loads moved next to their partner",
}

/// Loads move only within their blocks, so the analyses stay true.
pub fn run(function: &mut Function, cx: &mut Context, _: &mut Analyses) -> Result<(), Problem> {
    let mut pairs = Vec::new();
    for block in function.blocks() {
        find_pairs(function, cx.backend, block, &mut pairs);
    }
    for (first, second) in pairs {
        clear_kills(function, first, second);
        function.move_to(second, function.after(first));
        cx.count(GATHERED);
    }
    Ok(())
}

fn find_pairs(function: &Function, backend: &dyn Backend, block: Block, pairs: &mut Vec<(Inst, Inst)>) {
    let mut unpaired = SmallVec::<[(usize, Inst, PairPosition); 8]>::new();
    for (number, inst) in function.insts(block).filter(|&inst| !function.instr(inst).is_debug()).enumerate() {
        if !function.is_any(inst, [Property::MayLoad, Property::MayStore, Property::Call, Property::SideEffects]) {
            continue;
        }
        if function.has_effects(inst) || function.instr(inst).is_inline_asm() {
            unpaired.clear();
        } else if let Some(position) = backend.pair_position(function.instr(inst)) {
            unpaired.retain(|&mut (earlier, ..)| number - earlier <= REACH);
            match unpaired.iter().position(|(.., other)| other.borders(&position)) {
                Some(partner) => pairs.push((unpaired.remove(partner).1, inst)),
                None => unpaired.push((number, inst, position)),
            }
        }
    }
}

/// When `last` moves up to `first`, any instruction from one to the other may become the base's last reader.
fn clear_kills(function: &mut Function, first: Inst, last: Inst) {
    let mut cursor = Some(first);
    while let Some(inst) = cursor {
        for operand in function.instr_mut(inst).regs_mut() {
            if operand.reg.is_virtual() {
                operand.flags -= RegFlags::KILL;
            }
        }
        cursor = if inst == last { None } else { function.next(inst) };
    }
}
