//! Gives each tied pair of operands one register, and turns the sub-register pseudo-instructions into copies.
//!
//! A tie costs a copy unless its source dies there, so operands are first commuted, or the
//! instruction changed for an untied one, where that looks likely to save it.

use super::LazyIntervals;
use super::prepare::prepare;
use crate::machine::{Opcode, PReg, SubReg};
use crate::mir::{Function, FunctionFlags, Inst, Instr, Problem, Reg, RegFlags, RegOperand, VReg};
use crate::pass::Context;
use crate::pass::context::counters;

counters! { "twoaddressinstruction":
    TIED "NumTwoAddressInstrs" "Number of two-address instructions",
    COMMUTED "NumCommuted" "Number of instructions commuted to coalesce",
    UNTIED "NumConvertedTo3Addr" "Number of instructions promoted to 3-address",
}

/// How far chains of copies and ties are followed.
const LONGEST_CHAIN: usize = 6;

fn is_subreg_pseudo(instr: &Instr) -> bool {
    matches!(
        instr.opcode,
        Opcode::REG_SEQUENCE | Opcode::INSERT_SUBREG | Opcode::SUBREG_TO_REG | Opcode::EXTRACT_SUBREG
    )
}

/// The (definition, use) pairs whose registers still differ.
fn open_ties(instr: &Instr) -> impl Iterator<Item = (usize, usize)> {
    let pairs = instr
        .indexed_regs()
        .filter(|(_, operand)| operand.is_use())
        .filter_map(|(used, operand)| Some((usize::from(operand.tie?), used)));
    pairs.filter(|&(def, used)| {
        (instr.reg_at(def).reg, instr.reg_at(def).sub) != (instr.reg_at(used).reg, instr.reg_at(used).sub)
    })
}

/// Whether the allocator could not take `function` as it is.
pub fn is_needed(function: &Function) -> bool {
    let is_open = |instr: &Instr| {
        is_subreg_pseudo(instr) && instr.opcode != Opcode::SUBREG_TO_REG || open_ties(instr).next().is_some()
    };
    function.all_insts().any(|inst| is_open(&function[inst]))
}

enum Choice {
    Copy,
    Commute(Instr),
    Untie,
}

pub fn run(function: &mut Function, cx: &mut Context) -> Result<(), Problem> {
    if function.flags.contains(FunctionFlags::SSA) {
        prepare(function, cx)?;
    }
    let open = |&inst: &Inst| is_subreg_pseudo(&function[inst]) || open_ties(&function[inst]).next().is_some();
    let work: Vec<Inst> = function.all_insts().filter(open).collect();
    let mut intervals = None;
    let mut choose = |&inst: &Inst| match is_subreg_pseudo(&function[inst]) {
        true => Choice::Copy,
        false => Chooser { function, cx, intervals: intervals.get_or_insert_with(|| LazyIntervals::new(function)) }
            .choose(inst),
    };
    let choices: Vec<Choice> = work.iter().map(&mut choose).collect();
    for (inst, choice) in work.into_iter().zip(choices) {
        if is_subreg_pseudo(&function[inst]) {
            lower_pseudo(function, inst);
        } else {
            cx.count(TIED);
            apply(function, cx, inst, choice)?;
        }
    }
    function.flags -= FunctionFlags::SSA;
    Ok(())
}

fn apply(function: &mut Function, cx: &mut Context, inst: Inst, choice: Choice) -> Result<(), Problem> {
    match choice {
        Choice::Commute(commuted) if function.constrain_for(&commuted) => {
            function[inst] = commuted;
            cx.count(COMMUTED);
        }
        Choice::Untie => {
            if let Some(mut sequence) = cx.backend.untied(function, inst) {
                let last = sequence.pop();
                function.insert_all(function.before(inst), sequence);
                last.into_iter().for_each(|last| _ = function.replace(inst, last));
                cx.count(UNTIED);
                return Ok(());
            }
        }
        _ => {}
    }
    open_ties(&function[inst])
        .collect::<Vec<_>>()
        .into_iter()
        .try_for_each(|(def, used)| close_tie(function, inst, def, used))
}

