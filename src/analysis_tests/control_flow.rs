//! Dominators, post-dominators, cycles and edge bundles, against plain reachability.

use super::{function, parse, reached};
use crate::analysis::{Cycles, DominatorTree, EdgeBundles, Flow, Order};
use crate::mir::{Block, Function};
use fastrand::Rng;
use std::collections::BTreeSet;

/// Only edges, which gives larger graphs than [`function`], and any number of exits.
fn graph(seed: u64) -> Function {
    let mut rng = Rng::with_seed(seed);
    let count = rng.usize(2..14);
    let mut text = String::from("name: f\nbody: |\n  bb.0:\n");
    for block in 1..=count {
        let degree = rng.choice([0, 1, 1, 2, 2, 2, 2, 3]).unwrap();
        let mut successors = BTreeSet::new();
        if degree > 0 && block < count {
            successors.insert(block + 1);
        }
        for _ in 1..degree {
            successors.insert(rng.usize(1..=count));
        }
        text += &format!("  bb.{block}:\n");
        if successors.is_empty() {
            text += "    PseudoRET\n";
        } else {
            let names: Vec<String> = successors.iter().map(|next| format!("%bb.{next}")).collect();
            text += &format!("    successors: {}\n    PseudoBRIND $x10, 0\n", names.join(", "));
        }
    }
    parse("riscv64", &text)
}

#[test]
fn a_block_dominates_those_that_cannot_be_reached_without_it() {
    for seed in 0..300 {
        let function = function(seed);
        let tree = DominatorTree::new(&function);
        let reachable = reached(&function, [function.entry()], |_| true);
        for &above in &reachable {
            let without = reached(&function, [function.entry()], |block| block != above);
            for &below in &reachable {
                assert_eq!(tree.dominates(above, below), !without.contains(&below), "seed {seed}");
            }
        }
    }
}

/// The blocks without successors and, from the end of the layout, each block that leads to no exit so far.
fn exits(function: &Function) -> BTreeSet<Block> {
    let mut exits: BTreeSet<Block> = function.blocks().filter(|&block| function.successors(block).len() == 0).collect();
    for &block in function.block_list().iter().rev() {
        if reached(function, [block], |_| true).is_disjoint(&exits) {
            exits.insert(block);
        }
    }
    exits
}

#[test]
fn a_block_post_dominates_those_that_reach_no_exit_without_it() {
    let mut endless_loops = 0;
    for seed in 0..300 {
        for function in [function(seed), graph(seed)] {
            let tree = DominatorTree::reversed(&function);
            let exits = exits(&function);
            endless_loops += exits.iter().filter(|&&exit| function.successors(exit).len() > 0).count();
            for below in function.blocks() {
                let is_unavoidable = |above| reached(&function, [below], |block| block != above).is_disjoint(&exits);
                for above in function.blocks() {
                    assert_eq!(tree.dominates(above, below), is_unavoidable(above), "seed {seed}");
                }
                let strict: BTreeSet<Block> =
                    function.blocks().filter(|&above| above != below && is_unavoidable(above)).collect();
                let ancestors = std::iter::successors(tree.parent(below), |&block| tree.parent(block));
                assert_eq!(ancestors.collect::<BTreeSet<_>>(), strict, "seed {seed}");
            }
        }
    }
    assert!(endless_loops > 0);
}

#[test]
fn an_outermost_cycle_is_the_blocks_that_reach_each_other() {
    for seed in 0..300 {
        let function = function(seed);
        let cycles = Cycles::new(&function, &Order::new(&function));
        let onwards = |block| reached(&function, function.successors(block), |_| true);
        let reachable = reached(&function, [function.entry()], |_| true);
        for &a in &reachable {
            for &b in &reachable {
                let share_one = cycles.outermost(a).is_some() && cycles.outermost(a) == cycles.outermost(b);
                assert_eq!(share_one, onwards(a).contains(&b) && onwards(b).contains(&a), "seed {seed}");
            }
        }
    }
}

