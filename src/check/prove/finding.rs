//! Why a function has not been proved.

use crate::mir::Problem;
use crate::semantics::Objection;

/// Offsets are into the two files.
#[derive(Debug, Default)]
pub struct Finding {
    pub message: String,
    pub before: Option<u32>,
    pub after: Option<u32>,
    pub expected: Option<Description>,
    pub found: Option<Description>,
    /// The instruction of the second version that put the wrong value there.
    pub lost_at: Option<u32>,
}

impl Finding {
    pub fn new(message: impl Into<String>, before: Option<u32>, after: Option<u32>) -> Box<Self> {
        Box::new(Finding { message: message.into(), before, after, ..Finding::default() })
    }
}

/// A value in words, and the instruction that it comes from.
#[derive(Debug)]
pub struct Description {
    pub what: String,
    pub at: Option<u32>,
}

#[derive(Debug)]
pub enum Doubt {
    Wrong(Box<Finding>),
    /// The change may be right, but is of a kind that the checker cannot follow.
    Unsupported(Box<Finding>),
}

impl Doubt {
    pub fn wrong(message: impl Into<String>, before: Option<u32>, after: Option<u32>) -> Self {
        Doubt::Wrong(Finding::new(message, before, after))
    }

    pub fn unsupported(message: impl Into<String>, before: Option<u32>, after: Option<u32>) -> Self {
        Doubt::Unsupported(Finding::new(message, before, after))
    }

    /// The same finding, as `wrong` only if it was that and `is_certain` holds.
    pub fn only_if(self, is_certain: bool) -> Self {
        match self {
            Doubt::Wrong(finding) if !is_certain => Doubt::Unsupported(finding),
            other => other,
        }
    }
}

impl From<Objection> for Doubt {
    fn from(objection: Objection) -> Self {
        match objection {
            Objection::Wrong(Problem { message, at, .. }) => Doubt::wrong(message, None, at),
            Objection::Unsupported(Problem { message, at, .. }) => Doubt::unsupported(message, None, at),
        }
    }
}
