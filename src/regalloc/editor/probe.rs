//! Questions of interference between one virtual register and the physical ones.

use super::{Editor, Liveness};
use crate::analysis::{Numbering, Point};
use crate::machine::PReg;
use crate::mir::{Function, Inst, VReg};
use crate::regalloc::matrix::Matrix;
use smallvec::SmallVec;

pub type Interferers = SmallVec<[VReg; 8]>;

#[derive(Clone, Copy)]
pub struct Probe<'e> {
    reg: VReg,
    liveness: &'e Liveness,
    insts: &'e [Inst],
    function: &'e Function,
    numbering: &'e Numbering,
    matrix: &'e Matrix,
}

impl<'e> Probe<'e> {
    #[inline]
    pub(super) fn new(editor: &'e Editor, reg: VReg) -> Self {
        Probe {
            reg,
            liveness: editor.liveness(reg),
            insts: editor.insts_of(reg),
            function: editor.function(),
            numbering: editor.numbering(),
            matrix: editor.matrix(),
        }
    }

    /// Whether a call overwrites `candidate` while the register is live.
    #[inline]
    pub fn is_clobbered(&self, candidate: PReg) -> bool {
        self.matrix.is_clobbered(self.liveness.crossed, candidate)
    }

    /// Whether a call or the code's own use of `candidate` rules it out, whoever is evicted.
    pub fn is_blocked(&self, candidate: PReg) -> bool {
        self.is_clobbered(candidate) || self.is_named(candidate)
    }

    /// The two may overlap where the later of them starts as a copy of the other.
    fn is_named(&self, candidate: PReg) -> bool {
        self.matrix.footprint(&self.liveness.interval, candidate).any(|(unit, live)| {
            self.matrix.fixed(unit).any_overlap(live, |start, fixed| {
                if start > fixed.start {
                    !self.is_copied_from(candidate, start)
                } else {
                    !self.is_copied_to(candidate, fixed.start)
                }
            })
        })
    }

    fn is_copied_from(&self, source: PReg, start: Point) -> bool {
        let value = self.liveness.interval.whole.values.iter().find(|value| value.at == start);
        let copy = value.and_then(|value| self.function.instr(value.inst()?).as_full_copy());
        copy.is_some_and(|(_, from)| from == source)
    }

    fn is_copied_to(&self, destination: PReg, point: Point) -> bool {
        let Ok(position) = self.insts.binary_search_by_key(&point.base(), |&inst| self.numbering.of(inst)) else {
            return false;
        };
        self.function.instr(self.insts[position]).as_full_copy() == Some((destination.into(), self.reg.into()))
    }

    /// Whether nothing but the register itself is in the way.
    pub fn is_free(&self, candidate: PReg) -> bool {
        if self.is_clobbered(candidate) {
            return false;
        }
        for (unit, live) in self.matrix.holdings(&self.liveness.interval, candidate) {
            if self.matrix.held(unit).any_overlap(live, |_, other| other.owner != Some(self.reg)) {
                return false;
            }
        }
        !self.is_named(candidate)
    }

    /// [`Probe::is_free`], for many candidates in a row.
    pub fn vacancy(self) -> impl Fn(PReg) -> bool + use<'e> {
        let is_surely_taken = self.matrix.surely_taken(self.reg, &self.liveness.interval);
        move |candidate| {
            let is_ruled_out = is_surely_taken(candidate);
            debug_assert!(!is_ruled_out || !self.is_free(candidate));
            !is_ruled_out && self.is_free(candidate)
        }
    }

    /// The virtual registers that are in the way in `candidate`, unless there are `limit` or more, or one fails `accept`.
    pub fn interferers(
        &self,
        candidate: PReg,
        limit: usize,
        mut accept: impl FnMut(VReg) -> bool,
    ) -> Option<Interferers> {
        let mut found = Interferers::new();
        for (unit, live) in self.matrix.holdings(&self.liveness.interval, candidate) {
            let gives_up = self.matrix.held(unit).any_overlap(live, |_, held| {
                let Some(other) = held.owner.filter(|other| !found.contains(other)) else { return false };
                found.push(other);
                found.len() >= limit || !accept(other)
            });
            if gives_up {
                return None;
            }
        }
        Some(found)
    }

    pub fn all_interferers(&self, candidate: PReg) -> Interferers {
        self.interferers(candidate, usize::MAX, |_| true).unwrap_or_default()
    }
}
