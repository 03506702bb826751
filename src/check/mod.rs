//! Checks on code: the verifier, which says whether one function is well formed, and the checker, which says whether a
//! second version of it does the same.
//!
//! The checker uses neither the analyses nor the target hooks of the passes. The verifier does use their dominators and
//! their reading of branches, and gives the checker the target's reserved registers.

pub mod prove;
pub mod verify;

use crate::ir::Source;
use crate::machine::{Opcode, Property};
use crate::mir::{Function, Inst};
use crate::target::Target;
use prove::{Doubt, Finding, Notes, Versions};
use verify::{Depth, unencodable, untracked, verify};

/// What the checker has found.
pub struct Report {
    pub values: Result<(), Doubt>,
    /// Where the second version's call-frame information is first untrue.
    pub unwinding: Option<Box<Finding>>,
}

/// `before` must be well formed. `ir` belongs to it.
pub fn check(before: &Function, after: &Function, target: &dyn Target, ir: Option<&dyn Source>) -> Report {
    let mut notes = Notes::default();
    let values = check_noting([before, after], target, ir, &mut notes);
    Report { values, unwinding: notes.unwinding }
}

/// If `after` is proved, the file offsets of each two instructions that do the same work in the two.
pub fn matched_instructions(
    [before, after]: [&Function; 2],
    target: &dyn Target,
    ir: Option<&dyn Source>,
) -> Result<Vec<[u32; 2]>, Doubt> {
    let mut notes = Notes { unwinding: None, pairs: Some(Vec::new()) };
    check_noting([before, after], target, ir, &mut notes)?;
    Ok(notes.pairs.unwrap_or_default())
}

fn check_noting(
    functions: [&Function; 2],
    target: &dyn Target,
    ir: Option<&dyn Source>,
    notes: &mut Notes,
) -> Result<(), Doubt> {
    let has_bodies = admit(functions[0], functions[1], target)?;
    let untracked = functions.map(|function| untracked(function, target));
    let versions = Versions { functions, semantics: target.semantics(), untracked, ir };
    if has_bodies { prove::prove(versions, notes) } else { Ok(()) }
}

fn is_generic(function: &Function, inst: Inst) -> bool {
    let mut regs = function.instr(inst).regs().filter_map(|operand| operand.reg.virt());
    function.is(inst, Property::Generic) || regs.any(|reg| function.try_class(reg).is_none())
}

/// The checker runs the members of a bundle one after another. Returns the source of one for which that is untrue.
fn parallel_read(function: &Function) -> Option<Option<u32>> {
    for mut members in function.bundles() {
        members.retain(|&inst| function.instr(inst).opcode != Opcode::BUNDLE);
        for (position, &reader) in members.iter().enumerate() {
            if members[..position].iter().any(|&writer| function.spoils(writer, reader)) {
                return Some(function.instr(reader).notes.source);
            }
        }
    }
    None
}

/// Returns whether the versions have bodies.
fn admit(before: &Function, after: &Function, target: &dyn Target) -> Result<bool, Doubt> {
    if [before, after].iter().any(|function| function.all_insts().any(|inst| is_generic(function, inst))) {
        return Err(Doubt::unsupported("generic instructions cannot be checked", before.source, after.source));
    }
    let [old, new] = [before, after].map(parallel_read);
    if old.is_some() || new.is_some() {
        let message = "a member of this bundle reads a register as it was before an earlier member wrote it";
        return Err(Doubt::unsupported(message, old.flatten(), new.flatten()));
    }
    if let Some(problem) = verify(after, target, Depth::Full).into_iter().next() {
        // A pass is not to blame for flags that were already untrue.
        let essential = verify(after, target, Depth::Essential).into_iter().next();
        let immediate = || unencodable(after, target).nth(unencodable(before, target).count());
        if let Some(problem) =
            essential.or_else(immediate).or_else(|| verify(before, target, Depth::Full).is_empty().then_some(problem))
        {
            return Err(Doubt::wrong(problem.message, None, problem.at));
        }
    }
    if (before.block_count() == 0) != (after.block_count() == 0) {
        return Err(Doubt::wrong("only one version has a body", before.source, after.source));
    }
    Ok(before.block_count() > 0)
}
