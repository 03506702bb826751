//! Does the work of one compile job of clang's, with mirtool's passes in the place of llc's.
//!
//! The job's output is written last, and only on success. So if this gives up, the job itself can still run.

use super::flags;
use super::hand_over::{HandOver, Stretch};
use super::jobs::Job;
use super::program::Program;
use super::tools::{ToolFailure, Toolchain, capture};
use crate::target::{Loss, Warning};
use anyhow::{Context, Result};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// What mirtool's passes made of a file.
pub enum Passed {
    Done(Vec<Warning>),
    Refused(String),
}

/// Runs these passes from the first file to the second.
pub type Passes<'a> = &'a dyn Fn(&str, &Path, &Path) -> Result<Passed>;

pub enum Compiled {
    /// With the warnings of clang and llc.
    Done(Vec<u8>),
    /// The source has errors.
    Rejected(ToolFailure),
    /// Why the job is left to clang.
    GivenUp(String),
}

/// Why an attempt gave no code.
enum Obstacle {
    Refusal(String),
    /// llc would lose something, unless it has this flag from the start.
    NeedsFlag(&'static str),
    Loss(String),
}

/// Code that is ready for llc's last passes.
struct Framed {
    path: PathBuf,
    names_labels: bool,
    /// What llc's assembly will lack.
    directives: String,
}

pub fn compile(toolchain: &Toolchain, job: &Job, input: Stdio, passes: Passes, scratch: &Path) -> Result<Compiled> {
    let triple = job.value("-triple").unwrap_or_default();
    let Some(hand_over) = HandOver::of(triple) else {
        return Ok(Compiled::GivenUp(format!("the target '{triple}' is not supported")));
    };
    if let Some(flag) = flags::beyond_llc(job) {
        return Ok(Compiled::GivenUp(format!("llc cannot take over {flag}")));
    }
    if job.reads_a_pipe() {
        return Ok(Compiled::GivenUp("its source can be read only once".into()));
    }
    let ir = scratch.join("in.ll");
    let diagnostics = match capture(job.emitting_ir(&ir).command().stdin(input)) {
        Ok(output) => output.stderr,
        Err(error) => return Ok(Compiled::Rejected(error.downcast()?)),
    };
    let mut program = Program::of_job(toolchain, job, ir)?;
    program.flags.extend(hand_over.flags.iter().map(|flag| flag.to_string()));
    let mut compilation = Compilation { toolchain, job, program, passes, scratch };
    match compilation.run(hand_over) {
        Ok(Compiled::Done(warnings)) => Ok(Compiled::Done([diagnostics, warnings].concat())),
        Err(error) if error.is::<ToolFailure>() || error.is::<Warned>() => Ok(Compiled::GivenUp(error.to_string())),
        other => other,
    }
}

/// Only clang can place a warning of the code generator's in the source, and knows whether it is an error.
#[derive(Debug, thiserror::Error)]
#[error("only clang can report this: {0}")]
struct Warned(String);

fn without_warnings(llc: &mut Command) -> Result<()> {
    let said = capture(llc)?.stderr;
    match String::from_utf8_lossy(&said).lines().find_map(|line| line.split_once("warning: ")) {
        Some((_, warning)) => Err(Warned(warning.into()).into()),
        None => Ok(()),
    }
}

fn lost_directives(warning: &Warning) -> String {
    let Loss::VariantConvention(directive) = warning.loss else { return String::new() };
    let quoted =
        |name: &String| name.trim_start_matches('\x01').replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
    warning.functions.iter().map(|name| format!("\t{directive}\t\"{}\"\n", quoted(name))).collect()
}

struct Compilation<'a> {
    toolchain: &'a Toolchain,
    job: &'a Job,
    program: Program<'a>,
    passes: Passes<'a>,
    scratch: &'a Path,
}

