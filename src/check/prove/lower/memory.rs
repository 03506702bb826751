//! Lowers memory accesses: spill slots become locations, and other loads and stores become steps.

use super::*;
use crate::mir::MemOperand;

impl Lowerer<'_, '_> {
    /// The spill slot and offset that the `position`th part of an access goes to.
    fn spill_slot(&self, instr: InstrRef, addressing: &Addressing, position: usize) -> Option<(Slot, i64)> {
        let named = instr.operands[addressing.operands.clone()]
            .iter()
            .find_map(Operand::slot)
            .zip(addressing.address.as_ref().map(|address| address.constant));
        let described = instr
            .memory
            .iter()
            .filter_map(|access| if let MemBase::Slot(slot) = access.base { Some((slot, access.offset)) } else { None })
            .nth(position);
        let saved = || {
            let mut saves = self.is_frame_code().then(|| self.function.frame.callee_saves())?;
            saves.find(|(_, save)| instr.operands[0].phys() == Some(save.reg)).map(|(slot, _)| (slot, 0))
        };
        let is_spill = |&(slot, offset): &(Slot, i64)| {
            self.function[slot].kind == ObjectKind::Spill && (0..1 << 12).contains(&offset)
        };
        named.filter(|_| position == 0).or(described).or_else(saved).filter(is_spill)
    }

    /// `len` bytes of a slot, which framed code must reach by the right address.
    fn slot_bytes(
        &mut self,
        view: &View,
        addressing: &Addressing,
        (slot, offset): (Slot, i64),
        skipped: u16,
        len: u16,
    ) -> Location {
        if let Some(address) = addressing.address.as_ref().filter(|_| self.frame.is_some() && self.side != BEFORE) {
            let (origin, base) = self.slot_address(slot);
            let actual = self.sum(view, address);
            let actual = self.in_temporary(Work::from(actual), address.bytes);
            let expected = self.push(Work::from(self.fixed_sum(origin, base + offset - i64::from(skipped))));
            self.program.demands.push((
                expected,
                Demand::Holds(actual, expected),
                "the address is not that of the stack slot",
            ));
        }
        let room = self.function[slot].size.saturating_sub(offset as u64).min(len.into()) as u16;
        smallvec![Chunk { root: Root::Slot(slot), start: offset as u16, len: room }]
    }

    pub(super) fn access(&mut self, instr: InstrRef, addressing: Addressing) {
        let plain = View::plain(instr);
        let spill = self.spill_slot(instr, &addressing, 0);
        let is_pure_load = !self.function.has_effects(self.inst) && self.function.is(self.inst, Property::MayLoad);
        match (&addressing.role, spill) {
            // Nothing reads these saves but an unwinder.
            _ if self.is_frame_code() && self.has_own_frame() => {
                self.forget_results(instr);
                self.move_stack(addressing.write_back);
            }
            (Role::Transfer(values, bytes), Some(_)) => self.transfer(&plain, &addressing, values, *bytes),
            // A stack probe.
            _ if self.is_frame_code() => self.forget_results(instr),
            (Role::Folded(unfolded, operands), Some(place)) => {
                let bytes = self
                    .function
                    .operand_class(unfolded.view(), operands[0])
                    .map_or(0, |class| self.storage.class_bytes(class));
                let location = self.slot_bytes(&plain, &addressing, place, 0, bytes);
                self.compute(&View {
                    replaced: operands.iter().map(|&index| (index, location.clone())).collect(),
                    ..View::plain(unfolded.view())
                });
            }
            (Role::Transfer(values, bytes), None)
                if is_pure_load && values.len() == 1 && addressing.write_back == 0 =>
            {
                let loaded = self.load(&plain, &addressing, *bytes);
                let result = self.operand(&plain, values[0]);
                self.push(Work::Move);
                self.undefine_rest(instr);
                self.write_copy(&result, &loaded);
            }
            (Role::Folded(unfolded, operands), None)
                if let Some(bytes) = self.folded_load(unfolded.view(), operands) =>
            {
                let loaded = self.load(&plain, &addressing, bytes);
                self.compute(&View { replaced: smallvec![(operands[0], loaded)], ..View::plain(unfolded.view()) });
            }
            _ => {
                let address = self.address(&plain, &addressing);
                let replaced = (!addressing.operands.is_empty())
                    .then_some((addressing.operands.start, address))
                    .into_iter()
                    .collect();
                self.compute(&View {
                    instr,
                    opcode: addressing.family,
                    replaced,
                    addresses: smallvec![addressing.operands.clone()],
                });
            }
        }
    }

