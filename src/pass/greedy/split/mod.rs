//! Splitting: cutting a range into siblings that can be allocated apart. Each strategy only draws up a [`Draft`].

mod batching;
mod blocks;
mod borders;
mod course;
mod draft;
mod interference;
mod local;
mod placement;
mod plan;
mod region;
mod uses;

use super::standing::Stage;
use super::state::State;
use super::{hints, record, saves};
use crate::context::decisions::{SplitKind, Step};
use crate::machine::PReg;
use crate::mir::{Inst, VReg};
use draft::{Draft, carry_out};
pub use plan::follow_plan;
use region::Regions;
use uses::Uses;

/// A range of at most this many instructions is split by region whatever is left of the budget: it has few blocks.
const SHORT_RANGE: f32 = 64.0;
/// A smaller function has the budget of one of this many instructions, so that ordinary code never meets the limit.
const LEAST_FUNDED: usize = 100_000;

/// Holds what region splitting keeps from one range to the next.
pub struct Splitter {
    /// Built when first needed.
    regions: Option<Regions>,
    /// How many more block visits may go into the function's regions.
    budget: usize,
}

/// Each public method returns whether it split `reg`, whose siblings are then waiting.
impl Splitter {
    pub fn new(state: &State) -> Self {
        let size = state.function().inst_count().max(LEAST_FUNDED);
        Splitter { regions: None, budget: size.saturating_mul(state.options.region_visits) }
    }

    /// Lets `search` look for a region split of `reg`, unless the budget is spent.
    fn by_region(
        &mut self,
        state: &mut State,
        reg: VReg,
        search: impl FnOnce(&mut Regions, &State, &Uses) -> Option<Draft>,
    ) -> Option<Draft> {
        if self.budget == 0 && state.liveness(reg).size > SHORT_RANGE {
            record::step(state, reg, |_| Step::HitLimit("-regalloc-region-budget"));
            return None;
        }
        let regions = self.regions.get_or_insert_with(|| Regions::new(state));
        let draft = search(regions, state, &Uses::new(state, reg));
        self.budget = self.budget.saturating_sub(regions.take_visits());
        draft
    }

    pub fn split(&mut self, state: &mut State, reg: VReg, candidates: &[PReg]) -> bool {
        if state.liveness(reg).is_local {
            return carry_out(state, reg, local::by_gaps(state, reg, candidates), SplitKind::Local)
                || carry_out(state, reg, local::around_instructions(state, reg), SplitKind::Instruction);
        }
        let mut draft = None;
        if state.standing[reg].stage < Stage::SplitAgain {
            draft = self.by_region(state, reg, |regions, state, uses| regions.best_split(state, uses, candidates));
        }
        if self.regions.as_mut().is_some_and(Regions::take_overrun) {
            record::step(state, reg, |_| Step::HitLimit("-grow-region-complexity-budget"));
        }
        if carry_out(state, reg, draft, SplitKind::Region) {
            return true;
        }
        let draft = blocks::isolate_blocks(state, &Uses::new(state, reg));
        carry_out(state, reg, draft, SplitKind::Block)
    }

    /// Lets the hot part of `reg` have `hint`, if the new copies are colder than those it saves.
    pub fn around_hint(&mut self, state: &mut State, reg: VReg, hint: PReg) -> bool {
        if state.standing[reg].stage >= Stage::SplitAgain
            || state.liveness(reg).is_local
            || state.function().attributes.optimises_for_size()
        {
            return false;
        }
        let starts_or_ends_at = |inst: Inst| {
            state.function().instr(inst).writes(reg)
                || !state.range(reg).is_live_at(state.numbering().of(inst).register())
        };
        let budget = hints::saving_among(state, reg, hint, starts_or_ends_at) * state.options.hint_split_share;
        if budget <= 0.0 {
            return false;
        }
        let draft =
            self.by_region(state, reg, |regions, state, uses| regions.split_within(state, uses, &[hint], budget));
        carry_out(state, reg, draft, SplitKind::Hint)
    }

    /// Splits `reg` where that is cheaper than the `price` of saving a callee-saved register for it.
    pub fn avoid_first_use(&mut self, state: &mut State, reg: VReg, candidates: &[PReg], price: f64) -> bool {
        if state.liveness(reg).is_local {
            return false;
        }
        let frequency = saves::peak_frequency(state, reg);
        let others: Vec<PReg> =
            candidates.iter().copied().filter(|&other| state.save_price(other, frequency) == 0.0).collect();
        let draft =
            self.by_region(state, reg, |regions, state, uses| regions.split_within(state, uses, &others, price));
        carry_out(state, reg, draft, SplitKind::FirstUse)
    }
}
