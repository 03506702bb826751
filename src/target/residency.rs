//! How many waves of a GPU function fit on one execution unit, given the registers that each takes.

/// A function's registers, with the limits of its chip.
#[derive(Clone, Debug, Default)]
pub struct Residency {
    /// One more than the highest that is named, in each file.
    pub named_sgprs: u32,
    pub vgprs: u32,
    pub agprs: u32,
    /// The scalar registers that hold VCC and its like, above the named ones.
    pub hidden_sgprs: u32,
    /// Whether it is a kernel or shader, which nothing calls.
    pub is_entry: bool,
    /// Whether accumulators are taken from the file of the vector registers.
    pub is_unified: bool,
    /// The most waves that the work-group size, shared memory and attributes allow.
    pub allowed_waves: u32,
    /// For one wave, two and so on up to the chip's most: how many registers each may have.
    pub sgpr_shares: Vec<u32>,
    pub vector_shares: Vec<u32>,
}

impl Residency {
    pub fn sgprs(&self) -> u32 {
        self.named_sgprs + self.hidden_sgprs
    }

    /// What a wave takes of the vector file.
    pub fn vectors(&self) -> u32 {
        if self.is_unified && self.agprs > 0 {
            self.vgprs.next_multiple_of(4) + self.agprs
        } else {
            self.vgprs.max(self.agprs)
        }
    }

    pub fn waves(&self) -> u32 {
        let fitting = |shares: &[u32], used: u32| shares.iter().filter(|&&share| used <= share).count() as u32;
        let by_registers = fitting(&self.sgpr_shares, self.sgprs()).min(fitting(&self.vector_shares, self.vectors()));
        by_registers.min(self.allowed_waves).max(1)
    }

    /// A callee runs in its caller's registers. Returns whether any count has grown.
    pub fn include(&mut self, callee: &Residency) -> bool {
        let counts = |of: &Residency| [of.named_sgprs, of.hidden_sgprs, of.vgprs, of.agprs];
        let old = counts(self);
        self.named_sgprs = self.named_sgprs.max(callee.named_sgprs);
        self.hidden_sgprs = self.hidden_sgprs.max(callee.hidden_sgprs);
        self.vgprs = self.vgprs.max(callee.vgprs);
        self.agprs = self.agprs.max(callee.agprs);
        counts(self) != old
    }
}
