//! What llc's passes depend on for x86 alone.

use super::names::*;
use super::opcodes::{FAMILY, Family};
use crate::isa::dependency::Kind::{Attribute, Convention, Feature, ModuleFlag, Pass, Triple};
use crate::isa::dependency::Sign::{Opcodes, Test};
use crate::isa::dependency::{ALLOCATION, Dependency, EITHER, FRAMES, Site, Subject, code};
use crate::isa::shared_dependencies::{EVERY_CPU, EVERY_TARGET, calls, unwinds_by};
use crate::machine::{Class, Property};
use crate::mir::{AsmKind, Cfi, FunctionFlags, InstFlags, InstrRef, Reg};
use crate::target::{Loss, Stage, UnwindFormat};

pub const TABLES: &[&[Dependency]] = &[EVERY_TARGET, EVERY_CPU, OWN];

const FROM_LIVEVARS: &str = "llc lowers it before `livevars`: use `llc -stop-before=livevars`";
const IN_TWO_STRETCHES: &str =
    "let llc run that pass, and give mirtool the frame alone: `llc -stop-before=postra-machine-sink`";

pub const OWN: &[Dependency] = &[
    Convention.named("fastcc, coldcc, swiftcc, ghccc, preserve_mostcc, preserve_allcc, preserve_nonecc"),
    Convention.named("win64cc, x86_64_sysvcc, x86_vectorcallcc, x86_stdcallcc, x86_fastcallcc, x86_thiscallcc"),
    Convention.named("x86_intrcc").note("Saves all that the handler changes, and clears DF"),
    Triple.named("apple").note("Frames keep to the shapes that compact unwind encodes"),
    Triple.named("windows, uefi").note("Frames have unwind notes, and those of a page or more call `__chkstk`"),
    Triple.named("i386 with apple or windows, elfiamcu").case("32-bit x86 on this system").refused(EITHER, Test(is_narrow_and_foreign)),
    code("on Windows, a frame's address, an interrupt handler or CoreCLR").refused(FRAMES, Test(needs_more_of_windows)),
    Attribute.named("probe-stack, no-stack-arg-probe").note("Name the function that probes a large frame; turn Windows's off"),
    Attribute.named("zero-call-used-regs").note("Cleared before each return"),
    Attribute.named("shadowcallstack").without_bearing("x86 has none"),
    Convention.named("x86_regcallcc").note("Where the text lists the registers to save"),
    Attribute.named("noredzone").note("Nothing is kept below SP"),
    Attribute.named("no_caller_saved_registers, no_callee_saved_registers").note("All registers are saved, or none"),
    ModuleFlag.named("override-stack-alignment").note("The alignment of SP at calls; what needs more is realigned"),
    ModuleFlag
        .named("override-stack-alignment")
        .case("a stack alignment that is no power of two up to 2^30")
        .refused(EITHER, Test(|subject| subject.whole_if(super::frames::stack_alignment(subject.function, 16).is_none()))),
    ModuleFlag.named("Code Model").note("Under the large model, a frame that needs a probe function is refused"),
    ModuleFlag.named("winx64-eh-unwindv2").without_bearing("llc reads the epilogues after frames"),
    Feature.named("x87, sse, avx, avx512f, avx512bw, avx512vl").note("Decide which registers there are, and how they are spilled"),
    Feature.named("egpr").note("Adds r16 to r31. No class is then widened, since only some encodings reach them"),
    Feature.named("push2pop2, ppx, lea-sp").without_bearing("Other instructions for the same frame"),
    Feature
        .named("retpoline-indirect-calls, retpoline-indirect-branches, lvi-cfi")
        .case("llc crashes when it adds its indirect-branch thunk to code that it read from text")
        .warned(Loss::Lasting, Test(gets_thunk))
        .note("supply the thunk yourself, with -mretpoline-external-thunk (`retpoline-external-thunk`), or compile this file without mirtool"),
    Pass.named("x86-slh")
        .case("speculative load hardening")
        .refused(ALLOCATION, Test(lacks_load_hardening))
        .note(FROM_LIVEVARS),
    Pass.named("x86-flags-copy-lowering")
        .case("a copy of EFLAGS")
        .refused(EITHER, Test(|subject| subject.find_copy_of(EFLAGS)))
        .note(FROM_LIVEVARS),
    Pass.named("x86-dyn-alloca-expander")
        .case("DYN_ALLOCA")
        .refused(EITHER, Opcodes(&[DYN_ALLOCA_64, DYN_ALLOCA_32]))
        .note(FROM_LIVEVARS),
    Pass.named("x86-tile-config").case("AMX").refused(EITHER, Test(|subject| names_explicitly(subject, TILE))),
    Pass.named("x86-fp-stackifier")
        .case("x87 code")
        .refused(&[Stage::AllocationWithFrames], Test(|subject| names_explicitly(subject, RFP80)))
        .note(IN_TWO_STRETCHES),
    Pass.named("x86-fp-stackifier")
        .case("an x87 value, even one that nothing reads,")
        .refused(FRAMES, Test(holds_x87_value))
        .note(IN_TWO_STRETCHES),
    Pass.named("x86-lvi-load")
        .case("code with the feature `lvi-load-hardening`")
        .refused(
            &[Stage::AllocationWithFrames],
            Test(|subject| subject.whole_if(subject.features.has("lvi-load-hardening"))),
        )
        .note(IN_TWO_STRETCHES),
    Pass.named("tilepreconfig, x86-lower-tile-copy").without_bearing("They act on AMX code only"),
    Pass.named("x86-suppress-apx-for-relocation")
        .without_bearing("With APX, a GOT access may use a register that an old linker rejects"),
    Pass.named("lrshrink, x86-fixup-setcc, x86-optimize-leas, x86-cf-opt, x86-avoid-sfb")
        .without_bearing("Optimisations"),
    code("pushed arguments, and pseudo-instructions that push").note("Recognised from the code"),
    code("llc unbalances the stack if it builds a frame from text in which a call pushes its arguments")
        .warned(Loss::PushedArguments, Test(pushes_arguments))
        .note("add pei to the passes, or have llc avoid pushes with -no-x86-call-frame-opt"),
    code("llc gives debuggers the addresses of locals from RSP, so they are off while arguments are pushed")
        .warned(Loss::OffsetsDuringPushes, Test(pushes_over_variables))
        .note("use -fno-omit-frame-pointer, or give the first llc -no-x86-call-frame-opt"),
    code("a guaranteed tail call that moves the arguments").refused(FRAMES, Test(moves_return_address)),
    code("reaching arguments past a base pointer that the frame does not have")
        .refused(EITHER, Test(lacks_base_pointer)),
    code("`llvm.call.preallocated.setup`")
        .refused(EITHER, Test(|subject| calls(subject, "llvm.call.preallocated.setup"))),
];

