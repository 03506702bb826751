//! The YAML fields of a function, read in the order in which they refer to each other.

use super::register_list::Entry;
use super::{Done, Reader, whole};
use crate::mir::{FunctionFlags, Inst, Record, Value};
use crate::text::lex::{Failure, demand, expect, fail, failure, keyword, symbol, unsigned32};
use crate::text::yaml::{Fields, Map, Node, is_simple_key, is_simple_scalar};
use crate::{machine::Property, mir::Block};
use nom::Parser;
use nom::combinator::opt;
use nom::multi::separated_list0;

const OTHER_KEYS: [&str; 17] = [
    "name",
    "alignment",
    "registers",
    "liveins",
    "calleeSavedRegisters",
    "frameInfo",
    "fixedStack",
    "stack",
    "entry_values",
    "callSites",
    "debugValueSubstitutions",
    "constants",
    "machineFunctionInfo",
    "jumpTable",
    "machineMetadataNodes",
    "calledGlobals",
    "body",
];
/// LLVM 19 and 20 called `hasEHContTarget` this.
const FORMER_KEY: &str = "hasEHCatchret";
const JUMP_TABLE_KINDS: [&str; 7] = [
    "block-address",
    "gp-rel64-block-address",
    "gp-rel32-block-address",
    "label-difference32",
    "label-difference64",
    "inline",
    "custom32",
];

