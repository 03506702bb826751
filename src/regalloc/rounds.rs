//! Runs an allocator over a function: once on a CPU, for all registers or those of its first round, and once for each [`Round`] on a target that runs waves.

use super::editor::Editor;
use super::turn::Turn;
use crate::analysis::LiveIntervals;
use crate::context::Context;
use crate::mir::{Function, FunctionFlags, Problem};
use crate::target::{Round, RoundEnd};

/// `allocator` must assign or spill every register of its editor. No class offers more than `register_limit` registers.
/// Rounds after the first `rounds` are left for a later run. On a CPU, the `known` intervals are not built again.
pub fn allocate(
    function: &mut Function,
    cx: &mut Context,
    known: Option<LiveIntervals>,
    rounds: usize,
    register_limit: usize,
    mut allocator: impl FnMut(&mut Editor) -> Result<(), Problem>,
) -> Result<(), Problem> {
    if let Some(waves) = cx.backend.waves() {
        waves.begin_allocation(function, cx.settings);
        for round in Round::ALL.into_iter().take(rounds) {
            let first_slot = function.frame.objects.next_key();
            let mut assigned = Vec::new();
            if let Some(turn) = Turn::new(function, waves, round) {
                let intervals = LiveIntervals::new(function);
                let mut editor = Editor::new(function, cx, intervals, register_limit, Some(turn), None)?;
                allocator(&mut editor)?;
                assigned.extend(editor.function().vregs.keys().filter_map(|reg| editor.assigned(reg)));
                editor.rewrite()?;
            }
            waves.end_round(function, cx.settings, RoundEnd { round, assigned: &assigned, first_slot })?;
        }
        if rounds < Round::ALL.len() {
            function.flags -= FunctionFlags::SSA;
            return Ok(());
        }
    } else {
        let only = if rounds == 1 { cx.backend.first_round() } else { None };
        let intervals = known.unwrap_or_else(|| LiveIntervals::new(function));
        let mut editor = Editor::new(function, cx, intervals, register_limit, None, only)?;
        allocator(&mut editor)?;
        editor.rewrite()?;
        if only.is_some() {
            function.flags -= FunctionFlags::SSA;
            return Ok(());
        }
    }
    function.forget_vregs();
    function.flags -= FunctionFlags::SSA;
    function.flags |= FunctionFlags::NO_VREGS | FunctionFlags::NO_PHIS | FunctionFlags::TRACKS_DEBUG_VALUES;
    Ok(())
}
