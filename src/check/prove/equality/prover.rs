//! The list of open claims, and what becomes of each.

use crate::check::prove::aliases::{Aliases, Overlap};
use crate::check::prove::execute::Trace;
use crate::check::prove::fingerprints::Fingerprints;
use crate::check::prove::graph::{Graph, Kind, NodeId, Piece, Pieces, ZERO, slice};
use crate::check::prove::keys::Keys;
use crate::check::prove::product::Product;
use crate::check::prove::steps::Effect;
use rustc_hash::{FxHashMap, FxHashSet};

/// Trials recurse, so this bounds the stack.
const DEEPEST_TRIAL: usize = 24;
/// How many claims there may be for each node. Real code needs one or two.
const CLAIMS_PER_NODE: usize = 64;

#[derive(Clone, Copy)]
pub struct Claim {
    /// Expected and found; they have the same length.
    pub pieces: [Piece; 2],
    /// What its readers took, before merges were looked through.
    pub read: [Piece; 2],
    /// Its place in [`Prover::readers`].
    pub readers: u32,
}

/// Two nodes whose inputs are being compared, and the readers that led to them.
#[derive(Clone, Copy)]
pub struct Readers {
    pub nodes: [NodeId; 2],
    pub parent: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    Differs,
    /// The two are the same sum but for a constant, or are different constants.
    IsOffset,
    /// An input is not in the register that is fixed for it.
    IsMisplaced,
    /// One undefined register was read twice, and now two are.
    BreaksIdiom,
    /// The load has passed this effect of the first version.
    Passes(NodeId, Overlap),
    IsTooWide,
    MayBeMisaligned,
    MayBeOutsideFrame,
    TakesTooLong,
}

#[derive(Clone, Copy)]
pub struct Failure {
    pub claim: Claim,
    pub fault: Fault,
}

/// Pairs of values, expected and found.
pub type Matching = smallvec::SmallVec<[[Pieces; 2]; 2]>;

pub struct Prover<'a, 'p> {
    pub graph: Graph<'p>,
    pub prints: Fingerprints,
    pub product: &'a Product,
    pub keys: &'a Keys,
    pub aliases: &'a Aliases<'p>,
    pub traces: &'a [Trace; 2],
    pub partners: Vec<NodeId>,
    pub readers: Vec<Readers>,
    /// Loads that have been found equal.
    pub loads: Vec<[NodeId; 2]>,
    /// What a node is along one edge into its station.
    pub(super) translations: FxHashMap<(NodeId, u32, u32), NodeId>,
    pub(super) copies: FxHashMap<(u8, u32, Vec<Pieces>), NodeId>,
    /// For a node that translation has made, the one that ran.
    pub(super) originals: FxHashMap<NodeId, NodeId>,
    /// The nodes that translation has taken back round a cycle.
    pub(super) carried: FxHashSet<NodeId>,
    zeros: FxHashMap<Piece, bool>,
    pending: Vec<Claim>,
    assumed: FxHashSet<[Piece; 2]>,
    /// What the trials under way have assumed.
    tentative: Vec<[Piece; 2]>,
    depth: usize,
    pub(super) fuel: usize,
}

