//! The input of a report: MIR as it is, or source code and IR by way of clang and llc.

use super::diagnostics::Source;
use super::{Located, arguments, files};
use crate::mir::Problem;
use crate::pipeline::input::Input;
use crate::pipeline::{self, Error, Options};
use crate::toolchain::compile::{Passed, advance_to_last_round};
use crate::toolchain::hand_over::HandOver;
use crate::toolchain::{Program, Toolchain, is_language, is_source};
use anyhow::{Context, Result};
use clap::ArgMatches;
use std::path::Path;
use tempfile::TempDir;

#[derive(Clone, Copy, PartialEq)]
pub enum Allocator {
    Llc,
    Mirtool,
}

impl Allocator {
    pub fn chosen(matches: &ArgMatches) -> Allocator {
        if arguments::word(matches, "allocator") == Some("mirtool") { Allocator::Mirtool } else { Allocator::Llc }
    }

    pub fn name(self) -> &'static str {
        if self == Allocator::Llc { "llc" } else { "mirtool" }
    }

    pub fn other(self) -> Allocator {
        if self == Allocator::Llc { Allocator::Mirtool } else { Allocator::Llc }
    }
}

/// Refuses options that could not act, since no input is source code.
pub fn demand_source<'p>(matches: &ArgMatches, mut paths: impl Iterator<Item = &'p Path>) -> Result<(), Error> {
    let is_needed = ["allocator", "flags"].iter().any(|name| matches.try_contains_id(name).unwrap_or(false));
    if is_needed && !paths.any(is_source) {
        return Err(Error::Usage("--allocator and flags after -- are for source code and IR, not for MIR".into()));
    }
    Ok(())
}

/// One file of source code or IR, ready for llc.
pub struct Build<'t> {
    program: Program<'t>,
    name: String,
    scratch: TempDir,
}

impl<'t> Build<'t> {
    /// With `names_variables`, debug information is added. It does not change the code.
    pub fn new(toolchain: &'t Toolchain, path: &Path, matches: &ArgMatches, names_variables: bool) -> Result<Self> {
        let scratch = tempfile::Builder::new().prefix("mirtool").tempdir().context("cannot make a temporary folder")?;
        let mut flags = arguments::words(matches, "flags");
        if is_language(path) {
            flags.extend(arguments::word(matches, "mtriple").map(|triple| format!("--target={triple}")));
        }
        let mut program = Program::for_reports(toolchain, path, &flags, names_variables, scratch.path())?;
        for option in arguments::target_options() {
            let name = option.get_id().as_str();
            if matches.contains_id(name) {
                let prefix = format!("-{name}=");
                program.flags.retain(|flag| name == "mattr" || !flag.starts_with(&prefix));
                program.flags.push(prefix + &arguments::words(matches, name).join(","));
            }
        }
        Ok(Build { program, name: path.display().to_string(), scratch })
    }

    pub fn before_allocation(&self) -> Result<Source> {
        self.at("-stop-before=greedy")
    }

    /// llc runs once for each point.
    fn at(&self, point: &str) -> Result<Source> {
        let path = self.scratch.path().join(format!("at{point}.mir"));
        let text = if path.exists() { files::read(&path)?.text } else { self.program.mir_at(point, &path)? };
        Ok(Source { name: format!("{} (MIR at {point})", self.name), text })
    }

    /// llc's finished code, or the code that mirtool's passes are to finish.
    pub fn code_for(&self, allocator: Allocator, options: &Options) -> Result<Source> {
        if allocator == Allocator::Llc {
            return self.at("-stop-after=prologepilog");
        }
        let raw = self.before_allocation()?;
        let triple = Input::new(&raw.text, &options.target).map(|input| input.triple).unwrap_or_default();
        let Some(hand_over) = HandOver::of(&triple) else { return Ok(raw) };
        let path = self.scratch.path().join("advanced.mir");
        std::fs::write(&path, &raw.text)?;
        let passes = |list: &str, input: &Path, output: &Path| run_round(options, list, input, output);
        advance_to_last_round(&self.program, hand_over, &passes, &path)?;
        Ok(Source { text: files::read(&path)?.text, ..raw })
    }
}

/// Runs an early round of allocation with the knobs of the report, and none of its listeners.
fn run_round(options: &Options, list: &str, input: &Path, output: &Path) -> Result<Passed> {
    let round = Options { target: options.target.clone(), settings: options.settings.clone(), ..Options::new(list)? };
    let source = files::read(input)?;
    let result = pipeline::run(&source.text, &round).map_err(|error| Located::new(error, &source))?;
    files::write(output, &result.pieces)?;
    Ok(Passed::Done(result.losses))
}

/// The functions that `--function` names, or else all.
pub fn chosen(input: &Input, matches: &ArgMatches) -> Result<Vec<usize>, Problem> {
    let mut numbers: Vec<usize> = match matches.get_many::<String>("function") {
        Some(names) => names.map(|name| input.number_of(name)).collect::<Result<_, _>>()?,
        None => (0..input.documents.functions.len()).collect(),
    };
    numbers.sort_unstable();
    numbers.dedup();
    if numbers.is_empty() { Err(Problem::new("the file holds no machine function")) } else { Ok(numbers) }
}
