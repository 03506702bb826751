//! Runs one version symbolically, station by station, and so adds its values to the graph.

use super::definitions::{Definitions, Reaching};
use super::graph::{self, *};
use super::product::Product;
use super::steps::{Cause, Effect, Operation, Program, Source, Span, Step, Work, Write};
use super::storage::{self, Chunk, Home, MEMORY, Storage, Variable};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// Two values of the second version that must be equal at a step, and what is wrong if they are not.
pub struct Demand {
    pub values: [Span; 2],
    pub step: u32,
    pub complaint: &'static str,
}

/// What one version does that can be observed.
#[derive(Default)]
pub struct Trace {
    /// In the order of the stations.
    pub effects: Vec<NodeId>,
    /// Each station's stretch of them.
    pub spans: Vec<Span>,
    /// The operations that read memory and have no effect.
    pub loads: Vec<NodeId>,
    pub demands: Vec<Demand>,
}

impl Trace {
    pub fn effects_in(&self, station: u32) -> &[NodeId] {
        &self.effects[self.spans[station as usize].range()]
    }
}

/// What a variable holds in the station in hand.
#[derive(Clone, Copy)]
struct Contents {
    /// Stale unless this is that station.
    station: u32,
    is_written: bool,
    value: Span,
}

struct Executor<'a, 'p> {
    graph: &'a mut Graph<'p>,
    program: &'p Program<'p>,
    product: &'a Product,
    storage: &'a Storage<'a>,
    side: u8,
    station: u32,
    step: u32,
    definitions: Definitions<'a>,
    contents: Vec<Contents>,
    written: Vec<Variable>,
    merges: FxHashMap<(Variable, u32), Span>,
    unfilled: Vec<(NodeId, Variable)>,
    trace: Trace,
}

pub fn execute(graph: &mut Graph, product: &Product, storage: &Storage, side: usize) -> Trace {
    let program = &graph.programs[side];
    let stale = Contents { station: u32::MAX, is_written: false, value: Span::default() };
    let mut executor = Executor {
        graph,
        program,
        product,
        storage,
        side: side as u8,
        station: 0,
        step: 0,
        definitions: announce_writes(program, product, storage, side),
        contents: vec![stale; storage.homes.len()],
        written: Vec::new(),
        merges: FxHashMap::default(),
        unfilled: Vec::new(),
        trace: Trace::default(),
    };
    for station in 0..product.stations.len() as u32 {
        executor.run_station(station);
    }
    while let Some((merge, variable)) = executor.unfilled.pop() {
        executor.fill(merge, variable);
    }
    executor.trace
}

fn announce_writes<'a>(program: &Program, product: &'a Product, storage: &Storage, side: usize) -> Definitions<'a> {
    let mut definitions = Definitions::new(product, storage.homes.len());
    for (number, station) in (0..).zip(&product.stations) {
        for step in station.paths[side].iter().flat_map(|&run| program.steps_of(run)) {
            for write in program.clobbers_of(step).iter().chain(program.writes_of(step)) {
                if write.to.variable > MEMORY {
                    definitions.announce(write.to.variable, number);
                }
            }
            if step.operation().is_some_and(|operation| operation.writes_memory) {
                definitions.announce(MEMORY, number);
            }
        }
    }
    definitions
}

impl Executor<'_, '_> {
    fn run_station(&mut self, station: u32) {
        self.station = station;
        let first_effect = self.trace.effects.len();
        for &run in &self.product[station].paths[usize::from(self.side)] {
            for step in self.program.runs[run as usize].steps.range() {
                self.step = step as u32;
                self.run_step(&self.program.steps[step]);
            }
        }
        self.trace.spans.push(Span::new(first_effect, self.trace.effects.len()));
        while let Some(variable) = self.written.pop() {
            self.definitions.set(variable, station, self.contents[variable as usize].value);
        }
    }

    fn add_node(&mut self, kind: Kind, station: u32, step: u32, inputs: Span) -> NodeId {
        self.graph.add(Node { kind, side: self.side, station, step, rank: 1, inputs })
    }

    fn entry_value(&mut self, variable: Variable) -> Span {
        let node = match self.storage.home(variable) {
            Home::Physical(_) | Home::Memory => self.graph.shared(Kind::Entry(variable)),
            Home::Slot => self.graph.shared(Kind::Undefined(Cause::Unwritten)),
            _ => graph::UNDEFINED,
        };
        self.graph.keep(&[Piece::low(node, self.storage.widths[variable as usize])])
    }

