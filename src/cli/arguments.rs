//! The options, spelled as LLVM spells them: one dash or two, `=value` or the next word.

use super::{side_files, subcommands};
use crate::knobs::{Knob, KnobKind};
use crate::pipeline::options::{Dumps, TargetChoice, passes_named};
use crate::pipeline::table::{PASSES, Pass, knobs};
use crate::pipeline::{Error, Options};
use crate::text::{Expressions, Style};
use clap::builder::BoolishValueParser;
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

const EXAMPLES: &str = "Examples:
  llc -O2 -stop-before=machine-sink in.ll -o in.mir
  mirtool -passes=sink,greedy in.mir
  mirtool -passes=sink,greedy,postra-sink,shrink-wrap,pei in.mir -o out.mir -stats
  mirtool -mtriple=riscv64 -run-pass=machine-sink -verify-machineinstrs -o - test.mir | FileCheck test.mir
  mirtool check in.mir out.mir
  mirtool explain in.mir --function f --reg %12
  mirtool view in.mir -o report.html
  mirtool sweep in.mir -regalloc-csr-first-time-cost=0,5000,20000
  mirtool compare old.mir new.mir --max-regression 1%

Exit status: 0 done, 1 bad input or a failed check, 2 bad usage, 3 a fault in mirtool itself.";

pub fn option(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).value_name(value).help(help)
}

pub fn list(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    option(name, value, help).action(ArgAction::Append).value_delimiter(',').allow_hyphen_values(true)
}

/// A boolean may be given bare, so its value cannot be the next word.
fn bare(arg: Arg) -> Arg {
    arg.num_args(0..=1).require_equals(true).default_missing_value("true")
}

pub fn switch(name: &'static str, help: &'static str) -> Arg {
    bare(option(name, "BOOL", help)).value_parser(BoolishValueParser::new()).hide_possible_values(true)
}

pub fn knob_option(knob: &'static Knob) -> Arg {
    let values = match knob.kind {
        KnobKind::Flag => "BOOL".into(),
        KnobKind::Number => "N".into(),
        KnobKind::Choice(words) => words.join("|"),
    };
    let help = format!("{} [default: {}]", knob.help, knob.show(knob.default));
    let arg = Arg::new(knob.name)
        .long(knob.name)
        .value_name(values)
        .help(help)
        .help_heading("Knobs")
        .value_parser(|text: &str| knob.parse(text));
    if let KnobKind::Flag = knob.kind { bare(arg) } else { arg }
}

/// A knob that takes a list of values.
pub fn knob_list_option(knob: &'static Knob) -> Arg {
    knob_option(knob)
        .action(ArgAction::Append)
        .value_delimiter(',')
        .help_heading("Knobs, each with a comma-separated list")
}

pub fn target_options() -> impl Iterator<Item = Arg> {
    [
        option("mtriple", "TRIPLE", "The target, in place of the IR module's"),
        option("march", "ARCH", "The architecture, in place of the triple's"),
        option("mcpu", "CPU", "The CPU of functions that name none"),
        list("mattr", "+A,-B", "Features to turn on or off"),
        option("target-abi", "ABI", "The ABI, in place of the IR module's"),
        option("frame-pointer", "WHEN", "Frame pointers of functions that do not say").value_parser([
            "all",
            "non-leaf",
            "non-leaf-no-reserve",
            "reserved",
            "none",
        ]),
    ]
    .into_iter()
    .map(|arg| arg.help_heading("Target"))
}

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
        bare(option("print-changed", "FORM", "Print what each pass changed, as a diff"))
            .default_missing_value("diff")
            .value_parser(["diff", "diff-quiet"]),
        list("filter-print-funcs", "NAMES", "Print only these functions"),
    ]
    .into_iter()
    .map(|arg| arg.help_heading("Reports, on standard error"))
}

pub fn jobs() -> Arg {
    Arg::new("j")
        .short('j')
        .value_name("N")
        .value_parser(value_parser!(u16).range(1..))
        .help("How many functions to work on at once [default: one a core]")
}

