//! Spill weights: what a register would cost to keep in memory, for its length.

use crate::analysis::Segment;
use crate::mir::VReg;
use crate::regalloc::Editor;
use crate::regalloc::spill::only_records;

/// Added to every length, so that the weight of a short range follows its uses and not its exact length. The figure is
/// LLVM's.
const LENGTH_BIAS: f32 = 25.0;
/// A copy that is spilled turns into the load or store, and so costs less than another use.
const COPY_FACTOR: f64 = 0.5;
/// Just enough to break a tie in favour of a register that may save a copy. The figure is LLVM's.
const HINTED_FACTOR: f64 = 1.01;
/// Rematerialising needs no store, and what stands for the load touches no memory: half of a half.
const REMATERIALISABLE_FACTOR: f64 = 0.25;

/// The fourth root, because a range that is twice as long is seldom in the way at many more crowded points, least of all
/// once the plan has thinned them.
pub fn normalised(frequency: f64, length: f32) -> f32 {
    frequency as f32 / (length + LENGTH_BIAS).sqrt().sqrt()
}

/// The frequency that a weight was made from.
pub fn undivided(weight: f32, length: f32) -> f32 {
    weight * (length + LENGTH_BIAS).sqrt().sqrt()
}

/// Infinite where a spill is impossible, or would free nothing.
pub fn weigh(editor: &Editor, reg: VReg, is_hinted: bool) -> f32 {
    if is_tiny(editor, reg) || editor.is_defined_by_terminator(reg) {
        return f32::INFINITY;
    }
    let mut frequency = use_frequency(editor, reg);
    if is_hinted {
        frequency *= HINTED_FACTOR;
    }
    if editor.is_rematerialisable(reg) {
        frequency *= REMATERIALISABLE_FACTOR;
    }
    normalised(frequency, editor.liveness(reg).size)
}

/// Whether no instruction lies strictly inside the range, so that a spill would shorten nothing.
fn is_tiny(editor: &Editor, reg: VReg) -> bool {
    let liveness = editor.liveness(reg);
    let segments = &editor.range(reg).segments;
    liveness.size <= segments.len() as f32 + 0.5
        && liveness.crossed.is_empty()
        && segments.iter().all(|segment| ends_at_next_instruction(editor, reg, segment))
        && !editor.insts_of(reg).iter().any(|&inst| only_records(editor.function().instr(inst), reg))
}

fn ends_at_next_instruction(editor: &Editor, reg: VReg, segment: &Segment) -> bool {
    let function = editor.function();
    let numbering = editor.numbering();
    let Some(def) = editor.range(reg).values[segment.value as usize].inst() else { return false };
    numbering.of(def) == segment.start.base()
        && segment.end <= numbering.at(function, function.after(def)).dead()
        && segment.end < numbering.span(function.block_of(def)).end
}

pub fn use_frequency(editor: &Editor, reg: VReg) -> f64 {
    let mut total = 0.0;
    for &inst in editor.insts_of(reg) {
        let instr = editor.function().instr(inst);
        let [reads, writes] = instr.accesses(reg);
        let accesses = f64::from(u8::from(reads) + u8::from(writes));
        let factor = if instr.as_copy().is_some() { COPY_FACTOR } else { 1.0 };
        total += accesses * editor.frequency_at(inst) * factor;
    }
    total
}
