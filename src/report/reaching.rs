//! `print<reaching-defs>`, and the answers of `mirtool query`.

use crate::analysis::{Def, Location, ReachingDefs, slots_accessed};
use crate::context::Context;
use crate::machine::{PReg, Property};
use crate::mir::{Function, Inst, Problem};
use crate::text::{write_reg, write_slot};
use serde_json::{Value, json};
use std::fmt::Write;

fn def_text(def: Def) -> String {
    if let Def::At(number) = def { number.to_string() } else { "entry".into() }
}

fn def_json(def: Def) -> Value {
    if let Def::At(number) = def { number.into() } else { "entry".into() }
}

pub fn print(function: &mut Function, cx: &mut Context) -> Result<(), Problem> {
    let analysis = ReachingDefs::new(function);
    let mut out = format!(
        "Reaching definitions for for machine function: {}\nRDA results for {}\n",
        function.name, function.name
    );
    for inst in function.all_insts() {
        for operand in function.instr(inst).operands {
            let is_loaded = |&slot: &_| {
                function.instr(inst).is_debug()
                    || slots_accessed(function, inst, Property::MayStore).next().is_none()
                    || slots_accessed(function, inst, Property::MayLoad).any(|(read, _)| read == slot)
            };
            let location = match (
                operand.reg().filter(|reg| reg.is_use()).and_then(|reg| Some((reg.is_implicit(), reg.reg.phys()?))),
                operand.slot().filter(is_loaded),
            ) {
                (Some((is_implicit, reg)), _) => {
                    out += if is_implicit { "implicit " } else { "" };
                    write_reg(&mut out, function, reg.into());
                    Location::Reg(reg)
                }
                (_, Some(slot)) => {
                    write_slot(&mut out, function, slot);
                    Location::Slot(slot)
                }
                _ => continue,
            };
            let defs: String =
                analysis.all(function.before(inst), location).into_iter().map(|def| def_text(def) + " ").collect();
            _ = writeln!(out, ":{{ {defs}}}");
        }
        _ = writeln!(out, "{}: {}\n", analysis.number(inst), (cx.show)(function, function.instr(inst)));
    }
    cx.log.text += &out;
    Ok(())
}

/// Every query about `location` at `inst`, by name. Those about two instructions need `other`.
/// `kept` are the registers that the caller expects back.
pub fn answers(
    function: &Function,
    analysis: &ReachingDefs,
    inst: Inst,
    location: Location,
    other: Option<Inst>,
    kept: &[PReg],
) -> Vec<(&'static str, Value)> {
    let before = function.before(inst);
    let after = function.after(inst);
    let block = function.block_of(inst);
    let all = |place| analysis.all(place, location).into_iter().map(def_json).collect::<Value>();
    let uses = |is_global| analysis.defines(inst, location).then(|| analysis.uses_from(after, location, is_global));
    let is_last_def = analysis.local(function.end_of(block), location) == analysis.local(after, location);
    let mut answers = vec![
        ("local_def", json!(analysis.local(before, location))),
        ("unique_def", json!(analysis.unique(before, location).map(def_json))),
        ("all_defs", all(before)),
        ("clearance", json!(analysis.clearance(inst, location))),
        ("local_uses", json!(uses(false))),
        ("global_uses", json!(uses(true))),
        ("live_in_uses", json!(analysis.uses_from(function.start_of(block), location, false))),
        (
            "live_out_defs",
            if analysis.is_live_out(block, location, kept) { all(function.end_of(block)) } else { json!([]) },
        ),
        ("used_after", json!(analysis.is_needed(after, location, kept))),
        ("defined_after", json!(analysis.is_defined_after(inst, location))),
        ("def_is_live_out", json!(is_last_def && analysis.is_live_out(block, location, kept))),
        ("safe_to_define", json!(!analysis.is_needed(before, location, kept))),
        ("removable_with", json!(analysis.removable_with(inst, kept))),
    ];
    if let Some(other) = other {
        let is_forwards = analysis.number(other) > analysis.number(inst);
        answers.push(("same_def_as_other", json!(analysis.sees_same(inst, other, location))));
        answers.push((
            "safe_to_move_past_other",
            json!(analysis.can_move(inst, if is_forwards { function.after(other) } else { function.before(other) })),
        ));
    }
    answers
}
