//! Gives each connected component of a live range a register of its own.
//!
//! No value changes where it is live, so the interval is dealt out among the registers, and not built again.

use super::Editor;
use crate::analysis::{Interval, Origin, Point, UnionFind};
use crate::mir::{Inst, VReg};
use smallvec::{SmallVec, smallvec};

impl Editor<'_, '_> {
    /// Returns the register of each component. The first is `reg`, which is not assigned.
    pub fn separate_components(&mut self, reg: VReg) -> SmallVec<[VReg; 2]> {
        let mut registers = smallvec![reg];
        if self.range(reg).values.len() < 2 {
            return registers;
        }
        let (components, count) = self.component_of_each_value(reg);
        if count == 1 {
            return registers;
        }
        self.edit(|edit| registers.extend((1..count).map(|_| edit.new_sibling(reg))));
        let owner_of = |&inst: &Inst| {
            let point = self.numbering.of(inst);
            let point = if self.function.instr(inst).writes(reg) { point.register() } else { point };
            (inst, self.range(reg).value_at(point).map_or(reg, |value| registers[components[value as usize]]))
        };
        let owners: Vec<(Inst, VReg)> = self.insts_of(reg).iter().map(owner_of).collect();
        if self.liveness(reg).interval.parts.is_empty() {
            self.deal_instructions(reg, &owners);
            self.deal_interval(&registers, &components);
        } else {
            // Each component has groups of lanes of its own.
            self.edit(|edit| {
                for (inst, owner) in owners.into_iter().filter(|&(_, owner)| owner != reg) {
                    edit.rename(inst, reg, owner);
                }
            });
        }
        registers
    }

    fn deal_instructions(&mut self, reg: VReg, owners: &[(Inst, VReg)]) {
        self.def_use[reg].clear();
        for &(inst, owner) in owners {
            self.function.instr_mut(inst).rename(reg, owner);
            self.def_use[owner].push(inst);
        }
    }

    /// The first of `registers` has the interval now.
    fn deal_interval(&mut self, registers: &[VReg], components: &[usize]) {
        let ranges = self.range(registers[0]).divided(components, registers.len());
        for (&reg, whole) in registers.iter().zip(ranges) {
            // In an irreducible cycle, merges of one value can feed each other. Building finds that none is needed.
            let definitions = whole.values.iter().filter(|value| value.origin != Origin::Merge).count();
            self.regs[reg].liveness = if definitions == 1 && whole.values.len() > 1 {
                self.build_liveness(reg)
            } else {
                self.summarise(Interval { whole, parts: Vec::new() })
            };
            self.rebuilt.push(reg);
        }
    }

    /// A value is connected to those that flow into it: at a join, or through an instruction that reads and writes.
    /// Components are numbered in the order of their first values; their count comes with them.
    fn component_of_each_value(&self, reg: VReg) -> (Vec<usize>, usize) {
        let range = self.range(reg);
        let mut sets = UnionFind::new(range.values.len());
        for (value, def) in (0..).zip(&range.values) {
            let mut connect = |point: Point| {
                if let Some(input) = range.value_at(point.just_before()) {
                    sets.join(value, input);
                }
            };
            match def.origin {
                Origin::Merge => {
                    for &pred in self.function.predecessors(self.numbering.block_at(def.at)) {
                        connect(self.numbering.span(pred).end);
                    }
                }
                Origin::Inst(_) => connect(def.at),
                Origin::Undefined => {}
            }
        }
        let mut components = Vec::with_capacity(range.values.len());
        let mut count = 0;
        for value in 0..range.values.len() as u32 {
            let known = components.get(sets.root(value) as usize).copied();
            components.push(known.unwrap_or(count));
            count += usize::from(known.is_none());
        }
        (components, count)
    }
}
