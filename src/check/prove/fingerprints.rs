//! Guesses which values are equal, by running both versions on random numbers. Nothing is believed on this ground: a
//! fingerprint only suggests which operand, term or store goes with which.
//!
//! A sum's fingerprint is the sum of its terms', and a merge's is a random mean of its inputs' (Gulwani and Necula). So
//! regrouping a sum, or merging a value with itself, changes none. Only the low four bytes of a value count.

use super::graph::{Graph, Kind, NodeId, Piece};
use super::keys::{Keys, Variant};
use super::product::Product;
use super::steps::Effect;
use rustc_hash::FxBuildHasher;
use std::hash::{BuildHasher, Hash};

pub type Fingerprint = u32;

/// Each round tells apart the values that differ after one more trip round a loop.
const ROUNDS: usize = 3;

fn hash(what: impl Hash) -> Fingerprint {
    (FxBuildHasher.hash_one(what).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as Fingerprint
}

pub struct Fingerprints {
    of_node: Vec<Fingerprint>,
}

impl Fingerprints {
    pub fn new(graph: &Graph, product: &Product, keys: &Keys) -> Self {
        let mut order: Vec<NodeId> = (0..graph.nodes.len() as NodeId).collect();
        order.sort_by_cached_key(|&node| 2 * graph[node].station + u32::from(graph[node].kind != Kind::Merge));
        let has_cycles =
            (0..).zip(&product.stations).any(|(number, station)| station.predecessors.last() >= Some(&number));
        let mut prints = Fingerprints { of_node: vec![0; graph.nodes.len()] };
        let mut previous = None;
        for _ in 0..if has_cycles { ROUNDS } else { 1 } {
            // For each side, the station in hand and how many barriers it has had.
            let mut barriers = [(0, 0); 2];
            for &node in &order {
                let station = graph[node].station;
                prints.of_node[node as usize] = if graph[node].kind == Kind::Merge {
                    prints.of_merge(graph, product, node, previous.as_ref())
                } else if graph.operation_of(node).is_some_and(|operation| operation.effect == Effect::Barrier) {
                    let (known, count) = &mut barriers[usize::from(graph[node].side)];
                    *count = if std::mem::replace(known, station) == station { *count + 1 } else { 1 };
                    hash((station, *count))
                } else {
                    prints.evaluate(graph, keys, node)
                };
            }
            previous = Some(Fingerprints { of_node: prints.of_node.clone() });
        }
        prints
    }

    /// Takes in the nodes that have been added to the graph since.
    pub fn extend(&mut self, graph: &Graph, keys: &Keys) {
        for node in self.of_node.len()..graph.nodes.len() {
            let print = self.evaluate(graph, keys, node as NodeId);
            self.of_node.push(print);
        }
    }

    pub fn of_node(&self, node: NodeId) -> Fingerprint {
        self.of_node[node as usize]
    }

    pub fn of(&self, graph: &Graph, value: &[Piece]) -> Fingerprint {
        let mut print = 0;
        let mut position = 0;
        for piece in value.iter().filter(|piece| piece.len > 0) {
            let own = self.of_node[piece.node as usize];
            let word = match graph[piece.node].kind {
                _ if piece.result == 0 && piece.offset < 4 => own >> (8 * piece.offset),
                Kind::Undefined(_) | Kind::ZeroIf => 0,
                Kind::Number(number) => (number >> (8 * u32::from(piece.offset)).min(63)) as Fingerprint,
                _ => hash((own, piece.result, piece.offset / 4)) >> (8 * (piece.offset % 4)),
            };
            let len = piece.len.min(4 - position);
            print |= (word & (u32::MAX >> (32 - 8 * len))) << (8 * position);
            position += len;
            if position == 4 {
                break;
            }
        }
        print
    }

    /// What comes round a cycle counts by how far it differed from the merge in the round before.
    fn of_merge(&self, graph: &Graph, product: &Product, merge: NodeId, previous: Option<&Self>) -> Fingerprint {
        let station = graph[merge].station;
        let first = self.of(graph, graph.input(merge, 0));
        let mut print = first;
        for (input, &from) in graph.inputs(merge).zip(&product[station].predecessors).skip(1) {
            let difference = match previous {
                _ if from < station => self.of(graph, input).wrapping_sub(first),
                Some(previous) => previous.of(graph, input).wrapping_sub(previous.of_node(merge)),
                None => 0,
            };
            print = print.wrapping_add(difference.wrapping_mul(hash((station, from))));
        }
        print
    }

    fn evaluate(&self, graph: &Graph, keys: &Keys, node: NodeId) -> Fingerprint {
        match (graph[node].kind, graph.step_of(node)) {
            (Kind::Number(number), _) => number as Fingerprint,
            (Kind::Address(address), _) => hash(address.origin).wrapping_add(address.offset as Fingerprint),
            (kind @ (Kind::Entry(_) | Kind::Constant(_)), _) => hash(kind),
            (Kind::Sum, Some(step)) => {
                let mut print = graph.sum_of(node).map_or(0, |(constant, _)| constant as Fingerprint);
                for (term, input) in graph.inputs(node).zip(graph.program_of(node).inputs_of(step)) {
                    print = print.wrapping_add(self.of(graph, term).wrapping_mul(input.factor as Fingerprint));
                }
                print
            }
            (Kind::Operation, Some(step)) => {
                let key = step.operation().map_or(0, |operation| operation.key);
                let count = step.inputs.range().len();
                let in_order = |key: u32, order: &[u8]| {
                    let indices = order.iter().map(|&index| usize::from(index)).chain(order.len()..count);
                    indices.fold(hash(key), |print, index| hash((print, self.of(graph, graph.input(node, index)))))
                };
                let others = keys.variants(key).iter().map(|Variant { key, order }| in_order(*key, order));
                others.fold(in_order(key, &[]), Fingerprint::min)
            }
            _ => 0,
        }
    }
}
