//! Where values lie. A *variable* is storage that overlaps no other: a hardware register, one element of a virtual
//! register, or a spill slot. An operand is a list of byte ranges of variables.

use crate::machine::{Class, Machine, PReg, SubReg, Unit};
use crate::mir::{Function, RegOperand, VReg};
use crate::semantics::{Meaning, Semantics};
use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

pub type Variable = u32;

/// All memory but the spill slots, as one value.
pub const MEMORY: Variable = Meaning::TEMPORARIES as Variable;
/// Reads as zero, and ignores writes.
pub const ZERO: Variable = MEMORY + 1;
/// Reads as undefined.
pub const UNDEFINED: Variable = MEMORY + 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Home {
    /// It holds nothing from one instruction to the next.
    Temporary,
    Memory,
    /// By the widest name that the code has for it.
    Physical(PReg),
    Virtual,
    Slot,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Chunk {
    pub variable: Variable,
    pub start: u16,
    pub len: u16,
}

impl Chunk {
    pub fn low(variable: Variable, len: u16) -> Self {
        Chunk { variable, start: 0, len }
    }

    pub fn end(self) -> u16 {
        self.start.saturating_add(self.len)
    }
}

/// The bytes of an operand, in order, each chunk with a register of its kind.
pub type Location = SmallVec<[(Chunk, PReg); 2]>;

pub fn width(location: &Location) -> u16 {
    location.iter().fold(0, |sum: u16, (chunk, _)| sum.saturating_add(chunk.len))
}

/// `len` bytes of `location`, from `start`.
pub fn slice(location: &Location, mut start: u16, mut len: u16) -> Location {
    let mut part = Location::new();
    for &(chunk, register) in location {
        let taken = chunk.len.saturating_sub(start).min(len);
        if taken > 0 {
            part.push((Chunk { start: chunk.start + start, len: taken, ..chunk }, register));
        }
        start = start.saturating_sub(chunk.len);
        len -= taken;
    }
    part
}

/// The variables of both versions. They share the physical ones.
pub struct Storage<'a> {
    machine: Machine,
    semantics: &'a dyn Semantics,
    pub homes: Vec<Home>,
    /// How many bytes of each the code names.
    pub widths: Vec<u16>,
    /// In ascending order.
    pub physical: Vec<Variable>,
    by_unit: FxHashMap<Unit, Variable>,
    by_register: FxHashMap<PReg, Location>,
    /// Variables count from the virtual register's first.
    by_class: FxHashMap<(Class, SubReg), Location>,
    first_of_virtual: SecondaryMap<VReg, Variable>,
}

impl<'a> Storage<'a> {
    pub fn new(machine: Machine, semantics: &'a dyn Semantics) -> Self {
        let mut homes = vec![Home::Temporary; UNDEFINED as usize + 1];
        homes[MEMORY as usize] = Home::Memory;
        Storage {
            machine,
            semantics,
            widths: vec![1; homes.len()],
            homes,
            physical: Vec::new(),
            by_unit: FxHashMap::default(),
            by_register: FxHashMap::default(),
            by_class: FxHashMap::default(),
            first_of_virtual: SecondaryMap::new(),
        }
    }

    pub fn home(&self, variable: Variable) -> Home {
        self.homes[variable as usize]
    }

    pub fn add(&mut self, home: Home, width: u16) -> Variable {
        self.homes.push(home);
        self.widths.push(width);
        self.homes.len() as Variable - 1
    }

    pub fn widen(&mut self, chunk: Chunk) {
        let width = &mut self.widths[chunk.variable as usize];
        *width = chunk.end().max(*width);
    }

    /// From here on, virtual registers are those of the other version.
    pub fn forget_virtual(&mut self) {
        self.first_of_virtual.clear();
    }

    pub fn of(&mut self, function: &Function, operand: RegOperand) -> Location {
        match (operand.reg.virt(), operand.reg.phys()) {
            (Some(reg), _) => self.of_virtual(reg, function.class(reg), operand.sub),
            (_, Some(reg)) => self.of_physical(reg),
            _ => Location::new(),
        }
    }

