//! The flags that precede an opcode in the text.

use bitflags::bitflags;

bitflags! {
    /// In the order in which they print.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct InstFlags: u32 {
        const FRAME_SETUP = 1;
        const FRAME_DESTROY = 1 << 1;
        const NO_FP_EXCEPT = 1 << 12;
        const NO_MERGE = 1 << 13;
        const NO_CONVERGENT = 1 << 15;
        /// Bundled with the instruction before.
        const BUNDLED = 1 << 31;
        const _ = !0;
    }
}

impl InstFlags {
    /// The keyword of each bit, from the lowest.
    pub const KEYWORDS: [&str; 22] = [
        "frame-setup",
        "frame-destroy",
        "nnan",
        "ninf",
        "nsz",
        "arcp",
        "contract",
        "afn",
        "reassoc",
        "nuw",
        "nsw",
        "exact",
        "nofpexcept",
        "nomerge",
        "unpredictable",
        "noconvergent",
        "nneg",
        "disjoint",
        "nusw",
        "samesign",
        "inbounds",
        "lr-split",
    ];
}
