//! The commands that clang's driver would run. Asking it spares mirtool from knowing any of the driver's options.

use super::tools::{Toolchain, capture};
use anyhow::{Context, Result};
use std::ffi::OsStr;
use std::path::Path;
use std::process::Command;

/// The lines with which the driver introduces itself.
const BANNER: [&str; 6] =
    ["Target: ", "Thread model: ", "InstalledDir: ", "Configuration file: ", "Build config: ", " (in-process)"];

pub struct Jobs {
    pub jobs: Vec<Job>,
    /// All that the driver printed besides.
    pub remarks: Vec<String>,
}

/// A program and its arguments.
#[derive(Clone)]
pub struct Job {
    pub words: Vec<String>,
}

impl Jobs {
    /// The files that pass from one job to the next are in `scratch`.
    pub fn of(toolchain: &Toolchain, arguments: &[impl AsRef<OsStr>], scratch: &Path) -> Result<Jobs> {
        let output = capture(toolchain.clang()?.arg("-###").args(arguments).env("TMPDIR", scratch))?;
        Ok(Jobs::read(&String::from_utf8(output.stderr).context("an argument is not UTF-8")?))
    }

    fn read(listing: &str) -> Jobs {
        let mut jobs = Vec::new();
        let mut remarks = Vec::new();
        let mut pending = String::new();
        for line in listing.split_inclusive('\n') {
            if pending.is_empty() && !line.starts_with(" \"") {
                remarks.push(line.to_owned());
                continue;
            }
            // An argument may hold a line break.
            pending += line;
            if let Some(words) = shlex::split(&pending) {
                jobs.push(Job { words });
                pending.clear();
            }
        }
        Jobs { jobs, remarks }
    }

    /// The driver's own warnings.
    pub fn warnings(&self) -> impl Iterator<Item = &String> {
        let is_banner =
            |line: &str| line.contains("clang version") || BANNER.iter().any(|start| line.starts_with(start));
        self.remarks.iter().filter(move |line| !is_banner(line))
    }
}

impl Job {
    pub fn has(&self, flag: &str) -> bool {
        self.words.iter().any(|word| word == flag)
    }

    /// The word after each `flag`.
    pub fn values<'a>(&'a self, flag: &'a str) -> impl Iterator<Item = &'a str> {
        self.words.windows(2).filter(move |pair| pair[0] == flag).map(|pair| pair[1].as_str())
    }

    pub fn value<'a>(&'a self, flag: &'a str) -> Option<&'a str> {
        self.values(flag).last()
    }

    fn is_compiler(&self) -> bool {
        self.words.get(1).is_some_and(|word| word == "-cc1")
    }

    /// Whether it runs the code generator.
    pub fn makes_code(&self) -> bool {
        self.is_compiler() && (self.has("-emit-obj") || self.has("-S")) && !self.has("-emit-llvm")
    }

    /// Whether it leaves code generation to the linker.
    pub fn defers_code(&self) -> bool {
        self.is_compiler() && self.words.iter().any(|word| word.starts_with("-flto="))
    }

    /// The name of the source file.
    pub fn source(&self) -> &str {
        self.value("-main-file-name").unwrap_or("-")
    }

    pub fn reads_standard_input(&self) -> bool {
        self.words.last().is_some_and(|word| word == "-")
    }

    pub fn reads_a_pipe(&self) -> bool {
        self.words.last().and_then(|word| std::fs::metadata(word).ok()).is_some_and(|found| !found.is_file())
    }

    pub fn has_debug_info(&self) -> bool {
        self.words.iter().any(|word| word.starts_with("-debug-info-kind="))
    }

    /// Whether it can run although an earlier job has failed.
    pub fn stands_alone(&self) -> bool {
        self.is_compiler() && self.words.last().is_some_and(|source| Path::new(source).exists())
    }

    /// The same job, stopped before the code generator, with its IR in `path`.
    pub fn emitting_ir(&self, path: &Path) -> Job {
        let mut words = self.words.clone();
        for (word, previous) in words.iter_mut().skip(1).zip(&self.words) {
            if matches!(word.as_str(), "-emit-obj" | "-S") {
                *word = "-emit-llvm".into();
            } else if previous == "-o" {
                *word = path.to_string_lossy().into();
            }
        }
        // The order of a value's uses bears on the code, and text would lose it.
        words.insert(2, "-emit-llvm-uselists".into());
        Job { words }
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]);
        command
    }

    /// As `clang -v` shows it.
    pub fn shown(&self) -> String {
        let arguments =
            self.words[1..].iter().map(|word| if word.contains(' ') { format!("{word:?}") } else { word.clone() });
        format!(" {:?} {}\n", self.words[0], arguments.collect::<Vec<_>>().join(" "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jobs_are_told_from_warnings_and_keep_their_arguments_whole() {
        let listing = "Debian clang version 22.1.8\nTarget: x\nclang: warning: unused\n (in-process)\n \
                       \"clang\" \"-cc1\" \"-S\" \"-D\" \"A=\\\"a\nb \\$\\\"\" \"-o\" \"-\" \"t.c\"\n \"ld\" \"-S\"\n";
        let found = Jobs::read(listing);
        assert_eq!(found.warnings().collect::<Vec<_>>(), ["clang: warning: unused\n"]);
        assert_eq!(found.jobs.iter().map(Job::makes_code).collect::<Vec<_>>(), [true, false]);
        assert_eq!(found.jobs[0].value("-D"), Some("A=\"a\nb $\""));
        let front = found.jobs[0].emitting_ir(Path::new("t.ll"));
        assert!(!front.makes_code() && front.value("-o") == Some("t.ll"));
    }
}
