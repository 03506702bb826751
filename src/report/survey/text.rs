//! A survey in words.

use super::chain::Link;
use super::crowds::{Crowd, LiveValue};
use super::squeezes::Squeeze;
use super::values::ValueCost;
use super::{FrameEntry, FunctionSurvey, Survey};
use crate::cost::Kind;
use crate::report::bounds::verdict;
use crate::report::grid::{Grid, Paragraph, add_lines, counted, listed, number, printable, render};
use crate::report::history::Site;
use crate::report::stats::Figures;
use crate::report::waves::WaveStats;
use std::fmt::Write;

/// How many of the live values and of the frame's entries a report shows, unless it is to be full.
const MOST_ITEMS: usize = 24;
const MOST_HOLDERS: usize = 32;
const MOST_HOMES: usize = 5;
const MOST_BLOCKS: usize = 3;

fn indented(grid: &Grid) -> String {
    grid.render().lines().map(|line| format!("  {line}\n")).collect()
}

fn runs(figures: &Figures, kinds: &[Kind]) -> Vec<String> {
    [figures.cost].into_iter().chain(kinds.iter().map(|&kind| figures.of(kind).runs)).map(number).collect()
}

/// In the source, if that is known.
fn place(site: &Site) -> String {
    site.source.clone().unwrap_or_else(|| site.to_string())
}

fn and_more(shown: usize, all: usize) -> String {
    if all > shown { format!("  and {} more\n", all - shown) } else { String::new() }
}

impl Squeeze {
    fn lines(&self, most: usize) -> Vec<String> {
        let which = if self.is_call { "the registers that the call preserves" } else { "its registers" };
        let mut lines = vec![format!("at {}, {which} hold:", place(&self.site))];
        lines.extend(self.holders.iter().take(most).map(|holder| format!("  {}: {}", holder.register, holder.value)));
        lines.extend((self.holders.len() > most).then(|| format!("  and {} more", self.holders.len() - most)));
        if !self.free.is_empty() {
            lines.push(format!("  {}: nothing there", listed(self.free.iter().cloned(), most, ", ")));
        } else if self.holders.is_empty() {
            lines = vec![format!("at {}, the call preserves none of its registers", place(&self.site))];
        }
        lines
    }
}

impl ValueCost {
    fn cells(&self, kinds: &[Kind]) -> Vec<String> {
        let mut cells = runs(&self.figures, kinds);
        let in_loop = self.hottest_loop.as_ref().map_or(String::new(), |header| format!(", in loop {header}"));
        let home = self.slot.clone().or(self.homes.first().map(|home| home.place.clone())).unwrap_or_default();
        cells.extend([self.title(), home, self.hottest.as_ref().map(place).unwrap_or_default() + &in_loop]);
        cells
    }

    pub fn heading(&self) -> String {
        let fate = match (&self.slot, &self.homes[..]) {
            (Some(slot), _) if self.is_spilled() => format!("is spilled to {slot}"),
            (Some(slot), _) => format!("is kept in {slot}"),
            _ if self.is_spilled() => "is spilled to a lane of a vector register".into(),
            (_, [only]) => format!("stays in {}", only.place),
            _ => "stays in registers".into(),
        };
        match (&self.register, self.name.text()) {
            (Some(register), Some(name)) => format!("{name} ({register}) {fate}"),
            _ => format!("{} {fate}", self.title()),
        }
    }

    pub fn lines(&self, is_full: bool) -> Paragraph {
        let limit = |most| if is_full { usize::MAX } else { most };
        let mut lines = Paragraph::new();
        let homes = self.homes.iter().take(limit(MOST_HOMES));
        let mut homes: Vec<String> = homes
            .map(|home| format!("in {}: {}", home.place, listed(home.blocks.iter().cloned(), limit(MOST_BLOCKS), ", ")))
            .collect();
        homes.extend((self.homes.len() > homes.len()).then(|| format!("in {} more", self.homes.len() - homes.len())));
        add_lines(&mut lines, "lives", homes);
        add_lines(&mut lines, "in memory", self.squeeze.iter().flat_map(|squeeze| squeeze.lines(limit(MOST_HOLDERS))));
        if let Some(hottest) = &self.hottest {
            add_lines(&mut lines, "costs", [self.figures.cost_text()]);
            add_lines(&mut lines, "hottest", [format!("in {hottest}"), hottest.text.clone()]);
        }
        lines
    }
}

impl LiveValue {
    fn cells(&self) -> [String; 4] {
        [self.width.to_string(), self.register.clone(), self.class.into(), self.name.text().unwrap_or_default()]
    }
}