fn lacks_base_pointer(subject: &Subject) -> Option<Site> {
    if subject.function.frame.has_variable_sized_objects() && unwinds_by(subject, UnwindFormat::Dwarf).is_some() {
        return None;
    }
    subject.find_opcode(&[PLEA64r, PLEA32r])
}

fn is_narrow_and_foreign(subject: &Subject) -> Option<Site> {
    let is_foreign = unwinds_by(subject, UnwindFormat::Dwarf).is_none()
        || subject.subtarget.triple_mentions(&["elfiamcu", "code16"]);
    subject.whole_if(is_foreign && !subject.subtarget.architecture().contains("64"))
}

fn needs_more_of_windows(subject: &Subject) -> Option<Site> {
    unwinds_by(subject, UnwindFormat::Seh)?;
    subject.whole_if(
        subject.function.frame.is_frame_address_taken
            || super::frames::is_handler(subject.function)
            || subject.subtarget.triple_mentions(&["coreclr"]),
    )
}

fn gets_thunk(subject: &Subject) -> Option<Site> {
    let has = |feature| subject.features.has(feature);
    let has_retpoline = has("retpoline-indirect-calls") || has("retpoline-indirect-branches");
    subject.whole_if(has_retpoline && !has("retpoline-external-thunk") || has("lvi-cfi"))
}

