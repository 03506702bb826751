//! Runs a pipeline over a file. Each function is read, transformed and printed on its own, in
//! parallel, and the results are put together in file order; so the thread count changes no byte.

pub(crate) mod compare;
mod driver;
pub(crate) mod forms;
pub(crate) mod input;
pub(crate) mod options;
pub(crate) mod selection;
pub(crate) mod stepwise;
pub(crate) mod study;
pub(crate) mod table;

pub use compare::{Checked, Verdict, check};
pub use options::Options;

use crate::mir::Problem;
use crate::report::remarks::Remark;
use crate::report::tables::Statistics;
use crate::target::Warning;
use crate::text::{module_document, number_expressions};
use driver::{Failure, Outcome, Visited};
use input::Input;
use rayon::prelude::*;
use rustc_hash::FxHashSet;
use std::borrow::Cow;
use std::fmt;
use std::time::{Duration, Instant};

/// Below this many bytes, starting threads takes longer than they save. A round figure of our own.
const SMALL_FILE: usize = 1 << 16;

/// Why a run gave no output.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// An option is unknown or has a bad value.
    #[error("{0}")]
    Usage(String),
    /// The input is malformed, or holds something that mirtool refuses.
    #[error("{0}")]
    Input(Problems),
    /// mirtool itself went wrong.
    #[error("internal fault in {step} on '{function}': {problems}")]
    Internal { step: &'static str, function: String, problems: Problems },
}

/// One or more complaints about a file. They display one a line.
#[derive(Debug)]
pub struct Problems(pub(crate) Vec<Problem>);

impl fmt::Display for Problems {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}", self.0.iter().map(|problem| problem.message.as_str()).collect::<Vec<_>>().join("\n"))
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Error::Input(Problems(vec![problem]))
    }
}

/// The rewritten MIR; it displays as its text.
#[derive(Default)]
pub struct Output {
    pub(crate) pieces: Vec<String>,
    pub(crate) log: String,
    pub(crate) warnings: Vec<Problem>,
    /// What llc will lose on reading the output, each once.
    pub(crate) losses: Vec<Warning>,
    pub(crate) remarks: Vec<Remark>,
    /// Each with its function's name.
    pub(crate) graphs: Vec<(String, String)>,
    pub(crate) statistics: Statistics,
    pub(crate) times: Vec<(&'static str, Duration)>,
}

impl fmt::Display for Output {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for piece in &self.pieces {
            out.write_str(piece)?;
        }
        Ok(())
    }
}

impl Output {
    fn add_time(&mut self, step: &'static str, time: Duration) {
        match self.times.iter_mut().find(|(known, _)| *known == step) {
            Some((_, total)) => *total += time,
            None => self.times.push((step, time)),
        }
    }

    fn add(&mut self, outcome: &mut Outcome) {
        for (step, time) in outcome.times.drain(..) {
            self.add_time(step, time);
        }
        outcome.log.add_counts_to(&mut self.statistics);
        self.log += &outcome.log.text;
        self.remarks.append(&mut outcome.remarks);
        self.graphs.extend(outcome.log.graphs.drain(..).map(|graph| (outcome.name.clone(), graph)));
        self.warnings.append(&mut outcome.log.warnings);
        for loss in outcome.losses.drain(..) {
            match self.losses.iter_mut().find(|known| known.problem.message == loss.problem.message) {
                Some(known) => known.functions.extend(loss.functions),
                None => self.losses.push(loss),
            }
        }
    }
}

/// Up to `threads` threads, or one a core for zero; none where the calling thread is enough for `input`.
fn thread_pool(input: &Input, threads: usize) -> Option<rayon::ThreadPool> {
    if input.file.len() <= SMALL_FILE {
        return None;
    }
    let wanted = if threads == 0 { std::thread::available_parallelism().map_or(1, usize::from) } else { threads };
    let threads = wanted.min(input.documents.functions.len());
    if threads < 2 {
        return None;
    }
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().ok()
}

/// Maps `work` over the functions of `input`. The results are in file order.
pub(crate) fn for_each_function<T: Send>(input: &Input, threads: usize, work: impl Fn(usize) -> T + Sync) -> Vec<T> {
    // The largest first: no thread is left with one at the end, and results take the memory that its turn has freed.
    let mut by_size: Vec<usize> = (0..input.documents.functions.len()).collect();
    by_size.sort_by_key(|&number| std::cmp::Reverse(input.documents.functions[number].len()));
    let numbered = |number: usize| (number, work(number));
    let mut done: Vec<(usize, T)> = match thread_pool(input, threads) {
        Some(pool) => pool.install(|| by_size.into_iter().par_bridge().map(numbered).collect()),
        None => by_size.into_iter().map(numbered).collect(),
    };
    done.sort_by_key(|&(number, _)| number);
    done.into_iter().map(|(_, result)| result).collect()
}

/// Runs the passes of `options` on the MIR in `source`.
pub fn run(source: &str, options: &Options) -> Result<Output, Error> {
    let mut output = Output::default();
    output.pieces = run_into(source, options, &mut output)?.into_iter().map(Cow::into_owned).collect();
    Ok(output)
}

/// Like [`run`], but the text is returned, in pieces that may borrow from `source`. `output` gets the rest, and has the
/// log even where there is an error.
pub(crate) fn run_into<'a>(
    source: &'a str,
    options: &'a Options,
    output: &mut Output,
) -> Result<Vec<Cow<'a, str>>, Error> {
    let start = Instant::now();
    let input = Input::new(source, &options.target)?;
    output.add_time("IR module", start.elapsed());
    let mut visited = for_each_function(&input, options.threads, |number| driver::process(&input, number, options));
    for (outcome, _) in &mut visited {
        output.add(outcome);
    }
    let mut texts = gather(visited)?;
    let mut pieces = input.documents.module.map(module_document).unwrap_or_default();
    number_expressions(&mut pieces, &mut texts, options.style.expressions);
    pieces.extend(texts.into_iter().map(Cow::from));
    Ok(pieces)
}

fn defined_twice(name: &str) -> Problem {
    Problem::new(format!("the function '{name}' is defined twice"))
}

/// Each function's result, or else the first internal fault, or else all the problems.
fn gather<T>(visited: Vec<Visited<T>>) -> Result<Vec<T>, Error> {
    let mut results = Vec::new();
    let mut problems = Vec::new();
    let mut names = FxHashSet::default();
    for (Outcome { name, source, .. }, result) in visited {
        match result {
            Err(Failure::Input(found)) => problems.extend(found),
            Err(Failure::Internal(step, found)) => {
                return Err(Error::Internal { step, function: name, problems: Problems(found) });
            }
            Ok(_) if !names.insert(name.clone()) => problems.push(defined_twice(&name).at(source)),
            Ok(result) => results.push(result),
        }
    }
    if problems.is_empty() { Ok(results) } else { Err(Error::Input(Problems(problems))) }
}
