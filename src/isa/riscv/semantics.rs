//! RISC-V for the checker.

use super::RiscV;
use super::names::*;
use super::opcodes::{VECTOR_TRANSFER, VectorTransfer};
use crate::isa::common::{kept_by, out_of_range, stack_alignment};
use crate::machine::{Opcode, PReg, Property, UnitSet};
use crate::mir::{AsmKind, Function, Instr, InstrRef, Operand, RegOperand, SymbolKind};
use crate::semantics::*;
use smallvec::{SmallVec, smallvec};

/// The registers that `cm.push` and the save and restore routines know, in their order.
const SAVED: [u16; 13] = [1, 8, 9, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27];

/// Each branch that compares two registers, and its opposite.
const BRANCHES: [[Opcode; 2]; 3] = [[BEQ, BNE], [BLT, BGE], [BLTU, BGEU]];

/// The bytes that an access with a base and an offset moves and, for an integer load, whether it extends the sign.
fn access_of(opcode: Opcode) -> Option<(u16, Option<bool>)> {
    Some(match opcode {
        LB => (1, Some(true)),
        LBU => (1, Some(false)),
        LH => (2, Some(true)),
        LHU => (2, Some(false)),
        LW => (4, Some(true)),
        LWU => (4, Some(false)),
        SB => (1, None),
        SH | FLH | FSH | LH_INX | SH_INX => (2, None),
        SW | FLW | FSW | LW_INX | SW_INX => (4, None),
        LD | SD | FLD | FSD | LD_RV32 | SD_RV32 | PseudoRV32ZdinxLD | PseudoRV32ZdinxSD => (8, None),
        FLQ | FSQ => (16, None),
        _ => return None,
    })
}

fn x(number: u16) -> PReg {
    PReg(ZERO.0 + number)
}

/// A symbol's relocation, and the symbol without it.
fn relocation(text: &str) -> (&str, &str) {
    text.strip_prefix("target-flags(riscv-").and_then(|rest| rest.split_once(") ")).unwrap_or(("", text))
}

impl RiscV {
    fn word(&self) -> u16 {
        if self.is_64_bit { 8 } else { 4 }
    }

    /// Where the length is not known, a vector register counts twice its least size, as scalable stack objects do.
    fn vector_bytes(&self) -> u16 {
        8 * self.vscale.unwrap_or(2)
    }

    /// An immediate, or the low part of an address. `AUIPC` leaves out of its symbol whatever its label's partners add.
    fn offset(&self, function: &Function, operand: Operand, meaning: &mut Meaning) -> Cell {
        match operand {
            Operand::Symbol(SymbolKind::Label, text) => {
                meaning.symbol(relocation(&function[text]).1.into(), self.word())
            }
            _ => operand.into(),
        }
    }

    fn upper_immediate(&self, function: &Function, instr: InstrRef, meaning: &mut Meaning) -> Option<Sum> {
        let Operand::Symbol(_, text) = instr.operands[1] else { return None };
        let label = function[instr.notes.annotations].split_once("pre-instr-symbol ")?.1.split(',').next()?;
        let (kind, symbol) = relocation(&function[text]);
        let target = meaning.symbol(format!("{kind} {symbol}"), self.word());
        Some(Sum::new(self.word()).plus(target).plus_times(meaning.symbol(label.into(), self.word()), -1))
    }

    fn address_pseudo(&self, function: &Function, instr: InstrRef, meaning: &mut Meaning) -> Option<()> {
        let (kind, is_loaded) = match instr.opcode {
            PseudoLLA => ("pcrel-hi", false),
            PseudoLGA => ("got-hi", true),
            PseudoLA_TLS_IE => ("tls-got-hi", true),
            PseudoLA_TLS_GD => ("tls-gd-hi", false),
            PseudoLA_TLSDESC => ("tlsdesc-hi", true),
            _ => return None,
        };
        let Operand::Symbol(_, text) = instr.operands[1] else { return None };
        let result = instr.operands[0].into();
        let address = meaning.symbol(format!("{kind} {}", relocation(&function[text]).1), self.word());
        if instr.opcode == PseudoLA_TLSDESC {
            let resolver = meaning.load(Access { is_on_stack: true, ..Access::new(address, self.word()) });
            let offset = self.call_resolver(resolver, address, meaning);
            meaning.push(Act::Clobber(T0.into()));
            meaning.push(Act::Move(A0.into(), offset));
            meaning.push(Act::Sum(result, Sum::new(self.word()).plus(offset).plus(TP)));
        } else {
            meaning.push(if is_loaded {
                Act::Load(result, Access::new(address, self.word()))
            } else {
                Act::Move(result, address)
            });
        }
        Some(())
    }

