//! What llc's passes depend on for AArch64 alone.

use super::names::*;
use crate::isa::dependency::Kind::{Attribute, Convention, Feature, Pass, Triple};
use crate::isa::dependency::Sign::{Name, Opcodes, Test, ValueOtherThan};
use crate::isa::dependency::{ALLOCATION, Dependency, EITHER, FRAMES, Site, Subject, code};
use crate::isa::shared_dependencies::{EVERY_CPU, EVERY_TARGET, INHERITED_PROBE_FUNCTION, PROBE_FUNCTION, unwinds_by};
use crate::machine::{Opcode, Property};
use crate::target::{Loss, UnwindFormat};

pub const TABLES: &[&[Dependency]] = &[EVERY_TARGET, EVERY_CPU, OWN];

pub const OWN: &[Dependency] = &[
    Convention.named("fastcc, coldcc, swiftcc, preserve_mostcc, preserve_allcc, preserve_nonecc, aarch64_vector_pcs"),
    Convention.named("aarch64_sve_vector_pcs").note("Also that of any function that takes or returns a scalable value"),
    code("llc will not mark this function `.variant_pcs`, so lazy binding may overwrite its scalable arguments")
        .warned(Loss::VariantConvention(".variant_pcs"), Test(passes_scalable_values))
        .note("add that directive to llc's assembly, as `mirtool cc` does, or link with -z now"),
    Triple.named("apple").note("Reserves x18 and FP. Saves go in the pairs and the order that compact unwind encodes"),
    Triple
        .named("windows, uefi")
        .case("Windows on Arm")
        .refused(EITHER, Test(|subject| unwinds_by(subject, UnwindFormat::Seh))),
    PROBE_FUNCTION,
    INHERITED_PROBE_FUNCTION,
    Attribute.named("zero-call-used-regs").note("Cleared before each return"),
    Attribute
        .named("shadowcallstack")
        .note("A saved return address also goes to the stack at x18, which must be reserved"),
    Triple.named("android, fuchsia, ohos, liteos").note("Reserve x18"),
    Triple
        .named("aarch64_32, gnu_ilp32")
        .case("the ILP32 ABI")
        .refused(EITHER, Test(|subject| subject.whole_if(super::has_narrow_pointers(subject.subtarget)))),
    Triple
        .named("aarch64_be")
        .case("the big-endian ABI")
        .refused(EITHER, Test(|subject| subject.whole_if(subject.subtarget.architecture() == "aarch64_be"))),
    Attribute.named("sign-return-address").note("Signing stays at the entry, so there is no shrink-wrapping"),
    Attribute.named("sign-return-address").refused(FRAMES, ValueOtherThan(&["none", "non-leaf", "all"])),
    Attribute.named("ptrauth-returns, branch-protection-pauth-lr, sanitize_memtag").refused(FRAMES, Name),
    Attribute.named("speculative_load_hardening").note("Reserves x16"),
    Attribute
        .named(
            "aarch64_pstate_sm_body, aarch64_pstate_sm_enabled, aarch64_pstate_sm_compatible, aarch64_new_za, \
             aarch64_inout_za",
        )
        .refused(FRAMES, Name),
    code("a call that changes the streaming mode, which makes the frame save VG,")
        .refused(FRAMES, Test(changes_streaming_mode)),
    Attribute
        .named(
            "aarch64_in_za, aarch64_out_za, aarch64_preserves_za, aarch64_za_state_agnostic, aarch64_new_zt0, \
             aarch64_in_zt0, aarch64_out_zt0, aarch64_inout_zt0, aarch64_preserves_zt0",
        )
        .without_bearing("llc saves this state in ordinary code, before sinking"),
    Attribute
        .named("sign-return-address-key, branch-target-enforcement")
        .without_bearing("llc acts on them after frames"),
    Attribute.named("noredzone").without_bearing("There is no red zone"),
    Attribute.named("vscale_range").without_bearing("Frames are right for every vector length"),
    Feature.named("sve, sme").note("llc is told the size of the scalable area"),
    Feature.named("reserve-xN, reserve-lr-for-ra").note("The register is not allocated"),
    Feature.named("fp-armv8, neon").note("Decide which registers are cleared, and how"),
    Feature.named("call-saved-xN").note("Through the text's list of registers to save"),
    Feature.named("alu-lsl-fast, addr-lsl-slow-14, slow-strqro-store").note("Decide what sinking folds"),
    Feature
        .named("harden-sls-blr")
        .case("llc crashes when it adds its straight-line-speculation thunk to code that it read from text")
        .warned(
            Loss::Lasting,
            Test(|subject| subject.features.has("harden-sls-blr").then(|| subject.find_opcode(&[BLR, BLRNoIP]))?),
        )
        .note("use -mharden-sls=retbr, or compile this file without mirtool"),
    Pass.named("aarch64-post-coalescer-pass")
        .case("a call that changes the streaming mode")
        .refused(ALLOCATION, Opcodes(COALESCER_BARRIERS)),
    Pass.named("aarch64-mi-peephole-opt, aarch64-dead-defs, aarch64-copyelim, aarch64-a57-fp-load-balancing")
        .without_bearing("Optimisations"),
    code("a guaranteed tail call that moves the arguments").refused(FRAMES, Test(moves_arguments)),
    code("a probing pseudo-instruction").refused(FRAMES, Opcodes(&[PROBED_STACKALLOC, PROBED_STACKALLOC_VAR])),
    code("llc fails on a jump table that it reads from text and cannot compress, as beside inline assembly")
        .warned(Loss::Lasting, Test(has_uncompressed_jump_table))
        .note("give clang -fno-jump-tables; the feature `force-32bit-jump-tables` has the same effect as the assembly"),
];

const COALESCER_BARRIERS: &[Opcode] =
    &[COALESCER_BARRIER_FPR16, COALESCER_BARRIER_FPR32, COALESCER_BARRIER_FPR64, COALESCER_BARRIER_FPR128];

fn passes_scalable_values(subject: &Subject) -> Option<Site> {
    let function = subject.function;
    let mut arguments = function.live_ins.iter().map(|&(reg, _)| function.machine.reg_name(reg));
    let is_scalable = function.attributes.has_scalable_signature || arguments.any(|name| name.starts_with(['z', 'p']));
    subject.whole_if(is_scalable && !function.attributes.convention.ends_with("vector_pcs"))
}

fn changes_streaming_mode(subject: &Subject) -> Option<Site> {
    subject.whole_if(subject.function.target_info.text("hasStreamingModeChanges") == Some("true"))
}

fn moves_arguments(subject: &Subject) -> Option<Site> {
    let machine = subject.function.machine;
    subject.find_among(
        |opcode| machine.desc(opcode).is(Property::Return) && machine.desc(opcode).is(Property::Call),
        |instr| instr.imm_at(1).is_some_and(|shift| shift != 0),
    )
}

/// The size of a table's entries is not in the text; only compression sets it again.
fn has_uncompressed_jump_table(subject: &Subject) -> Option<Site> {
    if subject.function.jump_tables.is_empty() {
        return None;
    }
    let is_forced = subject.features.has("force-32bit-jump-tables") && !subject.function.attributes.has("minsize");
    subject.whole_if(is_forced).or_else(|| subject.find_opcode(&[Opcode::INLINEASM, Opcode::INLINEASM_BR]))
}
