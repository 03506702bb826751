//! Value numbering of both versions together. Merges at one station start out equal, and are told
//! apart until their inputs agree; all else is numbered by its form.

use super::forms::{Form, Forms, UNDEFINED, Value, Values, ZERO};
use super::graph::{Graph, Kind, Node, Obligation, Part, STATIONS_PER_TABLE};
use super::steps::{Operation, Sum, Work};
use crate::target::Extension;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};
use std::ops::Range;

pub struct Numbers {
    forms: Forms,
    /// The form of each node.
    of_node: Vec<u32>,
    /// The first node of each form on each side.
    first: Vec<[Option<u32>; 2]>,
    /// Where granules start in a word, for taking sums apart.
    offsets: SmallVec<[u16; 8]>,
}

/// Puts each node after its inputs, except those that come round a cycle.
fn evaluation_order(graph: &Graph) -> Vec<u32> {
    let rank = |&node: &u32| {
        let Node { kind, side, .. } = graph.nodes[node as usize];
        let order = &graph.pairing.orders[side];
        match kind {
            Kind::Merge(station) => {
                (side + 1, order.position(graph.pairing.stations[station as usize].blocks[side]), 0)
            }
            Kind::Step(step) => (side + 1, order.position(graph.programs[side].block_of(step)), step + 1),
            _ => (0, 0, 0),
        }
    };
    let mut nodes: Vec<u32> =
        (0..graph.nodes.len() as u32).filter(|&node| graph.nodes[node as usize].same_as.is_none()).collect();
    nodes.sort_by_cached_key(rank);
    nodes
}

impl Numbers {
    pub fn new(graph: &Graph) -> Self {
        let mut numbers = Numbers {
            forms: Forms::new(graph.nodes.len(), graph.pairing.stations.len()),
            of_node: vec![UNDEFINED; graph.nodes.len()],
            first: Vec::new(),
            offsets: graph.granule_offsets(8).collect(),
        };
        let order = evaluation_order(graph);
        let mut classes = usize::MAX;
        let mut is_first = true;
        loop {
            let count = numbers.sweep(graph, &order, std::mem::take(&mut is_first));
            let has_cycles = || {
                graph.pairing.stations.iter().any(|station| station.arrivals.iter().any(|&(_, goes_back)| goes_back))
            };
            if std::mem::replace(&mut classes, count) == count || !has_cycles() {
                break;
            }
        }
        numbers.first = vec![[None; 2]; numbers.forms.count()];
        for node in order {
            numbers.first[numbers.of_node[node as usize] as usize][graph.nodes[node as usize].side].get_or_insert(node);
        }
        numbers
    }

    /// Returns the number of classes of merges. What comes round a cycle is read from the sweep before.
    fn sweep(&mut self, graph: &Graph, order: &[u32], is_first: bool) -> usize {
        let previous = self.of_node.clone();
        let tables = graph.pairing.stations.len().div_ceil(STATIONS_PER_TABLE);
        let mut classes = vec![FxHashMap::<(u32, u32, Values), u32>::default(); tables];
        for &index in order {
            let node = &graph.nodes[index as usize];
            let inputs = graph.parts(&node.inputs);
            self.of_node[index as usize] = if let Kind::Merge(station) = node.kind {
                let arrivals = inputs.iter().zip(&graph.pairing.stations[station as usize].arrivals);
                let values = arrivals.filter(|(_, (_, goes_back))| !(is_first && *goes_back)).map(
                    |(&input, &(_, goes_back))| {
                        self.value_by(if goes_back { &previous } else { &self.of_node }, graph, input)
                    },
                );
                let nearby = &mut classes[station as usize / STATIONS_PER_TABLE];
                let first = *nearby.entry((station, previous[index as usize], values.collect())).or_insert(index);
                self.forms.intern(Form::Merge(first))
            } else if is_first
                || inputs
                    .iter()
                    .map(|&input| graph.resolve(input).node as usize)
                    .any(|input| self.of_node[input] != previous[input])
            {
                self.evaluate(graph, node)
            } else {
                continue;
            };
        }
        classes.iter().map(FxHashMap::len).sum()
    }

