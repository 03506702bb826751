//! Small frames: RA and the first saved registers go by one `cm.push` of Zcmp, or by one call of the C library's
//! `__riscv_save_N`. Either also moves SP over them.

use super::RiscV;
use super::names::*;
use crate::isa::common::def;
use crate::machine::PReg;
use crate::mir::{Cfa, Function, InstFlags, Instr, Operand, RegFlags, RegOperand, Slot, SymbolKind};
use crate::target::{Backend, Emitter, FramePlan, SaveArea};

/// The numbers of the registers that a list may hold, in its order.
const LISTED: [u16; 13] = [1, 8, 9, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27];
/// What a push can allocate beyond its registers.
const MOST_EXTRA: u64 = 48;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Means {
    Push,
    Routine,
}

#[derive(Clone, Copy)]
pub struct List {
    pub means: Means,
    pub count: usize,
}

impl List {
    pub fn regs(self) -> impl DoubleEndedIterator<Item = PReg> {
        LISTED[..self.count].iter().map(|number| PReg(ZERO.0 + number))
    }
}

impl RiscV {
    /// How `function` saves its list, if it can have one.
    pub(super) fn list_means(&self, function: &Function) -> Option<Means> {
        let frame = &function.frame;
        let has_room =
            frame.fixed_slots.iter().all(|&slot| function[slot].offset >= 0 || function[slot].saves.is_some());
        if !has_room
            || self.abi == "e"
            || function.attributes.has("interrupt")
            || function.target_info.integer("varArgsSaveSize") != Some(0)
        {
            return None;
        }
        // A push does not lay out a frame record.
        let needs_record =
            frame.is_frame_address_taken || function.attributes.get("frame-pointer").is_some_and(|when| when != "none");
        if self.features.has("zcmp") && !needs_record {
            return Some(Means::Push);
        }
        if !self.features.has("save-restore") {
            return None;
        }
        // The routine that restores also returns. It may reload more registers than its name says.
        let is_plain_return = |inst| {
            function.instr(inst).opcode == PseudoRET || function.instr(inst).flags.contains(InstFlags::FRAME_DESTROY)
        };
        let mut returns = function.blocks().filter(|&block| function.is_return_block(block));
        let has_plain_returns = returns.all(|block| function.terminators(block).all(is_plain_return));
        let is_plain =
            frame.save_points.is_empty() && self.fixed.is_empty() && !function.attributes.has("shadowcallstack");
        let is_usual = matches!(function.attributes.convention.as_str(), "" | "fastcc" | "riscv_vector_cc");
        (has_plain_returns && is_plain && is_usual).then_some(Means::Routine)
    }

    /// The shortest list that has all that it can of `saved`.
    pub(super) fn list_for(&self, function: &Function, saved: impl Iterator<Item = PReg>) -> Option<List> {
        let last = saved.filter_map(|reg| LISTED.iter().position(|&number| reg.0 == ZERO.0 + number)).max()?;
        let means = self.list_means(function)?;
        // No push ends at s10.
        let list = List { means, count: if means == Means::Push && last == 11 { 13 } else { last + 1 } };
        let preserved = self.callee_saved(function).ok()?;
        list.regs().all(|reg| preserved.contains(&reg)).then_some(list)
    }

    pub(super) fn list_of(&self, function: &Function, plan: &FramePlan) -> Option<List> {
        self.list_for(function, plan.area.saves.iter().map(|&(reg, _)| reg))
    }

    fn list_size(&self, list: List) -> u64 {
        (list.count as u64 * self.word_size()).next_multiple_of(16)
    }

    pub(super) fn place_list(&self, function: &mut Function, list: List, area: &mut SaveArea) {
        let regs: Vec<PReg> =
            if list.means == Means::Push { list.regs().rev().collect() } else { list.regs().collect() };
        for reg in regs {
            area.push(function, reg, self.word_size(), true);
        }
        // The rest of a push's area is free, but a routine may write there.
        if list.means == Means::Routine {
            area.depth = self.list_size(list);
        }
    }

    /// How far saving `list` moves SP, in a frame whose first step is `first`.
    pub(super) fn list_step(&self, list: List, first: u64) -> u64 {
        let extra = if list.means == Means::Push { first.saturating_sub(self.list_size(list)) / 16 * 16 } else { 0 };
        self.list_size(list) + extra.min(MOST_EXTRA)
    }

    fn stack_instruction(&self, emitter: &Emitter, list: List, step: u64, is_push: bool) -> Instr {
        let code = if list.count == LISTED.len() { 15 } else { list.count as i64 + 3 };
        let extra = (step - self.list_size(list)) as i64;
        let mut instr = emitter.build(if is_push { CM_PUSH } else { CM_POP }, [code.into(), extra.into()]);
        for reg in list.regs() {
            let operand = if is_push { RegOperand::read(reg) } else { RegOperand::write(reg) };
            instr.operands.push(operand.with(RegFlags::IMPLICIT).into());
        }
        instr
    }

    pub(super) fn save_list_of(&self, emitter: &mut Emitter, list: List, step: u64, saves: &[(PReg, Slot)]) {
        let instr = match list.means {
            Means::Push => self.stack_instruction(emitter, list, step, true),
            Means::Routine => {
                let name = routine(emitter, "save", list);
                emitter.build(PseudoCALLReg, [def(T0), name])
            }
        };
        emitter.push_step(instr, SP.into(), -(step as i64));
        emitter.describe_saves(&in_list_order(saves));
    }

    pub(super) fn restore_list(&self, emitter: &mut Emitter, list: List, step: u64, saves: &[(PReg, Slot)]) {
        let next = emitter.place.before;
        if list.means == Means::Push {
            let pop = self.stack_instruction(emitter, list, step, false);
            // llc makes one `cm.popret` of a pop and a return, but only if no directive parts them.
            let returns = next.is_some_and(|inst| emitter.function.instr(inst).opcode == PseudoRET);
            if !returns || emitter.function.attributes.has("shadowcallstack") {
                emitter.push_step(pop, SP.into(), step as i64);
                return emitter.describe_restores(&in_list_order(saves));
            }
            emitter.push(pop);
        } else if let Some(ret) = next {
            let name = routine(emitter, "restore", list);
            let mut jump = emitter.build(PseudoTAIL, [name]);
            jump.operands.extend(emitter.function.instr(ret).operands.iter().copied());
            emitter.push(jump);
            emitter.function.remove(ret);
        }
        // Nothing follows that a rule could be for.
        emitter.cfa = emitter.cfa.map(|cfa| Cfa { offset: 0, ..cfa });
    }
}

fn in_list_order(saves: &[(PReg, Slot)]) -> Vec<(PReg, Slot)> {
    let mut sorted = saves.to_vec();
    sorted.sort_by_key(|&(reg, _)| reg.0);
    sorted
}

fn routine(emitter: &mut Emitter, verb: &str, list: List) -> Operand {
    let name = format!("target-flags(riscv-call) &__riscv_{verb}_{}", list.count - 1);
    Operand::Symbol(SymbolKind::External, emitter.function.keep(&name))
}
