//! A block's register pressure, estimated from the block alone, as llc's sinking does.

use super::Sinker;
use crate::machine::Class;
use crate::mir::{Block, Function, VReg};
use rustc_hash::FxHashSet;
use std::borrow::Cow;

/// The peak of each pressure set. Values that only pass through the block are not seen.
pub fn peak_pressure(function: &Function, block: Block) -> Vec<u32> {
    let sets = function.machine.pressure_limits().len();
    let mut peak = vec![0; sets];
    let mut current = vec![0; sets];
    let mut live = FxHashSet::default();
    let each_set = |reg: VReg| {
        let (sets, weight) = function.machine.pressure(function.class(reg));
        sets.iter().map(move |&set| (usize::from(set), u32::from(weight)))
    };
    for instr in function.insts_reversed(block).map(|inst| function.instr(inst)).filter(|instr| !instr.is_debug()) {
        for (def, reg) in instr.defs().filter_map(|def| Some((def, def.reg.virt()?))) {
            let was_live = live.remove(&reg);
            for (set, weight) in each_set(reg) {
                match (was_live, def.is_dead()) {
                    (true, _) => current[set] -= weight,
                    (false, true) => peak[set] = peak[set].max(current[set] + weight),
                    // Nothing below reads it, so it is live out, and adds to the pressure at every point below.
                    (false, false) => peak[set] += weight,
                }
            }
        }
        let reads = instr.uses().filter(|operand| operand.reads()).filter_map(|operand| operand.reg.virt());
        for (set, weight) in reads.filter(|&reg| live.insert(reg)).flat_map(each_set) {
            current[set] += weight;
            peak[set] = peak[set].max(current[set]);
        }
    }
    peak
}

impl Sinker<'_, '_> {
    pub(super) fn pressure_limits(&self) -> Cow<'static, [u16]> {
        let fixed = self.function.machine.pressure_limits();
        self.cx.backend.waves().map_or(fixed.into(), |waves| waves.pressure_limits(self.function).into())
    }

    /// Whether `count` more values of `class` would fill the registers in `block`.
    pub(super) fn would_exceed_limit(&mut self, block: Block, class: Class, count: u32) -> bool {
        let machine = self.function.machine;
        let limits = self.pressure_limits();
        let peak = self.pressure.entry(block).or_insert_with(|| peak_pressure(self.function, block));
        let (sets, weight) = machine.pressure(class);
        sets.iter().map(|&set| usize::from(set)).any(|set| peak[set] + count * u32::from(weight) >= limits[set].into())
    }
}
