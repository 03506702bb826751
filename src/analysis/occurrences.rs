//! For each virtual register, the instructions that name it, debug instructions aside.

use crate::mir::{Function, Inst, Instr, VReg};
use cranelift_entity::SecondaryMap;
use smallvec::SmallVec;
use std::ops::{Index, IndexMut};

pub type InstList = SmallVec<[Inst; 4]>;

/// Built in layout order, each instruction once a register. Whoever edits the code keeps it current.
pub struct Occurrences(SecondaryMap<VReg, InstList>);

impl Occurrences {
    pub fn new(function: &Function) -> Self {
        let mut lists = SecondaryMap::new();
        lists.resize(function.vregs.len());
        let mut occurrences = Occurrences(lists);
        function.all_insts().for_each(|inst| occurrences.record(inst, &function[inst]));
        occurrences
    }

    pub fn record(&mut self, inst: Inst, instr: &Instr) {
        for reg in instr.regs().filter_map(|operand| operand.reg.virt()).filter(|_| !instr.is_debug()) {
            if self.0[reg].last() != Some(&inst) {
                self.0[reg].push(inst);
            }
        }
    }

    pub fn forget(&mut self, inst: Inst, instr: &Instr) {
        instr.regs().filter_map(|operand| operand.reg.virt()).for_each(|reg| self.0[reg].retain(|each| *each != inst));
    }

    /// The instruction that defines `reg`, if exactly one does.
    pub fn only_def(&self, function: &Function, reg: VReg) -> Option<Inst> {
        let mut defs = self.0[reg].iter().copied().filter(|&inst| function[inst].writes(reg));
        defs.next().filter(|_| defs.next().is_none())
    }

    pub fn users<'a>(&'a self, function: &'a Function, reg: VReg) -> impl Iterator<Item = Inst> + Clone {
        self.0[reg].iter().copied().filter(move |&inst| function[inst].uses().any(|operand| operand.reg == reg))
    }
}

impl Index<VReg> for Occurrences {
    type Output = InstList;
    fn index(&self, reg: VReg) -> &InstList {
        &self.0[reg]
    }
}

impl IndexMut<VReg> for Occurrences {
    fn index_mut(&mut self, reg: VReg) -> &mut InstList {
        &mut self.0[reg]
    }
}
