//! Builds the live interval of one virtual register from the instructions that name it.
//!
//! The cost is that of the blocks in which the register is live, so after an edit an interval is
//! simply built again. Where many registers are live in many blocks, whole [`SeseRegions`] count as one block.
//! PHIs must be gone.

use super::predecessors::{Predecessors, Rank};
use super::single_value::{Mention, SingleValue};
use super::{LiveRange, Numbering, Origin, Point, Segment, SeseRegions, ValueDef};
use crate::machine::Lanes;
use crate::mir::{Function, Inst, VReg};
use smallvec::SmallVec;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Interval {
    /// The register as a whole; a partial definition reads the value before it.
    pub whole: LiveRange,
    /// Groups of lanes that are always named together. Empty unless lanes were asked for and differ.
    pub parts: Vec<(Lanes, LiveRange)>,
}

impl Interval {
    /// The ranges that decide interference.
    pub fn ranges(&self) -> impl Iterator<Item = (Lanes, &LiveRange)> {
        let whole = self.parts.is_empty().then_some((Lanes::ALL, &self.whole));
        whole.into_iter().chain(self.parts.iter().map(|(lanes, range)| (*lanes, range)))
    }

    pub fn live_lanes(&self, point: Point) -> Lanes {
        self.ranges().filter(|(_, range)| range.is_live_at(point)).fold(Lanes::NONE, |all, (lanes, _)| all | lanes)
    }

    pub fn move_points(&mut self, moved: &impl Fn(Point) -> Point) {
        self.whole.move_points(moved);
        for (_, range) in self.parts.iter_mut() {
            range.move_points(moved);
        }
    }
}

/// What one instruction does to the lanes in hand.
#[derive(Clone, Copy)]
struct Event {
    block: Rank,
    /// Where the old value must last until, if it is read.
    read: Option<Point>,
    /// The value that is written.
    write: Option<u32>,
}

const NO_VALUE: u32 = u32::MAX;
/// Single-entry single-exit regions are found once blocks have been visited this often on average.
const VISITS_BEFORE_REGIONS: usize = 128;
/// So many visits for a single value take as long as one for several.
const SINGLE_VALUE_DISCOUNT: usize = 4;

#[derive(Clone, Copy)]
struct BlockState {
    is_touched: bool,
    is_live_in: bool,
    is_live_out: bool,
    first_event: u32,
    value_in: u32,
    last_written: u32,
    /// The block stands for the whole single-entry single-exit region that starts after this one.
    entered_from: Option<Rank>,
}

const UNTOUCHED: BlockState = BlockState {
    is_touched: false,
    is_live_in: false,
    is_live_out: false,
    first_event: NO_VALUE,
    value_in: NO_VALUE,
    last_written: NO_VALUE,
    entered_from: None,
};

impl BlockState {
    #[inline(always)]
    fn make_live_out(&mut self, block: Rank, touched: &mut Vec<Rank>, pending: &mut Vec<Rank>) {
        if !self.is_touched {
            self.is_touched = true;
            touched.push(block);
        }
        self.is_live_out = true;
        if !self.is_live_in && self.last_written == NO_VALUE {
            self.is_live_in = true;
            pending.push(block);
        }
    }

    fn value_out(&self) -> u32 {
        if self.last_written == NO_VALUE { self.value_in } else { self.last_written }
    }
}

/// Scratch space that is reused from one register to the next. The function's blocks and edges must not change.
#[derive(Default)]
pub struct IntervalBuilder {
    predecessors: Predecessors,
    /// By rank. All are untouched between two ranges.
    states: Vec<BlockState>,
    events: Vec<Event>,
    touched: Vec<Rank>,
    pending: Vec<Rank>,
    segments: Vec<Segment>,
    /// For each value, the one that it turned out to be.
    same_as: Vec<u32>,
    merges: Vec<Rank>,
    /// An operand of the register in hand has a sub-register index.
    names_parts: bool,
    visits: usize,
    regions: Option<SeseRegions>,
    single_value: SingleValue,
    mentions: Vec<Mention>,
}

