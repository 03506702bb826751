//! `mirtool reduce`: shows the search's progress, and keeps its best result in the output file.

use super::interest::{IS_INTERRUPTED, Runner};
use super::{Located, Status, arguments, files, say};
use crate::pipeline::input::Input;
use crate::reduce::{Interrupted, Observer, Size, reduce, size_of, verifies};
use crate::report::grid::counted;
use anyhow::Result;
use clap::ArgMatches;
use indicatif::{ProgressBar, ProgressFinish};
use std::cell::RefCell;
use std::path::Path;
use std::sync::atomic::Ordering;
use std::time::Duration;

struct Keeper<'a> {
    /// Absent for a stream, which gets only the last result.
    file: Option<&'a Path>,
    best: RefCell<String>,
    spinner: ProgressBar,
}

fn described(Size { functions, instructions, lines }: Size) -> String {
    format!("{}, {}, {}", counted(functions, "function"), counted(instructions, "instruction"), counted(lines, "line"))
}

impl Observer for Keeper<'_> {
    fn trying(&self, step: &str) {
        self.spinner.set_prefix(step.to_owned());
    }

    fn improved(&self, best: &str) -> Result<()> {
        self.spinner.set_message(described(size_of(best)));
        self.best.replace(best.to_owned());
        self.file.map_or(Ok(()), |file| files::write(file, &[best.to_owned()]))
    }
}

pub fn run(matches: &ArgMatches) -> Result<Status> {
    let source = files::read(arguments::path(matches, "input"))?;
    let output = arguments::path(matches, "o");
    ctrlc::set_handler(|| IS_INTERRUPTED.store(true, Ordering::Relaxed))?;
    let runner = Runner::new(matches, &source.text)?;
    Input::new(&source.text, &runner.target).map_err(|problem| Located::new(problem, &source))?;
    if !runner.symptom.is_empty() {
        say(&format!("keeping: {}\n", runner.symptom));
    }
    let style = indicatif::ProgressStyle::with_template("{spinner} {elapsed} {msg}; trying {prefix}")?;
    let spinner = ProgressBar::new_spinner().with_style(style).with_finish(ProgressFinish::AndClear);
    spinner.enable_steady_tick(Duration::from_millis(200));
    let is_stream = output == Path::new("-") || output.metadata().is_ok_and(|found| !found.is_file());
    let keeper = Keeper { file: (!is_stream).then_some(output), best: RefCell::default(), spinner };
    keeper.improved(&source.text)?;
    let ending = reduce(source.text.clone(), &runner.target, &runner, &keeper, arguments::thread_count(matches));
    keeper.spinner.finish_and_clear();
    let best = keeper.best.take();
    say(&format!("from {}\nto   {}\n", described(size_of(&source.text)), described(size_of(&best))));
    if ending.is_ok() && !verifies(&best, &runner.target) {
        say(
            "warning: the input does not verify, so candidates only had to be readable; `mirtool -passes=verify` says why\n",
        );
    }
    if is_stream {
        files::write(output, &[best])?;
    }
    match ending {
        Err(error) if error.is::<Interrupted>() => Ok(Status::Interrupted),
        other => other.map(|()| Status::Done),
    }
}
