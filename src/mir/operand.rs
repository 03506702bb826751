//! Operands: registers with their flags, and everything else that an instruction can name.

use super::{Block, Cfi, Slot, Text, VReg};
use crate::machine::{PReg, SubReg};
use bitflags::bitflags;

/// A virtual register, a physical one, or `$noreg`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Reg(u32);

const VIRTUAL: u32 = 1 << 31;

impl Reg {
    pub const NONE: Reg = Reg(0);

    pub fn virt(self) -> Option<VReg> {
        (self.0 & VIRTUAL != 0).then(|| VReg::from_u32(self.0 & !VIRTUAL))
    }

    pub fn phys(self) -> Option<PReg> {
        (self.0 != 0 && self.0 & VIRTUAL == 0).then_some(PReg(self.0 as u16))
    }

    pub fn is_virtual(self) -> bool {
        self.0 & VIRTUAL != 0
    }
}

impl From<VReg> for Reg {
    fn from(reg: VReg) -> Reg {
        Reg(reg.as_u32() | VIRTUAL)
    }
}

impl From<PReg> for Reg {
    fn from(reg: PReg) -> Reg {
        Reg(reg.0.into())
    }
}

impl PartialEq<VReg> for Reg {
    fn eq(&self, other: &VReg) -> bool {
        *self == Reg::from(*other)
    }
}

impl PartialEq<PReg> for Reg {
    fn eq(&self, other: &PReg) -> bool {
        *self == Reg::from(*other)
    }
}

bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct RegFlags: u16 {
        const DEF = 1;
        const IMPLICIT = 1 << 1;
        const DEAD = 1 << 2;
        const KILL = 1 << 3;
        /// On a use: any value will do. On a partial definition: the other lanes are not kept.
        const UNDEF = 1 << 4;
        /// Reads a value defined earlier in the same bundle.
        const INTERNAL = 1 << 5;
        const EARLY_CLOBBER = 1 << 6;
        const RENAMABLE = 1 << 7;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RegOperand {
    pub reg: Reg,
    pub sub: SubReg,
    pub flags: RegFlags,
    /// The other operand of a tied pair; set on both.
    pub tie: Option<u16>,
}

impl RegOperand {
    pub fn read(reg: impl Into<Reg>) -> Self {
        RegOperand { reg: reg.into(), sub: SubReg::WHOLE, flags: RegFlags::empty(), tie: None }
    }

    pub fn write(reg: impl Into<Reg>) -> Self {
        Self::read(reg).with(RegFlags::DEF)
    }

    pub fn with(self, flags: RegFlags) -> Self {
        RegOperand { flags: self.flags | flags, ..self }
    }

    pub fn part(self, sub: SubReg) -> Self {
        RegOperand { sub, ..self }
    }

    /// The same register and part as a plain source operand, undefined if this one is.
    pub fn as_source(self) -> Self {
        let undefined = if self.is_use() { self.flags & RegFlags::UNDEF } else { RegFlags::empty() };
        Self::read(self.reg).part(self.sub).with(undefined)
    }

    pub fn is_def(&self) -> bool {
        self.flags.contains(RegFlags::DEF)
    }

    pub fn is_use(&self) -> bool {
        !self.is_def()
    }

    pub fn is_implicit(&self) -> bool {
        self.flags.contains(RegFlags::IMPLICIT)
    }

    pub fn is_dead(&self) -> bool {
        self.flags.contains(RegFlags::DEAD)
    }

    pub fn is_undef(&self) -> bool {
        self.flags.contains(RegFlags::UNDEF)
    }

    pub fn is_early_clobber(&self) -> bool {
        self.flags.contains(RegFlags::EARLY_CLOBBER)
    }

    /// Whether the old value matters: a use, or a partial definition that keeps the other lanes.
    pub fn reads(&self) -> bool {
        !self.flags.intersects(RegFlags::UNDEF | RegFlags::INTERNAL) && (self.is_use() || !self.sub.is_whole())
    }
}

/// A call's register mask: one of the target's, or one that the function spells out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mask {
    Named(u16),
    Custom(u32),
}

/// What a [`Operand::Symbol`] stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SymbolKind {
    Global,
    External,
    ConstantPool,
    JumpTable,
    Label,
    Metadata,
    /// Any other operand that is fixed before the program runs.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    Reg(RegOperand),
    Imm(i64),
    Block(Block),
    /// A block's address under target flags.
    FlaggedBlock(Block, Text),
    Frame(Slot),
    Mask(Mask),
    Cfi(Cfi),
    /// An operand that passes carry along unread, in its canonical spelling.
    Symbol(SymbolKind, Text),
}

impl Operand {
    pub fn reg(&self) -> Option<&RegOperand> {
        if let Operand::Reg(reg) = self { Some(reg) } else { None }
    }

    pub fn reg_mut(&mut self) -> Option<&mut RegOperand> {
        if let Operand::Reg(reg) = self { Some(reg) } else { None }
    }

    pub fn virt(&self) -> Option<VReg> {
        self.reg()?.reg.virt()
    }

    pub fn phys(&self) -> Option<PReg> {
        self.reg()?.reg.phys()
    }

    pub fn imm(&self) -> Option<i64> {
        if let Operand::Imm(value) = *self { Some(value) } else { None }
    }

    pub fn block(&self) -> Option<Block> {
        if let Operand::Block(block) = *self { Some(block) } else { None }
    }

    pub fn slot(&self) -> Option<Slot> {
        if let Operand::Frame(slot) = *self { Some(slot) } else { None }
    }

    pub fn is_implicit(&self) -> bool {
        self.reg().is_some_and(RegOperand::is_implicit)
    }
}

macro_rules! operand_from {
    ($($type:ty => $convert:expr,)*) => {$(
        impl From<$type> for Operand {
            fn from(value: $type) -> Operand {
                $convert(value)
            }
        }
    )*};
}

operand_from! {
    RegOperand => Operand::Reg,
    i64 => Operand::Imm,
    Block => Operand::Block,
    Slot => Operand::Frame,
    Reg => |reg| Operand::Reg(RegOperand::read(reg)),
    PReg => |reg| Operand::Reg(RegOperand::read(reg)),
    VReg => |reg| Operand::Reg(RegOperand::read(reg)),
}
