//! Finds the merges that merge nothing. Seen as a flow graph from computed values to the merges that
//! take them, such a merge is one that some value or other merge dominates.

use super::graph::{Graph, Kind, Part};
use super::numbering::Numbers;
use crate::analysis::immediate_dominators;
use rustc_hash::FxHashMap;

/// With `numbers`, equal values count as one. Returns whether any merge was removed.
pub fn remove(graph: &mut Graph, numbers: Option<&Numbers>) -> bool {
    let canonical =
        |part: Part| numbers.map_or(graph.resolve(part), |numbers| numbers.first_with_value_of(graph, part));
    let is_merge = |node: u32| {
        matches!(graph.nodes[node as usize].kind, Kind::Merge(_)) && graph.nodes[node as usize].same_as.is_none()
    };
    let merges: Vec<Part> = (0..graph.nodes.len() as u32)
        .filter(|&node| is_merge(node))
        .map(|node| Part { node, result: 0, offset: 0 })
        .collect();
    // Vertex 0 is above all computed values.
    let mut parts = vec![None];
    let mut edges = Vec::new();
    // Nearly every part is the first of its node.
    let mut of_first = vec![0; graph.nodes.len()];
    let mut of_others = FxHashMap::<Part, u32>::default();
    let mut vertex = |part: Part, edges: &mut Vec<(u32, u32)>| {
        let is_first = (part.result, part.offset) == (0, 0);
        let vertex = if is_first { &mut of_first[part.node as usize] } else { of_others.entry(part).or_default() };
        if *vertex == 0 {
            *vertex = parts.len() as u32;
            parts.push(Some(part));
            edges.extend((!is_merge(part.node)).then_some((0, *vertex)));
        }
        *vertex
    };
    let mut merge_vertices = Vec::with_capacity(merges.len());
    for &merge in &merges {
        let to = vertex(canonical(merge), &mut edges);
        for &input in graph.parts(&graph.nodes[merge.node as usize].inputs) {
            let from = vertex(canonical(input), &mut edges);
            edges.push((from, to));
        }
        merge_vertices.push(to);
    }
    let mut highest: Vec<u32> = (0..parts.len() as u32).collect();
    for (vertex, dominator) in immediate_dominators(parts.len(), edges).filter(|&(_, dominator)| dominator != 0) {
        highest[vertex as usize] = highest[dominator as usize];
    }
    let redundant = merges.into_iter().zip(merge_vertices).filter(|&(_, vertex)| highest[vertex as usize] != vertex);
    redundant
        .map(|(merge, vertex)| graph.nodes[merge.node as usize].same_as = parts[highest[vertex as usize] as usize])
        .count()
        > 0
}
