//! For each virtual register, the instructions that name it, debug instructions aside.

use crate::mir::{Function, Inst, InstrRef, Operand, VReg};
use smallvec::SmallVec;
use std::ops::{Index, IndexMut};

pub type InstList = SmallVec<[Inst; 4]>;

/// Built in layout order, each instruction once a register. Whoever edits the code keeps it current.
pub struct DefUse(Vec<InstList>);

static NOWHERE: InstList = InstList::new_const();

/// A PHI may have thousands of operands, but only its first is a definition.
fn has_result(phi: InstrRef, reg: VReg) -> bool {
    phi.operands.first().and_then(Operand::virt) == Some(reg)
}

impl DefUse {
    pub fn new(function: &Function) -> Self {
        // The room is for the registers that edits add.
        let mut def_use = DefUse(Vec::with_capacity(function.vregs.len() * 5 / 4));
        def_use.0.resize_with(function.vregs.len(), InstList::new);
        for block in function.blocks() {
            for inst in function.insts(block) {
                def_use.record(inst, function.instr(inst));
            }
        }
        def_use
    }

    #[inline(always)]
    pub fn record(&mut self, inst: Inst, instr: InstrRef) {
        if instr.is_debug() {
            return;
        }
        for operand in instr.operands {
            if let Operand::Reg(operand) = operand
                && let Some(reg) = operand.reg.virt()
            {
                let list = &mut self[reg];
                if list.last() != Some(&inst) {
                    list.push(inst);
                }
            }
        }
    }

    #[cold]
    fn grow_to(&mut self, position: usize) {
        self.0.resize_with(position + 1, InstList::new);
    }

    pub fn forget(&mut self, inst: Inst, instr: InstrRef) {
        for reg in instr.regs().filter_map(|operand| operand.reg.virt()) {
            self[reg].retain(|each| *each != inst);
        }
    }

    pub fn defs<'a>(&'a self, function: &'a Function, reg: VReg) -> impl Iterator<Item = Inst> {
        let defines = move |instr: InstrRef| if instr.is_phi() { has_result(instr, reg) } else { instr.writes(reg) };
        self[reg].iter().copied().filter(move |&inst| defines(function.instr(inst)))
    }

    /// The instruction that defines `reg`, if exactly one does.
    pub fn only_def(&self, function: &Function, reg: VReg) -> Option<Inst> {
        let mut defs = self.defs(function, reg);
        let first = defs.next()?;
        defs.next().is_none().then_some(first)
    }

    pub fn users<'a>(&'a self, function: &'a Function, reg: VReg) -> impl Iterator<Item = Inst> + Clone {
        let uses = move |instr: InstrRef| {
            instr.is_phi() && !has_result(instr, reg) || instr.uses().any(|operand| operand.reg == reg)
        };
        self[reg].iter().copied().filter(move |&inst| uses(function.instr(inst)))
    }
}

impl Index<VReg> for DefUse {
    type Output = InstList;
    #[inline]
    fn index(&self, reg: VReg) -> &InstList {
        self.0.get(reg.as_u32() as usize).unwrap_or(&NOWHERE)
    }
}

impl IndexMut<VReg> for DefUse {
    #[inline]
    fn index_mut(&mut self, reg: VReg) -> &mut InstList {
        let position = reg.as_u32() as usize;
        if position >= self.0.len() {
            self.grow_to(position);
        }
        &mut self.0[position]
    }
}
