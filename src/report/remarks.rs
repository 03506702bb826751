//! Optimisation remarks, under llc's names and in its two forms: a line on standard error, and YAML.

use super::history::{History, Stage};
use crate::analysis::{Cycle, Flow};
use crate::context::decisions::{Decision, Step, Verdict};
use crate::cost::{Classifier, Kind, Tally};
use crate::ir::Position;
use crate::machine::Property;
use crate::mir::{Function, Inst, RegFlags};
use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;
use std::fmt::{self, Write};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RemarkKind {
    Passed,
    Missed,
    Analysis,
}

pub struct Remark {
    pub kind: RemarkKind,
    pub pass: &'static str,
    name: &'static str,
    function: String,
    position: Option<Position>,
    /// The message is their values, run together.
    arguments: Vec<(&'static str, String)>,
}

/// The key of an argument that is only wording.
const WORDS: &str = "String";

/// The keys of a count and of its cost, and the words after each.
const TRAFFIC: [[&str; 4]; 5] = [
    ["NumSpills", "TotalSpillsCost", " spills ", " total spills cost "],
    ["NumFoldedSpills", "TotalFoldedSpillsCost", " folded spills ", " total folded spills cost "],
    ["NumReloads", "TotalReloadsCost", " reloads ", " total reloads cost "],
    ["NumFoldedReloads", "TotalFoldedReloadsCost", " folded reloads ", " total folded reloads cost "],
    ["NumVRCopies", "TotalCopiesCost", " virtual registers copies ", " total copies cost "],
];
type Traffic = [Tally; TRAFFIC.len()];

/// As C's `%e` has it.
fn scientific(value: f64) -> String {
    let text = format!("{value:.6e}");
    let (digits, exponent) = text.split_once('e').unwrap_or((&text, "0"));
    format!("{digits}e{:+03}", exponent.parse::<i32>().unwrap_or(0))
}

fn yaml_scalar(text: &str) -> String {
    let is_word = |letter: char| letter.is_ascii_alphanumeric() || " _-.".contains(letter);
    let is_special = ["null", "true", "false", "yes", "no", "on", "off", "y", "n"]
        .iter()
        .any(|word| text.eq_ignore_ascii_case(word));
    if text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && text.chars().all(is_word)
        && !text.ends_with(' ')
        && !is_special
    {
        text.into()
    } else if text.contains(char::is_control) {
        serde_json::Value::from(text).to_string()
    } else {
        format!("'{}'", text.replace('\'', "''"))
    }
}

impl Remark {
    pub fn yaml(&self) -> String {
        let field = |key: &str, value: &str| format!("{:16} {value}\n", format!("{key}:"));
        let mut out = format!("--- !{:?}\n{}{}", self.kind, field("Pass", self.pass), field("Name", self.name));
        if let Some(Position { file, line, column, .. }) = &self.position {
            out += &field("DebugLoc", &format!("{{ File: {}, Line: {line}, Column: {column} }}", yaml_scalar(file)));
        }
        _ = writeln!(out, "{}Args:", field("Function", &yaml_scalar(&self.function)));
        for (key, value) in self.arguments.iter() {
            _ = write!(out, "  - {}", field(key, &yaml_scalar(value)));
        }
        out + "...\n"
    }
}

impl fmt::Display for Remark {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let position = self.position.as_ref().map_or("<unknown>:0:0".into(), Position::to_string);
        let message: String = self.arguments.iter().map(|(_, value)| value.as_str()).collect();
        writeln!(out, "{}", super::grid::printable(&format!("remark: {position}: {message}")))
    }
}

struct Remarker<'h> {
    history: &'h History<'h>,
    /// Of the function, and of its body.
    declaration: Option<Position>,
    start: Option<Position>,
    remarks: Vec<Remark>,
}

/// `start` is where the function is declared in its source, and where its body starts.
pub fn of(history: &History, start: Option<[Position; 2]>) -> Vec<Remark> {
    let (declaration, start) = start.map(<(_, _)>::from).unzip();
    let mut remarker = Remarker { history, declaration, start, remarks: Vec::new() };
    for (before, stage) in history.stages.iter().zip(&history.stages[1..]) {
        match stage.pass {
            "sink" => remarker.sinking(&before.function, stage),
            "greedy" => {
                remarker.limits(stage);
                remarker.traffic(&stage.function);
            }
            "shrink-wrap" => remarker.save_points(&stage.function),
            "pei" => remarker.stack_size(&stage.function),
            _ => {}
        }
    }
    remarker.remarks
}

