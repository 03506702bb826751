//! Small, seeded edits of MIR text. Most respect its tokens and lines, so that the result gets past the parser.

use fastrand::Rng;
use regex::Regex;
use std::ops::Range;
use std::sync::LazyLock;

/// The kinds of token. An edit puts one of a kind in the place of another.
const KINDS: [&str; 9] = [
    r"%\d+",
    r"\$\w+",
    r"%bb\.\d+",
    r"%(?:fixed-)?stack\.\d+",
    r"\b[A-Z][A-Za-z0-9_]+\b",
    r":[a-z]\w+",
    r"\.\w*sub\w*",
    r"\b(?:true|false)\b",
    r"![\w]+",
];
static TOKENS: LazyLock<Vec<Regex>> = LazyLock::new(|| KINDS.iter().map(|kind| Regex::new(kind).unwrap()).collect());
static NUMBER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"-?\b\d+\b").unwrap());
static REGISTER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"%\d+|\$\w+").unwrap());
static OPERAND: LazyLock<Regex> = LazyLock::new(|| Regex::new(r", [^,\n(){}]+").unwrap());
static OPCODE: LazyLock<Regex> = LazyLock::new(|| Regex::new(KINDS[4]).unwrap());
static LINE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r".*\n").unwrap());
static LABEL_END: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?m)^ +bb\.\d+[\w.]*").unwrap());

const NUMBERS: &str = "0 1 -1 2 3 7 16 2047 2048 4096 65536 2147483647 -2147483648 4294967295 4294967296 1099511627776 \
    9223372036854775807 -9223372036854775808 18446744073709551615";
const FLAGS: &str = "killed dead undef implicit implicit-def def early-clobber internal renamable";
const COMMON_OPCODES: &str = "COPY PHI IMPLICIT_DEF KILL REG_SEQUENCE INSERT_SUBREG EXTRACT_SUBREG SUBREG_TO_REG DBG_VALUE \
    DBG_VALUE_LIST DBG_INSTR_REF DBG_PHI INLINEASM INLINEASM_BR EH_LABEL BUNDLE FAKE_USE LIFETIME_START CFI_INSTRUCTION STACKMAP";
const OPERANDS: &str = "$noreg 0 %0 %bb.0 %stack.0 %fixed-stack.0 %jump-table.0 %const.0 &g @f !0 CustomRegMask()";
const ATTRIBUTES: [&str; 4] =
    ["landing-pad", "machine-block-address-taken", "inlineasm-br-indirect-target", "call-frame-size 16"];
const PUNCTUATION: &str = "()[]{}<>'\"`\\:,=!@%$&#|*-.;\n\t é\u{1f600}";

fn word(rng: &mut Rng, words: &'static str) -> &'static str {
    rng.choice(words.split_whitespace().collect::<Vec<_>>()).unwrap()
}

fn find(rng: &mut Rng, pattern: &Regex, text: &str, from: usize) -> Option<Range<usize>> {
    let found: Vec<_> = pattern.find_iter(&text[from..]).collect();
    rng.choice(found).map(|found| from + found.start()..from + found.end())
}

/// A stretch of `text` and what takes its place. `donor` is another input for the same target.
fn edit(rng: &mut Rng, text: &str, donor: &str) -> Option<(Range<usize>, String)> {
    let body = text.find("\nbody:").map_or(0, |at| at + 1 + text[at + 1..].find('\n').map_or(0, |end| end + 1));
    let from = if rng.u8(..4) == 0 { 0 } else { body };
    let source = if rng.u8(..4) == 0 { donor } else { text };
    let before = |range: Range<usize>| range.start..range.start;
    Some(match rng.u8(..16) {
        0..5 => {
            let kind = rng.choice(TOKENS.iter())?;
            (find(rng, kind, text, from)?, source[find(rng, kind, source, 0)?].into())
        }
        5 => (find(rng, &REGISTER, text, body)?, text[find(rng, &REGISTER, text, body)?].into()),
        6 | 7 => (find(rng, &NUMBER, text, from)?, word(rng, NUMBERS).into()),
        8 => (before(find(rng, &REGISTER, text, body)?), format!("{} ", word(rng, FLAGS))),
        9 => (find(rng, &OPCODE, text, body)?, word(rng, COMMON_OPCODES).into()),
        10 => (
            find(rng, &OPERAND, text, from)?,
            if rng.bool() { String::new() } else { format!(", {}", word(rng, OPERANDS)) },
        ),
        11 => (find(rng, &LINE, text, from)?, String::new()),
        12 => (before(find(rng, &LINE, text, from)?), source[find(rng, &LINE, source, 0)?].into()),
        13 => {
            let line = find(rng, &LINE, text, body)?;
            let next = LINE.find_at(text, line.end)?;
            (line.start..next.end(), format!("{}{}", next.as_str(), &text[line]))
        }
        14 => {
            let end = find(rng, &LABEL_END, text, body)?.end;
            (end..end, format!(" ({})", rng.choice(ATTRIBUTES)?))
        }
        _ => {
            let start = text.floor_char_boundary(rng.usize(from..=text.len()));
            let end = text.floor_char_boundary(start + rng.choice([0, 1, 4, 1 << 20])?);
            (
                start..end,
                rng.choice(PUNCTUATION.chars().collect::<Vec<_>>())?.to_string().repeat(rng.choice([0, 1, 1, 300])?),
            )
        }
    })
}

/// `text` after a few edits.
pub fn mutant(rng: &mut Rng, text: &str, donor: &str) -> String {
    let mut text = text.to_owned();
    for _ in 0..rng.choice([1, 1, 1, 2, 2, 4]).unwrap() {
        if let Some((range, replacement)) = (0..8).find_map(|_| edit(rng, &text, donor)) {
            text.replace_range(range, &replacement);
        }
    }
    text
}
