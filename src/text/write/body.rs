//! Blocks, instructions and operands.

use super::cfi::write_cfi;
use super::comments::asm_comment;
use super::{Style, write_number};
use crate::machine::{Desc, Lanes, Opcode, OperandKind, Property};
use crate::mir::*;
use crate::target::Target;
use std::fmt::Write;

#[inline]
pub fn write_reg(out: &mut String, function: &Function, reg: Reg) {
    if let Some(reg) = reg.virt() {
        out.push('%');
        match function.vregs.get(reg).map(|data| data.name).filter(|name| !name.is_empty()) {
            Some(name) => out.push_str(&function[name]),
            None => write_number(out, reg.as_u32()),
        }
    } else {
        out.push('$');
        out.push_str(function.machine.reg_name(reg.phys().unwrap_or_default()));
    }
}

pub fn write_offset(out: &mut String, offset: i64) {
    if offset != 0 {
        out.push_str(if offset < 0 { " - " } else { " + " });
        write_number(out, offset.unsigned_abs());
    }
}

/// Fixed objects print in the reverse of the order in which they were made, as in llc.
pub fn slot_number(function: &Function, slot: Slot) -> u32 {
    let fixed = &function.frame.fixed_slots;
    match fixed.binary_search(&slot) {
        Ok(position) => (fixed.len() - 1 - position) as u32,
        Err(fixed_before) => slot.as_u32() - fixed_before as u32,
    }
}

pub fn write_slot(out: &mut String, function: &Function, slot: Slot) {
    let object = &function[slot];
    out.push_str(if object.is_fixed { "%fixed-stack." } else { "%stack." });
    write_number(out, slot_number(function, slot));
    // The name is optional here, and there is no way to quote it.
    let name = &function[object.name];
    if name.is_ascii() && crate::text::lex::word(name).is_ok_and(|(_, word)| word == name) {
        out.extend([".", name]);
    }
}

fn write_block(out: &mut String, block: Block) {
    out.push_str("%bb.");
    write_number(out, block.as_u32());
}

fn write_hex(out: &mut String, value: u32) {
    out.extend((0..8).rev().map(|digit| char::from(b"0123456789abcdef"[(value >> (digit * 4)) as usize & 15])));
}

struct Printer<'a> {
    out: &'a mut String,
    function: &'a Function,
    target: &'a dyn Target,
    /// A register with no definition shows its class at each use. Empty: none does.
    is_defined: Vec<bool>,
    /// How many registers the `registers` list covers.
    listed_count: usize,
}

pub fn write_body(out: &mut String, function: &Function, target: &dyn Target, style: Style, listed_count: usize) {
    let mut is_defined = vec![false; function.vregs.len()];
    for inst in function.all_insts().take_while(|_| !function.vregs.is_empty()) {
        for reg in function.instr(inst).defs().filter_map(|def| def.reg.virt()) {
            is_defined[reg.as_u32() as usize] = true;
        }
    }
    let mut printer = Printer { out, function, target, is_defined, listed_count };
    for block in function.blocks() {
        if block != function.entry() {
            printer.out.push_str("  \n");
        }
        printer.label(block);
        let has_lists = printer.successors(block, style) | printer.live_ins(block);
        if has_lists && function.first(block).is_some() {
            printer.out.push_str("  \n");
        }
        printer.instructions(block);
    }
}

/// One instruction, with no indentation or line break.
pub fn write_instr(out: &mut String, function: &Function, target: &dyn Target, instr: InstrRef) {
    Printer { out, function, target, is_defined: Vec::new(), listed_count: function.vregs.len() }.instruction(instr);
}

/// Ties print only where they are not the opcode's own.
fn has_own_ties(instr: InstrRef, desc: Desc) -> bool {
    let differs = |(index, operand): (usize, &RegOperand)| {
        operand.is_use() && operand.tie.map(usize::from) != desc.tied_def(index)
    };
    instr.opcode == Opcode::STATEPOINT || instr.indexed_regs().any(differs)
}

