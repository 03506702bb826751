//! `-passes=dot-cfg`: the control-flow graph for Graphviz, with hotter blocks in deeper red.

use super::grid::number;
use crate::context::Context;
use crate::cost::frequencies;
use crate::mir::{Function, Problem};
use std::fmt::Write;

/// Graphviz cannot read a longer string, and nobody could read a longer block.
const LONGEST_LABEL: usize = 12_000;

fn escaped(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;").replace(char::is_control, " ")
}

pub fn cfg(function: &mut Function, cx: &mut Context) -> Result<(), Problem> {
    let frequency = frequencies(function);
    let title = escaped(&function.name);
    let hottest = function.blocks().map(|block| frequency[block]).fold(1.0, f64::max);
    let mut out = format!("digraph \"{title}\" {{\n  label=\"Machine CFG for '{title}' function\";\n");
    out += "  node [shape=box, style=filled, fontname=monospace];\n";
    for block in function.blocks() {
        let index = block.as_u32();
        let name = &function[function[block].name];
        let dot = if name.is_empty() { "" } else { "." };
        let mut label = format!("bb.{index}{dot}{}: runs {}\\l", escaped(name), number(frequency[block]));
        for inst in function.insts(block) {
            let line = escaped(&(cx.show)(function, function.instr(inst)));
            if label.len() + line.len() > LONGEST_LABEL {
                _ = write!(label, "  ... and {} more\\l", function.following(inst).count() + 1);
                break;
            }
            _ = write!(label, "  {line}\\l");
        }
        let heat = 0.6 * frequency[block].ln_1p() / hottest.max(8.0).ln_1p();
        _ = writeln!(out, "  bb{index} [label=\"{label}\", fillcolor=\"0.04 {heat:.2} 1\"];");
        for edge in function.edges(block) {
            _ = writeln!(
                out,
                "  bb{index} -> bb{} [label=\"{}%\"];",
                edge.to.as_u32(),
                number(100.0 * edge.probability.fraction())
            );
        }
    }
    cx.log.graphs.push(out + "}\n");
    Ok(())
}
