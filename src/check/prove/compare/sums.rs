//! The orders in which the terms of two sums could match.

use super::Comparison;
use crate::check::prove::forms::{Value, Values};
use crate::check::prove::{AFTER, BEFORE};

/// The expected operands, and each order in which the found ones could match them.
type Matchings = (Vec<Values>, Vec<Vec<Values>>);

impl Comparison<'_> {
    /// The terms of one sum, and the orders in which those of another could match them, the likeliest first.
    pub(super) fn pair_terms(&self, old: &[(u32, i64)], new: &[(u32, i64)]) -> Option<Matchings> {
        let only_in = |own: &[(u32, i64)], other: &[(u32, i64)]| -> Vec<(Values, i64)> {
            let whole = |node| Values::from_elem(Value { node, result: 0, offset: 0 }, 1);
            own.iter().filter(|term| !other.contains(term)).map(|&(node, factor)| (whole(node), factor)).collect()
        };
        self.matchings(only_in(old, new), &only_in(new, old))
    }

    /// The same for two sums as their instructions have them. Numbering opens up a term that is itself a sum, but
    /// not one that is undefined in part, so the two forms may differ where the instructions do not.
    pub(super) fn terms_as_written(&self, expected: Value, found: Value) -> Option<Matchings> {
        let written = |value: Value, side| {
            let node = &self.graph.nodes[self.numbers.first_node(value.node, side)? as usize];
            let sum = self.graph.sum_of(node)?;
            let factors = sum.terms.iter().map(|&(_, factor, extension)| (factor, extension));
            let terms: Vec<_> = self.numbers.operands(self.graph, node).into_iter().zip(factors).collect();
            Some(((sum.origin, sum.constant, sum.bytes), terms))
        };
        let old = written(expected, BEFORE)?;
        let new = written(found, AFTER)?;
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
}
