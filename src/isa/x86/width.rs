//! The registers and opcodes by which frames differ between 32 and 64 bits.

use super::names::*;
use crate::machine::{Class, Opcode, PReg};

pub struct Width {
    pub bytes: u64,
    pub stack: PReg,
    pub frame: PReg,
    pub base: PReg,
    pub accumulator: PReg,
    pub general: Class,
    /// Those that may be an index.
    pub addresses: Class,
    pub call_frame: [Opcode; 2],
    pub push: Opcode,
    pub pop: Opcode,
    pub copy: Opcode,
    pub lea: Opcode,
    pub add: Opcode,
    pub subtract: Opcode,
    pub and: Opcode,
    pub compare: Opcode,
    pub store_immediate: Opcode,
    pub call: Opcode,
}

pub const WIDE: Width = Width {
    bytes: 8,
    stack: RSP,
    frame: RBP,
    base: RBX,
    accumulator: RAX,
    general: GR64,
    addresses: GR64_NOSP,
    call_frame: [ADJCALLSTACKDOWN64, ADJCALLSTACKUP64],
    push: PUSH64r,
    pop: POP64r,
    copy: MOV64rr,
    lea: LEA64r,
    add: ADD64ri32,
    subtract: SUB64ri32,
    and: AND64ri32,
    compare: CMP64rr,
    store_immediate: MOV64mi32,
    call: CALL64pcrel32,
};

/// EBX holds the address of the GOT at calls, so ESI is the base pointer.
pub const NARROW: Width = Width {
    bytes: 4,
    stack: ESP,
    frame: EBP,
    base: ESI,
    accumulator: EAX,
    general: GR32,
    addresses: GR32_NOSP,
    call_frame: [ADJCALLSTACKDOWN32, ADJCALLSTACKUP32],
    push: PUSH32r,
    pop: POP32r,
    copy: MOV32rr,
    lea: LEA32r,
    add: ADD32ri,
    subtract: SUB32ri,
    and: AND32ri,
    compare: CMP32rr,
    store_immediate: MOV32mi,
    call: CALLpcrel32,
};
