//! Traces a value back through copies, so that two registers can be seen to hold the same thing.

use crate::analysis::{LiveIntervals, Origin, Point};
use crate::machine::Lanes;
use crate::mir::{Function, Inst, VReg};

/// How many copies a value is traced through. Our own bound on the search.
const LONGEST_TRACE: usize = 32;

/// Some lanes of a register as they were defined at one point.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Value {
    pub reg: VReg,
    pub lanes: Lanes,
    pub at: Point,
    pub origin: Origin,
}

/// What `lanes` of `reg` hold at `point`, if they were all defined together.
pub fn value_at(
    intervals: &mut LiveIntervals,
    function: &Function,
    reg: VReg,
    lanes: Lanes,
    point: Point,
) -> Option<Value> {
    let lanes = lanes & function.machine.class_lanes(function.class(reg));
    let mut defs = intervals
        .of(function, reg)
        .ranges()
        .filter(|(part, _)| part.meets(lanes))
        .map(|(_, range)| range.value_at(point).map(|value| range.values[value as usize]));
    let first = defs.next()??;
    defs.all(|def| def.is_some_and(|def| (def.at, def.origin) == (first.at, first.origin))).then_some(Value {
        reg,
        lanes,
        at: first.at,
        origin: first.origin,
    })
}

/// The earliest value of which `value` is a copy.
pub fn root(intervals: &mut LiveIntervals, function: &Function, value: Value) -> Value {
    trace(intervals, function, value).last().map_or(value, |(_, source)| source)
}

/// Whether a copy on the way from its root to `value` takes only a part of its source.
pub fn is_narrowed(intervals: &mut LiveIntervals, function: &Function, value: Value) -> bool {
    trace(intervals, function, value).any(|(copy, _)| !function.instr(copy).reg_at(1).sub.is_whole())
}

/// The copies that `value` came through, the last first, each with the value that it read.
fn trace(intervals: &mut LiveIntervals, function: &Function, mut value: Value) -> impl Iterator<Item = (Inst, Value)> {
    let step = move || {
        let Origin::Inst(def) = value.origin else { return None };
        value = copied(intervals, function, def, value)?;
        Some((def, value))
    };
    std::iter::from_fn(step).take(LONGEST_TRACE)
}

fn copied(intervals: &mut LiveIntervals, function: &Function, def: Inst, value: Value) -> Option<Value> {
    let machine = function.machine;
    let (to, from) = function.instr(def).as_copy().filter(|(to, from)| to.reg == value.reg && from.reads())?;
    let source = from.reg.virt()?;
    let is_all_written = value.lanes == machine.subreg_lanes(to.sub) & machine.class_lanes(function.class(value.reg));
    let bits =
        |reg, sub| machine.subreg_bits(sub).map_or(machine.class_bits(function.class(reg)), |bits| bits.len() as u32);
    // A copy between classes of different widths does not carry the whole of its source.
    if bits(value.reg, to.sub) != bits(source, from.sub) {
        return None;
    }
    let lanes = if is_all_written {
        machine.subreg_lanes(from.sub)
    } else {
        // Lanes of unrelated classes do not correspond.
        if to.sub.is_whole() && from.sub.is_whole() {
            machine.common_subclass(function.class(value.reg), function.class(source))?;
        }
        machine.lanes_in_whole(from.sub, machine.lanes_in_part(to.sub, value.lanes))
    };
    let point = intervals.numbering.of(def);
    value_at(intervals, function, source, lanes, point)
}
