//! Runs AMDGPU code lane by lane, before and after the passes, under masks with lanes off. Both must store the
//! same values, and the caller must get every preserved register and lane back.
//! `MIRTOOL_SEEDS=N` runs N seeds in place of the usual few, and `MIRTOOL_KEEP=DIR` keeps each result there.

mod generator;
mod wave;

use generator::{CHIPS, Chip, RESOURCE, module};
use mirtool::{Options, Verdict};
use wave::{Wave, is_preserved_sgpr, is_preserved_vgpr};

const MASKS: [u64; 3] = [u64::MAX, 0x8000_0101_5a5a_f0fc, 1 << 17];
/// Where the wave's scratch memory starts, and a callee's frame within it, in the bytes of one lane.
const WAVE_START: u32 = 0x3000;
const FRAME_START: u32 = 0x150;

fn options(passes: &str, knobs: &[(&str, &str)]) -> Options {
    let mut options = Options::new(passes).unwrap();
    for (name, value) in knobs.iter() {
        options.set_knob(name, value).unwrap();
    }
    options
}

fn compile(source: &str, passes: &str, knobs: &[(&str, &str)]) -> String {
    let mut options = options(passes, knobs);
    options.check_each_pass();
    mirtool::run(source, &options).unwrap_or_else(|error| panic!("{error}\n{source}")).to_string()
}

/// A kernel gets its scratch memory as a base and an offset, unless the chip adds the two itself.
fn arriving(chip: Chip, is_kernel: bool, mask: u64) -> Wave {
    let size = chip.wave_size as u64;
    let mut wave = Wave::new(chip.wave_size, if chip.has_flat_scratch { 1 } else { size as u32 });
    if chip.cpu == "gfx1201" {
        wave.reach = 1 << 23;
    }
    let start = u64::from(WAVE_START) * size;
    let offset = if is_kernel { 0x1000 * size } else { 0 };
    let base = if is_kernel && !["gfx1100", "gfx1201"].contains(&chip.cpu) { "$sgpr4" } else { "$flat_scr_lo" };
    let values = [
        ("$exec", mask),
        ("$sgpr0", start - offset),
        ("$sgpr7", offset),
        (base, start - if base == "$sgpr4" { offset } else { 0 }),
    ];
    for (name, value) in
        values.into_iter().chain((!is_kernel).then_some(("$sgpr32", (FRAME_START * wave.scale).into())))
    {
        wave.set_scalar(name, value);
    }
    wave
}

/// `slack` is what the code takes from the stack by itself.
fn run_both(chip: Chip, is_kernel: bool, [source, compiled]: [&str; 2], slack: u32) {
    let size: u32 =
        compiled.split_once("stackSize:").and_then(|(_, rest)| rest.split_whitespace().next()?.parse().ok()).unwrap();
    for mask in MASKS {
        let entry = arriving(chip, is_kernel, mask);
        let [expected, found] = [source, compiled].map(|mir| {
            let mut wave = entry.clone();
            wave.run(mir);
            wave
        });
        assert!(
            expected.output == found.output,
            "other values are stored under the mask {mask:#x}\n{source}\n{compiled}"
        );
        let start = WAVE_START + if is_kernel { 0 } else { FRAME_START };
        let is_inside = found.touched.is_none_or(|(low, high)| start <= low && high < start + size + slack);
        assert!(is_inside, "{:x?} is outside the frame\n{compiled}", found.touched);
        if !is_kernel {
            let is_result_right =
                entry.active().into_iter().all(|lane| expected.word("vgpr0")[lane] == found.word("vgpr0")[lane]);
            assert!(is_result_right, "another value is returned\n{compiled}");
            assert_eq!(lost_register(chip, &entry, &found), None, "under the mask {mask:#x}\n{compiled}");
        }
    }
}

