//! AMDGPU for the checker, which sees it only [as one thread does](super::restate).

use super::names::*;
use super::opcodes::{DEMOTED, HAS_FREE_OPERANDS};
use super::registers::{around_half, words};
use super::{AmdGpu, restate};
use crate::machine::{Opcode, PReg, UnitSet};
use crate::mir::{Function, InstrRef};
use crate::semantics::*;
use smallvec::SmallVec;

/// Each branch, and its opposite.
const BRANCHES: [[Opcode; 2]; 3] =
    [[S_CBRANCH_SCC0, S_CBRANCH_SCC1], [S_CBRANCH_VCCZ, S_CBRANCH_VCCNZ], [S_CBRANCH_EXECZ, S_CBRANCH_EXECNZ]];

impl Semantics for AmdGpu {
    fn elements(&self, reg: PReg) -> SmallVec<[PReg; 4]> {
        words(self.machine, reg)
    }

    fn element(&self, reg: PReg) -> Element {
        let (holder, start) = around_half(self.machine, reg).unwrap_or((reg, 0));
        Element { holder, start, bytes: self.machine.reg_bytes(reg) }
    }

    fn rest(&self, _: Opcode, _: PReg, end: u16) -> Rest {
        if end < 4 { Rest::Kept } else { Rest::Undefined }
    }

    fn system_registers(&self, function: &Function) -> UnitSet {
        self.reserved_given(function, &self.info(function))
    }

    fn describe(&self, _: &Function, instr: InstrRef, meaning: &mut Meaning) {
        let mut computation = Computation::of(instr);
        computation.opcode = DEMOTED.get(self.machine, instr.opcode).unwrap_or(instr.opcode);
        if let Some(position) = BRANCHES.as_flattened().iter().position(|&opcode| opcode == instr.opcode) {
            let condition = Computation { opcode: BRANCHES[position / 2][0], ..computation };
            return meaning.push(Act::Branch { condition, is_negated: position % 2 == 1 });
        }
        match instr.opcode {
            // Restating writes a sum as `G_ADD result, constant, term, factor, ...`.
            G_ADD => {
                let terms = computation.arguments[1..].chunks_exact(2);
                let sum = terms.fold(Sum::new(4).plus(computation.arguments[0]), |sum, term| {
                    sum.plus_times(term[0], term[1].imm().unwrap_or(1))
                });
                meaning.push(Act::Sum(computation.results[0], sum));
            }
            // Where these move SP, restating has said so.
            ADJCALLSTACKUP | ADJCALLSTACKDOWN => {}
            opcode if HAS_FREE_OPERANDS.get(self.machine, opcode) => {
                computation.takes_implicit = false;
                for &operand in instr.regs().filter(|operand| operand.is_implicit()) {
                    if operand.is_def() {
                        computation.results.push(operand.into())
                    } else {
                        computation.arguments.push(operand.into())
                    }
                }
                meaning.compute(computation);
            }
            _ => meaning.compute(computation),
        }
    }

    fn abi(&self, _: &Function) -> Option<Abi> {
        None
    }

    fn preserved(&self, _: &Function) -> Option<Vec<PReg>> {
        None
    }

    fn restate(&self, before: &Function, after: &Function) -> Option<Result<Restated, Objection>> {
        Some(restate::restate(self, before, after))
    }
}
