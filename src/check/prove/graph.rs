//! The graph of the values that both versions compute. Copies, spills and reloads leave no trace in it.

use super::steps::{Address, Cause, Operation, Program, Span, Step, Work};
use super::storage::Variable;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

pub type NodeId = u32;

/// A run of bytes of one result of a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Piece {
    pub node: NodeId,
    pub result: u16,
    pub offset: u16,
    pub len: u16,
}

impl Piece {
    pub fn low(node: NodeId, len: u16) -> Self {
        Piece { node, result: 0, offset: 0, len }
    }

    pub fn end(self) -> u16 {
        self.offset + self.len
    }
}

pub type Pieces = SmallVec<[Piece; 2]>;

/// Adds `piece`, as a part of the last piece if it continues that.
pub fn append(pieces: &mut Pieces, piece: Piece) {
    if piece.len == 0 {
        return;
    }
    match pieces.last_mut() {
        Some(last)
            if last.node == piece.node
                && (piece.node <= ZERO || (last.result, last.end()) == (piece.result, piece.offset)) =>
        {
            last.len += piece.len;
        }
        _ => pieces.push(piece),
    }
}

/// Adds `len` bytes of `value`, from `start`, to `pieces`. Bytes beyond its end are undefined.
pub fn append_slice(pieces: &mut Pieces, value: &[Piece], mut start: u16, mut len: u16) {
    for &piece in value {
        if start < piece.len && len > 0 {
            let taken = len.min(piece.len - start);
            let offset = if piece.node <= ZERO { 0 } else { piece.offset + start };
            append(pieces, Piece { offset, len: taken, ..piece });
            len -= taken;
        }
        start = start.saturating_sub(piece.len);
    }
    if len > 0 {
        append(pieces, Piece::low(UNDEFINED, len));
    }
}

pub fn slice(value: &[Piece], start: u16, len: u16) -> Pieces {
    let mut pieces = Pieces::new();
    append_slice(&mut pieces, value, start, len);
    pieces
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Undefined(Cause),
    /// Sign-extended to any length.
    Number(i64),
    Address(Address),
    /// What a register or memory holds on entry.
    Entry(Variable),
    /// Has an input for each predecessor of its station.
    Merge,
    /// Zero if its input is zero, and otherwise undefined.
    ZeroIf,
    Sum,
    /// The inputs are those of its step; one that touches memory has the state of memory last.
    Operation,
    /// An operation without inputs, which is one node for both versions.
    Constant(u32),
}

pub const UNDEFINED: NodeId = 0;
pub const ZERO: NodeId = 1;
pub const NO_STEP: u32 = u32::MAX;
/// The result of an effect that is the new state of memory.
pub const MEMORY_RESULT: u16 = u16::MAX;

/// Where a value is settled: twice the number of a station, and one more unless that is at its very start. A pure value
/// is settled once its inputs are, wherever it is computed. Of two values that are both at hand somewhere, the one with
/// the higher rank is settled later.
pub type Rank = u32;

#[derive(Clone, Copy)]
pub struct Node {
    pub kind: Kind,
    pub side: u8,
    pub station: u32,
    pub step: u32,
    pub rank: Rank,
    /// In [`Graph::values`].
    pub inputs: Span,
}

pub struct Graph<'p> {
    pub programs: &'p [Program<'p>; 2],
    pub nodes: Vec<Node>,
    /// Each is a stretch of `pieces`.
    pub values: Vec<Span>,
    pub pieces: Vec<Piece>,
    shared: FxHashMap<Kind, NodeId>,
}

