//! The occupancy of a GPU function, as reports give it.

use crate::target::Residency;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The registers of a GPU function and of its callees in the file, as llc counts them.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct WaveStats {
    pub sgprs: u32,
    pub vgprs: u32,
    pub agprs: u32,
    /// How many waves fit on one SIMD.
    pub occupancy: u32,
    /// How many the chip can hold.
    pub most_waves: u32,
    /// What stands in the way of one more; null if fewer registers would not help.
    pub next: Option<Threshold>,
}

/// How many registers too many.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Threshold {
    pub sgprs_over: u32,
    /// VGPRs, with the AGPRs where both come from one file.
    pub vectors_over: u32,
}

impl From<&Residency> for WaveStats {
    fn from(residency: &Residency) -> Self {
        let occupancy = residency.waves();
        let over = |shares: &[u32], used: u32| Some(used.saturating_sub(*shares.get(occupancy as usize)?));
        let overs =
            over(&residency.sgpr_shares, residency.sgprs()).zip(over(&residency.vector_shares, residency.vectors()));
        let next = if occupancy < residency.allowed_waves { overs } else { None };
        WaveStats {
            sgprs: residency.sgprs(),
            vgprs: residency.vgprs,
            agprs: residency.agprs,
            occupancy,
            most_waves: residency.vector_shares.len() as u32,
            next: next.map(|(sgprs_over, vectors_over)| Threshold { sgprs_over, vectors_over }),
        }
    }
}
