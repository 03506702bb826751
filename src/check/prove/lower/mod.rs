//! Lowers instructions to steps. Whatever form an instruction takes, its address becomes a sum, its
//! spill slot a location, and its folded load a step of its own.

mod memory;
mod moves;
mod operations;
mod stack;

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
    instr: InstrRef<'v>,
    opcode: Opcode,
    replaced: SmallVec<[(usize, Location); 2]>,
    /// The operands of each address, for which the first of them stands.
    addresses: SmallVec<[Range<usize>; 1]>,
}

impl<'v> View<'v> {
    fn plain(instr: InstrRef<'v>) -> Self {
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
    claims: &'a FxHashMap<Inst, &'static str>,
    masks: Vec<Mask>,
    inst: Inst,
}

pub fn lower<'f>(
    function: &'f Function,
    backend: &dyn Backend,
    side: usize,
    frame: Option<&FrameFacts>,
    claims: &FxHashMap<Inst, &'static str>,
    keys: &mut Keys,
) -> Program<'f> {
    let program = Program {
        function,
        steps: Vec::with_capacity(function.inst_count() * 3 / 2),
        writes: Default::default(),
        calls: Vec::new(),
        spans: Default::default(),
        side_effects: Vec::new(),
        side_effect_spans: Default::default(),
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
        claims,
        masks: Vec::new(),
        inst: Inst::from_u32(0),
    };
    if let Some(frame) = frame {
        let (origin, constant) =
            if side == BEFORE { frame.bottom } else { (Origin::Caller, -(backend.return_address_size() as i64)) };
        lowerer.program.initial_stack = Some((lowerer.stack()[0], lowerer.fixed_sum(origin, constant)));
    }
    let first = function.all_insts().next();
    for block in function.blocks() {
        let start = lowerer.position();
        let first_side_effect = lowerer.program.side_effects.len() as u32;
        if let Some(first) = first.filter(|&first| side == BEFORE && function.block_of(first) == block) {
            lowerer.presume_frame_pointer(first);
        }
        for inst in function.insts(block) {
            lowerer.instruction(inst);
        }
        lowerer.program.spans[block] = start..lowerer.position();
        lowerer.program.side_effect_spans[block] = first_side_effect..lowerer.program.side_effects.len() as u32;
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
        let step = self.position() - 1;
        let mut offset = 0;
        for chunk in location.iter().filter(|chunk| !self.program.zeros.contains(&chunk.root)) {
            self.program
                .writes
                .push(chunk.root, Write { step, start: chunk.start, end: chunk.end(), source: source(offset) });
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
        let object = &self.function[slot];
        let fixed_before = self.function.frame.fixed_slots.partition_point(|&fixed| fixed < slot);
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
                return self.in_temporary(Work::from(sum.clone()), sum.bytes);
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

    fn instruction(&mut self, inst: Inst) {
        let instr = self.function.instr(inst);
        self.inst = inst;
        if let Some(marker) = self.backend.call_frame_marker(instr) {
            return self.frame.into_iter().for_each(|frame| self.move_stack(frame.stack_change(marker)));
        } else if let Some(&complaint) = self.claims.get(&inst) {
            let [expected, found] = [0, 1].map(|index| self.register(*instr.reg_at(index)));
            let step = self.push(Work::Move);
            return self.program.demands.push((step, Demand::Equals(found, expected), complaint));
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

    fn with_asm_addresses<'v>(&mut self, instr: InstrRef<'v>) -> View<'v> {
        let mut view = View::plain(instr);
        for group in instr.asm_groups().filter(|group| group.kind() == Some(AsmKind::Memory)) {
            if let Some(linear) = self.backend.asm_address(instr, group.operands()) {
                let sum = self.sum(&View::plain(instr), &linear);
                view.replaced.push((group.operands().start, self.in_temporary(Work::from(sum), linear.bytes)));
                view.addresses.push(group.operands());
            }
        }
        view
    }
}