    pub fn form(&self, number: u32) -> &Form {
        &self.forms[number]
    }

    fn value_by(&self, of_node: &[u32], graph: &Graph, part: Part) -> Value {
        let part = graph.resolve(part);
        let number = of_node[part.node as usize];
        match self.form(number) {
            Form::Undefined => Value { node: UNDEFINED, result: 0, offset: 0 },
            Form::Sum(_, 0, terms) if terms.is_empty() => Value { node: ZERO, result: 0, offset: 0 },
            Form::Whole(Extension::None, granules) => {
                let granule =
                    self.offsets.iter().position(|&offset| offset == part.offset).and_then(|index| granules.get(index));
                granule.copied().unwrap_or(Value { node: number, ..part })
            }
            _ => Value { node: number, ..part },
        }
    }

    fn value(&self, graph: &Graph, part: Part) -> Value {
        self.value_by(&self.of_node, graph, part)
    }

    /// The values of a run of the graph's inputs.
    pub fn values(&self, graph: &Graph, inputs: &Range<u32>) -> impl Iterator<Item = Value> {
        graph.parts(inputs).iter().map(|&part| self.value(graph, part))
    }

    pub fn first_node(&self, number: u32, side: usize) -> Option<u32> {
        self.first.get(number as usize)?[side]
    }

    pub fn first_with_value_of(&self, graph: &Graph, part: Part) -> Part {
        let value = self.value(graph, part);
        self.first[value.node as usize]
            .into_iter()
            .flatten()
            .next()
            .map_or(graph.resolve(part), |node| Part { node, ..value })
    }

    /// The values of each operand of `node`. An undefined operand has none.
    pub fn operands(&self, graph: &Graph, node: &Node) -> SmallVec<[Values; 4]> {
        let mut parts = graph.parts(&node.inputs).iter();
        node.operand_lengths
            .iter()
            .map(|&length| parts.by_ref().take(length.into()).map(|&part| self.value(graph, part)).collect())
            .collect()
    }

    fn evaluate(&mut self, graph: &Graph, node: &Node) -> u32 {
        let form = match (node.kind, graph.sum_of(node)) {
            (_, Some(sum)) => return self.sum(sum, self.operands(graph, node)),
            (Kind::Zero, _) => return ZERO,
            (Kind::Entry(root), _) => Form::Entry(root),
            (Kind::Step(step), _) => match &graph.programs[node.side].steps[step as usize].work {
                Work::Operation(operation) if operation.has_side_effect => {
                    let program = &graph.programs[node.side];
                    let block = graph.programs[node.side].block_of(step);
                    Form::SideEffect(
                        graph.pairing.station_of(node.side, block).unwrap_or(u32::MAX),
                        program.side_effects_in(block).partition_point(|&side_effect| side_effect < step) as u32,
                    )
                }
                Work::Operation(operation) => {
                    let (key, values) = least_variant(operation, &self.operands(graph, node));
                    Form::Operation(key, values)
                }
                _ => Form::Undefined,
            },
            _ => Form::Undefined,
        };
        self.forms.intern(form)
    }

