//! Looks into the values that numbering left unequal. Two reasons are harmless: the first version's
//! value is undefined in part, or a load has passed stores that cannot touch it. Any other is a finding.

use super::graph::{Graph, Kind, Node, Obligation};
use super::numbering::{Form, Numbers, Value, Values, variants};
use super::steps::{CLOBBERED, Program, Work};
use super::storage::{Chunk, Root};
use super::{AFTER, BEFORE, Description, Doubt, Finding};
use crate::analysis::Aliases;
use crate::ir::Source;
use crate::machine::Unit;
use crate::mir::Block;
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashSet};

/// Trials recurse, so this bounds the stack.
const DEEPEST_TRIAL: usize = 200;

/// A value that should be another, and the pair of steps that read them.
#[derive(Clone, Copy)]
struct Claim {
    values: [Value; 2],
    readers: [Option<u32>; 2],
}

/// The expected operands, and each order in which the found ones could match them.
type Matchings = (Vec<Values>, Vec<Vec<Values>>);

struct Comparison<'a> {
    graph: &'a Graph<'a>,
    numbers: &'a Numbers,
    aliases: Aliases<'a>,
    assumed: IndexSet<[Value; 2], FxBuildHasher>,
    /// How deeply trials are nested, and how many more claims all trials may look at.
    depth: usize,
    fuel: usize,
    /// Each claim comes with the claim that is to blame if it fails: the first on its way whose found
    /// value is one that the first version has too, and so is merely in the wrong place.
    pending: Vec<(Claim, Option<Claim>)>,
}

pub fn explain_differences(graph: &Graph, numbers: &Numbers, ir: Option<&dyn Source>) -> Result<(), Doubt> {
    let mut comparison = Comparison {
        graph,
        numbers,
        aliases: Aliases::new(ir),
        assumed: IndexSet::default(),
        depth: 0,
        fuel: 64 * graph.nodes.len(),
        pending: Vec::new(),
    };
    for obligation in graph.obligations.iter().filter(|obligation| !numbers.settles(graph, obligation)) {
        comparison.open(obligation)?;
        while let Some((claim, blamed)) = comparison.pending.pop() {
            comparison.examine(claim, blamed).map_err(|doubt| with_complaint(doubt, obligation))?;
        }
    }
    Ok(())
}

fn with_complaint(doubt: Doubt, obligation: &Obligation) -> Doubt {
    match (doubt, obligation.complaint) {
        (Doubt::Wrong(finding) | Doubt::Unsupported(finding), Some(complaint)) => {
            Doubt::Wrong(Box::new(Finding { message: complaint.into(), ..*finding }))
        }
        (doubt, _) => doubt,
    }
}

fn key_of(program: &Program, step: u32) -> Option<u32> {
    if let Work::Operation(operation) = &program.steps[step as usize].work {
        Some(operation.variants.iter().map(|variant| variant.key).min().unwrap_or(operation.key))
    } else {
        None
    }
}

pub fn unequal_anchors(programs: &[Program; 2], anchors: [&[u32]; 2], blocks: [Block; 2]) -> Doubt {
    let same = anchors[BEFORE]
        .iter()
        .zip(anchors[AFTER])
        .take_while(|&(&old, &new)| key_of(&programs[BEFORE], old) == key_of(&programs[AFTER], new))
        .count();
    let [before, after] = [BEFORE, AFTER].map(|side| {
        anchors[side]
            .get(same)
            .map_or(programs[side].function[blocks[side]].source, |&step| programs[side].source_of(step))
    });
    if anchors[BEFORE].len() > anchors[AFTER].len() {
        Doubt::wrong("an instruction with effects is missing", before, after)
    } else {
        Doubt::unsupported("an instruction with effects has been added", before, after)
    }
}

