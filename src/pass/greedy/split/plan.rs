//! The spill plan: chooses what goes to memory for the whole function at once, by pressure, before any register is picked.
//!
//! A few rounds of [prices](crate::regalloc::crowding) show what each crowded point is worth. Then the values take their
//! [courses](super::course) one by one, those that gain most from a register first, until the points are full. The
//! allocator is left with code that fits its registers in number.

use super::batching::{batches, weighted};
use super::course::{ALL_MEMBERS, Batch, Scratch};
use super::draft::carry_out;
use crate::analysis::elimination::Members;
use crate::context::decisions::SplitKind;
use crate::mir::VReg;
use crate::pass::greedy::standing::Stage;
use crate::pass::greedy::state::State;
use crate::regalloc::crowding::{self, Crowded, Points, Prices, Schedule, Takings, moments_of};
use std::ops::Range;

/// This and the shares were chosen on a dozen programs, whose means vary by 0.3% around them.
const FIRST_STEP: f64 = 0.02;
/// What the values pay of the prices in each pass over them.
const PRICE_SHARES: [f64; 3] = [0.9, 0.5, 0.001];
/// How many values may be live on average. With fewer there is nothing to gain, and the work grows with their number.
const LEAST_LIVE: f32 = 6.0;
const MOST_LIVE: f32 = 200.0;
/// Ten times the largest function of the benchmarks.
const MOST_INSTRUCTIONS: usize = 50_000;

/// A value, by its place among the batches.
#[derive(Clone, Copy)]
struct Value {
    batch: usize,
    member: usize,
}

#[derive(Default)]
struct Plan {
    batches: Vec<Batch>,
    /// The values that are not held throughout, those that gain most from a register first.
    split: Vec<Value>,
}

fn competes(state: &State, points: &Points, reg: VReg) -> bool {
    let standing = &state.standing[reg];
    let mut segments = state.range(reg).segments.iter();
    standing.stage == Stage::Assign
        && standing.is_spillable()
        && segments.any(|segment| !points.during(reg, &moments_of(segment)).is_empty())
}

/// The registers that each point has for `batches`.
fn capacities(points: &[Crowded], batches: &[Batch]) -> Vec<i32> {
    let mut wanted = Takings::new(points);
    for batch in batches {
        batch.each_claim(ALL_MEMBERS, |points, registers| wanted.add(points, registers));
    }
    points.iter().zip(wanted.totals()).map(|(point, wanted)| (wanted - point.excess).max(0)).collect()
}

/// The values, in the order of what they gain for the registers that they take.
fn by_gain(batches: &mut [Batch], scratch: &mut Scratch, points: &[Crowded], prices: &Prices) -> Vec<Value> {
    let frequencies = Prices::new(points.iter().map(|point| point.frequency));
    let mut ranked = Vec::new();
    for (position, batch) in batches.iter_mut().enumerate() {
        batch.settle(ALL_MEMBERS, scratch, |points| prices.of(points), |_| false);
        for (member, course) in batch.courses.iter().enumerate() {
            let mut size = 0.0;
            batch.each_claim(1 << member, |points, _| size += frequencies.of(points));
            let gain = if size > 0.0 { (course.cost_in_memory - course.paid) / size } else { 0.0 };
            ranked.push((gain, course.reg, Value { batch: position, member }));
        }
    }
    ranked.sort_unstable_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
    ranked.into_iter().map(|(.., value)| value).collect()
}

/// Whether one of `points` has fewer than `registers` left.
fn is_full(room: &[i32], points: &Range<u32>, registers: i32) -> bool {
    room[points.start as usize..points.end as usize].iter().any(|&room| room < registers)
}

fn take(room: &mut [i32], points: &Range<u32>, registers: i32) {
    for room in &mut room[points.start as usize..points.end as usize] {
        *room -= registers;
    }
}

/// Gives each value its best course in the room that the others leave. Later passes take up what is still idle.
///
/// But for ties, room only shrinks: lower prices make a value want more, and never less. So a course that was found
/// along with that of another member is still the best at its own turn, if it fits.
fn fill(plan: &mut Plan, scratch: &mut Scratch, mut room: Vec<i32>, prices: &Prices) {
    for share in PRICE_SHARES {
        let mut waiting: Vec<Members> = vec![0; plan.batches.len()];
        for value in &plan.split {
            waiting[value.batch] |= 1 << value.member;
        }
        let mut is_repriced = vec![false; plan.batches.len()];
        plan.split.retain(|&Value { batch: position, member }| {
            let batch = &mut plan.batches[position];
            let width = batch.width;
            let is_full = |points: &_| is_full(&room, points, width);
            let is_current = is_repriced[position] || batch.is_whole(member);
            if !is_current || batch.oversteps(member, is_full) {
                batch.settle(waiting[position], scratch, |points| share * prices.of(points), is_full);
                is_repriced[position] = true;
            }
            waiting[position] &= !(1 << member);
            batch.grant(member, |points, registers| take(&mut room, points, registers));
            !batch.is_whole(member)
        });
    }
}

fn plan(state: &State) -> Plan {
    if state.options.plan_rounds == 0 {
        return Plan::default();
    }
    let function = state.function();
    let regs: Vec<VReg> = function.vregs.keys().filter(|&reg| state.needs_register(reg)).collect();
    let length = state.numbering().end().position();
    let live: f32 = regs.iter().map(|&reg| state.liveness(reg).size).sum::<f32>() / length as f32;
    if !(LEAST_LIVE..=MOST_LIVE).contains(&live) || length > MOST_INSTRUCTIONS {
        return Plan::default();
    }
    let values: Vec<_> = regs.iter().map(|&reg| (reg, &state.liveness(reg).interval)).collect();
    let mut points =
        Points::new(function, state.backend(), state.registers(), state.numbering(), &state.flow().frequency, &values);
    if points.crowded.is_empty() {
        return Plan::default();
    }
    for point in &mut points.crowded {
        point.frequency = weighted(point.frequency);
    }
    let mut batches = batches(state, &points, regs.into_iter().filter(|&reg| competes(state, &points, reg)));
    let mut scratch = Scratch::default();
    let room = capacities(&points.crowded, &batches);
    let schedule = Schedule { rounds: state.options.plan_rounds, first_step: FIRST_STEP, deadline: None };
    let found = crowding::search(&points.crowded, &room, schedule, |prices, takings| {
        let mut paid = 0.0;
        for batch in &mut batches {
            batch.settle(ALL_MEMBERS, &mut scratch, |points| prices.of(points), |_| false);
            batch.each_claim(ALL_MEMBERS, |points, registers| takings.add(points, registers));
            paid += batch.courses.iter().map(|course| course.paid).sum::<f64>();
        }
        paid
    });
    let split = by_gain(&mut batches, &mut scratch, &points.crowded, &found.prices);
    let mut plan = Plan { batches, split };
    fill(&mut plan, &mut scratch, room, &found.prices);
    plan
}

/// Splits the values of `state`, into whose code nothing has been inserted yet, as the plan says. What is not held may
/// still get a register that turns out to be free.
pub fn follow_plan(state: &mut State) {
    let Plan { batches, split } = plan(state);
    for Value { batch, member } in split {
        let reg = batches[batch].courses[member].reg;
        if state.needs_register(reg) {
            state.editor.renumber_if_dense();
            let draft = batches[batch].draft(state, member);
            carry_out(state, reg, Some(draft), SplitKind::Plan);
        }
    }
}
