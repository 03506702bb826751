//! `mirtool extract`: some functions of a file, with only the IR that they need.

use super::{Located, Status, arguments, files};
use crate::ir::Detail;
use crate::mir::Problem;
use crate::text::{Documents, extract};
use anyhow::Result;
use clap::ArgMatches;

pub fn run(matches: &ArgMatches) -> Result<Status> {
    let source = files::read(arguments::path(matches, "input"))?;
    let text = named(&source.text, &arguments::words(matches, "function"))
        .map_err(|problem| Located::new(problem, &source))?;
    files::write(arguments::path(matches, "o"), &[text])?;
    Ok(Status::Done)
}

/// `file` with only the functions called `names`.
pub fn named(file: &str, names: &[String]) -> Result<String, Problem> {
    let documents = Documents::split(file)?;
    let mut numbers = names.iter().map(|name| documents.number_of(file, name)).collect::<Result<Vec<_>, _>>()?;
    numbers.sort_unstable();
    numbers.dedup();
    extract(file, &documents, &numbers, Detail::Bodies)
}
