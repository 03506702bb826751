//! Proves that values of the second version are those of the first.
//!
//! A *claim* is reduced to claims about the inputs of its two values, until both sides are the same leaf. One that comes
//! up again while it is being proved holds by induction, since only the inputs of a merge lead back to it, and those
//! were computed earlier in the run. Where the first version's value is undefined, any value will do.

mod loads;
mod operations;
mod prover;
mod sums;
mod translation;

pub use prover::{Failure, Fault, Prover};
