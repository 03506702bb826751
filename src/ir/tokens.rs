//! Just enough of LLVM IR's lexical structure to find names and skip brackets.

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'$' | b'-' | 0x80..)
}

/// The contents of the string that `text` starts with, and what follows it.
pub fn quoted_at(text: &str) -> (&str, &str) {
    let inside = text.strip_prefix('"').unwrap_or(text);
    inside.split_once('"').unwrap_or((inside, ""))
}

/// The name that `text` starts with, less any quotes, and what follows it.
pub fn name_at(text: &str) -> (&str, &str) {
    if text.starts_with('"') {
        return quoted_at(text);
    }
    text.split_at(text.bytes().position(|byte| !is_name_byte(byte)).unwrap_or(text.len()))
}

/// Resolves `\XX` escapes.
pub fn unescape(name: &str) -> String {
    let mut pieces = name.split('\\');
    let mut bytes = pieces.next().unwrap_or_default().as_bytes().to_vec();
    for piece in pieces {
        let escaped = piece.get(..2).and_then(|digits| u8::from_str_radix(digits, 16).ok());
        bytes.push(escaped.unwrap_or(b'\\'));
        bytes.extend(&piece.as_bytes()[if escaped.is_some() { 2 } else { 0 }..]);
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// The offset of the first of `stops` outside all strings and brackets.
pub fn find_outside(text: &str, stops: &[u8]) -> Option<usize> {
    let (mut depth, mut is_quoted) = (0usize, false);
    text.bytes().position(|byte| {
        match byte {
            b'"' => is_quoted = !is_quoted,
            _ if is_quoted => {}
            _ if depth == 0 && stops.contains(&byte) => return true,
            b'(' | b'[' | b'{' | b'<' => depth += 1,
            b')' | b']' | b'}' | b'>' => depth = depth.saturating_sub(1),
            _ => {}
        }
        false
    })
}

/// Splits at the commas outside all strings and brackets.
pub fn items(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = Some(text).filter(|text| !text.trim().is_empty());
    std::iter::from_fn(move || {
        let text = rest?;
        let end = find_outside(text, b",");
        rest = end.map(|end| &text[end + 1..]);
        Some(text[..end.unwrap_or(text.len())].trim())
    })
}
