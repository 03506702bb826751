//! What llc's passes depend on for every target, and for every CPU. Each target's own table adds to these.

use super::dependency::Kind::{Attribute, ModuleFlag, Pass};
use super::dependency::Sign::{Name, Opcodes, Test, ValueOtherThan};
use super::dependency::{Dependency, EITHER, FRAMES, Site, Subject, code};
use crate::machine::Opcode;
use crate::mir::{FunctionFlags, InstFlags, Operand, SymbolKind};
use crate::target::UnwindFormat;
use crate::target::{Loss, Stage};

pub const EVERY_TARGET: &[Dependency] = &[
    Attribute.named("target-cpu, target-features, tune-cpu").note("Each function has its own subtarget"),
    Attribute.named("strictfp").note("The checker holds floating-point exceptions in their order"),
    Attribute.named("naked").note("No saves, prologue or epilogue"),
    Attribute.named("optsize, minsize").note("Choices favour size"),
    Attribute.named("optnone").note("No shrink-wrapping; the other passes that are named still run"),
    Attribute.named("frame-pointer").note("Sets up or reserves the frame pointer"),
    Attribute
        .named("frame-pointer")
        .refused(EITHER, ValueOtherThan(&["all", "non-leaf", "non-leaf-no-reserve", "reserved", "none"])),
    Attribute.named("alignstack, stackrealign, no-realign-stack").note("Force or forbid realignment"),
    Attribute.named("warn-stack-size").note("Warns of a larger frame"),
    Attribute.named("swifterror").refused(EITHER, Name),
    Attribute.named("noreturn").without_bearing("Registers are saved all the same"),
    Attribute.named("safestack").without_bearing("llc moves the objects in the IR"),
    Attribute
        .named("patchable-function, patchable-function-entry, fentry-call, xray-always")
        .without_bearing("llc adds this code after frames"),
    ModuleFlag.named("ProfileSummary").without_bearing("Branch probabilities are in the text; cold code is not shrunk"),
    ModuleFlag
        .named("kcfi, cf-protection-branch")
        .without_bearing("llc adds the checks after frames; `cfi-type` is kept"),
    Pass.named("phi-node-elimination, twoaddressinstruction, register-coalescer, virtregrewriter, livedebugvars")
        .note("`greedy` does their work"),
    Pass.named("init-undef, processimpdefs, detect-dead-lanes, unreachable-mbb-elimination")
        .note("`greedy` takes undefined inputs and unreachable blocks as they are"),
    Pass.named("fixup-statepoint-caller-saved")
        .case("a statepoint with values in registers")
        .refused(&[Stage::AllocationWithFrames, Stage::Frames], Test(leaves_values_to_a_call))
        .note("let llc run that pass, and give mirtool the frame alone: `llc -stop-before=postra-machine-sink`"),
    Pass.named(
        "peephole-opt, dead-mi-elimination, rename-independent-subregs, machine-scheduler, \
             stack-slot-coloring, machine-cp, machinelicm, removeredundantdebugvalues",
    )
    .without_bearing("Optimisations"),
    code("`llvm.localescape`").refused(EITHER, Opcodes(&[Opcode::LOCAL_ESCAPE])),
    code("`llvm.gcroot`").refused(EITHER, Test(|subject| calls(subject, "llvm.gcroot"))),
    code("an exception funclet").refused(EITHER, Test(|subject| has_flag(subject, FunctionFlags::EH_FUNCLETS))),
    code("`calleeSavedRegisters` in the text").note("Replaces the convention's list"),
];

