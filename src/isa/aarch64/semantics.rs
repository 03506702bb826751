//! AArch64 for the checker.

use super::AArch64;
use super::families::{self, Addressing, Transfer};
use super::names::*;
use super::opcodes::SCALED_ACCESS;
use crate::isa::common::{calls_probe_routine, kept_by, out_of_range, stack_alignment};
use crate::machine::{Machine, Opcode, PReg, Property, SubReg, UnitSet};
use crate::mir::{Function, Instr, InstrRef, Operand};
use crate::semantics::*;
use smallvec::{SmallVec, smallvec};

/// Each branch on a register, and its opposite.
const BRANCHES: [[Opcode; 2]; 4] = [[CBZW, CBNZW], [CBZX, CBNZX], [TBZW, TBNZW], [TBZX, TBNZX]];
const NOT_EQUAL: i64 = 1;
/// Conditions from here on always hold.
const ALWAYS: i64 = 14;
/// The bytes of a return address that a signature leaves alone.
const ADDRESS_BYTES: u16 = 6;

const TUPLES: [&[SubReg]; 6] = [
    &[qsub0, qsub1, qsub2, qsub3],
    &[dsub0, dsub1, dsub2, dsub3],
    &[zsub0, zsub1, zsub2, zsub3],
    &[psub0, psub1],
    &[sube64, subo64],
    &[sube32, subo32],
];

/// `cell` under the extension and shift of an extended-register operand, as a term of a sum.
fn extended(cell: Cell, code: i64, meaning: &mut Meaning) -> (Cell, i64) {
    let bytes = 1 << (code >> 3 & 3);
    let value = if bytes == 8 { cell } else { meaning.extended(cell.low(bytes), 8, code >> 5 & 1 != 0) };
    (value, 1 << (code & 7))
}

/// How many low bits a logical immediate clears, if it does only that to a 64-bit register.
fn cleared_bits(code: i64) -> Option<u8> {
    let zeros = 63 - (code & 63);
    (code >> 12 == 1 && zeros > 0 && code >> 6 & 63 == 64 - zeros).then_some(zeros as u8)
}

/// `instr` under `opcode`.
fn arithmetic(instr: InstrRef, opcode: Opcode, meaning: &mut Meaning) -> Option<()> {
    let cell = |index: usize| Cell::from(instr.operands[index]);
    let sum = Sum::new(8);
    let sign = if matches!(opcode, SUBXri | SUBXrx64 | SUBXrs | SUBXrr) { -1 } else { 1 };
    let is_zero = |index: usize| matches!(instr.operands[index].phys(), Some(WZR | XZR));
    let extend =
        |from_bytes, is_signed| Act::Extend { to: cell(0), from: cell(1).low(from_bytes), bytes: 8, is_signed };
    let act = match (opcode, instr.imm_at(2), instr.imm_at(3)) {
        (ADDXri | SUBXri, Some(value), Some(shift)) => {
            Act::Sum(cell(0), sum.plus(cell(1)).plus(sign * (value << (shift & 12))))
        }
        (ADDWri, Some(0), Some(0)) => Act::Move(cell(0), cell(1)),
        (ADDXrr | SUBXrr, ..) => Act::Sum(cell(0), sum.plus(cell(1)).plus_times(cell(2), sign)),
        (ADDXrs | SUBXrs, _, Some(shift @ 0..63)) => {
            Act::Sum(cell(0), sum.plus(cell(1)).plus_times(cell(2), sign << shift))
        }
        (ADDXrx | ADDXrx64 | SUBXrx64, _, Some(code)) => {
            let (term, factor) = extended(cell(2), code, meaning);
            Act::Sum(cell(0), sum.plus(cell(1)).plus_times(term, sign * factor))
        }
        (ORRWrs | ORRXrs, _, Some(0)) | (ORRWrr | ORRXrr, ..) if is_zero(1) => Act::Move(cell(0), cell(2)),
        (ORRv16i8, ..) if instr.operands[1].reg()?.as_source() == instr.operands[2].reg()?.as_source() => {
            Act::Move(cell(0), cell(1))
        }
        (FMOVDr | FMOVSr | FMOVXDr | FMOVDXr | FMOVWSr | FMOVSWr, ..) => Act::Move(cell(0), cell(1)),
        (MOVi64imm, ..) => Act::Sum(cell(0), sum.plus(instr.imm_at(1)?)),
        (MOVi32imm, ..) => Act::Sum(cell(0), Sum::new(4).plus(instr.imm_at(1)?)),
        (MOVZXi | MOVZWi, Some(shift @ 0..=48), _) => {
            Act::Sum(cell(0), Sum::new(if instr.opcode == MOVZXi { 8 } else { 4 }).plus(instr.imm_at(1)? << shift))
        }
        (SBFMXri, Some(0), Some(31)) => extend(4, true),
        (ANDXri, Some(code), _) => Act::AlignDown(cell(0), cell(1), cleared_bits(code)?),
        (XPACI, ..) => extend(ADDRESS_BYTES, false),
        _ => return None,
    };
    meaning.push(act);
    Some(())
}

