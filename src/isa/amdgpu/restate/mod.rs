//! Restates two versions of a function as one thread sees them, for the checker.
//!
//! Beside a thread's *own* value, a VGPR or a word of a spill slot has the values of the lanes that were
//! off on entry, and the SGPRs that wait in single lanes. Each of those becomes a virtual register,
//! and each spill, reload and lane move becomes the copies that it makes under its mask. Where the
//! second version has a frame, the first is told where its objects lie, and both form addresses as sums.

mod addresses;
mod cells;
mod frames;
mod windows;

use super::forms::{LaneMove, Spill};
use super::info::Info;
use super::names::*;
use super::registers::{Bank, modified_by};
use super::{AmdGpu, abi, masks};
use crate::machine::{Class, Opcode, PReg, Property};
use crate::mir::{Block, Function, FunctionFlags, Inst, Instr, Operand, Place, Problem, RegFlags, RegOperand, VReg};
use crate::semantics::{Objection, Restated};
use cells::Cells;
use cranelift_entity::EntitySet;
use frames::Framing;
use windows::Windows;

/// What the two versions have in common.
struct Pair<'a> {
    gpu: &'a AmdGpu,
    before: &'a Function,
    after: &'a Function,
    /// Present if only the second version has a frame.
    framing: Option<Framing>,
    /// The words that the second version has taken it upon itself to preserve.
    promised: Vec<PReg>,
    /// The words that both preserve by their own code.
    passed_on: Vec<PReg>,
}

/// One version while it is rewritten.
struct Restater<'a> {
    pair: &'a Pair<'a>,
    original: &'a Function,
    is_after: bool,
    info: Info,
    function: Function,
    place: Place,
    source: Option<u32>,
    windows: Windows,
    cells: Cells,
    /// What registers, SP and the frame's base were on entry.
    entry_values: frames::EntryValues,
    claims: Vec<(Inst, &'static str)>,
    /// The last block in which the program has changed `exec` other than by rejoining.
    narrowed_in: Option<Block>,
    /// How many vector operations follow such a change within their block.
    under_narrowed_mask: usize,
}

fn is_framed(function: &Function) -> bool {
    function.frame.is_callee_saved_info_valid && function.frame.max_call_frame_size.is_some()
}

pub fn restate(gpu: &AmdGpu, before: &Function, after: &Function) -> Result<Restated, Objection> {
    let mut versions = [before.clone(), after.clone()];
    if is_framed(after) {
        for version in &mut versions {
            masks::demote_terminators(version);
        }
    }
    let [before, after] = &versions;
    check_joins(gpu, before, after)?;
    let framing = (is_framed(after) && !is_framed(before)).then(|| Framing::new(gpu, before, after)).transpose()?;
    let changes = [before, after].map(modified_by);
    let reserved = gpu.reserved_given(after, &gpu.info(after));
    let mut preserved = abi::preserved_for_caller(gpu, before, &gpu.info(before)).map_err(Objection::Unsupported)?;
    for reg in framing.iter().flat_map(Framing::own_pointers) {
        if !preserved.contains(&reg) {
            preserved.push(reg);
        }
    }
    let is_kept_by = |function: &Function, reg: PReg| {
        let is_scalar = Bank::of(gpu.machine, reg) == Bank::Scalar && !reserved.meets(gpu.machine, reg);
        function.frame.is_callee_saved_info_valid
            && !function.attributes.has("naked")
            && (is_scalar || is_framed(function))
    };
    preserved.retain(|&reg| changes.iter().any(|changes| changes(reg)) && is_kept_by(after, reg));
    let (passed_on, promised) = preserved.into_iter().partition(|&reg| is_kept_by(before, reg));
    let pair = Pair { gpu, before, after, framing, promised, passed_on };
    let first = Restater::run(&pair, false)?;
    let second = Restater::run(&pair, true)?;
    if second.under_narrowed_mask > first.under_narrowed_mask {
        return Err(Objection::Unsupported(
            Problem::new("a vector operation has moved past a change of exec").at(after.source),
        ));
    }
    Ok(Restated { versions: [first.function, second.function], claims: second.claims })
}

