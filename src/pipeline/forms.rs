//! The forms of code that passes take. Code in another form is refused, with advice on what to run first.

use crate::machine::Property;
use crate::mir::{Function, FunctionFlags, Inst, InstFlags, Problem};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// Whatever llc can print.
    Any,
    /// Selected instructions.
    Selected,
    Ssa,
    WithoutPhis,
    Allocated,
    /// Allocated, and without a prologue yet.
    Unframed,
}

impl Form {
    /// Refuses `function` on behalf of the pass called `name`, unless it is in this form.
    pub fn admit(self, name: &str, function: &Function) -> Result<(), Problem> {
        if self == Form::Ssa && !function.flags.contains(FunctionFlags::SSA) {
            let mut help =
                "run it before phi-elim and greedy, on the output of `llc -stop-before=machine-sink`".to_owned();
            if name == "sink" {
                help += "; allocated code has postra-sink";
            }
            let message = format!("{name} takes SSA form, which '{}' is not in", function.name);
            return Err(Problem::new(message).at(function.source).help(help));
        }
        if self == Form::WithoutPhis
            && !function.flags.contains(FunctionFlags::NO_PHIS)
            && let Some(phi) = function.all_insts().find(|&inst| function.instr(inst).is_phi())
        {
            return refuse(function, phi, name, "PHIs", "run phi-elim first");
        }
        if matches!(self, Form::Allocated | Form::Unframed)
            && let Some(inst) = first_with_virtual_register(function)
        {
            return refuse(function, inst, name, "virtual registers", "run greedy first");
        }
        if self == Form::Unframed
            && function.frame.is_callee_saved_info_valid
            && let Some(inst) =
                function.all_insts().find(|&inst| function.instr(inst).flags.contains(InstFlags::FRAME_SETUP))
        {
            let help = "use the output of `llc -stop-before=shrink-wrap`";
            return refuse(function, inst, name, "a function that already has its prologue", help);
        }
        Ok(())
    }
}

/// Refuses generic code, which only [`Form::Any`] allows.
pub fn admit_selected(name: &str, function: &Function) -> Result<(), Problem> {
    let has_classless = function.vregs.keys().any(|reg| function.try_class(reg).is_none());
    let is_generic = |&opcode: &_| function.machine.desc(opcode).is(Property::Generic);
    if !has_classless && !function.possible_opcodes().iter().any(is_generic) {
        return Ok(());
    }
    for inst in function.all_insts() {
        let instr = function.instr(inst);
        let mut regs = instr.regs().filter_map(|operand| operand.reg.virt());
        if function.is(inst, Property::Generic) || has_classless && regs.any(|reg| function.try_class(reg).is_none()) {
            let help = "run llc's instruction-select first, or compile with -global-isel=0";
            return refuse(function, inst, name, "generic (GlobalISel) code", help);
        }
    }
    Ok(())
}

pub fn first_with_virtual_register(function: &Function) -> Option<Inst> {
    if function.vregs.is_empty() {
        return None;
    }
    function.all_insts().find(|&inst| function.instr(inst).regs().any(|operand| operand.reg.is_virtual()))
}

fn refuse(function: &Function, inst: Inst, name: &str, what: &str, help: &str) -> Result<(), Problem> {
    Err(function.problem_at(inst, format!("{name} cannot take {what}")).help(help))
}
