//! Basic blocks: their edges, probabilities and live-in registers.

use super::{Block, Inst, Text};
use crate::machine::{Lanes, PReg};
use bitflags::bitflags;
use cranelift_entity::packed_option::PackedOption;
use smallvec::SmallVec;

/// A branch probability, in units of 2⁻³¹.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Probability(pub u32);

impl Probability {
    pub const ONE: Probability = Probability(1 << 31);

    pub fn ratio(numerator: u64, denominator: u64) -> Self {
        Probability(
            ((u128::from(numerator) * u128::from(Self::ONE.0) + u128::from(denominator / 2)) / u128::from(denominator))
                as u32,
        )
    }

    pub fn fraction(self) -> f64 {
        f64::from(self.0) / f64::from(Self::ONE.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    pub to: Block,
    pub probability: Probability,
}

impl Edge {
    /// Scales the probabilities of a block's edges to a sum of one; all zero means all equal.
    pub fn normalise(edges: &mut [Edge]) {
        let sum: u64 = edges.iter().map(|edge| u64::from(edge.probability.0)).sum();
        if sum == u64::from(Probability::ONE.0) {
            return;
        }
        let count = edges.len() as u64;
        for Edge { probability, .. } in edges {
            *probability =
                if sum == 0 { Probability::ratio(1, count) } else { Probability::ratio(probability.0.into(), sum) };
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LiveIn {
    pub reg: PReg,
    pub lanes: Lanes,
}

impl LiveIn {
    pub fn whole(reg: PReg) -> Self {
        LiveIn { reg, lanes: Lanes::ALL }
    }
}

bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct BlockFlags: u8 {
        const ADDRESS_TAKEN = 1;
        const LANDING_PAD = 1 << 1;
        const ASM_GOTO_TARGET = 1 << 2;
        const FUNCLET_ENTRY = 1 << 3;
    }
}

#[derive(Clone, Debug, Default)]
pub struct BlockData {
    /// The name of the IR block that it came from.
    pub name: Text,
    /// The attributes of its label, but for the call-frame size, comma-separated.
    pub attributes: Text,
    pub flags: BlockFlags,
    /// The size of the call frame that is open on entry.
    pub call_frame_size: u32,
    pub(super) successors: SmallVec<[Edge; 2]>,
    /// The first `former_predecessors` of them are no longer any, so that one near the front leaves in few steps.
    pub(super) predecessors: SmallVec<[Block; 2]>,
    pub(super) former_predecessors: usize,
    pub live_ins: Vec<LiveIn>,
    pub source: Option<u32>,
    pub(super) first: PackedOption<Inst>,
    pub(super) last: PackedOption<Inst>,
    pub(super) previous: PackedOption<Block>,
    pub(super) next: PackedOption<Block>,
}

impl BlockData {
    pub fn add_live_in(&mut self, reg: PReg) {
        match self.live_ins.iter_mut().find(|live| live.reg == reg) {
            Some(live) => live.lanes = Lanes::ALL,
            None => self.live_ins.push(LiveIn::whole(reg)),
        }
    }

    pub fn is_landing_pad(&self) -> bool {
        self.flags.contains(BlockFlags::LANDING_PAD)
    }

    /// Whether control arrives from the middle of a predecessor: by an exception or `asm goto`.
    pub fn is_entered_abnormally(&self) -> bool {
        self.flags.intersects(BlockFlags::LANDING_PAD | BlockFlags::ASM_GOTO_TARGET)
    }
}
