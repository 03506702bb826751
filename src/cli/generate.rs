//! `mirtool generate`: shell completions, the man page, the knob and target references and the JSON
//! schemas, each from the one declaration of what it describes.

use super::schemas::SCHEMAS;
use super::{Status, arguments, command, files, llc_options, target_page};
use crate::knobs::{Knob, KnobKind};
use crate::pipeline::table::{PASSES, knobs};
use anyhow::Result;
use clap::{Arg, ArgMatches, Command};
use clap_complete::Shell;
use clap_mangen::Man;
use clap_mangen::roff::{Roff, roman};
use std::io::Write;
use std::path::Path;

/// The whole declaration, with the subcommands' options built.
fn declaration() -> Command {
    let mut command = command::declare();
    command.build();
    command
}

fn completions(shell: Shell, out: &mut Vec<u8>) {
    let names: Vec<&str> = PASSES.iter().map(|pass| pass.name()).filter(|name| !name.contains('<')).collect();
    let offer = |arg: Arg| match knobs().find(|knob| arg.get_id() == knob.name).map(|knob| knob.kind) {
        Some(KnobKind::Choice(words)) => arg.value_parser(words.to_vec()),
        _ if arg.get_id() == "passes" => arg.value_parser(names.clone()),
        _ => arg,
    };
    clap_complete::generate(shell, &mut command::declare().mut_args(offer), "mirtool", out);
}

/// One page, with a section for each subcommand that lists the options of its own.
fn man_page(out: &mut Vec<u8>) -> std::io::Result<()> {
    let command = declaration();
    let page = Man::new(command.clone());
    page.render_title(out)?;
    page.render_name_section(out)?;
    page.render_synopsis_section(out)?;
    page.render_options_section(out)?;
    for subcommand in command.get_subcommands() {
        let mut roff = Roff::new();
        let mut subcommand = subcommand.clone();
        roff.control("SH", [format!("MIRTOOL {}", subcommand.get_name().to_uppercase()).as_str()]);
        roff.text([roman(subcommand.render_usage().to_string())]).control("PP", []);
        roff.text([roman(subcommand.get_about().map(ToString::to_string).unwrap_or_default() + ".")]);
        for arg in subcommand.get_arguments().filter(|arg| arg.get_help_heading().is_none() && arg.get_id() != "help") {
            roff.control("TP", [])
                .text([roman(arg.to_string())])
                .text([roman(arg.get_help().map(ToString::to_string).unwrap_or_default())]);
        }
        for inner in subcommand.get_subcommands() {
            roff.control("TP", [])
                .text([roman(inner.get_name())])
                .text([roman(inner.get_about().map(ToString::to_string).unwrap_or_default())]);
        }
        out.write_all(roff.to_roff().as_bytes())?;
    }
    let mut roff = Roff::new();
    roff.control("SH", ["PASSES, EXAMPLES AND EXIT STATUS"]).control("nf", []);
    roff.text([roman(command.get_after_help().map(ToString::to_string).unwrap_or_default())]).control("fi", []);
    out.write_all(roff.to_roff().as_bytes())
}

fn knob_reference() -> String {
    let row = |knob: &Knob| {
        let values = match knob.kind {
            KnobKind::Flag => "true, false".into(),
            KnobKind::Number => "a number".into(),
            KnobKind::Choice(words) => words.join(", "),
        };
        format!("| `-{}` | {values} | {} | {} |\n", knob.name, knob.show(knob.default), knob.help)
    };
    let head = "# Knobs

`mirtool generate knobs` writes this page from the knobs' declarations. Every command that runs passes takes them, and
[`mirtool sweep`](costs.md#sweep) takes a list of values for each.

| Knob | Values | Default | Effect |
|---|---|---|---|
";
    let tail = "
## Options of llc's without bearing

The main command accepts these, so that a RUN line may keep them. They change nothing.

";
    [head.to_owned(), knobs().map(row).collect(), tail.to_owned(), llc_options::reference()].concat()
}

pub fn run(matches: &ArgMatches) -> Result<Status> {
    let mut out = Vec::new();
    match matches.subcommand() {
        Some(("completions", matches)) => {
            if let Some(&shell) = matches.get_one("shell") {
                completions(shell, &mut out);
            }
        }
        Some(("schema", matches)) => {
            let wanted = SCHEMAS.iter().filter(|&&(name, _)| arguments::word(matches, "report") == Some(name));
            for (_, schema) in wanted {
                writeln!(out, "{:#}", schema().as_value())?;
            }
        }
        Some(("man", _)) => man_page(&mut out)?,
        Some(("targets", _)) => out = target_page::render().into(),
        _ => out = knob_reference().into(),
    }
    files::write(Path::new("-"), &[String::from_utf8(out)?]).map(|()| Status::Done)
}
