//! The default policies. Long ranges go first, while there is room for them, and short ones fill the
//! gaps; what does not fit is found early, and split against the real interference.

use super::{Contest, Eviction, Priority};
use crate::mir::VReg;
use crate::pass::greedy::state::{Stage, State};
use crate::pass::greedy::{hints, weights};

pub struct Standard;

/// Sizes are counted in sixteenths of an instruction.
fn fixed_point(instructions: f32) -> u64 {
    ((instructions * 16.0) as u64).min(u32::MAX.into())
}

impl Priority for Standard {
    fn of(&self, state: &State, reg: VReg) -> u64 {
        let (machine, range, class) = (state.function.machine, &state.ranges[reg], state.function.class(reg));
        let (whole, options) = (&range.interval.whole, &state.options);
        // The most used range splits first, while the gaps that it needs are still there.
        if range.stage == Stage::Split {
            return weights::undivided(range.weight, range.size).to_bits().into();
        }
        // Ranges of one block colour best in order, as in linear scan, unless they are so long that they may spill.
        let is_giant = !options.reverses_local && range.size > 2.0 * state.registers.order(class).len() as f32;
        let in_order =
            range.stage == Stage::Assign && range.is_local && !is_giant && !machine.has_global_priority(class);
        let rank = match (in_order, options.reverses_local) {
            (false, _) => range.size,
            (true, false) => whole.start().distance_to(state.numbering.end()),
            (true, true) => crate::analysis::Point::default().distance_to(whole.end()),
        };
        let (is_global, class_priority) = (u64::from(!in_order), u64::from(machine.class_priority(class)));
        let tier =
            if options.puts_class_first { class_priority << 1 | is_global } else { is_global << 8 | class_priority };
        1 << 48 | u64::from(hints::preferred(state, reg).is_some()) << 47 | tier << 32 | fixed_point(rank)
    }
}

impl Eviction for Standard {
    fn allows(&self, Contest { evictor, victim, follows_hint, breaks_hint }: Contest) -> bool {
        // A victim that can still be split loses little by giving way to a hint.
        evictor.weight > victim.weight || follows_hint && !breaks_hint && victim.stage < Stage::Spill
    }
}