/// A register, and a lane of it, that the caller may count on and that has changed.
fn lost_register(chip: Chip, entry: &Wave, exit: &Wave) -> Option<(String, usize)> {
    let active = entry.active();
    let is_kept = |name: &str, lane: usize| match (name.get(..4), name.get(4..).and_then(|number| number.parse().ok()))
    {
        (Some("sgpr"), Some(number)) => is_preserved_sgpr(number) || number < 4 && !chip.has_flat_scratch,
        (Some("vgpr"), Some(number)) => is_preserved_vgpr(number) || !active.contains(&lane),
        (Some("agpr"), Some(number)) => number >= 32 && chip.cpu == "gfx90a" || !active.contains(&lane),
        _ => name.starts_with("$exec") || name.starts_with("$flat_scr"),
    };
    let mut lanes = exit
        .registers
        .iter()
        .flat_map(|(name, values)| (0..chip.wave_size).map(move |lane| (name, lane, values[lane])));
    lanes
        .find(|&(name, lane, value)| is_kept(name, lane) && value != entry.word(name)[lane])
        .map(|(name, lane, _)| (name.clone(), lane))
}

fn random_functions(is_kernel: bool) {
    for seed in 0..std::env::var("MIRTOOL_SEEDS").map_or(28, |count| count.parse().unwrap()) {
        let chip = CHIPS[seed as usize % CHIPS.len()];
        let source = generator::function(chip, is_kernel, seed);
        let knobs = [
            ("amdgpu-spill-sgpr-to-vgpr", if seed % 4 == 3 { "0" } else { "1" }),
            ("split-spill-mode", ["speed", "size", "default"][seed as usize % 3]),
            ("stress-regalloc", ["0", "0", "0", "0", "20"][seed as usize % 5]),
        ];
        println!("seed {seed}");
        let compiled = compile(&source, "greedy,cleanup,postra-sink,shrink-wrap,pei", &knobs);
        if let Ok(folder) = std::env::var("MIRTOOL_KEEP") {
            std::fs::write(format!("{folder}/{seed}-{is_kernel}.mir"), &compiled).unwrap();
        }
        run_both(chip, is_kernel, [&source, &compiled], 0);
    }
}

#[test]
fn random_kernels_store_the_same_values() {
    random_functions(true);
}

#[test]
fn random_callable_functions_store_the_same_values_and_preserve_the_callers_lanes() {
    random_functions(false);
}

const STORE: &str = "GLOBAL_STORE_DWORD undef $vgpr0_vgpr1, $vgpr0, 0, 0, implicit $exec";
const CALL: &str =
    "dead $sgpr30_sgpr31 = SI_CALL undef $sgpr8_sgpr9, @g, csr_amdgpu, implicit $vgpr0, implicit-def $vgpr0";

/// An allocated function that keeps its argument in a stack object while it runs `middle`.
fn around(middle: &str, attributes: &str, fields: &str) -> String {
    let place = format!("%stack.0, {RESOURCE}, 0, 0, 0, 0, implicit $exec");
    let lines = [
        &format!("BUFFER_STORE_DWORD_OFFEN $vgpr0, {place}"),
        middle,
        &format!("$vgpr0 = BUFFER_LOAD_DWORD_OFFEN {place}"),
        STORE,
        "SI_RETURN implicit $vgpr0",
    ];
    module(
        CHIPS[0],
        false,
        attributes,
        fields,
        &format!("  bb.0:\n    liveins: $vgpr0\n    {}\n", lines.join("\n    ")),
    )
}

const ONE_OBJECT: &str = "stack: [ { id: 0, size: 4, alignment: 4 } ]\n";

/// Overwrites every SGPR that needs no saving.
fn every_scratch_sgpr() -> String {
    let writes = (4..102)
        .filter(|&number| !is_preserved_sgpr(number))
        .map(|number| format!("$sgpr{number} = S_MOV_B32 {number}"));
    writes.collect::<Vec<_>>().join("\n    ")
}

fn keeps_frame_pointer(middle: &str, knobs: &[(&str, &str)], expected: &[&str]) {
    let source = around(middle, "\"frame-pointer\"=\"all\"", ONE_OBJECT);
    let compiled = compile(&source, "pei", knobs);
    for line in expected.iter() {
        assert!(compiled.contains(line), "no `{line}` in\n{compiled}");
    }
    run_both(CHIPS[0], false, [&source, &compiled], 0);
}

