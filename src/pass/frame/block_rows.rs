//! Makes the unwind table right whatever llc then does with the blocks.
//!
//! The directives that frame code carries are right along every path. But the table is read in address order, and
//! llc goes on to reorder blocks, to duplicate small ones and to merge common tails into new ones. Where llc cannot
//! repair the table itself (see [`UnwindRepair`]), every block states the row that it starts with.
//!
//! A merged tail would state nothing, and llc compares tails without their directives. So blocks also get *fences*:
//! `FAKE_USE` instructions with distinct numbers, which make no code, and which a common tail cannot cross.

use super::destinations::Destinations;
use super::region::is_noreturn;
use crate::analysis::Order;
use crate::machine::{Opcode, Property};
use crate::mir::{Block, Cfa, Cfi, Function, FunctionFlags, Inst, InstFlags, Instr, Place, Problem, UnwindRow};
use crate::target::{Frames, UnwindFormat, UnwindRepair};
use cranelift_entity::SecondaryMap;
use indexmap::IndexSet;
use rustc_hash::FxHashMap;

/// The rows at the two ends of each block that can be reached.
struct Rows {
    /// The first is the row on entry to the function.
    distinct: IndexSet<UnwindRow>,
    /// In reverse postorder, with positions in `distinct`.
    blocks: Vec<BlockRows>,
    /// A directive that came with the input, and that no row can express.
    foreign: Option<Inst>,
    /// A row changes outside prologues and epilogues, so a tail that llc splits off may start with any.
    changes_in_body: bool,
}

#[derive(Clone, Copy)]
struct BlockRows {
    block: Block,
    start: usize,
    end: usize,
}

pub fn state_unwind_rows(function: &mut Function, backend: &dyn Frames) -> Result<(), Problem> {
    if !function.attributes.needs_call_frame_information() {
        return Ok(());
    }
    let repair = backend.unwind_repair(function);
    let rows = Rows::new(function, backend);
    if repair != UnwindRepair::AlongEdges && rows.need_stating(function, repair) && !backend.needs_plain_frame(function)
    {
        if let Some(inst) = rows.foreign {
            let message = "this directive cannot be combined with the unwind rules of a shrink-wrapped frame";
            return Err(function.problem_at(inst, message).help("leave shrink-wrap out of the passes"));
        }
        state_rows(function, backend, &rows);
    } else if repair == UnwindRepair::CallsOnly {
        drop_epilogue_directives(function);
        if backend.platform().unwind_format == UnwindFormat::Compact {
            drop_superseded_offsets(function);
        }
    } else {
        fence_noreturn_blocks(function, &rows);
        fence_twin_steps(function, backend);
    }
    Ok(())
}

impl Rows {
    fn new(function: &Function, backend: &dyn Frames) -> Self {
        let on_entry = backend.entry_cfa();
        let reg = function.machine.cfi_register(on_entry.reg).unwrap_or(on_entry.reg);
        let distinct = IndexSet::from([UnwindRow::new(Cfa { reg, ..on_entry })]);
        let mut rows = Rows { distinct, blocks: Vec::new(), foreign: None, changes_in_body: false };
        let mut starts = SecondaryMap::<Block, usize>::new();
        for block in Order::new(function).reverse_postorder {
            let start = starts[block];
            let end = rows.follow(function, block, start);
            for next in function.successors(block) {
                starts[next] = end;
            }
            rows.blocks.push(BlockRows { block, start, end });
        }
        rows
    }

    /// The row that the directives of `block` make of the row `start`.
    fn follow(&mut self, function: &Function, block: Block, start: usize) -> usize {
        let mut changed = None;
        for inst in function.insts(block) {
            let Some(directive) = function.instr(inst).as_cfi() else { continue };
            self.changes_in_body |=
                function.instr(inst).flags.is_empty() && function.instr(inst).notes.source.is_none();
            let row = changed.get_or_insert_with(|| self.distinct[start].clone());
            if !row.apply(directive) && function.instr(inst).notes.source.is_some() {
                self.foreign = Some(inst);
            }
        }
        changed.map_or(start, |row| self.distinct.insert_full(row).0)
    }

    /// Whether some order of the blocks would give one of them a wrong row, for all that llc does.
    fn need_stating(&self, function: &Function, repair: UnwindRepair) -> bool {
        let framed = self.blocks[0].end;
        let others = &self.blocks[1..];
        let has_one_row = others
            .iter()
            .all(|rows| rows.start == framed && (rows.end == framed || function.is_return_block(rows.block)));
        let has_epilogue = others.iter().any(|rows| rows.end != framed);
        !has_one_row || self.changes_in_body || has_epilogue && repair == UnwindRepair::ByBlocks
    }

    /// The row that the most blocks start with.
    fn most_common(&self) -> &UnwindRow {
        let mut counts = vec![0; self.distinct.len()];
        for rows in &self.blocks[1..] {
            counts[rows.start] += 1;
        }
        let position = (0..counts.len()).max_by_key(|&position| counts[position]).unwrap_or(0);
        &self.distinct[position]
    }
}

