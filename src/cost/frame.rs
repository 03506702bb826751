//! What fills a frame.

use crate::machine::PReg;
use crate::mir::{FrameObject, Function, ObjectKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Local,
    Spill,
    Save,
}

impl Purpose {
    /// Absent for what takes no room in this frame: the caller's arguments, and objects on other stacks.
    pub fn of(object: &FrameObject) -> Option<Purpose> {
        match object.kind {
            _ if object.stack_id.is_some() || object.is_fixed && object.offset >= 0 && object.saves.is_none() => None,
            _ if object.saves.is_some() => Some(Purpose::Save),
            ObjectKind::Spill => Some(Purpose::Spill),
            ObjectKind::Default | ObjectKind::VariableSized => Some(Purpose::Local),
        }
    }
}

/// In bytes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FrameUse {
    pub locals: u64,
    pub spills: u64,
    pub saves: u64,
    /// Outgoing arguments and padding, which are known only once the frame is laid out.
    pub other: u64,
    pub is_laid_out: bool,
    /// It also has objects whose size is known only at run time.
    pub is_dynamic: bool,
    /// The name and size of the largest local.
    pub largest_local: Option<(String, u64)>,
}

impl FrameUse {
    pub(super) fn of(function: &Function, is_laid_out: bool, pending_saves: &[PReg]) -> Self {
        let frame = &function.frame;
        let objects = |purpose| frame.objects.values().filter(move |object| Purpose::of(object) == Some(purpose));
        let bytes = |purpose| objects(purpose).fold(0, |sum: u64, object| sum.saturating_add(object.size));
        let pending: u64 = pending_saves.iter().map(|&reg| u64::from(function.machine.reg_bytes(reg))).sum();
        let largest = objects(Purpose::Local).rev().max_by_key(|object| object.size).filter(|object| object.size > 0);
        let filled = FrameUse {
            locals: bytes(Purpose::Local),
            spills: bytes(Purpose::Spill),
            saves: bytes(Purpose::Save).saturating_add(pending),
            other: 0,
            is_laid_out,
            is_dynamic: frame.has_variable_sized_objects(),
            largest_local: largest.map(|object| (function[object.name].to_owned(), object.size)),
        };
        FrameUse { other: frame.stack_size.saturating_sub(filled.size()), ..filled }
    }

    pub fn size(&self) -> u64 {
        [self.spills, self.saves, self.other].into_iter().fold(self.locals, u64::saturating_add)
    }
}
