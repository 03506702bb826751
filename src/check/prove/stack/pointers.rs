//! Finds the registers that hold known stack addresses, by propagating constants through the code as it stands. No flag
//! is believed, and no shape of prologue is expected.

use super::layout::{Layout, Realignment};
use crate::check::prove::steps::{Address, Origin, Program, Role, Source, Step, Work};
use crate::check::prove::storage::{Chunk, Home, Storage, Variable, ZERO};
use crate::machine::{Opcode, PReg};
use crate::mir::{Cfi, FunctionFlags, InstFlags, escaped_bytes};
use smallvec::SmallVec;
use std::cell::Cell;

/// `DW_CFA_GNU_args_size`
const ARGUMENTS_SIZE: u8 = 0x2e;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Known {
    Number(i64),
    Address(Address),
    /// An offset from the caller's SP, shifted right by this many bits.
    Shifted(i64, u8),
}

/// What holds at one place. Offsets count from the caller's SP.
#[derive(Clone, PartialEq)]
pub struct State {
    values: SmallVec<[(Variable, Known); 4]>,
    /// Absent where paths disagree.
    pub is_signed: Option<bool>,
    /// The stack has been touched at least as far down as this.
    pub touched: i64,
    /// No byte below this has ever held public data.
    pub fresh_below: i64,
    /// The address of a public object in the frame may have been taken.
    pub has_escaped: bool,
    /// The bytes of arguments that an unwinder is told to pop on its way to a landing pad.
    pushed: Option<i64>,
}

impl State {
    pub fn get(&self, variable: Variable) -> Option<Known> {
        self.values.iter().find(|&&(holder, _)| holder == variable).map(|&(_, known)| known)
    }

    pub fn address_in(&self, variable: Variable) -> Option<Address> {
        if let Known::Address(address) = self.get(variable)? { Some(address) } else { None }
    }

    fn meet(&mut self, other: &State) {
        self.values.retain(|&mut (variable, known)| other.get(variable) == Some(known));
        if self.is_signed != other.is_signed {
            self.is_signed = None;
        }
        self.touched = self.touched.max(other.touched);
        self.fresh_below = self.fresh_below.min(other.fresh_below);
        self.has_escaped |= other.has_escaped;
        if self.pushed != other.pushed {
            self.pushed = None;
        }
    }
}

/// Whether `step` seems to be of the prologue. On Windows, the flag is missing from its last step of realignment.
pub fn is_setup(program: &Program, step: &Step) -> bool {
    let function = program.function;
    let is_flagged = |inst| function.instr(inst).flags.contains(InstFlags::FRAME_SETUP);
    let aligns = step.operation().is_some_and(|operation| matches!(operation.role, Role::AlignDown(_)));
    let feeds_it = |earlier| {
        function
            .instr(earlier)
            .phys_defs()
            .any(|reg| function.instr(step.inst).reads(reg) && !function.instr(step.inst).writes(reg))
    };
    is_flagged(step.inst)
        || aligns
            && function.flags.contains(FunctionFlags::WIN_CFI)
            && function.previous(step.inst).is_some_and(|earlier| is_flagged(earlier) && feeds_it(earlier))
}

fn is_landing_pad(program: &Program, run: u32) -> bool {
    let function = program.function;
    if !function.attributes.has_personality {
        return false;
    }
    let first = program.steps_of(run).first();
    let is_label = |step: &Step| function.instr(step.inst).opcode == Opcode::EH_LABEL && step.operation().is_some();
    first.is_some_and(|step| function[function.block_of(step.inst)].is_landing_pad())
        && program.steps_of(run).iter().any(is_label)
}

pub struct Tracker<'a> {
    pub storage: &'a Storage<'a>,
    pub layout: &'a Layout,
    pub word: u16,
    pub stack_pointer: Variable,
    /// SP on entry, from the caller's.
    pub top: i64,
    /// What each register of a [`Work::Pointer`] holds. Without any, no register is followed.
    pub pointers: &'a [(PReg, Address)],
    /// The first that is met.
    pub realignment: Cell<Option<Realignment>>,
}

