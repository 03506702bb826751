//! All that the passes did to one function.

use crate::mir::Function;
use crate::pass::decisions::Decision;

/// The code as a pass left it, and what the pass decided on the way.
pub struct Stage {
    pub pass: &'static str,
    pub function: Function,
    pub decisions: Vec<Decision>,
}
