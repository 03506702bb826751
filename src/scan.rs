//! Searches through long texts for rare pairs of bytes, many bytes at a step.

const STRIDE: usize = 32;

/// The offset of each second byte of a pair that passes `test`, which should not branch.
pub fn pairs(text: &str, test: impl Fn(u8, u8) -> bool + Copy) -> impl Iterator<Item = usize> {
    let bytes = text.as_bytes();
    let mut next = 0;
    // With no early exit, this compiles to a few vector instructions.
    let has_match =
        move |window: &[u8; STRIDE + 1]| (0..STRIDE).fold(false, |any, at| any | test(window[at], window[at + 1]));
    std::iter::from_fn(move || {
        while bytes[next..].first_chunk().is_some_and(|window| !has_match(window)) {
            next += STRIDE;
        }
        next += bytes[next..].windows(2).position(|pair| test(pair[0], pair[1]))? + 1;
        Some(next)
    })
}

/// Where each line but the first starts, if not with a space.
pub fn unindented_lines(text: &str) -> impl Iterator<Item = usize> {
    pairs(text, |first, second| (first == b'\n') & (second != b' '))
}
