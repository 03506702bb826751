//! Runs passes for the sake of a report. The input may be at any stage, so each function joins the
//! pipeline at the first pass that it still needs.

use super::driver::{Failure, Job, Visited, visit};
use super::forms::{Form, first_with_virtual_register};
use super::input::Input;
use super::options::Options;
use super::selection::passes_named;
use super::table::{GREEDY, Pass};
use super::{Error, for_each_function, gather};
use crate::cost::{Cost, is_framed};
use crate::mir::{Function, FunctionFlags, Problem};
use crate::report::callees::include_callees;
use crate::report::history::History;
use crate::report::stats::FunctionStats;
use crate::text::FunctionText;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

/// What runs on unallocated code where no passes are named.
pub const USUAL_PASSES: &str = "sink,greedy,postra-sink,shrink-wrap,pei";

fn is_allocated(function: &Function) -> bool {
    first_with_virtual_register(function).is_none()
}

fn is_past(function: &Function, pass: &Pass) -> bool {
    match pass.takes {
        Form::Ssa => !function.flags.contains(FunctionFlags::SSA) || is_allocated(function),
        Form::Selected | Form::WithoutPhis => is_allocated(function),
        Form::Any | Form::Allocated | Form::Unframed => false,
    }
}

/// `options`, with the passes that `function` still needs. `is_raw` says that its file is not yet allocated.
fn fitted(options: &Options, job: &Job, function: &Function, is_raw: bool) -> Options {
    let mut options = options.clone();
    if options.passes.is_empty() && is_raw {
        options.passes = passes_named(USUAL_PASSES).unwrap_or_default();
    }
    let is_finished = job.target.backend().is_ok_and(|backend| is_allocated(function) && is_framed(function, backend));
    options.passes.retain(|pass| pass.takes == Form::Any || !is_finished && !is_past(function, pass));
    options
}

/// Refuses code that the cost model cannot judge.
pub fn demand_allocated(function: &Function) -> Result<(), Problem> {
    if is_allocated(function) {
        return Ok(());
    }
    let message = format!("'{}' still has virtual registers, so it has no cost yet", function.name);
    Err(Problem::new(message).at(function.source).help(format!("add {} to -passes", GREEDY.name())))
}

/// Whether any function has virtual registers. One that happens to have none is at the same stage as the rest.
pub fn is_raw(input: &Input) -> bool {
    let may_be_raw = |document: &str| {
        memchr::memchr_iter(b'%', document.as_bytes()).any(|at| {
            let rest = &document[at + 1..];
            !["bb.", "ir.", "ir-block.", "stack.", "fixed-stack.", "const.", "jump-table.", "subreg."]
                .iter()
                .any(|kind| rest.starts_with(kind))
        })
    };
    let mut suspects = input.documents.functions.iter().enumerate().filter(|(_, document)| may_be_raw(document));
    suspects.any(|(number, _)| input.load(number).is_ok_and(|loaded| !is_allocated(&loaded.function)))
}

fn figures(job: &mut Job, mut function: Function, options: &Options, file: &str) -> Result<FunctionStats, Failure> {
    job.run(&mut function, options)?;
    demand_allocated(&function)?;
    let backend = job.reporting(&function)?;
    Ok(FunctionStats::new(file, &function.name, Cost::of(&function, backend)))
}

/// A function on which there is no report.
pub struct Refusal {
    /// Empty if it could not even be read.
    pub function: String,
    pub problems: Vec<Problem>,
}

/// Sets the refused functions aside. A fault of mirtool's own is still an error.
fn sort_out<T>(all: impl IntoIterator<Item = Visited<T>>) -> Result<(Vec<T>, Vec<Refusal>), Error> {
    let mut taken = Vec::new();
    let mut refusals = Vec::new();
    for visited in all {
        match visited {
            (outcome, Err(Failure::Input(problems))) => refusals.push(Refusal { function: outcome.name, problems }),
            other => taken.push(other),
        }
    }
    Ok((gather(taken)?, refusals))
}

/// The figures of each function of `source`, in order, and the functions that have none. `file` is the name that they
/// go under.
pub fn measure(source: &str, file: &str, options: &Options) -> Result<(Vec<FunctionStats>, Vec<Refusal>), Error> {
    let input = Input::new(source, &options.target)?;
    let is_raw = is_raw(&input);
    let one = |job: &mut Job, function: Function| {
        let options = fitted(options, job, &function, is_raw);
        figures(job, function, &options, file)
    };
    let visited = for_each_function(&input, options.threads, |number| visit(&input, || input.load(number), one));
    let (mut functions, refusals) = sort_out(visited)?;
    include_callees(&mut functions);
    Ok((functions, refusals))
}

