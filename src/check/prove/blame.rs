//! Turns a claim that has failed into a verdict, and into words.
//!
//! The checker knows little of arithmetic, so two values that it cannot match may still be equal. It says `wrong` only
//! if no rewriting of a computation could explain the difference: the value is garbage, is off by a constant, or is
//! another value that the first version has too.

use super::aliases::Overlap;
use super::equality::{Failure, Fault, Prover};
use super::finding::{Description, Doubt, Finding};
use super::graph::{Kind, MEMORY_RESULT, NodeId, Piece, ZERO};
use super::stack::LOCAL_BLOCK;
use super::steps::{Cause, Effect, Origin, Role};
use super::storage::{Home, Storage};
use super::{AFTER, BEFORE};
use crate::machine::{Opcode, Property};
use crate::mir::{Operand, Reg};
use rustc_hash::{FxHashMap, FxHashSet};

/// How many of the nodes that a value comes from are looked at.
const MOST_ANCESTORS: usize = 64;

pub struct Blame<'a, 'p> {
    prover: &'a Prover<'a, 'p>,
    storage: &'a Storage<'a>,
    /// The fingerprints of what each version computes.
    computed: [FxHashSet<u32>; 2],
}

impl<'a, 'p> Blame<'a, 'p> {
    pub fn new(prover: &'a Prover<'a, 'p>, storage: &'a Storage<'a>) -> Self {
        let computed = [BEFORE, AFTER].map(|side| {
            let own = (0..).zip(&prover.graph.nodes).filter(|(_, node)| usize::from(node.side) == side);
            own.map(|(id, _)| prover.prints.of_node(id)).collect()
        });
        Blame { prover, storage, computed }
    }

    pub fn doubt(&self, failure: Failure) -> Doubt {
        let graph = &self.prover.graph;
        let [before, after] = failure.claim.pieces.map(|piece| graph.source_of(piece.node));
        let (message, is_certain) = match failure.fault {
            Fault::Differs | Fault::IsOffset => return self.difference(failure),
            Fault::IsMisplaced => {
                ("an operand is not in the register that is fixed for it", self.is_interface(failure))
            }
            Fault::Passes(_, Overlap::Possible) => ("this load has passed a store or call that may change it", true),
            Fault::Passes(..) => {
                ("this load has passed an instruction that may change it, as far as the checker knows", false)
            }
            Fault::BreaksIdiom => ("this read one undefined register twice, which may have given a constant", false),
            Fault::IsTooWide => ("this load is wider than before", false),
            Fault::MayBeMisaligned => {
                ("this access needs more alignment than the first version shows it to have", false)
            }
            Fault::MayBeOutsideFrame => ("this may touch a stack object whose frame is not in place", false),
            Fault::TakesTooLong => ("the proof takes too long", false),
        };
        let mut finding = Finding::new(message, before, after);
        if let Fault::Passes(effect, _) = failure.fault {
            finding.expected = Some(self.described("memory on one side of this".into(), effect));
            finding.found = Some(Description { what: "memory on the other side of it".into(), at: None });
        }
        Doubt::Wrong(finding).only_if(is_certain && !self.is_rewritten(failure))
    }

    fn is_interface(&self, failure: Failure) -> bool {
        let graph = &self.prover.graph;
        let node = failure.claim.pieces[BEFORE].node;
        let role = graph.operation_of(node).map(|operation| operation.role);
        let is_assembly =
            graph.step_of(node).is_some_and(|step| graph.programs[BEFORE].function.instr(step.inst).is_inline_asm());
        is_assembly || matches!(role, Some(Role::Call | Role::Return))
    }

    fn described(&self, what: String, node: NodeId) -> Description {
        Description { what, at: self.prover.graph.source_of(node) }
    }

