//! The main command: its declaration, the reading of the command line, and the pipeline that it asks for.

use super::arguments::{
    bare, is_set, jobs, knob_option, list, option, passes, study, switch, target_options, with_knobs, words,
};
use super::{llc_options, side_files, subcommands};
use crate::pipeline::options::Dumps;
use crate::pipeline::table::{PASSES, knobs};
use crate::pipeline::{Error, Options};
use crate::text::{Expressions, Style};
use clap::{Arg, ArgMatches, Command, value_parser};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

const EXAMPLES: &str = "Examples:
  llc -O2 -stop-before=machine-sink in.ll -o in.mir
  mirtool -passes=sink,greedy in.mir
  mirtool -passes=sink,greedy,postra-sink,shrink-wrap,pei in.mir -o out.mir -stats
  mirtool -mtriple=riscv64 -run-pass=machine-sink -verify-machineinstrs -o - test.mir | FileCheck test.mir
  mirtool check in.mir out.mir
  mirtool bisect prog.c -- --target=aarch64-linux-gnu -O2
  mirtool reduce in.mir --llc-wrong machine-cp -o test.mir
  mirtool explain in.mir --function f --reg %12
  mirtool view in.mir -o report.html
  mirtool sweep in.mir -regalloc-csr-first-time-cost=0,5000,20000
  mirtool compare old.mir new.mir --max-regression 1%

Exit status: 0 done, 1 bad input or a failed check, 2 bad usage, 3 a fault in mirtool itself.";

fn report_options() -> impl Iterator<Item = Arg> {
    [
        switch("stats", "Count what the passes did"),
        switch("stats-json", "The same, as JSON"),
        switch("time-passes", "Time each pass"),
        list("debug-only", "TOPICS", "Trace decisions").value_parser(["regalloc", "machine-sink"]),
        list("print-before", "PASSES", "Print each function before these passes"),
        list("print-after", "PASSES", "Print each function after these passes"),
        switch("print-before-all", "Print each function before every pass"),
        switch("print-after-all", "Print each function after every pass"),
        bare(option(
            "print-changed",
            "FORM",
            "Print what each pass changed, as a diff; either form is silent on the other passes",
        ))
        .default_missing_value("diff")
        .value_parser(["diff", "diff-quiet"]),
        list("filter-print-funcs", "NAMES", "Print only these functions"),
    ]
    .into_iter()
    .map(|arg| arg.help_heading("Reports, on standard error"))
}

pub fn declare() -> Command {
    let passes: String = PASSES.iter().map(|pass| format!("  {:29} {}\n", pass.name(), pass.summary)).collect();
    Command::new("mirtool")
        .version(env!("CARGO_PKG_VERSION"))
        .about(env!("CARGO_PKG_DESCRIPTION"))
        .after_help(format!("Passes:\n{passes}\n{EXAMPLES}"))
        .args_override_self(true)
        .subcommands(subcommands::all())
        .args_conflicts_with_subcommands(true)
        .subcommand_negates_reqs(true)
        .disable_help_subcommand(true)
        .args([
            Arg::new("input")
                .value_name("FILE")
                .value_parser(value_parser!(PathBuf))
                .default_value("-")
                .help("The MIR to read; - is standard input"),
            list("passes", "PASSES", "The passes to run, in order")
                .visible_alias("run-pass")
                .required_unless_present_any(llc_options::POINTS),
            Arg::new("o")
                .short('o')
                .value_name("FILE")
                .value_parser(value_parser!(PathBuf))
                .default_value("-")
                .help("Where the MIR goes; - is standard output"),
            jobs(),
            Arg::new("x")
                .short('x')
                .value_name("LANGUAGE")
                .value_parser(["mir"])
                .help("The input's language, as llc needs to be told for standard input"),
            switch("simplify-mir", "Leave out what reading would fill in"),
            option("debug-expressions", "FORM", "Print them in place, or by number, which llc reads far faster")
                .value_parser(["auto", "inline", "numbered"])
                .default_value("auto"),
            switch("verify-machineinstrs", "Verify the input, and the result of every pass").alias("verify-each"),
            switch("verify-regalloc", "Prove that every pass's result computes what its input did"),
        ])
        .args(target_options())
        .args(llc_options::options())
        .args(report_options())
        .args(side_files::options())
        .args(knobs().map(knob_option))
}