impl<'a> Comparison<'a> {
    fn open(&mut self, obligation: &Obligation) -> Result<(), Doubt> {
        let (graph, readers) = (self.graph, obligation.steps);
        let Some(nodes) = obligation.nodes else {
            let [expected, found] = obligation
                .values
                .each_ref()
                .map(|range| graph.parts(range).iter().map(|&part| self.numbers.value(graph, part)).collect());
            self.claim_all(&expected, &found, readers, None);
            return Ok(());
        };
        let [before, after] =
            [BEFORE, AFTER].map(|side| readers[side].and_then(|step| graph.programs[side].source_of(step)));
        self.claim_operands(nodes, None).ok_or_else(|| {
            Doubt::unsupported("the two instructions differ in more than their registers", before, after)
        })
    }

    fn claim_all(&mut self, expected: &Values, found: &Values, readers: [Option<u32>; 2], blamed: Option<Claim>) {
        let undefined = Value { node: 0, result: 0, offset: 0 };
        let pairs = expected.iter().zip(found.iter().chain(std::iter::repeat(&undefined)));
        self.pending.extend(
            pairs
                .filter(|(expected, found)| expected != found)
                .map(|(&expected, &found)| (Claim { values: [expected, found], readers }, blamed)),
        );
    }

    fn step_of(&self, node: u32) -> Option<u32> {
        if let Kind::Step(step) = self.graph.nodes[node as usize].kind { Some(step) } else { None }
    }

    /// Claims the operands of two operations pairwise, in whichever order agrees best.
    fn claim_operands(&mut self, nodes: [u32; 2], blamed: Option<Claim>) -> Option<()> {
        let graph = self.graph;
        let [old, new] = nodes.map(|node| &graph.nodes[node as usize]);
        let (expected, found) = (self.numbers.operands(graph, old), self.numbers.operands(graph, new));
        let wanted = variants(graph.operation_of(old)?, &expected).next()?.0;
        let likeness = |(a, b): (&Values, &Values)| {
            if a == b { 4 } else { a.first().zip(b.first()).map_or(0, |(a, b)| self.likeness(a.node, b.node)) }
        };
        let fitting = variants(graph.operation_of(new)?, &found)
            .filter(|(key, ordered)| *key == wanted && ordered.len() >= expected.len());
        let mut orders: Vec<Vec<Values>> = fitting.map(|(_, ordered)| ordered.into_iter().cloned().collect()).collect();
        orders.sort_by_cached_key(|ordered| std::cmp::Reverse(expected.iter().zip(ordered).map(likeness).sum::<u32>()));
        self.claim_one_of(&expected, orders, nodes.map(|node| self.step_of(node)), blamed)
    }

    /// Takes the first order of operands that can be proved; failing that the likeliest, to be blamed.
    fn claim_one_of(
        &mut self,
        expected: &[Values],
        orders: Vec<Vec<Values>>,
        readers: [Option<u32>; 2],
        blamed: Option<Claim>,
    ) -> Option<()> {
        let is_plain = orders.len() == 1
            || expected.iter().zip(orders.first()?).take(2).any(|(expected, found)| expected == found);
        if is_plain || !orders.iter().any(|ordered| self.holds_on_trial(expected, ordered, readers)) {
            expected
                .iter()
                .zip(orders.first()?)
                .for_each(|(expected, found)| self.claim_all(expected, found, readers, blamed));
        }
        Some(())
    }

    fn holds_on_trial(&mut self, expected: &[Values], found: &[Values], readers: [Option<u32>; 2]) -> bool {
        if self.depth == DEEPEST_TRIAL || self.fuel == 0 {
            return false;
        }
        let (outer, assumptions) = (std::mem::take(&mut self.pending), self.assumed.len());
        self.depth += 1;
        expected.iter().zip(found).for_each(|(expected, found)| self.claim_all(expected, found, readers, None));
        let mut holds = true;
        while let Some((claim, _)) = self.pending.pop().filter(|_| holds) {
            self.fuel = self.fuel.saturating_sub(1);
            holds = self.reduce(claim, None);
        }
        self.assumed.truncate(if holds { usize::MAX } else { assumptions });
        (self.pending, self.depth) = (outer, self.depth - 1);
        holds
    }

