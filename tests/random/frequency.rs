//! `print<machine-block-freq>` against the linear system that defines block frequencies.

use fastrand::Rng;
use std::fmt::Write;
use std::process::Command;

/// Each block's successors, with probabilities in units of 2⁻³¹ that add up to one exactly.
type Graph = Vec<Vec<(usize, u32)>>;

const ONE: u32 = 1 << 31;

fn weighted(rng: &mut Rng, mut targets: Vec<usize>, is_skewed: bool) -> Vec<(usize, u32)> {
    targets.sort_unstable();
    targets.dedup();
    let weights: Vec<u64> =
        targets.iter().map(|_| if is_skewed { 1 << rng.u32(..8) } else { rng.u64(1..10) }).collect();
    let total: u64 = weights.iter().sum();
    let mut shares: Vec<u32> = weights.iter().map(|weight| (weight * u64::from(ONE) / total) as u32).collect();
    shares[0] += ONE - shares.iter().sum::<u32>();
    targets.into_iter().zip(shares).collect()
}

/// Each block leads to the next and to up to `others` more, mostly in its own cluster. The last returns.
fn graph(rng: &mut Rng, count: usize, others: usize, cluster: usize) -> Graph {
    let is_skewed = rng.bool();
    let mut graph = Graph::new();
    for block in 0..count - 1 {
        let mut targets = vec![block + 1];
        for _ in 0..rng.usize(..=others) {
            let near = block / cluster * cluster + rng.usize(..cluster);
            let target = if rng.u8(..200) == 0 { rng.usize(..count) } else { near };
            targets.push(target.clamp(1, count - 1));
        }
        graph.push(weighted(rng, targets, is_skewed));
    }
    graph.push(Vec::new());
    graph
}

fn printed_frequencies(graph: &Graph) -> Vec<f64> {
    let mut text = String::from("name: f\nbody: |\n");
    for (block, edges) in graph.iter().enumerate() {
        let edges: Vec<String> = edges.iter().map(|(to, share)| format!("%bb.{to}({share})")).collect();
        let ending = if edges.is_empty() { "PseudoRET" } else { "PseudoBRIND $x10, 0" };
        _ = writeln!(text, "  bb.{block}:\n    successors: {}\n    {ending}", edges.join(", "));
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let flags = ["-mtriple=riscv64", "-passes=print<machine-block-freq>"];
    let output = Command::new(env!("CARGO_BIN_EXE_mirtool")).args(flags).arg(file.path()).output().unwrap();
    let report = String::from_utf8(output.stderr).unwrap();
    let frequencies: Vec<f64> = report.lines().filter_map(|line| line.split_once("float = ")?.1.parse().ok()).collect();
    assert_eq!(frequencies.len(), graph.len(), "{report}");
    frequencies
}

/// Solves "a block runs as often as its incoming edges are taken" by Gauss-Jordan elimination. The matrix is
/// diagonally dominant, so it needs no pivoting.
fn exact_frequencies(graph: &Graph) -> Vec<f64> {
    let count = graph.len();
    let mut rows = vec![vec![0.0; count + 1]; count];
    rows[0][count] = 1.0;
    for (from, edges) in graph.iter().enumerate() {
        rows[from][from] += 1.0;
        for &(to, share) in edges {
            rows[to][from] -= f64::from(share) / f64::from(ONE);
        }
    }
    for pivot in 0..count {
        let own = rows[pivot].clone();
        for (_, row) in rows.iter_mut().enumerate().filter(|(number, row)| *number != pivot && row[pivot] != 0.0) {
            let factor = row[pivot] / own[pivot];
            for column in pivot..=count {
                row[column] -= factor * own[column];
            }
        }
    }
    (0..count).map(|block| rows[block][count] / rows[block][block]).collect()
}

/// Returns false, and compares nothing, if a loop is so seldom left that the oracle's own rounding would show.
fn agrees(graph: &Graph, seed: u64) -> bool {
    let exact = exact_frequencies(graph);
    if exact.iter().any(|frequency| !(0.0..1e8).contains(frequency)) {
        return false;
    }
    for (block, (printed, exact)) in printed_frequencies(graph).into_iter().zip(exact).enumerate() {
        // Four decimals are printed.
        assert!((printed - exact).abs() <= 1e-4 + exact * 1e-5, "seed {seed}, block {block}: {printed}, not {exact}");
    }
    true
}

#[test]
fn small_graphs_get_their_exact_frequencies() {
    let is_compared = |&seed: &u64| {
        let mut rng = Rng::with_seed(seed);
        let count = rng.usize(3..40);
        let cluster = rng.usize(2..=count);
        agrees(&graph(&mut rng, count, 3, cluster), seed)
    };
    assert!(crate::seeds().filter(is_compared).count() * 2 > crate::seeds().count());
}

/// These are too well connected for elimination, and those in clusters mix too slowly for plain iteration.
#[test]
fn large_graphs_get_their_exact_frequencies() {
    let is_compared = |&seed: &u64| {
        let mut rng = Rng::with_seed(seed);
        let cluster = [400, 100, 40][seed as usize % 3];
        agrees(&graph(&mut rng, 400, 8, cluster), seed)
    };
    let count = crate::seeds().end.div_ceil(16);
    assert!((0..count).filter(is_compared).count() as u64 * 2 > count);
}

#[test]
fn an_endless_irreducible_loop_runs_4096_blocks() {
    let halves = |a: usize, b: usize| vec![(a, ONE / 2), (b, ONE / 2)];
    assert_eq!(printed_frequencies(&vec![halves(1, 2), vec![(2, ONE)], vec![(1, ONE)]]), [1.0, 2048.0, 2048.0]);
    let never_left = vec![halves(1, 2), vec![(2, ONE), (3, 0)], vec![(1, ONE)], vec![]];
    assert_eq!(printed_frequencies(&never_left), [1.0, 2048.0, 2048.0, 0.0]);
}
