//! The kinds of x86 opcodes that the checker looks into. Only their names reveal them.

use crate::isa::opcode_table::OpcodeTable;
use crate::isa::x86::FACTS;
use crate::machine::Opcode;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Compare,
    Increment,
    Decrement,
    Negate,
    ShiftLeft,
    And,
    Or,
    Xor,
    Test,
}

/// Widths are in bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A plain load or store: its width, and the alignment that it demands.
    Transfer(u16, u16),
    /// A load or store of the x87, which converts between formats. The model holds each format in a rotation of its own,
    /// that of four bytes in none. So a store and a reload of one width cancel, and no format passes for part of another.
    Converting {
        bytes: u16,
        rotation: u16,
    },
    Move(u16),
    /// A register of this width, filled with this number.
    Constant(u16, Option<i64>),
    Extend {
        from: u16,
        to: u16,
        is_signed: bool,
    },
    /// `usual` is its form on two registers, and `test` the `TEST` of that width.
    Arithmetic {
        work: Arithmetic,
        bytes: u16,
        usual: Opcode,
        test: Opcode,
    },
    /// Looks at the flags only through a condition code, which is its last explicit operand.
    Conditional,
    /// Puts the low eight bytes of its second source above those of its first. A memory form reads this many, at this
    /// alignment.
    JoinLows(u16, u16),
    Push(u16),
    Pop(u16),
    Address(u16),
    /// Has side effects only because it may trap.
    Division,
    /// Only tells an unwinder of the instruction before it.
    UnwindNote,
    Other,
}

pub static KIND: OpcodeTable<Kind> = OpcodeTable::new(&FACTS, |name| kind(name).unwrap_or(Kind::Other));

/// Such an instruction clears all of a vector register above its result.
pub static IS_VEX: OpcodeTable<bool> =
    OpcodeTable::new(&FACTS, |name| name.starts_with('V') || name.starts_with("AVX"));

/// The `or` that a sum of operands with no bit in common becomes.
pub static DISJOINT_SUM: OpcodeTable<Option<Opcode>> = OpcodeTable::new(&FACTS, |name| {
    FACTS.opcode_named(&format!("OR{}", name.strip_prefix("ADD")?.strip_suffix("_DB")?))
});

/// These forms of APX clear the rest of their result's register.
pub static HAS_NEW_DESTINATION: OpcodeTable<bool> = OpcodeTable::new(&FACTS, |name| name.contains("_ND"));

fn kind(name: &str) -> Option<Kind> {
    let starts_with_any = |stems: &[&str]| stems.iter().any(|stem| name.starts_with(stem));
    Some(match name {
        "LEA64r" => Kind::Address(8),
        "LEA32r" | "LEA64_32r" => Kind::Address(4),
        "MOV32r0" => Kind::Constant(4, Some(0)),
        "MOV32r1" => Kind::Constant(4, Some(1)),
        "MOV32r_1" => Kind::Constant(4, Some(-1)),
        "MOV32ImmSExti8" => Kind::Constant(4, None),
        "MOV64ImmSExti8" | "MOV64ri32" => Kind::Constant(8, None),
        "FsFLD0SS" | "AVX512_FsFLD0SS" => Kind::Constant(4, Some(0)),
        "FsFLD0SD" | "AVX512_FsFLD0SD" | "MMX_SET0" => Kind::Constant(8, Some(0)),
        "V_SET0" | "AVX512_128_SET0" | "FsFLD0F128" | "AVX512_FsFLD0F128" => Kind::Constant(16, Some(0)),
        "AVX_SET0" | "AVX512_256_SET0" => Kind::Constant(32, Some(0)),
        "AVX512_512_SET0" => Kind::Constant(64, Some(0)),
        "V_SETALLONES" | "AVX512_128_SETALLONES" => Kind::Constant(16, Some(-1)),
        "AVX1_SETALLONES" | "AVX2_SETALLONES" | "AVX512_256_SETALLONES" => Kind::Constant(32, Some(-1)),
        "AVX512_512_SETALLONES" => Kind::Constant(64, Some(-1)),
        "PUSH64r" | "PUSHP64r" | "PUSH2" | "PUSH2P" | "PUSH64i8" | "PUSH64i32" | "PUSH64rmm" => Kind::Push(8),
        "PUSH32r" | "PUSH32i8" | "PUSH32i" | "PUSH32rmm" => Kind::Push(4),
        "POP64r" | "POPP64r" | "POP2" | "POP2P" => Kind::Pop(8),
        "POP32r" => Kind::Pop(4),
        "LD_Fp32m" | "ST_Fp32m" => Kind::Transfer(4, 1),
        "LD_Fp64m" | "ST_Fp64m" => Kind::Converting { bytes: 8, rotation: 1 },
        "LD_Fp80m" | "ST_FpP80m" => Kind::Converting { bytes: 10, rotation: 2 },
        "MMX_MOVQ64rm" | "MMX_MOVQ64mr" => Kind::Transfer(8, 1),
        "MOVLHPSrr" | "UNPCKLPDrr" | "VMOVLHPSrr" | "VUNPCKLPDrr" | "MOVHPDrm" | "VMOVHPDrm" => Kind::JoinLows(8, 1),
        "UNPCKLPDrm" => Kind::JoinLows(16, 16),
        "VUNPCKLPDrm" => Kind::JoinLows(16, 1),
        "MOVSHPrm" | "MOVSHPmr" | "MASKPAIR16LOAD" | "MASKPAIR16STORE" => Kind::Transfer(4, 1),
        "MOVDI2SSrr" | "VMOVDI2SSrr" | "VMOVDI2SSZrr" | "MOVSS2DIrr" | "VMOVSS2DIrr" | "VMOVSS2DIZrr" => Kind::Move(4),
        "MOV64toSDrr" | "VMOV64toSDrr" | "VMOV64toSDZrr" | "MOVSDto64rr" | "VMOVSDto64rr" | "VMOVSDto64Zrr" => {
            Kind::Move(8)
        }
        _ if starts_with_any(&["DIV", "IDIV"]) => Kind::Division,
        _ if starts_with_any(&["JCC_", "SETCC", "CMOV16r", "CMOV32r", "CMOV64r"]) => Kind::Conditional,
        _ if name.starts_with("SEH_") => Kind::UnwindNote,
        _ => return vector_move(name).or_else(|| mask_move(name)).or_else(|| integer(name)),
    })
}

