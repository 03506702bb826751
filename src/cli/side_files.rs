//! What the main command writes besides MIR: remarks and graphs.

use super::arguments::{self, option};
use super::{files, say};
use crate::report::remarks::{Remark, RemarkKind};
use anyhow::Result;
use clap::{Arg, ArgMatches, value_parser};
use regex_lite::Regex;
use rustc_hash::FxHashMap;
use std::path::{Path, PathBuf};

const SHOWN: [(RemarkKind, &str, &str); 3] = [
    (RemarkKind::Passed, "pass-remarks", "Say what the passes that match have done"),
    (RemarkKind::Missed, "pass-remarks-missed", "Say what they could not do, such as the spills of each loop"),
    (RemarkKind::Analysis, "pass-remarks-analysis", "Say what they found, such as the size of each frame"),
];
const REMARKS_FILE: &str = "pass-remarks-output";
const REMARKS_FILTER: &str = "pass-remarks-filter";
const GRAPH_PREFIX: &str = "cfg-dot-filename-prefix";
const GRAPH_FILTER: &str = "cfg-func-name";
/// Leaves room for a prefix within the 255 bytes of a file's name.
const LONGEST_NAME: usize = 140;

pub fn options() -> impl Iterator<Item = Arg> {
    let pattern = |name, help| option(name, "REGEX", help).value_parser(|text: &str| Regex::new(text));
    let others = [
        option(REMARKS_FILE, "FILE", "Write all remarks to a file").value_parser(value_parser!(PathBuf)),
        pattern(REMARKS_FILTER, "Write only the remarks of the passes that match"),
        option("pass-remarks-format", "FORMAT", "The format of that file").value_parser(["yaml"]),
        option(GRAPH_PREFIX, "PREFIX", "dot-cfg writes PREFIX.FUNCTION.dot; - is standard output, in place of the MIR")
            .alias("mcfg-dot-filename-prefix"),
        option(GRAPH_FILTER, "TEXT", "dot-cfg draws only the functions whose names hold this").alias("mcfg-func-name"),
    ];
    SHOWN
        .map(|(_, name, help)| pattern(name, help))
        .into_iter()
        .chain(others)
        .map(|arg| arg.help_heading("Remarks and graphs"))
}

pub fn wants_remarks(matches: &ArgMatches) -> bool {
    matches.contains_id(REMARKS_FILE) || SHOWN.iter().any(|(_, name, _)| matches.contains_id(name))
}

pub fn write_remarks(matches: &ArgMatches, remarks: &[Remark]) -> Result<()> {
    let allows = |name, remark: &Remark| matches.get_one::<Regex>(name).map(|pattern| pattern.is_match(remark.pass));
    let is_shown = |remark: &&Remark| {
        SHOWN.iter().any(|&(kind, name, _)| kind == remark.kind && allows(name, remark) == Some(true))
    };
    say(&remarks.iter().filter(is_shown).map(Remark::to_string).collect::<String>());
    let Some(path) = matches.get_one::<PathBuf>(REMARKS_FILE) else { return Ok(()) };
    let kept = remarks.iter().filter(|remark| allows(REMARKS_FILTER, remark) != Some(false));
    files::write(path, &kept.map(Remark::yaml).collect::<Vec<_>>())
}

/// Whether the graphs take the place of the MIR on standard output.
pub fn graphs_replace_code(matches: &ArgMatches) -> bool {
    arguments::word(matches, GRAPH_PREFIX) == Some("-") && arguments::path(matches, "o") == Path::new("-")
}

/// `graphs` come with their functions' names, which cannot lead out of the prefix's folder.
pub fn write_graphs(matches: &ArgMatches, graphs: &[(String, String)]) -> Result<()> {
    let [prefix, filter] = [GRAPH_PREFIX, GRAPH_FILTER].map(|name| arguments::word(matches, name).unwrap_or_default());
    let mut uses = FxHashMap::<String, usize>::default();
    for (function, graph) in graphs.iter().filter(|(function, _)| function.contains(filter)) {
        let tame = |letter: char| if letter.is_ascii_alphanumeric() || "_.-".contains(letter) { letter } else { '_' };
        let name: String = function.chars().map(tame).take(LONGEST_NAME).collect();
        let count = uses.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
        let repeat = if *count > 1 { format!("+{count}") } else { String::new() };
        let path = if prefix == "-" { prefix.into() } else { format!("{prefix}.{name}{repeat}.dot") };
        if prefix != "-" {
            say(&format!("Writing '{path}'...\n"));
        }
        files::write(Path::new(&path), std::slice::from_ref(graph))?;
    }
    Ok(())
}
