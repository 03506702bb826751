//! Shrink-wrapping: moves the prologue and epilogue in from the function's ends, so that paths
//! which need no frame pay for none.
//!
//! The save point is the lowest block outside all cycles that dominates everything that needs the
//! frame. The frame then lasts for the blocks that it dominates, and each way out of those takes a
//! restore point. A noreturn block that only calls may be left outside, and gets a frame of its
//! own from `pei`. Where needy blocks are far apart and cold, [`several`] save points may do better.
//! Within the frame, `pei` may then save single registers on just the paths that use them.

mod needs;
mod several;

use super::unwind_cost;
use crate::analysis::{DominatorTree, Flow, is_live_at, reached_from};
use crate::context::{Context, counters};
use crate::knobs::{Knob, Settings};
use crate::machine::UnitSet;
use crate::mir::{Block, Function, FunctionFlags, Problem};
use crate::target::{Backend, Execution, Exits, Frames, Stage, redirect};
use std::collections::BTreeMap;

const ENABLE: Knob =
    Knob::flag("enable-shrink-wrap", true, "Choose save and restore points away from the function's ends");
const SPLIT: Knob = Knob::flag(
    "enable-shrink-wrap-region-split",
    true,
    "Add a block to hold the epilogue where paths with and without a frame join",
);
const SINGLE: Knob = Knob::flag(
    "shrink-wrap-single-point",
    false,
    "Keep to one save and one restore point for all registers, as llc does",
);
pub const KNOBS: &[&Knob] = &[&ENABLE, &SPLIT, &SINGLE, &unwind_cost::SCALE];

// These three are judgements, not measurements.
/// Noreturn blocks get frames of their own if the function's then runs less than this share as often.
const WORTHWHILE_SHARE: f64 = 0.85;
/// What each such frame counts for its size, in runs of the entry block.
const PRICE_OF_A_NORETURN_FRAME: f64 = 0.06;
/// How many save points are priced, since each takes a walk over the blocks.
const MOST_SAVE_POINTS: usize = 8;

counters! { "shrink-wrap":
    WRAPPED "NumCandidates" "Number of shrink-wrapping candidates",
}

/// A way out of the blocks that have a frame.
enum Exit {
    AtEndOf(Block),
    /// The edges from these blocks to that one need a block of their own.
    OnEdges(Vec<Block>, Block),
}

/// A block that can take the prologue, with the ways out of the blocks that it dominates.
struct SavePoint {
    save: Block,
    exits: Vec<Exit>,
}

pub fn run(function: &mut Function, cx: &mut Context) -> Result<(), Problem> {
    cx.backend.check_supported(function, Stage::Frames)?;
    // A wave must save its registers under the mask that it was called with.
    let Execution::Threads(frames) = cx.backend.execution() else { return Ok(()) };
    let is_wrapped = !function.frame.save_points.is_empty();
    if !cx.settings.flag(&ENABLE) || is_wrapped || must_start_with_frame(function, frames) {
        return Ok(());
    }
    if cx.frames_follow && frames.needs_plain_frame(function) {
        return Ok(());
    }
    // llc's own prologue insertion would silently ignore all restore points but the first.
    let is_single = cx.settings.flag(&SINGLE) || !cx.frames_follow;
    let Some(needy) = needs::blocks_needing_frame(function, cx)? else { return Ok(()) };
    let flow = cx.flow(function);
    let needy: Vec<Block> = needy.into_iter().filter(|&block| flow.order.is_reachable(block)).collect();
    let search = Search { function, backend: cx.backend, flow: &flow, is_single, may_split: cx.settings.flag(&SPLIT) };
    let usual = search.save_points(&needy).next();
    let past_noreturn_blocks = if is_single { None } else { search.past_noreturn_blocks(&needy, usual.as_ref())? };
    let mut points = Vec::from_iter(past_noreturn_blocks.or(usual));
    if !is_single && may_have_several_frames(function, cx.backend) {
        let runs = flow.frequency[points.first().map_or(function.entry(), |point| point.save)];
        points = search.several(&needy, runs * WORTHWHILE_SHARE)?.unwrap_or(points);
    }
    let runs = points.iter().map(|point| flow.frequency[point.save]).sum();
    if points.is_empty() || cx.frames_follow && !search.pays_for_unwind_rules(runs, frames, cx.settings)? {
        return Ok(());
    }
    function.frame.restore_points.clear();
    for SavePoint { save, exits } in points {
        function.frame.save_points.push((save, Vec::new()));
        for exit in exits {
            let restore = restore_block(function, cx.backend, exit);
            function.frame.restore_points.push((restore, Vec::new()));
        }
    }
    cx.count(WRAPPED);
    Ok(())
}

