//! Register classes, and the lattice that they form. Classes are numbered largest first, so the
//! first subclass with a property is the largest.

use super::records::ClassRecord;
use super::sets::{has_bit, set_bits};
use super::{Lanes, Machine, PReg, SubReg, UnitSet};
use bytemuck::{Pod, Zeroable};
use rustc_hash::FxHashMap;
use std::cell::RefCell;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct Class(pub u16);

impl Class {
    pub fn index(self) -> usize {
        self.0.into()
    }
}

const ALLOCATABLE: u16 = 1;
const GLOBAL_PRIORITY: u16 = 2;
const DISJOINT_PARTS: u16 = 4;

/// The address of a mode, and the arguments of [`Machine::subclass_with_part`].
type PartQuery = (usize, Class, SubReg, Option<Class>);

thread_local! {
    /// Finding an answer takes a look at every member of several classes, and a program asks the same few dozen again and again.
    static SUBCLASSES_WITH_PARTS: RefCell<FxHashMap<PartQuery, Option<Class>>> = RefCell::default();
}

impl Machine {
    fn class(&self, class: Class) -> &'static ClassRecord {
        &self.facts.classes[class.index()]
    }

    pub fn class_count(&self) -> usize {
        self.facts.classes.len()
    }

    pub fn class_named(&self, name: &str) -> Option<Class> {
        self.facts.class_named(name)
    }

    pub fn class_name(&self, class: Class) -> &'static str {
        self.facts.name(self.class(class).name)
    }

    pub fn class_display_name(&self, class: Class) -> &'static str {
        self.facts.name(self.class(class).display_name)
    }

    pub fn members(&self, class: Class) -> &'static [PReg] {
        self.list(self.class(class).members)
    }

    #[inline]
    pub fn contains(&self, class: Class, reg: PReg) -> bool {
        has_bit(self.class(class).member_bits.of(self.facts.words), reg.index())
    }

    /// The target's preferred order, reserved registers included.
    pub fn raw_order(&self, class: Class) -> &'static [PReg] {
        self.list(self.mode.orders.of(self.facts.lists)[class.index()].items)
    }

    /// [`Self::raw_order`] without the registers that are `reserved` or have no encoding.
    pub fn usable_order(self, class: Class, reserved: &UnitSet) -> impl Iterator<Item = PReg> {
        self.raw_order(class).iter().copied().filter(move |&reg| !reserved.meets(self, reg) && self.can_encode(reg))
    }

    pub fn class_lanes(&self, class: Class) -> Lanes {
        Lanes(self.class(class).lanes)
    }

    pub fn class_is_allocatable(&self, class: Class) -> bool {
        self.class(class).flags & ALLOCATABLE != 0
    }

    /// Whether even ranges within one block queue by size.
    pub fn has_global_priority(&self, class: Class) -> bool {
        self.class(class).flags & GLOBAL_PRIORITY != 0
    }

    /// Whether a member has parts that can live apart from each other.
    pub fn has_disjoint_parts(&self, class: Class) -> bool {
        self.class(class).flags & DISJOINT_PARTS != 0
    }

    /// Bits whose meaning only the target knows.
    pub fn class_target_flags(&self, class: Class) -> u16 {
        self.class(class).target_flags
    }

    pub fn class_priority(&self, class: Class) -> u16 {
        self.class(class).priority
    }

    /// The pressure sets that a value of this class counts against, and by how much.
    pub fn pressure(&self, class: Class) -> (&'static [u16], u16) {
        (self.list(self.class(class).pressure_sets), self.class(class).weight)
    }

    pub fn class_bits(&self, class: Class) -> u32 {
        self.list::<u16>(self.mode.class_bits)[class.index()].into()
    }

    pub fn spill_size(&self, class: Class) -> u64 {
        self.list::<u16>(self.mode.spill_sizes)[class.index()].into()
    }

    pub fn spill_alignment(&self, class: Class) -> u64 {
        self.list::<u16>(self.mode.spill_alignments)[class.index()].into()
    }

    /// The largest class to which a value of `class` may be widened where no operand constrains it.
    pub fn widest_class(&self, class: Class) -> Class {
        self.list(self.mode.widest_classes)[class.index()]
    }

    fn subclass_bits(&self, class: Class) -> &'static [u64] {
        self.class(class).subclass_bits.of(self.facts.words)
    }

    /// Every class is a subclass of itself.
    pub fn is_subclass(&self, small: Class, large: Class) -> bool {
        has_bit(self.subclass_bits(large), small.index())
    }

    fn subclasses(&self, class: Class) -> impl Iterator<Item = Class> {
        set_bits(self.subclass_bits(class).iter().copied()).map(|bit| Class(bit as u16))
    }

    pub fn common_subclass(&self, a: Class, b: Class) -> Option<Class> {
        if a == b {
            return Some(a);
        }
        let both = self.subclass_bits(a).iter().zip(self.subclass_bits(b)).map(|(a, b)| a & b);
        set_bits(both).next().map(|bit| Class(bit as u16))
    }

    /// The largest subclass of `whole` whose members all have a part at `index`, in class `part` if one is given.
    pub fn subclass_with_part(&self, whole: Class, index: SubReg, part: Option<Class>) -> Option<Class> {
        if index.is_whole() {
            return self.common_subclass(whole, part.unwrap_or(whole));
        }
        let key = (std::ptr::from_ref(self.mode).addr(), whole, index, part);
        SUBCLASSES_WITH_PARTS
            .with_borrow_mut(|known| *known.entry(key).or_insert_with(|| self.search_subclasses(whole, index, part)))
    }

    fn search_subclasses(&self, whole: Class, index: SubReg, part: Option<Class>) -> Option<Class> {
        let fits = |&reg: &PReg| {
            self.sub_register(reg, index)
                .is_some_and(|sub| self.can_encode(sub) && part.is_none_or(|part| self.contains(part, sub)))
        };
        self.subclasses(whole)
            .find(|&subclass| !self.members(subclass).is_empty() && self.members(subclass).iter().all(fits))
    }

    /// The member of `class` that has `part` at `index`.
    #[inline]
    pub fn super_register(&self, part: PReg, index: SubReg, class: Class) -> Option<PReg> {
        if index.is_whole() {
            return self.contains(class, part).then_some(part);
        }
        self.members(class).iter().copied().find(|&whole| self.sub_register(whole, index) == Some(part))
    }

    /// Few indices of `class` that together select exactly `lanes`, if there are such.
    pub fn indices_covering(&self, class: Class, lanes: Lanes) -> Option<Vec<SubReg>> {
        let member = *self.members(class).first()?;
        let everywhere =
            |&index: &SubReg| self.members(class).iter().all(|&reg| self.sub_register(reg, index).is_some());
        let real = self.sub_registers(member).filter(|&(_, part)| !self.is_artificial(part)).map(|(index, _)| index);
        let mut usable: Vec<_> =
            real.filter(|&index| lanes.covers(self.subreg_lanes(index))).filter(everywhere).collect();
        usable.sort_by_key(|&index| std::cmp::Reverse(self.subreg_lanes(index).0.count_ones()));
        let mut missing = lanes;
        usable.retain(|&index| {
            let is_needed = missing.covers(self.subreg_lanes(index));
            if is_needed {
                missing = missing & !self.subreg_lanes(index);
            }
            is_needed
        });
        missing.is_empty().then_some(usable)
    }
}
