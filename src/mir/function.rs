//! A machine function, and the edits that keep its instruction lists and edges consistent.

use super::{Attributes, Block, BlockData, Edge, Frame, Inst, Instr, Mask, Probability, Record, Reg, Slot, VReg};
use super::{FrameObject, Value};
use crate::machine::{Class, Machine, PReg, Property, RegMask, UnitSet};
use bitflags::bitflags;
use cranelift_entity::PrimaryMap;
use cranelift_entity::packed_option::PackedOption;
use std::iter::successors;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

/// A piece of text kept by the function; `function[text]` reads it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Text {
    start: u32,
    len: u32,
}

impl Text {
    pub const EMPTY: Text = Text { start: 0, len: 0 };

    pub fn is_empty(self) -> bool {
        self.len == 0
    }
}

bitflags! {
    /// In the order in which they print.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct FunctionFlags: u32 {
        const RETURNS_TWICE = 1;
        const SELECTED = 1 << 3;
        const FAILED_ISEL = 1 << 4;
        const TRACKS_LIVENESS = 1 << 5;
        const NO_PHIS = 1 << 7;
        const SSA = 1 << 8;
        const NO_VREGS = 1 << 9;
        const FAKE_USES = 1 << 10;
        const CALLS_EH_RETURN = 1 << 11;
        const CALLS_UNWIND_INIT = 1 << 12;
        const EH_FUNCLETS = 1 << 15;
        const DEBUG_INSTR_REF = 1 << 17;
        const FAILS_VERIFICATION = 1 << 18;
        const TRACKS_DEBUG_VALUES = 1 << 19;
        const _ = !0;
    }
}

impl FunctionFlags {
    /// The YAML key of each bit, from the lowest.
    pub const KEYS: [&str; 20] = [
        "exposesReturnsTwice",
        "legalized",
        "regBankSelected",
        "selected",
        "failedISel",
        "tracksRegLiveness",
        "hasWinCFI",
        "noPhis",
        "isSSA",
        "noVRegs",
        "hasFakeUses",
        "callsEHReturn",
        "callsUnwindInit",
        "hasEHContTarget",
        "hasEHScopes",
        "hasEHFunclets",
        "isOutlined",
        "debugInstrRef",
        "failsVerification",
        "tracksDebugUserValues",
    ];
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RegConstraint {
    /// Only while the function is being read.
    #[default]
    Unknown,
    Class(Class),
    /// A GlobalISel register: its bank, or `_`.
    Bank(Text),
}

#[derive(Clone, Debug, Default)]
pub struct VRegData {
    pub constraint: RegConstraint,
    pub hint: Reg,
    pub name: Text,
    /// A GlobalISel type, such as `s32`.
    pub ty: Text,
    /// Target flags, comma-separated.
    pub flags: Text,
}

#[derive(Clone, Copy, Default)]
struct Links {
    block: PackedOption<Block>,
    previous: PackedOption<Inst>,
    next: PackedOption<Inst>,
}

/// A position between instructions: before `before`, or at the end of `block`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub block: Block,
    pub before: Option<Inst>,
}

#[derive(Clone)]
pub struct Function {
    pub machine: Machine,
    pub name: String,
    pub attributes: Arc<Attributes>,
    /// The byte offset of the function's name in its file.
    pub source: Option<u32>,
    /// The function's position in its file, which keeps the labels that passes make distinct.
    pub number: usize,
    pub alignment: u64,
    pub flags: FunctionFlags,
    pub vregs: PrimaryMap<VReg, VRegData>,
    /// The argument registers, each with the virtual register that receives it.
    pub live_ins: Vec<(PReg, Option<VReg>)>,
    /// Overrides the calling convention's list.
    pub callee_saved: Option<Vec<PReg>>,
    pub frame: Frame,
    pub jump_table_kind: Option<String>,
    pub jump_tables: Vec<Vec<Block>>,
    pub custom_masks: Vec<Vec<u64>>,
    /// Per call: the fields of its `callSites` or `calledGlobals` entry, less its position.
    pub call_sites: Vec<(Inst, Record)>,
    pub called_globals: Vec<(Inst, Record)>,
    /// `[instruction, operand, new instruction, new operand, sub-register]` for `DBG_INSTR_REF`.
    pub debug_substitutions: Vec<[u32; 5]>,
    pub entry_values: Vec<Value>,
    pub constants: Vec<Value>,
    pub metadata: Vec<Value>,
    pub target_info: Record,
    blocks: PrimaryMap<Block, BlockData>,
    last_block: PackedOption<Block>,
    instrs: PrimaryMap<Inst, Instr>,
    links: PrimaryMap<Inst, Links>,
    text: String,
}

