//! `mirtool sweep`: the figures of several settings of the knobs, side by side.

use super::SCHEMA_VERSION;
use super::changes::{FunctionChange, changed, table};
use super::grid::{Grid, number, percent, percent_change, printable};
use super::stats::{Figures, FunctionStats, Metric, has_many_files, rounded};
use crate::cost::Kind;
use schemars::JsonSchema;
use serde::Serialize;
use std::collections::BTreeMap;
use std::fmt::Write;

/// What `mirtool sweep` reports.
#[derive(Serialize, JsonSchema)]
pub struct Sweep {
    /// The version of this schema.
    pub version: u32,
    /// The figure by which settings are ranked.
    pub metric: &'static str,
    /// How functions are combined for the ranking: `mean` or `total`.
    pub rank: &'static str,
    pub settings: Vec<Setting>,
    /// The position in `settings` of the one that the others are measured against: the defaults, unless they failed.
    pub baseline: usize,
    /// The position in `settings` of the best.
    pub best: usize,
    /// The position in `settings` of the one that `moved` describes: the best, or the next best if that is the baseline.
    pub contrast: Option<usize>,
    /// The functions that differ from the baseline, the largest change first.
    pub moved: Vec<FunctionChange>,
    #[serde(skip)]
    has_many_files: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Setting {
    /// The value of each knob that was given.
    pub knobs: BTreeMap<&'static str, String>,
    /// Whether every swept knob has its default.
    pub default: bool,
    /// Null if the passes refused some function under this setting.
    pub result: Option<SettingResult>,
    /// Why they did.
    pub error: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct SettingResult {
    /// The metric, summed over all functions.
    pub total: f64,
    /// The change in `total` from the baseline; null for a rise from zero.
    pub total_percent: Option<f64>,
    /// The geometric mean of the functions' changes from the baseline, with one added to each figure.
    pub mean_percent: f64,
    /// How many functions have a lower figure than at the baseline.
    pub better: usize,
    /// How many have a higher one.
    pub worse: usize,
    pub figures: Figures,
}

/// One setting, with the figures of the same functions in the same order as every other.
pub struct Trial {
    pub knobs: BTreeMap<&'static str, String>,
    pub is_default: bool,
    pub functions: Result<Vec<FunctionStats>, String>,
}

#[derive(Clone, Copy)]
pub enum Rank {
    Total,
    Mean,
}

impl SettingResult {
    fn new(baseline: &[FunctionStats], functions: &[FunctionStats], metric: Metric) -> Self {
        let pairs = || baseline.iter().zip(functions).map(|(old, new)| (metric.of(old), metric.of(new)));
        let logarithms: f64 = pairs().map(|(old, new)| new.ln_1p() - old.ln_1p()).sum();
        let total = metric.total(functions);
        SettingResult {
            total,
            total_percent: percent_change(metric.total(baseline), total).map(rounded),
            mean_percent: rounded(100.0 * (logarithms / functions.len().max(1) as f64).exp_m1()),
            better: pairs().filter(|(old, new)| new < old).count(),
            worse: pairs().filter(|(old, new)| new > old).count(),
            figures: Figures::sum(functions),
        }
    }
}

impl Setting {
    fn flags(&self) -> String {
        self.knobs.iter().map(|(name, value)| format!("-{name}={value}")).collect::<Vec<_>>().join(" ")
    }
}

impl Sweep {
    /// Absent if every trial failed.
    pub fn new(trials: &[Trial], metric: Metric, rank: Rank, top: usize) -> Option<Self> {
        let finished =
            || trials.iter().enumerate().filter_map(|(at, trial)| Some((at, &trial.functions.as_ref().ok()?[..])));
        let (baseline, old) = finished().min_by_key(|&(at, _)| !trials[at].is_default)?;
        let setting = |trial: &Trial| Setting {
            knobs: trial.knobs.clone(),
            default: trial.is_default,
            result: trial.functions.as_ref().ok().map(|functions| SettingResult::new(old, functions, metric)),
            error: trial.functions.as_ref().err().cloned(),
        };
        let settings: Vec<Setting> = trials.iter().map(setting).collect();
        let score = |at: usize| {
            let of = |result: &SettingResult| if let Rank::Mean = rank { result.mean_percent } else { result.total };
            settings[at].result.as_ref().map_or(f64::INFINITY, of)
        };
        let mut ranking: Vec<_> = finished().collect();
        ranking.sort_by(|&(a, _), &(b, _)| score(a).total_cmp(&score(b)).then((a != baseline).cmp(&(b != baseline))));
        let contrast = ranking.iter().find(|&&(at, _)| at != baseline);
        let mut moved = contrast.map_or(Vec::new(), |(_, new)| changed(old.iter().zip(*new), metric));
        moved.sort_by(|a, b| b.change.rise().abs().total_cmp(&a.change.rise().abs()));
        moved.truncate(top);
        Some(Sweep {
            version: SCHEMA_VERSION,
            metric: metric.name(),
            rank: if let Rank::Mean = rank { "mean" } else { "total" },
            best: ranking[0].0,
            contrast: contrast.map(|&(at, _)| at),
            has_many_files: has_many_files(old),
            settings,
            baseline,
            moved,
        })
    }

    fn notes(&self, at: usize) -> impl Iterator<Item = &str> {
        let notes = [(self.settings[at].default, "default"), (at == self.best, "best")];
        notes.into_iter().filter_map(|(applies, note)| applies.then_some(note))
    }

    fn headings<'a>(&'a self, figures: [&'a str; 5], note: &'a str) -> impl Iterator<Item = &'a str> {
        self.settings[0].knobs.keys().copied().chain(figures).chain(Kind::ALL.map(Kind::plural)).chain([note])
    }

    /// A row for each setting, with its figures as `cells` gives them.
    fn rows(&self, cells: impl Fn(&SettingResult) -> Vec<String>) -> impl Iterator<Item = Vec<String>> {
        self.settings.iter().enumerate().map(move |(at, setting)| {
            let figures = setting.result.as_ref().map_or(vec![String::new(); 5 + Kind::ALL.len()], &cells);
            let notes: Vec<&str> = self.notes(at).chain(setting.error.as_deref()).collect();
            setting.knobs.values().cloned().chain(figures).chain([notes.join(", ")]).collect()
        })
    }

    pub fn text(&self) -> String {
        let mut grid = Grid::new(self.headings([self.metric, "total", "mean", "better", "worse"], ""), 1);
        let cells = |result: &SettingResult| {
            let changes = [number(result.total), percent(result.total_percent), percent(Some(result.mean_percent))];
            changes
                .into_iter()
                .chain([result.better, result.worse].map(|count| count.to_string()))
                .chain(result.figures.cells())
                .collect()
        };
        for row in self.rows(cells) {
            grid.row(row);
        }
        let mut out =
            format!("{}\nBest by {} {}: {}\n", grid.render(), self.rank, self.metric, self.settings[self.best].flags());
        if let Some(contrast) = self.contrast
            && !self.moved.is_empty()
        {
            let [from, to] = [self.baseline, contrast].map(|at| self.settings[at].flags());
            _ = write!(out, "\nMoved most from {from} to {to}:\n{}", table(self.moved.iter(), self.has_many_files));
        }
        printable(&out)
    }

    pub fn csv(&self) -> csv::Result<String> {
        let mut bytes = Vec::new();
        let mut writer = csv::Writer::from_writer(&mut bytes);
        writer.write_record(self.headings(["total", "total_percent", "mean_percent", "better", "worse"], "note"))?;
        let cells = |result: &SettingResult| {
            let changes = [Some(result.total), result.total_percent, Some(result.mean_percent)];
            let counts = [result.better as f64, result.worse as f64]
                .into_iter()
                .chain(Kind::ALL.map(|kind| result.figures.of(kind).runs));
            changes
                .into_iter()
                .chain(counts.map(Some))
                .map(|value| value.map_or(String::new(), |value| value.to_string()))
                .collect()
        };
        for row in self.rows(cells) {
            writer.write_record(row)?;
        }
        drop(writer);
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}
