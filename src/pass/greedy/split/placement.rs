//! Decides in which bundles a value should be in a register.
//!
//! Each bundle is a node of a Hopfield network. Uses and interference pull it one way or the other by
//! their block's frequency, and a block that the value can cross untouched links its two bundles. The
//! network grows from the uses: a bundle's blocks are looked at only once it leans to a register. It
//! settles in a local minimum of the frequency of copies. The model, the dead zone and the pull on large bundles are those
//! of LLVM's spill placement.

use crate::analysis::{BundleBlock, EdgeBundle, EdgeBundles};
use crate::mir::Block;

/// A node stays undecided unless one side leads by this much, which makes the network settle.
const DEAD_ZONE: f64 = 1.0 / 8192.0;
/// Bundles of more blocks than this, as at a big switch, start with a slight pull against a register.
const LARGE_BUNDLE: usize = 100;
const LARGE_BUNDLE_PULL: f64 = -1.0 / 16.0;
/// Rounding could keep a network from settling, so each node gets this many turns on average.
const MOST_TURNS: usize = 16;

/// What a block wants at one of its borders.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Constraint {
    DontCare,
    PreferRegister,
    PreferSpill,
    MustSpill,
}

impl Constraint {
    fn pull(self, frequency: f64) -> f64 {
        match self {
            Constraint::DontCare => 0.0,
            Constraint::PreferRegister => frequency,
            Constraint::PreferSpill => -frequency,
            Constraint::MustSpill => f64::NEG_INFINITY,
        }
    }
}

/// What a block without uses does to a value that passes through it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Crossing {
    Free,
    /// The register is taken somewhere in the block, and perhaps at its very start or end.
    Taken([bool; 2]),
    /// The value could stay in a register, but is not meant to.
    Unwanted,
}

#[derive(Clone, Copy, Default)]
struct Node {
    /// The sum of its own constraints and of its links, each times the state at the far end.
    pull: f64,
    /// 1 for a register, -1 for memory, 0 while undecided.
    state: i8,
    is_active: bool,
    is_queued: bool,
    is_grown: bool,
    is_linked: bool,
}

