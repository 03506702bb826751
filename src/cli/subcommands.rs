//! The subcommands and their options. Each builds its options only when it is used, so that the
//! others add nothing to the time of a small run.

use super::arguments::{jobs, knob_list_option, knob_option, list, option, switch, target_options, toolchain_options};
use super::schemas::SCHEMAS;
use crate::pipeline::study::USUAL_PASSES;
use crate::pipeline::table::knobs;
use crate::report::changes::Limit;
use crate::report::stats::Metric;
use clap::builder::PossibleValuesParser;
use clap::{Arg, ArgGroup, ArgMatches, Command, ValueHint, value_parser};
use clap_complete::Shell;
use std::path::PathBuf;

fn file(name: &'static str, help: &'static str) -> Arg {
    Arg::new(name).value_parser(value_parser!(PathBuf)).value_hint(ValueHint::AnyPath).required(true).help(help)
}

fn format(formats: &'static [&'static str]) -> Arg {
    option("format", "FORMAT", "How to answer").value_parser(formats.to_vec()).default_value(formats[0])
}

fn output() -> Arg {
    file("o", "Where the answer goes; - is standard output")
        .short('o')
        .value_name("FILE")
        .required(false)
        .default_value("-")
}

fn metric_option() -> Arg {
    let names = PossibleValuesParser::new(Metric::all().map(Metric::name));
    option("metric", "FIGURE", "The figure to rank by").value_parser(names).default_value("cost")
}

fn top_option(default: &'static str, help: &'static str) -> Arg {
    option("top", "N", help).value_parser(value_parser!(usize)).default_value(default)
}

pub fn metric(matches: &ArgMatches) -> Metric {
    let name = matches.get_one::<String>("metric");
    Metric::all().find(|metric| name.is_some_and(|name| name == metric.name())).unwrap_or(Metric::Cost)
}

pub fn top(matches: &ArgMatches) -> usize {
    matches.get_one("top").copied().filter(|&top| top != 0).unwrap_or(usize::MAX)
}

/// The options of every subcommand that runs passes for a report.
fn study(command: Command) -> Command {
    let help = format!(
        "The passes to run; a function skips those that it is past [default: {USUAL_PASSES} on unallocated code]"
    );
    command
        .args([list("passes", "PASSES", "").help(help).visible_alias("run-pass"), output(), jobs()])
        .args(target_options())
}

/// The options of the reports that take source code and IR as well as MIR.
fn from_source(command: Command) -> Command {
    let help = "Whose allocation of source code or IR is reported on [default: llc]";
    command
        .arg(option("allocator", "WHO", help).value_parser(["llc", "mirtool"]))
        .args(toolchain_options("For clang or, with IR, for llc [default: -O2]"))
}

fn keep_going() -> Arg {
    switch("keep-going", "Exit 0 even if a file or function had to be skipped")
}

fn earlier_code() -> Arg {
    let help = "With allocated MIR: the same code from just before allocation";
    file("before", help).long("before").value_name("FILE").required(false)
}

fn source_line(text: &str) -> Result<(String, u32), &'static str> {
    let (mut file, mut line) = text.rsplit_once(':').ok_or("expected FILE:LINE")?;
    // A column may follow, as in the report.
    if let Some(shorter) = file.rsplit_once(':').filter(|(_, line)| line.parse::<u32>().is_ok()) {
        (file, line) = shorter;
    }
    Ok((file.into(), line.parse().map_err(|_| "expected FILE:LINE")?))
}

fn check(command: Command) -> Command {
    let files = [file("before", "The MIR before the passes"), file("after", "The MIR after them")];
    let own = [
        list("function", "NAMES", "Only these functions"),
        switch("allow-unsupported", "Exit 0 unless a function is wrong"),
        switch("require-unwinding", "Also fail where call-frame information is untrue"),
    ];
    command.args(files).args(own).args([jobs(), format(&["text", "json"])]).args(target_options())
}

fn query(command: Command) -> Command {
    let own = [
        file("input", "Allocated MIR"),
        option("function", "NAME", "The function").required(true),
        option("at", "N", "The instruction, as print<reaching-defs> numbers it")
            .value_parser(value_parser!(u32))
            .required(true),
        option("reg", "REG", "A register such as x5, or a stack object such as %stack.0").required(true),
        option("other", "N", "A second instruction, for the queries that take two").value_parser(value_parser!(u32)),
        format(&["text", "json"]),
    ];
    command.args(own).args(target_options())
}