impl<'a> Reader<'a, '_> {
    pub(super) fn function_fields(&mut self, map: &Map<'a>, registers: &[Entry<'a>]) -> Done<'a> {
        let fields =
            map.fields(|key| FunctionFlags::KEYS.contains(&key) || OTHER_KEYS.contains(&key) || key == FORMER_KEY)?;
        self.function.alignment = fields.alignment("alignment")?;
        self.register_list(registers, fields.list("registers")?)?;
        self.argument_registers(fields)?;
        self.constant_pool(fields.list("constants")?)?;
        self.machine_metadata(fields.list("machineMetadataNodes")?)?;
        let body = fields.raw("body")?;
        self.declare_blocks(body)?;
        self.frame(fields)?;
        fields.get("jumpTable").map_or(Ok(()), |table| self.jump_table(table))?;
        self.body(body)?;
        self.check_classes()?;
        self.flags(fields)?;
        self.debug_fields(fields)?;
        self.target_info(fields)
    }

    fn flags(&mut self, fields: Fields<'_, 'a>) -> Done<'a> {
        let evident = self.evidence.flags(&self.function);
        let claims = FunctionFlags::NO_PHIS | FunctionFlags::SSA | FunctionFlags::NO_VREGS;
        for (bit, key) in FunctionFlags::KEYS.into_iter().enumerate() {
            let flag = FunctionFlags::from_bits_retain(1 << bit);
            let mut node = fields.get(key);
            if node.is_none() && key == "hasEHContTarget" {
                node = fields.get(FORMER_KEY);
            }
            let is_evident = evident.contains(flag);
            let is_set = node.map_or(Ok(is_evident), Node::boolean)?;
            let is_contradicted = if claims.contains(flag) { is_set && !is_evident } else { is_evident && !is_set };
            if is_contradicted {
                return fail(fields.raw(key)?, format!("the code contradicts '{key}: {is_set}'"));
            }
            self.function.flags.set(flag, is_set);
        }
        Ok(())
    }

    fn argument_registers(&mut self, fields: Fields<'_, 'a>) -> Done<'a> {
        for entry in fields.list("liveins")? {
            let entry = entry.fields(&["reg", "virtual-reg"])?;
            let physical = self.listed_register(entry.required("reg")?)?;
            let receiver = match entry.raw("virtual-reg")? {
                "" => None,
                text => Some(
                    whole(self.register(text))?.virt().ok_or_else(|| failure(text, "expected a virtual register"))?,
                ),
            };
            self.function.live_ins.push((physical, receiver));
        }
        if let Some(list) = fields.get("calleeSavedRegisters") {
            self.function.callee_saved = Some(self.physical_registers(list.items()?)?);
        }
        Ok(())
    }

    fn constant_pool(&mut self, entries: &[Node<'a>]) -> Done<'a> {
        for entry in entries {
            let fields = entry.fields(&["id", "value", "alignment", "isTargetSpecific"])?;
            let id = fields.required("id")?;
            let position = self.function.constants.len() as u64;
            if self.constants.insert(id.number()?, position).is_some() {
                return fail(id.at(), "this constant is declared twice");
            }
            let value = fields.required("value")?;
            if !value.raw()?.trim().contains(' ') && !fields.flag("isTargetSpecific")? {
                return fail(value.at(), "expected a type and a value");
            }
            let mut record = Record::default();
            record.set("id", position);
            record.fields.push(("value".into(), Value::Text(value.text()?.into_owned())));
            if fields.get("alignment").is_some() {
                record.set("alignment", fields.alignment("alignment")?);
            }
            record.set("isTargetSpecific", fields.flag("isTargetSpecific")?);
            self.function.constants.push(Value::Record(record));
        }
        Ok(())
    }

    fn machine_metadata(&mut self, entries: &[Node<'a>]) -> Done<'a> {
        let mut definitions = Vec::new();
        for entry in entries {
            let mut head = (
                demand("!"),
                expect("a metadata number", unsigned32),
                demand("="),
                opt(keyword("distinct")),
                demand("!"),
                demand("{"),
            );
            let (elements, (_, number, ..)) = head.parse(entry.raw()?)?;
            if !self.metadata.insert(number) {
                return fail(entry.at(), format!("!{number} is defined twice"));
            }
            definitions.push(elements);
            self.function.metadata.push(Value::Text(entry.text()?.into_owned()));
        }
        for elements in definitions {
            let (rest, _) = separated_list0(symbol(","), |input| self.metadata_element(input)).parse(elements)?;
            whole(demand("}")(rest))?;
        }
        Ok(())
    }

    fn jump_table(&mut self, table: &Node<'a>) -> Done<'a> {
        let fields = table.fields(&["kind", "entries"])?;
        let kind = fields.required("kind")?.raw()?;
        if !JUMP_TABLE_KINDS.contains(&kind) {
            return fail(kind, format!("unknown kind of jump table; the kinds are {}", JUMP_TABLE_KINDS.join(", ")));
        }
        for entry in fields.list("entries")? {
            let entry = entry.fields(&["id", "blocks"])?;
            let id = entry.required("id")?;
            if self.jump_tables.insert(id.number()?, self.function.jump_tables.len() as u64).is_some() {
                return fail(id.at(), "this jump table is declared twice");
            }
            let blocks = entry.list("blocks")?.iter().map(|block| whole(self.block_reference(block.raw()?)));
            let blocks = blocks.collect::<Result<_, _>>()?;
            self.function.jump_tables.push(blocks);
            self.function.jump_table_kind = Some(kind.to_owned());
        }
        Ok(())
    }

    fn debug_fields(&mut self, fields: Fields<'_, 'a>) -> Done<'a> {
        const KEYS: [&str; 5] = ["srcinst", "srcop", "dstinst", "dstop", "subreg"];
        for entry in fields.list("debugValueSubstitutions")? {
            let entry = entry.fields(&KEYS)?;
            let mut numbers = [0; 5];
            for (number, key) in numbers.iter_mut().zip(KEYS) {
                *number = entry.required(key)?.number()?;
            }
            self.function.debug_substitutions.push(numbers);
        }
        for entry in fields.list("entry_values")? {
            let known = entry.fields(&[
                "entry-value-register",
                "debug-info-variable",
                "debug-info-expression",
                "debug-info-location",
            ])?;
            whole(self.physical_register(known.required("entry-value-register")?.raw()?))?;
            let value = self.value(entry, true)?;
            self.function.entry_values.push(value);
        }
        self.function.call_sites =
            self.per_call(fields.list("callSites")?, &["bb", "offset", "fwdArgRegs", "calleeTypeIds"])?;
        self.function.called_globals =
            self.per_call(fields.list("calledGlobals")?, &["bb", "offset", "callee", "flags"])?;
        Ok(())
    }

    /// Attaches each entry to the call at its block and offset, so that it follows the call through edits.
    fn per_call(&self, entries: &[Node<'a>], keys: &[&str]) -> Result<Vec<(Inst, Record)>, Failure<'a>> {
        // llc prints a block's number, but reads it as a position in the layout.
        let by_position = |block: u32| ((block as usize) < self.function.block_count()).then(|| Block::from_u32(block));
        self.calls_in(entries, keys, by_position).or_else(|failure| {
            self.calls_in(entries, keys, |block| self.blocks.get(&block.into()).copied()).map_err(|_| failure)
        })
    }

    fn calls_in(
        &self,
        entries: &[Node<'a>],
        keys: &[&str],
        find_block: impl Fn(u32) -> Option<Block>,
    ) -> Result<Vec<(Inst, Record)>, Failure<'a>> {
        let attach = |entry: &Node<'a>| {
            let fields = entry.fields(keys)?;
            let block: u32 = fields.required("bb")?.number()?;
            let offset: usize = fields.required("offset")?.number()?;
            let inst = find_block(block).map(|block| self.function.insts(block).nth(offset));
            let call = inst.flatten().filter(|&inst| self.function.is(inst, Property::Call));
            let call =
                call.ok_or_else(|| failure(entry.at(), format!("there is no call at offset {offset} of bb.{block}")))?;
            let mut record = Record::default();
            for (key, node) in keys[2..].iter().filter_map(|&key| Some((key, fields.get(key)?))) {
                record.fields.push((key.to_owned(), self.value(node, true)?));
            }
            Ok((call, record))
        };
        entries.iter().map(attach).collect()
    }

    fn target_info(&mut self, fields: Fields<'_, 'a>) -> Done<'a> {
        let node = fields.get("machineFunctionInfo");
        if let Some(node) = node {
            self.function.target_info = match self.value(node, false)? {
                Value::Record(record) => Record { is_inline: record.fields.is_empty(), ..record },
                Value::Plain(nothing) if nothing.is_empty() => Record { is_inline: true, ..Record::default() },
                _ => return fail(node.at(), "expected 'key: value' pairs"),
            };
        }
        let at = node.map_or(fields.raw("name")?, Node::at);
        self.target.complete_function(&mut self.function).map_err(|message| failure(at, message))
    }

    /// Data that is carried along; registers and stack objects in it are checked.
    fn value(&self, node: &Node<'a>, is_inline: bool) -> Result<Value, Failure<'a>> {
        Ok(match node {
            Node::List(_, items) => {
                Value::List(items.iter().map(|item| self.value(item, is_inline)).collect::<Result<_, _>>()?)
            }
            Node::Map(map) => {
                let field = |(key, node): &(&str, Node<'a>)| Ok((key.to_string(), self.value(node, is_inline)?));
                map.fields(is_simple_key)?;
                let fields = map.entries.iter().map(field).collect::<Result<_, _>>()?;
                Value::Record(Record { fields, is_inline: is_inline || map.at.starts_with('{') })
            }
            _ => match node.raw()? {
                text if text.starts_with('$') => {
                    whole(self.physical_register(text)).map(|_| Value::Text(text.into()))?
                }
                text if text.starts_with("%stack.") || text.starts_with("%fixed-stack.") => {
                    Value::Slot(whole(self.slot_reference(text))?)
                }
                text if matches!(node, Node::Plain(_)) && is_simple_scalar(text) => Value::Plain(text.into()),
                _ => Value::Text(node.text()?.into_owned()),
            },
        })
    }
}