    /// A descriptor's resolver only gives a variable's offset.
    fn call_resolver(&self, resolver: Cell, descriptor: Cell, meaning: &mut Meaning) -> Cell {
        let offset = meaning.temporary(self.word());
        meaning.compute(Computation::bare(PseudoMovAddr, &[offset], &[resolver, descriptor]));
        offset
    }

    fn arithmetic(&self, function: &Function, instr: InstrRef, meaning: &mut Meaning) -> Option<()> {
        let cell = |index: usize| Cell::from(instr.operands[index]);
        let sum = Sum::new(self.word());
        let extend = |from_bytes, is_signed| Act::Extend {
            to: cell(0),
            from: cell(1).low(from_bytes),
            bytes: self.word(),
            is_signed,
        };
        let act = match (instr.opcode, instr.imm_at(2)) {
            (ADDI, _) => Act::Sum(cell(0), sum.plus(cell(1)).plus(self.offset(function, instr.operands[2], meaning))),
            (ADD, _) => Act::Sum(cell(0), sum.plus(cell(1)).plus(cell(2))),
            (SUB, _) => Act::Sum(cell(0), sum.plus(cell(1)).plus_times(cell(2), -1)),
            (SH1ADD, _) => Act::Sum(cell(0), sum.plus_times(cell(1), 2).plus(cell(2))),
            (SH2ADD, _) => Act::Sum(cell(0), sum.plus_times(cell(1), 4).plus(cell(2))),
            (SH3ADD, _) => Act::Sum(cell(0), sum.plus_times(cell(1), 8).plus(cell(2))),
            (SLLI, Some(bits)) => Act::Sum(cell(0), sum.plus_times(cell(1), 1 << (bits & 63))),
            (SRLI, Some(bits)) => Act::ShiftRight(cell(0), cell(1), bits as u8),
            (LUI, _) => Act::Sum(cell(0), sum.plus(i64::from((instr.imm_at(1)? << 12) as i32))),
            (PseudoReadVLENB, _) => Act::Sum(cell(0), sum.plus(8 * i64::from(self.vscale?))),
            (PseudoMovImm, _) => Act::Sum(cell(0), sum.plus(cell(1))),
            (AUIPC, _) => Act::Sum(cell(0), self.upper_immediate(function, instr, meaning)?),
            (FSGNJ_D | FSGNJ_S | FSGNJ_H, _) if instr.reg_at(1).as_source() == instr.reg_at(2).as_source() => {
                Act::Move(cell(0), cell(1))
            }
            (ADDIW, Some(0)) => extend(4, true),
            (SEXT_H, _) => extend(2, true),
            (SEXT_B, _) => extend(1, true),
            (ZEXT_H_RV32 | ZEXT_H_RV64, _) => extend(2, false),
            (ADD_UW, _) if instr.operands[2].phys() == Some(ZERO) => extend(4, false),
            (ANDI, Some(255)) => extend(1, false),
            (ANDI, Some(mask @ ..-1)) if mask.unsigned_abs().is_power_of_two() => {
                Act::AlignDown(cell(0), cell(1), mask.trailing_zeros() as u8)
            }
            _ => return None,
        };
        meaning.push(act);
        Some(())
    }

    fn access(&self, function: &Function, instr: InstrRef, meaning: &mut Meaning) -> Option<()> {
        let value = Cell::from(*instr.operands.first()?);
        if let Some(VectorTransfer { registers, .. }) = VECTOR_TRANSFER.get(self.machine, instr.opcode) {
            meaning.transfer(
                value,
                Access {
                    is_scalable: self.vscale.is_none(),
                    ..Access::new(instr.operands[1].into(), registers * self.vector_bytes())
                },
            );
            return Some(());
        }
        let is_prefetch = matches!(instr.opcode, PREFETCH_I | PREFETCH_R | PREFETCH_W | MIPS_PREF);
        let (bytes, extension) = if is_prefetch { (0, None) } else { access_of(instr.opcode)? };
        let base = usize::from(!is_prefetch);
        let offset = self.offset(function, instr.operands[base + 1], meaning);
        let address = meaning.sum(Sum::new(self.word()).plus(instr.operands[base]).plus(offset));
        let is_descriptor =
            matches!(instr.operands[base + 1], Operand::Symbol(_, text) if function[text].contains("tlsdesc"));
        let access = Access { is_on_stack: is_descriptor, ..Access::new(address, bytes) };
        match extension {
            _ if is_prefetch => {
                let hint = instr.imm_at(2).map(Cell::from);
                let work = Computation::bare(instr.opcode, &[], hint.as_slice());
                meaning.compute(Computation { address: Some(address), ..work })
            }
            Some(is_signed) if bytes < self.word() => {
                let from = meaning.load(access);
                meaning.push(Act::Extend { to: value, from, bytes: self.word(), is_signed });
            }
            _ => meaning.transfer(value, access),
        }
        Some(())
    }

