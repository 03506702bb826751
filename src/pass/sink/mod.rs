//! Machine sinking: moves instructions of an SSA function into the successor or dominated block
//! that needs them, so that other paths do not run them. The rules are those of LLVM's `machine-sink`.
//!
//! Blocks are swept bottom-up until nothing changes. An edge that must be split is only noted during a sweep; the
//! instruction moves in the next one. A block is *at rest* if its instructions all stay because of where their users are.
//! Later sweeps pass over it, until an edit moves one of those users or adds to the block.

mod candidates;
mod destination;
mod edges;
mod edit;
mod fold;
mod into_cycles;
mod legality;
mod memory;
mod pressure;
mod profit;

use crate::analysis::{Aliases, DefUse, DominatorTree, Flow, PhiInputs};
use crate::context::decisions::{Decision, Verdict};
use crate::context::{Context, counters};
use crate::knobs::Knob;
use crate::machine::{Opcode, UnitSet};
use crate::mir::debug_values::Standing;
use crate::mir::{Block, Function, Inst, Problem, VReg};
use crate::target::split_edges;
use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cell::OnceCell;
use std::rc::Rc;

// Each knob has the name and the default of LLVM's option.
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
    flow: Rc<Flow>,
    post_dominators: OnceCell<DominatorTree>,
    def_use: DefUse,
    phi_inputs: PhiInputs,
    debug_users: FxHashMap<VReg, Vec<Inst>>,
    /// How often a definition has sunk past each debug value.
    forwardings: SecondaryMap<Inst, u8>,
    aliases: Aliases<'c>,
    /// Units that the function writes or may allocate; any other register keeps one value throughout.
    changing: UnitSet,
    folds: bool,
    /// Registers whose last use may have moved.
    stale_kills: FxHashSet<VReg>,
    /// The instructions that are known to stay for good.
    fixed: EntitySet<Inst>,
    at_rest: EntitySet<Block>,
    edges: edges::SplitRequests,
    // These three are caches, kept while one block is swept.
    standing: Option<Standing>,
    candidates: Option<candidates::Candidates>,
    pressure: FxHashMap<Block, Vec<u32>>,
}

pub fn run(function: &mut Function, cx: &mut Context) -> Result<(), Problem> {
    let folds = cx.backend.sink_fold_switch().is_some_and(|switch| cx.settings.flag(switch));
    let into_cycles = cx.settings.flag(&INTO_CYCLES);
    let branches = function.blocks().any(|block| function.successors(block).len() > 1);
    if !branches && !folds && !into_cycles {
        return Ok(());
    }
    let mut sinker = Sinker::new(function, cx, folds);
    while sinker.sweep() {}
    if into_cycles {
        sinker.sink_into_cycles();
    }
    sinker.clear_stale_kills();
    Ok(())
}

impl<'a, 'c> Sinker<'a, 'c> {
    fn new(function: &'a mut Function, cx: &'a mut Context<'c>, folds: bool) -> Self {
        let machine = function.machine;
        let mut changing = UnitSet::all(machine);
        for unit in cx.backend.reserved(function).iter() {
            changing.remove(unit);
        }
        let mut debug_users = FxHashMap::<VReg, Vec<Inst>>::default();
        for inst in function.unordered_insts() {
            for reg in function.instr(inst).phys_defs() {
                changing.add(machine, reg);
            }
        }
        if function.may_have_debug_instrs() {
            for inst in function.all_insts().filter(|&inst| function.instr(inst).is_debug()) {
                for reg in function.instr(inst).regs().filter_map(|operand| operand.reg.virt()) {
                    debug_users.entry(reg).or_default().push(inst);
                }
            }
        }
        Sinker {
            flow: cx.flow(function),
            post_dominators: OnceCell::new(),
            def_use: DefUse::new(function),
            phi_inputs: PhiInputs::new(function),
            debug_users,
            forwardings: SecondaryMap::new(),
            aliases: Aliases::new(cx.ir),
            changing,
            folds,
            stale_kills: FxHashSet::default(),
            fixed: EntitySet::with_capacity(function.inst_count()),
            at_rest: EntitySet::with_capacity(function.block_count()),
            edges: edges::SplitRequests::default(),
            standing: None,
            candidates: None,
            pressure: FxHashMap::default(),
            function,
            cx,
        }
    }

    /// Returns whether anything changed.
    fn sweep(&mut self) -> bool {
        let mut has_changed = false;
        for block in self.function.block_list() {
            if self.flow.order.is_reachable(block) && self.at_rest.insert(block) {
                has_changed |= self.sweep_block(block);
            }
        }
        let split = split_edges(self.function, self.cx.backend, &std::mem::take(&mut self.edges).accepted);
        self.cx.add(EDGES_SPLIT, split);
        if split > 0 {
            self.flow = self.cx.flow(self.function);
            self.post_dominators.take();
        }
        has_changed || split > 0
    }

    fn sweep_block(&mut self, block: Block) -> bool {
        let branches = self.function.successors(block).len() > 1;
        if !branches && !self.folds {
            return false;
        }
        self.standing = None;
        self.candidates = None;
        self.pressure.clear();
        let mut has_changed = false;
        let mut precedes_store = false;
        let mut cursor = self.function.last(block);
        while let Some(inst) = cursor {
            cursor = self.function.previous(inst);
            if self.function.instr(inst).is_debug() || self.function.instr(inst).opcode == Opcode::PSEUDO_PROBE {
                continue;
            }
            if self.folds && self.fold_into_users(inst) {
                has_changed = true;
            } else if branches {
                has_changed |= self.coalesce_copy(inst) || self.try_sink(inst, precedes_store);
            }
            precedes_store = precedes_store || self.orders_loads(inst);
        }
        has_changed
    }

    fn try_sink(&mut self, inst: Inst, precedes_store: bool) -> bool {
        if !self.cx.is_heard(TOPIC) && (self.fixed.contains(inst) || self.stays_for_good(inst)) {
            self.fixed.insert(inst);
            return false;
        }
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
        let function = &*self.function;
        let name = |block: Block| format!("bb.{}", block.as_u32());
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

    fn post_dominators(&self) -> &DominatorTree {
        self.post_dominators.get_or_init(|| DominatorTree::reversed(self.function))
    }

    fn def_of(&self, reg: VReg) -> Option<Inst> {
        self.def_use.defs(self.function, reg).next()
    }

    fn has_one_use(&self, reg: VReg) -> bool {
        let uses = self.def_use[reg].iter().flat_map(|&inst| self.phi_inputs.uses(self.function, inst, reg));
        uses.take(2).count() == 1
    }
}
