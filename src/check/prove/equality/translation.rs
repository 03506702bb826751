//! Proves a claim edge by edge. Along one edge into a station, a merge there is its input, and what is computed from
//! merges is computed from those inputs. That sees through needless merges, and through work that has moved between a
//! join and its predecessors.

use super::prover::{Claim, Fault, Prover};
use crate::check::prove::graph::{Kind, Node, NodeId, Piece, Pieces, append, append_slice};
use crate::check::prove::steps::Span;

/// Translation recurses through the work that has moved, which is never deep.
const DEEPEST: usize = 64;

impl Prover<'_, '_> {
    pub(super) fn reduce_by_edges(&mut self, claim: Claim, station: u32) -> Result<(), Fault> {
        // The way in from the entry is looked at first, since a difference in a loop mostly shows there.
        for edge in (0..self.product[station].predecessors.len()).rev() {
            let mut values = [Pieces::new(), Pieces::new()];
            for (value, piece) in values.iter_mut().zip(claim.pieces) {
                self.translate(value, piece, (station, edge), 0)?;
            }
            self.claim_values(&values[0], &values[1], claim.readers, Some(claim.read));
        }
        self.prints.extend(&self.graph, self.keys);
        Ok(())
    }

    /// Adds to `value` what `piece` is along an edge, which is given by its station and its place among the predecessors.
    fn translate(&mut self, value: &mut Pieces, piece: Piece, edge: (u32, usize), depth: usize) -> Result<(), Fault> {
        let node = self.graph[piece.node];
        if node.rank != 2 * edge.0 {
            append(value, piece);
        } else if node.kind == Kind::Merge {
            append_slice(value, self.graph.input(piece.node, edge.1), piece.offset, piece.len);
        } else {
            append(value, Piece { node: self.translate_node(piece.node, edge, depth + 1)?, ..piece });
        }
        Ok(())
    }

    fn translate_node(&mut self, id: NodeId, edge: (u32, usize), depth: usize) -> Result<NodeId, Fault> {
        if let Some(&known) = self.translations.get(&(id, edge.0, edge.1 as u32)) {
            return Ok(known);
        }
        self.fuel = self.fuel.checked_sub(16).ok_or(Fault::TakesTooLong)?;
        if depth > DEEPEST {
            return Err(Fault::Differs);
        }
        let mut inputs = Vec::new();
        for index in 0..self.graph.input_count(id) {
            let mut value = Pieces::new();
            for piece in Pieces::from_slice(self.graph.input(id, index)) {
                self.translate(&mut value, piece, edge, depth)?;
            }
            inputs.push(value);
        }
        let copy = self.copy_with(id, inputs);
        let predecessor = self.product[edge.0].predecessors[edge.1];
        if copy != id && (predecessor >= edge.0 || self.carried.contains(&id)) {
            self.carried.insert(copy);
        }
        self.translations.insert((id, edge.0, edge.1 as u32), copy);
        Ok(copy)
    }

    /// One node for each step and list of inputs, so that translation round a loop that changes nothing comes to an end.
    fn copy_with(&mut self, id: NodeId, inputs: Vec<Pieces>) -> NodeId {
        let node = self.graph[id];
        let identity = (node.side, node.step, inputs);
        if self.graph.inputs(id).eq(identity.2.iter().map(|value| &value[..])) {
            return id;
        } else if let Some(&known) = self.copies.get(&identity) {
            return known;
        }
        let start = self.graph.values.len();
        for value in &identity.2 {
            let kept = self.graph.keep(value);
            self.graph.values.push(kept);
        }
        let copy = self.graph.add(Node { inputs: Span::new(start, self.graph.values.len()), ..node });
        self.graph.nodes[copy as usize].rank = self.graph.rank_by_inputs(copy);
        self.originals.insert(copy, self.originals.get(&id).copied().unwrap_or(id));
        self.copies.insert(identity, copy);
        copy
    }
}