fn close_tie(function: &mut Function, inst: Inst, def: usize, used: usize) -> Result<(), Problem> {
    let (mut result, source) = (*function[inst].reg_at(def), function[inst].reg_at(used).as_source());
    let Some(reg) = result.reg.virt() else {
        return Err(function.problem_at(inst, "a tied physical register differs from its partner"));
    };
    // Outside SSA form the result may also be an input, which a copy ahead would destroy.
    if function[inst].reads(reg) {
        let class = function.operand_class(&function[inst], def).filter(|_| !result.sub.is_whole());
        let fresh = function.new_vreg(class.unwrap_or(function.class(reg)));
        function.insert(function.after(inst), Instr::copy(RegOperand { tie: None, ..result }, RegOperand::read(fresh)));
        result = RegOperand { reg: fresh.into(), sub: SubReg::WHOLE, ..result };
        *function[inst].reg_at_mut(def) = result;
    }
    if source.reads() {
        let to = RegOperand::write(result.reg).part(result.sub).with(result.flags & RegFlags::UNDEF);
        function.insert(function.before(inst), Instr::copy(to, source).located_as(&function[inst]));
    }
    // Other reads of the source can use the copy too, and then need not keep the source alive.
    let shares = source.reads()
        && !function[inst].defs().any(RegOperand::is_early_clobber)
        && source.reg.virt().is_some_and(|from| function.class(from) == function.class(reg));
    for (index, operand) in
        function[inst].operands.iter_mut().enumerate().filter_map(|(index, operand)| Some((index, operand.reg_mut()?)))
    {
        if index == used
            || shares
                && operand.is_use()
                && operand.tie.is_none()
                && (operand.reg, operand.sub) == (source.reg, source.sub)
        {
            (operand.reg, operand.sub, operand.flags) = (result.reg, result.sub, operand.flags - RegFlags::KILL);
        }
    }
    Ok(())
}

fn lower_pseudo(function: &mut Function, inst: Inst) {
    let instr = function[inst].clone();
    let index_at = |operand: usize| SubReg(instr.imm_at(operand).unwrap_or(0) as u16);
    let source_at = |operand: usize| instr.reg_at(operand).as_source();
    let pieces: Vec<(SubReg, RegOperand)> = match instr.opcode {
        Opcode::REG_SEQUENCE => {
            (1..instr.operands.len()).step_by(2).map(|at| (index_at(at + 1), source_at(at))).collect()
        }
        Opcode::INSERT_SUBREG => vec![(SubReg::WHOLE, source_at(1)), (index_at(3), source_at(2))],
        Opcode::SUBREG_TO_REG => vec![(index_at(3), source_at(2))],
        _ => vec![(
            SubReg::WHOLE,
            source_at(1).part(function.machine.compose(source_at(1).sub, index_at(2)).unwrap_or_default()),
        )],
    };
    let (result, place) = (instr.reg_at(0).reg, function.before(inst));
    let mut is_defined = false;
    for (sub, source) in pieces.into_iter().filter(|(_, source)| source.reads()) {
        let undefined = if is_defined || sub.is_whole() { RegFlags::empty() } else { RegFlags::UNDEF };
        let copy = match result.phys().and_then(|whole| function.machine.sub_register(whole, sub)) {
            Some(part) => Instr::copy(RegOperand::write(part), source).with_implicit(RegOperand::write(result)),
            None => Instr::copy(RegOperand::write(result).part(sub).with(undefined), source),
        };
        function.insert(place, copy.located_as(&instr));
        is_defined = true;
    }
    if !is_defined {
        function.insert(place, Instr::bare(Opcode::IMPLICIT_DEF, [RegOperand::write(result).into()]));
    }
    function.remove(inst);
}

