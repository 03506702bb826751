//! Decides whether one version of a function does what another does, from the two alone.
//!
//! 1. [`lower`] turns each version into steps over bytes of variables, by the target's [`Semantics`].
//! 2. [`stack`] executes the frame code, and makes each spill and reload a copy, by its true address.
//! 3. [`product`] unfolds both flow graphs into one.
//! 4. [`execute`] runs both versions over that graph symbolically, and [`effects`] pairs what can be observed of them.
//! 5. [`equality`] proves that paired effects take equal values. Pure instructions are never paired, so they may be moved,
//!    repeated, commuted, folded or dropped.
//!
//! docs/checker.md states what is taken on trust.

mod aliases;
mod blame;
mod constraints;
mod definitions;
mod dominance;
mod effects;
mod equality;
mod execute;
mod finding;
mod fingerprints;
mod graph;
mod idle_branches;
mod keys;
mod lengths;
mod linear;
mod lower;
mod overlaps;
mod product;
mod shadow_stack;
mod stack;
mod steps;
mod storage;
mod traps;
mod values;

pub use finding::{Description, Doubt, Finding};

use crate::ir::Source;
use crate::machine::{PReg, Property, UnitSet};
use crate::mir::{Function, FunctionFlags, Inst, InstFlags, InstrRef};
use crate::semantics::{Abi, Restated, Semantics};
use keys::Keys;
use lower::{Returns, Setting};
use rustc_hash::FxHashMap;
use stack::{Frames, Stacks};
use storage::Storage;

const BEFORE: usize = 0;
const AFTER: usize = 1;

/// What the checker is given. Both versions have passed the verifier, and have bodies.
#[derive(Clone)]
pub struct Versions<'a> {
    pub functions: [&'a Function; 2],
    pub semantics: &'a dyn Semantics,
    /// For each, the registers of which live-in lists and kill flags say nothing.
    pub untracked: [UnitSet; 2],
    /// It belongs to the first, and tells which accesses may pass each other.
    pub ir: Option<&'a dyn Source>,
}

fn has_frame(function: &Function) -> bool {
    let is_of_prologue = |instr: InstrRef| {
        instr.flags.contains(InstFlags::FRAME_SETUP) && instr.operands.iter().all(|operand| operand.slot().is_none())
    };
    function.frame.is_callee_saved_info_valid || function.all_insts().any(|inst| is_of_prologue(function.instr(inst)))
}

/// What a proof learns on its way.
#[derive(Default)]
pub struct Notes {
    /// Where the second version's call-frame information is first untrue, if the proof gets as far as that.
    pub unwinding: Option<Box<Finding>>,
    /// If present, it receives the file offsets of each two instructions that were found to do the same work.
    pub pairs: Option<Vec<[u32; 2]>>,
}

pub fn prove(versions: Versions, notes: &mut Notes) -> Result<(), Doubt> {
    let [before, after] = versions.functions;
    if let Some(shadow) = versions.semantics.shadow_stack()
        && !has_frame(before)
    {
        shadow_stack::demand(after, &shadow)?;
    }
    prove_equal(versions, notes)
}

