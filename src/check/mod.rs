//! Checks on code: the verifier, which says whether one function is well formed, and the checker,
//! which says whether a second version of it computes the same.
//!
//! Nothing here uses the liveness that the passes use.

pub mod prove;
pub mod verify;
