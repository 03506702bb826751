//! Editing control flow: the branches that end a block, and new blocks on edges.

use super::Backend;
use crate::machine::Property;
use crate::mir::{Block, Edge, Function, Inst, Operand, Probability, SymbolKind};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Branch {
    Jump,
    Conditional,
}

/// The terminators of a block that ends in direct branches only.
pub struct Exits {
    pub conditionals: SmallVec<[Inst; 2]>,
    pub jump: Option<Inst>,
}

impl Exits {
    pub fn of(function: &Function, backend: &dyn Backend, block: Block) -> Option<Exits> {
        let mut exits = Exits { conditionals: SmallVec::new(), jump: None };
        for inst in function.terminators(block) {
            let instr = function.instr(inst);
            if exits.jump.is_some() || instr.blocks().count() != 1 {
                return None;
            }
            match backend.branch(instr)? {
                Branch::Conditional => exits.conditionals.push(inst),
                Branch::Jump => exits.jump = Some(inst),
            }
        }
        Some(exits)
    }

    /// Where control goes when no conditional branch is taken.
    fn otherwise(&self, function: &Function, block: Block) -> Option<Block> {
        let falls_into = || function.next_block(block).filter(|&next| function.has_edge(block, next));
        self.jump.map_or_else(falls_into, |jump| function.instr(jump).blocks().next())
    }

    /// Ends `block` so that it goes to `otherwise` by the fewest branches that the layout allows.
    fn finish(self, function: &mut Function, backend: &dyn Backend, block: Block, mut otherwise: Block) {
        let next = function.next_block(block);
        let location = self.conditionals.first().or(self.jump.as_ref()).map(|&inst| function.instr(inst).to_instr());
        if let [only] = self.conditionals[..]
            && let Some(taken) =
                next.filter(|&next| next != otherwise && function.instr(only).blocks().any(|taken| taken == next))
            && let Some(inverted) = backend.inverted(function.instr(only))
        {
            function.overwrite(only, &inverted);
            retarget(function, only, taken, otherwise);
            otherwise = taken;
        }
        if let Some(jump) = self.jump {
            function.remove(jump);
        }
        if Some(otherwise) != next {
            let mut jump = backend.jump(otherwise);
            if let Some(location) = &location {
                jump = jump.located_as(&location.notes);
            }
            function.insert(function.end_of(block), jump);
        }
    }
}

fn retarget(function: &mut Function, inst: Inst, old: Block, new: Block) {
    for operand in function.instr_mut(inst).operands {
        if operand.block() == Some(old) {
            *operand = new.into();
        }
    }
}

/// The jump table through which `block` leaves, if no other block can be using it.
fn own_jump_table(function: &Function, block: Block) -> Option<usize> {
    let jump = function.terminators(block).last().filter(|&inst| function.is(inst, Property::IndirectBranch))?;
    let named = |operand: &Operand| match *operand {
        Operand::Symbol(SymbolKind::JumpTable, text) => function[text].rsplit('.').next()?.parse::<usize>().ok(),
        _ => None,
    };
    let marked = || {
        let marker = function
            .preceding(function.before(jump))
            .find(|&inst| function.instr(inst).opcode == crate::machine::Opcode::JUMP_TABLE_DEBUG_INFO)?;
        usize::try_from(function.instr(marker).imm_at(0)?).ok()
    };
    let table = function.instr(jump).operands.iter().find_map(named).or_else(marked)?;
    let is_indirect = |pred: Block| function.terminators(pred).any(|inst| function.is(inst, Property::IndirectBranch));
    let first_target = *function.jump_tables.get(table)?.first()?;
    function.predecessors(first_target).iter().all(|&pred| pred == block || !is_indirect(pred)).then_some(table)
}

pub fn can_split_edge(function: &Function, backend: &dyn Backend, from: Block, to: Block) -> bool {
    let is_two_way = |exits: Exits| {
        let otherwise = exits.otherwise(function, from);
        exits.jump.is_none() || exits.conditionals.iter().all(|&inst| function.instr(inst).blocks().next() != otherwise)
    };
    !function[to].is_entered_abnormally()
        && (own_jump_table(function, from).is_some() || Exits::of(function, backend, from).is_some_and(is_two_way))
}

/// Makes `from` go to `new` wherever it went to `old`. `otherwise` is where it went, before any change
/// of layout, when no conditional branch was taken.
fn reroute(
    function: &mut Function,
    backend: &dyn Backend,
    from: Block,
    otherwise: Option<Block>,
    old: Block,
    new: Block,
) {
    if let Some(exits) = Exits::of(function, backend, from) {
        for &inst in &exits.conditionals {
            retarget(function, inst, old, new);
        }
        if let Some(otherwise) = otherwise {
            exits.finish(function, backend, from, if otherwise == old { new } else { otherwise });
        }
    } else if let Some(table) = own_jump_table(function, from) {
        for entry in &mut function.jump_tables[table] {
            if *entry == old {
                *entry = new;
            }
        }
    }
    function.redirect_edge(from, old, new);
}

/// Sends the edges from `sources` to `to` through one new block, placed after `previous`. Nothing
/// may fall out of `previous` unless it is among the sources.
pub fn redirect(
    function: &mut Function,
    backend: &dyn Backend,
    sources: &[Block],
    to: Block,
    previous: Block,
) -> Block {
    let otherwise =
        |&from: &Block| Exits::of(function, backend, from).and_then(|exits| exits.otherwise(function, from));
    let defaults: SmallVec<[_; 2]> = sources.iter().map(otherwise).collect();
    let middle = function.add_block_after(previous);
    for (&from, otherwise) in sources.iter().zip(defaults) {
        reroute(function, backend, from, otherwise, to, middle);
    }
    function.add_edge(middle, Edge { to, probability: Probability::ONE });
    if function.next_block(middle) != Some(to) {
        function.insert(function.end_of(middle), backend.jump(to));
    }
    function[middle].live_ins = function[to].live_ins.clone();
    function[middle].call_frame_size = function[to].call_frame_size;
    middle
}

/// Puts a new block on each of `edges` that [`can_split_edge`], right after its source. Returns how many.
pub fn split_edges(function: &mut Function, backend: &dyn Backend, edges: &[(Block, Block)]) -> usize {
    let mut middles = FxHashMap::default();
    let mut targets = Vec::new();
    for &(from, to) in edges {
        if can_split_edge(function, backend, from, to) {
            middles.insert((from, to), redirect(function, backend, &[from], to, from));
            targets.push(to);
        }
    }
    targets.sort_unstable();
    targets.dedup();
    for (to, phi) in targets.iter().flat_map(|&to| function.phis(to).map(move |phi| (to, phi))).collect::<Vec<_>>() {
        for operand in function.instr_mut(phi).operands {
            if let Some(&middle) = operand.block().and_then(|from| middles.get(&(from, to))) {
                *operand = middle.into();
            }
        }
    }
    middles.len()
}
