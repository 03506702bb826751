//! The ways in which llc's command line chooses passes: a list, a nested pipeline, or two points of the usual one.

use super::Error;
use super::table::{PASSES, Pass};
use crate::toolchain::passes::{STRETCH, is_llcs};

/// What the new pass manager wraps a list of passes in.
const ADAPTORS: [&str; 4] = ["module(", "cgscc(", "function(", "machine-function("];
/// The points of llc's stretch at which mirtool has work to do.
const WORKING: [&str; 9] = [
    "machine-sink",
    "phi-node-elimination",
    "twoaddressinstruction",
    "register-coalescer",
    "greedy",
    "stack-slot-coloring",
    "postra-machine-sink",
    "shrink-wrap",
    "prologepilog",
];

pub(super) fn unknown<'a>(kind: &str, name: &str, known: impl Iterator<Item = &'a str>) -> Error {
    let nearest =
        known.map(|candidate| (strsim::jaro_winkler(name, candidate), candidate)).max_by(|a, b| a.0.total_cmp(&b.0));
    let suggestion = nearest
        .filter(|&(likeness, _)| likeness > 0.7)
        .map_or("`mirtool --help` lists them all".into(), |(_, name)| format!("did you mean '{name}'?"));
    Error::Usage(format!("unknown {kind} '{name}'; {suggestion}"))
}

fn pass_named(name: &str) -> Result<&'static Pass, Error> {
    let is_analysis = (name.starts_with("require<") || name.starts_with("invalidate<")) && name.ends_with('>');
    let wanted = if is_analysis { "analysis" } else { name };
    match PASSES.iter().find(|pass| pass.names.contains(&wanted)) {
        Some(pass) => Ok(pass),
        None if is_llcs(name) => Err(Error::Usage(format!(
            "'{name}' is a pass of llc's that mirtool lacks; run it with `llc -run-pass={name}`, before or after mirtool"
        ))),
        None => Err(unknown("pass", name, PASSES.iter().flat_map(|pass| pass.names.iter().copied()))),
    }
}

/// The passes of a comma-separated list, which may have adaptors such as `machine-function(...)`.
pub fn passes_named(list: &str) -> Result<Vec<&'static Pass>, Error> {
    if list.matches('(').count() != list.matches(')').count() {
        return Err(Error::Usage(format!("the parentheses of '{list}' do not match")));
    }
    let mut passes = Vec::new();
    for word in list.split(',') {
        let mut name = word.trim().trim_end_matches(')');
        while let Some(inner) = ADAPTORS.iter().find_map(|adaptor| name.strip_prefix(adaptor)) {
            name = inner;
        }
        passes.push(pass_named(name)?);
    }
    Ok(passes)
}

/// A gap between two passes of llc's pipeline.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Point {
    /// How many passes of the stretch come before it.
    position: usize,
    /// Which of the allocator's runs it lies beside, if that is named.
    instance: Option<usize>,
}

impl Point {
    pub const FIRST: Point = Point { position: 0, instance: None };
    pub const LAST: Point = Point { position: STRETCH.len(), instance: None };

    /// `spelled` is a pass, and perhaps the number of its run: `greedy,1`.
    pub fn new(spelled: &str, is_after: bool) -> Result<Point, Error> {
        let (name, instance) = spelled.split_once(',').map_or((spelled, None), |(name, number)| (name, Some(number)));
        let instance = instance
            .map(str::parse)
            .transpose()
            .map_err(|_| Error::Usage(format!("'{spelled}' has no number after its comma")))?;
        let own = pass_named(name).map_or(&[][..], |pass| pass.names);
        let position = STRETCH.iter().position(|&known| known == name);
        let Some(position) = position.or_else(|| STRETCH.iter().position(|known| own.contains(known))) else {
            if !is_llcs(name) {
                return Err(unknown("pass", name, STRETCH.into_iter()));
            }
            return Err(Error::Usage(format!(
                "mirtool cannot start or stop at '{name}'; it knows the passes that all targets run from machine-sink to prologepilog"
            )));
        };
        let is_allocator = matches!(STRETCH[position], "greedy" | "virtregrewriter");
        Ok(Point { position: position + usize::from(is_after), instance: if is_allocator { instance } else { None } })
    }
}

/// The passes that mirtool has between two points, but for those of `disabled`.
pub fn passes_between(start: Point, stop: Point, disabled: &[&str]) -> Result<Vec<&'static Pass>, Error> {
    let Some(mut names) = STRETCH.get(start.position..stop.position).map(<[_]>::to_vec) else {
        return Err(Error::Usage("the pass to stop at comes before the pass to start at".into()));
    };
    // Between the two lies an allocation, which `greedy` has finished but llc's text does not hold.
    if names.first() == Some(&"virtregrewriter") {
        names[0] = "greedy";
    }
    // `greedy` leaves SSA form by itself where that is still to do, and shares its slots.
    if names.contains(&"greedy") {
        names.retain(|name| !WORKING[1..4].contains(name) && *name != "stack-slot-coloring");
    }
    names.retain(|name| WORKING.contains(name) && !disabled.contains(name));
    let allocator = match stop.instance {
        Some(0) => "greedy<first>",
        Some(1) => "greedy<second>",
        _ => "greedy",
    };
    names.into_iter().map(|name| pass_named(if name == "greedy" { allocator } else { name })).collect()
}
