//! Looks into the values that numbering left unequal. Two reasons are harmless: the first version's
//! value is undefined in part, or a load has passed stores that cannot touch it. Any other is a finding.

mod findings;
mod memory;
mod sums;

use super::forms::{Form, Value, Values};
use super::graph::{Graph, Kind, Node, Obligation};
use super::numbering::{Numbers, variants};
use super::steps::Work;
use super::{AFTER, BEFORE, Doubt, Finding};
use crate::analysis::Aliases;
use crate::ir::Source;
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

/// Trials recurse, so this bounds the stack.
const DEEPEST_TRIAL: usize = 200;

/// A value that should be another, and the pair of steps that read them.
#[derive(Clone, Copy)]
struct Claim {
    values: [Value; 2],
    readers: [Option<u32>; 2],
}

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

impl<'a> Comparison<'a> {
    fn open(&mut self, obligation: &Obligation) -> Result<(), Doubt> {
        let graph = self.graph;
        let readers = obligation.steps;
        let Some(nodes) = obligation.nodes else {
            let [expected, found] =
                obligation.values.each_ref().map(|range| self.numbers.values(graph, range).collect());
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
        let expected = self.numbers.operands(graph, old);
        let found = self.numbers.operands(graph, new);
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
            for (expected, found) in expected.iter().zip(orders.first()?) {
                self.claim_all(expected, found, readers, blamed);
            }
        }
        Some(())
    }

    fn holds_on_trial(&mut self, expected: &[Values], found: &[Values], readers: [Option<u32>; 2]) -> bool {
        if self.depth == DEEPEST_TRIAL || self.fuel == 0 {
            return false;
        }
        let outer = std::mem::take(&mut self.pending);
        let assumptions = self.assumed.len();
        self.depth += 1;
        for (expected, found) in expected.iter().zip(found) {
            self.claim_all(expected, found, readers, None);
        }
        let mut holds = true;
        while let Some((claim, _)) = self.pending.pop().filter(|_| holds) {
            self.fuel = self.fuel.saturating_sub(1);
            holds = self.reduce(claim, None);
        }
        self.assumed.truncate(if holds { usize::MAX } else { assumptions });
        self.pending = outer;
        self.depth -= 1;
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
        (if let Kind::Merge(station) = kind { station } else { 0 }, self.numbers.values(self.graph, inputs).collect())
    }

    /// Whether `value` is complete before `station` is first reached, and so the same on every way into it.
    fn predates(&self, value: Value, station: u32) -> bool {
        let graph = self.graph;
        let stations = &self.graph.pairing.stations;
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
}
