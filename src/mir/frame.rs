//! The stack frame: its objects, and what is known about the whole.
//!
//! Offsets count from the stack pointer as the caller left it, so locals lie below zero.

use super::{Block, Slot, Text};
use crate::machine::PReg;
use cranelift_entity::PrimaryMap;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ObjectKind {
    #[default]
    Default,
    Spill,
    VariableSized,
}

/// How near to the stack guard an object belongs, nearest first: an overflow must reach the guard before it reaches
/// anything but another array.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum SspLayout {
    /// It is or holds a large array of bytes.
    LargeBuffer,
    /// It shares its place with other allocas, one of which may be such an array.
    MaybeBuffer,
    LargeArray,
    SmallArray,
    /// The text does not tell.
    MaybeArray,
    #[default]
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CalleeSave {
    pub reg: PReg,
    pub is_restored: bool,
}

/// The source variable that lives in a stack object, as metadata references.
#[derive(Clone, Copy, Debug, Default)]
pub struct DebugVariable {
    pub variable: Text,
    pub expression: Text,
    pub location: Text,
}

#[derive(Clone, Debug, Default)]
pub struct FrameObject {
    pub kind: ObjectKind,
    /// Placed by the calling convention, not by frame layout.
    pub is_fixed: bool,
    pub is_immutable: bool,
    pub is_aliased: bool,
    pub name: Text,
    pub offset: i64,
    pub size: u64,
    pub alignment: u64,
    /// Which stack holds it, if not the ordinary one.
    pub stack_id: Option<&'static str>,
    pub saves: Option<CalleeSave>,
    /// Its place in the pre-allocated block of locals.
    pub local_offset: Option<i64>,
    pub debug: DebugVariable,
    /// Derived from the IR, where there is a stack guard.
    pub ssp_layout: SspLayout,
}

impl FrameObject {
    pub const SCALABLE_VECTOR: &str = "scalable-vector";

    /// Whether its size and offset are to be multiplied by `vscale`.
    pub fn is_scalable(&self) -> bool {
        self.stack_id.is_some_and(|id| id.starts_with("scalable"))
    }

    pub fn holds_registers(&self) -> bool {
        self.kind == ObjectKind::Spill || self.saves.is_some()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Frame {
    /// Grows only through [`Frame::add`].
    pub objects: PrimaryMap<Slot, FrameObject>,
    /// The fixed objects, in ascending order.
    pub fixed_slots: Vec<Slot>,
    /// Kept by [`Frame::add`].
    pub is_dynamic: bool,
    pub is_frame_address_taken: bool,
    pub is_return_address_taken: bool,
    pub has_stack_map: bool,
    pub has_patch_point: bool,
    pub stack_size: u64,
    pub offset_adjustment: i64,
    pub max_alignment: u64,
    pub adjusts_stack: bool,
    pub has_calls: bool,
    pub stack_protector: Option<Slot>,
    pub function_context: Option<Slot>,
    pub max_call_frame_size: Option<u64>,
    pub codeview_saved_bytes: u64,
    pub has_opaque_sp_adjustment: bool,
    pub has_va_start: bool,
    pub has_must_tail_in_var_arg: bool,
    pub has_tail_call: bool,
    /// Set once prologue and epilogue exist.
    pub is_callee_saved_info_valid: bool,
    pub local_frame_size: u64,
    pub save_points: Vec<(Block, Vec<PReg>)>,
    pub restore_points: Vec<(Block, Vec<PReg>)>,
    /// Whether `pei` may save registers outside the prologue. The driver derives it just before that pass.
    pub allows_separate_saves: bool,
    /// Likewise: whether mirtool's own shrink-wrapping has run.
    pub follows_shrink_wrap: bool,
}

impl Frame {
    pub fn add(&mut self, object: FrameObject) -> Slot {
        if !object.is_fixed && (object.stack_id.is_none() || object.is_scalable()) {
            self.max_alignment = self.max_alignment.max(object.alignment);
        }
        self.fixed_slots.extend(object.is_fixed.then(|| self.objects.next_key()));
        self.is_dynamic |= object.kind == ObjectKind::VariableSized;
        self.objects.push(object)
    }

    pub fn add_spill_slot(&mut self, size: u64, alignment: u64) -> Slot {
        self.add(FrameObject { kind: ObjectKind::Spill, size, alignment, ..FrameObject::default() })
    }

    pub fn has_locals(&self) -> bool {
        self.objects.len() > self.fixed_slots.len()
    }

    pub fn has_scalable_objects(&self) -> bool {
        self.objects.values().any(FrameObject::is_scalable)
    }

    pub fn has_variable_sized_objects(&self) -> bool {
        self.is_dynamic
    }

    pub fn callee_saves(&self) -> impl Iterator<Item = (Slot, CalleeSave)> {
        self.objects.iter().filter_map(|(slot, object)| Some((slot, object.saves?)))
    }
}
