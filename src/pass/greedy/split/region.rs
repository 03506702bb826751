//! Region splitting: for each candidate register, grows the region of bundles in which the value
//! could stay in that register, and cuts the range at the border of the cheapest one.

use super::blocks::{self, Border};
use super::interference::{Cache, Home, Taken};
use super::placement::{Crossing, Placement, Wish};
use super::plan::{Piece, Plan, REMAINDER};
use super::uses::{UseBlock, Uses};
use crate::analysis::{Bundle, Bundles, Point};
use crate::machine::PReg;
use crate::mir::Block;
use crate::pass::greedy::state::{Stage, State};

/// Costs this close count as equal.
const ROUNDING: f64 = 1e-6;

/// The bundles in which the value is to be at `home`. At [`Home::Any`] it is the *compact* region:
/// just what holds the uses together, whatever the interference.
struct Region {
    home: Home,
    bundles: Vec<Bundle>,
    cost: f64,
}

pub struct Regions {
    bundles: Bundles,
    placement: Placement,
    cache: Cache,
    /// What each use block wants in the attempt in hand.
    wished: Vec<[Wish; 2]>,
    /// The piece that has each bundle while a plan is drawn up.
    owners: Vec<Piece>,
    /// A region of the range in hand was given up for its size.
    has_overrun: bool,
    /// The blocks looked at since they were last counted.
    visits: usize,
}

