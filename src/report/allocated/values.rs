//! Puts the ranges of allocated code together into *values*, as the allocator had them before it split and spilled.
//!
//! Ranges that stand for one virtual register are one value. So are the two ends of a spill, reload or copy, unless one
//! is written anew while the other is live. That is coalescing, done again.

use super::ranges::{HeldRanges, Mention, Port};
use crate::analysis::{Frequencies, UnionFind};
use crate::cost::{Classifier, Kind};
use crate::machine::PReg;
use crate::mir::{Function, Inst, VReg};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// The virtual register that an operand or a slot stood for, where that is known.
pub type Origins = FxHashMap<(Inst, Port), VReg>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Label {
    Virtual(VReg),
    /// What a callee-saved register held on entry.
    Callers(PReg),
}

pub struct Values {
    pub of_range: Vec<usize>,
    /// For each value.
    pub labels: Vec<Option<Label>>,
}

/// One instruction's move of a value from a range to another.
#[derive(Clone, Copy)]
pub struct Transfer {
    pub to: Mention,
    pub from: Mention,
}

/// `mentions` are those of one instruction.
pub fn transfers(function: &Function, classifier: &Classifier, mentions: &[Mention]) -> Vec<Transfer> {
    let Some(inst) = mentions.first().map(|mention| mention.inst) else { return Vec::new() };
    let instr = function.instr(inst);
    let is_explicit =
        |mention: &&Mention| matches!(mention.port, Port::Operand(index) if !instr.operands[index].is_implicit());
    let regs = |writes: bool| mentions.iter().filter(is_explicit).filter(move |mention| mention.writes == writes);
    let slots = |writes: bool| mentions.iter().filter(move |mention| mention.reg.is_none() && mention.writes == writes);
    let pairs: Vec<(&Mention, &Mention)> = match classifier.kind(inst) {
        Some(Kind::Copy) => regs(true).zip(regs(false)).collect(),
        Some(Kind::Spill | Kind::Reload | Kind::Save) => {
            slots(true).zip(regs(false)).chain(regs(true).zip(slots(false))).collect()
        }
        _ => Vec::new(),
    };
    pairs.into_iter().map(|(&to, &from)| Transfer { to, from }).collect()
}

#[derive(Default)]
struct Group {
    label: Option<Label>,
    /// Sorted and disjoint.
    spans: Vec<[usize; 2]>,
    /// The position of each write, and the range that it copies.
    writes: Vec<(usize, Option<usize>)>,
}

impl Group {
    fn is_live_at(&self, at: usize) -> bool {
        let after = self.spans.partition_point(|&[start, _]| start <= at);
        self.spans[..after].last().is_some_and(|&[_, end]| at < end)
    }

    fn tidy(&mut self) {
        self.spans.sort();
        self.spans.dedup_by(|next, kept| {
            let touches = next[0] <= kept[1];
            if touches {
                kept[1] = kept[1].max(next[1]);
            }
            touches
        });
    }
}

struct Coalescer {
    sets: UnionFind,
    /// At the roots of `sets`.
    groups: Vec<Group>,
}

impl Coalescer {
    fn root(&mut self, range: usize) -> usize {
        self.sets.root(range as u32) as usize
    }

    fn join(&mut self, ranges: [usize; 2]) {
        let [first, second] = ranges.map(|range| self.root(range));
        if first == second {
            return;
        }
        let [mut group, other] = [first, second].map(|root| std::mem::take(&mut self.groups[root]));
        group.label = group.label.or(other.label);
        group.spans.extend(other.spans);
        group.writes.extend(other.writes);
        group.tidy();
        self.sets.join(first as u32, second as u32);
        let root = self.root(first);
        self.groups[root] = group;
    }

    fn may_join(&mut self, ranges: [usize; 2]) -> bool {
        let roots = ranges.map(|range| self.root(range));
        let Coalescer { sets, groups } = self;
        let [first, second] = roots.map(|root| &groups[root]);
        let mut disturbs = |writer: &Group, other: &Group| {
            writer.writes.iter().any(|&(at, source)| {
                other.is_live_at(at)
                    && !source.is_some_and(|source| roots.contains(&(sets.root(source as u32) as usize)))
            })
        };
        let has_two_labels = first.label.is_some() && second.label.is_some();
        roots[0] != roots[1] && !has_two_labels && !disturbs(first, second) && !disturbs(second, first)
    }
}

