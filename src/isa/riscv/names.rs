//! The opcodes, registers and classes that this target's code names.

use crate::isa::common::names;
use crate::machine::{Class, Opcode, PReg};

names!(Opcode, opcode_named:
    ADD ADDI ADDIW ADDW AND ANDI AUIPC LUI OR ORI SLLI SRAI SRLI SUB SUBW XOR XORI
    LB LBU LH LHU LW LWU LD SB SH SW SD FLH FLW FLD FLQ FSH FSW FSD FSQ LH_INX LW_INX SH_INX SW_INX
    FSGNJ_D FSGNJ_S FSGNJ_H PREFETCH_I PREFETCH_R PREFETCH_W MIPS_PREF PseudoRV32ZdinxLD PseudoRV32ZdinxSD
    BEQ BNE BLT BGE BLTU BGEU PseudoBR ADJCALLSTACKDOWN ADJCALLSTACKUP
    PROBED_STACKALLOC PROBED_STACKALLOC_RVV PROBED_STACKALLOC_DYN
    PseudoLLA PseudoLGA PseudoLA_TLS_IE PseudoLA_TLS_GD PseudoLA_TLSDESC PseudoTLSDESCCall
    SH1ADD SH2ADD SH3ADD ADD_UW SEXT_B SEXT_H ZEXT_H_RV32 ZEXT_H_RV64 LD_RV32 SD_RV32 PseudoMovImm PseudoMovAddr
    PseudoReadVLENB VS1R_V VS2R_V VS4R_V VS8R_V VL1RE8_V VL2RE8_V VL4RE8_V VL8RE8_V
    CM_PUSH CM_POP QC_CM_PUSH QC_CM_POP PseudoCALLReg PseudoTAIL PseudoRET
);
names!(PReg, reg_named:
    ZERO = "x0" RA = "x1" SP = "x2" GP = "x3" TP = "x4" T0 = "x5" FP = "x8" BP = "x9" A0 = "x10"
    VTYPE = "vtype" VL = "vl" VXRM = "vxrm" FRM = "frm"
);
names!(Class, class_named:
    GPR = "gpr" GPRC = "gprc" GPRJALR = "gprjalr" GPRF16 = "gprf16" GPRF32 = "gprf32" GPRPAIR = "gprpair"
    FPR16 = "fpr16" FPR32 = "fpr32" FPR64 = "fpr64" FPR128 = "fpr128" VR = "vr"
    VRM2 = "vrm2" VRM4 = "vrm4" VRM8 = "vrm8"
);
