//! What llc's passes depend on for AMDGPU alone.

use super::names::*;
use super::{SCALAR_STACK, info, masks};
use crate::isa::dependency::Kind::{Attribute, Convention, Feature, Pass, Triple};
use crate::isa::dependency::Sign::{Name, Opcodes, Test, ValueOtherThan};
use crate::isa::dependency::{ALLOCATION, Dependency, EITHER, FRAMES, Site, Subject, code};
use crate::isa::shared_dependencies::EVERY_TARGET;
use crate::machine::Opcode;
use crate::target::Loss;

pub const TABLES: &[&[Dependency]] = &[EVERY_TARGET, OWN];

const FROM_GREEDY: &str = "use the output of `llc -stop-before=greedy`";

pub const OWN: &[Dependency] = &[
    Convention.named(
        "amdgpu_kernel, spir_kernel, amdgpu_vs, amdgpu_ls, amdgpu_hs, amdgpu_es, amdgpu_gs, amdgpu_ps, \
             amdgpu_cs, amdgpu_cs_chain, amdgpu_cs_chain_preserve, amdgpu_gfx, fastcc, coldcc",
    ),
    Triple.named("amdhsa, amdpal, mesa3d").note("Decide where a kernel finds its scratch memory"),
    Attribute
        .named(
            "amdgpu-flat-work-group-size, amdgpu-waves-per-eu, amdgpu-lds-size, amdgpu-num-sgpr, amdgpu-num-vgpr, \
             amdgpu-agpr-alloc",
        )
        .note("Set the register budget"),
    Attribute.named("amdgpu-git-ptr-high, amdgpu-no-flat-scratch-init").note("Shape a kernel's prologue"),
    Attribute.named("amdgpu-prealloc-sgpr-spill-vgprs").without_bearing("mirtool has one way to choose those VGPRs"),
    Feature
        .named("wavefrontsize32, wavefrontsize64, enable-flat-scratch, architected-flat-scratch")
        .note("Decide the forms of spills and the scale of SP"),
    Feature
        .named(
            "gfx9-insts, gfx10-insts, gfx10-3-insts, gfx90a-insts, gfx940-insts, gfx950-insts, mai-insts, vgpr-align2, \
             gfx1250-insts, allocate1_5xvgprs, sgpr-init-bug, xnack, xnack-support, trap-handler, cumode",
        )
        .note("Decide the register files, the budget and the legal offsets"),
    Feature
        .named("max-private-element-size-8, max-private-element-size-16")
        .note("Shape the scratch resource up to gfx8"),
    Feature.named("dynamic-vgpr").refused(EITHER, Name),
    Attribute.named("amdgpu-dynamic-vgpr-block-size").refused(EITHER, ValueOtherThan(&["0"])),
    Feature.named("block-vgpr-csr").without_bearing("Other instructions for the same saves"),
    Feature
        .named("user-sgpr-init16-bug")
        .note("llc loses the padding of a kernel's user SGPRs; mirtool states it as preloaded arguments"),
    Pass.named("si-lower-control-flow")
        .case("structured control flow (SI_IF and its kin)")
        .refused(ALLOCATION, Opcodes(&[SI_IF, SI_ELSE, SI_LOOP, SI_END_CF, SI_IF_BREAK, SI_WATERFALL_LOOP]))
        .note(FROM_GREEDY),
    Pass.named("phi-node-elimination")
        .case("a change of exec next to a PHI")
        .refused(ALLOCATION, Test(changes_mask_near_phi))
        .note(FROM_GREEDY),
    Pass.named("si-wqm")
        .case("a pseudo-instruction of whole-quad mode")
        .refused(ALLOCATION, Opcodes(WHOLE_QUAD_PSEUDOS))
        .note(FROM_GREEDY),
    Pass.named("si-wqm")
        .case("a pixel shader that samples images")
        .refused(ALLOCATION, Test(samples_before_whole_quad_mode))
        .note(FROM_GREEDY),
    Pass.named("si-lower-wwm-copies").case("WWM_COPY").refused(ALLOCATION, Opcodes(&[WWM_COPY])).note(FROM_GREEDY),
    Pass.named("si-lower-sgpr-spills, si-pre-allocate-wwm-regs, amdgpu-reserve-wwm-regs, si-fix-vgpr-copies")
        .note("`greedy` does their work"),
    Pass.named(
        "si-fold-operands, gcn-dpp-combine, si-load-store-opt, si-peephole-sdwa, si-shrink-instructions, \
             amdgpu-prepare-agpr-alloc, si-opt-vgpr-liverange, rewrite-partial-reg-uses, \
             amdgpu-pre-ra-optimizations, si-optimize-exec-masking-pre-ra, si-form-memory-clauses, \
             amdgpu-pre-ra-long-branch-reg, amdgpu-nsa-reassign, amdgpu-rewrite-agpr-copy-mfma, \
             amdgpu-mark-last-scratch-load, si-optimize-exec-masking, reg-usage-propagation",
    )
    .without_bearing("Optimisations"),
    code("a stack map, a patch point or a statepoint")
        .refused(EITHER, Opcodes(&[Opcode::STACKMAP, Opcode::PATCHPOINT, Opcode::STATEPOINT])),
    code("a stack object on a stack that AMDGPU lacks").refused(FRAMES, Test(has_foreign_object)),
    code("an over-aligned object under 'no-realign-stack'").refused(FRAMES, Test(cannot_realign)),
    code("llc drops `hidden_dynamic_lds_size` from the arguments of a kernel that it reads from text")
        .warned(Loss::Lasting, Test(may_read_dynamic_lds_size))
        .note("pass the size as an argument; a kernel with `amdgpu-no-implicitarg-ptr` is not affected"),
];