impl Tracker<'_> {
    fn initial(&self) -> State {
        State {
            values: SmallVec::new(),
            is_signed: Some(false),
            touched: self.top,
            fresh_below: self.top,
            has_escaped: false,
            pushed: Some(0),
        }
    }

    /// The state at the start of each run that can be reached.
    pub fn solve(&self, program: &Program) -> Vec<(u32, State)> {
        let order = program.reverse_postorder();
        if self.pointers.is_empty() {
            return order.into_iter().map(|run| (run, self.initial())).collect();
        }
        let mut states: Vec<Option<State>> = vec![None; program.runs.len()];
        let mut is_due = vec![false; program.runs.len()];
        states[0] = Some(self.initial());
        is_due[0] = true;
        while order.iter().any(|&run| is_due[run as usize]) {
            for &run in &order {
                let Some(mut state) =
                    std::mem::take(&mut is_due[run as usize]).then(|| states[run as usize].clone()).flatten()
                else {
                    continue;
                };
                for step in program.steps_of(run) {
                    self.advance(program, step, &mut state);
                }
                state.values.retain(|&mut (variable, _)| self.storage.home(variable) != Home::Temporary);
                for &(_, to) in &program.runs[run as usize].exits {
                    let landed = is_landing_pad(program, to).then(|| self.after_unwinding(program, &state));
                    let state = landed.as_ref().unwrap_or(&state);
                    let mut met = states[to as usize].clone().unwrap_or_else(|| state.clone());
                    met.meet(state);
                    is_due[to as usize] |= states[to as usize].as_ref() != Some(&met);
                    states[to as usize] = Some(met);
                }
            }
        }
        order.into_iter().filter_map(|run| Some((run, states[run as usize].take()?))).collect()
    }

    /// Code without a frame takes a landing pad to lie outside any call sequence.
    fn after_unwinding(&self, program: &Program, state: &State) -> State {
        let mut landed = state.clone();
        if let Some(stack) = state.address_in(self.stack_pointer) {
            let has_frame = program.function.frame.is_callee_saved_info_valid;
            let address =
                if has_frame { state.pushed.map(|bytes| stack.plus(bytes)) } else { Some(self.pointers[0].1) };
            self.learn(&mut landed, self.stack_pointer, address.map(Known::Address));
        }
        landed
    }

    /// The least and the greatest offset from the caller's SP that `address` may be at.
    pub fn bounds(&self, address: Address) -> Option<(i64, i64)> {
        match (address.origin, self.realignment.get()) {
            (Origin::Caller, _) => Some((address.offset, address.offset)),
            (Origin::Realigned, Some(Realignment { offset, bits })) => {
                let highest = offset.saturating_add(address.offset);
                Some((highest.saturating_sub((1 << bits) - i64::from(self.word)), highest))
            }
            _ => None,
        }
    }

    fn known_in(&self, state: &State, chunks: &[Chunk]) -> Option<Known> {
        match *chunks {
            [Chunk { variable: ZERO, .. }] => Some(Known::Number(0)),
            [Chunk { variable, start: 0, len }] if len >= self.word => state.get(variable),
            _ => None,
        }
    }

    pub fn input(&self, program: &Program, step: &Step, index: usize, state: &State) -> Option<Known> {
        self.known_in(state, program.chunks_of(program.inputs_of(step).get(index)?))
    }

    /// The address of the memory that `step` touches.
    pub fn address_of(&self, program: &Program, step: &Step, state: &State) -> Option<Address> {
        match self.input(program, step, 0, state)? {
            Known::Address(address) if step.operation()?.has_address() => Some(address),
            _ => None,
        }
    }

    /// Only the prologue's realignment gives an origin. The program may align other addresses for its own ends.
    fn realigned(&self, program: &Program, step: &Step, offset: i64, bits: u8) -> Option<Known> {
        if !is_setup(program, step) || bits > 40 {
            return None;
        }
        let own = Realignment { offset, bits };
        let first = self.realignment.get().unwrap_or(own);
        self.realignment.set(Some(first));
        (first == own).then_some(Known::Address(Address { origin: Origin::Realigned, offset: 0 }))
    }

    fn sum(&self, program: &Program, step: &Step, mut constant: i64, state: &State) -> Option<Known> {
        let mut origin = None;
        for input in program.inputs_of(step) {
            let (own, number) = match self.known_in(state, program.chunks_of(input))? {
                Known::Number(number) => (None, number),
                Known::Address(address) if input.factor == 1 && origin.is_none() => {
                    (Some(address.origin), address.offset)
                }
                Known::Shifted(offset, bits)
                    if input.factor == 1 << bits && step.inputs.range().len() == 1 && constant == 0 =>
                {
                    return self.realigned(program, step, offset, bits);
                }
                _ => return None,
            };
            origin = origin.or(own);
            constant = constant.wrapping_add(number.wrapping_mul(input.factor));
        }
        let unused = 64 - 8 * u32::from(self.word);
        let offset = constant << unused >> unused;
        Some(origin.map_or(Known::Number(offset), |origin| Known::Address(Address { origin, offset })))
    }

    /// The first result of `step`, if it is known.
    pub fn result(&self, program: &Program, step: &Step, state: &State) -> Option<Known> {
        match step.work {
            Work::Sum { constant, bytes } if bytes >= self.word => self.sum(program, step, constant, state),
            Work::Address(address) => Some(Known::Address(address)),
            Work::Object(slot) => self.layout.places[slot].map(Known::Address),
            Work::Pointer(reg) => {
                self.pointers.iter().find(|&&(known, _)| known == reg).map(|&(_, to)| Known::Address(to))
            }
            Work::Operation(operation) => match (operation.role, self.input(program, step, 0, state)?) {
                (Role::AlignDown(bits), Known::Address(Address { origin: Origin::Caller, offset })) => {
                    self.realigned(program, step, offset, bits)
                }
                (Role::ShiftRight(bits), Known::Address(Address { origin: Origin::Caller, offset })) if bits < 63 => {
                    Some(Known::Shifted(offset, bits))
                }
                _ => None,
            },
            _ => None,
        }
    }

    pub fn advance(&self, program: &Program, step: &Step, state: &mut State) {
        let function = program.function;
        if function.frame.is_frame_address_taken && function.instr(step.inst).flags.contains(InstFlags::FRAME_SETUP) {
            state.has_escaped = true;
        }
        if !self.pointers.is_empty() {
            self.follow_memory(program, step, state);
        }
        let result = self.result(program, step, state);
        let mut learnt: SmallVec<[(Variable, Option<Known>); 4]> = SmallVec::new();
        for write in program.writes_of(step) {
            let known = match (write.source, step.work) {
                _ if write.to.start >= self.word && !write.clears => continue,
                // A narrow constant, and the zeros above it.
                (Source::Copy(Chunk { variable: ZERO, .. }), Work::Sum { constant, bytes: 4 })
                    if step.inputs.range().is_empty() =>
                {
                    Some(Known::Number((constant as u32).into()))
                }
                _ if write.to.start > 0 || write.to.len < self.word => None,
                (Source::Result(0, 0), _) => result,
                (Source::Copy(chunk), _) => self.known_in(state, &[chunk]),
                _ => None,
            };
            learnt.push((write.to.variable, known));
        }
        let clobbers = program.clobbers_of(step);
        if !clobbers.is_empty() {
            state.values.retain(|&mut (variable, _)| clobbers.iter().all(|write| write.to.variable != variable));
        }
        for (variable, known) in learnt {
            self.learn(state, variable, known);
        }
    }

    fn learn(&self, state: &mut State, variable: Variable, known: Option<Known>) {
        state.values.retain(|&mut (holder, _)| holder != variable);
        let Some(known) = known else { return };
        match self.storage.home(variable) {
            // Temporaries are written before they are read, so those of earlier instructions can go.
            Home::Temporary if variable == 1 => state.values.retain(|&mut (holder, _)| holder >= ZERO),
            Home::Temporary => {}
            Home::Physical(_) if !self.pointers.is_empty() => {
                if let Known::Address(address) = known
                    && variable != self.stack_pointer
                    && !state.has_escaped
                {
                    state.has_escaped = self.layout.locals(self.top).any(|local| local.meets(address, 1));
                }
            }
            _ => return,
        }
        state.values.push((variable, known));
    }

    /// Whether `step` only initialises or probes bytes that the prologue has just allocated.
    pub fn is_scribble(&self, program: &Program, step: &Step, state: &State) -> bool {
        let Some(Role::Store(bytes) | Role::Load(bytes)) = step.operation().map(|operation| operation.role) else {
            return false;
        };
        let highest =
            self.address_of(program, step, state).and_then(|address| self.bounds(address)).map(|(_, highest)| highest);
        program.function.instr(step.inst).flags.contains(InstFlags::FRAME_SETUP)
            && highest.is_some_and(|highest| highest.saturating_add(bytes.into()) <= state.fresh_below)
    }

    fn follow_memory(&self, program: &Program, step: &Step, state: &mut State) {
        let stack = |state: &State| state.address_in(self.stack_pointer).and_then(|address| self.bounds(address));
        match step.work {
            Work::Signature { is_signing, .. } => state.is_signed = Some(is_signing),
            Work::Directive(Cfi::Escape(text)) => {
                if let Some([ARGUMENTS_SIZE, size @ ..]) = escaped_bytes(&program.function[text]).as_deref() {
                    state.pushed = leb128::read::unsigned(&mut &size[..])
                        .ok()
                        .and_then(|bytes| i32::try_from(bytes).ok())
                        .map(i64::from);
                }
            }
            Work::ProbeLoop(_) => {
                if let Some(Known::Address(limit)) = self.input(program, step, 1, state) {
                    state.touched = self.bounds(limit).map_or(state.touched, |(_, highest)| highest.min(state.touched));
                }
            }
            Work::Operation(operation) if operation.reads_memory || operation.writes_memory => {
                let address = self.address_of(program, step, state);
                let bounds = address.and_then(|address| self.bounds(address));
                let is_private = address.is_some_and(|address| !self.layout.private_at(address, 1).is_empty());
                if operation.writes_memory && !is_private && !self.is_scribble(program, step, state) {
                    let lowest = stack(state).map_or(i64::MIN, |(lowest, _)| lowest);
                    state.fresh_below = state.fresh_below.min(lowest).min(bounds.map_or(0, |(lowest, _)| lowest));
                }
                state.touched = bounds.map_or(state.touched, |(_, highest)| highest.min(state.touched));
            }
            _ => {}
        }
    }
}
