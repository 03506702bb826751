//! `mirtool view`.

use super::subject::Subject;
use super::{Status, arguments, files, skipped};
use crate::ir::Position;
use crate::pipeline::study;
use crate::report::stats::FunctionStats;
use crate::report::view::{self, FunctionView, View};
use anyhow::Result;
use clap::ArgMatches;
use rustc_hash::FxHashMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// From this many bytes of MIR on, the page's data is compressed.
const LARGE_INPUT: usize = 1 << 20;

/// The lines of the files that debug information names.
#[derive(Default)]
struct SourceFiles(Mutex<FxHashMap<PathBuf, Vec<String>>>);

impl SourceFiles {
    fn line(&self, position: &Position) -> Option<String> {
        let mut files = self.0.lock().ok()?;
        let lines = files.entry(Path::new(&position.folder).join(&position.file)).or_insert_with_key(|path| {
            let bytes = if path.is_file() { std::fs::read(path).unwrap_or_default() } else { Vec::new() };
            String::from_utf8_lossy(&bytes).lines().map(|line| line.trim().to_owned()).collect()
        });
        lines.get((position.line as usize).checked_sub(1)?).cloned()
    }
}

fn views<T: Send>(
    subject: &Subject,
    matches: &ArgMatches,
    finish: impl Fn(FunctionView, bool) -> T + Sync,
) -> Result<(Vec<T>, Vec<String>)> {
    let input = subject.input()?;
    let numbers = subject.chosen(&input)?;
    let is_large = numbers.iter().map(|&number| input.documents.functions[number].len()).sum::<usize>() > LARGE_INPUT;
    let measured = if subject.build.is_some() { subject.measure()? } else { Vec::new() };
    let measured: FxHashMap<&str, &FunctionStats> = measured.iter().map(|each| (each.name.as_str(), each)).collect();
    // MIR and IR can name any file, which must not get into a page unasked.
    let quotes_source =
        crate::toolchain::is_language(arguments::path(matches, "input")) || arguments::is_set(matches, "quote-source");
    let files = SourceFiles::default();
    let quote = |position: &Position| if quotes_source { files.line(position) } else { None };
    let (views, skipped) = subject.follow(&input, &numbers, |history, earlier| {
        study::demand_allocated(history.output())?;
        if history.output().block_count() == 0 {
            return Ok(None);
        }
        let mut view = FunctionView::new(history, earlier, &subject.label, &quote);
        if let Some(&stats) = measured.get(view.stats.name.as_str()) {
            view.stats = stats.clone();
        }
        Ok(Some(finish(view, is_large)))
    })?;
    let views: Vec<T> = views.into_iter().flatten().collect();
    anyhow::ensure!(!views.is_empty(), "{} holds no code", subject.label);
    Ok((views, skipped))
}

pub fn view(matches: &ArgMatches) -> Result<Status> {
    let toolchain = arguments::toolchain(matches);
    let subject = Subject::new(matches, &toolchain)?;
    let (pieces, skipped) = if arguments::wants_json(matches) {
        let (functions, skipped) = views(&subject, matches, |view, _| view)?;
        (vec![serde_json::to_string(&View::new(functions, skipped.clone()))?, "\n".into()], skipped)
    } else {
        let (functions, skipped) =
            views(&subject, matches, |view, is_large| (view.stats.clone(), view.embedded(is_large)))?;
        (view::page(functions, &skipped), skipped)
    };
    files::write(arguments::path(matches, "o"), &pieces)?;
    Ok(skipped::status(&skipped, matches))
}
