//! The body: block labels, successor and live-in lists, and bundles.

use super::references::numbered_name;
use super::{Done, Reader};
use crate::machine::{Lanes, Opcode};
use crate::mir::{Block, BlockFlags, Edge, InstFlags, Instr, LiveIn, Probability};
use crate::text::lex::*;
use nom::Parser;
use nom::combinator::opt;
use nom::sequence::delimited;
use std::borrow::Cow;

/// Label attributes in printing order, after the IR block.
const ATTRIBUTES: [(&str, BlockFlags); 9] = [
    ("machine-block-address-taken", BlockFlags::ADDRESS_TAKEN),
    ("ir-block-address-taken", BlockFlags::ADDRESS_TAKEN),
    ("landing-pad", BlockFlags::LANDING_PAD),
    ("inlineasm-br-indirect-target", BlockFlags::ASM_GOTO_TARGET),
    ("ehfunclet-entry", BlockFlags::FUNCLET_ENTRY),
    ("ehscope-entry", BlockFlags::empty()),
    ("align", BlockFlags::empty()),
    ("bbsections", BlockFlags::empty()),
    ("bb_id", BlockFlags::empty()),
];

/// The text of the IR block, and then of each of [`ATTRIBUTES`].
type Attributes<'a> = [Cow<'a, str>; ATTRIBUTES.len() + 1];

/// Skips blank and comment lines.
#[inline]
fn next_content(mut input: &str) -> &str {
    if let [b'\n', b' ', b' ', b' ', b' ', b'$' | b'%' | b'A'.., ..] = input.as_bytes() {
        return &input[5..];
    }
    loop {
        input = blanks(span(input, |byte| byte == b' ' || byte == b'\n').0);
        match input.as_bytes().first() {
            Some(b'\n') => {}
            Some(b'#') => input = rest_of_line(input).0,
            _ => return input,
        }
    }
}

/// The comma-separated items of a `successors:` or `liveins:` line.
fn line_of<'a, T>(
    mut input: &'a str,
    into: &mut Vec<T>,
    mut item: impl FnMut(&'a str) -> Parsed<'a, T>,
) -> Parsed<'a, ()> {
    while !at_line_end(input) {
        let (rest, found) = item(input)?;
        into.push(found);
        input = if at_line_end(rest) { rest } else { expect("',' or the end of the line", symbol(","))(rest)?.0 };
    }
    Ok((input, ()))
}

