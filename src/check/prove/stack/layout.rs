//! Where the stack objects of one version lie. A spill slot is *private*: it is followed as a variable, so spills may come
//! and go. All other objects are *public*, and part of memory.

use crate::check::prove::finding::Doubt;
use crate::check::prove::steps::{Address, Origin};
use crate::check::prove::storage::{Home, Storage, Variable};
use crate::mir::{FrameObject, Function, ObjectKind, Slot};
use crate::semantics::{SHRUNK_OBJECT, has_shrunk};
use cranelift_entity::{EntitySet, SecondaryMap};

/// The origin of the objects that lie at fixed distances from each other before there is a frame.
pub const LOCAL_BLOCK: u32 = u32::MAX;
/// Origins from here on are private to one version.
const FIRST_PRIVATE: u32 = 1 << 31;
/// Bytes of a slot beyond these are never those of a register.
const LARGEST_SLOT: i64 = 1 << 14;

#[derive(Clone, Copy)]
pub struct Extent {
    pub start: Address,
    pub size: i64,
    pub slot: Option<Slot>,
    /// Absent for a public object.
    pub variable: Option<Variable>,
}

impl Extent {
    pub fn end(&self) -> i64 {
        self.start.offset.saturating_add(self.size)
    }

    pub fn meets(&self, address: Address, bytes: i64) -> bool {
        self.start.origin == address.origin
            && address.offset < self.end()
            && self.start.offset < address.offset.saturating_add(bytes)
    }
}

/// The prologue has cleared `bits` low bits of the address at `offset` from the caller's SP.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Realignment {
    pub offset: i64,
    pub bits: u8,
}

#[derive(Clone, Default)]
pub struct Layout {
    pub places: SecondaryMap<Slot, Option<Address>>,
    /// Each is sorted by address.
    pub private: Vec<Extent>,
    pub public: Vec<Extent>,
}

/// A scalable register counts twice its least size, so that it is wider than the fixed register within it.
pub fn size_of(object: &FrameObject) -> i64 {
    i64::try_from(object.size).unwrap_or(i64::MAX).saturating_mul(if object.is_scalable() { 2 } else { 1 })
}

fn floating(function: &Function) -> Vec<Slot> {
    function.frame.objects.keys().filter(|&slot| !function[slot].is_fixed).collect()
}

/// Pairs the objects that are not fixed. Spill slots have partners only if none has been merged or dropped.
pub fn counterparts(before: &Function, after: &Function) -> Result<Vec<[Slot; 2]>, Doubt> {
    let mut lists = [before, after].map(floating);
    let keeps_kind = |(&old, &new): (&Slot, &Slot)| before[old].kind == after[new].kind;
    if lists[0].len() > lists[1].len() || !lists[0].iter().zip(&lists[1]).all(keeps_kind) {
        lists[0].retain(|&slot| !before[slot].holds_registers());
        lists[1].retain(|&slot| !after[slot].holds_registers());
    }
    if lists[1].is_empty() && before.has_only_unused_locals() {
        return Ok(Vec::new());
    } else if lists[0].len() > lists[1].len() {
        return Err(Doubt::unsupported("stack objects have been merged or dropped", None, after.source));
    }
    let pairs: Vec<[Slot; 2]> = lists[0].iter().zip(&lists[1]).map(|(&old, &new)| [old, new]).collect();
    if pairs.iter().any(|&[old, new]| has_shrunk(&before[old], &after[new])) {
        return Err(Doubt::wrong(SHRUNK_OBJECT, None, after.source));
    }
    Ok(pairs)
}

/// The places of code that has no frame yet. `public` has the objects that both versions must agree on, in one order.
pub fn abstract_places(function: &Function, public: impl Iterator<Item = Slot>) -> SecondaryMap<Slot, Option<Address>> {
    let mut places = SecondaryMap::new();
    for (slot, object) in function.frame.objects.iter() {
        let origin = if object.is_fixed { Origin::Caller } else { Origin::Object(FIRST_PRIVATE + slot.as_u32()) };
        places[slot] = Some(Address { origin, offset: if object.is_fixed { object.offset } else { 0 } });
    }
    for (number, slot) in (0..).zip(public) {
        places[slot] = Some(match function[slot].local_offset {
            Some(offset) => Address { origin: Origin::Object(LOCAL_BLOCK), offset },
            None => Address { origin: Origin::Object(number), offset: 0 },
        });
    }
    places
}

pub fn has_sound_local_block(function: &Function) -> bool {
    let objects = function.frame.objects.values().filter(|object| object.size > 0);
    let mut placed: Vec<(i64, &FrameObject)> =
        objects.filter_map(|object| Some((object.local_offset?, object))).collect();
    placed.sort_by_key(|&(offset, _)| offset);
    placed.iter().all(|&(offset, object)| offset.unsigned_abs().is_multiple_of(object.alignment))
        && placed.windows(2).all(|pair| pair[0].0.saturating_add(size_of(pair[0].1)) <= pair[1].0)
}

/// Whether `object` only reserves the area of a push instruction, in which the saves have objects of their own.
fn encloses_saves(function: &Function, object: &FrameObject) -> bool {
    let is_inside = |save: &FrameObject| {
        save.is_fixed && (object.offset..object.offset.saturating_add(size_of(object))).contains(&save.offset)
    };
    object.is_fixed
        && object.kind == ObjectKind::Spill
        && object.saves.is_none()
        && function.frame.callee_saves().any(|(slot, _)| is_inside(&function[slot]))
}

