//! The edits that splitting and spilling are made of. Each keeps the numbering and the occurrence
//! lists current; intervals are the caller's to refresh.

use super::DEAD_DEFS;
use super::state::{Range, Stage, State};
use crate::analysis::{Numbering, Origin, Point, Side, UnionFind};
use crate::machine::Property;
use crate::mir::{Inst, Instr, InstrRef, Place, RegOperand, VReg};
use crate::pass::remat;
use smallvec::{SmallVec, smallvec};

/// A new, empty range in the family of `parent`.
pub fn new_piece(state: &mut State, parent: VReg, stage: Stage) -> VReg {
    let piece = state.function.new_vreg_like(parent);
    state.family_mut(parent).pieces.push(piece);
    let (original, generation) = (Some(state.original(parent)), state.ranges[parent].generation);
    state.ranges.push(Range { original, stage, generation, ..Range::default() });
    piece
}

/// A new, empty range like `model` that is of no family, so that debug values never take it for another.
pub fn new_stranger(state: &mut State, model: VReg) -> VReg {
    state.ranges.push(Range { stage: Stage::Final, ..Range::default() });
    state.function.new_vreg_like(model)
}

pub fn insert(state: &mut State, place: Place, instr: Instr, side: Side) -> Inst {
    let inst = state.function.insert(place, instr);
    state.numbering.insert(state.function, inst, side);
    state.occurrences.record(inst, state.function.instr(inst));
    inst
}

pub fn replace(state: &mut State, old: Inst, instr: Instr) -> Inst {
    let new = state.function.replace(old, instr);
    state.numbering.replace(state.function, old, new);
    state.occurrences.record(new, state.function.instr(new));
    // The other registers keep their intervals, but their lists and values must name the new instruction.
    for reg in state.function.instr(old).regs().filter_map(|operand| operand.reg.virt()) {
        let (insts, interval) = (&mut state.occurrences[reg], &mut state.ranges[reg].interval);
        if insts.last() == Some(&new)
            && let Some(position) = position_in(&insts[..insts.len() - 1], old, &state.numbering)
        {
            insts.swap_remove(position);
        }
        if !state.function.instr(old).writes(reg) {
            continue;
        }
        let ranges = std::iter::once(&mut interval.whole).chain(interval.parts.iter_mut().map(|(_, range)| range));
        for range in ranges {
            let Some(value) = range.value_at(state.numbering.of(old).register()) else { continue };
            let origin = &mut range.values[value as usize].origin;
            if *origin == Origin::Inst(old) {
                *origin = Origin::Inst(new);
            }
        }
    }
    new
}

/// A list is in order, but for what has been added since its last refresh.
fn position_in(insts: &[Inst], wanted: Inst, numbering: &Numbering) -> Option<usize> {
    let in_order = insts.binary_search_by_key(&numbering.of(wanted), |&inst| numbering.of(inst));
    in_order
        .ok()
        .filter(|&position| insts[position] == wanted)
        .or_else(|| insts.iter().position(|&inst| inst == wanted))
}

pub fn rename(state: &mut State, inst: Inst, from: VReg, to: VReg) {
    state.function.instr_mut(inst).rename(from, to);
    state.occurrences[to].push(inst);
}

/// Where a reload for `inst` goes: terminators must stay together.
pub fn place_before(state: &State, inst: Inst) -> Place {
    let function = &*state.function;
    if function.is(inst, Property::Terminator) {
        function.before_terminators(function.block_of(inst))
    } else {
        function.before(inst)
    }
}

/// Narrows the classes of the registers in `instr`, unless one of them is assigned outside its new class.
pub fn admit(state: &mut State, instr: InstrRef) -> bool {
    let still_fits = |&(reg, class): &(VReg, _)| {
        state.ranges[reg].assigned.is_none_or(|assigned| state.function.machine.contains(class, assigned))
    };
    state.function.classes_for(instr).is_some_and(|classes| classes.iter().all(still_fits))
        && state.function.constrain_for(instr)
}

/// Gives `reg` the widest class that its instructions allow.
pub fn inflate(state: &mut State, reg: VReg) {
    let function = &*state.function;
    let widest = function.machine.widest_class(function.class(reg));
    if widest != function.class(reg)
        && let Some(class) = state.occurrences[reg]
            .iter()
            .try_fold(widest, |class, &inst| function.class_allowed_by(function.instr(inst), reg, class))
    {
        state.function.set_class(reg, class);
    }
}

