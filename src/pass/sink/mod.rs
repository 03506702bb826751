//! Machine sinking: moves instructions of an SSA function into the successor or dominated block
//! that needs them, so that other paths do not run them. Makes llc's decisions.
//!
//! Blocks are swept bottom-up until nothing changes. An edge that must be split is only noted
//! during a sweep; the instruction moves in the next one.

mod destination;
mod edges;
mod fold;
mod into_cycles;
mod memory;
mod pressure;

use super::context::counters;
use super::debug_values::Standing;
use super::decisions::{Decision, Verdict};
use super::{Context, debug_values};
use crate::analysis::{Aliases, DominatorTree, Flow, Occurrences, PhiInputs};
use crate::knobs::Knob;
use crate::machine::{Opcode, PReg, Property, UnitSet};
use crate::mir::{Block, Function, Inst, Place, Problem, RegFlags, VReg};
use crate::target::split_edges;
use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

const SPLIT: Knob = Knob::flag("machine-sink-split", true, "Split critical edges to sink onto them");
const BY_FREQUENCY: Knob =
    Knob::flag("machine-sink-bfi", true, "Prefer destinations by block frequency, not by cycle depth");
const SPLIT_PROBABILITY: Knob = Knob::number(
    "machine-sink-split-probability-threshold",
    40,
    "Split an edge for one cheap instruction if it is taken this often at most, in percent",
);
const LOAD_INSTRUCTIONS: Knob =
    Knob::number("machine-sink-load-instrs-threshold", 2000, "Do not sink a load past a block longer than this");
const LOAD_BLOCKS: Knob =
    Knob::number("machine-sink-load-blocks-threshold", 20, "Do not sink a load past more blocks than this");
const INTO_CYCLES: Knob =
    Knob::flag("sink-insts-to-avoid-spills", false, "Sink invariant instructions into cycles, to shorten live ranges");
const CYCLE_LIMIT: Knob = Knob::number(
    "machine-sink-cycle-limit",
    50,
    "How many instructions of a preheader are searched for copies to sink",
);

pub const KNOBS: &[&Knob] =
    &[&SPLIT, &BY_FREQUENCY, &SPLIT_PROBABILITY, &LOAD_INSTRUCTIONS, &LOAD_BLOCKS, &INTO_CYCLES, &CYCLE_LIMIT];

/// A debug value goes on to name the source of each copy that sinks past it. After this many it is given up, or a chain
/// of copies would hand all its debug values along all its length. Compilers make chains of two or three.
const MOST_HANDOVERS: u8 = 16;

const TOPIC: &str = "machine-sink";

counters! { "machine-sink":
    SUNK "NumSunk" "Number of machine instructions sunk",
    CYCLE_SUNK "NumCycleSunk" "Number of machine instructions sunk into a cycle",
    EDGES_SPLIT "NumSplit" "Number of critical edges split",
    COALESCED "NumCoalesces" "Number of copies coalesced",
    FOLDED "NumSunkAndFolded" "Number of instructions folded into their users",
}

struct Sinker<'a, 'c> {
    function: &'a mut Function,
    cx: &'a mut Context<'c>,
    flow: Flow,
    post_dominators: DominatorTree,
    occurrences: Occurrences,
    phi_inputs: PhiInputs,
    debug_users: SecondaryMap<VReg, Vec<Inst>>,
    handovers: SecondaryMap<Inst, u8>,
    aliases: Aliases<'c>,
    /// Units that the function writes or may allocate; any other register keeps one value throughout.
    changing: UnitSet,
    folds: bool,
    /// Registers whose last use may have moved.
    stale_kills: FxHashSet<VReg>,
    edges: edges::Requests,
    /// These three are kept while one block is swept.
    standing: Option<Standing>,
    candidates: FxHashMap<Block, std::rc::Rc<destination::Candidates>>,
    pressure: FxHashMap<Block, Vec<u32>>,
}

pub fn run(function: &mut Function, cx: &mut Context) -> Result<(), Problem> {
    let mut sinker = Sinker::new(function, cx);
    while sinker.sweep() {}
    if sinker.cx.settings.flag(&INTO_CYCLES) {
        sinker.sink_into_cycles();
    }
    sinker.clear_stale_kills();
    Ok(())
}

