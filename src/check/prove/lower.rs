//! Lowers instructions to steps. Whatever form an instruction takes, its address becomes a sum, its
//! spill slot a location, and its folded load a step of its own.

use super::BEFORE;
use super::frames::FrameFacts;
use super::steps::*;
use super::storage::{Chunk, Location, Root, Storage, slice, width};
use crate::machine::{Opcode, Property, SubReg};
use crate::mir::*;
use crate::target::{Addressing, Backend, Branch, Extension, Linear, Role};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use std::ops::Range;

/// Numbers for operations, shared by both versions: an opcode with its constant operands.
#[derive(Default)]
pub struct Keys {
    operations: FxHashMap<SmallVec<[i64; 6]>, u32>,
    texts: FxHashMap<String, i64>,
}

impl Keys {
    fn operation(&mut self, words: SmallVec<[i64; 6]>) -> u32 {
        let next = self.operations.len() as u32;
        *self.operations.entry(words).or_insert(next)
    }

    fn text(&mut self, text: &str) -> i64 {
        let next = self.texts.len() as i64;
        self.texts.get(text).copied().unwrap_or_else(|| *self.texts.entry(text.to_owned()).or_insert(next))
    }
}

/// Stands in a key for an opcode.
const PLAIN_LOAD: i64 = -1;
const ADDRESS: i64 = -2;

/// An instruction, some of whose operands stand for other locations.
struct View<'v> {
    instr: &'v Instr,
    opcode: Opcode,
    replaced: SmallVec<[(usize, Location); 2]>,
    /// The operands of each address, for which the first of them stands.
    addresses: SmallVec<[Range<usize>; 1]>,
}

impl<'v> View<'v> {
    fn plain(instr: &'v Instr) -> Self {
        View { instr, opcode: instr.opcode, replaced: SmallVec::new(), addresses: SmallVec::new() }
    }

    fn address_around(&self, index: usize) -> Option<&Range<usize>> {
        self.addresses.iter().find(|operands| operands.contains(&index))
    }
}

struct Lowerer<'a, 'f> {
    program: Program<'f>,
    function: &'f Function,
    backend: &'a dyn Backend,
    storage: Storage<'a>,
    keys: &'a mut Keys,
    side: usize,
    frame: Option<&'a FrameFacts>,
    masks: Vec<Mask>,
    inst: Inst,
}

pub fn lower<'f>(
    function: &'f Function,
    backend: &dyn Backend,
    side: usize,
    frame: Option<&FrameFacts>,
    keys: &mut Keys,
) -> Program<'f> {
    let (steps, writes) = (
        Vec::with_capacity(function.inst_count() * 3 / 2),
        FxHashMap::with_capacity_and_hasher(function.vregs.len(), Default::default()),
    );
    let program = Program {
        function,
        steps,
        writes,
        calls: Vec::new(),
        spans: Default::default(),
        anchors: Vec::new(),
        demands: Vec::new(),
        initial_stack: None,
        zeros: Vec::new(),
    };
    let mut lowerer = Lowerer {
        program,
        function,
        backend,
        storage: Storage::new(backend),
        keys,
        side,
        frame,
        masks: Vec::new(),
        inst: Inst::from_u32(0),
    };
    if let Some(frame) = frame {
        let (origin, constant) =
            if side == BEFORE { frame.bottom } else { (Origin::Caller, -(backend.return_address_size() as i64)) };
        lowerer.program.initial_stack = Some((lowerer.stack()[0], lowerer.fixed_sum(origin, constant)));
    }
    for block in function.blocks() {
        let start = lowerer.position();
        function.insts(block).for_each(|inst| lowerer.instruction(inst));
        lowerer.program.spans[block] = start..lowerer.position();
    }
    lowerer.program
}

impl Lowerer<'_, '_> {
    fn position(&self) -> u32 {
        self.program.steps.len() as u32
    }

    fn push(&mut self, work: Work) -> u32 {
        self.program.steps.push(Step { inst: self.inst, work });
        self.position() - 1
    }

