//! The opcodes, registers and classes that the code names.

use crate::isa::common::names;
use crate::machine::{Class, Opcode, PReg, SubReg};

names!(Opcode, opcode_named:
    ADJCALLSTACKUP ADJCALLSTACKDOWN SI_IF SI_ELSE SI_LOOP SI_END_CF SI_IF_BREAK
    ENTER_STRICT_WWM ENTER_STRICT_WQM EXIT_STRICT_WWM EXIT_STRICT_WQM
    SI_SPILL_S32_TO_VGPR SI_RESTORE_S32_FROM_VGPR
    S_BRANCH S_CBRANCH_SCC0 S_CBRANCH_SCC1 S_CBRANCH_VCCZ S_CBRANCH_VCCNZ S_ENDPGM S_NOP
    S_MOV_B32 S_MOV_B64 S_ADD_I32 S_ADD_U32 S_ADDC_U32 S_AND_B32 S_AND_B64 S_LSHR_B32 S_MUL_HI_U32
    S_BITCMP1_B32 S_BITSET0_B32 S_BITSET1_B32 S_SETREG_B32 S_GETPC_B64_pseudo S_LOAD_DWORDX2_IMM S_LOAD_DWORDX4_IMM
    S_AND_SAVEEXEC_B32 S_AND_SAVEEXEC_B64 S_OR_SAVEEXEC_B32 S_OR_SAVEEXEC_B64 S_XOR_SAVEEXEC_B32 S_XOR_SAVEEXEC_B64
    V_MOV_B32_e32 V_ADD_U32_e32 V_ADD_U32_e64 V_LSHRREV_B32_e64 V_READFIRSTLANE_B32
    V_ACCVGPR_READ_B32_e64 V_ACCVGPR_WRITE_B32_e64
    G_ADD G_LSHR G_CONSTANT G_FREEZE
);
names!(PReg, reg_named:
    EXEC = "exec" EXEC_LO = "exec_lo" SCC = "scc" VCC = "vcc" M0 = "m0"
    FLAT_SCR = "flat_scr" FLAT_SCR_LO = "flat_scr_lo" FLAT_SCR_HI = "flat_scr_hi"
    SGPR0 = "sgpr0" VGPR0 = "vgpr0" AGPR0 = "agpr0" SP = "sgpr32" FP = "sgpr33" BP = "sgpr34"
    RETURN_ADDRESS = "sgpr30_sgpr31" CALL_RESOURCE = "sgpr0_sgpr1_sgpr2_sgpr3"
    CHAIN_RESOURCE = "sgpr48_sgpr49_sgpr50_sgpr51"
);
names!(Class, class_named:
    SGPR_32 = "sgpr_32" SGPR_64 = "sgpr_64" SGPR_128 = "sgpr_128" VGPR_32 = "vgpr_32" AGPR_32 = "agpr_32"
);
names!(SubReg, subreg_named: LO16 = "lo16" HI16 = "hi16");