/// At a join, the lanes of the other path are off until the mask is widened, and would miss a vector move ahead of that.
fn check_joins(gpu: &AmdGpu, before: &Function, after: &Function) -> Result<(), Objection> {
    let early_moves = |function: &Function, counts_reads: bool| -> Vec<Option<Inst>> {
        let windows = Windows::new(gpu, function);
        let is_masked = |&inst: &Inst| {
            let instr = function.instr(inst);
            let is_idle =
                instr.is_phi() || matches!(instr.opcode, Opcode::IMPLICIT_DEF | Opcode::KILL) || instr.is_debug();
            let moves_vector = instr.regs().any(|operand| {
                (counts_reads || operand.is_def()) && Bank::of_reg(function, operand.reg) != Bank::Scalar
            }) || function.is(inst, Property::MayStore);
            moves_vector && !is_idle && !masks::is_block_prologue(gpu.machine, instr) && windows.step(inst).is_none()
        };
        let joins = function.all_insts().filter(|&inst| {
            masks::rejoins(gpu.machine, function.instr(inst)) && function.block_of(inst) != function.entry()
        });
        joins.map(|join| function.preceding(function.before(join)).find(is_masked)).collect()
    };
    // Vector code that is there already needs its operands there.
    let old = early_moves(before, true);
    let new = early_moves(after, false);
    match old.iter().zip(&new).find_map(|(old, &new)| if old.is_none() { new } else { None }) {
        Some(inst) => Err(Objection::Wrong(
            after.problem_at(inst, "this runs before its block has switched the lanes of the other path back on"),
        )),
        None => Ok(()),
    }
}

/// The registers that something reads without masking them by `exec`. Only there does it show that a comparison gives
/// zero for the lanes that are off.
fn read_unmasked(function: &Function) -> EntitySet<VReg> {
    let mut found = EntitySet::new();
    for instr in function.all_insts().map(|inst| function.instr(inst)).filter(|instr| !instr.is_debug()) {
        let is_masking = match instr.opcode {
            S_AND_SAVEEXEC_B32 | S_AND_SAVEEXEC_B64 => true,
            S_AND_B32 | S_AND_B64 => instr.uses().any(masks::is_exec),
            _ => false,
        };
        if !is_masking {
            found.extend(instr.uses().filter_map(|operand| operand.reg.virt()));
        }
    }
    found
}

/// Whether `inst` reads a vector and is more than a move.
fn computes_from_vectors(function: &Function, inst: Inst) -> bool {
    let instr = function.instr(inst);
    let is_move =
        matches!(instr.opcode, Opcode::COPY | V_MOV_B32_e32 | V_ACCVGPR_READ_B32_e64 | V_ACCVGPR_WRITE_B32_e64);
    !is_move && instr.uses().any(|source| Bank::of_reg(function, source.reg) != Bank::Scalar)
}

impl<'a> Restater<'a> {
    fn run(pair: &'a Pair<'a>, is_after: bool) -> Result<Self, Objection> {
        let gpu = pair.gpu;
        let original = if is_after { pair.after } else { pair.before };
        let windows = Windows::new(gpu, original);
        let mut restater = Restater {
            pair,
            original,
            is_after,
            info: gpu.info(original),
            function: original.clone(),
            place: original.start_of(original.entry()),
            source: original.source,
            cells: Cells::new(gpu, original, &windows),
            windows,
            entry_values: frames::EntryValues::default(),
            claims: Vec::new(),
            narrowed_in: None,
            under_narrowed_mask: 0,
        };
        restater.enter();
        let unmasked = original.flags.contains(FunctionFlags::SSA).then(|| read_unmasked(original));
        for inst in original.all_insts().filter(|&inst| !original.instr(inst).is_debug()) {
            if !restater.function.is_removed(inst) {
                restater.place = restater.function.before(inst);
                restater.source = original.instr(inst).notes.source;
                restater.instruction(inst, unmasked.as_ref())?;
            }
        }
        Ok(restater)
    }

