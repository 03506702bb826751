//! Explanations in words.

use super::Explanation;
use super::instruction::InstructionStory;
use super::obstacles::{details, summary, weight_text};
use super::story::{Action, Peak, Story, StoryStep};
use crate::cost::Kind;
use crate::report::bounds::verdict;
use crate::report::grid::{Grid, Paragraph, add_lines, counted, listed, number, printable, render};
use indexmap::IndexMap;
use std::fmt::Write;

/// How long lists may be in a story that is not told in full.
const MOST_REGISTERS: usize = 32;
const MOST_NAMES: usize = 6;
const MOST_TUPLES: usize = 3;
const MOST_BLOCKS: usize = 3;

impl Peak {
    fn text(&self) -> String {
        let place = self.site.as_ref().map_or(String::new(), |site| format!(", in {site}"));
        format!("peaks at {} of {} {} registers{place}", self.demand, self.limit, self.bank)
    }
}

impl InstructionStory {
    fn lines(&self) -> Paragraph {
        self.steps.iter().map(|step| (step.pass, step.text.clone())).collect()
    }
}

impl Action {
    fn text(&self, most: usize) -> String {
        match self {
            Action::Takes { register } => format!("takes {register}"),
            Action::Moves { register } => format!("moves to {register}"),
            Action::Evicted { by, by_weight, .. } => format!("is evicted by {by} ({})", weight_text(*by_weight)),
            Action::Blocked { registers } => format!("tries {}", counted(registers.len(), "register")),
            Action::Waits => "waits for the others".into(),
            Action::Split { how, into } if into.is_empty() => {
                format!("is split {how}, and recomputed where it is needed")
            }
            Action::Split { how, into } => format!("is split {how} into {}", listed(into.iter().cloned(), most, ", ")),
            Action::Spilled => "is spilled".into(),
            Action::Limit { limit } => format!("reaches {limit}"),
        }
    }
}

/// The life of one piece. `most` limits the registers that are named for each cause; with zero they are counted.
fn piece_lines(steps: &[&StoryStep], most: usize, is_full: bool) -> Vec<String> {
    let mut lines = Vec::new();
    let mut line = format!("{} (weight {})", steps[0].piece, weight_text(steps[0].weight));
    let mut separator = " ";
    for (position, step) in steps.iter().enumerate() {
        let is_wait = |at: usize| steps.get(at).is_some_and(|step| matches!(step.action, Action::Waits));
        if !is_full && (is_wait(position) || is_wait(position + 1)) {
            continue;
        }
        line += std::mem::replace(&mut separator, "; ");
        match &step.action {
            Action::Blocked { registers } if most == 0 => {
                _ = write!(line, "tries its registers ({})", summary(registers))
            }
            Action::Blocked { registers } => {
                lines.push(std::mem::replace(&mut line, step.piece.clone()) + &step.action.text(0) + ":");
                // The names of tuples are long, and neighbours have the same holders.
                let has_tuples = registers.first().is_some_and(|blocker| blocker.register.len() > 10);
                lines.extend(
                    details(registers, if has_tuples && !is_full { MOST_TUPLES } else { most })
                        .map(|detail| format!("  {detail}")),
                );
                separator = " ";
            }
            action => line += &action.text(if is_full { usize::MAX } else { MOST_NAMES }),
        }
    }
    lines.push(line);
    lines
}

impl Story {
    /// Its register, and what that is in the source.
    pub fn title(&self) -> String {
        let name = self.variables.first().or(self.made_by.as_ref());
        name.map_or(self.register.clone(), |name| format!("{} {name}", self.register))
    }

    pub fn heading(&self) -> String {
        let fate = match (&self.slot, &self.pieces[..]) {
            _ if self.steps.is_empty() => "never reaches the allocator".into(),
            (Some(slot), _) => match self.printed_slot.as_ref().filter(|&printed| printed != slot) {
                Some(printed) => format!("is spilled to {slot}, which the output calls {printed}"),
                None => format!("is spilled to {slot}"),
            },
            _ if self.spilled => "is recomputed where it is needed".into(),
            (_, [only]) => format!("stays in {}", only.register),
            _ => "stays in registers".into(),
        };
        format!("{} ({}) in {} {fate}", self.register, self.class, self.function)
    }

    /// Why the costliest piece left the registers.
    fn reason(&self) -> String {
        let main = || self.steps.iter().filter(|step| step.main);
        let blocked = main()
            .rev()
            .find_map(|step| if let Action::Blocked { registers } = &step.action { Some(registers) } else { None });
        blocked.map_or(String::new(), |registers| summary(registers))
    }

