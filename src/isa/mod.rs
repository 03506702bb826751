//! The targets. Outside, only `toolchain`, llc's option names and the IR's data layouts and conventions name one.

// Opcodes keep LLVM's spelling.
#![allow(non_upper_case_globals)]

mod aarch64;
mod amdgpu;
mod common;
mod dependency;
mod features;
mod opcode_table;
mod riscv;
mod shared_dependencies;
mod x86;

pub use dependency::{Dependency, Kind, Sign, Treatment};

use crate::knobs::Knob;
use crate::mir::Problem;
use crate::target::{Platform, Target};
use std::sync::Arc;

pub const KNOBS: &[&Knob] = &[
    &riscv::SINK_FOLD,
    &aarch64::SINK_FOLD,
    &aarch64::TRACK_LANES,
    &amdgpu::SPILL_TO_LANES,
    &amdgpu::SPILL_TO_ACCUMULATORS,
];

pub const DEPENDENCY_TABLES: [(&str, &[Dependency]); 6] = [
    ("Every target", shared_dependencies::EVERY_TARGET),
    ("Every CPU", shared_dependencies::EVERY_CPU),
    ("RISC-V", riscv::dependencies::OWN),
    ("AArch64", aarch64::dependencies::OWN),
    ("x86", x86::dependencies::OWN),
    ("AMDGPU", amdgpu::dependencies::OWN),
];

/// llc's default where neither the command line nor the module names a target.
pub const DEFAULT_TRIPLE: &str = "x86_64-unknown-linux-gnu";

/// All that decides a function's target.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Subtarget {
    pub triple: String,
    pub cpu: String,
    /// Comma-separated, each with `+` or `-`; later ones win.
    pub features: String,
    pub abi: String,
}

impl Subtarget {
    fn architecture(&self) -> &str {
        self.triple.split('-').next().unwrap_or_default()
    }

    fn triple_mentions(&self, words: &[&str]) -> bool {
        self.triple.split('-').skip(1).any(|part| words.iter().any(|word| part.starts_with(word)))
    }

    /// What the system asks on every architecture. A target adds its own red zone and home area.
    fn platform(&self) -> Platform {
        if self.triple_mentions(&["win", "mingw", "cygwin", "uefi"]) {
            Platform::WINDOWS
        } else if self.triple_mentions(&["apple", "darwin", "macos", "ios", "tvos", "watchos"]) {
            Platform::DARWIN
        } else {
            Platform::ELF
        }
    }
}

/// The family of architectures that `triple` belongs to.
pub fn architecture_of(triple: &str) -> Option<&'static str> {
    Some(match triple.split('-').next()? {
        "riscv32" | "riscv64" => "riscv",
        "aarch64" | "aarch64_be" | "aarch64_32" | "arm64" | "arm64e" | "arm64ec" | "arm64_32" => "aarch64",
        "x86_64" | "x86_64h" | "amd64" | "x86" | "i386" | "i486" | "i586" | "i686" => "x86",
        "amdgcn" => "amdgpu",
        _ => return None,
    })
}

pub fn select(subtarget: &Subtarget) -> Result<Arc<dyn Target>, Problem> {
    Ok(match architecture_of(&subtarget.triple) {
        Some("riscv") => Arc::new(riscv::RiscV::new(subtarget)),
        Some("aarch64") => Arc::new(aarch64::AArch64::new(subtarget)),
        Some("x86") => Arc::new(x86::X86::new(subtarget)),
        Some("amdgpu") => Arc::new(amdgpu::AmdGpu::new(subtarget)),
        _ => {
            let help = "mirtool knows riscv32, riscv64, aarch64, x86_64, i386 and amdgcn; compile for one of them with `clang --target=...`";
            return Err(Problem::new(format!("the target '{}' is not supported", subtarget.triple)).help(help));
        }
    })
}

/// What llc makes of a module's `triple`. Unlike that of `-mtriple`, it is not normalised: the second part is taken for
/// the vendor, and `mingw32` does not become `windows-gnu`. So neither `i386-linux-gnu` nor `x86_64-w64-mingw32` names a
/// system.
pub fn module_triple(triple: &str) -> &str {
    const SYSTEMS: &str = "linux win uefi darwin macos ios tvos watchos kfreebsd hurd fuchsia liteos elfiamcu amdhsa \
                           amdpal mesa3d";
    let Some((architecture, rest)) = triple.split_once('-') else { return triple };
    let lacks_vendor = SYSTEMS.split(' ').any(|system| rest.starts_with(system));
    let has_alias = rest.split('-').any(|part| part.starts_with("mingw") || part.starts_with("cygwin"));
    // A triple that will be refused stays whole, so that the error quotes it.
    if (lacks_vendor || has_alias) && architecture_of(triple).is_some() { architecture } else { triple }
}

/// `triple` with the architecture that `-march` names.
pub fn with_architecture(triple: &str, march: &str) -> String {
    let architecture = if march == "x86-64" { "x86_64" } else { march };
    triple.find('-').map_or(architecture.to_owned(), |dash| format!("{architecture}{}", &triple[dash..]))
}
