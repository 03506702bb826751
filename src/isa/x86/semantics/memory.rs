//! Addresses, and the instructions that take one. A memory form becomes a load, its register form, and a store.

use super::kinds::{KIND, Kind};
use super::work;
use crate::isa::x86::X86;
use crate::isa::x86::names::RIP;
use crate::machine::{Fold, Opcode, OperandKind, Property};
use crate::mir::{Function, InstFlags, InstrRef, MemBase, ObjectKind, Operand, Reg, SymbolKind, Value};
use crate::semantics::{Access, Act, Cell, Computation, Meaning, Sum};
use rustc_hash::FxHashMap;
use std::sync::OnceLock;

/// Base, scale, index, displacement and segment.
pub const ADDRESS_OPERANDS: usize = 5;

/// The number that fills a constant of the pool, if all its bytes are zero or all are ones, and its alignment. It must
/// have at least `bytes` bytes.
fn filling(function: &Function, displacement: Operand, bytes: u16) -> Option<(i64, i64)> {
    let Operand::Symbol(SymbolKind::ConstantPool, text) = displacement else { return None };
    let Value::Record(entry) =
        function.constants.get(function[text].rsplit_once("%const.")?.1.parse::<usize>().ok()?)?
    else {
        return None;
    };
    let value = entry.text("value")?;
    if type_bytes(value)? < bytes {
        return None;
    }
    let is_zero = value.ends_with(" zeroinitializer")
        || value.ends_with(" 0.000000e+00")
        || value.ends_with(" 0xL00000000000000000000000000000000");
    (is_zero || value.ends_with(" splat (i32 -1)")).then_some((-i64::from(!is_zero), entry.integer("alignment")?))
}

/// The size of the type with which the text of a constant starts.
fn type_bytes(value: &str) -> Option<u16> {
    let (count, element) = value.strip_prefix('<').and_then(|vector| vector.split_once(" x ")).unwrap_or(("1", value));
    let bits = match element.split([' ', '>']).next()? {
        "half" | "bfloat" => 16,
        "float" => 32,
        "double" => 64,
        "fp128" => 128,
        integer => integer.strip_prefix('i')?.parse().ok()?,
    };
    count.parse::<u16>().ok()?.checked_mul(bits / 8)
}

impl X86 {
    /// The position of the address among the operands of `instr`.
    pub(super) fn address_position(&self, instr: InstrRef) -> Option<usize> {
        let desc = self.machine.desc(instr.opcode);
        let is_address =
            |&start: &usize| (start..start + ADDRESS_OPERANDS).all(|index| desc.kind(index) == OperandKind::Memory);
        (0..(desc.operand_count() + 1).saturating_sub(ADDRESS_OPERANDS)).find(is_address)
    }

    fn register_bytes(&self, function: &Function, operand: Operand) -> Option<u16> {
        let operand = operand.reg()?;
        match operand.reg.virt() {
            Some(_) if !operand.sub.is_whole() => Some(self.machine.subreg_bits(operand.sub)?.len() as u16 / 8),
            Some(reg) => Some(self.machine.class_bits(function.try_class(reg)?) as u16 / 8),
            None => Some(self.machine.reg_bytes(operand.reg.phys()?)),
        }
    }

    /// The sum that five operands stand for, `bytes` wide. A vector of indices is left out.
    pub(super) fn address_sum(&self, function: &Function, address: &[Operand], bytes: u16) -> Sum {
        // RIP only says how a symbol is reached, unless the symbol's own flag says that it is relative.
        let is_plain_symbol = matches!(address[3], Operand::Symbol(_, text) if !function[text].contains("pcrel") && !function[text].contains("gottpoff"));
        let is_there = |operand: Operand| {
            operand.reg().is_none_or(|operand| operand.reg != Reg::NONE && !(operand.reg == RIP && is_plain_symbol))
        };
        let mut sum = Sum::new(bytes).plus(address[3]);
        if is_there(address[0]) {
            sum = sum.plus(address[0]);
        }
        if is_there(address[2]) && !self.has_vector_index(function, address) {
            sum = sum.plus_times(address[2], address[1].imm().unwrap_or(1));
        }
        sum
    }

