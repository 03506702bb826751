//! Describes a value that has no name by what makes it, or by what it is the address of.

use crate::ir::{Expressions, symbol_name};
use crate::machine::{Opcode, PReg, Property};
use crate::mir::{Function, Inst, InstrRef, MemBase, Operand, Reg, SymbolKind};
use crate::report::history::History;
use crate::semantics::{Act, Cell, Meaning, Sum};
use std::cell::OnceCell;

/// The source variable that a register holds when an instruction reads it.
pub type VariableAt<'a> = &'a dyn Fn(Inst, Reg) -> Option<String>;

pub struct Describer<'h> {
    history: &'h History<'h>,
    function: &'h Function,
    expressions: OnceCell<Option<Expressions<'h>>>,
}

fn symbol(function: &Function, instr: InstrRef) -> Option<String> {
    instr.operands.iter().find_map(|operand| match *operand {
        Operand::Symbol(SymbolKind::Global, text) => symbol_name(&function[text]),
        _ => None,
    })
}

fn register(cell: Cell) -> Option<Reg> {
    Some(cell.operand()?.reg()?.reg)
}

/// The register that is the whole of `address`, with nothing added.
fn sole_register(meaning: &Meaning, address: Cell) -> Option<Reg> {
    let from_sum = |act: &Act| match act {
        Act::Sum(to, Sum { terms, constant: 0, .. }) if *to == address && terms.len() == 1 && terms[0].1 == 1 => {
            register(terms[0].0)
        }
        _ => None,
    };
    register(address).or_else(|| meaning.acts.iter().find_map(from_sum))
}

impl<'h> Describer<'h> {
    pub fn new(history: &'h History<'h>, function: &'h Function) -> Self {
        Describer { history, function, expressions: OnceCell::new() }
    }

    pub fn argument(&self, reg: PReg) -> String {
        format!("the argument in {}", self.history.physical(reg))
    }

    /// `readers` are the instructions that read the value, each with the register in which it does.
    pub fn describe(&self, maker: Inst, readers: impl Iterator<Item = (Inst, Reg)>, variable: VariableAt) -> String {
        let function = self.function;
        let mut maker = maker;
        if let Some(from) = function.instr(maker).as_copy().and_then(|(_, from)| from.reg.phys()) {
            let writes_it =
                |&inst: &Inst| function.instr(inst).phys_defs().any(|def| function.machine.overlap(def, from));
            match function.preceding(function.before(maker)).find(writes_it) {
                Some(writer) => maker = writer,
                None if function.machine.is_constant(from) => return "the constant 0".into(),
                None if function.block_of(maker) == function.entry() => return self.argument(from),
                None => {}
            }
        }
        let mut known = self.fetched(maker);
        if known.is_none() {
            known = readers.filter_map(|(inst, reg)| self.addressed_by(inst, reg)).next();
        }
        let what = known.unwrap_or_else(|| self.computed(maker, variable));
        match self.history.position(function, maker) {
            Some(position) => format!("{what}, line {}", position.line),
            None => format!("{what}, in {}", self.history.block(function.block_of(maker))),
        }
    }

    fn meaning(&self, inst: Inst) -> Meaning {
        let instr = self.function.instr(inst);
        let mut meaning = Meaning::default();
        // The opcodes that all targets share come first, and no target describes them.
        if instr.opcode > Opcode::G_PHI {
            self.history.backend.semantics().describe(self.function, instr, &mut meaning);
        }
        meaning
    }

    /// The place in the source's terms that `inst` loads or stores.
    fn place(&self, inst: Inst) -> Option<String> {
        let [access] = self.function.instr(inst).memory else { return None };
        let MemBase::Value(pointer) = access.base else { return None };
        let expressions = self.expressions.get_or_init(|| {
            let module = self.history.origin.module?;
            Some(Expressions::new(module, &module.definition(&self.function.name)?))
        });
        if access.offset == 0 { expressions.as_ref()?.place_at(&self.function[pointer]) } else { None }
    }

    /// For a value that is not computed here: a call's result, a loaded one, or the address of an object.
    fn fetched(&self, maker: Inst) -> Option<String> {
        let function = self.function;
        let instr = function.instr(maker);
        let symbol = symbol(function, instr);
        if function.is(maker, Property::Call) {
            return Some(symbol.map_or("the result of a call".into(), |name| format!("the result of `{name}()`")));
        }
        let slot = instr.operands.iter().find_map(Operand::slot);
        let Some(access) = instr.memory.first() else {
            let object = slot.map(|slot| match &function[function[slot].name] {
                "" => self.history.names.slot(function, slot),
                name => name.to_owned(),
            });
            return symbol.or(object).map(|name| format!("address of `{name}`"));
        };
        match access.base {
            _ if self.history.backend.is_folded_access(instr) && instr.regs().any(|operand| operand.tie.is_some()) => {
                None
            }
            MemBase::Constant(_) => Some(symbol.map_or("a constant".into(), |name| format!("address of `{name}`"))),
            MemBase::Slot(slot) if function[slot].is_fixed => Some("an argument on the stack".into()),
            _ => self.place(maker).map(|place| format!("`{place}`")),
        }
    }

    fn addressed_by(&self, inst: Inst, reg: Reg) -> Option<String> {
        let place = self.place(inst)?;
        let meaning = self.meaning(inst);
        let address = meaning.acts.iter().find_map(|act| match act {
            Act::Load(_, access) | Act::Store(_, access) => Some(access.address),
            Act::Compute(computation) => computation.address,
            _ => None,
        })?;
        (sole_register(&meaning, address) == Some(reg)).then(|| format!("address of `{place}`"))
    }

    fn computed(&self, maker: Inst, variable: VariableAt) -> String {
        let function = self.function;
        let instr = function.instr(maker);
        if let [Act::Sum(_, sum), ..] = &self.meaning(maker).acts[..]
            && instr.memory.is_empty()
            && let Some(text) = self.sum(maker, sum, variable)
        {
            return text;
        }
        let mut inputs: Vec<String> = instr
            .uses()
            .filter_map(|used| variable(maker, used.reg))
            .chain(self.place(maker))
            .map(|name| format!("`{name}`"))
            .collect();
        inputs.dedup();
        let on = if inputs.is_empty() { String::new() } else { format!(" on {}", inputs.join(" and ")) };
        format!("the result of {}{on}", function.opcode_name(maker))
    }

    fn sum(&self, maker: Inst, sum: &Sum, variable: VariableAt) -> Option<String> {
        let mut parts = Vec::new();
        for &(cell, factor) in &sum.terms {
            let reg = register(cell)?;
            if reg == Reg::NONE || reg.phys().is_some_and(|reg| self.history.backend.semantics().is_zero(reg)) {
                continue;
            }
            let name = variable(maker, reg)?;
            parts.push(match factor {
                1 => name,
                -1 => format!("-{name}"),
                _ => format!("{factor} * {name}"),
            });
        }
        if parts.is_empty() {
            return Some(format!("the constant {}", sum.constant));
        }
        parts.extend((sum.constant != 0).then(|| sum.constant.to_string()));
        Some(format!("`{}`", parts.join(" + ").replace("+ -", "- ")))
    }
}
