//! Property tests on seeded random functions. `MIRTOOL_SEEDS=N` runs N seeds in place of the usual few.

mod frequency;
mod full;
mod generator;
mod reaching;

use generator::{DIALECTS, Dialect, VARIANTS};
use mirtool::{Options, Verdict};

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("MIRTOOL_SEEDS").map_or(100, |count| count.parse().unwrap())
}

fn options(dialect: &Dialect, passes: &str, seed: u64) -> Options {
    let mut options = Options::new(passes).unwrap();
    let pick = |choices: &[&'static str], step: u64| choices[(seed / step) as usize % choices.len()];
    options.set_triple(dialect.triple);
    options.add_features(dialect.features);
    options.set_knob("stress-regalloc", pick(&["0", "5", "6", "8"], 1)).unwrap();
    options.set_knob("split-spill-mode", pick(&["speed", "size", "default"], 4)).unwrap();
    options.set_knob("regalloc-csr-first-time-cost", pick(&["0", "40000"], 12)).unwrap();
    options.set_knob("aarch64-enable-subreg-liveness-tracking", pick(&["0", "1"], 24)).unwrap();
    options
}

fn allocates_and_proves(dialect: &Dialect) {
    for seed in seeds() {
        assert_allocated_and_proved(dialect, &generator::function(dialect, seed), seed);
    }
}

/// `variant` picks the knobs. The function's name holds its seed.
fn assert_allocated_and_proved(dialect: &Dialect, source: &str, variant: u64) {
    let mut options = options(dialect, "sink,greedy,cleanup,postra-sink,shrink-wrap,pei", variant);
    options.check_each_pass();
    let output = mirtool::run(source, &options)
        .unwrap_or_else(|error| panic!("{} {}: {error}\n{source}", dialect.triple, dialect.features))
        .to_string();
    assert!(output.contains("noVRegs:         true"), "{source}");
}

#[test]
fn riscv_functions_allocate_and_are_proved() {
    allocates_and_proves(&DIALECTS[0]);
}

#[test]
fn aarch64_functions_allocate_and_are_proved() {
    allocates_and_proves(&DIALECTS[1]);
}

#[test]
fn x86_functions_allocate_and_are_proved() {
    allocates_and_proves(&DIALECTS[2]);
}

#[test]
fn functions_of_other_platforms_allocate_and_are_proved() {
    VARIANTS.iter().for_each(allocates_and_proves);
}

#[test]
fn functions_with_labels_and_landing_pads_allocate_and_are_proved() {
    for (dialect, seed) in DIALECTS.iter().flat_map(|dialect| seeds().map(move |seed| (dialect, seed))) {
        // The seed's lowest bit picks the length, and both lengths must meet every knob.
        assert_allocated_and_proved(dialect, &generator::with_early_exits(dialect, seed), seed / 2);
    }
}

#[test]
fn instructions_that_take_every_register_allocate_and_are_proved() {
    for (file, seed) in full::FILES.iter().flat_map(|file| seeds().map(move |seed| (file, seed))) {
        let source = full::function(file, seed);
        let mut options = Options::new("greedy").unwrap();
        options.set_triple(file.triple);
        options.check_each_pass();
        if let Err(error) = mirtool::run(&source, &options) {
            panic!("{} seed {seed}: {error}\n{source}", file.triple);
        }
    }
}

#[test]
fn webs_of_copies_coalesce_and_are_proved() {
    for (dialect, seed) in DIALECTS.iter().flat_map(|dialect| seeds().map(move |seed| (dialect, seed))) {
        let source = generator::web_of_copies(dialect, seed);
        let mut options = options(dialect, "phi-elim,two-address,coalesce", seed);
        options.check_each_pass();
        mirtool::run(&source, &options).unwrap_or_else(|error| panic!("seed {seed}: {error}\n{source}"));
    }
}

#[test]
fn printing_then_reading_changes_nothing() {
    for (dialect, seed) in DIALECTS.iter().flat_map(|dialect| (0..20).map(move |seed| (dialect, seed))) {
        let reprint = |source: &str| mirtool::run(source, &options(dialect, "none", seed)).unwrap().to_string();
        let once = reprint(&generator::function(dialect, seed));
        assert_eq!(once, reprint(&once), "seed {seed}");
    }
}

/// Stores have effects, so a store from another register is wrong whatever else the function does.
#[test]
fn the_checker_proves_an_allocation_and_rejects_it_with_a_store_changed() {
    let mut rejected = 0;
    for seed in 0..40 {
        let before = generator::function(&DIALECTS[0], seed);
        let options = options(&DIALECTS[0], "sink,greedy", seed);
        let after = mirtool::run(&before, &options).unwrap().to_string();
        let verdict = |after: &str| mirtool::check(&before, after, &options).unwrap()[0].verdict;
        assert_eq!(verdict(&after), Verdict::Proved, "seed {seed}");
        if let Some(store) = after.lines().find(|line| line.trim().starts_with("SD ") && !line.contains("%stack")) {
            let changed = after.replacen(store, &format!("    SD $x3,{}", store.split_once(',').unwrap().1), 1);
            assert_eq!(verdict(&changed), Verdict::Wrong, "seed {seed}");
            rejected += 1;
        }
    }
    assert!(rejected > 20);
}

#[test]
fn each_allocator_knob_changes_some_allocation_and_keeps_it_right() {
    let knobs = [
        ("regalloc-csr-first-time-cost", "1000000"),
        ("split-spill-mode", "default"),
        ("split-spill-mode", "size"),
        ("grow-region-complexity-budget", "0"),
        ("split-threshold-for-reg-with-hint", "0"),
        ("greedy-reverse-local-assignment", "true"),
        ("regalloc-eviction-max-interference-cutoff", "1"),
        ("regalloc-priority", "weight"),
        ("regalloc-eviction", "weight"),
        ("enable-local-reassign", "false"),
        ("regalloc-effort", "8"),
    ];
    for (knob, value) in knobs {
        let differs = |(dialect, seed): (&Dialect, u64)| {
            let source = generator::function(dialect, seed);
            let mut options = options(dialect, "greedy", seed % 4);
            let usual = mirtool::run(&source, &options).unwrap().to_string();
            options.set_knob(knob, value).unwrap();
            options.check_each_pass();
            mirtool::run(&source, &options).unwrap().to_string() != usual
        };
        assert!(
            (0..500).flat_map(|seed| DIALECTS.iter().map(move |dialect| (dialect, seed))).any(differs),
            "-{knob}={value}"
        );
    }
}

#[test]
fn debug_values_never_change_the_code() {
    for (dialect, seed) in DIALECTS.iter().flat_map(|dialect| seeds().map(move |seed| (dialect, seed))) {
        let code = |source: &str| {
            let options = options(dialect, "sink,greedy,cleanup,postra-sink,shrink-wrap,pei", seed);
            let output =
                mirtool::run(source, &options).unwrap_or_else(|error| panic!("seed {seed}: {error}")).to_string();
            let is_code = |line: &&str| !line.trim().is_empty() && !line.contains("DBG_VALUE");
            output.lines().filter(is_code).map(|line| format!("{line}\n")).collect::<String>()
        };
        let plain = generator::function(dialect, seed);
        let watched = generator::with_debug_values(&plain);
        assert!(code(&plain) == code(&watched), "{} seed {seed}\n{watched}", dialect.triple);
    }
}

#[test]
fn passes_run_one_at_a_time_give_what_one_pipeline_gives() {
    const PASSES: [&str; 8] =
        ["sink", "phi-elim", "two-address", "coalesce", "greedy", "postra-sink", "shrink-wrap", "pei"];
    let fence = regex::Regex::new("FAKE_USE [0-9]+").unwrap();
    for (dialect, seed) in DIALECTS.iter().flat_map(|dialect| (0..30).map(move |seed| (dialect, seed))) {
        let mut text = generator::function(dialect, seed);
        let whole = mirtool::run(&text, &options(dialect, &PASSES.join(","), seed)).unwrap().to_string();
        for pass in PASSES {
            let mut options = options(dialect, pass, seed);
            options.set_knob(if pass == "pei" { "after-shrink-wrap" } else { "frames-follow" }, "true").unwrap();
            text = mirtool::run(&text, &options).unwrap().to_string();
        }
        // Reading numbers the blocks in order, as llc does, and a fence is numbered after its block.
        let renumbered = |text: &str| {
            let text = mirtool::run(text, &options(dialect, "none", seed)).unwrap().to_string();
            fence.replace_all(&text, "FAKE_USE").into_owned()
        };
        assert_eq!(renumbered(&text), renumbered(&whole), "{} seed {seed}", dialect.triple);
    }
}