impl<'p> Graph<'p> {
    pub fn new(programs: &'p [Program<'p>; 2]) -> Self {
        let size: usize = programs.iter().map(|program| program.steps.len()).sum();
        let mut graph = Graph {
            programs,
            nodes: Vec::with_capacity(size),
            values: Vec::with_capacity(2 * size),
            pieces: Vec::with_capacity(4 * size),
            shared: FxHashMap::default(),
        };
        graph.shared(Kind::Undefined(Cause::Undefined));
        graph.shared(Kind::Number(0));
        graph
    }

    pub fn add(&mut self, node: Node) -> NodeId {
        self.nodes.push(node);
        self.nodes.len() as NodeId - 1
    }

    /// The one node of `kind`, which has no inputs.
    pub fn shared(&mut self, kind: Kind) -> NodeId {
        self.shared_from(kind, 0, NO_STEP)
    }

    pub fn shared_from(&mut self, kind: Kind, side: u8, step: u32) -> NodeId {
        if let Some(&known) = self.shared.get(&kind) {
            return known;
        }
        let node = self.add(Node { kind, side, station: 0, step, rank: 1, inputs: Span::default() });
        self.shared.insert(kind, node);
        node
    }

    pub fn keep(&mut self, value: &[Piece]) -> Span {
        self.pieces.extend_from_slice(value);
        Span::new(self.pieces.len() - value.len(), self.pieces.len())
    }

    pub fn value(&self, span: Span) -> &[Piece] {
        &self.pieces[span.range()]
    }

    pub fn input_count(&self, node: NodeId) -> usize {
        self[node].inputs.range().len()
    }

    pub fn input(&self, node: NodeId, index: usize) -> &[Piece] {
        self.value(self.values[self[node].inputs.start as usize + index])
    }

    pub fn inputs(&self, node: NodeId) -> impl Iterator<Item = &[Piece]> {
        self.values[self[node].inputs.range()].iter().map(|&span| self.value(span))
    }

    pub fn program_of(&self, node: NodeId) -> &'p Program<'p> {
        &self.programs[usize::from(self[node].side)]
    }

    pub fn step_of(&self, node: NodeId) -> Option<&'p Step> {
        self.program_of(node).steps.get(self[node].step as usize)
    }

    pub fn operation_of(&self, node: NodeId) -> Option<&'p Operation> {
        if self[node].kind == Kind::Operation { self.step_of(node)?.operation() } else { None }
    }

    /// The constant and the width of a sum.
    pub fn sum_of(&self, node: NodeId) -> Option<(i64, u16)> {
        match (self[node].kind, self.step_of(node)?.work) {
            (Kind::Sum, Work::Sum { constant, bytes }) => Some((constant, bytes)),
            _ => None,
        }
    }

    pub fn source_of(&self, node: NodeId) -> Option<u32> {
        self.program_of(node).source_of(self.step_of(node)?)
    }

    pub fn is_undefined(&self, piece: Piece) -> bool {
        matches!(self[piece.node].kind, Kind::Undefined(_))
    }

    /// The low eight bytes of `value`, if all those that it has are known.
    pub fn number(&self, value: &[Piece]) -> Option<i64> {
        let mut number = 0u64;
        let mut position = 0u32;
        for piece in value {
            let Kind::Number(own) = self[piece.node].kind else { return None };
            let bytes = (own >> (8 * u32::from(piece.offset)).min(63)) as u64;
            let mask = u64::MAX.checked_shr(64u32.saturating_sub(8 * u32::from(piece.len))).unwrap_or(0);
            number |= (bytes & mask).checked_shl(8 * position).unwrap_or(0);
            position += u32::from(piece.len);
        }
        (position > 0).then_some(number as i64)
    }

    /// The rank of a sum or a pure operation whose inputs are in place.
    pub fn rank_by_inputs(&self, node: NodeId) -> Rank {
        let is_invariant = self.operation_of(node).is_some_and(|operation| operation.is_invariant);
        let inputs = self.inputs(node).take(self.input_count(node) - usize::from(is_invariant));
        inputs.flatten().map(|piece| self[piece.node].rank).max().unwrap_or(1)
    }
}

impl std::ops::Index<NodeId> for Graph<'_> {
    type Output = Node;
    fn index(&self, node: NodeId) -> &Node {
        &self.nodes[node as usize]
    }
}
