//! Expands the pseudo-instructions for PC-relative addresses into a labelled `AUIPC` and its partners.

use super::names::*;
use crate::isa::common::def;
use crate::machine::Opcode;
use crate::mir::{Function, Inst, Instr, Operand, SymbolKind};

/// The relocation of the `AUIPC`, and the instruction that completes it.
fn relocation(opcode: Opcode, load: Opcode) -> Option<(&'static str, Opcode)> {
    match opcode {
        PseudoLLA => Some(("pcrel-hi", ADDI)),
        PseudoLGA => Some(("got-hi", load)),
        PseudoLA_TLS_IE => Some(("tls-got-hi", load)),
        PseudoLA_TLS_GD => Some(("tls-gd-hi", ADDI)),
        PseudoLA_TLSDESC => Some(("tlsdesc-hi", load)),
        _ => None,
    }
}

pub fn expand_addresses(function: &mut Function, is_64_bit: bool) {
    let load = if is_64_bit { LD } else { LW };
    let pseudos: Vec<_> =
        function.all_insts().filter_map(|inst| Some((inst, relocation(function.instr(inst).opcode, load)?))).collect();
    for (number, (inst, (high, second))) in pseudos.into_iter().enumerate() {
        let label = format!("<mcsymbol .Lpcrel_hi{}_{number}>", function.number);
        expand(function, inst, high, second, &label);
    }
}

fn relocated(function: &mut Function, kind: SymbolKind, flag: &str, symbol: &str) -> Operand {
    Operand::Symbol(kind, function.keep(&format!("target-flags(riscv-{flag}) {symbol}")))
}

fn expand(function: &mut Function, inst: Inst, high: &str, second: Opcode, label: &str) {
    let machine = function.machine;
    let pseudo = function.instr(inst).to_instr();
    let Operand::Symbol(kind, symbol) = pseudo.operands[1] else { return };
    let symbol = function[symbol]
        .strip_prefix("target-flags")
        .and_then(|flagged| flagged.split_once(") "))
        .map_or(&function[symbol], |(_, bare)| bare)
        .to_owned();
    let page = function.new_vreg(GPR);
    let result = pseudo.operands[0];
    let mut upper = Instr::new(machine, AUIPC, [def(page), relocated(function, kind, high, &symbol)]);
    upper.notes.annotations = function.keep(&format!("pre-instr-symbol {label}"));
    let mut sequence = vec![upper];
    let last = if pseudo.opcode == PseudoLA_TLSDESC {
        let resolver = function.new_vreg(GPRJALR);
        let [load, add, call] = ["tlsdesc-load-lo", "tlsdesc-add-lo", "tlsdesc-call"]
            .map(|flag| relocated(function, SymbolKind::Label, flag, label));
        sequence.push(Instr::new(machine, second, [def(resolver), page.into(), load]));
        sequence.push(Instr::new(machine, ADDI, [def(A0), page.into(), add]));
        sequence.push(Instr::new(machine, PseudoTLSDESCCall, [def(T0), resolver.into(), Operand::Imm(0), call]));
        Instr::new(machine, ADD, [result, A0.into(), TP.into()])
    } else {
        let lower = relocated(function, SymbolKind::Label, "pcrel-lo", label);
        Instr { memory: pseudo.memory.clone(), ..Instr::new(machine, second, [result, page.into(), lower]) }
    };
    function.insert_all(function.before(inst), sequence.into_iter().map(|instr| instr.located_as(&pseudo.notes)));
    function.replace(inst, last);
}
