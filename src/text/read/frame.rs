//! `frameInfo`, `fixedStack` and `stack`.

use super::{Done, Reader, whole};
use crate::machine::PReg;
use crate::mir::{Block, CalleeSave, DebugVariable, Frame, FrameObject, ObjectKind, Slot, SspLayout, Text};
use crate::text::STACK_IDS;
use crate::text::lex::{Failure, expect, fail, failure};
use crate::text::yaml::{Fields, Node};

const FRAME_KEYS: [&str; 21] = [
    "isFrameAddressTaken",
    "isReturnAddressTaken",
    "hasStackMap",
    "hasPatchPoint",
    "stackSize",
    "offsetAdjustment",
    "maxAlignment",
    "adjustsStack",
    "hasCalls",
    "stackProtector",
    "functionContext",
    "maxCallFrameSize",
    "cvBytesOfCalleeSavedRegisters",
    "hasOpaqueSPAdjustment",
    "hasVAStart",
    "hasMustTailInVarArgFunc",
    "hasTailCall",
    "isCalleeSavedInfoValid",
    "localFrameSize",
    "savePoint",
    "restorePoint",
];
/// The first two are for fixed objects only, the last two for the others.
const OBJECT_KEYS: [&str; 15] = [
    "isImmutable",
    "isAliased",
    "id",
    "type",
    "offset",
    "size",
    "alignment",
    "stack-id",
    "callee-saved-register",
    "callee-saved-restored",
    "debug-info-variable",
    "debug-info-expression",
    "debug-info-location",
    "name",
    "local-offset",
];
/// Keeps sums of sizes and offsets far from overflow.
const LARGEST_OBJECT: u64 = 1 << 40;