impl Crowd {
    fn write(&self, out: &mut String, most: usize) {
        let Crowd { bank, demand, limit, excess, .. } = self;
        let place = place(&self.site);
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
            let mut grid = Grid::new(["takes", "live", "class", "value"], 3);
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
        let offset = self.offset.map_or(String::new(), |offset| format!("{offset}{scale}"));
        [offset, format!("{}{scale}", self.size), self.purpose.into(), self.holds.clone()]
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
    fn write_heading(&self, out: &mut String) {
        let stats = &self.stats;
        _ = write!(out, "{} costs {} a call", stats.name, number(stats.figures.cost));
        _ = writeln!(out, "{}.", stats.rival_text());
        if let Some(bound) = self.bound {
            _ = writeln!(out, "{}", verdict(&stats.figures, bound));
        }
        if let Some(waves) = &stats.waves {
            _ = writeln!(out, "{}", waves.text());
            if !stats.calls.is_empty() {
                *out += "That includes its callees. One outside the input counts as the most that any function in it uses.\n";
            }
        }
        if let Some(reason) = &self.unmatched {
            _ = writeln!(out, "Its values are not matched with those from before allocation, since {reason}.");
        }
    }

    fn write(&self, out: &mut String, top: usize, most: usize) {
        let stats = &self.stats;
        self.write_heading(out);
        self.write_spills(out, top, most == usize::MAX);
        self.write_copies(out, top);
        self.write_saves(out, top);
        self.write_loops(out, top);
        for (position, crowd) in self.crowds.iter().enumerate() {
            *out += if position == 0 { "\n" } else { "" };
            let bounds_waves = !crowd.is_call && stats.waves.as_ref().is_some_and(|waves| waves.next.is_some());
            let is_listed = crowd.excess > 0 && position == 0 || bounds_waves || most == usize::MAX;
            crowd.write(out, if is_listed { most } else { 0 });
        }
        self.write_frame(out, most);
    }

    /// The costliest has its story told, and with `is_full` each that is listed.
    fn write_spills(&self, out: &mut String, top: usize, is_full: bool) {
        if self.spilled.is_empty() {
            return out.push_str("No value is spilled.\n");
        }
        let mut grid = Grid::new(["cost", "spills", "reloads", "folded", "value", "slot", "hottest at"], 3);
        for value in self.spilled.iter().take(top) {
            grid.row(value.cells(&[Kind::Spill, Kind::Reload, Kind::Folded]));
        }
        _ = writeln!(out, "\n{}:", counted(self.spilled.len(), "spilled value"));
        *out += &(indented(&grid) + &and_more(top, self.spilled.len()));
        for value in self.spilled.iter().take(if is_full { top } else { 1 }) {
            out.push('\n');
            render(out, &value.heading(), value.lines(is_full));
        }
    }

    fn write_copies(&self, out: &mut String, top: usize) {
        let copied: Vec<&ValueCost> = self.unspilled.iter().filter(|value| value.figures.copies.count > 0).collect();
        let mut grid = Grid::new(["cost", "copies", "value", "mostly in", "hottest at"], 3);
        for value in copied.iter().take(top) {
            grid.row(value.cells(&[Kind::Copy]));
        }
        if !copied.is_empty() {
            _ = write!(out, "\nCopied between registers:\n{}{}", indented(&grid), and_more(top, copied.len()));
        }
    }

    fn write_saves(&self, out: &mut String, top: usize) {
        let mut grid = Grid::new(["cost", "register", "at", "for"], 3);
        for save in self.saved_registers.iter().take(top) {
            let values =
                if save.values.is_empty() { "(no value)".into() } else { listed(save.values.iter().cloned(), 2, "; ") };
            grid.row([number(save.cost), save.register.clone(), place(&save.site), values]);
        }
        if !self.saved_registers.is_empty() {
            _ = write!(
                out,
                "\nSaved for the caller:\n{}{}",
                indented(&grid),
                and_more(top, self.saved_registers.len())
            );
        }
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
    /// The stories of the values that a filter has left, at most `top` a function.
    pub fn stories(&self, top: usize, is_full: bool) -> String {
        let mut out = String::new();
        for function in &self.functions {
            out += if out.is_empty() { "" } else { "\n" };
            function.write_heading(&mut out);
            for value in function.spilled.iter().chain(&function.unspilled).take(top) {
                out.push('\n');
                render(&mut out, &value.heading(), value.lines(is_full));
            }
            out += &and_more(top, function.spilled.len() + function.unspilled.len());
        }
        printable(&out)
    }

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
