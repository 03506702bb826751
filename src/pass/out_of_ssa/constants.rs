//! Constant spreading, on SSA form: a constant that only colder blocks use is rematerialised in those blocks.
//! Sinking leaves such a constant, since it moves an instruction to one block only; and the allocator rematerialises
//! only what a single instruction makes.

use super::analyses::Analyses;
use crate::analysis::{DefUse, Flow, PhiInputs, live_in_units};
use crate::context::{Context, counters};
use crate::knobs::Knob;
use crate::machine::{Opcode, Property};
use crate::mir::{Block, Function, Inst, InstrRef, Place, Problem, RegFlags, VReg, debug_values};
use cranelift_entity::EntitySet;
use smallvec::{SmallVec, smallvec};

pub const ENABLE: Knob =
    Knob::flag("spread-constants", true, "Repeat a constant in the colder places that use it, before allocation");

/// How many blocks may get a copy, each of which costs code size. Our own choice.
const MOST_COPIES: usize = 3;
/// The copies together must run less often than this share of the original. Our own choice.
const WORTHWHILE_SHARE: f64 = 0.7;
/// How many dominators of a use are searched for a colder block. Our own bound on the search.
const MOST_DOMINATORS: usize = 24;

counters! { "phi-node-elimination":
    SPREAD "NumConstantsSpread" "Number of constants moved to colder blocks",
}

type Blocks = SmallVec<[Block; 4]>;

struct Spreader<'a> {
    function: &'a mut Function,
    flow: &'a Flow,
    def_use: &'a mut DefUse,
    phi_inputs: PhiInputs,
}

pub fn run(function: &mut Function, cx: &mut Context, analyses: &mut Analyses) -> Result<(), Problem> {
    if function.block_count() < 2 {
        return Ok(());
    }
    let flow = &*cx.flow(function);
    let def_use = analyses.def_use(function);
    let constants = constants(function, flow);
    let mut spreader = Spreader { phi_inputs: PhiInputs::new(function), function, flow, def_use };
    let mut moved = EntitySet::new();
    // Later ones first, so that what they are made of can follow them.
    for (def, reg) in constants.into_iter().rev() {
        if spreader.spread(def, reg) && moved.insert(reg) {
            cx.count(SPREAD);
        }
    }
    if !moved.is_empty() {
        abandon_debug_values(function, &moved);
    }
    Ok(())
}

fn abandon_debug_values(function: &mut Function, moved: &EntitySet<VReg>) {
    let is_stale = |instr: InstrRef| {
        instr.is_debug() && instr.regs().filter_map(|each| each.reg.virt()).any(|reg| moved.contains(reg))
    };
    let stale: Vec<Inst> = function.all_insts().filter(|&inst| is_stale(function.instr(inst))).collect();
    for debug in stale {
        debug_values::abandon(function, debug);
    }
}

