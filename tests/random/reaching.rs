//! `print<reaching-defs>` against an oracle that walks every path.

use crate::generator::control_flow;
use fastrand::Rng;
use std::collections::{BTreeSet, HashSet};
use std::io::Write;
use std::process::{Command, Stdio};

/// Register names with the bytes of RAX, RBX or RCX that they cover, a bit each.
const REGISTERS: [(&str, u16); 6] =
    [("al", 0b001), ("ah", 0b010), ("ax", 0b011), ("eax", 0b111), ("ebx", 0b111_000), ("ecx", 0b111_000_000)];
const CLOBBERED_BY_CALLS: u16 = 0b111_000_111;

struct Instruction {
    text: String,
    read: Option<(&'static str, u16)>,
    written: u16,
}

fn instruction(rng: &mut Rng) -> Instruction {
    let (to, written) = rng.choice(REGISTERS).unwrap();
    let from = rng.choice(REGISTERS).unwrap();
    match rng.u8(..8) {
        0 => Instruction { text: "CALL64pcrel32 &g, csr_64".into(), read: None, written: CLOBBERED_BY_CALLS },
        1 => Instruction { text: format!("DBG_PHI ${}, 1", from.0), read: Some(from), written: 0 },
        _ => Instruction { text: format!("${to} = KILL ${}", from.0), read: Some(from), written },
    }
}

/// Runs every path forwards, remembering for one byte who wrote it last; -1 is the entry.
fn oracle(blocks: &[Vec<Instruction>], successors: &[Vec<usize>]) -> Vec<BTreeSet<i64>> {
    let starts: Vec<usize> =
        blocks.iter().scan(0, |next, block| Some(std::mem::replace(next, *next + block.len()))).collect();
    let mut reaching = vec![BTreeSet::new(); blocks.iter().map(Vec::len).sum()];
    for byte in (0..9).map(|bit| 1 << bit) {
        let mut pending = vec![(0, -1)];
        let mut seen = HashSet::new();
        while let Some((block, mut writer)) = pending.pop() {
            for (number, each) in (starts[block]..).zip(&blocks[block]) {
                reaching[number].extend(each.read.filter(|(_, bytes)| bytes & byte != 0).map(|_| writer));
                writer = if each.written & byte != 0 { number as i64 } else { writer };
            }
            pending.extend(successors[block].iter().map(|&next| (next, writer)).filter(|&state| seen.insert(state)));
        }
    }
    reaching
}

#[test]
fn reaching_definitions_agree_with_walking_every_path() {
    let mut source = String::new();
    let mut expected = Vec::new();
    for seed in crate::seeds() {
        let mut rng = Rng::with_seed(seed);
        let successors = control_flow(&mut rng);
        let mut blocks: Vec<Vec<Instruction>> =
            successors.iter().map(|_| (0..rng.usize(..5)).map(|_| instruction(&mut rng)).collect()).collect();
        source += &format!("---\nname: f{seed}\nbody: |\n");
        for (number, (block, targets)) in blocks.iter_mut().zip(&successors).enumerate() {
            block.push(Instruction { text: "JMP64r $rdi".into(), read: None, written: 0 });
            let targets: Vec<String> = targets.iter().map(|to| format!("%bb.{to}")).collect();
            source += &format!("  bb.{number}:\n    successors: {}\n", targets.join(", "));
            source.extend(block.iter().map(|each| format!("    {}\n", each.text)));
        }
        for (each, defs) in blocks.iter().flatten().zip(oracle(&blocks, &successors)) {
            let defs: String =
                defs.iter().map(|&def| if def < 0 { "entry ".into() } else { format!("{def} ") }).collect();
            expected.extend(each.read.map(|(name, _)| format!("${name}:{{ {defs}}}")));
        }
    }
    let mut child = Command::new(env!("CARGO_BIN_EXE_mirtool"))
        .arg("-passes=print<reaching-defs>")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    let report = String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap();
    assert_eq!(
        report.lines().filter(|line| line.starts_with('$') && !line.starts_with("$rdi")).collect::<Vec<_>>(),
        expected
    );
}
