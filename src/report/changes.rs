//! `mirtool compare`: how two sets of figures differ, and whether that is within the limits.

use super::SCHEMA_VERSION;
use super::grid::{Grid, counted, number, percent, percent_change, printable, signed};
use super::stats::{FunctionStats, Metric, has_many_files, label, rounded};
use crate::cost::Kind;
use rustc_hash::{FxHashMap, FxHashSet};
use schemars::JsonSchema;
use serde::Serialize;
use std::fmt::{self, Write};
use std::str::FromStr;

/// What `mirtool compare` reports.
#[derive(Serialize, JsonSchema)]
pub struct Comparison {
    /// The version of this schema.
    pub version: u32,
    /// The figure that is compared.
    pub metric: &'static str,
    /// Over the functions that both sides have.
    pub total: Change,
    /// The greatest rise first, and the greatest fall last.
    pub changed: Vec<FunctionChange>,
    /// How many functions have the same figure on both sides.
    pub unchanged: usize,
    /// Functions that only the new side has.
    pub added: Vec<Unpaired>,
    /// Functions that only the old side has.
    pub missing: Vec<Unpaired>,
    /// The limits that were passed. The exit status is 1 if there are any.
    pub failures: Vec<String>,
    /// Reasons to doubt that like is compared with like.
    pub warnings: Vec<String>,
    #[serde(skip)]
    has_many_files: bool,
}

#[derive(Clone, Copy, Serialize, JsonSchema)]
pub struct Change {
    pub old: f64,
    pub new: f64,
    /// Null for a rise from zero.
    pub percent: Option<f64>,
}

#[derive(Serialize, JsonSchema)]
pub struct FunctionChange {
    pub name: String,
    pub file: String,
    #[serde(flatten)]
    pub change: Change,
    /// The change in how often each kind of cost runs, and in the frame's size.
    pub parts: std::collections::BTreeMap<&'static str, f64>,
}

#[derive(Serialize, JsonSchema)]
pub struct Unpaired {
    pub name: String,
    pub file: String,
    /// Its figure.
    pub value: f64,
}

/// How far a figure may rise.
#[derive(Clone, Copy)]
pub enum Limit {
    Percent(f64),
    Absolute(f64),
}

#[derive(Default)]
pub struct Limits {
    pub total: Option<Limit>,
    pub each: Option<Limit>,
    pub forbids_missing: bool,
}

impl FromStr for Limit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let amount =
            text.strip_suffix('%').unwrap_or(text).parse().ok().filter(|amount: &f64| (0.0..f64::MAX).contains(amount));
        let amount = amount.ok_or("expected a percentage such as 1.5%, or an amount such as 20")?;
        Ok(if text.ends_with('%') { Limit::Percent(amount) } else { Limit::Absolute(amount) })
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Limit::Percent(amount) => write!(out, "{amount}%"),
            Limit::Absolute(amount) => write!(out, "{amount}"),
        }
    }
}

impl Change {
    pub fn new(old: f64, new: f64) -> Self {
        Change { old, new, percent: percent_change(old, new).map(rounded) }
    }

    pub fn rise(&self) -> f64 {
        rounded(self.new - self.old)
    }

    fn exceeds(&self, limit: Limit) -> bool {
        match limit {
            Limit::Percent(most) => self.percent.is_none_or(|percent| percent > most),
            Limit::Absolute(most) => self.rise() > most,
        }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} -> {} ({})", number(self.old), number(self.new), percent(self.percent))
    }
}

fn parts() -> impl Iterator<Item = Metric> {
    Kind::ALL.map(Metric::Runs).into_iter().chain([Metric::Frame])
}

/// The pairs whose figure differs, the greatest rise first.
pub fn changed<'a>(
    pairs: impl Iterator<Item = (&'a FunctionStats, &'a FunctionStats)>,
    metric: Metric,
) -> Vec<FunctionChange> {
    let describe = |(old, new): (&FunctionStats, &FunctionStats)| FunctionChange {
        name: new.name.clone(),
        file: new.file.clone(),
        change: Change::new(metric.of(old), metric.of(new)),
        parts: parts().map(|part| (part.name(), rounded(part.of(new) - part.of(old)))).collect(),
    };
    let mut changed: Vec<_> = pairs.filter(|(old, new)| metric.of(old) != metric.of(new)).map(describe).collect();
    changed.sort_by(|a, b| {
        b.change.rise().total_cmp(&a.change.rise()).then_with(|| (&a.file, &a.name).cmp(&(&b.file, &b.name)))
    });
    changed
}

