//! A frame, entry by entry.

use crate::cost::{Purpose, Saves};
use crate::mir::{ObjectKind, Slot};
use crate::report::history::History;
use crate::report::stats::FrameStats;
use schemars::JsonSchema;
use serde::Serialize;

#[derive(Serialize, JsonSchema)]
pub struct FrameEntry {
    /// `local`, `spill`, `save`, `dynamic`, `outgoing` for the arguments of calls, byval ones too, or `padding`.
    pub purpose: &'static str,
    /// The stack object, if it is one.
    pub slot: Option<String>,
    /// From the caller's stack pointer, or from the top of the scalable area; null if it has no one place.
    pub offset: Option<i64>,
    pub size: u64,
    /// Whether the size and offset are for each unit of `vscale`.
    pub scalable: bool,
    /// The source variables that it holds at some time.
    pub variables: Vec<String>,
    /// The register that it saves.
    pub register: Option<String>,
}

fn of_object(history: &History, saves: &Saves, slot: Slot, is_laid_out: bool) -> Option<FrameEntry> {
    let function = history.output();
    let object = &function[slot];
    let purpose = match saves.purpose(function, slot) {
        _ if object.kind == ObjectKind::VariableSized => "dynamic",
        None if !object.is_scalable() => return None,
        Some(Purpose::Save) => "save",
        _ if object.saves.is_some() => "save",
        _ if object.kind == ObjectKind::Spill => "spill",
        _ => "local",
    };
    let variable = history.origin.module.and_then(|module| module.variable_name(&function[object.debug.variable]));
    // llc does not say that the word below x86's return address is the frame pointer's.
    let word = history.backend.return_address_size();
    let is_first_push = purpose == "save" && word > 0 && object.offset == -2 * word as i64;
    let frame_pointer = is_first_push.then(|| history.backend.frame_registers().frame);
    Some(FrameEntry {
        purpose,
        slot: Some(history.names.slot(function, slot)),
        offset: (purpose != "dynamic" && (is_laid_out || object.is_fixed)).then_some(object.offset),
        size: object.size,
        scalable: object.is_scalable(),
        variables: variable.into_iter().collect(),
        register: saves.register_in(slot).or(frame_pointer).map(|reg| history.physical(reg)),
    })
}

pub fn frame_entries(history: &History, frame: &FrameStats) -> Vec<FrameEntry> {
    let function = history.output();
    let saves = Saves::new(function, history.backend);
    let objects = function.frame.objects.keys().filter_map(|slot| of_object(history, &saves, slot, frame.laid_out));
    let mut entries: Vec<FrameEntry> = objects.collect();
    entries.sort_by_key(|entry| (entry.scalable, std::cmp::Reverse(entry.offset)));
    // A frame that pushes its arguments has no room for them.
    let outgoing = function.frame.max_call_frame_size.filter(|&size| size <= frame.other).unwrap_or(0);
    for (purpose, size) in [("outgoing", outgoing), ("padding", frame.other - outgoing)] {
        if size > 0 {
            let variables = Vec::new();
            entries.push(FrameEntry {
                purpose,
                slot: None,
                offset: None,
                size,
                scalable: false,
                variables,
                register: None,
            });
        }
    }
    entries
}
