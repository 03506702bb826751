//! Lowers a function to steps. The target says what each of its instructions means; this adds what is the same on
//! every target: copies, PHIs, implicit operands, liveness flags and the flow of control.

mod acts;
mod control;
mod lowerer;
mod moves;
mod operations;
mod stack_maps;

pub use lowerer::{Returns, Setting};

use super::finding::Doubt;
use super::keys::Keys;
use super::steps::{Cause, Program, Source, Write};
use super::storage::{Chunk, Home, Storage};
use crate::mir::{Function, Mask};
use lowerer::Lowerer;

/// Lowers both versions, whose settings are in the same order.
pub fn lower<'f>(
    functions: [&'f Function; 2],
    settings: &[Setting; 2],
    storage: &mut Storage,
    keys: &mut Keys,
) -> Result<[Program<'f>; 2], Doubt> {
    let mut lower_one = |side: usize| {
        storage.forget_virtual();
        let mut lowerer = Lowerer::new(functions[side], &settings[side], storage, keys);
        lowerer.all_blocks().map(|()| (lowerer.program, lowerer.masks))
    };
    let lowered = [lower_one(0)?, lower_one(1)?];
    // Only now are all the registers known that either version names.
    Ok(lowered.map(|(mut program, masks)| {
        program.clobbers = masks.iter().map(|&mask| clobbers(program.function, mask, &settings[0], storage)).collect();
        program
    }))
}

fn clobbers(function: &Function, mask: Mask, setting: &Setting, storage: &Storage) -> Vec<Write> {
    let covered = storage.covered_by(function.mask(mask).preserved());
    let mut writes = Vec::new();
    for &variable in &storage.physical {
        let Home::Physical(reg) = storage.home(variable) else { continue };
        let kept = covered.get(&variable).copied().unwrap_or(0);
        let width = storage.widths[variable as usize];
        if kept < width && !setting.system.meets(function.machine, reg) {
            let to = Chunk { variable, start: kept, len: width - kept };
            writes.push(Write { to, source: Source::Undefined(Cause::Call), clears: kept == 0 });
        }
    }
    writes
}
