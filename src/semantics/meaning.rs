//! What one instruction does, as a short list of simple acts. Whatever its form, an address is a sum, and a folded load
//! is an act of its own, so that two forms of the same work look alike.

use crate::machine::{Opcode, PReg};
use crate::mir::{InstrRef, Operand, RegOperand};
use smallvec::SmallVec;

/// Something that an act reads or writes. Its width is in bytes; [`Cell::WHOLE`] means all that it has.
#[derive(Clone, Copy, PartialEq)]
pub enum Cell {
    /// A frame index stands for its object's address.
    Operand(Operand, u16),
    /// Lives only within the instruction.
    Temporary(u8, u16),
}

impl Cell {
    pub const WHOLE: u16 = u16::MAX;

    /// The low `bytes` bytes.
    pub fn low(self, bytes: u16) -> Cell {
        match self {
            Cell::Operand(operand, own) => Cell::Operand(operand, own.min(bytes)),
            Cell::Temporary(number, own) => Cell::Temporary(number, own.min(bytes)),
        }
    }

    pub fn bytes(self) -> u16 {
        let (Cell::Operand(_, bytes) | Cell::Temporary(_, bytes)) = self;
        bytes
    }

    pub fn operand(self) -> Option<Operand> {
        if let Cell::Operand(operand, _) = self { Some(operand) } else { None }
    }

    pub fn imm(self) -> Option<i64> {
        self.operand()?.imm()
    }

    pub fn phys(self) -> Option<PReg> {
        self.operand()?.phys()
    }
}

impl From<Operand> for Cell {
    fn from(operand: Operand) -> Cell {
        Cell::Operand(operand, Cell::WHOLE)
    }
}

impl From<PReg> for Cell {
    fn from(reg: PReg) -> Cell {
        Operand::from(reg).into()
    }
}

impl From<RegOperand> for Cell {
    fn from(operand: RegOperand) -> Cell {
        Operand::from(operand).into()
    }
}

impl From<i64> for Cell {
    fn from(number: i64) -> Cell {
        Operand::Imm(number).into()
    }
}

/// Cells times factors, and a constant, `bytes` wide.
#[derive(Clone)]
pub struct Sum {
    pub terms: SmallVec<[(Cell, i64); 2]>,
    pub constant: i64,
    pub bytes: u16,
}

impl Sum {
    pub fn new(bytes: u16) -> Self {
        Sum { terms: SmallVec::new(), constant: 0, bytes }
    }

    pub fn plus(self, cell: impl Into<Cell>) -> Self {
        self.plus_times(cell, 1)
    }

    pub fn plus_times(mut self, cell: impl Into<Cell>, factor: i64) -> Self {
        let cell = cell.into();
        match cell.imm() {
            Some(number) => self.constant = self.constant.wrapping_add(number.wrapping_mul(factor)),
            None => self.terms.push((cell, factor)),
        }
        self
    }
}

#[derive(Clone, Copy)]
pub struct Access {
    pub address: Cell,
    pub bytes: u16,
    /// What the hardware demands of the address.
    pub alignment: u16,
    /// A push, a pop or the like. It is not volatile, although it may have no memory operand to say so.
    pub is_on_stack: bool,
    /// It moves a scalable register, for which `bytes` only stands in.
    pub is_scalable: bool,
}

impl Access {
    pub fn new(address: Cell, bytes: u16) -> Self {
        Access { address, bytes, alignment: 1, is_on_stack: false, is_scalable: false }
    }
}

/// Work that the checker knows only by its opcode: equal arguments give equal results.
#[derive(Clone)]
pub struct Computation {
    /// Its descriptor says what effects the work has.
    pub opcode: Opcode,
    pub results: SmallVec<[Cell; 1]>,
    pub arguments: SmallVec<[Cell; 4]>,
    /// The address of the memory that it touches, where that is one plain address.
    pub address: Option<Cell>,
    /// The instruction's implicit operands belong to it.
    pub takes_implicit: bool,
    /// Loads may pass it, although it has side effects.
    pub spares_memory: bool,
}

impl Computation {
    /// The instruction as it stands.
    pub fn of(instr: InstrRef) -> Self {
        let mut computation = Computation { takes_implicit: true, ..Computation::bare(instr.opcode, &[], &[]) };
        for &operand in instr.operands.iter().filter(|operand| !operand.is_implicit()) {
            if operand.reg().is_some_and(RegOperand::is_def) {
                computation.results.push(operand.into());
            } else {
                computation.arguments.push(operand.into());
            }
        }
        computation
    }

