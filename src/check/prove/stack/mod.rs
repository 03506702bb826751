//! Settles all that concerns the stack, so that the rest of the checker sees only variables and memory.
//!
//! Frame code is executed like any other, and gives each access its true address. The objects that a function lists say
//! only which bytes are private, and where the objects of code without a frame have been put.

mod calls;
mod layout;
mod pointers;
mod resolve;
mod second_returns;
mod survey;
mod unwinding;
mod versions;

pub use layout::LOCAL_BLOCK;
pub use versions::{Frames, Stacks};
