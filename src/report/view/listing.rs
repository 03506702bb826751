//! A function's code as rows, marked with what a pass changed.

use super::values::Links;
use crate::cost::{Classifier, Kind};
use crate::mir::{Block, Function, Inst};
use crate::report::history::History;
use crate::report::rounds::rows;
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashMap};
use schemars::JsonSchema;
use serde::Serialize;

/// Most lines are the same in several stages, so each is kept once.
#[derive(Default)]
pub struct Texts {
    pub lines: IndexSet<String, FxBuildHasher>,
    pub links: IndexSet<Links, FxBuildHasher>,
}

/// Rows, column by column. Debug instructions are left out.
#[derive(Default, Serialize, JsonSchema)]
pub struct Listing {
    /// `input`, or the pass that gave this code.
    title: &'static str,
    /// An instruction's id, which lasts through the passes; for a label, -1 less the block's index.
    ids: Vec<i64>,
    /// Positions in `texts`.
    lines: Vec<usize>,
    /// Positions in `links`.
    links: Vec<usize>,
    /// A letter a row: `+` added, `-` removed, `~` changed, `>` moved here, `<` moved away, or a space.
    marks: String,
    /// A letter a row: `s` spill, `r` reload, `f` folded, `c` copy, `m` remat, `v` save, or a space.
    kinds: String,
}

#[derive(Clone, Copy)]
pub struct Row {
    id: i64,
    block: Block,
    line: usize,
    links: usize,
    kind: char,
}

impl Texts {
    /// `is_joined` says that `function` is past the coalescer.
    pub fn rows_of(
        &mut self,
        history: &History,
        function: &Function,
        mut links: FxHashMap<Inst, Links>,
        is_joined: bool,
    ) -> Vec<Row> {
        let classifier = Classifier::new(function, history.backend);
        let letter =
            |inst: Inst| classifier.kind(inst).map_or(' ', |kind: Kind| ['s', 'r', 'f', 'c', 'm', 'v'][kind as usize]);
        let row = |(block, inst): (Block, Option<Inst>)| {
            let (id, text) = match inst {
                Some(inst) => (
                    inst.as_u32().into(),
                    history.names.instr(function, history.backend, function.instr(inst), is_joined),
                ),
                None => (-1 - i64::from(block.as_u32()), history.block(block) + ":"),
            };
            let (line, _) = self.lines.insert_full(text);
            let (links, _) = self.links.insert_full(inst.and_then(|inst| links.remove(&inst)).unwrap_or_default());
            Row { id, block, line, links, kind: inst.map_or(' ', letter) }
        };
        rows(function).map(row).collect()
    }
}

impl Listing {
    fn push(&mut self, row: &Row, mark: char) {
        self.ids.push(row.id);
        self.lines.push(row.line);
        self.links.push(row.links);
        self.marks.push(mark);
        self.kinds.push(row.kind);
    }

    /// The rows of `new`, with those that have left their place in `old` after the row that they followed.
    pub fn new(title: &'static str, old: &[Row], new: &[Row]) -> Self {
        let by_id = |rows: &[Row]| rows.iter().map(|row| (row.id, *row)).collect::<FxHashMap<_, _>>();
        let before = by_id(old);
        let after = by_id(new);
        let mut gone = FxHashMap::<i64, Vec<_>>::default();
        let mut anchor = -1;
        for row in old {
            match after.get(&row.id) {
                Some(now) if now.block == row.block => anchor = row.id,
                now => gone.entry(anchor).or_default().push((row, if now.is_some() { '<' } else { '-' })),
            }
        }
        let mut listing = Listing { title, ..Listing::default() };
        for row in new {
            let mark = match before.get(&row.id) {
                None => '+',
                Some(then) if then.block != row.block => '>',
                Some(then) if then.line != row.line => '~',
                Some(_) => ' ',
            };
            listing.push(row, mark);
            for (row, mark) in gone.remove(&row.id).into_iter().flatten() {
                listing.push(row, mark);
            }
        }
        listing
    }

    pub fn plain(rows: &[Row]) -> Self {
        Listing::new("live ranges", rows, rows)
    }

    pub fn of_stages(history: &History, rows_of: &mut dyn FnMut(&Function, bool) -> Vec<Row>) -> Vec<Self> {
        let mut previous = None::<Vec<Row>>;
        let mut is_joined = false;
        let listing = |stage: &crate::report::history::Stage| {
            is_joined |= stage.joins().next().is_some();
            let rows = rows_of(&stage.function, is_joined);
            let listing = Listing::new(stage.pass, previous.as_ref().unwrap_or(&rows), &rows);
            previous = Some(rows);
            listing
        };
        history.stages.iter().map(listing).collect()
    }
}
