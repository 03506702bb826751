//! The command line: arguments, files, diagnostics and exit status.

mod arguments;
mod check;
mod costs;
mod diagnostics;
mod explain;
mod files;
mod generate;
mod query;
mod side_files;
mod subcommands;
mod sweep;

use crate::pipeline::{Error, Output, run_into};
use crate::report::tables;
use clap::ArgMatches;
use diagnostics::{Severity, Source};
use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Status {
    Done = 0,
    BadInput = 1,
    BadUsage = 2,
    Fault = 3,
}

/// A failure that has been described on standard error already.
#[derive(Debug, thiserror::Error)]
#[error("see above")]
struct Reported(Status);

impl Reported {
    fn of(error: Error, source: &Source) -> Self {
        Reported(report(error, source))
    }
}

pub fn main(words: impl Iterator<Item = OsString>) -> ExitCode {
    // A panic is caught and reported as an internal fault, with its function and pass.
    if std::env::var_os("RUST_BACKTRACE").is_none() {
        std::panic::set_hook(Box::new(|_| {}));
    }
    let words: Vec<OsString> = words.collect();
    let status = std::panic::catch_unwind(|| match arguments::parse(words) {
        Ok(matches) => dispatch(&matches).unwrap_or_else(give_up),
        Err(error) => {
            _ = error.print();
            if error.use_stderr() { Status::BadUsage } else { Status::Done }
        }
    });
    ExitCode::from(
        status.unwrap_or_else(|_| complain("internal fault; RUST_BACKTRACE=1 shows where", Status::Fault)) as u8
    )
}

fn dispatch(matches: &ArgMatches) -> anyhow::Result<Status> {
    match matches.subcommand() {
        Some(("check", matches)) => check::run(matches),
        Some(("query", matches)) => query::run(matches),
        Some(("stats", matches)) => costs::stats(matches),
        Some(("compare", matches)) => costs::compare(matches),
        Some(("explain", matches)) => explain::explain(matches),
        Some(("view", matches)) => explain::view(matches),
        Some(("generate", matches)) => generate::run(matches),
        Some(("sweep", matches)) => sweep::run(matches),
        _ => run_passes(matches),
    }
}

fn give_up(error: anyhow::Error) -> Status {
    match (error.downcast_ref(), error.downcast_ref()) {
        (Some(&Reported(status)), _) => status,
        (_, Some(Error::Usage(message))) => complain(message, Status::BadUsage),
        _ => complain(&format!("{error:#}"), Status::BadInput),
    }
}

/// Writes a subcommand's report, in the format and to the place that were asked for.
fn answer<T: serde::Serialize>(
    matches: &ArgMatches,
    report: &T,
    text: impl FnOnce(&T) -> String,
) -> anyhow::Result<Status> {
    let text = if arguments::wants_json(matches) { serde_json::to_string_pretty(report)? + "\n" } else { text(report) };
    files::write(arguments::path(matches, "o"), &[text]).map(|()| Status::Done)
}

/// Standard error may be closed, and there is nowhere left to say so.
fn say(text: &str) {
    _ = std::io::stderr().write_all(text.as_bytes());
}

fn complain(message: &str, status: Status) -> Status {
    say(&format!("error: {message}\n"));
    status
}

fn report(error: Error, source: &Source) -> Status {
    match error {
        Error::Usage(message) => complain(&message, Status::BadUsage),
        Error::Input(problems) => {
            say(&source.render(&problems.0, Severity::Error));
            Status::BadInput
        }
        Error::Internal { step, function, problems } => {
            complain(
                &format!("internal fault in {step} on function '{function}'; this is a bug in mirtool"),
                Status::Fault,
            );
            say(&source.render(&problems.0, Severity::Error));
            Status::Fault
        }
    }
}

fn run_passes(matches: &ArgMatches) -> anyhow::Result<Status> {
    let options = arguments::pipeline(matches)?;
    let source = files::read(arguments::path(matches, "input"))?;
    let mut output = Output::default();
    let result = run_into(&source.text, &options, &mut output);
    say(&output.log);
    say(&source.render(&output.warnings, Severity::Warning));
    if let Err(error) = result {
        return Ok(report(error, &source));
    }
    side_files::write_remarks(matches, &output.remarks)?;
    side_files::write_graphs(matches, &output.graphs)?;
    if output.graphs.is_empty() || !side_files::graphs_replace_code(matches) {
        files::write(arguments::path(matches, "o"), &output.pieces)?;
    }
    if arguments::is_set(matches, "stats-json") {
        say(&tables::statistics_json(&output.statistics));
    } else if arguments::is_set(matches, "stats") {
        say(&tables::statistics(&output.statistics));
    }
    if arguments::is_set(matches, "time-passes") {
        say(&tables::timings(&output.times));
    }
    Ok(Status::Done)
}
