//! Cuts blocks into runs, by how control really passes: the successor lists only say where an indirect branch or an
//! exception may lead. Nothing after an unconditional branch runs, nor anything before the label of a landing pad.

use super::acts::Branching;
use super::lowerer::Lowerer;
use crate::check::prove::finding::Doubt;
use crate::check::prove::keys::LANDING;
use crate::check::prove::steps::*;
use crate::check::prove::storage::{Chunk, Home, Location};
use crate::machine::{Opcode, PReg, Property, UnitSet};
use crate::mir::{Block, BlockFlags, Inst, InstFlags, Operand, RegOperand};
use crate::semantics::{Act, Cell};
use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

/// Where control may go: to a block, or on within the block in hand.
type Exit = (Label, Option<Block>);

/// What lowering the blocks has to remember.
#[derive(Default)]
struct Flow {
    /// The run in hand.
    run: u32,
    /// Each PHI has a register of its own, which every predecessor writes as it leaves.
    shadows: FxHashMap<Inst, Location>,
    inputs_of_phis: FxHashMap<(Block, Block), Vec<(Inst, RegOperand)>>,
    /// The jump tables, by their first entries.
    tables: SecondaryMap<Block, SmallVec<[u32; 1]>>,
}

/// The entry run comes first, and then the first run of each block.
fn head(block: Block) -> u32 {
    block.as_u32() + 1
}

