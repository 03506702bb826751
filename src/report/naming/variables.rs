//! Which source variables the debug instructions put in which registers and slots.

use crate::machine::{Opcode, Property};
use crate::mir::{Function, Inst, InstrRef, Operand, debug_values};
use crate::report::history::History;
use rustc_hash::{FxHashMap, FxHashSet};

/// A source variable, and a place where it is just after `inst`.
pub struct Binding {
    pub variable: String,
    pub place: Operand,
    pub inst: Inst,
}

/// Whether the location is the variable's, and not something from which the variable can be computed.
fn is_plain(function: &Function, instr: InstrRef) -> bool {
    debug_values::expression(function, instr).is_some_and(|elements| {
        let rest = elements.trim_start_matches("DW_OP_LLVM_arg, 0").trim_start_matches(", ");
        let rest = if instr.operands[0].slot().is_some() { rest.trim_start_matches("DW_OP_deref") } else { rest };
        // A GPU's variables name their address space.
        let rest = rest
            .split_once("DW_OP_swap, DW_OP_xderef")
            .filter(|(space, _)| space.matches("DW_OP").eq(["DW_OP"]))
            .map_or(rest, |(_, rest)| rest.trim_start_matches(", "));
        rest.is_empty() || rest.starts_with("DW_OP_LLVM_fragment")
    })
}

fn reference(function: &Function, operand: &Operand) -> Option<(u32, usize)> {
    let Operand::Symbol(_, text) = *operand else { return None };
    let (number, index) = function[text].strip_prefix("dbg-instr-ref(")?.strip_suffix(')')?.split_once(',')?;
    Some((number.parse().ok()?, index.trim().parse().ok()?))
}

/// The variable of a debug instruction, if that tells its value plainly.
fn variable(history: &History, function: &Function, instr: InstrRef) -> Option<String> {
    if !matches!(instr.opcode, Opcode::DBG_VALUE | Opcode::DBG_INSTR_REF) || !is_plain(function, instr) {
        return None;
    }
    history.origin.module?.variable_name(debug_values::variable(function, instr))
}

/// One constant may start many variables, whose names say nothing of the register's later values.
pub fn makes_constant(function: &Function, inst: Inst) -> bool {
    function.is(inst, Property::Rematerializable)
        && !function.is(inst, Property::MayLoad)
        && function.instr(inst).uses().next().is_none()
}

pub fn bindings(history: &History, function: &Function) -> Vec<Binding> {
    let mut numbered = FxHashMap::default();
    for inst in function.all_insts() {
        let instr = function.instr(inst);
        let phi_number =
            if instr.opcode == Opcode::DBG_PHI { instr.imm_at(1).map(|number| number as u32) } else { None };
        numbered
            .extend(instr.notes.debug_number.map(|number| number.get()).or(phi_number).map(|number| (number, inst)));
    }
    let mut bindings = Vec::new();
    for block in function.blocks() {
        let mut constants = FxHashSet::default();
        for inst in function.insts(block) {
            let instr = function.instr(inst);
            for def in instr.defs() {
                if makes_constant(function, inst) {
                    constants.insert(def.reg);
                } else {
                    constants.remove(&def.reg);
                }
            }
            let Some(variable) = variable(history, function, instr) else { continue };
            if instr.opcode == Opcode::DBG_VALUE {
                let place = instr.operands[0];
                let is_behind_pointer = place.slot().is_none() && debug_values::is_indirect(instr);
                if !is_behind_pointer && !place.reg().is_some_and(|operand| constants.contains(&operand.reg)) {
                    bindings.push(Binding { variable, place, inst });
                }
            } else if let Some((number, index)) = instr.operands.iter().find_map(|operand| reference(function, operand))
                && let Some(&inst) = numbered.get(&number)
                && let Some(&place) = function.instr(inst).operands.get(index)
            {
                bindings.push(Binding { variable, place, inst });
            }
        }
    }
    bindings
}
