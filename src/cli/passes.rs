//! The main command: runs the passes, and writes the MIR and the reports that were asked for.

use super::diagnostics::{Severity, Source};
use super::{Located, Status, arguments, command, files, llc_options, say, side_files};
use crate::mir::Problem;
use crate::pipeline::{Output, run_into};
use crate::report::tables;
use anyhow::Result;
use clap::ArgMatches;

pub fn run(matches: &ArgMatches) -> Result<Status> {
    let (source, output) = transform(matches)?;
    let problems: Vec<Problem> =
        output.warnings.into_iter().chain(output.losses.into_iter().map(|loss| loss.problem)).collect();
    say(&source.render(&problems, Severity::Warning));
    if llc_options::lacks_an_end(matches) {
        say("warning: mirtool prints MIR, so it has stopped after prologepilog, where llc would go on to assembly\n");
    }
    Ok(Status::Done)
}

/// Returns the input, and the output with its warnings, which have not been shown.
pub fn transform(matches: &ArgMatches) -> Result<(Source, Output)> {
    let options = command::pipeline(matches)?;
    let source = files::read(arguments::path(matches, "input"))?;
    let mut output = Output::default();
    let result = run_into(&source.text, &options, &mut output);
    say(&output.log);
    let pieces = result.map_err(|error| Located::new(error, &source))?;
    side_files::write_remarks(matches, &output.remarks)?;
    side_files::write_graphs(matches, &output.graphs)?;
    let is_replaced = !output.graphs.is_empty() && side_files::graphs_replace_code(matches);
    if !is_replaced && !llc_options::prints_nothing(matches) {
        files::write(arguments::path(matches, "o"), &pieces)?;
    }
    if arguments::is_set(matches, "stats-json") {
        say(&tables::statistics_json(&output.statistics));
    } else if arguments::is_set(matches, "stats") {
        say(&tables::statistics(&output.statistics));
    }
    if arguments::is_set(matches, "time-passes") {
        say(&tables::timings(&output.times));
    }
    Ok((source, output))
}
