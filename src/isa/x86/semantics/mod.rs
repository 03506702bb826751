//! x86 for the checker, in 32 and 64 bits.

mod kinds;
mod memory;
mod work;

use super::X86;
use super::names::*;
use crate::isa::common::{calls_probe_routine, kept_by, out_of_range, stack_alignment};
use crate::machine::{Class, Opcode, PReg, Property, UnitSet};
use crate::mir::{AsmGroup, AsmKind, Block, Function, Inst, InstFlags, InstrRef, Operand, Problem, Reg, RegOperand};
use crate::semantics::*;
use kinds::{DISJOINT_SUM, HAS_NEW_DESTINATION, IS_VEX, KIND, Kind};
use memory::ADDRESS_OPERANDS;
use smallvec::{SmallVec, smallvec};

const NOT_EQUAL: i64 = 5;

impl X86 {
    fn is_64_bit(&self) -> bool {
        self.subtarget.architecture().contains("64")
    }

    fn word(&self) -> u16 {
        if self.is_64_bit() { 8 } else { 4 }
    }

    fn by_mode<T>(&self, wide: T, narrow: T) -> T {
        if self.is_64_bit() { wide } else { narrow }
    }

    fn is_vector(&self, reg: PReg) -> bool {
        [VR128X, VR256X, VR512].into_iter().any(|class| self.machine.contains(class, reg))
    }

    /// The instruction as it stands. A scalar takes only the low bytes of its register.
    fn computation(&self, function: &Function, instr: InstrRef) -> Computation {
        let mut computation = Computation::of(instr);
        let mut results = computation.results.iter_mut();
        let mut arguments = computation.arguments.iter_mut();
        for (index, operand) in instr.operands.iter().enumerate().filter(|(_, operand)| !operand.is_implicit()) {
            let cell = if operand.reg().is_some_and(RegOperand::is_def) { results.next() } else { arguments.next() };
            if let Some((cell, bytes)) =
                cell.zip(function.operand_class(instr, index).and_then(|class| self.value_bytes(class)))
            {
                *cell = cell.low(bytes);
            }
        }
        computation
    }

    fn push(&self, function: &Function, instr: InstrRef, bytes: u16, meaning: &mut Meaning) {
        let stack = self.by_mode(RSP, ESP);
        let mut values = self.computation(function, instr).arguments;
        if self.address_position(instr).is_some() {
            let address = self.address(function, &instr.operands[..ADDRESS_OPERANDS], meaning);
            values = smallvec![meaning.load(Access::new(address, bytes))];
        }
        for mut value in values {
            if value.phys() == Some(stack) {
                value = meaning.sum(Sum::new(bytes).plus(value));
            }
            meaning.add(stack, -i64::from(bytes), bytes);
            let access = meaning.on_stack(stack, 0, bytes);
            meaning.push(Act::Store(value, access));
        }
    }

    fn pop(&self, instr: InstrRef, bytes: u16, meaning: &mut Meaning) {
        let stack = self.by_mode(RSP, ESP);
        for result in Computation::of(instr).results {
            let access = meaning.on_stack(stack, 0, bytes);
            let value = meaning.load(access);
            meaning.add(stack, bytes.into(), bytes);
            meaning.push(Act::Move(result, value));
        }
    }

    /// It takes the size in the accumulator. On 32-bit Windows it also allocates that.
    fn probe_routine(&self, meaning: &mut Meaning) {
        if !self.is_64_bit() && !self.platform.is_windows() {
            return meaning.push(Act::Clobber(EFLAGS.into()));
        } else if !self.is_64_bit() {
            meaning.push(Act::Sum(ESP.into(), Sum::new(4).plus(ESP).plus_times(EAX, -1)));
        }
        for reg in self.by_mode([R10, R11, EFLAGS], [EAX, EAX, EFLAGS]) {
            meaning.push(Act::Clobber(reg.into()));
        }
    }

    /// A memory constraint spreads its address over five operands.
    fn assembly(&self, function: &Function, instr: InstrRef, meaning: &mut Meaning) {
        let mut computation = self.computation(function, instr);
        let is_address = |group: &AsmGroup| group.kind() == Some(AsmKind::Memory) && group.count == ADDRESS_OPERANDS;
        for group in instr.asm_groups().filter(is_address).collect::<Vec<_>>().into_iter().rev() {
            let is_argument = |operand: &&Operand| operand.reg().is_none_or(|reg| reg.is_use() && !reg.is_implicit());
            let start = instr.operands[..group.operands().start].iter().filter(is_argument).count();
            if instr.operands[group.operands()].iter().filter(is_argument).count() == ADDRESS_OPERANDS {
                computation.arguments.drain(start + 1..start + ADDRESS_OPERANDS);
                computation.arguments[start] = self.address(function, &instr.operands[group.operands()], meaning);
            }
        }
        meaning.compute(computation);
    }

