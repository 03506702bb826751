//! The `print<...>` passes.

use crate::analysis::{
    Cycles, DefUse, DominatorTree, Flow, IntervalBuilder, LiveRange, Numbering, Order, Origin, Point,
};
use crate::context::Context;
use crate::machine::Lanes;
use crate::mir::{Block, Function, Problem};
use crate::text::write_reg;
use std::fmt::Write;

fn name(block: Block) -> String {
    format!("%bb.{}", block.as_u32())
}

fn tree(function: &Function, tree: &DominatorTree, title: &str, out: &mut String) -> Result<(), Problem> {
    _ = writeln!(out, "{title} for machine function: {}", function.name);
    let mut blocks: Vec<Block> = function.blocks().filter(|&block| tree.contains(block)).collect();
    blocks.sort_by_key(|&block| tree.rank(block));
    for block in blocks {
        let depth = std::iter::successors(Some(block), |&block| tree.parent(block)).count();
        _ = writeln!(out, "{:width$}[{depth}] {}", "", name(block), width = 2 * depth);
    }
    Ok(())
}

pub fn dominators(function: &mut Function, cx: &mut Context) -> Result<(), Problem> {
    tree(function, &DominatorTree::new(function), "MachineDominatorTree", &mut cx.log.text)
}

pub fn post_dominators(function: &mut Function, cx: &mut Context) -> Result<(), Problem> {
    tree(function, &DominatorTree::reversed(function), "MachinePostDominatorTree", &mut cx.log.text)
}

pub fn cycles(function: &mut Function, cx: &mut Context) -> Result<(), Problem> {
    let cycles = Cycles::new(function, &Order::new(function));
    let out = &mut cx.log.text;
    _ = writeln!(out, "MachineCycleInfo for function: {}", function.name);
    for cycle in cycles.all().rev() {
        let members: Vec<String> = function.blocks().filter(|&block| cycles.contains(cycle, block)).map(name).collect();
        let header = cycles.header(cycle);
        let kind = if cycles.is_reducible(cycle) { "" } else { " irreducible" };
        _ = writeln!(
            out,
            "  depth={}{kind}: header {}, blocks {}",
            cycles.depth(header),
            name(header),
            members.join(" ")
        );
    }
    Ok(())
}

pub fn frequencies(function: &mut Function, cx: &mut Context) -> Result<(), Problem> {
    let flow = Flow::new(function);
    let out = &mut cx.log.text;
    _ = writeln!(out, "block-frequency-info: {}", function.name);
    for block in function.blocks() {
        _ = writeln!(out, " - BB{}: float = {:.4}", block.as_u32(), flow.frequency[block]);
    }
    Ok(())
}

/// llc spaces its points sixteen apart.
fn point(point: Point) -> String {
    format!("{}{}", 16 * point.position(), point.slot_letter())
}

fn write_range(out: &mut String, range: &LiveRange) {
    for segment in range.segments.iter() {
        _ = write!(out, "[{},{}:{})", point(segment.start), point(segment.end), segment.value);
    }
    for (number, value) in range.values.iter().enumerate() {
        _ = write!(out, " {number}@{}{}", point(value.at), if value.origin == Origin::Merge { "-phi" } else { "" });
    }
}

pub fn intervals(function: &mut Function, cx: &mut Context) -> Result<(), Problem> {
    let numbering = Numbering::new(function);
    let def_use = DefUse::new(function);
    let mut builder = IntervalBuilder::default();
    let mut out = format!("Live intervals for machine function: {}:\n", function.name);
    for reg in function.vregs.keys().filter(|&reg| !def_use[reg].is_empty()) {
        let interval = builder.build(function, &numbering, reg, &def_use[reg], true);
        write_reg(&mut out, function, reg.into());
        out.push(' ');
        write_range(&mut out, &interval.whole);
        for (Lanes(lanes), range) in &interval.parts {
            _ = write!(out, "  L{lanes:016X} ");
            write_range(&mut out, range);
        }
        out.push('\n');
    }
    for block in function.blocks() {
        _ = writeln!(out, "{}\tbb.{}:", point(numbering.span(block).start), block.as_u32());
        for inst in function.insts(block).filter(|&inst| !function.instr(inst).is_debug()) {
            _ = writeln!(out, "{}\t  {}", point(numbering.of(inst)), (cx.show)(function, function.instr(inst)));
        }
    }
    cx.log.text += &out;
    Ok(())
}
