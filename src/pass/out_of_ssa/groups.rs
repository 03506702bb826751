//! Groups of virtual registers that will become one. Each member lies at a sub-register index of
//! its group's leader, and two members overlap in a lane only where they hold the same value.

use super::values::{Value, is_narrowed, root, value_at};
use crate::analysis::{IntervalUnion, LiveIntervals, Origin, OwnedSegment, Point, ValueDef, side_table};
use crate::machine::{Class, Lanes, Machine, Opcode, SubReg};
use crate::mir::{Function, Inst, RegOperand, VReg};
use cranelift_entity::SecondaryMap;
use smallvec::{SmallVec, smallvec};

/// A segment of a group's live range. Throughout, the register holds what the member `owner` holds at its start.
type MemberSegment = OwnedSegment<VReg>;

#[derive(Clone)]
pub struct Group {
    pub class: Class,
    members: SmallVec<[VReg; 4]>,
    /// The class of the members that inline assembly names.
    asm_class: Option<Class>,
    /// Disjoint lanes of the leader, each with its segments.
    parts: SmallVec<[(Lanes, IntervalUnion<VReg>); 1]>,
    /// Some value of a member is undefined, and has no segments.
    has_undefined: bool,
}

impl Group {
    /// Whether all of it is live wherever a member is read.
    pub fn is_fully_defined(&self) -> bool {
        self.parts.len() == 1 && !self.has_undefined
    }

    pub fn live_lanes(&self, point: Point) -> Lanes {
        self.parts
            .iter()
            .filter(|(_, segments)| segments.covers(point))
            .fold(Lanes::NONE, |all, (lanes, _)| all | *lanes)
    }

    fn size(&self) -> usize {
        self.members.len() + self.parts.iter().map(|(_, segments)| segments.rough_len()).sum::<usize>()
    }

    /// Segments that overlap hold one value, so they fuse.
    fn absorb(&mut self, mut lanes: Lanes, segments: &IntervalUnion<VReg>) {
        for position in 0..self.parts.len() {
            let own = self.parts[position].0;
            if own.meets(lanes) {
                if !lanes.covers(own) {
                    self.parts.push((own & !lanes, self.parts[position].1.clone()));
                    self.parts[position].0 = own & lanes;
                }
                for &segment in segments.iter() {
                    self.parts[position].1.fuse(segment);
                }
                lanes = lanes & !own;
            }
        }
        if !lanes.is_empty() {
            self.parts.push((lanes, segments.clone()));
        }
    }
}

/// The group that `inner` leads is to lie at `index` of `outer`.
#[derive(Clone, Copy)]
struct Join {
    outer: VReg,
    inner: VReg,
    index: SubReg,
}

pub struct Groups {
    pub intervals: LiveIntervals,
    pub machine: Machine,
    /// Absent for a register that is its own leader.
    places: SecondaryMap<VReg, Option<(VReg, SubReg)>>,
    groups: SecondaryMap<VReg, Option<Box<Group>>>,
}

impl Groups {
    pub fn new(function: &Function, intervals: LiveIntervals) -> Self {
        Groups {
            intervals,
            machine: function.machine,
            places: side_table(function.vregs.len()),
            groups: side_table(function.vregs.len()),
        }
    }

    pub fn place(&self, reg: VReg) -> (VReg, SubReg) {
        self.places[reg].unwrap_or((reg, SubReg::WHOLE))
    }

    /// The leader and part that `operand` will name.
    pub fn resolve(&self, operand: RegOperand) -> Option<(VReg, SubReg)> {
        let (leader, index) = self.place(operand.reg.virt()?);
        Some((leader, self.machine.compose(index, operand.sub)?))
    }

    /// The group that `leader` leads, if it has more than one member.
    pub fn joined(&self, leader: VReg) -> Option<&Group> {
        self.groups[leader].as_deref().filter(|group| group.members.len() > 1)
    }