pub fn table<'a>(changes: impl Iterator<Item = &'a FunctionChange>, has_many_files: bool) -> String {
    let headings = ["old", "new", "change"].into_iter().chain(parts().map(Metric::name)).chain(["function"]);
    let mut grid = Grid::new(headings, 1);
    for FunctionChange { name, file, change, parts: moved } in changes {
        let cells = [number(change.old), number(change.new), percent(change.percent)].into_iter();
        grid.row(cells.chain(parts().map(|part| signed(moved[part.name()]))).chain([label(
            file,
            name,
            has_many_files,
        )]));
    }
    grid.render()
}

impl Comparison {
    /// Functions pair by name, and by file too unless each side is one file.
    pub fn new(old: &[FunctionStats], new: &[FunctionStats], metric: Metric, limits: &Limits) -> Self {
        let has_many_files = has_many_files(old) || has_many_files(new);
        let key = |function: &FunctionStats| (has_many_files.then(|| function.file.clone()), function.name.clone());
        let old_by_key: FxHashMap<_, _> = old.iter().map(|function| (key(function), function)).collect();
        let new_keys: FxHashSet<_> = new.iter().map(key).collect();
        let pairs: Vec<_> =
            new.iter().filter_map(|function| Some((*old_by_key.get(&key(function))?, function))).collect();
        let unpaired = |each: &FunctionStats| Unpaired {
            name: each.name.clone(),
            file: each.file.clone(),
            value: metric.of(each),
        };
        let changed = changed(pairs.iter().copied(), metric);
        let is_mixed = pairs.iter().any(|(old, new)| old.frame.laid_out != new.frame.laid_out);
        let warning = "only one side has its prologues, so the other's saves and frames are estimates; -passes chooses how far to go";
        let mut comparison = Comparison {
            version: SCHEMA_VERSION,
            metric: metric.name(),
            total: Change::new(
                metric.total(pairs.iter().map(|pair| pair.0)),
                metric.total(pairs.iter().map(|pair| pair.1)),
            ),
            unchanged: pairs.len() - changed.len(),
            changed,
            added: new.iter().filter(|each| !old_by_key.contains_key(&key(each))).map(unpaired).collect(),
            missing: old.iter().filter(|each| !new_keys.contains(&key(each))).map(unpaired).collect(),
            failures: Vec::new(),
            warnings: is_mixed.then(|| warning.into()).into_iter().collect(),
            has_many_files,
        };
        comparison.failures = comparison.judge(limits);
        comparison
    }

    fn judge(&self, limits: &Limits) -> Vec<String> {
        let mut failures = Vec::new();
        if let Some(limit) = limits.total.filter(|&limit| self.total.exceeds(limit)) {
            failures.push(format!("total {} {} is past the limit of {limit}", self.metric, self.total));
        }
        for each in &self.changed {
            if let Some(limit) = limits.each.filter(|&limit| each.change.exceeds(limit)) {
                let name = label(&each.file, &each.name, self.has_many_files);
                failures.push(format!("{} of {name} {} is past the limit of {limit}", self.metric, each.change));
            }
        }
        if limits.forbids_missing && !self.missing.is_empty() {
            failures.push(format!("the new side lacks {}", counted(self.missing.len(), "function")));
        }
        // A limit on nothing would pass whatever happened.
        if limits.total.or(limits.each).is_some() && self.changed.len() + self.unchanged == 0 {
            failures.push("the two sides have no function in common".into());
        }
        failures
    }

    pub fn text(&self, top: usize) -> String {
        let (worse, better) = self.changed.split_at(self.changed.partition_point(|each| each.change.rise() > 0.0));
        let mut out = String::new();
        for (title, changes) in [("Worse", worse.iter().collect::<Vec<_>>()), ("Better", better.iter().rev().collect())]
        {
            if !changes.is_empty() {
                let shown = if changes.len() > top { format!(", the first {top} shown") } else { String::new() };
                let rows = table(changes.iter().copied().take(top), self.has_many_files);
                _ = writeln!(out, "{title}: {}{shown}\n{rows}", counted(changes.len(), "function"));
            }
        }
        for (title, functions) in [("Added", &self.added), ("Missing", &self.missing)] {
            for each in functions {
                let name = label(&each.file, &each.name, self.has_many_files);
                _ = writeln!(out, "{title}: {name} ({} {})", self.metric, number(each.value));
            }
        }
        let counts = format!("{} worse, {} better, {} unchanged", worse.len(), better.len(), self.unchanged);
        _ = writeln!(
            out,
            "Total {}: {}; {counts}, {} added, {} missing",
            self.metric,
            self.total,
            self.added.len(),
            self.missing.len()
        );
        for warning in self.warnings.iter() {
            _ = writeln!(out, "Warning: {warning}");
        }
        for failure in self.failures.iter() {
            _ = writeln!(out, "FAILED: {failure}");
        }
        printable(&out)
    }
}