    fn convention_mask(&self, function: &Function) -> Option<String> {
        let attributes = &function.attributes;
        let is_windows = self.platform.is_windows();
        let sse = if self.features.has("sse") { "" } else { "_nosse" };
        let system = if is_windows { "win64" } else { "64" };
        Some(match attributes.convention.as_str() {
            convention if convention == "x86_intrcc" || attributes.has("no_caller_saved_registers") => {
                let widest = ["avx512f", "avx", "sse"].into_iter().position(|feature| self.features.has(feature));
                let names = self.by_mode(
                    ["64_allregs_avx512", "64_allregs_avx", "64_allregs", "64_allregs_nosse"],
                    ["32_allregs_avx512", "32_allregs_avx", "32_allregs_sse", "32_allregs"],
                );
                names[widest.unwrap_or(3)].into()
            }
            _ if attributes.has("no_callee_saved_registers") => "noregs".into(),
            "ghccc" | "cc11" | "cc 11" => "noregs".into(),
            "x86_regcallcc" => {
                format!("{}_regcall{sse}", self.by_mode(if is_windows { "win64" } else { "sysv64" }, "32"))
            }
            "anyregcc" | "cxx_fast_tlscc" | "intel_ocl_bicc" | "cfguard_checkcc" => return None,
            _ if !self.is_64_bit() => "32".into(),
            "preserve_mostcc" => format!("{system}_rt_mostregs"),
            "preserve_allcc" => format!("64_rt_allregs{}", if self.features.has("avx") { "_avx" } else { "" }),
            "preserve_nonecc" => "64_noneregs".into(),
            "coldcc" => "64_mostregs".into(),
            "win64cc" => format!("win64{sse}"),
            "x86_64_sysvcc" => "64".into(),
            "swifttailcc" => format!("{system}_swifttail"),
            _ if attributes.has("swifterror") => format!("{system}_swifterror"),
            _ if is_windows => format!("win64{sse}"),
            _ => "64".into(),
        })
    }
}

impl Semantics for X86 {
    fn elements(&self, reg: PReg) -> SmallVec<[PReg; 4]> {
        if self.machine.contains(VK16PAIR, reg) {
            self.machine.sub_registers(reg).map(|(_, mask)| mask).collect()
        } else {
            smallvec![reg]
        }
    }

    fn element(&self, reg: PReg) -> Element {
        let machine = self.machine;
        let is_high_byte = machine.contains(GR8_ABCD_H, reg);
        let holder = machine.members(GR64).iter().copied().find(|&whole| machine.overlap(whole, reg));
        let has_short_masks =
            machine.contains(VK16, reg) && self.features.has("avx512f") && !self.features.has("avx512bw");
        let mask_bytes = if has_short_masks { 2 } else { 8 };
        let widest = [(VR128X, 16), (VK16, mask_bytes), (RFP80, 10)]
            .into_iter()
            .find(|&(class, _)| machine.contains(class, reg));
        Element {
            holder: holder.unwrap_or(reg),
            start: is_high_byte.into(),
            bytes: widest.map_or(machine.reg_bytes(reg), |(_, bytes)| bytes),
        }
    }

    fn value_bytes(&self, class: Class) -> Option<u16> {
        let &member = self.machine.members(class).first()?;
        let is_shared = [VR128X, VK16, RFP80].into_iter().any(|bank| self.machine.contains(bank, member));
        is_shared.then(|| self.machine.class_bits(class).div_ceil(8) as u16)
    }

    fn rest(&self, opcode: Opcode, element: PReg, end: u16) -> Rest {
        let is_copy = opcode.0 <= Opcode::COPY.0;
        let is_among = |classes: &[Class]| classes.iter().any(|&class| self.machine.contains(class, element));
        match end {
            4 if is_among(&[GR32, GR64]) && self.is_64_bit() => Rest::Zero(8),
            ..4 if HAS_NEW_DESTINATION.get(self.machine, opcode) && is_among(&[GR8, GR16]) => Rest::Zero(8),
            ..4 if element == EFLAGS || is_among(&[GR8, GR16, GR32, GR64]) => Rest::Kept,
            16 | 32
                if self.is_vector(element)
                    && self.features.has("avx")
                    && (is_copy || IS_VEX.get(self.machine, opcode)) =>
            {
                Rest::Zero(64)
            }
            _ => Rest::Undefined,
        }
    }

    fn system_registers(&self, _: &Function) -> UnitSet {
        self.reserved.clone()
    }