pub fn command() -> Command {
    let passes: String = PASSES.iter().map(|pass| format!("  {:30}{}\n", pass.name(), pass.summary)).collect();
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
            list("passes", "PASSES", "The passes to run, in order").visible_alias("run-pass").required(true),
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
            switch("verify-machineinstrs", "Verify the input, and the result of every pass"),
            switch("verify-regalloc", "Prove that every pass's result computes what its input did"),
        ])
        .args(target_options())
        .args(report_options())
        .args(side_files::options())
        .args(knobs().map(knob_option))
}

/// Gives clap the two dashes that it expects of a long option.
fn with_two_dashes(words: Vec<OsString>) -> Vec<OsString> {
    let mut is_value = true;
    let convert = |word: OsString| {
        let text = word.to_str().unwrap_or_default();
        let name = text.trim_start_matches('-').split('=').next().unwrap_or_default();
        let is_option = !std::mem::replace(&mut is_value, matches!(text, "-mattr" | "--mattr" | "-o"))
            && text.starts_with('-')
            && !name.is_empty();
        let is_short = name.len() == 1 || name.strip_prefix('j').is_some_and(|count| count.parse::<u32>().is_ok());
        if is_option {
            format!("{}{}", if is_short { "-" } else { "--" }, text.trim_start_matches('-')).into()
        } else {
            word
        }
    };
    words.into_iter().map(convert).collect()
}

pub fn parse(words: Vec<OsString>) -> Result<ArgMatches, clap::Error> {
    let first = words.get(1).and_then(|word| word.to_str()).unwrap_or_default().to_owned();
    command()
        .try_get_matches_from(with_two_dashes(words))
        .map_err(|error| misspelled_subcommand(&first).unwrap_or(error))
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

pub fn is_set(matches: &ArgMatches, name: &str) -> bool {
    matches.get_one(name) == Some(&true)
}

pub fn threads(matches: &ArgMatches) -> usize {
    matches.get_one::<u16>("j").map_or(0, |&count| count.into())
}

pub fn wants_json(matches: &ArgMatches) -> bool {
    word(matches, "format") == Some("json")
}

pub fn word<'m>(matches: &'m ArgMatches, name: &str) -> Option<&'m str> {
    matches.get_one::<String>(name).map(String::as_str)
}

pub fn paths(matches: &ArgMatches, name: &str) -> Vec<PathBuf> {
    matches.get_many(name).into_iter().flatten().cloned().collect()
}

pub fn path<'m>(matches: &'m ArgMatches, name: &str) -> &'m Path {
    matches.get_one::<PathBuf>(name).map_or(Path::new("-"), PathBuf::as_path)
}

fn words(matches: &ArgMatches, name: &str) -> Vec<String> {
    matches.get_many(name).into_iter().flatten().cloned().collect()
}

fn passes(matches: &ArgMatches, name: &str) -> Result<Vec<&'static Pass>, Error> {
    Ok(words(matches, name).iter().map(|name| passes_named(name)).collect::<Result<Vec<_>, _>>()?.concat())
}

pub fn target(matches: &ArgMatches) -> TargetChoice {
    let word = |name| matches.get_one::<String>(name).cloned();
    TargetChoice {
        triple: word("mtriple"),
        architecture: word("march"),
        cpu: word("mcpu"),
        features: words(matches, "mattr"),
        abi: word("target-abi"),
        frame_pointer: word("frame-pointer"),
    }
}

/// The options that the subcommands share with the main command, less the knobs.
pub fn study(matches: &ArgMatches) -> Result<Options, Error> {
    Ok(Options {
        passes: passes(matches, "passes")?,
        target: target(matches),
        threads: threads(matches),
        ..Options::default()
    })
}

pub fn with_knobs(mut options: Options, matches: &ArgMatches) -> Options {
    for knob in knobs() {
        matches.get_one(knob.name).into_iter().for_each(|&value| options.settings.set(knob, value));
    }
    options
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
        proves_each_pass: is_set(matches, "verify-regalloc"),
        ..study(matches)?
    };
    Ok(with_knobs(options, matches))
}
