//! The state of lowering, and how a step reads and writes cells.

use crate::check::prove::keys::{Keys, SYMBOL};
use crate::check::prove::steps::*;
use crate::check::prove::storage::{Chunk, Home, Location, Storage, UNDEFINED, Variable, ZERO, slice, width};
use crate::machine::{PReg, UnitSet};
use crate::mir::{Block, BlockFlags, Function, FunctionFlags, Inst, InstrRef, Mask, Operand, RegFlags, RegOperand};
use crate::semantics::{Abi, Cell, Meaning, Rest, Semantics};
use rustc_hash::FxHashMap;
use smallvec::smallvec;

/// How a return vouches for the registers that the caller expects back.
pub enum Returns {
    /// No frame is there to restore them.
    Unchecked,
    /// They are among its inputs.
    Reading(Vec<PReg>),
    /// They hold what they did on entry.
    Restoring(Vec<PReg>),
}

pub struct Setting<'a> {
    pub semantics: &'a dyn Semantics,
    pub abi: Option<Abi>,
    /// What calls keep, whatever their masks say.
    pub system: &'a UnitSet,
    /// The registers of which live-in lists and kill flags say nothing.
    pub untracked: UnitSet,
    /// The registers whose values on entry come from the layout of the frame.
    pub pointers: Vec<PReg>,
    pub returns: Returns,
    pub claims: FxHashMap<Inst, &'static str>,
    /// Call sequences move SP. Otherwise their markers are effects, which must match.
    pub follows_call_frames: bool,
    /// The program may look at floating-point exceptions.
    pub heeds_exceptions: bool,
    /// The system's registers that a call may change.
    pub modes: &'a [PReg],
    /// Those that the program itself sets, for other code to read.
    pub globals: &'a [PReg],
}

pub struct Lowerer<'a, 's, 'f> {
    pub program: Program<'f>,
    pub function: &'f Function,
    pub setting: &'a Setting<'a>,
    pub storage: &'a mut Storage<'s>,
    pub keys: &'a mut Keys,
    pub masks: Vec<Mask>,
    pub meaning: Meaning,
    pub inst: Inst,
    /// By the function's own flags; absent if it keeps none.
    pub live: Option<UnitSet>,
    /// The blocks whose address is taken, numbered in the order of the layout.
    pub address_taken: FxHashMap<Block, i64>,
    /// Where the inputs and writes of the next step start.
    first_input: usize,
    first_write: usize,
}

impl<'a, 's, 'f> Lowerer<'a, 's, 'f> {
    pub fn new(function: &'f Function, setting: &'a Setting, storage: &'a mut Storage<'s>, keys: &'a mut Keys) -> Self {
        let size = 2 * function.inst_count();
        let program = Program {
            function,
            runs: Vec::with_capacity(2 * function.block_count()),
            steps: Vec::with_capacity(size),
            inputs: Vec::with_capacity(size),
            chunks: Vec::with_capacity(size),
            writes: Vec::with_capacity(size),
            clobbers: Vec::new(),
            evident_tables: Vec::new(),
        };
        let address_taken =
            function.blocks().filter(|&block| function[block].flags.contains(BlockFlags::ADDRESS_TAKEN));
        Lowerer {
            address_taken: address_taken.zip(0..).collect(),
            program,
            function,
            setting,
            storage,
            keys,
            masks: Vec::new(),
            meaning: Meaning::default(),
            inst: Inst::from_u32(0),
            live: function.flags.contains(FunctionFlags::TRACKS_LIVENESS).then(|| UnitSet::new(function.machine)),
            first_input: 0,
            first_write: 0,
        }
    }

