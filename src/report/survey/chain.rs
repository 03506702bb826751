//! The chain of calls that takes the most stack.

use crate::report::stats::FunctionStats;
use rustc_hash::FxHashMap;
use schemars::JsonSchema;
use serde::Serialize;

#[derive(Serialize, JsonSchema)]
pub struct Link {
    pub function: String,
    /// Its frame, less a return address that the call pushes. Zero if it leaves by a tail call.
    pub bytes: u64,
    /// It calls a function that is still running, so the chain has no bound.
    pub recursive: bool,
    /// Its frame has a scalable or dynamic part as well.
    pub grows: bool,
    /// Its callees that are not in the input; `*` is a call through a pointer.
    pub unknown_callees: Vec<String>,
}

/// The deepest way on from one function.
#[derive(Clone, Copy, Default)]
struct Descent {
    own: u64,
    total: u64,
    next: Option<usize>,
    is_recursive: bool,
}

struct Graph<'a> {
    all: &'a [FunctionStats],
    numbers: FxHashMap<&'a str, usize>,
    descents: Vec<Option<Descent>>,
}

impl<'a> Graph<'a> {
    /// Each callee in the input, and whether it is reached by a tail call.
    fn callees(&self, caller: usize) -> impl Iterator<Item = (usize, bool)> {
        let calls = self.all[caller].calls.iter();
        calls.filter_map(|call| Some((*self.numbers.get(call.callee.as_deref()?)?, call.is_tail)))
    }

    /// A callee without a descent is still open, and so closes a circle.
    fn descent(&self, caller: usize) -> Descent {
        let size = self.all[caller].frame.size;
        let mut best = Descent { own: size, total: size, ..Descent::default() };
        for (callee, is_tail) in self.callees(caller) {
            let own = if is_tail { 0 } else { size };
            match self.descents[callee] {
                None => best.is_recursive = true,
                Some(below) if own.saturating_add(below.total) > best.total => {
                    best = Descent { own, total: own.saturating_add(below.total), next: Some(callee), ..best };
                }
                Some(_) => {}
            }
        }
        best
    }

    fn explore(&mut self, root: usize, is_seen: &mut [bool]) {
        let mut pending = vec![(root, false)];
        while let Some((function, is_left)) = pending.pop() {
            if is_left {
                self.descents[function] = Some(self.descent(function));
            } else if !std::mem::replace(&mut is_seen[function], true) {
                pending.push((function, true));
                pending.extend(self.callees(function).map(|(callee, _)| (callee, false)));
            }
        }
    }

    fn link(&self, number: usize) -> Link {
        let function = &self.all[number];
        let descent = self.descents[number].unwrap_or_default();
        let names = function.calls.iter().map(|call| call.callee.as_deref().unwrap_or("*"));
        let mut unknown_callees: Vec<String> =
            names.filter(|name| !self.numbers.contains_key(name)).map(str::to_owned).collect();
        unknown_callees.dedup();
        Link {
            function: function.name.clone(),
            bytes: descent.own,
            recursive: descent.is_recursive,
            grows: function.frame.dynamic || function.frame.scalable > 0,
            unknown_callees,
        }
    }
}

pub fn deepest<'a>(all: &[FunctionStats], roots: impl Iterator<Item = &'a str>) -> Vec<Link> {
    let numbers = all.iter().enumerate().map(|(number, function)| (function.name.as_str(), number)).collect();
    let mut graph = Graph { all, numbers, descents: vec![None; all.len()] };
    let roots: Vec<usize> = roots.filter_map(|name| graph.numbers.get(name).copied()).collect();
    let mut is_seen = vec![false; all.len()];
    for &root in &roots {
        graph.explore(root, &mut is_seen);
    }
    let first = roots.into_iter().rev().max_by_key(|&root| graph.descents[root].map(|descent| descent.total));
    std::iter::successors(first, |&function| graph.descents[function]?.next).map(|number| graph.link(number)).collect()
}
