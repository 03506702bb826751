//! What the operating system's ABI asks of a frame, beyond what the instruction set does.

use crate::mir::Function;

/// A page, as in LLVM.
const DEFAULT_PROBE_INTERVAL: u64 = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum UnwindFormat {
    /// Call-frame information.
    Dwarf,
    /// Darwin's encoding, which llc derives from call-frame information that keeps to its patterns.
    Compact,
    /// Windows's unwind codes.
    Seh,
}

#[derive(Clone, Copy)]
pub struct Platform {
    /// The bytes below SP that no signal handler overwrites.
    pub red_zone: u64,
    pub unwind_format: UnwindFormat,
    /// The bytes above SP that a caller leaves for the callee to store its register arguments in.
    pub home_area: u64,
}

impl Platform {
    pub const ELF: Platform = Platform { red_zone: 0, unwind_format: UnwindFormat::Dwarf, home_area: 0 };
    pub const DARWIN: Platform = Platform { unwind_format: UnwindFormat::Compact, ..Platform::ELF };
    pub const WINDOWS: Platform = Platform { unwind_format: UnwindFormat::Seh, ..Platform::ELF };

    pub fn is_windows(&self) -> bool {
        self.unwind_format == UnwindFormat::Seh
    }

    /// Whether `function` has unwind data that allows only one prologue, at its entry.
    pub fn needs_plain_frame(&self, function: &Function) -> bool {
        self.is_windows()
            || self.unwind_format == UnwindFormat::Compact && function.attributes.needs_call_frame_information()
    }

    /// The distance between inline stack probes, if `function` has them.
    pub fn probe_interval(&self, function: &Function) -> Option<u64> {
        let attributes = &function.attributes;
        if self.is_windows() || attributes.own_or_inherited("probe-stack") != Some("inline-asm") {
            return None;
        }
        let size = attributes.own_or_inherited("stack-probe-size").and_then(|size| size.parse().ok());
        Some((size.unwrap_or(DEFAULT_PROBE_INTERVAL) & !15).max(16))
    }
}
