//! Border constraints: where a block with uses would like the value as it starts and as it ends.
//!
//! The two ends mirror each other. Seen from either, the interference in the block lies at the border itself, between
//! the border and the nearest use, among the uses, or beyond them all.

use super::interference::Taken;
use super::placement::Constraint;
use super::uses::UseBlock;
use crate::analysis::Point;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Interference {
    /// No copy fits between it and the border.
    AtBorder,
    BeforeUses,
    AmongUses,
    Beyond,
}

impl Interference {
    fn constraint(self, wants_value: bool) -> Constraint {
        match self {
            Interference::AtBorder => Constraint::MustSpill,
            Interference::BeforeUses => Constraint::PreferSpill,
            _ if wants_value => Constraint::PreferRegister,
            _ => Constraint::DontCare,
        }
    }

    /// The first that applies, of the three that are in the way.
    fn nearest(is_at_border: bool, is_before_uses: bool, is_among_uses: bool) -> Self {
        if is_at_border {
            Interference::AtBorder
        } else if is_before_uses {
            Interference::BeforeUses
        } else if is_among_uses {
            Interference::AmongUses
        } else {
            Interference::Beyond
        }
    }
}

#[derive(Clone, Copy)]
pub struct BorderConstraints {
    /// At the start and at the end.
    pub constraints: [Constraint; 2],
    /// How many copies the interference costs the block even if both are met.
    pub copies: u8,
}

impl BorderConstraints {
    /// Copies can stand after `start`, and up to `last_place`.
    #[inline]
    pub fn of(used: &UseBlock, taken: Taken, start: Point, last_place: Point) -> Self {
        let [first, last] = used.points;
        let mut entry = Interference::Beyond;
        let mut exit = Interference::Beyond;
        if let Some((from, until)) = taken {
            if used.is_live_in {
                entry = Interference::nearest(from <= start, from < first, from < last);
            }
            if used.is_live_out {
                exit = Interference::nearest(until > last_place, until > last, until > first);
            }
        }
        BorderConstraints {
            constraints: [entry.constraint(used.is_live_in), exit.constraint(used.is_live_out && !used.ends_undefined)],
            copies: u8::from(entry != Interference::Beyond) + u8::from(exit != Interference::Beyond),
        }
    }
}
