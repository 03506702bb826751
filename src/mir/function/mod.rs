//! A machine function: its header, its virtual registers, and the tables of its blocks and instructions.

mod blocks;
mod flags;
mod insts;
mod pool;
mod slots;

pub use flags::FunctionFlags;
pub use insts::Place;

use super::text::{Text, TextPool};
use super::{Attributes, Block, BlockData, Frame, FrameObject, Inst, Mask, Record, Reg, Slot, VReg, Value};
use crate::machine::{Class, Machine, PReg, RegMask, UnitSet};
use cranelift_entity::PrimaryMap;
use cranelift_entity::packed_option::PackedOption;
use pool::InstrPool;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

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
    flow_edits: u64,
    instrs: InstrPool,
    text: TextPool,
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
            flow_edits: 0,
            instrs: InstrPool::default(),
            text: TextPool::default(),
        }
    }

    pub fn keep(&mut self, text: &str) -> Text {
        self.keep_with(|pool| pool.push_str(text))
    }

    /// Keeps whatever `write` appends.
    pub fn keep_with(&mut self, write: impl FnOnce(&mut String)) -> Text {
        self.text.keep_with(write)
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

    /// Drops the virtual registers, once no instruction names one.
    pub fn forget_vregs(&mut self) {
        self.vregs.clear();
        for (_, receiver) in self.live_ins.iter_mut() {
            *receiver = None;
        }
    }

    pub fn set_class(&mut self, reg: VReg, class: Class) {
        self.vregs[reg].constraint = RegConstraint::Class(class);
    }
}

impl Index<Text> for Function {
    type Output = str;
    fn index(&self, text: Text) -> &str {
        &self.text[text]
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
    Block => BlockData, blocks;
    Slot => FrameObject, frame.objects;
}
