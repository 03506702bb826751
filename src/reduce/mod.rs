//! Shrinks a MIR file while a test holds of it.
//!
//! Each *step* lists the things of one kind that could go, such as functions, edges or operands. The search tries to
//! drop them in ever shorter runs, as delta debugging does. A step repairs what it breaks, and a candidate reaches the
//! test only if it reads back and verifies. The steps repeat until none finds anything.

mod case;
mod code;
mod file;
mod flow;
mod repair;
mod search;

pub use case::{Size, size_of};
pub use search::{Interrupted, Observer, Test};

use crate::pipeline::options::TargetChoice;
use anyhow::Result;
use case::Case;
use search::Search;

/// The first steps, which are cheap and take most away.
const OPENING: [file::Step; 2] = [("functions", file::functions), ("IR", file::unused_ir)];

const ON_CODE: [code::Step; 10] = [
    ("references to IR", code::ir_references),
    ("edges", flow::edges),
    ("instructions", code::instructions),
    ("blocks", flow::blocks),
    ("values", code::values),
    ("operands", code::operands),
    ("clobbers", code::clobbers),
    ("flags", code::flags),
    ("stack objects", code::stack_objects),
    ("registers", code::registers),
];

const ON_IR: [file::Step; 4] = [
    ("IR bodies", file::ir_bodies),
    ("IR signatures", file::ir_signatures),
    ("attributes", file::attributes),
    ("IR", file::unused_ir),
];

/// Printing would undo these, so they come last.
const CLOSING: [file::Step; 2] = [("header fields", file::header_fields), ("blank lines", file::blank_lines)];

/// Whether `text` reads and verifies.
pub fn verifies(text: &str, target: &TargetChoice) -> bool {
    Case { target, must_verify: true }.admits(text)
}

/// Shows `observer` each smaller form of `text`, of which `test` must hold. Up to `threads` tests run at once, which
/// changes nothing in the result.
pub fn reduce(
    text: String,
    target: &TargetChoice,
    test: &dyn Test,
    observer: &dyn Observer,
    threads: usize,
) -> Result<()> {
    let mut search = Search::new(text, test, observer, threads);
    // What is left of a function after these is what was there.
    for (name, step) in OPENING {
        search.run(name, step, &|_| true)?;
    }
    let case = Case { target, must_verify: verifies(&search.best, target) };
    let admits = |candidate: &str| case.admits(candidate);
    loop {
        let known = search.successes;
        for number in 0..size_of(&search.best).functions {
            for (name, step) in ON_CODE {
                search.run(name, |text| case.edits(text, number, step), &admits)?;
            }
        }
        for (name, step) in [OPENING[0]].into_iter().chain(ON_IR) {
            search.run(name, step, &admits)?;
        }
        if search.successes == known {
            break;
        }
    }
    for (name, step) in CLOSING {
        search.run(name, step, &admits)?;
    }
    Ok(())
}
