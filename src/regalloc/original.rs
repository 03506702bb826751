//! What the siblings of one register of the input have in common.

use crate::analysis::{LiveRange, Point, ValueDef};
use crate::machine::Property;
use crate::mir::{Function, Inst, Instr, RegOperand, Slot, VReg};
use crate::target::Backend;

/// A register of the input, as it was before its first edit.
#[derive(Clone)]
pub struct Original {
    /// Its live range then. The values tell which siblings hold the same thing.
    pub values: LiveRange,
    /// For each value, the instruction that can rematerialise it.
    remats: Vec<Option<Instr>>,
    /// For each value, a cheap instruction that computes it from other registers, and where that stood.
    derivations: Vec<Option<(Instr, Point)>>,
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

/// Whether `def` computes a whole register from whole virtual registers, as cheaply as a reload would fetch it.
fn is_derivable(function: &Function, backend: &dyn Backend, def: Inst) -> bool {
    let instr = function.instr(def);
    let is_source = |operand: &RegOperand| {
        operand.is_use()
            && operand.tie.is_none()
            && operand.sub.is_whole()
            && !operand.is_undef()
            && operand.reg.phys().is_none()
    };
    function.is(def, Property::Rematerializable)
        && backend.waves().is_none()
        && instr
            .operands
            .first()
            .and_then(|first| first.reg())
            .is_some_and(|result| result.is_def() && result.sub.is_whole() && !result.is_early_clobber())
        && instr.regs().skip(1).all(is_source)
        && instr.uses().any(|operand| operand.reg.is_virtual())
        && function.is_removable(def)
        && !function.is_any(def, [Property::MayLoad, Property::MayRaiseFpException])
}

impl Original {
    pub fn new(function: &Function, backend: &dyn Backend, reg: VReg, values: LiveRange, is_divisible: bool) -> Self {
        let mut remats = Vec::with_capacity(values.values.len());
        for value in &values.values {
            let def = value.inst().filter(|&def| backend.is_rematerializable(function, def));
            remats.push(def.map(|def| function.instr(def).to_instr()));
        }
        let derivation = |value: &ValueDef| {
            Some((value.inst().filter(|&def| is_derivable(function, backend, def))?, value.at.base()))
        };
        let derivations = values
            .values
            .iter()
            .map(|value| derivation(value).map(|(def, at)| (function.instr(def).to_instr(), at)))
            .collect();
        Original { values, remats, derivations, siblings: vec![reg], is_divisible, spills: Spills::default() }
    }

    /// The instruction that made the value held at `point`, if it can be rematerialised where its operands are at hand.
    pub fn derivation_at(&self, point: Point) -> Option<&(Instr, Point)> {
        self.derivations[self.values.value_at(point)? as usize].as_ref()
    }

    /// The instruction that can rematerialise the value held at `point`.
    pub fn remat_at(&self, point: Point) -> Option<&Instr> {
        self.remats[self.values.value_at(point)? as usize].as_ref()
    }

    pub fn has_remat(&self) -> bool {
        self.remats.iter().any(Option::is_some) || self.derivations.iter().any(Option::is_some)
    }

    pub fn move_points(&mut self, moved: &impl Fn(Point) -> Point) {
        self.values.move_points(moved);
        for point in self.spills.stored_at.iter_mut().chain(self.derivations.iter_mut().flatten().map(|(_, at)| at)) {
            *point = moved(*point);
        }
    }
}
