//! What differs between GPUs and between the systems that load their code.

use super::FACTS;
use super::names::*;
use crate::isa::Subtarget;
use crate::isa::features::Features;
use crate::machine::{Class, Opcode, PReg};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum System {
    Hsa,
    Pal,
    Mesa,
    Unknown,
}

pub struct Chip {
    /// From 6 to 12; absent for the GPUs that the passes refuse.
    pub generation: Option<u8>,
    pub system: System,
    pub wave_size: u32,
    /// The stack is reached by scratch instructions, not through a buffer resource.
    pub has_flat_scratch: bool,
    pub features: Features,
}

fn generation(subtarget: &Subtarget, system: System, features: &Features) -> Option<u8> {
    if features.has("gfx1250-insts") {
        return None;
    }
    let names = ["southern-islands", "sea-islands", "volcanic-islands", "gfx9", "gfx10", "gfx11", "gfx12"];
    // llc's default is the oldest that the system supports.
    let is_default = matches!(subtarget.cpu.as_str(), "" | "generic" | "generic-hsa");
    let default = is_default.then_some(if system == System::Hsa { 7 } else { 6 });
    let named = (6..=12).zip(names).filter(|(_, name)| features.has(name)).map(|(number, _)| number).max();
    named.or(default)
}

impl Chip {
    pub fn new(subtarget: &Subtarget) -> Self {
        let systems = [("amdhsa", System::Hsa), ("amdpal", System::Pal), ("mesa3d", System::Mesa)];
        let named = systems.into_iter().find(|(name, _)| subtarget.triple_mentions(&[name]));
        let system = named.map_or(System::Unknown, |(_, system)| system);
        // These are on unless switched off.
        let defaults = if system == System::Hsa { "+xnack,+trap-handler" } else { "+xnack" };
        let subtarget = Subtarget { features: format!("{defaults},{}", subtarget.features), ..subtarget.clone() };
        let features = Features::new(&FACTS, &subtarget, "generic");
        let is_wave32 =
            features.has("wavefrontsize32") || features.has("gfx10-insts") && !features.has("wavefrontsize64");
        Chip {
            generation: generation(&subtarget, system, &features),
            system,
            wave_size: if is_wave32 { 32 } else { 64 },
            has_flat_scratch: features.has("architected-flat-scratch") || features.has("enable-flat-scratch"),
            features,
        }
    }

    pub fn mode(&self) -> &'static str {
        match (self.wave_size, self.aligns_tuples()) {
            (64, false) => "wave64",
            (_, false) => "wave32",
            (64, true) => "wave64-aligned",
            (_, true) => "wave32-aligned",
        }
    }

    /// Up to gfx9; RDNA follows.
    pub fn is_gcn(&self) -> bool {
        self.is_before(10)
    }

    pub fn is_before(&self, generation: u8) -> bool {
        self.generation.is_some_and(|own| own < generation)
    }

    pub fn aligns_tuples(&self) -> bool {
        self.features.has("vgpr-align2")
    }

    pub fn has_accumulators(&self) -> bool {
        self.features.has("mai-insts")
    }

    /// Vector and accumulator registers share one file, and memory instructions take both.
    pub fn has_unified_file(&self) -> bool {
        self.features.has("gfx90a-insts")
    }

    /// The hardware sets the scratch base itself.
    pub fn presets_scratch(&self) -> bool {
        self.features.has("architected-flat-scratch")
    }

    /// A scratch instruction may do without an address register.
    pub fn has_absolute_scratch(&self) -> bool {
        self.features.has("gfx10-3-insts") || self.features.has("gfx940-insts")
    }

    /// What one byte of a thread's stack counts as in SP and FP.
    pub fn stack_scale(&self) -> i64 {
        if self.has_flat_scratch { 1 } else { self.wave_size.into() }
    }

    /// The largest offset that a scratch instruction, or else a buffer instruction, can hold.
    pub fn reach(&self, is_scratch: bool) -> i64 {
        match self.generation {
            Some(10) if is_scratch => 2047,
            Some(12) => (1 << 23) - 1,
            _ => 4095,
        }
    }

    fn by_wave<T>(&self, narrow: T, wide: T) -> T {
        if self.wave_size == 32 { narrow } else { wide }
    }

    pub fn exec(&self) -> PReg {
        self.by_wave(EXEC_LO, EXEC)
    }

    pub fn mask_class(&self) -> Class {
        self.by_wave(SGPR_32, SGPR_64)
    }

    pub fn move_mask(&self) -> Opcode {
        self.by_wave(S_MOV_B32, S_MOV_B64)
    }

    pub fn or_saving_exec(&self) -> Opcode {
        self.by_wave(S_OR_SAVEEXEC_B32, S_OR_SAVEEXEC_B64)
    }

    pub fn xor_saving_exec(&self) -> Opcode {
        self.by_wave(S_XOR_SAVEEXEC_B32, S_XOR_SAVEEXEC_B64)
    }
}
