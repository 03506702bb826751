//! Physical registers, their units, and the sub-register indices and lanes that name their parts.

use super::Machine;
use super::records::{ARTIFICIAL, RegRecord, SubRegRecord};
use bytemuck::{Pod, Zeroable};
use std::ops::{BitAnd, BitOr, BitOrAssign, Not, Range};

/// A physical register. Number 0 is `$noreg`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct PReg(pub u16);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct Unit(pub u16);

/// A sub-register index, such as `sub_32`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct SubReg(pub u16);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lanes(pub u64);

impl PReg {
    pub const NONE: PReg = PReg(0);

    pub fn index(self) -> usize {
        self.0.into()
    }
}

impl Unit {
    pub fn index(self) -> usize {
        self.0.into()
    }
}

impl SubReg {
    pub const WHOLE: SubReg = SubReg(0);

    pub fn is_whole(self) -> bool {
        self == Self::WHOLE
    }
}

impl Lanes {
    pub const NONE: Lanes = Lanes(0);
    pub const ALL: Lanes = Lanes(u64::MAX);

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn meets(self, other: Lanes) -> bool {
        self.0 & other.0 != 0
    }

    pub fn covers(self, other: Lanes) -> bool {
        other.0 & !self.0 == 0
    }
}

impl BitAnd for Lanes {
    type Output = Lanes;
    fn bitand(self, other: Lanes) -> Lanes {
        Lanes(self.0 & other.0)
    }
}

impl BitOr for Lanes {
    type Output = Lanes;
    fn bitor(self, other: Lanes) -> Lanes {
        Lanes(self.0 | other.0)
    }
}

impl BitOrAssign for Lanes {
    fn bitor_assign(&mut self, other: Lanes) {
        self.0 |= other.0;
    }
}

impl Not for Lanes {
    type Output = Lanes;
    fn not(self) -> Lanes {
        Lanes(!self.0)
    }
}

const ALLOCATABLE: u16 = 1;
const CONSTANT: u16 = 2;