/// The label that most of each range's mentions have. What a write stands for is surer than what a read does.
fn range_labels(ranges: &HeldRanges, classifier: &Classifier, origins: &Origins) -> Vec<Option<Label>> {
    let mut votes = vec![BTreeMap::<Label, usize>::new(); ranges.count];
    for mention in &ranges.mentions {
        let label = match (origins.get(&(mention.inst, mention.port)), mention.reg) {
            (Some(&reg), _) => Label::Virtual(reg),
            (None, Some(reg)) if classifier.is_saved(reg) && classifier.kind(mention.inst) == Some(Kind::Save) => {
                Label::Callers(reg)
            }
            _ => continue,
        };
        *votes[mention.range].entry(label).or_default() += if mention.writes { 4 } else { 1 };
    }
    votes.into_iter().map(|votes| votes.into_iter().max_by_key(|&(_, count)| count).map(|(label, _)| label)).collect()
}

/// A group for each range by itself, and the moves that may join them.
fn groups_and_moves(
    function: &Function,
    classifier: &Classifier,
    ranges: &HeldRanges,
    labels: &[Option<Label>],
) -> (Vec<Group>, Vec<Transfer>) {
    let mut groups: Vec<Group> = labels.iter().map(|&label| Group { label, ..Group::default() }).collect();
    for segment in &ranges.segments {
        groups[segment.range].spans.push([segment.start, segment.end]);
        if segment.start == 0 {
            groups[segment.range].writes.push((0, None));
        }
    }
    let mut moves = Vec::new();
    for mentions in ranges.mentions.chunk_by(|a, b| a.inst == b.inst) {
        let own = transfers(function, classifier, mentions);
        for def in mentions.iter().filter(|mention| mention.writes) {
            let source = own.iter().find(|each| each.to.range == def.range).map(|each| each.from.range);
            groups[def.range].writes.push((2 * def.row + 1, source));
        }
        moves.extend(own);
    }
    for group in &mut groups {
        group.tidy();
    }
    (groups, moves)
}

impl Values {
    pub fn new(
        function: &Function,
        classifier: &Classifier,
        ranges: &HeldRanges,
        frequency: &Frequencies,
        origins: &Origins,
    ) -> Self {
        let labels = range_labels(ranges, classifier, origins);
        let (groups, mut moves) = groups_and_moves(function, classifier, ranges, &labels);
        let mut coalescer = Coalescer { sets: UnionFind::new(ranges.count), groups };
        let mut firsts = FxHashMap::default();
        for (range, label) in labels.iter().enumerate().filter_map(|(range, &label)| Some((range, label?))) {
            coalescer.join([*firsts.entry(label).or_insert(range), range]);
        }
        // Spills and reloads are the allocator's for certain, and a copy may be the program's.
        let is_copy = |each: &Transfer| each.to.reg.is_some() && each.from.reg.is_some();
        let runs = |each: &Transfer| frequency[function.block_of(each.to.inst)];
        moves.sort_by(|a, b| is_copy(a).cmp(&is_copy(b)).then(runs(b).total_cmp(&runs(a))));
        // One join may clear the way for another, so there is a second round.
        for Transfer { to, from } in moves.iter().chain(&moves) {
            if coalescer.may_join([to.range, from.range]) {
                coalescer.join([to.range, from.range]);
            }
        }
        let roots: Vec<usize> = (0..ranges.count).map(|range| coalescer.root(range)).collect();
        let distinct: indexmap::IndexSet<usize> = roots.iter().copied().collect();
        Values {
            of_range: roots.iter().filter_map(|root| distinct.get_index_of(root)).collect(),
            labels: distinct.iter().map(|&root| coalescer.groups[root].label).collect(),
        }
    }
}
