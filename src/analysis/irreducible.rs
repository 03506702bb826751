//! Block frequencies in a strongly connected component whose cycles have several entries.
//!
//! Trip counts do not describe such cycles. The component is a Markov chain instead, in which one more state stands
//! for the rest of the function: every exit leads to it, and it leads to the entries.

use super::markov::{Chain, Transition};
use crate::mir::{Block, Function};
use rustc_hash::FxHashMap;

const OUTSIDE: usize = 0;

/// How often each block of the component runs, given how often control `arrives` at each from outside. Blocks that only
/// edges of probability zero lead to are left out. Where control cannot leave, it runs `endless` blocks and stops.
pub fn frequencies(function: &Function, arrives: &[(Block, f64)], endless: f64) -> Vec<(Block, f64)> {
    let (blocks, mut transitions) = explore(function, arrives);
    let is_trapped = trapped_states(blocks.len() + 1, &transitions);
    for each in transitions.iter_mut().filter(|each| is_trapped[each.from]) {
        each.rate *= 1.0 - 1.0 / endless;
    }
    for from in (0..is_trapped.len()).filter(|&state| is_trapped[state]) {
        transitions.push(Transition { from, to: OUTSIDE, rate: 1.0 / endless });
    }
    let times = Chain::new(blocks.len() + 1, transitions).steady_state();
    blocks.into_iter().zip(times.into_iter().skip(1)).collect()
}

/// The blocks that can run, which are the states from 1 on, and the transitions.
fn explore(function: &Function, arrives: &[(Block, f64)]) -> (Vec<Block>, Vec<Transition>) {
    let mut states: FxHashMap<Block, Option<usize>> = arrives.iter().map(|&(block, _)| (block, None)).collect();
    let mut blocks = Vec::new();
    let mut transitions = Vec::new();
    let mut state_of = |block: Block, blocks: &mut Vec<Block>| match states.get_mut(&block) {
        None => OUTSIDE,
        Some(state) => *state.get_or_insert_with(|| {
            blocks.push(block);
            blocks.len()
        }),
    };
    for &(block, rate) in arrives.iter().filter(|&&(_, rate)| rate > 0.0) {
        transitions.push(Transition { from: OUTSIDE, to: state_of(block, &mut blocks), rate });
    }
    let mut from = OUTSIDE;
    while let Some(&block) = blocks.get(from) {
        from += 1;
        for edge in function.edges(block).iter().filter(|edge| edge.probability.0 > 0) {
            let to = state_of(edge.to, &mut blocks);
            transitions.push(Transition { from, to, rate: edge.probability.fraction() });
        }
    }
    (blocks, transitions)
}

/// The states from which no path leads outside.
fn trapped_states(count: usize, transitions: &[Transition]) -> Vec<bool> {
    let mut sources = vec![Vec::new(); count];
    for each in transitions {
        sources[each.to].push(each.from);
    }
    let mut is_trapped = vec![true; count];
    let mut pending = vec![OUTSIDE];
    while let Some(state) = pending.pop() {
        if std::mem::replace(&mut is_trapped[state], false) {
            pending.extend(&sources[state]);
        }
    }
    is_trapped
}