    /// Without `is_full`, it follows only the pieces that lead to the costliest spill.
    pub fn lines(&self, is_full: bool) -> Paragraph {
        let mut lines = Paragraph::new();
        let limit = |most| if is_full { usize::MAX } else { most };
        if let Some(definition) = &self.definition {
            add_lines(&mut lines, "defined", [definition.site.to_string(), definition.site.text.clone()]);
            lines.extend(
                definition
                    .lines()
                    .into_iter()
                    .filter(|&(pass, _)| is_full || self.steps.is_empty() || definition.sunk && pass == "sink"),
            );
        }
        for (label, names) in [("variable", &self.variables), ("joins", &self.joined)] {
            add_lines(
                &mut lines,
                label,
                (!names.is_empty()).then(|| listed(names.iter().cloned(), limit(MOST_NAMES), ", ")),
            );
        }
        add_lines(&mut lines, "value", self.made_by.clone());
        add_lines(&mut lines, "pressure", self.peak.as_ref().map(Peak::text));
        add_lines(&mut lines, "steps", self.step_lines(is_full));
        add_lines(&mut lines, "ends", self.endings(is_full));
        if let Some(hottest) = &self.hottest {
            add_lines(&mut lines, "costs", [self.figures.cost_text()]);
            add_lines(
                &mut lines,
                "hottest",
                [format!("runs {} times, in {}", number(hottest.runs), hottest.site), hottest.site.text.clone()],
            );
        }
        lines
    }

    fn step_lines(&self, is_full: bool) -> Vec<String> {
        let mut by_piece = IndexMap::<&str, Vec<&StoryStep>>::new();
        for step in self.steps.iter().filter(|step| is_full || step.main) {
            by_piece.entry(&step.piece).or_default().push(step);
        }
        let most = |position| {
            if is_full {
                usize::MAX
            } else if position == 0 {
                MOST_REGISTERS
            } else {
                0
            }
        };
        by_piece
            .values()
            .enumerate()
            .flat_map(|(position, steps)| piece_lines(steps, most(position), is_full))
            .collect()
    }

    fn endings(&self, is_full: bool) -> Vec<String> {
        let limit = |most| if is_full { usize::MAX } else { most };
        let (short, long): (Vec<_>, Vec<_>) = self.pieces.iter().partition(|piece| piece.short && !is_full);
        let mut lines: Vec<String> = long
            .iter()
            .take(limit(MOST_NAMES))
            .map(|piece| {
                format!(
                    "{} in {}: {}",
                    piece.name,
                    piece.register,
                    listed(piece.blocks.iter().cloned(), limit(MOST_BLOCKS), ", ")
                )
            })
            .collect();
        let hidden = long.len() - lines.len();
        lines.extend((hidden > 0).then(|| format!("{} in registers", counted(hidden, "more piece"))));
        lines.extend(
            (!short.is_empty())
                .then(|| format!("{} in registers, at single instructions", counted(short.len(), "short piece"))),
        );
        let spilled: Vec<String> = self
            .steps
            .iter()
            .filter(|step| matches!(step.action, Action::Spilled))
            .map(|step| step.piece.clone())
            .collect();
        let home = self.slot.as_ref().map_or("recomputed".into(), |slot| format!("in {slot}"));
        lines.extend(
            (!spilled.is_empty()).then(|| format!("{} {home}", listed(spilled.into_iter(), limit(MOST_NAMES), ", "))),
        );
        lines
    }
}

impl Explanation {
    pub fn text(&self, is_full: bool) -> String {
        let mut out = String::new();
        if let Some(instruction) = &self.instruction {
            let mut lines = vec![("in", instruction.site.to_string())];
            lines.extend(instruction.lines());
            lines.extend(instruction.steps.is_empty().then(|| ("", "no pass moves or removes it".into())));
            render(&mut out, &instruction.site.text, lines);
        } else if self.is_ranking {
            self.write_ranking(&mut out);
        }
        for story in self.values.iter().take(if self.is_ranking && !is_full { 1 } else { usize::MAX }) {
            out += if out.is_empty() { "" } else { "\n" };
            render(&mut out, &story.heading(), story.lines(is_full));
        }
        printable(&out)
    }

    fn write_ranking(&self, out: &mut String) {
        out.push_str("The allocation is mirtool's.\n");
        if let Some(function) = &self.function {
            let mut lines = vec![("costs", function.figures.cost_text())];
            lines.extend(self.bound.map(|bound| ("", verdict(&function.figures, bound))));
            lines.extend(
                function.other_allocator_cost.map(|cost| ("", format!("{} as llc allocates it", number(cost)))),
            );
            add_lines(
                &mut lines,
                "frame",
                (function.frame.size > 0)
                    .then(|| format!("{} bytes: {}", function.frame.size, function.frame.contents())),
            );
            add_lines(&mut lines, "pressure", self.pressure.iter().map(Peak::text));
            render(out, &function.name, lines);
            out.push('\n');
        }
        if self.values.is_empty() && self.function.as_ref().is_some_and(|function| function.figures.spills.count > 0) {
            return out.push_str("These passes spill no value: the spills were in their input.\n");
        } else if self.values.is_empty() {
            return out.push_str("No value is spilled.\n");
        }
        let mut grid =
            Grid::new(["cost", "spills", "reloads", "folded", "remats", "value", "function", "its registers were"], 3);
        for story in &self.values {
            let runs = [Kind::Spill, Kind::Reload, Kind::Folded, Kind::Remat].map(|kind| story.figures.of(kind).runs);
            let figures = [story.figures.cost].into_iter().chain(runs).map(number);
            grid.row(figures.chain([story.title(), story.function.clone(), story.reason()]));
        }
        _ = write!(
            out,
            "The costliest {} of {}:\n{}",
            self.values.len(),
            counted(self.spilled, "spilled value"),
            grid.render()
        );
    }
}