/// The address of `transfer`, whose base is at operand `base`, and what it adds to that base.
fn address(instr: InstrRef, transfer: Transfer, base: usize, meaning: &mut Meaning) -> Option<(Cell, Option<Cell>)> {
    let start = Sum::new(8).plus(instr.operands[base]);
    let size = i64::from(transfer.bytes);
    let offset = |scale: i64| match instr.operands[base + 1] {
        Operand::Imm(count) => Cell::from(count.wrapping_mul(scale)),
        symbol => symbol.into(),
    };
    Some(match transfer.addressing {
        Addressing::Base => (instr.operands[base].into(), None),
        Addressing::Offset(scale) if transfer.is_scalable && instr.imm_at(base + 1)? != 0 => {
            let length = meaning.symbol("vector length".into(), 8);
            (meaning.sum(start.plus_times(length, instr.imm_at(base + 1)?.wrapping_mul(scale.into()))), None)
        }
        Addressing::Offset(scale) => (meaning.sum(start.plus(offset(scale.into()))), None),
        Addressing::PreIndex(scale) | Addressing::PostIndex(scale) => {
            let moved = meaning.sum(start.plus(offset(scale.into())));
            let is_pre = matches!(transfer.addressing, Addressing::PreIndex(_));
            (if is_pre { moved } else { meaning.sum(Sum::new(8).plus(instr.operands[base])) }, Some(moved))
        }
        Addressing::Index | Addressing::WordIndex => {
            let mut index = Cell::from(instr.operands[base + 1]);
            if transfer.addressing == Addressing::WordIndex {
                index = meaning.extended(index.low(4), 8, instr.imm_at(base + 2)? != 0);
            }
            (meaning.sum(start.plus_times(index, if instr.imm_at(base + 3)? != 0 { size } else { 1 })), None)
        }
    })
}

fn access(instr: InstrRef, transfer: Transfer, meaning: &mut Meaning) -> Option<()> {
    let first = usize::from(transfer.writes_back());
    let base = first + usize::from(transfer.count);
    let (address, moved) = address(instr, transfer, base, meaning)?;
    let is_on_stack = instr.operands[base].phys() == Some(SP) && transfer.writes_back();
    let mut accesses = SmallVec::<[_; 2]>::new();
    for position in 0..usize::from(transfer.count) {
        let at = if position == 0 {
            address
        } else {
            meaning.sum(Sum::new(8).plus(address).plus(i64::from(transfer.bytes)))
        };
        accesses.push((
            Cell::from(instr.operands[first + position]),
            Access { is_on_stack, is_scalable: transfer.is_scalable, ..Access::new(at, transfer.bytes) },
        ));
    }
    // A push has SP down first, so that nothing is stored below it.
    let write_back = moved.map(|moved| Act::Move(instr.operands[0].into(), moved));
    let (early, late) = if is_on_stack && matches!(transfer.addressing, Addressing::PreIndex(_)) {
        (write_back, None)
    } else {
        (None, write_back)
    };
    meaning.acts.extend(early);
    for (value, access) in accesses {
        match transfer.extension {
            _ if transfer.is_prefetch => meaning
                .compute(Computation { address: Some(access.address), ..Computation::bare(PRFMui, &[], &[value]) }),
            Some((bytes, is_signed)) => {
                let from = meaning.load(access);
                meaning.push(Act::Extend { to: value, from, bytes, is_signed });
            }
            None => meaning.transfer(value, access),
        }
    }
    meaning.acts.extend(late);
    Some(())
}

