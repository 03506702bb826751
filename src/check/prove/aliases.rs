//! Whether two accesses of the first version may touch the same memory: by their addresses, and by what their memory
//! operands and the IR say. The second version's memory operands are never asked.

use super::graph::{Graph, Kind, NodeId, Piece};
use super::linear::Linear;
use super::steps::{Origin, Role};
use crate::ir::{Object, Pointer, Pointers, Source};
use crate::mir::{Function, MemBase, MemFlags, MemOperand, ObjectKind};
use std::cell::OnceCell;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Overlap {
    Never,
    /// llc may know more than the checker does, from the IR.
    Unknown,
    /// Nothing in the text rules it out.
    Possible,
}

pub struct Aliases<'a> {
    function: &'a Function,
    ir: Option<&'a dyn Source>,
    pointers: OnceCell<Pointers<'a>>,
}

fn are_apart([first, second]: [Option<u64>; 2], distance: i64) -> bool {
    let lower = if distance >= 0 { first } else { second };
    lower.is_some_and(|bytes| bytes <= distance.unsigned_abs())
}

impl<'a> Aliases<'a> {
    pub fn new(function: &'a Function, ir: Option<&'a dyn Source>) -> Self {
        Aliases { function, ir, pointers: OnceCell::new() }
    }

    /// The memory operands that describe `node`.
    pub fn described(&self, graph: &Graph, node: NodeId) -> impl Iterator<Item = &'a MemOperand> + Clone + use<'a> {
        let wanted = match graph.operation_of(node).map(|operation| operation.role) {
            Some(Role::Load(_)) => MemFlags::LOAD,
            Some(Role::Store(_)) => MemFlags::STORE,
            _ => MemFlags::LOAD | MemFlags::STORE,
        };
        let memory = graph.step_of(node).map_or(&[][..], |step| self.function.instr(step.inst).memory);
        memory.iter().filter(move |access| access.flags.intersects(wanted))
    }

    fn bytes(&self, access: &MemOperand) -> Option<u64> {
        if self.function[access.ty].contains("vscale") { None } else { access.bytes() }
    }

    fn width(&self, graph: &Graph, node: NodeId) -> Option<u64> {
        let mut described = self.described(graph, node);
        if graph.operation_of(node)?.is_scalable
            || described.clone().any(|access| self.function[access.ty].contains("vscale"))
        {
            return None;
        }
        match (graph.operation_of(node)?.role, described.next(), described.next()) {
            (Role::Load(bytes) | Role::Store(bytes), ..) => Some(bytes.into()),
            (_, Some(only), None) => only.bytes(),
            _ => None,
        }
    }

    pub fn overlap(&self, graph: &Graph, nodes: [NodeId; 2]) -> Overlap {
        match self.by_address(graph, nodes) {
            // The first version contradicts itself, or never runs both.
            Some(Overlap::Possible) if self.by_description(graph, nodes) == Overlap::Never => Overlap::Unknown,
            Some(known) => known,
            None => self.by_description(graph, nodes),
        }
    }

    fn by_description(&self, graph: &Graph, nodes: [NodeId; 2]) -> Overlap {
        let [first, second] = nodes.map(|node| self.described(graph, node));
        if first.clone().next().is_none() || second.clone().next().is_none() {
            return Overlap::Possible;
        }
        let mut overlap = Overlap::Never;
        for a in first {
            for b in second.clone().filter(|b| !self.are_disjoint(a, b)) {
                let has_ir = |access: &MemOperand| access.base != MemBase::Unknown && self.ir.is_some();
                overlap = if has_ir(a) && has_ir(b) { Overlap::Unknown } else { return Overlap::Possible };
            }
        }
        overlap
    }

    pub fn by_address(&self, graph: &Graph, nodes: [NodeId; 2]) -> Option<Overlap> {
        if !nodes.iter().all(|&node| graph.operation_of(node).is_some_and(|operation| operation.has_address())) {
            return None;
        }
        let [first, second] = nodes.map(|node| Linear::opened(graph, graph.input(node, 0)));
        if let Some(distance) = first.distance_to(&second) {
            let widths = nodes.map(|node| self.width(graph, node));
            return match () {
                () if are_apart(widths, distance) => Some(Overlap::Never),
                () if widths.contains(&None) => None,
                () => Some(Overlap::Possible),
            };
        }
        let are_objects = |origins: [Origin; 2]| origins.iter().any(|origin| matches!(origin, Origin::Object(_)));
        let origins = [first.origin()?, second.origin()?];
        (origins[0] != origins[1] && are_objects(origins)).then_some(Overlap::Never)
    }

