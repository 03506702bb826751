//! Splitting: cutting a range into pieces that can be allocated apart. Each strategy only draws up a
//! [`plan::Plan`]; one editor carries all plans out.

mod blocks;
mod interference;
mod local;
mod placement;
mod plan;
mod region;
mod uses;

use super::state::{Stage, State};
use super::{BLOCK_SPLITS, HINT_SPLITS, INSTRUCTION_SPLITS, LOCAL_SPLITS, REGION_SPLITS, hints, record, saves};
use crate::machine::PReg;
use crate::mir::{Inst, VReg};
use crate::pass::decisions::{SplitKind, Step};
use plan::Plan;
use region::Regions;
use uses::Uses;

/// A range of at most this many instructions is split by region whatever is left of the budget.
const SHORT_RANGE: f32 = 64.0;
/// A smaller function has the budget of one of this many instructions.
const LEAST_FUNDED: usize = 100_000;

/// Holds what region splitting keeps from one range to the next.
pub struct Splitter {
    /// Built when first needed.
    regions: Option<Regions>,
    /// How many more block visits may go into the function's regions.
    budget: usize,
}

fn carry_out(state: &mut State, reg: VReg, plan: Option<Plan>, kind: SplitKind) -> bool {
    let Some(plan) = plan else { return false };
    record::blocked(state, reg);
    let pieces = plan.apply(state, reg);
    record::step(state, reg, |_| Step::Split { kind, pieces });
    state.cx.count(match kind {
        SplitKind::Region | SplitKind::FirstUse => REGION_SPLITS,
        SplitKind::Hint => HINT_SPLITS,
        SplitKind::Block => BLOCK_SPLITS,
        SplitKind::Local => LOCAL_SPLITS,
        SplitKind::Instruction => INSTRUCTION_SPLITS,
    });
    true
}

impl Splitter {
    pub fn new(state: &State) -> Self {
        let size = state.function.inst_count().max(LEAST_FUNDED);
        Splitter { regions: None, budget: size.saturating_mul(state.options.region_visits) }
    }

    /// Must follow a change of the program points.
    pub fn forget_points(&mut self) {
        self.regions = None;
    }

    /// Lets `search` look for a region split of `reg`, unless the budget is spent.
    fn by_region(
        &mut self,
        state: &mut State,
        reg: VReg,
        search: impl FnOnce(&mut Regions, &State, &Uses) -> Option<Plan>,
    ) -> Option<Plan> {
        if self.budget == 0 && state.ranges[reg].size > SHORT_RANGE {
            record::step(state, reg, |_| Step::HitLimit("-regalloc-region-budget"));
            return None;
        }
        let regions = self.regions.get_or_insert_with(|| Regions::new(state));
        let plan = search(regions, state, &Uses::new(state, reg));
        self.budget = self.budget.saturating_sub(regions.take_visits());
        plan
    }

    /// Each method returns whether it split `reg`, whose pieces are then waiting.
    pub fn split(&mut self, state: &mut State, reg: VReg, candidates: &[PReg]) -> bool {
        if state.ranges[reg].is_local {
            return carry_out(state, reg, local::by_gaps(state, reg, candidates), SplitKind::Local)
                || carry_out(state, reg, local::around_instructions(state, reg), SplitKind::Instruction);
        }
        let by_region = (state.ranges[reg].stage < Stage::SplitAgain)
            .then(|| self.by_region(state, reg, |regions, state, uses| regions.best_split(state, uses, candidates)));
        if self.regions.as_mut().is_some_and(Regions::take_overrun) {
            record::step(state, reg, |_| Step::HitLimit("-grow-region-complexity-budget"));
        }
        carry_out(state, reg, by_region.flatten(), SplitKind::Region)
            || carry_out(
                state,
                reg,
                blocks::isolate_blocks(state, &Uses::without_through(state, reg)),
                SplitKind::Block,
            )
    }

    /// Lets the hot part of `reg` have `hint`, if the new copies are colder than those it saves.
    pub fn around_hint(&mut self, state: &mut State, reg: VReg, hint: PReg) -> bool {
        let range = &state.ranges[reg];
        if range.stage >= Stage::SplitAgain || range.is_local || state.function.attributes.optimises_for_size() {
            return false;
        }
        let ends_there = |inst: Inst| {
            state.function.instr(inst).writes(reg)
                || !range.interval.whole.is_live_at(state.numbering.of(inst).register())
        };
        let budget = hints::saving(state, reg, hint, ends_there) * state.options.hint_split_share;
        let plan = (budget > 0.0).then(|| {
            self.by_region(state, reg, |regions, state, uses| regions.split_within(state, uses, &[hint], budget))
        });
        carry_out(state, reg, plan.flatten(), SplitKind::Hint)
    }

    /// Splits `reg` where that is cheaper than the `price` of saving a callee-saved register for it.
    pub fn avoid_first_use(&mut self, state: &mut State, reg: VReg, candidates: &[PReg], price: f64) -> bool {
        let heat = saves::heat(state, reg);
        let others: Vec<PReg> =
            candidates.iter().copied().filter(|&candidate| state.saves.price(state, candidate, heat) == 0.0).collect();
        let plan = (!state.ranges[reg].is_local).then(|| {
            self.by_region(state, reg, |regions, state, uses| regions.split_within(state, uses, &others, price))
        });
        carry_out(state, reg, plan.flatten(), SplitKind::FirstUse)
    }
}
