//! A frame, entry by entry.

use crate::cost::{Purpose, Saves};
use crate::machine::PReg;
use crate::mir::{ObjectKind, Slot};
use crate::report::allocated::Allocated;
use crate::report::grid::listed;
use crate::report::history::History;
use crate::report::naming::Name;
use crate::report::stats::FrameStats;
use cranelift_entity::SecondaryMap;
use indexmap::IndexSet;
use schemars::JsonSchema;
use serde::Serialize;
use std::collections::BTreeSet;

/// How many of the values in one slot are named in words.
const MOST_TENANTS: usize = 3;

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
    /// What it holds, in words.
    pub holds: String,
}

/// The register that `slot` saves.
fn saved_in(history: &History, saves: &Saves, slot: Slot) -> Option<PReg> {
    let function = history.output();
    // llc does not say that the word below x86's return address is the frame pointer's.
    let word = history.backend.return_address_size();
    let is_first_push = word > 0 && function[slot].offset == -2 * word as i64;
    let is_frame_pointer = is_first_push && saves.purpose(function, slot) == Some(Purpose::Save);
    saves.register_in(slot).or(is_frame_pointer.then(|| history.backend.frame_registers().frame))
}

fn variable_in(history: &History, slot: Slot) -> Option<String> {
    let function = history.output();
    history.origin.module?.variable_name(&function[function[slot].debug.variable])
}

/// LLVM adds `.i` to a name, with a number if need be, each time that it inlines the function.
fn without_inlining_marks(mut name: &str) -> &str {
    while let Some(shorter) = name.trim_end_matches(|letter: char| letter.is_ascii_digit()).strip_suffix(".i") {
        name = shorter;
    }
    name
}

/// What `slot` is for, if no spilled value is known to be in it.
pub fn contents(history: &History, saves: &Saves, slot: Slot) -> String {
    let function = history.output();
    let object = &function[slot];
    if let Some(reg) = saved_in(history, saves, slot) {
        return format!("the caller's {}", history.physical(reg));
    } else if let Some(variable) = variable_in(history, slot) {
        // Locals that are never live together share the largest one's object, which tells of only one variable.
        let largest = without_inlining_marks(&function[object.name]);
        let is_shared = !largest.is_empty()
            && !largest.contains('.')
            && !largest.starts_with(&variable)
            && !largest.starts_with("vla");
        return if is_shared { format!("{largest}; {variable}") } else { variable };
    }
    let what = match (object.kind, &function[object.name]) {
        _ if function.frame.stack_protector == Some(slot) => "the stack protector's guard",
        (ObjectKind::Spill, _) if object.is_fixed => "saved registers",
        (ObjectKind::Spill, _) if object.stack_id.is_some() && !object.is_scalable() => "spills to vector lanes",
        (ObjectKind::Spill, _) => "nothing, unless a scratch register has to be freed",
        (_, "") if object.is_fixed && object.offset >= 0 => "an argument from the caller",
        (_, "") if object.is_fixed => "arguments or a return address, at a fixed place",
        (ObjectKind::VariableSized, "") => "an object whose size is known at run time",
        (_, "") => "an unnamed local or temporary",
        (_, name) => without_inlining_marks(name),
    };
    what.to_owned()
}

/// `holders` name the spilled values in `slot`.
fn of_object(allocated: &Allocated, slot: Slot, holders: &[Name], is_laid_out: bool) -> Option<FrameEntry> {
    let Allocated { history, function, .. } = allocated;
    let saves = allocated.classifier.saves();
    let object = &function[slot];
    let encloses = |other: Slot| {
        other != slot
            && function[other].saves.is_some()
            && (object.offset..object.offset.saturating_add_unsigned(object.size)).contains(&function[other].offset)
    };
    if object.is_fixed && object.saves.is_none() && function.frame.fixed_slots.iter().any(|&other| encloses(other)) {
        return None;
    }
    let purpose = match saves.purpose(function, slot) {
        _ if object.kind == ObjectKind::VariableSized => "dynamic",
        None if !object.is_scalable() => return None,
        Some(Purpose::Save) => "save",
        _ if object.saves.is_some() => "save",
        _ if object.kind == ObjectKind::Spill => "spill",
        _ => "local",
    };
    let mut variables: BTreeSet<String> = holders.iter().flat_map(|name| name.variables.clone()).collect();
    variables.extend(variable_in(history, slot));
    let titles: IndexSet<String> = holders.iter().filter_map(Name::text).collect();
    let holds = if titles.is_empty() || purpose == "save" {
        contents(history, saves, slot)
    } else {
        listed(titles.into_iter(), MOST_TENANTS, "; ")
    };
    Some(FrameEntry {
        purpose,
        slot: Some(history.names.slot(function, slot)),
        offset: (purpose != "dynamic" && (is_laid_out || object.is_fixed)).then_some(object.offset),
        size: object.size,
        scalable: object.is_scalable(),
        variables: variables.into_iter().collect(),
        holds,
        register: saved_in(history, saves, slot).map(|reg| history.physical(reg)),
    })
}

pub fn frame_entries(allocated: &Allocated, frame: &FrameStats) -> Vec<FrameEntry> {
    let function = allocated.function;
    let mut holders = SecondaryMap::<Slot, Vec<Name>>::new();
    for (number, value) in allocated.values.iter().enumerate() {
        for slot in value.slots().collect::<BTreeSet<Slot>>() {
            holders[slot].push(allocated.name(number));
        }
    }
    let objects =
        function.frame.objects.keys().filter_map(|slot| of_object(allocated, slot, &holders[slot], frame.laid_out));
    let mut entries: Vec<FrameEntry> = objects.collect();
    entries.sort_by_key(|entry| (entry.scalable, std::cmp::Reverse(entry.offset)));
    // A frame that pushes its arguments has no room for them.
    let outgoing = function.frame.max_call_frame_size.filter(|&size| size <= frame.other).unwrap_or(0);
    let pushed = function.frame.max_call_frame_size.unwrap_or(0).saturating_sub(outgoing);
    let rest = [
        ("outgoing", outgoing, "the arguments of calls, byval ones too"),
        ("padding", frame.other - outgoing, ""),
        ("outgoing", pushed, "arguments that are pushed for a call, beyond the frame's size"),
    ];
    for (purpose, size, holds) in rest {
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
                holds: holds.into(),
            });
        }
    }
    entries
}
