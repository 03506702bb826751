//! Exact colouring of a small interference graph whose nodes have overlapping classes.
//!
//! With register tuples the problem is NP-complete, so this is a backtracking search with a budget. Two things keep
//! it short. A step is undone at once unless the nodes of each clique can still be matched to distinct units, which
//! for single registers in one clique means that the search never backtracks. And a choice that has failed is not
//! tried again with an equal node, or with an equal register.

use rustc_hash::FxHashMap;

/// How many choices the search may look at in each order: half a second's work, and twice what an instruction takes
/// that fills the largest register file, the 256 VGPRs of a GPU, with single registers.
const BUDGET: usize = 12_000_000;

/// A probability of one, in fixed point.
const CERTAIN: usize = 1 << 16;

/// The units of a register, in ascending order.
pub type Units = Vec<usize>;

pub struct Node {
    /// Nodes that share a clique must share no unit.
    pub cliques: Vec<usize>,
    /// The registers that it may have, the best first.
    pub choices: Vec<Units>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Failure {
    Impossible,
    OverBudget,
}

/// The position of each node's register among its choices.
pub fn solve(mut nodes: Vec<Node>) -> Result<Vec<usize>, Failure> {
    drop_implied_units(&mut nodes);
    let all = |(node, each): (usize, &Node)| Open { node, choices: (0..each.choices.len()).collect() };
    let open: Vec<Open> = nodes.iter().enumerate().map(all).collect();
    let clique_count = nodes.iter().flat_map(|node| &node.cliques).max().map_or(0, |last| last + 1);
    for order in [Order::Widest, Order::Shared, Order::FewestChoices] {
        let mut search = Search { nodes: &nodes, order, clique_count, chosen: vec![0; nodes.len()], budget: BUDGET };
        if let Ok(is_coloured) = search.colour(open.clone()) {
            return if is_coloured { Ok(search.chosen) } else { Err(Failure::Impossible) };
        }
    }
    Err(Failure::OverBudget)
}

/// Drops each unit that only ever comes with some other one. On x86-64 that leaves one unit a register, and the
/// registers of different widths look alike.
fn drop_implied_units(nodes: &mut [Node]) {
    let mut companions = FxHashMap::<usize, Units>::default();
    for units in nodes.iter().flat_map(|node| &node.choices) {
        for &unit in units {
            companions.entry(unit).or_insert_with(|| units.clone()).retain(|other| units.contains(other));
        }
    }
    // Of units that imply one another, the lowest stays.
    let is_implied =
        |unit: usize| companions[&unit].iter().any(|other| *other < unit || !companions[other].contains(&unit));
    for units in nodes.iter_mut().flat_map(|node| &mut node.choices) {
        units.retain(|&unit| !is_implied(unit));
    }
}

/// A node that has no register yet, with the choices that it has left.
#[derive(Clone)]
struct Open {
    node: usize,
    choices: Vec<usize>,
}

/// Which nodes choose first. The matching says least about tuples, and about nodes that several cliques share. The few
/// graphs that are hard in one order are easy in another.
#[derive(Clone, Copy)]
enum Order {
    Widest,
    Shared,
    FewestChoices,
}

struct Search<'a> {
    nodes: &'a [Node],
    order: Order,
    clique_count: usize,
    chosen: Vec<usize>,
    budget: usize,
}

fn meet(a: &[usize], b: &[usize]) -> bool {
    a.iter().any(|each| b.contains(each))
}

