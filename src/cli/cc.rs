//! `mirtool cc`: runs the jobs that clang would, with mirtool's passes in each that makes code. Whatever cannot be done
//! that way is done by clang alone, after one line that says why.

use super::{Located, Reported, Status, command, give_up, passes, say};
use crate::pipeline::Error;
use crate::toolchain::compile::{Compiled, Passed, compile};
use crate::toolchain::{Job, Jobs, ToolFailure, Toolchain};
use anyhow::{Context, Result, anyhow, bail};
use std::ffi::OsString;
use std::fs::File;
use std::io::{IsTerminal, Write};
use std::path::Path;
use std::process::{Command, Stdio};

/// With these the driver does work of its own, beside its jobs.
const FOR_THE_DRIVER: [&str; 4] = ["-working-directory", "-fproc-stat-report", "-MJ", "-gen-cdb-fragment-path"];

pub fn run(given: &[OsString], is_cxx: bool) -> Result<Status> {
    let toolchain = Toolchain::default();
    let scratch = tempfile::Builder::new().prefix("mirtool-cc").tempdir().context("cannot make a temporary folder")?;
    let mut arguments: Vec<OsString> = Vec::new();
    if is_cxx {
        arguments.push("--driver-mode=g++".into());
    }
    if std::io::stderr().is_terminal() {
        arguments.push("-fcolor-diagnostics".into());
    }
    arguments.extend_from_slice(given);
    let mut clang = toolchain.clang()?;
    clang.args(&arguments);
    let listed = match Jobs::of(&toolchain, &arguments, scratch.path()) {
        Ok(listed) => listed,
        Err(error) if error.is::<ToolFailure>() => return execute(&mut clang),
        Err(error) => return leave_to_clang("this command", &error.to_string(), &mut clang),
    };
    let has = |flag: &str| given.iter().any(|word| word.as_encoded_bytes().starts_with(flag.as_bytes()));
    if let Some(job) = listed.jobs.iter().find(|job| job.defers_code()) {
        return leave_to_clang(job.source(), "with -flto the linker makes the code", &mut clang);
    } else if has("-###") || !listed.jobs.iter().any(Job::makes_code) {
        return execute(&mut clang);
    } else if let Some(flag) = FOR_THE_DRIVER.into_iter().find(|flag| has(flag)) {
        return leave_to_clang("this command", &format!("only clang's driver does {flag}"), &mut clang);
    }
    run_jobs(&toolchain, &listed, given.iter().any(|word| word == "-v"), scratch.path())
}

fn run_jobs(toolchain: &Toolchain, listed: &Jobs, is_verbose: bool, scratch: &Path) -> Result<Status> {
    say(&if is_verbose { listed.remarks.concat() } else { listed.warnings().cloned().collect() });
    let mut worst = Status::Done;
    for job in &listed.jobs {
        if worst != Status::Done && !job.stands_alone() {
            continue;
        }
        if is_verbose {
            say(&job.shown());
        }
        let status = if job.makes_code() { make_code(toolchain, job, scratch)? } else { execute(&mut job.command())? };
        if status != Status::Done {
            worst = status;
        }
    }
    Ok(worst)
}

fn execute(command: &mut Command) -> Result<Status> {
    let status = command.status().with_context(|| format!("cannot run {}", command.get_program().display()))?;
    Ok(if status.success() { Status::Done } else { Status::BadInput })
}

fn leave_to_clang(what: &str, reason: &str, clang: &mut Command) -> Result<Status> {
    if std::env::var_os("MIRTOOL_STRICT").is_some_and(|value| !value.is_empty() && value != "0") {
        bail!("{what}: {reason} (MIRTOOL_STRICT forbids leaving it to clang)");
    }
    say(&format!("mirtool: {what} is compiled by clang alone: {reason}\n"));
    execute(clang)
}

fn make_code(toolchain: &Toolchain, job: &Job, scratch: &Path) -> Result<Status> {
    // The source may have to be read twice.
    let saved = scratch.join("stdin");
    if job.reads_standard_input() {
        std::io::copy(&mut std::io::stdin(), &mut File::create(&saved)?)?;
    }
    let input = || File::open(&saved).map_or(Stdio::inherit(), Stdio::from);
    match compile(toolchain, job, input(), &run_passes, scratch)? {
        Compiled::Done(warnings) => {
            _ = std::io::stderr().write_all(&warnings);
            Ok(Status::Done)
        }
        Compiled::Rejected(failure) => {
            say(&failure.stderr);
            Ok(Status::BadInput)
        }
        Compiled::GivenUp(reason) => leave_to_clang(job.source(), &reason, job.command().stdin(input())),
    }
}

/// Runs the main command, with the options of `MIRTOOL_FLAGS`. An internal fault is no refusal: it ends the build.
fn run_passes(list: &str, input: &Path, output: &Path) -> Result<Passed> {
    let flags = std::env::var("MIRTOOL_FLAGS").unwrap_or_default();
    let mut words: Vec<OsString> = vec!["mirtool".into(), format!("-passes={list}").into()];
    words.extend(
        shlex::split(&flags)
            .ok_or_else(|| anyhow!("MIRTOOL_FLAGS has an unclosed quote"))?
            .into_iter()
            .map(OsString::from),
    );
    words.extend([input.into(), "-o".into(), output.into()]);
    let matches = command::parse(&words).map_err(|error| {
        let complaint = command::complaint(&error, &words);
        Error::Usage(format!(
            "in MIRTOOL_FLAGS: {}",
            complaint.lines().next().unwrap_or_default().trim_start_matches("error: ")
        ))
    })?;
    match passes::transform(&matches) {
        Ok((_, output)) => Ok(match output.warnings.first() {
            Some(warning) => Passed::Refused(format!("only clang can report this: {}", warning.message)),
            None => Passed::Done(output.losses),
        }),
        Err(error) => match error.downcast_ref::<Located>() {
            Some(Located { error: Error::Input(problems), .. }) => Ok(Passed::Refused(problems.0[0].message.clone())),
            _ => Err(Reported(give_up(&matches, error)).into()),
        },
    }
}