/// The instructions whose immediates count vector lengths.
fn at_known_length(machine: Machine, instr: InstrRef, vscale: u16, meaning: &mut Meaning) -> Option<()> {
    let cell = |index: usize| Cell::from(instr.operands[index]);
    let scaled =
        |base: Cell, count: i64, unit: i64| Sum::new(8).plus(base).plus(count.wrapping_mul(unit * i64::from(vscale)));
    if matches!(instr.opcode, ADDVL_XXI | ADDPL_XXI) {
        let unit = if instr.opcode == ADDVL_XXI { 16 } else { 2 };
        meaning.push(Act::Sum(cell(0), scaled(cell(1), instr.imm_at(2)?, unit)));
    } else if instr.opcode == RDVLI_XI {
        meaning.push(Act::Sum(cell(0), scaled(0.into(), instr.imm_at(1)?, 16)));
    } else if let Some(whole) = families::TRANSFER.get(machine, instr.opcode).filter(|transfer| transfer.is_scalable) {
        let Addressing::Offset(unit) = whole.addressing else { return None };
        let address = meaning.sum(scaled(cell(1), instr.imm_at(2)?, (unit / 2).into()));
        meaning.transfer(cell(0), Access::new(address, whole.bytes / 2 * vscale));
    } else {
        let unit = SCALED_ACCESS.get(machine, instr.opcode)?.unit;
        let mut computation = Computation::of(instr);
        let count = computation.arguments.pop()?.imm()?;
        let base = computation.arguments.pop()?;
        computation.arguments.push(meaning.sum(scaled(base, count, unit)));
        meaning.compute(computation);
    }
    Some(())
}

fn branch(instr: InstrRef) -> Option<Act> {
    let mut condition = Computation::of(instr);
    condition.arguments.retain(|cell| cell.operand().is_none_or(|operand| operand.block().is_none()));
    if instr.opcode == Bcc {
        let code = instr.imm_at(0).filter(|code| (0..ALWAYS).contains(code))?;
        condition.arguments[0] = (code & !1).into();
        return Some(Act::Branch { condition, is_negated: code & 1 != 0 });
    }
    let position = BRANCHES.as_flattened().iter().position(|&opcode| opcode == instr.opcode)?;
    condition.opcode = BRANCHES[position / 2][0];
    Some(Act::Branch { condition, is_negated: position % 2 == 1 })
}

impl AArch64 {
    /// The result is that of `plain`, and the flags are a result apart.
    fn with_flags(&self, instr: InstrRef, plain: Opcode, meaning: &mut Meaning) {
        let computation = Computation::of(instr);
        let Some(&flags) = instr.defs().find(|def| def.reg == NZCV) else { return meaning.compute(computation) };
        meaning.compute(Computation::bare(instr.opcode, &[flags.into()], &computation.arguments));
        if arithmetic(instr, plain, meaning).is_none() {
            meaning.compute(Computation::bare(plain, &computation.results, &computation.arguments));
        }
    }

    /// One that picks a lane in the low half of a vector does not read the upper half.
    fn computation(&self, instr: InstrRef) -> Computation {
        let mut computation = Computation::of(instr);
        if let Some(bytes) = families::LANE_BYTES.get(self.machine, instr.opcode)
            && let [.., vector, lane] = &mut computation.arguments[..]
            && lane.imm().is_some_and(|lane| (0..i64::from(8 / bytes)).contains(&lane))
        {
            *vector = vector.low(8);
        }
        computation
    }

    fn convention_mask(&self, function: &Function) -> Option<&'static str> {
        let attributes = &function.attributes;
        let is_scalable = |&(reg, _): &(PReg, _)| self.machine.contains(ZPR, reg) || self.machine.contains(PPR, reg);
        Some(match attributes.convention.as_str() {
            "ghccc" => "noregs",
            "preserve_nonecc" => "noneregs",
            "preserve_mostcc" => "rt_mostregs",
            "preserve_allcc" => "rt_allregs",
            "aarch64_vector_pcs" => "aavpcs",
            "aarch64_sve_vector_pcs" => "sve_aapcs",
            "" | "fastcc" | "coldcc" | "swiftcc" | "win64cc" if attributes.has("swifterror") => "aapcs_swifterror",
            "" | "fastcc" if attributes.has_scalable_signature || function.live_ins.iter().any(is_scalable) => {
                "sve_aapcs"
            }
            "" | "fastcc" | "coldcc" | "swiftcc" | "win64cc" => "aapcs",
            _ => return None,
        })
    }
}

