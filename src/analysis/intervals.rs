//! Builds the live interval of one virtual register from the instructions that name it.
//!
//! The cost is that of the blocks in which the register is live, so after an edit an interval is
//! simply built again. Where many registers are live in many blocks, whole [`SeseRegions`] count as one block.
//! PHIs must be gone.

use super::{LiveRange, Numbering, Origin, Point, Segment, SeseRegions, ValueDef};
use crate::machine::Lanes;
use crate::mir::{Block, Function, Inst, VReg};
use cranelift_entity::PrimaryMap;
use cranelift_entity::packed_option::PackedOption;
use smallvec::SmallVec;

#[derive(Clone, Debug, Default)]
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
    block: Block,
    /// Where the old value must last until, if it is read.
    read: Option<Point>,
    /// The value that is written.
    write: Option<u32>,
}

const NO_VALUE: u32 = u32::MAX;
/// Single-entry single-exit regions are found once blocks have been visited this often on average.
const VISITS_BEFORE_REGIONS: usize = 32;

#[derive(Clone, Copy, Default)]
struct BlockState {
    /// The state is stale unless this is the builder's current round.
    round: u32,
    is_live_in: bool,
    is_live_out: bool,
    first_event: u32,
    value_in: u32,
    last_written: u32,
    /// The block stands for the whole single-entry single-exit region that starts after this one.
    entered_from: PackedOption<Block>,
}

impl BlockState {
    fn value_out(&self) -> u32 {
        if self.last_written == NO_VALUE { self.value_in } else { self.last_written }
    }
}

