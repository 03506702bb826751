//! The properties that a function's header states.

use bitflags::bitflags;

bitflags! {
    /// In the order in which they print.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct FunctionFlags: u32 {
        const RETURNS_TWICE = 1;
        const SELECTED = 1 << 3;
        const FAILED_ISEL = 1 << 4;
        const TRACKS_LIVENESS = 1 << 5;
        const WIN_CFI = 1 << 6;
        const NO_PHIS = 1 << 7;
        const SSA = 1 << 8;
        const NO_VREGS = 1 << 9;
        const FAKE_USES = 1 << 10;
        const CALLS_EH_RETURN = 1 << 11;
        const CALLS_UNWIND_INIT = 1 << 12;
        const EH_FUNCLETS = 1 << 15;
        const DEBUG_INSTR_REF = 1 << 17;
        const FAILS_VERIFICATION = 1 << 18;
        const TRACKS_DEBUG_VALUES = 1 << 19;
        const _ = !0;
    }
}

impl FunctionFlags {
    /// The YAML key of each bit, from the lowest.
    pub const KEYS: [&str; 20] = [
        "exposesReturnsTwice",
        "legalized",
        "regBankSelected",
        "selected",
        "failedISel",
        "tracksRegLiveness",
        "hasWinCFI",
        "noPhis",
        "isSSA",
        "noVRegs",
        "hasFakeUses",
        "callsEHReturn",
        "callsUnwindInit",
        "hasEHContTarget",
        "hasEHScopes",
        "hasEHFunclets",
        "isOutlined",
        "debugInstrRef",
        "failsVerification",
        "tracksDebugUserValues",
    ];
}
