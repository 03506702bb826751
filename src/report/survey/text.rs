//! A survey in words.

use super::chain::Link;
use super::crowds::{Crowd, LiveValue};
use super::spills::SpilledValue;
use super::{FrameEntry, FunctionSurvey, Survey};
use crate::cost::Kind;
use crate::report::grid::{Grid, counted, number, printable};
use crate::report::stats::Figures;
use crate::report::waves::WaveStats;
use std::fmt::Write;

/// How many of the live values and of the frame's entries a report shows, unless it is to be full.
const MOST_ITEMS: usize = 24;

fn indented(grid: &Grid) -> String {
    grid.render().lines().map(|line| format!("  {line}\n")).collect()
}

fn runs(figures: &Figures, kinds: &[Kind]) -> Vec<String> {
    [figures.cost].into_iter().chain(kinds.iter().map(|&kind| figures.of(kind).runs)).map(number).collect()
}

fn called(variables: &[String], made_by: &Option<String>, otherwise: &str) -> String {
    if variables.is_empty() { made_by.as_deref().unwrap_or(otherwise).to_owned() } else { variables.join(" = ") }
}

fn and_more(shown: usize, all: usize) -> String {
    if all > shown { format!("  and {} more\n", all - shown) } else { String::new() }
}

impl SpilledValue {
    fn cells(&self) -> Vec<String> {
        let mut cells = runs(&self.figures, &[Kind::Spill, Kind::Reload, Kind::Folded]);
        let place = self.hottest.source.clone().unwrap_or_else(|| self.hottest.to_string());
        let in_loop = self.hottest_loop.as_ref().map_or(String::new(), |header| format!(", in loop {header}"));
        cells.extend([called(&self.variables, &self.made_by, "unnamed"), self.slot.clone(), place + &in_loop]);
        cells
    }
}

impl LiveValue {
    fn cells(&self) -> [String; 3] {
        [self.register.clone(), self.class.into(), called(&self.variables, &self.made_by, "")]
    }
}

impl Crowd {
    fn write(&self, out: &mut String, most: usize) {
        let Crowd { bank, demand, limit, excess, .. } = self;
        let place = self.site.source.clone().unwrap_or_else(|| self.site.to_string());
        _ = match self.is_call {
            true => write!(
                out,
                "Across the call at {place}, live values need {demand} {bank} registers, and it preserves {limit}"
            ),
            false => write!(out, "At {place}, live values need {demand} of {limit} {bank} registers"),
        };
        _ = match excess {
            0 => writeln!(out, "."),
            _ => writeln!(out, ": any allocator must keep {excess} in memory, or recompute them."),
        };
        if most > 0 {
            let mut grid = Grid::new(["live", "class", "value"], 3);
            for value in self.values.iter().take(most) {
                grid.row(value.cells());
            }
            *out += &(indented(&grid) + &and_more(most, self.values.len()));
        }
    }
}

impl FrameEntry {
    fn cells(&self) -> [String; 4] {
        let scale = if self.scalable { " x vscale" } else { "" };
        let names = self.register.iter().chain(&self.variables).cloned().collect::<Vec<_>>().join(", ");
        let holds = match self.purpose {
            "outgoing" => "the arguments of calls, byval ones too".into(),
            _ if names.is_empty() => self.slot.clone().unwrap_or_default(),
            _ => names,
        };
        let offset = self.offset.map_or(String::new(), |offset| format!("{offset}{scale}"));
        [offset, format!("{}{scale}", self.size), self.purpose.into(), holds]
    }
}

impl WaveStats {
    fn text(&self) -> String {
        let WaveStats { sgprs, vgprs, agprs, occupancy, most_waves, .. } = self;
        let now = format!("{sgprs} SGPRs, {vgprs} VGPRs, {agprs} AGPRs: {occupancy} of {most_waves} waves a SIMD.");
        match &self.next {
            _ if occupancy == most_waves => now,
            None => now + " The work-group size, shared memory or an attribute allows no more.",
            Some(next) => {
                let cuts = [(next.sgprs_over, "SGPRs"), (next.vectors_over, "vector registers")];
                let cuts =
                    cuts.iter().filter(|&&(over, _)| over > 0).map(|(over, file)| format!("{over} fewer {file}"));
                format!("{now} For {}, it needs {}.", occupancy + 1, cuts.collect::<Vec<_>>().join(" and "))
            }
        }
    }
}