const WHOLE_QUAD_PSEUDOS: &[Opcode] = &[
    WQM,
    SOFT_WQM,
    STRICT_WQM,
    STRICT_WWM,
    SI_PS_LIVE,
    SI_LIVE_MASK,
    SI_DEMOTE_I1,
    SI_INIT_EXEC,
    SI_INIT_EXEC_FROM_INPUT,
    SI_INIT_WHOLE_WAVE,
    SI_KILL_I1_TERMINATOR,
    SI_KILL_F32_COND_IMM_TERMINATOR,
];

/// `WQM` among an opcode's target flags: it needs the helper lanes of each quad.
const NEEDS_WHOLE_QUADS: u64 = 1 << 35;

/// Copies for PHIs must stand on the right side of the instructions that set the mask.
fn changes_mask_near_phi(subject: &Subject) -> Option<Site> {
    let function = subject.function;
    let has_phis = |block| function.phis(block).next().is_some();
    if !function.blocks().any(has_phis) {
        return None;
    }
    subject.find(|inst, instr| {
        let block = function.block_of(inst);
        masks::writes_exec(instr) && (has_phis(block) || function.successors(block).any(has_phis))
    })
}

/// llc's pass switches the helper lanes on with `S_WQM`.
fn samples_before_whole_quad_mode(subject: &Subject) -> Option<Site> {
    let function = subject.function;
    if function.attributes.convention != "amdgpu_ps" || subject.find_opcode(&[S_WQM_B32, S_WQM_B64]).is_some() {
        return None;
    }
    subject.find_among(|opcode| function.machine.desc(opcode).target_flags() & NEEDS_WHOLE_QUADS != 0, |_| true)
}

fn has_foreign_object(subject: &Subject) -> Option<Site> {
    let mut ids = subject.function.frame.objects.values().filter_map(|object| object.stack_id);
    subject.whole_if(ids.any(|id| id != SCALAR_STACK && id != "noalloc"))
}

fn cannot_realign(subject: &Subject) -> Option<Site> {
    let function = subject.function;
    subject.whole_if(
        function.frame.max_alignment > super::abi::STACK_ALIGNMENT
            && info::role(function) == info::Role::Callable
            && function.attributes.has("no-realign-stack"),
    )
}

/// The text shows dynamic LDS by its alignment, and the hidden arguments by the lack of an attribute.
fn may_read_dynamic_lds_size(subject: &Subject) -> Option<Site> {
    let function = subject.function;
    subject.whole_if(
        function.attributes.convention == "amdgpu_kernel"
            && function.target_info.integer("dynLDSAlign").is_some_and(|alignment| alignment > 1)
            && !function.attributes.has("amdgpu-no-implicitarg-ptr"),
    )
}
