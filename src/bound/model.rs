//! What each value pays for where it is, as penalties on yes-or-no variables.
//!
//! Within a block, a value has a *stay* at each instruction that names it, and one for each gap between those. A stay has
//! two variables: whether the value is *held* in a register, and whether it is *dirty*, so that its slot lacks it. A dirty
//! value must be held. To become held costs a reload, and to become clean a store. Either may happen on an edge.

use crate::analysis::{DefUse, Flow, Interval, Labelling, LiveRange, Numbering, Point, Segment, Term, UnionFind};
use crate::cost::{Classifier, Kind};
use crate::machine::{Opcode, Property};
use crate::mir::{Block, Function, Inst, InstrRef, Slot, VReg};
use crate::regalloc::crowding::{BETWEEN, MOMENTS, Points, READS, WRITES, moment, moments_of};
use crate::regalloc::spill::only_records;
use crate::target::Backend;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::Range;

const YES: Term = Term::Given(true);
const NO: Term = Term::Given(false);

/// A stay that takes registers at some crowded points.
pub struct Claim {
    pub held: Term,
    pub registers: i32,
    pub points: Range<u32>,
}

/// Values that copies join, whose choices bear on each other.
#[derive(Default)]
pub struct Web {
    pub labelling: Labelling,
    pub claims: Vec<Claim>,
}

pub struct Model {
    pub webs: Vec<Web>,
    /// For the constants that the code puts straight into physical registers.
    pub fixed_cost: f64,
}

#[derive(Clone, Copy)]
struct Stay {
    held: Term,
    dirty: Term,
    /// What it costs to get this value into a register.
    fetch: f64,
}

struct Builder<'a> {
    function: &'a Function,
    backend: &'a dyn Backend,
    flow: &'a Flow,
    numbering: &'a Numbering,
    def_use: &'a DefUse,
    points: &'a Points,
    classifier: Classifier<'a>,
    /// A copy of the function with a slot for each size, on which the target is asked about folds.
    with_slots: Function,
    slots: BTreeMap<u64, Slot>,
    web: Web,

    ranges: FxHashMap<VReg, &'a LiveRange>,
    /// The stays of the source and of the result of each copy in the web.
    copies: BTreeMap<Inst, [Option<Stay>; 2]>,
}

/// The result and the source, if `instr` only passes a value from one virtual register to another.
fn passes_on(instr: InstrRef) -> Option<[VReg; 2]> {
    let (to, from) = instr.as_copy()?;
    let regs = [to.reg.virt()?, from.reg.virt()?];
    (!to.reads() && from.reads() && regs[0] != regs[1]).then_some(regs)
}

/// Whether `def` makes a number just after a branch, which may have found that number in its register.
fn follows_a_test(function: &Function, def: Inst) -> bool {
    let &[from] = function.predecessors(function.block_of(def)) else { return false };
    function.edges(from).len() > 1 && function.instr(def).imm_at(1).is_some()
}