    fn trace<'v>(&'v self, access: &'v MemOperand) -> Option<Pointer<'v>> {
        let (MemBase::Value(value), Some(ir)) = (access.base, self.ir) else { return None };
        self.pointers.get_or_init(|| ir.pointers()).trace(&self.function[value])
    }

    fn are_disjoint(&self, a: &MemOperand, b: &MemOperand) -> bool {
        let function = self.function;
        let widths = [self.bytes(a), self.bytes(b)];
        let is_unaddressed = |base: MemBase| match base {
            MemBase::Slot(slot) => {
                function[slot].kind == ObjectKind::Spill || function[slot].is_fixed && !function[slot].is_aliased
            }
            _ => base == MemBase::Stack,
        };
        match (a.base, b.base) {
            (MemBase::Constant(_), _) | (_, MemBase::Constant(_)) => true,
            (MemBase::Slot(x), MemBase::Slot(y)) if x == y => are_apart(widths, b.offset.wrapping_sub(a.offset)),
            (MemBase::Slot(x), MemBase::Slot(y)) => !function[x].is_fixed || !function[y].is_fixed,
            (MemBase::Slot(_), MemBase::Stack) | (MemBase::Stack, MemBase::Slot(_)) => true,
            (MemBase::Value(_), other) | (other, MemBase::Value(_)) if is_unaddressed(other) => true,
            (MemBase::Value(_), MemBase::Slot(_)) => self.is_elsewhere(a),
            (MemBase::Slot(_), MemBase::Value(_)) => self.is_elsewhere(b),
            (MemBase::Value(x), MemBase::Value(y)) if function[x] == function[y] => {
                are_apart(widths, b.offset.wrapping_sub(a.offset)) || self.by_tags(a, b)
            }
            (MemBase::Value(_), MemBase::Value(_)) => self.by_tags(a, b) || self.by_pointers(a, b).unwrap_or(false),
            _ => self.by_tags(a, b),
        }
    }

    fn by_tags(&self, a: &MemOperand, b: &MemOperand) -> bool {
        self.ir.is_some_and(|ir| ir.tags_keep_apart([&self.function[a.tail], &self.function[b.tail]]))
    }

    fn by_pointers(&self, a: &MemOperand, b: &MemOperand) -> Option<bool> {
        let x = self.trace(a)?;
        let y = self.trace(b)?;
        if x.base == y.base {
            let distance = y.offset.checked_add(b.offset)?.checked_sub(x.offset.checked_add(a.offset)?)?;
            return Some(are_apart([self.bytes(a), self.bytes(b)], distance));
        }
        Some(self.pointers.get()?.are_distinct(&x, &y))
    }

    /// Whether `access` cannot be to this function's frame.
    pub fn is_elsewhere(&self, access: &MemOperand) -> bool {
        let is_outside = |object| matches!(object, Object::Global | Object::Argument | Object::NoAliasArgument);
        matches!(access.base, MemBase::Constant(_))
            || self.trace(access).is_some_and(|pointer| is_outside(pointer.object))
    }

    /// Whether `load` can never trap, wherever it runs.
    pub fn is_dereferenceable(&self, graph: &Graph, load: NodeId) -> bool {
        let is_safe = |access: &MemOperand| {
            access.flags.contains(MemFlags::DEREFERENCEABLE) || matches!(access.base, MemBase::Constant(_))
        };
        let mut described = self.described(graph, load).peekable();
        is_on_stack(graph, load) || described.peek().is_some() && described.all(is_safe)
    }
}

/// Whether `access` is at a known place in the stack.
pub fn is_on_stack(graph: &Graph, access: NodeId) -> bool {
    let is_known = |address: &[Piece]| matches!(address, [only] if matches!(graph[only.node].kind, Kind::Address(_)));
    graph.operation_of(access).is_some_and(|operation| operation.has_address()) && is_known(graph.input(access, 0))
}