/// Hardened code starts by spreading the top bit of SP into a mask. llc leaves alone a function that neither loads
/// nor branches. Once out of SSA form, code has been through that pass.
fn lacks_load_hardening(subject: &Subject) -> Option<Site> {
    let function = subject.function;
    if !function.attributes.has("speculative_load_hardening") || !function.flags.contains(FunctionFlags::SSA) {
        return None;
    }
    let reads_stack_pointer = |instr: InstrRef| instr.as_copy().is_some_and(|(_, from)| from.reg == RSP);
    let makes_mask = |inst| {
        reads_stack_pointer(function.instr(inst))
            && function.next(inst).is_some_and(|next| function.instr(next).opcode == SAR64ri)
    };
    if function.insts(function.entry()).any(makes_mask) {
        return None;
    }
    subject.find(|inst, instr| instr.opcode == JCC_1 || function.is(inst, Property::MayLoad))
}

/// An instruction other than inline assembly with an explicit operand in `bank`, or with any in the case of tiles.
fn names_explicitly(subject: &Subject, bank: Class) -> Option<Site> {
    let function = subject.function;
    let machine = function.machine;
    let is_in_bank = |reg: Reg| {
        let member = reg.virt().and_then(|reg| machine.members(function.try_class(reg)?).first().copied());
        member.or(reg.phys()).is_some_and(|reg| machine.contains(bank, reg))
    };
    if !subject.names_any(machine.members(bank)) && !function.vregs.keys().any(|reg| is_in_bank(reg.into())) {
        return None;
    }
    subject.find(|_, instr| {
        (bank == TILE || !instr.is_inline_asm())
            && instr.regs().any(|operand| !operand.is_implicit() && is_in_bank(operand.reg))
    })
}

/// Each result of a call or of assembly is on the x87 stack until something pops it. A clobber puts nothing there,
/// be it assembly's or an opcode's.
fn holds_x87_value(subject: &Subject) -> Option<Site> {
    let machine = subject.function.machine;
    if !subject.names_any(machine.members(RFP80)) {
        return None;
    }
    subject.find(|_, instr| {
        instr.indexed_regs().any(|(index, operand)| {
            let Some(reg) = operand.reg.phys().filter(|&reg| machine.contains(RFP80, reg)) else { return false };
            let mut clobbers = instr.asm_groups().filter(|group| group.kind() == Some(AsmKind::Clobber));
            !clobbers.any(|group| group.operands().contains(&index))
                && !machine.desc(instr.opcode).implicit_defs().contains(&reg)
        })
    })
}

fn pushes_arguments(subject: &Subject) -> Option<Site> {
    if subject.function.frame.is_callee_saved_info_valid {
        return None;
    }
    subject.find(|_, instr| {
        matches!(instr.opcode, ADJCALLSTACKDOWN64 | ADJCALLSTACKDOWN32)
            && instr.imm_at(2).is_some_and(|pushed| pushed != 0)
    })
}

/// On its own, llc would describe such variables from the canonical frame address. It notes the need as it makes
/// the pushes, and its text has no place for that.
fn pushes_over_variables(subject: &Subject) -> Option<Site> {
    let frame = &subject.function.frame;
    if !frame.is_callee_saved_info_valid || frame.objects.values().all(|object| object.debug.variable.is_empty()) {
        return None;
    }
    subject.find(|_, instr| {
        matches!(instr.as_cfi(), Some(Cfi::AdjustCfaOffset(_))) && !instr.flags.contains(InstFlags::FRAME_SETUP)
    })
}

/// The last explicit operand of an unconditional tail call is how far the return address moves.
fn moves_return_address(subject: &Subject) -> Option<Site> {
    let machine = subject.function.machine;
    subject.find_among(
        |opcode| machine.desc(opcode).is(Property::Return) && FAMILY.get(machine, opcode) == Family::TailCall,
        |instr| instr.imm_at(machine.desc(instr.opcode).operand_count() - 1) != Some(0),
    )
}
