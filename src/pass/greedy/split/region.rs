//! Region splitting: for each candidate register, grows the region of bundles in which the value
//! could stay in that register, and cuts the range at the border of the cheapest one.

use super::blocks::{self, Border};
use super::bundles::Bundles;
use super::interference::{Cache, Taken};
use super::placement::{Placement, Wish};
use super::plan::{Piece, Plan, REMAINDER};
use super::uses::{UseBlock, Uses};
use crate::analysis::Point;
use crate::machine::{Opcode, PReg};
use crate::mir::{Block, Function};
use crate::pass::greedy::state::{Stage, State};
use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;

/// The bundles in which the value is to be in `reg`. Without a register it is the *compact* region:
/// just what holds the uses together, whatever the interference.
struct Region {
    reg: Option<PReg>,
    bundles: Vec<usize>,
    cost: f64,
}

pub struct Regions {
    bundles: Bundles,
    placement: Placement,
    cache: Cache,
    /// For the blocks that the range in hand passes through: the last attempt that has visited them.
    visits: SecondaryMap<Block, Option<u32>>,
    attempt: u32,
    /// For the blocks that the range in hand is live in: the point of the last place for a copy.
    last_places: SecondaryMap<Block, Point>,
    /// A region of the range in hand was given up for its size.
    has_overrun: bool,
}

/// What a use block wants at its two ends, and how many copies the interference inside costs it anyway.
fn wishes(state: &State, used: &UseBlock, taken: Taken, last_place: Point) -> ([Wish; 2], u8) {
    let holds_value = used.is_live_out && state.function[used.last].opcode != Opcode::IMPLICIT_DEF;
    let wish_if = |is_live| if is_live { Wish::Register } else { Wish::Indifferent };
    let Some((from, until)) = taken else { return ([wish_if(used.is_live_in), wish_if(holds_value)], 0) };
    let (first, last) = (state.numbering.of(used.first).register(), state.numbering.of(used.last).register());
    let (entry, entry_copy) = match () {
        () if !used.is_live_in => (Wish::Indifferent, false),
        () if from <= state.numbering.span(used.block).start => (Wish::MustBeMemory, true),
        () if from < first => (Wish::Memory, true),
        () => (Wish::Register, from < last),
    };
    let (exit, exit_copy) = match () {
        () if !used.is_live_out => (Wish::Indifferent, false),
        () if until > last_place => (Wish::MustBeMemory, true),
        () if until > last => (Wish::Memory, true),
        () => (wish_if(holds_value), until > first),
    };
    ([entry, exit], u8::from(entry_copy) + u8::from(exit_copy))
}

impl Regions {
    pub fn new(function: &Function) -> Self {
        let bundles = Bundles::new(function);
        Regions {
            placement: Placement::new(&bundles),
            bundles,
            cache: Cache::default(),
            visits: SecondaryMap::new(),
            attempt: 0,
            last_places: SecondaryMap::new(),
            has_overrun: false,
        }
    }

    pub fn take_overrun(&mut self) -> bool {
        std::mem::take(&mut self.has_overrun)
    }

    /// The best region split, if it beats giving each use block a piece of its own.
    pub fn best_split(&mut self, state: &State, uses: &Uses, candidates: &[PReg]) -> Option<Plan> {
        let per_block = |used: &UseBlock| {
            state.flow.frequency[used.block]
                * if used.is_live_in && used.is_live_out && used.has_def { 2.0 } else { 1.0 }
        };
        self.with_range(state, uses, |regions| {
            let compact = (!uses.through.is_empty()).then(|| regions.grow(state, uses, None, f64::INFINITY)).flatten();
            let budget = if compact.is_some() { f64::INFINITY } else { uses.blocks.iter().map(per_block).sum() };
            regions.cheapest(state, uses, candidates, budget).into_iter().chain(compact).collect()
        })
    }

    /// The best region split whose copies run less often than `budget`.
    pub fn split_within(&mut self, state: &State, uses: &Uses, candidates: &[PReg], budget: f64) -> Option<Plan> {
        self.with_range(state, uses, |regions| regions.cheapest(state, uses, candidates, budget).into_iter().collect())
    }

    fn with_range(
        &mut self,
        state: &State,
        uses: &Uses,
        choose: impl FnOnce(&mut Self) -> Vec<Region>,
    ) -> Option<Plan> {
        let whole = &state.ranges[uses.reg].interval.whole;
        for block in uses.through.iter().copied().chain(uses.blocks.iter().map(|used| used.block)) {
            self.last_places[block] = state.numbering.at(state.function, state.last_split_place(whole, block));
        }
        uses.through.iter().for_each(|&block| self.visits[block] = Some(0));
        self.has_overrun = false;
        let regions = choose(self);
        uses.through.iter().for_each(|&block| self.visits[block] = None);
        (!regions.is_empty()).then(|| self.plan(state, uses, &regions))
    }

    fn cheapest(&mut self, state: &State, uses: &Uses, candidates: &[PReg], budget: f64) -> Option<Region> {
        candidates.iter().fold(None, |best: Option<Region>, &reg| {
            self.grow(state, uses, Some(reg), best.as_ref().map_or(budget, |best| best.cost)).or(best)
        })
    }

