//! Lowers computations to keyed operations, with the commuted forms that mean the same.

use super::*;

impl Lowerer<'_, '_> {
    /// The key of the given operands under `head`, and the positions of those that are inputs.
    pub(super) fn key_and_inputs(
        &mut self,
        view: &View,
        head: i64,
        operands: Range<usize>,
    ) -> (u32, SmallVec<[usize; 4]>) {
        let (function, mut words, mut inputs): (_, SmallVec<[i64; 6]>, _) =
            (self.function, smallvec![head], SmallVec::new());
        let stack = self.backend.frame_registers().stack;
        for index in operands.filter(|&index| view.address_around(index).is_none_or(|address| address.start == index)) {
            let is_replaced = view.replaced.iter().any(|(replaced, _)| *replaced == index);
            match view.instr.operands[index] {
                Operand::Reg(operand)
                    if operand.is_def()
                        || self.is_padding(view.instr, &operand)
                        || operand.is_implicit() && operand.reg == stack => {}
                Operand::Reg(operand) if operand.reg == Reg::NONE && !is_replaced => {
                    words.extend([0, inputs.len() as i64])
                }
                Operand::Reg(_) | Operand::Frame(_) => inputs.push(index),
                Operand::Imm(value) => words.extend([1, value]),
                Operand::Block(to) | Operand::FlaggedBlock(to, _) => words.extend([
                    2,
                    function
                        .successors(function.block_of(self.inst))
                        .position(|next| next == to)
                        .map_or(-1, |at| at as i64),
                ]),
                Operand::Mask(mask) => words.extend(function.mask(mask).0.iter().map(|&word| word as i64)),
                // Labels are renamed freely; what they stand for also flows through a register.
                Operand::Symbol(SymbolKind::Label | SymbolKind::Metadata, _) | Operand::Cfi(_) => {}
                Operand::Symbol(_, text) => words.extend([3, self.keys.text(&function[text])]),
            }
        }
        (self.keys.operation(words), inputs)
    }

    /// Every form that exchanging operands can give, each with the order of the original's `inputs`.
    fn variants(&mut self, view: &View, inputs: &[usize]) -> Vec<Variant> {
        if inputs.len() < 2 || inputs.iter().all(|&index| self.backend.commuted(view.instr, index).is_empty()) {
            return Vec::new();
        }
        let mut forms = vec![(view.instr.to_instr(), (0..inputs.len() as u8).collect::<SmallVec<[u8; 4]>>())];
        let mut done = 0;
        while let Some((form, order)) = forms.get(done).cloned() {
            for (first, &index) in inputs.iter().enumerate() {
                for (other, commuted) in self.backend.commuted(form.view(), index) {
                    let mut order = order.clone();
                    if let Some(second) = inputs.iter().position(|&input| input == other) {
                        order.swap(first, second);
                    }
                    if !forms.iter().any(|(_, known)| *known == order) {
                        forms.push((commuted, order));
                    }
                }
            }
            done += 1;
        }
        let everywhere: SmallVec<_> = inputs.iter().map(|&index| (index, Location::new())).collect();
        let variant = |(form, order): (Instr, _)| {
            let view =
                View { replaced: everywhere.clone(), addresses: view.addresses.clone(), ..View::plain(form.view()) };
            Variant {
                key: self.key_and_inputs(&view, self.backend.canonical(form.opcode).0.into(), 0..form.operands.len()).0,
                order,
            }
        };
        forms.into_iter().map(variant).collect()
    }

    /// A two-way branch is written so that it goes to its block's first successor.
    fn normal_form(&self, instr: InstrRef) -> Option<Instr> {
        let block = self.function.block_of(self.inst);
        let is_conditional = |inst: Inst| self.backend.branch(self.function.instr(inst)) == Some(Branch::Conditional);
        let [first, second] = *self.function.edges(block) else { return self.backend.plainer(instr) };
        if !is_conditional(self.inst)
            || instr.blocks().next() != Some(second.to)
            || self.function.terminators(block).filter(|&inst| is_conditional(inst)).count() > 1
        {
            return self.backend.plainer(instr);
        }
        let mut inverted = self.backend.inverted(instr)?;
        for operand in inverted.operands.iter_mut().filter(|operand| operand.block().is_some()) {
            *operand = first.to.into();
        }
        Some(inverted)
    }

    pub(super) fn compute(&mut self, view: &View) {
        if let Some(bytes) = self.backend.moved_between_banks(view.instr) {
            let [to, from] = [0, 1].map(|index| slice(&self.operand(view, index), 0, bytes));
            self.push(Work::Move);
            self.undefine_rest(view.instr);
            return self.write_copy(&to, &from);
        }
        match view.addresses.is_empty().then(|| self.normal_form(view.instr)).flatten() {
            Some(normal) => self.compute_on_first(view, normal.view()),
            None => self.compute_normal(view),
        }
        // A pass may drop such a test, so each version is given one.
        if let Some(test) = self.implied_test(view.instr) {
            self.compute_on_first(view, test.view());
        }
    }

