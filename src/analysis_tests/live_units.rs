//! The liveness of physical registers, against a model in which each of six D registers is one bit.

use super::parse;
use crate::analysis::{is_live_at, live_in_list, live_in_units, live_out_units, step_back};
use crate::machine::{Machine, PReg, UnitSet};
use crate::mir::Function;
use fastrand::Rng;

/// Single registers first, in the order of their bits, and then tuples that overlap.
const REGISTERS: [(&str, u8); 10] = [
    ("d5", 0b000001),
    ("d6", 0b000010),
    ("d7", 0b000100),
    ("d8", 0b001000),
    ("d9", 0b010000),
    ("d10", 0b100000),
    ("d5_d6", 0b000011),
    ("d6_d7", 0b000110),
    ("d7_d8", 0b001100),
    ("d8_d9_d10", 0b111000),
];
const SINGLES: usize = 6;
/// AAPCS64 preserves d8 to d15.
const CALL_CLOBBERED: u8 = 0b000111;

#[derive(Clone, Copy, Default)]
struct Effect {
    read: u8,
    written: u8,
}

/// One block with two successors.
struct Case {
    function: Function,
    effects: Vec<Effect>,
    live_ins: [u8; 2],
}

impl Case {
    fn new(seed: u64) -> Case {
        let mut rng = Rng::with_seed(seed);
        let mut text =
            String::from("name: f\ntracksRegLiveness: true\nbody: |\n  bb.0:\n    successors: %bb.1, %bb.2\n");
        let mut effects = Vec::new();
        for _ in 0..rng.usize(1..8) {
            let (source, read) = rng.choice(REGISTERS).unwrap();
            let (result, written) = rng.choice(REGISTERS).unwrap();
            let (instruction, read, written) = match rng.u8(..6) {
                0 => (format!("DBG_VALUE ${source}, $noreg"), 0, 0),
                1 => (format!("BL &g, csr_aarch64_aapcs, implicit ${source}"), read, CALL_CLOBBERED),
                2 => (format!("${result} = KILL undef ${source}"), 0, written),
                _ => (format!("${result} = KILL ${source}"), read, written),
            };
            text += &format!("    {instruction}\n");
            effects.push(Effect { read, written });
        }
        let live_ins = [1, 2].map(|block| {
            let (name, bits) = rng.choice(REGISTERS).unwrap();
            text += &format!("  bb.{block}:\n    liveins: ${name}\n    RET undef $lr\n");
            bits
        });
        Case { function: parse("aarch64", &text), effects, live_ins }
    }

    /// The registers that are read, from the instruction at `position` on, before they are written.
    fn needed(&self, position: usize) -> u8 {
        let mut needed = 0;
        let mut written = 0;
        for effect in &self.effects[position..] {
            needed |= effect.read & !written;
            written |= effect.written;
        }
        needed | ((self.live_ins[0] | self.live_ins[1]) & !written)
    }
}

fn register(machine: Machine, name: &str) -> PReg {
    machine.reg_named(name).unwrap()
}

fn bits(machine: Machine, units: &UnitSet) -> u8 {
    let singles = REGISTERS[..SINGLES].iter();
    singles.filter(|(name, _)| units.meets(machine, register(machine, name))).map(|(_, bit)| bit).sum()
}

#[test]
fn stepping_back_leaves_the_units_that_are_read_before_they_are_written() {
    for seed in 0..300 {
        let case = Case::new(seed);
        let function = &case.function;
        for (next, expected) in function.successors(function.entry()).zip(case.live_ins) {
            assert_eq!(bits(function.machine, &live_in_units(function, next)), expected, "seed {seed}");
        }
        let mut live = live_out_units(function, function.entry());
        assert_eq!(bits(function.machine, &live), case.needed(case.effects.len()), "seed {seed}");
        for (position, inst) in (0..case.effects.len()).rev().zip(function.insts_reversed(function.entry())) {
            step_back(function, function.instr(inst), &mut live);
            assert_eq!(bits(function.machine, &live), case.needed(position), "seed {seed}");
        }
    }
}

#[test]
fn looking_forwards_misses_no_read_and_is_exact_for_single_registers() {
    for seed in 0..300 {
        let case = Case::new(seed);
        let function = &case.function;
        for (position, inst) in function.insts(function.entry()).enumerate() {
            for (name, bits) in REGISTERS {
                let is_live = is_live_at(function, function.before(inst), register(function.machine, name));
                let is_needed = case.needed(position) & bits != 0;
                // A tuple that is overwritten piecemeal may still count as live.
                assert!(is_live == is_needed || is_live && bits.count_ones() > 1, "seed {seed}: {name}");
            }
        }
    }
}

#[test]
fn a_live_in_list_names_the_lanes_that_are_needed_and_no_reserved_register() {
    for seed in 0..300 {
        let case = Case::new(seed);
        let function = &case.function;
        let machine = function.machine;
        let listed = |reserved: &UnitSet| {
            let mut units = UnitSet::new(machine);
            for entry in live_in_list(function, function.entry(), reserved) {
                units.add_lanes(machine, entry.reg, entry.lanes);
            }
            bits(machine, &units)
        };
        assert_eq!(listed(&UnitSet::new(machine)), case.needed(0), "seed {seed}");

        let reserved = UnitSet::of(machine, [register(machine, "d8_d9_d10")]);
        assert_eq!(listed(&reserved) & bits(machine, &reserved), 0, "seed {seed}");
    }
}
