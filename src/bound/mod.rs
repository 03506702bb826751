//! A lower bound on what any allocation of a function must pay for spills, reloads and rematerialisations.
//!
//! It is the highest that a search for [prices](crate::regalloc::crowding) finds. Given the prices, the best that each
//! value can do is a minimum cut of its [`model`]. docs/bound.md says what this assumes.

mod model;

use crate::analysis::{DefUse, Flow, Interval, IntervalBuilder, Numbering, Term};
use crate::mir::{Function, Problem, VReg};
use crate::regalloc::Registers;
use crate::regalloc::crowding::{self, Points, Prices, Schedule, Takings};
use crate::target::Backend;
use model::{Model, Web};
use std::time::Instant;

/// With more, the bounds of bzip2 rise by under 3%.
pub const THOROUGH_ROUNDS: usize = 400;
const FIRST_STEP: f64 = 0.1;
/// The bound is lowered by this share, since allocated code has its probabilities rounded anew.
const ROUNDING: f64 = 1e-4;
/// And by this share of all frequencies, since it is a difference of large sums.
const NOISE: f64 = 1e-9;

#[derive(Default)]
pub struct Bound {
    /// In the units of the cost model, for one call.
    pub cost: f64,
    /// How many points have more live values than registers.
    pub crowded_points: usize,
    /// The search was stopped at its deadline. The bound holds all the same.
    pub is_cut_short: bool,
}

#[derive(Clone, Copy)]
pub struct Search {
    /// No class has more registers than this.
    pub register_limit: usize,
    pub rounds: usize,
    pub deadline: Option<Instant>,
}

/// A web, with the prices that its labelling knows.
struct Bidder {
    web: Web,
    charged: Vec<f64>,
    least: Option<f64>,
}

impl Bidder {
    fn bid(&mut self, prices: &Prices, takings: &mut Takings) -> f64 {
        let Web { labelling, claims } = &mut self.web;
        let mut unavoidable = 0.0;
        for (claim, charged) in claims.iter().zip(&mut self.charged) {
            let price = f64::from(claim.registers) * prices.of(&claim.points);
            match claim.held {
                Term::Given(true) => unavoidable += price,
                Term::Variable(_) if price != *charged => {
                    labelling.charge_if(claim.held, true, price - *charged);
                    *charged = price;
                    self.least = None;
                }
                _ => {}
            }
        }
        let least = *self.least.get_or_insert_with(|| labelling.solve());
        for claim in claims.iter().filter(|claim| labelling.answer(claim.held)) {
            takings.add(&claim.points, claim.registers);
        }
        least + unavoidable
    }
}

/// `function` is ready for allocation.
pub fn of(function: &Function, backend: &dyn Backend, search: Search) -> Result<Bound, Problem> {
    if backend.waves().is_some() {
        return Err(Problem::new("a bound is not supported on a GPU, where registers spill to other registers"));
    } else if function.block_count() == 0 {
        return Ok(Bound::default());
    }
    let numbering = Numbering::new(function);
    let def_use = DefUse::new(function);
    let mut builder = IntervalBuilder::default();
    let mut intervals: Vec<(VReg, Interval)> = Vec::new();
    for reg in function.vregs.keys().filter(|&reg| !def_use[reg].is_empty()) {
        let by_lane = function.machine.has_disjoint_parts(function.class(reg));
        intervals.push((reg, builder.build(function, &numbering, reg, &def_use[reg], by_lane)));
    }
    let values: Vec<(VReg, &Interval)> = intervals.iter().map(|(reg, interval)| (*reg, interval)).collect();
    let flow = Flow::new(function);
    let registers = Registers::new(
        function.machine,
        backend.reserved(function),
        backend.callee_saved(function)?,
        search.register_limit,
    );
    let points = Points::new(function, backend, &registers, &numbering, &flow.frequency, &values);
    let Model { webs, fixed_cost } = Model::new(function, backend, &flow, &numbering, &def_use, &points, &intervals);

    let mut bidders: Vec<Bidder> =
        webs.into_iter().map(|web| Bidder { charged: vec![0.0; web.claims.len()], web, least: None }).collect();
    let schedule = Schedule { rounds: search.rounds, first_step: FIRST_STEP, deadline: search.deadline };
    let capacities: Vec<i32> = points.crowded.iter().map(|point| point.capacity).collect();
    let found = crowding::search(&points.crowded, &capacities, schedule, |prices, takings| {
        bidders.iter_mut().map(|bidder| bidder.bid(prices, takings)).sum()
    });
    let noise = NOISE * function.blocks().map(|block| flow.frequency[block]).sum::<f64>();
    let cost = (fixed_cost + (found.bound - noise).max(0.0)) * (1.0 - ROUNDING);
    Ok(Bound { cost, crowded_points: points.crowded.len(), is_cut_short: found.is_cut_short })
}