impl<'a, 'c> Sinker<'a, 'c> {
    fn new(function: &'a mut Function, cx: &'a mut Context<'c>) -> Self {
        let machine = function.machine;
        let mut changing = UnitSet::all(machine);
        cx.backend.reserved(function).iter().for_each(|unit| changing.remove(unit));
        let mut debug_users = SecondaryMap::<VReg, Vec<Inst>>::new();
        for inst in function.all_insts() {
            function.instr(inst).phys_defs().for_each(|reg| changing.add(machine, reg));
            if function.instr(inst).is_debug() {
                function
                    .instr(inst)
                    .regs()
                    .filter_map(|operand| operand.reg.virt())
                    .for_each(|reg| debug_users[reg].push(inst));
            }
        }
        Sinker {
            flow: Flow::new(function),
            post_dominators: DominatorTree::reversed(function),
            occurrences: Occurrences::new(function),
            phi_inputs: PhiInputs::new(function),
            debug_users,
            handovers: SecondaryMap::new(),
            aliases: Aliases::new(cx.ir),
            changing,
            folds: cx.backend.sink_fold_switch().is_some_and(|switch| cx.settings.flag(switch)),
            stale_kills: FxHashSet::default(),
            edges: edges::Requests::default(),
            standing: None,
            candidates: FxHashMap::default(),
            pressure: FxHashMap::default(),
            function,
            cx,
        }
    }

    /// Returns whether anything changed.
    fn sweep(&mut self) -> bool {
        let mut has_changed = false;
        for block in self.function.block_list() {
            has_changed |= self.flow.order.is_reachable(block) && self.sweep_block(block);
        }
        let split = split_edges(self.function, self.cx.backend, &std::mem::take(&mut self.edges).accepted);
        (0..split).for_each(|_| self.cx.count(EDGES_SPLIT));
        if split > 0 {
            (self.flow, self.post_dominators) = (Flow::new(self.function), DominatorTree::reversed(self.function));
            return true;
        }
        has_changed
    }

    fn sweep_block(&mut self, block: Block) -> bool {
        let branches = self.function.successors(block).len() > 1;
        if !branches && !self.folds {
            return false;
        }
        self.standing = None;
        self.candidates.clear();
        self.pressure.clear();
        let (mut has_changed, mut precedes_store) = (false, false);
        let mut cursor = self.function.last(block);
        while let Some(inst) = cursor {
            cursor = self.function.previous(inst);
            if self.function.instr(inst).is_debug() || self.function.instr(inst).opcode == Opcode::PSEUDO_PROBE {
                continue;
            }
            has_changed |= self.folds && self.fold_into_users(inst)
                || branches && (self.coalesce_copy(inst) || self.try_sink(inst, precedes_store));
            precedes_store = precedes_store || self.orders_loads(inst);
        }
        has_changed
    }

    fn try_sink(&mut self, inst: Inst, precedes_store: bool) -> bool {
        let verdict = self.decide(inst, precedes_store);
        self.record(inst, verdict);
        let Verdict::Sinks(to) = verdict else { return false };
        self.move_into(inst, to);
        self.cx.count(SUNK);
        true
    }

    /// Tells whoever listens what becomes of `inst`, which is still in its place.
    #[inline]
    fn record(&mut self, inst: Inst, verdict: Verdict) {
        let (function, name) = (&*self.function, |block: Block| format!("bb.{}", block.as_u32()));
        self.cx.trace(TOPIC, |cx| {
            format!(
                "{}: {}\n  {}",
                name(function.block_of(inst)),
                (cx.show)(function, function.instr(inst)),
                verdict.describe(name)
            )
        });
        self.cx.record(|| Decision::Sink { inst, from: function.block_of(inst), verdict });
    }

    fn move_into(&mut self, inst: Inst, to: Block) {
        let (from, place) = (self.function.block_of(inst), self.top_of(to));
        let results: Vec<VReg> = self.function.instr(inst).defs().filter_map(|def| def.reg.virt()).collect();
        let mut watchers: Vec<Inst> = results.iter().flat_map(|&reg| self.debug_users[reg].iter().copied()).collect();
        watchers.retain(|&debug| {
            !self.function.is_removed(debug) && !self.flow.dominators.dominates(to, self.function.block_of(debug))
        });
        watchers.dedup();
        let (followers, strays): (Vec<Inst>, Vec<Inst>) =
            watchers.iter().partition(|&&debug| self.function.block_of(debug) == from);
        let first_new = self.function.inst_count() as u32;
        let standing = self.standing.get_or_insert_with(|| Standing::among(self.function, self.function.insts(from)));
        debug_values::move_with_standing(self.function, inst, place, &followers, standing);
        strays.into_iter().for_each(|debug| debug_values::leave_behind(self.function, debug, inst));
        for &debug in &watchers {
            self.handovers[debug] = self.handovers[debug].saturating_add(1);
            if self.handovers[debug] > MOST_HANDOVERS && !self.function.is_removed(debug) {
                debug_values::abandon(self.function, debug);
            }
        }
        for debug in watchers.into_iter().chain((first_new..self.function.inst_count() as u32).map(Inst::from_u32)) {
            self.function
                .instr(debug)
                .regs()
                .filter_map(|operand| operand.reg.virt())
                .for_each(|reg| self.debug_users[reg].push(debug));
        }
        for reg in results {
            self.debug_users[reg].retain(|&debug| self.function.instr(debug).mentions(reg));
        }
        self.distrust_kills(inst);
    }