impl Search<'_> {
    fn registers<'s>(&'s self, open: &'s Open) -> impl Iterator<Item = &'s Units> {
        open.choices.iter().map(|&choice| &self.nodes[open.node].choices[choice])
    }

    /// How many units the node takes at least.
    fn width(&self, open: &Open) -> usize {
        self.registers(open).map(Vec::len).min().unwrap_or(0)
    }

    fn charge(&mut self, open: &[Open]) -> Result<(), Failure> {
        let work = open.iter().map(|each| each.choices.len()).sum();
        self.budget = self.budget.checked_sub(work).ok_or(Failure::OverBudget)?;
        Ok(())
    }

    fn colour(&mut self, open: Vec<Open>) -> Result<bool, Failure> {
        self.charge(&open)?;
        let is_hopeless = open.iter().any(|each| each.choices.is_empty())
            || !(0..self.clique_count).all(|clique| self.can_match(&open, clique));
        if is_hopeless {
            return Ok(false);
        }
        if let Some([one, others]) = self.independent_parts(&open) {
            return Ok(self.colour(one)? && self.colour(others)?);
        }
        let Some(position) = self.hardest(&open) else { return Ok(true) };
        let mut rest = open.clone();
        let next = rest.remove(position);
        let twins: Vec<usize> = (0..rest.len()).filter(|&other| self.are_twins(&next, &rest[other])).collect();
        let mut failed: Vec<&Units> = Vec::new();
        let nodes = self.nodes;
        for choice in self.least_wanted_first(&next, &rest) {
            let units = &nodes[next.node].choices[choice];
            if !self.is_like_any(&open, units, &failed)? {
                self.chosen[next.node] = choice;
                if self.colour(self.left_by(next.node, units, &rest))? {
                    return Ok(true);
                }
                failed.push(units);
            }
            for &twin in &twins {
                let own = &nodes[rest[twin].node].choices;
                rest[twin].choices.retain(|&choice| own[choice] != *units);
            }
        }
        Ok(false)
    }

    /// Parts `open` in two that share no clique, as inputs and outputs do once all that lasts through is placed.
    fn independent_parts(&self, open: &[Open]) -> Option<[Vec<Open>; 2]> {
        let own = &self.nodes[open.first()?.node].cliques;
        let is_apart = |each: &Open| !meet(&self.nodes[each.node].cliques, own);
        if !open.iter().all(|each| is_apart(each) || self.nodes[each.node].cliques == *own) {
            return None;
        }
        let (others, one): (Vec<Open>, Vec<Open>) = open.iter().cloned().partition(is_apart);
        if one.is_empty() || others.is_empty() { None } else { Some([one, others]) }
    }

    /// A node that has one choice left goes first in any order.
    fn hardest(&self, open: &[Open]) -> Option<usize> {
        (0..open.len()).min_by_key(|&position| {
            let each = &open[position];
            let cliques = self.nodes[each.node].cliques.len();
            let bulk = match self.order {
                Order::Widest => (self.width(each), cliques),
                Order::Shared => (cliques, self.width(each)),
                Order::FewestChoices => (0, 0),
            };
            (each.choices.len() > 1, std::cmp::Reverse(bulk), each.choices.len())
        })
    }

    /// The choices of `next`, by how likely `others` are to take their units. That packs tuples against one another.
    fn least_wanted_first(&self, next: &Open, others: &[Open]) -> Vec<usize> {
        let Node { cliques, choices } = &self.nodes[next.node];
        let mut demand = FxHashMap::<usize, usize>::default();
        for other in others.iter().filter(|other| meet(&self.nodes[other.node].cliques, cliques)) {
            for &unit in self.registers(other).flatten() {
                *demand.entry(unit).or_default() += CERTAIN / other.choices.len();
            }
        }
        let mut sorted = next.choices.clone();
        sorted.sort_by_cached_key(|&choice| choices[choice].iter().filter_map(|unit| demand.get(unit)).sum::<usize>());
        sorted
    }

    /// What `others` can still choose once `node` has `units`.
    fn left_by(&self, node: usize, units: &Units, others: &[Open]) -> Vec<Open> {
        let mut others = others.to_vec();
        for other in &mut others {
            let Node { cliques, choices } = &self.nodes[other.node];
            if meet(cliques, &self.nodes[node].cliques) {
                other.choices.retain(|&choice| !meet(&choices[choice], units));
            }
        }
        others
    }

    fn are_twins(&self, a: &Open, b: &Open) -> bool {
        self.nodes[a.node].cliques == self.nodes[b.node].cliques && self.registers(a).eq(self.registers(b))
    }

    fn is_like_any(&mut self, open: &[Open], units: &Units, others: &[&Units]) -> Result<bool, Failure> {
        for other in others {
            self.charge(open)?;
            if self.are_interchangeable(open, units, other) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether swapping the two registers leaves every node the choices that it has.
    fn are_interchangeable(&self, open: &[Open], a: &Units, b: &Units) -> bool {
        if a.len() != b.len() || meet(a, b) {
            return false;
        }
        let pairs = || a.iter().zip(b).chain(b.iter().zip(a));
        let swap = |unit: &usize| *pairs().find(|(from, _)| *from == unit).map_or(unit, |(_, to)| to);
        open.iter().all(|each| {
            self.registers(each).filter(|units| meet(units, a) || meet(units, b)).all(|units| {
                let mut swapped: Units = units.iter().map(swap).collect();
                swapped.sort_unstable();
                self.registers(each).any(|other| *other == swapped)
            })
        })
    }

    /// Whether each member of `clique` can have units of its own, if it may take each from a different register.
    fn can_match(&self, open: &[Open], clique: usize) -> bool {
        let mut wanted: Vec<Vec<usize>> = Vec::new();
        for each in open.iter().filter(|each| self.nodes[each.node].cliques.contains(&clique)) {
            for part in 0..self.width(each) {
                wanted.push(self.registers(each).map(|units| units[part]).collect());
            }
        }
        let unit_count = wanted.iter().flatten().max().map_or(0, |last| last + 1);
        let mut holders = vec![None; unit_count];
        (0..wanted.len()).all(|part| augment(&wanted, part, &mut holders, &mut vec![false; unit_count]))
    }
}

/// Finds `part` a unit among those `wanted` for it, along an augmenting path.
fn augment(wanted: &[Vec<usize>], part: usize, holders: &mut [Option<usize>], seen: &mut [bool]) -> bool {
    if let Some(&free) = wanted[part].iter().find(|&&unit| holders[unit].is_none()) {
        holders[free] = Some(part);
        return true;
    }
    for &unit in &wanted[part] {
        let is_new = !std::mem::replace(&mut seen[unit], true);
        if is_new && holders[unit].is_some_and(|holder| augment(wanted, holder, holders, seen)) {
            holders[unit] = Some(part);
            return true;
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use super::{Failure, Node, meet, solve};

    fn random_nodes(seed: u64) -> Vec<Node> {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut classes = Vec::new();
        for _ in 0..3 {
            let width = rng.usize(1..3);
            let firsts = (0..6).filter(|_| rng.u8(..4) > 0);
            classes.push(firsts.map(|first| (first..first + width).collect()).collect::<Vec<Vec<usize>>>());
        }
        let cliques = [vec![0], vec![1], vec![0, 1]];
        (0..7)
            .map(|_| Node { cliques: cliques[rng.usize(..3)].clone(), choices: classes[rng.usize(..3)].clone() })
            .collect()
    }

    /// Whether the last of `chosen` is clear of those before it.
    fn fits(nodes: &[Node], chosen: &[usize]) -> bool {
        let last = chosen.len() - 1;
        let units = |node: usize| &nodes[node].choices[chosen[node]];
        (0..last).all(|other| !meet(&nodes[other].cliques, &nodes[last].cliques) || !meet(units(other), units(last)))
    }

    fn can_extend(nodes: &[Node], chosen: &[usize]) -> bool {
        let Some(next) = nodes.get(chosen.len()) else { return true };
        let mut longer = (0..next.choices.len()).map(|choice| [chosen, &[choice]].concat());
        longer.any(|longer| fits(nodes, &longer) && can_extend(nodes, &longer))
    }

    #[test]
    fn a_colouring_is_found_just_where_brute_force_finds_one() {
        let mut found = 0;
        for seed in 0..2000 {
            let nodes = random_nodes(seed);
            match solve(random_nodes(seed)) {
                Ok(chosen) => {
                    assert!((1..=nodes.len()).all(|count| fits(&nodes, &chosen[..count])), "seed {seed}");
                    found += 1;
                }
                Err(failure) => assert!(failure == Failure::Impossible && !can_extend(&nodes, &[]), "seed {seed}"),
            }
        }
        assert!((200..1800).contains(&found), "{found}");
    }
}