fn stats(command: Command) -> Command {
    let own = [
        file("inputs", "MIR files or folders of them, source code or IR").num_args(1..),
        metric_option(),
        top_option("0", "How many functions the table shows; 0 is all"),
        keep_going(),
        format(&["text", "json"]),
    ];
    study(from_source(command.args(own))).args(knobs().map(knob_option))
}

fn compare(command: Command) -> Command {
    let limit = |name, help| option(name, "LIMIT", help).value_parser(|text: &str| text.parse::<Limit>());
    let own = [
        file("old", "A MIR file, a folder of them, source code, IR, or the JSON of `mirtool stats`"),
        file("new", "The same"),
        limit("max-regression", "Exit 1 if the total rises by more than this: 1% or 20"),
        limit("max-function-regression", "Exit 1 if any one function rises by more than this"),
        switch("fail-on-missing", "Exit 1 if the new side lacks a function"),
        metric_option(),
        top_option("20", "How many functions each table shows; 0 is all"),
        keep_going(),
        format(&["text", "json"]),
    ];
    study(from_source(command.args(own))).args(knobs().map(knob_option))
}

fn sweep(command: Command) -> Command {
    let own = [
        file("inputs", "MIR files, or folders of them").num_args(1..),
        metric_option(),
        option("rank", "HOW", "Rank by the sum over functions, or by the geometric mean of their changes")
            .value_parser(["total", "mean"])
            .default_value("total"),
        top_option("10", "How many of the functions that moved are shown; 0 is all"),
        format(&["text", "json", "csv"]),
    ];
    study(command.args(own)).args(knobs().map(knob_list_option))
}

fn explain(command: Command) -> Command {
    let own = [
        file("input", "Source code, IR, or MIR before or after allocation"),
        earlier_code(),
        option("variable", "NAME", "Only the values of this source variable").conflicts_with_all(["reg", "line"]),
        option("source-line", "FILE:N", "Only the values that are spilled or reloaded there")
            .value_parser(source_line)
            .conflicts_with_all(["reg", "line"]),
        option("function", "NAME", "The function [default: the costliest spills of all]"),
        option(
            "reg",
            "REG",
            "Tell the story of a virtual register such as %12, or of those in a slot such as %stack.3",
        ),
        option("line", "N", "Say why the instruction on this line of the file sank or stayed")
            .value_parser(value_parser!(usize))
            .conflicts_with("reg"),
        top_option("5", "How many spills are listed; 0 is all"),
        switch("all", "Tell the story of each listed spill, with every step of every piece"),
        keep_going(),
        format(&["text", "json"]),
    ];
    study(from_source(command.args(own))).args(knobs().map(knob_option))
}

fn view(command: Command) -> Command {
    let own = [
        file("input", "MIR at any stage, source code or IR"),
        list("function", "NAMES", "Only these functions"),
        earlier_code(),
        switch("quote-source", "With MIR or IR: put lines of the files that its debug information names in the page"),
        keep_going(),
        format(&["html", "json"]),
    ];
    study(from_source(command.args(own))).args(knobs().map(knob_option))
}

fn bound(command: Command) -> Command {
    let own = [
        file("input", "Source code, IR, or MIR from before allocation"),
        file("against", "An allocation of the same code [default: llc's, for source code and IR]")
            .long("against")
            .value_name("FILE")
            .required(false),
        list("function", "NAMES", "Only these functions"),
        option("time-budget", "SECONDS", "After this long, each bound is given as it stands")
            .value_parser(value_parser!(u32))
            .default_value("50"),
        top_option("20", "How many functions the table shows; 0 is all"),
        keep_going(),
        format(&["text", "json"]),
    ];
    study(command.args(own).args(toolchain_options("For clang or, with IR, for llc [default: -O2]")))
        .args(knobs().map(knob_option))
}

fn compiler(command: Command) -> Command {
    let words = Arg::new("words").value_name("CLANG_ARGUMENTS").num_args(0..).allow_hyphen_values(true);
    command.arg(words.help("As for clang. MIRTOOL_FLAGS holds options for the passes, and MIRTOOL_STRICT=1 forbids leaving a file to clang"))
}

