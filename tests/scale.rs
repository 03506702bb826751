//! The shortcuts that only large functions take give the answers that the long way would.
//! `scripts/scale.py` measures what they save.

use std::fmt::Write;
use std::process::Command;

/// Loops inside one another, each with a counter, and each left half of the time.
fn nest(depth: usize) -> String {
    let mut text = String::from("name: f\ntracksRegLiveness: true\nbody: |\n  bb.0:\n    liveins: $x10\n");
    text += "    %a:gpr = COPY $x10\n";
    let latch = |level: usize| 2 * depth + 1 - level;
    for level in 1..=depth {
        _ = writeln!(text, "  bb.{level}:");
        _ = writeln!(text, "    %i{level}:gpr = PHI %a, %bb.{}, %n{level}, %bb.{}", level - 1, latch(level));
        _ = writeln!(text, "    SD %i{level}, %a, 0 :: (store (s64))");
    }
    for level in (1..=depth).rev() {
        _ = writeln!(text, "  bb.{}:\n    %n{level}:gpr = ADDI %i{level}, -1", latch(level));
        _ = writeln!(text, "    BNE %n{level}, $x0, %bb.{level}");
    }
    text + &format!("  bb.{}:\n    PseudoRET\n", latch(0))
}

/// Standard output, then standard error, of a run that succeeds.
fn run(text: &str, flags: &str) -> String {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_mirtool"));
    let output = command.arg("-mtriple=riscv64").args(flags.split(' ')).arg(file.path()).output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success(), "{printed:.2000}");
    printed
}

#[test]
fn each_level_of_a_deep_nest_runs_twice_as_often() {
    let report = run(&nest(40), "-passes=print<machine-block-freq> -o /dev/null");
    let figure = |line: &str| line.split_once("float = ")?.1.split(',').next()?.trim().parse().ok();
    let expected: Vec<f64> = (0..=40).chain((0..=40).rev()).map(|level| 2f64.powi(level)).collect();
    assert_eq!(report.lines().filter_map(figure).collect::<Vec<f64>>(), expected);
}

#[test]
fn a_spent_budget_gives_right_code_and_a_remark() {
    let flags = "-passes=sink,greedy,pei -verify-machineinstrs -verify-regalloc -pass-remarks-output=- -o /dev/null";
    assert!(!run(&nest(100), flags).contains("BudgetExceeded"));
    let remarks = run(&nest(100), &format!("{flags} -regalloc-region-budget=0"));
    assert!(remarks.contains("BudgetExceeded") && remarks.contains("-regalloc-region-budget"));
}

/// The checker passes whole inner loops in one step, but not one that writes the register in hand.
#[test]
fn the_checker_sees_a_write_deep_inside_a_nest() {
    let mut options = mirtool::Options::new("greedy").unwrap();
    options.set_triple("riscv64");
    let (before, folder) = (nest(6), tempfile::tempdir().unwrap());
    let after = mirtool::run(&before, &options).unwrap().to_string();
    let counters: Vec<&str> = after.lines().filter(|line| line.contains("= ADDI")).collect();
    let (innermost, outermost) = (counters[0], counters[5].split_once('=').unwrap().0);
    let damaged = after.replacen(innermost, &format!("{innermost}\n{outermost}= LUI 1"), 1);
    for (text, status) in [(&after, 0), (&damaged, 1)] {
        std::fs::write(folder.path().join("before.mir"), &before).unwrap();
        std::fs::write(folder.path().join("after.mir"), text).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_mirtool"));
        let output = command
            .args(["check", "-mtriple=riscv64", "before.mir", "after.mir"])
            .current_dir(&folder)
            .output()
            .unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(output.status.code() == Some(status) && printed.contains(&format!("{status} wrong")), "{printed}");
    }
}