struct Search<'a> {
    function: &'a Function,
    backend: &'a dyn Backend,
    flow: &'a Flow,
    is_single: bool,
    may_split: bool,
}

impl Search<'_> {
    /// The blocks other than the entry whose frame would cover all of `needy`, from the lowest up.
    fn save_points(&self, needy: &[Block]) -> impl Iterator<Item = SavePoint> {
        let dominators = &self.flow.dominators;
        let lowest = needy.first().and_then(|&first| needy.iter().try_fold(first, |a, &b| dominators.meet(a, b)));
        std::iter::successors(lowest, |&block| dominators.parent(block))
            .take_while(|&block| block != self.function.entry())
            .filter_map(|block| self.save_point_at(block))
    }

    fn save_point_at(&self, save: Block) -> Option<SavePoint> {
        if self.flow.cycles.of(save).is_some() || !can_take_prologue(self.function, self.backend, save) {
            return None;
        }
        let exits = exits(self.function, self.backend, &self.flow.dominators, save)?;
        let needs_split = exits.iter().any(|exit| matches!(exit, Exit::OnEdges(..)));
        if self.is_single && exits.len() != 1 || needs_split && !self.may_split {
            return None;
        }
        Some(SavePoint { save, exits })
    }

    /// The frame is set up `runs` times a call.
    fn pays_for_unwind_rules(&self, runs: f64, frames: &dyn Frames, settings: &Settings) -> Result<bool, Problem> {
        let function = self.function;
        let frequency = &self.flow.frequency;
        let cost = unwind_cost::of_stated_rows(function, frames, frequency, settings);
        if cost == 0.0 {
            return Ok(true);
        }
        let written =
            UnitSet::of(function.machine, function.unordered_insts().flat_map(|inst| function.instr(inst).phys_defs()));
        let saves = frames.callee_saved(function)?.into_iter().filter(|&reg| written.meets(function.machine, reg));
        // Each way, one instruction moves SP and one moves each register.
        let frame_code = 2.0 * (1.0 + saves.count() as f64 * frames.save_share(function));
        Ok((1.0 - runs) * frame_code > cost)
    }

    /// Two or more save points that cover `needy`, if they cost less than `limit`.
    fn several(&self, needy: &[Block], limit: f64) -> Result<Option<Vec<SavePoint>>, Problem> {
        let can_save =
            |block| self.flow.cycles.of(block).is_none() && can_take_prologue(self.function, self.backend, block);
        let Some(saves) = several::cheapest(self.function, self.flow, needy, limit, can_save) else { return Ok(None) };
        if !several::are_independent(self.function, self.backend, self.flow, &saves)? {
            return Ok(None);
        }
        Ok(saves.into_iter().map(|save| self.save_point_at(save)).collect())
    }

    /// A save point that is colder than the `usual` one, because it leaves some noreturn blocks to frames of their own.
    fn past_noreturn_blocks(&self, needy: &[Block], usual: Option<&SavePoint>) -> Result<Option<SavePoint>, Problem> {
        let function = self.function;
        let callee_saved = self.backend.callee_saved(function)?;
        let (ends, rest): (Vec<Block>, Vec<Block>) = needy
            .iter()
            .partition(|&&block| needs::is_light_noreturn_block(function, self.backend, &callee_saved, block));
        if ends.is_empty() || !may_have_several_frames(function, self.backend) {
            return Ok(None);
        }
        let frequency = &self.flow.frequency;
        let limit = frequency[usual.map_or(function.entry(), |usual| usual.save)] * WORTHWHILE_SHARE;
        let left_out =
            |point: &SavePoint| ends.iter().filter(|&&end| !self.flow.dominators.dominates(point.save, end)).count();
        // The callee of a noreturn block that comes after the epilogue might still use the frame.
        let is_sound = |point: &SavePoint| {
            let reached = reached_from(function, [point.save]);
            ends.iter().all(|&end| self.flow.dominators.dominates(point.save, end) || !reached.contains(end))
        };
        let price = |point: &SavePoint| frequency[point.save] + left_out(point) as f64 * PRICE_OF_A_NORETURN_FRAME;
        let save_points = self.save_points(if rest.is_empty() { &ends[..1] } else { &rest }).take(MOST_SAVE_POINTS);
        let cheap = save_points.filter(|point| price(point) < limit && is_sound(point));
        Ok(cheap.min_by(|a, b| price(a).total_cmp(&price(b))))
    }
}

