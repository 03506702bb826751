//! Judgements that a caller of the library makes in the allocator's place.
//!
//! A policy sees plain figures and never the code. It can make an allocation better or worse, but neither wrong nor
//! endless: interference, cascade numbers and what cannot be spilled stay with the allocator.

use std::panic::RefUnwindSafe;
use std::sync::Arc;

/// A live interval that is waiting for a register, or holds one.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Candidate {
    /// The name of its register class, as MIR spells it.
    pub class: &'static str,
    /// In instructions.
    pub length: f32,
    /// How many instructions name it.
    pub uses: usize,
    /// How often it is read and written in one call of the function. A copy counts half.
    pub use_frequency: f32,
    /// Its spill weight, which is infinite if it cannot be spilled. A spill-weight policy sees mirtool's own here.
    pub weight: f32,
    /// It lies within one block.
    pub is_local: bool,
    pub crosses_call: bool,
    pub is_rematerialisable: bool,
    /// Some register would make a copy vanish.
    pub has_hint: bool,
    /// How many splits it descends from.
    pub splits: u8,
}

pub type Score = Arc<dyn Fn(&Candidate) -> f32 + Send + Sync + RefUnwindSafe>;
pub type Permission = Arc<dyn Fn(&Candidate, &Candidate) -> bool + Send + Sync + RefUnwindSafe>;

/// Where one is absent, the knobs decide.
#[derive(Clone, Default)]
pub struct Policies {
    pub priority: Option<Score>,
    pub eviction: Option<Permission>,
    pub spill_weight: Option<Score>,
}
