//! Holds the analyses of control flow and liveness against their definitions, on random functions.

use crate::analysis::{Cycles, DefUse, DominatorTree, EdgeBundles, Flow, IntervalBuilder, Numbering, Order, Side};
use crate::mir::{Block, Function, Inst, VReg};
use crate::pipeline::Options;
use crate::pipeline::input::Input;
use fastrand::Rng;
use std::collections::BTreeSet;

const REGISTERS: u32 = 3;

/// Any edges at all, so with irreducible loops and unreachable blocks.
fn function(seed: u64) -> Function {
    let mut rng = Rng::with_seed(seed);
    let count = rng.usize(2..10);
    let mut text = String::from("name: f\nbody: |\n  bb.0:\n");
    for reg in 0..REGISTERS {
        text += &format!("    %{reg}:gpr = LUI 0\n");
    }
    for block in 1..count {
        text += &format!("  bb.{block}:\n");
        for _ in 0..rng.usize(..3) {
            text += &format!("    %{}:gpr = ADDI %{}, 1\n", rng.u32(..REGISTERS), rng.u32(..REGISTERS));
        }
        if rng.u8(..4) > 0 {
            text += &format!("    BEQ $x0, $x0, %bb.{}\n", rng.usize(1..count));
        }
        if rng.u8(..4) == 0 {
            text += &format!("    PseudoBR %bb.{}\n", rng.usize(1..=count));
        }
    }
    text += &format!("  bb.{count}:\n    PseudoRET\n");
    let mut options = Options::default();
    options.target.triple = Some("riscv64".into());
    Input::new(&text, &options.target).unwrap().load(0).unwrap().function
}

/// The blocks that `starts` lead to, themselves included, through those that are `open`.
fn reached(
    function: &Function,
    starts: impl IntoIterator<Item = Block>,
    open: impl Fn(Block) -> bool,
) -> BTreeSet<Block> {
    let mut seen = BTreeSet::new();
    let mut pending = Vec::from_iter(starts);
    while let Some(block) = pending.pop() {
        if open(block) && seen.insert(block) {
            pending.extend(function.successors(block));
        }
    }
    seen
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

/// Whether some path from `inst` reads `reg` before it writes it.
fn is_needed(function: &Function, inst: Inst, reg: VReg) -> bool {
    let first_mention = |insts: &mut dyn Iterator<Item = Inst>| {
        insts.map(|inst| function.instr(inst)).find(|instr| instr.mentions(reg)).map(|instr| instr.reads(reg))
    };
    let on_entry = |block| first_mention(&mut function.insts(block));
    first_mention(&mut [inst].into_iter().chain(function.following(inst))).unwrap_or_else(|| {
        let ahead =
            reached(function, function.successors(function.block_of(inst)), |block| on_entry(block) != Some(false));
        ahead.into_iter().any(|block| on_entry(block) == Some(true))
    })
}

#[test]
fn a_register_is_live_where_some_path_needs_it() {
    for seed in 0..300 {
        let function = function(seed);
        let numbering = Numbering::new(&function);
        let def_use = DefUse::new(&function);
        let mut builder = IntervalBuilder::default();
        for reg in function.vregs.keys() {
            let interval = builder.build(&function, &numbering, reg, &def_use[reg], false);
            for inst in function.all_insts() {
                assert_eq!(
                    interval.whole.is_live_at(numbering.of(inst)),
                    is_needed(&function, inst, reg),
                    "seed {seed}"
                );
            }
        }
    }
}

#[test]
fn points_stay_in_order_however_many_instructions_go_into_one_gap() {
    let mut function = function(0);
    let mut numbering = Numbering::new(&function);
    let mut rng = Rng::with_seed(0);
    let mut last = function.first(function.entry()).unwrap();
    for _ in 0..500 {
        if numbering.is_nearly_full() {
            _ = numbering.spread(&function);
        }
        let place = if rng.bool() { function.before(last) } else { function.after(last) };
        last = function.insert(place, function.instr(last).to_instr());
        numbering.insert(&function, last, if rng.bool() { Side::Next } else { Side::Previous });
        assert!(function.all_insts().map(|inst| numbering.of(inst)).is_sorted_by(|a, b| a.dead() < *b));
    }
}
