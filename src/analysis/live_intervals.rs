//! The live intervals of a whole function, each built when it is first asked for, and carried from pass to pass.

use super::{DefUse, Interval, IntervalBuilder, Numbering, side_table};
use crate::machine::Class;
use crate::mir::{Function, Inst, VReg};
use cranelift_entity::SecondaryMap;

/// They are true of the code as it was when they were made or last [updated](Self::update).
pub struct LiveIntervals {
    pub numbering: Numbering,
    pub def_use: DefUse,
    pub builder: IntervalBuilder,
    pub known: KnownIntervals,
}

pub struct KnownIntervals {
    /// Each with its register, and the class that this had.
    built: Vec<(VReg, Class, Interval)>,
    /// Where in `built` the interval of each register is.
    positions: SecondaryMap<VReg, Option<u32>>,
}

impl KnownIntervals {
    fn new(function: &Function) -> Self {
        KnownIntervals {
            built: Vec::with_capacity(function.vregs.len() / 4),
            positions: side_table(function.vregs.len()),
        }
    }

    fn add(&mut self, function: &Function, reg: VReg, interval: Interval) -> u32 {
        self.built.push((reg, function.class(reg), interval));
        *self.positions[reg].insert(self.built.len() as u32 - 1)
    }

    /// The interval of `reg`, which is then no longer known.
    pub fn take(&mut self, reg: VReg) -> Option<Interval> {
        let position = self.positions[reg].take()?;
        Some(std::mem::take(&mut self.built[position as usize].2))
    }
}

impl LiveIntervals {
    pub fn new(function: &Function) -> Self {
        LiveIntervals {
            numbering: Numbering::new(function),
            def_use: DefUse::new(function),
            builder: IntervalBuilder::default(),
            known: KnownIntervals::new(function),
        }
    }

    #[inline]
    pub fn of(&mut self, function: &Function, reg: VReg) -> &Interval {
        let position = self.known.positions[reg].unwrap_or_else(|| {
            let interval = self.build(function, reg);
            self.known.add(function, reg, interval)
        });
        &self.known.built[position as usize].2
    }

    fn build(&mut self, function: &Function, reg: VReg) -> Interval {
        self.builder.build(function, &self.numbering, reg, &self.def_use[reg], true)
    }

    /// Follows edits within the blocks, after which `def_use` was built. A register keeps its interval if it is in the
    /// same instructions as before, in the same order. If an edit has changed whether those read or write it, the
    /// interval must have been [taken](KnownIntervals::take) by now. Debug builds check each one that is kept.
    pub fn update(&mut self, function: &Function, def_use: DefUse) {
        let old_numbering = std::mem::replace(&mut self.numbering, Numbering::new(function));
        let old_def_use = std::mem::replace(&mut self.def_use, def_use);
        let old = std::mem::replace(&mut self.known, KnownIntervals::new(function));
        for ((reg, class, mut interval), position) in old.built.into_iter().zip(0..) {
            let insts: &[Inst] = &self.def_use[reg];
            let is_current =
                old.positions[reg] == Some(position) && !insts.is_empty() && insts == &old_def_use[reg][..];
            // Groups of lanes follow from the class and from the order of operands.
            if is_current && class == function.class(reg) && interval.parts.is_empty() {
                interval.move_points(&|point| self.numbering.same_point(&old_numbering, point));
                debug_assert_eq!(interval, self.build(function, reg), "the interval of {reg:?} is stale");
                self.known.add(function, reg, interval);
            }
        }
    }
}
