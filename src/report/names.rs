//! Registers, blocks and stack objects under the names that the input gave them.
//!
//! Reading renumbers all three. Whatever a pass adds gets a number above all that the input used.

use crate::mir::{Block, Function, InstrRef, Slot, VReg};
use crate::target::Target;
use crate::text::{WrittenNumbers, write_instr, write_slot};
use rustc_hash::FxHashMap;

/// The input's number for each of the first `count` entities, and numbers of their own for later ones.
struct Numbers {
    written: FxHashMap<u32, u64>,
    count: u32,
    first_unused: u128,
}

impl Numbers {
    fn new(written: impl Iterator<Item = (u32, u64)>, count: usize) -> Self {
        let written: FxHashMap<u32, u64> = written.collect();
        let first_unused = written.values().map(|&number| u128::from(number) + 1).fold(count as u128, u128::max);
        Numbers { written, count: count as u32, first_unused }
    }

    fn of(&self, index: u32) -> u128 {
        match index.checked_sub(self.count) {
            Some(beyond) => self.first_unused + u128::from(beyond),
            None => self.written.get(&index).copied().unwrap_or(index.into()).into(),
        }
    }
}

pub struct Names {
    regs: Numbers,
    named_regs: FxHashMap<VReg, String>,
    blocks: Numbers,
    slots: Numbers,
    fixed_slots: Numbers,
    /// For a register that a pass made, a register of the input that was joined into it.
    aliases: FxHashMap<VReg, VReg>,
}

/// The position of `slot` among the objects of its kind, in the order in which they were made.
fn slot_index(function: &Function, slot: Slot) -> u32 {
    function
        .frame
        .fixed_slots
        .binary_search(&slot)
        .map_or_else(|fixed| slot.as_u32() - fixed as u32, |position| position as u32)
}

impl Names {
    /// `joins` are the coalescer's, as member and leader.
    pub fn new(input: &Function, written: &WrittenNumbers, joins: impl Iterator<Item = (VReg, VReg)>) -> Self {
        let slots = |numbers: &FxHashMap<u64, Slot>| {
            Numbers::new(numbers.iter().map(|(&number, &slot)| (slot_index(input, slot), number)), numbers.len())
        };
        let mut aliases = FxHashMap::default();
        for (member, leader) in
            joins.filter(|&(member, leader)| input.vregs.is_valid(member) && !input.vregs.is_valid(leader))
        {
            aliases.entry(leader).or_insert(member);
        }
        let named = input.vregs.iter().filter(|(_, data)| !data.name.is_empty());
        Names {
            regs: Numbers::new(written.regs.iter().map(|(&number, reg)| (reg.as_u32(), number)), input.vregs.len()),
            named_regs: named.map(|(reg, data)| (reg, input[data.name].to_owned())).collect(),
            blocks: Numbers::new(
                written.blocks.iter().map(|(&number, block)| (block.as_u32(), number)),
                input.block_count(),
            ),
            slots: slots(&written.slots),
            fixed_slots: slots(&written.fixed_slots),
            aliases,
        }
    }

    /// The name of `reg` before coalescing.
    pub fn own_reg(&self, reg: VReg) -> String {
        self.named_regs.get(&reg).map_or_else(|| format!("%{}", self.regs.of(reg.as_u32())), |name| format!("%{name}"))
    }

    pub fn reg(&self, reg: VReg) -> String {
        self.own_reg(self.aliases.get(&reg).copied().unwrap_or(reg))
    }

    pub fn block(&self, function: &Function, block: Block) -> String {
        let name = &function[function[block].name];
        format!("bb.{}{}{name}", self.blocks.of(block.as_u32()), if name.is_empty() { "" } else { "." })
    }

    pub fn slot(&self, function: &Function, slot: Slot) -> String {
        let mut text = String::new();
        write_slot(&mut text, function, slot);
        self.respell(function, &text, false)
    }

    /// `is_joined` says that `function` is past the coalescer.
    pub fn instr(&self, function: &Function, target: &dyn Target, instr: InstrRef, is_joined: bool) -> String {
        let mut text = String::new();
        write_instr(&mut text, function, target, instr);
        self.respell(function, &text, is_joined)
    }

    fn respell(&self, function: &Function, mut text: &str, is_joined: bool) -> String {
        let mut out = String::with_capacity(text.len());
        while let Some(at) = text.find(['%', '"']) {
            out += &text[..at];
            let (token, rest) = text[at..].split_at(token_length(&text[at..]));
            out += self.respelled(function, token, is_joined).as_deref().unwrap_or(token);
            text = rest;
        }
        out + text
    }

    fn respelled(&self, function: &Function, token: &str, is_joined: bool) -> Option<String> {
        let (prefix, digits) = token.split_at(token.find(|letter: char| letter.is_ascii_digit())?);
        let index: u32 = digits.parse().ok().filter(|&index| index < u32::MAX)?;
        let number = match prefix {
            "%" if is_joined => return Some(self.reg(VReg::from_u32(index))),
            "%" => return Some(self.own_reg(VReg::from_u32(index))),
            "%bb." => self.blocks.of(index),
            "%stack." => self.slots.of(index),
            // These print from the last made to the first.
            "%fixed-stack." => self.fixed_slots.of((function.frame.fixed_slots.len() as u32).checked_sub(index + 1)?),
            _ => return None,
        };
        Some(format!("{prefix}{number}"))
    }
}

/// A quoted string, or a `%` reference up to the end of its number.
fn token_length(text: &str) -> usize {
    if let Some(inside) = text.strip_prefix('"') {
        return inside.find('"').map_or(text.len(), |end| end + 2);
    }
    let prefix =
        ["%bb.", "%stack.", "%fixed-stack."].into_iter().find(|prefix| text.starts_with(prefix)).unwrap_or("%");
    prefix.len() + text[prefix.len()..].bytes().take_while(u8::is_ascii_digit).count()
}