    fn instruction(&mut self, inst: Inst, unmasked: Option<&EntitySet<VReg>>) -> Result<(), Objection> {
        let machine = self.original.machine;
        let instr = self.original.instr(inst);
        let is_replaced = if let Some(found) = LaneMove::of(instr) {
            self.lane_move(inst, found);
            true
        } else if let Some(spill) = Spill::of(machine, instr) {
            self.spill(spill);
            true
        } else {
            self.window_step(inst)? || self.stack_transfer(inst)?
        };
        if is_replaced {
            self.function.remove(inst);
            return Ok(());
        }
        if abi::is_exit(self.original, inst) {
            self.exit(inst);
        }
        self.free_of_mask(inst, unmasked);
        if masks::writes_exec(instr) {
            self.narrowed_in = (!masks::rejoins(machine, instr)).then(|| self.original.block_of(inst));
        }
        match self.pair.framing {
            Some(_) => self.form_addresses(inst)?,
            None => self.place = self.function.after(inst),
        }
        if !self.original.is(inst, Property::Terminator) {
            self.spoil_lanes(inst);
        }
        self.follow_set_up(inst);
        Ok(())
    }

    /// Takes `exec` from an instruction whose result, in the lanes that matter, is the same under any mask.
    fn free_of_mask(&mut self, inst: Inst, unmasked: Option<&EntitySet<VReg>>) {
        let original = self.original;
        let was_ssa = self.pair.before.flags.contains(FunctionFlags::SSA);
        let is_ssa = self.pair.after.flags.contains(FunctionFlags::SSA);
        let result = original.instr(inst).operands.first().and_then(Operand::virt);
        let is_movable_comparison = original.desc(inst).is(Property::Compare)
            && match unmasked {
                Some(unmasked) if is_ssa => result.is_some_and(|reg| !unmasked.contains(reg)),
                _ => was_ssa,
            };
        let is_free = masks::is_lanewise(original, inst) && !original.is(inst, Property::Convergent)
            || is_movable_comparison && !masks::writes_exec(original.instr(inst));
        if !is_free {
            return;
        }
        // Past SSA form nothing sinks, so work on vectors has no reason to cross a change of the mask within its block.
        let may_sink = was_ssa && !self.pair.before.vregs.is_empty();
        if !may_sink && self.narrowed_in == Some(original.block_of(inst)) && computes_from_vectors(original, inst) {
            self.under_narrowed_mask += 1;
            return;
        }
        for operand in self.function.instr_mut(inst).regs_mut() {
            if operand.is_implicit() && masks::is_exec(operand) {
                *operand = operand.with(RegFlags::UNDEF);
            }
        }
    }

    fn wrong(&self, message: &str) -> Objection {
        Objection::Wrong(Problem::new(message).at(self.source))
    }

    fn emit(&mut self, opcode: Opcode, operands: impl IntoIterator<Item = Operand>) -> Inst {
        self.function.insert(self.place, Instr::bare(opcode, operands).with_source(self.source))
    }

    /// A new register that `opcode` computes from `sources`.
    fn compute(&mut self, class: Class, opcode: Opcode, sources: impl IntoIterator<Item = Operand>) -> RegOperand {
        let result = self.function.new_vreg(class);
        self.emit(opcode, [RegOperand::write(result).into()].into_iter().chain(sources));
        RegOperand::read(result)
    }

    /// What `reg` holds here.
    fn snapshot(&mut self, reg: PReg) -> RegOperand {
        self.compute(VGPR_32, Opcode::COPY, [reg.into()])
    }

    fn assign(&mut self, to: RegOperand, from: RegOperand) {
        self.emit(Opcode::COPY, [RegOperand::write(to.reg).part(to.sub).into(), from.as_source().into()]);
    }

    fn spoil(&mut self, reg: RegOperand) {
        self.emit(Opcode::IMPLICIT_DEF, [RegOperand::write(reg.reg).part(reg.sub).into()]);
    }

    fn claim(&mut self, expected: RegOperand, found: RegOperand, complaint: &'static str) {
        let claim = self.emit(Opcode::FAKE_USE, [expected.into(), found.into()]);
        self.claims.push((claim, complaint));
    }
}
