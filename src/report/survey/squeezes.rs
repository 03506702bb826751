//! Why a value is in memory: what holds the registers that it could have had.

use crate::machine::{Class, PReg};
use crate::mir::Inst;
use crate::report::allocated::{Allocated, AllocatedValue, Location};
use crate::report::history::Site;
use crate::report::stats::rounded;
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::Serialize;
use std::cell::RefCell;
use std::collections::BTreeSet;

#[derive(Serialize, JsonSchema)]
pub struct Squeeze {
    /// The instruction after which the registers are as listed.
    pub site: Site,
    /// How often it runs in one call.
    pub runs: f64,
    /// If it is a call, only the registers that it preserves are listed.
    pub is_call: bool,
    pub holders: Vec<Holder>,
    pub free: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Holder {
    pub register: String,
    /// What the value in it is called.
    pub value: String,
}

/// The registers that compete with some register.
struct Rivals {
    members: Vec<PReg>,
    /// For each row, how many of them could keep a value through it.
    free: Vec<u32>,
}

pub struct Squeezes<'a, 'h> {
    allocated: &'a Allocated<'h>,
    banks: RefCell<FxHashMap<Class, Rivals>>,
}

impl<'a, 'h> Squeezes<'a, 'h> {
    pub fn new(allocated: &'a Allocated<'h>) -> Self {
        Squeezes { allocated, banks: RefCell::default() }
    }

    fn usable(&self, class: Class) -> impl Iterator<Item = PReg> {
        self.allocated.function.machine.usable_order(class, self.allocated.classifier.reserved())
    }

    /// The roomiest class that has the first element of `reg`.
    fn class_of(&self, reg: PReg) -> Option<Class> {
        let machine = self.allocated.function.machine;
        let element = *self.allocated.history.backend.semantics().elements(reg).first()?;
        let classes = (0..machine.class_count() as u16).map(Class);
        let fitting = classes.filter(|&class| machine.class_is_allocatable(class) && machine.contains(class, element));
        // Some classes only exist to let an operand take either of two kinds of register.
        let is_one_kind =
            |&class: &Class| self.usable(class).all(|other| machine.reg_bytes(other) == machine.reg_bytes(element));
        fitting.filter(is_one_kind).max_by_key(|&class| self.usable(class).count())
    }

    fn bank(&self, class: Class) -> Rivals {
        let allocated = self.allocated;
        let members: Vec<PReg> = self.usable(class).collect();
        let count = |(row, &(_, inst)): (usize, &(_, Option<Inst>))| {
            let is_free = |&&reg: &&PReg| {
                allocated.in_register(reg, row).is_none()
                    && inst.is_none_or(|inst| allocated.function.survives_call(inst, reg))
            };
            members.iter().filter(is_free).count() as u32
        };
        Rivals { free: allocated.ranges.rows.iter().enumerate().map(count).collect(), members }
    }

    /// The rows after which `value` is in a slot and in no register.
    fn rows_in_memory(value: &AllocatedValue) -> BTreeSet<usize> {
        let rows = |in_slot: bool| {
            let segments =
                value.segments.iter().filter(move |segment| matches!(segment.location, Location::Slot(_)) == in_slot);
            segments.flat_map(|segment| segment.start / 2..segment.end / 2)
        };
        let mut in_memory: BTreeSet<usize> = rows(true).collect();
        for row in rows(false) {
            in_memory.remove(&row);
        }
        in_memory
    }

    /// Of the points with the fewest free registers, the hottest.
    pub fn tightest(&self, value: &AllocatedValue) -> Option<Squeeze> {
        let allocated = self.allocated;
        let Allocated { history, function, .. } = allocated;
        value.slots().next()?;
        let class = self.class_of(value.mentions.iter().find_map(|mention| mention.reg)?)?;
        let mut banks = self.banks.borrow_mut();
        let bank = banks.entry(class).or_insert_with(|| self.bank(class));
        let points =
            Self::rows_in_memory(value).into_iter().filter_map(|row| Some((row, allocated.ranges.rows[row].1?)));
        let (row, inst) = points.min_by(|&(a, first), &(b, second)| {
            bank.free[a].cmp(&bank.free[b]).then(allocated.runs(second).total_cmp(&allocated.runs(first)))
        })?;
        let mut squeeze = Squeeze {
            site: history.site(function, inst),
            runs: rounded(allocated.runs(inst)),
            is_call: function.instr(inst).masks().next().is_some(),
            holders: Vec::new(),
            free: Vec::new(),
        };
        for &reg in bank.members.iter().filter(|&&reg| self.allocated.function.survives_call(inst, reg)) {
            let register = history.physical(reg);
            match allocated.in_register(reg, row) {
                Some(holder) => {
                    squeeze.holders.push(Holder { register, value: allocated.name(holder).text().unwrap_or_default() })
                }
                None => squeeze.free.push(register),
            }
        }
        Some(squeeze)
    }
}
