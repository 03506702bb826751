//! What the siblings of one register of the input have in common.

use crate::analysis::{LiveRange, Point};
use crate::mir::{Function, Inst, Instr, Slot, VReg};
use crate::target::Backend;

/// A register of the input, as it was before its first edit.
#[derive(Clone)]
pub struct Original {
    /// Its live range then. The values tell which siblings hold the same thing.
    pub values: LiveRange,
    /// For each value, the instruction that can rematerialise it.
    remats: Vec<Option<Instr>>,
    /// The registers that it has been split into, and itself; the oldest first.
    pub siblings: Vec<VReg>,
    /// It is a tuple that is split and spilled part by part.
    pub is_divisible: bool,
    pub spills: Spills,
}

/// How the siblings use the one stack slot that they share.
#[derive(Clone, Default)]
pub struct Spills {
    pub slot: Option<Slot>,
    /// Plain stores to the slot, which may yet be removed or moved.
    pub stores: Vec<Inst>,
    /// Points at which the slot holds the current value for some other reason.
    pub stored_at: Vec<Point>,
    /// A store may hold less than the whole value, so none stands for another.
    pub keeps_stores: bool,
}

impl Original {
    pub fn new(function: &Function, backend: &dyn Backend, reg: VReg, values: LiveRange, is_divisible: bool) -> Self {
        let mut remats = Vec::with_capacity(values.values.len());
        for value in &values.values {
            let def = value.inst().filter(|&def| backend.is_rematerializable(function, def));
            remats.push(def.map(|def| function.instr(def).to_instr()));
        }
        Original { values, remats, siblings: vec![reg], is_divisible, spills: Spills::default() }
    }

    /// The instruction that can rematerialise the value held at `point`.
    pub fn remat_at(&self, point: Point) -> Option<&Instr> {
        self.remats[self.values.value_at(point)? as usize].as_ref()
    }

    pub fn has_remat(&self) -> bool {
        self.remats.iter().any(Option::is_some)
    }

    pub fn move_points(&mut self, moved: &impl Fn(Point) -> Point) {
        self.values.move_points(moved);
        for point in &mut self.spills.stored_at {
            *point = moved(*point);
        }
    }
}
