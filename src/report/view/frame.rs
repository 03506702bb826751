//! The stack objects, with what each holds.

use crate::cost::{Purpose, is_framed};
use crate::mir::{FrameObject, Slot};
use crate::report::allocated::{Allocated, Port};
use crate::report::survey::contents;
use cranelift_entity::SecondaryMap;
use schemars::JsonSchema;
use serde::Serialize;
use std::collections::BTreeSet;

#[derive(Serialize, JsonSchema)]
pub struct ObjectView {
    name: String,
    /// `local`, `spill`, `save`, or `outside` for what takes no room in this frame.
    purpose: &'static str,
    /// From the caller's stack pointer; null until the frame is laid out.
    offset: Option<i64>,
    size: u64,
    /// The register that it saves.
    saves: Option<String>,
    /// The positions of the values that are stored in it.
    values: BTreeSet<usize>,
    /// What it is for, in words, if it has no such value.
    holds: Option<String>,
}

/// `positions` give the place of each of the values of `allocated` on the page.
pub fn objects(allocated: &Allocated, positions: &[Option<usize>]) -> Vec<ObjectView> {
    let Allocated { history, function, .. } = allocated;
    let saves = allocated.classifier.saves();
    let is_laid_out = is_framed(function, history.backend);
    let mut holders = SecondaryMap::<Slot, BTreeSet<usize>>::new();
    for mention in &allocated.ranges.mentions {
        if let Port::Slot(slot) = mention.port {
            holders[slot].extend(positions[allocated.value_of(mention)]);
        }
    }
    let describe = |(slot, object): (Slot, &FrameObject)| {
        let purpose = saves.purpose(function, slot);
        let values = if purpose == Some(Purpose::Save) { BTreeSet::new() } else { holders[slot].clone() };
        ObjectView {
            name: history.names.slot(function, slot),
            purpose: match purpose {
                Some(Purpose::Local) => "local",
                Some(Purpose::Spill) => "spill",
                Some(Purpose::Save) => "save",
                None => "outside",
            },
            offset: (object.stack_id.is_none() && (object.is_fixed || is_laid_out)).then_some(object.offset),
            size: object.size,
            saves: saves.register_in(slot).map(|reg| history.physical(reg)),
            holds: values.is_empty().then(|| contents(history, saves, slot)),
            values,
        }
    };
    let mut objects: Vec<ObjectView> = function.frame.objects.iter().map(describe).collect();
    objects.sort_by_key(|object| std::cmp::Reverse(object.offset));
    objects
}