fn prove_equal(versions: Versions, notes: &mut Notes) -> Result<(), Doubt> {
    let [before, after] = versions.functions;
    let frames = match versions.functions.map(has_frame) {
        [false, false] => Frames::Neither,
        [false, true] => Frames::Added,
        [true, true] => Frames::Both,
        [true, false] if versions.semantics.abi(before).is_none() => Frames::Neither,
        [true, false] => {
            return Err(Doubt::unsupported("only the first version has a frame", before.source, after.source));
        }
    };
    if let Some(plain) = without_idle_code(after, versions.semantics)
        && frames == Frames::Added
    {
        return prove_equal(Versions { functions: [before, &plain], ..versions }, notes);
    }
    if let Some(shadow) = versions.semantics.shadow_stack()
        && frames == Frames::Added
        && let Some(plain) = shadow_stack::without(after, &shadow)?
    {
        return prove_equal(Versions { functions: [before, &plain], ..versions }, notes);
    }
    let gets_frame = frames == Frames::Added
        || before.frame.max_call_frame_size.is_none() && after.frame.max_call_frame_size.is_some();
    constraints::check(before, after, versions.semantics, gets_frame)?;
    if let Some(Restated { versions: [before, after], claims }) =
        versions.semantics.restate(before, after).transpose()?
    {
        let restated = Versions { functions: [&before, &after], ..versions };
        // A wave runs both arms of a branch and a thread only one, so a value may rightly be dropped on some path.
        let is_certain = undefined_phi_inputs(&after) <= undefined_phi_inputs(&before);
        return compare(restated, frames, claims.into_iter().collect(), notes)
            .map_err(|doubt| doubt.only_if(is_certain));
    }
    if frames == Frames::Added && after.frame.has_scalable_objects() {
        return compare_at_vector_lengths(&versions, notes);
    }
    let verdict = compare(versions.clone(), frames, FxHashMap::default(), notes);
    match verdict.is_err().then(|| as_emitted(before, versions.semantics)).flatten() {
        Some(before) => {
            let emitted = Versions { functions: [&before, after], ..versions };
            compare(emitted, frames, FxHashMap::default(), notes).or(verdict)
        }
        None => verdict,
    }
}

fn without_idle_code(function: &Function, semantics: &dyn Semantics) -> Option<Function> {
    let mut plain: Option<Function> = None;
    for inst in function.blocks().flat_map(|block| semantics.idle_code(function, block)) {
        plain.get_or_insert_with(|| function.clone()).remove(inst);
    }
    plain
}

fn undefined_phi_inputs(function: &Function) -> usize {
    let phis = function.all_insts().map(|inst| function.instr(inst)).filter(|instr| instr.is_phi());
    phis.flat_map(|instr| instr.uses()).filter(|input| !input.reads()).count()
}

/// A failure is never `wrong`, since it may be that of a guess.
fn compare_at_vector_lengths(versions: &Versions, notes: &mut Notes) -> Result<(), Doubt> {
    let [before, after] = versions.functions;
    let known_lengths = versions.semantics.at_vector_lengths();
    let areas = if known_lengths.is_empty() { Vec::new() } else { lengths::guesses(after) };
    let mut first_doubt = None;
    for area in areas {
        let mut untrue = None;
        let verdict = known_lengths.iter().try_for_each(|length| {
            let functions = [&lengths::restate(before, length, None), &lengths::restate(after, length, Some(area))];
            let restated = Versions { functions, semantics: &*length.semantics, ..versions.clone() };
            let verdict = compare(restated, Frames::Added, FxHashMap::default(), notes);
            untrue = untrue.take().or(notes.unwinding.take());
            verdict
        });
        match verdict {
            Ok(()) => {
                notes.unwinding = untrue;
                return Ok(());
            }
            Err(doubt) => _ = first_doubt.get_or_insert(doubt),
        }
    }
    Err(first_doubt.map_or(Doubt::unsupported("the frame has scalable objects", None, after.source), |doubt: Doubt| {
        doubt.only_if(false)
    }))
}

/// `function` with the opcodes that will be emitted, if any of those differ. The pass may have put them in.
fn as_emitted(function: &Function, semantics: &dyn Semantics) -> Option<Function> {
    let mut emitted: Option<Function> = None;
    for inst in function.all_insts() {
        if let Some(opcode) = semantics.emitted_as(function.instr(inst).opcode) {
            emitted.get_or_insert_with(|| function.clone()).edit(inst, |instr| instr.opcode = opcode);
        }
    }
    emitted
}

