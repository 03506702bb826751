//! Hints: the physical registers that would make a register's copies vanish, or its instructions shorter.

use crate::machine::{Opcode, PReg, SubReg};
use crate::mir::{Inst, Reg, VReg};
use crate::regalloc::Editor;
use smallvec::SmallVec;

/// How many instructions may be looked at for the sake of one other register's hint. A wide PHI leaves a register with
/// thousands of copies, each to a register that could ask about it. Few functions have this many for one register.
pub const MOST_WEIGHED: usize = 1024;

/// Copies join part `own` of a register to part `other` of `partner`, this often.
#[derive(Clone, Copy)]
pub struct Hint {
    pub partner: Reg,
    own: SubReg,
    other: SubReg,
    frequency: f32,
}

impl Hint {
    /// The hint that `inst` gives `reg`, if it is a copy.
    #[inline(always)]
    fn at(editor: &Editor, inst: Inst, reg: VReg) -> Option<Hint> {
        let is_copy = matches!(editor.function().instr(inst).opcode, Opcode::COPY | Opcode::SUBREG_TO_REG);
        if is_copy { Self::of_copy(editor, inst, reg) } else { None }
    }

    fn of_copy(editor: &Editor, inst: Inst, reg: VReg) -> Option<Hint> {
        let instr = editor.function().instr(inst);
        let (to, from) = match instr.opcode {
            Opcode::SUBREG_TO_REG => (instr.reg_at(0).part(SubReg(instr.imm_at(3)? as u16)), *instr.reg_at(2)),
            _ => instr.as_copy()?,
        };
        let (own, other) = if to.reg == reg { (to, from) } else { (from, to) };
        let is_reserved = |partner| editor.registers().reserved.meets(editor.function().machine, partner);
        if other.reg == reg || other.reg.phys().is_some_and(is_reserved) {
            return None;
        }
        Some(Hint { partner: other.reg, own: own.sub, other: other.sub, frequency: editor.frequency_at(inst) as f32 })
    }

    /// The physical register in which `reg` would satisfy the hint, as things stand.
    pub fn resolve(self, editor: &Editor, reg: VReg) -> Option<PReg> {
        let function = editor.function();
        let partner = match self.partner.virt() {
            Some(partner) => editor.assigned(partner)?,
            None => self.partner.phys()?,
        };
        let shared = function.machine.sub_register(partner, self.other)?;
        function.machine.super_register(shared, self.own, function.class(reg))
    }

    fn key(&self) -> (Reg, SubReg, SubReg) {
        (self.partner, self.own, self.other)
    }
}

/// The hints of `reg`: those of physical registers first, and then the most frequent.
pub fn collect(editor: &Editor, reg: VReg) -> SmallVec<[Hint; 4]> {
    let mut hints = SmallVec::<[Hint; 4]>::new();
    for &inst in editor.insts_of(reg) {
        if let Some(hint) = Hint::at(editor, inst, reg) {
            hints.push(hint);
        }
    }
    let given = editor.function().vregs[reg].hint;
    if given != Reg::NONE {
        hints.push(Hint { partner: given, own: SubReg::WHOLE, other: SubReg::WHOLE, frequency: 0.0 });
    }
    if hints.len() > 1 {
        merge_repeats(&mut hints);
        hints.sort_by(|a, b| {
            a.partner.is_virtual().cmp(&b.partner.is_virtual()).then(b.frequency.total_cmp(&a.frequency))
        });
    }
    hints
}

fn merge_repeats(hints: &mut SmallVec<[Hint; 4]>) {
    hints.sort_by_key(Hint::key);
    hints.dedup_by(|later, first| {
        let is_repeat = later.key() == first.key();
        if is_repeat {
            first.frequency += later.frequency;
        }
        is_repeat
    });
}

/// Whether `reg` has so many instructions that it is not moved for the sake of another's hint or convenience.
pub fn is_unwieldy(editor: &Editor, reg: VReg) -> bool {
    editor.insts_of(reg).len() > MOST_WEIGHED
}

/// How often the copies run that vanish if `reg` is in `candidate`.
pub fn saving(editor: &Editor, reg: VReg, candidate: PReg) -> f64 {
    saving_among(editor, reg, candidate, |_| true)
}

/// [`saving`], of just the copies that pass `counts`.
pub fn saving_among(editor: &Editor, reg: VReg, candidate: PReg, counts: impl Fn(Inst) -> bool) -> f64 {
    let mut total = 0.0;
    for &inst in editor.insts_of(reg) {
        if let Some(hint) = Hint::at(editor, inst, reg)
            && counts(inst)
            && hint.resolve(editor, reg) == Some(candidate)
        {
            total += f64::from(hint.frequency);
        }
    }
    total
}

/// The physical registers to try for one virtual register.
pub struct Candidates {
    /// The hints, and then the rest in the order of allocation.
    pub list: SmallVec<[PReg; 32]>,
    /// How many of them are hints.
    pub hinted: usize,
    /// The best hint that can be satisfied now, or else the best.
    pub best_hint: Option<Hint>,
}

impl Candidates {
    pub fn of(editor: &Editor, reg: VReg) -> Self {
        let hints = collect(editor, reg);
        let order = editor.order(reg);
        let mut candidates = Candidates { list: SmallVec::new(), hinted: 0, best_hint: hints.first().copied() };
        for &hint in &hints {
            if let Some(hinted) = hint.resolve(editor, reg)
                && candidates.add_hint(hinted, order)
                && candidates.hinted == 1
            {
                candidates.best_hint = Some(hint);
            }
        }
        if editor.backend().has_short_forms() {
            for &inst in editor.insts_of(reg) {
                candidates.add_short_forms(editor, inst, reg, order);
            }
        }
        candidates.add_rest(order);
        candidates
    }

    fn add_hint(&mut self, hinted: PReg, order: &[PReg]) -> bool {
        let is_new = order.contains(&hinted) && !self.list.contains(&hinted);
        if is_new {
            self.list.push(hinted);
            self.hinted += 1;
        }
        is_new
    }

    /// Adds the registers that give `inst` its shorter encoding, by reusing a source for the result.
    fn add_short_forms(&mut self, editor: &Editor, inst: Inst, reg: VReg, order: &[PReg]) {
        let function = editor.function();
        let instr = function.instr(inst);
        let Some((count, class)) = editor.backend().short_form(instr) else { return };
        let Some((result, sources)) = instr.operands.get(..=count).map(|operands| operands.split_at(1)) else { return };
        let partners = if result[0].virt() == Some(reg) {
            sources
        } else if sources.iter().any(|source| source.virt() == Some(reg)) {
            result
        } else {
            return;
        };
        for partner in partners.iter().filter_map(|partner| editor.assigned(partner.virt()?)) {
            if class.is_none_or(|class| function.machine.contains(class, partner)) {
                self.add_hint(partner, order);
            }
        }
    }

    fn add_rest(&mut self, order: &[PReg]) {
        self.list.extend_from_slice(order);
        for position in 0..self.hinted {
            if let Some(repeat) = self.list[self.hinted..].iter().position(|&other| other == self.list[position]) {
                self.list.remove(self.hinted + repeat);
            }
        }
    }
}
