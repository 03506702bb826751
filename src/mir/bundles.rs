//! Bundles: runs of instructions that stay together.

use super::{Function, Inst, InstFlags, RegFlags, RegOperand};

impl Function {
    /// The instructions of each bundle.
    pub fn bundles(&self) -> Vec<Vec<Inst>> {
        let is_bundled = |inst: &Inst| self.instr(*inst).flags.contains(InstFlags::BUNDLED);
        let mut bundles = Vec::new();
        if !self.unordered_insts().any(|inst| is_bundled(&inst)) {
            return bundles;
        }
        for first in self.all_insts() {
            if !is_bundled(&first) && self.next(first).as_ref().is_some_and(is_bundled) {
                bundles.push([first].into_iter().chain(self.following(first).take_while(is_bundled)).collect());
            }
        }
        bundles
    }

    /// Whether `writer` overwrites something that `reader` takes from outside their bundle.
    pub fn spoils(&self, writer: Inst, reader: Inst) -> bool {
        let machine = self.machine;
        let overlap = |def: &RegOperand, used: &RegOperand| match (def.reg.phys(), used.reg.phys()) {
            (Some(written), Some(read)) => machine.overlap(written, read),
            _ => def.reg == used.reg && machine.subreg_lanes(def.sub).meets(machine.subreg_lanes(used.sub)),
        };
        let mut inputs =
            self.instr(reader).uses().filter(|used| !used.flags.intersects(RegFlags::INTERNAL | RegFlags::UNDEF));
        inputs.any(|used| self.instr(writer).defs().any(|def| overlap(def, used)))
    }
}