fn may_have_several_frames(function: &Function, backend: &dyn Backend) -> bool {
    let attributes = &function.attributes;
    let pushes = || backend.all_call_frame_markers(function).iter().any(|(_, marker)| marker.moved_by_others > 0);
    let shape = backend.frame_shape(function);
    !(attributes.optimises_for_size() || shape.is_realigned || !shape.reserves_call_frame || pushes())
}

fn must_start_with_frame(function: &Function, frames: &dyn Frames) -> bool {
    const ATTRIBUTES: [&str; 10] = [
        "interrupt",
        "shadowcallstack",
        "naked",
        "optnone",
        "split-stack",
        "sanitize_address",
        "sanitize_thread",
        "sanitize_memory",
        "sanitize_type",
        "sanitize_hwaddress",
    ];
    function.flags.intersects(FunctionFlags::RETURNS_TWICE | FunctionFlags::CALLS_UNWIND_INIT)
        || ATTRIBUTES.iter().any(|attribute| function.attributes.has(attribute))
        // Every return must be authenticated, and signing is part of the prologue.
        || function.attributes.get("sign-return-address") == Some("all")
        || function.attributes.convention.ends_with("intrcc")
        || frames.platform().probe_interval(function).is_some()
}

fn can_take_prologue(function: &Function, backend: &dyn Backend, block: Block) -> bool {
    let flags_are_live =
        || backend.flags_register().is_some_and(|flags| is_live_at(function, function.start_of(block), flags));
    !(function[block].is_entered_abnormally() || backend.frame_shape(function).is_realigned && flags_are_live())
}

fn exits(function: &Function, backend: &dyn Backend, dominators: &DominatorTree, save: Block) -> Option<Vec<Exit>> {
    let is_inside = |block: Block| dominators.contains(block) && dominators.dominates(save, block);
    let mut exits = Vec::new();
    let mut leaving = BTreeMap::<Block, Vec<Block>>::new();
    let mut noreturn = None;
    for block in function.blocks().filter(|&block| is_inside(block)) {
        for next in function.successors(block).filter(|&next| !is_inside(next)) {
            leaving.entry(next).or_default().push(block);
        }
        if function.is_return_block(block) {
            exits.push(Exit::AtEndOf(block));
        } else if function.successors(block).len() == 0 {
            noreturn = Some(Exit::AtEndOf(block));
        }
    }
    for (target, sources) in leaving {
        if function[target].is_entered_abnormally()
            || sources.iter().any(|&source| Exits::of(function, backend, source).is_none())
        {
            return None;
        }
        let only_jumps =
            |source| Exits::of(function, backend, source).is_some_and(|exits| exits.conditionals.is_empty());
        exits.push(match sources[..] {
            [only] if function.successors(only).len() == 1 && only_jumps(only) => Exit::AtEndOf(only),
            _ => Exit::OnEdges(sources, target),
        });
    }
    // A frame that is never left still needs a restore point in the text.
    if exits.is_empty() { Some(vec![noreturn?]) } else { Some(exits) }
}

fn restore_block(function: &mut Function, backend: &dyn Backend, exit: Exit) -> Block {
    match exit {
        Exit::AtEndOf(block) => block,
        Exit::OnEdges(sources, target) => redirect(function, backend, &sources, target, sources[sources.len() - 1]),
    }
}

/// Whether `pei`, coming after this pass, may save registers outside the prologue.
pub fn allows_separate_saves(function: &Function, backend: &dyn Backend, settings: &Settings) -> bool {
    let Execution::Threads(frames) = backend.execution() else { return false };
    function.block_count() > 1
        && settings.flag(&ENABLE)
        && !settings.flag(&SINGLE)
        && !must_start_with_frame(function, frames)
        && !frames.needs_plain_frame(function)
}
