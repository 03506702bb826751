//! What each value of an allocated function costs, and where it lives.

use super::squeezes::{Squeeze, Squeezes};
use crate::mir::Block;
use crate::report::allocated::{Allocated, AllocatedValue, Location};
use crate::report::history::Site;
use crate::report::naming::Name;
use crate::report::stats::Figures;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;
use std::collections::BTreeSet;

#[derive(Serialize, JsonSchema)]
pub struct ValueCost {
    #[serde(flatten)]
    pub name: Name,
    /// The virtual register that it was, given the code from before allocation.
    pub register: Option<String>,
    /// Its first spill slot.
    pub slot: Option<String>,
    /// Its spills, reloads, copies and recomputations.
    pub figures: Figures,
    /// The costliest of those.
    pub hottest: Option<Site>,
    /// The `header` of the innermost loop around that.
    pub hottest_loop: Option<String>,
    /// The `file:line:column` of each.
    pub sources: BTreeSet<String>,
    /// The hottest first.
    pub homes: Vec<Home>,
    /// Where it is in memory alone, and registers are shortest.
    pub squeeze: Option<Squeeze>,
}

#[derive(Serialize, JsonSchema)]
pub struct Home {
    /// A register or a spill slot.
    pub place: String,
    /// The blocks in which the value is there at some time, the hottest first.
    pub blocks: Vec<String>,
}

fn homes(allocated: &Allocated, value: &AllocatedValue) -> Vec<Home> {
    let history = allocated.history;
    let mut places = IndexMap::new();
    let mut homes = IndexMap::<String, BTreeSet<Block>>::new();
    for segment in &value.segments {
        let place = places.entry((segment.range, segment.location)).or_insert_with(|| match segment.location {
            Location::Slot(slot) => Some(history.names.slot(allocated.function, slot)),
            Location::Unit(_) => allocated.register_in(value, segment).map(|reg| history.physical(reg)),
        });
        if let Some(place) = place {
            homes.entry(place.clone()).or_default().insert(allocated.ranges.rows[segment.start / 2].0);
        }
    }
    let by_frequency = |a: &Block, b: &Block| allocated.frequency[*b].total_cmp(&allocated.frequency[*a]);
    let mut sorted: Vec<(String, Vec<Block>)> =
        homes.into_iter().map(|(place, blocks)| (place, Vec::from_iter(blocks))).collect();
    for (_, blocks) in &mut sorted {
        blocks.sort_by(by_frequency);
    }
    sorted.sort_by(|(_, a), (_, b)| by_frequency(&a[0], &b[0]).then(b.len().cmp(&a.len())));
    let named = |blocks: Vec<Block>| blocks.into_iter().map(|block| history.block(block)).collect();
    sorted.into_iter().map(|(place, blocks)| Home { place, blocks: named(blocks) }).collect()
}

impl ValueCost {
    pub fn new(allocated: &Allocated, squeezes: &Squeezes, number: usize) -> Self {
        let Allocated { history, function, cycles, .. } = allocated;
        let value = &allocated.values[number];
        let hottest = allocated.hottest(&value.added);
        let cycle = hottest.and_then(|inst| cycles.of(function.block_of(inst)));
        ValueCost {
            name: allocated.name(number),
            register: allocated.earlier_register(number),
            slot: value.slots().next().map(|slot| history.names.slot(function, slot)),
            figures: Figures::of_added(&allocated.tallies(value.added.iter().copied())),
            hottest: hottest.map(|inst| history.site(function, inst)),
            hottest_loop: cycle.map(|cycle| history.block(cycles.header(cycle))),
            sources: value.added.iter().filter_map(|&inst| history.site(function, inst).source).collect(),
            homes: homes(allocated, value),
            squeeze: squeezes.tightest(value),
        }
    }

    pub fn is_spilled(&self) -> bool {
        [self.figures.spills, self.figures.reloads, self.figures.folded].iter().any(|amount| amount.count > 0)
    }

    /// Its name, or failing that anything that tells it apart.
    pub fn title(&self) -> String {
        self.name.text().or(self.register.clone()).unwrap_or("an unnamed value".into())
    }
}
