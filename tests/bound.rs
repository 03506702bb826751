//! Holds `mirtool bound` against exhaustive search, on loops with four values and two registers.

use serde_json::Value;
use std::process::Command;

const VALUES: usize = 4;
const REGISTERS: usize = 2;
const TRIPS: f64 = 4.0;
/// Of a spill or a reload.
const PRICE: f64 = 2.0;

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Memory,
    Both,
    Register,
}

type State = [Place; VALUES];

#[derive(Clone, Copy)]
enum Step {
    Define(usize),
    Read(usize, usize),
    Update(usize, usize),
    ReadLast(usize),
}

impl Step {
    fn text(self) -> String {
        match self {
            Step::Define(a) => format!("%{a}:gpr = LD $x2, 0 :: (volatile load (s64))"),
            Step::Read(a, b) => format!("SD %{a}, %{b}, 0 :: (volatile store (s64))"),
            Step::Update(a, b) => format!("%{a}:gpr = MUL %{a}, %{b}"),
            Step::ReadLast(a) => format!("SD %{a}, $x2, 0 :: (volatile store (s64))"),
        }
    }

    fn after(self, mut state: State) -> Option<State> {
        match self {
            Step::Define(a) => state[a] = Place::Register,
            Step::Read(a, b) | Step::Update(a, b) if [state[a], state[b]].contains(&Place::Memory) => return None,
            Step::ReadLast(a) if state[a] == Place::Memory => return None,
            Step::Read(..) => {}
            Step::Update(a, _) => state[a] = Place::Register,
            Step::ReadLast(a) => state[a] = Place::Memory,
        }
        Some(state)
    }
}

fn states() -> Vec<State> {
    let place = |number: usize, value: usize| {
        [Place::Memory, Place::Both, Place::Register][number / 3usize.pow(value as u32) % 3]
    };
    let all = (0..3usize.pow(VALUES as u32)).map(|number| std::array::from_fn(|value| place(number, value)));
    all.filter(|state: &State| state.iter().filter(|&&place| place != Place::Memory).count() <= REGISTERS).collect()
}

fn moves(from: State, to: State) -> f64 {
    let needs_code = |&(a, b): &(Place, Place)| a != b && a != Place::Both;
    PRICE * from.into_iter().zip(to).filter(needs_code).count() as f64
}

/// The least cost of each state after `steps`.
fn run(states: &[State], start: State, steps: &[Step]) -> Vec<(State, f64)> {
    let mut costs = vec![(start, 0.0)];
    for step in steps {
        let reach =
            |&state: &State| Some((step.after(state).filter(|after| states.contains(after))?, cheapest(&costs, state)));
        costs = states.iter().filter_map(reach).collect();
    }
    costs
}

fn cheapest(costs: &[(State, f64)], to: State) -> f64 {
    costs.iter().map(|&(from, cost)| cost + moves(from, to)).fold(f64::INFINITY, f64::min)
}

fn optimum([entry, body, exit]: &[Vec<Step>; 3]) -> f64 {
    let states = states();
    let nothing = [Place::Memory; VALUES];
    let entered = run(&states, nothing, entry);
    let leaving: Vec<f64> = states.iter().map(|&state| cheapest(&run(&states, state, exit), nothing)).collect();
    let mut best = f64::INFINITY;
    for &header in &states {
        for (latch, trip) in run(&states, header, body) {
            let left = leaving[states.iter().position(|&state| state == latch).unwrap()];
            best = best.min(cheapest(&entered, header) + TRIPS * trip + (TRIPS - 1.0) * moves(latch, header) + left);
        }
    }
    best
}

fn blocks(seed: u64) -> [Vec<Step>; 3] {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut step = || [Step::Read, Step::Read, Step::Update][rng.usize(..3)](rng.usize(..VALUES), rng.usize(..VALUES));
    let body = (0..2 + seed % 4).map(|_| step()).collect();
    [(0..VALUES).map(Step::Define).collect(), body, (0..VALUES).map(Step::ReadLast).collect()]
}

fn function(seed: u64) -> String {
    let [entry, body, exit] =
        blocks(seed).map(|steps| steps.iter().map(|step| format!("    {}\n", step.text())).collect::<String>());
    let edges = "    successors: %bb.1(0x60000000), %bb.2(0x20000000)\n";
    format!(
        "---\nname: f{seed}\ntracksRegLiveness: true\nbody: |\n  bb.0:\n{entry}  bb.1:\n{edges}{body}    BEQ $x2, $x0, %bb.1\n  bb.2:\n{exit}    PseudoRET\n...\n"
    )
}

#[test]
fn the_bound_is_just_below_the_best_of_all_allocations() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("in.mir");
    std::fs::write(&path, (0..40).map(function).collect::<String>()).unwrap();
    let flags = ["-mtriple=riscv64", "-mattr=+m", &format!("-stress-regalloc={REGISTERS}"), "--format=json"];
    let output = Command::new(env!("CARGO_BIN_EXE_mirtool")).arg("bound").arg(&path).args(flags).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let functions = report["functions"].as_array().unwrap();
    assert_eq!(functions.len(), 40);
    for function in functions {
        let best = optimum(&blocks(function["name"].as_str().unwrap()[1..].parse().unwrap()));
        let [bound, mirtool] = ["bound", "mirtool"].map(|key| function[key].as_f64().unwrap());
        assert!(0.9 * best <= bound && bound <= best && best <= mirtool + 1e-6, "the best is {best}: {function}");
    }
}
