//! Chooses how each tie is met. A tie costs a copy unless its source dies there, so operands are
//! commuted, or the instruction changed for an untied one, where that looks likely to save it.

use crate::analysis::{LiveIntervals, side_table};
use crate::machine::{Opcode, PReg};
use crate::mir::{Function, Inst, Instr, InstrRef, Reg, VReg};
use crate::target::Backend;
use cranelift_entity::SecondaryMap;
use smallvec::{SmallVec, smallvec};

/// How far chains of copies and ties are followed. Our own bound on the search.
const LONGEST_CHAIN: usize = 6;

/// The (definition, use) pairs whose registers still differ.
pub fn open_ties(instr: InstrRef) -> impl Iterator<Item = (usize, usize)> {
    let pairs = instr
        .indexed_regs()
        .filter(|(_, operand)| operand.is_use())
        .filter_map(|(used, operand)| Some((usize::from(operand.tie?), used)));
    pairs.filter(move |&(def, used)| {
        (instr.reg_at(def).reg, instr.reg_at(def).sub) != (instr.reg_at(used).reg, instr.reg_at(used).sub)
    })
}

#[derive(Default)]
pub struct Choice {
    /// An untied form is best, if the target has one.
    pub unties: bool,
    pub commuted: Option<Box<Instr>>,
}

/// How likely a source is to share a register with the result that it is tied to; the least likely first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Affinity {
    /// The source lives on.
    Interferes,
    /// The source comes from one physical register, and the result goes to another.
    DifferentRegisters,
    /// The source comes from a physical register, and the result goes to none.
    FixedSource,
    Unconstrained,
    /// The result goes to the physical register that the source came from.
    SameRegister,
    /// The result flows back into the source, as around a loop.
    Recurrence,
}

/// Registers that copies and ties link.
type Chain = SmallVec<[Reg; 2 * LONGEST_CHAIN]>;

/// Takes instructions in layout order, and edits none.
pub struct Chooser<'a> {
    function: &'a Function,
    backend: &'a dyn Backend,
    intervals: &'a mut LiveIntervals,
    /// For the result of a tie that is settled, the source whose register it can take over.
    tied_sources: SecondaryMap<VReg, Option<VReg>>,
    /// The answers of [`Chooser::only_def`] so far; a register may have thousands of users.
    defs: SecondaryMap<VReg, Option<Option<Inst>>>,
}

impl<'a> Chooser<'a> {
    pub fn new(function: &'a Function, backend: &'a dyn Backend, intervals: &'a mut LiveIntervals) -> Self {
        Chooser {
            function,
            backend,
            intervals,
            tied_sources: side_table(function.vregs.len()),
            defs: side_table(function.vregs.len()),
        }
    }

    pub fn choose(&mut self, inst: Inst) -> Choice {
        let instr = self.function.instr(inst);
        let mut ties = open_ties(instr);
        let (Some((def, used)), None) = (ties.next(), ties.next()) else { return Choice::default() };
        let (Some(result), Some(source)) = (instr.operands[def].virt(), instr.operands[used].virt()) else {
            return Choice::default();
        };
        let mut best = self.affinity(inst, source, result);
        let mut chosen = source;
        let mut commuted = None;
        for (other, form) in self.backend.commuted(instr, used) {
            let Some(other) = instr.operands[other].virt() else { continue };
            let affinity = self.affinity(inst, other, result);
            if affinity > best {
                best = affinity;
                chosen = other;
                commuted = Some(Box::new(form));
            }
        }
        let needs_copy = best <= Affinity::DifferentRegisters;
        self.tied_sources[result] = (!needs_copy).then_some(chosen);
        Choice { unties: needs_copy, commuted }
    }

    fn affinity(&mut self, inst: Inst, source: VReg, result: VReg) -> Affinity {
        if !self.dies_at(inst, source) {
            return Affinity::Interferes;
        }
        let origins = self.origins(source);
        let destinations = self.destinations(result);
        if origins.iter().any(|reg| reg.is_virtual() && destinations.contains(reg)) {
            return Affinity::Recurrence;
        }
        let physical = |regs: &[Reg]| -> Option<PReg> { regs.iter().find_map(|reg| reg.phys()) };
        match (physical(&origins), physical(&destinations)) {
            (Some(from), Some(to)) if self.function.machine.overlap(from, to) => Affinity::SameRegister,
            (Some(_), Some(_)) => Affinity::DifferentRegisters,
            (Some(_), None) => Affinity::FixedSource,
            (None, _) => Affinity::Unconstrained,
        }
    }

    /// Whether `reg` dies at `inst`, and so did each register that it is a copy of, when it was copied.
    fn dies_at(&mut self, mut inst: Inst, mut reg: VReg) -> bool {
        for _ in 0..LONGEST_CHAIN {
            let point = self.intervals.numbering.of(inst);
            if self.intervals.of(self.function, reg).whole.is_live_at(point.dead()) {
                return false;
            }
            let Some(def) = self.only_def(reg) else { break };
            let Some(source) = copied_from(self.function.instr(def)).and_then(Reg::virt) else { break };
            inst = def;
            reg = source;
        }
        true
    }

    fn only_def(&mut self, reg: VReg) -> Option<Inst> {
        *self.defs[reg].get_or_insert_with(|| self.intervals.def_use.only_def(self.function, reg))
    }

    /// `reg` and the registers that its value came through.
    fn origins(&mut self, reg: VReg) -> Chain {
        let previous = |reg: &Reg| {
            let def = self.function.instr(self.only_def(reg.virt()?)?);
            copied_from(def).or_else(|| self.tied_sources[reg.virt()?].map(Reg::from))
        };
        std::iter::successors(Some(reg.into()), previous).take(LONGEST_CHAIN).collect()
    }

    /// The registers that `reg` flows into through copies and ties.
    fn destinations(&mut self, reg: VReg) -> Chain {
        let mut found: Chain = smallvec![Reg::from(reg)];
        for position in 0..2 * LONGEST_CHAIN {
            let Some(&from) = found.get(position) else { break };
            let Some(reg) = from.virt() else { continue };
            for position in 0..self.intervals.def_use[reg].len().min(LONGEST_CHAIN) {
                let user = self.intervals.def_use[reg][position];
                let instr = self.function.instr(user);
                let is_tied = instr.uses().any(|operand| operand.reg == from)
                    && instr.uses().any(|operand| operand.tie == Some(0))
                    && self.dies_at(user, reg);
                if (copied_from(instr) == Some(from) || is_tied) && !found.contains(&instr.reg_at(0).reg) {
                    found.push(instr.reg_at(0).reg);
                }
            }
        }
        found
    }
}

fn copied_from(instr: InstrRef) -> Option<Reg> {
    match instr.opcode {
        Opcode::COPY => Some(instr.reg_at(1).reg),
        Opcode::SUBREG_TO_REG | Opcode::INSERT_SUBREG => Some(instr.reg_at(2).reg),
        _ => None,
    }
}