fn bisect(command: Command) -> Command {
    let own = [
        file("input", "LLVM IR, or C or C++"),
        list("function", "NAMES", "Only these functions"),
        option("keep", "FOLDER", "Where the pair of files goes [default: a new temporary folder]")
            .value_parser(value_parser!(PathBuf)),
        format(&["text", "json"]),
        jobs(),
    ];
    command.args(own).args(toolchain_options("For llc or, with source code, for clang [default: -O2]"))
}

fn extract(command: Command) -> Command {
    command.args([
        file("input", "MIR at any stage"),
        list("function", "NAMES", "The functions to keep").required(true),
        output(),
    ])
}

fn reduce(command: Command) -> Command {
    let tests = [
        option("test", "COMMAND", "Keep a candidate if this exits 0, given its path as the last argument")
            .allow_hyphen_values(true),
        option("fails", "FLAGS", "Keep it if mirtool, with these flags, fails as it does on the input")
            .allow_hyphen_values(true),
        option("llc-crashes", "PASS", "Keep it if `llc -run-pass=PASS` crashes as it does on the input"),
        option(
            "llc-wrong",
            "PASS",
            "Keep it if `check` calls the result of `llc -run-pass=PASS` wrong, for the same reason",
        ),
    ];
    let group = ArgGroup::new("tests").args(tests.iter().map(Arg::get_id)).required(true);
    let own = [
        file("input", "MIR at any stage"),
        output().help("Where the best so far is kept; - is standard output, at the end"),
        option("timeout", "SECONDS", "A test that takes longer has failed")
            .value_parser(value_parser!(u32).range(1..))
            .default_value("60"),
        jobs().help("How many tests run at once [default: one a core]"),
    ];
    command.args(own).args(tests).group(group).args(target_options()).args(toolchain_options("For llc"))
}

fn update_checks(command: Command) -> Command {
    command.args([
        file("inputs", "Lit tests").num_args(1..),
        list(
            "prefixes",
            "PREFIXES",
            "Write only these, and leave the checks of other prefixes [default: as last time, else all]",
        ),
        switch("frame-size", "Check each function's stackSize too [default: as last time]"),
        switch("check", "Leave the tests as they are, and exit 1 if one would change; their RUN lines still run"),
    ])
}

fn generate(command: Command) -> Command {
    let shell = Arg::new("shell").value_parser(value_parser!(Shell)).required(true);
    let report = Arg::new("report").value_parser(SCHEMAS.map(|(name, _)| name)).required(true);
    command.subcommand_required(true).disable_help_subcommand(true).subcommands([
        Command::new("completions").about("Completions for a shell").arg(shell),
        Command::new("man").about("The man page"),
        Command::new("knobs").about("The knob reference, in Markdown"),
        Command::new("targets").about("What each target honours, refuses and warns of, in Markdown"),
        Command::new("schema").about("The JSON Schema of a subcommand's --format json").arg(report),
    ])
}

pub fn all() -> impl Iterator<Item = Command> {
    let declare = |name, about, options| Command::new(name).about(about).args_override_self(true).defer(options);
    [
        declare("check", "Decide whether the second file computes what the first does", check),
        declare("query", "Answer the reaching-definitions queries for one point", query),
        declare("stats", "Show what each function's allocation costs, and what fills its frame", stats),
        declare("explain", "Say why values were spilled, and why instructions sank or stayed", explain),
        declare("view", "Write an HTML page of the passes' work, the live ranges and the frames", view),
        declare("bound", "Give a lower bound on what any allocation pays for spills, beside what real ones pay", bound),
        declare("sweep", "Try lists of values for knobs, and find the best setting", sweep),
        declare("compare", "List the functions whose cost changed, and fail past a limit", compare),
        declare("cc", "Stand in for clang, with mirtool's passes in the place of llc's", compiler),
        declare("c++", "The same for clang++", compiler),
        declare("bisect", "Check each of llc's machine passes, and name the first that is wrong", bisect),
        declare("extract", "Write some functions with only the IR that they need", extract),
        declare("reduce", "Shrink MIR while a test holds of it", reduce),
        declare("update-checks", "Write the CHECK lines of lit tests from what their RUN lines print", update_checks),
        declare("generate", "Print shell completions, the man page, the knob reference or a JSON schema", generate),
    ]
    .into_iter()
}
