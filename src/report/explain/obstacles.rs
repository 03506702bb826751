//! What kept a range out of each register, as data and in words.

use crate::context::decisions::Obstacle;
use crate::machine::PReg;
use crate::report::grid::listed;
use crate::report::grid::number;
use crate::report::history::History;
use crate::report::rounds::Round;
use crate::report::stats::rounded;
use schemars::JsonSchema;
use serde::Serialize;

#[derive(Serialize, JsonSchema)]
pub struct Blocker {
    pub register: String,
    pub cause: Cause,
    /// For a call, where it is. For a held register, the heaviest value in it.
    pub by: Option<String>,
    /// The weight of that value's piece; null if it cannot be spilled.
    pub weight: Option<f64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    /// A call within the range clobbers the register.
    Call,
    /// The code names the register within the range.
    Named,
    /// It holds a value that is at least as heavy.
    Heavier,
    /// It holds lighter values that may not be evicted: they are too many, or have evicted this one.
    Lighter,
    /// It is free, but would need a save and a restore.
    FirstUse,
    Free,
}

pub fn weight(weight: f32) -> Option<f64> {
    weight.is_finite().then(|| rounded(weight.to_string().parse().unwrap_or_default()))
}

pub fn weight_text(weight: Option<f64>) -> String {
    weight.map_or("unspillable".into(), number)
}

/// `own` is the weight of the range that was kept out.
pub fn blockers(history: &History, round: &Round, obstacles: &[(PReg, Obstacle)], own: f32) -> Vec<Blocker> {
    let function = &round.allocation.function;
    let mut last_call = (None, None);
    let blocker = |&(reg, obstacle): &(PReg, Obstacle)| {
        let (cause, by, weight) = match obstacle {
            Obstacle::None => (Cause::Free, None, None),
            Obstacle::FirstUse => (Cause::FirstUse, None, None),
            Obstacle::Named => (Cause::Named, None, None),
            Obstacle::Call(call) => {
                if last_call.0 != call {
                    let present = call.filter(|&call| !function.is_removed(call));
                    last_call = (call, present.map(|call| history.site(function, call).to_string()));
                }
                (Cause::Call, last_call.1.clone(), None)
            }
            Obstacle::Held { by, weight: theirs, .. } => {
                let cause = if theirs >= own { Cause::Heavier } else { Cause::Lighter };
                (cause, Some(history.names.reg(round.original(by))), weight(theirs))
            }
        };
        Blocker { register: history.physical(reg), cause, by, weight }
    };
    obstacles.iter().map(blocker).collect()
}

impl Cause {
    const ALL: [Cause; 6] = [Cause::Call, Cause::Named, Cause::Heavier, Cause::Lighter, Cause::FirstUse, Cause::Free];

    fn phrase(self) -> &'static str {
        match self {
            Cause::Call => "clobbered by a call",
            Cause::Named => "named by the code",
            Cause::Heavier => "held by heavier values",
            Cause::Lighter => "held by lighter values that it may not evict",
            Cause::FirstUse => "free but in need of a save",
            Cause::Free => "free",
        }
    }
}

/// The blockers of each cause, the lightest first.
fn groups(blockers: &[Blocker]) -> impl Iterator<Item = (Cause, Vec<&Blocker>)> {
    let group = |cause| {
        let mut group: Vec<&Blocker> = blockers.iter().filter(|blocker| blocker.cause == cause).collect();
        group.sort_by(|a, b| a.weight.unwrap_or(f64::INFINITY).total_cmp(&b.weight.unwrap_or(f64::INFINITY)));
        (cause, group)
    };
    Cause::ALL.into_iter().map(group).filter(|(_, group)| !group.is_empty())
}

/// One clause that counts the registers by cause.
pub fn summary(blockers: &[Blocker]) -> String {
    let counts: Vec<String> =
        groups(blockers).map(|(cause, group)| format!("{} {}", group.len(), cause.phrase())).collect();
    if counts.is_empty() { "none to choose from".into() } else { counts.join(", ") }
}

/// A line for each cause, which names up to `most` registers.
pub fn details(blockers: &[Blocker], most: usize) -> impl Iterator<Item = String> {
    groups(blockers).map(move |(cause, group)| {
        let entry = |blocker: &&Blocker| match &blocker.by {
            Some(by) if cause != Cause::Call => format!("{} {by} ({})", blocker.register, weight_text(blocker.weight)),
            _ => blocker.register.clone(),
        };
        let place = match &group[0].by {
            Some(at) if cause == Cause::Call => format!(" in {at}"),
            _ => String::new(),
        };
        format!("{}{place}: {}", cause.phrase(), listed(group.iter().map(entry), most, ", "))
    })
}
