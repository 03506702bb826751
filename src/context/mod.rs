//! What a pass is given besides its function, and where it reports what it did.

pub mod decisions;
pub mod policies;

use crate::analysis::{Flow, FlowCache};
use crate::ir::Source;
use crate::knobs::Settings;
use crate::mir::{Function, InstrRef, Problem};
use crate::target::Backend;
use decisions::Decision;
use policies::Policies;
use std::collections::BTreeMap;
use std::rc::Rc;

/// A statistic, under llc's name where llc has it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Counter {
    pub topic: &'static str,
    pub name: &'static str,
    pub description: &'static str,
}

/// Declares the statistics of one topic.
macro_rules! counters {
    ($topic:literal: $($constant:ident $name:literal $description:literal,)*) => {
        $(pub(crate) const $constant: &crate::context::Counter = &crate::context::Counter { topic: $topic, name: $name, description: $description };)*
    };
}
pub(crate) use counters;

#[derive(Default)]
pub struct Log {
    counts: Vec<(&'static Counter, u64)>,
    /// Traces and reports, for standard error.
    pub text: String,
    pub warnings: Vec<Problem>,
    /// In Graphviz's language.
    pub graphs: Vec<String>,
    /// Present while someone listens for them.
    pub decisions: Option<Vec<Decision>>,
}

impl Log {
    pub fn add_counts_to(&self, totals: &mut BTreeMap<&'static Counter, u64>) {
        for &(counter, count) in &self.counts {
            *totals.entry(counter).or_default() += count;
        }
    }
}

pub struct Context<'a> {
    pub backend: &'a dyn Backend,
    pub settings: &'a Settings,
    pub policies: &'a Policies,
    pub flows: &'a FlowCache,
    pub ir: Option<&'a dyn Source>,
    /// Whether mirtool itself inserts prologues later in the pipeline.
    pub frames_follow: bool,
    /// The topics of `-debug-only`.
    pub traced: &'a [String],
    pub show: &'a dyn Fn(&Function, InstrRef) -> String,
    pub log: &'a mut Log,
}

impl Context<'_> {
    /// `function` is the one that the pass was given.
    pub fn flow(&self, function: &Function) -> Rc<Flow> {
        self.flows.of(function)
    }

    pub fn count(&mut self, counter: &'static Counter) {
        self.add(counter, 1);
    }

    pub fn add(&mut self, counter: &'static Counter, amount: usize) {
        match self.log.counts.iter_mut().rfind(|(known, _)| std::ptr::eq(*known, counter)) {
            Some((_, count)) => *count += amount as u64,
            None if amount > 0 => self.log.counts.push((counter, amount as u64)),
            None => {}
        }
    }

    fn is_traced(&self, topic: &str) -> bool {
        self.traced.iter().any(|traced| traced == topic)
    }

    pub fn is_recording(&self) -> bool {
        self.log.decisions.is_some()
    }

    /// Whether the decisions of `topic` are recorded or traced.
    #[inline]
    pub fn is_heard(&self, topic: &str) -> bool {
        self.is_recording() || self.is_traced(topic)
    }

    /// `decision` runs only if someone listens.
    #[inline]
    pub fn record(&mut self, decision: impl FnOnce() -> Decision) {
        if let Some(decisions) = &mut self.log.decisions {
            decisions.push(decision());
        }
    }

    /// Adds a line to the trace; `line` runs only if someone asked for `topic`.
    #[inline]
    pub fn trace(&mut self, topic: &str, line: impl FnOnce(&Self) -> String) {
        if self.is_traced(topic) {
            let line = line(self);
            self.log.text.extend([&line, "\n"]);
        }
    }
}