struct ExpectedCycle {
    header: Block,
    blocks: BTreeSet<Block>,
}

/// The cycles among `within` are its strongly connected components; those inside one are the cycles of its blocks
/// without its header. Outer cycles come first.
fn nest(function: &Function, preorder: &[Block], within: &BTreeSet<Block>) -> Vec<ExpectedCycle> {
    let onwards = |block| reached(function, function.successors(block), |next| within.contains(&next));
    let mut cycles: Vec<ExpectedCycle> = Vec::new();
    for &header in preorder.iter().filter(|block| within.contains(block)) {
        if cycles.iter().any(|cycle| cycle.blocks.contains(&header)) {
            continue;
        }
        let blocks: BTreeSet<Block> =
            onwards(header).into_iter().filter(|&block| onwards(block).contains(&header)).collect();
        let mut inner = blocks.clone();
        if inner.remove(&header) {
            cycles.push(ExpectedCycle { header, blocks });
            cycles.extend(nest(function, preorder, &inner));
        }
    }
    cycles
}

fn walk_depth_first(function: &Function, block: Block, preorder: &mut Vec<Block>) {
    if !preorder.contains(&block) {
        preorder.push(block);
        for next in function.successors(block) {
            walk_depth_first(function, next, preorder);
        }
    }
}

#[test]
fn inner_cycles_are_those_left_without_the_header() {
    let mut kinds = BTreeSet::new();
    for seed in 0..500 {
        let function = graph(seed);
        let cycles = Cycles::new(&function, &Order::new(&function));
        let mut preorder = Vec::new();
        walk_depth_first(&function, function.entry(), &mut preorder);
        let reachable = BTreeSet::from_iter(preorder.iter().copied());
        let expected = nest(&function, &preorder, &reachable);
        let headers_around = |block| -> Vec<Block> {
            expected.iter().rev().filter(|cycle| cycle.blocks.contains(&block)).map(|cycle| cycle.header).collect()
        };

        assert_eq!(cycles.all().count(), expected.len(), "seed {seed}");
        for block in function.blocks() {
            let headers = headers_around(block);
            let found: Vec<Block> = cycles.around(block).map(|cycle| cycles.header(cycle)).collect();
            assert_eq!(found, headers, "seed {seed}");
            assert_eq!(cycles.depth(block) as usize, headers.len(), "seed {seed}");
            assert_eq!(cycles.is_header(block), headers.contains(&block), "seed {seed}");
        }
        for ExpectedCycle { header, blocks } in &expected {
            let cycle = cycles.of(*header).unwrap();
            let members: BTreeSet<Block> = function.blocks().filter(|&block| cycles.contains(cycle, block)).collect();
            assert_eq!(&members, blocks, "seed {seed}");

            let depth = headers_around(*header).len();
            let deepest = blocks.iter().map(|&block| headers_around(block).len()).max().unwrap();
            assert_eq!(cycles.height(cycle) as usize, deepest - depth + 1, "seed {seed}");

            let mut entered = reachable.difference(blocks).flat_map(|&outside| function.successors(outside));
            let is_reducible = entered.all(|block| block == *header || !blocks.contains(&block));
            assert_eq!(cycles.is_reducible(cycle), is_reducible, "seed {seed}");
            kinds.insert((depth, is_reducible));
        }
    }
    assert!(kinds.contains(&(3, true)) && kinds.contains(&(3, false)), "the graphs are too simple");
}

#[test]
fn both_ends_of_an_edge_are_in_one_bundle_which_lists_them() {
    for seed in 0..100 {
        let function = function(seed);
        let bundles = EdgeBundles::new(&function, &Flow::new(&function).frequency);
        for from in function.blocks() {
            let bundle = bundles.around(from)[1];
            assert!(bundles.blocks_at(bundle).iter().any(|listed| listed.block == from), "seed {seed}");
            assert!(function.successors(from).all(|to| bundles.around(to)[0] == bundle), "seed {seed}");
        }
    }
}
