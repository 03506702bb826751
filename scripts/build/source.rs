//! Reads the committed facts: one JSON record a line, as `scripts/extract-facts` writes them.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use std::path::Path;

/// A list of numbers in which `[first, count, step]` abbreviates an arithmetic run.
#[derive(Deserialize)]
pub struct Runs(Vec<Run>);

#[derive(Deserialize)]
#[serde(untagged)]
enum Run {
    One(i32),
    Many(i32, i32, i32),
}

impl Runs {
    pub fn expand(&self) -> Vec<u16> {
        let bounds = |run: &Run| match *run {
            Run::One(number) => (number, 1, 0),
            Run::Many(first, count, step) => (first, count, step),
        };
        self.0
            .iter()
            .map(bounds)
            .flat_map(|(first, count, step)| (0..count).map(move |n| (first + n * step) as u16))
            .collect()
    }
}

/// Name, units, line of `unit-lanes`, encoding, flags.
pub type Register = (String, Runs, usize, u16, u16);
/// Flags, target flags, definitions, line of `operands`, implicit definitions, implicit uses.
pub type Shape = (u64, u64, u64, usize, Runs, Runs);
/// Opcode, its folds, its commutations.
pub type Rewrites = (u16, Vec<(u16, u16, u16)>, Vec<(u16, u16, u16)>);

#[derive(Deserialize)]
pub struct SubReg {
    pub name: String,
    pub lanes: u64,
    pub rotations: Vec<[u64; 2]>,
    pub parents: Runs,
    pub children: Runs,
    pub inner: Runs,
    pub composed: Runs,
}

#[derive(Deserialize)]
pub struct Class {
    pub name: String,
    pub members: Runs,
    pub subclasses: Runs,
    pub pressure: Runs,
    pub lanes: u64,
    pub priority: u16,
    pub flags: u16,
    pub target: u16,
    pub weight: u16,
}

#[derive(Deserialize)]
pub struct Mode {
    pub name: String,
    pub operand_classes: Runs,
    pub class_bits: Runs,
    pub spill_sizes: Runs,
    pub spill_alignments: Runs,
    pub widest_classes: Runs,
    pub costs: Runs,
    pub cfi_registers: Runs,
    pub subreg_offsets: Runs,
    pub subreg_bits: Runs,
    pub pressure_limits: Runs,
    pub orders: Vec<(usize, Runs)>,
    pub callee_saved: Vec<(String, Runs)>,
}

pub fn read<T: DeserializeOwned>(folder: &Path, name: &str) -> Vec<T> {
    let path = folder.join(format!("{name}.jsonl"));
    let text = std::fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{}: {error}", path.display())))
        .collect()
}