/// Splits the lanes of `reg` into the groups that no operand takes apart.
fn lane_groups(function: &Function, reg: VReg, insts: &[Inst]) -> Vec<Lanes> {
    let mut groups = Vec::new();
    for operand in insts
        .iter()
        .flat_map(|&inst| function.instr(inst).regs())
        .filter(|operand| operand.reg == reg && !operand.sub.is_whole())
    {
        if groups.is_empty() {
            groups.push(function.machine.class_lanes(function.class(reg)));
        }
        let named = function.machine.subreg_lanes(operand.sub);
        for position in 0..groups.len() {
            if groups[position].meets(named) && !named.covers(groups[position]) {
                groups.push(groups[position] & !named);
                groups[position] = groups[position] & named;
            }
        }
    }
    groups
}

impl IntervalBuilder {
    /// `insts` are the instructions that name `reg`, in layout order.
    pub fn build(
        &mut self,
        function: &Function,
        numbering: &Numbering,
        reg: VReg,
        insts: &[Inst],
        by_lane: bool,
    ) -> Interval {
        let whole = self.range(function, numbering, reg, insts, None);
        let mut parts = Vec::new();
        if by_lane && self.names_parts {
            let groups = lane_groups(function, reg, insts);
            if groups.len() > 1 {
                parts.extend(
                    groups.iter().map(|&lanes| (lanes, self.range(function, numbering, reg, insts, Some(lanes)))),
                );
            }
        }
        Interval { whole, parts }
    }

    fn range(
        &mut self,
        function: &Function,
        numbering: &Numbering,
        reg: VReg,
        insts: &[Inst],
        lanes: Option<Lanes>,
    ) -> LiveRange {
        let mut range = LiveRange::default();
        self.collect_events(function, numbering, reg, insts, lanes, &mut range);
        self.segments.clear();
        if self.is_within_block() {
            self.add_events(0, &range);
        } else {
            self.cross_blocks(function, numbering, &mut range);
        }
        range.segments = SmallVec::from_slice(&self.segments);
        range
    }

    fn cross_blocks(&mut self, function: &Function, numbering: &Numbering, range: &mut LiveRange) {
        if self.states.is_empty() {
            self.states = vec![UNTOUCHED; numbering.rank_count()];
            self.predecessors = Predecessors::new(function, numbering);
            self.single_value = SingleValue::new(numbering.rank_count());
        }
        let uses_regions = self.visits > VISITS_BEFORE_REGIONS * function.block_count();
        if !uses_regions && let Some(visits) = self.follow_single_value(numbering, range) {
            self.visits += visits / SINGLE_VALUE_DISCOUNT;
            return;
        }
        self.touched.clear();
        self.mark_blocks();
        if !self.pending.is_empty() {
            if uses_regions {
                self.propagate_by_regions(function, numbering);
            } else {
                self.propagate();
                self.visits += self.touched.len();
            }
            self.sort_touched();
            self.number_values(numbering, range);
        }
        for position in 0..self.touched.len() {
            self.add_segments(self.touched[position], numbering, range);
        }
    }

    /// Finds the segments if the range has one value, and returns how many blocks that took.
    fn follow_single_value(&mut self, numbering: &Numbering, range: &LiveRange) -> Option<usize> {
        let [value] = range.values[..] else { return None };
        let mut home = 0;
        self.mentions.clear();
        for events in self.events.chunk_by(|a, b| a.block == b.block) {
            let block = events[0].block;
            if events[0].read.is_none() {
                home = block;
            } else if events.iter().any(|event| event.write.is_some()) {
                return None;
            }
            self.mentions.push(Mention { block, end: events[events.len() - 1].read.unwrap_or(value.at.dead()) });
        }
        self.single_value.find((&self.predecessors, numbering), (home, value.at), &self.mentions, &mut self.segments)
    }

    fn collect_events(
        &mut self,
        function: &Function,
        numbering: &Numbering,
        reg: VReg,
        insts: &[Inst],
        lanes: Option<Lanes>,
        range: &mut LiveRange,
    ) {
        self.events.clear();
        self.names_parts = false;
        for &inst in insts {
            let point = numbering.of(inst);
            let mut is_read = false;
            let mut written = None::<ValueDef>;
            for operand in function.instr(inst).regs().filter(|operand| operand.reg == reg) {
                self.names_parts |= !operand.sub.is_whole();
                let is_named = lanes.is_none_or(|lanes| lanes.meets(function.machine.subreg_lanes(operand.sub)));
                is_read |= operand.reads() && if operand.is_use() { is_named } else { lanes.is_none() };
                if operand.is_def() && (is_named || operand.is_undef() && written.is_none()) {
                    let at = if operand.is_early_clobber() { point.early() } else { point.register() };
                    let at = written.map_or(at, |other| other.at.min(at));
                    written =
                        Some(ValueDef { at, origin: if is_named { Origin::Inst(inst) } else { Origin::Undefined } });
                }
            }
            if is_read || written.is_some() {
                let read = is_read.then(|| written.map_or(point.register(), |def| def.at));
                self.events.push(Event {
                    block: numbering.rank(function.block_of(inst)) as Rank,
                    read,
                    write: written.map(|_| range.values.len() as u32),
                });
                if let Some(value) = written {
                    range.values.push(value);
                }
            }
        }
    }

