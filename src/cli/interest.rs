//! What `mirtool reduce` asks of each candidate: the user's command, or one of the ready-made tests.
//!
//! A ready-made test first notes how the input fails. A candidate must fail the same way, so that the search does not
//! drift to another fault.

use super::{arguments, files};
use crate::pipeline::compare::compare;
use crate::pipeline::options::TargetChoice;
use crate::pipeline::{Error, Verdict};
use crate::reduce::{Interrupted, Test};
use crate::toolchain::{ToolFailure, Toolchain};
use anyhow::{Context, Result, bail};
use clap::ArgMatches;
use regex_lite::Regex;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use tempfile::TempDir;
use wait_timeout::ChildExt;

pub static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

enum Kind {
    Command(Vec<String>),
    Fails(Vec<String>),
    LlcCrashes(String),
    LlcWrong(String),
}

pub struct Runner {
    kind: Kind,
    toolchain: Toolchain,
    llc_flags: Vec<String>,
    pub target: TargetChoice,
    timeout: Duration,
    scratch: TempDir,
    /// How the input fails.
    pub symptom: String,
}

fn split(option: &str, line: &str) -> Result<Vec<String>> {
    let words = if Path::new(line).is_file() { Some(vec![line.to_owned()]) } else { shlex::split(line) };
    let words = words.filter(|words| !words.is_empty());
    Ok(words.ok_or_else(|| Error::Usage(format!("--{option} is empty, or has an unclosed quote")))?)
}

/// `message` without the names and numbers that change as the code shrinks.
fn generalised(message: &str) -> String {
    let particular = Regex::new(r"'[^']*'|[%$@/]\S+|\b\d+\b").expect("the pattern is well formed");
    particular.replace_all(message, "_").into_owned()
}

impl Runner {
    pub fn new(matches: &ArgMatches, input: &str) -> Result<Runner> {
        let word = |name| arguments::word(matches, name);
        let kind = match (word("test"), word("fails"), word("llc-crashes")) {
            (Some(line), ..) => Kind::Command(split("test", line)?),
            (_, Some(line), _) => Kind::Fails(split("fails", line)?),
            (.., Some(pass)) => Kind::LlcCrashes(pass.into()),
            _ => Kind::LlcWrong(word("llc-wrong").unwrap_or_default().into()),
        };
        let llc_flags = [arguments::target(matches).as_flags(), arguments::words(matches, "flags")].concat();
        let own_flags = if let Kind::Fails(flags) = &kind { &flags[..] } else { &[] };
        let mut runner = Runner {
            target: TargetChoice::from_llc_flags(&[&llc_flags, own_flags].concat()),
            kind,
            toolchain: arguments::toolchain(matches),
            llc_flags,
            timeout: Duration::from_secs(matches.get_one::<u32>("timeout").map_or(0, |&seconds| seconds.into())),
            scratch: tempfile::Builder::new().prefix("mirtool-reduce").tempdir()?,
            symptom: String::new(),
        };
        runner.symptom = match runner.examine(input, 0)? {
            Ok(symptom) => symptom,
            Err(reason) => bail!("the test does not hold of the input: {reason}"),
        };
        Ok(runner)
    }

