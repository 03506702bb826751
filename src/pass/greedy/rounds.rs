//! Allocation for a target that runs waves: one run of the allocator for each [`Round`], and the limits
//! that the execution mask puts on copies of vector registers.
//!
//! Such a copy moves only the threads that are on. So it must follow the instruction that switches the
//! threads of another path back on at a join; and a range across any other change of the mask inside a
//! block is not split at all, but stored after each definition and reloaded before each use.

use super::state::{Stage, State};
use super::{rewrite, weights};
use crate::analysis::Origin;
use crate::machine::{PReg, Property};
use crate::mir::{Block, Function, Inst, Place, Problem, VReg};
use crate::pass::Context;
use crate::target::{MaskChange, Round, RoundEnd, Waves};
use cranelift_entity::SecondaryMap;

/// The round in hand.
pub struct Turn<'c> {
    pub waves: &'c dyn Waves,
    pub round: Round,
    /// For each block, the instruction that copies must follow.
    joins: SecondaryMap<Block, Option<Inst>>,
}

pub fn run<'c>(function: &mut Function, cx: &mut Context<'c>, waves: &'c dyn Waves) -> Result<(), Problem> {
    waves.begin_allocation(function, cx.settings);
    for round in Round::ALL {
        let (first_slot, mut assigned) = (function.frame.objects.next_key(), Vec::<PReg>::new());
        if function.all_insts().any(|inst| names_round(function, waves, round, inst)) {
            let mut state = State::new(function, cx, Some(Turn { waves, round, joins: SecondaryMap::new() }))?;
            restrict(&mut state, waves, round);
            super::run_once(&mut state)?;
            assigned.extend(state.ranges.values().filter_map(|range| range.assigned));
        }
        waves.end_round(function, cx.settings, RoundEnd { round, assigned: &assigned, first_slot })?;
    }
    rewrite::finish(function);
    Ok(())
}

fn names_round(function: &Function, waves: &dyn Waves, round: Round, inst: Inst) -> bool {
    function
        .instr(inst)
        .regs()
        .filter_map(|operand| operand.reg.virt())
        .any(|reg| waves.round_of(function, reg) == round)
}

fn restrict(state: &mut State, waves: &dyn Waves, round: Round) {
    let changes = if round == Round::Vector { find_joins(state, waves) } else { Vec::new() };
    let points: Vec<_> = changes.into_iter().map(|inst| state.numbering.of(inst)).collect();
    for reg in state.waiting.clone() {
        let crosses = |segment: &crate::analysis::Segment| {
            points
                .get(points.partition_point(|&point| point < segment.start))
                .is_some_and(|point| point.dead() < segment.end)
        };
        if round == Round::WholeWave {
            state.ranges[reg].stage = Stage::Final;
            weights::weigh(state, reg);
        } else if state.ranges[reg].interval.whole.segments.iter().any(crosses) {
            state.ranges[reg].stage = Stage::Spill;
            state.family_mut(reg).keeps_stores = true;
        }
    }
}

/// Notes each block's join, and returns the other changes of the mask, in order.
fn find_joins(state: &mut State, waves: &dyn Waves) -> Vec<Inst> {
    let (function, mut others, mut joins) = (&*state.function, Vec::new(), SecondaryMap::new());
    for block in function.blocks() {
        let mut is_leading = true;
        for inst in function.insts(block).filter(|&inst| !function.instr(inst).is_debug()) {
            is_leading = is_leading && !names_round(function, waves, Round::Vector, inst);
            match waves.mask_change(function.instr(inst)) {
                Some(MaskChange::Join) if is_leading && !function.is(inst, Property::Terminator) => {
                    joins[block] = Some(inst)
                }
                Some(_) => others.push(inst),
                None => {}
            }
        }
    }
    state.turn.as_mut().expect("a round is in hand").joins = joins;
    others
}

impl State<'_, '_> {
    /// Whether this run of the allocator is to find `reg` a register.
    #[inline]
    pub fn allocates(&self, reg: VReg) -> bool {
        self.turn.as_ref().is_none_or(|turn| turn.waves.round_of(self.function, reg) == turn.round)
    }

    /// The first place in `block` at which a copy moves the whole value.
    pub fn first_split_place(&self, block: Block) -> Place {
        let join = self.turn.as_ref().and_then(|turn| turn.joins[block]);
        join.map_or(self.function.start_of(block), |join| self.function.after(join))
    }

    /// A terminator that sets the mask may define a register too, and no store can follow it.
    pub fn is_defined_by_terminator(&self, reg: VReg) -> bool {
        let defines =
            |&inst: &Inst| self.function.is(inst, Property::Terminator) && self.function.instr(inst).writes(reg);
        self.turn.is_some() && self.occurrences[reg].iter().any(defines)
    }

    /// The lanes that a partial definition leaves undefined need no register unless something reads them.
    pub fn drop_unread_lanes(&self, interval: &mut crate::analysis::Interval) {
        for (_, range) in interval.parts.iter_mut().filter(|_| self.turn.is_some()) {
            let values = &range.values;
            range.segments.retain(|segment| {
                segment.end != segment.start.dead() || values[segment.value as usize].origin != Origin::Undefined
            });
        }
    }
}
