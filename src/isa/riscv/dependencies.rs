//! What llc's passes depend on for RISC-V alone.

use super::names::*;
use crate::isa::dependency::Kind::{Attribute, Convention, Feature, ModuleFlag, Pass, Triple};
use crate::isa::dependency::Sign::{Name, Opcodes, Test, ValueOtherThan};
use crate::isa::dependency::{ALLOCATION, Dependency, EITHER, FRAMES, Site, Subject, code};
use crate::isa::shared_dependencies::{EVERY_CPU, EVERY_TARGET, INHERITED_PROBE_FUNCTION, PROBE_FUNCTION, unwinds_by};
use crate::mir::{InstFlags, Value};
use crate::target::{Loss, Stage, UnwindFormat};

pub const TABLES: &[&[Dependency]] = &[EVERY_TARGET, EVERY_CPU, OWN];

/// `HasSEWOp` among an opcode's target flags: it is a vector pseudo-instruction that depends on `vtype`.
const HAS_ELEMENT_WIDTH: u64 = 1 << 12;

const AFTER_VSETVLI: &str = "allocate the vector registers alone, with `greedy<first>` on the output of `llc -stop-before=greedy`, and then run `llc -start-after=virtregrewriter -stop-before=greedy,1`";

pub const OWN: &[Dependency] = &[
    Convention.named("fastcc, coldcc, preserve_mostcc, ghccc, riscv_vector_cc"),
    Attribute.named("interrupt").note("Saves all that the handler changes, at the entry"),
    Attribute.named("interrupt").refused(FRAMES, ValueOtherThan(&["machine", "supervisor", "rnmi"])),
    Attribute.named("hw-shadow-stack").refused(FRAMES, Name),
    Attribute.named("vscale_range").without_bearing("Frames are right for every vector length"),
    Feature.named("zvl128b").note("The scalable area need not be padded to keep SP aligned"),
    ModuleFlag.named("target-abi").note("Decides the registers to save, and the alignment of SP"),
    Feature.named("e, reserve-xN").note("The registers are not allocated"),
    Feature.named("f, d, zve32x").note("Decide the default ABI, and what an interrupt handler saves"),
    Feature.named("c, zca").note("Registers are chosen for compressed instructions"),
    Feature.named("zcmp, save-restore").note("RA and the saved registers go by one push or one call, but not under the E ABIs, nor in variadic functions and handlers"),
    Feature
        .named("xqccmp")
        .case("mirtool saves registers by plain stores, not by the Xqccmp pushes that are asked for")
        .warned(Loss::Lasting, Test(saves_without_pushes))
        .note("for the smaller code, leave frames to llc: end the passes with greedy"),
    PROBE_FUNCTION,
    INHERITED_PROBE_FUNCTION,
    Attribute.named("shadowcallstack").note("A saved return address also goes to the stack at gp"),
    Attribute.named("zero-call-used-regs").refused(FRAMES, ValueOtherThan(&["skip"])),
    Triple.named("apple, windows").case("a system other than ELF").refused(EITHER, Test(|subject| subject.whole_if(unwinds_by(subject, UnwindFormat::Dwarf).is_none()))),
    Feature.named("zba, zilsd, xqcilia").without_bearing("Other instructions for the same frame"),
    Pass.named("riscv-prera-expand-pseudo").note("`phi-elim` expands the address pseudo-instructions"),
    Pass.named("riscv-insert-vsetvli")
        .case("vector code")
        .refused(ALLOCATION, Test(lacks_vector_type))
        .note(AFTER_VSETVLI),
    Pass.named("riscv-insert-vsetvli")
        .case("a move between vector registers")
        .refused(&[Stage::Allocated], Test(copies_vectors_without_type))
        .note(AFTER_VSETVLI),
    Pass.named("riscv-insert-read-write-csr, riscv-insert-write-vxrm, riscv-vmv0-elimination")
        .without_bearing("They act on vector code only, and come before `riscv-insert-vsetvli`"),
    Pass.named(
        "riscv-opt-w-instrs, riscv-merge-base-offset, riscv-vl-optimizer, riscv-prera-zilsd-opt, \
             riscv-dead-defs, riscv-copyelim",
    )
    .without_bearing("Optimisations"),
    code("a probing pseudo-instruction")
        .refused(FRAMES, Opcodes(&[PROBED_STACKALLOC, PROBED_STACKALLOC_RVV, PROBED_STACKALLOC_DYN])),
    code("llc cannot read the constant pool that it writes for the large code model")
        .warned(Loss::Lasting, Test(has_target_constant))
        .note("use -mcmodel=medany, or compile this file without mirtool"),
    code("llc will not mark this function `.variant_cc`, so lazy binding may overwrite its vector arguments")
        .warned(
            Loss::VariantConvention(".variant_cc"),
            Test(|subject| {
                let attributes = &subject.function.attributes;
                subject.whole_if(attributes.has_scalable_signature && attributes.convention != "riscv_vector_cc")
            }),
        )
        .note("give it the convention riscv_vector_cc, as clang does, or link with -z now"),
];

fn saves_without_pushes(subject: &Subject) -> Option<Site> {
    let function = subject.function;
    let is_asked_for = subject.features.has("xqccmp");
    // Code of mirtool's own has no place in the input.
    let has_own_saves = || {
        function.unordered_insts().any(|inst| {
            function.instr(inst).flags.contains(InstFlags::FRAME_SETUP) && function.instr(inst).notes.source.is_none()
        })
    };
    subject.whole_if(is_asked_for && function.frame.callee_saves().next().is_some() && has_own_saves())
}

fn lacks_vector_type(subject: &Subject) -> Option<Site> {
    let machine = subject.function.machine;
    subject.find_among(
        |opcode| machine.desc(opcode).target_flags() & HAS_ELEMENT_WIDTH != 0,
        |instr| !instr.mentions(VTYPE),
    )
}

/// Even a move of whole registers traps while `vtype` is invalid, as it may be after any call.
fn copies_vectors_without_type(subject: &Subject) -> Option<Site> {
    if !subject.features.has("zve32x") {
        return None;
    }
    let machine = subject.function.machine;
    let is_vector = |reg| machine.members(VR).iter().any(|&single| machine.overlap(single, reg));
    subject.find(|_, instr| {
        instr.as_copy().is_some_and(|(to, _)| to.reg.phys().is_some_and(is_vector)) && !instr.mentions(VTYPE)
    })
}

fn has_target_constant(subject: &Subject) -> Option<Site> {
    let is_targets =
        |constant: &Value| matches!(constant, Value::Record(fields) if fields.text("isTargetSpecific") == Some("true"));
    subject.whole_if(subject.function.constants.iter().any(is_targets))
}