    /// Whether the group that `leader` leads, which a join must have looked at, is dead just after `inst`.
    pub fn dies_at(&self, leader: VReg, inst: Inst) -> bool {
        let after = self.intervals.numbering.of(inst).dead();
        self.groups[leader].as_ref().is_some_and(|group| group.live_lanes(after).is_empty())
    }

    fn take(&mut self, function: &Function, leader: VReg) -> Box<Group> {
        self.groups[leader].take().unwrap_or_else(|| self.singleton(function, leader))
    }

    /// An undefined value conflicts with nothing, so its segments are left out.
    fn singleton(&mut self, function: &Function, reg: VReg) -> Box<Group> {
        let class = function.class(reg);
        let is_asm_operand = self.intervals.def_use[reg].iter().any(|&inst| function.instr(inst).is_inline_asm());
        let asm_class = is_asm_operand.then_some(class);
        let mut group =
            Box::new(Group { class, members: smallvec![reg], asm_class, parts: SmallVec::new(), has_undefined: false });
        let is_defined = |value: ValueDef| {
            value.origin != Origin::Undefined
                && value.inst().is_none_or(|def| function.instr(def).opcode != Opcode::IMPLICIT_DEF)
        };
        for (lanes, range) in self.intervals.of(function, reg).ranges() {
            let mut segments = Vec::with_capacity(range.segments.len() + 3);
            for segment in &range.segments {
                if is_defined(range.values[segment.value as usize]) {
                    segments.push(MemberSegment { start: segment.start, end: segment.end, owner: reg });
                }
            }
            group.has_undefined |= segments.len() < range.segments.len();
            group.parts.push((lanes & function.machine.class_lanes(class), segments.into()));
        }
        group
    }

    fn class(&self, function: &Function, leader: VReg) -> Class {
        self.groups[leader].as_ref().map_or(function.class(leader), |group| group.class)
    }

    /// Makes the two operands of a copy the same register and part, if classes and liveness allow.
    pub fn join(&mut self, function: &Function, a: RegOperand, b: RegOperand) -> bool {
        let (Some(a), Some(b)) = (self.resolve(a), self.resolve(b)) else { return false };
        if a.0 == b.0 {
            return a.1 == b.1;
        }
        let Some((mut join, class)) = self.fit(function, a, b).or_else(|| self.fit(function, b, a)) else {
            return false;
        };
        let mut outer = self.take(function, join.outer);
        let mut inner = self.take(function, join.inner);
        // Merging takes time in proportion to the inner group.
        if join.index.is_whole() && inner.size() > outer.size() {
            std::mem::swap(&mut outer, &mut inner);
            std::mem::swap(&mut join.outer, &mut join.inner);
        }
        let can_join =
            !burdens_assembly(function, &outer, &inner, join.index) && !self.conflict(function, &outer, &inner, join);
        if can_join {
            self.merge(function, join.outer, &mut outer, &inner, join.index);
            outer.class = class;
        } else {
            self.groups[join.inner] = Some(inner);
        }
        self.groups[join.outer] = Some(outer);
        can_join
    }

    /// The join that makes the two parts coincide, and the class of the joined register, if there is one.
    fn fit(
        &self,
        function: &Function,
        (outer, outer_part): (VReg, SubReg),
        (inner, inner_part): (VReg, SubReg),
    ) -> Option<(Join, Class)> {
        let machine = function.machine;
        let index = if outer_part == inner_part {
            SubReg::WHOLE
        } else if inner_part.is_whole() {
            outer_part
        } else if outer_part.is_whole() {
            return None;
        } else {
            machine.subreg_indices().find(|&index| machine.compose(index, inner_part) == Some(outer_part))?
        };
        let class =
            machine.subclass_with_part(self.class(function, outer), index, Some(self.class(function, inner)))?;
        machine.class_is_allocatable(class).then_some((Join { outer, inner, index }, class))
    }

