//! Finds which stack objects are arrays, so that frame layout can put them next to the stack guard.
//!
//! MIR does not say, and mostly gives an object no name. But llc numbers the objects in the order of the allocas,
//! and leaves a gap where it drops one. Text that has been read and printed again has lost the gaps, and then only
//! the sizes tell.

use super::tokens::{Token, Tokens, items, unescape};
use super::types::{Layout, Layouts};
use super::{Definition, Module};
use crate::mir::{Function, ObjectKind, Slot, SspLayout};
use rustc_hash::{FxHashMap, FxHashSet};
use std::borrow::Cow;
use std::collections::BTreeMap;

/// llc's default for `stack-protector-buffer-size`.
const LARGE_ARRAY: u64 = 8;

struct Alloca<'a> {
    name: Cow<'a, str>,
    /// Absent where it is not known before the program runs.
    size: Option<u64>,
    layout: SspLayout,
}

/// `ids` has the numbers that the text gives the objects.
pub fn classify_objects<'a>(
    function: &mut Function,
    (module, definition): (&Module<'a>, &Definition<'a>),
    ids: &FxHashMap<u64, Slot>,
    pointer_bytes: u64,
) {
    let large = function.attributes.get("stack-protector-buffer-size").and_then(|size| size.parse().ok());
    let allocas = allocas(definition, Layouts::new(module, pointer_bytes), large.unwrap_or(LARGE_ARRAY));
    let objects: BTreeMap<usize, Slot> = ids
        .iter()
        .filter(|&(_, &slot)| function[slot].kind == ObjectKind::Default)
        .map(|(&id, &slot)| (id as usize, slot))
        .collect();
    // Objects beyond the allocas are llc's temporaries.
    let ids_hold = objects.range(..allocas.len()).all(|(&id, &slot)| {
        let name = &function[function[slot].name];
        allocas[id].size.is_none_or(|size| size.max(1) == function[slot].size)
            && (name.is_empty() || name == allocas[id].name)
    });
    let by_name: FxHashMap<&str, &Alloca> = allocas.iter().map(|alloca| (&*alloca.name, alloca)).collect();
    let by_size = layouts_by_size(&allocas);
    let shared = shared_with_others(definition);
    let mut hosts = Vec::new();
    for (&id, &slot) in &objects {
        let named = by_name.get(&function[function[slot].name]).copied();
        let alloca = if ids_hold { named.or(allocas.get(id)) } else { named };
        function[slot].ssp_layout = match alloca {
            Some(alloca) => alloca.layout,
            None if ids_hold => SspLayout::Other,
            None => by_size.get(&function[slot].size).copied().unwrap_or(SspLayout::Other),
        };
        if alloca.map_or(!ids_hold && !shared.is_empty(), |alloca| shared.contains(&alloca.name)) {
            hosts.push(slot);
        }
    }
    let may_be_guest = |&(id, _): &(usize, &Alloca)| !ids_hold || !objects.contains_key(&id);
    let guests = allocas.iter().enumerate().filter(may_be_guest).map(|(_, alloca)| alloca);
    account_for_guests(function, &hosts, guests);
}

/// `guests` have lost their objects, and each may live in any of `hosts` that is large enough.
fn account_for_guests<'g>(function: &mut Function, hosts: &[Slot], guests: impl Iterator<Item = &'g Alloca<'g>>) {
    let mut smallest = BTreeMap::<SspLayout, u64>::new();
    for guest in guests {
        if let Some(size) = guest.size {
            smallest.entry(guest.layout).and_modify(|known| *known = size.min(*known)).or_insert(size);
        }
    }
    for (layout, size) in smallest {
        let fitting: Vec<Slot> = hosts.iter().copied().filter(|&host| function[host].size >= size).collect();
        let layout = match layout {
            _ if fitting.len() == 1 => layout,
            SspLayout::LargeBuffer => SspLayout::MaybeBuffer,
            _ => layout.max(SspLayout::MaybeArray),
        };
        for host in fitting {
            function[host].ssp_layout = layout.min(function[host].ssp_layout);
        }
    }
}

fn allocas<'a>(definition: &Definition<'a>, mut layouts: Layouts<'_, 'a>, large: u64) -> Vec<Alloca<'a>> {
    let mut found = Vec::new();
    for (name, instruction) in definition.assignments() {
        let mut tokens = Tokens::new(instruction);
        if !tokens.accept(Token::Word("alloca")) {
            continue;
        }
        tokens.accept(Token::Word("inalloca"));
        tokens.accept(Token::Word("swifterror"));
        let layout = allocated(&mut layouts, tokens.rest);
        found.push(Alloca {
            name: unescape(name),
            size: layout.map(|layout| layout.size),
            layout: layout.map_or(SspLayout::MaybeArray, |layout| classify(layout, large)),
        });
    }
    found
}

/// `operands` is a type, then perhaps a count such as `i32 4`, then an alignment and the like.
fn allocated<'a>(layouts: &mut Layouts<'_, 'a>, operands: &'a str) -> Option<Layout> {
    let mut operands = items(operands);
    let element = layouts.of(operands.next()?)?;
    let Some(count) = operands.next().filter(|second| second.starts_with('i')) else { return Some(element) };
    match Tokens::new(count).nth(1)? {
        Token::Word("1") => Some(element),
        Token::Word(count) => element.array(count.parse().ok()?),
        _ => None,
    }
}

fn classify(layout: Layout, large: u64) -> SspLayout {
    if layout.largest_buffer >= Some(large) {
        SspLayout::LargeBuffer
    } else if layout.largest_array >= Some(large) {
        SspLayout::LargeArray
    } else if layout.largest_array.is_some() {
        SspLayout::SmallArray
    } else {
        SspLayout::Other
    }
}

/// What the allocas of each size have in common.
fn layouts_by_size(allocas: &[Alloca]) -> FxHashMap<u64, SspLayout> {
    let mut by_size = FxHashMap::<u64, SspLayout>::default();
    for alloca in allocas {
        let Some(size) = alloca.size else { continue };
        let common = by_size.entry(size).or_insert(alloca.layout);
        if *common != alloca.layout {
            *common = alloca.layout.max(*common).min(SspLayout::MaybeArray);
        }
    }
    by_size
}

/// The allocas whose lifetime starts more than once. Where llc gives two allocas one object, it rewrites the IR
/// to use just one of them.
fn shared_with_others<'a>(definition: &Definition<'a>) -> FxHashSet<Cow<'a, str>> {
    let mut started = FxHashSet::default();
    let mut shared = FxHashSet::default();
    for (_, arguments) in definition.calls().filter(|(callee, _)| callee.starts_with("llvm.lifetime.start")) {
        if let Some(Token::Name('%', name)) = Tokens::new(arguments).last()
            && !started.insert(name)
        {
            shared.insert(unescape(name));
        }
    }
    shared
}
