//! The tokens of MIR's instruction syntax, and the error that all parsers share.
//!
//! A token parser also skips the blanks and comments after its token, but never a line break.

use crate::mir::Problem;
use nom::error::{ErrorKind, ParseError};
use nom::{Err, IResult, Parser};

pub struct SyntaxError<'a> {
    at: &'a str,
    /// Absent while another alternative may still match.
    message: Option<Box<str>>,
}

pub type Failure<'a> = Err<SyntaxError<'a>>;
pub type Parsed<'a, T> = IResult<&'a str, T, SyntaxError<'a>>;

impl<'a> ParseError<&'a str> for SyntaxError<'a> {
    fn from_error_kind(at: &'a str, _: ErrorKind) -> Self {
        SyntaxError { at, message: None }
    }

    fn append(_: &'a str, _: ErrorKind, other: Self) -> Self {
        other
    }
}

/// The offset of `part` in `file`, of which it is a slice.
pub fn offset_in(file: &str, part: &str) -> Option<u32> {
    let offset = (part.as_ptr() as usize).checked_sub(file.as_ptr() as usize)?;
    (offset <= file.len()).then_some(offset as u32)
}

pub fn to_problem(file: &str, failure: Failure) -> Problem {
    match failure {
        Err::Error(error) | Err::Failure(error) => {
            Problem::new(error.message.unwrap_or_else(|| "unexpected text".into())).at(offset_in(file, error.at))
        }
        Err::Incomplete(_) => Problem::new("the text ends too early"),
    }
}

#[cold]
pub fn failure<'a>(at: &'a str, message: impl Into<Box<str>>) -> Failure<'a> {
    Err::Failure(SyntaxError { at, message: Some(message.into()) })
}

pub fn fail<'a, T>(at: &'a str, message: impl Into<Box<str>>) -> Result<T, Failure<'a>> {
    Err(failure(at, message))
}

fn mismatch<T>(at: &str) -> Parsed<'_, T> {
    Err(Err::Error(SyntaxError { at, message: None }))
}

/// Commits to `parser`: a mismatch becomes the error "expected `what`".
pub fn expect<'a, T>(
    what: &'static str,
    mut parser: impl Parser<&'a str, Output = T, Error = SyntaxError<'a>>,
) -> impl FnMut(&'a str) -> Parsed<'a, T> {
    move |input| match parser.parse(input) {
        Err(Err::Error(_)) => fail(input, format!("expected {what}")),
        other => other,
    }
}

const WORD: u8 = 1;
const REGISTER: u8 = 2;

const BYTE_KINDS: [u8; 256] = {
    let mut kinds = [0; 256];
    let mut byte = 0;
    while byte < 256 {
        kinds[byte] = match byte as u8 {
            b'a'..=b'z' | b'A'..=b'Z' | b'0'..=b'9' | b'_' | b'-' | b'$' | 0x80.. => WORD | REGISTER,
            b'.' => WORD,
            _ => 0,
        };
        byte += 1;
    }
    kinds
};

/// Splits off the leading bytes that pass `test`, as (rest, taken).
#[inline]
pub fn span(input: &str, test: impl Fn(u8) -> bool) -> (&str, &str) {
    let (taken, rest) = input.split_at(input.bytes().position(|byte| !test(byte)).unwrap_or(input.len()));
    (rest, taken)
}

#[inline]
pub fn blanks(input: &str) -> &str {
    match input.as_bytes() {
        [b' ', next, ..] if !matches!(next, b' ' | b'\t' | b';' | b'/') => &input[1..],
        [b' ' | b'\t' | b';' | b'/', ..] => blanks_and_comments(input),
        _ => input,
    }
}

fn blanks_and_comments(mut input: &str) -> &str {
    loop {
        input = span(input, |byte| byte == b' ' || byte == b'\t').0;
        match input.as_bytes() {
            [b';', ..] => return rest_of_line(input).0,
            // An unclosed comment is left for the parser to stumble on.
            [b'/', b'*', ..] => match rest_of_line(&input[2..]).1.find("*/") {
                Some(end) => input = &input[end + 4..],
                None => return input,
            },
            _ => return input,
        }
    }
}

/// Splits off all up to the next line break, as (rest, line).
pub fn rest_of_line(input: &str) -> (&str, &str) {
    let (line, rest) = input.split_at(memchr::memchr(b'\n', input.as_bytes()).unwrap_or(input.len()));
    (rest, line)
}

pub fn at_line_end(input: &str) -> bool {
    input.is_empty() || input.starts_with('\n')
}

/// The part of `start` that was consumed to reach `rest`, less trailing blanks.
pub fn consumed<'a>(start: &'a str, rest: &'a str) -> &'a str {
    start[..start.len() - rest.len()].trim_ascii_end()
}

#[inline]
pub fn symbol<'a>(text: &'static str) -> impl Fn(&'a str) -> Parsed<'a, ()> {
    move |input| input.strip_prefix(text).map_or_else(|| mismatch(input), |rest| Ok((blanks(rest), ())))
}

/// Like [`symbol`], where nothing else may stand.
pub fn demand<'a>(text: &'static str) -> impl Fn(&'a str) -> Parsed<'a, ()> {
    move |input| symbol(text)(input).or_else(|_| fail(input, format!("expected '{text}'")))
}

pub fn keyword<'a>(text: &'static str) -> impl Fn(&'a str) -> Parsed<'a, ()> {
    move |input| match input.strip_prefix(text) {
        Some(rest) if rest.bytes().next().is_none_or(|next| BYTE_KINDS[usize::from(next)] == 0) => {
            Ok((blanks(rest), ()))
        }
        _ => mismatch(input),
    }
}

#[inline]
fn token(input: &str, kind: u8) -> Parsed<'_, &str> {
    let (rest, text) = span(input, |byte| BYTE_KINDS[usize::from(byte)] & kind != 0);
    if text.is_empty() { mismatch(input) } else { Ok((blanks(rest), text)) }
}

