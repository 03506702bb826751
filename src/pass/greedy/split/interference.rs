//! A cache of where, in each block, a register is first and last taken.

use crate::analysis::Point;
use crate::machine::PReg;
use crate::mir::Block;
use crate::pass::greedy::state::State;
use rustc_hash::FxHashMap;

/// From the start of the first interference to the end of the last; either may lie outside the block.
pub type Taken = Option<(Point, Point)>;

#[derive(Default)]
pub struct Cache {
    /// Per register and block: the version of the register that the entry describes.
    entries: FxHashMap<PReg, Vec<(u32, Taken)>>,
}

/// The cache's entries for one register, or for none in particular.
pub struct Cursor<'a> {
    reg: PReg,
    version: u32,
    entries: &'a mut [(u32, Taken)],
}

impl Cache {
    pub fn cursor(&mut self, state: &State, reg: Option<PReg>) -> Cursor<'_> {
        let Some(reg) = reg else { return Cursor { reg: PReg::NONE, version: 0, entries: &mut [] } };
        let entries = self.entries.entry(reg).or_insert_with(|| vec![(0, None); state.function.block_count()]);
        Cursor { reg, version: state.matrix.version(reg), entries }
    }
}

impl Cursor<'_> {
    #[inline]
    pub fn taken(&mut self, state: &State, block: Block) -> Taken {
        let entry = self.entries.get_mut(block.as_u32() as usize)?;
        if entry.0 != self.version {
            *entry = (self.version, look_up(state, self.reg, block));
        }
        entry.1
    }
}

#[inline(never)]
fn look_up(state: &State, reg: PReg, block: Block) -> Taken {
    let (matrix, span) = (&state.matrix, state.numbering.span(block));
    let timelines = state
        .function
        .machine
        .units(reg)
        .iter()
        .flat_map(|unit| [&matrix.assigned[unit.index()], &matrix.fixed[unit.index()]]);
    let held = timelines
        .map(|timeline| timeline.during(&span))
        .filter_map(|found| Some((found.first()?.start, found.last()?.end)));
    let clobbered =
        matrix.clobbers(reg, span.clone()).filter_map(|calls| Some((*calls.first()?, calls.last()?.dead())));
    held.chain(clobbered).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}