    /// For an access that is not followed: whatever it loads is garbage.
    fn forget_results(&mut self, instr: InstrRef) {
        let stack = self.backend.frame_registers().stack;
        self.push(Work::Move);
        for &def in instr.defs().filter(|def| def.reg != stack) {
            let location = self.register(def);
            self.write(&location, |_| Source::Undefined);
        }
    }

    /// The accesses of the instruction in hand that read. A push from memory has another, which only writes.
    fn reads(&self) -> impl Iterator<Item = &MemOperand> {
        self.function.instr(self.inst).memory.iter().filter(|access| access.flags.contains(MemFlags::LOAD))
    }

    /// The width of the one operand that is folded, if the instruction simply loads all of it.
    fn folded_load(&self, unfolded: InstrRef, operands: &[usize]) -> Option<u16> {
        let (&[operand], mut reads) = (operands, self.reads()) else { return None };
        let bytes = self.storage.class_bytes(self.function.operand_class(unfolded, operand)?);
        let read = reads.next().filter(|_| reads.next().is_none())?;
        let stores_too = self.function.is(self.inst, Property::MayStore)
            && !self.function.machine.desc(unfolded.opcode).is(Property::MayStore);
        (read.bytes() == Some(bytes.into()) && !read.is_ordered() && !stores_too).then_some(bytes)
    }

    fn transfer(&mut self, view: &View, addressing: &Addressing, values: &[usize], bytes: u16) {
        let mut moves = SmallVec::<[(Location, Location); 2]>::new();
        for (position, &value) in values.iter().enumerate() {
            let place = self.spill_slot(view.instr, addressing, position);
            let slot = place
                .map(|place| self.slot_bytes(view, addressing, place, position as u16 * bytes, bytes))
                .unwrap_or_default();
            let reg = slice(&self.operand(view, value), 0, bytes);
            moves.push(if view.instr.reg_at(value).is_def() { (reg, slot) } else { (slot, reg) });
        }
        self.push(Work::Move);
        self.undefine_rest(view.instr);
        for (to, from) in moves.iter() {
            self.write_copy(to, from);
        }
        if addressing.write_back != 0 {
            self.move_stack(addressing.write_back);
        }
    }

    fn address(&mut self, view: &View, addressing: &Addressing) -> Location {
        let work = match &addressing.address {
            Some(linear) => Work::from(self.sum(view, linear)),
            None => {
                let (key, inputs) = self.key_and_inputs(view, ADDRESS, addressing.operands.clone());
                Work::from(Operation {
                    key,
                    variants: Vec::new(),
                    inputs: inputs.into_iter().map(|index| self.operand(view, index)).collect(),
                    has_side_effect: false,
                })
            }
        };
        self.in_temporary(work, self.backend.pointer_bits(0) as u16 / 8)
    }

    pub(super) fn memory_input(&self) -> Option<Location> {
        let is_invariant =
            self.reads().next().is_some() && self.reads().all(|read| self.function.reads_invariant(read));
        (!is_invariant).then(|| smallvec![Chunk::MEMORY])
    }

    fn load(&mut self, view: &View, addressing: &Addressing, bytes: u16) -> Location {
        let inputs = [self.address(view, addressing)].into_iter().chain(self.memory_input()).collect();
        let key = self.keys.operation(smallvec![PLAIN_LOAD, bytes.into()]);
        self.in_temporary(Work::from(Operation { key, variants: Vec::new(), inputs, has_side_effect: false }), bytes)
    }
}
