//! The commands that lead to a test, as far as they need no LLVM. `scripts/check_toolchain.py` has the rest.
#![cfg(unix)]

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

const MIRTOOL: &str = env!("CARGO_BIN_EXE_mirtool");
const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/testdata/sample.mir");

fn mirtool(arguments: &[&str]) -> Output {
    Command::new(MIRTOOL).args(arguments).env("LLVM_BIN", "/nonexistent").output().unwrap()
}

#[track_caller]
fn printed(arguments: &[&str]) -> String {
    let output = mirtool(arguments);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn complaint(arguments: &[&str], status: i32) -> String {
    let output = mirtool(arguments);
    assert_eq!(output.status.code(), Some(status));
    String::from_utf8(output.stderr).unwrap()
}

fn saved(folder: &Path, name: &str, text: &str) -> String {
    fs::write(folder.join(name), text).unwrap();
    folder.join(name).to_str().unwrap().into()
}

fn body(text: &str) -> &str {
    text.rsplit_once("body:").unwrap().1
}

#[test]
fn an_extracted_function_is_allocated_as_it_was_in_its_file() {
    let folder = tempfile::tempdir().unwrap();
    let alone = printed(&["extract", SAMPLE, "--function", "sort"]);
    assert_eq!(alone.matches("\nname:").count(), 1);
    assert_eq!(alone.matches("  define ").count(), 1);
    let allocated = printed(&["-passes=greedy", &saved(folder.path(), "sort.mir", &alone)]);
    let code = |text: &str| regex::Regex::new(r"![0-9]+").unwrap().replace_all(text, "!").into_owned();
    assert!(code(&printed(&["-passes=greedy", SAMPLE])).contains(&code(body(&allocated))));
    assert!(complaint(&["extract", SAMPLE, "--function", "srot"], 1).contains("srot"));
}

#[test]
fn reduction_keeps_the_property_verifies_and_ignores_the_thread_count() {
    let folder = tempfile::tempdir().unwrap();
    let allocated = saved(folder.path(), "allocated.mir", &printed(&["-passes=greedy,pei", SAMPLE]));
    for (input, word) in [(SAMPLE, "PHI"), (&allocated, "SLLI")] {
        let test = format!("grep -q {word}");
        let small = printed(&["reduce", input, "--test", &test, "-j1", "-o", "-"]);
        assert!(body(&small).contains(word) && small.lines().count() <= 20, "{small}");
        assert_eq!(small, printed(&["reduce", input, "--test", &test, "-j3", "-o", "-"]));
        printed(&["-passes=verify", &saved(folder.path(), "small.mir", &small)]);
    }
}

#[test]
fn reduction_keeps_to_the_failure_of_the_input() {
    let folder = tempfile::tempdir().unwrap();
    let flags = "-passes=greedy -stress-regalloc=1";
    let small = printed(&["reduce", SAMPLE, "--fails", flags, "-o", "-"]);
    assert!(small.lines().count() <= 20, "{small}");
    let small = saved(folder.path(), "small.mir", &small);
    assert!(complaint(&["-passes=greedy", "-stress-regalloc=1", &small], 1).contains("registers"));
    assert!(complaint(&["reduce", SAMPLE, "--test", "false", "-o", "-"], 1).contains("does not hold of the input"));
}

#[test]
fn reduction_takes_call_sequences_that_do_not_pair_up() {
    let folder = tempfile::tempdir().unwrap();
    let opening = "    ADJCALLSTACKDOWN 16, 0, implicit-def $x2, implicit $x2\n";
    let text = format!("name: f\nbody: |\n  bb.0:\n{}    PseudoRET\n", opening.repeat(4));
    let input = saved(folder.path(), "unpaired.mir", &text);
    let small = printed(&["reduce", &input, "-mtriple=riscv64", "--test", "grep -q ADJCALL", "-o", "-"]);
    assert_eq!(small.matches("ADJCALLSTACKDOWN").count(), 1, "{small}");
}

const TEST: &str = "\
# RUN: mirtool -mtriple=riscv64 -run-pass=none -o - %s | FileCheck %s --check-prefixes=BOTH,READ
# RUN: mirtool -mtriple=riscv64 -run-pass=greedy -o - %s | FileCheck %s --check-prefixes=BOTH,ALLOCATED
---
name: same
body: |
  bb.0:
    ; BOTH: stale
    PseudoRET
...
---
name: differs
tracksRegLiveness: true
body: |
  bb.0:
    %7:gpr = ADDI $x0, 1
    $x10 = COPY %7
    PseudoRET implicit $x10
...
";

#[test]
fn checks_capture_registers_and_share_a_prefix_where_runs_agree() {
    let folder = tempfile::tempdir().unwrap();
    let test = saved(folder.path(), "test.mir", TEST);
    assert!(complaint(&["update-checks", "--check", &test], 1).contains("out of date"));
    printed(&["update-checks", &test]);
    let updated = fs::read_to_string(&test).unwrap();
    let wanted = [
        "; BOTH-LABEL: name: same\n    ; BOTH: PseudoRET\n    PseudoRET",
        "; READ: [[ADDI:%[0-9]+]]:gpr = ADDI $x0, 1\n    ; READ-NEXT: $x10 = COPY [[ADDI]]",
        "; ALLOCATED-LABEL: name: differs",
    ];
    assert!(wanted.iter().all(|lines| updated.contains(lines)) && !updated.contains("stale"), "{updated}");
    printed(&["update-checks", "--check", &test]);
}

#[test]
fn llcs_ways_to_choose_passes_agree() {
    let usual = printed(&["-passes=sink,greedy", SAMPLE]);
    let others: [&[&str]; 3] = [
        &["-O2", "-relocation-model=pic", "-start-before=machine-sink", "-stop-after=virtregrewriter"],
        &["-passes=machine-function(machine-sink,require<live-intervals>,greedy<all>)"],
        &["-run-pass=machine-sink,livevars,greedy,virtregrewriter", "-verify-coalescing"],
    ];
    for flags in others {
        assert!(printed(&[flags, &[SAMPLE]].concat()) == usual, "{flags:?}");
    }
    assert_eq!(printed(&["-passes=greedy", "-filetype=null", SAMPLE]), "");
    assert!(complaint(&["-run-pass=machine-cse", SAMPLE], 2).contains("a pass of llc's that mirtool lacks"));
    assert!(complaint(&["-passes=sink", "-no-such-flag", SAMPLE], 2).contains("'-no-such-flag'"));
}

#[test]
fn commands_that_need_llvm_say_what_they_miss() {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/testdata/workflow/saves.c");
    assert!(complaint(&["cc", "-c", source], 1).contains("cannot run clang"));
    assert!(complaint(&["bisect", source], 1).contains("cannot run clang"));
}
