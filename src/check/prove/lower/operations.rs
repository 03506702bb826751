//! Lowers a computation to a keyed operation, with its implicit operands and its effects.

use super::lowerer::{Lowerer, Returns};
use crate::check::prove::keys::{Key, Variant, Words};
use crate::check::prove::steps::*;
use crate::check::prove::storage::{Chunk, Location};
use crate::machine::{PReg, Property};
use crate::mir::{Block, BlockFlags, InstFlags, MemFlags, Operand, Reg, RegOperand, SymbolKind};
use crate::semantics::{Cell, Computation};
use smallvec::{SmallVec, smallvec};

/// What stands in a key for each kind of argument.
const INPUT: i64 = 0;
const NO_REGISTER: i64 = 1;
const NUMBER: i64 = 2;
const TEXT: i64 = 3;
const BLOCK: i64 = 4;
const MASK: i64 = 5;
const ADDRESS: i64 = 6;

/// Whether `cell` has a value that varies. All other arguments are part of the key.
fn is_input(cell: Cell) -> bool {
    match cell {
        Cell::Temporary(..) | Cell::Operand(Operand::Frame(_), _) => true,
        Cell::Operand(Operand::Reg(operand), _) => operand.reg != Reg::NONE,
        Cell::Operand(..) => false,
    }
}

