//! Distances on the stack, which may depend on the length of the vector registers.

use crate::machine::PReg;
use std::ops::{Add, Neg, Sub};

/// `fixed + scalable * vscale` bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StackOffset {
    pub fixed: i64,
    pub scalable: i64,
}

/// A register and offset through which a stack object can be reached.
#[derive(Clone, Copy)]
pub struct Base {
    pub reg: PReg,
    pub offset: StackOffset,
}

impl StackOffset {
    pub const ZERO: StackOffset = StackOffset::fixed(0);

    pub const fn fixed(bytes: i64) -> Self {
        StackOffset { fixed: bytes, scalable: 0 }
    }

    pub const fn scalable(bytes: i64) -> Self {
        StackOffset { fixed: 0, scalable: bytes }
    }

    /// The bytes, unless they depend on the vector length.
    pub fn as_fixed(self) -> Option<i64> {
        (self.scalable == 0).then_some(self.fixed)
    }
}

impl From<i64> for StackOffset {
    fn from(bytes: i64) -> Self {
        StackOffset::fixed(bytes)
    }
}

impl Add for StackOffset {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        StackOffset { fixed: self.fixed + other.fixed, scalable: self.scalable + other.scalable }
    }
}

impl Sub for StackOffset {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl Neg for StackOffset {
    type Output = Self;

    fn neg(self) -> Self {
        StackOffset { fixed: -self.fixed, scalable: -self.scalable }
    }
}