    pub fn of_physical(&mut self, reg: PReg) -> Location {
        if let Some(known) = self.by_register.get(&reg) {
            return known.clone();
        }
        let elements = self.semantics.elements(reg);
        let location: Location = elements.into_iter().map(|element| (self.chunk_of(element), element)).collect();
        self.by_register.insert(reg, location.clone());
        location
    }

    /// The variable of a register that is no tuple.
    pub fn variable_of(&mut self, reg: PReg) -> Variable {
        self.of_physical(reg)[0].0.variable
    }

    /// The same for a register that has been looked up before.
    pub fn known_variable_of(&self, reg: PReg) -> Variable {
        self.by_register[&reg][0].0.variable
    }

    fn unit_of(&self, reg: PReg) -> Option<Unit> {
        self.machine.units(self.semantics.element(reg).holder).first().copied()
    }

    fn chunk_of(&mut self, reg: PReg) -> Chunk {
        let element = self.semantics.element(reg);
        let Some(unit) = self.unit_of(reg) else { return Chunk::low(UNDEFINED, element.bytes) };
        if self.semantics.is_zero(reg) {
            return Chunk::low(ZERO, element.bytes);
        }
        if !self.by_unit.contains_key(&unit) {
            let variable = self.add(Home::Physical(reg), 0);
            self.by_unit.insert(unit, variable);
            self.physical.push(variable);
        }
        let chunk = Chunk { variable: self.by_unit[&unit], start: element.start, len: element.bytes };
        if chunk.end() > self.widths[chunk.variable as usize] {
            self.homes[chunk.variable as usize] = Home::Physical(reg);
            self.widen(chunk);
        }
        chunk
    }

    fn of_virtual(&mut self, reg: VReg, class: Class, sub: SubReg) -> Location {
        if self.first_of_virtual[reg] == 0 {
            self.first_of_virtual[reg] = self.homes.len() as Variable;
            for (chunk, _) in self.layout(class, SubReg::WHOLE) {
                self.add(Home::Virtual, chunk.len);
            }
        }
        let mut location = self.layout(class, sub);
        for (chunk, _) in &mut location {
            chunk.variable += self.first_of_virtual[reg];
        }
        location
    }

    fn layout(&mut self, class: Class, sub: SubReg) -> Location {
        if let Some(known) = self.by_class.get(&(class, sub)) {
            return known.clone();
        }
        let layout = self.layout_like_member(class, sub);
        self.by_class.insert((class, sub), layout.clone());
        layout
    }

    /// A virtual register is laid out as a member of its class is.
    fn layout_like_member(&self, class: Class, sub: SubReg) -> Location {
        let Some(&member) = self.machine.members(class).first() else {
            return smallvec![(Chunk::low(0, 8), PReg::NONE)];
        };
        let whole = self.semantics.elements(member);
        let part = self.machine.sub_register(member, sub).unwrap_or(member);
        let mut layout = Location::new();
        for reg in self.semantics.elements(part) {
            let Some(position) = whole.iter().position(|&other| self.unit_of(other) == self.unit_of(reg)) else {
                continue;
            };
            let element = self.semantics.element(reg);
            let start = element.start.saturating_sub(self.semantics.element(whole[position]).start);
            layout.push((Chunk { variable: position as Variable, start, len: element.bytes }, reg));
        }
        match self.semantics.value_bytes(class) {
            Some(bytes) if whole.len() == 1 => slice(&layout, 0, bytes),
            _ => layout,
        }
    }

    /// For each physical variable of which `kept` has some register, how many of its low bytes that is.
    pub fn covered_by(&self, kept: impl Iterator<Item = PReg>) -> FxHashMap<Variable, u16> {
        let mut covered = FxHashMap::default();
        for reg in kept.filter(|&reg| !self.machine.is_artificial(reg)) {
            // No mask keeps a tuple without its elements.
            if self.machine.units(reg).len() > 8 {
                continue;
            }
            if let Some(variable) = self.unit_of(reg).and_then(|unit| self.by_unit.get(&unit))
                && self.semantics.elements(reg).len() == 1
            {
                let element = self.semantics.element(reg);
                let bytes = covered.entry(*variable).or_insert(0);
                *bytes = (element.start + element.bytes).max(*bytes);
            }
        }
        covered
    }
}