    /// Runs `command` in the folder of a lane. Returns how it failed, if it did; running out of time is an `Err` inside.
    fn run(&self, command: &mut Command, folder: &Path) -> Result<Result<Option<ToolFailure>, String>> {
        let tool = Path::new(command.get_program()).file_name().unwrap_or_default().to_string_lossy().into_owned();
        let log = folder.join("stderr");
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(&log)?);
        // What a test leaves in the temporary folder goes with the rest.
        command.env("TMPDIR", folder).env("LLVM_DISABLE_SYMBOLIZATION", "1");
        let mut child = command.spawn().with_context(|| format!("cannot run {}", command.get_program().display()))?;
        let status = child.wait_timeout(self.timeout)?;
        if status.is_none() {
            child.kill()?;
            child.wait()?;
        }
        if IS_INTERRUPTED.load(Ordering::Relaxed) {
            return Err(Interrupted.into());
        }
        let Some(status) = status else { return Ok(Err(format!("{tool} takes more than --timeout"))) };
        let stderr = String::from_utf8_lossy(&fs::read(log)?).into_owned();
        Ok(Ok((!status.success()).then_some(ToolFailure { tool, status, stderr })))
    }

    fn llc(&self, pass: &str, input: &Path, output: &Path) -> Result<Command> {
        let mut llc = self.toolchain.llc()?;
        llc.args(&self.llc_flags).arg(format!("-run-pass={pass}")).arg(input).arg("-o").arg(output);
        Ok(llc)
    }

    /// How `candidate` shows what is wanted, or why it does not.
    fn examine(&self, candidate: &str, lane: usize) -> Result<Result<String, String>> {
        let folder = self.scratch.path().join(lane.to_string());
        fs::create_dir_all(&folder)?;
        let input = folder.join("candidate.mir");
        let output = folder.join("result.mir");
        fs::write(&input, candidate)?;
        let mut command = self.command(&input, &output)?;
        let failure = match self.run(&mut command, &folder)? {
            Ok(failure) => failure,
            Err(reason) => return Ok(Err(reason)),
        };
        let symptom = match (&self.kind, failure) {
            (Kind::Command(_), None) => return Ok(Ok(String::new())),
            (Kind::Fails(_), Some(failure)) if failure.status.code() != Some(2) => {
                return Ok(Ok(own_failure(&failure)));
            }
            (Kind::LlcCrashes(_), Some(failure)) if failure.is_crash() => Ok(generalised(&failure.cause())),
            (Kind::LlcWrong(_), None) => self.wrongness(candidate, &output),
            (_, Some(failure)) => Err(failure.to_string()),
            (_, None) => Err("it compiles without a failure".into()),
        };
        // llc may do anything with code that its own verifier rejects.
        if symptom.is_ok() {
            let mut verifier = self.llc("none", &input, &output)?;
            if let Ok(Some(failure)) = self.run(verifier.arg("-verify-machineinstrs"), &folder)? {
                return Ok(Err(format!("before the pass runs, {failure}")));
            }
        }
        Ok(symptom)
    }

    fn command(&self, input: &Path, output: &Path) -> Result<Command> {
        let (program, arguments) = match &self.kind {
            Kind::LlcCrashes(pass) | Kind::LlcWrong(pass) => return self.llc(pass, input, output),
            Kind::Command(words) if Path::new(&words[0]).is_file() => {
                (Path::new(".").join(&words[0]), words[1..].to_vec())
            }
            Kind::Command(words) => (PathBuf::from(&words[0]), words[1..].to_vec()),
            Kind::Fails(flags) => (std::env::current_exe()?, [flags.clone(), self.target.as_flags()].concat()),
        };
        let mut command = Command::new(program);
        command.args(arguments).arg(input);
        Ok(command)
    }

    fn wrongness(&self, candidate: &str, result: &Path) -> Result<String, String> {
        let result = files::read(result).map_err(|error| error.to_string())?;
        let checked = compare([candidate, &result.text], &self.target, &[], 1)
            .map_err(|(_, problems)| problems[0].message.clone())?;
        let wrong = checked.iter().find(|each| each.verdict == Verdict::Wrong).ok_or("no function is wrong")?;
        Ok(generalised(wrong.reason().unwrap_or_default()))
    }
}

/// The first error and, after an internal fault's heading, the second.
fn own_failure(failure: &ToolFailure) -> String {
    let count = if failure.status.code() == Some(3) { 2 } else { 1 };
    let errors = failure.stderr.lines().filter_map(|line| line.split_once("error: ")).take(count);
    let messages: Vec<&str> =
        errors.map(|(_, message)| message.split(": expected ").next().unwrap_or(message)).collect();
    format!("{}: {}", failure.status, generalised(&messages.join(": ")))
}

impl Test for Runner {
    fn holds(&self, candidate: &str, lane: usize) -> Result<bool> {
        Ok(self.examine(candidate, lane)?.is_ok_and(|symptom| symptom == self.symptom))
    }
}