    /// Records that the latest step writes `location`; `source` gives the source of the bytes from an offset on.
    fn write(&mut self, location: &[Chunk], source: impl Fn(u16) -> Source) {
        let (step, mut offset) = (self.position() - 1, 0);
        for chunk in location.iter().filter(|chunk| !self.program.zeros.contains(&chunk.root)) {
            self.program.writes.entry(chunk.root).or_default().push(Write {
                step,
                start: chunk.start,
                end: chunk.end(),
                source: source(offset),
            });
            offset += chunk.len;
        }
    }

    fn write_copy(&mut self, to: &[Chunk], from: &[Chunk]) {
        let mut offset = 0;
        for chunk in from {
            self.write(&slice(to, offset, chunk.len), |skipped| Source::Copy(chunk.root, chunk.start + skipped));
            offset += chunk.len;
        }
        self.write(&slice(to, offset, u16::MAX), |_| Source::Undefined);
    }

    fn in_temporary(&mut self, work: Work, len: u16) -> Location {
        let location = smallvec![Chunk { root: Root::Temporary(self.push(work)), start: 0, len }];
        self.write(&location, |offset| Source::Result(0, offset));
        location
    }

    fn stack(&mut self) -> Location {
        self.storage.physical(self.backend.frame_registers().stack)
    }

    fn fixed_sum(&self, origin: Origin, constant: i64) -> Sum {
        Sum { origin: Some(origin), terms: SmallVec::new(), constant, bytes: self.backend.pointer_bits(0) as u16 / 8 }
    }

    fn slot_address(&self, slot: Slot) -> (Origin, i64) {
        let (object, fixed_before) =
            (&self.function[slot], self.function.frame.fixed_slots.partition_point(|&fixed| fixed < slot));
        let ordinal = slot.as_u32() - fixed_before as u32;
        match self.frame {
            _ if object.is_fixed => (Origin::Caller, object.offset),
            Some(frame) => frame.objects[ordinal as usize],
            None => (Origin::Object(ordinal), 0),
        }
    }

    fn register(&mut self, operand: RegOperand) -> Location {
        let location = self.storage.of(self.function, operand);
        if operand.reg.phys().is_some_and(|reg| self.function.machine.is_constant(reg))
            && !self.program.zeros.contains(&location[0].root)
        {
            self.program.zeros.push(location[0].root);
        }
        if operand.is_use() && operand.is_undef() { Location::new() } else { location }
    }

    /// As many bytes as the instruction takes.
    fn operand(&mut self, view: &View, index: usize) -> Location {
        let location = match (view.replaced.iter().find(|(replaced, _)| *replaced == index), view.instr.operands[index])
        {
            (Some((_, location)), _) => location.clone(),
            (None, Operand::Reg(operand)) => self.register(operand),
            (None, Operand::Frame(slot)) => {
                let (origin, offset) = self.slot_address(slot);
                let sum = self.fixed_sum(origin, offset);
                return self.in_temporary(Work::Sum(sum.clone()), sum.bytes);
            }
            _ => return Location::new(),
        };
        let class = self.function.operand_class(view.instr, index).filter(|_| view.address_around(index).is_none());
        class.map_or(location.clone(), |class| slice(&location, 0, self.storage.class_bytes(class)))
    }

    fn sum(&mut self, view: &View, linear: &Linear) -> Sum {
        let mut sum = Sum { origin: None, terms: SmallVec::new(), constant: linear.constant, bytes: linear.bytes };
        for term in &linear.terms {
            let bytes = if term.extension == Extension::None { linear.bytes } else { 4 };
            sum.terms.push((slice(&self.operand(view, term.operand), 0, bytes), term.factor, term.extension));
        }
        sum
    }

    fn move_stack(&mut self, amount: i64) {
        let stack = self.stack();
        self.push(Work::Sum(Sum {
            origin: None,
            terms: smallvec![(stack.clone(), 1, Extension::None)],
            constant: amount,
            bytes: width(&stack),
        }));
        self.write(&stack, |offset| Source::Result(0, offset));
    }

