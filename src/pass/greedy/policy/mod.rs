//! The two judgements that can be swapped without touching the allocator: the order of the queue,
//! and who may evict whom. A policy cannot make an allocation wrong or endless, only better or worse.

mod by_weight;
mod contract;
pub mod custom;
mod standard;

pub use contract::{Contest, Eviction, Priority, QueueOrder, Rank};

pub const PRIORITY_NAMES: [&str; 2] = ["standard", "weight"];
pub const PRIORITIES: [&dyn Priority; 2] = [&standard::Standard, &by_weight::ByWeight];
pub const EVICTION_NAMES: [&str; 2] = ["standard", "weight"];
pub const EVICTIONS: [&dyn Eviction; 2] = [&standard::Standard, &by_weight::ByWeight];
