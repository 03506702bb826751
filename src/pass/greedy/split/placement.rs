//! Decides in which bundles a value should be in a register.
//!
//! Each bundle is a node of a Hopfield network. Uses and interference bias it one way or the other by
//! their block's frequency, and a block that the value can cross untouched links its two bundles.
//! The network settles in a local minimum of the frequency of copies.

use super::bundles::Bundles;
use smallvec::SmallVec;

/// A node stays undecided unless one side leads by this much, which makes the network settle.
const DEAD_ZONE: f64 = 1.0 / 8192.0;
/// Bundles of more blocks than this, as at a big switch, start with a slight bias against a register.
const LARGE_BUNDLE: usize = 100;
const LARGE_BUNDLE_BIAS: f64 = 1.0 / 16.0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wish {
    Indifferent,
    Register,
    Memory,
    MustBeMemory,
}

#[derive(Clone, Default)]
struct Node {
    is_active: bool,
    is_queued: bool,
    /// 1 for a register, -1 for memory, 0 while undecided.
    state: i8,
    bias: f64,
    links: SmallVec<[(u32, f64); 4]>,
}

pub struct Placement {
    nodes: Vec<Node>,
    active: Vec<u32>,
    queue: Vec<u32>,
}

impl Placement {
    pub fn new(bundles: &Bundles) -> Self {
        Placement { nodes: vec![Node::default(); bundles.count()], active: Vec::new(), queue: Vec::new() }
    }

    pub fn reset(&mut self) {
        for bundle in self.active.drain(..) {
            let node = &mut self.nodes[bundle as usize];
            (node.is_active, node.is_queued, node.state) = (false, false, 0);
            node.links.clear();
        }
        self.queue.clear();
    }

    #[inline]
    fn enqueue(&mut self, bundle: u32) {
        if !std::mem::replace(&mut self.nodes[bundle as usize].is_queued, true) {
            self.queue.push(bundle);
        }
    }

    #[inline(always)]
    fn touch(&mut self, bundles: &Bundles, bundle: usize) -> &mut Node {
        self.enqueue(bundle as u32);
        let node = &mut self.nodes[bundle];
        if !std::mem::replace(&mut node.is_active, true) {
            node.bias = if bundles.blocks(bundle).len() > LARGE_BUNDLE { -LARGE_BUNDLE_BIAS } else { 0.0 };
            self.active.push(bundle as u32);
        }
        node
    }

    #[inline]
    pub fn wish(&mut self, bundles: &Bundles, bundle: usize, wish: Wish, frequency: f64) {
        match wish {
            Wish::Indifferent => {}
            Wish::Register => self.touch(bundles, bundle).bias += frequency,
            Wish::Memory => self.touch(bundles, bundle).bias -= frequency,
            Wish::MustBeMemory => self.touch(bundles, bundle).bias = f64::NEG_INFINITY,
        }
    }

    #[inline]
    pub fn link(&mut self, bundles: &Bundles, [a, b]: [usize; 2], frequency: f64) {
        if a != b {
            self.touch(bundles, a).links.push((b as u32, frequency));
            self.touch(bundles, b).links.push((a as u32, frequency));
        }
    }

    /// Lets the network settle, and adds the bundles that turned to a register to `turned`.
    pub fn settle(&mut self, turned: &mut Vec<u32>) {
        for _ in 0..self.active.len() * 10 {
            let Some(bundle) = self.queue.pop() else { break };
            let node = &self.nodes[bundle as usize];
            let pull = node
                .links
                .iter()
                .fold(node.bias, |pull, &(other, weight)| pull + f64::from(self.nodes[other as usize].state) * weight);
            let state = i8::from(pull >= DEAD_ZONE) - i8::from(pull <= -DEAD_ZONE);
            let node = &mut self.nodes[bundle as usize];
            node.is_queued = false;
            if std::mem::replace(&mut node.state, state) == state {
                continue;
            }
            turned.extend((state > 0).then_some(bundle));
            for position in 0..self.nodes[bundle as usize].links.len() {
                let (other, _) = self.nodes[bundle as usize].links[position];
                if self.nodes[other as usize].state != state {
                    self.enqueue(other);
                }
            }
        }
    }

    pub fn is_in_register(&self, bundle: usize) -> bool {
        self.nodes[bundle].state > 0
    }

    pub fn in_register(&self) -> impl Iterator<Item = usize> {
        self.active.iter().map(|&bundle| bundle as usize).filter(|&bundle| self.is_in_register(bundle))
    }
}
