//! Restates a frame with a scalable area as an ordinary one, at one vector length.
//!
//! Addresses in the frame are linear in the length. So if they agree at two lengths they agree at all, and objects that
//! are apart at the least and at a greater one stay so. Where the area lies is guessed; a wrong guess fails the proof.

use crate::machine::Opcode;
use crate::mir::{Cfi, Function, Instr, escaped_bytes};
use crate::semantics::VectorLength;

const DW_CFA_DEF_CFA_EXPRESSION: u8 = 0x0f;
const DW_CFA_EXPRESSION: u8 = 0x10;
/// Larger areas could overflow a sum.
const LARGEST_AREA: u64 = 1 << 32;

#[derive(Clone, Copy, PartialEq)]
pub struct Area {
    /// Its offset from the caller's SP.
    top: i64,
    size: i64,
}

/// The area may start below the saves or below all locals, and is padded to some alignment.
pub fn guesses(after: &Function) -> Vec<Area> {
    let objects = || after.frame.objects.values();
    let scalable = || objects().filter(|object| object.is_scalable());
    let alignment = scalable().map(|object| object.alignment).fold(1, u64::max);
    let extent = scalable().map(|object| object.offset.unsigned_abs().max(object.size)).fold(0, u64::max);
    if extent > LARGEST_AREA {
        return Vec::new();
    }
    let depth_of = |counts_locals: bool| {
        let counted = objects()
            .filter(|object| object.stack_id.is_none() && (counts_locals || object.is_fixed || object.saves.is_some()));
        counted.map(|object| object.offset.min(0).unsigned_abs()).fold(0, u64::max).next_multiple_of(alignment.max(16))
    };
    let mut areas = Vec::new();
    for depth in [depth_of(false), depth_of(true)] {
        for granule in [8, 16] {
            let area = Area { top: -(depth as i64), size: extent.next_multiple_of(alignment.max(granule)) as i64 };
            if !areas.contains(&area) {
                areas.push(area);
            }
        }
    }
    areas
}

/// `area` is absent for a version without a frame.
pub fn restate(function: &Function, length: &VectorLength, area: Option<Area>) -> Function {
    let mut restated = function.clone();
    let vscale = i64::from(length.vscale);
    let Area { top, size } = area.unwrap_or(Area { top: 0, size: 0 });
    restated.frame.stack_size += (size * vscale) as u64;
    for object in restated.frame.objects.values_mut() {
        if object.is_scalable() {
            object.stack_id = None;
            object.size *= vscale as u64;
            object.offset = top + object.offset * vscale;
        } else if !object.is_fixed && object.offset < top {
            object.offset -= size * vscale;
        }
    }
    for inst in function.all_insts().filter(|&inst| function.instr(inst).opcode == Opcode::CFI_INSTRUCTION) {
        if let Some(Cfi::Escape(text)) = function.instr(inst).as_cfi()
            && let Some(directive) = plain_directive(function, &function[text], length)
        {
            restated.overwrite(inst, &Instr::cfi(directive).flagged(function.instr(inst).flags));
        }
    }
    restated
}

/// A register, if any, plus a number.
type Value = (Option<u64>, i64);

fn plain_directive(function: &Function, text: &str, length: &VectorLength) -> Option<Cfi> {
    let bytes = escaped_bytes(text)?;
    let (&kind, mut rest) = bytes.split_first()?;
    let named = |number| function.machine.cfi_register(length.semantics.dwarf_register(number)?);
    let saved = if kind == DW_CFA_EXPRESSION { Some(leb128::read::unsigned(&mut rest).ok()?) } else { None };
    if leb128::read::unsigned(&mut rest).ok()? != rest.len() as u64 {
        return None;
    }
    // The expression of a save starts from the canonical frame address.
    let start = Vec::from_iter(saved.map(|_| (Some(u64::MAX), 0)));
    match (kind, evaluate(rest, start, length)?) {
        (DW_CFA_DEF_CFA_EXPRESSION, (Some(base), offset)) => Some(Cfi::DefCfa(named(base)?, offset.try_into().ok()?)),
        (DW_CFA_EXPRESSION, (Some(u64::MAX), offset)) => Some(Cfi::Offset(named(saved?)?, offset.try_into().ok()?)),
        _ => None,
    }
}

fn evaluate(mut code: &[u8], mut stack: Vec<Value>, length: &VectorLength) -> Option<Value> {
    let register = |number: u64, offset: i64| {
        if number == length.register.0 {
            (None, offset.wrapping_add(length.register.1))
        } else {
            (Some(number), offset)
        }
    };
    while let Some((&operation, rest)) = code.split_first() {
        code = rest;
        let value = match operation {
            // consts, breg0 to breg31, and bregx
            0x11 => (None, leb128::read::signed(&mut code).ok()?),
            0x70..=0x8f => register((operation - 0x70).into(), leb128::read::signed(&mut code).ok()?),
            0x92 => register(leb128::read::unsigned(&mut code).ok()?, leb128::read::signed(&mut code).ok()?),
            // mul and plus
            _ => match (operation, stack.pop()?, stack.pop()?) {
                (0x1e, (None, a), (None, b)) => (None, a.checked_mul(b)?),
                (0x22, (None, a), (base, b)) | (0x22, (base, a), (None, b)) => (base, a.checked_add(b)?),
                _ => return None,
            },
        };
        stack.push(value);
    }
    stack.pop()
}
