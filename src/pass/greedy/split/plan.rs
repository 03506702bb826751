//! The spill plan: chooses what goes to memory for the whole function at once, by pressure, before any register is picked.
//!
//! A few rounds of [prices](crate::regalloc::crowding) show what each crowded point is worth. Then the values take their
//! [courses](super::course) one by one, those that gain most from a register first, until the points are full. The
//! allocator is left with code that fits its registers in number.

use super::course::{Course, CourseBuilder, weighted};
use super::draft::carry_out;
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

fn courses(state: &State, points: &Points, regs: &[VReg]) -> Vec<Course> {
    let mut builder = CourseBuilder::new(state, points);
    let competes = |&&reg: &&VReg| {
        let standing = &state.standing[reg];
        let mut segments = state.range(reg).segments.iter();
        standing.stage == Stage::Assign
            && standing.is_spillable()
            && segments.any(|segment| !points.during(reg, &moments_of(segment)).is_empty())
    };
    regs.iter().filter(competes).map(|&reg| builder.course(reg)).collect()
}

/// The registers that each point has for `courses`.
fn capacities(points: &[Crowded], courses: &[Course]) -> Vec<i32> {
    let mut wanted = Takings::new(points);
    for course in courses {
        course.each_claim(|points, _| wanted.add(points, course.width));
    }
    points.iter().zip(wanted.totals()).map(|(point, wanted)| (wanted - point.excess).max(0)).collect()
}

fn occupy(room: &mut [i32], course: &Course, registers: i32) {
    course.each_held_claim(|points| {
        for room in &mut room[points.start as usize..points.end as usize] {
            *room -= registers;
        }
    });
}

/// Puts the courses in the order of what they gain for the registers that they take.
fn sort_by_gain(courses: &mut Vec<Course>, points: &[Crowded], prices: &Prices) {
    let frequencies = Prices::new(points.iter().map(|point| point.frequency));
    let mut ranked: Vec<(f64, Course)> = Vec::new();
    for mut course in courses.drain(..) {
        let gain = course.cost_in_memory - course.settle(|points| prices.of(points));
        let mut size = 0.0;
        course.each_held_claim(|points| size += frequencies.of(points));
        ranked.push((if size > 0.0 { gain / size } else { 0.0 }, course));
    }
    ranked.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    courses.extend(ranked.into_iter().map(|(_, course)| course));
}

/// Gives each value its best course in the room that the others leave. Later passes take up what is still idle.
fn fill(courses: &mut [Course], mut room: Vec<i32>, prices: &Prices) {
    for (pass, share) in PRICE_SHARES.into_iter().enumerate() {
        for course in courses.iter_mut() {
            let width = course.width;
            if pass > 0 {
                if is_whole(course) {
                    continue;
                }
                occupy(&mut room, course, -width);
            }
            let is_full =
                |points: &Range<u32>| room[points.start as usize..points.end as usize].iter().any(|&room| room < width);
            course.settle(|points| if is_full(points) { f64::MAX } else { share * prices.of(points) });
            occupy(&mut room, course, width);
        }
    }
}

fn is_whole(course: &Course) -> bool {
    let mut is_whole = true;
    course.each_claim(|_, is_held| is_whole &= is_held);
    is_whole
}

/// The courses of the values that are not held throughout.
fn plan(state: &State) -> Vec<Course> {
    if state.options.plan_rounds == 0 {
        return Vec::new();
    }
    let function = state.function();
    let regs: Vec<VReg> = function.vregs.keys().filter(|&reg| state.needs_register(reg)).collect();
    let length = state.numbering().end().position();
    let live: f32 = regs.iter().map(|&reg| state.liveness(reg).size).sum::<f32>() / length as f32;
    if !(LEAST_LIVE..=MOST_LIVE).contains(&live) || length > MOST_INSTRUCTIONS {
        return Vec::new();
    }
    let values: Vec<_> = regs.iter().map(|&reg| (reg, &state.liveness(reg).interval)).collect();
    let mut points =
        Points::new(function, state.backend(), state.registers(), state.numbering(), &state.flow().frequency, &values);
    if points.crowded.is_empty() {
        return Vec::new();
    }
    for point in &mut points.crowded {
        point.frequency = weighted(point.frequency);
    }
    let mut courses = courses(state, &points, &regs);
    let room = capacities(&points.crowded, &courses);
    let schedule = Schedule { rounds: state.options.plan_rounds, first_step: FIRST_STEP, deadline: None };
    let found = crowding::search(&points.crowded, &room, schedule, |prices, takings| {
        let mut paid = 0.0;
        for course in &mut courses {
            paid += course.settle(|points| prices.of(points));
            course.each_held_claim(|points| takings.add(points, course.width));
        }
        paid
    });
    sort_by_gain(&mut courses, &points.crowded, &found.prices);
    fill(&mut courses, room, &found.prices);
    courses.retain(|course| !is_whole(course));
    courses
}

/// Splits the values of `state`, into whose code nothing has been inserted yet, as the plan says. What is not held may
/// still get a register that turns out to be free.
pub fn follow_plan(state: &mut State) {
    for course in plan(state) {
        if state.needs_register(course.reg) {
            state.editor.renumber_if_dense();
            let draft = course.draft(state);
            carry_out(state, course.reg, Some(draft), SplitKind::Plan);
        }
    }
}