    fn difference(&self, failure: Failure) -> Doubt {
        let graph = &self.prover.graph;
        let readers = self.prover.readers[failure.claim.readers as usize].nodes;
        let [before, after] = readers.map(|node| graph.source_of(node));
        let [mut expected, mut found] =
            failure.claim.pieces.map(|piece| self.described(self.words_for(piece), piece.node));
        if expected.what == found.what {
            let remark = if failure.fault == Fault::IsOffset { ", off by a constant" } else { ", but another" };
            found.what += remark;
        }
        // A constant is shared, and has the line of whichever version came first.
        for (side, value) in [(BEFORE, &mut expected), (AFTER, &mut found)] {
            if usize::from(graph[failure.claim.pieces[side].node].side) != side {
                value.at = None;
            }
        }
        let is_certain = self.is_certain(failure);
        let finding = Box::new(Finding {
            lost_at: self.last_writer(readers[AFTER], failure.claim.read[AFTER]).or(found.at),
            expected: Some(expected),
            found: Some(found),
            ..*match is_certain {
                true => Finding::new("this instruction reads another value than before", before, after),
                false => Finding::new("this instruction reads a value that is computed in another way", before, after),
            }
        });
        Doubt::Wrong(finding).only_if(is_certain)
    }

    fn is_certain(&self, failure: Failure) -> bool {
        let graph = &self.prover.graph;
        let [expected, found] = failure.claim.pieces;
        // Whether code relies on the zeros above a narrow result shows only before `SUBREG_TO_REG` is coalesced away.
        if expected.node == ZERO && self.is_upper_part(failure) {
            return self.relies_on_zeros(failure);
        } else if self.may_be_unset(failure.claim.read[BEFORE]) {
            return false;
        } else if graph.is_undefined(found) {
            return !self.is_upper_part(failure) || graph[found.node].kind != Kind::Undefined(Cause::Undefined);
        } else if self.is_rewritten(failure) {
            return false;
        }
        if failure.fault == Fault::IsOffset {
            return !self.is_known_by_branch(failure) && !self.is_newly_stepped(failure.claim.read[AFTER]);
        }
        if self.is_lost_address(failure) {
            return false;
        }
        // Two that are made in the same way differ, if at all, further back than the prover could look.
        let is_sum = |piece: Piece| graph[piece.node].kind == Kind::Sum;
        if is_sum(expected) && is_sum(found) && self.print(expected.node) == self.print(found.node) {
            return false;
        }
        let is_new = |node: NodeId| !self.computed[BEFORE].contains(&self.prover.prints.of_node(node));
        let is_computed = |node: NodeId| matches!(graph[node].kind, Kind::Operation | Kind::Sum | Kind::Constant(_));
        let is_still_there =
            !is_computed(expected.node) || self.computed[AFTER].contains(&self.prover.prints.of_node(expected.node));
        let is_conversion =
            graph.input_count(found.node) == 1 && self.ancestors(found.node, 2).contains(&self.print(expected.node));
        if is_computed(found.node) && is_new(found.node) || is_conversion || self.is_known_by_branch(failure) {
            return false;
        }
        is_still_there || !self.are_related(expected.node, found.node)
    }

    /// Whether the reader in the first version takes a result of `SUBREG_TO_REG`, perhaps through copies.
    fn relies_on_zeros(&self, failure: Failure) -> bool {
        let graph = &self.prover.graph;
        let function = graph.programs[BEFORE].function;
        let Some(reader) = graph.step_of(self.prover.readers[failure.claim.readers as usize].nodes[BEFORE]) else {
            return false;
        };
        let mut widened = Vec::new();
        let mut copies: FxHashMap<Reg, Vec<Reg>> = FxHashMap::default();
        for instr in function.all_insts().map(|inst| function.instr(inst)) {
            if instr.opcode == Opcode::SUBREG_TO_REG {
                widened.push(instr.reg_at(0).reg);
            } else if instr.is_phi() || instr.as_full_copy().is_some() {
                for source in instr.uses() {
                    copies.entry(source.reg).or_default().push(instr.reg_at(0).reg);
                }
            }
        }
        while let Some(reg) = widened.pop() {
            if function.instr(reader.inst).uses().any(|source| source.reg == reg) {
                return true;
            }
            widened.extend(copies.remove(&reg).unwrap_or_default());
        }
        false
    }