    /// Whether all events lie in one block, and the first needs no earlier value.
    fn is_within_block(&self) -> bool {
        let ends = self.events.first().zip(self.events.last());
        ends.is_some_and(|(first, last)| first.read.is_none() && first.block == last.block)
    }

    fn mark_blocks(&mut self) {
        for (position, event) in self.events.iter().enumerate() {
            let state = &mut self.states[event.block as usize];
            if !state.is_touched {
                state.is_touched = true;
                state.first_event = position as u32;
                state.is_live_in = event.read.is_some();
                self.touched.push(event.block);
                if state.is_live_in {
                    self.pending.push(event.block);
                }
            }
            state.last_written = event.write.unwrap_or(state.last_written);
        }
    }

    fn propagate(&mut self) {
        while let Some(block) = self.pending.pop() {
            for &pred in self.predecessors.of(block) {
                self.states[pred as usize].make_live_out(pred, &mut self.touched, &mut self.pending);
            }
        }
    }

    fn propagate_by_regions(&mut self, function: &Function, numbering: &Numbering) {
        let regions = self.regions.get_or_insert_with(|| SeseRegions::new(function));
        while let Some(block) = self.pending.pop() {
            let entries = regions.entering_blocks(numbering.block_of_rank(block as usize));
            let mut entered_from = None;
            if !entries.is_empty() {
                // The longest region without an event.
                let earlier = &self.events[..self.events.partition_point(|event| event.block <= block)];
                let limit = earlier.last().map_or(0, |event| event.block as usize);
                let entry = entries.get(entries.partition_point(|&entry| numbering.rank(entry) < limit));
                entered_from = entry.map(|&entry| numbering.rank(entry) as Rank);
            }
            self.states[block as usize].entered_from = entered_from;
            for &source in entered_from.as_ref().map_or(self.predecessors.of(block), std::slice::from_ref) {
                self.states[source as usize].make_live_out(source, &mut self.touched, &mut self.pending);
            }
        }
    }

    /// Reading the blocks off in order is quicker than comparing them, unless they are few and far apart.
    fn sort_touched(&mut self) {
        let lowest = self.touched.iter().copied().min().unwrap_or(0) as usize;
        let highest = self.touched.iter().copied().max().unwrap_or(0) as usize;
        if highest - lowest > 8 * self.touched.len() {
            return self.touched.sort_unstable();
        }
        let mut count = 0;
        for (rank, state) in (lowest..).zip(&self.states[lowest..=highest]) {
            self.touched[count] = rank as Rank;
            count += usize::from(state.is_touched);
        }
    }

    fn resolve(&mut self, value: u32) -> u32 {
        let mut found = value;
        while self.same_as[found as usize] != found {
            found = self.same_as[found as usize];
        }
        self.same_as[value as usize] = found;
        found
    }

    /// Supposes a merge at every join, then drops those whose inputs are all one value.
    fn number_values(&mut self, numbering: &Numbering, range: &mut LiveRange) {
        let written = range.values.len() as u32;
        let touched = std::mem::take(&mut self.touched);
        if written == 1
            && !touched
                .iter()
                .any(|&block| self.states[block as usize].is_live_in && self.predecessors.starts_undefined(block))
        {
            for &block in touched.iter() {
                self.states[block as usize].value_in = 0;
            }
        } else {
            let mut merges = self.suppose_merges(&touched, written);
            // A chain of joins falls from the front, and a nest of loops from the back.
            for is_backwards in [false, true].into_iter().cycle() {
                let count = merges.len();
                merges.retain(|&block| self.predecessors.starts_undefined(block) || !self.drop_if_trivial(block));
                if merges.len() < count || is_backwards {
                    merges.reverse();
                }
                if merges.len() == count {
                    break;
                }
            }
            self.settle_merges(numbering, &touched, &merges, range);
            self.merges = merges;
        }
        self.touched = touched;
    }

