//! Lets the users of a copy of a reserved register, such as the zero register or SP, read that register itself.

use crate::analysis::{DefUse, Order};
use crate::machine::{PReg, UnitSet};
use crate::mir::{Function, Inst, Instr, RegFlags, RegOperand, VReg};

/// How far a copy of a register that can change is followed, in instructions. Our own bound on the search.
const LONGEST_REACH: usize = 256;

/// Keeps `def_use` true.
pub fn forward(function: &mut Function, order: &Order, reserved: &UnitSet, def_use: &mut DefUse) {
    if !function.unordered_insts().any(|inst| as_reserved_copy(function, reserved, inst).is_some()) {
        return;
    }
    for &block in &order.reverse_postorder {
        let mut cursor = function.first(block);
        while let Some(inst) = cursor {
            cursor = function.next(inst);
            if let Some((reg, source)) = as_reserved_copy(function, reserved, inst)
                && def_use.only_def(function, reg).is_some()
            {
                forward_copy(function, def_use, inst, reg, source);
            }
        }
    }
}

fn as_reserved_copy(function: &Function, reserved: &UnitSet, inst: Inst) -> Option<(VReg, PReg)> {
    let (to, from) = function.instr(inst).as_full_copy()?;
    Some((to.virt()?, from.phys().filter(|&from| reserved.covers(function.machine, from))?))
}

/// Removes `copy`, if all the users of `reg` can read `source` instead.
fn forward_copy(function: &mut Function, def_use: &mut DefUse, copy: Inst, reg: VReg, source: PReg) {
    let users: Vec<Inst> = def_use[reg].iter().copied().filter(|&user| user != copy).collect();
    let rewritten: Option<Vec<Instr>> = users.iter().map(|&user| with_source(function, user, reg, source)).collect();
    if let Some(rewritten) = rewritten
        && keeps_value(function, copy, source, &users)
    {
        for (user, instr) in users.into_iter().zip(rewritten) {
            function.overwrite(user, &instr);
        }
        function.remove(copy);
        def_use[reg].clear();
    }
}

/// `user`, reading `source` in place of `reg`, if its operands allow that.
fn with_source(function: &Function, user: Inst, reg: VReg, source: PReg) -> Option<Instr> {
    let machine = function.machine;
    let mut instr = function.instr(user).to_instr();
    for index in (0..instr.operands.len()).filter(|&index| function.instr(user).operands[index].virt() == Some(reg)) {
        let operand = *instr.view().reg_at(index);
        let part = machine.sub_register(source, operand.sub)?;
        let fits = match function.operand_class(instr.view(), index) {
            Some(class) => machine.contains(class, part),
            None => machine.contains(function.class(reg), source),
        };
        if !fits || operand.tie.is_some() {
            return None;
        }
        *instr.reg_at_mut(index) = RegOperand::read(part).with(operand.flags & RegFlags::IMPLICIT);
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
    if machine.is_constant(source) {
        return true;
    }
    let later = function.following(copy).filter(|&inst| !function.instr(inst).is_debug()).take(LONGEST_REACH);
    later.take_while(spares).filter(|inst| users.contains(inst)).count() == users.len()
}
