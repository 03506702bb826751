//! The live ranges of allocated code. A *range* is the writes and reads of a register or spill slot that reach each
//! other. Reserved registers and flags have none.

use crate::analysis::{UnionFind, live_in_units};
use crate::cost::{Classifier, access_flags};
use crate::machine::{Opcode, PReg, Property, Unit, UnitSet};
use crate::mir::{Block, Function, FunctionFlags, Inst, MemBase, MemFlags, ObjectKind, Slot};
use crate::report::rounds::rows;
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Location {
    Unit(Unit),
    Slot(Slot),
}

/// What an instruction reads or writes.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Port {
    Operand(usize),
    Slot(Slot),
}

/// Positions count half rows: row `r` starts at `2r`, and its instruction reads and writes at `2r + 1`.
#[derive(Clone, Copy)]
pub struct Stretch {
    pub location: Location,
    pub start: usize,
    pub end: usize,
    pub range: usize,
}

#[derive(Clone, Copy)]
pub struct Mention {
    pub inst: Inst,
    pub row: usize,
    pub port: Port,
    /// Absent for a slot.
    pub reg: Option<PReg>,
    pub reads: bool,
    pub writes: bool,
    pub range: usize,
}

pub struct HeldRanges {
    pub rows: Vec<(Block, Option<Inst>)>,
    pub count: usize,
    /// In the order of the code.
    pub mentions: Vec<Mention>,
    /// By location, and then by start.
    pub segments: Vec<Stretch>,
    row_of: FxHashMap<Inst, usize>,
}

/// The spill slots that `inst` touches, and how.
fn slot_accesses(function: &Function, inst: Inst) -> Vec<(Slot, MemFlags)> {
    let instr = function.instr(inst);
    let described = instr.memory.iter().filter_map(|access| match access.base {
        MemBase::Slot(slot) => Some((slot, access_flags(function, inst, access.flags))),
        _ => None,
    });
    let mut flags = MemFlags::empty();
    flags.set(MemFlags::LOAD, function.is(inst, Property::MayLoad));
    flags.set(MemFlags::STORE, function.is(inst, Property::MayStore));
    let named = instr.operands.iter().filter_map(|operand| Some((operand.slot()?, flags)));
    let mut accesses: Vec<(Slot, MemFlags)> = Vec::new();
    for (slot, flags) in described.chain(named).filter(|&(slot, _)| function[slot].kind == ObjectKind::Spill) {
        match accesses.iter_mut().find(|(known, _)| *known == slot) {
            Some((_, known)) => *known |= flags,
            None => accesses.push((slot, flags)),
        }
    }
    accesses
}

fn mentions(function: &Function, reserved: &UnitSet, rows: &[(Block, Option<Inst>)]) -> Vec<Mention> {
    let machine = function.machine;
    let mut mentions = Vec::new();
    for (row, inst) in rows.iter().enumerate().filter_map(|(row, &(_, inst))| Some((row, inst?))) {
        for (index, operand) in function.instr(inst).indexed_regs() {
            let reg = operand.reg.phys();
            if reg.is_some_and(|reg| machine.is_allocatable(reg) && !reserved.meets(machine, reg)) {
                let reads = operand.is_use() && !operand.is_undef();
                let port = Port::Operand(index);
                mentions.push(Mention { inst, row, port, reg, reads, writes: operand.is_def(), range: mentions.len() });
            }
        }
        for (slot, flags) in slot_accesses(function, inst) {
            let [reads, writes] = [MemFlags::LOAD, MemFlags::STORE].map(|flag| flags.contains(flag));
            mentions.push(Mention {
                inst,
                row,
                port: Port::Slot(slot),
                reg: None,
                reads,
                writes,
                range: mentions.len(),
            });
        }
    }
    mentions
}

/// Until the end, each `range` is the number of a mention, and `sets` says which are one.
struct Builder<'f> {
    function: &'f Function,
    sets: UnionFind,
    segments: Vec<Stretch>,
    /// The last segment of each location in each block.
    last: FxHashMap<(Block, Location), usize>,
    /// Segments that start with their block, and have yet to be followed into its predecessors.
    pending: Vec<(Block, usize)>,
    spans: FxHashMap<Block, [usize; 2]>,
}

