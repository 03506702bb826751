//! `mirtool explain` and `mirtool view`: the reports that follow the passes' decisions.

use super::{Located, Status, answer, arguments, files, subcommands};
use crate::mir::Problem;
use crate::pipeline::input::Input;
use crate::pipeline::{Error, Options, study};
use crate::report::explain::{Explanation, Question};
use crate::report::view::{self, FunctionView, View};
use anyhow::Result;
use clap::ArgMatches;

/// From this many bytes of MIR on, the page's data is compressed.
const LARGE_INPUT: usize = 1 << 20;

/// The functions that `--function` names, or else all.
fn chosen(input: &Input, matches: &ArgMatches) -> Result<Vec<usize>, Problem> {
    let mut numbers: Vec<usize> = match matches.get_many::<String>("function") {
        Some(names) => names.map(|name| input.number_of(name)).collect::<Result<_, _>>()?,
        None => (0..input.documents.functions.len()).collect(),
    };
    numbers.sort_unstable();
    numbers.dedup();
    if numbers.is_empty() { Err(Problem::new("the file holds no machine function")) } else { Ok(numbers) }
}

fn explanation(source: &str, file: &str, options: &Options, matches: &ArgMatches) -> Result<Explanation, Error> {
    let input = Input::new(source, &options.target)?;
    let top = subcommands::top(matches);
    let mut numbers = chosen(&input, matches)?;
    let question = match (arguments::word(matches, "reg"), matches.get_one::<usize>("line")) {
        (Some(_), _) if numbers.len() > 1 => {
            return Err(Error::Usage("--reg needs --function, since the file has several".into()));
        }
        (Some(name), _) => Question::Value(name),
        (_, Some(&line)) => {
            numbers.retain(|&number| input.lines_of(number).contains(&line));
            numbers.truncate(1);
            Question::Line(line)
        }
        _ => Question::Spills(top),
    };
    let is_raw = study::is_raw(&input);
    if !is_raw && !matches!(question, Question::Line(_)) {
        let help =
            "explain follows mirtool's own passes, so give it their input; `mirtool stats` judges allocated code";
        return Err(Problem::new("the code is allocated already").help(help).into());
    }
    let mut parts = study::follow(&input, &numbers, options, is_raw, |history| {
        let allocated = study::demand_allocated(history.output());
        if let Question::Spills(_) = question {
            allocated.clone()?;
        }
        Explanation::new(history, file, question, allocated.is_ok())
    })?;
    match parts.len() {
        0 => Err(Problem::new("that line is not in the function's code").into()),
        1 => Ok(parts.remove(0)),
        _ => Ok(Explanation::merged(parts, top)),
    }
}

pub fn explain(matches: &ArgMatches) -> Result<Status> {
    let options = arguments::with_knobs(arguments::study(matches)?, matches);
    let source = files::read(arguments::path(matches, "input"))?;
    let explanation =
        explanation(&source.text, &source.name, &options, matches).map_err(|error| Located::new(error, &source))?;
    answer(matches, &explanation, |explanation| explanation.text(arguments::is_set(matches, "all")))
}

fn views<T: Send>(matches: &ArgMatches, finish: impl Fn(FunctionView, bool) -> T + Sync) -> Result<Vec<T>> {
    let options = arguments::with_knobs(arguments::study(matches)?, matches);
    let source = files::read(arguments::path(matches, "input"))?;
    let follow = || {
        let input = Input::new(&source.text, &options.target)?;
        let numbers = chosen(&input, matches)?;
        let is_large =
            numbers.iter().map(|&number| input.documents.functions[number].len()).sum::<usize>() > LARGE_INPUT;
        study::follow(&input, &numbers, &options, study::is_raw(&input), |history| {
            study::demand_allocated(history.output())?;
            if history.output().block_count() == 0 {
                return Ok(None);
            }
            Ok(Some(finish(FunctionView::new(history, &source.name), is_large)))
        })
    };
    let views: Vec<T> = follow().map_err(|error| Located::new(error, &source))?.into_iter().flatten().collect();
    anyhow::ensure!(!views.is_empty(), "{} holds no code", source.name);
    Ok(views)
}

pub fn view(matches: &ArgMatches) -> Result<Status> {
    let pieces = if arguments::wants_json(matches) {
        vec![serde_json::to_string(&View::new(views(matches, |view, _| view)?))?, "\n".into()]
    } else {
        view::page(views(matches, |view, is_large| (view.stats.clone(), view.embedded(is_large)))?)
    };
    files::write(arguments::path(matches, "o"), &pieces).map(|()| Status::Done)
}