struct Chooser<'a, 'c> {
    function: &'a Function,
    cx: &'a Context<'c>,
    intervals: &'a mut LazyIntervals,
}

impl Chooser<'_, '_> {
    fn choose(&mut self, inst: Inst) -> Choice {
        let instr = &self.function[inst];
        let &[(def, used)] = &open_ties(instr).collect::<Vec<_>>()[..] else { return Choice::Copy };
        let (Some(result), Some(source)) = (instr.operands[def].virt(), instr.operands[used].virt()) else {
            return Choice::Copy;
        };
        let mut best = (self.affinity(inst, source, result), Choice::Copy);
        for (other, commuted) in self.cx.backend.commuted(instr, used) {
            let affinity = instr.operands[other].virt().map_or(0, |other| self.affinity(inst, other, result));
            if affinity > best.0 {
                best = (affinity, Choice::Commute(commuted));
            }
        }
        if best.0 <= 1 { Choice::Untie } else { best.1 }
    }

    /// How likely `source` is to share a register with `result`: 0 if it cannot, 1 if they are headed
    /// for different physical registers, and more the more speaks for it.
    fn affinity(&mut self, inst: Inst, source: VReg, result: VReg) -> u8 {
        if !self.dies_at(inst, source) {
            return 0;
        }
        let (origins, destinations) = (self.origins(source), self.destinations(result));
        let physical = |regs: &[Reg]| -> Option<PReg> { regs.iter().find_map(|reg| reg.phys()) };
        match (physical(&origins), physical(&destinations)) {
            _ if origins.iter().any(|reg| reg.is_virtual() && destinations.contains(reg)) => 5,
            (Some(from), Some(to)) if self.function.machine.overlap(from, to) => 4,
            (Some(_), Some(_)) => 1,
            (Some(_), None) => 2,
            (None, _) => 3,
        }
    }

    /// Whether `reg` dies at `inst`, and so did each register that it is a copy of, when it was copied.
    fn dies_at(&mut self, mut inst: Inst, mut reg: VReg) -> bool {
        for _ in 0..LONGEST_CHAIN {
            let point = self.intervals.numbering.of(inst);
            if self.intervals.of(self.function, reg).whole.is_live_at(point.dead()) {
                return false;
            }
            let Some(def) = self.intervals.occurrences.only_def(self.function, reg) else { break };
            let Some(source) = copied_from(&self.function[def]).and_then(Reg::virt) else { break };
            (inst, reg) = (def, source);
        }
        true
    }

    /// `reg` and the registers that its value came through.
    fn origins(&self, reg: VReg) -> Vec<Reg> {
        let previous = |reg: &Reg| {
            let def = &self.function[self.intervals.occurrences.only_def(self.function, reg.virt()?)?];
            copied_from(def).or_else(|| Some(def.reg_at(def.operands[0].reg()?.tie?.into()).reg))
        };
        std::iter::successors(Some(reg.into()), previous).take(LONGEST_CHAIN).collect()
    }

    /// The registers that `reg` flows into through copies and ties.
    fn destinations(&mut self, reg: VReg) -> Vec<Reg> {
        let mut found = vec![Reg::from(reg)];
        for position in 0..2 * LONGEST_CHAIN {
            let Some(&from) = found.get(position) else { break };
            let Some(reg) = from.virt() else { continue };
            for position in 0..self.intervals.occurrences[reg].len().min(LONGEST_CHAIN) {
                let user = self.intervals.occurrences[reg][position];
                let instr = &self.function[user];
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

fn copied_from(instr: &Instr) -> Option<Reg> {
    match instr.opcode {
        Opcode::COPY => Some(instr.reg_at(1).reg),
        Opcode::SUBREG_TO_REG | Opcode::INSERT_SUBREG => Some(instr.reg_at(2).reg),
        _ => None,
    }
}
