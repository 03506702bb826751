//! The names that llc prints without quotes or escapes, whatever they hold: those of blocks and stack objects.
//! Only the declaration of such a name tells where it ends. llc itself reads only the plain ones.

use super::Reader;

/// What follows `name`, if `input` starts with it. After a line break in a name, llc indents.
pub(super) fn strip_name<'a>(input: &'a str, name: &str) -> Option<&'a str> {
    let mut lines = name.split('\n');
    let mut rest = input.strip_prefix(lines.next()?)?;
    for line in lines {
        rest = rest.strip_prefix('\n')?.trim_start_matches(' ').strip_prefix(line.trim_start_matches(' '))?;
    }
    Some(rest)
}

impl<'a> Reader<'a, '_> {
    /// The longest name of an IR block that needs quotes, that `input` starts with and that one of `ends` follows:
    /// the rest of the input, and the name as the IR spells it.
    pub(super) fn awkward_block_name(&self, input: &'a str, ends: &[&str]) -> Option<(&'a str, &'a str)> {
        let labels = self.ir?.1.awkward_labels();
        if labels.is_empty() {
            return None;
        }
        let line = crate::text::lex::rest_of_line(input).1;
        let cuts = line.match_indices([':', ' ', ',', ')']).map(|(cut, _)| cut).chain([line.len()]);
        let candidates = cuts.filter_map(|cut| labels.get(&line[..cut])).flatten();
        let matches = candidates.filter_map(|(name, spelled)| Some((strip_name(input, name)?, *spelled)));
        matches.filter(|(rest, _)| ends.iter().any(|end| rest.starts_with(end))).min_by_key(|(rest, _)| rest.len())
    }
}
