//! Lets the users of a copy of a reserved register, such as the zero register or SP, read that register itself.

use crate::analysis::{Occurrences, Order};
use crate::machine::{PReg, UnitSet};
use crate::mir::{Function, Inst, Instr, RegOperand, VReg};

/// How far a copy of a register that can change is followed.
const LONGEST_REACH: usize = 256;

pub fn forward(function: &mut Function, reserved: &UnitSet) {
    let is_reserved_copy = |function: &Function, inst: Inst| {
        let (to, from) = function.instr(inst).as_full_copy()?;
        Some((to.virt()?, from.phys().filter(|&from| reserved.covers(function.machine, from))?))
    };
    if !function.all_insts().any(|inst| is_reserved_copy(function, inst).is_some()) {
        return;
    }
    let occurrences = Occurrences::new(function);
    for block in Order::new(function).reverse_postorder {
        for copy in function.inst_list(block) {
            let Some((reg, source)) =
                is_reserved_copy(function, copy).filter(|&(reg, _)| occurrences.only_def(function, reg).is_some())
            else {
                continue;
            };
            let users: Vec<Inst> = occurrences[reg].iter().copied().filter(|&user| user != copy).collect();
            let rewritten: Option<Vec<Instr>> =
                users.iter().map(|&user| with_source(function, user, reg, source)).collect();
            if let Some(rewritten) = rewritten.filter(|_| keeps_value(function, copy, source, &users)) {
                users.into_iter().zip(rewritten).for_each(|(user, instr)| function.overwrite(user, &instr));
                function.remove(copy);
            }
        }
    }
}

fn with_source(function: &Function, user: Inst, reg: VReg, source: PReg) -> Option<Instr> {
    let mut instr = function.instr(user).to_instr();
    for index in (0..instr.operands.len()).filter(|&index| function.instr(user).operands[index].virt() == Some(reg)) {
        let operand = *instr.view().reg_at(index);
        let part = function.machine.sub_register(source, operand.sub).filter(|_| operand.tie.is_none())?;
        let fits = function
            .operand_class(instr.view(), index)
            .map_or(function.machine.contains(function.class(reg), source), |class| {
                function.machine.contains(class, part)
            });
        *instr.reg_at_mut(index) =
            fits.then(|| RegOperand::read(part).with(operand.flags & crate::mir::RegFlags::IMPLICIT))?;
    }
    Some(instr)
}

/// Whether `source` is unchanged from `copy` to all of `users`.
fn keeps_value(function: &Function, copy: Inst, source: PReg, users: &[Inst]) -> bool {
    let machine = function.machine;
    let spares = |&inst: &Inst| {
        !function.instr(inst).phys_defs().any(|def| machine.overlap(def, source))
            && function.instr(inst).masks().next().is_none()
    };
    let stretch = || {
        function.following(copy).filter(|&inst| !function.instr(inst).is_debug()).take(LONGEST_REACH).take_while(spares)
    };
    machine.is_constant(source) || stretch().filter(|inst| users.contains(inst)).count() == users.len()
}
