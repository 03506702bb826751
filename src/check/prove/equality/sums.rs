//! Two sums are equal if they can be opened up into equal terms.

use super::prover::{Claim, Fault, Matching, Prover};
use crate::check::prove::graph::{Kind, Piece, Pieces, slice};
use crate::check::prove::linear::{Linear, MOST_OPENINGS};
use crate::check::prove::{AFTER, BEFORE};
use rustc_hash::FxHashSet;

/// The terms of sums with at most this many are tried in every order.
const MOST_PERMUTED: usize = 3;

/// The ways to pair the terms of two sums that are the same but for the values of those.
fn matchings([old, new]: &[Linear; 2]) -> Vec<Matching> {
    let count = old.terms.len();
    if (old.constant, &old.origins, count) != (new.constant, &new.origins, new.terms.len()) || count > MOST_PERMUTED {
        return Vec::new();
    }
    let mut found = Vec::new();
    for order in [[0, 1, 2], [1, 0, 2], [0, 2, 1], [2, 1, 0], [1, 2, 0], [2, 0, 1]] {
        let keeps_rest = (count..MOST_PERMUTED).all(|index| order[index] == index);
        let pairs = || old.terms.iter().zip(order).map(|(term, position)| (term, &new.terms[position]));
        if keeps_rest && pairs().all(|(a, b)| a.factor == b.factor) {
            found.push(pairs().map(|(a, b)| [a.value.clone(), b.value.clone()]).collect());
        }
    }
    found
}

impl Prover<'_, '_> {
    /// A byte of a sum depends only on those below it, so the sums are compared up to the last byte claimed.
    pub(super) fn reduce_sums(&mut self, claim: Claim) -> Result<(), Fault> {
        let bytes = claim.pieces[BEFORE].end();
        if bytes > 8 {
            return Err(Fault::Differs);
        }
        let mut sums = claim.pieces.map(|piece| Linear::new(&[Piece { offset: 0, len: bytes, ..piece }], bytes));
        for sum in &mut sums {
            if sum.can_open(&self.graph, 0) {
                sum.open(&self.graph, 0);
            }
        }
        let readers = self.add_readers(claim.pieces.map(|piece| piece.node), claim);
        let as_written = matchings(&sums);
        let seems_right = |matching: &Matching| matching.iter().all(|[old, new]| self.seem_equal(old, new));
        if as_written.iter().any(seems_right) {
            self.claim_one_of(as_written, readers);
            return Ok(());
        }
        let as_they_were = sums.clone();
        let mut alike = self.open_until_alike(&mut sums);
        // Terms that seemed equal may differ by a constant in their upper bytes.
        if sums[BEFORE].constant != sums[AFTER].constant {
            sums = as_they_were.map(|sum| sum.fully_opened(&self.graph));
            alike = self.open_until_alike(&mut sums);
        }
        let is_undefined = |value: &[Piece]| value.iter().all(|&piece| self.graph.is_undefined(piece));
        if sums[BEFORE].terms.iter().any(|term| term.factor % 2 != 0 && is_undefined(&term.value)) {
            return Ok(());
        }
        for sum in &mut sums {
            self.open_constant_merges(sum);
        }
        let has_rest = sums.iter().any(|sum| !sum.terms.is_empty());
        let mut rest = matchings(&sums);
        if (has_rest || rest.is_empty()) && !as_written.is_empty() {
            rest = as_written;
        } else if rest.is_empty() {
            let is_offset = !has_rest && claim.pieces[BEFORE].offset == 0;
            return Err(if is_offset { Fault::IsOffset } else { Fault::Differs });
        } else {
            for matching in &mut rest {
                matching.extend(alike.iter().cloned());
            }
        }
        self.claim_one_of(rest, readers);
        Ok(())
    }

    /// Looks through the upper bytes of a sum that adds nothing, and returns whether `claim` has such. They must be
    /// compared without the lower bytes, which either side may have inserted from elsewhere.
    pub(super) fn reduce_idle_sum(&mut self, claim: Claim) -> bool {
        for side in [BEFORE, AFTER] {
            let piece = claim.pieces[side];
            if self.graph[piece.node].kind != Kind::Sum || piece.offset == 0 || piece.end() > 8 {
                continue;
            }
            let sum = Linear::opened(&self.graph, &[Piece { offset: 0, len: piece.end(), ..piece }]);
            if let Some(term) = sum.only_term().filter(|term| term[0].node != piece.node) {
                let mut values = claim.pieces.map(|piece| Pieces::from_elem(piece, 1));
                values[side] = slice(term, piece.offset, piece.len);
                self.claim_values(&values[BEFORE], &values[AFTER], claim.readers, Some(claim.read));
                return true;
            }
        }
        false
    }

    /// Opens the terms that are one constant on every path, as SP is after a merge of paths that have pushed and popped.
    fn open_constant_merges(&self, sum: &mut Linear) {
        for position in (0..sum.terms.len()).rev() {
            if let [piece] = sum.terms[position].value[..]
                && let Some(constant) = self.only_constant(piece)
            {
                sum.terms[position].value[0] = constant;
                if sum.can_open(&self.graph, position) {
                    sum.open(&self.graph, position);
                }
            }
        }
    }

    fn only_constant(&self, piece: Piece) -> Option<Piece> {
        let mut seen = FxHashSet::from_iter([piece]);
        let mut pending = vec![piece];
        let mut constant = None;
        while let Some(next) = pending.pop() {
            match self.graph[next.node].kind {
                Kind::Number(_) | Kind::Address(_)
                    if next.len == piece.len && *constant.get_or_insert(next) == next => {}
                Kind::Merge => {
                    let inputs = self.graph.inputs(next.node).flat_map(|input| slice(input, next.offset, next.len));
                    pending.extend(inputs.filter(|&input| seen.insert(input)));
                }
                _ => return None,
            }
        }
        constant
    }

    /// Takes the terms that seem equal out of both sums, and returns them. Opens up the others to find more.
    fn open_until_alike(&self, sums: &mut [Linear; 2]) -> Matching {
        let mut alike = Matching::new();
        for _ in 0..MOST_OPENINGS {
            let [old, new] = &mut *sums;
            old.terms.retain(|term| {
                let is_number = |value: &[Piece]| self.graph.number(value).is_some();
                let position = new.terms.iter().position(|other| {
                    other.factor == term.factor
                        && self.seem_equal(&term.value, &other.value)
                        && !(is_number(&term.value) && is_number(&other.value))
                });
                alike.extend(position.map(|position| [term.value.clone(), new.terms.remove(position).value]));
                position.is_none()
            });
            // A term may be among the inputs of one that was settled later, so that one is opened first.
            let lateness = |&(side, position): &(usize, usize)| {
                let node = &self.graph[sums[side].terms[position].value[0].node];
                (node.kind != Kind::Sum, node.rank)
            };
            let openable = [BEFORE, AFTER].map(|side| Some((side, sums[side].latest_openable(&self.graph)?)));
            let Some((side, position)) = openable.into_iter().flatten().max_by_key(lateness) else { break };
            sums[side].open(&self.graph, position);
        }
        alike
    }
}