/// The places of code with a frame of `depth` bytes, whose SP is at `bottom` after the prologue.
pub fn framed_places(function: &Function, depth: i64, bottom: Address) -> SecondaryMap<Slot, Option<Address>> {
    let saves = || function.frame.callee_saves().map(|(slot, _)| &function[slot]);
    // An x86 frame keeps its saves of vector registers among the locals, and all others in fixed objects.
    let has_fixed_saves = saves().any(|object| object.is_fixed);
    let lowest_save = saves().filter(|object| object.is_fixed || !has_fixed_saves).map(|object| object.offset).min();
    let mut places = SecondaryMap::new();
    for (slot, object) in function.frame.objects.iter() {
        let is_above_gap =
            object.is_fixed || lowest_save.is_some_and(|lowest| object.offset >= lowest && !has_fixed_saves);
        places[slot] = Some(match bottom.origin {
            Origin::Realigned if !is_above_gap => bottom.plus(depth).plus(object.offset),
            _ => Address { origin: Origin::Caller, offset: object.offset },
        });
    }
    places
}

impl Layout {
    /// The objects of `private` get variables.
    pub fn new(
        function: &Function,
        places: SecondaryMap<Slot, Option<Address>>,
        private: &EntitySet<Slot>,
        storage: &mut Storage,
    ) -> Self {
        let mut layout = Layout { places, ..Layout::default() };
        for (slot, object) in function.frame.objects.iter() {
            let takes_space =
                object.kind != ObjectKind::VariableSized && object.stack_id.is_none_or(|_| object.is_scalable());
            let Some(start) = layout.places[slot] else { continue };
            if !takes_space || object.size == 0 || encloses_saves(function, object) {
                continue;
            }
            let extent = Extent { start, size: size_of(object), slot: Some(slot), variable: None };
            if private.contains(slot) {
                layout.add_private(extent, storage);
            } else {
                layout.public.push(extent);
            }
        }
        layout.private.sort_by_key(|extent| extent.start);
        layout.public.sort_by_key(|extent| extent.start);
        layout
    }

    /// The list has to be sorted afterwards.
    pub fn add_private(&mut self, extent: Extent, storage: &mut Storage) -> Variable {
        let size = extent.size.min(LARGEST_SLOT);
        let variable = storage.add(Home::Slot, size as u16);
        self.private.push(Extent { size, variable: Some(variable), ..extent });
        variable
    }

    /// The private objects that `bytes` bytes at `address` lie in. No two of them overlap.
    pub fn private_at(&self, address: Address, bytes: i64) -> &[Extent] {
        let first = self
            .private
            .partition_point(|extent| (extent.start.origin, extent.end()) <= (address.origin, address.offset));
        let count = self.private[first..].iter().take_while(|extent| extent.meets(address, bytes)).count();
        &self.private[first..first + count]
    }

    pub fn is_private_origin(address: Address) -> bool {
        matches!(address.origin, Origin::Object(number) if number >= FIRST_PRIVATE && number != LOCAL_BLOCK)
    }

    /// The public objects in the function's own frame, whose top is at `top` from the caller's SP.
    pub fn locals(&self, top: i64) -> impl Iterator<Item = &Extent> {
        self.public.iter().filter(move |extent| match extent.start.origin {
            Origin::Caller => extent.start.offset < top,
            origin => origin == Origin::Realigned,
        })
    }

    /// What is wrong with the layout of a frame whose top is at `top` from the caller's SP.
    pub fn fault(
        &self,
        function: &Function,
        top: i64,
        stack_alignment: u64,
        realignment: Option<Realignment>,
    ) -> Option<&'static str> {
        let object = |extent: &Extent| extent.slot.map(|slot| &function[slot]);
        let is_fixed = |extent: &Extent| object(extent).is_none_or(|object| object.is_fixed);
        let mut all: Vec<&Extent> = self.private.iter().chain(self.locals(top)).collect();
        all.sort_by_key(|extent| extent.start);
        // The convention may lay one argument over another.
        let is_given = |extent: &Extent| extent.variable.is_none() && is_fixed(extent);
        let mut widest: Option<&Extent> = None;
        for extent in all.iter().copied() {
            if widest
                .is_some_and(|other| other.meets(extent.start, extent.size) && !(is_given(other) && is_given(extent)))
            {
                return Some("two stack objects overlap");
            }
            widest = widest
                .filter(|other| other.meets(Address { offset: extent.end(), ..extent.start }, 1))
                .or(Some(extent));
        }
        let above_gap =
            all.iter().filter(|extent| extent.start.origin == Origin::Caller).map(|extent| extent.start.offset);
        let gap_end = above_gap.fold(top, i64::min);
        for extent in self.private.iter().chain(&self.public).filter(|extent| !is_fixed(extent)) {
            let (limit, assured) = match (extent.start.origin, realignment) {
                (Origin::Realigned, Some(Realignment { offset, bits })) => (gap_end.wrapping_sub(offset), 1 << bits),
                _ => (top, stack_alignment),
            };
            let alignment = object(extent).map_or(1, |object| object.alignment);
            if extent.end() > limit {
                return Some("a stack object lies outside the frame, or among the saves");
            }
            // Accesses to a private object are checked one by one.
            let is_assured = alignment <= assured || function.attributes.has("no-realign-stack");
            if extent.variable.is_none() && (!is_assured || extent.start.offset % alignment.min(assured) as i64 != 0) {
                return Some("a stack object is misaligned");
            }
        }
        None
    }
}
