//! Which source variables the debug instructions put in which registers and slots.

use crate::machine::{Opcode, Property};
use crate::mir::{Function, Inst, InstrRef, Operand, SymbolKind, debug_values};
use crate::report::history::History;
use rustc_hash::FxHashMap;

pub struct Variables<'h> {
    history: &'h History<'h>,
    function: &'h Function,
    /// By the number of the defining instruction and the position of its result, as `DBG_INSTR_REF` names them.
    referenced: FxHashMap<(u32, usize), Vec<String>>,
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

impl<'h> Variables<'h> {
    pub fn new(history: &'h History) -> Self {
        let function = history.output();
        let mut variables = Variables { history, function, referenced: FxHashMap::default() };
        for instr in function.all_insts().map(|inst| function.instr(inst)) {
            if instr.opcode == Opcode::DBG_INSTR_REF
                && is_plain(function, instr)
                && let Some(name) = variables.name(instr)
                && let Some(result) = instr.operands.iter().find_map(|operand| reference(function, operand))
            {
                variables.referenced.entry(result).or_default().push(name);
            }
        }
        variables
    }

    fn name(&self, instr: InstrRef) -> Option<String> {
        self.history.origin.module?.variable_name(debug_values::variable(self.function, instr))
    }

    /// The variable of a `DBG_VALUE`, and where it is.
    pub fn placed_by(&self, instr: InstrRef) -> Option<(String, Operand)> {
        let is_value = instr.opcode == Opcode::DBG_VALUE && is_plain(self.function, instr);
        let place = *instr.operands.first().filter(|_| is_value)?;
        let is_behind_pointer = place.slot().is_none() && debug_values::is_indirect(instr);
        Some((self.name(instr).filter(|_| !is_behind_pointer)?, place))
    }

    /// The variables that the result at `operand` becomes.
    pub fn defined_by(&self, instr: InstrRef, operand: usize) -> &[String] {
        let names = instr.notes.debug_number.and_then(|number| self.referenced.get(&(number.get(), operand)));
        names.map_or(&[], Vec::as_slice)
    }
}

/// One constant may start many variables, whose names say nothing of the register's later values.
pub fn makes_constant(function: &Function, inst: Inst) -> bool {
    function.is(inst, Property::Rematerializable)
        && !function.is(inst, Property::MayLoad)
        && function.instr(inst).uses().next().is_none()
}

/// What a value without a name is called: after the instruction that makes it.
pub fn made_by(history: &History, inst: Inst) -> String {
    let function = history.output();
    let instr = function.instr(inst);
    let symbol = instr.operands.iter().find_map(|operand| match *operand {
        Operand::Symbol(SymbolKind::Global, text) => crate::ir::symbol_name(&function[text]),
        _ => None,
    });
    let argument = instr.as_copy().and_then(|(_, from)| from.reg.phys()).filter(|&reg| {
        function.block_of(inst) == function.entry() && function.live_ins.iter().any(|&(passed, _)| passed == reg)
    });
    let what = match (argument, symbol) {
        (Some(reg), _) => return format!("the argument in {}", history.physical(reg)),
        (_, Some(symbol)) => format!("{} of {symbol}", function.opcode_name(inst)),
        _ => function.opcode_name(inst).to_owned(),
    };
    match history.position(function, inst) {
        Some(position) => format!("the result of {what}, line {}", position.line),
        None => format!("the result of {what}, in {}", history.block(function.block_of(inst))),
    }
}
