//! Edits to debug instructions that several passes make.

use crate::machine::{Opcode, Property};
use crate::mir::{Function, FunctionFlags, Inst, InstrMut, InstrRef, Operand, Place, Reg, RegOperand, SymbolKind};
use rustc_hash::{FxHashMap, FxHashSet};
use std::num::NonZeroU32;

/// Marks the variable as having no known location.
fn make_undefined(instr: InstrMut) {
    for operand in instr.regs_mut() {
        *operand = RegOperand::read(Reg::NONE);
    }
}

/// Drops what a debug instruction says about a value that no longer exists.
pub fn abandon(function: &mut Function, inst: Inst) {
    if function.instr(inst).opcode == Opcode::DBG_PHI {
        function.remove(inst)
    } else {
        make_undefined(function.instr_mut(inst))
    }
}

/// The positions of the expression and of the first location.
fn layout(instr: InstrRef) -> (usize, usize) {
    if instr.opcode == Opcode::DBG_VALUE { (3, 0) } else { (1, 2) }
}

fn text_at<'f>(function: &'f Function, instr: InstrRef, index: usize) -> &'f str {
    if let Some(&Operand::Symbol(_, text)) = instr.operands.get(index) { &function[text] } else { "" }
}

/// The source variable that a `DBG_VALUE` or `DBG_VALUE_LIST` describes.
pub fn variable<'f>(function: &'f Function, instr: InstrRef) -> &'f str {
    text_at(function, instr, layout(instr).0 - 1)
}

/// The elements of the expression, if it is written in place.
pub fn expression<'f>(function: &'f Function, instr: InstrRef) -> Option<&'f str> {
    text_at(function, instr, layout(instr).0).strip_prefix("!DIExpression(")?.strip_suffix(')')
}

fn set_expression(function: &mut Function, inst: Inst, elements: &[&str]) {
    let elements: Vec<&str> = elements.iter().copied().filter(|element| !element.is_empty()).collect();
    let index = layout(function.instr(inst)).0;
    let text = function.keep(&format!("!DIExpression({})", elements.join(", ")));
    function.instr_mut(inst).operands[index] = Operand::Symbol(SymbolKind::Metadata, text);
}

/// Applies `operations` to the location at `operand` before the rest of the expression sees it.
/// Returns false, and changes nothing, if the expression cannot be edited.
pub fn prepend(function: &mut Function, inst: Inst, operand: usize, operations: &str) -> bool {
    let Some(old) = expression(function, function.instr(inst)).map(str::to_owned) else { return false };
    if function.instr(inst).opcode == Opcode::DBG_VALUE {
        set_expression(function, inst, &[operations, &old]);
        return true;
    }
    let argument = (operand - layout(function.instr(inst)).1).to_string();
    let words = old.split(',').map(str::trim).collect::<Vec<_>>();
    let mut elements = Vec::new();
    for (position, &word) in words.iter().enumerate() {
        elements.push(word);
        if position > 0 && words[position - 1] == "DW_OP_LLVM_arg" && word == argument {
            elements.push(operations);
        }
    }
    set_expression(function, inst, &elements);
    true
}

/// Whether a `DBG_VALUE` gives the variable's address rather than its value.
pub fn is_indirect(instr: InstrRef) -> bool {
    instr.opcode == Opcode::DBG_VALUE && instr.imm_at(1).is_some()
}

/// Makes a debug value that names the result of `moved` name its source instead, if `moved` is a
/// copy, or nothing otherwise.
pub fn leave_behind(function: &mut Function, debug: Inst, moved: Inst) {
    match function
        .instr(moved)
        .as_full_copy()
        .filter(|(to, from)| to.is_virtual() == from.is_virtual() && function.instr(debug).mentions(*to))
    {
        Some((to, from)) => function.instr_mut(debug).rename(to, from),
        None => abandon(function, debug),
    }
}

/// The debug values of a stretch of code that no later one of the same variable overrules.
pub struct Standing(FxHashSet<Inst>);

impl Standing {
    pub fn among(function: &Function, insts: impl Iterator<Item = Inst>) -> Self {
        let mut latest = FxHashMap::default();
        for inst in insts.filter(|&inst| function.instr(inst).is_debug_value()) {
            latest.insert(variable(function, function.instr(inst)), inst);
        }
        Standing(latest.into_values().collect())
    }
}

/// Moves `inst` to `place`. `followers` are the debug values after it in its block that name its
/// results: each is repeated at the new place, unless a later one has overruled it.
pub fn move_with_followers(function: &mut Function, inst: Inst, place: Place, followers: &[Inst]) {
    let passed = function.following(inst).take_while(|&later| !followers.is_empty() && Some(later) != place.before);
    let standing = Standing::among(function, passed);
    move_with_standing(function, inst, place, followers, &standing);
}

/// [`move_with_followers`] for a pass that moves much out of one block, and so finds the `standing` ones only once.
pub fn move_with_standing(function: &mut Function, inst: Inst, place: Place, followers: &[Inst], standing: &Standing) {
    function.move_to(inst, place);
    for &debug in followers {
        if standing.0.contains(&debug) {
            function.insert(place, function.instr(debug).to_instr());
        }
        leave_behind(function, debug, inst);
    }
    // Code from two source lines belongs to neither, or a debugger would seem to step backwards.
    let neighbour = function.code_from(function.after(inst));
    if neighbour.is_none_or(|next| {
        function[function.instr(next).notes.debug_location] != function[function.instr(inst).notes.debug_location]
    }) {
        function.instr_mut(inst).notes.debug_location = crate::mir::Text::EMPTY;
    }
}

/// Gives some instruction a debug number above all that are in use. llc counts on from the highest number that an
/// instruction bears; were it to repeat that of a PHI or a substitution, it would confuse values or never end.
pub fn reserve_debug_numbers(function: &mut Function) {
    if !function.flags.contains(FunctionFlags::DEBUG_INSTR_REF) {
        return;
    }
    // llc rejects a number on what leaves no code, such as a directive or a copy that became a KILL.
    let (codeless, real): (Vec<Inst>, Vec<Inst>) =
        function.all_insts().partition(|&inst| function.is(inst, Property::Meta));
    for inst in codeless {
        function.instr_mut(inst).notes.debug_number = None;
    }
    let instrs = || function.all_insts().map(|inst| function.instr(inst));
    let code = &*function;
    let named = instrs().filter(|instr| instr.is_debug()).flat_map(|instr| {
        let of_phi = match instr.imm_at(1) {
            Some(number) if instr.opcode == Opcode::DBG_PHI => number.try_into().ok(),
            _ => None,
        };
        (0..instr.operands.len()).filter_map(move |index| referenced_number(text_at(code, instr, index))).chain(of_phi)
    });
    let substituted = function.debug_substitutions.iter().flat_map(|entry| [entry[0], entry[2]]);
    let highest = named.chain(substituted).max().unwrap_or(0);
    if highest > instrs().filter_map(|instr| instr.notes.debug_number).max().map_or(0, NonZeroU32::get)
        && let Some(inst) = real.into_iter().rfind(|&inst| function.instr(inst).notes.debug_number.is_none())
    {
        function.instr_mut(inst).notes.debug_number = highest.checked_add(1).and_then(NonZeroU32::new);
    }
}

fn referenced_number(operand: &str) -> Option<u32> {
    operand.strip_prefix("dbg-instr-ref(")?.split_once(',')?.0.trim().parse().ok()
}