impl Lowerer<'_, '_, '_> {
    /// Adds the words of an operand that is constant.
    pub fn spell(&mut self, operand: Operand, words: &mut Words) {
        let function = self.function;
        match operand {
            Operand::Reg(_) | Operand::Frame(_) => words.push(NO_REGISTER),
            Operand::Imm(value) => words.extend([NUMBER, value]),
            Operand::Block(block) | Operand::FlaggedBlock(block, _) => {
                let is_address = function[block].flags.contains(BlockFlags::ADDRESS_TAKEN) && !self.may_branch();
                words.extend([BLOCK, if is_address { self.name_of(block) } else { 0 }]);
            }
            Operand::Mask(mask) => {
                let hash = function.mask(mask).0.iter().map(|&word| word as i64);
                words.extend([MASK].into_iter().chain(hash));
            }
            // Labels are renamed freely.
            Operand::Symbol(SymbolKind::Metadata, _) | Operand::Cfi(_) => {}
            Operand::Symbol(SymbolKind::Label, _) if !function.is(self.inst, Property::Call) => {}
            Operand::Symbol(_, text) => words.extend([TEXT, self.keys.text(&function[text])]),
        }
    }

    fn may_branch(&self) -> bool {
        self.function.is(self.inst, Property::Terminator) || self.instr().is_inline_asm()
    }

    /// A number for a block whose address is taken, which is the same in both versions.
    pub fn name_of(&mut self, block: Block) -> i64 {
        let function = self.function;
        if let Some((_, rest)) = function[function[block].attributes].split_once("ir-block-address-taken") {
            return self.keys.text(rest.split(',').next().unwrap_or(rest));
        }
        -1 - self.address_taken[&block]
    }

    fn key_of(&mut self, computation: &Computation) -> Key {
        let mut words: Words = smallvec![computation.opcode.0.into()];
        if computation.address.is_some() {
            words.push(ADDRESS);
        }
        for &argument in &computation.arguments {
            match argument.operand() {
                Some(operand) if !is_input(argument) => self.spell(operand, &mut words),
                _ => words.push(INPUT),
            }
        }
        self.keys.key(words)
    }

    /// Every other form that exchanging arguments can give.
    fn variants_of(&mut self, computation: &Computation) -> Vec<Variant> {
        let mut numbered = computation.clone();
        let first = u8::from(computation.address.is_some());
        for (number, argument) in (first..=u8::MAX).zip(numbered.arguments.iter_mut().filter(|cell| is_input(**cell))) {
            *argument = Cell::Temporary(number, 0);
        }
        let order_of = |form: &Computation| -> SmallVec<[u8; 4]> {
            let number = |cell: &Cell| if let Cell::Temporary(number, _) = *cell { Some(number) } else { None };
            (0..first).chain(form.arguments.iter().filter_map(number)).collect()
        };
        let mut forms = vec![numbered];
        let mut done = 0;
        while done < forms.len() {
            for form in self.setting.semantics.commuted(&forms[done]) {
                if forms.iter().all(|known| order_of(known) != order_of(&form)) {
                    forms.push(form);
                }
            }
            done += 1;
        }
        forms[1..].iter().map(|form| Variant { key: self.key_of(form), order: order_of(form) }).collect()
    }

    /// Whether all that the instruction in hand reads never changes.
    pub fn reads_only_invariant(&self) -> bool {
        let function = self.function;
        let mut reads = self.instr().memory.iter().filter(|access| access.flags.contains(MemFlags::LOAD)).peekable();
        reads.peek().is_some()
            && reads.all(|read| {
                function.reads_invariant(read) || read.flags.contains(MemFlags::INVARIANT) && !read.is_ordered()
            })
    }

    fn classify(&mut self, computation: &Computation, key: Key) -> Operation {
        use Property::*;
        let instr = self.instr();
        let function = self.function;
        let desc = function.machine.desc(computation.opcode);
        let is = |property| if instr.is_inline_asm() { function.is(self.inst, property) } else { desc.is(property) };
        let role = match () {
            () if is(Return) => Role::Return,
            () if is(Call) => Role::Call,
            () if computation.address.is_some() => Role::Access,
            () => Role::Other,
        };
        let is_ordered = (is(MayLoad) || is(MayStore)) && function.is_ordered_access(self.inst);
        let is_fence = is(SideEffects) && !computation.spares_memory && !instr.is_inline_asm();
        let may_raise =
            self.setting.heeds_exceptions && is(MayRaiseFpException) && !instr.flags.contains(InstFlags::NO_FP_EXCEPT);
        let effect = if is_ordered || is(Call) || is(Terminator) || is(SideEffects) || instr.is_label() {
            Effect::Barrier
        } else if is(MayStore) || may_raise {
            Effect::Floating
        } else {
            Effect::None
        };
        Operation {
            effect,
            reads_memory: is(MayLoad),
            is_invariant: is(MayLoad) && self.reads_only_invariant(),
            writes_memory: is(MayStore) || is(Call) || is_ordered || is_fence,
            ..Operation::pure(key, role)
        }
    }

    /// With `decides`, the computation chooses among the ways out of its run.
    pub fn compute(&mut self, computation: &Computation, decides: bool) {
        let key = self.key_of(computation);
        if !self.keys.knows_variants(key) {
            let variants = self.variants_of(computation);
            self.keys.set_variants(key, variants);
        }
        let mut operation = self.classify(computation, key);
        if decides {
            operation.effect = Effect::Decision;
        }
        if operation.role == Role::Return {
            self.demand_restored();
        }
        let arguments = computation.address.iter().chain(&computation.arguments).filter(|cell| is_input(**cell));
        let inputs: SmallVec<[Location; 3]> = arguments.map(|&cell| self.read(cell)).collect();
        for location in &inputs {
            self.add_input(location, PReg::NONE, 1);
        }
        for (number, &cell) in (0..IMPLICIT_RESULTS).zip(&computation.results) {
            self.define(cell, cell.bytes(), |offset| Source::Result(number, offset));
        }
        if computation.takes_implicit {
            self.implicit_operands(computation.results.len() as u16, operation.role);
            operation.mask = self.mask();
        }
        self.finish(Work::Operation(operation));
        if let Some(abi) = self.setting.abi
            && operation.role == Role::Call
            && self.setting.follows_call_frames
        {
            self.update(abi.stack_pointer, Work::Popped);
        }
    }

    fn mask(&mut self) -> Option<u16> {
        let mask = self.instr().masks().next()?;
        if !self.masks.contains(&mask) {
            self.masks.push(mask);
        }
        self.masks.iter().position(|&known| known == mask).map(|position| position as u16)
    }

    fn implicit_operands(&mut self, mut next_result: u16, role: Role) {
        let instr = self.instr();
        let machine = self.function.machine;
        let stack = self.setting.abi.map(|abi| abi.stack_pointer);
        let mut pinned: SmallVec<[RegOperand; 8]> = SmallVec::new();
        for &operand in instr.regs().filter(|operand| operand.is_implicit()) {
            let physical = operand.reg.phys();
            // A definition of SP only says that the stack is used. What moves SP is lowered apart.
            let is_stack = physical.zip(stack).is_some_and(|(reg, stack)| machine.overlap(reg, stack));
            if is_stack || self.is_padding(instr, &operand) {
                continue;
            }
            match (operand.is_def(), physical) {
                (true, Some(_)) => self.implicit_result(operand),
                (true, None) => {
                    self.define(operand.into(), Cell::WHOLE, |offset| Source::Result(next_result, offset));
                    next_result = (next_result + 1) % IMPLICIT_RESULTS;
                }
                (false, Some(_)) => pinned.push(operand),
                (false, None) => {
                    let location = self.read_register(operand);
                    self.add_input(&location, PReg::NONE, 1);
                }
            }
        }
        for operand in pinned {
            let location = self.read_register(operand);
            self.add_input(&location, operand.reg.phys().unwrap_or_default(), 1);
        }
        self.unnamed_operands(role);
    }

    /// What a call, a return or inline assembly reads and writes without an operand that says so.
    fn unnamed_operands(&mut self, role: Role) {
        let mut unnamed: SmallVec<[PReg; 1]> = SmallVec::new();
        if matches!(role, Role::Call | Role::Return) {
            unnamed.extend(self.setting.abi.map(|abi| abi.stack_pointer));
        }
        if matches!(role, Role::Call | Role::Return) || self.instr().is_inline_asm() {
            unnamed.extend_from_slice(self.setting.globals);
        }
        if role == Role::Call {
            for &reg in self.setting.modes.iter().chain(self.setting.globals) {
                self.implicit_result(RegOperand::write(reg));
            }
        }
        if role == Role::Return
            && let Returns::Reading(preserved) = &self.setting.returns
        {
            unnamed.extend_from_slice(preserved);
        }
        for reg in unnamed {
            let location = self.storage.of_physical(reg);
            self.add_input(&location, reg, 1);
        }
    }

    /// Such a result is known by its register, so it is another result in any other.
    fn implicit_result(&mut self, def: RegOperand) {
        for (chunk, element) in self.storage.of(self.function, def) {
            if let Ok(number) = self.storage.physical.binary_search(&chunk.variable) {
                self.define_unpromised(chunk, element, Source::Result(IMPLICIT_RESULTS + number as u16, chunk.start));
            }
        }
    }

    /// The callee of a call, or the text of assembly, promises nothing about the bytes above a result.
    fn define_unpromised(&mut self, chunk: Chunk, element: PReg, source: Source) {
        if self.function.is(self.inst, Property::Call) || self.instr().is_inline_asm() {
            return self.write(chunk, source, false);
        }
        self.define(element.into(), chunk.len, |_| source);
    }

    fn demand_restored(&mut self) {
        let Returns::Restoring(preserved) = &self.setting.returns else { return };
        for &reg in preserved {
            let location = self.storage.of_physical(reg);
            self.add_input(&location, reg, 1);
        }
        self.finish(Work::Restored);
    }
}
