//! The search: which runs of a step's items are tried, and in what order.
//!
//! Several candidates are tested at once, but the first in order that passes wins and later results are dropped. So a
//! repeatable test gives a repeatable result, whatever the number of threads.

use anyhow::Result;
use rustc_hash::FxHashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

pub trait Test: Sync {
    /// Whether `candidate` still shows what is wanted. Tests that run at once have different `lane`s. An error, such
    /// as [`Interrupted`], ends the search.
    fn holds(&self, candidate: &str, lane: usize) -> Result<bool>;
}

pub trait Observer {
    fn trying(&self, step: &str);

    fn improved(&self, best: &str) -> Result<()>;
}

/// The items of one kind in one text.
pub struct Edits<'a> {
    pub count: usize,
    /// The text without a run of them.
    pub without: Box<dyn Fn(Range<usize>) -> Option<String> + Sync + 'a>,
}

impl<'a> Edits<'a> {
    pub fn new(count: usize, without: impl Fn(Range<usize>) -> Option<String> + Sync + 'a) -> Option<Self> {
        Some(Edits { count, without: Box::new(without) })
    }
}

type Filter<'a> = &'a (dyn Fn(&str) -> bool + Sync);

pub struct Search<'a> {
    pub best: String,
    pub successes: usize,
    test: &'a dyn Test,
    observer: &'a dyn Observer,
    threads: usize,
    /// The hashes of all texts that were tried. None is tried twice, so the search cannot go in a circle.
    tried: FxHashSet<u64>,
}

fn hash(text: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    hasher.finish()
}

/// Where the search stands: runs of `length` items are tried, going back from `end`.
#[derive(Clone, Copy)]
struct Cursor {
    length: usize,
    end: usize,
}

impl<'a> Search<'a> {
    pub fn new(text: String, test: &'a dyn Test, observer: &'a dyn Observer, threads: usize) -> Self {
        Search { tried: FxHashSet::from_iter([hash(&text)]), best: text, successes: 0, test, observer, threads }
    }

    /// Takes away all that `step` can, among the candidates that `admits` lets through.
    pub fn run<S>(&mut self, name: &str, step: S, admits: Filter) -> Result<()>
    where
        S: for<'t> Fn(&'t str) -> Option<Edits<'t>>,
    {
        self.observer.trying(name);
        let mut cursor = Cursor { length: usize::MAX, end: usize::MAX };
        loop {
            let text = self.best.clone();
            let Some(edits) = step(&text) else { return Ok(()) };
            let Some(better) = self.next_success(&edits, &mut cursor, admits)? else { return Ok(()) };
            self.observer.improved(&better)?;
            self.best = better;
            self.successes += 1;
        }
    }

    /// Going back keeps the numbers of the items that are still to try, and removes uses before their definitions.
    fn next_success(&mut self, edits: &Edits, cursor: &mut Cursor, admits: Filter) -> Result<Option<String>> {
        cursor.length = cursor.length.min(edits.count);
        cursor.end = cursor.end.min(edits.count);
        while cursor.length > 0 {
            let ends = (1..=cursor.end).rev().step_by(cursor.length).take(self.threads);
            let runs: Vec<Range<usize>> = ends.map(|end| end.saturating_sub(cursor.length)..end).collect();
            for (run, outcome) in runs.iter().zip(self.try_all(edits, &runs, admits)) {
                cursor.end = run.start;
                if let Some((candidate, holds)) = outcome?
                    && self.tried.insert(hash(&candidate))
                    && holds
                {
                    return Ok(Some(candidate));
                }
            }
            if cursor.end == 0 {
                *cursor =
                    Cursor { length: if cursor.length == 1 { 0 } else { cursor.length.div_ceil(2) }, end: edits.count };
            }
        }
        Ok(None)
    }

    fn try_all(&self, edits: &Edits, runs: &[Range<usize>], admits: Filter) -> Vec<Result<Option<(String, bool)>>> {
        let Search { test, ref tried, .. } = *self;
        let try_one = |run: Range<usize>, lane: usize| {
            let Some(candidate) = (edits.without)(run).filter(|text| !tried.contains(&hash(text))) else {
                return Ok(None);
            };
            let holds = admits(&candidate) && test.holds(&candidate, lane)?;
            Ok(Some((candidate, holds)))
        };
        std::thread::scope(|scope| {
            let workers: Vec<_> =
                runs.iter().zip(0..).map(|(run, lane)| scope.spawn(move || try_one(run.clone(), lane))).collect();
            workers
                .into_iter()
                .map(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        })
    }
}