pub const EVERY_CPU: &[Dependency] = &[
    Attribute
        .named("uwtable, nounwind")
        .note("With a personality and debug information, decide whether there is call-frame information"),
    Attribute.named("probe-stack, stack-probe-size").note("Inline probes; such a function is not shrink-wrapped"),
    ModuleFlag.named("probe-stack, stack-probe-size").note("The same, for a function without the attribute"),
    Attribute
        .named("ssp, sspstrong, sspreq, stack-protector-buffer-size")
        .note("Arrays lie next to the guard, large ones first, as the IR's allocas tell"),
    Attribute
        .named("sanitize_address, sanitize_thread, sanitize_memory, sanitize_type, sanitize_hwaddress")
        .note("No shrink-wrapping"),
    Attribute.named("split-stack, swiftasync").refused(FRAMES, Name),
    Attribute.named("zero-call-used-regs").refused(
        FRAMES,
        ValueOtherThan(&[
            "skip",
            "used",
            "used-gpr",
            "used-arg",
            "used-gpr-arg",
            "all",
            "all-gpr",
            "all-arg",
            "all-gpr-arg",
        ]),
    ),
    code("`llvm.swift.async.context.addr`")
        .refused(FRAMES, Test(|subject| calls(subject, "llvm.swift.async.context.addr"))),
    code("stack maps, patch points and statepoints").note("A value that they only record may stay in its spill slot"),
    code("eh_return").refused(FRAMES, Test(|subject| has_flag(subject, FunctionFlags::CALLS_EH_RETURN))),
    code("scalable stack objects").note("They get an area of their own; such a function is not shrink-wrapped"),
    code("an object on another target's stack").refused(FRAMES, Test(has_object_on_another_stack)),
    code("`setjmp`, `llvm.eh.unwind.init`, `llvm.frameaddress`, `llvm.returnaddress`")
        .note("As the function's header states them"),
    code("objects with a `local-offset`").note("They keep their distances"),
    code("llc loses the call-site tables of exception handling in MIR text, so no handler here will run")
        .warned(
            Loss::Lasting,
            Test(|subject| {
                let function = subject.function;
                subject.whole_if(function.blocks().any(|block| function[block].is_landing_pad()))
            }),
        )
        .note("compile without exceptions (-fno-exceptions, -C panic=abort), or compile this file without mirtool"),
    code("llc's integrated assembler loses the label that this `asm goto` names")
        .warned(Loss::GotoLabel, Test(names_goto_label))
        .note("give the last llc -no-integrated-as, and assemble its output"),
    code("llc prints the labels of these instructions without names, and cannot tell them apart when it resumes")
        .warned(Loss::LabelNames, Test(has_nameless_label))
        .note("give the first llc -save-temp-labels"),
    code("llc cannot read the flag `nomerge`")
        .warned(Loss::Lasting, Test(|subject| subject.find(|_, instr| instr.flags.contains(InstFlags::NO_MERGE))))
        .note("delete the flag; llc may then merge such calls and traps"),
];

/// For the CPUs that have only inline probes.
pub const PROBE_FUNCTION: Dependency =
    Attribute.named("probe-stack").case("a stack-probe function").refused(FRAMES, ValueOtherThan(&["inline-asm"]));
pub const INHERITED_PROBE_FUNCTION: Dependency =
    ModuleFlag.named("probe-stack").refused(FRAMES, ValueOtherThan(&["inline-asm"]));

pub fn calls(subject: &Subject, intrinsic: &str) -> Option<Site> {
    subject.whole_if(subject.function.attributes.intrinsics.contains(&intrinsic))
}

/// llc's pass leaves in registers only what the call preserves and the collector does not move.
fn leaves_values_to_a_call(subject: &Subject) -> Option<Site> {
    let function = subject.function;
    subject.find_among(
        |opcode| opcode == Opcode::STATEPOINT,
        |instr| {
            let is_kept = |reg| function.masks_preserve(instr, reg);
            instr.locations().into_iter().any(|location| {
                let value = instr.operands[location.operands.start].reg().filter(|value| value.reads());
                value.is_some_and(|value| location.is_relocated || !value.reg.phys().is_some_and(is_kept))
            })
        },
    )
}

fn has_flag(subject: &Subject, flag: FunctionFlags) -> Option<Site> {
    subject.whole_if(subject.function.flags.contains(flag))
}

pub fn unwinds_by(subject: &Subject, format: UnwindFormat) -> Option<Site> {
    subject.whole_if(subject.subtarget.platform().unwind_format == format)
}

fn has_object_on_another_stack(subject: &Subject) -> Option<Site> {
    let mut ids = subject.function.frame.objects.values().filter_map(|object| object.stack_id);
    subject.whole_if(ids.any(|id| id != "noalloc" && !id.starts_with("scalable")))
}

fn has_nameless_label(subject: &Subject) -> Option<Site> {
    let function = subject.function;
    if !function.attributes.has("speculative_load_hardening") {
        return None;
    }
    subject.find(|_, instr| function[instr.notes.annotations].contains("<mcsymbol >"))
}

fn names_goto_label(subject: &Subject) -> Option<Site> {
    subject.find_opcode(&[Opcode::INLINEASM_BR])?;
    subject.find(|_, instr| {
        let Some(&Operand::Symbol(SymbolKind::External, text)) = instr.operands.first() else { return false };
        let is_label = |number| {
            let group = instr.asm_groups().nth(number);
            group.is_some_and(|group| instr.operands.get(group.operands().start).and_then(Operand::block).is_some())
        };
        instr.opcode == Opcode::INLINEASM_BR && operand_numbers(&subject.function[text]).any(is_label)
    })
}

/// The operands that the text of inline assembly names, as `$1` or `${1:l}`.
fn operand_numbers(template: &str) -> impl Iterator<Item = usize> {
    let references = template.split("$$").flat_map(|piece| piece.split('$').skip(1));
    references.filter_map(|reference| {
        let number = reference.trim_start_matches('{').split(|next: char| !next.is_ascii_digit()).next()?;
        number.parse().ok()
    })
}