impl<'a> Reader<'a, '_> {
    pub(super) fn frame(&mut self, function: Fields<'_, 'a>) -> Done<'a> {
        let absent = Node::Plain("");
        let info = function.get("frameInfo").unwrap_or(&absent).fields(&FRAME_KEYS)?;
        self.function.frame = Frame {
            is_frame_address_taken: info.flag("isFrameAddressTaken")?,
            is_return_address_taken: info.flag("isReturnAddressTaken")?,
            has_stack_map: info.flag("hasStackMap")?,
            has_patch_point: info.flag("hasPatchPoint")?,
            stack_size: info.number("stackSize")?,
            offset_adjustment: info.number::<i32>("offsetAdjustment")?.into(),
            max_alignment: info.alignment("maxAlignment")?,
            adjusts_stack: info.flag("adjustsStack")?,
            has_calls: info.flag("hasCalls")?,
            max_call_frame_size: info
                .optional::<u32>("maxCallFrameSize")?
                .filter(|&size| size != u32::MAX)
                .map(u64::from),
            codeview_saved_bytes: info.number("cvBytesOfCalleeSavedRegisters")?,
            has_opaque_sp_adjustment: info.flag("hasOpaqueSPAdjustment")?,
            has_va_start: info.flag("hasVAStart")?,
            has_must_tail_in_var_arg: info.flag("hasMustTailInVarArgFunc")?,
            has_tail_call: info.flag("hasTailCall")?,
            is_callee_saved_info_valid: info.flag("isCalleeSavedInfoValid")?,
            local_frame_size: info.number::<u32>("localFrameSize")?.into(),
            save_points: self.frame_points(info.get("savePoint"))?,
            restore_points: self.frame_points(info.get("restorePoint"))?,
            ..Frame::default()
        };
        for object in function.list("fixedStack")? {
            self.object(object, true)?;
        }
        // llc counts fixed objects towards the frame's alignment only when it reads them from text.
        let frame = &mut self.function.frame;
        let fixed = frame.objects.values().filter(|object| object.stack_id.is_none_or(|id| id.starts_with("scalable")));
        frame.max_alignment = fixed.map(|object| object.alignment).fold(frame.max_alignment, u64::max);
        for object in function.list("stack")? {
            self.object(object, false)?;
        }
        self.function.frame.stack_protector = self.optional_slot(info.raw("stackProtector")?)?;
        self.function.frame.function_context = self.optional_slot(info.raw("functionContext")?)?;
        Ok(())
    }

    fn optional_slot(&self, text: &'a str) -> Result<Option<Slot>, Failure<'a>> {
        (!text.is_empty()).then(|| whole(self.slot_reference(text))).transpose()
    }

    fn frame_points(&self, node: Option<&Node<'a>>) -> Result<Vec<(Block, Vec<PReg>)>, Failure<'a>> {
        let entry = |entry: &Node<'a>| {
            let fields = entry.fields(&["point", "registers"])?;
            Ok((
                whole(self.block_reference(fields.required("point")?.raw()?))?,
                self.physical_registers(fields.list("registers")?)?,
            ))
        };
        match node {
            Some(Node::List(_, entries)) => entries.iter().map(entry).collect(),
            // Before LLVM 22 there was one point, written as a string.
            Some(single) if !single.raw()?.is_empty() => {
                Ok(vec![(whole(self.block_reference(single.raw()?))?, Vec::new())])
            }
            _ => Ok(Vec::new()),
        }
    }

    fn object(&mut self, node: &Node<'a>, is_fixed: bool) -> Done<'a> {
        let fields = node.fields(if is_fixed { &OBJECT_KEYS[..13] } else { &OBJECT_KEYS[2..] })?;
        let kind = match fields.raw("type")? {
            "" | "default" => ObjectKind::Default,
            "spill-slot" => ObjectKind::Spill,
            "variable-sized" if !is_fixed => ObjectKind::VariableSized,
            other => return fail(other, format!("unknown type of stack object '{other}'")),
        };
        let is_fixed_spill = is_fixed && kind == ObjectKind::Spill;
        let object = FrameObject {
            kind,
            is_fixed,
            is_immutable: !is_fixed_spill && fields.flag("isImmutable")?,
            is_aliased: !is_fixed_spill && fields.flag("isAliased")?,
            name: self.object_name(fields)?,
            offset: fields.number("offset")?,
            size: if is_fixed || kind == ObjectKind::VariableSized {
                fields.number("size")?
            } else {
                fields.required("size")?.number()?
            },
            alignment: fields.alignment("alignment")?,
            stack_id: stack_id(fields.raw("stack-id")?)?,
            saves: self.callee_save(fields)?,
            local_offset: fields.optional("local-offset")?,
            debug: self.debug_variable(fields)?,
            ssp_layout: SspLayout::default(),
        };
        if object.size.max(object.offset.unsigned_abs()).max(object.local_offset.unwrap_or(0).unsigned_abs())
            > LARGEST_OBJECT
        {
            return fail(node.at(), "a stack object's size and offset must be 2^40 at most");
        }
        self.function.frame.is_callee_saved_info_valid |= object.saves.is_some();
        let id = fields.required("id")?;
        let slot = self.function.frame.add(object);
        let ids = if is_fixed { &mut self.fixed_slots } else { &mut self.slots };
        ids.insert(super::references::checked_id(id.number()?, id.at())?, slot)
            .map_or(Ok(()), |_| fail(id.at(), "this stack object is declared twice"))
    }

    fn object_name(&mut self, fields: Fields<'_, 'a>) -> Result<Text, Failure<'a>> {
        let Some(node) = fields.get("name") else { return Ok(Text::EMPTY) };
        let name = node.text()?;
        // YAML has no place for bytes that are not UTF-8, so llc garbles such a name.
        if !name.is_empty() && !name.contains(char::REPLACEMENT_CHARACTER) {
            self.check_local(&name, node.at())?;
        }
        Ok(self.function.keep(&name))
    }

    fn callee_save(&self, fields: Fields<'_, 'a>) -> Result<Option<CalleeSave>, Failure<'a>> {
        let is_restored = fields.get("callee-saved-restored").map_or(Ok(true), Node::boolean)?;
        let text = Some(fields.raw("callee-saved-register")?).filter(|text| !text.is_empty());
        text.map(|text| Ok(CalleeSave { reg: whole(self.physical_register(text))?, is_restored })).transpose()
    }

    fn debug_variable(&mut self, fields: Fields<'_, 'a>) -> Result<DebugVariable, Failure<'a>> {
        // llc runs together the variables of merged slots, and cannot read that; the first is kept.
        let mut first_node = |key| match fields.raw(key)? {
            "" => Ok(Text::EMPTY),
            text => {
                let (rest, node) = expect("a metadata node", |input| self.metadata_node(input))(text)?;
                if rest.is_empty() || rest.starts_with('!') {
                    Ok(self.function.keep(node))
                } else {
                    fail(rest, "expected the end of the value")
                }
            }
        };
        let variable = first_node("debug-info-variable")?;
        let expression = first_node("debug-info-expression")?;
        Ok(DebugVariable { variable, expression, location: first_node("debug-info-location")? })
    }
}

fn stack_id(name: &str) -> Result<Option<&'static str>, Failure<'_>> {
    if matches!(name, "" | "default") {
        return Ok(None);
    }
    STACK_IDS
        .into_iter()
        .find(|&known| known == name)
        .map(Some)
        .ok_or_else(|| failure(name, format!("unknown stack-id '{name}'")))
}