    fn describe(&self, function: &Function, instr: InstrRef, meaning: &mut Meaning) {
        match (instr.opcode, KIND.get(self.machine, instr.opcode)) {
            (ADJCALLSTACKDOWN64 | ADJCALLSTACKDOWN32, _) => meaning.call_frame(instr, true, Some(2)),
            (ADJCALLSTACKUP64 | ADJCALLSTACKUP32, _) => meaning.call_frame(instr, false, Some(1)),
            (MOV32ri64, _) => meaning.push(Act::Extend {
                to: instr.operands[0].into(),
                from: Cell::from(instr.operands[1]).low(4),
                bytes: 8,
                is_signed: false,
            }),
            (PLEA64r | PLEA32r, _) if instr.operands[1].slot().is_some() => {
                meaning.push(Act::CallersStack(instr.operands[0].into()))
            }
            (_, Kind::UnwindNote) => {}
            _ if calls_probe_routine(function, instr) => self.probe_routine(meaning),
            (_, Kind::Push(bytes)) => self.push(function, instr, bytes, meaning),
            (_, Kind::Pop(bytes)) => self.pop(instr, bytes, meaning),
            (_, Kind::Address(bytes)) => {
                meaning
                    .push(Act::Sum(instr.operands[0].into(), self.address_sum(function, &instr.operands[1..], bytes)));
            }
            _ if instr.is_inline_asm() => self.assembly(function, instr, meaning),
            _ if let Some(start) = self.address_position(instr) => self.memory_form(function, instr, start, meaning),
            (opcode, _) => {
                let computation = Computation { opcode: self.usual_form(opcode), ..self.computation(function, instr) };
                work::describe(self.machine, instr, computation, meaning);
            }
        }
    }

