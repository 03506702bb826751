//! Holds the analyses against their definitions, mostly on random functions.

mod alias;
mod control_flow;
mod intervals;
mod live_units;

use crate::mir::{Block, Function};
use crate::pipeline::Options;
use crate::pipeline::input::Input;
use fastrand::Rng;
use std::collections::BTreeSet;

const REGISTERS: u32 = 3;

fn parse(triple: &str, text: &str) -> Function {
    let mut options = Options::default();
    options.target.triple = Some(triple.into());
    Input::new(text, &options.target).unwrap().load(0).unwrap().function
}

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
    parse("riscv64", &text)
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