    fn resolve(&mut self, variable: Variable, reaching: Reaching) -> Span {
        let station = match reaching {
            Reaching::Entry => return self.entry_value(variable),
            Reaching::Value(value) => return value,
            Reaching::Merge(station) => station,
        };
        if let Some(&known) = self.merges.get(&(variable, station)) {
            return known;
        }
        let merge = self.add_node(Kind::Merge, station, NO_STEP, Span::default());
        self.graph.nodes[merge as usize].rank = 2 * station;
        self.unfilled.push((merge, variable));
        let value = self.graph.keep(&[Piece::low(merge, self.storage.widths[variable as usize])]);
        self.merges.insert((variable, station), value);
        value
    }

    fn fill(&mut self, merge: NodeId, variable: Variable) {
        let start = self.graph.values.len();
        for &predecessor in &self.product[self.graph[merge].station].predecessors {
            let reaching = self.definitions.at_end(variable, predecessor);
            let value = self.resolve(variable, reaching);
            self.graph.values.push(value);
        }
        self.graph.nodes[merge as usize].inputs = Span::new(start, self.graph.values.len());
    }

    fn contents_of(&mut self, variable: Variable) -> Span {
        if self.contents[variable as usize].station != self.station {
            let reaching = self.definitions.at_start(variable, self.station);
            let value = self.resolve(variable, reaching);
            self.contents[variable as usize] = Contents { station: self.station, is_written: false, value };
        }
        self.contents[variable as usize].value
    }

    fn set_contents(&mut self, variable: Variable, value: Span) {
        let contents = &mut self.contents[variable as usize];
        if contents.station != self.station || !contents.is_written {
            self.written.push(variable);
        }
        *contents = Contents { station: self.station, is_written: true, value };
    }

    fn read(&mut self, pieces: &mut Pieces, chunk: Chunk) {
        match chunk.variable {
            storage::ZERO => append(pieces, Piece::low(graph::ZERO, chunk.len)),
            storage::UNDEFINED => append(pieces, Piece::low(graph::UNDEFINED, chunk.len)),
            variable => {
                let value = self.contents_of(variable);
                append_slice(pieces, self.graph.value(value), chunk.start, chunk.len);
            }
        }
    }

    fn read_all(&mut self, chunks: &[Chunk]) -> Span {
        let mut pieces = Pieces::new();
        for &chunk in chunks {
            self.read(&mut pieces, chunk);
        }
        self.graph.keep(&pieces)
    }

    /// Adds a node with the inputs of `step`, and with the state of memory if it `touches_memory`.
    fn node_for(&mut self, kind: Kind, step: &Step, touches_memory: bool) -> NodeId {
        let program = self.program;
        let mut inputs: SmallVec<[Span; 4]> =
            program.inputs_of(step).iter().map(|input| self.read_all(program.chunks_of(input))).collect();
        if touches_memory {
            inputs.push(self.contents_of(MEMORY));
        }
        self.graph.values.extend(inputs.iter());
        let span = Span::new(self.graph.values.len() - inputs.len(), self.graph.values.len());
        let node = self.add_node(kind, self.station, self.step, span);
        self.graph.nodes[node as usize].rank = self.graph.rank_by_inputs(node);
        node
    }

    fn operation(&mut self, step: &Step, operation: Operation) -> NodeId {
        // The key of assembly leaves out the registers that it fixes.
        let is_assembly = || self.program.function.instr(step.inst).is_inline_asm();
        if operation.effect == Effect::None
            && !operation.reads_memory
            && step.inputs.range().is_empty()
            && !is_assembly()
        {
            return self.graph.shared_from(Kind::Constant(operation.key), self.side, self.step);
        }
        let node = self.node_for(Kind::Operation, step, operation.reads_memory);
        if operation.effect != Effect::None {
            self.graph.nodes[node as usize].rank = 2 * self.station + 1;
            self.trace.effects.push(node);
        } else if operation.reads_memory {
            self.trace.loads.push(node);
        }
        if operation.writes_memory {
            let memory = self.graph.keep(&[Piece { node, result: MEMORY_RESULT, offset: 0, len: 1 }]);
            self.set_contents(MEMORY, memory);
        }
        node
    }

