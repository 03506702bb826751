//! `mirtool bisect`: a verdict on each of llc's machine passes, and the pair of files around the first that is wrong.

use super::diagnostics::Source;
use super::fault::quoted;
use super::{Status, arguments, check, extract, files};
use crate::pipeline::compare::compare;
use crate::pipeline::options::TargetChoice;
use crate::pipeline::stepwise::{Judgement, Step, Stepper};
use crate::pipeline::{Checked, Verdict};
use crate::toolchain::{Program, is_source};
use anyhow::{Context, Result, anyhow, ensure};
use clap::ArgMatches;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

/// The first wrong function, alone, before and after its pass.
struct Culprit {
    pass: String,
    checked: Checked,
    sources: [Source; 2],
}

pub fn run(matches: &ArgMatches) -> Result<Status> {
    let input = arguments::path(matches, "input");
    ensure!(
        is_source(input),
        "{} is neither IR (.ll, .bc) nor source code; `mirtool check` compares two MIR files",
        input.display()
    );
    let toolchain = arguments::toolchain(matches);
    let scratch = tempfile::tempdir()?;
    let program = Program::of_file(&toolchain, input, &arguments::words(matches, "flags"), scratch.path())?;
    let functions = arguments::words(matches, "function");
    let stepper = Stepper::new(&program, &functions, arguments::thread_count(matches), scratch.path())?;
    let target = stepper.target.clone();
    let bar = progress_bar(stepper.passes.len());
    let mut steps = Vec::new();
    let pair = stepper.run(|step| {
        bar.inc(1);
        if !arguments::wants_json(matches) {
            _ = bar.suspend(|| files::write(Path::new("-"), &[row(&step)]));
        }
        steps.push(step);
    })?;
    drop(bar);
    let culprit = pair.zip(steps.last()).map(|(pair, step)| keep(matches, step, &pair, &target)).transpose()?;
    let text = if arguments::wants_json(matches) {
        format!("{:#}\n", as_json(&steps, culprit.as_ref()))
    } else {
        summary(&steps, culprit.as_ref(), &target)
    };
    files::write(Path::new("-"), &[text])?;
    Ok(if culprit.is_some() { Status::BadInput } else { Status::Done })
}

fn progress_bar(passes: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{bar:40} {pos} of {len} passes, {eta} left");
    let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(passes as u64).with_style(style).with_finish(ProgressFinish::AndClear)
}

fn keep(matches: &ArgMatches, step: &Step, pair: &[String; 2], target: &TargetChoice) -> Result<Culprit> {
    let name = [step.first_wrong().context("no function is wrong")?.function.clone()];
    let folder = match matches.get_one::<PathBuf>("keep") {
        Some(folder) => folder.clone(),
        None => tempfile::Builder::new().prefix("mirtool-bisect-").tempdir()?.keep(),
    };
    std::fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
    let sources = [("before.mir", &pair[0]), ("after.mir", &pair[1])].map(|(file, whole)| Source {
        name: folder.join(file).display().to_string(),
        // The pass may have lost the function.
        text: extract::named(whole, &name).unwrap_or_else(|_| whole.clone()),
    });
    for source in &sources {
        files::write(Path::new(&source.name), std::slice::from_ref(&source.text))?;
    }
    let checked = compare([&sources[0].text, &sources[1].text], target, &name, 1);
    let checked = checked.map_err(|(_, problems)| anyhow!("{}: {}", folder.display(), problems[0].message))?.remove(0);
    Ok(Culprit { pass: step.pass.spelled(), checked, sources })
}

fn verdict(step: &Step) -> &'static str {
    match &step.judgement {
        Judgement::Unjudged(_) => "unjudged",
        Judgement::Checked(checked) if checked.is_empty() => "unchanged",
        _ if step.first_wrong().is_some() => "wrong",
        Judgement::Checked(checked) if check::count(checked, Verdict::Unsupported) > 0 => "unsupported",
        Judgement::Checked(_) => "proved",
    }
}

/// Why the pass has not been judged, on the whole or on some function.
fn reason(step: &Step) -> Option<&str> {
    match &step.judgement {
        Judgement::Unjudged(reason) => Some(reason),
        Judgement::Checked(checked) => checked.iter().find(|each| each.verdict == Verdict::Unsupported)?.reason(),
    }
}

fn row(step: &Step) -> String {
    let mut details = Vec::new();
    if let Judgement::Checked(checked) = &step.judgement {
        for (verdict, word) in check::VERDICTS.into_iter().filter(|&(verdict, _)| check::count(checked, verdict) > 0) {
            details.push(format!("{} {word}", check::count(checked, verdict)));
        }
    }
    details.extend(reason(step).map(String::from));
    format!("{:36}{:13}{}", step.pass.spelled(), verdict(step), details.join("; ")).trim_end().to_owned() + "\n"
}

fn summary(steps: &[Step], culprit: Option<&Culprit>, target: &TargetChoice) -> String {
    let open: Vec<String> =
        steps.iter().filter(|step| reason(step).is_some()).map(|step| step.pass.spelled()).collect();
    let open = ["instruction selection".to_owned()].into_iter().chain(open).collect::<Vec<_>>().join(", ");
    let mut text = format!("\nNot judged, or not on every function: {open}\n");
    let Some(Culprit { pass, checked, sources }) = culprit else {
        return text + &format!("Nothing wrong in {} passes\n", steps.len());
    };
    text += &format!("The first wrong pass is {pass}, on '{}'\n\n", checked.function);
    text += &check::findings_as_text(std::slice::from_ref(checked), sources);
    let words: Vec<String> =
        target.as_flags().iter().chain(sources.iter().map(|source| &source.name)).map(|word| quoted(word)).collect();
    text + &format!("\nThe pair is kept, and this repeats the finding:\n  mirtool check {}\n", words.join(" "))
}

fn as_json(steps: &[Step], culprit: Option<&Culprit>) -> Value {
    let pass = |step: &Step| {
        let mut entry = json!({ "pass": step.pass.spelled(), "verdict": verdict(step), "reason": reason(step) });
        let checked = if let Judgement::Checked(checked) = &step.judgement { &checked[..] } else { &[] };
        for (verdict, word) in check::VERDICTS {
            entry[word] = check::count(checked, verdict).into();
        }
        entry
    };
    let wrong = culprit.map(|Culprit { pass, checked, sources }| {
        json!({
            "pass": pass,
            "function": checked.function,
            "finding": check::function_as_json(checked, sources)["finding"],
            "before": sources[0].name,
            "after": sources[1].name,
        })
    });
    json!({ "version": 1, "passes": steps.iter().map(pass).collect::<Value>(), "first_wrong": wrong })
}
