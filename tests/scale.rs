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
    let before = nest(6);
    let folder = tempfile::tempdir().unwrap();
    let after = mirtool::run(&before, &options).unwrap().to_string();
    let counters: Vec<&str> = after.lines().filter(|line| line.contains("= ADDI")).collect();
    let innermost = counters[0];
    let outermost = counters[5].split_once('=').unwrap().0;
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
        assert!(
            output.status.code() == Some(status) && printed.contains(&format!("{} proved", 1 - status)),
            "{printed}"
        );
    }
}

const ALL_PASSES: &str = "-passes=sink,greedy,postra-sink,shrink-wrap,pei -verify-machineinstrs -verify-regalloc";
const CALL: &str = "PseudoCALL target-flags(riscv-call) &g, csr_ilp32_lp64, implicit-def dead $x1";

/// A function whose argument is `%a`. Its IR declares `variables` source variables, from `!10` on.
fn function(lines: &[String], variables: usize) -> String {
    let mut text =
        String::from("--- |\n  define void @f() { unreachable }\n  !0 = distinct !DISubprogram(name: \"f\")\n");
    for number in 0..variables {
        _ = writeln!(text, "  !{} = !DILocalVariable(name: \"v{number}\", scope: !0)", 10 + number);
    }
    text += "...\n---\nname: f\ntracksRegLiveness: true\nframeInfo: { adjustsStack: true, hasCalls: true }\n";
    text += "body: |\n  bb.0:\n  liveins: $x10\n  %a:gpr = COPY $x10\n";
    for line in lines.iter().flat_map(|lines| lines.lines()) {
        _ = writeln!(text, "  {line}");
    }
    text
}

fn load(name: &str) -> String {
    format!("{name}:gpr = LD %a, 0 :: (volatile load (s64))")
}

fn store(name: &str) -> String {
    format!("SD {name}, %a, 0 :: (volatile store (s64))")
}

fn debug_value(name: &str, variable: usize) -> String {
    format!("DBG_VALUE {name}, $noreg, !{}, !DIExpression()", 10 + variable)
}

/// The code of block `number` in printed MIR.
fn block(output: &str, number: usize) -> &str {
    let onwards = output.split_once(&format!("\n  bb.{number}")).unwrap().1;
    onwards.split_once("\n  bb.").map_or(onwards, |(own, _)| own)
}

/// The figure that `-stats` gives for `counter`.
fn statistic(output: &str, counter: &str) -> usize {
    let line = output.lines().find(|line| line.ends_with(&format!("({counter})")));
    line.map_or(0, |line| line.split_whitespace().next().unwrap().parse().unwrap())
}

/// Twenty values have more uses than a local split looks at, and more than there are registers that a call spares.
#[test]
fn values_that_a_block_of_calls_keeps_using_are_reloaded_once_a_use_at_most() {
    let mut lines: Vec<String> = (0..20).map(|value| load(&format!("%v{value}"))).collect();
    for call in 0..2400 {
        lines.push(format!("$x10 = COPY %v{}\n{CALL}, implicit $x10", call * 7 % 20));
    }
    lines.push("PseudoRET".into());
    for (flags, splits) in [("-stats", "NumPlannedSplits"), ("-stats -regalloc-plan-rounds=0", "NumLocalSplits")] {
        let output = run(&function(&lines, 0), &format!("{ALL_PASSES} {flags}"));
        assert!(statistic(&output, splits) > 0);
        // Twelve registers survive a call, so ideally the other eight values take 120 reloads each.
        assert!(statistic(&output, "NumReloads") <= 1100, "{flags}: {}", statistic(&output, "NumReloads"));
    }
}

/// A state machine in which every block is in one irreducible loop. Its only exit is an even branch.
#[test]
fn a_large_irreducible_loop_is_left_once_and_allocates() {
    let mut lines: Vec<String> = (0..32).map(|value| load(&format!("%v{value}"))).collect();
    let count = 1000;
    for state in 1..=count {
        let other = Some(1 + (state * 7919 + 13) % count).filter(|&other| other != state + 1).unwrap_or(1);
        lines.push(format!("bb.{state}:\nBEQ %a, %v{}, %bb.{other}", state % 32));
    }
    lines.push(format!("bb.{}:\nPseudoRET", count + 1));
    let text = function(&lines, 0);
    let report = run(&text, "-passes=print<machine-block-freq> -o /dev/null");
    assert!(report.ends_with(&format!("BB{count}: float = 2.0000\n - BB{}: float = 1.0000\n", count + 1)));
    assert!(statistic(&run(&text, &format!("{ALL_PASSES} -stats")), "NumSpills") > 0);
}