#[test]
fn the_frame_pointer_takes_a_free_lane_next_to_the_return_address() {
    keeps_frame_pointer(
        CALL,
        &[],
        &["$vgpr40 = SI_SPILL_S32_TO_VGPR $sgpr31, 1,", "$vgpr40 = SI_SPILL_S32_TO_VGPR $sgpr4, 2,"],
    );
}

#[test]
fn the_frame_pointer_is_copied_to_an_unused_sgpr() {
    keeps_frame_pointer(STORE, &[], &["$sgpr4 = frame-setup COPY $sgpr33", "$sgpr33 = frame-destroy COPY $sgpr4"]);
}

#[test]
fn the_frame_pointer_takes_a_lane_of_a_new_vgpr() {
    keeps_frame_pointer(&every_scratch_sgpr(), &[], &["SAVEEXEC_B64 -1", "$vgpr2 = SI_SPILL_S32_TO_VGPR $sgpr4, 0,"]);
}

#[test]
fn the_frame_pointer_goes_to_memory() {
    keeps_frame_pointer(
        &every_scratch_sgpr(),
        &[("amdgpu-spill-sgpr-to-vgpr", "0")],
        &["V_MOV_B32_e32 $sgpr4", "V_READFIRSTLANE_B32"],
    );
}

#[test]
fn the_stack_pointer_comes_back_after_an_alloca_of_any_size() {
    for alignment in [4, 256] {
        let fields = format!(
            "stack: [ {{ id: 0, size: 4, alignment: {alignment} }}, {{ id: 1, type: variable-sized, alignment: 1 }} ]\n"
        );
        let alloca = format!(
            "BUFFER_STORE_DWORD_OFFSET $vgpr0, {RESOURCE}, $sgpr32, 0, 0, 0, implicit $exec\n    \
             $sgpr32 = S_ADD_I32 $sgpr32, 3072, implicit-def dead $scc\n    {CALL}"
        );
        let source = around(&alloca, "", &fields);
        run_both(CHIPS[0], false, [&source, &compile(&source, "pei", &[])], 48);
    }
}

/// Each damage is one that llc's verifier accepts.
#[test]
fn the_checker_rejects_damaged_frames() {
    let source = around(CALL, "", ONE_OBJECT);
    let compiled = compile(&source, "pei", &[]);
    let check = |after: &str| mirtool::check(&source, after, &options("none", &[])).unwrap().remove(0);
    assert_eq!(check(&compiled).verdict, Verdict::Proved);
    let damages = [
        ("S_OR_SAVEEXEC_B64 -1", "S_XOR_SAVEEXEC_B64 -1", "has not come back"),
        (
            "$sgpr31 = SI_RESTORE_S32_FROM_VGPR $vgpr40, 1",
            "$sgpr31 = SI_RESTORE_S32_FROM_VGPR $vgpr40, 0",
            "has not come back",
        ),
        ("$sgpr33, 4, 0, 0", "$sgpr33, 0, 0, 0", "not that of the stack slot"),
        ("S_ADD_I32 $sgpr32, 1024", "S_ADD_I32 $sgpr32, 16", "reads another value"),
        ("$sgpr32 = frame-destroy COPY $sgpr33", "", "SP is not back"),
    ];
    for (right, wrong, reason) in damages {
        assert!(compiled.contains(right), "no `{right}` in\n{compiled}");
        let checked = check(&compiled.replace(right, wrong));
        assert!(
            checked.verdict == Verdict::Wrong && checked.reason().unwrap().contains(reason),
            "{wrong}: {checked:?}"
        );
    }
}

#[test]
fn the_checker_rejects_a_lane_holder_whose_idle_lanes_are_not_saved() {
    let source = around(&every_scratch_sgpr(), "\"frame-pointer\"=\"all\"", ONE_OBJECT);
    let compiled = compile(&source, "pei", &[]);
    let unmasked: Vec<&str> =
        compiled.lines().filter(|line| !line.contains("SAVEEXEC") && !line.contains("$exec = ")).collect();
    let checked = mirtool::check(&source, &(unmasked.join("\n") + "\n"), &options("none", &[])).unwrap().remove(0);
    assert_eq!(checked.reason(), Some("the lanes that were off on entry have not come back"));
}