/// What a use block wants at its two ends, and how many copies the interference inside costs it anyway.
fn wishes(state: &State, used: &UseBlock, taken: Taken, last_place: Point) -> ([Wish; 2], u8) {
    let holds_value = used.is_live_out && !used.ends_undefined;
    let wish_if = |is_live| if is_live { Wish::Register } else { Wish::Indifferent };
    let Some((from, until)) = taken else { return ([wish_if(used.is_live_in), wish_if(holds_value)], 0) };
    let [first, last] = used.points;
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
    pub fn new(state: &State) -> Self {
        let bundles = Bundles::new(state.function, &state.flow.frequency);
        Regions {
            placement: Placement::new(&bundles, state.function.block_count()),
            owners: vec![REMAINDER; bundles.count()],
            bundles,
            cache: Cache::new(state),
            wished: Vec::new(),
            has_overrun: false,
            visits: 0,
        }
    }

    pub fn take_overrun(&mut self) -> bool {
        std::mem::take(&mut self.has_overrun)
    }

    pub fn take_visits(&mut self) -> usize {
        std::mem::take(&mut self.visits)
    }

    /// The best region split, if it beats giving each use block a piece of its own.
    pub fn best_split(&mut self, state: &State, uses: &Uses, candidates: &[PReg]) -> Option<Plan> {
        let per_block = |used: &UseBlock| {
            used.frequency * if used.is_live_in && used.is_live_out && used.has_def { 2.0 } else { 1.0 }
        };
        self.with_range(state, uses, |regions| {
            let compact =
                (!uses.through.is_empty()).then(|| regions.grow(state, uses, Home::Any, f64::INFINITY)).flatten();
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
        self.has_overrun = false;
        self.visits += uses.through.len();
        self.placement.set_through(&uses.through, true);
        let regions = choose(self);
        self.placement.set_through(&uses.through, false);
        (!regions.is_empty()).then(|| self.plan(state, uses, &regions))
    }

    fn cheapest(&mut self, state: &State, uses: &Uses, candidates: &[PReg], mut budget: f64) -> Option<Region> {
        let crosses_calls = !state.ranges[uses.reg].crossed.is_empty() && candidates.len() > 2;
        let floor = crosses_calls
            .then(|| self.grow(state, uses, Home::CallerSaved, budget).map_or(f64::INFINITY, |ideal| ideal.cost));
        let (mut best, mut unused) = (None, None);
        for &reg in candidates {
            // Registers that nothing uses differ only in the calls that clobber them.
            let clobbers = (!state.matrix.is_used(reg)).then(|| state.matrix.clobbered_by(reg));
            let is_repeat = clobbers.is_some_and(|clobbers| unused.replace(clobbers) == Some(clobbers));
            if is_repeat || floor.is_some_and(|floor| floor >= budget) && state.matrix.is_clobbered_by_all(reg) {
                continue;
            } else if let Some(region) = self.grow(state, uses, Home::Register(reg), budget) {
                budget = region.cost * (1.0 - ROUNDING);
                best = Some(region);
            }
        }
        best
    }

    /// The region for `home`, if there is one that costs less than `budget`.
    fn grow(&mut self, state: &State, uses: &Uses, home: Home, budget: f64) -> Option<Region> {
        let (mut cursor, mut cost) = (self.cache.cursor(state, home), 0.0);
        self.wished.clear();
        for used in &uses.blocks {
            let (ends, copies) = wishes(state, used, cursor.taken(state, used.block), cursor.last_place(used.block));
            cost += f64::from(copies) * used.frequency;
            if cost >= budget {
                return None;
            }
            self.wished.push(ends);
        }
        self.placement.reset();
        for (used, ends) in uses.blocks.iter().zip(&self.wished) {
            for (bundle, &wish) in self.bundles.around(used.block).into_iter().zip(ends) {
                self.placement.wish(&self.bundles, bundle, wish, used.frequency);
            }
        }
        let has_settled = if home == Home::Any {
            let counted = counted_loop(state, uses);
            let is_wanted = |block| counted.is_some_and(|cycle| state.flow.cycles.contains(cycle, block));
            let crossing = |block| if is_wanted(block) { Crossing::Free } else { Crossing::Unwanted };
            self.placement.settle(&self.bundles, state.options.growth_budget, crossing)
        } else {
            self.placement.settle(&self.bundles, state.options.growth_budget, |block| cursor.crossing(state, block))
        };
        self.has_overrun |= !has_settled;
        self.visits += uses.blocks.len() + self.placement.blocks_seen();
        cost += self.thwarted_cost(uses) + self.placement.crossing_cost();
        let bundles: Vec<Bundle> = (has_settled && cost < budget).then(|| self.placement.in_register().collect())?;
        (!bundles.is_empty()).then_some(Region { home, bundles, cost })
    }

    /// How often the copies run that use blocks need where the network went against their wishes.
    fn thwarted_cost(&self, uses: &Uses) -> f64 {
        let cost = |(used, ends): (&UseBlock, &[Wish; 2])| {
            let [is_in, is_out] = self.bundles.around(used.block).map(|bundle| self.placement.is_in_register(bundle));
            let at_start = used.is_live_in && is_in != (ends[0] == Wish::Register);
            let at_end = used.is_live_out && is_out != (ends[1] == Wish::Register);
            f64::from(u8::from(at_start) + u8::from(at_end)) * used.frequency
        };
        uses.blocks.iter().zip(&self.wished).map(cost).sum()
    }

    /// Where regions overlap, the earlier keeps the bundle.
    fn plan(&mut self, state: &State, uses: &Uses, regions: &[Region]) -> Plan {
        let (mut plan, mut homes) = (Plan::new(Stage::Spill), vec![Home::Any]);
        for region in regions {
            let piece = plan.add_region_piece(uses.live_block_count());
            homes.push(region.home);
            for &bundle in &region.bundles {
                let owner = &mut self.owners[bundle as usize];
                *owner = if *owner == REMAINDER { piece } else { *owner };
            }
        }
        let mut borders = |block: Block, is_live: [bool; 2]| {
            [0, 1].map(|end| {
                let piece =
                    if is_live[end] { self.owners[self.bundles.around(block)[end] as usize] } else { REMAINDER };
                let home = Some(homes[piece]).filter(|&home| home != Home::Any);
                Border { piece, taken: home.and_then(|home| self.cache.cursor(state, home).taken(state, block)) }
            })
        };
        for used in &uses.blocks {
            blocks::cut_used(state, uses, &mut plan, used, borders(used.block, [used.is_live_in, used.is_live_out]));
        }
        for &block in &uses.through {
            blocks::cut_through(state, uses, &mut plan, block, borders(block, [true; 2]));
        }
        regions.iter().flat_map(|region| &region.bundles).for_each(|&bundle| self.owners[bundle as usize] = REMAINDER);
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
