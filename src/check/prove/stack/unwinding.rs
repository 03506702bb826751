//! Holds call-frame information against what the code does. Before each instruction, the row must give the caller's SP,
//! and say where each register of the caller's is. Rows are followed along the edges, as llc's later passes do.

use super::layout::Layout;
use crate::check::prove::finding::Finding;
use crate::check::prove::steps::{Address, Origin, Program, Role, Source, Step, Work, Write};
use crate::check::prove::storage::{Home, Storage, Variable, width};
use crate::machine::{PReg, Property};
use crate::mir::{Cfa, Cfi, Function, Inst, InstFlags, UnwindRow};
use crate::semantics::Abi;
use smallvec::SmallVec;

/// The DWARF operation that only tells a landing pad how much has been pushed.
const ARGUMENTS_SIZE: &str = "0x2e";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Held {
    Address(i64),
    /// What this register had on entry.
    Callers(Variable),
}

/// What variables hold from a byte on, where that is of use to an unwinder.
type Holdings = SmallVec<[(Variable, u16, Held); 16]>;

#[derive(Clone)]
struct State {
    holdings: Holdings,
    row: UnwindRow,
    remembered: Vec<UnwindRow>,
}

struct Walker<'a, 's> {
    program: &'a Program<'a>,
    layout: &'a Layout,
    storage: &'a mut Storage<'s>,
    abi: Abi,
    /// By the names that directives use.
    preserved: Vec<(PReg, Variable)>,
    is_asynchronous: bool,
}

fn is_asynchronous(function: &Function) -> bool {
    function.attributes.has_asynchronous_unwind_table() && !function.attributes.has("minsize")
}

pub fn check(
    program: &Program,
    layout: &Layout,
    storage: &mut Storage,
    abi: Abi,
    preserved: &[PReg],
) -> Option<Box<Finding>> {
    let function = program.function;
    let is_beyond = |step: &Step| match step.work {
        Work::Directive(Cfi::Escape(bytes)) => !function[bytes].starts_with(ARGUMENTS_SIZE),
        Work::Directive(directive) => matches!(directive, Cfi::Register(..) | Cfi::RelOffset(..) | Cfi::Undefined(_)),
        _ => false,
    };
    let has_table =
        abi.has_dwarf_unwinding && function.attributes.needs_unwind_table() && !function.attributes.has("naked");
    if !has_table || program.steps.iter().any(is_beyond) {
        return None;
    }
    // No unwinder restores a predicate, a short mask, or more than the low bytes of a vector register.
    let is_word =
        |&reg: &PReg| (4..=8).contains(&function.machine.reg_bytes(reg)) && width(&storage.of_physical(reg)) >= 4;
    let named: Vec<PReg> = preserved.iter().copied().filter(is_word).collect();
    let preserved =
        named.iter().filter_map(|&reg| Some((function.machine.cfi_register(reg)?, storage.variable_of(reg)))).collect();
    Walker {
        program,
        layout,
        storage,
        abi,
        preserved,
        is_asynchronous: is_asynchronous(function) && !abi.unwinds_only_calls,
    }
    .run()
}

impl Walker<'_, '_> {
    fn run(&mut self) -> Option<Box<Finding>> {
        let program = self.program;
        let order = program.reverse_postorder();
        let mut states: Vec<Option<State>> = vec![None; program.runs.len()];
        states[0] = Some(self.initial());
        // Holdings only shrink, and the last round sees them all.
        loop {
            let mut has_changed = false;
            let mut finding = None;
            let mut is_done = vec![false; program.runs.len()];
            for &run in &order {
                let Some(mut state) = states[run as usize].clone() else { continue };
                is_done[run as usize] = true;
                self.run_steps(run, &mut state, &mut finding);
                for &(_, to) in &program.runs[run as usize].exits {
                    let known = states[to as usize].get_or_insert_with(|| state.clone());
                    let count = known.holdings.len();
                    known.holdings.retain(|holding| state.holdings.contains(holding));
                    has_changed |= is_done[to as usize] && known.holdings.len() < count;
                    if self.is_asynchronous
                        && known.row != state.row
                        && self.first_row(to, known) != self.first_row(to, &state)
                    {
                        let message = "the call-frame information differs between the ways into this block";
                        finding.get_or_insert_with(|| Finding::new(message, None, program.runs[to as usize].source));
                    }
                }
            }
            if !has_changed {
                return finding;
            }
        }
    }

    fn initial(&mut self) -> State {
        let machine = self.program.function.machine;
        let reg = machine.cfi_register(self.abi.stack_pointer).unwrap_or(self.abi.stack_pointer);
        let holdings = self.preserved.iter().map(|&(_, variable)| (variable, 0, Held::Callers(variable))).collect();
        State { holdings, row: UnwindRow::new(Cfa { reg, offset: -self.abi.entry_offset() }), remembered: Vec::new() }
    }

    /// The row after the directives with which `run` starts.
    fn first_row(&self, run: u32, state: &State) -> UnwindRow {
        let mut state = state.clone();
        for step in self.program.steps_of(run) {
            match step.work {
                Work::Directive(directive) => direct(&mut state, directive),
                _ if self.program.function.is(step.inst, Property::Meta) => {}
                _ => break,
            }
        }
        state.row
    }

