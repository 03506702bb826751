//! What it costs to use a callee-saved register.
//!
//! The first use makes the function save and restore it. Where `pei` follows and saves each register
//! on just the paths that use it, that price is paid by degrees: a range adds to it as far as it is
//! *hotter*, that is, reached by more of the function's runs, than those that the register holds already.

use crate::machine::{PReg, Property};
use crate::mir::{Block, VReg};
use crate::regalloc::Editor;
use smallvec::SmallVec;

/// A lesser rise in frequency is free: estimated frequencies are no finer than this.
const NEGLIGIBLE: f64 = 0.1;
/// A frame moves SP twice, and saves and restores the return address: as much as two saves.
const FRAME_TO_SAVE: f64 = 2.0;

pub struct Saves {
    /// The greatest frequency that each callee-saved register has held.
    held: SmallVec<[(PReg, f64); 16]>,
    /// How often a frame is needed for calls alone.
    frame_frequency: f64,
    /// What a range adds to its price if it is the first to need a frame on more paths than that.
    frame_price: f64,
}

/// Whether using `candidate` would add a save and a restore to the function.
pub fn is_first_use(editor: &Editor, candidate: PReg) -> bool {
    editor.registers().save_for(candidate).is_some_and(|saved| !editor.matrix().is_used(saved))
}

/// The share of the function's runs that reach `reg`, roughly; at most 1.
pub fn peak_frequency(editor: &Editor, reg: VReg) -> f64 {
    if !editor.cx.frames_follow {
        return 1.0;
    }
    let mut hottest = 0.0f64;
    for &inst in editor.insts_of(reg) {
        hottest = hottest.max(reach(editor, editor.function().block_of(inst)));
        if hottest >= 1.0 {
            return 1.0;
        }
    }
    hottest
}

/// A save for a block in a loop goes before the loop.
fn reach(editor: &Editor, block: Block) -> f64 {
    let flow = editor.flow();
    let before_loops = flow.cycles.outermost(block).and_then(|cycle| flow.dominators.parent(flow.cycles.header(cycle)));
    flow.frequency[before_loops.unwrap_or(block)]
}

/// The block at which a frame for the function's calls and stack objects could start.
fn frame_start(editor: &Editor) -> Option<Block> {
    let function = editor.function();
    let needs_frame = |inst| {
        function.is(inst, Property::Call) && !function.is(inst, Property::Return)
            || !function.instr(inst).is_debug()
                && function.instr(inst).operands.iter().any(|operand| operand.slot().is_some())
    };
    let mut start = None;
    for &block in &editor.flow().order.reverse_postorder {
        if function.insts(block).any(needs_frame) {
            start = editor.flow().dominators.meet(start.unwrap_or(block), block);
        }
        if start == Some(function.entry()) {
            return None;
        }
    }
    start
}

impl Saves {
    /// `regs` are those that are to be allocated.
    pub fn new(editor: &Editor, regs: impl Iterator<Item = VReg>) -> Self {
        let mut saves = Saves { held: SmallVec::new(), frame_frequency: 1.0, frame_price: 0.0 };
        if editor.cx.frames_follow
            && !editor.has_rounds()
            && let Some(start) = frame_start(editor)
        {
            saves.frame_frequency = reach(editor, start).min(1.0);
            // All of them must keep out of the callee-saved registers for the frame to be spared.
            let is_rival = |&reg: &VReg| {
                !editor.liveness(reg).crossed.is_empty()
                    && peak_frequency(editor, reg) > saves.frame_frequency + NEGLIGIBLE
            };
            saves.frame_price =
                FRAME_TO_SAVE * (1.0 - saves.frame_frequency) / regs.filter(is_rival).count().max(1) as f64;
        }
        saves
    }

    /// Notes that `reg` has been given `assigned`.
    pub fn note(&mut self, editor: &Editor, reg: VReg, assigned: PReg) {
        let Some(saved) = editor.registers().save_for(assigned) else { return };
        match self.held.iter_mut().find(|(known, _)| *known == saved) {
            Some((_, held)) if *held >= 1.0 => {}
            Some((_, held)) => *held = peak_frequency(editor, reg).max(*held),
            None => self.held.push((saved, peak_frequency(editor, reg))),
        }
    }

    /// The share of a save and restore that a range of this `frequency` would add by using `candidate`.
    pub fn price(&self, editor: &Editor, candidate: PReg, frequency: f64) -> f64 {
        let Some(saved) = editor.registers().save_for(candidate) else { return 0.0 };
        if !editor.matrix().is_used(saved) {
            let widens_frame = |frequency: f64| frequency > self.frame_frequency + NEGLIGIBLE;
            let is_first = widens_frame(frequency) && !self.held.iter().any(|&(_, held)| widens_frame(held));
            return frequency.clamp(NEGLIGIBLE, 1.0) + if is_first { self.frame_price } else { 0.0 };
        }
        let held = self.held.iter().find(|&&(known, _)| known == saved).map_or(1.0, |&(_, held)| held);
        let rise = frequency.min(1.0) - held;
        if rise > NEGLIGIBLE { rise } else { 0.0 }
    }
}