impl Function {
    pub fn new(machine: Machine, name: String, attributes: Arc<Attributes>) -> Self {
        Function {
            machine,
            name,
            attributes,
            source: None,
            number: 0,
            alignment: 1,
            flags: FunctionFlags::empty(),
            vregs: PrimaryMap::new(),
            live_ins: Vec::new(),
            callee_saved: None,
            frame: Frame { max_alignment: 1, ..Frame::default() },
            jump_table_kind: None,
            jump_tables: Vec::new(),
            custom_masks: Vec::new(),
            call_sites: Vec::new(),
            called_globals: Vec::new(),
            debug_substitutions: Vec::new(),
            entry_values: Vec::new(),
            constants: Vec::new(),
            metadata: Vec::new(),
            target_info: Record::default(),
            blocks: PrimaryMap::new(),
            last_block: None.into(),
            instrs: PrimaryMap::new(),
            links: PrimaryMap::new(),
            text: String::new(),
        }
    }

    pub fn keep(&mut self, text: &str) -> Text {
        self.keep_with(|pool| pool.push_str(text))
    }

    /// Keeps whatever `write` appends.
    pub fn keep_with(&mut self, write: impl FnOnce(&mut String)) -> Text {
        let start = self.text.len();
        write(&mut self.text);
        Text { start: start as u32, len: (self.text.len() - start) as u32 }
    }

