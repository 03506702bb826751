//! Lets a pass take a bundle for one instruction.
//!
//! While a pass runs, each bundle is *packed* into inline assembly with side effects. That is the one kind of
//! instruction which every pass leaves in place and whole, and whose operands bring their own classes. It has one
//! operand for each register that the bundle reads, and one for each that it writes. Afterwards the members come back,
//! with the registers that those operands then name.
//!
//! A bundle of nothing but copies, without a `BUNDLE` header, is a parallel copy. It becomes a plain sequence for good.

use crate::machine::{Machine, Opcode, Property, SubReg};
use crate::mir::{AsmGroup, AsmKind, Function, Inst, InstFlags, Instr, Operand, Problem};
use crate::mir::{Reg, RegFlags, RegOperand, SymbolKind, Text};
use indexmap::IndexMap;
use rustc_hash::FxHashMap;

/// The flag word of assembly that has side effects, may load and store, and is convergent.
const IMMOVABLE: i64 = 1 | 8 | 16 | 32;

/// These are lowered before allocation, which could not be done out of sight.
const BUILDERS: [Opcode; 3] = [Opcode::REG_SEQUENCE, Opcode::INSERT_SUBREG, Opcode::SUBREG_TO_REG];

/// The bundles of a function, by the name that stands as their assembly text. A pass may rebuild an instruction, so
/// its handle would not do.
#[derive(Default)]
pub struct Packed(FxHashMap<Operand, Bundle>);

struct Bundle {
    /// With the header, if there is one.
    members: Vec<Instr>,
    roles: IndexMap<Reg, Role>,
    operand_count: usize,
}

/// What a bundle does with a register, seen from outside.
#[derive(Clone, Copy, Default)]
struct Role {
    is_read: bool,
    is_written: bool,
    /// A later member may still need the inputs.
    is_written_early: bool,
    /// The packed instruction's first operand that names the register.
    index: usize,
}

/// Packs the bundles of `function`, or refuses one that cannot be packed.
pub fn pack(function: &mut Function) -> Result<Packed, Problem> {
    let mut packed = Packed::default();
    for insts in function.bundles() {
        if insts.iter().all(|&inst| function.instr(inst).opcode == Opcode::COPY) {
            sequence_copies(function, &insts)?;
            continue;
        }
        for &inst in &insts {
            admit(function, inst)?;
        }
        let members: Vec<Instr> = insts.iter().map(|&inst| function.instr(inst).to_instr()).collect();
        let name = function.keep(&format!("&\"bundle {}\"", packed.0.len()));
        let mut roles = roles(&members);
        let instr = stand_in(function, name, &mut roles).located_as(&members[0].notes);
        function.overwrite(insts[0], &instr);
        for &inst in &insts[1..] {
            function.remove(inst);
        }
        packed.0.insert(instr.operands[0], Bundle { members, roles, operand_count: instr.operands.len() });
    }
    Ok(packed)
}

impl Packed {
    pub fn unpack(self, function: &mut Function) {
        for inst in function.all_inst_list() {
            let stand_in = function.instr(inst).to_instr();
            let Some(bundle) = stand_in.operands.first().and_then(|name| self.0.get(name)) else { continue };
            let members = bundle.members_for(function.machine, &stand_in);
            let place = function.after(inst);
            function.overwrite(inst, &members[0]);
            function.insert_all(place, members.into_iter().skip(1));
        }
    }
}

fn admit(function: &Function, inst: Inst) -> Result<(), Problem> {
    let instr = function.instr(inst);
    let is_untied = |operand: &RegOperand| operand.tie.is_some_and(|tie| instr.reg_at(tie.into()).reg != operand.reg);
    let what = if function.is(inst, Property::Call) || function.is(inst, Property::Terminator) {
        "a call or a branch"
    } else if instr.operands.iter().any(|operand| operand.slot().is_some()) {
        "a frame index"
    } else if instr.regs().any(is_untied) {
        "tied operands that differ"
    } else if instr.is_phi() || instr.is_label() || instr.as_cfi().is_some() || instr.is_inline_asm() {
        "a PHI, a label, a directive or inline assembly"
    } else if BUILDERS.contains(&instr.opcode) {
        "an instruction that builds a register from parts"
    } else {
        return Ok(());
    };
    let problem = function.problem_at(inst, format!("a bundle with {what} is not supported"));
    Err(problem.help("run `llc -run-pass=unpack-mi-bundles` first"))
}

fn roles(members: &[Instr]) -> IndexMap<Reg, Role> {
    let mut roles = IndexMap::<Reg, Role>::new();
    for (position, member) in members.iter().enumerate() {
        let is_followed = member.opcode != Opcode::BUNDLE && position + 1 < members.len();
        for operand in member.view().regs().filter(|operand| operand.reg != Reg::NONE) {
            let role = roles.entry(operand.reg).or_default();
            role.is_read |= operand.reads() && !member.view().is_debug();
            role.is_written |= operand.is_def();
            role.is_written_early |= operand.is_def() && (is_followed || operand.is_early_clobber());
        }
    }
    roles
}