fn is_subreg_index(opcode: Opcode, index: usize) -> bool {
    match opcode {
        Opcode::EXTRACT_SUBREG => index == 2,
        Opcode::INSERT_SUBREG | Opcode::SUBREG_TO_REG => index == 3,
        Opcode::REG_SEQUENCE => index > 1 && index.is_multiple_of(2),
        _ => false,
    }
}

impl Printer<'_> {
    fn label(&mut self, block: Block) {
        let function = self.function;
        let data = &self.function[block];
        self.out.push_str("  bb.");
        write_number(self.out, block.as_u32());
        if !data.name.is_empty() {
            self.out.extend([".", &function[data.name]]);
        }
        match (&function[data.attributes], data.call_frame_size) {
            ("", 0) => {}
            (attributes, 0) => self.out.extend([" (", attributes, ")"]),
            ("", size) => _ = write!(self.out, " (call-frame-size {size})"),
            (attributes, size) => _ = write!(self.out, " ({attributes}, call-frame-size {size})"),
        }
        self.out.push_str(":\n");
    }

    fn successors(&mut self, block: Block, style: Style) -> bool {
        let edges = self.function.edges(block);
        let is_uniform = edges.iter().all(|edge| edge.probability.0.abs_diff(edges[0].probability.0) <= 1);
        let are_evident =
            || self.function.evident_edges(block).iter().map(|edge| edge.to).eq(self.function.successors(block));
        if (edges.is_empty() || style.is_simplified && is_uniform) && are_evident() {
            return false;
        }
        self.out.push_str("    successors:");
        for (position, edge) in edges.iter().enumerate() {
            self.out.push_str(if position > 0 { ", " } else { " " });
            write_block(self.out, edge.to);
            if !(style.is_simplified && is_uniform) {
                self.out.push_str("(0x");
                write_hex(self.out, edge.probability.0);
                self.out.push(')');
            }
        }
        self.out.push('\n');
        true
    }

    fn live_ins(&mut self, block: Block) -> bool {
        let live_ins = &self.function[block].live_ins;
        for (position, live) in live_ins.iter().enumerate() {
            if position > 0 {
                self.out.push_str(", ")
            } else {
                self.out.push_str("    liveins: ")
            }
            write_reg(self.out, self.function, live.reg.into());
            if live.lanes != Lanes::ALL {
                _ = write!(self.out, ":0x{:016X}", live.lanes.0);
            }
        }
        if !live_ins.is_empty() {
            self.out.push('\n');
        }
        !live_ins.is_empty()
    }

    fn instructions(&mut self, block: Block) {
        let function = self.function;
        let is_bundled = |inst: Inst| function.instr(inst).flags.contains(InstFlags::BUNDLED);
        for inst in function.insts(block) {
            self.out.push_str("    ");
            if is_bundled(inst) {
                self.out.push_str("  ");
            }
            self.instruction(function.instr(inst));
            match (is_bundled(inst), function.next(inst).is_some_and(is_bundled)) {
                (false, true) => self.out.push_str(" {\n"),
                (true, false) => self.out.push_str("\n    }\n"),
                _ => self.out.push('\n'),
            }
        }
    }

    fn instruction(&mut self, instr: InstrRef) {
        let function = self.function;
        let desc = function.machine.desc(instr.opcode);
        let is_leading_def = |operand: &&Operand| operand.reg().is_some_and(|reg| reg.is_def() && !reg.is_implicit());
        let leading = instr.operands.iter().take_while(is_leading_def).count();
        let mut typed = 0;
        for index in 0..leading {
            self.register(instr, index, desc, true, &mut typed);
            if index + 1 < leading { self.out.push_str(", ") } else { self.out.push_str(" = ") }
        }
        if !(instr.flags - InstFlags::BUNDLED).is_empty() {
            let keywords =
                InstFlags::KEYWORDS.into_iter().enumerate().filter(|(bit, _)| instr.flags.bits() >> bit & 1 != 0);
            self.out.extend(keywords.flat_map(|(_, keyword)| [keyword, " "]));
        }
        self.out.push_str(function.machine.opcode_name(instr.opcode));
        let mut is_first = true;
        let mut separate =
            |out: &mut String| if std::mem::take(&mut is_first) { out.push(' ') } else { out.push_str(", ") };
        for index in leading..instr.operands.len() {
            separate(self.out);
            match instr.operands[index] {
                Operand::Reg(_) => self.register(instr, index, desc, false, &mut typed),
                _ => self.constant(instr, index, desc),
            }
        }
        if !instr.notes.annotations.is_empty() {
            separate(self.out);
            self.out.push_str(&function[instr.notes.annotations]);
        }
        if let Some(number) = instr.notes.debug_number {
            separate(self.out);
            _ = write!(self.out, "debug-instr-number {number}");
        }
        if !instr.notes.debug_location.is_empty() {
            separate(self.out);
            self.out.extend(["debug-location ", &function[instr.notes.debug_location]]);
        }
        for (position, access) in instr.memory.iter().enumerate() {
            self.out.push_str(if position > 0 { ", " } else { " :: " });
            self.memory(access);
        }
    }

    fn register_flags(&mut self, operand: &RegOperand, is_leading: bool) {
        match (operand.is_implicit(), operand.is_def()) {
            (true, true) => self.out.push_str("implicit-def "),
            (true, false) => self.out.push_str("implicit "),
            (false, true) if !is_leading => self.out.push_str("def "),
            _ => {}
        }
        let flags = if operand.reg.phys().is_some() { operand.flags } else { operand.flags - RegFlags::RENAMABLE };
        for (flag, keyword) in [
            (RegFlags::INTERNAL, "internal "),
            (RegFlags::DEAD, "dead "),
            (RegFlags::KILL, "killed "),
            (RegFlags::UNDEF, "undef "),
            (RegFlags::EARLY_CLOBBER, "early-clobber "),
            (RegFlags::RENAMABLE, "renamable "),
        ] {
            if flags.contains(flag) {
                self.out.push_str(keyword);
            }
        }
    }

    /// `typed` has a bit for each of the opcode's type numbers that has been shown.
    fn register(&mut self, instr: InstrRef, index: usize, desc: Desc, is_leading: bool, typed: &mut u8) {
        let function = self.function;
        let operand = instr.reg_at(index);
        self.register_flags(operand, is_leading);
        write_reg(self.out, function, operand.reg);
        if !operand.sub.is_whole() {
            self.out.extend([".", function.machine.subreg_name(operand.sub)]);
        }
        let data = operand.reg.virt().and_then(|reg| Some((reg, function.vregs.get(reg)?)));
        // For a register outside the `registers` list, any definition may be the only place for its class.
        let shows_class = |&(reg, data): &(VReg, &VRegData)| {
            let number = reg.as_u32() as usize;
            let is_listed = data.name.is_empty() && number < self.listed_count;
            is_leading || self.is_defined.get(number) == Some(&false) || !is_listed && operand.is_def()
        };
        if let Some((_, data)) = data.filter(shows_class) {
            self.out.push(':');
            self.out.push_str(match data.constraint {
                RegConstraint::Class(class) => function.machine.class_name(class),
                RegConstraint::Bank(bank) => &function[bank],
                RegConstraint::Unknown => "_",
            });
        }
        if let Some(def) = operand.tie
            && operand.is_use()
            && has_own_ties(instr, desc)
        {
            // llc would add the type, and then fail to read it.
            _ = write!(self.out, "(tied-def {def})");
        } else if let Some((_, data)) = data.filter(|(_, data)| !data.ty.is_empty()) {
            let bit = match desc.kind(index) {
                OperandKind::Typed(number) if !desc.is(Property::Variadic) => 1 << number,
                _ => 0,
            };
            if *typed & bit == 0 {
                self.out.extend(["(", &function[data.ty], ")"]);
            }
            *typed |= bit;
        }
    }

    fn constant(&mut self, instr: InstrRef, index: usize, desc: Desc) {
        let function = self.function;
        let machine = self.function.machine;
        match instr.operands[index] {
            Operand::Reg(operand) => write_reg(self.out, function, operand.reg),
            Operand::Imm(value) => match machine.subreg_numbered(value) {
                Some(subreg) if is_subreg_index(instr.opcode, index) => {
                    self.out.extend(["%subreg.", machine.subreg_name(subreg)])
                }
                _ => {
                    write_number(self.out, value);
                    let comment = match desc.kind(index) {
                        _ if instr.is_inline_asm() => asm_comment(machine, instr, index),
                        OperandKind::Target(kind) => self.target.immediate_comment(kind, value),
                        _ => None,
                    };
                    self.out.extend(comment.iter().flat_map(|comment| [" /* ", comment, " */"]));
                }
            },
            Operand::Block(block) => write_block(self.out, block),
            Operand::FlaggedBlock(block, flags) => {
                self.out.push_str(&function[flags]);
                write_block(self.out, block);
            }
            Operand::Frame(slot) => write_slot(self.out, function, slot),
            Operand::Mask(Mask::Named(number)) => self.out.push_str(machine.mask_name(number)),
            Operand::Mask(custom) => {
                let names: Vec<_> =
                    function.mask(custom).preserved().map(|reg| format!("${}", machine.reg_name(reg))).collect();
                _ = write!(self.out, "CustomRegMask({})", names.join(","));
            }
            Operand::Cfi(directive) => write_cfi(self.out, function, directive),
            Operand::Symbol(_, text) => self.out.push_str(&function[text]),
        }
    }

    fn memory(&mut self, access: &MemOperand) {
        let function = self.function;
        let word = |flag, word| if access.flags.contains(flag) { word } else { "" };
        self.out.extend(
            [
                "(",
                word(MemFlags::VOLATILE, "volatile "),
                word(MemFlags::NON_TEMPORAL, "non-temporal "),
                word(MemFlags::DEREFERENCEABLE, "dereferenceable "),
                word(MemFlags::INVARIANT, "invariant "),
                &function[access.target_flags],
                word(MemFlags::LOAD, "load "),
                word(MemFlags::STORE, "store "),
            ]
            .into_iter()
            .filter(|text| !text.is_empty()),
        );
        if !access.atomic.is_empty() {
            self.out.extend([&function[access.atomic], " "]);
        }
        match access.bits {
            None => self.out.push_str("unknown-size"),
            Some(bits) if access.ty.is_empty() => self.out.extend(["(s", itoa::Buffer::new().format(bits), ")"]),
            Some(_) => self.out.extend(["(", &function[access.ty], ")"]),
        }
        if access.base != MemBase::Unknown || access.offset != 0 {
            self.out.extend([" ", access.preposition(), " "]);
            match access.base {
                MemBase::Unknown => self.out.push_str("unknown-address"),
                MemBase::Stack => self.out.push_str("stack"),
                MemBase::Slot(slot) => write_slot(self.out, function, slot),
                MemBase::Constant(text) | MemBase::Value(text) | MemBase::Other(text) => {
                    self.out.push_str(&function[text])
                }
            }
            write_offset(self.out, access.offset);
        }
        if access.bytes().is_none_or(|bytes| bytes != 0 && bytes != access.alignment()) {
            self.out.extend([", align ", itoa::Buffer::new().format(access.alignment())]);
        }
        if access.alignment() != access.base_alignment {
            self.out.extend([", basealign ", itoa::Buffer::new().format(access.base_alignment)]);
        }
        self.out.push_str(&function[access.tail]);
        self.out.push(')');
    }
}
