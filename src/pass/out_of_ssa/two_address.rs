//! Gives each tied pair of operands one register, and turns the sub-register pseudo-instructions into copies.

use super::prepare::prepare;
use super::subregs::{is_subreg_pseudo, lower_pseudo};
use super::ties::{Choice, Chooser, open_ties};
use crate::machine::{Opcode, SubReg};
use crate::mir::{Function, FunctionFlags, Inst, Instr, InstrRef, Problem, Reg, RegFlags, RegOperand, VReg};
use crate::pass::Context;
use crate::pass::context::counters;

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
    function.all_insts().any(|inst| is_open(function.instr(inst)))
}

pub fn run(function: &mut Function, cx: &mut Context) -> Result<(), Problem> {
    if function.flags.contains(FunctionFlags::SSA) {
        prepare(function, cx)?;
    }
    let open =
        |&inst: &Inst| is_subreg_pseudo(function.instr(inst)) || open_ties(function.instr(inst)).next().is_some();
    let work: Vec<Inst> = function.all_insts().filter(open).collect();
    let mut chooser = None;
    let mut choose = |&inst: &Inst| match is_subreg_pseudo(function.instr(inst)) {
        true => Choice::default(),
        false => chooser.get_or_insert_with(|| Chooser::new(function, cx.backend)).choose(inst),
    };
    let choices: Vec<Choice> = work.iter().map(&mut choose).collect();
    for (inst, choice) in work.into_iter().zip(choices) {
        if is_subreg_pseudo(function.instr(inst)) {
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
    if let Some(mut sequence) = choice.unties.then(|| cx.backend.untied(function, inst)).flatten() {
        let last = sequence.pop();
        function.insert_all(function.before(inst), sequence);
        last.into_iter().for_each(|last| _ = function.replace(inst, last));
        cx.count(UNTIED);
        return Ok(());
    }
    if let Some(commuted) = choice.commuted.filter(|commuted| function.constrain_for(commuted.view())) {
        function.overwrite(inst, &commuted);
        cx.count(COMMUTED);
    }
    open_ties(function.instr(inst))
        .collect::<Vec<_>>()
        .into_iter()
        .try_for_each(|(def, used)| close_tie(function, inst, def, used))
}

fn close_tie(function: &mut Function, inst: Inst, def: usize, used: usize) -> Result<(), Problem> {
    let (mut result, source) = (*function.instr(inst).reg_at(def), function.instr(inst).reg_at(used).as_source());
    let Some(reg) = result.reg.virt() else { return close_physical_tie(function, inst, result.reg, used) };
    // Outside SSA form the result may also be an input, which a copy ahead would destroy.
    if function.instr(inst).reads(reg) {
        let class = function.operand_class(function.instr(inst), def).filter(|_| !result.sub.is_whole());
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
    for (index, operand) in function
        .instr_mut(inst)
        .operands
        .iter_mut()
        .enumerate()
        .filter_map(|(index, operand)| Some((index, operand.reg_mut()?)))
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
    (operand.reg, operand.sub) = (result, SubReg::WHOLE);
    Ok(())
}
