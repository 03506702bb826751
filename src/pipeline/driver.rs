//! The loop that takes one function through the passes: it admits, runs, times, dumps and checks each.

use super::Options;
use super::input::{Input, Loaded};
use super::table::{Action, Form, PEI, Pass, Run};
use crate::check::prove::{Doubt, Finding, prove};
use crate::check::verify::{Depth, find_nonsense, verify};
use crate::ir::Source;
use crate::mir::{Function, FunctionFlags, InstrRef, Problem};
use crate::pass::{Context, Log, reserve_debug_numbers};
use crate::report::history::{History, Origin, Stage};
use crate::report::remarks::{self, Remark};
use crate::target::{Backend, Target};
use crate::text::{WrittenNumbers, write_function, write_instr};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

pub enum Failure {
    Input(Vec<Problem>),
    /// mirtool's own fault, in the named step.
    Internal(&'static str, Vec<Problem>),
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Failure::Input(vec![problem])
    }
}

/// What was said and timed about one function.
#[derive(Default)]
pub struct Outcome {
    pub name: String,
    pub source: Option<u32>,
    pub log: Log,
    /// Warnings of which one a file is enough.
    pub losses: Vec<Problem>,
    pub remarks: Vec<Remark>,
    pub times: Vec<(&'static str, Duration)>,
}

pub type Visited<T> = (Outcome, Result<T, Failure>);

/// Runs the passes of `options` on one function, and prints it.
pub fn process(input: &Input, number: usize, options: &Options) -> Visited<String> {
    visit(
        input,
        || input.load(number),
        |job, mut function| {
            if options.makes_remarks && function.block_count() > 0 {
                let history = job.record(&mut function, options)?;
                job.outcome.remarks = remarks::of(&history, job.ir.and_then(Source::start));
            } else {
                job.run(&mut function, options)?;
            }
            job.hand_over(&mut function, options);
            Ok(job.driver(options).timed("print", |driver| {
                let mut text = String::with_capacity(input.documents.functions[number].len());
                write_function(&mut text, &function, driver.target, options.style);
                text
            }))
        },
    )
}

/// Loads a function and hands it to `work`. A panic in either becomes an internal failure.
pub fn visit<'a, T>(
    input: &Input<'a>,
    load: impl FnOnce() -> Result<Loaded<'a>, Problem>,
    work: impl FnOnce(&mut Job, Function) -> Result<T, Failure>,
) -> Visited<T> {
    let (mut outcome, mut step, start) = (Outcome::default(), "read", Instant::now());
    let result = catch_unwind(AssertUnwindSafe(|| {
        let Loaded { function, target, definition, numbers } = load()?;
        (outcome.name, outcome.source) = (function.name.clone(), function.source);
        outcome.times.push(("read", start.elapsed()));
        let ir = input.module.as_ref().zip(definition.as_ref());
        let ir = ir.as_ref().map(|ir| ir as &dyn Source);
        work(&mut Job { input, target: &*target, ir, numbers, outcome: &mut outcome, step: &mut step }, function)
    }));
    let result = result.unwrap_or_else(|payload| {
        let message = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
        Err(Failure::Internal(step, vec![Problem::new(message.unwrap_or("panic")).at(outcome.source)]))
    });
    (outcome, result)
}

/// The surroundings of a function that has been read.
pub struct Job<'a> {
    input: &'a Input<'a>,
    pub target: &'a dyn Target,
    ir: Option<&'a dyn Source>,
    numbers: WrittenNumbers,
    outcome: &'a mut Outcome,
    step: &'a mut &'static str,
}

impl<'a> Job<'a> {
    fn driver<'d>(&'d mut self, options: &'d Options) -> Driver<'d> {
        Driver { options, target: self.target, ir: self.ir, outcome: self.outcome, step: self.step, stages: None }
    }

    pub fn run(&mut self, function: &mut Function, options: &Options) -> Result<(), Failure> {
        self.driver(options).run_all(function)
    }

