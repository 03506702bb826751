//! The file that is being reduced, as functions: reading one for a step, printing it back, and verifying the result.

use super::repair::repair;
use super::search::Edits;
use crate::check::verify::{Depth, verify};
use crate::mir::Function;
use crate::pipeline::input::{Input, Loaded};
use crate::pipeline::options::TargetChoice;
use crate::target::Target;
use crate::text::{Documents, Expressions, Style, join_documents, write_function};
use std::ops::Range;

/// Takes a run of items from a copy of their function.
type Remove = dyn Fn(&mut Function, &dyn Target, Range<usize>) + Sync;

/// The items of one kind in one function.
pub struct Removals {
    pub count: usize,
    pub remove: Box<Remove>,
}

impl Removals {
    pub fn of<T: Sync + 'static>(items: Vec<T>, remove: fn(&mut Function, &dyn Target, &[T])) -> Removals {
        Removals {
            count: items.len(),
            remove: Box::new(move |function, target, run| remove(function, target, &items[run])),
        }
    }
}

pub struct Case<'a> {
    pub target: &'a TargetChoice,
    /// Otherwise the input itself did not verify, which may be its point.
    pub must_verify: bool,
}

impl Case<'_> {
    pub fn admits(&self, text: &str) -> bool {
        let Ok(input) = Input::new(text, self.target) else { return false };
        let is_sound =
            |loaded: Loaded| !self.must_verify || verify(&loaded.function, &*loaded.target, Depth::Full).is_empty();
        (0..input.documents.functions.len()).all(|number| input.load(number).is_ok_and(is_sound))
    }

    /// What `step` can take from the function at `number`.
    pub fn edits<'t>(
        &self,
        text: &'t str,
        number: usize,
        step: fn(&Function, &dyn Target) -> Removals,
    ) -> Option<Edits<'t>> {
        let Loaded { function, target, .. } = Input::new(text, self.target).ok()?.load(number).ok()?;
        // Steps read operands by position.
        if function.block_count() == 0 || !crate::check::verify::has_sound_operands(&function) {
            return None;
        }
        let documents = Documents::split(text).ok()?;
        let removals = step(&function, &*target);
        Edits::new(removals.count, move |run| {
            let mut smaller = function.clone();
            (removals.remove)(&mut smaller, &*target, run);
            repair(&mut smaller, &*target);
            let mut printed = String::new();
            write_function(
                &mut printed,
                &smaller,
                &*target,
                Style { is_simplified: true, expressions: Expressions::InPlace },
            );
            let mut functions = documents.functions.clone();
            functions[number] = printed.strip_prefix("---")?.strip_suffix("...\n")?;
            Some(join_documents(documents.module, &functions))
        })
    }
}

#[derive(Clone, Copy, Default)]
pub struct Size {
    pub functions: usize,
    pub instructions: usize,
    pub lines: usize,
}

pub fn size_of(text: &str) -> Size {
    let functions = Documents::split(text).map_or(Vec::new(), |documents| documents.functions);
    let is_instruction = |line: &&str| {
        !line.is_empty()
            && !["bb.", "successors:", "liveins:", ";", "#", "}"].iter().any(|start| line.starts_with(start))
    };
    let bodies = functions.iter().filter_map(|function| Some(function.split_once("\nbody:")?.1));
    let instructions = bodies.flat_map(|body| body.lines().skip(1)).map(str::trim).filter(is_instruction).count();
    Size { functions: functions.len(), instructions, lines: text.lines().count() }
}
