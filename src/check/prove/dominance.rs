//! Orders and dominators of the checker's own graphs. The passes have theirs, and the two must not share a mistake.

use smallvec::SmallVec;

/// The vertices that vertex 0 reaches. `successor` gives those of a vertex by index.
pub fn reverse_postorder(count: usize, successor: impl Fn(u32, usize) -> Option<u32>) -> Vec<u32> {
    let mut is_seen = vec![false; count];
    let mut order = Vec::with_capacity(count);
    let mut path = vec![(0, 0)];
    is_seen[0] = true;
    while let Some((vertex, index)) = path.pop() {
        let Some(next) = successor(vertex, index) else {
            order.push(vertex);
            continue;
        };
        path.push((vertex, index + 1));
        if !std::mem::replace(&mut is_seen[next as usize], true) {
            path.push((next, 0));
        }
    }
    order.reverse();
    order
}

pub type Neighbours = SmallVec<[u32; 2]>;

/// The immediate dominator of each vertex, after Cooper, Harvey and Kennedy. Vertices are numbered in reverse postorder.
pub fn immediate_dominators(predecessors: &[Neighbours]) -> Vec<u32> {
    const UNKNOWN: u32 = u32::MAX;
    let mut parents = vec![UNKNOWN; predecessors.len()];
    parents[0] = 0;
    let mut has_changed = true;
    while std::mem::take(&mut has_changed) {
        for (vertex, sources) in predecessors.iter().enumerate().skip(1) {
            let mut meet = UNKNOWN;
            // From the last, so that each climb goes on where the one before has ended.
            for &source in sources.iter().rev().filter(|&&source| parents[source as usize] != UNKNOWN) {
                let mut other = source;
                while meet != UNKNOWN && other != meet {
                    let later = if other > meet { &mut other } else { &mut meet };
                    *later = parents[*later as usize];
                }
                meet = other;
            }
            has_changed |= std::mem::replace(&mut parents[vertex], meet) != meet;
        }
    }
    parents
}

/// Each vertex's place in a preorder of the tree of `parents`, and the place of its last descendant.
pub fn preorder(parents: &[u32]) -> Vec<(u32, u32)> {
    let mut sizes = vec![1; parents.len()];
    for vertex in (1..parents.len()).rev() {
        sizes[parents[vertex] as usize] += sizes[vertex];
    }
    let mut places = vec![(0, sizes[0] - 1); parents.len()];
    let mut next_child = vec![1; parents.len()];
    for vertex in 1..parents.len() {
        let place = next_child[parents[vertex] as usize];
        next_child[parents[vertex] as usize] += sizes[vertex];
        places[vertex] = (place, place + sizes[vertex] - 1);
        next_child[vertex] = place + 1;
    }
    places
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_vertex_dominates_those_that_cannot_be_reached_without_it() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let edges: Vec<Vec<u32>> =
                (0..10).map(|_| (0..rng.usize(1..3)).map(|_| rng.u32(1..10)).collect()).collect();
            let order = reverse_postorder(10, |vertex, index| edges[vertex as usize].get(index).copied());
            let leads_to = |from: u32, to: u32| edges[order[from as usize] as usize].contains(&to);
            let sources = |&to: &u32| (0..order.len() as u32).filter(|&from| leads_to(from, to)).collect();
            let places = preorder(&immediate_dominators(&order.iter().map(sources).collect::<Vec<_>>()));
            for (&removed, (first, last)) in order.iter().zip(&places) {
                let successor =
                    |vertex, index| if vertex == removed { None } else { edges[vertex as usize].get(index).copied() };
                let reached = reverse_postorder(10, successor);
                for (vertex, (place, _)) in order.iter().zip(&places) {
                    assert_eq!((first..=last).contains(&place), *vertex == removed || !reached.contains(vertex));
                }
            }
        }
    }
}