    /// The same with two arguments exchanged.
    pub fn exchanged(&self, first: usize, second: usize) -> Self {
        let mut exchanged = self.clone();
        exchanged.arguments.swap(first, second);
        exchanged
    }

    /// Work that reads and writes nothing but these cells.
    pub fn bare(opcode: Opcode, results: &[Cell], arguments: &[Cell]) -> Self {
        Computation {
            opcode,
            results: results.into(),
            arguments: arguments.into(),
            address: None,
            takes_implicit: false,
            spares_memory: false,
        }
    }
}

pub enum Act {
    /// From the second cell to the first, as the hardware moves it.
    Move(Cell, Cell),
    /// Moves the value with its lowest `bytes` bytes put on top.
    Rotate {
        to: Cell,
        from: Cell,
        bytes: u16,
    },
    Sum(Cell, Sum),
    Extend {
        to: Cell,
        from: Cell,
        bytes: u16,
        is_signed: bool,
    },
    /// A number that the linker fixes. Equal names mean equal numbers.
    Symbol(Cell, String),
    /// SP as the caller left it.
    CallersStack(Cell),
    /// Clears this many low bits.
    AlignDown(Cell, Cell, u8),
    ShiftRight(Cell, Cell, u8),
    Clobber(Cell),
    Load(Cell, Access),
    Store(Cell, Access),
    Compute(Computation),
    /// Goes to the instruction's block if the condition holds or, with `is_negated`, if it fails.
    Branch {
        condition: Computation,
        is_negated: bool,
    },
    /// One end of a call sequence. Pushes, or the callee, move SP by `moved_by_others` of the `bytes`.
    CallFrame {
        opens: bool,
        bytes: u32,
        moved_by_others: u32,
    },
    /// Signs the return address under a key, or authenticates it.
    Signature {
        is_signing: bool,
        key: u8,
    },
}

#[derive(Default)]
pub struct Meaning {
    pub acts: Vec<Act>,
    temporaries: u8,
}

impl Meaning {
    /// No instruction needs more.
    pub const TEMPORARIES: u8 = 64;

    pub fn clear(&mut self) {
        self.acts.clear();
        self.temporaries = 0;
    }

    pub fn push(&mut self, act: Act) {
        self.acts.push(act);
    }

    pub fn temporary(&mut self, bytes: u16) -> Cell {
        self.temporaries = (self.temporaries + 1) % Self::TEMPORARIES;
        Cell::Temporary(self.temporaries, bytes)
    }

    pub fn compute(&mut self, computation: Computation) {
        self.push(Act::Compute(computation));
    }

    pub fn sum(&mut self, sum: Sum) -> Cell {
        let cell = self.temporary(sum.bytes);
        self.push(Act::Sum(cell, sum));
        cell
    }

    pub fn symbol(&mut self, name: String, bytes: u16) -> Cell {
        let cell = self.temporary(bytes);
        self.push(Act::Symbol(cell, name));
        cell
    }

    pub fn extended(&mut self, from: Cell, bytes: u16, is_signed: bool) -> Cell {
        let to = self.temporary(bytes);
        self.push(Act::Extend { to, from, bytes, is_signed });
        to
    }

    pub fn load(&mut self, access: Access) -> Cell {
        let cell = self.temporary(access.bytes);
        self.push(Act::Load(cell, access));
        cell
    }

    /// Loads `cell` if it is a definition, and stores it otherwise.
    pub fn transfer(&mut self, cell: Cell, access: Access) {
        let is_load = cell.operand().is_some_and(|operand| operand.reg().is_some_and(RegOperand::is_def));
        self.push(if is_load { Act::Load(cell, access) } else { Act::Store(cell, access) });
    }

    /// Adds `amount` to a register of `bytes` bytes.
    pub fn add(&mut self, reg: PReg, amount: i64, bytes: u16) {
        self.push(Act::Sum(reg.into(), Sum::new(bytes).plus(reg).plus(amount)));
    }

    /// An access of `bytes` bytes at `offset` from SP.
    pub fn on_stack(&mut self, stack_pointer: PReg, offset: i64, bytes: u16) -> Access {
        let address = self.sum(Sum::new(bytes).plus(stack_pointer).plus(offset));
        Access { is_on_stack: true, ..Access::new(address, bytes) }
    }

    /// Reads one of a pair of call-frame markers. `moved_at` is the operand that counts what others move SP by.
    pub fn call_frame(&mut self, instr: InstrRef, opens: bool, moved_at: Option<usize>) {
        let amount = |index: usize| instr.imm_at(index).unwrap_or(0) as u32;
        self.push(Act::CallFrame { opens, bytes: amount(0), moved_by_others: moved_at.map_or(0, amount) });
    }
}