    /// Lowers `instr`, whose first two operands lie wherever the first of `view` has been put.
    fn compute_on_first(&mut self, view: &View, instr: InstrRef) {
        let first = view.replaced.iter().filter(|(index, _)| *index == 0);
        let replaced = first.flat_map(|(_, location)| [0, 1].map(|index| (index, location.clone()))).collect();
        self.compute_normal(&View { replaced, ..View::plain(instr) });
    }

    fn implied_test(&self, instr: InstrRef) -> Option<Instr> {
        let flags = self.backend.flags_register().filter(|&flags| instr.writes(flags))?;
        let readers = self.function.flag_readers(self.inst, flags).filter(|readers| !readers.is_empty())?;
        self.backend.implied_test(instr, &readers)
    }

    fn compute_normal(&mut self, view: &View) {
        let instr = view.instr;
        let stack = self.backend.frame_registers().stack;
        let linear = view.addresses.is_empty().then(|| self.backend.linear(instr)).flatten();
        // Frame code that sets SP by other means than adding, a mask or a pair of shifts, realigns it.
        let only_adds = |linear: &Linear| linear.terms.iter().all(|term| matches!(term.factor, 1 | -1));
        let sum = if self.is_frame_code() && instr.writes(stack) && !linear.as_ref().is_some_and(only_adds) {
            Some(self.fixed_sum(Origin::Realigned, 0))
        } else {
            linear.map(|linear| self.sum(view, &linear))
        };
        let results: SmallVec<[(usize, RegOperand); 3]> = instr
            .indexed_regs()
            .filter(|(_, def)| def.is_def() && !self.is_padding(instr, def) && !self.is_passing_stack_use(def))
            .map(|(index, def)| (index, *def))
            .collect();
        let is_all_sum = sum.is_some() && results.len() == 1;
        let summed = sum.map(|sum| {
            let bytes = sum.bytes;
            self.in_temporary(Work::from(sum), bytes)
        });
        let work = if is_all_sum { Work::Move } else { Work::from(self.operation(view)) };
        let has_side_effect = matches!(&work, Work::Operation(operation) if operation.has_side_effect);
        let step = self.push(work);
        self.undefine_rest(instr);
        for (index, def) in results {
            let location = self.operand(view, index);
            match (&summed, location.first()) {
                (Some(summed), _) if index == 0 => self.write_copy(&location, summed),
                (_, Some(Chunk { root: Root::Physical(unit), start, .. })) if def.is_implicit() => {
                    self.write(&location, |offset| Source::Result(IMPLICIT | unit, start + offset))
                }
                _ => self.write(&location, |offset| Source::Result(index as u16 % IMPLICIT, offset)),
            }
        }
        if has_side_effect {
            self.add_side_effect(instr, step);
        }
    }

    pub(super) fn operation(&mut self, view: &View) -> Operation {
        use Property::*;
        let function = self.function;
        let inst = self.inst;
        let instr = view.instr;
        let (key, indices) =
            self.key_and_inputs(view, self.backend.canonical(view.opcode).0.into(), 0..instr.operands.len());
        let desc = function.machine.desc(instr.opcode);
        let is_unfolded = instr.opcode != function.instr(inst).opcode && instr.memory.is_empty();
        let acts = [MayStore, Call, Terminator, SideEffects].into_iter().any(|property| desc.is(property))
            || function.is(inst, MayRaiseFpException);
        let has_side_effect = !self.is_frame_code() && if is_unfolded { acts } else { function.has_effects(inst) };
        let loads = if instr.is_inline_asm() { function.is(inst, MayLoad) } else { desc.is(MayLoad) };
        let mut inputs: SmallVec<[Location; 2]> = indices.iter().map(|&index| self.operand(view, index)).collect();
        inputs.extend(self.memory_input().filter(|_| !has_side_effect && loads));
        if self.frame.is_some() && desc.is(Call) && !desc.is(Return) {
            inputs.push(self.stack_for_call());
        }
        Operation { key, variants: self.variants(view, &indices), inputs, has_side_effect }
    }

    fn add_side_effect(&mut self, instr: InstrRef, step: u32) {
        let function = self.function;
        let desc = self.function.machine.desc(instr.opcode);
        self.program.side_effects.push(step);
        let is_barrier = function.is_ordered_access(self.inst) && !self.backend.spares_memory(instr);
        if desc.is(Property::MayStore)
            || desc.is(Property::Call)
            || is_barrier
            || instr.is_inline_asm() && function.is(self.inst, Property::MayStore)
        {
            self.write(&[Chunk::MEMORY], |_| Source::Result(MEMORY_RESULT, 0));
        }
        for mask in instr.masks() {
            let kind = self.masks.iter().position(|&known| known == mask).unwrap_or_else(|| {
                let mut preserved = self.storage.preserved(function, mask);
                let reserved = self.backend.reserved(function);
                preserved.extend(reserved.iter().map(|unit| (Root::Physical(unit.0), u16::MAX)));
                self.program.calls.push(Calls { preserved, steps: Default::default() });
                self.masks.push(mask);
                self.masks.len() - 1
            });
            self.program.calls[kind].steps.push(step);
        }
        match self.backend.stack_growth(function.instr(self.inst)) {
            0 => {}
            growth => self.move_stack(-growth),
        }
    }
}