    pub fn mask(&self, mask: Mask) -> RegMask<'_> {
        match mask {
            Mask::Named(number) => self.machine.mask(number),
            Mask::Custom(number) => RegMask(&self.custom_masks[number as usize]),
        }
    }

    pub fn preserved_units(&self, mask: Mask) -> UnitSet {
        match mask {
            Mask::Named(number) => UnitSet::preserved_by(self.machine, number),
            Mask::Custom(_) => UnitSet::of(self.machine, self.mask(mask).preserved()),
        }
    }

    pub fn new_vreg(&mut self, class: Class) -> VReg {
        self.vregs.push(VRegData { constraint: RegConstraint::Class(class), ..VRegData::default() })
    }

    /// A new register with the class and target flags of `model`.
    pub fn new_vreg_like(&mut self, model: VReg) -> VReg {
        let VRegData { constraint, flags, .. } = self.vregs[model];
        self.vregs.push(VRegData { constraint, flags, ..VRegData::default() })
    }

    pub fn try_class(&self, reg: VReg) -> Option<Class> {
        if let RegConstraint::Class(class) = self.vregs[reg].constraint { Some(class) } else { None }
    }

    pub fn class(&self, reg: VReg) -> Class {
        self.try_class(reg).expect("passes run only where every register in use has a class")
    }

    pub fn set_class(&mut self, reg: VReg, class: Class) {
        self.vregs[reg].constraint = RegConstraint::Class(class);
    }

    // Blocks

    pub fn entry(&self) -> Block {
        Block::from_u32(0)
    }

    /// One more than the highest block index.
    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    /// The blocks in layout order.
    pub fn blocks(&self) -> impl Iterator<Item = Block> {
        successors(self.blocks.keys().next(), |&block| self.next_block(block))
    }

    /// The layout order as a list, for loops that edit the function.
    pub fn block_list(&self) -> Vec<Block> {
        self.blocks().collect()
    }

    pub fn next_block(&self, block: Block) -> Option<Block> {
        self.blocks[block].next.expand()
    }

    pub fn append_block(&mut self) -> Block {
        match self.last_block.expand() {
            Some(last) => self.add_block_after(last),
            None => {
                self.last_block = self.blocks.push(BlockData::default()).into();
                self.entry()
            }
        }
    }

    pub fn add_block_after(&mut self, previous: Block) -> Block {
        let next = self.blocks[previous].next;
        let block = self.blocks.push(BlockData { previous: previous.into(), next, ..BlockData::default() });
        self.blocks[previous].next = block.into();
        match next.expand() {
            Some(next) => self.blocks[next].previous = block.into(),
            None => self.last_block = block.into(),
        }
        block
    }

    /// Takes a block other than the entry out of the layout, with its instructions and outgoing edges.
    pub fn remove_block(&mut self, block: Block) {
        self.inst_list(block).into_iter().for_each(|inst| self.remove(inst));
        self.take_edges(block);
        let BlockData { previous, next, .. } = self.blocks[block];
        self.blocks[previous.expect("the entry block stays")].next = next;
        match next.expand() {
            Some(next) => self.blocks[next].previous = previous,
            None => self.last_block = previous,
        }
    }

    /// Moves all from `place` on, and the outgoing edges, to a new block that follows. No edge joins the two.
    pub fn split_block(&mut self, place: Place) -> Block {
        let tail = self.add_block_after(place.block);
        let moved: Vec<Inst> = successors(place.before, |&inst| self.next(inst)).collect();
        moved.into_iter().for_each(|inst| self.move_to(inst, self.end_of(tail)));
        self.take_edges(place.block).into_iter().for_each(|edge| self.add_edge(tail, edge));
        tail
    }

    pub fn successors(&self, block: Block) -> impl ExactSizeIterator<Item = Block> + DoubleEndedIterator + Clone {
        self.blocks[block].successors.iter().map(|edge| edge.to)
    }

    pub fn predecessors(&self, block: Block) -> &[Block] {
        &self.blocks[block].predecessors
    }

    pub fn has_edge(&self, from: Block, to: Block) -> bool {
        let preds = self.predecessors(to);
        if preds.len() < self.successors(from).len() {
            preds.contains(&from)
        } else {
            self.successors(from).any(|succ| succ == to)
        }
    }

    pub fn edge_probability(&self, from: Block, to: Block) -> Probability {
        self.blocks[from].successors.iter().find(|edge| edge.to == to).map(|edge| edge.probability).unwrap_or_default()
    }

    pub fn add_edge(&mut self, from: Block, edge: Edge) {
        self.blocks[from].successors.push(edge);
        self.blocks[edge.to].predecessors.push(from);
    }

    /// Removes and returns the outgoing edges of `from`.
    pub fn take_edges(&mut self, from: Block) -> Vec<Edge> {
        let edges = std::mem::take(&mut self.blocks[from].successors).into_vec();
        edges.iter().for_each(|edge| self.blocks[edge.to].predecessors.retain(|pred| *pred != from));
        edges
    }

    /// Points the edge `from → old` at `new`. Branch instructions are the caller's concern.
    pub fn redirect_edge(&mut self, from: Block, old: Block, new: Block) {
        self.blocks[from].successors.iter_mut().filter(|edge| edge.to == old).for_each(|edge| edge.to = new);
        self.blocks[old].predecessors.retain(|pred| *pred != from);
        self.blocks[new].predecessors.push(from);
    }

    // Instructions

    /// One more than the highest instruction index, removed instructions included.
    pub fn inst_count(&self) -> usize {
        self.instrs.len()
    }

    pub fn reserve_insts(&mut self, count: usize) {
        self.instrs.reserve(count);
        self.links.reserve(count);
    }

    pub fn insts(&self, block: Block) -> impl Iterator<Item = Inst> {
        successors(self.first(block), |&inst| self.next(inst))
    }

    pub fn insts_reversed(&self, block: Block) -> impl Iterator<Item = Inst> {
        successors(self.last(block), |&inst| self.previous(inst))
    }

    /// The instructions of `block` as a list, for loops that edit it.
    pub fn inst_list(&self, block: Block) -> Vec<Inst> {
        self.insts(block).collect()
    }

    pub fn all_insts(&self) -> impl Iterator<Item = Inst> {
        self.blocks().flat_map(|block| self.insts(block))
    }

    pub fn all_inst_list(&self) -> Vec<Inst> {
        let mut list = Vec::with_capacity(self.inst_count());
        self.all_insts().for_each(|inst| list.push(inst));
        list
    }

    /// The rest of the block after `inst`.
    pub fn following(&self, inst: Inst) -> impl Iterator<Item = Inst> {
        successors(self.next(inst), |&inst| self.next(inst))
    }

    /// The instructions of the block before `place`, nearest first.
    pub fn preceding(&self, place: Place) -> impl Iterator<Item = Inst> {
        let nearest = place.before.map_or(self.last(place.block), |inst| self.previous(inst));
        successors(nearest, |&inst| self.previous(inst))
    }

    pub fn first(&self, block: Block) -> Option<Inst> {
        self.blocks[block].first.expand()
    }

    pub fn last(&self, block: Block) -> Option<Inst> {
        self.blocks[block].last.expand()
    }

    pub fn next(&self, inst: Inst) -> Option<Inst> {
        self.links[inst].next.expand()
    }

    pub fn previous(&self, inst: Inst) -> Option<Inst> {
        self.links[inst].previous.expand()
    }

    pub fn block_of(&self, inst: Inst) -> Block {
        self.links[inst].block.expect("the instruction is in a block")
    }

    pub fn is_removed(&self, inst: Inst) -> bool {
        self.links[inst].block.is_none()
    }

    pub fn phis(&self, block: Block) -> impl Iterator<Item = Inst> {
        self.insts(block).take_while(|&inst| self[inst].is_phi())
    }

    pub fn before(&self, inst: Inst) -> Place {
        Place { block: self.block_of(inst), before: Some(inst) }
    }

    pub fn after(&self, inst: Inst) -> Place {
        Place { block: self.block_of(inst), before: self.next(inst) }
    }

    pub fn start_of(&self, block: Block) -> Place {
        Place { block, before: self.first(block) }
    }

    pub fn end_of(&self, block: Block) -> Place {
        Place { block, before: None }
    }

    pub fn before_terminators(&self, block: Block) -> Place {
        let tail = self.insts_reversed(block).filter(|&inst| !self[inst].is_debug());
        Place { block, before: tail.take_while(|&inst| self.is(inst, Property::Terminator)).last() }
    }

    pub fn terminators(&self, block: Block) -> impl Iterator<Item = Inst> {
        successors(self.before_terminators(block).before, |&inst| self.next(inst))
            .filter(|&inst| !self[inst].is_debug())
    }

    pub fn insert(&mut self, place: Place, instr: Instr) -> Inst {
        let inst = self.instrs.push(instr);
        self.links.push(Links::default());
        self.link(inst, place);
        inst
    }

    pub fn insert_all(&mut self, place: Place, instrs: impl IntoIterator<Item = Instr>) {
        for instr in instrs {
            self.insert(place, instr);
        }
    }

    /// Takes `inst` out of its block. Its data stays readable.
    pub fn remove(&mut self, inst: Inst) {
        let block = self.block_of(inst);
        let Links { previous, next, .. } = std::mem::take(&mut self.links[inst]);
        *previous.expand().map_or(&mut self.blocks[block].first, |previous| &mut self.links[previous].next) = next;
        *next.expand().map_or(&mut self.blocks[block].last, |next| &mut self.links[next].previous) = previous;
    }

    /// Puts `instr` where `old` is. It takes over the old one's location and call-site records, and
    /// debug references to the old one's first result, if it defines the same register.
    pub fn replace(&mut self, old: Inst, mut instr: Instr) -> Inst {
        let first_def =
            |instr: &Instr| instr.operands.first()?.reg().filter(|operand| operand.is_def()).map(|def| def.reg);
        instr.debug_number = self[old]
            .debug_number
            .filter(|_| first_def(&instr).is_some() && first_def(&instr) == first_def(&self[old]));
        let new = self.insert(self.before(old), instr.located_as(&self[old]));
        self.remove(old);
        if self.is(old, Property::Call) {
            self.call_sites
                .iter_mut()
                .chain(&mut self.called_globals)
                .filter(|(call, _)| *call == old)
                .for_each(|(call, _)| *call = new);
        }
        new
    }

    pub fn move_to(&mut self, inst: Inst, place: Place) {
        if place.before != Some(inst) {
            self.remove(inst);
            self.link(inst, place);
        }
    }

    fn link(&mut self, inst: Inst, Place { block, before }: Place) {
        let back_link = before.map_or(&mut self.blocks[block].last, |next| &mut self.links[next].previous);
        let previous = std::mem::replace(back_link, inst.into());
        *previous.expand().map_or(&mut self.blocks[block].first, |previous| &mut self.links[previous].next) =
            inst.into();
        self.links[inst] = Links { block: block.into(), previous, next: before.into() };
    }
}

impl Index<Text> for Function {
    type Output = str;
    fn index(&self, text: Text) -> &str {
        &self.text[text.start as usize..(text.start + text.len) as usize]
    }
}

macro_rules! index_by {
    ($($id:ty => $data:ty, $($field:ident).+;)*) => {$(
        impl Index<$id> for Function {
            type Output = $data;
            fn index(&self, id: $id) -> &$data {
                &self.$($field).+[id]
            }
        }

        impl IndexMut<$id> for Function {
            fn index_mut(&mut self, id: $id) -> &mut $data {
                &mut self.$($field).+[id]
            }
        }
    )*};
}

index_by! {
    Inst => Instr, instrs;
    Block => BlockData, blocks;
    Slot => FrameObject, frame.objects;
}
