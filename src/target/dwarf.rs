//! DWARF for what MIR has no directive for: pushed arguments, and addresses that depend on the vector length.

use super::StackOffset;

const DW_CFA_DEF_CFA_EXPRESSION: u8 = 0x0f;
const DW_CFA_EXPRESSION: u8 = 0x10;
const DW_CFA_VAL_EXPRESSION: u8 = 0x16;
const DW_CFA_GNU_ARGS_SIZE: u8 = 0x2e;
const DW_OP_CONSTS: u8 = 0x11;
const DW_OP_MUL: u8 = 0x1e;
const DW_OP_PLUS: u8 = 0x22;
const DW_OP_BREGX: u8 = 0x92;

/// The register from which an unwinder or a debugger learns the vector length.
#[derive(Clone, Copy)]
pub struct LengthRegister {
    pub number: u64,
    /// What it holds where `vscale` is one.
    pub unit: i64,
}

fn unsigned(value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    _ = leb128::write::unsigned(&mut bytes, value);
    bytes
}

fn signed(value: i64) -> Vec<u8> {
    let mut bytes = Vec::new();
    _ = leb128::write::signed(&mut bytes, value);
    bytes
}

fn register_plus(number: u64, offset: i64) -> Vec<u8> {
    [vec![DW_OP_BREGX], unsigned(number), signed(offset)].concat()
}

/// As the operand of `CFI_INSTRUCTION escape`.
fn escape(head: Vec<u8>, expression: &[u8]) -> String {
    let length = if expression.is_empty() { Vec::new() } else { unsigned(expression.len() as u64) };
    let bytes: Vec<String> = head.iter().chain(&length).chain(expression).map(|byte| format!("{byte:#04x}")).collect();
    bytes.join(", ")
}

/// Says how many bytes of arguments an unwinder must pop on its way to a landing pad.
pub fn arguments_size(bytes: u64) -> String {
    escape([vec![DW_CFA_GNU_ARGS_SIZE], unsigned(bytes)].concat(), &[])
}

/// Says that the caller's value of a register is its present one plus `offset`.
pub fn value_rule(number: u64, offset: i64) -> String {
    escape([vec![DW_CFA_VAL_EXPRESSION], unsigned(number)].concat(), &register_plus(number, offset))
}

impl LengthRegister {
    fn adding(self, scalable: i64) -> Vec<u8> {
        [register_plus(self.number, 0), vec![DW_OP_CONSTS], signed(scalable / self.unit), vec![DW_OP_MUL, DW_OP_PLUS]]
            .concat()
    }

    /// Says that the canonical frame address lies `offset` above the register numbered `base`.
    pub fn cfa_rule(self, base: u64, offset: StackOffset) -> String {
        escape(
            vec![DW_CFA_DEF_CFA_EXPRESSION],
            &[register_plus(base, offset.fixed), self.adding(offset.scalable)].concat(),
        )
    }

    /// Says that the register numbered `saved` lies at `offset` from the canonical frame address.
    pub fn save_rule(self, saved: u64, offset: StackOffset) -> String {
        let expression = [self.adding(offset.scalable), vec![DW_OP_CONSTS], signed(offset.fixed), vec![DW_OP_PLUS]];
        escape([vec![DW_CFA_EXPRESSION], unsigned(saved)].concat(), &expression.concat())
    }
}

/// The elements of a `!DIExpression` that add `offset`.
pub fn debug_operations(offset: StackOffset, length: Option<LengthRegister>) -> Vec<String> {
    let mut operations = Vec::new();
    match offset.fixed {
        0 => {}
        1.. => operations.push(format!("DW_OP_plus_uconst, {}", offset.fixed)),
        _ => operations.push(format!("DW_OP_constu, {}, DW_OP_minus", offset.fixed.unsigned_abs())),
    }
    if let Some(LengthRegister { number, unit }) = length
        && offset.scalable != 0
    {
        let sign = if offset.scalable < 0 { "DW_OP_minus" } else { "DW_OP_plus" };
        let count = (offset.scalable / unit).abs();
        operations.push(format!("DW_OP_constu, {count}, DW_OP_bregx, {number}, 0, DW_OP_mul, {sign}"));
    }
    operations
}
