//! `mirtool update-checks`: runs the RUN lines of each test, and rewrites its CHECK lines.

use super::{Status, arguments, complain, files};
use crate::golden::{Form, Run, RunLine, run_lines, update};
use anyhow::{Context, Result, bail};
use clap::ArgMatches;
use std::fs::{self, File};
use std::path::Path;
use std::process::{Command, Stdio};

pub fn run(matches: &ArgMatches) -> Result<Status> {
    let mut status = Status::Done;
    for path in arguments::paths(matches, "inputs") {
        if let Err(error) = update_file(matches, &path) {
            status = complain(&format!("{}: {error:#}", path.display()), Status::BadInput);
        }
    }
    Ok(status)
}

fn update_file(matches: &ArgMatches, path: &Path) -> Result<()> {
    let test = files::read(path)?.text;
    let mut form = Form::recorded_in(&test).unwrap_or_default();
    if matches.contains_id("prefixes") {
        form.prefixes = arguments::words(matches, "prefixes");
    }
    form.has_frame_size = matches.get_one("frame-size").copied().unwrap_or(form.has_frame_size);
    let scratch = tempfile::tempdir()?;
    let mut runs = Vec::new();
    for line in run_lines(&test, path, &scratch.path().join("t"))? {
        let output = if line.is_mirtools() { Some(execute(&line, scratch.path())?) } else { None };
        runs.push(Run { prefixes: line.prefixes, output: output.filter(|text| text.contains("\nbody:")) });
    }
    let updated = update(&test, &runs, &form)?;
    if updated == test {
        Ok(())
    } else if arguments::is_set(matches, "check") {
        bail!("its checks are out of date")
    } else {
        files::write(path, &[updated])
    }
}

/// Runs this mirtool for each command, and returns what FileCheck would read.
fn execute(line: &RunLine, scratch: &Path) -> Result<String> {
    let piped = scratch.join("piped");
    fs::write(&piped, "")?;
    for words in &line.commands {
        let mut command = Command::new(std::env::current_exe()?);
        let done = command.args(&words[1..]).stdin(Stdio::from(File::open(&piped)?)).output()?;
        if !done.status.success() {
            bail!("`{}` fails:\n{}", words.join(" "), String::from_utf8_lossy(&done.stderr).trim_end());
        }
        fs::write(&piped, done.stdout)?;
    }
    if let Some(path) = &line.redirection {
        fs::write(path, fs::read(&piped)?).with_context(|| format!("cannot write {path}"))?;
    }
    // A file that another tool would have written is not there.
    Ok(fs::read_to_string(line.checked_file.as_ref().map_or(piped, Into::into)).unwrap_or_default())
}
