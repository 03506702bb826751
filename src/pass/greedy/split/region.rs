//! Region splitting: for each candidate register, grows the region of bundles in which the value
//! could stay in that register, and cuts the range at the border of the cheapest one.

use super::blocks::{self, PieceAtEnd};
use super::borders::BorderConstraints;
use super::draft::Draft;
use super::interference::{Cache, Home};
use super::placement::{Constraint, Crossing, Placement};
use super::uses::{UseBlock, Uses};
use crate::analysis::{Cycle, EdgeBundle, EdgeBundles};
use crate::machine::PReg;
use crate::mir::Block;
use crate::pass::greedy::standing::Stage;
use crate::pass::greedy::state::State;
use crate::regalloc::split::{COMPLEMENT, Piece};

/// Costs this close count as equal.
const ROUNDING: f64 = 1e-6;

/// The bundles in which the value is to be at `home`. At [`Home::Any`] it is the *compact* region:
/// just what holds the uses together, whatever the interference.
struct Region {
    home: Home,
    bundles: Vec<EdgeBundle>,
    cost: f64,
}

pub struct Regions {
    bundles: EdgeBundles,
    placement: Placement,
    cache: Cache,
    /// What each use block wants in the attempt in hand.
    constraints: Vec<[Constraint; 2]>,
    /// The piece that has each bundle while a draft is drawn up.
    owners: Vec<Piece>,
    /// A region of the range in hand was given up for its size.
    has_overrun: bool,
    /// The placement has been told which blocks the range in hand passes through.
    knows_through: bool,
    /// The blocks looked at since they were last counted.
    visits: usize,
    /// Of the program points in the cache.
    epoch: u32,
}

