//! Follows the stack and frame pointers, and demands that calls and returns find them in place.

use super::*;

impl Lowerer<'_, '_> {
    /// Code without a frame may read the frame pointer that it is going to have.
    pub(super) fn presume_frame_pointer(&mut self, first: Inst) {
        let Some(offset) = self.frame.and_then(|frame| frame.frame_address) else { return };
        let pointer = self.storage.physical(self.backend.frame_registers().frame);
        self.inst = first;
        self.push(Work::from(self.fixed_sum(Origin::Caller, offset)));
        self.write(&pointer, |offset| Source::Result(0, offset));
    }

    /// Whether `def` only says that its instruction uses the stack. What that leaves SP moved by is lowered apart.
    pub(super) fn is_passing_stack_use(&self, def: &RegOperand) -> bool {
        let stack = self.backend.frame_registers().stack;
        def.is_implicit() && def.reg.phys().is_some_and(|reg| self.function.machine.overlap(reg, stack))
    }

    pub(super) fn move_stack(&mut self, amount: i64) {
        let stack = self.stack();
        self.push(Work::from(Sum {
            origin: None,
            terms: smallvec![(stack.clone(), 1, Extension::None)],
            constant: amount,
            bytes: width(&stack),
        }));
        self.write(&stack, |offset| Source::Result(0, offset));
    }

    /// Prologue or epilogue code that the first version does not have. `__builtin_longjmp` has an epilogue's flag
    /// too, but its block neither returns nor goes on.
    pub(super) fn is_frame_code(&self) -> bool {
        let function = self.function;
        let block = self.function.block_of(self.inst);
        let may_have_epilogue = || function.is_return_block(block) || !function.edges(block).is_empty();
        let flags = function.instr(self.inst).flags;
        self.frame.is_some()
            && self.side != BEFORE
            && (flags.contains(InstFlags::FRAME_SETUP)
                || flags.contains(InstFlags::FRAME_DESTROY) && may_have_epilogue())
    }

    pub(super) fn has_own_frame(&self) -> bool {
        self.side != BEFORE
            && self.frame.is_some_and(|frame| frame.noreturn_frames.blocks.contains(self.function.block_of(self.inst)))
    }

    /// A noreturn block's own frame, once it is shown to be in place, stands for the function's.
    pub(super) fn stack_for_call(&mut self) -> Location {
        let stack = self.stack();
        let Some(frame) = self.frame.filter(|_| self.has_own_frame()) else { return stack };
        let expected = self.push(Work::from(self.fixed_sum(Origin::Caller, -frame.noreturn_frames.depth)));
        let bytes = width(&stack);
        self.program.demands.push((
            expected,
            Demand::Holds(stack, expected),
            "SP is not just below this block's own frame",
        ));
        self.in_temporary(Work::from(self.fixed_sum(frame.bottom.0, frame.bottom.1)), bytes)
    }

    pub(super) fn demand_restored(&mut self) {
        let Some((frame, (stack, initial))) = self.frame.zip(self.program.initial_stack.clone()) else { return };
        let expected = self.push(Work::from(initial));
        self.program.demands.push((
            expected,
            Demand::Holds(smallvec![stack], expected),
            "SP is not back where it was on entry",
        ));
        for &reg in &frame.callee_saved {
            let location = self.storage.physical(reg);
            self.program.demands.push((
                expected,
                Demand::Unchanged(location),
                "a callee-saved register or the return address has not come back",
            ));
        }
    }
}
