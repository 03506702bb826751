//! What the register form of an instruction does, whether its operands are registers or have come from memory.
//!
//! The first byte of the flags stands for those that follow from a result alone: zero, sign and parity. So a test may be
//! dropped wherever the instruction before it leaves all that its readers look at.

use super::kinds::{Arithmetic, KIND, Kind};
use crate::isa::x86::names::*;
use crate::machine::{Machine, Opcode};
use crate::mir::{InstrRef, Operand, RegOperand};
use crate::semantics::{Act, Cell, Computation, Meaning, Sum};

/// The condition codes that look only at the first byte of the flags: equal, sign and parity, and their opposites.
const RESULT_CONDITIONS: [i64; 6] = [4, 5, 8, 9, 10, 11];

pub fn describe(machine: Machine, instr: InstrRef, mut work: Computation, meaning: &mut Meaning) {
    let flags = instr.defs().find(|def| def.reg == EFLAGS).copied();
    let act = match (KIND.get(machine, work.opcode), &work.results[..], &work.arguments[..]) {
        (Kind::Move(bytes), &[to], &[from]) => Act::Move(to.low(bytes), from.low(bytes)),
        (Kind::Extend { from: narrow, to: bytes, is_signed }, &[to], &[from]) => {
            Act::Extend { to, from: from.low(narrow), bytes, is_signed }
        }
        (Kind::Constant(bytes, Some(number)), &[to], []) => Act::Move(to, Cell::from(number).low(bytes)),
        (Kind::Constant(bytes, None), &[to], &[number]) => Act::Move(to, number.low(bytes)),
        (Kind::Arithmetic { work: kind, bytes, usual, test }, ..) if !work.arguments.is_empty() => {
            return arithmetic(Operation { kind, bytes, usual, test }, work, flags, meaning);
        }
        (Kind::JoinLows(..), &[to], &[low, high]) => {
            Act::Compute(Computation::bare(MOVLHPSrr, &[to], &[low.low(8), high.low(8)]))
        }
        (Kind::Conditional, ..) => return conditional(work, meaning),
        (kind, ..) => {
            work.spares_memory = kind == Kind::Division;
            return meaning.compute(work);
        }
    };
    meaning.push(act);
    meaning.acts.extend(flags.map(|flags| Act::Clobber(flags.into())));
}

fn conditional(mut work: Computation, meaning: &mut Meaning) {
    let Some(code) = work.arguments.last().and_then(|code| code.imm()).filter(|code| (0..16).contains(code)) else {
        return meaning.compute(work);
    };
    let flags = Cell::from(EFLAGS).low(if RESULT_CONDITIONS.contains(&code) { 1 } else { Cell::WHOLE });
    if work.arguments[0].operand().is_some_and(|operand| operand.block().is_some()) {
        let condition = Computation::bare(JCC_1, &[], &[(code & !1).into(), flags]);
        return meaning.push(Act::Branch { condition, is_negated: code & 1 != 0 });
    }
    work.takes_implicit = false;
    work.arguments.push(flags);
    meaning.compute(work);
}

#[derive(Clone, Copy)]
struct Operation {
    kind: Arithmetic,
    bytes: u16,
    usual: Opcode,
    test: Opcode,
}

fn as_sum(operation: Operation, arguments: &[Cell]) -> Option<Sum> {
    let sum = Sum::new(operation.bytes);
    Some(match (operation.kind, arguments) {
        (Arithmetic::Add, &[a, b]) => sum.plus(a).plus(b),
        (Arithmetic::Subtract | Arithmetic::Compare, &[a, b]) => sum.plus(a).plus_times(b, -1),
        (Arithmetic::Increment, &[a]) => sum.plus(a).plus(1),
        (Arithmetic::Decrement, &[a]) => sum.plus(a).plus(-1),
        (Arithmetic::Negate, &[a]) => sum.plus_times(a, -1),
        (Arithmetic::ShiftLeft, &[a, count]) => {
            sum.plus_times(a, 1 << count.imm().filter(|count| (1..32).contains(count))?)
        }
        _ => return None,
    })
}

/// Whether the operation takes an undefined register with itself, and so gives zero.
fn is_zero_idiom(operation: Operation, arguments: &[Cell]) -> bool {
    let source = |cell: &Cell| cell.operand().and_then(|operand| operand.reg().map(|reg| reg.as_source()));
    let [a, b] = arguments else { return false };
    let Some(reg) = source(a).filter(|reg| reg.is_undef() && source(b) == Some(*reg)) else { return false };
    operation.kind == Arithmetic::Xor || operation.kind == Arithmetic::Subtract && !reg.reg.is_virtual()
}

/// The act that puts the result of `operation` in `to`.
fn result_act(operation: Operation, to: Cell, arguments: &[Cell]) -> Act {
    if is_zero_idiom(operation, arguments) {
        return Act::Sum(to, Sum::new(operation.bytes));
    } else if let Some(sum) = as_sum(operation, arguments) {
        return Act::Sum(to, sum);
    }
    match (operation.kind, arguments) {
        (Arithmetic::And, &[a, mask])
            if let Some(mask @ ..-1) = mask.imm()
                && mask.unsigned_abs().is_power_of_two() =>
        {
            Act::AlignDown(to, a, mask.trailing_zeros() as u8)
        }
        _ => Act::Compute(Computation::bare(operation.usual, &[to], arguments)),
    }
}

fn arithmetic(operation: Operation, mut work: Computation, flags: Option<RegOperand>, meaning: &mut Meaning) {
    use Arithmetic::*;
    // An immediate is sign-extended from its width, and from 32 bits at most.
    for argument in &mut work.arguments {
        let unused = 64 - 8 * u32::from(operation.bytes.min(4));
        *argument = argument.imm().map_or(*argument, |number| Operand::Imm(number << unused >> unused).into());
    }
    let Some(flags) = flags.filter(|flags| !flags.is_dead()) else {
        meaning
            .acts
            .extend(work.results.first().map(|&to| result_act(operation, to.low(operation.bytes), &work.arguments)));
        return meaning.acts.extend(flags.map(|flags| Act::Clobber(flags.into())));
    };
    let mut tested = Cell::from(flags);
    if operation.kind == Test {
        return meaning.compute(Computation::bare(operation.test, &[tested], &work.arguments));
    }
    let result = meaning.temporary(operation.bytes);
    meaning.push(result_act(operation, result, &work.arguments));
    let subtracts_zero =
        matches!(operation.kind, Compare | Subtract) && work.arguments.last().and_then(|last| last.imm()) == Some(0);
    if !matches!(operation.kind, And | Or | Xor) && !subtracts_zero {
        meaning.compute(Computation::bare(operation.usual, &[tested], &work.arguments));
        tested = tested.low(1);
    }
    // A shift by nothing leaves the flags alone.
    if operation.kind != ShiftLeft || as_sum(operation, &work.arguments).is_some() {
        meaning.compute(Computation::bare(operation.test, &[tested], &[result, result]));
    }
    meaning.acts.extend(work.results.first().map(|&to| Act::Move(to, result)));
}