/// The assembly that stands for a bundle. Notes in `roles` where each register is.
fn stand_in(function: &Function, name: Text, roles: &mut IndexMap<Reg, Role>) -> Instr {
    let mut instr = Instr::bare(Opcode::INLINEASM, [Operand::Symbol(SymbolKind::External, name), IMMOVABLE.into()]);
    for (&reg, role) in roles.iter_mut() {
        let Some(class) = reg.virt().map(|reg| function.class(reg)) else { continue };
        role.index = instr.operands.len() + 1;
        if !role.is_written {
            let flags = if role.is_read { RegFlags::empty() } else { RegFlags::UNDEF };
            let operand = RegOperand::read(reg).with(flags);
            instr.operands.extend([AsmGroup::word_for(AsmKind::Use, class).into(), operand.into()]);
            continue;
        }
        let group = instr.view().asm_groups().count();
        let kind = if role.is_written_early { AsmKind::EarlyDef } else { AsmKind::Def };
        let flags = if role.is_written_early { RegFlags::EARLY_CLOBBER } else { RegFlags::empty() };
        instr.operands.extend([AsmGroup::word_for(kind, class).into(), RegOperand::write(reg).with(flags).into()]);
        if role.is_read {
            instr.operands.extend([AsmGroup::word_tied_to(group).into(), reg.into()]);
            instr.tie(role.index, role.index + 2);
        }
    }
    for (&reg, role) in roles.iter().filter(|(reg, _)| !reg.is_virtual()) {
        if role.is_written {
            // A register that is read as well can hold no other input anyway.
            let is_early = role.is_written_early && !role.is_read;
            let flags = if is_early { RegFlags::EARLY_CLOBBER } else { RegFlags::empty() };
            instr = instr.with_implicit(RegOperand::write(reg).with(flags));
        }
        if role.is_read {
            instr = instr.with_implicit(RegOperand::read(reg));
        }
    }
    instr
}

impl Bundle {
    /// The members, with the registers that `stand_in` now has.
    fn members_for(&self, machine: Machine, stand_in: &Instr) -> Vec<Instr> {
        let mut members = self.members.clone();
        for member in &mut members {
            for operand in member.regs_mut() {
                // A pass may have made any value live longer.
                operand.flags -= RegFlags::KILL;
                if operand.reg.is_virtual() {
                    let role = self.roles[&operand.reg];
                    let is_tied_use = role.is_written && role.is_read && operand.is_use();
                    let index = if is_tied_use { role.index + 2 } else { role.index };
                    rename(machine, operand, stand_in.view().reg_at(index));
                }
            }
        }
        // What allocation has added tells of the whole registers that parts belong to.
        let added = stand_in.operands.iter().skip(self.operand_count).filter_map(Operand::reg);
        for operand in added {
            let operand = RegOperand { flags: operand.flags - RegFlags::KILL, ..*operand };
            let first = usize::from(members[0].opcode == Opcode::BUNDLE);
            let carrier = if operand.is_def() { members.len() - 1 } else { first };
            members[carrier].operands.push(operand.into());
            if first == 1 {
                members[0].operands.push(operand.into());
            }
        }
        members
    }
}

/// Has `operand` name its part of `whole`, which has taken the place of its register.
fn rename(machine: Machine, operand: &mut RegOperand, whole: &RegOperand) {
    let is_first_write = operand.is_def() && !operand.reads() && !operand.flags.contains(RegFlags::INTERNAL);
    let part = operand.sub;
    operand.flags -= RegFlags::DEAD;
    operand.flags |= whole.flags & RegFlags::RENAMABLE;
    if let Some(reg) = whole.reg.phys() {
        operand.reg = machine.sub_register(reg, part).unwrap_or(reg).into();
        operand.sub = SubReg::WHOLE;
    } else {
        operand.reg = whole.reg;
        operand.sub = machine.compose(whole.sub, part).unwrap_or(part);
    }
    if operand.is_use() {
        operand.flags |= if whole.is_use() { whole.flags & RegFlags::UNDEF } else { RegFlags::empty() };
    } else if operand.sub.is_whole() {
        operand.flags -= RegFlags::UNDEF | RegFlags::INTERNAL;
    } else if is_first_write {
        operand.flags.set(RegFlags::UNDEF, !whole.reads());
    }
}

/// Orders the copies so that none overwrites the source of a later one, and dissolves their bundle.
fn sequence_copies(function: &mut Function, copies: &[Inst]) -> Result<(), Problem> {
    let end = function.after(copies[copies.len() - 1]);
    let mut waiting = copies.to_vec();
    while !waiting.is_empty() {
        let is_ready = |&copy: &Inst| waiting.iter().all(|&other| other == copy || !function.spoils(copy, other));
        // The first write of a virtual register's parts has to stay the first.
        let may_reorder = waiting.iter().all(|&copy| function.instr(copy).defs().all(|def| !def.reg.is_virtual()));
        let Some(position) = waiting.iter().position(is_ready).filter(|&position| position == 0 || may_reorder) else {
            return Err(function.problem_at(copies[0], "these bundled copies overwrite each other's sources"));
        };
        let copy = waiting.remove(position);
        function.edit(copy, |instr| {
            instr.flags -= InstFlags::BUNDLED;
            for operand in instr.regs_mut() {
                operand.flags -= RegFlags::INTERNAL | RegFlags::KILL;
            }
        });
        function.move_to(copy, end);
    }
    Ok(())
}