    fn modes(&self, heeds_environment: bool) -> &'static [PReg] {
        if heeds_environment { &[MXCSR, FPCW] } else { &[] }
    }

    fn emitted_as(&self, opcode: Opcode) -> Option<Opcode> {
        DISJOINT_SUM.get(self.machine, opcode)
    }

    fn commuted(&self, computation: &Computation) -> Vec<Computation> {
        if matches!(computation.opcode, CMOV16rr | CMOV32rr | CMOV64rr | CMOV16rr_ND | CMOV32rr_ND | CMOV64rr_ND) {
            let Some(code) = computation.arguments.get(2).and_then(|code| code.imm()) else { return Vec::new() };
            let mut commuted = computation.exchanged(0, 1);
            commuted.arguments[2] = (code ^ 1).into();
            return vec![commuted];
        }
        let first = self.machine.desc(computation.opcode).def_count();
        let pairs = self
            .machine
            .commutations(computation.opcode)
            .filter(|&(a, b, _)| a.min(b) >= first && a.max(b) < first + computation.arguments.len());
        pairs
            .map(|(a, b, opcode)| Computation {
                opcode: self.usual_form(opcode),
                ..computation.exchanged(a - first, b - first)
            })
            .collect()
    }

    fn unencodable(&self, instr: InstrRef) -> Option<String> {
        // In 32 bits, a number wraps round.
        let signed = i64::from(i32::MIN)..1 << self.by_mode(31, 32);
        let explicit =
            || instr.regs().filter(|operand| !operand.is_implicit()).filter_map(|operand| operand.reg.phys());
        let is_high = |reg: PReg| self.machine.contains(GR8_ABCD_H, reg);
        let needs_prefix = |reg: PReg| self.machine.contains(GR8, reg) && !self.machine.contains(GR8_NOREX, reg);
        if instr.opcode.0 > Opcode::COPY.0 && explicit().any(is_high) && explicit().any(needs_prefix) {
            return Some("has a high byte beside a register that needs a REX prefix".into());
        }
        let start = match KIND.get(self.machine, instr.opcode) {
            _ if instr.opcode == MOV64ri32 => return out_of_range(instr, 1, i64::from(i32::MIN)..1 << 31),
            Kind::Address(8) => 1,
            Kind::Arithmetic { bytes: 8, .. } | Kind::Push(8) if self.address_position(instr).is_none() => {
                return out_of_range(instr, instr.explicit_count().checked_sub(1)?, i64::from(i32::MIN)..1 << 31);
            }
            _ if self.has_wide_pointers => self.address_position(instr)?,
            _ => return None,
        };
        let has_index = instr.operands[start + 2].reg().is_some_and(|index| index.reg != Reg::NONE);
        let has_scale = !has_index || instr.imm_at(start + 1).is_none_or(|scale| [1, 2, 4, 8].contains(&scale));

        if has_index && instr.operands[start].phys() == Some(RIP) {
            Some("has an index beside RIP".into())
        } else if has_scale {
            out_of_range(instr, start + 3, signed)
        } else {
            Some("has a scale other than 1, 2, 4 or 8".into())
        }
    }

    fn abi(&self, function: &Function) -> Option<Abi> {
        let is_windows = self.platform.is_windows();
        let convention = function.attributes.convention.as_str();
        let is_system_v = self.is_64_bit() && (convention == "x86_64_sysvcc" || !is_windows && convention != "win64cc");
        let frame = &function.frame;
        let aligns_widely = self.is_64_bit()
            || self.subtarget.triple_mentions(&["linux", "darwin", "macos", "ios", "kfreebsd", "hurd"]);
        Some(Abi {
            word: self.word(),
            stack_pointer: self.by_mode(RSP, ESP),
            frame_pointer: self.by_mode(RBP, EBP),
            base_pointer: self.by_mode(RBX, ESI),
            needs_frame_pointer: frame.has_opaque_sp_adjustment || frame.has_stack_map || frame.has_patch_point,
            link: None,
            exception_registers: self.by_mode([RAX, RDX], [EAX, EDX]),
            alignment: stack_alignment(function, if aligns_widely { 16 } else { 4 }),
            red_zone: if is_system_v && !function.attributes.has("noredzone") { 128 } else { 0 },
            frame_record_bias: 0,
            is_big_endian: false,
            has_dwarf_unwinding: !is_windows,
            unwinds_only_calls: self.subtarget.triple_mentions(&["apple", "darwin", "macos", "ios"]),
            fused_pair: None,
        })
    }

    fn preserved(&self, function: &Function) -> Option<Vec<PReg>> {
        // x32 moves a wide SP by narrow instructions.
        if self.is_64_bit() && !self.has_wide_pointers {
            return None;
        }
        kept_by(
            self.machine,
            &format!("csr_{}", self.convention_mask(function)?),
            &[GR64, GR32, VR512, VR256X, VR128X, VK16],
        )
    }

    /// At a return the x87 stack holds two results at most, so six zeros can be pushed and popped.
    fn idle_code(&self, function: &Function, block: Block) -> Vec<Inst> {
        if !function.attributes.has("zero-call-used-regs") || !function.is_return_block(block) {
            return Vec::new();
        }
        let is_pop = |inst: &Inst| {
            function.instr(*inst).opcode == ST_FPrr && function.instr(*inst).operands[0].phys() == Some(ST0)
        };
        let is_plain = |inst: &Inst| !function.instr(*inst).mentions(FPCW) && !function.is(*inst, Property::Call);
        let code: Vec<Inst> =
            function.preceding(function.before_terminators(block)).skip_while(is_plain).take(12).collect();
        let is_idle = code.len() == 12
            && code[..6].iter().all(is_pop)
            && code[6..].iter().all(|&inst| function.instr(inst).opcode == LD_F0);
        if is_idle { code } else { Vec::new() }
    }

    /// The new frame of an interrupt handler, as that of a function whose return address is the word at SP. In 64 bits,
    /// one with an error code must first push a word, which its return pops.
    fn restate(&self, before: &Function, after: &Function) -> Option<Result<Restated, Objection>> {
        let gets_frame = !before.frame.is_callee_saved_info_valid && after.frame.is_callee_saved_info_valid;
        if before.attributes.convention != "x86_intrcc" || !gets_frame || before.attributes.has("naked") {
            return None;
        }
        let mut versions = [before.clone(), after.clone()];
        let mut prologue = after.insts(after.entry()).filter(|&inst| !after.is(inst, Property::Meta));
        if self.is_64_bit() && before.attributes.argument_count == 2 {
            let is_padding = |&inst: &Inst| after.instr(inst).opcode == PUSH64r && !after.instr(inst).reg_at(0).reads();
            let Some(padding) = prologue.next().filter(is_padding) else {
                return Some(Err(Objection::Unsupported(
                    Problem::new("the handler does not start by padding its error code").at(after.source),
                )));
            };
            versions[1].remove(padding);
        }
        let mut prologue = prologue.take_while(|&inst| after.instr(inst).flags.contains(InstFlags::FRAME_SETUP));
        if let Some(clearing) = prologue.find(|&inst| after.instr(inst).opcode == CLD) {
            versions[1].remove(clearing);
        }
        for object in versions.iter_mut().flat_map(|version| version.frame.objects.values_mut()) {
            object.offset -= if object.is_fixed && object.offset >= 0 { i64::from(self.word()) } else { 0 };
        }
        Some(Ok(Restated { versions, claims: Vec::new() }))
    }

    fn loop_limit(&self, code: &[InstrRef]) -> Option<PReg> {
        let [compare, branch] = code else { return None };
        let is_comparison = compare.opcode == self.by_mode(CMP64rr, CMP32rr)
            && compare.operands[0].phys() == Some(self.by_mode(RSP, ESP));
        if is_comparison && branch.opcode == JCC_1 && branch.imm_at(1) == Some(NOT_EQUAL) {
            compare.operands[1].phys()
        } else {
            None
        }
    }
}