    /// A block whose predecessors have all had their turn, and agree, simply takes over their value.
    fn suppose_merges(&mut self, touched: &[Rank], written: u32) -> Vec<Rank> {
        let mut merges = std::mem::take(&mut self.merges);
        merges.clear();
        self.same_as.clear();
        self.same_as.extend(0..written);
        for &block in touched {
            if !self.states[block as usize].is_live_in {
                continue;
            }
            let inherited = match (self.states[block as usize].entered_from, self.predecessors.of(block)) {
                (Some(only), _) if block != 0 => self.states[only as usize].value_out(),
                (None, &[first, ref others @ ..]) if block != 0 => {
                    let value = self.states[first as usize].value_out();
                    if others.iter().all(|&other| self.states[other as usize].value_out() == value) {
                        value
                    } else {
                        NO_VALUE
                    }
                }
                _ => NO_VALUE,
            };
            self.states[block as usize].value_in =
                if inherited == NO_VALUE { self.same_as.len() as u32 } else { inherited };
            if inherited == NO_VALUE {
                self.same_as.push(self.same_as.len() as u32);
                merges.push(block);
            }
        }
        merges
    }

    /// Makes values of the merges that are left, and points every block at the final number of its value.
    fn settle_merges(&mut self, numbering: &Numbering, touched: &[Rank], merges: &[Rank], range: &mut LiveRange) {
        let mut numbers: SmallVec<[u32; 64]> = (0..self.same_as.len() as u32).collect();
        for &block in merges {
            numbers[self.states[block as usize].value_in as usize] = range.values.len() as u32;
            let origin = if self.predecessors.of(block).is_empty() { Origin::Undefined } else { Origin::Merge };
            range.values.push(ValueDef { at: numbering.start_of_rank(block as usize), origin });
        }
        for value in 0..numbers.len() {
            numbers[value] = numbers[self.resolve(value as u32) as usize];
        }
        let numbers = &numbers[..];
        for &block in touched {
            let state = &mut self.states[block as usize];
            if state.is_live_in {
                state.value_in = numbers[state.value_in as usize];
            }
        }
    }

    fn drop_if_trivial(&mut self, block: Rank) -> bool {
        let merge = self.states[block as usize].value_in;
        let mut only = None;
        for position in 0..self.predecessors.of(block).len() {
            let pred = self.predecessors.of(block)[position];
            let value = self.resolve(self.states[pred as usize].value_out());
            if value != merge && *only.get_or_insert(value) != value {
                return false;
            }
        }
        let Some(value) = only else { return false };
        self.same_as[merge as usize] = value;
        true
    }

    /// Leaves the block untouched again.
    #[inline]
    fn add_segments(&mut self, block: Rank, numbering: &Numbering, range: &LiveRange) {
        let state = std::mem::replace(&mut self.states[block as usize], UNTOUCHED);
        if state.is_live_in {
            let start = numbering.start_of_rank(state.entered_from.map_or(block, |before| before + 1) as usize);
            match self.segments.last() {
                Some(last) if last.end == start && last.value == state.value_in => {}
                _ => self.segments.push(Segment { start, end: start, value: state.value_in }),
            }
        }
        if state.first_event != NO_VALUE {
            self.add_events(state.first_event as usize, range);
        }
        if state.is_live_out {
            extend(&mut self.segments, numbering.start_of_rank(block as usize + 1));
        }
    }

    /// Adds the events from `first` to the end of its block.
    #[inline]
    fn add_events(&mut self, first: usize, range: &LiveRange) {
        for event in self.events[first..].iter().take_while(|event| event.block == self.events[first].block) {
            if let Some(end) = event.read {
                extend(&mut self.segments, end);
            }
            if let Some(value) = event.write {
                let start = range.values[value as usize].at;
                self.segments.push(Segment { start, end: start.dead(), value });
            }
        }
    }
}

#[inline]
fn extend(segments: &mut [Segment], end: Point) {
    if let Some(last) = segments.last_mut() {
        last.end = end;
    }
}