impl Remarker<'_> {
    fn add(
        &mut self,
        kind: RemarkKind,
        [pass, name]: [&'static str; 2],
        position: Option<Position>,
        arguments: Vec<(&'static str, String)>,
    ) {
        self.remarks.push(Remark {
            kind,
            pass,
            name,
            function: self.history.input().name.clone(),
            position,
            arguments,
        });
    }

    /// Every move, and the last reason for staying of each instruction that could have moved.
    fn sinking(&mut self, before: &Function, stage: &Stage) {
        let history = self.history;
        let function = &stage.function;
        let mut seen = FxHashSet::default();
        let first = self.remarks.len();
        for decision in stage.decisions.iter().rev() {
            let Decision::Sink { inst, from, verdict } = *decision else { continue };
            let is_last = seen.insert(inst);
            let (kind, name) = match verdict {
                Verdict::Stays(_) | Verdict::AwaitsSplit(_)
                    if !is_last || function.has_effects(inst) || function.instr(inst).is_phi() =>
                {
                    continue;
                }
                Verdict::Stays(_) | Verdict::AwaitsSplit(_) => (RemarkKind::Missed, "NotSunk"),
                Verdict::Sinks(_) | Verdict::Repeats(_) => (RemarkKind::Passed, "Sunk"),
                Verdict::Folds(_) | Verdict::Vanishes => (RemarkKind::Passed, "Folded"),
            };
            let arguments = vec![
                ("Inst", history.names.instr(function, history.backend, function.instr(inst), false)),
                (WORDS, " in ".into()),
                ("Block", history.block(from)),
                (WORDS, format!(" {}", verdict.describe(|block| history.block(block)))),
            ];
            // A sunk instruction may have lost its location.
            let located = if (inst.as_u32() as usize) < before.inst_count() { before } else { function };
            self.add(kind, ["machine-sink", name], history.position(located, inst), arguments);
        }
        self.remarks[first..].reverse();
    }

    fn limits(&mut self, stage: &Stage) {
        let mut seen = FxHashSet::default();
        for decision in &stage.decisions {
            if let Decision::Range(event) = decision
                && let Step::HitLimit(limit) = event.step
                && seen.insert((event.original, limit))
            {
                let arguments = vec![
                    (WORDS, "the search for ".into()),
                    ("Register", self.history.names.reg(event.original)),
                    (WORDS, " stopped at ".into()),
                    ("Limit", limit.into()),
                ];
                self.add(RemarkKind::Missed, ["regalloc", "BudgetExceeded"], self.start.clone(), arguments);
            }
        }
    }

    /// The spills, reloads and copies of each loop, inner ones first, and of the whole.
    fn traffic(&mut self, function: &Function) {
        let flow = Flow::new(function);
        let classifier = Classifier::new(function, self.history.backend);
        let mut whole = Traffic::default();
        let mut by_cycle = SecondaryMap::<Cycle, Traffic>::new();
        for (inst, row) in
            function.all_insts().filter_map(|inst| Some((inst, traffic_row(function, &classifier, inst)?)))
        {
            let block = function.block_of(inst);
            whole[row] += Tally::of(1, flow.frequency[block]);
            if let Some(cycle) = flow.cycles.of(block) {
                by_cycle[cycle][row] += Tally::of(1, flow.frequency[block]);
            }
        }
        let positions: Vec<_> = flow.cycles.all().map(|cycle| self.loop_position(function, &flow, cycle)).collect();
        for (cycle, position) in flow.cycles.all().zip(positions) {
            let traffic = by_cycle[cycle];
            if let Some(parent) = flow.cycles.parent(cycle) {
                for (sum, tally) in by_cycle[parent].iter_mut().zip(traffic) {
                    *sum += tally;
                }
            }
            self.add_traffic("LoopSpillReloadCopies", position, traffic, "generated in loop");
        }
        self.add_traffic("SpillReloadCopies", self.declaration.clone(), whole, "generated in function");
    }

    /// That of the branch into the loop, or else the first in its header.
    fn loop_position(&self, function: &Function, flow: &Flow, cycle: Cycle) -> Option<Position> {
        let header = flow.cycles.header(cycle);
        let ways_in = function.predecessors(header).iter().filter(|&&pred| !flow.cycles.contains(cycle, pred));
        let code = ways_in.flat_map(|&pred| function.terminators(pred)).chain(function.insts(header));
        code.filter(|&inst| !function.instr(inst).is_debug()).find_map(|inst| self.history.position(function, inst))
    }

    fn add_traffic(&mut self, name: &'static str, position: Option<Position>, traffic: Traffic, ending: &str) {
        let mut arguments = Vec::new();
        for ([count, cost, counted, costed], tally) in
            TRAFFIC.into_iter().zip(traffic).filter(|(_, tally)| tally.count > 0)
        {
            arguments.extend([
                (count, tally.count.to_string()),
                (WORDS, counted.into()),
                (cost, scientific(tally.runs)),
                (WORDS, costed.into()),
            ]);
        }
        if !arguments.is_empty() {
            arguments.push((WORDS, ending.into()));
            self.add(RemarkKind::Missed, ["regalloc", name], position, arguments);
        }
    }

    fn save_points(&mut self, function: &Function) {
        for &(block, _) in function.frame.save_points.iter().filter(|&&(block, _)| block != function.entry()) {
            let arguments = vec![(WORDS, "registers are saved in ".into()), ("Block", self.history.block(block))];
            self.add(RemarkKind::Passed, ["shrink-wrap", "ShrinkWrapped"], self.start.clone(), arguments);
        }
    }

    fn stack_size(&mut self, function: &Function) {
        let arguments = vec![
            ("NumStackBytes", function.frame.stack_size.to_string()),
            (WORDS, " stack bytes in function '".into()),
            ("Function", function.name.clone()),
            (WORDS, "'".into()),
        ];
        self.add(RemarkKind::Analysis, ["prologepilog", "StackSize"], self.start.clone(), arguments);
    }
}

/// The row of [`TRAFFIC`] that counts `inst`.
fn traffic_row(function: &Function, classifier: &Classifier, inst: Inst) -> Option<usize> {
    let was_virtual = || function.instr(inst).regs().any(|operand| operand.flags.contains(RegFlags::RENAMABLE));
    match classifier.kind(inst)? {
        Kind::Spill => Some(0),
        Kind::Folded if !function.is(inst, Property::MayLoad) => Some(1),
        Kind::Reload => Some(2),
        Kind::Folded => Some(3),
        Kind::Copy | Kind::Remat => (function.instr(inst).as_copy().is_some() && was_virtual()).then_some(4),
        Kind::Save => None,
    }
}