impl<'a, 'p> Prover<'a, 'p> {
    pub fn new(
        (graph, prints, partners): (Graph<'p>, Fingerprints, Vec<NodeId>),
        product: &'a Product,
        keys: &'a Keys,
        aliases: &'a Aliases<'p>,
        traces: &'a [Trace; 2],
    ) -> Self {
        Prover {
            fuel: CLAIMS_PER_NODE * (graph.nodes.len() + graph.values.len()),
            assumed: FxHashSet::with_capacity_and_hasher(graph.nodes.len() / 2, Default::default()),
            graph,
            prints,
            product,
            keys,
            aliases,
            traces,
            partners,
            readers: Vec::new(),
            loads: Vec::new(),
            translations: FxHashMap::default(),
            copies: FxHashMap::default(),
            originals: FxHashMap::default(),
            carried: FxHashSet::default(),
            zeros: FxHashMap::default(),
            pending: Vec::new(),
            tentative: Vec::new(),
            depth: 0,
        }
    }

    fn root(&mut self, nodes: [NodeId; 2]) -> Claim {
        self.readers.clear();
        self.readers.push(Readers { nodes, parent: None });
        let pieces = nodes.map(|node| Piece::low(node, 1));
        Claim { pieces, read: pieces, readers: 0 }
    }

    /// Proves that two paired effects take the same inputs.
    pub fn prove_effect(&mut self, nodes: [NodeId; 2]) -> Result<(), Failure> {
        let claim = self.root(nodes);
        let reduced = self.check_access(nodes).and_then(|()| self.claim_inputs(nodes, claim));
        reduced.map_err(|fault| Failure { claim, fault })?;
        self.drain()
    }

    pub fn prove_values(&mut self, [expected, found]: [Pieces; 2]) -> Result<(), Failure> {
        self.root([ZERO; 2]);
        self.claim_values(&expected, &found, 0, None);
        self.drain()
    }

    /// The file offsets of each two instructions whose work has been found equal.
    pub fn matched_instructions(&self) -> Vec<[u32; 2]> {
        let effects = self.traces[0].effects.iter().map(|&node| [node, self.partners[node as usize]]);
        let values = self.assumed.iter().map(|pieces| pieces.map(|piece| piece.node));
        let mut pairs = Vec::new();
        for nodes in effects.chain(values) {
            let [old, new] = nodes.map(|node| self.graph[node]);
            if old.side < new.side
                && old.kind == new.kind
                && matches!(old.kind, Kind::Operation | Kind::Sum)
                && let [Some(old), Some(new)] = nodes.map(|node| self.graph.source_of(node))
            {
                pairs.push([old, new]);
            }
        }
        pairs.sort_unstable();
        pairs.dedup();
        pairs
    }

    /// Whether two loads are the same. Nothing is assumed if they are not.
    pub fn try_loads(&mut self, nodes: [NodeId; 2]) -> bool {
        self.root(nodes);
        let matching = [nodes.map(|node| Pieces::from_elem(Piece::low(node, 1), 1))].into_iter().collect();
        self.holds_on_trial(&matching, 0)
    }

    fn drain(&mut self) -> Result<(), Failure> {
        while let Some(claim) = self.pending.pop() {
            if let Err(fault) = self.reduce(claim) {
                self.pending.clear();
                return Err(Failure { claim, fault });
            }
        }
        Ok(())
    }

    pub(super) fn add_readers(&mut self, nodes: [NodeId; 2], claim: Claim) -> u32 {
        self.readers.push(Readers { nodes, parent: Some(claim.readers) });
        self.readers.len() as u32 - 1
    }

    /// Claims that `found` starts with `expected`. The low bytes are looked at first.
    pub(super) fn claim_values(&mut self, expected: &[Piece], found: &[Piece], readers: u32, read: Option<[Piece; 2]>) {
        let first = self.pending.len();
        let mut position = 0;
        for &whole in expected {
            let mut start = 0;
            for piece in slice(found, position, whole.len) {
                let pieces = [slice(&[whole], start, piece.len)[0], piece];
                if pieces[0] != piece && !self.graph.is_undefined(whole) {
                    self.pending.push(Claim { pieces, read: read.unwrap_or(pieces), readers });
                }
                start += piece.len;
            }
            position += whole.len;
        }
        self.pending[first..].reverse();
    }

    fn claim_all(&mut self, matching: &Matching, readers: u32) {
        for [expected, found] in matching.iter().rev() {
            self.claim_values(expected, found, readers, None);
        }
    }

    pub(super) fn seem_equal(&self, expected: &[Piece], found: &[Piece]) -> bool {
        self.prints.of(&self.graph, expected) == self.prints.of(&self.graph, found)
    }

    /// Takes the likeliest of `matchings`. Among equals, it takes the first that can be proved.
    pub(super) fn claim_one_of(&mut self, mut matchings: Vec<Matching>, readers: u32) {
        let score = |matching: &Matching| matching.iter().filter(|[old, new]| self.seem_equal(old, new)).count();
        let best = matchings.iter().map(score).max();
        // The fingerprints of single bytes meet by chance, so they only set the order.
        let is_byte = |value: &Pieces| value.iter().map(|piece| piece.len).sum::<u16>() == 1;
        let is_unsure =
            |matching: &Matching| best != Some(matching.len()) && matching.iter().any(|[old, _]| is_byte(old));
        matchings.retain(|matching| Some(score(matching)) == best || is_unsure(matching));
        matchings.sort_by_key(|matching| std::cmp::Reverse(score(matching)));
        matchings.dedup();
        if matchings.len() == 1 || !matchings.iter().any(|matching| self.holds_on_trial(matching, readers)) {
            self.claim_all(&matchings[0], readers);
        }
    }

    fn holds_on_trial(&mut self, matching: &Matching, readers: u32) -> bool {
        if self.depth == DEEPEST_TRIAL {
            return false;
        }
        let outer = std::mem::take(&mut self.pending);
        let assumptions = self.tentative.len();
        let loads = self.loads.len();
        self.depth += 1;
        self.claim_all(matching, readers);
        let holds = self.drain().is_ok();
        self.depth -= 1;
        self.pending = outer;
        if !holds {
            self.loads.truncate(loads);
            for pieces in self.tentative.drain(assumptions..) {
                self.assumed.remove(&pieces);
            }
        } else if self.depth == 0 {
            self.tentative.clear();
        }
        holds
    }

    /// Returns whether `pieces` is new.
    pub(super) fn assume(&mut self, pieces: [Piece; 2]) -> bool {
        let is_new = self.assumed.insert(pieces);
        if is_new && self.depth > 0 {
            self.tentative.push(pieces);
        }
        is_new
    }

    /// Replaces `claim` by simpler ones.
    fn reduce(&mut self, claim: Claim) -> Result<(), Fault> {
        self.fuel = self.fuel.checked_sub(1).ok_or(Fault::TakesTooLong)?;
        let [expected, found] = claim.pieces;
        let kinds = claim.pieces.map(|piece| self.graph[piece.node].kind);
        let are_effects = claim
            .pieces
            .map(|piece| self.graph.operation_of(piece.node).is_some_and(|operation| operation.effect != Effect::None));
        let is_same_part = (expected.result, expected.offset) == (found.result, found.offset);
        match kinds {
            [Kind::ZeroIf, _] => {
                if self.is_zero(expected) {
                    self.claim_values(&[Piece::low(ZERO, expected.len)], &[found], claim.readers, Some(claim.read));
                }
                return Ok(());
            }
            [Kind::Number(_), Kind::ZeroIf] if self.is_zero(expected) && self.is_zero(found) => return Ok(()),
            [Kind::Number(_), Kind::Number(_)] => return self.compare_numbers(claim.pieces),
            [Kind::Operation, Kind::Operation] if is_same_part && are_effects[0] => {
                return if self.partners[expected.node as usize] == found.node { Ok(()) } else { Err(Fault::Differs) };
            }
            [Kind::Operation, Kind::Operation] if is_same_part && !are_effects[1] && self.have_same_key(claim) => {
                return self.reduce_operations(claim);
            }
            _ => {}
        }
        if !self.assume(claim.pieces) || self.reduce_idle_sum(claim) {
            return Ok(());
        }
        let rank = self.graph[expected.node].rank.max(self.graph[found.node].rank);
        let is_merged_last =
            |piece: &Piece| self.graph[piece.node].kind == Kind::Merge && self.graph[piece.node].rank == rank;
        let has_sum = kinds.iter().any(|kind| matches!(kind, Kind::Sum | Kind::Address(_)));
        let mut fault = Fault::Differs;
        if has_sum
            && expected.offset == found.offset
            && !(claim.pieces.iter().any(is_merged_last) && kinds[0] != Kind::Sum && kinds[1] != Kind::Sum)
        {
            match self.reduce_sums(claim) {
                Ok(()) => return Ok(()),
                Err(Fault::IsOffset) => return Err(Fault::IsOffset),
                Err(other) => fault = other,
            }
        }
        // Neither is known to be the other. That may yet be so on each way into the station where the later is settled.
        if rank.is_multiple_of(2) { self.reduce_by_edges(claim, rank / 2) } else { Err(fault) }
    }

    fn compare_numbers(&self, pieces: [Piece; 2]) -> Result<(), Fault> {
        // Beyond eight bytes, a number only repeats its sign.
        let ends = pieces
            .map(|piece| [0, piece.len - 1].map(|start| self.graph.number(&slice(&[piece], start, piece.len - start))));
        if ends[0] == ends[1] { Ok(()) } else { Err(Fault::IsOffset) }
    }

    /// Whether `piece` is zero however it is reached.
    fn is_zero(&mut self, piece: Piece) -> bool {
        let mut seen = FxHashSet::from_iter([piece]);
        let mut pending = vec![piece];
        while let Some(next) = pending.pop() {
            let known = match self.graph[next.node].kind {
                Kind::Merge | Kind::ZeroIf => self.zeros.get(&next).copied(),
                _ => Some(next.node == ZERO || next.len <= 8 && self.graph.number(&[next]) == Some(0)),
            };
            if known == Some(false) {
                self.zeros.insert(piece, false);
                return false;
            } else if known.is_none() {
                let inputs = self.graph.inputs(next.node).flat_map(|input| slice(input, next.offset, next.len));
                pending.extend(inputs.filter(|&input| seen.insert(input)));
            }
        }
        self.zeros.extend(seen.into_iter().map(|piece| (piece, true)));
        true
    }
}