/// The instructions that compute from constants alone, each after those that it reads.
fn constants(function: &Function, flow: &Flow) -> Vec<(Inst, VReg)> {
    let mut found = Vec::new();
    let mut is_constant = EntitySet::new();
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

impl Spreader<'_> {
    /// Replaces `def` by copies in colder blocks, if that pays.
    fn spread(&mut self, def: Inst, reg: VReg) -> bool {
        let Some(destinations) = self.destinations(def, reg) else { return false };
        if !self.is_worthwhile(def, &destinations) {
            return false;
        }
        for block in destinations {
            self.rematerialize_in(block, def, reg);
        }
        self.def_use.forget(def, self.function.instr(def));
        self.function.remove(def);
        true
    }

    /// A few blocks below that of `def` which together dominate all its uses. None dominates another.
    fn destinations(&self, def: Inst, reg: VReg) -> Option<Blocks> {
        let function = &*self.function;
        let dominators = &self.flow.dominators;
        let mut destinations = Blocks::new();
        for &user in self.def_use[reg].iter().filter(|&&user| user != def && !function.is_removed(user)) {
            let readers: Blocks = if function.instr(user).is_phi() {
                self.phi_inputs.sources(function, user, reg).collect()
            } else {
                smallvec![function.block_of(user)]
            };
            for reader in readers {
                if !dominators.contains(reader) {
                    return None;
                }
                if destinations.iter().any(|&block| dominators.dominates(block, reader)) {
                    continue;
                }
                let coldest = self.coldest_dominator(reader, function.block_of(def))?;
                destinations.retain(|other| !dominators.dominates(coldest, *other));
                destinations.push(coldest);
                if destinations.len() > MOST_COPIES {
                    return None;
                }
            }
        }
        Some(destinations)
    }

    /// The coldest dominator of `reader` that lies below `from`, and in no deeper cycle.
    fn coldest_dominator(&self, reader: Block, from: Block) -> Option<Block> {
        let Flow { dominators, cycles, frequency, .. } = self.flow;
        std::iter::successors(Some(reader), |&block| dominators.parent(block))
            .take_while(|&block| block != from)
            .take(MOST_DOMINATORS)
            .filter(|&block| cycles.depth(block) <= cycles.depth(from))
            .min_by(|&a, &b| frequency[a].total_cmp(&frequency[b]))
    }

    /// Whether the copies would run seldom enough, and clobber no live register.
    fn is_worthwhile(&self, def: Inst, destinations: &[Block]) -> bool {
        let function = &*self.function;
        let clobbers = |&block: &Block| {
            function.instr(def).phys_defs().any(|reg| live_in_units(function, block).meets(function.machine, reg))
        };
        let total: f64 = destinations.iter().map(|&block| self.flow.frequency[block]).sum();
        !destinations.is_empty()
            && total < WORTHWHILE_SHARE * self.flow.frequency[function.block_of(def)]
            && !destinations.iter().any(clobbers)
    }

    /// Copies `def` into `block`, for the uses that `block` dominates.
    fn rematerialize_in(&mut self, block: Block, def: Inst, reg: VReg) {
        let function = &mut *self.function;
        let local = function.new_vreg_like(reg);
        let mut remat = function.instr(def).duplicate().with_debug_location(Default::default());
        remat.rename(reg, local);
        for operand in remat.regs_mut() {
            operand.flags -= RegFlags::KILL;
        }
        let remat = function.insert(place_in(function, def, reg, block), remat);
        self.def_use.record(remat, function.instr(remat));
        for user in self.def_use[reg].clone() {
            if user == def || function.is_removed(user) {
                continue;
            }
            let mut uses = self.phi_inputs.uses(function, user, reg);
            uses.retain(|index| self.flow.dominators.dominates(block, reading_block(function, user, *index)));
            for &index in &uses {
                function.instr_mut(user).reg_at_mut(index).reg = local.into();
            }
            if !uses.is_empty() {
                self.def_use[local].push(user);
            }
        }
    }
}

/// The block in which the operand of `user` at `index` is read: for a PHI, the predecessor.
fn reading_block(function: &Function, user: Inst, index: usize) -> Block {
    let instr = function.instr(user);
    if instr.is_phi()
        && let Some(pred) = instr.operands[index + 1].block()
    {
        return pred;
    }
    function.block_of(user)
}

/// As late in `block` as its readers allow; at the top if `def` clobbers flags, which may be live further down.
fn place_in(function: &Function, def: Inst, reg: VReg, block: Block) -> Place {
    let top = function.after_labels(block);
    if function.instr(def).phys_defs().next().is_some() || function.early_exit(block).is_some() {
        return top;
    }
    let terminator = function.before_terminators(block).before;
    let is_reader = |instr: InstrRef| !instr.is_debug() && instr.reads(reg);
    let mut code = std::iter::successors(top.before, |&inst| function.next(inst));
    Place { block, before: code.find(|&inst| Some(inst) == terminator || is_reader(function.instr(inst))) }
}