    /// Whether `read` is a slot that holds nothing on some path. On another, it may just hold something stale.
    fn may_be_unset(&self, read: Piece) -> bool {
        let sources = self.sources(read.node, &[Kind::Merge]);
        sources.iter().any(|&node| self.prover.graph[node].kind == Kind::Undefined(Cause::Unwritten))
    }

    /// `node`, and all that flows into it through nodes of these `kinds`.
    fn sources(&self, node: NodeId, kinds: &[Kind]) -> FxHashSet<NodeId> {
        let graph = &self.prover.graph;
        let mut seen = FxHashSet::from_iter([node]);
        let mut pending = vec![node];
        while let Some(node) = pending.pop() {
            if kinds.contains(&graph[node].kind) {
                pending.extend(graph.inputs(node).map(|input| input[0].node).filter(|&input| seen.insert(input)));
            }
        }
        seen
    }

    /// Whether both are stack addresses, and the checker could follow only one to its offset.
    fn is_lost_address(&self, failure: Failure) -> bool {
        let is_address = |node: NodeId| matches!(self.prover.graph[node].kind, Kind::Address(_));
        let [expected, found] = failure.claim.pieces.map(|piece| piece.node);
        let unknown = if is_address(found) { expected } else { found };
        is_address(expected) != is_address(found)
            && self.sources(unknown, &[Kind::Merge, Kind::Sum]).into_iter().any(is_address)
    }

    /// Whether a loop steps `read` by a sum that the first version lacks there. The checker does not count trips.
    fn is_newly_stepped(&self, read: Piece) -> bool {
        let graph = &self.prover.graph;
        let mut surplus: FxHashMap<u32, i32> = FxHashMap::default();
        for sum in graph.nodes.iter().filter(|node| node.kind == Kind::Sum) {
            *surplus.entry(sum.station).or_default() += if usize::from(sum.side) == AFTER { 1 } else { -1 };
        }
        let sources = |node: NodeId| self.sources(node, &[Kind::Merge, Kind::Sum]);
        let is_new_sum = |&node: &NodeId| graph[node].kind == Kind::Sum && surplus[&graph[node].station] > 0;
        let feeds_itself = |&sum: &NodeId| graph.inputs(sum).any(|input| sources(input[0].node).contains(&sum));
        let mut new_sums: Vec<NodeId> = sources(read.node).into_iter().filter(is_new_sum).collect();
        new_sums.sort_unstable();
        new_sums.iter().rev().take(MOST_ANCESTORS).any(feeds_itself)
    }

    /// Whether the claim is about bytes above the lowest of what its reader takes.
    fn is_upper_part(&self, failure: Failure) -> bool {
        let graph = &self.prover.graph;
        let reader = self.prover.readers[failure.claim.readers as usize].nodes[BEFORE];
        let read = failure.claim.read[BEFORE];
        let starts_with_it =
            |input: &[Piece]| input.first().is_some_and(|first| first.node == read.node && first.offset == read.offset);
        reader != ZERO && !graph.inputs(reader).any(starts_with_it) || failure.claim.pieces[BEFORE].len < read.len
    }

    fn print(&self, node: NodeId) -> u32 {
        self.prover.prints.of_node(node)
    }