    /// The region for `reg`, if there is one that costs less than `budget`.
    fn grow(&mut self, state: &State, uses: &Uses, reg: Option<PReg>, budget: f64) -> Option<Region> {
        let (frequency, mut cursor) = (&state.flow.frequency, self.cache.cursor(state, reg));
        let (mut cost, mut wished) = (0.0, Vec::with_capacity(uses.blocks.len()));
        for used in &uses.blocks {
            let (ends, copies) = wishes(state, used, cursor.taken(state, used.block), self.last_places[used.block]);
            cost += f64::from(copies) * frequency[used.block];
            if cost >= budget {
                return None;
            }
            wished.push(ends);
        }
        self.placement.reset();
        for (used, ends) in uses.blocks.iter().zip(&wished) {
            self.bundles
                .around(used.block)
                .into_iter()
                .zip(ends)
                .for_each(|(bundle, &wish)| self.placement.wish(&self.bundles, bundle, wish, frequency[used.block]));
        }
        let crossed = self.spread(state, uses, reg)?;
        let in_register = |block| self.bundles.around(block).map(|bundle| self.placement.is_in_register(bundle));
        for (used, ends) in uses.blocks.iter().zip(&wished) {
            let [is_in, is_out] = in_register(used.block);
            let is_thwarted = [
                used.is_live_in && is_in != (ends[0] == Wish::Register),
                used.is_live_out && is_out != (ends[1] == Wish::Register),
            ];
            cost += is_thwarted.into_iter().filter(|&is_thwarted| is_thwarted).count() as f64 * frequency[used.block];
        }
        for (block, is_clear) in crossed {
            let ends = in_register(block).into_iter().filter(|&is_in| is_in).count();
            cost += if ends == 2 && is_clear { 0.0 } else { ends as f64 * frequency[block] };
        }
        let bundles: Vec<usize> = (cost < budget).then(|| self.placement.in_register().collect())?;
        (!bundles.is_empty()).then_some(Region { reg, bundles, cost })
    }

    /// Adds the through blocks next to the region until it stops growing, and returns them, each with
    /// whether it is clear of interference.
    fn spread(&mut self, state: &State, uses: &Uses, reg: Option<PReg>) -> Option<Vec<(Block, bool)>> {
        let mut cursor = self.cache.cursor(state, reg);
        let (mut crossed, mut turned) = (Vec::with_capacity(uses.through.len()), Vec::with_capacity(64));
        let mut work_left = state.options.growth_budget;
        let counted_loop = counted_loop(state, uses);
        self.attempt += 1;
        loop {
            self.placement.settle(&mut turned);
            let known = crossed.len();
            for bundle in turned.drain(..) {
                let blocks = self.bundles.blocks(bundle as usize);
                self.has_overrun |= work_left < blocks.len();
                work_left = work_left.checked_sub(blocks.len())?;
                for &block in blocks {
                    if self.visits[block].is_none_or(|attempt| attempt == self.attempt) {
                        continue;
                    }
                    self.visits[block] = Some(self.attempt);
                    let (ends, frequency, taken) =
                        (self.bundles.around(block), state.flow.frequency[block], cursor.taken(state, block));
                    let memory = |is_forced| if is_forced { Wish::MustBeMemory } else { Wish::Memory };
                    let (wishes, weight) = match taken {
                        Some((from, until)) => (
                            [
                                memory(from <= state.numbering.span(block).start),
                                memory(until > self.last_places[block]),
                            ],
                            frequency,
                        ),
                        None if reg.is_none()
                            && !counted_loop.is_some_and(|cycle| state.flow.cycles.contains(cycle, block)) =>
                        {
                            ([Wish::Memory; 2], 2.0 * frequency)
                        }
                        None => {
                            self.placement.link(&self.bundles, ends, frequency);
                            ([Wish::Indifferent; 2], 0.0)
                        }
                    };
                    ends.into_iter()
                        .zip(wishes)
                        .for_each(|(bundle, wish)| self.placement.wish(&self.bundles, bundle, wish, weight));
                    crossed.push((block, taken.is_none()));
                }
            }
            if crossed.len() == known {
                return Some(crossed);
            }
        }
    }

    /// Where regions overlap, the earlier keeps the bundle.
    fn plan(&mut self, state: &State, uses: &Uses, regions: &[Region]) -> Plan {
        let mut plan = Plan::new(Stage::Spill);
        let mut owners = FxHashMap::<usize, (Piece, Option<PReg>)>::default();
        for region in regions {
            let piece = plan.add_region_piece(uses.live_block_count());
            region.bundles.iter().for_each(|&bundle| _ = owners.entry(bundle).or_insert((piece, region.reg)));
        }
        let mut borders = |block: Block, is_live: [bool; 2]| {
            [0, 1].map(|end| {
                let (piece, reg) = owners
                    .get(&self.bundles.around(block)[end])
                    .copied()
                    .filter(|_| is_live[end])
                    .unwrap_or((REMAINDER, None));
                Border { piece, taken: self.cache.cursor(state, reg).taken(state, block) }
            })
        };
        for used in &uses.blocks {
            blocks::cut_used(state, uses, &mut plan, used, borders(used.block, [used.is_live_in, used.is_live_out]));
        }
        for &block in &uses.through {
            blocks::cut_through(state, uses, &mut plan, block, borders(block, [true; 2]));
        }
        plan
    }
}

/// The loop that the range counts, if it looks like an induction variable: better spilled inside the
/// loop's cold blocks than around its back edge.
fn counted_loop(state: &State, uses: &Uses) -> Option<crate::analysis::Cycle> {
    let cycles = &state.flow.cycles;
    let is_step = |used: &&UseBlock| used.is_live_in && used.is_live_out && used.has_def;
    let latch_of = |used: &UseBlock| {
        cycles.of(used.block).filter(|&cycle| state.function.has_edge(used.block, cycles.header(cycle)))
    };
    uses.blocks.iter().filter(|_| uses.blocks.len() == 2).filter(is_step).find_map(latch_of)
}