    fn instruction(&mut self, inst: Inst) {
        let instr = &self.function[inst];
        self.inst = inst;
        if let Some(marker) = self.backend.call_frame_marker(instr) {
            return self.frame.into_iter().for_each(|frame| self.move_stack(frame.stack_change(marker)));
        }
        let is_silent = matches!(
            instr.opcode,
            Opcode::CFI_INSTRUCTION | Opcode::LIFETIME_START | Opcode::LIFETIME_END | Opcode::FAKE_USE
        );
        if is_silent
            || instr.is_debug()
            || self.backend.branch(instr) == Some(Branch::Jump)
            || self.is_frame_code() && instr.explicit_count() == 0
            || self.moves(instr)
        {
            return;
        }
        if self.function.is(inst, Property::Return) && self.side != BEFORE {
            self.demand_restored();
        }
        match self.backend.addressing(instr) {
            Some(addressing) => self.access(instr, addressing),
            None => {
                let view = self.with_asm_addresses(instr);
                self.compute(&view);
            }
        }
    }

    fn with_asm_addresses<'v>(&mut self, instr: &'v Instr) -> View<'v> {
        let mut view = View::plain(instr);
        for group in instr.asm_groups().filter(|group| group.kind() == Some(AsmKind::Memory)) {
            if let Some(linear) = self.backend.asm_address(instr, group.operands()) {
                let sum = self.sum(&View::plain(instr), &linear);
                view.replaced.push((group.operands().start, self.in_temporary(Work::Sum(sum), linear.bytes)));
                view.addresses.push(group.operands());
            }
        }
        view
    }

    /// Prologue or epilogue code that the first version does not have.
    fn is_frame_code(&self) -> bool {
        self.frame.is_some()
            && self.side != BEFORE
            && self.function[self.inst].flags.intersects(InstFlags::FRAME_SETUP | InstFlags::FRAME_DESTROY)
    }

    fn demand_restored(&mut self) {
        let Some((frame, (stack, initial))) = self.frame.zip(self.program.initial_stack.clone()) else { return };
        let expected = self.push(Work::Sum(initial));
        self.program.demands.push((
            expected,
            Demand::Holds(smallvec![stack], expected),
            "SP is not back where it was on entry",
        ));
        for &reg in &frame.callee_saved {
            let location = self.storage.physical(reg);
            self.program.demands.push((
                expected,
                Demand::Unchanged(location),
                "a callee-saved register or the return address has not come back",
            ));
        }
    }

    /// Lowers the instructions that only move bytes about, and returns whether `instr` is one.
    fn moves(&mut self, instr: &Instr) -> bool {
        let part = |index: usize| SubReg(instr.imm_at(index).unwrap_or(0) as u16);
        let pieces: SmallVec<[(SubReg, RegOperand); 2]> = match instr.opcode {
            Opcode::IMPLICIT_DEF | Opcode::INIT_UNDEF => smallvec![],
            Opcode::KILL if instr.operands.first().and_then(Operand::reg).is_none_or(RegOperand::is_use) => {
                return true;
            }
            Opcode::COPY | Opcode::KILL => instr.uses().take(1).map(|&source| (SubReg::WHOLE, source)).collect(),
            Opcode::SUBREG_TO_REG => smallvec![(part(3), *instr.reg_at(2))],
            Opcode::INSERT_SUBREG => smallvec![(SubReg::WHOLE, *instr.reg_at(1)), (part(3), *instr.reg_at(2))],
            Opcode::EXTRACT_SUBREG => smallvec![(SubReg::WHOLE, self.part_of(*instr.reg_at(1), part(2)))],
            Opcode::REG_SEQUENCE => {
                (1..instr.explicit_count()).step_by(2).map(|index| (part(index + 1), *instr.reg_at(index))).collect()
            }
            Opcode::PHI => {
                let inputs =
                    instr.phi_inputs().map(|(index, pred)| (pred, self.register(*instr.reg_at(index)))).collect();
                self.push(Work::Phi(inputs));
                let result = self.register(*instr.reg_at(0));
                self.write(&result, |offset| Source::Result(0, offset));
                return true;
            }
            _ => return false,
        };
        self.push(Work::Move);
        self.undefine_rest(instr);
        if pieces.first().is_none_or(|(sub, _)| !sub.is_whole()) {
            let whole = self.register(*instr.reg_at(0));
            self.write(&whole, |_| Source::Undefined);
        }
        for (sub, source) in pieces {
            let (to, from) = (self.register(self.part_of(*instr.reg_at(0), sub)), self.register(source));
            self.write_copy(&to, &from);
        }
        true
    }

    fn part_of(&self, operand: RegOperand, sub: SubReg) -> RegOperand {
        let machine = self.function.machine;
        match operand.reg.phys() {
            Some(whole) => RegOperand { reg: machine.sub_register(whole, sub).unwrap_or(whole).into(), ..operand },
            None => operand.part(machine.compose(operand.sub, sub).unwrap_or(sub)),
        }
    }

    /// Whether an implicit operand only tells liveness about the register around an explicit one.
    fn is_padding(&self, instr: &Instr, operand: &RegOperand) -> bool {
        let desc = self.function.machine.desc(instr.opcode);
        let own = if operand.is_def() { desc.implicit_defs() } else { desc.implicit_uses() };
        let takes_any = instr.is_inline_asm() || desc.is(Property::Call) || desc.is(Property::Return);
        let machine = self.function.machine;
        let surrounds_result = || {
            instr
                .defs()
                .filter(|def| !def.is_implicit())
                .filter_map(|def| def.reg.phys().zip(operand.reg.phys()))
                .any(|(def, reg)| machine.overlap(def, reg))
        };
        operand.is_implicit()
            && (!takes_any || operand.is_def() && surrounds_result())
            && !own.iter().any(|&reg| operand.reg == reg)
    }

    /// A narrow result, or a partial definition that keeps nothing, leaves the rest of its register undefined.
    fn undefine_rest(&mut self, instr: &Instr) {
        for (index, def) in instr.indexed_regs().filter(|(_, operand)| operand.is_def()) {
            let class = self.function.operand_class(instr, index);
            if let Some(bytes) = class.map(|class| self.storage.class_bytes(class)) {
                let unwritten = slice(&self.register(*def), bytes, u16::MAX);
                self.write(&unwritten, |_| Source::Undefined);
            }
            let is_kept = || instr.uses().any(|used| used.is_implicit() && used.reg == def.reg && used.reads());
            if def.is_undef() && !def.sub.is_whole()
                || self.is_padding(instr, def)
                    && !is_kept()
                    && !instr.defs().any(|other| !other.is_implicit() && other.reg == def.reg)
            {
                let whole = self.register(def.part(SubReg::WHOLE));
                self.write(&whole, |_| Source::Undefined);
            }
        }
    }

    /// The spill slot and offset that the `position`th part of an access goes to.
    fn spill_slot(&self, instr: &Instr, addressing: &Addressing, position: usize) -> Option<(Slot, i64)> {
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
            self.function
                .frame
                .callee_saves()
                .find(|(_, save)| self.is_frame_code() && instr.operands[0].phys() == Some(save.reg))
                .map(|(slot, _)| (slot, 0))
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
            let actual = self.in_temporary(Work::Sum(actual), address.bytes);
            let expected = self.push(Work::Sum(self.fixed_sum(origin, base + offset - i64::from(skipped))));
            self.program.demands.push((
                expected,
                Demand::Holds(actual, expected),
                "the address is not that of the stack slot",
            ));
        }
        let room = self.function[slot].size.saturating_sub(offset as u64).min(len.into()) as u16;
        smallvec![Chunk { root: Root::Slot(slot), start: offset as u16, len: room }]
    }

    fn access(&mut self, instr: &Instr, addressing: Addressing) {
        let (plain, spill) = (View::plain(instr), self.spill_slot(instr, &addressing, 0));
        let is_pure_load = !self.function.has_effects(self.inst) && self.function.is(self.inst, Property::MayLoad);
        match (&addressing.role, spill) {
            (Role::Transfer(values, bytes), Some(_)) => self.transfer(&plain, &addressing, values, *bytes),
            // A stack probe.
            _ if self.is_frame_code() => {}
            (Role::Folded(unfolded, operands), Some(place)) => {
                let bytes = self
                    .function
                    .operand_class(unfolded, operands[0])
                    .map_or(0, |class| self.storage.class_bytes(class));
                let location = self.slot_bytes(&plain, &addressing, place, 0, bytes);
                self.compute(&View {
                    replaced: operands.iter().map(|&index| (index, location.clone())).collect(),
                    ..View::plain(unfolded)
                });
            }
            (Role::Transfer(values, bytes), None)
                if is_pure_load && values.len() == 1 && addressing.write_back == 0 =>
            {
                let (loaded, result) = (self.load(&plain, &addressing, *bytes), self.operand(&plain, values[0]));
                self.push(Work::Move);
                self.undefine_rest(instr);
                self.write_copy(&result, &loaded);
            }
            (Role::Folded(unfolded, operands), None)
                if operands.len() == 1 && self.loads_whole_operand(unfolded, operands[0]) =>
            {
                let loaded = self.load(&plain, &addressing, instr.memory[0].bytes().unwrap_or(0) as u16);
                self.compute(&View { replaced: smallvec![(operands[0], loaded)], ..View::plain(unfolded) });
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

    fn loads_whole_operand(&self, unfolded: &Instr, operand: usize) -> bool {
        let bytes =
            self.function.operand_class(unfolded, operand).map(|class| u64::from(self.storage.class_bytes(class)));
        matches!(self.function[self.inst].memory[..], [access] if access.bytes() == bytes && !access.is_ordered() && !access.flags.contains(MemFlags::STORE))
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
        moves.iter().for_each(|(to, from)| self.write_copy(to, from));
        if addressing.write_back != 0 {
            self.move_stack(addressing.write_back);
        }
    }

    fn address(&mut self, view: &View, addressing: &Addressing) -> Location {
        let work = match &addressing.address {
            Some(linear) => Work::Sum(self.sum(view, linear)),
            None => {
                let (key, inputs) = self.key_and_inputs(view, ADDRESS, addressing.operands.clone());
                Work::Operation(Operation {
                    key,
                    variants: Vec::new(),
                    inputs: inputs.into_iter().map(|index| self.operand(view, index)).collect(),
                    is_anchor: false,
                })
            }
        };
        self.in_temporary(work, self.backend.pointer_bits(0) as u16 / 8)
    }

    fn memory_input(&self) -> Option<Location> {
        (!self.function.is_invariant_load(self.inst)).then(|| smallvec![Chunk::MEMORY])
    }

    fn load(&mut self, view: &View, addressing: &Addressing, bytes: u16) -> Location {
        let inputs = [self.address(view, addressing)].into_iter().chain(self.memory_input()).collect();
        let key = self.keys.operation(smallvec![PLAIN_LOAD, bytes.into()]);
        self.in_temporary(Work::Operation(Operation { key, variants: Vec::new(), inputs, is_anchor: false }), bytes)
    }

    /// The key of the given operands under `head`, and the positions of those that are inputs.
    fn key_and_inputs(&mut self, view: &View, head: i64, operands: Range<usize>) -> (u32, SmallVec<[usize; 4]>) {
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
                Operand::Symbol(SymbolKind::Label | SymbolKind::Metadata, _) => {}
                Operand::Symbol(_, text) => words.extend([3, self.keys.text(&function[text])]),
            }
        }
        (self.keys.operation(words), inputs)
    }

    /// Every form that exchanging operands can give, each with the order of the original's `inputs`.
    fn variants(&mut self, view: &View, inputs: &[usize]) -> Vec<Variant> {
        if (1..3).all(|index| self.backend.commuted(view.instr, index).is_empty()) || !view.addresses.is_empty() {
            return Vec::new();
        }
        let mut forms = vec![(view.instr.clone(), (0..inputs.len() as u8).collect::<SmallVec<[u8; 4]>>())];
        let mut done = 0;
        while let Some((form, order)) = forms.get(done).cloned() {
            for (first, &index) in inputs.iter().enumerate() {
                for (other, commuted) in self.backend.commuted(&form, index) {
                    let mut order = order.clone();
                    inputs
                        .iter()
                        .position(|&input| input == other)
                        .into_iter()
                        .for_each(|second| order.swap(first, second));
                    if !forms.iter().any(|(_, known)| *known == order) {
                        forms.push((commuted, order));
                    }
                }
            }
            done += 1;
        }
        let everywhere: SmallVec<_> = inputs.iter().map(|&index| (index, Location::new())).collect();
        let variant = |(form, order): (Instr, _)| {
            let view = View { replaced: everywhere.clone(), ..View::plain(&form) };
            Variant {
                key: self.key_and_inputs(&view, self.backend.canonical(form.opcode).0.into(), 0..form.operands.len()).0,
                order,
            }
        };
        forms.into_iter().map(variant).collect()
    }

    /// A two-way branch is written so that it goes to its block's first successor.
    fn normal_form(&self, instr: &Instr) -> Option<Instr> {
        let block = self.function.block_of(self.inst);
        let is_conditional = |inst: Inst| self.backend.branch(&self.function[inst]) == Some(Branch::Conditional);
        let [first, second] = self.function[block].successors[..] else { return self.backend.plainer(instr) };
        if !is_conditional(self.inst)
            || instr.blocks().next() != Some(second.to)
            || self.function.terminators(block).filter(|&inst| is_conditional(inst)).count() > 1
        {
            return self.backend.plainer(instr);
        }
        let mut inverted = self.backend.inverted(instr)?;
        inverted
            .operands
            .iter_mut()
            .filter(|operand| operand.block().is_some())
            .for_each(|operand| *operand = first.to.into());
        Some(inverted)
    }

    fn compute(&mut self, view: &View) {
        if let Some(normal) = view.addresses.is_empty().then(|| self.normal_form(view.instr)).flatten() {
            let mut replaced = view.replaced.clone();
            replaced.extend(
                view.replaced.iter().filter(|(index, _)| *index == 0).map(|(_, location)| (1, location.clone())),
            );
            return self.compute_normal(&View { replaced, ..View::plain(&normal) });
        }
        self.compute_normal(view);
    }

    fn compute_normal(&mut self, view: &View) {
        let (instr, stack) = (view.instr, self.backend.frame_registers().stack);
        let linear = view.addresses.is_empty().then(|| self.backend.linear(instr)).flatten();
        let sum = linear
            .map(|linear| self.sum(view, &linear))
            .or_else(|| (self.is_frame_code() && instr.writes(stack)).then(|| self.fixed_sum(Origin::Realigned, 0)));
        let results: SmallVec<[(usize, RegOperand); 3]> = instr
            .indexed_regs()
            .filter(|(_, def)| def.is_def() && !self.is_padding(instr, def) && !(def.is_implicit() && def.reg == stack))
            .map(|(index, def)| (index, *def))
            .collect();
        let is_all_sum = sum.is_some() && results.len() == 1;
        let summed = sum.map(|sum| {
            let bytes = sum.bytes;
            self.in_temporary(Work::Sum(sum), bytes)
        });
        let work = if is_all_sum { Work::Move } else { Work::Operation(self.operation(view)) };
        let is_anchor = matches!(&work, Work::Operation(operation) if operation.is_anchor);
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
        if is_anchor {
            self.anchor(instr, step);
        }
    }

    fn operation(&mut self, view: &View) -> Operation {
        use Property::*;
        let (function, inst, instr) = (self.function, self.inst, view.instr);
        let (key, indices) =
            self.key_and_inputs(view, self.backend.canonical(view.opcode).0.into(), 0..instr.operands.len());
        let desc = function.machine.desc(instr.opcode);
        let is_unfolded = instr.opcode != function[inst].opcode && instr.memory.is_empty();
        let acts = [MayStore, Call, Terminator, SideEffects].into_iter().any(|property| desc.is(property))
            || function.is(inst, MayRaiseFpException);
        let is_anchor = !self.is_frame_code()
            && (instr.is_inline_asm() || if is_unfolded { acts } else { function.has_effects(inst) });
        let mut inputs: SmallVec<[Location; 2]> = indices.iter().map(|&index| self.operand(view, index)).collect();
        inputs.extend(self.memory_input().filter(|_| !is_anchor && desc.is(MayLoad)));
        if self.frame.is_some() && desc.is(Call) && !desc.is(Return) {
            inputs.push(self.stack());
        }
        Operation { key, variants: self.variants(view, &indices), inputs, is_anchor }
    }

    fn anchor(&mut self, instr: &Instr, step: u32) {
        let (function, desc) = (self.function, self.function.machine.desc(instr.opcode));
        self.program.anchors.push(step);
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
                self.program.calls.push(Calls { preserved, steps: Vec::new() });
                self.masks.push(mask);
                self.masks.len() - 1
            });
            self.program.calls[kind].steps.push(step);
        }
        match self.backend.stack_growth(&function[self.inst]) {
            0 => {}
            growth => self.move_stack(-growth),
        }
    }
}