impl Semantics for AArch64 {
    fn elements(&self, reg: PReg) -> SmallVec<[PReg; 4]> {
        for indices in TUPLES {
            let parts: SmallVec<_> = indices.iter().map_while(|&index| self.machine.sub_register(reg, index)).collect();
            if parts.len() > 1 {
                return parts;
            }
        }
        smallvec![reg]
    }

    fn element(&self, reg: PReg) -> Element {
        let is_scalable = [ZPR, PPR, PNR].into_iter().any(|class| self.machine.contains(class, reg));
        Element {
            holder: reg,
            start: 0,
            bytes: self.machine.reg_bytes(reg) * if is_scalable { self.vscale.unwrap_or(2) } else { 1 },
        }
    }

    fn is_zero(&self, reg: PReg) -> bool {
        reg == XZR || reg == WZR
    }

    fn rest(&self, _: Opcode, element: PReg, end: u16) -> Rest {
        let is_among = |classes: &[_]| classes.iter().any(|&class| self.machine.contains(class, element));
        match end {
            4 if is_among(&[GPR32ALL, GPR64ALL]) => Rest::Zero(8),
            ..16 if is_among(&[FPR8, FPR16, FPR32, FPR64, FPR128]) => Rest::Zero(16),
            _ => Rest::Undefined,
        }
    }

    fn system_registers(&self, _: &Function) -> UnitSet {
        let mut system = self.reserved.clone();
        // Even where nothing is allocated to them, the prologue saves and sets these.
        system.subtract(self.machine, FP);
        system.subtract(self.machine, LR);
        system
    }

    fn describe(&self, function: &Function, instr: InstrRef, meaning: &mut Meaning) {
        let own_key = u8::from(function.attributes.get("sign-return-address-key") == Some("b_key"));
        let act = match instr.opcode {
            ADJCALLSTACKDOWN => return meaning.call_frame(instr, true, None),
            ADJCALLSTACKUP => return meaning.call_frame(instr, false, Some(1)),
            PAUTH_PROLOGUE | PAUTH_EPILOGUE => {
                Some(Act::Signature { is_signing: instr.opcode == PAUTH_PROLOGUE, key: own_key })
            }
            PACIASP | AUTIASP => Some(Act::Signature { is_signing: instr.opcode == PACIASP, key: 0 }),
            PACIBSP | AUTIBSP => Some(Act::Signature { is_signing: instr.opcode == PACIBSP, key: 1 }),
            RETAA | RETAB => {
                meaning.push(Act::Signature { is_signing: false, key: u8::from(instr.opcode == RETAB) });
                None
            }
            XPACLRI => {
                Some(Act::Extend { to: LR.into(), from: Cell::from(LR).low(ADDRESS_BYTES), bytes: 8, is_signed: false })
            }
            opcode if families::IS_UNWIND_NOTE.get(self.machine, opcode) => return,
            _ if calls_probe_routine(function, instr) => {
                return meaning.acts.extend([LR, X16, X17, NZCV].map(|reg| Act::Clobber(reg.into())));
            }
            _ => branch(instr),
        };
        if let Some(act) = act {
            return meaning.push(act);
        }
        if let Some(plain) = families::WITHOUT_FLAGS.get(self.machine, instr.opcode) {
            return self.with_flags(instr, plain, meaning);
        }
        if self.vscale.and_then(|vscale| at_known_length(self.machine, instr, vscale, meaning)).is_some() {
            return;
        }
        let transfer = families::TRANSFER.get(self.machine, instr.opcode);
        if transfer
            .and_then(|transfer| access(instr, transfer, meaning))
            .or_else(|| arithmetic(instr, instr.opcode, meaning))
            .is_none()
        {
            meaning.compute(self.computation(instr));
        }
    }

