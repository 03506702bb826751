//! Whom a function calls.

use crate::ir::symbol_name;
use crate::machine::Property;
use crate::mir::{Function, Inst, Operand, SymbolKind};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Call {
    /// Absent for a call through a pointer.
    pub callee: Option<String>,
    /// The caller's frame is gone by then.
    pub is_tail: bool,
}

fn callee(function: &Function, inst: Inst) -> Option<String> {
    function.instr(inst).operands.iter().find_map(|operand| match *operand {
        Operand::Symbol(SymbolKind::Global | SymbolKind::External, text) => symbol_name(&function[text]),
        _ => None,
    })
}

/// Each distinct call, in the order of their names.
pub fn calls(function: &Function) -> Vec<Call> {
    let sites = function.all_insts().filter(|&inst| function.is(inst, Property::Call));
    let describe = |inst| Call { callee: callee(function, inst), is_tail: function.is(inst, Property::Return) };
    let mut calls: Vec<Call> = sites.map(describe).collect();
    calls.sort();
    calls.dedup();
    calls
}