    fn has_vector_index(&self, function: &Function, address: &[Operand]) -> bool {
        self.register_bytes(function, address[2]) > Some(8)
    }

    pub(super) fn address(&self, function: &Function, address: &[Operand], meaning: &mut Meaning) -> Cell {
        let word = self.word();
        let is_narrow = [0, 2].into_iter().any(|index| self.register_bytes(function, address[index]) == Some(4));
        let mut cell = meaning.sum(self.address_sum(function, address, if is_narrow { 4 } else { word }));
        if cell.bytes() < word {
            cell = meaning.extended(cell, word, false);
        }
        if let Some(segment) = address[4].phys() {
            let base = meaning.symbol(self.machine.reg_name(segment).into(), word);
            cell = meaning.sum(Sum::new(word).plus(cell).plus(base));
        }
        cell
    }

    /// The register forms of a memory form; the one that has the most memory forms is last.
    fn unfoldings(&self, opcode: Opcode) -> &'static [Fold] {
        static TABLE: OnceLock<FxHashMap<Opcode, Vec<Fold>>> = OnceLock::new();
        let build = || {
            let mut folds: Vec<Fold> = self.machine.folds_from(Opcode(0)).collect();
            folds.sort_by_cached_key(|fold| self.folds(fold.register_form).count());
            let mut table = FxHashMap::<Opcode, Vec<Fold>>::default();
            for fold in folds {
                table.entry(fold.memory_form).or_default().push(fold);
            }
            table
        };
        TABLE.get_or_init(build).get(&opcode).map_or(&[], Vec::as_slice)
    }

    fn folds(&self, opcode: Opcode) -> impl Iterator<Item = Fold> {
        self.machine.folds_from(opcode).take_while(move |fold| fold.register_form == opcode)
    }

    fn folded_bytes(&self, fold: Fold) -> Option<u16> {
        Some(self.machine.class_bits(self.machine.desc(fold.register_form).class(fold.operand)?) as u16 / 8)
    }

    /// Forms that fold to the same instruction, with operands of the same width, are the same work.
    pub(super) fn usual_form(&self, opcode: Opcode) -> Opcode {
        if KIND.get(self.machine, opcode) != Kind::Other {
            return opcode;
        }
        let Some(own) = self.folds(opcode).last() else { return opcode };
        let is_alike =
            |fold: &&Fold| fold.operand == own.operand && self.folded_bytes(**fold) == self.folded_bytes(own);
        self.unfoldings(own.memory_form).iter().rfind(is_alike).map_or(opcode, |fold| fold.register_form)
    }

    /// The register form whose operand is as wide as the access. Some memory forms read less than their register forms
    /// hold; they stay as they are, unless the memory is a spill slot, which holds the whole register.
    fn unfolding(&self, function: &Function, instr: InstrRef, start: usize) -> Option<Fold> {
        let folds = || self.unfoldings(instr.opcode).iter().copied().filter(|fold| fold.operand == start);
        let Some(access) = instr.memory.first() else { return folds().min_by_key(|&fold| self.folded_bytes(fold)) };
        let as_wide = folds().rfind(|&fold| self.folded_bytes(fold).map(u64::from) == access.bytes());
        if as_wide.is_none() && self.is_spill(function, instr) { folds().next_back() } else { as_wide }
    }

    /// Loads `to`, unless the memory is a constant that a register can be filled with.
    fn load(&self, function: &Function, address: &[Operand], to: Cell, access: Access, meaning: &mut Meaning) {
        let is_absent =
            |operand: Operand| operand.reg().is_some_and(|operand| operand.reg == Reg::NONE || operand.reg == RIP);
        let is_direct = [0, 2, 4].into_iter().all(|index| is_absent(address[index]));
        match filling(function, address[3], access.bytes) {
            Some((number, alignment)) if is_direct && alignment >= access.alignment.into() => {
                meaning.push(Act::Move(to, Cell::from(number).low(access.bytes)));
            }
            _ => meaning.push(Act::Load(to, access)),
        }
    }

    /// Returns whether `work` is a plain load or store, at `address`, which `operands` make up.
    fn transfer(
        &self,
        function: &Function,
        operands: &[Operand],
        address: Cell,
        work: &Computation,
        meaning: &mut Meaning,
    ) -> bool {
        let access = |bytes, alignment| Access { alignment, ..Access::new(address, bytes) };
        match (KIND.get(self.machine, work.opcode), &work.results[..], &work.arguments[..]) {
            (Kind::Transfer(bytes, alignment), &[to], _) => {
                self.load(function, operands, to, access(bytes, alignment), meaning);
            }
            (Kind::Transfer(bytes, alignment), _, &[from]) => meaning.push(Act::Store(from, access(bytes, alignment))),
            (Kind::Converting { bytes, rotation }, &[to], _) => {
                let from = meaning.temporary(bytes);
                self.load(function, operands, from, access(bytes, 1), meaning);
                meaning.push(Act::Rotate { to, from, bytes: bytes - rotation });
            }
            (Kind::Converting { bytes, rotation }, _, &[from]) => {
                let to = meaning.temporary(bytes);
                meaning.push(Act::Rotate { to, from: from.low(bytes), bytes: rotation });
                meaning.push(Act::Store(to, access(bytes, 1)));
            }
            _ => return false,
        }
        true
    }

    pub(super) fn memory_form(&self, function: &Function, instr: InstrRef, start: usize, meaning: &mut Meaning) {
        let operands = &instr.operands[start..start + ADDRESS_OPERANDS];
        let address = self.address(function, operands, meaning);
        let mut work = self.computation(function, instr);
        let position = start - work.results.len().min(start);
        let removed: Vec<Cell> = work.arguments.drain(position..position + ADDRESS_OPERANDS).collect();
        let may_raise = self.machine.desc(instr.opcode).is(Property::MayRaiseFpException)
            && !instr.flags.contains(InstFlags::NO_FP_EXCEPT);
        if (!may_raise || self.is_spill(function, instr)) && self.transfer(function, operands, address, &work, meaning)
        {
            return;
        }
        if let Kind::JoinLows(bytes, alignment) = KIND.get(self.machine, instr.opcode) {
            work.arguments.push(meaning.load(Access { alignment, ..Access::new(address, bytes) }));
            return work::describe(self.machine, instr, work, meaning);
        }
        let unfolded = self.unfolding(function, instr, start).and_then(|fold| Some((fold, self.folded_bytes(fold)?)));
        let Some((fold, bytes)) = unfolded else {
            if self.has_vector_index(function, operands) {
                work.arguments.extend([address, removed[1], removed[2]]);
            } else {
                work.address = Some(address);
            }
            return meaning.compute(work);
        };
        let desc = self.machine.desc(fold.register_form);
        let access = Access { alignment: fold.alignment.clamp(1, 64) as u16, ..Access::new(address, bytes) };
        let stores = start < desc.def_count();
        let value = meaning.temporary(bytes);
        if !stores || (start..desc.operand_count()).any(|index| desc.tied_def(index) == Some(start)) {
            self.load(function, operands, value, access, meaning);
            work.arguments.insert(position, value);
        }
        if stores {
            work.results.insert(start.min(work.results.len()), value);
        }
        work.opcode = self.usual_form(fold.register_form);
        work::describe(self.machine, instr, work, meaning);
        if stores {
            meaning.push(Act::Store(value, access));
        }
    }

    fn is_spill(&self, function: &Function, instr: InstrRef) -> bool {
        instr
            .memory
            .iter()
            .any(|access| matches!(access.base, MemBase::Slot(slot) if function[slot].kind == ObjectKind::Spill))
    }
}
