//! `mirtool explain`.

use super::subject::Subject;
use super::{Status, answer, arguments, skipped, subcommands};
use crate::mir::Problem;
use crate::pass::greedy::register_limit;
use crate::pipeline::{Error, study};
use crate::report::bounds::quick_bound;
use crate::report::explain::{Explanation, Question};
use crate::report::grid::printable;
use crate::report::stats::FunctionStats;
use crate::report::survey::{Filter, FunctionSurvey, Survey};
use anyhow::Result;
use clap::ArgMatches;
use rustc_hash::FxHashMap;

fn filter(matches: &ArgMatches) -> Filter<'_> {
    let line = matches.get_one::<(String, u32)>("source-line");
    Filter {
        variable: arguments::word(matches, "variable"),
        register: arguments::word(matches, "reg"),
        line: line.map(|(file, line)| (file.as_str(), *line)),
    }
}

/// Follows mirtool's own passes.
fn of_passes(subject: &Subject, matches: &ArgMatches) -> Result<Explanation> {
    let input = subject.input()?;
    let top = subcommands::top(matches);
    let mut numbers = subject.chosen(&input)?;
    let question = match (arguments::word(matches, "reg"), matches.get_one::<usize>("line")) {
        (Some(_), _) if numbers.len() > 1 => {
            return Err(Error::Usage("--reg needs --function, since the file has several".into()).into());
        }
        (Some(name), _) => Question::Value(name),
        (_, Some(&line)) => {
            numbers.retain(|&number| input.lines_of(number).contains(&line));
            numbers.truncate(1);
            Question::Line(line)
        }
        _ if filter(matches).is_set() => Question::Spills(usize::MAX),
        _ => Question::Spills(top),
    };
    let (mut parts, skipped) = subject.follow(&input, &numbers, |history, _| {
        let allocated = study::demand_allocated(history.output());
        if let Question::Spills(_) = question {
            allocated.clone()?;
        }
        let mut explanation =
            Explanation::new(history, &subject.source.name, question, filter(matches), allocated.is_ok())?;
        if numbers.len() == 1 && explanation.spilled > 0 && allocated.is_ok() {
            explanation.bound = quick_bound(history, register_limit(&subject.options.settings));
        }
        Ok(explanation)
    })?;
    let mut explanation = match parts.len() {
        0 => return Err(subject.located(Problem::new("that line is not in the function's code")).into()),
        1 => parts.remove(0),
        _ => Explanation::merged(parts, top),
    };
    if let Some(function) = &mut explanation.function {
        subject.set_rivals(std::slice::from_mut(function));
    }
    explanation.skipped = skipped;
    Ok(explanation)
}

fn of_finished(subject: &Subject, matches: &ArgMatches) -> Result<Explanation> {
    let input = subject.input()?;
    let numbers = subject.chosen(&input)?;
    let all = subject.measure()?;
    let by_name: FxHashMap<&str, &FunctionStats> = all.iter().map(|each| (each.name.as_str(), each)).collect();
    let (functions, skipped) = subject.follow(&input, &numbers, |history, earlier| {
        let stats = by_name.get(history.input().name.as_str()).ok_or(Problem::new("it has no figures"))?;
        FunctionSurvey::new((*stats).clone(), history, earlier, filter(matches))
    })?;
    let mut explanation = Explanation::of_survey(Survey::new(functions, &all, filter(matches)));
    explanation.skipped = skipped;
    Ok(explanation)
}

fn text(explanation: &Explanation, matches: &ArgMatches) -> String {
    let is_full = arguments::is_set(matches, "all");
    let top = subcommands::top(matches);
    let mut text = match &explanation.survey {
        Some(survey) if filter(matches).is_set() => survey.stories(top, is_full),
        Some(survey) => survey.text(top, is_full),
        None => explanation.text(is_full),
    };
    for reason in &explanation.skipped {
        text += &printable(&format!("Skipped {reason}\n"));
    }
    text
}

fn why_none_matches(subject: &Subject, filter: Filter) -> &'static str {
    match filter {
        Filter { line: Some(_), .. } => "nothing is spilled or reloaded on that line, or there is no debug information",
        Filter { register: Some(_), .. } => "no value is in that register or slot; virtual registers need --before",
        _ if subject.is_finished => {
            "the variable is optimised away or always in the frame, or no debug information names it"
        }
        _ => "the variable is not spilled, or no debug information names it",
    }
}

pub fn explain(matches: &ArgMatches) -> Result<Status> {
    let toolchain = arguments::toolchain(matches);
    let subject = Subject::new(matches, &toolchain)?;
    let asks_for_line = matches.contains_id("line");
    if asks_for_line && subject.build.is_some() {
        return Err(Error::Usage("--line counts the lines of MIR; for source code, use --source-line".into()).into());
    }
    let explanation = if subject.is_finished && !asks_for_line {
        of_finished(&subject, matches)?
    } else {
        of_passes(&subject, matches)?
    };
    anyhow::ensure!(
        !filter(matches).is_set() || explanation.has_values(),
        "no value matches: {}",
        why_none_matches(&subject, filter(matches))
    );
    answer(matches, &explanation, |explanation| text(explanation, matches))?;
    Ok(skipped::status(&explanation.skipped, matches))
}
