//! What it costs to use a callee-saved register.
//!
//! The first use makes the function save and restore it. Where `pei` follows and saves each register
//! on just the paths that use it, that price is paid by degrees: a range adds to it as far as it is
//! *hotter*, that is, reached by more of the function's runs, than those that the register holds already.

use crate::machine::PReg;
use crate::mir::{Block, VReg};
use crate::regalloc::Editor;
use smallvec::SmallVec;

/// A lesser rise in frequency is free: estimated frequencies are no finer than this.
const NEGLIGIBLE: f64 = 0.1;

/// The greatest frequency that each callee-saved register has held.
#[derive(Default)]
pub struct Saves(SmallVec<[(PReg, f64); 16]>);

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

impl Saves {
    /// Notes that `reg` has been given `assigned`.
    pub fn note(&mut self, editor: &Editor, reg: VReg, assigned: PReg) {
        let Some(saved) = editor.registers().save_for(assigned) else { return };
        match self.0.iter_mut().find(|(known, _)| *known == saved) {
            Some((_, held)) if *held >= 1.0 => {}
            Some((_, held)) => *held = peak_frequency(editor, reg).max(*held),
            None => self.0.push((saved, peak_frequency(editor, reg))),
        }
    }

    /// The share of a save and restore that a range of this `frequency` would add by using `candidate`.
    pub fn price(&self, editor: &Editor, candidate: PReg, frequency: f64) -> f64 {
        let Some(saved) = editor.registers().save_for(candidate) else { return 0.0 };
        if !editor.matrix().is_used(saved) {
            return frequency.clamp(NEGLIGIBLE, 1.0);
        }
        let held = self.0.iter().find(|&&(known, _)| known == saved).map_or(1.0, |&(_, held)| held);
        let rise = frequency.min(1.0) - held;
        if rise > NEGLIGIBLE { rise } else { 0.0 }
    }
}
