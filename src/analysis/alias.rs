//! Whether two instructions may touch the same memory, from their memory operands, the frame, and
//! what the IR says cheaply. It knows what llc's basic alias analysis knows; types play no part.

use crate::ir::{Object, Pointer, Pointers, Source};
use crate::machine::Property;
use crate::mir::{Function, Inst, MemBase, MemOperand, ObjectKind};
use std::cell::OnceCell;

pub struct Aliases<'a> {
    ir: Option<&'a dyn Source>,
    pointers: OnceCell<Pointers<'a>>,
}

/// Whether two accesses at these offsets from one address can overlap.
fn ranges_meet(a: &MemOperand, a_start: i64, b: &MemOperand, b_start: i64) -> bool {
    let ends_before = |access: &MemOperand, start: i64, other: i64| {
        access.bytes().is_some_and(|bytes| i128::from(start) + i128::from(bytes) <= other.into())
    };
    !ends_before(a, a_start, b_start) && !ends_before(b, b_start, a_start)
}

/// The checker has this rule apart, so that the two do not share a mistake.
fn are_distinct_objects(a: &Pointer, b: &Pointer) -> bool {
    use Object::*;
    a.root != b.root
        && matches!(
            (a.object, b.object),
            (Global | Alloca | NoAliasArgument, Global | Alloca | NoAliasArgument)
                | (Argument, Alloca | NoAliasArgument)
                | (Alloca | NoAliasArgument, Argument)
        )
}

impl<'a> Aliases<'a> {
    pub fn new(ir: Option<&'a dyn Source>) -> Self {
        Aliases { ir, pointers: OnceCell::new() }
    }

    /// Whether `writer` may change what `load` reads, or must stay in order with it.
    pub fn may_clobber(&self, function: &Function, writer: Inst, load: Inst) -> bool {
        if function.is(writer, Property::Call) || function.is_ordered_access(writer) {
            return true;
        }
        let written = &function.instr(writer).memory;
        let read = &function.instr(load).memory;
        let may_overlap = |a| read.iter().any(|b| self.may_overlap(function, a, b));
        function.is(writer, Property::MayStore) && (read.is_empty() || written.iter().any(may_overlap))
    }

    /// Whether `inst` may load or store through a pointer into this function's frame.
    pub fn may_touch_stack(&self, function: &Function, inst: Inst) -> bool {
        let is_elsewhere = |access: &MemOperand| match access.base {
            MemBase::Constant(_) => true,
            MemBase::Value(value) => self.trace(&function[value]).is_some_and(|pointer| {
                matches!(pointer.object, Object::Global | Object::Argument | Object::NoAliasArgument)
            }),
            _ => false,
        };
        let accesses = function.is(inst, Property::MayLoad) || function.is(inst, Property::MayStore);
        accesses && (function.instr(inst).memory.is_empty() || !function.instr(inst).memory.iter().all(is_elsewhere))
    }

    fn trace<'v>(&'v self, value: &'v str) -> Option<Pointer<'v>> {
        let ir = self.ir?;
        self.pointers.get_or_init(|| ir.pointers()).trace(value)
    }

    fn may_overlap(&self, function: &Function, a: &MemOperand, b: &MemOperand) -> bool {
        if function[a.ty].contains("vscale") || function[b.ty].contains("vscale") {
            return true;
        }
        let is_private = |base: MemBase| match base {
            MemBase::Constant(_) => true,
            MemBase::Slot(slot) => function[slot].kind == ObjectKind::Spill,
            _ => false,
        };
        match (a.base, b.base) {
            (MemBase::Slot(x), MemBase::Slot(y)) if x == y => ranges_meet(a, a.offset, b, b.offset),
            (MemBase::Value(_), other) | (other, MemBase::Value(_)) if is_private(other) => false,
            (MemBase::Value(x), MemBase::Value(y)) if function[x] == function[y] => {
                ranges_meet(a, a.offset, b, b.offset)
            }
            (MemBase::Value(x), MemBase::Value(y)) => self.by_ir(a, &function[x], b, &function[y]).unwrap_or(true),
            _ => true,
        }
    }

    fn by_ir(&self, a: &MemOperand, x: &str, b: &MemOperand, y: &str) -> Option<bool> {
        let x = self.trace(x)?;
        let y = self.trace(y)?;
        if x.base == y.base {
            return Some(ranges_meet(a, x.offset.checked_add(a.offset)?, b, y.offset.checked_add(b.offset)?));
        }
        Some(!are_distinct_objects(&x, &y))
    }
}