    fn run_steps(&mut self, run: u32, state: &mut State, finding: &mut Option<Box<Finding>>) {
        let program = self.program;
        let mut last = None;
        let mut is_checked = false;
        for step in program.steps_of(run) {
            if is_part_of_longjmp(program.function, step.inst) {
                return;
            }
            let is_first = last.replace(step.inst) != Some(step.inst);
            let is_call = step.operation().is_some_and(|operation| operation.role == Role::Call);
            let is_seen = is_call || self.is_asynchronous && is_first && run > 0 && self.has_address(step.inst);
            if is_seen && finding.is_none() && !std::mem::replace(&mut is_checked, true) {
                *finding = self.fault(state).map(|message| Finding::new(message, None, program.source_of(step)));
            }
            if let Work::Directive(directive) = step.work {
                direct(state, directive);
                is_checked = false;
            } else if self.follow(step, &mut state.holdings) {
                is_checked = false;
            }
        }
    }

    fn has_address(&self, inst: Inst) -> bool {
        let function = self.program.function;
        let pair = function.code_before(function.before(inst)).map(|previous| [previous, inst]);
        let opcodes = pair.map(|pair| pair.map(|inst| function.instr(inst).opcode));
        !function.is(inst, Property::Meta) && (opcodes.is_none() || opcodes != self.abi.fused_pair)
    }

    /// Returns whether `holdings` has changed.
    fn follow(&self, step: &Step, holdings: &mut Holdings) -> bool {
        let program = self.program;
        let held = |variable, start| {
            holdings.iter().find(|holding| (holding.0, holding.1) == (variable, start)).map(|holding| holding.2)
        };
        let mut gained = SmallVec::<[_; 2]>::new();
        for write in program.writes_of(step).iter().filter(|write| write.to.len >= self.abi.word) {
            let value = match (write.source, step.work, program.inputs_of(step)) {
                (Source::Copy(from), ..) => held(from.variable, from.start),
                (Source::Result(..), Work::Address(Address { origin: Origin::Caller, offset }), _) => {
                    Some(Held::Address(offset))
                }
                // A signature leaves the address as it is.
                (Source::Result(..), Work::Sum { constant, bytes: 8 }, [input])
                    if constant << 16 == 0 && input.factor == 1 =>
                {
                    program.chunks_of(input).first().and_then(|from| held(from.variable, from.start))
                }
                _ => None,
            };
            gained.extend(value.map(|value| (write.to.variable, write.to.start, value)));
        }
        let count = holdings.len();
        // Flags that call a register dead do not change what the hardware holds.
        let is_real = |write: &&Write| {
            self.storage.home(write.to.variable) == Home::Slot || !program.function.is(step.inst, Property::Meta)
        };
        for write in program.clobbers_of(step).iter().chain(program.writes_of(step)).filter(is_real) {
            let is_hit = |start: u16| write.clears || write.to.start < start + self.abi.word && start < write.to.end();
            holdings.retain(|&mut (variable, start, _)| variable != write.to.variable || !is_hit(start));
        }
        let has_changed = holdings.len() < count || !gained.is_empty();
        holdings.extend(gained);
        has_changed
    }

    fn fault(&mut self, state: &State) -> Option<String> {
        let machine = self.program.function.machine;
        let Cfa { reg, offset } = state.row.cfa;
        if !state.holdings.contains(&(self.storage.variable_of(reg), 0, Held::Address(-offset))) {
            return Some(format!(
                "the caller's SP is not at ${} {offset:+}, as the call-frame information says",
                machine.reg_name(reg)
            ));
        }
        for &(reg, variable) in &self.preserved {
            let name = machine.reg_name(reg);
            let Some(offset) = state.row.save_of(reg) else {
                if state.holdings.contains(&(variable, 0, Held::Callers(variable))) {
                    continue;
                }
                return Some(format!(
                    "${name} has lost the caller's value, and the call-frame information does not say where that is"
                ));
            };
            let address = Address { origin: Origin::Caller, offset: offset.into() };
            let place = self
                .layout
                .private_at(address, 1)
                .first()
                .and_then(|extent| Some((extent.variable?, address.offset - extent.start.offset)));
            if !place
                .is_some_and(|(slot, start)| state.holdings.contains(&(slot, start as u16, Held::Callers(variable))))
            {
                return Some(format!(
                    "the caller's ${name} is not at {offset:+} from the caller's SP, as the call-frame information says"
                ));
            }
        }
        None
    }
}

/// `__builtin_longjmp` loads another frame's FP and SP, and jumps there. No row could describe that.
fn is_part_of_longjmp(function: &Function, inst: Inst) -> bool {
    let block = function.block_of(inst);
    let jumps_away = |last: Inst| function.is(last, Property::IndirectBranch) && !function.is(last, Property::Return);
    function.instr(inst).flags.contains(InstFlags::FRAME_DESTROY)
        && function.edges(block).is_empty()
        && function.terminators(block).last().is_some_and(jumps_away)
}

fn direct(state: &mut State, directive: Cfi) {
    match directive {
        Cfi::RememberState => state.remembered.push(state.row.clone()),
        Cfi::RestoreState => state.row = state.remembered.pop().unwrap_or(state.row.clone()),
        // What a row cannot express does not bear on where registers are.
        _ => _ = state.row.apply(directive),
    }
}
