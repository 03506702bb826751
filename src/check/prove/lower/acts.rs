//! Lowers the acts by which a target describes an instruction.

use super::lowerer::Lowerer;
use crate::check::prove::keys::*;
use crate::check::prove::steps::*;
use crate::check::prove::storage::{Chunk, Location, ZERO, slice, width};
use crate::machine::PReg;
use crate::mir::{InstrRef, MemOperand};
use crate::semantics::{Access, Act, Cell, Sum};
use smallvec::{SmallVec, smallvec};

/// How an instruction bears on the flow of control, as far as its acts tell.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Branching {
    Unknown,
    IfTrue,
    IfFalse,
}

impl Lowerer<'_, '_, '_> {
    /// With `decides`, the instruction chooses among the ways out of its run.
    pub fn instruction(&mut self, instr: InstrRef, decides: bool) -> Branching {
        let mut branching = Branching::Unknown;
        self.meaning.acts.clear();
        if let Some(&complaint) = self.setting.claims.get(&self.inst) {
            for &operand in instr.regs().take(2) {
                let location = self.read_register(operand);
                self.add_input(&location, PReg::NONE, 1);
            }
            self.finish(Work::Demand(complaint));
        } else if !self.common(instr) {
            self.meaning.clear();
            let word = self.setting.abi.map_or(8, |abi| abi.word);
            if super::stack_maps::describe(
                self.function,
                instr,
                word,
                !self.setting.follows_call_frames,
                &mut self.meaning,
            )
            .is_none()
            {
                self.setting.semantics.describe(self.function, instr, &mut self.meaning);
            }
            let acts = std::mem::take(&mut self.meaning.acts);
            for act in &acts {
                if let Act::Branch { is_negated, .. } = act {
                    branching = if *is_negated { Branching::IfFalse } else { Branching::IfTrue };
                }
                self.act(act, decides);
            }
            self.meaning.acts = acts;
        }
        self.padding(instr);
        self.update_liveness();
        branching
    }

    fn act(&mut self, act: &Act, decides: bool) {
        match *act {
            Act::Move(to, from) => {
                let from = self.read(from);
                self.define_as(to, &from);
                self.finish(Work::Move);
            }
            Act::Rotate { to, from, bytes } => self.rotate(to, from, bytes),
            Act::Sum(to, ref sum) => self.sum(to, sum),
            Act::Extend { to, from, bytes, is_signed } => self.extend(to, from, bytes, is_signed),
            Act::Symbol(to, ref name) => {
                let words = smallvec![SYMBOL, SYMBOL, self.keys.text(name)];
                self.unary(to, None, words, Role::Other);
            }
            Act::CallersStack(to) => {
                self.define(to, Cell::WHOLE, |offset| Source::Result(0, offset));
                self.finish(Work::Address(Address { origin: Origin::Caller, offset: 0 }));
            }
            Act::AlignDown(to, from, bits) => {
                self.unary(to, Some(from), smallvec![ALIGN_DOWN, bits.into()], Role::AlignDown(bits));
            }
            Act::ShiftRight(to, from, bits) => {
                self.unary(to, Some(from), smallvec![SHIFT_RIGHT, bits.into()], Role::ShiftRight(bits));
            }
            Act::Clobber(cell) => {
                for (chunk, _) in self.destination(cell) {
                    self.clear(chunk.variable, Cause::Undefined);
                }
                self.finish(Work::Move);
            }
            Act::Load(to, access) => self.load(to, access),
            Act::Store(from, access) => self.store(from, access),
            Act::Compute(ref computation) => self.compute(computation, decides && computation.takes_implicit),
            Act::Branch { ref condition, .. } => self.compute(condition, true),
            Act::CallFrame { opens, bytes, moved_by_others } => self.call_frame(opens, bytes, moved_by_others),
            Act::Signature { is_signing, key } => {
                let Some(link) = self.setting.abi.and_then(|abi| abi.link) else { return };
                self.update(link, Work::Signature { is_signing, key });
            }
        }
    }

    /// A step that takes `reg` and gives it a new value.
    pub fn update(&mut self, reg: PReg, work: Work) {
        let location = self.storage.of_physical(reg);
        self.add_input(&location, PReg::NONE, 1);
        self.define(reg.into(), Cell::WHOLE, |offset| Source::Result(0, offset));
        self.finish(work);
    }

    fn call_frame(&mut self, opens: bool, bytes: u32, moved_by_others: u32) {
        match self.setting.abi {
            Some(abi) if self.setting.follows_call_frames => {
                self.update(abi.stack_pointer, Work::CallFrame { opens, bytes, moved_by_others });
            }
            _ => {
                let key = self.keys.key(smallvec![CALL_FRAME, opens.into(), bytes.into(), moved_by_others.into()]);
                self.finish(Work::Operation(Operation {
                    effect: Effect::Barrier,
                    ..Operation::pure(key, Role::Other)
                }));
            }
        }
    }

    fn unary(&mut self, to: Cell, from: Option<Cell>, words: Words, role: Role) {
        if let Some(from) = from {
            let location = self.read(from);
            self.add_input(&location, PReg::NONE, 1);
        }
        self.define(to, Cell::WHOLE, |offset| Source::Result(0, offset));
        let key = self.keys.key(words);
        self.finish(Work::Operation(Operation::pure(key, role)));
    }

    fn sum(&mut self, to: Cell, sum: &Sum) {
        let mut terms: SmallVec<[(Location, i64); 2]> = SmallVec::new();
        for &(cell, factor) in &sum.terms {
            let location = self.read(cell.low(sum.bytes));
            if location.iter().any(|(chunk, _)| chunk.variable != ZERO) {
                terms.push((location, factor));
            }
        }
        if let [(location, 1)] = &terms[..]
            && sum.constant == 0
            && width(location) == sum.bytes
        {
            self.define_as(to, location);
            return self.finish(Work::Move);
        }
        for (location, factor) in &terms {
            self.add_input(location, PReg::NONE, *factor);
        }
        self.define(to, sum.bytes, |offset| Source::Result(0, offset));
        self.finish(Work::Sum { constant: sum.constant, bytes: sum.bytes });
    }

    fn rotate(&mut self, to: Cell, from: Cell, bytes: u16) {
        let from = self.read(from);
        let mut rotated = slice(&from, bytes, width(&from).saturating_sub(bytes));
        rotated.extend(slice(&from, 0, bytes));
        self.define_as(to, &rotated);
        self.finish(Work::Move);
    }

    fn extend(&mut self, to: Cell, from: Cell, bytes: u16, is_signed: bool) {
        let mut location = self.read(from);
        let added = bytes.saturating_sub(width(&location));
        if is_signed {
            let fill = self.meaning.temporary(added);
            self.add_input(&location, PReg::NONE, 1);
            self.define(fill, added, |offset| Source::Result(0, offset));
            let key = self.keys.key(smallvec![SIGN_BITS, width(&location).into()]);
            self.finish(Work::Operation(Operation::pure(key, Role::Other)));
            location.extend(self.read(fill));
        } else {
            location.push((Chunk::low(ZERO, added), PReg::NONE));
        }
        self.define_as(to, &slice(&location, 0, bytes));
        self.finish(Work::Move);
    }

    /// An access that says nothing of itself may be volatile.
    fn is_ordered(&self, access: Access) -> bool {
        let memory = self.instr().memory;
        memory.iter().any(MemOperand::is_ordered) || memory.is_empty() && !access.is_on_stack
    }

    fn load(&mut self, to: Cell, access: Access) {
        let address = self.read(access.address);
        self.add_input(&address, PReg::NONE, 1);
        self.define(to, access.bytes, |offset| Source::Result(0, offset));
        let is_ordered = self.is_ordered(access);
        // Elsewhere, a narrow load gives the low bytes of a wide one.
        let is_big_endian = self.setting.abi.is_some_and(|abi| abi.is_big_endian);
        let key = if is_big_endian { self.keys.key(smallvec![BIG_ENDIAN_LOAD, access.bytes.into()]) } else { LOAD };
        self.finish(Work::Operation(Operation {
            effect: if is_ordered { Effect::Barrier } else { Effect::None },
            reads_memory: true,
            is_invariant: self.reads_only_invariant(),
            writes_memory: is_ordered,
            alignment: access.alignment,
            is_scalable: access.is_scalable,
            ..Operation::pure(key, Role::Load(access.bytes))
        }));
    }

    fn store(&mut self, from: Cell, access: Access) {
        let address = self.read(access.address);
        let value = self.read(from.low(access.bytes));
        self.add_input(&address, PReg::NONE, 1);
        self.add_input(&value, PReg::NONE, 1);
        self.finish(Work::Operation(Operation {
            effect: if self.is_ordered(access) { Effect::Barrier } else { Effect::Floating },
            writes_memory: true,
            alignment: access.alignment,
            is_scalable: access.is_scalable,
            ..Operation::pure(STORE, Role::Store(access.bytes))
        }));
    }
}