    /// Replaces `claim` by simpler ones, and returns whether that was possible.
    fn reduce(&mut self, claim: Claim, blamed: Option<Claim>) -> bool {
        if *self.numbers.form(claim.values[BEFORE].node) == Form::Undefined || self.assumed.contains(&claim.values) {
            return true;
        } else if let Some(is_harmless) = self.judge_memory(claim) {
            return is_harmless;
        }
        self.assumed.insert(claim.values);
        self.descend(claim, blamed).is_some()
    }

    /// How alike two forms look from outside.
    fn likeness(&self, a: u32, b: u32) -> u32 {
        match (self.numbers.form(a), self.numbers.form(b)) {
            _ if a == b => 3,
            (Form::Operation(a, _), Form::Operation(b, _)) => 1 + u32::from(a == b),
            (Form::Whole(_, a), Form::Whole(_, b)) => {
                a.first().zip(b.first()).map_or(0, |(a, b)| self.likeness(a.node, b.node))
            }
            (a, b) => u32::from(std::mem::discriminant(a) == std::mem::discriminant(b)),
        }
    }

    fn examine(&mut self, claim: Claim, blamed: Option<Claim>) -> Result<(), Doubt> {
        let found = claim.values[AFTER];
        let is_misplaced = self.numbers.first_node(found.node, BEFORE).is_some()
            || matches!(self.numbers.form(found.node), Form::Entry(_) | Form::Undefined | Form::Merge(_));
        let blamed =
            blamed.or((is_misplaced && !matches!(self.numbers.form(found.node), Form::Merge(_))).then_some(claim));
        if self.reduce(claim, blamed) {
            return Ok(());
        }
        let finding = self.finding(blamed.unwrap_or(claim));
        let is_known = is_misplaced
            || blamed.is_some()
            || !matches!(self.numbers.form(found.node), Form::Operation(key, _) if !self.occurs_before(*key));
        Err(if is_known {
            Doubt::Wrong(finding)
        } else {
            Doubt::Unsupported(Box::new(Finding {
                message: "the value is computed in a way that the first version does not have".into(),
                ..*finding
            }))
        })
    }

    fn occurs_before(&self, key: u32) -> bool {
        let has_key = |work: &Work| matches!(work, Work::Operation(operation) if operation.key == key || operation.variants.iter().any(|variant| variant.key == key));
        self.graph.programs[BEFORE].steps.iter().any(|step| has_key(&step.work))
    }

    fn merge_inputs(&self, node: u32) -> (u32, Values) {
        let Node { kind, ref inputs, .. } = self.graph.nodes[node as usize];
        (
            if let Kind::Merge(station) = kind { station } else { 0 },
            self.graph.parts(inputs).iter().map(|&part| self.numbers.value(self.graph, part)).collect(),
        )
    }

    /// Whether `value` is complete before `station` is first reached, and so the same on every way into it.
    fn predates(&self, value: Value, station: u32) -> bool {
        let (graph, stations) = (self.graph, &self.graph.pairing.stations);
        [BEFORE, AFTER].into_iter().filter_map(|side| self.numbers.first_node(value.node, side)).any(|node| {
            let Node { kind, side, .. } = graph.nodes[node as usize];
            let position = |block| graph.pairing.orders[side].position(block);
            let limit = position(stations[station as usize].blocks[side]);
            match kind {
                Kind::Step(step) => position(graph.programs[side].block_of(step)) < limit,
                Kind::Merge(own) => position(stations[own as usize].blocks[side]) < limit,
                _ => true,
            }
        })
    }