impl Builder<'_> {
    /// What it costs during `part` to get the result of `def` into a register, if that needs no store.
    fn remat_price(&self, def: Inst, part: &Segment) -> Option<f64> {
        if self.classifier.kind(def) == Some(Kind::Remat) && !self.function.is(def, Property::Meta) {
            // A copy of a constant register may vanish, with its users reading that register.
            return Some(if self.function.instr(def).opcode == Opcode::COPY { 0.0 } else { Kind::Remat.price() });
        } else if self.backend.is_rematerializable(self.function, def) || self.may_replace_its_copy(def) {
            return Some(0.0);
        }
        // The cost model cannot tell a rematerialisation from live operands from ordinary work.
        let after_def = self.numbering.of(def).dead();
        let is_fit = self.function.is(def, Property::Rematerializable)
            && (!self.function.is(def, Property::MayLoad) || self.function.is_invariant_load(def));
        let may_be_repeated = is_fit && self.operands_are_live(def, after_def..after_def);
        may_be_repeated
            .then(|| if self.operands_are_live(def, part.start..part.end) { 0.0 } else { Kind::Reload.price() })
    }

    /// Whether each register that `def` reads, and does not write, is live at some time from the first point to the last.
    fn operands_are_live(&self, def: Inst, points: Range<Point>) -> bool {
        let instr = self.function.instr(def);
        instr.uses().filter_map(|operand| operand.reg.virt()).all(|reg| {
            !instr.writes(reg)
                && self.ranges[&reg].onwards(points.start).first().is_some_and(|segment| segment.start <= points.end)
        })
    }

    /// Whether the only user of `def` is a copy, into whose place an allocator may move it.
    fn may_replace_its_copy(&self, def: Inst) -> bool {
        let function = self.function;
        let Some(result) = function.instr(def).defs().next().and_then(|result| result.reg.virt()) else { return false };
        let &[first, second] = &self.def_use[result][..] else { return false };
        let user = function.instr(if first == def { second } else { first });
        passes_on(user).is_some_and(|[_, from]| from == result)
            && function.is_removable(def)
            && !function.is(def, Property::MayLoad)
            && function.instr(def).as_copy().is_none()
    }

    /// What `inst` costs more with `reg` in memory, if it can do without a register.
    fn price_in_memory(&mut self, inst: Inst, reg: VReg) -> Option<f64> {
        let instr = self.function.instr(inst);
        let is_glue = matches!(instr.opcode, Opcode::SUBREG_TO_REG | Opcode::INSERT_SUBREG)
            || instr.as_copy().is_some_and(|(to, from)| to.reg.is_virtual() && from.reg.is_virtual());
        if is_glue
            || self.may_replace_its_copy(inst)
            || self.function.is(inst, Property::Meta)
            || only_records(instr, reg)
        {
            return Some(0.0);
        }
        let size = self.function.machine.spill_size(self.function.class(reg));
        let alignment = self.function.machine.spill_alignment(self.function.class(reg));
        let slot = *self.slots.entry(size).or_insert_with(|| self.with_slots.frame.add_spill_slot(size, alignment));
        let own: Vec<usize> =
            instr.indexed_regs().filter(|(_, operand)| operand.reg == reg).map(|(index, _)| index).collect();
        if instr.as_copy().is_some() {
            return Some(Kind::Reload.price());
        }
        self.backend.fold_slot(&self.with_slots, self.with_slots.instr(inst), &own, slot)?;
        Some(Kind::Folded.price() * f64::from(u8::from(instr.reads(reg)) + u8::from(instr.writes(reg))))
    }

    fn claim(&mut self, reg: VReg, held: Term, moments: Range<usize>) {
        let points = self.points.during(reg, &moments);
        if !points.is_empty() {
            self.web.claims.push(Claim { held, registers: self.points.width(reg), points });
        }
    }

    fn link(&mut self, from: Stay, to: Stay, frequency: f64) {
        self.web.labelling.charge_unless_implied(to.held, from.held, from.fetch * frequency);
        self.web.labelling.charge_unless_implied(from.dirty, to.dirty, Kind::Spill.price() * frequency);
    }

    /// The stay for `moments`, in which no instruction names `reg`. It is clean if the one before it is.
    fn gap(&mut self, reg: VReg, moments: Range<usize>, fetch: f64, may_be_dirty: bool) -> Stay {
        if self.points.is_clobbered(self.function.class(reg), &moments) {
            return Stay { held: NO, dirty: NO, fetch };
        }
        let held = self.web.labelling.variable();
        let dirty = if may_be_dirty { self.web.labelling.variable() } else { NO };
        self.web.labelling.charge_unless_implied(dirty, held, f64::INFINITY);
        self.claim(reg, held, moments);
        Stay { held, dirty, fetch }
    }

    /// The stay at `inst`, which reads `reg`. `remat` is the definition, if the value can be rematerialised.
    fn reading(&mut self, reg: VReg, inst: Inst, before: Stay, remat: Option<Inst>) -> Stay {
        let frequency = self.flow.frequency[self.function.block_of(inst)];
        let instr = self.function.instr(inst);
        if passes_on(instr).is_some() {
            // One reload here serves both the copy and later reads. It claims nothing, since the two may share a register.
            let stay = Stay { held: self.web.labelling.variable(), ..before };
            self.web.labelling.charge_unless_implied(stay.dirty, stay.held, f64::INFINITY);
            self.link(before, stay, frequency);
            self.copies.entry(inst).or_default()[0] = Some(stay);
            return stay;
        }
        let mut held = YES;
        if let Some(mut price) = self.price_in_memory(inst, reg) {
            if let Some(def) = remat {
                let is_absorbed = instr.as_copy().is_none()
                    && (self.function.is(def, Property::FoldableAsLoad) || self.function.is(def, Property::MayLoad));
                price = if is_absorbed { 0.0 } else { price.min(before.fetch) };
            }
            held = self.web.labelling.variable();
            self.web.labelling.charge_if(held, false, price * frequency);
            self.web.labelling.charge_unless_implied(before.dirty, held, f64::INFINITY);
        }
        let stay = Stay { held, ..before };
        self.link(before, stay, frequency);
        let point = self.numbering.of(inst);
        self.claim(reg, held, moment(point, READS)..moment(point, BETWEEN));
        stay
    }

    /// Whether the register of a constant may have it without `def`: hoisted out of a loop, or known from a branch.
    fn may_be_there_already(&self, def: Inst, segment: &Segment) -> bool {
        let block = self.function.block_of(def);
        if segment.end < self.numbering.span(block).end {
            self.flow.cycles.of(block).is_some()
        } else {
            follows_a_test(self.function, def)
        }
    }

    /// The stay at the definition that starts `segment`. `read` is that of the old value, if the instruction reads it.
    fn writing(&mut self, reg: VReg, inst: Inst, segment: &Segment, read: Option<Stay>) -> Stay {
        let fetch = Kind::Reload.price();
        if let Some(fetch) = self.remat_price(inst, segment) {
            return Stay { held: Term::Given(self.may_be_there_already(inst, segment)), dirty: NO, fetch };
        }
        let held = match (read, self.price_in_memory(inst, reg)) {
            (Some(read), _) => read.held,
            (None, None) => YES,
            (None, Some(price)) => {
                let held = self.web.labelling.variable();
                self.web.labelling.charge_if(held, false, price * self.flow.frequency[self.function.block_of(inst)]);
                held
            }
        };
        let mut stay = Stay { held, dirty: held, fetch };
        if passes_on(self.function.instr(inst)).is_some() {
            // The two may share a slot, in which case a clean value stays clean.
            stay.dirty = self.web.labelling.variable();
            self.web.labelling.charge_unless_implied(stay.dirty, held, f64::INFINITY);
            self.copies.entry(inst).or_default()[1] = Some(stay);
        }
        let first = if read.is_some() { moment(segment.start, WRITES) } else { moments_of(segment).start };
        self.claim(reg, held, first..moment(segment.start, MOMENTS));
        stay
    }

    /// Adds the stays of the part of `segment` that lies in `block`. `read` is the last stay of the segment before. Returns
    /// the first stay and the last.
    fn add_part(
        &mut self,
        reg: VReg,
        range: &LiveRange,
        segment: &Segment,
        block: Block,
        read: Option<Stay>,
    ) -> [Stay; 2] {
        let span = self.numbering.span(block);
        let part = Segment { start: segment.start.max(span.start), end: segment.end.min(span.end), ..*segment };
        let frequency = self.flow.frequency[block];
        let def = range.values[segment.value as usize].inst();
        let remat = def.filter(|&def| self.remat_price(def, &part).is_some());
        let fetch = def.and_then(|def| self.remat_price(def, &part)).unwrap_or(Kind::Reload.price());
        let moments = moments_of(&part);
        let mut next = moments.start;
        let mut stays: Vec<Stay> = Vec::new();
        if let Some(def) = def
            && part.start > span.start
        {
            let read = if self.function.instr(def).reads(reg) { read } else { None };
            stays.push(self.writing(reg, def, &part, read));
            next = moment(part.start, MOMENTS);
        }
        let insts = &self.def_use[reg];
        let later = &insts[insts.partition_point(|&inst| self.numbering.of(inst) <= part.start)..];
        let within = later.iter().copied().take_while(|&inst| self.numbering.of(inst) < part.end);
        let readers: Vec<Inst> = within.filter(|&inst| self.function.instr(inst).reads(reg)).collect();
        for reader in readers.into_iter().map(Some).chain([None]) {
            let until = reader.map_or(moments.end, |inst| moment(self.numbering.of(inst), READS));
            if reader.is_none() && part.end < span.end && !stays.is_empty() {
                break;
            }
            let gap = self.gap(reg, next..until.max(next), fetch, remat.is_none());
            if let Some(&before) = stays.last() {
                self.link(before, gap, frequency);
            }
            stays.push(gap);

            if let Some(inst) = reader {
                stays.push(self.reading(reg, inst, gap, remat));
                next = until + BETWEEN;
            }
        }

        [stays[0], stays[stays.len() - 1]]
    }

    fn add_value(&mut self, reg: VReg, range: &LiveRange) {
        let mut entries = Vec::new();
        let mut exits = FxHashMap::default();
        let mut last = None;

        for segment in &range.segments {
            let first_rank = self.numbering.rank(self.numbering.block_at(segment.start));
            for rank in (first_rank..self.numbering.rank_count())
                .take_while(|&rank| self.numbering.start_of_rank(rank) < segment.end)
            {
                let block = self.numbering.block_of_rank(rank);
                let span = self.numbering.span(block);
                let [entry, exit] = self.add_part(reg, range, segment, block, last);
                last = Some(exit);
                if segment.start <= span.start {
                    entries.push((block, entry));
                }
                if segment.end >= span.end {
                    exits.insert(block, exit);
                }
            }
        }
        for (block, entry) in entries {
            for &from in self.function.predecessors(block) {
                if let Some(&exit) = exits.get(&from) {
                    self.link(
                        exit,
                        entry,
                        self.flow.frequency[from] * self.function.edge_probability(from, block).fraction(),
                    );
                }
            }
        }
    }

    fn finish_web(&mut self) -> Web {
        for (inst, stays) in std::mem::take(&mut self.copies) {
            if let [Some(from), Some(to)] = stays {
                self.link(from, to, self.flow.frequency[self.function.block_of(inst)]);
            }
        }
        std::mem::take(&mut self.web)
    }
}

