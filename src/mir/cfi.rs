//! Call-frame information: the directives that `CFI_INSTRUCTION` carries, and the rows of the unwind
//! table that they build.
//!
//! The *canonical frame address* (CFA) is SP as the caller left it. A row says how to find the CFA, and
//! which registers have the caller's value in memory.

use super::Text;
use crate::machine::PReg;

/// One directive, under its name in MIR. Registers are those that `Machine::cfi_register` gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cfi {
    DefCfa(PReg, i32),
    DefCfaRegister(PReg),
    DefCfaOffset(i32),
    AdjustCfaOffset(i32),
    /// A register, an offset and an address space.
    DefAspaceCfa(PReg, i32, i32),
    /// The register is saved at this offset from the CFA.
    Offset(PReg, i32),
    RelOffset(PReg, i32),
    /// The first register is saved in the second.
    Register(PReg, PReg),
    Restore(PReg),
    SameValue(PReg),
    Undefined(PReg),
    RememberState,
    RestoreState,
    WindowSave,
    NegateRaSignState,
    NegateRaSignStateWithPc,
    /// Raw DWARF: hexadecimal bytes, comma-separated.
    Escape(Text),
}

/// The bytes of a [`Cfi::Escape`].
pub fn escaped_bytes(text: &str) -> Option<Vec<u8>> {
    text.split(',').map(|byte| u8::from_str_radix(byte.trim().strip_prefix("0x")?, 16).ok()).collect()
}

/// The rule for the canonical frame address: it lies `offset` bytes above `reg`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Cfa {
    pub reg: PReg,
    pub offset: i64,
}

impl Cfa {
    /// The directives that turn this rule into `new`.
    pub fn directives_to(self, new: Cfa) -> Vec<Cfi> {
        let mut directives = Vec::new();
        if self == new {
            return directives;
        }
        // MIR's offsets have 32 bits, so a larger one is built up in steps.
        let step_towards = |rest: i64| rest.clamp(i32::MIN.into(), i32::MAX.into()) as i32;
        let first = step_towards(new.offset);
        directives.push(if self.reg == new.reg { Cfi::DefCfaOffset(first) } else { Cfi::DefCfa(new.reg, first) });
        let mut rest = new.offset - i64::from(first);
        while rest != 0 {
            let step = step_towards(rest);
            directives.push(Cfi::AdjustCfaOffset(step));
            rest -= i64::from(step);
        }
        directives
    }
}

/// What the unwind table says at one address.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct UnwindRow {
    pub cfa: Cfa,
    /// The registers that are in memory, in ascending order, each with its offset from the CFA.
    saves: Vec<(PReg, i32)>,
}

impl UnwindRow {
    /// The row in which nothing is saved.
    pub fn new(cfa: Cfa) -> Self {
        UnwindRow { cfa, saves: Vec::new() }
    }

    /// The offset from the CFA at which `reg` is saved.
    pub fn save_of(&self, reg: PReg) -> Option<i32> {
        self.saves.iter().find(|&&(saved, _)| saved == reg).map(|&(_, offset)| offset)
    }

    /// Follows one directive. Returns false, and changes nothing, if a row cannot express it.
    #[must_use]
    pub fn apply(&mut self, directive: Cfi) -> bool {
        match directive {
            Cfi::DefCfa(reg, offset) => self.cfa = Cfa { reg, offset: offset.into() },
            Cfi::DefCfaRegister(reg) => self.cfa.reg = reg,
            Cfi::DefCfaOffset(offset) => self.cfa.offset = offset.into(),
            Cfi::AdjustCfaOffset(amount) => self.cfa.offset += i64::from(amount),
            Cfi::Offset(reg, offset) => match self.saves.binary_search_by_key(&reg, |&(saved, _)| saved) {
                Ok(position) => self.saves[position].1 = offset,
                Err(position) => self.saves.insert(position, (reg, offset)),
            },
            Cfi::Restore(reg) | Cfi::SameValue(reg) => self.saves.retain(|&(saved, _)| saved != reg),
            _ => return false,
        }
        true
    }

    /// The directives that turn this row into `new`.
    pub fn directives_to(&self, new: &UnwindRow) -> Vec<Cfi> {
        let mut directives = self.cfa.directives_to(new.cfa);
        for &(reg, _) in &self.saves {
            if new.saves.iter().all(|&(saved, _)| saved != reg) {
                directives.push(Cfi::Restore(reg));
            }
        }
        for &(reg, offset) in &new.saves {
            if !self.saves.contains(&(reg, offset)) {
                directives.push(Cfi::Offset(reg, offset));
            }
        }
        directives
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random_row(random: &mut fastrand::Rng) -> UnwindRow {
        let offsets = [0, 16, 2032, i64::from(i32::MAX), 1 << 31, 5 << 32];
        let mut row = UnwindRow::new(Cfa { reg: PReg(random.u16(1..3)), offset: offsets[random.usize(..6)] });
        for _ in 0..random.usize(..6) {
            assert!(row.apply(Cfi::Offset(PReg(random.u16(3..9)), -8 * random.i32(1..4))));
        }
        row
    }

    #[test]
    fn the_directives_between_two_rows_lead_from_one_to_the_other() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let mut row = random_row(&mut random);
            let goal = random_row(&mut random);
            for directive in row.directives_to(&goal) {
                assert!(row.apply(directive));
            }
            assert_eq!(row, goal);
            assert_eq!(row.directives_to(&goal), []);
        }
    }
}