impl FunctionSurvey {
    fn write(&self, out: &mut String, top: usize, most: usize) {
        let stats = &self.stats;
        _ = write!(out, "{} costs {} a call", stats.name, number(stats.figures.cost));
        _ = writeln!(out, "{}.", stats.rival_text());
        if let Some(waves) = &stats.waves {
            _ = writeln!(out, "{}", waves.text());
        }
        self.write_spills(out, top);
        self.write_loops(out, top);
        for (position, crowd) in self.crowds.iter().enumerate() {
            *out += if position == 0 { "\n" } else { "" };
            let bounds_waves = !crowd.is_call && stats.waves.as_ref().is_some_and(|waves| waves.next.is_some());
            let is_listed = crowd.excess > 0 && position == 0 || bounds_waves || most == usize::MAX;
            crowd.write(out, if is_listed { most } else { 0 });
        }
        self.write_frame(out, most);
    }

    fn write_spills(&self, out: &mut String, top: usize) {
        if self.spilled.is_empty() {
            return out.push_str("No value is in a spill slot.\n");
        }
        let mut grid = Grid::new(["cost", "spills", "reloads", "folded", "value", "slot", "hottest at"], 3);
        for value in self.spilled.iter().take(top) {
            grid.row(value.cells());
        }
        _ = writeln!(out, "\n{}:", counted(self.spilled.len(), "spilled value"));
        *out += &(indented(&grid) + &and_more(top, self.spilled.len()));
    }

    fn write_loops(&self, out: &mut String, top: usize) {
        let mut grid = Grid::new(["cost", "spills", "reloads", "folded", "copies", "runs", "calls", "loop", "at"], 2);
        for each in self.loops.iter().take(top) {
            let figures = runs(&each.figures, &[Kind::Spill, Kind::Reload, Kind::Folded, Kind::Copy]);
            let rest = [
                number(each.runs),
                each.calls.to_string(),
                each.header.clone(),
                each.source.clone().unwrap_or_default(),
            ];
            grid.row(figures.into_iter().chain(rest));
        }
        if !self.loops.is_empty() {
            _ = write!(out, "\nLoops:\n{}{}", indented(&grid), and_more(top, self.loops.len()));
        }
    }

    /// A long frame shows its largest entries.
    fn write_frame(&self, out: &mut String, most: usize) {
        let mut shown: Vec<usize> = (0..self.frame_entries.len()).collect();
        shown.sort_by_key(|&position| std::cmp::Reverse(self.frame_entries[position].size));
        shown.truncate(most);
        shown.sort_unstable();
        let mut grid = Grid::new(["offset", "bytes", "kind", "holds"], 2);
        for &position in &shown {
            grid.row(self.frame_entries[position].cells());
        }
        if !shown.is_empty() {
            let frame = &self.stats.frame;
            _ = writeln!(out, "\nThe frame has {} bytes: {}", frame.size, frame.contents());
            *out += &(indented(&grid) + &and_more(most, self.frame_entries.len()));
        }
    }
}

impl Link {
    fn cells(&self) -> [String; 3] {
        let unknown = format!("calls {} outside the input", counted(self.unknown_callees.len(), "function"));
        let marks = [
            (self.recursive, "recursive"),
            (self.grows, "grows at run time"),
            (!self.unknown_callees.is_empty(), &unknown),
        ];
        let marks: Vec<&str> = marks.into_iter().filter(|&(holds, _)| holds).map(|(_, mark)| mark).collect();
        [self.bytes.to_string(), self.function.clone(), marks.join("; ")]
    }
}

impl Survey {
    /// Tells of the costliest function, or if `is_full` of all. `top` bounds each ranking.
    pub fn text(&self, top: usize, is_full: bool) -> String {
        let mut out = String::new();
        let (told, others) =
            self.functions.split_at(if is_full { self.functions.len() } else { self.functions.len().min(1) });
        for (position, function) in told.iter().enumerate() {
            out += if position == 0 { "" } else { "\n" };
            function.write(&mut out, top, if is_full { usize::MAX } else { MOST_ITEMS });
        }
        let bytes = self.deepest_chain.iter().fold(0, |sum: u64, link| sum.saturating_add(link.bytes));
        if self.deepest_chain.len() > 1 || self.deepest_chain.iter().any(|link| link.recursive) {
            let mut grid = Grid::new(["bytes", "function", ""], 2);
            for link in &self.deepest_chain {
                grid.row(link.cells());
            }
            _ = write!(out, "\nThe deepest chain of calls takes {bytes} bytes:\n{}", indented(&grid));
        }
        if !others.is_empty() {
            let mut grid = Grid::new(["cost", "spilled", "frame", "function"], 1);
            for FunctionSurvey { stats, spilled, .. } in others.iter().take(top) {
                grid.row([
                    number(stats.figures.cost),
                    spilled.len().to_string(),
                    stats.frame.size.to_string(),
                    stats.name.clone(),
                ]);
            }
            _ = write!(out, "\nOthers, for --function:\n{}{}", indented(&grid), and_more(top, others.len()));
        }
        printable(&out)
    }
}