    /// Saves or restores the first `count` of [`SAVED`] at the top of `size` bytes, which it allocates or frees.
    fn save_list(&self, count: usize, size: i64, is_ascending: bool, is_saving: bool, meaning: &mut Meaning) {
        if is_saving {
            meaning.add(SP, -size, self.word());
        }
        for (position, &number) in SAVED.iter().take(count).enumerate() {
            let depth = if is_ascending { count - position } else { position + 1 };
            let access = meaning.on_stack(SP, size - depth as i64 * i64::from(self.word()), self.word());
            meaning.push(if is_saving {
                Act::Store(x(number).into(), access)
            } else {
                Act::Load(x(number).into(), access)
            });
        }
        if !is_saving {
            meaning.add(SP, size, self.word());
        }
    }

    fn saves(&self, function: &Function, instr: InstrRef, meaning: &mut Meaning) -> Option<()> {
        let area =
            |count: usize, alignment: u64| (count as u64 * u64::from(self.word())).next_multiple_of(alignment) as i64;
        if matches!(instr.opcode, CM_PUSH | CM_POP | QC_CM_PUSH | QC_CM_POP) {
            let list = instr.imm_at(0).filter(|list| (4..=15).contains(list))? as usize;
            let count = if list == 15 { SAVED.len() } else { list - 3 };
            let size = area(count, 16).checked_add(instr.imm_at(1)?)?;
            let is_standard = matches!(instr.opcode, CM_PUSH | CM_POP);
            self.save_list(count, size, is_standard, matches!(instr.opcode, CM_PUSH | QC_CM_PUSH), meaning);
            return Some(());
        }
        let is_saving = instr.opcode == PseudoCALLReg;
        let Operand::Symbol(SymbolKind::External, text) = *instr.operands.get(usize::from(is_saving))? else {
            return None;
        };
        let prefix = if is_saving { "&__riscv_save_" } else { "&__riscv_restore_" };
        let count = relocation(&function[text])
            .1
            .strip_prefix(prefix)?
            .parse::<usize>()
            .ok()
            .filter(|&last| last < SAVED.len())?
            + 1;
        self.save_list(count, area(count, self.abi_alignment()), false, is_saving, meaning);
        if is_saving {
            meaning.push(Act::Clobber(instr.operands[0].into()));
            meaning.push(Act::Clobber(x(6).into()));
        } else {
            meaning.compute(Computation { takes_implicit: true, ..Computation::bare(PseudoRET, &[], &[]) });
        }
        Some(())
    }

    /// A memory operand of assembly is a base and an offset, of which only the sum matters.
    fn assembly(&self, instr: InstrRef, meaning: &mut Meaning) {
        let mut computation = Computation::of(instr);
        let groups: Vec<_> =
            instr.asm_groups().filter(|group| group.kind() == Some(AsmKind::Memory) && group.count == 2).collect();
        for group in groups.iter().rev() {
            let (earlier, address) = instr.operands.split_at(group.operands().start);
            let is_argument =
                |operand: &&Operand| !operand.is_implicit() && !operand.reg().is_some_and(RegOperand::is_def);
            let position = earlier.iter().filter(is_argument).count();
            if address.iter().take(2).filter(is_argument).count() == 2 {
                computation.arguments[position] = meaning.sum(Sum::new(self.word()).plus(address[0]).plus(address[1]));
                computation.arguments.remove(position + 1);
            }
        }
        meaning.compute(computation);
    }

    fn abi_alignment(&self) -> u64 {
        if self.abi == "e" { self.word().into() } else { 16 }
    }
}

impl Semantics for RiscV {
    fn elements(&self, reg: PReg) -> SmallVec<[PReg; 4]> {
        let machine = self.machine;
        if machine.units(reg).len() <= 1 {
            return smallvec![reg];
        }
        let parts = machine.sub_registers(reg).map(|(_, part)| part);
        parts.filter(|&part| machine.contains(VR, part) || machine.contains(GPR, part)).collect()
    }

    fn element(&self, reg: PReg) -> Element {
        let bytes = if self.machine.contains(VR, reg) { self.vector_bytes() } else { self.machine.reg_bytes(reg) };
        Element { holder: reg, start: 0, bytes }
    }

    fn is_zero(&self, reg: PReg) -> bool {
        self.machine.overlap(reg, ZERO)
    }

    fn rest(&self, _: Opcode, _: PReg, _: u16) -> Rest {
        Rest::Undefined
    }

    fn system_registers(&self, _: &Function) -> UnitSet {
        self.reserved.clone()
    }