impl Compilation<'_> {
    /// Code that needs a pass of llc's in the middle is refused in one stretch, and may go through in pieces.
    fn run(&mut self, hand_over: HandOver) -> Result<Compiled> {
        let mut refusal = String::new();
        for route in hand_over.routes(|feature| self.job.has(feature), self.job.has_debug_info()) {
            loop {
                let followed = self.follow(&route);
                if followed.as_ref().is_err_and(|error| error.is::<ToolFailure>()) && !refusal.is_empty() {
                    return Ok(Compiled::GivenUp(refusal));
                }
                match followed? {
                    Ok(framed) => return self.finish(&framed).map(Compiled::Done),
                    Err(Obstacle::NeedsFlag(flag)) => self.program.flags.push(flag.into()),
                    Err(Obstacle::Loss(reason)) => return Ok(Compiled::GivenUp(reason)),
                    Err(Obstacle::Refusal(reason)) => {
                        refusal = reason;
                        break;
                    }
                }
            }
        }
        Ok(Compiled::GivenUp(refusal))
    }

    /// Takes the program through each of `route`'s stretches, with llc before and between them.
    fn follow(&self, route: &[Stretch]) -> Result<Result<Framed, Obstacle>> {
        let before = self.scratch.join("before.mir");
        let mut framed =
            Framed { path: self.scratch.join("after.mir"), names_labels: false, directives: String::new() };
        for (position, stretch) in route.iter().enumerate() {
            let mut llc = self.program.llc()?;
            match route[..position].last() {
                Some(previous) => llc.arg(format!("-start-after={}", previous.start_after)).arg(&framed.path),
                None => llc.arg(&self.program.ir),
            };
            without_warnings(llc.arg(format!("-stop-before={}", stretch.stop_before)).arg("-o").arg(&before))?;
            let warnings = match (self.passes)(stretch.passes, &before, &framed.path)? {
                Passed::Done(warnings) => warnings,
                Passed::Refused(reason) => return Ok(Err(Obstacle::Refusal(reason))),
            };
            framed.names_labels |= warnings.iter().any(|warning| warning.loss == Loss::GotoLabel);
            framed.directives = warnings.iter().map(lost_directives).collect();
            if let Some(obstacle) = warnings.iter().find_map(|warning| self.obstacle(warning)) {
                return Ok(Err(obstacle));
            }
        }
        Ok(Ok(framed))
    }

    fn obstacle(&self, warning: &Warning) -> Option<Obstacle> {
        let way_round = match warning.loss {
            // Every route ends in mirtool's frames, and `finish` sees to labels and directives.
            Loss::PushedArguments | Loss::GotoLabel | Loss::VariantConvention(_) => return None,
            Loss::LabelNames => Some("-save-temp-labels"),
            Loss::OffsetsDuringPushes => Some("-no-x86-call-frame-opt"),
            Loss::Lasting => None,
        };
        Some(match way_round {
            Some(flag) if !self.program.flags.iter().any(|given| given == flag) => Obstacle::NeedsFlag(flag),
            _ => Obstacle::Loss(warning.problem.message.clone()),
        })
    }

    /// Writes the job's output, and returns the warnings of doing so.
    fn finish(&self, framed: &Framed) -> Result<Vec<u8>> {
        let wants_object = self.job.has("-emit-obj");
        let goes_by_assembly = !wants_object
            || framed.names_labels
            || !framed.directives.is_empty()
            || flags::needs_clangs_assembler(self.job);
        let mut made = self.scratch.join("code");
        let mut llc = self.program.llc()?;
        llc.arg("-start-after=prologepilog").arg(&framed.path).arg("-o").arg(&made);
        if framed.names_labels {
            llc.arg("-no-integrated-as");
        }
        if !goes_by_assembly {
            llc.arg("-filetype=obj");
            llc.args(self.job.value("-split-dwarf-output").map(|path| format!("-split-dwarf-output={path}")));
        }
        without_warnings(&mut llc)?;
        let mut warnings = Vec::new();
        std::fs::File::options().append(true).open(&made)?.write_all(framed.directives.as_bytes())?;
        if wants_object && goes_by_assembly {
            let assembly = std::mem::replace(&mut made, self.scratch.join("object"));
            let mut assembler = self.toolchain.clang()?;
            warnings.extend(
                capture(assembler.args(flags::for_assembler(self.job)).arg(assembly).arg("-o").arg(&made))?.stderr,
            );
        }
        let code = std::fs::read(made)?;
        match self.job.value("-o").unwrap_or("-") {
            "-" => std::io::stdout().write_all(&code).context("cannot write <stdout>")?,
            path => std::fs::write(path, code).with_context(|| format!("cannot write {path}"))?,
        }
        Ok(warnings)
    }
}

/// Takes the MIR at `path` from before the first round of allocation to before the last, in mirtool's way.
pub fn advance_to_last_round(program: &Program, hand_over: HandOver, passes: Passes, path: &Path) -> Result<()> {
    let routes = hand_over.routes(|_| true, true);
    let between = path.with_extension("between.mir");
    for (stretch, next) in routes[0].iter().zip(&routes[0][1..]) {
        if let Passed::Refused(reason) = passes(stretch.passes, path, &between)? {
            return Err(anyhow::anyhow!(reason));
        }
        let points = [format!("-start-after={}", stretch.start_after), format!("-stop-before={}", next.stop_before)];
        capture(program.llc()?.args(points).arg(&between).arg("-o").arg(path))?;
    }
    Ok(())
}
