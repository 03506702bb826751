//! Where the code from before allocation has more live values than registers, whatever the allocator does.

use crate::analysis::{Frequencies, Interval};
use crate::cost::{distinct_elements, frequencies};
use crate::machine::{Class, PReg, Property};
use crate::mir::{Function, Inst, Problem, VReg};
use crate::report::history::{History, Site};
use crate::report::naming::{Name, RegisterNames};
use crate::report::pressure::{Pressure, is_live_after};
use crate::report::rounds::Liveness;
use crate::report::stats::rounded;
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::Serialize;
use std::collections::BTreeSet;

#[derive(Serialize, JsonSchema)]
pub struct Crowd {
    /// The roomiest class of the registers that compete.
    pub bank: &'static str,
    /// The instruction after which the values are live.
    pub site: Site,
    /// How often it runs in one call.
    pub runs: f64,
    /// If it is a call, only the registers that it preserves count.
    pub is_call: bool,
    /// How many registers the values need, and how many there are.
    pub demand: u32,
    pub limit: u32,
    /// How many registers' worth must be in memory there, or be computed again.
    pub excess: u32,
    /// The widest first.
    pub values: Vec<LiveValue>,
}

#[derive(Serialize, JsonSchema)]
pub struct LiveValue {
    pub register: String,
    pub class: &'static str,
    /// How many registers it takes when all of it is live.
    pub width: usize,
    #[serde(flatten)]
    pub name: Name,
}

struct Census<'h> {
    history: &'h History<'h>,
    function: &'h Function,
    liveness: Liveness<'h>,
    orders: Vec<(Class, Vec<PReg>)>,
    pressure: Pressure,
    frequency: Frequencies,
    names: RegisterNames<'h>,
}

/// One position of the code, as it stands for one bank.
#[derive(Clone, Copy)]
struct Moment {
    position: usize,
    inst: Inst,
    demand: u32,
    limit: u32,
}

impl Census<'_> {
    fn moments(&self, bank: usize) -> Vec<Moment> {
        let function = self.function;
        let in_bank = |(class, _): &&(Class, _)| self.pressure.bank_of(function.machine, *class) == Some(bank);
        let members = || self.orders.iter().filter(in_bank).flat_map(|(_, order)| order.iter().copied());
        let mut preserved = FxHashMap::default();
        let mut moments = Vec::new();
        for (position, &(_, inst)) in self.liveness.rows.iter().enumerate() {
            let Some(inst) = inst else { continue };
            let limit = match function.instr(inst).masks().next() {
                Some(mask) => *preserved.entry(mask).or_insert_with(|| {
                    distinct_elements(self.history.backend, members().filter(|&reg| function.survives_call(inst, reg)))
                }),
                None => self.pressure.banks[bank].limit,
            };
            moments.push(Moment {
                position,
                inst,
                demand: self.pressure.banks[bank].demand[position],
                limit: limit as u32,
            });
        }
        moments
    }

    fn runs(&self, inst: Inst) -> f64 {
        self.frequency[self.function.block_of(inst)]
    }

    /// The highest demand, and the call whose shortage runs most often.
    fn worst(&self, bank: usize) -> Vec<Crowd> {
        let is_call = |moment: &Moment| self.function.instr(moment.inst).masks().next().is_some();
        let (calls, others): (Vec<Moment>, Vec<Moment>) = self.moments(bank).into_iter().rev().partition(is_call);
        let weight = |moment: &Moment| f64::from(moment.demand.saturating_sub(moment.limit)) * self.runs(moment.inst);
        // A wave's highest demand sets its occupancy, however rarely it runs.
        let is_wave = self.history.backend.waves().is_some();
        let by_weight = |a: &Moment, b: &Moment| weight(a).total_cmp(&weight(b));
        let by_demand =
            |a: &Moment, b: &Moment| a.demand.cmp(&b.demand).then(self.runs(a.inst).total_cmp(&self.runs(b.inst)));
        let peak = others
            .into_iter()
            .max_by(|a, b| if is_wave { by_demand(a, b) } else { by_weight(a, b).then(by_demand(a, b)) });
        let call = calls.into_iter().max_by(by_weight).filter(|call| call.demand > call.limit);
        peak.into_iter().chain(call).filter(|moment| moment.demand > 0).map(|moment| self.crowd(bank, moment)).collect()
    }

    fn crowd(&self, bank: usize, moment: Moment) -> Crowd {
        let function = self.function;
        let is_there = |&(&reg, interval): &(&VReg, &Interval)| {
            self.pressure.bank_of(function.machine, function.class(reg)) == Some(bank)
                && is_live_after(interval, moment.position)
        };
        let mut values: Vec<LiveValue> =
            self.liveness.intervals.iter().filter(is_there).map(|(&reg, _)| self.value(reg)).collect();
        values.sort_by_key(|value| (std::cmp::Reverse(value.width), value.name.variables.is_empty()));
        Crowd {
            bank: self.pressure.banks[bank].name,
            site: self.history.site(function, moment.inst),
            runs: rounded(self.runs(moment.inst)),
            is_call: function.is(moment.inst, Property::Call),
            demand: moment.demand,
            limit: moment.limit,
            excess: moment.demand.saturating_sub(moment.limit),
            values,
        }
    }

    fn value(&self, reg: VReg) -> LiveValue {
        let machine = self.function.machine;
        let class = self.function.class(reg);
        LiveValue {
            register: self.history.names.reg(reg),
            class: machine.class_name(class),
            width: distinct_elements(self.history.backend, machine.members(class).iter().copied().take(1)),
            name: self.names.of(&[reg]),
        }
    }
}

/// For each bank of registers, the points at which it is shortest. The worst come first.
pub fn crowds(history: &History) -> Result<Vec<Crowd>, Problem> {
    let function = history.output();
    let machine = function.machine;
    if function.all_insts().any(|inst| function.instr(inst).is_phi()) {
        return Err(Problem::new("the code from before allocation still has PHIs").help("stop llc just before greedy"));
    } else if function.block_count() == 0 {
        return Ok(Vec::new());
    }
    let regs = function.vregs.keys().filter(|&reg| function.try_class(reg).is_some());
    let liveness = Liveness::new(function, regs, true);
    let reserved = history.backend.reserved(function);
    let classes: BTreeSet<Class> =
        liveness.intervals.keys().map(|&reg| machine.widest_class(function.class(reg))).collect();
    let order = |class| (class, machine.usable_order(class, &reserved).collect());
    let orders: Vec<(Class, Vec<PReg>)> = classes.into_iter().map(order).collect();
    let classed = liveness.intervals.iter().map(|(&reg, interval)| (function.class(reg), interval));
    let census = Census {
        history,
        function,
        pressure: Pressure::new(history.backend, &orders, &liveness.numbering, classed),
        frequency: frequencies(function),
        names: RegisterNames::new(history, function),
        liveness,
        orders,
    };
    let mut crowds: Vec<Crowd> = (0..census.pressure.banks.len()).flat_map(|bank| census.worst(bank)).collect();
    let weight = |crowd: &Crowd| f64::from(crowd.excess) * crowd.runs;
    crowds.sort_by(|a, b| weight(b).total_cmp(&weight(a)).then(b.demand.cmp(&a.demand)));
    Ok(crowds)
}