    fn modes(&self, heeds_environment: bool) -> &'static [PReg] {
        if heeds_environment { &[FPCR] } else { &[] }
    }

    fn commuted(&self, computation: &Computation) -> Vec<Computation> {
        let is_symmetric =
            self.machine.desc(computation.opcode).is(Property::Commutable) && computation.arguments.len() == 2;
        Vec::from_iter(is_symmetric.then(|| computation.exchanged(0, 1)))
    }

    fn unencodable(&self, instr: InstrRef) -> Option<String> {
        if matches!(instr.opcode, ADDXri | SUBXri | ADDSXri) {
            let has_shift = instr.imm_at(3).is_none_or(|shift| shift == 0 || shift == 12);
            return out_of_range(instr, 2, 0..4096)
                .or_else(|| (!has_shift).then(|| "has a shift other than 0 or 12".into()));
        }
        match instr.opcode {
            ADDVL_XXI | ADDPL_XXI => return out_of_range(instr, 2, -32..32),
            MOVZXi | MOVZWi => return out_of_range(instr, 1, 0..1 << 16),
            ADDXrx | ADDXrx64 | SUBXrx64 => return (instr.imm_at(3)? & 7 > 4).then(|| "has a shift above 4".into()),
            _ => {}
        }
        if let Some(access) = SCALED_ACCESS.get(self.machine, instr.opcode) {
            return out_of_range(
                instr,
                self.machine.desc(instr.opcode).operand_count() - 1,
                access.least..access.most + 1,
            );
        }
        let transfer = families::TRANSFER.get(self.machine, instr.opcode)?;
        let index = usize::from(transfer.writes_back()) + usize::from(transfer.count) + 1;
        let results: SmallVec<[PReg; 3]> =
            instr.defs().filter(|def| !def.is_implicit()).filter_map(|def| def.reg.phys()).collect();
        if transfer.count == 2 && matches!(results[..], [.., first, second] if first == second && !self.is_zero(first))
        {
            return Some("loads one register twice".into());
        } else if matches!(instr.operands.get(index), Some(Operand::Symbol(..)))
            && transfer.offsets().is_some_and(|range| range.start < 0)
        {
            return Some("cannot take a symbol as its offset".into());
        }
        out_of_range(instr, index, transfer.offsets()?)
    }

    fn abi(&self, function: &Function) -> Option<Abi> {
        let frame = &function.frame;
        let has_red_zone = function.target_info.text("hasRedZone") == Some("true");
        Some(Abi {
            word: 8,
            stack_pointer: SP,
            frame_pointer: FP,
            base_pointer: BP,
            // Beyond so many bytes of arguments, a slot may be out of reach from SP.
            needs_frame_pointer: frame.has_stack_map || frame.has_patch_point || frame.max_call_frame_size > Some(255),
            link: Some(LR),
            exception_registers: [X0, X1],
            alignment: stack_alignment(function, 16),
            red_zone: if has_red_zone { 128 } else { 0 },
            frame_record_bias: 0,
            is_big_endian: self.subtarget.architecture() == "aarch64_be",
            has_dwarf_unwinding: !self.platform.is_windows(),
            unwinds_only_calls: false,
            fused_pair: None,
        })
    }

    fn preserved(&self, function: &Function) -> Option<Vec<PReg>> {
        let name = format!("csr_aarch64_{}", self.convention_mask(function)?);
        kept_by(self.machine, &name, &[GPR64, ZPR, FPR128, FPR64, PPR])
    }

    fn shadow_stack(&self) -> Option<ShadowStack> {
        let push = Instr::bare(STRXpost, [X18.into(), LR.into(), X18.into(), Operand::Imm(8)]);
        let pop = Instr::bare(LDRXpre, [X18.into(), LR.into(), X18.into(), Operand::Imm(-8)]);
        Some(ShadowStack { pointer: X18, link: LR, push: vec![push], pop: vec![pop] })
    }

    fn at_vector_lengths(&self) -> Vec<VectorLength> {
        let at = |vscale: u16| {
            let semantics = Box::new(AArch64 { vscale: Some(vscale), ..self.clone() });
            VectorLength { vscale, semantics, register: (46, 2 * i64::from(vscale)) }
        };
        [1, 2, 16].map(at).into()
    }

    fn dwarf_register(&self, number: u64) -> Option<PReg> {
        let (class, code) = if number < 64 { (GPR64SP, number) } else { (FPR64, number - 64) };
        self.machine.members(class).iter().copied().find(|&reg| u64::from(self.machine.encoding(reg)) == code)
    }

    fn loop_limit(&self, code: &[InstrRef]) -> Option<PReg> {
        let [compare, branch] = code else { return None };
        let is_comparison = compare.opcode == SUBSXrx64
            && [0, 1].map(|index| compare.operands[index].phys()) == [Some(XZR), Some(SP)]
            && compare.imm_at(3) == Some(24);
        if is_comparison && branch.opcode == Bcc && branch.imm_at(0) == Some(NOT_EQUAL) {
            compare.operands[2].phys()
        } else {
            None
        }
    }
}