    fn demand(&mut self, step: &Step) {
        let program = self.program;
        let inputs = program.inputs_of(step);
        if let Work::Demand(complaint) = step.work {
            let values = [0, 1].map(|index| self.read_all(program.chunks_of(&inputs[index])));
            return self.trace.demands.push(Demand { values, step: self.step, complaint });
        }
        for &chunk in inputs.iter().flat_map(|input| program.chunks_of(input)) {
            let entry = self.graph.shared(Kind::Entry(chunk.variable));
            let expected = self.graph.keep(&[Piece { node: entry, result: 0, offset: chunk.start, len: chunk.len }]);
            let found = self.read_all(&[chunk]);
            if self.graph.value(expected) != self.graph.value(found) {
                let complaint = "a callee-saved register or the return address has not come back";
                self.trace.demands.push(Demand { values: [expected, found], step: self.step, complaint });
            }
        }
    }

    fn run_step(&mut self, step: &Step) {
        let node = match step.work {
            Work::Sum { constant, .. } if step.inputs.range().is_empty() => self.graph.shared(Kind::Number(constant)),
            Work::Sum { .. } => self.node_for(Kind::Sum, step, false),
            Work::Address(address) => self.graph.shared(Kind::Address(address)),
            Work::Operation(operation) => self.operation(step, operation),
            Work::Demand(_) | Work::Restored => return self.demand(step),
            _ => graph::UNDEFINED,
        };
        let clobbers = self.program.clobbers_of(step);
        if !clobbers.is_empty() {
            let garbage = self.add_node(Kind::Undefined(Cause::Call), self.station, self.step, Span::default());
            let lost = self.graph.keep(&[Piece::low(garbage, u16::MAX / 2)]);
            for write in clobbers {
                if write.clears {
                    self.set_contents(write.to.variable, lost);
                } else {
                    self.write(write, &[Piece::low(garbage, write.to.len)]);
                }
            }
        }
        let writes = self.program.writes_of(step);
        let values: SmallVec<[Pieces; 4]> = writes.iter().map(|write| self.value_for(write, node)).collect();
        for (write, value) in writes.iter().zip(&values) {
            self.write(write, value);
        }
    }

    fn value_for(&mut self, write: &Write, node: NodeId) -> Pieces {
        let mut pieces = Pieces::new();
        let len = write.to.len;
        match write.source {
            Source::Undefined(Cause::Undefined) => pieces.push(Piece::low(graph::UNDEFINED, len)),
            Source::Undefined(cause) => {
                let garbage = self.add_node(Kind::Undefined(cause), self.station, self.step, Span::default());
                pieces.push(Piece::low(garbage, len));
            }
            Source::Copy(chunk) => self.read(&mut pieces, chunk),
            Source::ZeroIf(chunk) => {
                self.read(&mut pieces, chunk);
                for piece in &mut pieces {
                    *piece = self.zero_if(*piece);
                }
            }
            Source::Result(_, _) if node <= graph::ZERO => pieces.push(Piece::low(node, len)),
            Source::Result(result, offset) => append(&mut pieces, Piece { node, result, offset, len }),
        }
        pieces
    }

    fn zero_if(&mut self, piece: Piece) -> Piece {
        match self.graph[piece.node].kind {
            Kind::ZeroIf => piece,
            Kind::Number(_) if self.graph.number(&[piece]) == Some(0) => piece,
            Kind::Merge => {
                let input = self.graph.keep(&[piece]);
                self.graph.values.push(input);
                let inputs = Span::new(self.graph.values.len() - 1, self.graph.values.len());
                let node = self.add_node(Kind::ZeroIf, self.station, self.step, inputs);
                self.graph.nodes[node as usize].rank = self.graph[piece.node].rank;
                Piece::low(node, piece.len)
            }
            _ => Piece::low(graph::UNDEFINED, piece.len),
        }
    }

    fn write(&mut self, write: &Write, value: &[Piece]) {
        let Chunk { variable, start, .. } = write.to;
        let width = self.storage.widths[variable as usize];
        let is_whole = start == 0 && (write.clears || write.to.end() >= width);
        if is_whole {
            let kept = self.graph.keep(value);
            return self.set_contents(variable, kept);
        }
        let old = if write.clears { Span::default() } else { self.contents_of(variable) };
        let mut pieces = graph::slice(self.graph.value(old), 0, start);
        for &piece in value {
            append(&mut pieces, piece);
        }
        append_slice(&mut pieces, self.graph.value(old), write.to.end(), width.saturating_sub(write.to.end()));
        let kept = self.graph.keep(&pieces);
        self.set_contents(variable, kept);
    }
}
