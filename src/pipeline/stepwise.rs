//! Has llc stop after each of its machine passes in turn, and checks each result against the one before.

use super::compare::compare;
use super::input::Input;
use super::options::TargetChoice;
use super::{Checked, Verdict};
use crate::text::{Documents, FunctionText};
use crate::toolchain::passes::{PassRun, pipeline_of};
use crate::toolchain::{Program, ToolFailure};
use anyhow::{Context, Result, anyhow};
use rustc_hash::FxHashMap;
use std::path::Path;

/// The first point at which every target's code is whole.
const SELECTED: &str = "finalize-isel";

pub enum Judgement {
    /// The verdicts on the functions that the pass changed.
    Checked(Vec<Checked>),
    /// Why there are none. The next pass is then checked together with this one.
    Unjudged(String),
}

pub struct Step {
    pub pass: PassRun,
    pub judgement: Judgement,
}

impl Step {
    pub fn first_wrong(&self) -> Option<&Checked> {
        let Judgement::Checked(checked) = &self.judgement else { return None };
        checked.iter().find(|each| each.verdict == Verdict::Wrong)
    }
}

pub struct Stepper<'a> {
    program: &'a Program<'a>,
    functions: &'a [String],
    threads: usize,
    scratch: &'a Path,
    pub target: TargetChoice,
    /// The passes after instruction selection.
    pub passes: Vec<PassRun>,
    /// The last code that could be read.
    before: String,
}

impl<'a> Stepper<'a> {
    /// `functions` is empty for all.
    pub fn new(program: &'a Program<'a>, functions: &'a [String], threads: usize, scratch: &'a Path) -> Result<Self> {
        let before = program.mir_at(&format!("-stop-after={SELECTED}"), &scratch.join("selected.mir"))?;
        let target = TargetChoice::from_llc_flags(&program.flags);
        let input = Input::new(&before, &target).map_err(|problem| anyhow!(problem.message))?;
        for name in functions {
            input.number_of(name).map_err(|problem| {
                anyhow!("{}; {}", problem.message, problem.help.unwrap_or("it may have been inlined".into()))
            })?;
        }
        let mut passes = pipeline_of(program, &input.triple, scratch)?;
        let selection = passes.iter().position(|run| run.name == SELECTED).context("llc selects no instructions")?;
        passes.drain(..=selection);
        Ok(Stepper { program, functions, threads, scratch, target, passes, before })
    }

    /// Tells `report` of each pass in order. It ends at the first that is wrong, and returns the code before and after it.
    pub fn run(mut self, mut report: impl FnMut(Step)) -> Result<Option<[String; 2]>> {
        let mut pending = std::mem::take(&mut self.passes).into_iter().peekable();
        while pending.peek().is_some() {
            let batch: Vec<PassRun> = pending.by_ref().take(self.threads).collect();
            for (after, pass) in self.results(&batch).into_iter().zip(batch) {
                let (judgement, after) = match after {
                    Ok(after) => (self.judge(&after), after),
                    Err(error) if error.is::<ToolFailure>() => (Judgement::Unjudged(error.to_string()), String::new()),
                    Err(error) => return Err(error),
                };
                let step = Step { pass, judgement };
                let is_wrong = step.first_wrong().is_some();
                let is_readable = matches!(step.judgement, Judgement::Checked(_));
                report(step);
                if is_wrong {
                    return Ok(Some([self.before, after]));
                } else if is_readable {
                    self.before = after;
                }
            }
        }
        Ok(None)
    }

    /// Each run of llc starts from the IR, since resuming from text would lose state that the passes go by.
    fn results(&self, passes: &[PassRun]) -> Vec<Result<String>> {
        let result = |pass: &PassRun, lane: usize| {
            self.program.mir_at(&format!("-stop-after={}", pass.spelled()), &self.scratch.join(format!("{lane}.mir")))
        };
        std::thread::scope(|scope| {
            let workers: Vec<_> =
                passes.iter().zip(0..).map(|(pass, lane)| scope.spawn(move || result(pass, lane))).collect();
            workers
                .into_iter()
                .map(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        })
    }

    fn judge(&self, after: &str) -> Judgement {
        let old = bodies(&self.before);
        let new = bodies(after);
        let is_wanted = |name: &&String| self.functions.is_empty() || self.functions.contains(name);
        let changed: Vec<String> =
            old.keys().filter(is_wanted).filter(|name| old.get(*name) != new.get(*name)).cloned().collect();
        if new.is_empty() && !old.is_empty() {
            return Judgement::Unjudged("llc prints no MIR there".into());
        } else if changed.is_empty() {
            return Judgement::Checked(Vec::new());
        }
        match compare([&self.before, after], &self.target, &changed, self.threads) {
            Ok(checked) => Judgement::Checked(checked),
            Err((1, problems)) => Judgement::Unjudged(format!("its result cannot be read: {}", problems[0].message)),
            Err((_, problems)) => Judgement::Checked(
                changed.iter().map(|name| Checked::unreadable(name, (0, problems.clone()))).collect(),
            ),
        }
    }
}

/// The text of each function, by name.
fn bodies(file: &str) -> FxHashMap<String, &str> {
    let documents = Documents::split(file).map_or(Vec::new(), |documents| documents.functions);
    documents.into_iter().filter_map(|text| Some((FunctionText::name_of(file, text).ok()?, text))).collect()
}