    /// Reduces a claim to claims about the inputs of its two values, if they are built alike.
    fn descend(&mut self, Claim { values: [expected, found], readers }: Claim, blamed: Option<Claim>) -> Option<()> {
        let numbers = self.numbers;
        let merge = |value: Value| {
            if let Form::Merge(node) = numbers.form(value.node) { Some(self.merge_inputs(*node)) } else { None }
        };
        let own = [(expected, BEFORE), (found, AFTER)]
            .map(|(value, side)| numbers.first_node(value.node, side).and_then(|node| self.step_of(node)));
        let readers = if own.contains(&None) { readers } else { own };
        let is_same_part = (expected.result, expected.offset) == (found.result, found.offset);
        let (old, new): (Values, Values) =
            match (merge(expected), merge(found), numbers.form(expected.node), numbers.form(found.node)) {
                (Some((a, old)), Some((b, new)), ..) if a == b => (old, new),
                (Some((station, old)), ..) if self.predates(found, station) => {
                    (old.clone(), old.iter().map(|_| found).collect())
                }
                (_, Some((station, new)), ..) if self.predates(expected, station) => {
                    (new.iter().map(|_| expected).collect(), new)
                }
                (.., Form::Whole(a, old), Form::Whole(b, new)) if a == b => (old.clone(), new.clone()),
                (.., Form::Sum(a, x, old), Form::Sum(b, y, new)) if is_same_part => {
                    let paired = self.pair_terms(old, new).filter(|_| (a, x) == (b, y));
                    let kind = |term: &Values| std::mem::discriminant(numbers.form(term[0].node));
                    let is_alike =
                        paired.as_ref().is_some_and(|(old, new)| old.iter().map(kind).eq(new[0].iter().map(kind)));
                    let written = (!is_alike).then(|| self.terms_as_written(expected, found)).flatten();
                    let (expected, orders) = written.or(paired)?;
                    return self.claim_one_of(&expected, orders, readers, blamed);
                }
                (.., Form::Operation(..), Form::Operation(..)) if is_same_part => {
                    return self.claim_operands(
                        [numbers.first_node(expected.node, BEFORE)?, numbers.first_node(found.node, AFTER)?],
                        blamed,
                    );
                }
                _ => return None,
            };
        self.claim_all(&old, &new, readers, blamed);
        Some(())
    }

    /// The terms of one sum, and the orders in which those of another could match them, the likeliest first.
    fn pair_terms(&self, old: &[(u32, i64)], new: &[(u32, i64)]) -> Option<Matchings> {
        let only_in = |own: &[(u32, i64)], other: &[(u32, i64)]| -> Vec<(Values, i64)> {
            let whole = |node| Values::from_elem(Value { node, result: 0, offset: 0 }, 1);
            own.iter().filter(|term| !other.contains(term)).map(|&(node, factor)| (whole(node), factor)).collect()
        };
        self.matchings(only_in(old, new), &only_in(new, old))
    }

    /// The same for two sums as their instructions have them. Numbering opens up a term that is itself a sum, but
    /// not one that is undefined in part, so the two forms may differ where the instructions do not.
    fn terms_as_written(&self, expected: Value, found: Value) -> Option<Matchings> {
        let written = |value: Value, side| {
            let node = &self.graph.nodes[self.numbers.first_node(value.node, side)? as usize];
            let sum = self.graph.sum_of(node)?;
            let factors = sum.terms.iter().map(|&(_, factor, extension)| (factor, extension));
            let terms: Vec<_> = self.numbers.operands(self.graph, node).into_iter().zip(factors).collect();
            Some(((sum.origin, sum.constant, sum.bytes), terms))
        };
        let (old, new) = (written(expected, BEFORE)?, written(found, AFTER)?);
        self.matchings(old.1, &new.1).filter(|_| old.0 == new.0)
    }

    /// A sum has the terms of one instruction, so three at most; rotations and their mirrors are all their orders.
    fn matchings<F: Clone + PartialEq>(&self, old: Vec<(Values, F)>, new: &[(Values, F)]) -> Option<Matchings> {
        let mut orders = Vec::new();
        for turn in 0..new.len() {
            let rotated: Vec<_> = new[turn..].iter().chain(&new[..turn]).cloned().collect();
            orders.extend((new.len() > 2).then(|| rotated.iter().rev().cloned().collect()));
            orders.push(rotated);
        }
        orders.retain(|order| order.len() == old.len() && order.iter().zip(&old).all(|(a, b)| a.1 == b.1));
        let likeness = |(a, b): (&(Values, F), &(Values, F))| {
            a.0.first().zip(b.0.first()).map_or(0, |(a, b)| self.likeness(a.node, b.node))
        };
        orders.sort_by_cached_key(|order| std::cmp::Reverse(old.iter().zip(order).map(likeness).sum::<u32>()));
        let values = |terms: Vec<(Values, F)>| terms.into_iter().map(|(values, _)| values).collect::<Vec<_>>();
        (!orders.is_empty()).then(|| (values(old), orders.into_iter().map(values).collect()))
    }

