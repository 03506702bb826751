//! Lowers SP so that no guard page is skipped, where a function asks for that.

use super::{Emitter, StackOffset};
use crate::mir::{Edge, InstFlags, Probability, Problem};

/// Beyond this many probes, of two instructions each, a loop is shorter.
const MOST_UNROLLED_PROBES: u64 = 4;
/// Where a loop is not possible, this only bounds the code: 16 MiB of frame at the default interval.
const MOST_FORCED_PROBES: u64 = 4096;
/// Every scalable allocation is a multiple of this, so a loop in such steps meets its limit.
const SCALABLE_STRIDE: u64 = 16;

impl Emitter<'_> {
    fn lower_stack_pointer(&mut self, bytes: u64) {
        self.move_stack_pointer(-StackOffset::fixed(bytes as i64));
    }

    /// Touches the memory at SP. A probe counts as frame set-up wherever it stands.
    pub fn probe(&mut self) {
        let store = self.backend.probe();
        self.push(store.flagged(InstFlags::FRAME_SETUP));
    }

    /// The distance between probes, if the function has them.
    pub fn probe_interval(&self) -> Option<u64> {
        self.backend.platform().probe_interval(self.function)
    }

    /// Lowers SP by `bytes`, probing where the function asks for it. A remainder of more than `unprobed`
    /// bytes is probed too.
    pub fn allocate(&mut self, bytes: u64, unprobed: u64) -> Result<(), Problem> {
        let Some(interval) = self.probe_interval() else {
            self.lower_stack_pointer(bytes);
            return Ok(());
        };
        let pages = bytes / interval;
        if pages > MOST_UNROLLED_PROBES && !self.keeps_block {
            self.probe_loop(StackOffset::fixed((pages * interval) as i64), interval, pages)?;
        } else if pages > MOST_FORCED_PROBES {
            return Err(Problem::new("the frame is too large to probe without a loop, and its block cannot be split"));
        } else {
            for _ in 0..pages {
                self.lower_stack_pointer(interval);
                self.probe();
            }
        }
        let remainder = bytes % interval;
        self.lower_stack_pointer(remainder);
        if remainder > unprobed {
            self.probe();
        }
        Ok(())
    }

    /// Lowers SP by `bytes` times `vscale`, which is at most `largest_scale`.
    pub(super) fn allocate_scaled(&mut self, bytes: u64, largest_scale: u64) -> Result<(), Problem> {
        let whole = StackOffset::scalable(bytes as i64);
        let interval = if bytes > 0 { self.probe_interval() } else { None };
        let Some(interval) = interval else {
            self.move_stack_pointer(-whole);
            return Ok(());
        };
        let chunk = interval / largest_scale / SCALABLE_STRIDE * SCALABLE_STRIDE;
        if bytes > chunk * MOST_UNROLLED_PROBES {
            return self.probe_loop(whole, SCALABLE_STRIDE, bytes.div_ceil(SCALABLE_STRIDE) + 1);
        }
        for done in (0..bytes).step_by(chunk as usize) {
            self.move_stack_pointer(-StackOffset::scalable(chunk.min(bytes - done) as i64));
            self.probe();
        }
        Ok(())
    }

    /// `trips` only sets the probability of the branch.
    fn probe_loop(&mut self, bytes: StackOffset, stride: u64, trips: u64) -> Result<(), Problem> {
        let stack = self.backend.frame_registers().stack;
        let limit = self.loop_scratch.ok_or_else(|| Problem::new("no register is free for the stack-probe loop"))?;
        self.backend.add(self, limit.into(), stack, -bytes);
        // SP differs on each trip, so the limit stands in for it.
        let final_offset = self.cfa_offset_from(stack.into()).map(|offset| offset + bytes);
        if let Some(offset) = final_offset {
            self.define_cfa(limit, offset);
        }
        let head = self.place.block;
        let tail = self.function.split_block(self.place);
        let body = self.function.add_block_after(head);
        self.function.add_edge(head, Edge { to: body, probability: Probability::ONE });
        self.function.add_edge(body, Edge { to: body, probability: Probability::ratio(trips - 1, trips) });
        self.function.add_edge(body, Edge { to: tail, probability: Probability::ratio(1, trips) });
        self.place = self.function.end_of(body);
        self.lower_stack_pointer(stride);
        self.probe();
        self.backend.repeat_until(self, limit);
        self.place = self.function.start_of(tail);
        self.new_blocks.extend([body, tail]);
        if final_offset.is_some() {
            self.define_cfa_register(stack);
        }
        Ok(())
    }

    /// Realignment lowers SP by up to `alignment` bytes at once, which must not skip a guard page.
    pub fn probe_around(
        &mut self,
        alignment: u64,
        realign: impl FnOnce(&mut Self) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        let Some(interval) = self.probe_interval() else {
            return realign(self);
        };
        if alignment > interval {
            return Err(Problem::new(format!(
                "stack probes cannot cover an alignment above their interval of {interval} bytes"
            )));
        }
        self.probe();
        realign(self)?;
        self.probe();
        Ok(())
    }
}