/// The instruction that computes what the family of `reg` holds at `point`, if it can be repeated.
pub fn recipe_at<'s>(state: &'s State, reg: VReg, point: Point) -> Option<&'s Instr> {
    let family = state.family(reg)?;
    family.recipes[family.values.value_at(point)? as usize].as_ref()
}

/// `recipe`, made to write `to` at `place`. An assigned register must suit it as it is; another's class is narrowed.
pub fn repeat(state: &mut State, recipe: InstrRef, to: RegOperand, place: Place) -> Option<Instr> {
    let (instr, class) = remat::repeat(state.function, state.cx.backend, recipe, to, place)?;
    if let Some((reg, class)) = to.reg.virt().zip(class) {
        if state.ranges[reg].assigned.is_some_and(|assigned| !state.function.machine.contains(class, assigned)) {
            return None;
        }
        state.function.set_class(reg, class);
    }
    Some(instr)
}

/// Refreshes `regs`, deleting the definitions that have lost their last reader, and what only fed those.
pub fn refresh_and_prune(state: &mut State, regs: impl IntoIterator<Item = VReg>) {
    let mut pending: Vec<VReg> = regs.into_iter().collect();
    while let Some(reg) = pending.pop() {
        // A family is founded on the range as it was before any edit.
        state.family_mut(reg);
        state.refresh(reg);
        let whole = &state.ranges[reg].interval.whole;
        let unread = whole.segments.iter().filter(|segment| segment.end == segment.start.dead());
        for def in unread.filter_map(|segment| whole.values[segment.value as usize].inst()).collect::<Vec<_>>() {
            let instr = state.function.instr(def);
            if state.function.is_removable(def) && instr.defs().all(|operand| operand.reg == reg || operand.is_dead()) {
                for other in instr.regs().filter_map(|operand| operand.reg.virt()).collect::<Vec<_>>() {
                    state.family_mut(other);
                    pending.extend(Some(other).filter(|other| !pending.contains(other)));
                }
                state.function.remove(def);
                state.cx.count(DEAD_DEFS);
            }
        }
    }
}

/// Numbers the values of `reg` by the connected part of its range that they belong to.
fn components(state: &State, reg: VReg) -> Vec<u32> {
    let whole = &state.ranges[reg].interval.whole;
    let mut sets = UnionFind::new(whole.values.len());
    for (value, def) in (0..).zip(&whole.values) {
        let inputs: SmallVec<[Point; 4]> = match def.origin {
            Origin::Merge => state
                .function
                .predecessors(state.numbering.block_at(def.at))
                .iter()
                .map(|&pred| state.numbering.span(pred).end)
                .collect(),
            Origin::Inst(_) => smallvec![def.at],
            Origin::Undefined => smallvec![],
        };
        for input in inputs.into_iter().filter_map(|point| whole.value_at(point.just_before())) {
            sets.join(value, input);
        }
    }
    (0..whole.values.len() as u32).map(|value| sets.root(value)).collect()
}

/// Gives each connected part of the range of `reg` a register of its own, and returns them all.
pub fn separate(state: &mut State, reg: VReg) -> SmallVec<[VReg; 2]> {
    let mut pieces = smallvec![reg];
    let roots = if state.ranges[reg].interval.whole.values.len() > 1 { components(state, reg) } else { Vec::new() };
    if roots.iter().all(|&root| root == 0) {
        return pieces;
    }
    let mut owners = vec![reg; roots.len()];
    for value in (1..roots.len()).filter(|&value| roots[value] as usize == value) {
        owners[value] = new_piece(state, reg, state.ranges[reg].stage);
        pieces.push(owners[value]);
    }
    for inst in state.occurrences[reg].clone() {
        let (whole, point) = (&state.ranges[reg].interval.whole, state.numbering.of(inst));
        let value = if state.function.instr(inst).writes(reg) {
            whole.value_at(point.register())
        } else {
            whole.value_at(point)
        };
        if let Some(owner) = value.map(|value| owners[roots[value as usize] as usize]).filter(|&owner| owner != reg) {
            rename(state, inst, reg, owner);
        }
    }
    pieces.iter().for_each(|&piece| state.refresh(piece));
    pieces
}
