//! Distances on the stack, which may depend on the length of the vector registers.

use std::ops::{Add, Neg};

/// `fixed + scalable * vscale` bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct StackOffset {
    fixed: i64,
    scalable: i64,
}

impl StackOffset {
    pub const ZERO: StackOffset = StackOffset::fixed(0);

    pub const fn fixed(bytes: i64) -> Self {
        StackOffset { fixed: bytes, scalable: 0 }
    }

    /// The bytes, unless they depend on the vector length.
    pub fn as_fixed(self) -> Option<i64> {
        (self.scalable == 0).then_some(self.fixed)
    }

    /// The bytes, for code that has no way to scale.
    pub fn expect_fixed(self) -> i64 {
        self.as_fixed().expect("a function with a scalable stack object is refused before its frame is planned")
    }
}

impl Add for StackOffset {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        StackOffset { fixed: self.fixed + other.fixed, scalable: self.scalable + other.scalable }
    }
}

impl Neg for StackOffset {
    type Output = Self;

    fn neg(self) -> Self {
        StackOffset { fixed: -self.fixed, scalable: -self.scalable }
    }
}
