//! Gives each tied pair of operands one register, and turns the sub-register pseudo-instructions into copies.

use super::analyses::Analyses;
use super::subregs::{is_subreg_pseudo, lower_pseudo};
use super::ties::{Choice, Chooser, open_ties};
use crate::analysis::{DefUse, LiveIntervals};
use crate::context::{Context, counters};
use crate::machine::{Opcode, SubReg};
use crate::mir::{Function, FunctionFlags, Inst, Instr, InstrRef, Problem, Reg, RegFlags, RegOperand, VReg};
use smallvec::SmallVec;

counters! { "twoaddressinstruction":
    TIED "NumTwoAddressInstrs" "Number of two-address instructions",
    COMMUTED "NumCommuted" "Number of instructions commuted to coalesce",
    UNTIED "NumConvertedTo3Addr" "Number of instructions promoted to 3-address",
}

/// Whether the allocator could not take `function` as it is.
pub fn is_needed(function: &Function) -> bool {
    let is_open = |instr: InstrRef| {
        is_subreg_pseudo(instr) && instr.opcode != Opcode::SUBREG_TO_REG || open_ties(instr).next().is_some()
    };
    function.unordered_insts().any(|inst| is_open(function.instr(inst)))
}

pub fn run(function: &mut Function, cx: &mut Context, analyses: &mut Analyses) -> Result<(), Problem> {
    *analyses = Analyses::default();
    if function.flags.contains(FunctionFlags::SSA) {
        cx.backend.expand_early_pseudos(function);
    }
    let has_tie = |instr: InstrRef| instr.regs().any(|operand| operand.tie.is_some());
    let is_open = |instr: InstrRef| is_subreg_pseudo(instr) || has_tie(instr) && open_ties(instr).next().is_some();
    let work: Vec<Inst> = function.all_insts().filter(|&inst| is_open(function.instr(inst))).collect();
    let has_ties = work.iter().any(|&inst| !is_subreg_pseudo(function.instr(inst)));
    let mut intervals = has_ties.then(|| LiveIntervals::new(function));
    let choices = choose_all(function, cx, &work, intervals.as_mut());
    for (inst, choice) in work.into_iter().zip(choices) {
        if is_subreg_pseudo(function.instr(inst)) {
            lower_pseudo(function, inst);
        } else {
            cx.count(TIED);
            apply(function, cx, inst, choice)?;
        }
    }
    if let Some(intervals) = intervals {
        analyses.keep_intervals(function, intervals, DefUse::new(function));
    }
    function.flags -= FunctionFlags::SSA;
    Ok(())
}

/// How each tie of `work` is to be met, judged on the unchanged code.
fn choose_all(function: &Function, cx: &Context, work: &[Inst], intervals: Option<&mut LiveIntervals>) -> Vec<Choice> {
    let mut chooser = intervals.map(|intervals| Chooser::new(function, cx.backend, intervals));
    let mut choices = Vec::with_capacity(work.len());
    for &inst in work {
        choices.push(match &mut chooser {
            Some(chooser) if !is_subreg_pseudo(function.instr(inst)) => chooser.choose(inst),
            _ => Choice::default(),
        });
    }
    choices
}

fn apply(function: &mut Function, cx: &mut Context, inst: Inst, choice: Choice) -> Result<(), Problem> {
    if choice.unties
        && let Some(mut sequence) = cx.backend.untied(function, inst)
    {
        let last = sequence.pop();
        function.insert_all(function.before(inst), sequence);
        if let Some(last) = last {
            function.replace(inst, last);
        }
        cx.count(UNTIED);
        return Ok(());
    }
    if let Some(commuted) = choice.commuted
        && function.constrain_for(commuted.view())
    {
        function.overwrite(inst, &commuted);
        cx.count(COMMUTED);
    }
    let ties: SmallVec<[(usize, usize); 2]> = open_ties(function.instr(inst)).collect();
    for (def, used) in ties {
        close_tie(function, inst, def, used)?;
    }
    Ok(())
}

fn close_tie(function: &mut Function, inst: Inst, def: usize, used: usize) -> Result<(), Problem> {
    let mut result = *function.instr(inst).reg_at(def);
    let source = function.instr(inst).reg_at(used).as_source();
    let Some(reg) = result.reg.virt() else { return close_physical_tie(function, inst, result.reg, used) };
    // Outside SSA form the result may also be an input, which a copy ahead would destroy.
    if function.instr(inst).reads(reg) {
        if function.may_leave_at(inst) {
            return Err(function.problem_at(inst, "the tied result of this branch is also another of its inputs"));
        }
        let class = if result.sub.is_whole() { None } else { function.operand_class(function.instr(inst), def) };
        let fresh = function.new_vreg(class.unwrap_or(function.class(reg)));
        function.insert(function.after(inst), Instr::copy(RegOperand { tie: None, ..result }, RegOperand::read(fresh)));
        result = RegOperand { reg: fresh.into(), sub: SubReg::WHOLE, ..result };
        *function.instr_mut(inst).reg_at_mut(def) = result;
    }
    if source.reads() {
        let to = RegOperand::write(result.reg).part(result.sub).with(result.flags & RegFlags::UNDEF);
        function.insert(function.before(inst), Instr::copy(to, source).located_as(function.instr(inst).notes));
    }
    // Other reads of the source can use the copy too, and then need not keep the source alive.
    let suits_readers = |from: VReg| {
        function.class(from) == function.class(reg)
            || function.instr(inst).is_inline_asm()
                && function.machine.is_subclass(function.class(reg), function.class(from))
    };
    let shares = source.reads() && !result.is_early_clobber() && source.reg.virt().is_some_and(suits_readers);
    for (index, operand) in function.instr_mut(inst).operands.iter_mut().enumerate() {
        let Some(operand) = operand.reg_mut() else { continue };
        let is_other_read =
            operand.is_use() && operand.tie.is_none() && operand.reg == source.reg && operand.sub == source.sub;
        if index == used || shares && is_other_read {
            operand.reg = result.reg;
            operand.sub = result.sub;
            operand.flags -= RegFlags::KILL;
        }
    }
    Ok(())
}

/// Inline assembly may tie an input to an output in a named register.
fn close_physical_tie(function: &mut Function, inst: Inst, result: Reg, used: usize) -> Result<(), Problem> {
    let source = function.instr(inst).reg_at(used).as_source();
    let overlaps = |read| result.phys().is_none_or(|result| function.machine.overlap(read, result));
    if !source.reg.is_virtual() || function.instr(inst).phys_reads().any(overlaps) {
        return Err(function.problem_at(inst, "a tied physical register differs from its partner"));
    }
    if source.reads() {
        function.insert(
            function.before(inst),
            Instr::copy(RegOperand::write(result), source).located_as(function.instr(inst).notes),
        );
    }
    let operand = function.instr_mut(inst).reg_at_mut(used);
    operand.reg = result;
    operand.sub = SubReg::WHOLE;
    Ok(())
}
