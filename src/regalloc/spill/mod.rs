//! Spilling: a register leaves the code. Each of its instructions rematerialises the value, takes the stack slot as an
//! operand, or gets a register of its own between a reload and a store.
//!
//! Such a register is as short as can be, so spilling it in turn would gain nothing.

mod hoist;
mod locations;
mod parts;
mod remats;
mod site;

pub use hoist::hoist_stores;
pub use locations::only_records;
pub(super) use parts::copies_of_live_parts;
pub use remats::rematerialise;

use super::editor::Editor;
use crate::analysis::Origin;
use crate::context::counters;
use crate::mir::{Problem, VReg};
use site::Site;

counters! { "regalloc":
    SPILLS "NumSpills" "Number of spills inserted",
    RELOADS "NumReloads" "Number of reloads inserted",
}

/// Moves `reg`, which is not assigned, to memory. Returns the short registers that take its place.
pub fn to_slot(editor: &mut Editor, reg: VReg) -> Result<Vec<VReg>, Problem> {
    let mut products = Vec::new();
    if editor.range(reg).is_empty() {
        return Ok(products);
    }
    editor.edit(|edit| {
        let slot = edit.begin_spill(reg);
        // Where values merge, each has been stored on its way there.
        let merges = edit.range(reg).values.iter().filter(|value| value.origin == Origin::Merge);
        let merges: Vec<_> = merges.map(|value| value.at).collect();
        edit.spills_mut(reg).stored_at.extend(merges);
        for inst in edit.insts_of(reg).to_vec() {
            if !parts::spill(edit, reg, slot, inst, &mut products) {
                products.extend(Site { reg, slot, inst }.rewrite(edit)?);
            }
        }
        Ok(products)
    })
}