/// An identifier, which may hold dots.
#[inline]
pub fn word(input: &str) -> Parsed<'_, &str> {
    token(input, WORD)
}

/// An identifier that ends at a dot, where a sub-register index would start.
pub fn register_name(input: &str) -> Parsed<'_, &str> {
    token(input, REGISTER)
}

/// Text on one line between two `quote`s, less the quotes.
pub fn quoted(quote: char) -> impl Fn(&str) -> Parsed<'_, &str> {
    move |input| {
        let Some(inside) = input.strip_prefix(quote) else { return mismatch(input) };
        match inside.find([quote, '\n']) {
            Some(end) if inside[end..].starts_with(quote) => Ok((blanks(&inside[end + 1..]), &inside[..end])),
            _ => fail(input, format!("the line ends before the closing {quote}")),
        }
    }
}

/// A plain or quoted name, less its quotes.
pub fn name(input: &str) -> Parsed<'_, &str> {
    word.or(quoted('"')).parse(input)
}

/// Decimal digits, with no blanks skipped after them.
#[inline]
pub fn digits(input: &str) -> Parsed<'_, u64> {
    let (rest, text) = span(input, |byte| byte.is_ascii_digit());
    if text.is_empty() {
        return mismatch(input);
    }
    if text.len() <= u64::MAX.ilog10() as usize {
        return Ok((rest, text.bytes().fold(0, |value, digit| value * 10 + u64::from(digit - b'0'))));
    }
    Ok((rest, text.parse().map_err(|_| failure(input, "the number does not fit in 64 bits"))?))
}

pub fn unsigned(input: &str) -> Parsed<'_, u64> {
    if let Some(hex) = input.strip_prefix("0x").or_else(|| input.strip_prefix("0X")) {
        let (rest, text) = span(hex, |byte| byte.is_ascii_hexdigit());
        let value = u64::from_str_radix(text, 16)
            .map_err(|_| failure(input, "expected a hexadecimal number of 64 bits at most"))?;
        return Ok((blanks(rest), value));
    }
    digits(input).map(|(rest, value)| (blanks(rest), value))
}

pub fn unsigned32(input: &str) -> Parsed<'_, u32> {
    let (rest, value) = unsigned(input)?;
    Ok((rest, value.try_into().map_err(|_| failure(input, "the number does not fit in 32 bits"))?))
}

/// A number from -2⁶³ to 2⁶⁴ - 1; the upper half wraps, as in llc.
#[inline]
pub fn integer(input: &str) -> Parsed<'_, i64> {
    let magnitude = input.strip_prefix('-');
    let (rest, value) = digits(magnitude.unwrap_or(input))?;
    match magnitude {
        Some(_) if value > 1 << 63 => fail(input, "the number does not fit in 64 bits"),
        Some(_) => Ok((blanks(rest), value.wrapping_neg() as i64)),
        None => Ok((blanks(rest), value as i64)),
    }
}

/// An optional `+ N` or `- N`.
pub fn offset(input: &str) -> Parsed<'_, i64> {
    let Some(sign) = input.strip_prefix(['+', '-']) else { return Ok((input, 0)) };
    let (rest, magnitude) = expect("a number after the sign", unsigned)(blanks(sign))?;
    let value = if input.starts_with('-') { -i128::from(magnitude) } else { magnitude.into() };
    Ok((rest, value.try_into().map_err(|_| failure(input, "the offset does not fit in 64 bits"))?))
}

pub fn alignment(input: &str) -> Parsed<'_, u64> {
    let (rest, value) = expect("an alignment in bytes", unsigned)(input)?;
    if value.is_power_of_two() { Ok((rest, value)) } else { fail(input, "an alignment must be a power of two") }
}

/// Everything from an opening parenthesis to its partner on the same line.
pub fn parenthesised(input: &str) -> Parsed<'_, &str> {
    demand("(")(input)?;
    let mut depth = 0;
    let mut is_quoted = false;
    let end = rest_of_line(input).1.bytes().position(|byte| {
        is_quoted ^= byte == b'"';
        depth += if is_quoted { 0 } else { i32::from(byte == b'(') - i32::from(byte == b')') };
        depth == 0
    });
    end.map_or_else(
        || fail(input, "this parenthesis is never closed"),
        |end| Ok((blanks(&input[end + 1..]), &input[..=end])),
    )
}