/// The names are like `MOVAPSrm`, `VMOVDQU64Z256mr` and `VMOVSSZrm_alt`.
fn vector_move(name: &str) -> Option<Kind> {
    let name = name.strip_prefix('V').unwrap_or(name).strip_prefix("MOV")?.trim_end_matches("_NOVLX");
    let (stem, form) = name.split_at(name.find(|letter: char| letter.is_ascii_lowercase())?);
    if let Some(bytes) =
        [("SH", 2), ("SS", 4), ("SD", 8)].into_iter().find(|&(scalar, _)| stem.trim_end_matches('Z') == scalar)
    {
        return matches!(form, "rm_alt" | "mr").then_some(Kind::Transfer(bytes.1, 1));
    }
    let lengths = [("Z128", 16), ("Z256", 32), ("Z", 64), ("Y", 32), ("", 16)];
    let (stem, bytes) = lengths.into_iter().find_map(|(suffix, bytes)| Some((stem.strip_suffix(suffix)?, bytes)))?;
    let alignment = match stem.trim_end_matches(|letter: char| letter.is_ascii_digit()) {
        "APS" | "APD" | "DQA" => bytes,
        "UPS" | "UPD" | "DQU" => 1,
        _ => return None,
    };
    match form {
        "rm" | "mr" => Some(Kind::Transfer(bytes, alignment)),
        "rr" | "rr_REV" => Some(Kind::Move(bytes)),
        _ => None,
    }
}

fn mask_move(name: &str) -> Option<Kind> {
    let (width, form) = name.strip_prefix("KMOV")?.trim_end_matches("_EVEX").split_at_checked(1)?;
    let bytes = [("W", 2), ("D", 4), ("Q", 8)].into_iter().find(|&(letter, _)| letter == width)?.1;
    match form {
        "km" | "mk" => Some(Kind::Transfer(bytes, 1)),
        "kk" | "kr" => Some(Kind::Move(bytes)),
        "rk" => Some(Kind::Extend { from: bytes, to: bytes.max(4), is_signed: false }),
        _ => None,
    }
}

/// The names are like `ADD32ri`, `MOV8rm_NOREX` and `MOVSX64rr32`.
fn integer(name: &str) -> Option<Kind> {
    let (operation, rest) = name.split_at(name.find(|letter: char| letter.is_ascii_digit())?);
    let (bits, form) = rest.split_at(rest.find(|letter: char| !letter.is_ascii_digit())?);
    let bytes = bits.parse::<u16>().ok().filter(|bits| [8, 16, 32, 64].contains(bits))? / 8;
    let form =
        ["_NOREX", "_REV", "_DB", "_ND", "_TC"].into_iter().fold(form, |form, suffix| form.trim_end_matches(suffix));
    let work = match (operation, form) {
        ("MOV", "rm" | "mr") => return Some(Kind::Transfer(bytes, 1)),
        ("MOV", "rr") => return Some(Kind::Move(bytes)),
        ("MOV", "ri") => return Some(Kind::Constant(bytes, None)),
        ("MOVZX" | "MOVSX", "rr8" | "rr16" | "rr32") => {
            return Some(Kind::Extend {
                from: form[2..].parse::<u16>().ok()? / 8,
                to: bytes,
                is_signed: operation == "MOVSX",
            });
        }
        ("INC", "r") => Arithmetic::Increment,
        ("DEC", "r") => Arithmetic::Decrement,
        ("NEG", "r") => Arithmetic::Negate,
        (_, "rr" | "ri" | "ri8" | "ri32") => {
            use Arithmetic::*;
            let known = [
                ("ADD", Add),
                ("SUB", Subtract),
                ("CMP", Compare),
                ("AND", And),
                ("OR", Or),
                ("XOR", Xor),
                ("TEST", Test),
                ("SHL", ShiftLeft),
            ];
            known.into_iter().find(|&(word, _)| word == operation)?.1
        }
        _ => return None,
    };
    let usual = match work {
        Arithmetic::Compare => format!("SUB{bits}rr"),
        Arithmetic::Test => format!("AND{bits}rr"),
        Arithmetic::ShiftLeft => format!("SHL{bits}ri"),
        _ => format!("{operation}{bits}{}", if form == "r" { "r" } else { "rr" }),
    };
    Some(Kind::Arithmetic {
        work,
        bytes,
        usual: FACTS.opcode_named(&usual)?,
        test: FACTS.opcode_named(&format!("TEST{bits}rr"))?,
    })
}