    /// The form of `granules` as one number: that of a sum, if they are all of it.
    fn whole(&mut self, granules: Values, extension: Extension, bytes: u16) -> u32 {
        let Some(&first) = granules.first() else { return UNDEFINED };
        let is_all_of = |(granule, &offset): (&Value, &u16)| {
            granule.node == first.node && (granule.offset == offset || first.node == ZERO)
        };
        let is_sum = matches!(self.form(first.node), Form::Sum(width, ..) if *width == bytes || first.node == ZERO)
            || matches!(self.form(first.node), Form::Origin(_));
        if extension == Extension::None && is_sum && granules.iter().zip(&self.offsets).all(is_all_of) {
            return first.node;
        }
        // A 32-bit result is zero-extended by leaving the upper half of its register undefined.
        let padding = self
            .offsets
            .iter()
            .filter(|&&offset| extension == Extension::Unsigned && offset >= 4)
            .map(|_| Value { node: UNDEFINED, result: 0, offset: 0 });
        let granules = granules.iter().copied().chain(padding).collect();
        self.forms
            .intern(Form::Whole(if extension == Extension::Signed { extension } else { Extension::None }, granules))
    }

    fn sum(&mut self, sum: &Sum, operands: SmallVec<[Values; 4]>) -> u32 {
        let mut constant = sum.constant;
        let mut terms = SmallVec::<[(u32, i64); 2]>::new();
        terms.extend(sum.origin.map(|origin| (self.forms.intern(Form::Origin(origin)), 1)));
        for (granules, &(_, factor, extension)) in operands.into_iter().zip(&sum.terms) {
            let number = self.whole(granules, extension, sum.bytes);
            // Only offsets from one value are opened up, so that forms stay small.
            match self.form(number) {
                Form::Sum(_, inner, parts) if matches!(parts[..], [] | [(_, 1)]) => {
                    constant = constant.wrapping_add(inner.wrapping_mul(factor));
                    terms.extend(parts.iter().map(|&(part, _)| (part, factor)));
                }
                _ => terms.push((number, factor)),
            }
        }
        terms.sort_unstable();
        terms.dedup_by(|later, first| (later.0 == first.0).then(|| first.1 = first.1.wrapping_add(later.1)).is_some());
        let constant = constant << (64 - 8 * sum.bytes) >> (64 - 8 * sum.bytes);
        match (&terms[..], constant) {
            ([], 0) => ZERO,
            (&[(only, 1)], 0) if matches!(self.form(only), Form::Whole(Extension::None, _) | Form::Sum(..)) => only,
            _ => self.forms.intern(Form::Sum(sum.bytes, constant, terms)),
        }
    }

    pub fn settles_all(&self, graph: &Graph) -> bool {
        graph.obligations.iter().all(|obligation| self.settles(graph, obligation))
    }

    pub fn settles(&self, graph: &Graph, obligation: &Obligation) -> bool {
        let Some(nodes) = obligation.nodes else {
            let [expected, found] = obligation.values.each_ref().map(|range| self.values(graph, range));
            return expected.eq(found);
        };
        let [before, after] = nodes.map(|node| {
            let node = &graph.nodes[node as usize];
            graph.operation_of(node).map(|operation| least_variant(operation, &self.operands(graph, node)))
        });
        before == after
    }
}

/// Each way to write `operation`: its key and its operands in order.
pub fn variants<'a>(
    operation: &'a Operation,
    operands: &'a [Values],
) -> impl Iterator<Item = (u32, SmallVec<[&'a Values; 4]>)> {
    let reordered = operation.variants.iter().map(|variant| {
        (
            variant.key,
            variant
                .order
                .iter()
                .map(|&index| &operands[usize::from(index)])
                .chain(&operands[variant.order.len()..])
                .collect(),
        )
    });
    reordered.chain(operation.variants.is_empty().then(|| (operation.key, operands.iter().collect())))
}

fn least_variant(operation: &Operation, operands: &[Values]) -> (u32, Values) {
    // An undefined operand takes one place, so that the others keep theirs.
    let flat = |operand: &Values| {
        if operand.iter().all(|value| value.node == UNDEFINED) {
            smallvec![Value { node: UNDEFINED, result: 0, offset: 0 }]
        } else {
            operand.clone()
        }
    };
    variants(operation, operands)
        .map(|(key, ordered)| (key, ordered.into_iter().flat_map(flat).collect()))
        .min()
        .expect("an operation is its own variant")
}
