//! Brings together two loads that the target can do in one instruction. llc pairs them after
//! allocation, but only if nothing in between has reused the first one's register.

use crate::machine::Property;
use crate::mir::{Function, Inst, RegFlags};
use crate::target::{Backend, PairPosition};
use smallvec::SmallVec;

/// How many instructions a load may move up.
const REACH: usize = 32;

/// Returns how many loads moved. The function must be in SSA form.
pub fn gather(function: &mut Function, backend: &dyn Backend) -> usize {
    let mut moves = Vec::new();
    for block in function.blocks() {
        let mut single = SmallVec::<[(usize, Inst, PairPosition); 8]>::new();
        for (number, inst) in function.insts(block).filter(|&inst| !function.instr(inst).is_debug()).enumerate() {
            if !function.is_any(inst, [Property::MayLoad, Property::MayStore, Property::Call, Property::SideEffects]) {
                continue;
            } else if function.has_effects(inst) || function.instr(inst).is_inline_asm() {
                single.clear();
            } else if let Some(own) = backend.pair_position(function.instr(inst)) {
                single.retain(|&mut (earlier, ..)| number - earlier <= REACH);
                match single.iter().position(|(.., other)| other.borders(&own)) {
                    Some(partner) => moves.push((single.remove(partner).1, inst)),
                    None => single.push((number, inst, own)),
                }
            }
        }
    }
    for &(first, second) in &moves {
        // Each instruction passed may have been the last to read the base, or may be now.
        let passed: Vec<Inst> = function.following(first).take_while(|&inst| inst != second).collect();
        for inst in passed.into_iter().chain([first, second]) {
            function
                .instr_mut(inst)
                .regs_mut()
                .filter(|operand| operand.reg.is_virtual())
                .for_each(|operand| operand.flags -= RegFlags::KILL);
        }
        function.move_to(second, function.after(first));
    }
    moves.len()
}