    /// Readies `function` for llc, if the passes have changed it, and says what llc will lose all the same.
    fn hand_over(&mut self, function: &mut Function, options: &Options) {
        let transforms = options.passes.iter().any(|pass| matches!(pass.action, Action::Transform(_)));
        if let Ok(backend) = self.target.backend()
            && transforms
        {
            backend.repair_for_llc(function);
            self.outcome.losses = backend.warnings(function);
        }
    }

    /// Runs the passes, and keeps all that they did.
    pub fn record(&mut self, function: &mut Function, options: &Options) -> Result<History<'a>, Failure> {
        let input = Stage { pass: "input", function: function.clone(), decisions: Vec::new() };
        let mut driver = Driver { stages: Some(vec![input]), ..self.driver(options) };
        driver.run_all(function)?;
        let stages = driver.stages.unwrap_or_default();
        let origin = Origin { lines: self.input.lines(), module: self.input.module.as_ref() };
        Ok(History::new(stages, self.reporting(function)?, origin, &self.numbers))
    }

    /// Readies `function` for a report, which relies on what the passes rely on.
    pub fn reporting(&mut self, function: &Function) -> Result<&'a dyn Backend, Failure> {
        let problems = if self.outcome.times.iter().any(|&(step, _)| step == "verify") {
            Vec::new()
        } else {
            verify(function, self.target, Depth::Essential)
        };
        *self.step = "report";
        if !problems.is_empty() {
            return Err(Failure::Input(problems));
        }
        Ok(self.target.backend().map_err(|problem| problem.at(function.source))?)
    }
}

struct Driver<'a> {
    options: &'a Options,
    target: &'a dyn Target,
    ir: Option<&'a dyn Source>,
    outcome: &'a mut Outcome,
    step: &'a mut &'static str,
    /// The code after each pass and its decisions, where they are wanted.
    stages: Option<Vec<Stage>>,
}