fn drop_epilogue_directives(function: &mut Function) {
    for inst in function.all_inst_list() {
        if function.instr(inst).as_cfi().is_some() && function.instr(inst).flags.contains(InstFlags::FRAME_DESTROY) {
            function.remove(inst);
        }
    }
}

/// Compact unwind encodes one size for the frame.
fn drop_superseded_offsets(function: &mut Function) {
    let is_size = |&inst: &Inst| {
        let instr = function.instr(inst);
        matches!(instr.as_cfi(), Some(Cfi::DefCfaOffset(_))) && instr.flags.contains(InstFlags::FRAME_SETUP)
    };
    let prologue = function
        .insts(function.entry())
        .take_while(|&inst| function.instr(inst).flags.contains(InstFlags::FRAME_SETUP));
    let mut sizes: Vec<Inst> = prologue.filter(is_size).collect();
    sizes.pop();
    for inst in sizes {
        function.remove(inst);
    }
}

fn fence(function: &mut Function, place: Place, number: usize) {
    function.insert(place, Instr::bare(Opcode::FAKE_USE, [(number as i64).into()]));
    function.flags |= FunctionFlags::FAKE_USES;
}

/// Blocks with a successor in common end in the same row, and so do all that return. Noreturn blocks may
/// differ, and then must not share a tail.
fn fence_noreturn_blocks(function: &mut Function, rows: &Rows) {
    let stopping: Vec<BlockRows> =
        rows.blocks.iter().copied().filter(|rows| is_noreturn(function, rows.block)).collect();
    if stopping.iter().any(|rows| rows.end != stopping[0].end) {
        for BlockRows { block, end, .. } in stopping {
            fence(function, function.before_terminators(block), end);
        }
    }
}

/// Where both arms of a branch start alike, llc moves what they share above the branch, but not its directives.
fn fence_twin_steps(function: &mut Function, backend: &dyn Frames) {
    let mut steps = FxHashMap::default();
    for block in function.blocks() {
        if let Some(step) = first_step(function, block) {
            steps.insert(block, step);
        }
    }
    if steps.len() < 2 {
        return;
    }
    let destinations = Destinations::new(function, backend);
    for block in function.block_list() {
        if let Some([first, second]) = destinations.fork(function, block)
            && steps.contains_key(&first)
            && let Some(step) = steps.remove(&second)
        {
            fence(function, function.before(step), second.as_u32() as usize);
        }
    }
}

/// The instruction that the first directive of `block` describes, if llc may move it. It moves no memory access.
fn first_step(function: &Function, block: Block) -> Option<Inst> {
    let is_pinned = |inst: Inst| function.is_any(inst, [Property::MayLoad, Property::MayStore, Property::Call]);
    let mut previous = None;
    for inst in function.insts(block).take_while(|&inst| !is_pinned(inst)) {
        if function.instr(inst).as_cfi().is_some() {
            return previous;
        }
        previous = Some(inst);
    }
    None
}

/// A place with the last row of `block` that lies on every way out of it, if there is one; else its end.
fn before_exits(function: &Function, block: Block) -> Place {
    match function.early_exit(block) {
        Some(exit) if function.following(exit).all(|inst| function.instr(inst).as_cfi().is_none()) => {
            function.before(exit)
        }
        _ => function.before_terminators(block),
    }
}

/// The entry block leaves the commonest row on the unwinder's stack of remembered rows. Every other block takes
/// it from there, puts it back, and states how its own row differs.
fn state_rows(function: &mut Function, backend: &dyn Frames, rows: &Rows) {
    // llc knows a prologue by the flags of its directives. Finding none, it leaves the table alone.
    for inst in function.all_inst_list() {
        if function.instr(inst).as_cfi().is_some() {
            *function.instr_mut(inst).flags = InstFlags::empty();
        }
    }
    let destinations = Destinations::new(function, backend);
    let common = rows.most_common();
    for &BlockRows { block, start, end } in &rows.blocks {
        if destinations.is_skipped(block) {
            continue;
        }
        let number = block.as_u32() as usize;
        if block == function.entry() {
            let own = &rows.distinct[end];
            let directives = [own.directives_to(common), vec![Cfi::RememberState], common.directives_to(own)];
            function.insert_all(before_exits(function, block), directives.concat().into_iter().map(Instr::cfi));
        } else {
            // If llc duplicates the block and merges the copies again, the new block starts at this fence.
            let place = function.after_labels(block);
            fence(function, place, number);
            let directives = [vec![Cfi::RestoreState, Cfi::RememberState], common.directives_to(&rows.distinct[start])];
            function.insert_all(place, directives.concat().into_iter().map(Instr::cfi));
        }
        if destinations.may_share_tail(function, block) {
            fence(function, function.before_terminators(block), number);
        }
    }
}
