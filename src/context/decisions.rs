//! What the passes decided, as data. The same records feed `-debug-only`, remarks, `explain` and
//! `view`; none is built unless one of those listens.

use crate::machine::{Class, Machine, PReg};
use crate::mir::{Block, Function, Inst, Slot, VReg};
use std::fmt::{self, Write};

pub enum Decision {
    /// What sinking made of an instruction in `from`. A later record overrides an earlier one.
    Sink {
        inst: Inst,
        from: Block,
        verdict: Verdict,
    },
    /// The coalescer renamed `member` to `leader`.
    Joined {
        member: VReg,
        leader: VReg,
    },
    Range(RangeEvent),
    Allocated(Box<Allocation>),
}

#[derive(Clone, Copy)]
pub enum Verdict {
    Sinks(Block),
    AwaitsSplit(Block),
    Stays(&'static str),
    /// It is absorbed by this many users.
    Folds(usize),
    /// It is repeated in a block of a cycle.
    Repeats(Block),
    /// A copy whose source takes the place of its result.
    Vanishes,
}

/// One step in the life of a live range, with the range as it was then.
pub struct RangeEvent {
    pub reg: VReg,
    /// The register that it is a piece of, or itself.
    pub original: VReg,
    pub class: Class,
    pub weight: f32,
    /// How often its instructions run.
    pub runs: f64,
    pub step: Step,
}

pub enum Step {
    Takes(PReg),
    /// It moved to this register after allocation, so that a copy vanishes.
    Recoloured(PReg),
    /// Moved aside for another range.
    Shifted(PReg),
    Evicted {
        from: PReg,
        by: VReg,
        weight: f32,
    },
    /// What stands in the way of each register of its class. The remedy is the next step.
    Blocked(Vec<(PReg, Obstacle)>),
    /// It goes to the back of the queue, to be split once the others have their registers.
    Waits,
    Split {
        kind: SplitKind,
        pieces: Vec<VReg>,
    },
    Spilled,
    /// A search stopped at this limit, so the range may have settled for less.
    HitLimit(&'static str),
}

#[derive(Clone, Copy)]
pub enum Obstacle {
    /// The register is free, though it may not be the range's hint.
    None,
    /// It is free, but callee-saved and so far unused.
    FirstUse,
    /// This call clobbers it.
    Call(Option<Inst>),
    /// The code names it while the range is live.
    Named,
    /// Ranges hold it, of which `by` is the heaviest.
    Held { by: VReg, weight: f32 },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SplitKind {
    /// Before any register is picked.
    Plan,
    Region,
    /// By region, to do without one more callee-saved register.
    FirstUse,
    Hint,
    Block,
    Local,
    Instruction,
}

/// One run of the allocator, just before its virtual registers are replaced.
pub struct Allocation {
    pub function: Function,
    /// The registers that each class in use may have.
    pub orders: Vec<(Class, Vec<PReg>)>,
    /// Whether the parts of a register were allocated by their own liveness.
    pub by_lane: bool,
    /// Each range that has a register.
    pub assigned: Vec<(VReg, PReg)>,
    /// Each piece, with the register that it descends from.
    pub pieces: Vec<(VReg, VReg)>,
    /// Each access to a spill slot, with the register whose value it moves.
    pub accesses: Vec<(Inst, Slot, VReg)>,
}

impl Verdict {
    pub fn describe(self, name: impl Fn(Block) -> String) -> String {
        match self {
            Verdict::Sinks(to) => format!("sinks into {}", name(to)),
            Verdict::AwaitsSplit(to) => format!("waits for the edge to {} to be split", name(to)),
            Verdict::Stays(reason) => format!("stays: {reason}"),
            Verdict::Folds(users) => format!("folds into {users} user{}", if users == 1 { "" } else { "s" }),
            Verdict::Repeats(to) => format!("is repeated in {}, inside the cycle", name(to)),
            Verdict::Vanishes => "vanishes: it copies a value that has no other use".into(),
        }
    }
}

impl fmt::Display for SplitKind {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            SplitKind::Plan => "to make room where registers are short",
            SplitKind::Region => "by region",
            SplitKind::FirstUse => "to avoid a callee save",
            SplitKind::Hint => "around its hint",
            SplitKind::Block => "by block",
            SplitKind::Local => "within its block",
            SplitKind::Instruction => "around instructions",
        })
    }
}

impl RangeEvent {
    /// Its line in the trace, under the allocator's own register numbers.
    pub fn trace_line(&self, machine: Machine) -> String {
        let mut line = format!("%{} (weight {:.3e}) ", self.reg.as_u32(), self.weight);
        let name = |&reg: &PReg| machine.reg_name(reg);
        _ = match &self.step {
            Step::Takes(reg) => write!(line, "takes ${}", name(reg)),
            Step::Shifted(reg) => write!(line, "moves to ${} to make room", name(reg)),
            Step::Recoloured(reg) => write!(line, "moves to ${} to mend a hint", name(reg)),
            Step::Evicted { from, by, .. } => write!(line, "is evicted from ${} by %{}", name(from), by.as_u32()),
            Step::Blocked(obstacles) => {
                line += "is blocked:";
                for (reg, obstacle) in obstacles {
                    _ = match obstacle {
                        Obstacle::None => write!(line, " ${}=free", name(reg)),
                        Obstacle::FirstUse => write!(line, " ${}=unsaved", name(reg)),
                        Obstacle::Call(_) => write!(line, " ${}=call", name(reg)),
                        Obstacle::Named => write!(line, " ${}=named", name(reg)),
                        Obstacle::Held { by, .. } => write!(line, " ${}=%{}", name(reg), by.as_u32()),
                    };
                }
                Ok(())
            }
            Step::Waits => write!(line, "finds no register, and waits to be split"),
            Step::Split { kind, pieces } => {
                _ = write!(line, "is split {kind} into");
                for piece in pieces {
                    _ = write!(line, " %{}", piece.as_u32());
                }
                Ok(())
            }
            Step::Spilled => write!(line, "is spilled"),
            Step::HitLimit(limit) => write!(line, "reaches {limit}"),
        };
        line
    }
}