impl Driver<'_> {
    fn timed<T>(&mut self, name: &'static str, work: impl FnOnce(&mut Self) -> T) -> T {
        *self.step = name;
        let (start, result) = (Instant::now(), work(self));
        self.outcome.times.push((name, start.elapsed()));
        result
    }

    fn verify(&mut self, function: &Function, depth: Depth) -> Result<(), Vec<Problem>> {
        let problems = self.timed("verify", |driver| verify(function, driver.target, depth));
        if problems.is_empty() { Ok(()) } else { Err(problems) }
    }

    fn run_all(&mut self, function: &mut Function) -> Result<(), Failure> {
        let passes = &self.options.passes[..];
        if self.verifies(function) {
            self.verify(function, Depth::Full).map_err(Failure::Input)?;
        } else if passes.iter().any(|pass| pass.takes != Form::Any) {
            self.verify(function, Depth::Essential).map_err(Failure::Input)?;
        }
        let transforms = passes.iter().any(|pass| matches!(pass.action, Action::Transform(_)));
        if let Some(backend) = self.target.backend().ok().filter(|_| transforms && function.block_count() > 0) {
            let problems =
                self.timed("verify", |_| find_nonsense(function, backend, passes.iter().any(|pass| pass.is(&PEI))));
            problems.is_empty().then_some(()).ok_or(Failure::Input(problems))?;
        }
        let first_strict = passes.iter().position(|pass| pass.takes != Form::Any);
        for (position, &pass) in passes.iter().enumerate().filter(|_| function.block_count() > 0).collect::<Vec<_>>() {
            if first_strict == Some(position) {
                pass.admit_kind(function)?;
            }
            pass.admit(function)?;
            let frames_follow = passes[position..].iter().any(|later| later.is(&PEI));
            pass.prerequisites(function)
                .into_iter()
                .chain([pass])
                .try_for_each(|pass| self.run(function, pass, frames_follow))?;
        }
        if transforms && !function.flags.contains(FunctionFlags::SSA) {
            reserve_debug_numbers(function);
        }
        Ok(())
    }

    fn verifies(&self, function: &Function) -> bool {
        self.options.verifies_each_pass && !function.flags.contains(FunctionFlags::FAILS_VERIFICATION)
    }

    fn run(&mut self, function: &mut Function, pass: &'static Pass, frames_follow: bool) -> Result<(), Failure> {
        let dumps = &self.options.dumps;
        let is_watched = dumps.functions.is_empty() || dumps.functions.contains(&function.name);
        let is_among = |list: &[&Pass]| is_watched && list.iter().any(|listed| listed.is(pass));
        if is_among(&dumps.before) {
            self.outcome.log.text +=
                &format!("# *** IR Dump Before {} on {} ***\n{}", pass.name(), function.name, self.show(function));
        }
        let old_text = (dumps.changes && is_watched).then(|| self.show(function));
        match pass.action {
            Action::Nothing => {}
            Action::Verify => self.verify(function, Depth::Full).map_err(Failure::Input)?,
            Action::Report(run) => self.call(function, pass, run, frames_follow)?,
            Action::Transform(run) => self.transform(function, pass, run, frames_follow)?,
        }
        let heading = |function: &Function| format!("# *** IR Dump After {} on {} ***\n", pass.name(), function.name);
        if is_among(&dumps.after) {
            self.outcome.log.text += &(heading(function) + &self.show(function));
        }
        if let Some((old, new)) = old_text.map(|old| (old, self.show(function))).filter(|(old, new)| old != new) {
            self.outcome.log.text +=
                &format!("{}{}", heading(function), similar::TextDiff::from_lines(&old, &new).unified_diff());
        }
        Ok(())
    }

    fn transform(
        &mut self,
        function: &mut Function,
        pass: &'static Pass,
        run: Run,
        frames_follow: bool,
    ) -> Result<(), Failure> {
        let before = self.options.proves_each_pass.then(|| function.clone());
        self.outcome.log.decisions = self.stages.is_some().then(Vec::new);
        self.call(function, pass, run, frames_follow)?;
        if let Some((stages, decisions)) = self.stages.as_mut().zip(self.outcome.log.decisions.take()) {
            stages.push(Stage { pass: pass.name(), function: function.clone(), decisions });
        }
        if let Some(before) = before {
            self.prove(&before, function, pass)?;
        }
        if self.verifies(function) {
            self.verify(function, Depth::Full).map_err(|problems| Failure::Internal(pass.name(), problems))?;
        }
        Ok(())
    }

    fn prove(&mut self, before: &Function, after: &Function, pass: &'static Pass) -> Result<(), Failure> {
        let as_problems = |finding: Box<Finding>| {
            let values = finding
                .expected
                .iter()
                .zip(&finding.found)
                .map(|(expected, found)| format!(": expected {}, found {}", expected.what, found.what));
            vec![
                Problem::new(finding.message.clone() + &values.collect::<String>())
                    .at(finding.before.or(finding.after).or(before.source)),
            ]
        };
        match self.timed("prove", |driver| prove(before, after, driver.target, driver.ir)) {
            Ok(()) => Ok(()),
            Err(Doubt::Wrong(finding)) => Err(Failure::Internal(pass.name(), as_problems(finding))),
            Err(Doubt::Unsupported(mut finding)) => {
                finding.message =
                    format!("-verify-regalloc cannot follow {} on '{}': {}", pass.name(), before.name, finding.message);
                Err(Failure::Input(as_problems(finding)))
            }
        }
    }

    fn call(
        &mut self,
        function: &mut Function,
        pass: &'static Pass,
        run: Run,
        frames_follow: bool,
    ) -> Result<(), Problem> {
        let (target, options, ir) = (self.target, self.options, self.ir);
        let backend = target.backend().map_err(|problem| problem.at(function.source))?;
        let show = |function: &Function, instr: InstrRef| {
            let mut text = String::new();
            write_instr(&mut text, function, target, instr);
            text
        };
        self.timed(pass.name(), |driver| {
            let cx = &mut Context {
                backend,
                settings: &options.settings,
                ir,
                frames_follow,
                traced: &options.traced,
                show: &show,
                log: &mut driver.outcome.log,
            };
            options.traced.iter().for_each(|topic| {
                cx.trace(topic, |_| format!("********** {} on {} **********", pass.name(), function.name))
            });
            run(function, cx)
        })
    }

    fn show(&self, function: &Function) -> String {
        let mut text = String::new();
        write_function(&mut text, function, self.target, self.options.style);
        text
    }
}
