//! The loop that takes one function through the passes: it admits, runs, times, dumps and checks each.

use super::Options;
use super::forms::Form;
use super::input::{Input, Loaded};
use super::options::is_optional;
use super::table::{AFTER_SHRINK_WRAP, Action, COALESCE, FRAMES_FOLLOW, PEI, Pass, SHRINK_WRAP};
use crate::analysis::FlowCache;
use crate::check::prove::{Doubt, Finding};
use crate::check::verify::{Depth, find_nonsense, verify, verify_with};
use crate::check::{Report, check};
use crate::context::{Context, Log};
use crate::ir::Source;
use crate::mir::debug_values::reserve_debug_numbers;
use crate::mir::{Function, FunctionFlags, InstrRef, Problem};
use crate::pass::out_of_ssa::Analyses;
use crate::pass::{bundles, shrink_wrap};
use crate::report::history::{History, Origin, Stage};
use crate::report::remarks::{self, Remark};
use crate::target::{Backend, Target, Warning};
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
    /// What llc will lose on reading the output. Each is reported once a file.
    pub losses: Vec<Warning>,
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
                // The text is kept to the end of the run, and this allocator would not shrink it in place.
                text.as_str().to_owned()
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
    let mut outcome = Outcome::default();
    let mut step = "read";
    let start = Instant::now();
    let result = catch_unwind(AssertUnwindSafe(|| {
        let Loaded { function, target, definition, numbers } = load()?;
        outcome.name = function.name.clone();
        outcome.source = function.source;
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
        Driver {
            options,
            target: self.target,
            ir: self.ir,
            outcome: self.outcome,
            step: self.step,
            stages: None,
            frames_follow: false,
            has_bundles: false,
            analyses: Analyses::default(),
            flows: FlowCache::default(),
        }
    }

    pub fn run(&mut self, function: &mut Function, options: &Options) -> Result<(), Failure> {
        self.driver(options).run_all(function)
    }

    /// Readies `function` for llc, if the passes have changed it, and says what llc will lose all the same.
    fn hand_over(&mut self, function: &mut Function, options: &Options) {
        if options.transforms()
            && let Ok(backend) = self.target.backend()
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
    /// Whether mirtool's `pei` is still to come, in this run or a later one.
    frames_follow: bool,
    has_bundles: bool,
    analyses: Analyses,
    flows: FlowCache,
}

impl Driver<'_> {
    fn timed<T>(&mut self, name: &'static str, work: impl FnOnce(&mut Self) -> T) -> T {
        *self.step = name;
        let start = Instant::now();
        let result = work(self);
        self.outcome.times.push((name, start.elapsed()));
        result
    }

    fn verify(&mut self, function: &Function, depth: Depth) -> Result<(), Vec<Problem>> {
        if function.block_count() == 0 {
            return Ok(());
        }
        let problems = self.timed("verify", |driver| {
            let flow = driver.flows.of(function);
            verify_with(function, driver.target, depth, &flow.order, &flow.dominators)
        });
        if problems.is_empty() { Ok(()) } else { Err(problems) }
    }

    fn run_all(&mut self, function: &mut Function) -> Result<(), Failure> {
        let Options { passes, settings, .. } = self.options;
        self.check_input(function)?;
        let first_strict = passes.iter().position(|pass| pass.takes != Form::Any);
        let passes = if function.block_count() > 0 { &passes[..] } else { &[] };
        for (position, &pass) in passes.iter().enumerate() {
            if first_strict == Some(position) {
                pass.admit_kind(function)?;
                self.has_bundles = !function.bundles().is_empty();
            }
            if self.is_past_bisect_limit(function, position) {
                continue;
            }
            pass.admit(function)?;
            let (earlier, rest) = passes.split_at(position);
            self.frames_follow = settings.flag(&FRAMES_FOLLOW) || rest.iter().any(|later| later.is(&PEI));
            if pass.is(&PEI) {
                function.frame.follows_shrink_wrap =
                    settings.flag(&AFTER_SHRINK_WRAP) || earlier.iter().any(|pass| pass.is(&SHRINK_WRAP));
                function.frame.allows_separate_saves = self.allows_separate_saves(function);
            }
            self.run(function, pass, true)?;
        }
        if self.options.transforms() && !function.flags.contains(FunctionFlags::SSA) {
            reserve_debug_numbers(function);
        }
        Ok(())
    }

    /// As in llc, runs count function by function.
    fn is_past_bisect_limit(&self, function: &Function, position: usize) -> bool {
        let Some(limit) = self.options.bisect_limit_at(function.number) else { return false };
        let passes = &self.options.passes;
        is_optional(passes[position]) && passes[..position].iter().filter(|pass| is_optional(pass)).count() >= limit
    }

    /// Refuses input that the passes could not rely on.
    fn check_input(&mut self, function: &Function) -> Result<(), Failure> {
        let passes = &self.options.passes;
        if self.verifies(function) || self.options.verifies_coalescing {
            self.verify(function, Depth::Full).map_err(Failure::Input)?;
        } else if passes.iter().any(|pass| pass.takes != Form::Any) {
            self.verify(function, Depth::Essential).map_err(Failure::Input)?;
        }
        if self.options.transforms()
            && function.block_count() > 0
            && let Ok(backend) = self.target.backend()
        {
            let makes_frames = passes.iter().any(|pass| pass.is(&PEI));
            let problems = self.timed("verify", |driver| {
                find_nonsense(function, backend, &driver.flows.of(function).order, makes_frames)
            });
            if !problems.is_empty() {
                return Err(Failure::Input(problems));
            }
        }
        Ok(())
    }

    /// Whether `pei` may save registers outside the prologue.
    fn allows_separate_saves(&self, function: &Function) -> bool {
        let allows = |backend| shrink_wrap::allows_separate_saves(function, backend, &self.options.settings);
        function.frame.follows_shrink_wrap && self.target.backend().is_ok_and(allows)
    }

    fn verifies(&self, function: &Function) -> bool {
        self.options.verifies_each_pass && !function.flags.contains(FunctionFlags::FAILS_VERIFICATION)
    }

    /// Runs `pass` after its prerequisites. `is_named` says that the options ask for `pass` itself.
    fn run(&mut self, function: &mut Function, pass: &'static Pass, is_named: bool) -> Result<(), Failure> {
        for prerequisite in pass.prerequisites(function, &self.options.settings) {
            self.run(function, prerequisite, false)?;
        }
        let old_text = self.dump_before(function, pass);
        match pass.action {
            Action::Nothing => {}
            Action::Verify => self.verify(function, Depth::Full).map_err(Failure::Input)?,
            Action::Report(_) => self.call(function, pass)?,
            Action::Transform(_) | Action::TransformSharing(_) => self.transform(function, pass, is_named)?,
        }
        self.dump_after(function, pass, old_text);
        Ok(())
    }

    /// Returns the function's text, if what `pass` changes in it is to be shown.
    fn dump_before(&mut self, function: &Function, pass: &Pass) -> Option<String> {
        let dumps = &self.options.dumps;
        if !dumps.watches(function) {
            return None;
        }
        if dumps.before.iter().any(|listed| listed.is(pass)) {
            self.dump("Before", pass, function, &self.show(function));
        }
        dumps.changes.then(|| self.show(function))
    }

    fn dump_after(&mut self, function: &Function, pass: &Pass, old_text: Option<String>) {
        let dumps = &self.options.dumps;
        if dumps.watches(function) && dumps.after.iter().any(|listed| listed.is(pass)) {
            self.dump("After", pass, function, &self.show(function));
        }
        let Some(old_text) = old_text else { return };
        let new_text = self.show(function);
        if new_text != old_text {
            let diff = similar::TextDiff::from_lines(&old_text, &new_text).unified_diff().to_string();
            self.dump("After", pass, function, &diff);
        }
    }

    fn dump(&mut self, when: &str, pass: &Pass, function: &Function, text: &str) {
        self.outcome.log.text += &format!("# *** IR Dump {when} {} on {} ***\n{text}", pass.name(), function.name);
    }

    fn transform(&mut self, function: &mut Function, pass: &'static Pass, is_named: bool) -> Result<(), Failure> {
        let before = self.options.proves_each_pass.then(|| function.clone());
        // Reports show a preparation that nobody named as a part of the pass that it prepares for.
        let is_stage = self.stages.is_some() && (is_named || !pass.is_preparation());
        self.outcome.log.decisions = is_stage.then(Vec::new);
        self.call_with_bundles_packed(function, pass)?;
        if let Some(stages) = &mut self.stages
            && let Some(decisions) = self.outcome.log.decisions.take()
        {
            stages.push(Stage { pass: pass.name(), function: function.clone(), decisions });
        }
        if let Some(before) = before {
            self.prove(&before, function, pass)?;
        }
        if self.verifies(function) || self.options.verifies_coalescing && pass.is(&COALESCE) {
            self.verify(function, Depth::Full).map_err(|problems| Failure::Internal(pass.name(), problems))?;
        }
        Ok(())
    }

    fn prove(&mut self, before: &Function, after: &Function, pass: &'static Pass) -> Result<(), Failure> {
        let Report { values, unwinding } = self.timed("prove", |driver| check(before, after, driver.target, driver.ir));
        let verdict = match unwinding {
            // The other passes leave call-frame information as they find it.
            Some(finding) if values.is_ok() && pass.is(&PEI) => Err(Doubt::Wrong(finding)),
            _ => values,
        };
        match verdict {
            Ok(()) => Ok(()),
            Err(Doubt::Wrong(finding)) => Err(Failure::Internal(pass.name(), vec![as_problem(&finding, before)])),
            Err(Doubt::Unsupported(mut finding)) => {
                finding.message =
                    format!("-verify-regalloc cannot follow {} on '{}': {}", pass.name(), before.name, finding.message);
                Err(as_problem(&finding, before).into())
            }
        }
    }

    fn call_with_bundles_packed(&mut self, function: &mut Function, pass: &'static Pass) -> Result<(), Problem> {
        if !self.has_bundles {
            return self.call(function, pass);
        }
        let packed = bundles::pack(function)?;
        self.analyses = Analyses::default();
        self.call(function, pass)?;
        packed.unpack(function);
        Ok(())
    }

    /// Calls the code of `pass` with its context, and times it.
    fn call(&mut self, function: &mut Function, pass: &'static Pass) -> Result<(), Problem> {
        let Driver { target, options, ir, frames_follow, .. } = *self;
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
                policies: &options.policies,
                flows: &driver.flows,
                ir,
                frames_follow,
                traced: &options.traced,
                show: &show,
                log: &mut driver.outcome.log,
            };
            for topic in &options.traced {
                cx.trace(topic, |_| format!("********** {} on {} **********", pass.name(), function.name));
            }
            match pass.action {
                Action::Nothing | Action::Verify => Ok(()),
                Action::Report(run) => run(function, cx),
                Action::TransformSharing(run) => run(function, cx, &mut driver.analyses),
                Action::Transform(run) => {
                    driver.analyses = Analyses::default();
                    run(function, cx)
                }
            }
        })
    }

    fn show(&self, function: &Function) -> String {
        let mut text = String::new();
        write_function(&mut text, function, self.target, self.options.style);
        text
    }
}

fn as_problem(finding: &Finding, function: &Function) -> Problem {
    let mut message = finding.message.clone();
    if let (Some(expected), Some(found)) = (&finding.expected, &finding.found) {
        message += &format!(": expected {}, found {}", expected.what, found.what);
    }
    Problem::new(message).at(finding.before.or(finding.after).or(function.source))
}