/// Gives clap the two dashes that it expects of a long option. What follows `--` is for another tool.
fn with_two_dashes(words: &[OsString]) -> Vec<OsString> {
    const TAKE_DASHES: [&str; 5] = ["mattr", "o", "test", "fails", "passes"];
    let mut converted = Vec::new();
    let mut is_value = true;
    for word in words.iter().take_while(|word| *word != "--") {
        let text = word.to_str().unwrap_or_default();
        let spelled = text.trim_start_matches('-');
        let is_option = !is_value && text.starts_with('-') && !spelled.is_empty();
        is_value = is_option && TAKE_DASHES.contains(&spelled);
        let name = spelled.split('=').next().unwrap_or_default();
        let is_short = name.len() == 1
            || name.strip_prefix(['j', 'O']).is_some_and(|level| level.len() == 1 || level.parse::<u32>().is_ok());
        converted.push(if is_option {
            format!("{}{spelled}", if is_short { "-" } else { "--" }).into()
        } else {
            word.clone()
        });
    }
    converted.extend_from_slice(&words[converted.len()..]);
    converted
}

pub fn parse(words: &[OsString]) -> Result<ArgMatches, clap::Error> {
    let first = words.get(1).and_then(|word| word.to_str()).unwrap_or_default();
    declare()
        .try_get_matches_from(with_two_dashes(words))
        .map_err(|error| misspelled_subcommand(first).unwrap_or(error))
}

/// clap's complaint about `words`, with each option spelled as it was typed.
pub fn complaint(error: &clap::Error, words: &[OsString]) -> String {
    let mut text = error.to_string();
    for typed in words.iter().filter_map(|word| word.to_str()?.split('=').next()) {
        if typed.starts_with('-') && !typed.starts_with("--") && typed.len() > 2 {
            for end in ["'", " ", "=", "["] {
                text = text.replace(&format!("'-{typed}{end}"), &format!("'{typed}{end}"));
            }
        }
    }
    // Its advice to put `--` first would only make a file's name of the option.
    text.split_inclusive('\n')
        .filter(|line| !line.contains("tip: to pass '"))
        .collect::<String>()
        .replace("\n\n\n", "\n\n")
}

/// clap takes an unknown first word for the input file.
fn misspelled_subcommand(word: &str) -> Option<clap::Error> {
    let likeness = |command: &Command| strsim::jaro_winkler(word, command.get_name());
    let nearest = subcommands::all().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))?;
    let is_meant =
        (0.8..1.0).contains(&likeness(&nearest)) && word.chars().all(char::is_alphabetic) && !Path::new(word).exists();
    let message = format!("unknown subcommand '{word}'; did you mean '{}'?\n", nearest.get_name());
    is_meant.then(|| clap::Error::raw(clap::error::ErrorKind::InvalidSubcommand, message))
}

pub fn pipeline(matches: &ArgMatches) -> Result<Options, Error> {
    let watched =
        |name: &str| if is_set(matches, &format!("{name}-all")) { Ok(PASSES.to_vec()) } else { passes(matches, name) };
    let expressions = match matches.get_one::<String>("debug-expressions").map(String::as_str) {
        Some("inline") => Expressions::InPlace,
        Some("numbered") => Expressions::Numbered,
        _ => Expressions::Auto,
    };
    let options = Options {
        style: Style { is_simplified: is_set(matches, "simplify-mir"), expressions },
        dumps: Dumps {
            before: watched("print-before")?,
            after: watched("print-after")?,
            changes: matches.contains_id("print-changed"),
            functions: words(matches, "filter-print-funcs"),
        },
        traced: words(matches, "debug-only"),
        makes_remarks: side_files::wants_remarks(matches),
        verifies_each_pass: is_set(matches, "verify-machineinstrs"),
        verifies_coalescing: is_set(matches, "verify-coalescing"),
        bisect_limit: matches.get_one::<i64>("opt-bisect-limit").and_then(|&limit| usize::try_from(limit).ok()),
        passes: llc_options::passes(matches)?,
        proves_each_pass: is_set(matches, "verify-regalloc"),
        ..study(matches)?
    };
    Ok(with_knobs(options, matches))
}