    /// If `claim` is about the memory that a load sees: whether nothing that could change what it
    /// loads lies between the state that it saw before and its new place.
    fn judge_memory(&self, claim: Claim) -> Option<bool> {
        let (graph, old_load, load) = (self.graph, claim.readers[BEFORE]?, claim.readers[AFTER]?);
        let [before, after] = graph.programs;
        let (station, anchors_before) = match *self.numbers.form(claim.values[BEFORE].node) {
            Form::Anchor(station, place) if claim.values[BEFORE].result == super::steps::MEMORY_RESULT => {
                (station, place as usize + 1)
            }
            Form::Merge(node) if self.graph.merges_memory(node) => (self.merge_inputs(node).0, 0),
            Form::Entry(Root::Memory) => (0, 0),
            _ => return None,
        };
        let (mut pending, mut seen) = (vec![(after.block_of(load), load)], FxHashSet::default());
        while let Some((block, end)) = pending.pop() {
            let (own, anchors) = (graph.pairing.station_of(AFTER, block), after.anchors_in(block));
            let passed = anchors.partition_point(|&anchor| anchor < end);
            let has_arrived = own == Some(station) && passed >= anchors_before;
            let clobbers = |place: usize| {
                let writer = before.anchors_in(graph.pairing.stations[own.unwrap_or(0) as usize].blocks[BEFORE])[place];
                before.last_write(Chunk::MEMORY, writer..writer + 1).is_some()
                    && self.aliases.may_clobber(
                        before.function,
                        before.steps[writer as usize].inst,
                        before.steps[old_load as usize].inst,
                    )
            };
            if (if has_arrived { anchors_before } else { 0 }..passed).any(clobbers) || !has_arrived && own == Some(0) {
                return Some(false);
            }
            let preds =
                after.function.predecessors(block).iter().filter(|&&pred| {
                    !has_arrived && graph.pairing.orders[AFTER].is_reachable(pred) && seen.insert(pred)
                });
            pending.extend(preds.map(|&pred| (pred, after.spans[pred].end)));
        }
        Some(true)
    }

    fn describe(&self, value: Value, side: usize) -> Description {
        let (graph, program) = (self.graph, &self.graph.programs[side]);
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
            (_, Some(Kind::Step(_))) if value.result == super::steps::MEMORY_RESULT => {
                "memory after a store or call".into()
            }
            (_, Some(Kind::Step(step))) => {
                format!("the result of {}", program.function.opcode_name(program.steps[step as usize].inst))
            }
            _ => "a constant or a fixed address".into(),
        };
        Description { what, at }
    }

    /// The last write, in the reader's block, to the operand that holds the wrong value.
    fn last_writer(&self, reader: u32, found: Value) -> Option<u32> {
        let (graph, program) = (self.graph, &self.graph.programs[AFTER]);
        let node = graph.nodes.iter().find(|node| node.side == AFTER && node.kind == Kind::Step(reader))?;
        let position = self.numbers.operands(graph, node).iter().position(|operand| operand.contains(&found))?;
        let chunk = *match &program.steps[reader as usize].work {
            Work::Operation(operation) => operation.inputs[position].first()?,
            Work::Sum(sum) => sum.terms[position].0.first()?,
            _ => return None,
        };
        program.source_of(program.last_write(chunk, program.spans[program.block_of(reader)].start..reader)?.step)
    }

    fn finding(&self, Claim { values, readers }: Claim) -> Box<Finding> {
        let [before, after] =
            [BEFORE, AFTER].map(|side| readers[side].and_then(|step| self.graph.programs[side].source_of(step)));
        let (expected, found) = (
            self.describe(values[BEFORE], if readers[BEFORE].is_some() { BEFORE } else { AFTER }),
            self.describe(values[AFTER], AFTER),
        );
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
