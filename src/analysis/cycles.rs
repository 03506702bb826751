//! The nest of cycles, irreducible ones included. A cycle's header is the block of it that a
//! depth-first walk reaches first; it is reducible if that is its only entry.

use super::Order;
use crate::mir::{Block, Function};
use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{PrimaryMap, SecondaryMap, entity_impl};
use std::collections::BTreeSet;
use std::ops::Range;

/// Inner cycles have lower numbers than the cycles around them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cycle(u32);
entity_impl!(Cycle);

struct CycleData {
    header: Block,
    is_reducible: bool,
    /// The blocks that enter it other than at the header, by their places in preorder. Its parent takes these over.
    side_entries: BTreeSet<u32>,
    parent: Option<Cycle>,
    depth: u32,
    /// How many levels of cycles it has, itself included.
    height: u32,
    /// Its own place in a preorder of the nest, and those of the cycles inside it.
    places: Range<u32>,
    /// The outermost cycle around this one, or itself. While building, any cycle on the way there.
    outer: Cycle,
}

pub struct Cycles {
    cycles: PrimaryMap<Cycle, CycleData>,
    innermost: SecondaryMap<Block, PackedOption<Cycle>>,
}

impl Cycles {
    pub fn new(function: &Function, order: &Order) -> Self {
        let mut nest = Cycles { cycles: PrimaryMap::new(), innermost: SecondaryMap::new() };
        for &header in order.preorder.iter().rev() {
            let latches: Vec<Block> =
                function.predecessors(header).iter().copied().filter(|&pred| order.is_ancestor(header, pred)).collect();
            if !latches.is_empty() {
                nest.gather(function, order, header, latches);
            }
        }
        nest.measure();
        nest
    }

    fn measure(&mut self) {
        // First each cycle's places are counted from its parent's own, and grow with its children.
        let mut outermost_places = 0;
        for cycle in self.all() {
            let count = self.cycles[cycle].places.end;
            let height = self.cycles[cycle].height;
            let cursor = self.parent(cycle).map_or(&mut outermost_places, |parent| {
                let parent = &mut self.cycles[parent];
                parent.height = parent.height.max(height + 1);
                &mut parent.places.end
            });
            *cursor += count;
            self.cycles[cycle].places = *cursor - count..*cursor;
        }
        for cycle in self.all().rev() {
            let parent = self.parent(cycle).map(|parent| &self.cycles[parent]);
            let (depth, outer, base) =
                parent.map_or((0, cycle, 0), |parent| (parent.depth, parent.outer, parent.places.start));
            let data = &mut self.cycles[cycle];
            data.depth = depth + 1;
            data.outer = outer;
            data.places = base + data.places.start..base + data.places.end;
        }
    }

    /// Walks back from the latches, adopting the blocks and the finished cycles on the way.
    fn gather(&mut self, function: &Function, order: &Order, header: Block, mut pending: Vec<Block>) {
        let cycle = self.cycles.next_key();
        self.cycles.push(CycleData {
            header,
            is_reducible: true,
            side_entries: BTreeSet::new(),
            parent: None,
            depth: 0,
            height: 1,
            places: 0..1,
            outer: cycle,
        });
        self.innermost[header] = cycle.into();
        while let Some(block) = pending.pop() {
            let member = match self.of(block).map(|inner| self.outermost_so_far(inner)) {
                Some(known) if known == cycle => continue,
                Some(child) => {
                    self.adopt(order, cycle, child, &mut pending);
                    self.header(child)
                }
                None => {
                    self.innermost[block] = cycle.into();
                    block
                }
            };
            for &pred in function.predecessors(member) {
                if order.is_ancestor(header, pred) {
                    pending.push(pred);
                } else if order.is_reachable(pred) {
                    self.cycles[cycle].side_entries.insert(order.subtree(pred).start);
                }
            }
        }
        self.cycles[cycle].is_reducible = self.cycles[cycle].side_entries.is_empty();
    }

    /// Those side entries of `child` that lie below the header of `cycle` are members; the rest are its side entries.
    fn adopt(&mut self, order: &Order, cycle: Cycle, child: Cycle, pending: &mut Vec<Block>) {
        self.cycles[child].parent = Some(cycle);
        self.cycles[child].outer = cycle;
        let mut inherited = std::mem::take(&mut self.cycles[child].side_entries);
        for place in inherited.extract_if(order.subtree(self.header(cycle)), |_| true) {
            pending.push(order.preorder[place as usize]);
        }
        // The smaller set joins the larger, or a deep nest would pass each entry up through every level.
        let own = &mut self.cycles[cycle].side_entries;
        if own.len() < inherited.len() {
            std::mem::swap(own, &mut inherited);
        }
        own.extend(inherited);
    }

    fn outermost_so_far(&mut self, inner: Cycle) -> Cycle {
        let mut outer = inner;
        while self.cycles[outer].outer != outer {
            outer = self.cycles[outer].outer;
        }
        self.cycles[inner].outer = outer;
        outer
    }

    /// Inner cycles first.
    pub fn all(&self) -> impl DoubleEndedIterator<Item = Cycle> + use<> {
        self.cycles.keys()
    }

    /// The innermost cycle that holds `block`.
    pub fn of(&self, block: Block) -> Option<Cycle> {
        self.innermost[block].expand()
    }

    /// The cycles that hold `block`, from the innermost.
    pub fn around(&self, block: Block) -> impl Iterator<Item = Cycle> {
        std::iter::successors(self.of(block), |&cycle| self.parent(cycle))
    }

    pub fn outermost(&self, block: Block) -> Option<Cycle> {
        self.of(block).map(|cycle| self.cycles[cycle].outer)
    }

    /// How many levels of cycles `cycle` has, itself included.
    pub fn height(&self, cycle: Cycle) -> u32 {
        self.cycles[cycle].height
    }

    pub fn parent(&self, cycle: Cycle) -> Option<Cycle> {
        self.cycles[cycle].parent
    }

    pub fn depth(&self, block: Block) -> u32 {
        self.of(block).map_or(0, |cycle| self.cycles[cycle].depth)
    }

    pub fn header(&self, cycle: Cycle) -> Block {
        self.cycles[cycle].header
    }

    /// The block that leads into `cycle`, if there is no other way in.
    pub fn only_entrance(&self, function: &Function, cycle: Cycle) -> Option<Block> {
        let mut outside = function.predecessors(self.header(cycle)).iter().filter(|&&pred| !self.contains(cycle, pred));
        let &first = outside.next()?;
        (outside.next().is_none() && self.is_reducible(cycle)).then_some(first)
    }

    pub fn is_header(&self, block: Block) -> bool {
        self.of(block).is_some_and(|cycle| self.header(cycle) == block)
    }

    pub fn is_reducible(&self, cycle: Cycle) -> bool {
        self.cycles[cycle].is_reducible
    }

    pub fn contains(&self, cycle: Cycle, block: Block) -> bool {
        self.of(block).is_some_and(|own| self.cycles[cycle].places.contains(&self.cycles[own].places.start))
    }
}