    fn merge(&mut self, function: &Function, leader: VReg, outer: &mut Group, inner: &Group, index: SubReg) {
        for (lanes, segments) in &inner.parts {
            outer.absorb(placed_lanes(function, inner, *lanes, index), segments);
        }
        for &member in &inner.members {
            let composed = function.machine.compose(index, self.place(member).1);
            self.places[member] = Some((leader, composed.expect("a part of a part is a part")));
        }
        outer.members.extend_from_slice(&inner.members);
        outer.has_undefined |= inner.has_undefined;
        outer.asm_class = outer.asm_class.or(inner.asm_class);
    }

    fn conflict(&mut self, function: &Function, outer: &Group, inner: &Group, join: Join) -> bool {
        for (lanes, incoming) in &inner.parts {
            let lanes = placed_lanes(function, inner, *lanes, join.index);
            for (own, resident) in outer.parts.iter().filter(|(own, _)| own.meets(lanes)) {
                let shared = [*own & lanes, function.machine.lanes_in_part(join.index, *own & lanes)];
                let differs = |&new: &MemberSegment| {
                    resident
                        .during(new.start..new.end)
                        .any(|&old| !self.may_overlap(function, [old, new], shared, join))
                };
                if incoming.iter().any(differs) {
                    return true;
                }
            }
        }
        false
    }

    /// `lanes` are those of each segment's own leader.
    fn may_overlap(
        &mut self,
        function: &Function,
        segments: [MemberSegment; 2],
        lanes: [Lanes; 2],
        join: Join,
    ) -> bool {
        let values = [0, 1].map(|side| {
            let MemberSegment { owner: member, start, .. } = segments[side];
            let own_lanes = function.machine.lanes_in_part(self.place(member).1, lanes[side]);
            value_at(&mut self.intervals, function, member, own_lanes, start)
        });
        let [Some(a), Some(b)] = values else { return false };
        let later = segments[0].start.max(segments[1].start);
        root(&mut self.intervals, function, a) == root(&mut self.intervals, function, b)
            && [a, b].into_iter().all(|value| value.at != later || self.may_redefine(function, value, join))
    }

    /// Whether the copy that defines `value` may write it over an equal value. Two kinds must vanish in the join. One
    /// that takes only a part of its source may clear the bits above that part, even those without a lane. One after an
    /// early exit would make the older value look dead, although a label or a landing pad reads it.
    fn may_redefine(&mut self, function: &Function, value: Value, join: Join) -> bool {
        let Origin::Inst(def) = value.origin else { return true };
        let joined = |operand| match self.resolve(operand)? {
            (leader, sub) if leader == join.inner => Some((join.outer, function.machine.compose(join.index, sub)?)),
            place => Some(place),
        };
        if function.instr(def).as_copy().is_none_or(|(to, from)| joined(to) == joined(from)) {
            return true;
        }
        let numbering = &self.intervals.numbering;
        let early_exit = function.early_exit(function.block_of(def));
        early_exit.is_none_or(|exit| numbering.of(def) < numbering.of(exit))
            && !is_narrowed(&mut self.intervals, function, value)
    }
}

/// Inline assembly may need every register, and no split or spill takes one of its operands apart again. So an
/// operand must not become part of a tuple, or be bound to the class of another operand.
fn burdens_assembly(function: &Function, outer: &Group, inner: &Group, index: SubReg) -> bool {
    let Some(class) = inner.asm_class else { return false };
    outer.asm_class.is_some_and(|other| other != class)
        || !index.is_whole() && function.machine.has_disjoint_parts(outer.class)
}

/// Where `lanes` of `inner` land when it is put at `index`.
fn placed_lanes(function: &Function, inner: &Group, lanes: Lanes, index: SubReg) -> Lanes {
    let machine = function.machine;
    let is_all = !index.is_whole() && lanes.covers(machine.class_lanes(inner.class));
    if is_all { machine.subreg_lanes(index) } else { machine.lanes_in_whole(index, lanes) }
}
