//! `mirtool bound`.

use super::diagnostics::Source;
use super::sources::{self, Allocator, Build};
use super::{Located, Reported, Status, answer, arguments, files, skipped, subcommands};
use crate::bound;
use crate::cost::Cost;
use crate::pass::greedy::register_limit;
use crate::pipeline::input::Input;
use crate::pipeline::{Options, study};
use crate::report::bounds::{Bounds, FunctionBound, bounded_cost};
use crate::report::stats::FunctionStats;
use crate::toolchain::is_source;
use anyhow::{Result, ensure};
use clap::ArgMatches;
use rustc_hash::FxHashMap;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// Gives each function the cost of the allocation that it has in `other`, or that mirtool gives it there.
fn add_costs_against(functions: &mut [FunctionBound], other: &Source, options: &Options) -> Result<()> {
    let (measured, _) = study::measure(&other.text, "", options).map_err(|error| Located::new(error, other))?;
    let costs: FxHashMap<String, f64> =
        measured.into_iter().map(|function| (function.name, bounded_cost(&function.figures))).collect();
    for function in functions.iter_mut() {
        function.against = costs.get(&function.name).copied();
    }
    ensure!(functions.iter().any(|function| function.against.is_some()), "{} has none of these functions", other.name);
    Ok(())
}

/// The time budget starts now.
fn search(matches: &ArgMatches, options: &Options) -> bound::Search {
    let seconds = matches.get_one::<u32>("time-budget").copied().unwrap_or_default();
    bound::Search {
        register_limit: register_limit(&options.settings),
        deadline: Some(Instant::now() + Duration::from_secs(seconds.into())),
        rounds: bound::THOROUGH_ROUNDS,
    }
}

pub fn run(matches: &ArgMatches) -> Result<Status> {
    let options = arguments::with_knobs(arguments::study(matches)?, matches);
    let path = arguments::path(matches, "input");
    sources::demand_source(matches, [path].into_iter())?;
    let toolchain = arguments::toolchain(matches);
    let build = is_source(path).then(|| Build::new(&toolchain, path, matches, false)).transpose()?;
    let source =
        build.as_ref().map_or_else(|| files::read(path), |build| build.code_for(Allocator::Mirtool, &options))?;
    let (other, other_name) = match (matches.get_one::<PathBuf>("against"), &build) {
        (Some(path), _) => (Some(files::read(path)?), "against"),
        (None, Some(build)) => (Some(build.code_for(Allocator::Llc, &options)?), "llc"),
        (None, None) => (None, ""),
    };
    let located = |problem| Located::new(problem, &source);
    let input = Input::new(&source.text, &options.target).map_err(located)?;
    let numbers = sources::chosen(&input, matches).map_err(located)?;
    ensure!(
        study::is_raw(&input),
        "{} is allocated already: give the code from before, and this as --against",
        source.name
    );

    let search = search(matches, &options);
    let subject = study::Subject { input: &input, numbers: &numbers, earlier: None };
    let followed = study::follow(subject, &options, |history, _| {
        study::demand_allocated(history.output())?;
        let function = history.before_allocation();
        let cost = FunctionStats::new("", &function.name, Cost::of(history.output(), history.backend));
        let bound = FunctionBound::new(&function.name, &bound::of(function, history.backend, search)?);
        Ok(FunctionBound { mirtool: Some(bounded_cost(&cost.figures)), ..bound })
    });
    let (mut functions, refusals) = followed.map_err(|error| Located::new(error, &source))?;
    let skipped = skipped::announce(refusals, &source, &path.display().to_string());
    ensure!(!functions.is_empty(), Reported(Status::BadInput));
    if let Some(other) = &other {
        add_costs_against(&mut functions, other, &options)?;
    }
    let bounds = Bounds::new(functions, skipped);
    answer(matches, &bounds, |bounds| bounds.text(subcommands::top(matches), other_name))?;
    Ok(skipped::status(&bounds.skipped, matches))
}
