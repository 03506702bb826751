//! `mirtool bound`: the least that any allocation can cost, beside what real ones do.

use super::SCHEMA_VERSION;
use super::grid::{Grid, counted, number, printable};
use super::history::History;
use super::stats::{Figures, rounded};
use crate::bound::{self, Bound, Search};
use crate::cost::Kind;
use schemars::JsonSchema;
use serde::Serialize;

/// A gap of this share of the cost is the margin that a bound keeps for rounding.
const NEGLIGIBLE: f64 = 2e-4;
/// Rounds times instructions. It keeps a quick bound to about a second.
const QUICK_WORK: usize = 200_000;

/// What `mirtool bound` reports.
#[derive(Serialize, JsonSchema)]
pub struct Bounds {
    /// The version of this schema.
    pub version: u32,
    /// The furthest from its bound first.
    pub functions: Vec<FunctionBound>,
    /// Why each function that is left out has no bound.
    pub skipped: Vec<String>,
}

/// Costs are of spills, reloads, folded accesses and rematerialisations, for one call.
#[derive(Clone, Serialize, JsonSchema)]
pub struct FunctionBound {
    pub name: String,
    /// No allocation costs less.
    pub bound: f64,
    /// How many points have more live values than registers.
    pub crowded_points: usize,
    /// Whether the time ran out, so that a longer search might give a higher bound.
    pub cut_short: bool,
    /// What mirtool's allocation costs, if it takes the function.
    pub mirtool: Option<f64>,
    /// What the given allocation costs.
    pub against: Option<f64>,
}

/// The part of the cost that a bound is about.
pub fn bounded_cost(figures: &Figures) -> f64 {
    let kinds = [Kind::Spill, Kind::Reload, Kind::Folded, Kind::Remat];
    rounded(kinds.into_iter().map(|kind| kind.price() * figures.of(kind).runs).sum())
}

impl FunctionBound {
    pub fn new(name: &str, bound: &Bound) -> Self {
        FunctionBound {
            name: name.into(),
            bound: rounded(bound.cost),
            crowded_points: bound.crowded_points,
            cut_short: bound.is_cut_short,
            mirtool: None,
            against: None,
        }
    }

    fn gap(&self) -> f64 {
        self.against.or(self.mirtool).map_or(0.0, |cost| cost - self.bound)
    }
}

/// The bound that an explanation quotes. It takes few rounds and has no deadline, so it is the same on every run.
pub fn quick_bound(history: &History, register_limit: usize) -> Option<f64> {
    let function = history.before_allocation();
    let rounds = (QUICK_WORK / (function.inst_count() + 1)).min(bound::THOROUGH_ROUNDS / 2);
    if rounds == 0 {
        return None;
    }
    let search = Search { register_limit, rounds, deadline: None };
    bound::of(function, history.backend, search).ok().map(|bound| rounded(bound.cost))
}

/// A sentence on how an allocation with `figures` stands to `bound`.
pub fn verdict(figures: &Figures, bound: f64) -> String {
    let cost = bounded_cost(figures);
    format!(
        "Spills, reloads and constants cost {} of that. No allocation pays less than {}, so at most {} is avoidable.",
        number(cost),
        number(bound),
        number(if cost - bound > cost * NEGLIGIBLE { cost - bound } else { 0.0 })
    )
}

impl Bounds {
    pub fn new(mut functions: Vec<FunctionBound>, skipped: Vec<String>) -> Self {
        functions.sort_by(|a, b| b.gap().total_cmp(&a.gap()));
        Bounds { version: SCHEMA_VERSION, functions, skipped }
    }

    /// `other` names the given allocation.
    pub fn text(&self, top: usize, other: &str) -> String {
        let has_other = self.functions.iter().any(|function| function.against.is_some());
        let headings = ["bound", "mirtool"].into_iter().chain(has_other.then_some(other)).chain(["function"]);
        let mut grid = Grid::new(headings, 1);
        let mut add_row = |bound: f64, costs: [Option<f64>; 2], name: String| {
            let costs = costs.into_iter().take(1 + usize::from(has_other)).map(|cost| cost.map_or("-".into(), number));
            grid.row([number(bound)].into_iter().chain(costs).chain([name]));
        };
        for function in self.functions.iter().take(top) {
            let mark = if function.cut_short { " (out of time)" } else { "" };
            add_row(function.bound, [function.mirtool, function.against], format!("{}{mark}", function.name));
        }
        let total = |cost: fn(&FunctionBound) -> Option<f64>| self.functions.iter().map(cost).sum::<Option<f64>>();
        let bound = self.functions.iter().map(|function| function.bound).sum();
        add_row(
            bound,
            [total(|each| each.mirtool), total(|each| each.against)],
            format!("in all {}", counted(self.functions.len(), "function")),
        );
        let skipped: String = self.skipped.iter().map(|reason| format!("Skipped {reason}\n")).collect();
        grid.render() + &printable(&skipped)
    }
}
