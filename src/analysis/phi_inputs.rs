//! The edges along which a PHI takes a register, without a search through a PHI of thousands of inputs.

use crate::mir::{Block, Function, Inst, VReg};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// A PHI of more operands than this is indexed.
const WIDE: usize = 32;

/// For each wide PHI and register, the operands that name it. Blocks may change; registers only through this.
pub struct PhiInputs(FxHashMap<(Inst, VReg), SmallVec<[usize; 2]>>);

fn is_wide(function: &Function, inst: Inst) -> bool {
    function.instr(inst).operands.len() > WIDE && function.instr(inst).is_phi()
}

impl PhiInputs {
    pub fn new(function: &Function) -> Self {
        let mut inputs = PhiInputs(FxHashMap::default());
        for phi in function.blocks().flat_map(|block| function.phis(block)).filter(|&phi| is_wide(function, phi)) {
            for (index, _) in function.instr(phi).phi_inputs() {
                if let Some(reg) = function.instr(phi).operands[index].virt() {
                    inputs.0.entry((phi, reg)).or_default().push(index);
                }
            }
        }
        inputs
    }

    /// The positions of the operands of `inst`, which need not be a PHI, that read `reg`.
    pub fn uses(&self, function: &Function, inst: Inst, reg: VReg) -> SmallVec<[usize; 2]> {
        if is_wide(function, inst) {
            return self.0.get(&(inst, reg)).cloned().unwrap_or_default();
        }
        let mut uses = SmallVec::new();
        for (index, operand) in function.instr(inst).indexed_regs() {
            if operand.reg == reg && operand.is_use() {
                uses.push(index);
            }
        }
        uses
    }

    /// The predecessors from which `phi` takes `reg`.
    pub fn sources(&self, function: &Function, phi: Inst, reg: VReg) -> impl Iterator<Item = Block> {
        let source = move |index: usize| function.instr(phi).operands.get(index + 1)?.block();
        self.uses(function, phi, reg).into_iter().filter_map(source)
    }

    /// Makes `user`, which need not be a PHI, read `to` in place of `from`.
    pub fn rename(&mut self, function: &mut Function, user: Inst, from: VReg, to: VReg) {
        if !is_wide(function, user) {
            return function.instr_mut(user).rename(from, to);
        }
        for index in self.0.remove(&(user, from)).unwrap_or_default() {
            function.instr_mut(user).reg_at_mut(index).reg = to.into();
            self.0.entry((user, to)).or_default().push(index);
        }
    }
}