/// Scratch space that is reused from one register to the next. The function's blocks and edges must not change.
#[derive(Default)]
pub struct IntervalBuilder {
    states: PrimaryMap<Block, BlockState>,
    round: u32,
    events: Vec<Event>,
    touched: Vec<Block>,
    pending: Vec<Block>,
    /// For each value, the one that it turned out to be.
    same_as: Vec<u32>,
    merges: Vec<Block>,
    visits: usize,
    regions: Option<SeseRegions>,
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
        let groups = if by_lane { lane_groups(function, reg, insts) } else { Vec::new() };
        let parts = groups
            .iter()
            .filter(|_| groups.len() > 1)
            .map(|&lanes| (lanes, self.range(function, numbering, reg, insts, Some(lanes))));
        Interval { whole, parts: parts.collect() }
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
        if self.is_within_block() {
            self.add_events(0, &mut range);
            return range;
        }
        self.round += 1;
        self.touched.clear();
        while self.states.len() < function.block_count() {
            self.states.push(BlockState::default());
        }
        self.mark_blocks();
        if !self.pending.is_empty() {
            if self.visits > VISITS_BEFORE_REGIONS * function.block_count() {
                self.propagate_by_regions(function, numbering);
            } else {
                self.propagate(function);
                self.visits += self.touched.len();
            }
            numbering.sort(&mut self.touched);
            self.number_values(function, numbering, &mut range);
        }
        for position in 0..self.touched.len() {
            self.add_segments(self.touched[position], numbering, &mut range);
        }
        range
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
        for &inst in insts {
            let point = numbering.of(inst);
            let mut is_read = false;
            let mut written = None::<ValueDef>;
            for operand in function.instr(inst).regs().filter(|operand| operand.reg == reg) {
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
                    block: function.block_of(inst),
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

    #[inline]
    fn state(&mut self, block: Block) -> &mut BlockState {
        let state = &mut self.states[block];
        if state.round != self.round {
            let [first_event, value_in, last_written] = [NO_VALUE; 3];
            *state = BlockState {
                round: self.round,
                is_live_in: false,
                is_live_out: false,
                first_event,
                value_in,
                last_written,
                entered_from: None.into(),
            };
            self.touched.push(block);
        }
        state
    }

    fn mark_blocks(&mut self) {
        for position in 0..self.events.len() {
            let event = self.events[position];
            let state = self.state(event.block);
            let is_exposed = state.first_event == NO_VALUE && event.read.is_some();
            state.first_event = state.first_event.min(position as u32);
            state.last_written = event.write.unwrap_or(state.last_written);
            if is_exposed {
                state.is_live_in = true;
                self.pending.push(event.block);
            }
        }
    }

    fn propagate(&mut self, function: &Function) {
        while let Some(block) = self.pending.pop() {
            for &pred in function.predecessors(block).iter() {
                self.make_live_out(pred);
            }
        }
    }

    fn propagate_by_regions(&mut self, function: &Function, numbering: &Numbering) {
        let regions = self.regions.take().unwrap_or_else(|| SeseRegions::new(function));
        let start = |block: Block| numbering.span(block).start;
        while let Some(block) = self.pending.pop() {
            let entries = regions.entering_blocks(block);
            let entered_from = entries.first().and_then(|_| {
                let earlier = &self.events[..self.events.partition_point(|event| start(event.block) <= start(block))];
                let limit = earlier.last().map_or(Point::default(), |event| start(event.block));
                entries.get(entries.partition_point(|&entered_from| start(entered_from) < limit)).copied()
            });
            self.states[block].entered_from = entered_from.into();
            let sources = entered_from.as_ref().map_or(function.predecessors(block), std::slice::from_ref);
            for &source in sources.iter() {
                self.make_live_out(source);
            }
        }
        self.regions = Some(regions);
    }

    #[inline]
    fn make_live_out(&mut self, block: Block) {
        let state = self.state(block);
        state.is_live_out = true;
        if !state.is_live_in && state.last_written == NO_VALUE {
            state.is_live_in = true;
            self.pending.push(block);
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
    fn number_values(&mut self, function: &Function, numbering: &Numbering, range: &mut LiveRange) {
        let written = range.values.len() as u32;
        let touched = std::mem::take(&mut self.touched);
        let starts_undefined = |block: Block| block == function.entry() || function.predecessors(block).is_empty();
        if written == 1 && !touched.iter().any(|&block| self.states[block].is_live_in && starts_undefined(block)) {
            for &block in touched.iter() {
                self.states[block].value_in = 0;
            }
        } else {
            let mut merges = self.suppose_merges(function, &touched, written);
            // A chain of joins falls from the front, and a nest of loops from the back.
            for is_backwards in [false, true].into_iter().cycle() {
                let count = merges.len();
                merges.retain(|&block| starts_undefined(block) || !self.drop_if_trivial(function, block));
                if merges.len() < count || is_backwards {
                    merges.reverse();
                }
                if merges.len() == count {
                    break;
                }
            }
            self.settle_merges(function, numbering, &touched, &merges, range);
            self.merges = merges;
        }
        self.touched = touched;
    }

    /// A block whose one predecessor has had its turn simply takes over that one's value.
    fn suppose_merges(&mut self, function: &Function, touched: &[Block], written: u32) -> Vec<Block> {
        let mut merges = std::mem::take(&mut self.merges);
        merges.clear();
        self.same_as.clear();
        self.same_as.extend(0..written);
        for &block in touched {
            if !self.states[block].is_live_in {
                continue;
            }
            let inherited = match (self.states[block].entered_from.expand(), function.predecessors(block)) {
                (Some(only), _) | (_, &[only]) if block != function.entry() => self.states[only].value_out(),
                _ => NO_VALUE,
            };
            self.states[block].value_in = if inherited == NO_VALUE { self.same_as.len() as u32 } else { inherited };
            if inherited == NO_VALUE {
                self.same_as.push(self.same_as.len() as u32);
                merges.push(block);
            }
        }
        merges
    }

    /// Makes values of the merges that are left, and points every block at the final number of its value.
    fn settle_merges(
        &mut self,
        function: &Function,
        numbering: &Numbering,
        touched: &[Block],
        merges: &[Block],
        range: &mut LiveRange,
    ) {
        let mut numbers: SmallVec<[u32; 64]> = (0..self.same_as.len() as u32).collect();
        for &block in merges {
            numbers[self.states[block].value_in as usize] = range.values.len() as u32;
            let origin = if function.predecessors(block).is_empty() { Origin::Undefined } else { Origin::Merge };
            range.values.push(ValueDef { at: numbering.span(block).start, origin });
        }
        for &block in touched {
            if self.states[block].is_live_in {
                self.states[block].value_in = numbers[self.resolve(self.states[block].value_in) as usize];
            }
        }
    }

    fn drop_if_trivial(&mut self, function: &Function, block: Block) -> bool {
        let merge = self.states[block].value_in;
        let mut only = None;
        for &pred in function.predecessors(block) {
            let value = self.resolve(self.states[pred].value_out());
            if value != merge && *only.get_or_insert(value) != value {
                return false;
            }
        }
        only.map(|value| self.same_as[merge as usize] = value).is_some()
    }

    fn add_segments(&self, block: Block, numbering: &Numbering, range: &mut LiveRange) {
        let state = self.states[block];
        let span = numbering.span(block);
        if state.is_live_in {
            let start = state.entered_from.expand().map_or(span.start, |entered_from| numbering.span(entered_from).end);
            match range.segments.last() {
                Some(last) if last.end == start && last.value == state.value_in => {}
                _ => range.segments.push(Segment { start, end: start, value: state.value_in }),
            }
        }
        if state.first_event != NO_VALUE {
            self.add_events(state.first_event as usize, range);
        }
        if state.is_live_out {
            extend(range, span.end);
        }
    }

    /// Adds the events from `first` to the end of its block.
    #[inline]
    fn add_events(&self, first: usize, range: &mut LiveRange) {
        for event in self.events[first..].iter().take_while(|event| event.block == self.events[first].block) {
            if let Some(end) = event.read {
                extend(range, end);
            }
            if let Some(value) = event.write {
                let start = range.values[value as usize].at;
                range.segments.push(Segment { start, end: start.dead(), value });
            }
        }
    }
}

#[inline]
fn extend(range: &mut LiveRange, end: Point) {
    if let Some(last) = range.segments.last_mut() {
        last.end = end;
    }
}