    /// Whether, on the way to the failure, several inputs of one computation have changed, and one into something new.
    /// That is what regrouping looks like; a slip changes one input.
    fn is_rewritten(&self, failure: Failure) -> bool {
        let graph = &self.prover.graph;
        let chain =
            std::iter::successors(Some(failure.claim.readers), |&index| self.prover.readers[index as usize].parent);
        chain.map(|index| self.prover.readers[index as usize].nodes).any(|[old, new]| {
            let Some(step) = graph.step_of(new).filter(|step| step.effect() == Effect::None) else { return false };
            let print = |value| self.prover.prints.of(graph, value);
            let old_prints: Vec<u32> = graph.inputs(old).map(print).collect();
            let inputs = || graph.inputs(new).take(step.inputs.range().len());
            let is_new =
                |value: &[Piece]| value.iter().any(|piece| !self.computed[BEFORE].contains(&self.print(piece.node)));
            let moved = inputs().zip(&old_prints).filter(|&(value, &old)| print(value) != old).count();
            let is_commutable = graph.programs[AFTER].function.is(step.inst, Property::Commutable);
            moved > 1
                && (inputs().any(is_new) || is_commutable && inputs().all(|value| old_prints.contains(&print(value))))
        })
    }

    /// The fingerprints of `node` and of what it is computed from, constants aside.
    fn ancestors(&self, node: NodeId, most: usize) -> FxHashSet<u32> {
        let graph = &self.prover.graph;
        let mut all = vec![node];
        let mut done = 0;
        while done < all.len().min(most) {
            let is_opaque = graph.step_of(all[done]).is_some_and(|step| step.effect() == Effect::Barrier);
            if !is_opaque {
                all.extend(graph.inputs(all[done]).flatten().map(|piece| piece.node));
            }
            done += 1;
        }
        let varies =
            |&node: &NodeId| !matches!(graph[node].kind, Kind::Number(_) | Kind::Undefined(_) | Kind::Constant(_));
        all.into_iter().filter(varies).map(|node| self.print(node)).collect()
    }

    /// Whether one could be a shorter way to the other.
    fn are_related(&self, expected: NodeId, found: NodeId) -> bool {
        let graph = &self.prover.graph;
        let [old, new] = [expected, found].map(|node| self.ancestors(node, MOST_ANCESTORS));
        // A load may have been replaced by what was stored, and a constant may be made in another way.
        let is_load = graph.operation_of(expected).is_some_and(|operation| operation.reads_memory);
        let is_stored =
            |&effect: &NodeId| graph.inputs(effect).flatten().any(|piece| self.print(piece.node) == self.print(found));
        let is_store = |&&effect: &&NodeId| graph.step_of(effect).is_some_and(|step| step.effect() == Effect::Floating);
        let is_constant = |node: NodeId| {
            graph[node].rank == 1
                && graph[node].inputs.range().len() <= 2
                && !matches!(graph[node].kind, Kind::Entry(_))
        };
        !old.is_disjoint(&new)
            || is_constant(expected) && is_constant(found)
            || is_load && self.prover.traces[BEFORE].effects.iter().filter(is_store).any(is_stored)
    }

    /// Whether one side is a constant, and a branch compares the other with it.
    fn is_known_by_branch(&self, failure: Failure) -> bool {
        let graph = &self.prover.graph;
        let numbers = failure.claim.pieces.map(|piece| graph.number(&[piece]));
        let (side, number) = match numbers {
            [Some(number), _] => (AFTER, number),
            [_, Some(number)] => (BEFORE, number),
            _ => return false,
        };
        let merged = self.sources(failure.claim.read[side].node, &[Kind::Merge]);
        let others: Vec<u32> =
            merged.into_iter().chain([failure.claim.pieces[side].node]).map(|node| self.print(node)).collect();
        let is_decision = |&&node: &&NodeId| graph.step_of(node).is_some_and(|step| step.effect() == Effect::Decision);
        self.prover.traces[side].effects.iter().filter(is_decision).any(|&decision| {
            let tested = self.ancestors(decision, 3);
            others.iter().any(|other| tested.contains(other)) && (number == 0 || self.mentions(decision, number, 2))
        })
    }