impl Regions {
    pub fn new(state: &State) -> Self {
        let bundles = EdgeBundles::new(state.function(), &state.flow().frequency);
        Regions {
            placement: Placement::new(&bundles, state.function().block_count()),
            owners: vec![COMPLEMENT; bundles.count()],
            bundles,
            cache: Cache::new(state),
            constraints: Vec::new(),
            epoch: state.epoch(),
            has_overrun: false,
            knows_through: false,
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
    pub fn best_split(&mut self, state: &State, uses: &Uses, candidates: &[PReg]) -> Option<Draft> {
        self.begin(state);
        let compact =
            if uses.through(state).is_empty() { None } else { self.grow(state, uses, Home::Any, f64::INFINITY) };
        let budget = if compact.is_some() { f64::INFINITY } else { uses.blocks.iter().map(cost_of_isolating).sum() };
        let cheapest = self.cheapest(state, uses, candidates, budget);
        self.finish_and_draft(state, uses, cheapest.into_iter().chain(compact).collect())
    }

    /// The best region split whose copies run less often than `budget`.
    pub fn split_within(&mut self, state: &State, uses: &Uses, candidates: &[PReg], budget: f64) -> Option<Draft> {
        self.begin(state);
        let cheapest = self.cheapest(state, uses, candidates, budget);
        self.finish_and_draft(state, uses, cheapest.into_iter().collect())
    }

    fn begin(&mut self, state: &State) {
        self.has_overrun = false;
        if self.epoch != state.epoch() {
            self.cache = Cache::new(state);
            self.epoch = state.epoch();
        }
    }

    fn finish_and_draft(&mut self, state: &State, uses: &Uses, regions: Vec<Region>) -> Option<Draft> {
        if std::mem::take(&mut self.knows_through) {
            self.placement.set_through(uses.through(state), false);
        }
        if regions.is_empty() {
            return None;
        }
        Some(self.cut(state, uses, &regions))
    }

    fn cheapest(&mut self, state: &State, uses: &Uses, candidates: &[PReg], mut budget: f64) -> Option<Region> {
        let matrix = state.matrix();
        // No register that every call clobbers can do better than one that nothing else wants.
        let mut caller_saved_floor = f64::NEG_INFINITY;
        if !state.liveness(uses.reg).crossed.is_empty() && candidates.len() > 2 {
            let ideal = self.grow(state, uses, Home::CallerSaved, budget);
            caller_saved_floor = ideal.map_or(f64::INFINITY, |ideal| ideal.cost);
        }
        let mut best = None;
        let mut last_unused = None;
        for &candidate in candidates {
            // Registers that nothing uses differ only in the calls that clobber them.
            if !matrix.is_used(candidate) {
                let clobbers = Some(matrix.clobbered_by(candidate));
                if clobbers == last_unused {
                    continue;
                }
                last_unused = clobbers;
            }
            if caller_saved_floor >= budget && matrix.is_clobbered_by_all(candidate) {
                continue;
            }
            if let Some(region) = self.grow(state, uses, Home::Register(candidate), budget) {
                budget = region.cost * (1.0 - ROUNDING);
                best = Some(region);
            }
        }
        best
    }

    /// The region for `home`, if there is one that costs less than `budget`.
    fn grow(&mut self, state: &State, uses: &Uses, home: Home, budget: f64) -> Option<Region> {
        let unavoidable = self.find_constraints(state, uses, home, budget)?;
        let has_settled = self.settle(state, uses, home);
        self.has_overrun |= !has_settled;
        self.visits += uses.blocks.len() + self.placement.blocks_seen();
        let cost = unavoidable + (self.unmet_cost(uses) + self.placement.crossing_cost());
        if !has_settled || cost >= budget {
            return None;
        }
        let bundles: Vec<EdgeBundle> = self.placement.in_register().collect();
        (!bundles.is_empty()).then_some(Region { home, bundles, cost })
    }

    /// Returns how often the copies run that the use blocks need in any case, if that is below `budget`.
    fn find_constraints(&mut self, state: &State, uses: &Uses, home: Home, budget: f64) -> Option<f64> {
        let mut cursor = self.cache.cursor(state, home);
        let mut cost = 0.0;
        self.constraints.clear();
        for used in &uses.blocks {
            let taken = cursor.taken(state, used.block);
            let borders = BorderConstraints::of(
                used,
                taken,
                state.numbering().span(used.block).start,
                cursor.last_place(used.block),
            );
            cost += f64::from(borders.copies) * used.frequency;
            if cost >= budget {
                return None;
            }
            self.constraints.push(borders.constraints);
        }
        Some(cost)
    }

    fn settle(&mut self, state: &State, uses: &Uses, home: Home) -> bool {
        if !self.knows_through {
            self.knows_through = true;
            self.visits += uses.through(state).len();
            self.placement.set_through(uses.through(state), true);
        }
        self.placement.reset();
        for (used, constraints) in uses.blocks.iter().zip(&self.constraints) {
            for (bundle, &constraint) in self.bundles.around(used.block).into_iter().zip(constraints) {
                self.placement.constrain(&self.bundles, bundle, constraint, used.frequency);
            }
        }
        let budget = state.options.growth_budget;
        if home != Home::Any {
            let mut cursor = self.cache.cursor(state, home);
            return self.placement.settle(&self.bundles, budget, |block| cursor.crossing(state, block));
        }
        let counted = counted_loop(state, uses);
        let crossing = |block| match counted {
            Some(cycle) if state.flow().cycles.contains(cycle, block) => Crossing::Free,
            _ => Crossing::Unwanted,
        };
        self.placement.settle(&self.bundles, budget, crossing)
    }

    /// How often the copies run that use blocks need where the network went against their constraints.
    fn unmet_cost(&self, uses: &Uses) -> f64 {
        let mut cost = 0.0;
        for (used, constraints) in uses.blocks.iter().zip(&self.constraints) {
            let bundles = self.bundles.around(used.block);
            let is_unmet = |end: usize| {
                self.placement.is_in_register(bundles[end]) != (constraints[end] == Constraint::PreferRegister)
            };
            let copies = u8::from(used.is_live_in && is_unmet(0)) + u8::from(used.is_live_out && is_unmet(1));
            cost += f64::from(copies) * used.frequency;
        }
        cost
    }

    /// Where regions overlap, the earlier keeps the bundle.
    fn cut(&mut self, state: &State, uses: &Uses, regions: &[Region]) -> Draft {
        let mut draft = Draft::new(Stage::Spill);
        let mut homes = vec![Home::Any];
        for region in regions {
            let piece = draft.add_region_piece(uses.live_block_count(state));
            homes.push(region.home);
            for &bundle in &region.bundles {
                if self.owners[bundle as usize] == COMPLEMENT {
                    self.owners[bundle as usize] = piece;
                }
            }
        }
        for used in &uses.blocks {
            let borders = self.pieces_at_ends(state, &homes, used.block, [used.is_live_in, used.is_live_out]);
            blocks::cut_used(state, uses, &mut draft, used, borders);
        }
        for &block in uses.through(state) {
            let borders = self.pieces_at_ends(state, &homes, block, [true; 2]);
            blocks::cut_through(state, uses, &mut draft, block, borders);
        }
        for &bundle in regions.iter().flat_map(|region| &region.bundles) {
            self.owners[bundle as usize] = COMPLEMENT;
        }
        draft
    }

    fn pieces_at_ends(&mut self, state: &State, homes: &[Home], block: Block, is_live: [bool; 2]) -> [PieceAtEnd; 2] {
        let bundles = self.bundles.around(block);
        let mut border = |end: usize| {
            let piece = if is_live[end] { self.owners[bundles[end] as usize] } else { COMPLEMENT };
            let taken = match homes[piece] {
                Home::Any => None,
                home => self.cache.cursor(state, home).taken(state, block),
            };
            PieceAtEnd { piece, taken }
        };
        let entry = border(0);
        let is_alike = is_live[0] == is_live[1] && self.owners[bundles[0] as usize] == self.owners[bundles[1] as usize];
        [entry, if is_alike { entry } else { border(1) }]
    }
}

/// How often the copies run that a piece for this block alone needs.
fn cost_of_isolating(used: &UseBlock) -> f64 {
    if used.is_updated() { 2.0 * used.frequency } else { used.frequency }
}

/// The loop that the range counts, if it looks like an induction variable: better spilled inside the
/// loop's cold blocks than around its back edge.
fn counted_loop(state: &State, uses: &Uses) -> Option<Cycle> {
    if uses.blocks.len() != 2 {
        return None;
    }
    let cycles = &state.flow().cycles;
    let latch_of = |used: &UseBlock| {
        cycles.of(used.block).filter(|&cycle| state.function().has_edge(used.block, cycles.header(cycle)))
    };
    uses.blocks.iter().filter(|used| used.is_updated()).find_map(latch_of)
}