/// The registers that the second version has to hand back as it found them. Results are not among them.
fn preserved(versions: &Versions, frames: Frames) -> Result<Vec<PReg>, Doubt> {
    let [before, after] = versions.functions;
    if frames == Frames::Neither {
        return Ok(Vec::new());
    }
    let Some(abi) = versions.semantics.abi(before) else { return Ok(Vec::new()) };
    if frames == Frames::Added && before.flags.intersects(FunctionFlags::EH_FUNCLETS | FunctionFlags::CALLS_EH_RETURN) {
        return Err(Doubt::unsupported(
            "the checker does not know the frames of funclets or of eh_return",
            before.source,
            None,
        ));
    } else if before.attributes.has("naked") {
        return Ok(Vec::new());
    }
    let listed = before.callee_saved.clone().or_else(|| versions.semantics.preserved(before));
    let mut preserved = listed.ok_or_else(|| {
        let message = format!("the checker does not know what '{}' preserves", before.attributes.convention);
        Doubt::unsupported(message, before.source, after.source)
    })?;
    // The argument of a tail call is no result: the caller expects that register back all the same.
    let returns = before.all_insts().filter(|&inst| before.is(inst, Property::Return) && !before.is_tail_call(inst));
    let handed_on = returns.flat_map(|inst| before.instr(inst).uses()).filter(|operand| operand.reads());
    let mut excused = UnitSet::of(before.machine, handed_on.filter_map(|operand| operand.reg.phys()));
    excused.union_with(&versions.semantics.system_registers(before));
    preserved.retain(|&reg| !excused.meets(before.machine, reg) && Some(reg) != abi.link);
    preserved.extend(abi.link);
    Ok(preserved)
}

/// The reserved registers that `function` sets, as it does a global register variable.
fn global_registers(function: &Function, semantics: &dyn Semantics, system: &UnitSet, abi: Abi) -> Vec<PReg> {
    let machine = function.machine;
    let is_global = |&reg: &PReg| {
        system.meets(machine, reg)
            && machine.is_allocatable(reg)
            && !semantics.is_zero(reg)
            && !machine.overlap(reg, abi.stack_pointer)
    };
    let mut globals: Vec<PReg> =
        function.all_insts().flat_map(|inst| function.instr(inst).phys_defs()).filter(is_global).collect();
    globals.sort_unstable();
    globals.dedup();
    globals
}

fn compare(
    versions: Versions,
    frames: Frames,
    claims: FxHashMap<Inst, &'static str>,
    notes: &mut Notes,
) -> Result<(), Doubt> {
    let preserved = preserved(&versions, frames)?;
    let Versions { functions, semantics, untracked: [old, new], ir } = versions;
    let abi = semantics.abi(functions[AFTER]);
    let system = semantics.system_registers(functions[BEFORE]);
    let globals = abi.map_or(Vec::new(), |abi| global_registers(functions[BEFORE], semantics, &system, abi));
    let modes = semantics.modes(functions[BEFORE].attributes.has("strictfp"));
    let setting = |side: usize, untracked: UnitSet, claims| Setting {
        semantics,
        abi,
        system: &system,
        untracked,
        pointers: match (abi, frames, side) {
            (None, ..) | (_, Frames::Neither, _) => Vec::new(),
            (Some(abi), Frames::Added, BEFORE) => vec![abi.stack_pointer, abi.frame_pointer, abi.base_pointer],
            (Some(abi), ..) => vec![abi.stack_pointer],
        },
        returns: match (frames, side) {
            (Frames::Both, _) => Returns::Reading(preserved.clone()),
            (Frames::Added, AFTER) => Returns::Restoring(preserved.clone()),
            _ => Returns::Unchecked,
        },
        claims,
        modes,
        globals: &globals,
        follows_call_frames: frames == Frames::Added,
        heeds_exceptions: ir.is_none() || functions[BEFORE].attributes.has("strictfp"),
    };
    let settings = [setting(BEFORE, old, FxHashMap::default()), setting(AFTER, new, claims)];
    let mut storage = Storage::new(functions[BEFORE].machine, semantics);
    let mut keys = Keys::default();
    let mut programs = lower::lower(functions, &settings, &mut storage, &mut keys)?;
    if let Some(abi) = abi {
        let mut stacks = Stacks { storage: &mut storage, abi, frames, preserved: &preserved, ir, unwinding: None };
        stacks.resolve(&mut programs)?;
        notes.unwinding = stacks.unwinding;
    } else {
        Stacks::name_objects(&mut programs)?;
    }
    values::compare(programs, &storage, &keys, ir, &mut notes.pairs)
}
