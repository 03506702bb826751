//! The two judgements that can be swapped without touching the allocator: the order of the queue,
//! and who may evict whom. A policy cannot make an allocation wrong or endless, only better or worse.

mod by_weight;
mod standard;

use super::state::{Range, State};
use crate::mir::VReg;

pub trait Priority: Sync {
    /// Higher goes first.
    fn of(&self, state: &State, reg: VReg) -> u64;
}

/// The circumstances of one eviction.
#[derive(Clone, Copy)]
pub struct Contest<'a> {
    pub evictor: &'a Range,
    pub victim: &'a Range,
    /// The register is the evictor's hint.
    pub follows_hint: bool,
    /// The register is the victim's hint.
    pub breaks_hint: bool,
}

pub trait Eviction: Sync {
    fn allows(&self, contest: Contest) -> bool;
}

pub const PRIORITY_NAMES: [&str; 2] = ["standard", "weight"];
pub const PRIORITIES: [&dyn Priority; 2] = [&standard::Standard, &by_weight::ByWeight];
pub const EVICTION_NAMES: [&str; 2] = ["standard", "weight"];
pub const EVICTIONS: [&dyn Eviction; 2] = [&standard::Standard, &by_weight::ByWeight];
