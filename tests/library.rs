//! The library's public face. docs/library.md shows the first test.

use mirtool::inspect::{Module, Register};
use mirtool::{Error, Options, Verdict};

const SAMPLE: &str = include_str!("../testdata/sample.mir");

fn total_cost(options: &Options) -> Result<f64, Error> {
    let output = mirtool::run(SAMPLE, options)?.to_string();
    for checked in mirtool::check(SAMPLE, &output, options)? {
        assert_eq!(checked.verdict, Verdict::Proved, "{}: {:?}", checked.function, checked.reason());
    }
    let mut total = 0.0;
    for function in Module::parse(&output, options)?.functions() {
        total += function.cost()?.total;
    }
    Ok(total)
}

#[test]
fn a_policy_of_ones_own_is_measured_and_proved() -> Result<(), Error> {
    let mut options = Options::new("sink,greedy")?;
    options.set_knob("stress-regalloc", "8")?;
    let usual = total_cost(&options)?;

    // Spill what is used most, which is as wrong-headed as can be.
    options.set_spill_weight(|interval| 1.0 / interval.use_frequency);
    assert!(total_cost(&options)? > usual);
    Ok(())
}

#[test]
fn every_policy_acts_and_none_can_break_the_allocation() -> Result<(), Error> {
    let policies: [fn(&mut Options); 7] = [
        |options| options.set_priority(|interval| -interval.length),
        |options| options.set_priority(|_| f32::NAN),
        |options| options.set_eviction(|_, _| false),
        |options| options.set_eviction(|evictor, victim| evictor.uses % 2 == victim.uses % 2),
        |options| options.set_spill_weight(|_| f32::NAN),
        |options| options.set_spill_weight(|_| f32::INFINITY),
        |options| options.set_spill_weight(|interval| -interval.weight),
    ];
    let mut usual = Options::new("sink,greedy")?;
    usual.set_knob("stress-regalloc", "6")?;
    let usual_text = mirtool::run(SAMPLE, &usual)?.to_string();
    for (number, choose) in policies.iter().enumerate() {
        let mut options = usual.clone();
        choose(&mut options);
        options.check_each_pass();
        assert!(mirtool::run(SAMPLE, &options)?.to_string() != usual_text, "policy {number} changed nothing");
    }
    Ok(())
}

#[test]
fn every_read_lies_in_its_live_interval() -> Result<(), Error> {
    let options = Options::new("phi-elim,two-address,coalesce")?;
    assert!(Module::parse(SAMPLE, &options)?.functions().iter().any(|function| function.live_intervals().is_err()));
    let module = Module::parse(&mirtool::run(SAMPLE, &options)?.to_string(), &options)?;
    let mut reads = 0;
    for function in module.functions() {
        let intervals = function.live_intervals()?;
        assert!(function.cost().is_err());
        for instruction in function.blocks().flat_map(|block| block.instructions()) {
            let position = instruction.position();
            for register in instruction.uses().filter(|register| matches!(register, Register::Virtual(_))) {
                let interval = intervals.iter().find(|interval| interval.register == register).unwrap();
                let reaches = |segment: &std::ops::Range<usize>| segment.start < position && position <= segment.end;
                assert!(interval.segments.iter().any(reaches), "{instruction}");
                reads += 1;
            }
        }
    }
    assert!(reads > 50);
    Ok(())
}

#[test]
fn the_target_options_reach_the_passes() -> Result<(), Error> {
    let source = "name: f\ntracksRegLiveness: true\nbody: |\n  bb.0:\n    PseudoRET\n";
    let mut options = Options::new("pei")?;
    options.set_triple("x86_64-linux-gnu");
    options.set_architecture("riscv64");
    options.set_cpu("generic-rv64");
    options.add_features("+f,+d");
    options.set_abi("lp64d");
    options.set_threads(1);
    assert!(!mirtool::run(source, &options)?.to_string().contains("$x8"));
    options.set_frame_pointer("all")?;
    assert!(mirtool::run(source, &options)?.to_string().contains("$x8 = frame-setup ADDI $x2, 16"));
    assert!(matches!(options.set_frame_pointer("al"), Err(Error::Usage(_))));
    Ok(())
}

/// A blank before each comma and line break keeps every operand from the reader's short way.
#[test]
fn unusual_spacing_reads_as_the_usual_does() {
    let usual = include_str!("../testdata/sample.mir");
    let mut is_in_body = false;
    let mut spaced = String::new();
    for line in usual.lines() {
        is_in_body = line.starts_with("body:") || is_in_body && line != "...";
        spaced += &if is_in_body { line.replace(", ", " , ").replace(" = ", "  = ") + " " } else { line.to_owned() };
        spaced.push('\n');
    }
    let printed = |text: &str| mirtool::run(text, &Options::new("none").unwrap()).unwrap().to_string();
    assert!(spaced.len() > usual.len() + 1000);
    assert!(printed(&spaced) == printed(usual));
}