impl Model {
    pub fn new(
        function: &Function,
        backend: &dyn Backend,
        flow: &Flow,
        numbering: &Numbering,
        def_use: &DefUse,
        points: &Points,
        intervals: &[(VReg, Interval)],
    ) -> Self {
        let classifier = Classifier::new(function, backend);
        let mut joined = UnionFind::new(function.vregs.len());
        let mut fixed_cost = 0.0;
        for inst in function.all_insts() {
            let instr = function.instr(inst);
            if let Some([to, from]) = passes_on(instr) {
                joined.join(to.as_u32(), from.as_u32());
            } else if instr.defs().next().is_some_and(|def| !def.reg.is_virtual())
                && !function.is(inst, Property::Meta)
                && classifier.kind(inst) == Some(Kind::Remat)
                && !follows_a_test(function, inst)
            {
                fixed_cost += Kind::Remat.price() * flow.frequency[function.block_of(inst)];
            }
        }
        let mut members = BTreeMap::<u32, Vec<&(VReg, Interval)>>::new();
        for value in intervals {
            members.entry(joined.root(value.0.as_u32())).or_default().push(value);
        }
        let mut builder = Builder {
            function,
            backend,
            flow,
            numbering,
            def_use,
            points,
            classifier,
            with_slots: function.clone(),
            slots: BTreeMap::new(),
            web: Web::default(),

            ranges: intervals.iter().map(|(reg, interval)| (*reg, &interval.whole)).collect(),
            copies: BTreeMap::new(),
        };
        let mut webs = Vec::new();
        for values in members.values() {
            for (reg, interval) in values {
                builder.add_value(*reg, &interval.whole);
            }
            webs.push(builder.finish_web());
        }
        Model { webs, fixed_cost }
    }
}