/// Some functions of a file.
pub struct Subject<'a> {
    pub input: &'a Input<'a>,
    /// In order.
    pub numbers: &'a [usize],
    /// For allocated code, the same from before allocation.
    pub earlier: Option<&'a Input<'a>>,
}

/// Hands `work` the function at `number` as it stands. Its problems lose their places, which are in another file.
fn with_earlier<T>(earlier: &Input, number: usize, work: impl FnOnce(&History) -> T) -> Result<T, Failure> {
    let (_, result) = visit(
        earlier,
        || earlier.load(number),
        |job, mut function| Ok(work(&job.record(&mut function, &Options::default())?)),
    );
    let misplaced = |problem: Problem| Problem::new(format!("in the code from before allocation: {}", problem.message));
    result.map_err(|failure| match failure {
        Failure::Input(problems) => Failure::Input(problems.into_iter().map(misplaced).collect()),
        Failure::Internal(step, problems) => Failure::Internal(step, problems.into_iter().map(misplaced).collect()),
    })
}

/// Records the passes on each function, and hands `report` the history and that of the earlier code.
pub fn follow<T: Send>(
    Subject { input, numbers, earlier }: Subject,
    options: &Options,
    report: impl Fn(&History, Option<&History>) -> Result<T, Problem> + Sync,
) -> Result<(Vec<T>, Vec<Refusal>), Error> {
    let is_raw = is_raw(input);
    let mut counterparts = FxHashMap::default();
    if let Some(earlier) = earlier {
        for (number, document) in earlier.documents.functions.iter().enumerate() {
            counterparts.extend(FunctionText::name_of(earlier.file, document).map(|name| (name, number)));
        }
    }
    let one = |job: &mut Job, mut function: Function| {
        let options = fitted(options, job, &function, is_raw);
        let history = job.record(&mut function, &options)?;
        let Some(earlier) = earlier else { return Ok(report(&history, None)?) };
        let missing = || Problem::new(format!("the code from before allocation has no function '{}'", function.name));
        let &number = counterparts.get(&function.name).ok_or_else(missing)?;
        let beside = |earlier: &History| {
            if !earlier.input().machine.is_same(function.machine) {
                return Err(Problem::new("the code from before allocation is for another target"));
            }
            report(&history, Some(earlier))
        };
        Ok(with_earlier(earlier, number, beside)??)
    };
    let visit_chosen =
        |number| numbers.binary_search(&number).is_ok().then(|| visit(input, || input.load(number), one));
    sort_out(for_each_function(input, options.threads, visit_chosen).into_iter().flatten())
}

/// [`measure`] under each of `settings`, which share a target, reading each function once. It runs on the
/// current thread pool, and tells `done` the size of each function that has been through a setting.
pub fn measure_each(
    source: &str,
    file: &str,
    settings: &[Options],
    done: &(dyn Fn(usize) + Sync),
) -> Result<Vec<Result<Vec<FunctionStats>, Error>>, Error> {
    let input = Input::new(source, &settings[0].target)?;
    let is_raw = is_raw(&input);
    let try_all = |number: usize| {
        let loaded = input.load(number)?;
        let one = |options: &Options| {
            let result = visit(
                &input,
                || Ok(input.copy_of(&loaded.function, &loaded.target)),
                |job, copy| {
                    let options = fitted(options, job, &copy, is_raw);
                    figures(job, copy, &options, file)
                },
            );
            done(input.documents.functions[number].len());
            result
        };
        Ok(settings.par_iter().map(one).collect::<Vec<_>>())
    };
    let by_function: Vec<Result<_, Problem>> =
        (0..input.documents.functions.len()).into_par_iter().with_max_len(1).map(try_all).collect();
    let mut by_setting: Vec<Vec<_>> = settings.iter().map(|_| Vec::new()).collect();
    for results in by_function {
        for (list, result) in by_setting.iter_mut().zip(results?) {
            list.push(result);
        }
    }
    let finish = |mut functions: Vec<FunctionStats>| {
        include_callees(&mut functions);
        functions
    };
    Ok(by_setting.into_iter().map(|visited| gather(visited).map(finish)).collect())
}
