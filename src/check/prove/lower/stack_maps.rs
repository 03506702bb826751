//! What a stack map, a patch point or a statepoint does with the values that it records, wherever they are.

use crate::mir::stack_map::Location;
use crate::mir::{Function, InstrRef, ObjectKind, Operand};
use crate::semantics::{Access, Act, Cell, Computation, Meaning, Sum};

/// Each may take three temporaries.
const MOST_IN_MEMORY: usize = (Meaning::TEMPORARIES as usize - 1) / 3;

/// With `reads_spills`, a value in a spill slot counts as it would in a register; otherwise its address does. Nothing is
/// added to `meaning` where the instruction is to be taken as it stands.
pub fn describe(
    function: &Function,
    instr: InstrRef,
    word: u16,
    reads_spills: bool,
    meaning: &mut Meaning,
) -> Option<()> {
    let first = instr.first_location()?;
    let locations = instr.locations();
    let is_plain =
        |operand: &&Operand| operand.reg().is_none_or(|reg| !reg.is_implicit() && (reg.is_use() || reg.tie.is_none()));
    let mut computation = Computation { takes_implicit: true, ..Computation::bare(instr.opcode, &[], &[]) };
    for &operand in instr.operands.get(..first)?.iter().filter(is_plain) {
        let is_result = operand.reg().is_some_and(|reg| reg.is_def());
        if is_result { computation.results.push(operand.into()) } else { computation.arguments.push(operand.into()) }
    }
    if locations.iter().filter(|location| location.operands.len() > 2).count() > MOST_IN_MEMORY {
        return None;
    }
    let mut stores = Vec::new();
    for Location { operands, is_relocated } in locations.iter().cloned() {
        match instr.operands[operands] {
            [Operand::Reg(value)] => {
                computation.arguments.push(value.into());
                let result = value.tie.map(|def| Cell::from(instr.operands[usize::from(def)]));
                computation.results.extend(result.or(is_relocated.then_some(Cell::Temporary(0, word))));
            }
            [_, Operand::Imm(bytes @ 1..=64), Operand::Frame(slot), offset]
                if reads_spills && function[slot].kind == ObjectKind::Spill =>
            {
                let access =
                    Access::new(meaning.sum(Sum::new(word).plus(Operand::Frame(slot)).plus(offset)), bytes as u16);
                computation.arguments.push(meaning.load(Access { is_on_stack: true, ..access }));
                if is_relocated {
                    let moved = meaning.temporary(access.bytes);
                    computation.results.push(moved);
                    stores.push(Act::Store(moved, Access { is_on_stack: true, ..access }));
                }
            }
            [ref kind @ .., base, offset] if !kind.is_empty() => {
                computation.arguments.extend(kind.iter().map(|&number| Cell::from(number)));
                computation.arguments.push(meaning.sum(Sum::new(word).plus(base).plus(offset)));
            }
            ref others => computation.arguments.extend(others.iter().map(|&number| Cell::from(number))),
        }
    }
    let rest = &instr.operands[locations.last().map_or(first, |location| location.operands.end)..];
    computation
        .arguments
        .extend(rest.iter().filter(|operand| !operand.is_implicit()).map(|&operand| Cell::from(operand)));
    meaning.compute(computation);
    meaning.acts.extend(stores);
    Some(())
}
