//! What values are called in the terms of their source.

mod descriptions;
mod variables;

use crate::machine::PReg;
pub use descriptions::Describer;
use variables::Binding;
pub use variables::{bindings, makes_constant};

use super::history::History;
use crate::analysis::DefUse;
use crate::mir::{Function, Inst, Reg, VReg};
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::Serialize;
use std::collections::BTreeSet;

#[derive(Clone, Default, Serialize, JsonSchema)]
pub struct Name {
    /// The source variables that it holds, where there is debug information.
    pub variables: Vec<String>,
    /// What makes it, if it has no variable.
    pub made_by: Option<String>,
}

impl Name {
    /// Absent if nothing is known.
    pub fn text(&self) -> Option<String> {
        if self.variables.is_empty() { self.made_by.clone() } else { Some(self.variables.join(" = ")) }
    }
}

/// Names the virtual registers of one function.
pub struct RegisterNames<'h> {
    function: &'h Function,
    describer: Describer<'h>,
    variables: FxHashMap<VReg, BTreeSet<String>>,
    pub def_use: DefUse,
}

/// The virtual register to which an argument or a result is copied.
fn taken_over_by(function: &Function, binding: &Binding) -> Option<VReg> {
    let reg = binding.place.phys()?;
    let is_it = |other: PReg| function.machine.overlap(other, reg);
    let code = function.following(binding.inst).map(|inst| function.instr(inst)).filter(|instr| !instr.is_debug());
    let mut copies = code.map_while(|instr| instr.as_copy());
    copies.find(|(_, from)| from.reg.phys().is_some_and(is_it))?.0.reg.virt()
}

impl<'h> RegisterNames<'h> {
    pub fn new(history: &'h History<'h>, function: &'h Function) -> Self {
        let mut variables = FxHashMap::<_, BTreeSet<_>>::default();
        for binding in bindings(history, function) {
            if let Some(reg) = binding.place.virt().or_else(|| taken_over_by(function, &binding)) {
                variables.entry(reg).or_default().insert(binding.variable);
            }
        }
        RegisterNames {
            function,
            describer: Describer::new(history, function),
            variables,
            def_use: DefUse::new(function),
        }
    }

    /// The name of the one value that `regs` hold between them.
    pub fn of(&self, regs: &[VReg]) -> Name {
        let variables: BTreeSet<&String> = regs.iter().filter_map(|reg| self.variables.get(reg)).flatten().collect();
        let made_by = if variables.is_empty() { self.describe(regs) } else { None };
        Name { variables: variables.into_iter().cloned().collect(), made_by }
    }

    fn describe(&self, regs: &[VReg]) -> Option<String> {
        let function = self.function;
        let mentions =
            || regs.iter().flat_map(|&reg| self.def_use[reg].iter().map(move |&inst| (inst, Reg::from(reg))));
        let only_passes_on = |inst: Inst| {
            let instr = function.instr(inst);
            instr.is_phi() || instr.as_copy().is_some_and(|(_, from)| from.reg.is_virtual())
        };
        let writers = mentions().filter(|&(inst, reg)| function.instr(inst).writes(reg)).map(|(inst, _)| inst);
        let maker = writers.min_by_key(|&inst| (only_passes_on(inst), makes_constant(function, inst), inst))?;
        let variable = |_, reg: Reg| self.variables.get(&reg.virt()?)?.first().cloned();
        Some(self.describer.describe(
            maker,
            mentions().filter(|&(inst, reg)| function.instr(inst).reads(reg)),
            &variable,
        ))
    }
}
