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
fn makes_constant(function: &Function, inst: Inst) -> bool {
    function.is(inst, Property::Rematerializable)
        && !function.is(inst, Property::MayLoad)
        && function.instr(inst).uses().next().is_none()
}

pub fn bindings(history: &History, function: &Function) -> Vec<Binding> {
    let number = |inst| Some((function.instr(inst).notes.debug_number?.get(), inst));
    let numbered: FxHashMap<u32, Inst> = function.all_insts().filter_map(number).collect();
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