    fn describe(&self, function: &Function, instr: InstrRef, meaning: &mut Meaning) {
        if let Some(position) = BRANCHES.as_flattened().iter().position(|&opcode| opcode == instr.opcode) {
            let condition = Computation::bare(
                BRANCHES[position / 2][0],
                &[],
                &[instr.operands[0].into(), instr.operands[1].into()],
            );
            return meaning.push(Act::Branch { condition, is_negated: position % 2 == 1 });
        }
        let described = match instr.opcode {
            _ if instr.is_inline_asm() => return self.assembly(instr, meaning),
            ADJCALLSTACKDOWN => return meaning.call_frame(instr, true, None),
            ADJCALLSTACKUP => return meaning.call_frame(instr, false, Some(1)),
            PseudoTLSDESCCall => {
                let offset = self.call_resolver(instr.operands[1].into(), A0.into(), meaning);
                meaning.push(Act::Clobber(instr.operands[0].into()));
                return meaning.push(Act::Move(RegOperand::write(A0).into(), offset));
            }
            CM_PUSH | CM_POP | QC_CM_PUSH | QC_CM_POP | PseudoCALLReg | PseudoTAIL => {
                self.saves(function, instr, meaning)
            }
            _ => self
                .arithmetic(function, instr, meaning)
                .or_else(|| self.access(function, instr, meaning))
                .or_else(|| self.address_pseudo(function, instr, meaning)),
        };
        if described.is_none() {
            meaning.compute(Computation::of(instr));
        }
    }

    fn modes(&self, heeds_environment: bool) -> &'static [PReg] {
        if heeds_environment { &[VL, VTYPE, VXRM, FRM] } else { &[VL, VTYPE, VXRM] }
    }

    fn commuted(&self, computation: &Computation) -> Vec<Computation> {
        let is_symmetric = self.machine.desc(computation.opcode).is(Property::Commutable) || computation.opcode == BEQ;
        Vec::from_iter((is_symmetric && computation.arguments.len() == 2).then(|| computation.exchanged(0, 1)))
    }

    fn unencodable(&self, instr: InstrRef) -> Option<String> {
        let (index, range) = match instr.opcode {
            LUI => (1, 0..1 << 20),
            MIPS_PREF => (1, 0..512),
            SLLI | SRLI | SRAI => (2, 0..8 * i64::from(self.word())),
            ADDI | ADDIW | ANDI | ORI | XORI => (2, -2048..2048),
            other => access_of(other).map(|_| (2, -2048..2048))?,
        };
        out_of_range(instr, index, range)
    }

    fn abi(&self, function: &Function) -> Option<Abi> {
        Some(Abi {
            word: self.word(),
            stack_pointer: SP,
            frame_pointer: FP,
            base_pointer: BP,
            needs_frame_pointer: false,
            link: Some(RA),
            exception_registers: [A0, x(11)],
            alignment: stack_alignment(function, self.abi_alignment()),
            red_zone: 0,
            frame_record_bias: 2 * i64::from(self.word()),
            is_big_endian: false,
            has_dwarf_unwinding: true,
            unwinds_only_calls: false,
            fused_pair: Some([CM_POP, PseudoRET]),
        })
    }

    fn preserved(&self, function: &Function) -> Option<Vec<PReg>> {
        let name = self.convention_mask(function).ok()?;
        let floats = if name.contains("f32") || name.contains("32f") { FPR32 } else { FPR64 };
        kept_by(self.machine, &name, &[GPR, floats, VR])
    }

    fn shadow_stack(&self) -> Option<ShadowStack> {
        let word = i64::from(self.word());
        let with = |opcode, reg: PReg, offset: i64| Instr::bare(opcode, [reg.into(), GP.into(), Operand::Imm(offset)]);
        let [store, load] = if self.is_64_bit { [SD, LD] } else { [SW, LW] };
        let push = vec![with(ADDI, GP, word), with(store, RA, -word)];
        Some(ShadowStack { pointer: GP, link: RA, push, pop: vec![with(load, RA, -word), with(ADDI, GP, -word)] })
    }

    fn at_vector_lengths(&self) -> Vec<VectorLength> {
        let at = |vscale: u16| {
            let semantics = Box::new(RiscV { vscale: Some(vscale), ..self.clone() });
            VectorLength { vscale, semantics, register: (0x1c22, 8 * i64::from(vscale)) }
        };
        [if self.features.has("zvl128b") { 2 } else { 1 }, 4, 16].map(at).into()
    }

    fn dwarf_register(&self, number: u64) -> Option<PReg> {
        let (class, code) = if number < 96 { (GPR, number) } else { (VR, number - 96) };
        self.machine.members(class).iter().copied().find(|&reg| u64::from(self.machine.encoding(reg)) == code)
    }

    fn loop_limit(&self, code: &[InstrRef]) -> Option<PReg> {
        let [branch] = code else { return None };
        if branch.opcode == BNE && branch.operands[0].phys() == Some(SP) { branch.operands[1].phys() } else { None }
    }
}
