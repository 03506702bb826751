//! The three register files, and tuples as runs of 32-bit *words*.

use super::FACTS;
use super::names::*;
use crate::machine::{Class, Machine, PReg, SubReg, UnitSet};
use crate::mir::{Function, Reg, RegFlags};
use smallvec::{SmallVec, smallvec};
use std::ops::Range;

pub const WORD: u32 = 4;

const WORD_INDICES: [SubReg; 32] = {
    let mut indices = [SubReg::WHOLE; 32];
    let mut word = 0;
    while word < 32 {
        let one = [b's', b'u', b'b', b'0' + word];
        let two = [b's', b'u', b'b', b'0' + word / 10, b'0' + word % 10];
        let Ok(name) = str::from_utf8(if word < 10 { &one } else { &two }) else { panic!("the name is ASCII") };
        indices[word as usize] = FACTS.subreg_named(name).unwrap();
        word += 1;
    }
    indices
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Bank {
    Scalar,
    Vector,
    Accumulator,
    /// A class with both vector and accumulator registers.
    Either,
}

impl Bank {
    pub fn of_class(machine: Machine, class: Class) -> Bank {
        match machine.class_target_flags(class) >> 2 & 3 {
            0 => Bank::Scalar,
            1 => Bank::Vector,
            2 => Bank::Accumulator,
            _ => Bank::Either,
        }
    }

    pub fn of(machine: Machine, reg: PReg) -> Bank {
        let lies_in = |class| {
            let members = machine.members(class);
            let first = |&reg: &PReg| machine.units(reg).first();
            (first(&members[0])..=machine.units(members[members.len() - 1]).last()).contains(&first(&reg))
        };
        match () {
            () if lies_in(VGPR_32) => Bank::Vector,
            () if lies_in(AGPR_32) => Bank::Accumulator,
            () => Bank::Scalar,
        }
    }

    pub fn of_reg(function: &Function, reg: Reg) -> Bank {
        match (reg.virt().and_then(|reg| function.try_class(reg)), reg.phys()) {
            (Some(class), _) => Bank::of_class(function.machine, class),
            (_, Some(reg)) => Bank::of(function.machine, reg),
            _ => Bank::Scalar,
        }
    }
}

pub fn sgpr(number: u32) -> PReg {
    PReg(SGPR0.0 + number as u16)
}

pub fn vgpr(number: u32) -> PReg {
    PReg(VGPR0.0 + number as u16)
}

pub fn agpr(number: u32) -> PReg {
    PReg(AGPR0.0 + number as u16)
}

/// The index of one word of a register that has `count`.
pub fn word_index(word: usize, count: usize) -> SubReg {
    if count > 1 { WORD_INDICES[word] } else { SubReg::WHOLE }
}

/// A half register counts as its own only word.
pub fn words(machine: Machine, reg: PReg) -> SmallVec<[PReg; 4]> {
    let parts: SmallVec<_> = WORD_INDICES
        .iter()
        .take(machine.units(reg).len() / 2)
        .map_while(|&index| machine.sub_register(reg, index))
        .collect();
    if parts.len() > 1 { parts } else { smallvec![reg] }
}

/// The 32-bit register of which `reg` is a half, and the byte at which it starts there.
pub fn around_half(machine: Machine, reg: PReg) -> Option<(PReg, u16)> {
    let &[unit] = machine.units(reg) else { return None };
    let first = match Bank::of(machine, reg) {
        Bank::Vector => VGPR0,
        Bank::Accumulator => AGPR0,
        _ => SGPR0,
    };
    let distance = unit.0.checked_sub(machine.units(first)[0].0)?;
    let whole = PReg(first.0 + distance / 2);
    machine.units(whole).contains(&unit).then_some((whole, distance % 2 * 2))
}

/// The part of `whole` that these of its words make up.
pub fn run_of(machine: Machine, whole: PReg, run: Range<usize>) -> Option<PReg> {
    if run == (0..words(machine, whole).len()) {
        return Some(whole);
    }
    let name = run.map(|word| format!("sub{word}")).collect::<Vec<_>>().join("_");
    machine.sub_register(whole, machine.subreg_named(&name)?)
}

/// The registers that the code of `function` reads or writes.
pub fn named_units(function: &Function) -> UnitSet {
    let code = function.all_insts().map(|inst| function.instr(inst)).filter(|instr| !instr.is_debug());
    UnitSet::of(function.machine, code.flat_map(|instr| instr.regs()).filter_map(|operand| operand.reg.phys()))
}

/// Those, and the ones that only arrive in a block.
pub fn occupied_units(function: &Function) -> UnitSet {
    let mut units = named_units(function);
    for live in function.blocks().flat_map(|block| &function[block].live_ins) {
        units.add(function.machine, live.reg);
    }
    units
}

/// The units that survive every call from which `function` expects control back.
pub fn surviving_units(function: &Function) -> UnitSet {
    let mut units = UnitSet::all(function.machine);
    let mut seen = Vec::new();
    let calls = function.all_insts().filter(|&inst| !function.is(inst, crate::machine::Property::Return));
    for mask in calls.flat_map(|inst| function.instr(inst).masks()) {
        if !seen.contains(&mask) {
            units.intersect_with(&function.preserved_units(mask));
            seen.push(mask);
        }
    }
    units
}

/// Tells for a register whether running `function` may change it.
pub fn modified_by(function: &Function) -> impl Fn(PReg) -> bool + use<> {
    let machine = function.machine;
    let code = function.all_insts().filter(|&inst| !function.is(inst, crate::machine::Property::Return));
    let written = UnitSet::of(machine, code.flat_map(|inst| function.instr(inst).phys_defs()));
    let surviving = surviving_units(function);
    move |reg| written.meets(machine, reg) || !surviving.covers(machine, reg)
}

/// Puts `to` wherever the code, or a list of live registers, has exactly `from`.
pub fn rename_everywhere(function: &mut Function, from: PReg, to: PReg) {
    for inst in function.all_inst_list() {
        function.instr_mut(inst).rename(from, to);
    }
    for block in function.block_list() {
        for live in function[block].live_ins.iter_mut().filter(|live| live.reg == from) {
            live.reg = to;
        }
    }
}

/// Lists `regs` as live into every block.
pub fn keep_alive(function: &mut Function, regs: &[PReg]) {
    if regs.is_empty() {
        return;
    }
    for block in function.block_list() {
        for &reg in regs.iter() {
            function[block].add_live_in(reg);
        }
        function[block].live_ins.sort_unstable();
    }
}

/// No later pass may rename an operand in a register that has become reserved.
pub fn pin_operands(function: &mut Function, reserved: &UnitSet) {
    let machine = function.machine;
    for inst in function.all_inst_list() {
        let pinned = function
            .instr_mut(inst)
            .regs_mut()
            .filter(|operand| operand.reg.phys().is_some_and(|reg| reserved.meets(machine, reg)));
        for operand in pinned {
            operand.flags -= RegFlags::RENAMABLE;
        }
    }
}
