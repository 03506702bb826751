//! Moves a constant that several colder places use to those places. Sinking leaves it, having only one
//! destination to give; and the allocator can recompute only what one instruction makes.

use crate::analysis::{Flow, Occurrences, PhiInputs, live_in_units};
use crate::machine::{Opcode, Property};
use crate::mir::{Block, Function, Inst, InstrRef, Place, RegFlags, VReg};
use crate::pass::debug_values;
use cranelift_entity::EntitySet;
use smallvec::{SmallVec, smallvec};

/// Each costs code size.
const MOST_COPIES: usize = 3;
/// The copies together must run less often than this share of the original.
const WORTHWHILE_SHARE: f64 = 0.7;
/// How far above a use a colder block is looked for.
const HIGHEST_CLIMB: usize = 24;

/// Returns how many moved. The function must be in SSA form.
pub fn spread(function: &mut Function, flow: &Flow, occurrences: &mut Occurrences) -> usize {
    let (mut is_moved, inputs) = (EntitySet::new(), PhiInputs::new(function));
    // Later ones first, so that what they are made of can follow them.
    for (def, reg) in constants(function, flow).into_iter().rev() {
        if let Some(homes) = colder_homes(function, flow, occurrences, &inputs, def, reg) {
            for home in homes {
                repeat_at(function, flow, occurrences, &inputs, def, reg, home);
            }
            occurrences.forget(def, function.instr(def));
            function.remove(def);
            is_moved.insert(reg);
        }
    }
    let is_stale = |instr: InstrRef| {
        instr.is_debug() && instr.regs().filter_map(|each| each.reg.virt()).any(|reg| is_moved.contains(reg))
    };
    let watchers =
        function.all_insts().take_while(|_| !is_moved.is_empty()).filter(|&inst| is_stale(function.instr(inst)));
    watchers.collect::<Vec<_>>().into_iter().for_each(|debug| debug_values::abandon(function, debug));
    is_moved.iter().count()
}

/// The instructions that compute from constants alone, each after those that it reads.
fn constants(function: &Function, flow: &Flow) -> Vec<(Inst, VReg)> {
    let (mut found, mut is_constant) = (Vec::new(), EntitySet::new());
    for inst in flow.order.reverse_postorder.iter().flat_map(|&block| function.insts(block)) {
        let instr = function.instr(inst);
        let Some(reg) = instr.operands.first().and_then(|result| result.virt()) else { continue };
        let reads_constants = instr.regs().skip(1).all(|operand| match (operand.reg.virt(), operand.reg.phys()) {
            (Some(source), _) => operand.is_use() && is_constant.contains(source),
            (_, Some(fixed)) => operand.is_dead() || operand.is_use() && function.machine.is_constant(fixed),
            _ => true,
        });
        if reads_constants
            && instr.reg_at(0).is_def()
            && !matches!(instr.opcode, Opcode::PHI | Opcode::IMPLICIT_DEF)
            && function.is_removable(inst)
            && !function.is_any(inst, [Property::MayLoad, Property::NotDuplicable, Property::Convergent])
        {
            is_constant.insert(reg);
            found.push((inst, reg));
        }
    }
    found
}

/// The block in which the operand of `user` at `index` is read.
fn reading_block(function: &Function, user: Inst, index: usize) -> Block {
    let incoming = function.instr(user).is_phi().then(|| function.instr(user).operands[index + 1].block()).flatten();
    incoming.unwrap_or_else(|| function.block_of(user))
}

/// Blocks that dominate all the uses between them, and no other of them.
fn colder_homes(
    function: &Function,
    flow: &Flow,
    occurrences: &Occurrences,
    inputs: &PhiInputs,
    def: Inst,
    reg: VReg,
) -> Option<SmallVec<[Block; 4]>> {
    let (from, frequency, dominators) = (function.block_of(def), &flow.frequency, &flow.dominators);
    let mut homes = SmallVec::<[Block; 4]>::new();
    for &user in occurrences[reg].iter().filter(|&&user| user != def && !function.is_removed(user)) {
        let readers = if function.instr(user).is_phi() {
            inputs.sources(function, user, reg)
        } else {
            smallvec![function.block_of(user)]
        };
        for block in readers {
            if !dominators.contains(block) {
                return None;
            } else if homes.iter().any(|&home| dominators.dominates(home, block)) {
                continue;
            }
            let above = std::iter::successors(Some(block), |&below| dominators.parent(below));
            let choices = above
                .take_while(|&each| each != from)
                .take(HIGHEST_CLIMB)
                .filter(|&each| flow.cycles.depth(each) <= flow.cycles.depth(from));
            let home = choices.min_by(|&a, &b| frequency[a].total_cmp(&frequency[b]))?;
            homes.retain(|other| !dominators.dominates(home, *other));
            homes.push(home);
            if homes.len() > MOST_COPIES {
                return None;
            }
        }
    }
    let is_clear = |&home: &Block| {
        function.instr(def).phys_defs().all(|flags| !live_in_units(function, home).meets(function.machine, flags))
    };
    let total: f64 = homes.iter().map(|&home| frequency[home]).sum();
    (!homes.is_empty() && total < WORTHWHILE_SHARE * frequency[from] && homes.iter().all(is_clear)).then_some(homes)
}

/// As late in `home` as its readers allow; at the top if `def` clobbers flags, which may be live further down.
fn place_in(function: &Function, def: Inst, reg: VReg, home: Block) -> Place {
    let (top, last) = (function.after_labels(home), function.before_terminators(home));
    if function.instr(def).phys_defs().next().is_some() || function.early_exit(home).is_some() {
        return top;
    }
    let mut code = std::iter::successors(top.before, |&inst| function.next(inst));
    let stop = code
        .find(|&inst| Some(inst) == last.before || !function.instr(inst).is_debug() && function.instr(inst).reads(reg));
    Place { block: home, before: stop }
}

/// Repeats `def` in `home`, for the uses that `home` dominates.
fn repeat_at(
    function: &mut Function,
    flow: &Flow,
    occurrences: &mut Occurrences,
    inputs: &PhiInputs,
    def: Inst,
    reg: VReg,
    home: Block,
) {
    let (own, place) = (function.new_vreg_like(reg), place_in(function, def, reg, home));
    let mut repeat = function.instr(def).duplicate().with_debug_location(Default::default());
    repeat.rename(reg, own);
    repeat.regs_mut().for_each(|operand| operand.flags -= RegFlags::KILL);
    let repeat = function.insert(place, repeat);
    occurrences.record(repeat, function.instr(repeat));
    for user in occurrences[reg].clone().into_iter().filter(|&user| user != def) {
        if function.is_removed(user) {
            continue;
        }
        let mut uses = inputs.uses(function, user, reg);
        uses.retain(|index| flow.dominators.dominates(home, reading_block(function, user, *index)));
        for &index in &uses {
            function.instr_mut(user).reg_at_mut(index).reg = own.into();
        }
        if !uses.is_empty() {
            occurrences[own].push(user);
        }
    }
}