/// The cases are more than sinking tries in turn, and the PHI's inputs more than it searches.
#[test]
fn each_input_of_a_wide_phi_sinks_into_its_own_case() {
    let cases = 2..102;
    let list = |each: fn(usize) -> String| cases.clone().map(each).collect::<Vec<_>>().join(", ");
    let mut lines = vec![format!("bb.1:\nsuccessors: {}", list(|case| format!("%bb.{case}")))];
    lines.extend(cases.clone().map(|case| format!("%v{case}:gpr = XORI %a, {case}")));
    lines.push("%t:gprjalr = COPY %a\nPseudoBRIND %t, 0".into());
    lines.extend(cases.clone().map(|case| format!("bb.{case}:\nPseudoBR %bb.102")));
    lines.push(format!("bb.102:\n%r:gpr = PHI {}", list(|case| format!("%v{case}, %bb.{case}"))));
    lines.extend([store("%r"), "PseudoRET".into()]);
    let output = run(&function(&lines, 0), ALL_PASSES);
    for case in cases {
        let code = block(&output, case);
        assert!(code.contains("XORI") && code.contains(&format!(", {case}\n")), "{code}");
    }
}

/// Each of ten variables is set twenty times in one block, and all that computes them sinks.
#[test]
fn only_the_last_debug_value_of_a_variable_follows_sunk_code() {
    let mut lines = vec![load("%v0")];
    for step in 1..=200 {
        lines.push(format!("%v{step}:gpr = XORI %v{}, {step}", step - 1));
        lines.push(debug_value(&format!("%v{step}"), step % 10));
    }
    lines.extend(["BEQ %a, $x0, %bb.2\nbb.1:".into(), store("%v200"), "bb.2:\nPseudoRET".into()]);
    let output = run(&function(&lines, 10), ALL_PASSES);
    assert_eq!(block(&output, 0).matches("DBG_VALUE $noreg").count(), 200);
    let sunk: Vec<&str> =
        block(&output, 1).lines().filter(|line| line.contains("XORI") || line.contains("DBG")).collect();
    assert_eq!(sunk.len(), 210);
    assert!(sunk[190].ends_with(", 191") && sunk[191].contains("!11,") && sunk[209].contains("!10,"));
}

/// With a call in each block, every value is in many pieces.
#[test]
fn debug_values_find_the_piece_that_the_next_instruction_reads() {
    let mut lines: Vec<String> = (0..20).map(|value| load(&format!("%v{value}"))).collect();
    for number in 1..=200 {
        let name = format!("%v{}", number % 20);
        lines.push(format!("bb.{number}:\n{CALL}"));
        lines.extend([store(&name), debug_value(&name, 0), store(&name)]);
    }
    lines.push("PseudoRET".into());
    let output = run(&function(&lines, 1), "-passes=greedy -verify-regalloc");
    for number in 1..=200 {
        let (_, rest) = block(&output, number).split_once("DBG_VALUE ").unwrap();
        let (location, rest) = rest.split_once(',').unwrap();
        let stored = rest.split_once("SD ").unwrap().1.split_once(',').unwrap().0;
        assert!(location.starts_with('$') && stored.ends_with(location), "block {number}: {location}, {stored}");
    }
}

/// The checker notes what a long chain of copies holds, for each place in it.
#[test]
fn the_checker_sees_a_break_in_a_long_chain_of_copies() {
    let chain = |broken: usize| {
        let mut lines = vec![load("%v0"), load("%other")];
        for step in 1..100 {
            let source = if step == broken { "%other".into() } else { format!("%v{}", step - 1) };
            lines.extend([format!("%v{step}:gpr = COPY {source}"), store(&format!("%v{step}"))]);
        }
        lines.push("PseudoRET".into());
        function(&lines, 0)
    };
    let mut options = mirtool::Options::new("greedy").unwrap();
    options.set_triple("riscv64");
    let after = mirtool::run(&chain(0), &options).unwrap().to_string();
    let verdict = |broken| mirtool::check(&chain(broken), &after, &options).unwrap()[0].verdict;
    assert_eq!(verdict(0), mirtool::Verdict::Proved);
    for broken in [1, 50, 99] {
        assert_eq!(verdict(broken), mirtool::Verdict::Wrong);
    }
}
