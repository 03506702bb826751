//! Tidies allocated code: removes reloads and copies of a value that is already in place, and
//! definitions that nothing reads.

use crate::analysis::{Def, Location, ReachingDefs, live_out_units, step_back};
use crate::context::{Context, counters};
use crate::machine::{PReg, UnitSet};
use crate::mir::{Block, Function, FunctionFlags, Inst, InstFlags, ObjectKind, Place, Problem, RegFlags, debug_values};
use crate::target::Backend;
use rustc_hash::FxHashSet;

/// How far back an earlier move is looked for, in edges. Our own bound on the search.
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
    for (inst, reg) in redundant_moves(function, cx.backend, &reserved) {
        cx.count(if function.instr(inst).as_copy().is_some() { COPIES } else { RELOADS });
        keep_alive(function, reg, inst);
        function.remove(inst);
    }
    let mut kept = reserved;
    if function.frame.is_callee_saved_info_valid {
        for reg in cx.backend.callee_saved(function)? {
            kept.add(function.machine, reg);
        }
    }
    for block in function.block_list() {
        remove_dead(function, cx, block, &kept);
    }
    Ok(())
}

/// The copies and reloads that change nothing, each with the register that it sets.
fn redundant_moves(function: &Function, backend: &dyn Backend, reserved: &UnitSet) -> Vec<(Inst, PReg)> {
    let analysis = ReachingDefs::new(function).within(MOST_EDGES);
    let mut moves = Vec::new();
    for inst in function.all_insts() {
        if let Some(reg) = redundant_result(function, backend, &analysis, inst)
            && !reserved.meets(function.machine, reg)
        {
            moves.push((inst, reg));
        }
    }
    moves
}

/// The destination and source of a plain copy, reload or spill.
fn as_move(function: &Function, backend: &dyn Backend, inst: Inst) -> Option<[Location; 2]> {
    let instr = function.instr(inst);
    let machine = function.machine;
    if let Some((to, from)) = instr.as_full_copy() {
        let to = to.phys()?;
        let from = from.phys()?;
        let is_plain = machine.reg_bytes(to) == machine.reg_bytes(from) && !machine.overlap(to, from);
        return is_plain.then_some([Location::Reg(to), Location::Reg(from)]);
    }
    let access = backend.slot_access(instr)?;
    let object = &function[access.slot];
    let is_plain = object.kind == ObjectKind::Spill
        && access.bytes == object.size
        && !access.reg.is_undef()
        && instr.regs().all(|operand| !operand.is_implicit());
    if !is_plain {
        return None;
    }
    let reg = Location::Reg(access.reg.reg.phys()?);
    let slot = Location::Slot(access.slot);
    Some(if access.is_store { [slot, reg] } else { [reg, slot] })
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
    let mut pending = vec![function.before(user)];
    let mut seen = FxHashSet::default();
    while let Some(place) = pending.pop() {
        if keep_alive_in_block(function, reg, place) {
            continue;
        }
        function[place.block].add_live_in(reg);
        let departures = function.predecessors(place.block).iter().map(|&pred| function.departure(pred, place.block));
        pending.extend(departures.filter(|way| seen.insert((way.block, way.before))));
    }
}

/// Clears the kill and dead flags of `reg` from `place` up to its definition. Returns whether the block has one.
fn keep_alive_in_block(function: &mut Function, reg: PReg, place: Place) -> bool {
    let machine = function.machine;
    let mut cursor = function.preceding(place).next();
    while let Some(inst) = cursor {
        cursor = function.previous(inst);
        let defines = function.instr(inst).phys_defs().any(|def| machine.index_within(def, reg).is_some());
        for operand in function.instr_mut(inst).regs_mut() {
            let overlaps = operand.reg.phys().is_some_and(|other| machine.overlap(other, reg));
            if overlaps && (operand.is_def() || !defines) {
                operand.flags -= RegFlags::KILL | RegFlags::DEAD;
            }
        }
        if defines {
            return true;
        }
    }
    false
}

/// Removes the instructions of `block` whose results are unread. The registers in `kept` always count as read.
fn remove_dead(function: &mut Function, cx: &mut Context, block: Block, kept: &UnitSet) {
    let machine = function.machine;
    let mut live = live_out_units(function, block);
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
    for debug in stale {
        debug_values::abandon(function, debug);
    }
}
