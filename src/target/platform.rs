//! What the operating system's ABI asks of a frame, beyond what the instruction set does.

use crate::mir::Function;

/// A page, as in LLVM.
const DEFAULT_PROBE_INTERVAL: u64 = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum UnwindFormat {
    /// Call-frame information, the only format that the emitter writes.
    Dwarf,
    /// Darwin's compact unwind encoding.
    Compact,
    /// Windows's unwind codes.
    Seh,
}

#[derive(Clone, Copy)]
pub struct Platform {
    /// The bytes below SP that no signal handler overwrites.
    pub red_zone: u64,
    pub unwind_format: UnwindFormat,
    /// A frame must touch each page that it allocates, whether or not its function asks for probes.
    pub requires_probes: bool,
    /// The bytes above SP that a caller leaves for the callee to store its register arguments in.
    pub home_area: u64,
}

impl Platform {
    pub const ELF: Platform =
        Platform { red_zone: 0, unwind_format: UnwindFormat::Dwarf, requires_probes: false, home_area: 0 };
    pub const DARWIN: Platform = Platform { unwind_format: UnwindFormat::Compact, ..Platform::ELF };
    pub const WINDOWS: Platform = Platform { unwind_format: UnwindFormat::Seh, requires_probes: true, ..Platform::ELF };

    pub fn is_windows(&self) -> bool {
        self.unwind_format == UnwindFormat::Seh
    }

    /// The distance between stack probes, if `function` has them.
    pub fn probe_interval(&self, function: &Function) -> Option<u64> {
        let attributes = &function.attributes;
        if !self.requires_probes && attributes.own_or_inherited("probe-stack") != Some("inline-asm") {
            return None;
        }
        let size = attributes.own_or_inherited("stack-probe-size").and_then(|size| size.parse().ok());
        Some((size.unwrap_or(DEFAULT_PROBE_INTERVAL) & !15).max(16))
    }
}
