//! An IR module with llc's flags for it, from which MIR can be had at any point of the pipeline.

use super::flags;
use super::jobs::{Job, Jobs};
use super::tools::{ToolFailure, Toolchain, capture};
use anyhow::{Context, Result, anyhow};
use std::path::{Path, PathBuf};
use std::process::Command;

const IR: [&str; 2] = ["ll", "bc"];
const LANGUAGES: [&str; 10] = ["c", "i", "cc", "cpp", "cxx", "C", "ii", "m", "mm", "cl"];

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|&known| found == known))
}

/// Whether `path` names source code or IR, from which the toolchain makes MIR.
pub fn is_source(path: &Path) -> bool {
    has_extension(path, &IR) || is_language(path)
}

/// Whether `path` names a file for clang.
pub fn is_language(path: &Path) -> bool {
    has_extension(path, &LANGUAGES)
}

pub struct Program<'t> {
    toolchain: &'t Toolchain,
    pub ir: PathBuf,
    pub flags: Vec<String>,
}

impl<'t> Program<'t> {
    /// `flags` are llc's for IR, and clang's for source code. Either way, `-O2` is the default.
    pub fn of_file(toolchain: &'t Toolchain, path: &Path, flags: &[String], scratch: &Path) -> Result<Self> {
        std::fs::metadata(path).with_context(|| format!("cannot read {}", path.display()))?;
        // A name that starts with a dash must not pass for an option.
        let source = if path.to_string_lossy().starts_with('-') { Path::new(".").join(path) } else { path.into() };
        if has_extension(path, &IR) {
            return Ok(Program { toolchain, ir: source, flags: [&["-O2".into()], flags].concat() });
        }
        let mut arguments = vec![PathBuf::from("-O2")];
        arguments.extend(flags.iter().map(PathBuf::from));
        arguments.extend(["-fno-lto".into(), "-S".into(), "-o".into(), scratch.join("unused.s"), source]);
        let with_diagnostics = |error: anyhow::Error| match error.downcast_ref::<ToolFailure>() {
            Some(failure) => anyhow!("clang cannot compile {}:\n{}", path.display(), failure.stderr.trim_end()),
            None => error,
        };
        let listed = Jobs::of(toolchain, &arguments, scratch).map_err(with_diagnostics)?;
        let job = listed.jobs.iter().find(|job| job.makes_code()).context("with these flags, clang makes no code")?;
        let ir = scratch.join("program.ll");
        capture(&mut job.emitting_ir(&ir).command()).map_err(with_diagnostics)?;
        Program::of_job(toolchain, job, ir)
    }

    /// As [`Program::of_file`], with the names of locals kept, and with `names_variables` those of values too.
    pub fn for_reports(
        toolchain: &'t Toolchain,
        path: &Path,
        flags: &[String],
        names_variables: bool,
        scratch: &Path,
    ) -> Result<Self> {
        let mut all = Vec::new();
        if !has_extension(path, &IR) {
            all.push("-fno-discard-value-names".into());
            all.extend(names_variables.then(|| "-g".into()));
        }
        all.extend_from_slice(flags);
        let mut program = Program::of_file(toolchain, path, &all, scratch)?;
        // Otherwise x86 names the instruction that makes a value, and never the slot that holds it.
        program.flags.push("-experimental-debug-variable-locations=false".into());
        // With this, llc may crash as it prints a GPU's MIR.
        program.flags.retain(|flag| flag != "-emit-call-site-info");
        Ok(program)
    }

    /// `ir` is what the front end of `job` has made.
    pub(super) fn of_job(toolchain: &'t Toolchain, job: &Job, ir: PathBuf) -> Result<Self> {
        let text = String::from_utf8_lossy(&std::fs::read(&ir)?).into_owned();
        let flags = flags::for_llc(job, &text);
        // clang prints the order of the uses of inline assembly and of labels, which llc cannot read.
        let unreadable = ["uselistorder ptr asm ", "uselistorder ptr blockaddress("];
        let is_readable = |line: &&str| !unreadable.iter().any(|start| line.trim_start().starts_with(start));
        std::fs::write(&ir, text.split_inclusive('\n').filter(is_readable).collect::<String>())?;
        Ok(Program { toolchain, ir, flags })
    }

    pub fn llc(&self) -> Result<Command> {
        let mut command = self.toolchain.llc()?;
        command.args(&self.flags);
        Ok(command)
    }

    /// Writes the MIR at `point`, such as `-stop-after=greedy`, to `output`, and returns it.
    pub fn mir_at(&self, point: &str, output: &Path) -> Result<String> {
        capture(self.llc()?.arg(point).arg(&self.ir).arg("-o").arg(output))?;
        crate::text::decode(std::fs::read(output)?).map_err(|problem| anyhow!("llc's MIR: {}", problem.message))
    }
}
