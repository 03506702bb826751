//! Where values lie: registers, virtual registers and stack slots as ranges of bytes.

use crate::machine::{Class, Machine, PReg, SubReg};
use crate::mir::{Function, Mask, RegOperand, Slot, VReg};
use crate::target::Backend;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

/// A piece of storage that overlaps no other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Root {
    /// By its first unit.
    Physical(u16),
    Virtual(VReg),
    Slot(Slot),
    /// The result of the step at this position, where one instruction takes several steps.
    Temporary(u32),
    /// All memory but the spill slots, as one value.
    Memory,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Chunk {
    pub root: Root,
    pub start: u16,
    pub len: u16,
}

impl Chunk {
    pub const MEMORY: Chunk = Chunk { root: Root::Memory, start: 0, len: 1 };

    pub fn end(self) -> u16 {
        self.start + self.len
    }
}

/// The bytes of an operand, in order.
pub type Location = SmallVec<[Chunk; 1]>;

pub fn width(location: &[Chunk]) -> u16 {
    location.iter().map(|chunk| chunk.len).sum()
}

/// `len` bytes of `location`, from `start`.
pub fn slice(location: &[Chunk], mut start: u16, mut len: u16) -> Location {
    let mut part = Location::new();
    for chunk in location {
        let taken = chunk.len.saturating_sub(start).min(len);
        part.extend((taken > 0).then(|| Chunk { start: chunk.start + start, len: taken, ..*chunk }));
        start = start.saturating_sub(chunk.len);
        len -= taken;
    }
    part
}

/// In bytes.
const WIDEST_REGISTER: u16 = 64;

/// Ranges of a virtual register, as (start, length).
type Ranges = SmallVec<[(u16, u16); 1]>;

pub struct Storage<'a> {
    machine: Machine,
    backend: &'a dyn Backend,
    physical: FxHashMap<PReg, Location>,
    parts: FxHashMap<(Class, SubReg), Ranges>,
}

impl<'a> Storage<'a> {
    pub fn new(backend: &'a dyn Backend) -> Self {
        Storage { machine: backend.machine(), backend, physical: FxHashMap::default(), parts: FxHashMap::default() }
    }

    pub fn physical(&mut self, reg: PReg) -> Location {
        let machine = self.machine;
        let backend = self.backend;
        let chunk = |element: PReg| {
            let (holder, start) = backend.storage(element);
            Some(Chunk {
                root: Root::Physical(machine.units(holder).first()?.0),
                start,
                len: machine.reg_bytes(element),
            })
        };
        self.physical
            .entry(reg)
            .or_insert_with(|| backend.elements(reg).into_iter().filter_map(chunk).collect())
            .clone()
    }

    /// A virtual register is laid out as a member of its class would be stored.
    fn layout(&mut self, class: Class, sub: SubReg) -> SmallVec<[(u16, u16); 1]> {
        let size = self.class_bytes(class);
        let Some(&member) = self.machine.members(class).first() else { return smallvec![(0, size)] };
        let whole = slice(&self.physical(member), 0, size);
        let part = self
            .machine
            .sub_register(member, sub)
            .filter(|_| !sub.is_whole())
            .map_or(whole.clone(), |part| self.physical(part));
        let place = |chunk: &Chunk| {
            let holder = whole.iter().position(|other| other.root == chunk.root)?;
            Some((width(&whole[..holder]) + chunk.start.saturating_sub(whole[holder].start), chunk.len))
        };
        part.iter().filter_map(place).collect()
    }

    pub fn class_bytes(&self, class: Class) -> u16 {
        self.machine.class_bits(class).div_ceil(8) as u16
    }

    pub fn of(&mut self, function: &Function, operand: RegOperand) -> Location {
        let Some(reg) = operand.reg.virt() else {
            return operand.reg.phys().map_or_else(Location::new, |reg| self.physical(reg));
        };
        let key = (function.class(reg), operand.sub);
        if !self.parts.contains_key(&key) {
            let layout = self.layout(key.0, key.1);
            self.parts.insert(key, layout);
        }
        self.parts[&key].iter().map(|&(start, len)| Chunk { root: Root::Virtual(reg), start, len }).collect()
    }

    /// What else a write of `def` may clear: with four bytes or more, all above them in the same hardware register.
    pub fn cleared_by(&mut self, function: &Function, def: RegOperand) -> Option<Chunk> {
        let reg = def.reg.virt();
        if reg.is_some() && def.sub.is_whole() {
            return None;
        }
        let last = self.of(function, def).pop().filter(|chunk| chunk.len >= 4)?;
        let end = match reg {
            Some(reg) => self.element_end(function.class(reg), last.start)?,
            None => WIDEST_REGISTER,
        };
        Some(Chunk { start: last.end(), len: end.checked_sub(last.end())?, ..last }).filter(|above| above.len > 0)
    }

    /// The end of the hardware register that holds byte `offset` of a value of `class`.
    fn element_end(&mut self, class: Class, offset: u16) -> Option<u16> {
        let elements = slice(&self.physical(*self.machine.members(class).first()?), 0, self.class_bytes(class));
        (1..=elements.len()).map(|count| width(&elements[..count])).find(|&end| end > offset)
    }

    /// How many low bytes of each physical root survive a call with `mask`.
    pub fn preserved(&mut self, function: &Function, mask: Mask) -> FxHashMap<Root, u16> {
        let mut kept = FxHashMap::<Root, u16>::default();
        let machine = self.machine;
        for reg in function.mask(mask).preserved().filter(|&reg| !machine.is_artificial(reg)) {
            if let [chunk] = self.physical(reg)[..] {
                kept.entry(chunk.root).and_modify(|bytes| *bytes = chunk.end().max(*bytes)).or_insert(chunk.end());
            }
        }
        kept
    }
}
