//! Decides whether one version of a function computes what another does, from the two alone.
//!
//! Each version is lowered to steps over byte-addressed storage, in which copies, spills and reloads
//! only move bytes. The instructions with side effects must correspond one to one. From what
//! they read, both versions are traced back into one graph of values, with a merge wherever paths
//! join, and value numbering finds which are the same. Pure instructions are never matched, so they
//! may be moved, repeated, commuted, folded or dropped. docs/checker.md states what is taken on trust.

mod compare;
mod constraints;
mod forms;
mod frames;
mod graph;
mod history;
mod lower;
mod noreturn_frames;
mod numbering;
mod pairing;
mod redundancy;
mod reshape;
mod steps;
mod storage;

use crate::ir::Source;
use crate::mir::{Function, Problem};
use crate::target::{Backend, Objection, Restated, Target};
use graph::Graph;
use lower::Keys;
use numbering::Numbers;
use pairing::Pairing;
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use steps::Program;

/// Removing redundant merges and numbering help each other; this many turns is far more than real code needs.
const MOST_ROUNDS: usize = 8;

const BEFORE: usize = 0;
const AFTER: usize = 1;

/// Offsets are into the two files.
#[derive(Debug, Default)]
pub struct Finding {
    pub message: String,
    pub before: Option<u32>,
    pub after: Option<u32>,
    pub expected: Option<Description>,
    pub found: Option<Description>,
    /// The instruction of the second version that put the wrong value there.
    pub lost_at: Option<u32>,
}

/// A value in words, and the instruction that it comes from.
#[derive(Debug)]
pub struct Description {
    pub what: String,
    pub at: Option<u32>,
}

#[derive(Debug)]
pub enum Doubt {
    Wrong(Box<Finding>),
    /// The change may be right, but is of a kind that the checker cannot follow.
    Unsupported(Box<Finding>),
}

impl Doubt {
    fn wrong(message: impl Into<String>, before: Option<u32>, after: Option<u32>) -> Self {
        Doubt::Wrong(Box::new(Finding { message: message.into(), before, after, ..Finding::default() }))
    }

    fn unsupported(message: impl Into<String>, before: Option<u32>, after: Option<u32>) -> Self {
        Doubt::Unsupported(Box::new(Finding { message: message.into(), before, after, ..Finding::default() }))
    }

    fn from_problem(problem: Problem) -> Self {
        Doubt::unsupported(problem.message, problem.at, None)
    }
}

impl From<Objection> for Doubt {
    fn from(objection: Objection) -> Self {
        match objection {
            Objection::Wrong(problem) => Doubt::wrong(problem.message, None, problem.at),
            Objection::Unsupported(problem) => Doubt::unsupported(problem.message, None, problem.at),
        }
    }
}

/// `ir` belongs to `before`, and tells which loads may pass which stores.
pub fn prove(before: &Function, after: &Function, target: &dyn Target, ir: Option<&dyn Source>) -> Result<(), Doubt> {
    let backend: &dyn Backend = target.backend().map_err(Doubt::from_problem)?;
    constraints::check(before, after, backend)?;
    if before.block_count() == 0 {
        return Ok(());
    }
    frames::check_objects(before, after)?;
    let (frame, claims, (before, after)) =
        match backend.waves().map(|waves| waves.restate(before, after)).transpose()? {
            Some(Restated { versions: [before, after], claims }) => {
                (None, claims, (Cow::Owned(before), Cow::Owned(after)))
            }
            None => (frames::check(before, after, backend)?, Vec::new(), reshape::align(before, after, backend)),
        };
    let claims = [FxHashMap::default(), claims.into_iter().collect()];
    let mut keys = Keys::default();
    let programs: [Program; 2] = [(&*before, BEFORE), (&*after, AFTER)]
        .map(|(function, side)| lower::lower(function, backend, side, frame.as_ref(), &claims[side], &mut keys));
    let pairing = Pairing::new(&programs)?;
    let mut graph = Graph::build(&programs, &pairing)?;
    let mut numbers = None;
    for round in 1.. {
        let has_simplified = redundancy::remove(&mut graph, numbers.as_ref());
        if numbers.is_some() && !has_simplified || round > MOST_ROUNDS {
            break;
        }
        if numbers.insert(Numbers::new(&graph)).settles_all(&graph) {
            return Ok(());
        }
    }
    let verdict = compare::explain_differences(&graph, &numbers.expect("the first round numbers the graph"), ir);
    if frame.is_some() { frames::excuse_own_stack_pointer(verdict, &before, backend) } else { verdict }
}
