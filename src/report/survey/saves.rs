//! Which values each callee-saved register is saved for.

use crate::cost::Kind;
use crate::report::allocated::{Allocated, Label, Location};
use crate::report::history::Site;
use crate::report::stats::rounded;
use schemars::JsonSchema;
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Serialize, JsonSchema)]
pub struct SaveCost {
    pub register: String,
    /// Of its saves and restores, in one call.
    pub cost: f64,
    /// Its first save.
    pub site: Site,
    /// What the values that live in it are called, the longest there first. Empty if only calls write it.
    pub values: Vec<String>,
}

/// The costliest first.
pub fn save_costs(allocated: &Allocated) -> Vec<SaveCost> {
    let Allocated { history, function, classifier, .. } = allocated;
    let mut saves = Vec::new();
    for value in &allocated.values {
        let Some(Label::Callers(reg)) = value.label else { continue };
        let code = value
            .mentions
            .iter()
            .filter(|mention| mention.reg.is_some() && classifier.kind(mention.inst) == Some(Kind::Save));
        let Some(first) = code.clone().find(|mention| mention.reads) else { continue };
        let is_there =
            |location| matches!(location, Location::Unit(unit) if function.machine.units(reg).contains(&unit));
        let mut stays = BTreeMap::<usize, f64>::new();
        for (number, other) in allocated
            .values
            .iter()
            .enumerate()
            .filter(|(_, other)| other.label != value.label && other.mentions.iter().any(|mention| mention.reads))
        {
            for segment in other.segments.iter().filter(|segment| is_there(segment.location)) {
                let runs = allocated.frequency[allocated.ranges.rows[segment.start / 2].0];
                *stays.entry(number).or_default() += runs * (segment.end - segment.start) as f64;
            }
        }
        let mut holders = Vec::from_iter(stays);
        holders.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        let names: indexmap::IndexSet<String> =
            holders.iter().filter_map(|&(number, _)| allocated.name(number).text()).collect();
        saves.push(SaveCost {
            register: history.physical(reg),
            cost: rounded(code.map(|mention| Kind::Save.price() * allocated.runs(mention.inst)).sum()),
            site: history.site(function, first.inst),
            values: names.into_iter().collect(),
        });
    }
    saves.sort_by(|a, b| b.cost.total_cmp(&a.cost));
    saves
}
