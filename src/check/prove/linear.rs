//! A value as a sum of terms, which can be opened up one at a time.

use super::graph::{Graph, Kind, Piece, Pieces, slice};
use super::steps::Origin;
use smallvec::SmallVec;

/// A sum is opened up at most this often, so that long chains of additions cost no more than short ones.
pub const MOST_OPENINGS: usize = 24;

#[derive(Clone, PartialEq)]
pub struct Term {
    pub value: Pieces,
    pub factor: i64,
}

/// All arithmetic is modulo its width.
#[derive(Clone)]
pub struct Linear {
    pub terms: SmallVec<[Term; 3]>,
    pub origins: SmallVec<[(Origin, i64); 1]>,
    pub constant: i64,
    bytes: u16,
}

impl Linear {
    /// The low `bytes` bytes of `value`, as its one term.
    pub fn new(value: &[Piece], bytes: u16) -> Self {
        let terms = [Term { value: slice(value, 0, bytes), factor: 1 }].into_iter().collect();
        Linear { terms, origins: SmallVec::new(), constant: 0, bytes }
    }

    pub fn opened(graph: &Graph, value: &[Piece]) -> Self {
        Linear::new(value, value.iter().map(|piece| piece.len).sum::<u16>().clamp(1, 8)).fully_opened(graph)
    }

    pub fn fully_opened(mut self, graph: &Graph) -> Self {
        for _ in 0..MOST_OPENINGS {
            let Some(position) = self.latest_openable(graph) else { break };
            self.open(graph, position);
        }
        self
    }

    fn wrap(&self, number: i64) -> i64 {
        let unused = 64 - 8 * u32::from(self.bytes);
        number << unused >> unused
    }

    pub fn can_open(&self, graph: &Graph, position: usize) -> bool {
        let value = &self.terms[position].value;
        match value[..] {
            _ if graph.number(value).is_some() => true,
            [Piece { node, result: 0, offset: 0, .. }] => matches!(graph[node].kind, Kind::Sum | Kind::Address(_)),
            _ => false,
        }
    }

    /// The position of the term to open next: a constant, or else the sum that was computed last.
    pub fn latest_openable(&self, graph: &Graph) -> Option<usize> {
        let lateness = |&position: &usize| {
            let node = self.terms[position].value[0].node;
            (graph[node].kind != Kind::Sum, node)
        };
        (0..self.terms.len()).filter(|&position| self.can_open(graph, position)).max_by_key(lateness)
    }

    /// Replaces a term for which [`Linear::can_open`] holds by what it is made of.
    pub fn open(&mut self, graph: &Graph, position: usize) {
        let Term { value, factor } = self.terms.remove(position);
        let node = value[0].node;
        let constant = match (graph.number(&value), graph[node].kind, graph.step_of(node)) {
            (Some(number), ..) => number,
            (_, Kind::Address(address), _) => {
                self.add_origin(address.origin, factor);
                address.offset
            }
            (_, _, step) => {
                let inputs = step.map_or(&[][..], |step| graph.program_of(node).inputs_of(step));
                for (term, input) in graph.inputs(node).zip(inputs) {
                    self.add_term(slice(term, 0, self.bytes), factor.wrapping_mul(input.factor));
                }
                graph.sum_of(node).map_or(0, |(constant, _)| constant)
            }
        };
        self.constant = self.wrap(self.constant.wrapping_add(constant.wrapping_mul(factor)));
    }

    fn add_term(&mut self, value: Pieces, mut factor: i64) {
        if let Some(position) = self.terms.iter().position(|term| term.value == value) {
            factor = factor.wrapping_add(self.terms.remove(position).factor);
        }
        if self.wrap(factor) != 0 {
            self.terms.push(Term { value, factor: self.wrap(factor) });
        }
    }

    fn add_origin(&mut self, origin: Origin, mut factor: i64) {
        if let Some(position) = self.origins.iter().position(|&(known, _)| known == origin) {
            factor = factor.wrapping_add(self.origins.remove(position).1);
        }
        if self.wrap(factor) != 0 {
            self.origins.push((origin, self.wrap(factor)));
            self.origins.sort_unstable();
        }
    }

    /// The value that the sum leaves as it is, if it adds nothing to one.
    pub fn only_term(&self) -> Option<&Pieces> {
        let [Term { value, factor: 1 }] = &self.terms[..] else { return None };
        (self.constant == 0 && self.origins.is_empty()).then_some(value)
    }

    /// The stack address to which all else is an offset.
    pub fn origin(&self) -> Option<Origin> {
        if let [(origin, 1)] = self.origins[..] { Some(origin) } else { None }
    }

    /// `other` less this, if that is a constant. Both are of one version.
    pub fn distance_to(&self, other: &Linear) -> Option<i64> {
        let is_alike = self.origins == other.origins
            && self.terms.len() == other.terms.len()
            && self.terms.iter().all(|term| other.terms.contains(term));
        is_alike.then(|| self.wrap(other.constant.wrapping_sub(self.constant)))
    }
}