impl Machine {
    fn reg(&self, reg: PReg) -> &'static RegRecord {
        &self.facts.regs[reg.index()]
    }

    fn subreg(&self, index: SubReg) -> &'static SubRegRecord {
        &self.facts.subregs[usize::from(index.0)]
    }

    pub fn reg_count(&self) -> usize {
        self.facts.regs.len()
    }

    pub fn regs(&self) -> impl Iterator<Item = PReg> + use<> {
        (1..self.reg_count() as u16).map(PReg)
    }

    pub fn unit_count(&self) -> usize {
        self.facts.unit_count
    }

    pub fn reg_named(&self, name: &str) -> Option<PReg> {
        self.facts.reg_named(name)
    }

    pub fn reg_name(&self, reg: PReg) -> &'static str {
        self.facts.name(self.reg(reg).name)
    }

    /// A register that is in no class counts as a word.
    pub fn reg_bytes(&self, reg: PReg) -> u16 {
        self.list::<u16>(self.mode.class_bits).get(self.reg(reg).class as usize).map_or(4, |bits| bits.div_ceil(8))
    }

    pub fn encoding(&self, reg: PReg) -> u16 {
        self.reg(reg).encoding
    }

    /// Whether some allocatable class holds `reg`. A function may still reserve it.
    pub fn is_allocatable(&self, reg: PReg) -> bool {
        self.reg(reg).flags & ALLOCATABLE != 0
    }

    /// Whether `reg` always reads the same value, as a zero register does.
    pub fn is_constant(&self, reg: PReg) -> bool {
        self.reg(reg).flags & CONSTANT != 0
    }

    /// Whether `reg` only stands for bits that no instruction can name.
    pub fn is_artificial(&self, reg: PReg) -> bool {
        self.reg(reg).flags & ARTIFICIAL != 0
    }

    /// The extra cost of each use of `reg`, such as a longer encoding.
    pub fn cost_per_use(&self, reg: PReg) -> u16 {
        self.list(self.mode.costs)[reg.index()]
    }

    /// Whether an instruction can name `reg` in this mode. It may lack a name for a part of a register that it has.
    pub fn can_encode(&self, reg: PReg) -> bool {
        const WITHOUT_ENCODING: u16 = 255;
        self.cost_per_use(reg) != WITHOUT_ENCODING
    }

    /// The name that call-frame information gives `reg`, if it has a DWARF number.
    pub fn cfi_register(&self, reg: PReg) -> Option<PReg> {
        Some(self.list(self.mode.cfi_registers)[reg.index()]).filter(|&named| named != PReg::NONE)
    }

    #[inline]
    pub fn units(&self, reg: PReg) -> &'static [Unit] {
        self.list(self.reg(reg).units)
    }

    /// The one word of a [`super::UnitSet`] that has all units of `reg`, with their bits. Nearly every register has one.
    #[inline(always)]
    pub(super) fn unit_word(&self, reg: PReg) -> Option<(usize, u64)> {
        let record = self.reg(reg);
        (record.unit_bits != 0).then_some((record.unit_word as usize, record.unit_bits))
    }

    /// The units of `reg` less those of artificial registers. Two registers that can be named share one if they overlap.
    #[inline]
    pub fn real_units(&self, reg: PReg) -> &'static [Unit] {
        self.list(self.reg(reg).real_units)
    }

    /// The lowest.
    #[inline]
    pub fn first_unit(&self, reg: PReg) -> Option<Unit> {
        match self.unit_word(reg) {
            Some((word, bits)) => Some(Unit(word as u16 * 64 + bits.trailing_zeros() as u16)),
            None => self.units(reg).iter().copied().min(),
        }
    }

    /// Each unit of `reg` with the lanes of `reg` that it holds.
    #[inline]
    pub fn unit_lanes(&self, reg: PReg) -> impl Iterator<Item = (Unit, Lanes)> + use<> {
        let lanes = &self.facts.words[self.reg(reg).unit_lanes as usize..];
        self.units(reg).iter().zip(lanes).map(|(&unit, &lanes)| (unit, Lanes(lanes)))
    }

    #[inline]
    pub fn overlap(&self, a: PReg, b: PReg) -> bool {
        match (self.unit_word(a), self.unit_word(b)) {
            (Some((word, bits)), Some((other_word, other_bits))) => word == other_word && bits & other_bits != 0,
            _ => self.units(a).iter().any(|unit| self.units(b).contains(unit)),
        }
    }

    pub fn subreg_indices(&self) -> impl Iterator<Item = SubReg> + use<> {
        (1..self.facts.subregs.len() as u16).map(SubReg)
    }

    pub fn subreg_numbered(&self, number: i64) -> Option<SubReg> {
        (1..self.facts.subregs.len() as i64).contains(&number).then_some(SubReg(number as u16))
    }

    pub fn subreg_named(&self, name: &str) -> Option<SubReg> {
        self.facts.subreg_named(name).filter(|index| !index.is_whole())
    }

    pub fn subreg_name(&self, index: SubReg) -> &'static str {
        self.facts.name(self.subreg(index).name)
    }

    pub fn subreg_lanes(&self, index: SubReg) -> Lanes {
        Lanes(self.subreg(index).lanes)
    }

    /// The bits that `index` selects, where they are one stretch of known size.
    pub fn subreg_bits(&self, index: SubReg) -> Option<Range<u32>> {
        let [offset, size] =
            [self.mode.subreg_offsets, self.mode.subreg_bits].map(|list| self.list::<u16>(list)[usize::from(index.0)]);
        (size != 0 && size != u16::MAX && offset != u16::MAX)
            .then(|| offset.into()..u32::from(offset) + u32::from(size))
    }

    #[inline]
    pub fn sub_register(&self, reg: PReg, index: SubReg) -> Option<PReg> {
        if index.is_whole() { Some(reg) } else { self.proper_part(reg, index) }
    }

    fn proper_part(&self, reg: PReg, index: SubReg) -> Option<PReg> {
        let runs: &[[u16; 4]] = self.list(self.subreg(index).runs);
        let &[first, count, child, step] = runs[..runs.partition_point(|run| run[0] <= reg.0)].last()?;
        (reg.0 - first < count).then(|| PReg(child.wrapping_add((reg.0 - first).wrapping_mul(step))))
    }

    pub fn sub_registers(&self, reg: PReg) -> impl Iterator<Item = (SubReg, PReg)> + use<> {
        let machine = *self;
        self.subreg_indices().filter_map(move |index| Some((index, machine.sub_register(reg, index)?)))
    }

    /// The index at which `part` lies in `whole`.
    pub fn index_within(&self, whole: PReg, part: PReg) -> Option<SubReg> {
        if whole == part {
            return Some(SubReg::WHOLE);
        }
        let first_unit = self.units(part).first()?;
        self.units(whole).contains(first_unit).then_some(())?;
        self.sub_registers(whole).find(|&(_, found)| found == part).map(|(index, _)| index)
    }

    /// The index of part `inner` of part `outer`.
    #[inline]
    pub fn compose(&self, outer: SubReg, inner: SubReg) -> Option<SubReg> {
        if outer.is_whole() || inner.is_whole() {
            return Some(outer.max(inner));
        }
        let record = self.subreg(outer);
        let position = self.list::<SubReg>(record.inner).binary_search(&inner).ok()?;
        Some(self.list(record.composed)[position])
    }

    fn rotations(&self, index: SubReg) -> impl Iterator<Item = (u64, u32)> {
        self.subreg(index).rotations.of(self.facts.words).chunks_exact(2).map(|step| (step[0], step[1] as u32))
    }

    /// Turns lanes of the part at `index` into lanes of the whole.
    pub fn lanes_in_whole(&self, index: SubReg, lanes: Lanes) -> Lanes {
        if index.is_whole() {
            return lanes;
        }
        let moved = self.rotations(index).fold(0, |all, (mask, by)| all | (lanes.0 & mask).rotate_left(by));
        Lanes(moved) & self.subreg_lanes(index)
    }

    /// Turns lanes of the whole into lanes of its part at `index`.
    pub fn lanes_in_part(&self, index: SubReg, lanes: Lanes) -> Lanes {
        if index.is_whole() {
            return lanes;
        }
        let inside = lanes & self.subreg_lanes(index);
        Lanes(self.rotations(index).fold(0, |all, (mask, by)| all | inside.0.rotate_right(by) & mask))
    }
}
