//! Tidies allocated code: removes reloads and copies of a value that is already in place, and
//! definitions that nothing reads.

use super::context::counters;
use super::{Context, debug_values};
use crate::analysis::{Def, Location, ReachingDefs, live_out_units, step_back};
use crate::machine::{PReg, UnitSet};
use crate::mir::{Block, Function, FunctionFlags, Inst, InstFlags, ObjectKind, Problem, RegFlags};
use crate::target::Backend;
use rustc_hash::FxHashSet;

/// How far back an earlier move is looked for.
const MOST_EDGES: usize = 1000;

counters! { "cleanup":
    RELOADS "NumRedundantReloads" "Number of reloads of a value that was in place",
    COPIES "NumRedundantCopies" "Number of copies of a value that was in place",
    DEAD "NumDeadDefs" "Number of dead definitions removed",
}

pub fn run(function: &mut Function, cx: &mut Context) -> Result<(), Problem> {
    if !function.flags.contains(FunctionFlags::TRACKS_LIVENESS) {
        return Err(Problem::new("cleanup needs the live-in lists of blocks")
            .at(function.source)
            .help("set 'tracksRegLiveness: true', and list them"));
    }
    let reserved = cx.backend.reserved(function);
    let analysis = ReachingDefs::new(function).within(MOST_EDGES);
    let in_place = |inst: Inst| {
        Some((
            inst,
            redundant_result(function, cx.backend, &analysis, inst)
                .filter(|&reg| !reserved.meets(function.machine, reg))?,
        ))
    };
    for (inst, reg) in function.all_insts().filter_map(in_place).collect::<Vec<_>>() {
        cx.count(if function.instr(inst).as_copy().is_some() { COPIES } else { RELOADS });
        keep_alive(function, reg, inst);
        function.remove(inst);
    }
    let mut kept = reserved;
    if function.frame.is_callee_saved_info_valid {
        cx.backend.callee_saved(function)?.into_iter().for_each(|reg| kept.add(function.machine, reg));
    }
    function.block_list().into_iter().for_each(|block| remove_dead(function, cx, block, &kept));
    Ok(())
}

/// The destination and source of a plain copy, reload or spill.
fn as_move(function: &Function, backend: &dyn Backend, inst: Inst) -> Option<[Location; 2]> {
    let (instr, machine) = (function.instr(inst), function.machine);
    if let Some((to, from)) = instr.as_full_copy() {
        let (to, from) = (to.phys()?, from.phys()?);
        return (machine.reg_bytes(to) == machine.reg_bytes(from) && !machine.overlap(to, from))
            .then_some([Location::Reg(to), Location::Reg(from)]);
    }
    let access = backend.slot_access(instr).filter(|access| {
        function[access.slot].kind == ObjectKind::Spill && instr.regs().all(|operand| !operand.is_implicit())
    })?;
    let (reg, slot) =
        (Location::Reg(access.reg.reg.phys().filter(|_| !access.reg.is_undef())?), Location::Slot(access.slot));
    (access.bytes == function[access.slot].size).then_some(if access.is_store { [slot, reg] } else { [reg, slot] })
}

/// The register that `inst` sets, if an earlier move between the same two places left them equal.
fn redundant_result(function: &Function, backend: &dyn Backend, analysis: &ReachingDefs, inst: Inst) -> Option<PReg> {
    let [to @ Location::Reg(reg), from] = as_move(function, backend, inst)? else { return None };
    let made_equal = |[written, read]: [Location; 2]| {
        let Some(Def::At(number)) = analysis.unique(function.before(inst), written) else { return false };
        analysis.inst(number).is_some_and(|earlier| {
            earlier != inst
                && as_move(function, backend, earlier) == Some([written, read])
                && analysis.sees_same(earlier, inst, read)
        })
    };
    // A narrow move may also clear the rest of its register, which the move in the other direction did not do.
    let machine = function.machine;
    let is_whole = machine.contains(backend.frame_registers().class, reg);
    (made_equal([to, from]) || is_whole && made_equal([from, to])).then_some(reg)
}

/// Makes the value in `reg` live from its definitions up to `user`.
fn keep_alive(function: &mut Function, reg: PReg, user: Inst) {
    let (machine, mut pending, mut seen) = (function.machine, vec![function.before(user)], FxHashSet::default());
    'paths: while let Some(place) = pending.pop() {
        let mut cursor = function.preceding(place).next();
        while let Some(inst) = cursor {
            cursor = function.previous(inst);
            let is_def = function.instr(inst).phys_defs().any(|def| machine.index_within(def, reg).is_some());
            let named = function
                .instr_mut(inst)
                .regs_mut()
                .filter(|operand| operand.reg.phys().is_some_and(|other| machine.overlap(other, reg)));
            named
                .filter(|operand| operand.is_def() || !is_def)
                .for_each(|operand| operand.flags -= RegFlags::KILL | RegFlags::DEAD);
            if is_def {
                continue 'paths;
            }
        }
        function[place.block].add_live_in(reg);
        let departures = function.predecessors(place.block).iter().map(|&pred| function.departure(pred, place.block));
        pending.extend(departures.filter(|way| seen.insert((way.block, way.before))));
    }
}

fn remove_dead(function: &mut Function, cx: &mut Context, block: Block, kept: &UnitSet) {
    let (machine, mut live) = (function.machine, live_out_units(function, block));
    let early_exit = function.early_exit(block);
    for inst in function.inst_list(block).into_iter().rev() {
        if Some(inst) == early_exit {
            live.union_with(&live_out_units(function, block));
        }
        let instr = function.instr(inst);
        let is_unread = |reg: PReg| machine.is_constant(reg) || !live.meets(machine, reg) && !kept.meets(machine, reg);
        let is_frame_code = instr.flags.intersects(InstFlags::FRAME_SETUP | InstFlags::FRAME_DESTROY);
        if instr.phys_defs().next().is_some()
            && instr.phys_defs().all(is_unread)
            && function.is_removable(inst)
            && !is_frame_code
        {
            forget_results(function, inst);
            function.remove(inst);
            cx.count(DEAD);
        } else {
            step_back(function, instr, &mut live);
        }
    }
}

/// The debug values right after `def` that name its results no longer have a value to name.
fn forget_results(function: &mut Function, def: Inst) {
    let results = UnitSet::of(function.machine, function.instr(def).phys_defs());
    let names_result = |&debug: &Inst| {
        function
            .instr(debug)
            .regs()
            .filter_map(|operand| operand.reg.phys())
            .any(|reg| results.meets(function.machine, reg))
    };
    let stale: Vec<Inst> =
        function.following(def).take_while(|&inst| function.instr(inst).is_debug()).filter(names_result).collect();
    stale.into_iter().for_each(|debug| debug_values::abandon(function, debug));
}