    pub fn instr(&self) -> InstrRef<'f> {
        self.function.instr(self.inst)
    }

    pub fn word(&self) -> u16 {
        self.setting.abi.map_or(4, |abi| abi.word)
    }

    /// Makes a step of the inputs and writes that have been added since the last.
    pub fn finish(&mut self, work: Work) {
        let inputs = Span::new(self.first_input, self.program.inputs.len());
        let writes = Span::new(self.first_write, self.program.writes.len());
        self.first_input = self.program.inputs.len();
        self.first_write = self.program.writes.len();
        if !matches!(work, Work::Move) || writes.start < writes.end {
            self.program.steps.push(Step { inst: self.inst, work, inputs, writes });
        }
    }

    pub fn add_input(&mut self, location: &Location, pin: PReg, factor: i64) {
        let start = self.program.chunks.len();
        self.program.chunks.extend(location.iter().map(|&(chunk, _)| chunk));
        self.program.inputs.push(Input { chunks: Span::new(start, self.program.chunks.len()), pin, factor });
    }

    pub fn is_live(&self, reg: PReg) -> bool {
        let machine = self.function.machine;
        self.live.as_ref().is_none_or(|live| live.meets(machine, reg)) || self.setting.untracked.meets(machine, reg)
    }

    /// A widened move calls its source `undef`, and names the low part that matters as an implicit operand.
    fn defined_part(&self, operand: RegOperand) -> Option<PReg> {
        if !operand.is_use() || !operand.is_undef() {
            return None;
        }
        let whole = operand.reg.phys()?;
        let semantics = self.setting.semantics;
        let machine = self.function.machine;
        let implicit = self.instr().uses().filter(|other| other.is_implicit() && !other.is_undef());
        implicit.filter_map(|other| other.reg.phys()).find(|&part| {
            let is_narrower = machine.reg_bytes(part) < machine.reg_bytes(whole);
            machine.overlap(whole, part)
                && is_narrower
                && semantics.elements(whole).len() == 1
                && semantics.element(part).start == 0
        })
    }

    pub fn read_register(&mut self, operand: RegOperand) -> Location {
        if let Some(part) = self.defined_part(operand) {
            let bytes = width(&self.storage.of(self.function, operand));
            let mut location = self.storage.of_physical(part);
            location.push((Chunk::low(UNDEFINED, bytes.saturating_sub(width(&location))), PReg::NONE));
            return location;
        }
        let mut location = self.storage.of(self.function, operand);
        // A tuple may be read while only some of it is live.
        let is_tuple = location.len() > 1 && operand.reg.phys().is_some();
        for (chunk, element) in &mut location {
            if operand.is_use() && operand.is_undef() || is_tuple && !self.is_live(*element) {
                *chunk = Chunk::low(UNDEFINED, chunk.len);
            }
        }
        location
    }

    /// Where the value of `cell` lies. A constant takes a step of its own, so no step may be under way.
    pub fn read(&mut self, cell: Cell) -> Location {
        let work = match cell {
            Cell::Temporary(number, bytes) => return smallvec![(Chunk::low(number.into(), bytes), PReg::NONE)],
            Cell::Operand(Operand::Reg(operand), Cell::WHOLE) => return self.read_register(operand),
            Cell::Operand(Operand::Reg(operand), bytes) => return slice(&self.read_register(operand), 0, bytes),
            Cell::Operand(Operand::Frame(slot), _) => Work::Object(slot),
            Cell::Operand(Operand::Imm(constant), _) => Work::Sum { constant, bytes: 8 },
            Cell::Operand(other, _) => {
                let mut words = smallvec![SYMBOL];
                self.spell(other, &mut words);
                Work::Operation(Operation::pure(self.keys.key(words), Role::Other))
            }
        };
        let bytes = if cell.bytes() == Cell::WHOLE { self.word() } else { cell.bytes() };
        let temporary = self.meaning.temporary(bytes);
        self.define(temporary, bytes, |offset| Source::Result(0, offset));
        self.finish(work);
        self.read(temporary)
    }

    pub fn write(&mut self, to: Chunk, source: Source, clears: bool) {
        if to.variable != ZERO && to.variable != UNDEFINED {
            self.storage.widen(to);
            self.program.writes.push(Write { to, source, clears });
        }
    }

    /// Where `cell` lies, as the result of an instruction. Adds the loss of the lanes that it does not keep.
    pub fn destination(&mut self, cell: Cell) -> Location {
        let operand = match cell {
            Cell::Temporary(..) => return self.read(cell),
            Cell::Operand(Operand::Reg(operand), _) => operand,
            Cell::Operand(..) => return Location::new(),
        };
        if operand.reg.is_virtual() && (operand.is_undef() || operand.sub.is_whole()) {
            let is_written_again =
                self.instr().defs().take_while(|def| **def != operand).any(|def| def.reg == operand.reg);
            if !is_written_again {
                for (chunk, _) in self.storage.of(self.function, RegOperand::write(operand.reg)) {
                    self.clear(chunk.variable, Cause::Undefined);
                }
            }
        }
        slice(&self.storage.of(self.function, operand), 0, cell.bytes())
    }

    pub fn clear(&mut self, variable: Variable, cause: Cause) {
        let width = self.storage.widths[variable as usize];
        self.write(Chunk::low(variable, width), Source::Undefined(cause), true);
    }

    /// What the instruction in hand does to the bytes above `chunk`.
    pub fn rest(&self, chunk: Chunk, element: PReg) -> Rest {
        match self.storage.home(chunk.variable) {
            Home::Temporary => Rest::Undefined,
            _ if chunk.start > 0 || element == PReg::NONE => Rest::Kept,
            _ => self.setting.semantics.rest(self.instr().opcode, element, chunk.end()),
        }
    }

    /// Writes up to `bytes` bytes of `cell` as the hardware does. `source` gives the bytes from an offset on.
    pub fn define(&mut self, cell: Cell, bytes: u16, source: impl Fn(u16) -> Source) {
        let mut offset = 0;
        for (chunk, element) in self.destination(cell.low(bytes)) {
            let rest = self.rest(chunk, element);
            self.write(chunk, source(offset), rest != Rest::Kept);
            self.zero_above(chunk, rest);
            offset += chunk.len;
        }
    }

    /// Writes `cell` as the hardware does, with what `from` holds.
    pub fn define_as(&mut self, cell: Cell, from: &Location) {
        let mut offset = 0;
        for (chunk, element) in self.destination(cell.low(width(from))) {
            let rest = self.rest(chunk, element);
            self.copy(chunk, &slice(from, offset, chunk.len), rest != Rest::Kept);
            self.zero_above(chunk, rest);
            offset += chunk.len;
        }
    }

    /// Bytes of `to` for which `from` is too short become undefined.
    pub fn copy(&mut self, to: Chunk, from: &Location, clears: bool) {
        let mut start = to.start;
        for &(source, _) in from {
            self.write(Chunk { start, len: source.len, ..to }, Source::Copy(source), clears && start == to.start);
            start += source.len;
        }
        if start < to.end() {
            let missing = Chunk { start, len: to.end() - start, ..to };
            self.write(missing, Source::Undefined(Cause::Undefined), clears && start == to.start);
        }
    }

    fn zero_above(&mut self, chunk: Chunk, rest: Rest) {
        if let Rest::Zero(end) = rest {
            let above = Chunk { start: chunk.end(), len: end - chunk.end(), ..chunk };
            self.write(above, Source::Copy(Chunk::low(ZERO, above.len)), false);
        }
    }

    /// Follows the kill and dead flags of the instruction in hand.
    pub fn update_liveness(&mut self) {
        let instr = self.instr();
        let machine = self.function.machine;
        let Some(live) = &mut self.live else { return };
        for operand in instr.regs().filter(|operand| operand.flags.intersects(RegFlags::KILL | RegFlags::DEAD)) {
            if let Some(reg) = operand.reg.phys() {
                live.subtract(machine, reg);
            }
        }
        for def in instr.defs().filter(|def| !def.is_dead()) {
            if let Some(reg) = def.reg.phys() {
                live.add(machine, reg);
            }
        }
    }
}
