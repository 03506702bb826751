//! The command line: arguments, files, diagnostics and exit status.

mod arguments;
mod bisect;
mod bound;
mod cc;
mod check;
mod command;
mod costs;
mod diagnostics;
mod explain;
mod extract;
mod fault;
mod files;
mod generate;
mod interest;
mod llc_options;
mod passes;
mod query;
mod reduce;
mod schemas;
mod side_files;
mod skipped;
mod sources;
mod subcommands;
mod subject;
mod sweep;
mod target_page;
mod update_checks;
mod view;

use crate::pipeline::Error;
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
    /// As a shell reports Ctrl-C.
    Interrupted = 130,
}

/// An error, with the file that it points into.
#[derive(Debug, thiserror::Error)]
#[error("{}: {error}", source_file.name)]
struct Located {
    error: Error,
    source_file: Source,
}

/// A failure of which the user has been told.
#[derive(Debug, thiserror::Error)]
#[error("failed")]
struct Reported(Status);

impl Located {
    fn new(error: impl Into<Error>, source: &Source) -> Self {
        Located { error: error.into(), source_file: source.clone() }
    }
}

pub fn main(words: impl Iterator<Item = OsString>) -> ExitCode {
    // A panic is caught and reported as an internal fault, with its function and pass.
    if std::env::var_os("RUST_BACKTRACE").is_none() {
        std::panic::set_hook(Box::new(|_| {}));
    }
    let words: Vec<OsString> = words.collect();
    let status = std::panic::catch_unwind(|| run(&words));
    ExitCode::from(
        status.unwrap_or_else(|_| complain("internal fault; RUST_BACKTRACE=1 shows where", Status::Fault)) as u8
    )
}

fn run(words: &[OsString]) -> Status {
    // These take clang's arguments, which are not for clap to read.
    if let [_, name, arguments @ ..] = words
        && (name == "cc" || name == "c++")
    {
        return cc::run(arguments, name == "c++").unwrap_or_else(|error| give_up(&ArgMatches::default(), error));
    }
    match command::parse(words) {
        Ok(matches) => dispatch(&matches).unwrap_or_else(|error| give_up(&matches, error)),
        Err(error) if error.use_stderr() => {
            say(&command::complaint(&error, words));
            Status::BadUsage
        }
        Err(help) => {
            _ = help.print();
            Status::Done
        }
    }
}

fn dispatch(matches: &ArgMatches) -> anyhow::Result<Status> {
    match matches.subcommand() {
        Some(("check", matches)) => check::run(matches),
        Some(("query", matches)) => query::run(matches),
        Some(("stats", matches)) => costs::stats(matches),
        Some(("compare", matches)) => costs::compare(matches),
        Some(("explain", matches)) => explain::explain(matches),
        Some(("view", matches)) => view::view(matches),
        Some(("bound", matches)) => bound::run(matches),
        Some(("generate", matches)) => generate::run(matches),
        Some(("bisect", matches)) => bisect::run(matches),
        Some(("extract", matches)) => extract::run(matches),
        Some(("reduce", matches)) => reduce::run(matches),
        Some(("update-checks", matches)) => update_checks::run(matches),
        Some(("sweep", matches)) => sweep::run(matches),
        _ => passes::run(matches),
    }
}

fn give_up(matches: &ArgMatches, error: anyhow::Error) -> Status {
    if let Some(&Reported(status)) = error.downcast_ref() {
        return status;
    }
    match (error.downcast_ref(), error.downcast_ref()) {
        (Some(located), _) => report(matches, located),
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

fn report(matches: &ArgMatches, Located { error, source_file: source }: &Located) -> Status {
    match error {
        Error::Usage(message) => complain(message, Status::BadUsage),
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
            say(&match fault::save(matches, source, function) {
                Ok(command) => format!("The function is saved, and this repeats the fault:\n  {command}\n"),
                Err(error) => format!("The function could not be saved: {error}\n"),
            });
            Status::Fault
        }
    }
}
