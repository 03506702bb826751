//! Puts a claim that has failed into words.

use super::{Claim, Comparison};
use crate::check::prove::forms::{Form, Value};
use crate::check::prove::graph::Kind;
use crate::check::prove::steps::{CLOBBERED, MEMORY_RESULT, Work};
use crate::check::prove::storage::Root;
use crate::check::prove::{AFTER, BEFORE, Description, Finding};
use crate::machine::Unit;

impl Comparison<'_> {
    fn describe(&self, value: Value, side: usize) -> Description {
        let graph = self.graph;
        let program = &self.graph.programs[side];
        let node = self.numbers.first_node(value.node, side).map(|node| graph.nodes[node as usize].kind);
        let at = match node {
            Some(Kind::Step(step)) => program.source_of(step),
            Some(Kind::Merge(station)) => {
                program.function[graph.pairing.stations[station as usize].blocks[side]].source
            }
            _ => None,
        };
        let machine = program.function.machine;
        let widest = |unit| {
            machine
                .regs()
                .filter(|&reg| machine.units(reg).first() == Some(&Unit(unit)) && machine.is_allocatable(reg))
                .max_by_key(|&reg| {
                    (
                        !machine.reg_name(reg).contains("_x"),
                        machine.reg_bytes(reg).min(8),
                        std::cmp::Reverse(machine.reg_name(reg).len()),
                    )
                })
        };
        let what = match (self.numbers.form(value.node), node) {
            (Form::Undefined, _) => "an undefined value".into(),
            (Form::Entry(Root::Physical(unit)), _) => {
                format!("what ${} held on entry", machine.reg_name(widest(*unit).unwrap_or_default()))
            }
            (Form::Entry(Root::Memory), _) => "memory as it was on entry".into(),
            (Form::Entry(Root::Slot(_)), _) => "a stack slot that was never written".into(),
            (Form::Entry(_), _) => "bytes that no one instruction wrote".into(),
            (Form::Merge(_), _) => "the values that meet at the start of a block".into(),
            (_, Some(Kind::Step(_))) if value.result & CLOBBERED != 0 => "what a call left behind".into(),
            (_, Some(Kind::Step(_))) if value.result == MEMORY_RESULT => "memory after a store or call".into(),
            (_, Some(Kind::Step(step))) => {
                format!("the result of {}", program.function.opcode_name(program.steps[step as usize].inst))
            }
            _ => "a constant or a fixed address".into(),
        };
        Description { what, at }
    }

    /// The last write, in the reader's block, to the operand that holds the wrong value.
    fn last_writer(&self, reader: u32, found: Value) -> Option<u32> {
        let graph = self.graph;
        let program = &self.graph.programs[AFTER];
        let node = graph.nodes.iter().find(|node| node.side == AFTER && node.kind == Kind::Step(reader))?;
        let position = self.numbers.operands(graph, node).iter().position(|operand| operand.contains(&found))?;
        let chunk = *match &program.steps[reader as usize].work {
            Work::Operation(operation) => operation.inputs[position].first()?,
            Work::Sum(sum) => sum.terms[position].0.first()?,
            _ => return None,
        };
        program.source_of(program.last_write(chunk, program.spans[program.block_of(reader)].start..reader)?.step)
    }

    pub(super) fn finding(&self, Claim { values, readers }: Claim) -> Box<Finding> {
        let [before, after] =
            [BEFORE, AFTER].map(|side| readers[side].and_then(|step| self.graph.programs[side].source_of(step)));
        let expected = self.describe(values[BEFORE], if readers[BEFORE].is_some() { BEFORE } else { AFTER });
        let found = self.describe(values[AFTER], AFTER);
        let lost_at = readers[AFTER].and_then(|reader| self.last_writer(reader, values[AFTER])).or(found.at);
        let expected = Description { at: expected.at.filter(|_| readers[BEFORE].is_some()), ..expected };
        Box::new(Finding {
            message: "this instruction reads another value than before".into(),
            before,
            after,
            expected: Some(expected),
            found: Some(found),
            lost_at,
        })
    }
}