impl<'a> Reader<'a, '_> {
    /// Creates the blocks, so that branches can refer forwards.
    pub(super) fn declare_blocks(&mut self, body: &'a str) -> Done<'a> {
        let starts_line = |&at: &usize| body[..at].trim_end_matches([' ', '\t']).ends_with('\n');
        let mut unread = body.len();
        let mut labels: Vec<usize> = memchr::memmem::find_iter(body.as_bytes(), "bb.").collect();
        let mentions = labels.len();
        labels.retain(starts_line);
        // A block is mentioned about this often by its label, by lists of successors and by branches.
        let phi_inputs = mentions.saturating_sub(4 * labels.len());
        // Split edges seldom add more than a quarter.
        self.function.reserve_blocks(labels.len() * 5 / 4);
        self.block_contents.reserve(labels.len());
        self.blocks.reserve(labels.len());
        for at in labels {
            // A name may span lines.
            if body.len() - at <= unread {
                let contents = self.block_label(&body[at..])?;
                self.block_contents.push(contents);
                unread = contents.len();
            }
        }
        // Leaving SSA form adds a copy for each input of a PHI, and growing the pool would copy all of it.
        let lines = memchr::memchr_iter(b'\n', body.as_bytes()).count();
        self.function.reserve_insts(lines + lines / 8 + phi_inputs);
        Ok(())
    }

    /// Returns what follows the label.
    fn block_label(&mut self, input: &'a str) -> Result<&'a str, Failure<'a>> {
        let mut attributes: Attributes = Default::default();
        let (mut rest, (number, mut name)) = numbered_name(&input[3..])?;
        let at_name = digits(&input[3..])?.0.strip_prefix('.');
        if let Some((after_name, spelled)) = at_name.and_then(|at| self.awkward_block_name(at, &[":", " ("])) {
            rest = blanks(after_name);
            name = None;
            attributes[0] = format!("%ir-block.\"{spelled}\"").into();
        }
        let block = self.function.append_block();
        if self.blocks.insert(number, block).is_some() {
            return fail(input, format!("bb.{number} is defined twice"));
        }
        self.blocks_in_order += u64::from(number == self.blocks_in_order && number == u64::from(block.as_u32()));
        name.map_or(Ok(()), |name| self.check_local(name, name))?;
        let mut separator = '(';
        while let Some(at) = rest.strip_prefix(separator).map(blanks) {
            rest = self.block_attribute(at, block, &mut name, &mut attributes)?;
            separator = ',';
        }
        if separator == ',' {
            rest = demand(")")(rest)?.0;
        }
        let (rest, ()) = demand(":")(rest)?;
        if rest.starts_with("bb.") {
            return fail(rest, "a block's label must start its line");
        }
        let attributes = self.function.keep_with(|pool| {
            for (position, attribute) in attributes.iter().filter(|text| !text.is_empty()).enumerate() {
                pool.extend([if position > 0 { ", " } else { "" }, &**attribute]);
            }
        });
        let name = self.function.keep(name.unwrap_or_default());
        let data = &mut self.function[block];
        data.name = name;
        data.attributes = attributes;
        data.source = offset_in(self.file, input);
        Ok(rest)
    }

    fn block_attribute(
        &mut self,
        input: &'a str,
        block: Block,
        name: &mut Option<&'a str>,
        kept: &mut Attributes<'a>,
    ) -> Result<&'a str, Failure<'a>> {
        let ir_block = |input| expect("an IR block", |input| self.ir_local("%ir-block.", input))(input);
        if input.starts_with('%') {
            let (rest, local) = ir_block(input)?;
            match local.starts_with(|first: char| first.is_ascii_digit()) || input.starts_with("%ir-block.\"") {
                true => kept[0] = consumed(input, rest).into(),
                false => *name = Some(local),
            }
            return Ok(rest);
        }
        let (after_key, key) = expect("a block attribute", word)(input)?;
        let number = || expect("a number", unsigned32);
        let mut respelled = None;
        let rest = match key {
            "call-frame-size" => {
                let rest;
                (rest, self.function[block].call_frame_size) = number()(after_key)?;
                return Ok(rest);
            }
            "ir-block-address-taken" => {
                let at_name = after_key.strip_prefix("%ir-block.");
                match at_name.and_then(|at| self.awkward_block_name(at, &[",", ")"])) {
                    Some((rest, spelled)) => {
                        respelled = Some(format!("{key} %ir-block.\"{spelled}\"").into());
                        rest
                    }
                    None => ir_block(after_key)?.0,
                }
            }
            "align" => alignment(after_key)?.0,
            "bbsections" => expect("a section", word)(after_key)?.0,
            "bb_id" => (number(), opt(unsigned32)).parse(after_key)?.0,
            _ => after_key,
        };
        let position = ATTRIBUTES.iter().position(|&(known, _)| known == key);
        let position = position.ok_or_else(|| failure(input, format!("unknown block attribute '{key}'")))?;
        self.function[block].flags |= ATTRIBUTES[position].1;
        kept[position + 1] = respelled.unwrap_or(consumed(input, rest).into());
        Ok(rest)
    }

    pub(super) fn body(&mut self, body: &'a str) -> Done<'a> {
        let mut rest = next_content(body);
        let mut buffer = Instr::bare(Opcode::PHI, []);
        let block_contents = std::mem::take(&mut self.block_contents);
        for (block, after_label) in self.function.block_list().into_iter().zip(block_contents) {
            if !rest.starts_with("bb.") {
                break;
            }
            let (contents, successors) = self.block_lists(after_label, block)?;
            rest = self.instructions(contents, block, &mut buffer)?;
            let edges = successors.unwrap_or_else(|| self.function.evident_edges(block));
            for edge in edges {
                self.function.add_edge(block, edge);
            }
        }
        if rest.is_empty() {
            Ok(())
        } else {
            fail(rest, "expected a block's label, such as 'bb.0:', at the start of a line")
        }
    }

    fn block_lists(&mut self, mut input: &'a str, block: Block) -> Parsed<'a, Option<Vec<Edge>>> {
        let mut successors = None;
        let mut live_ins = Vec::new();
        loop {
            input = next_content(input);
            if let Ok((list, ())) = keyword("successors")(input) {
                input =
                    line_of(demand(":")(list)?.0, successors.get_or_insert_default(), |item| self.successor(item))?.0;
            } else if let Ok((list, ())) = keyword("liveins")(input) {
                live_ins.reserve(memchr::memchr_iter(b'$', rest_of_line(list).1.as_bytes()).count());
                input = line_of(demand(":")(list)?.0, &mut live_ins, |item| self.live_in(item))?.0;
            } else {
                break;
            }
        }
        self.function[block].live_ins = live_ins;
        for edges in successors.iter_mut() {
            Edge::normalise(edges);
        }
        Ok((input, successors))
    }

    fn successor(&self, input: &'a str) -> Parsed<'a, Edge> {
        if let Some(found) = self.usual_successor(input) {
            return Ok(found);
        }
        let weight = opt(delimited(symbol("("), expect("a probability", unsigned32), demand(")")));
        let (rest, (to, weight)) = (|input| self.block_reference(input), weight).parse(input)?;
        Ok((rest, Edge { to, probability: Probability(weight.unwrap_or(0)) }))
    }

    fn live_in(&self, input: &'a str) -> Parsed<'a, LiveIn> {
        let (rest, reg) = self.physical_register(input)?;
        let Some(mask) = rest.strip_prefix(':') else { return Ok((rest, LiveIn::whole(reg))) };
        expect("a lane mask", unsigned)(blanks(mask)).map(|(rest, lanes)| (rest, LiveIn { reg, lanes: Lanes(lanes) }))
    }

    /// Reads up to the next label.
    fn instructions(&mut self, mut input: &'a str, block: Block, instr: &mut Instr) -> Result<&'a str, Failure<'a>> {
        let mut open_bundle = None;
        while !input.is_empty() && !input.starts_with("bb.") {
            if let Some(rest) = input.strip_prefix('}') {
                open_bundle.take().ok_or_else(|| failure(input, "this brace closes no bundle"))?;
                input = next_content(rest);
                continue;
            }
            let (mut rest, ()) = self.instruction(input, instr)?;
            instr.flags.set(InstFlags::BUNDLED, open_bundle.is_some());
            self.evidence.note(instr.view());
            self.function.insert_copy(self.function.end_of(block), instr.view());
            if let Some(inside) = rest.strip_prefix('{') {
                open_bundle.replace(rest).map_or(Ok(()), |_| fail(rest, "bundles cannot nest"))?;
                rest = inside;
            }
            input = next_content(rest);
        }
        open_bundle.map_or(Ok(input), |brace| fail(brace, "this bundle is never closed"))
    }
}
