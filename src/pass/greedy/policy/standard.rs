//! The default policies, after LLVM's. Long ranges go first, while there is room for them, and short ones fill the
//! gaps; what does not fit is found early, and split against the real interference.
//!
//! The queue has three parts: registers to be coloured by size, those to be coloured in the order of their block, and
//! last those that wait to be split.

use super::contract::{Contest, Eviction, Priority, QueueOrder, Rank};
use crate::analysis::Point;
use crate::mir::VReg;
use crate::pass::greedy::standing::{Stage, Standing};
use crate::pass::greedy::weights;
use crate::regalloc::Editor;

/// Lengths are compared in sixteenths of an instruction, which tells apart most code that edits have put between two.
const STEPS_PER_INSTRUCTION: f32 = 16.0;
/// A local range of this many instructions for each register of its class may well spill, and so goes by size. The
/// figure is LLVM's.
const GIANT: f32 = 2.0;

pub struct Standard;

/// Where `reg` comes in its block, if it is best coloured in order, as in linear scan. Higher goes first.
fn turn_in_block(editor: &Editor, reg: VReg, order: QueueOrder) -> Option<f32> {
    let function = editor.function();
    let liveness = editor.liveness(reg);
    if !liveness.is_local || function.machine.has_global_priority(function.class(reg)) {
        return None;
    }
    if order.reverses_local {
        return Some(Point::default().distance_to(editor.range(reg).end()));
    }
    if liveness.size > GIANT * editor.order(reg).len() as f32 {
        return None;
    }
    Some(editor.range(reg).start().distance_to(editor.numbering().end()))
}

impl Priority for Standard {
    fn rank(&self, editor: &Editor, reg: VReg, standing: &Standing, order: QueueOrder) -> Rank {
        let size = editor.liveness(reg).size;
        // The most used range splits first, while the gaps that it needs are still there.
        if standing.stage == Stage::Split {
            return Rank::by_weight(weights::undivided(standing.weight, size));
        }
        let turn = if standing.stage == Stage::Assign { turn_in_block(editor, reg, order) } else { None };
        let hinted = u16::from(standing.hint.is_some_and(|hint| hint.resolve(editor, reg).is_some()));
        let by_size = u16::from(turn.is_none());
        let class = editor.function().machine.class_priority(editor.function().class(reg));
        Rank {
            groups: if order.puts_class_first { [1, hinted, class, by_size] } else { [1, hinted, by_size, class] },
            within_group: (turn.unwrap_or(size) * STEPS_PER_INSTRUCTION) as u32,
        }
    }
}

impl Eviction for Standard {
    fn allows(&self, contest: Contest) -> bool {
        // A victim that can still be split loses little by giving way to a hint.
        let yields_to_hint = contest.follows_hint && !contest.breaks_hint && contest.victim.stage < Stage::Spill;
        yields_to_hint || contest.evictor.weight > contest.victim.weight
    }
}
