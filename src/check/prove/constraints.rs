//! What each version must satisfy by itself: the first, to have a meaning that can be followed; the second, classes,
//! ties, early clobbers and reserved registers.

use super::Doubt;
use crate::check::verify::{Depth, verify};
use crate::machine::{Property, UnitSet};
use crate::mir::{Function, Inst, InstFlags, InstrRef, MemBase, ObjectKind, Operand, Value};
use crate::target::Backend;

pub fn check(before: &Function, after: &Function, backend: &dyn Backend) -> Result<(), Doubt> {
    for function in [before, after] {
        let is_classless = |inst: Inst| {
            function
                .instr(inst)
                .regs()
                .filter_map(|operand| operand.reg.virt())
                .any(|reg| function.try_class(reg).is_none())
        };
        let is_beyond = |&inst: &Inst| {
            function.is(inst, Property::Generic)
                || function.instr(inst).flags.contains(InstFlags::BUNDLED)
                || is_classless(inst)
        };
        if function.all_insts().any(|inst| is_beyond(&inst)) {
            return Err(Doubt::unsupported(
                "generic instructions and bundles cannot be checked",
                before.source,
                after.source,
            ));
        }
    }
    if let Some(problem) = verify(after, backend, Depth::Essential).into_iter().next() {
        return Err(Doubt::wrong(problem.message, None, problem.at));
    } else if (before.block_count() == 0) != (after.block_count() == 0) {
        return Err(Doubt::wrong("only one version has a body", before.source, after.source));
    } else if !constants(before).eq(constants(after).take(before.constants.len())) {
        return Err(Doubt::unsupported("the constant pools differ", before.source, after.source));
    }
    if let Some((inst, complaint)) =
        before.all_insts().find_map(|inst| Some((inst, stray_access(before, before.instr(inst), backend)?)))
    {
        return Err(Doubt::unsupported(complaint, before.instr(inst).notes.source, None));
    }
    let machine = after.machine;
    let mut untouchable = backend.reserved(before);
    for reg in before.all_insts().flat_map(|inst| before.instr(inst).phys_defs()) {
        untouchable.subtract(machine, reg);
    }
    // The frame code of a wave carries no flags, and what it may write is told from the values.
    if backend.waves().is_some()
        && before.frame.max_call_frame_size.is_none()
        && after.frame.max_call_frame_size.is_some()
    {
        untouchable = UnitSet::new(machine);
    }
    // llc may put an early result on an undefined half of a source, and later passes are not to blame for that.
    let is_inherited = |instr: InstrRef| {
        let regs = |instr: InstrRef| instr.regs().map(|operand| operand.reg).collect::<Vec<_>>();
        before.all_insts().any(|old| before.instr(old).opcode == instr.opcode && regs(before.instr(old)) == regs(instr))
    };
    after.all_insts().try_for_each(|inst| {
        let complaint = early_clobber_conflict(after, after.instr(inst))
            .filter(|_| !is_inherited(after.instr(inst)))
            .or_else(|| reserved_write(after, after.instr(inst), &untouchable, backend));
        complaint.map_or(Ok(()), |complaint| Err(Doubt::wrong(complaint, None, after.instr(inst).notes.source)))
    })
}

/// Instructions name these by position alone.
fn constants(function: &Function) -> impl Iterator<Item = Option<&str>> {
    function.constants.iter().map(|entry| if let Value::Record(entry) = entry { entry.text("value") } else { None })
}

/// Each spill slot is followed as a value of its own, so an access must leave no doubt which it goes to.
fn stray_access(function: &Function, instr: InstrRef, backend: &dyn Backend) -> Option<&'static str> {
    let slot =
        instr.operands.iter().find_map(Operand::slot).filter(|&slot| function[slot].kind == ObjectKind::Spill)?;
    let offset = backend.addressing(instr)?.address?.constant;
    let described = || instr.memory.iter().filter(|access| matches!(access.base, MemBase::Slot(_)));
    if !u64::try_from(offset).is_ok_and(|offset| offset < function[slot].size) {
        Some("this access lies outside its spill slot")
    } else if described().next().is_some()
        && !described().any(|access| matches!(access.base, MemBase::Slot(own) if own == slot))
    {
        Some("the address and the memory operand name different stack objects")
    } else {
        None
    }
}

fn early_clobber_conflict(function: &Function, instr: InstrRef) -> Option<String> {
    let machine = function.machine;
    instr.defs().filter(|def| def.is_early_clobber() && !def.is_implicit()).filter_map(|def| def.reg.phys()).find_map(
        |early| {
            let mut sources = instr
                .uses()
                .filter(|source| source.reads() && source.tie.is_none() && !source.is_implicit())
                .filter_map(|source| source.reg.phys());
            let is_tied_input = |reg| instr.uses().any(|source| source.tie.is_some() && source.reg == reg);
            sources
                .any(|source| machine.overlap(source, early) && !is_tied_input(source))
                .then(|| format!("${} is written early, and is also read", machine.reg_name(early)))
        },
    )
}

fn reserved_write(
    function: &Function,
    instr: InstrRef,
    untouchable: &UnitSet,
    backend: &dyn Backend,
) -> Option<String> {
    let machine = function.machine;
    let is_frame_code = instr.flags.intersects(InstFlags::FRAME_SETUP | InstFlags::FRAME_DESTROY);
    let is_forbidden = |&reg: &_| {
        untouchable.meets(machine, reg) && !machine.is_constant(reg) && reg != backend.frame_registers().stack
    };
    instr
        .phys_defs()
        .find(is_forbidden)
        .filter(|_| !is_frame_code)
        .map(|reg| format!("${} is reserved, and is written here", machine.reg_name(reg)))
}