    /// Whether `number`, which may be cut short, is a constant of `node`, or of its inputs down to `depth`.
    fn mentions(&self, node: NodeId, number: i64, depth: usize) -> bool {
        let graph = &self.prover.graph;
        let is_same = |other: i64| other as u16 == number as u16 || other == i64::from(number as i8);
        // A comparison with a negative number may add its negation.
        let is_it = |other: i64| is_same(other) || (number as i32) < 0 && is_same(other.wrapping_neg());
        if let Kind::Number(own) = graph[node].kind {
            return is_it(own);
        }
        let operands =
            graph.step_of(node).map_or(&[][..], |step| graph.program_of(node).function.instr(step.inst).operands);
        operands.iter().filter_map(Operand::imm).any(is_it)
            || depth > 0 && graph.inputs(node).flatten().any(|piece| self.mentions(piece.node, number, depth - 1))
    }

    fn words_for(&self, piece: Piece) -> String {
        let graph = &self.prover.graph;
        let function = graph.program_of(piece.node).function;
        match (graph[piece.node].kind, graph.step_of(piece.node)) {
            (Kind::Undefined(Cause::Call), _) => "what a call left behind".into(),
            (Kind::Undefined(Cause::Unwritten), _) => "a stack slot that was never written".into(),
            (Kind::Undefined(Cause::NotLive), _) => "a register that live-in lists or kill flags call dead".into(),
            (Kind::Undefined(Cause::Overwritten), _) => {
                "a stack slot that has been overwritten, or has lain below SP".into()
            }
            (Kind::Undefined(_) | Kind::ZeroIf, _) => "an undefined value".into(),
            (Kind::Number(_), _) => format!("the number {}", graph.number(&[piece]).unwrap_or(0)),
            (Kind::Address(address), _) => match address.origin {
                Origin::Caller => format!("the caller's SP {:+}", address.offset),
                Origin::Realigned => format!("the realigned SP {:+}", address.offset),
                Origin::Object(LOCAL_BLOCK) => format!("the address of the local block {:+}", address.offset),
                Origin::Object(number) => format!("the address of stack object {number} {:+}", address.offset),
            },
            (Kind::Entry(variable), _) => match self.storage.home(variable) {
                Home::Physical(reg) => format!("what ${} held on entry", function.machine.reg_name(reg)),
                _ => "memory as it was on entry".into(),
            },
            (_, Some(_)) if piece.result == MEMORY_RESULT => "memory after a store or call".into(),
            (Kind::Sum, Some(step)) if function.is_any(step.inst, [Property::MayLoad, Property::MayStore]) => {
                format!("the address that {} forms", function.opcode_name(step.inst))
            }
            (_, Some(step)) => format!("the result of {}", function.opcode_name(step.inst)),
            (_, None) => "the values that meet at the start of a block".into(),
        }
    }

    /// The last instruction, in the reader's run, to write the operand that holds `found`.
    fn last_writer(&self, reader: NodeId, found: Piece) -> Option<u32> {
        let graph = &self.prover.graph;
        let program = &graph.programs[AFTER];
        let step = graph.step_of(reader)?;
        if usize::from(graph[reader].side) != AFTER {
            return None;
        }
        let position = graph.inputs(reader).position(|input| input.iter().any(|piece| piece.node == found.node))?;
        let mut variable = program.chunks_of(program.inputs_of(step).get(position)?).first()?.variable;
        let block = program.function.block_of(step.inst);
        let earlier = program.steps[..graph[reader].step as usize].iter().rev();
        for writer in earlier.take_while(|other| program.function.block_of(other.inst) == block) {
            if program
                .clobbers_of(writer)
                .iter()
                .chain(program.writes_of(writer))
                .all(|write| write.to.variable != variable)
            {
                continue;
            } else if writer.inst != step.inst {
                return program.source_of(writer);
            }
            // The reader has first worked the operand into an address.
            let source = program.writes_of(writer).iter().find_map(|write| write.source.copied());
            variable =
                source.or_else(|| program.chunks_of(program.inputs_of(writer).first()?).first().copied())?.variable;
        }
        None
    }
}
