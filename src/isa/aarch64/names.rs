//! The opcodes, registers, classes and sub-register indices that this target's code names.

use crate::isa::common::names;
use crate::machine::{Class, Opcode, PReg, SubReg};

names!(Opcode, opcode_named:
    B Bcc CBZW CBNZW CBZX CBNZX TBZW TBNZW TBZX TBNZX ADJCALLSTACKDOWN ADJCALLSTACKUP
    ADDXri ADDSXri SUBXri ANDXri SUBSXrx64 ADDXrr ADDXrs ADDXrx ADDWrs SUBXrs SUBWrs SBFMXri ORRWrs MOVi32imm MOVi64imm
    LDRBui LDRHui LDRSui LDRDui LDRQui LDRWui LDRXui STRBui STRHui STRSui STRDui STRQui STRWui STRXui
    LD1Twov1d LD1Threev1d LD1Fourv1d LD1Twov2d LD1Threev2d LD1Fourv2d ST1Twov1d ST1Threev1d ST1Fourv1d ST1Twov2d ST1Threev2d ST1Fourv2d
    LDPWi LDPXi LDPDi LDPQi STPWi STPXi STPDi STPQi LDPXpost LDPDpost LDPQpost STPXpre STPDpre STPQpre
    LDRXpost LDRDpost LDRQpost STRXpre STRDpre STRQpre PAUTH_PROLOGUE PAUTH_EPILOGUE
    RETAA RETAB PACIASP PACIBSP AUTIASP AUTIBSP XPACI XPACLRI PRFMui ADDWri SUBXrr ADDXrx64 SUBXrx64 MOVZXi MOVZWi
    ORRXrs ORRWrr ORRXrr ORRv16i8 FMOVDr FMOVSr FMOVXDr FMOVDXr FMOVWSr FMOVSWr
    ADDVL_XXI ADDPL_XXI RDVLI_XI LDR_ZXI STR_ZXI LDR_PXI STR_PXI LDR_PPXI STR_PPXI LDR_ZZXI STR_ZZXI LDR_ZZZXI STR_ZZZXI
    LDR_ZZZZXI STR_ZZZZXI LDR_ZZXI_STRIDED_CONTIGUOUS STR_ZZXI_STRIDED_CONTIGUOUS
    LDR_ZZZZXI_STRIDED_CONTIGUOUS STR_ZZZZXI_STRIDED_CONTIGUOUS
    STRXpost LDRXpre MOVIv2d_ns DUP_ZI_D PFALSE BLR BLRNoIP PROBED_STACKALLOC PROBED_STACKALLOC_VAR
    COALESCER_BARRIER_FPR16 COALESCER_BARRIER_FPR32 COALESCER_BARRIER_FPR64 COALESCER_BARRIER_FPR128
    CMP_SWAP_8 CMP_SWAP_16 CMP_SWAP_32 CMP_SWAP_64 CMP_SWAP_128 CMP_SWAP_128_ACQUIRE CMP_SWAP_128_RELEASE CMP_SWAP_128_MONOTONIC
);
names!(PReg, reg_named:
    SP = "sp" FP = "fp" LR = "lr" BP = "x19" XZR = "xzr" WZR = "wzr" NZCV = "nzcv"
    FPCR = "fpcr" X0 = "x0" X1 = "x1" X16 = "x16" X17 = "x17" X18 = "x18"
);
names!(Class, class_named:
    GPR32ALL = "gpr32all" GPR64ALL = "gpr64all" GPR64 = "gpr64" GPR64SP = "gpr64sp" GPR64COMMON = "gpr64common"
    FPR8 = "fpr8" FPR16 = "fpr16" FPR32 = "fpr32" FPR64 = "fpr64" FPR128 = "fpr128"
    DD = "dd" DDD = "ddd" DDDD = "dddd" QQ = "qq" QQQ = "qqq" QQQQ = "qqqq" ZPR = "zpr" PPR = "ppr" PNR = "pnr"
    ZPR2 = "zpr2" ZPR3 = "zpr3" ZPR4 = "zpr4" PPR2 = "ppr2" PREDICATES = "pprorpnr"
    ZPR2_STRIDED = "zpr2stridedorcontiguous" ZPR4_STRIDED = "zpr4stridedorcontiguous"
    X_PAIRS = "xseqpairsclass" W_PAIRS = "wseqpairsclass"
);
names!(SubReg, subreg_named:
    sub_32 ssub dsub dsub0 dsub1 dsub2 dsub3 qsub0 qsub1 qsub2 qsub3 zsub0 zsub1 zsub2 zsub3 psub0 psub1
    sube32 subo32 sube64 subo64
);