impl Node {
    fn leaning(&self) -> i8 {
        i8::from(self.pull >= DEAD_ZONE) - i8::from(self.pull <= -DEAD_ZONE)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mark {
    Outside,
    Unseen,
    Seen,
    Link,
}

/// A block that the network has grown to.
struct Crossed {
    block: Block,
    ends: [EdgeBundle; 2],
    frequency: f32,
    is_taken: bool,
}

pub struct Placement {
    nodes: Vec<Node>,
    marks: Vec<Mark>,
    active: Vec<EdgeBundle>,
    queue: Vec<EdgeBundle>,
    crossed: Vec<Crossed>,
}

impl Placement {
    pub fn new(bundles: &EdgeBundles, block_count: usize) -> Self {
        let nodes = vec![Node::default(); bundles.count()];
        let marks = vec![Mark::Outside; block_count];
        Placement { nodes, marks, active: Vec::new(), queue: Vec::new(), crossed: Vec::new() }
    }

    /// Says whether the value passes through `blocks`, for all attempts until it is said otherwise.
    pub fn set_through(&mut self, blocks: &[Block], is_through: bool) {
        self.reset();
        let mark = if is_through { Mark::Unseen } else { Mark::Outside };
        for block in blocks {
            self.marks[block.as_u32() as usize] = mark;
        }
    }

    pub fn reset(&mut self) {
        for bundle in self.active.drain(..) {
            self.nodes[bundle as usize] = Node::default();
        }
        for crossed in self.crossed.drain(..) {
            self.marks[crossed.block.as_u32() as usize] = Mark::Unseen;
        }
        self.queue.clear();
    }

    #[inline(always)]
    fn pull(&mut self, bundles: &EdgeBundles, bundle: EdgeBundle, amount: f64) {
        let node = &mut self.nodes[bundle as usize];
        if !node.is_active {
            node.is_active = true;
            node.pull = if bundles.blocks_at(bundle).len() > LARGE_BUNDLE { LARGE_BUNDLE_PULL } else { 0.0 };
            self.active.push(bundle);
        }
        node.pull += amount;
        if !node.is_queued && node.leaning() != node.state {
            node.is_queued = true;
            self.queue.push(bundle);
        }
    }

    #[inline]
    pub fn constrain(&mut self, bundles: &EdgeBundles, bundle: EdgeBundle, constraint: Constraint, frequency: f64) {
        if constraint != Constraint::DontCare {
            self.pull(bundles, bundle, constraint.pull(frequency));
        }
    }

    /// Lets the network grow and settle. Returns false if it would have to look at more blocks than `budget`.
    pub fn settle(
        &mut self,
        bundles: &EdgeBundles,
        mut budget: usize,
        mut crossing: impl FnMut(Block) -> Crossing,
    ) -> bool {
        let mut turn = 0;
        while turn < MOST_TURNS * self.active.len()
            && let Some(&bundle) = self.queue.get(turn)
        {
            turn += 1;
            let neighbours = bundles.blocks_at(bundle);
            let node = &mut self.nodes[bundle as usize];
            if node.leaning() > 0 && !node.is_grown {
                node.is_grown = true;
                let Some(rest) = budget.checked_sub(neighbours.len()) else { return false };
                budget = rest;
                for neighbour in neighbours {
                    if self.marks[neighbour.block.as_u32() as usize] == Mark::Unseen {
                        self.add_block(bundles, bundle, neighbour, crossing(neighbour.block));
                    }
                }
            }
            self.update(bundles, bundle, neighbours);
        }
        true
    }

    /// `near` is having its turn, so it needs no place in the queue.
    #[inline(always)]
    fn add_block(&mut self, bundles: &EdgeBundles, near: EdgeBundle, neighbour: &BundleBlock, crossing: Crossing) {
        let frequency = f64::from(neighbour.frequency);
        let far = neighbour.far;
        let state = |bundle: EdgeBundle| f64::from(self.nodes[bundle as usize].state);
        let against = |is_forced: bool| if is_forced { f64::NEG_INFINITY } else { -frequency };
        let (own, other, mark) = match crossing {
            Crossing::Free if near == far => (0.0, 0.0, Mark::Seen),
            Crossing::Free => (state(far) * frequency, state(near) * frequency, Mark::Link),
            Crossing::Taken([start, end]) if neighbour.starts_here => (against(start), against(end), Mark::Seen),
            Crossing::Taken([start, end]) => (against(end), against(start), Mark::Seen),
            Crossing::Unwanted => (-2.0 * frequency, -2.0 * frequency, Mark::Seen),
        };
        self.marks[neighbour.block.as_u32() as usize] = mark;
        self.nodes[near as usize].pull += own;
        self.pull(bundles, far, other);
        if mark == Mark::Link {
            self.nodes[near as usize].is_linked = true;
            self.nodes[far as usize].is_linked = true;
        }
        let is_taken = matches!(crossing, Crossing::Taken(_));
        self.crossed.push(Crossed {
            block: neighbour.block,
            ends: [near, far],
            frequency: neighbour.frequency,
            is_taken,
        });
    }

    #[inline(always)]
    fn update(&mut self, bundles: &EdgeBundles, bundle: EdgeBundle, neighbours: &[BundleBlock]) {
        let node = &mut self.nodes[bundle as usize];
        let change = node.leaning() - node.state;
        node.state += change;
        node.is_queued = false;
        if change != 0 && node.is_linked {
            for neighbour in neighbours {
                if self.marks[neighbour.block.as_u32() as usize] == Mark::Link {
                    self.pull(bundles, neighbour.far, f64::from(change) * f64::from(neighbour.frequency));
                }
            }
        }
    }

    pub fn blocks_seen(&self) -> usize {
        self.crossed.len()
    }

    /// How often the copies run that the blocks without uses need.
    pub fn crossing_cost(&self) -> f64 {
        let cost = |crossed: &Crossed| {
            let [a, b] = crossed.ends.map(|bundle| self.is_in_register(bundle));
            let copies = u8::from(a != b) + 2 * u8::from(a & b & crossed.is_taken);
            f64::from(copies) * f64::from(crossed.frequency)
        };
        self.crossed.iter().map(cost).sum()
    }

    #[inline]
    pub fn is_in_register(&self, bundle: EdgeBundle) -> bool {
        self.nodes[bundle as usize].state > 0
    }

    pub fn in_register(&self) -> impl Iterator<Item = EdgeBundle> {
        self.active.iter().copied().filter(|&bundle| self.is_in_register(bundle))
    }
}
