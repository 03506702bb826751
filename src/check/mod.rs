//! Checks on code: the verifier, which says whether one function is well formed.
//!
//! Nothing here uses the liveness that the passes use.

pub mod verify;