impl Builder<'_> {
    fn locations(&self, mention: &Mention) -> Vec<Location> {
        match (mention.port, mention.reg) {
            (Port::Slot(slot), _) => vec![Location::Slot(slot)],
            (_, reg) => {
                reg.iter().flat_map(|&reg| self.function.machine.units(reg)).map(|&unit| Location::Unit(unit)).collect()
            }
        }
    }

    fn open(&mut self, block: Block, segment: Stretch) {
        self.last.insert((block, segment.location), self.segments.len());
        self.segments.push(segment);
    }

    /// Has what `location` holds in `block` last until `end`, as a part of `range`.
    fn reach(&mut self, block: Block, location: Location, end: usize, range: usize) {
        if let Some(&known) = self.last.get(&(block, location)) {
            let segment = &mut self.segments[known];
            segment.end = segment.end.max(end);
            self.sets.join(segment.range as u32, range as u32);
        } else {
            self.pending.push((block, self.segments.len()));
            self.open(block, Stretch { location, start: self.spans[&block][0], end, range });
        }
    }

    /// `mentions` are those of one instruction.
    fn step(&mut self, mentions: &[Mention]) {
        let block = self.function.block_of(mentions[0].inst);
        let at = 2 * mentions[0].row + 1;
        for mention in mentions.iter().filter(|mention| mention.reads) {
            for location in self.locations(mention) {
                self.reach(block, location, at, mention.range);
            }
        }
        for mention in mentions.iter().filter(|mention| mention.writes) {
            for other in mentions {
                if self.continues(mention, other) {
                    self.sets.join(mention.range as u32, other.range as u32);
                }
            }
            for location in self.locations(mention) {
                if self.last.get(&(block, location)).is_none_or(|&last| self.segments[last].start != at) {
                    self.open(block, Stretch { location, start: at, end: at + 1, range: mention.range });
                }
            }
        }
    }

    /// Whether `def` belongs to the range of another operand: as a tied one, or as a part of a wider register.
    fn continues(&self, def: &Mention, other: &Mention) -> bool {
        let function = self.function;
        let instr = function.instr(def.inst);
        let (Port::Operand(own), Port::Operand(index)) = (def.port, other.port) else { return false };
        let overlap = def.reg.zip(other.reg).is_some_and(|(a, b)| function.machine.overlap(a, b));
        let [def, operand] = [own, index].map(|index| instr.reg_at(index));
        let keeps_rest =
            operand.is_implicit() && !def.is_implicit() && def.reg != operand.reg && instr.writes(operand.reg);
        overlap && (other.writes || def.tie == Some(index as u16) || instr.opcode == Opcode::KILL || keeps_rest)
    }

    fn follow_edges(&mut self) {
        let function = self.function;
        let is_tracked = function.flags.contains(FunctionFlags::TRACKS_LIVENESS);
        let live_in: FxHashMap<Block, UnitSet> =
            function.blocks().map(|block| (block, live_in_units(function, block))).collect();
        while let Some((block, number)) = self.pending.pop() {
            let Stretch { location, range, .. } = self.segments[number];
            // A part of a wider register may be read without having a value.
            if matches!(location, Location::Unit(unit) if is_tracked && !live_in[&block].contains(unit)) {
                self.segments[number].end = self.segments[number].start;
                continue;
            }
            for &predecessor in function.predecessors(block) {
                self.reach(predecessor, location, self.spans[&predecessor][1], range);
            }
        }
    }
}

impl HeldRanges {
    pub fn new(function: &Function, classifier: &Classifier) -> Self {
        let rows: Vec<_> = rows(function).collect();
        let mut mentions = mentions(function, classifier.reserved(), &rows);
        let mut spans = FxHashMap::default();
        for (row, &(block, _)) in rows.iter().enumerate() {
            spans.entry(block).or_insert([2 * row, 0])[1] = 2 * row + 2;
        }
        let sets = UnionFind::new(mentions.len());
        let mut builder =
            Builder { function, sets, segments: Vec::new(), last: FxHashMap::default(), pending: Vec::new(), spans };
        for of_one in mentions.chunk_by(|a, b| a.inst == b.inst) {
            builder.step(of_one);
        }
        builder.follow_edges();

        let Builder { mut sets, mut segments, .. } = builder;
        let mut numbers = FxHashMap::default();
        for mention in &mut mentions {
            let next = numbers.len();
            mention.range = *numbers.entry(sets.root(mention.range as u32)).or_insert(next);
        }
        segments.retain(|segment| segment.start < segment.end);
        for segment in &mut segments {
            segment.range = mentions[segment.range].range;
        }
        segments.sort_by_key(|segment| (segment.location, segment.start));
        let mut row_of = FxHashMap::default();
        let mut row = 0;
        for block in function.blocks() {
            for inst in function.insts(block) {
                row += usize::from(!function.instr(inst).is_debug());
                row_of.insert(inst, row);
            }
            row += 1;
        }
        HeldRanges { rows, count: numbers.len(), mentions, segments, row_of }
    }

    /// A debug instruction has the row of what precedes it.
    pub fn row_of(&self, inst: Inst) -> usize {
        self.row_of[&inst]
    }

    pub fn mentions_by(&self, inst: Inst) -> &[Mention] {
        let row = self.row_of(inst);
        let first = self.mentions.partition_point(|mention| mention.row < row);
        let count = self.mentions[first..].iter().take_while(|mention| mention.inst == inst).count();
        &self.mentions[first..first + count]
    }

    /// The range that `location` holds just after `row`.
    pub fn in_location(&self, location: Location, row: usize) -> Option<usize> {
        let at = 2 * row + 1;
        let after = self.segments.partition_point(|segment| (segment.location, segment.start) <= (location, at));
        let segment = self.segments[..after].last()?;
        (segment.location == location && at < segment.end).then_some(segment.range)
    }
}
