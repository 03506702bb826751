//! The options that commands share, and reading their values. All are spelled as LLVM spells them: one dash or
//! two, `=value` or the next word.

use crate::knobs::{Knob, KnobKind};
use crate::pipeline::options::{FRAME_POINTER_POLICIES, TargetChoice};
use crate::pipeline::selection::passes_named;
use crate::pipeline::table::{Pass, knobs};
use crate::pipeline::{Error, Options};
use crate::toolchain::Toolchain;
use clap::builder::BoolishValueParser;
use clap::{Arg, ArgAction, ArgMatches, value_parser};
use std::path::{Path, PathBuf};

pub fn option(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    Arg::new(name).long(name).value_name(value).help(help)
}

pub fn list(name: &'static str, value: &'static str, help: &'static str) -> Arg {
    option(name, value, help).action(ArgAction::Append).value_delimiter(',').allow_hyphen_values(true)
}

/// A boolean may be given bare, so its value cannot be the next word.
pub fn bare(arg: Arg) -> Arg {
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
        option("frame-pointer", "WHEN", "Frame pointers of functions that do not say")
            .value_parser(FRAME_POINTER_POLICIES),
    ]
    .into_iter()
    .map(|arg| arg.help_heading("Target"))
}

/// The options of a command that drives LLVM. `flags` says what those after `--` are.
pub fn toolchain_options(flags: &'static str) -> [Arg; 3] {
    let tool = |name, help| option(name, "PROGRAM", help).value_parser(value_parser!(PathBuf));
    [
        tool("llc", "The llc to run [default: version 22, in LLVM_BIN or on PATH]"),
        tool("clang", "The clang to run [default: likewise]"),
        Arg::new("flags").value_name("FLAGS").num_args(0..).last(true).help(flags),
    ]
}

pub fn toolchain(matches: &ArgMatches) -> Toolchain {
    Toolchain::new(matches.get_one("llc").cloned(), matches.get_one("clang").cloned())
}

pub fn jobs() -> Arg {
    Arg::new("j")
        .short('j')
        .value_name("N")
        .value_parser(value_parser!(u16).range(1..))
        .help("How many functions to work on at once [default: one a core]")
}

pub fn is_set(matches: &ArgMatches, name: &str) -> bool {
    matches.get_one(name) == Some(&true)
}

pub fn threads(matches: &ArgMatches) -> usize {
    matches.get_one::<u16>("j").map_or(0, |&count| count.into())
}

/// The number of threads, with one a core where none is given.
pub fn thread_count(matches: &ArgMatches) -> usize {
    match threads(matches) {
        0 => std::thread::available_parallelism().map_or(1, usize::from),
        count => count,
    }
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

pub fn words(matches: &ArgMatches, name: &str) -> Vec<String> {
    matches.get_many(name).into_iter().flatten().cloned().collect()
}

pub fn passes(matches: &ArgMatches, name: &str) -> Result<Vec<&'static Pass>, Error> {
    let names = words(matches, name);
    if names.is_empty() { Ok(Vec::new()) } else { passes_named(&names.join(",")) }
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
        if let Some(&value) = matches.get_one(knob.name) {
            options.settings.set(knob, value);
        }
    }
    options
}