impl Lowerer<'_, '_, '_> {
    pub fn all_blocks(&mut self) -> Result<(), Doubt> {
        let function = self.function;
        let mut flow = Flow::default();
        let unreachable = Run { is_deciding: true, ..Run::default() };
        self.program.runs.resize(function.block_count() + 1, unreachable);
        for (number, table) in (0..).zip(&function.jump_tables) {
            if let Some(&first) = table.first() {
                flow.tables[first].push(number);
            }
        }
        for block in function.blocks() {
            for phi in function.phis(block) {
                self.add_shadow(&mut flow, block, phi);
            }
        }
        self.entry();
        for block in function.blocks() {
            self.start_run(&mut flow, head(block), function[block].source);
            self.block(&mut flow, block)?;
        }
        Ok(())
    }

    fn entry(&mut self) {
        if let Some(first) = self.function.all_insts().next() {
            self.inst = first;
            for &reg in &self.setting.pointers {
                self.update(reg, Work::Pointer(reg));
            }
        }
        self.program.runs[0] = Run {
            steps: Span::new(0, self.program.steps.len()),
            exits: smallvec![(Label::Onward, head(self.function.entry()))],
            is_deciding: false,
            source: self.function.source,
        };
    }

    fn add_shadow(&mut self, flow: &mut Flow, block: Block, phi: Inst) {
        let instr = self.function.instr(phi);
        let mut shadow = self.storage.of(self.function, *instr.reg_at(0));
        for (chunk, _) in &mut shadow {
            chunk.variable = self.storage.add(Home::Virtual, chunk.len);
        }
        flow.shadows.insert(phi, shadow);
        for (index, from) in instr.phi_inputs() {
            flow.inputs_of_phis.entry((from, block)).or_default().push((phi, *instr.reg_at(index)));
        }
    }

    fn start_run(&mut self, flow: &mut Flow, run: u32, source: Option<u32>) {
        let start = self.program.steps.len();
        flow.run = run;
        self.program.runs[run as usize] = Run { steps: Span::new(start, start), source, ..Run::default() };
    }

    /// Ends the run in hand. Returns whether another follows in the same block.
    fn end_run(&mut self, flow: &mut Flow, block: Block, exits: &[Exit], is_deciding: bool) -> bool {
        let mut targets: SmallVec<[Block; 4]> = exits.iter().filter_map(|&(_, to)| to).collect();
        targets.sort_unstable();
        targets.dedup();
        for to in targets {
            self.leave_for(flow, block, to);
        }
        let next = self.program.runs.len() as u32;
        let end = self.program.steps.len() as u32;
        let run = &mut self.program.runs[flow.run as usize];
        run.steps.end = end;
        run.is_deciding = is_deciding;
        run.exits = exits.iter().map(|&(label, to)| (label, to.map_or(next, head))).collect();
        run.exits.sort_unstable();
        let goes_on = exits.iter().any(|(_, to)| to.is_none());
        if goes_on {
            self.program.runs.push(Run::default());
            self.start_run(flow, next, self.instr().notes.source);
        }
        goes_on
    }

    fn leave_for(&mut self, flow: &Flow, from: Block, to: Block) {
        for &(phi, input) in flow.inputs_of_phis.get(&(from, to)).into_iter().flatten() {
            let value = self.read_register(input);
            self.copy_register(&flow.shadows[&phi], &value, false);
        }
        // Later passes believe the lists and flags, and may reuse a register that those call dead.
        if self.function[to].is_landing_pad() {
            return self.finish(Work::Move);
        }
        for entry in &self.function[to].live_ins {
            for (chunk, element) in self.storage.of_physical(entry.reg) {
                if !self.is_live(element) {
                    self.write(chunk, Source::Undefined(Cause::NotLive), false);
                }
            }
        }
        self.finish(Work::Move);
    }

    fn block(&mut self, flow: &mut Flow, block: Block) -> Result<(), Doubt> {
        let function = self.function;
        if let Some(live) = &mut self.live {
            *live = UnitSet::new(function.machine);
            for entry in &function[block].live_ins {
                live.add_lanes(function.machine, entry.reg, entry.lanes);
            }
        }
        if self.probe_loop(flow, block) {
            return Ok(());
        }
        let early_exit = function.early_exit(block);
        let mut landing = None;
        if function[block].is_landing_pad() {
            landing = function.insts(block).find(|&inst| function.instr(inst).opcode == Opcode::EH_LABEL);
        }
        for inst in function.insts(block).filter(|&inst| !function.instr(inst).is_debug()) {
            self.inst = inst;
            if self.instr().is_phi() {
                let result = self.destination((*self.instr().reg_at(0)).into());
                self.copy_register(&result, &flow.shadows[&inst], false);
                self.finish(Work::Move);
                continue;
            } else if landing == Some(inst) {
                landing = None;
                self.land();
            }
            if landing.is_none() && !self.instruction_and_exits(flow, block, early_exit == Some(inst))? {
                return Ok(());
            }
        }
        match function.next_block(block).filter(|&next| function.has_edge(block, next)) {
            Some(next) if !function[next].is_landing_pad() => {
                self.end_run(flow, block, &[(Label::Onward, Some(next))], false)
            }
            _ => self.end_run(flow, block, &[], true),
        };
        Ok(())
    }

    fn land(&mut self) {
        let Some(abi) = self.setting.abi else { return };
        for (number, reg) in (0..).zip(abi.exception_registers) {
            self.define(reg.into(), Cell::WHOLE, |offset| Source::Result(number, offset));
        }
        self.finish(Work::Operation(Operation { effect: Effect::Barrier, ..Operation::pure(LANDING, Role::Other) }));
    }

    /// Returns whether control may pass to the next instruction.
    fn instruction_and_exits(&mut self, flow: &mut Flow, block: Block, leaves_early: bool) -> Result<bool, Doubt> {
        let function = self.function;
        let instr = self.instr();
        let is_terminator = function.is(self.inst, Property::Terminator);
        if !is_terminator && !leaves_early {
            self.instruction(instr, false);
            return Ok(true);
        }
        let named = instr.operands.iter().filter_map(|operand| match *operand {
            Operand::Block(to) | Operand::FlaggedBlock(to, _) => Some(to),
            _ => None,
        });
        let mut targets: SmallVec<[Block; 2]> = named.collect();
        let is_final = is_terminator && function.is(self.inst, Property::Barrier);
        if is_final && function.is(self.inst, Property::Branch) && targets.len() == 1 && instr.operands.len() == 1 {
            return Ok(self.end_run(flow, block, &[(Label::Onward, Some(targets[0]))], false));
        }
        let is_indirect = is_final && targets.is_empty() && !function.is(self.inst, Property::Return);
        let branching = self.instruction(instr, is_terminator && (is_indirect || !targets.is_empty()));
        if leaves_early || is_final && !is_indirect {
            targets.extend(function.successors(block).filter(|&to| function[to].is_landing_pad()));
        }
        let mut exits: Vec<Exit> = (0..).zip(&targets).map(|(number, &to)| (Label::Taken(number), Some(to))).collect();
        if is_indirect {
            exits = self.indirect_exits(flow, block);
        } else if !is_final {
            exits.push((Label::Onward, None));
        }
        if let (Branching::IfFalse, [taken, onward]) = (branching, &mut exits[..]) {
            std::mem::swap(&mut taken.0, &mut onward.0);
        }
        if let [(Label::Onward, None)] = exits[..] {
            return Ok(true);
        }
        Ok(self.end_run(flow, block, &exits, true))
    }

    /// An indirect branch can reach a block only through a jump table or by its address.
    fn indirect_exits(&mut self, flow: &Flow, block: Block) -> Vec<Exit> {
        let function = self.function;
        let successors: FxHashSet<Block> = function.successors(block).collect();
        let mut exits = Vec::new();
        let mut labelled = FxHashSet::default();
        for &number in function.successors(block).flat_map(|to| &flow.tables[to]) {
            let table = &function.jump_tables[number as usize];
            let entries: FxHashSet<Block> = table.iter().copied().collect();
            if entries.is_subset(&successors) {
                exits.extend((0..).zip(table).map(|(index, &to)| (Label::Entry(number, index), Some(to))));
                if entries.len() == successors.len() {
                    self.program.evident_tables.push((flow.run, number));
                }
                labelled.extend(entries);
            }
        }
        for to in function.successors(block) {
            if function[to].flags.contains(BlockFlags::ADDRESS_TAKEN) {
                exits.push((Label::Named(self.name_of(to)), Some(to)));
            } else if !labelled.contains(&to) {
                exits.push((Label::Listed(to.as_u32()), Some(to)));
            }
        }
        exits
    }

    /// Lowers a prologue's loop of stack probes as one step, and returns whether `block` is one. The loop must do just
    /// this: lower SP by a constant, touch the memory at SP, and repeat unless SP has reached a limit.
    fn probe_loop(&mut self, flow: &mut Flow, block: Block) -> bool {
        let function = self.function;
        if !function.has_edge(block, block) {
            return false;
        }
        let code = || function.insts(block).filter(|&inst| !function.is(inst, Property::Meta));
        let is_prologue = code().any(|inst| function.instr(inst).flags.contains(InstFlags::FRAME_SETUP));
        let (Some(abi), Some(next), true) = (self.setting.abi, function.next_block(block), is_prologue) else {
            return false;
        };
        let insts: Vec<Inst> = code().collect();
        let Some((stride, length)) = self.probe_stride(&insts, abi.stack_pointer) else { return false };
        let ending: Vec<_> = insts.iter().skip(length).map(|&inst| function.instr(inst)).collect();
        let Some(limit) = self.setting.semantics.loop_limit(&ending) else { return false };
        if ending.iter().flat_map(|instr| instr.blocks()).ne([block])
            || insts.iter().any(|&inst| function.instr(inst).writes(limit))
        {
            return false;
        }
        self.inst = insts[0];
        for reg in [abi.stack_pointer, limit] {
            let location = self.storage.of_physical(reg);
            self.add_input(&location, PReg::NONE, 1);
        }
        for reg in insts.iter().flat_map(|&inst| function.instr(inst).phys_defs()) {
            let variable = self.storage.variable_of(reg);
            self.clear(variable, Cause::Undefined);
        }
        let to = Chunk::low(self.storage.variable_of(abi.stack_pointer), abi.word);
        let from = Chunk::low(self.storage.variable_of(limit), abi.word);
        self.write(to, Source::Copy(from), true);
        self.finish(Work::ProbeLoop(stride));
        self.end_run(flow, block, &[(Label::Onward, Some(next))], false);
        true
    }

    /// How far the start of `code` lowers SP, if it then touches the memory at SP, and how many instructions do that.
    fn probe_stride(&mut self, code: &[Inst], stack: PReg) -> Option<(i64, usize)> {
        // A long stride is first built in a register.
        let mut built: Option<(PReg, i64)> = None;
        let mut stride = None;
        for (position, &inst) in code.iter().enumerate() {
            self.meaning.clear();
            self.setting.semantics.describe(self.function, self.function.instr(inst), &mut self.meaning);
            let (Act::Sum(to, sum), rest) = self.meaning.acts.split_first()? else { return None };
            let mut constant = sum.constant;
            let mut stack_factor = 0;
            for &(term, factor) in &sum.terms {
                match built {
                    _ if term.phys() == Some(stack) => stack_factor += factor,
                    Some((reg, value)) if term.phys() == Some(reg) => {
                        constant = constant.checked_add(value.checked_mul(factor)?)?
                    }
                    _ => return None,
                }
            }
            if let Some(stride) = stride
                && !rest.is_empty()
            {
                let touches =
                    rest.iter().any(|act| matches!(act, Act::Store(_, at) | Act::Load(_, at) if at.address == *to));
                return (touches && (stack_factor, constant) == (1, 0)).then_some((stride, position + 1));
            }
            match stack_factor {
                0 => built = Some((to.phys().filter(|&reg| reg != stack)?, constant)),
                1 if self.function.instr(inst).writes(stack) && constant < 0 => {
                    stride = Some(stride.unwrap_or(0i64).checked_sub(constant)?)
                }
                _ => return None,
            }
        }
        None
    }
}