    /// The first place in `block` to which code may sink.
    fn top_of(&self, block: Block) -> Place {
        let function = &*self.function;
        self.cx
            .backend
            .waves()
            .map_or_else(|| function.after_labels(block), |waves| waves.after_prologue(function, block))
    }

    fn distrust_kills(&mut self, inst: Inst) {
        self.stale_kills.extend(self.function.instr(inst).uses().filter_map(|operand| operand.reg.virt()));
    }

    /// Removes a copy of a value that has no other use, so that the value's definition can sink.
    fn coalesce_copy(&mut self, copy: Inst) -> bool {
        let Some((Some(to), Some(from))) =
            self.function.instr(copy).as_full_copy().map(|(to, from)| (to.virt(), from.virt()))
        else {
            return false;
        };
        let is_real = |def: Inst| !matches!(self.function.instr(def).opcode, Opcode::COPY | Opcode::SUBREG_TO_REG);
        if !self.has_one_use(from)
            || self.function.class(to) != self.function.class(from)
            || !self.def_of(from).is_some_and(is_real)
        {
            return false;
        }
        self.record(copy, Verdict::Vanishes);
        self.remove(copy);
        let (users, watchers) = (std::mem::take(&mut self.occurrences[to]), std::mem::take(&mut self.debug_users[to]));
        users.iter().chain(&watchers).for_each(|&user| self.phi_inputs.rename(self.function, user, to, from));
        self.occurrences[from].extend(users);
        self.debug_users[from].extend(watchers);
        self.stale_kills.insert(from);
        self.cx.count(COALESCED);
        true
    }

    fn remove(&mut self, inst: Inst) {
        self.occurrences.forget(inst, self.function.instr(inst));
        self.function.remove(inst);
    }

    /// Removes a definition that has no users left.
    fn remove_unused(&mut self, def: Inst) {
        for reg in self.function.instr(def).defs().filter_map(|operand| operand.reg.virt()).collect::<Vec<_>>() {
            for debug in std::mem::take(&mut self.debug_users[reg]) {
                if !self.function.is_removed(debug) && self.function.instr(debug).mentions(reg) {
                    debug_values::abandon(self.function, debug);
                }
            }
        }
        self.remove(def);
    }

    fn def_of(&self, reg: VReg) -> Option<Inst> {
        self.occurrences.defs(self.function, reg).next()
    }

    fn has_one_use(&self, reg: VReg) -> bool {
        let uses = self.occurrences[reg].iter().flat_map(|&inst| self.phi_inputs.uses(self.function, inst, reg));
        uses.take(2).count() == 1
    }

    fn is_constant(&self, reg: PReg) -> bool {
        self.function.machine.is_constant(reg) || !self.changing.meets(self.function.machine, reg)
    }

    /// Whether `inst` may move at all, given whether it would pass something that orders loads.
    fn is_movable(&self, inst: Inst, passes_store: bool) -> bool {
        let function = &*self.function;
        let is_pinned =
            function.has_effects(inst) || function.instr(inst).is_phi() || function.is(inst, Property::Convergent);
        !(is_pinned || passes_store && self.reads_changing_memory(inst))
    }

    fn reads_changing_memory(&self, inst: Inst) -> bool {
        self.function.is(inst, Property::MayLoad) && !self.function.is_invariant_load(inst)
    }

    fn clear_stale_kills(&mut self) {
        for &reg in &self.stale_kills {
            for &inst in &self.occurrences[reg] {
                for index in self.phi_inputs.uses(self.function, inst, reg) {
                    self.function.instr_mut(inst).reg_at_mut(index).flags -= RegFlags::KILL;
                }
            }
        }
    }
}
