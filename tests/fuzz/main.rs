//! A seeded mutation fuzzer. Whatever the text, mirtool must answer or refuse: an internal fault, a panic or a
//! hang is a find. `MIRTOOL_FUZZ_SEEDS=FROM..TO` chooses the seeds; `scripts/fuzz` runs it at length.

#[path = "../random/generator.rs"]
#[allow(dead_code)]
mod generator;
mod mutate;

use fastrand::Rng;
use mirtool::{Error, Options};
use regex::Regex;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;
use std::{env, fs};

/// No case takes a thousandth of this.
const HANG: Duration = Duration::from_secs(120);
const LARGEST_SEED_TEXT: usize = 40_000;
const PIPELINES: [&str; 6] = [
    "sink,greedy,cleanup,postra-sink,shrink-wrap,pei",
    "greedy,shrink-wrap,pei",
    "sink",
    "phi-elim,two-address,print<live-intervals>,coalesce",
    "cleanup,postra-sink,shrink-wrap,pei",
    "print<reaching-defs>,print<machine-block-freq>,dot-cfg",
];

/// Texts of one function each, by target triple.
type Corpus = BTreeMap<String, Vec<String>>;

fn add_files(folder: &Path, corpus: &mut Corpus) {
    let mut paths: Vec<PathBuf> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    for path in paths.iter().filter(|path| path.is_dir()) {
        add_files(path, corpus);
    }
    let triple = Regex::new(r#"(?:-mtriple=|target triple = ")([\w-]+)"#).unwrap();
    for path in paths.iter().filter(|path| path.extension() == Some("mir".as_ref())) {
        let text = fs::read_to_string(path).unwrap();
        let triple = triple.captures(&text).map_or("x86_64".into(), |found| found[1].to_owned());
        let code: String = text.lines().filter(|line| !line.starts_with('#')).flat_map(|line| [line, "\n"]).collect();
        let code = format!("\n{code}");
        let (modules, functions): (Vec<_>, Vec<_>) =
            code.split("\n---").partition(|document| document.starts_with(" |"));
        let module = modules.first().map_or(String::new(), |module| format!("---{module}\n"));
        let texts =
            functions.iter().filter(|text| text.contains("name:")).map(|function| format!("{module}---{function}\n"));
        corpus.entry(triple).or_default().extend(texts.filter(|text| text.len() < LARGEST_SEED_TEXT));
    }
}

/// The golden tests and random functions, each also as the allocator leaves it.
fn corpus() -> Corpus {
    let mut corpus = Corpus::new();
    add_files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata"), &mut corpus);
    for dialect in &generator::DIALECTS {
        let generate = |seed| [generator::function(dialect, seed), generator::web_of_copies(dialect, seed)];
        corpus.entry(dialect.triple.into()).or_default().extend((0..10).flat_map(generate));
    }
    for (triple, texts) in &mut corpus {
        let options = options(triple, "greedy");
        texts.extend(
            texts.iter().filter_map(|text| Some(mirtool::run(text, &options).ok()?.to_string())).collect::<Vec<_>>(),
        );
    }
    corpus
}

fn options(triple: &str, passes: &str) -> Options {
    let mut options = Options::new(passes).unwrap();
    options.set_triple(triple);
    options
}

struct Case {
    seed: u64,
    triple: String,
    original: String,
    text: String,
}

/// Whether the text was accepted, or else what went wrong.
type Trial = fn(&Case) -> Result<bool, String>;

fn answer(text: &str, options: &Options, flags: &str) -> Result<Option<String>, String> {
    match mirtool::run(text, options) {
        Ok(output) => Ok(Some(output.to_string())),
        Err(Error::Input(_)) => Ok(None),
        Err(fault) => Err(format!("{fault} [{flags}]")),
    }
}

/// What is read can be verified, and what is printed can be read.
fn read(case: &Case) -> Result<bool, String> {
    let plain = options(&case.triple, "none");
    let Some(printed) = answer(&case.text, &plain, "-passes=none")? else { return Ok(false) };
    answer(&case.text, &options(&case.triple, "verify"), "-passes=verify")?;
    mirtool::run(&printed, &plain)
        .map(|_| true)
        .map_err(|error| format!("the printed text is refused: {error} [-passes=none]"))
}

/// The passes do not fail on what they let in, and what they print can be read. With `MIRTOOL_FUZZ_PROOFS` they
/// are also proved, which finds miscompiles, but also mutants whose own behaviour is undefined.
fn transform(case: &Case) -> Result<bool, String> {
    let limit = ["0", "8"][case.seed as usize % 2];
    let mut is_accepted = false;
    for passes in PIPELINES {
        let mut chosen = options(&case.triple, passes);
        let flags = format!("-passes='{passes}' -stress-regalloc={limit}");
        chosen.set_knob("stress-regalloc", limit).unwrap();
        let Some(printed) = answer(&case.text, &chosen, &flags)? else { continue };
        is_accepted = true;
        mirtool::run(&printed, &options(&case.triple, "none"))
            .map_err(|error| format!("the output is refused: {error} [{flags}]"))?;
        if env::var_os("MIRTOOL_FUZZ_PROOFS").is_some() {
            chosen.check_each_pass();
            answer(&case.text, &chosen, &format!("{flags} -verify-machineinstrs -verify-regalloc"))?;
        }
    }
    Ok(is_accepted)
}

/// Runs mirtool in `folder`. Returns whether it succeeded; a status that is neither that nor a refusal is a find.
fn command(folder: &Path, words: &[&str]) -> Result<bool, String> {
    let mut process = Command::new(env!("CARGO_BIN_EXE_mirtool"));
    process.args(words).current_dir(folder).env("TMPDIR", folder).env_remove("RUST_BACKTRACE");
    let output = process.output().unwrap();
    let complaint: String = String::from_utf8_lossy(&output.stderr).lines().take(2).collect();
    match output.status.code() {
        Some(status @ (0 | 1)) => Ok(status == 0),
        _ => Err(format!("{complaint} [{}]", words.join(" "))),
    }
}

fn report(case: &Case) -> Result<bool, String> {
    if answer(&case.text, &options(&case.triple, "none"), "-passes=none")?.is_none() {
        return Ok(false);
    }
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("in.mir"), &case.text).unwrap();
    let commands = [
        "view -stress-regalloc=8",
        "explain -all -stress-regalloc=8",
        "-passes=sink,greedy,pei -pass-remarks-output=-",
        "check in.mir",
        "bound -stress-regalloc=8",
    ];
    let mut words: Vec<&str> = commands[case.seed as usize % commands.len()].split(' ').collect();
    words.extend(["in.mir", "-mtriple", &case.triple]);
    command(folder.path(), &words)
}

/// What `extract` and `reduce` write can be read, and checks that `update-checks` has written need no update.
fn make_test(case: &Case) -> Result<bool, String> {
    let plain = options(&case.triple, "none");
    let Some(printed) = answer(&case.text, &plain, "-passes=none")? else { return Ok(false) };
    let folder = tempfile::tempdir().unwrap();
    let run_line = format!("# RUN: mirtool -mtriple={} -passes=sink,greedy %s | FileCheck %s\n", case.triple);
    fs::write(folder.path().join("in.mir"), run_line + &case.text).unwrap();
    let name = printed.lines().find_map(|line| line.strip_prefix("name:")).unwrap_or_default().trim();
    // A test that holds of some candidates and not of others.
    let test = format!("grep -q {}", ["COPY", "bb.1", "stack", "implicit"][case.seed as usize / 3 % 4]);
    let words = match case.seed % 3 {
        0 => vec!["extract", "in.mir", "--function", name, "-o", "out.mir"],
        1 => vec!["reduce", "in.mir", "-j1", "-mtriple", &case.triple, "--test", &test, "-o", "out.mir"],
        _ => vec!["update-checks", "in.mir"],
    };
    if !command(folder.path(), &words)? {
        return Ok(false);
    }
    let is_sound = match fs::read_to_string(folder.path().join("out.mir")) {
        Ok(written) => mirtool::run(&written, &plain).is_ok(),
        Err(_) => command(folder.path(), &["update-checks", "--check", "in.mir"])?,
    };
    if is_sound { Ok(true) } else { Err(format!("what it wrote is refused [{}]", words.join(" "))) }
}

fn seeds(usual: u64) -> std::ops::Range<u64> {
    let Ok(range) = env::var("MIRTOOL_FUZZ_SEEDS") else { return 0..usual };
    let (from, to) = range.split_once("..").expect("MIRTOOL_FUZZ_SEEDS is FROM..TO");
    from.parse().unwrap()..to.parse().unwrap()
}

/// Keeps the text of a find beside the one that it came from, and describes it.
fn keep(case: &Case, name: &str, complaint: &str) -> String {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("fuzz-{name}-{}.mir", case.seed));
    fs::write(&path, &case.text).unwrap();
    fs::write(path.with_extension("original"), &case.original).unwrap();
    format!("{complaint} -mtriple={} {}", case.triple, path.display())
}

fn fuzz(name: &str, usual: u64, trial: Trial) {
    let corpus = corpus();
    let seeds = seeds(usual);
    let all: Vec<(&String, &String)> =
        corpus.iter().flat_map(|(triple, texts)| texts.iter().map(move |text| (triple, text))).collect();
    let (cases, inbox) = channel::<std::sync::Arc<Case>>();
    let (outbox, results) = channel();
    std::thread::spawn(move || {
        let attempt =
            |case: &Case| std::panic::catch_unwind(|| trial(case)).unwrap_or(Err("a panic outside the passes".into()));
        inbox.iter().try_for_each(|case| outbox.send(attempt(&case)))
    });
    let mut accepted = 0;
    let mut finds = Vec::new();
    for seed in seeds.clone() {
        let rng = &mut Rng::with_seed(seed);
        let (triple, text) = *rng.choice(&all).unwrap();
        let donor = rng.choice(&corpus[triple]).unwrap();
        let case = std::sync::Arc::new(Case {
            seed,
            triple: triple.clone(),
            original: text.clone(),
            text: mutate::mutant(rng, text, donor),
        });
        cases.send(case.clone()).unwrap();
        match results.recv_timeout(HANG) {
            Ok(Ok(is_accepted)) => accepted += u64::from(is_accepted),
            Ok(Err(complaint)) => finds.push(keep(&case, name, &complaint.replace('\n', "; "))),
            Err(RecvTimeoutError::Timeout | RecvTimeoutError::Disconnected) => {
                panic!("{}", keep(&case, name, "a hang"))
            }
        }
    }
    println!("{name}: {} mutants, {accepted} accepted, {} finds", seeds.end - seeds.start, finds.len());
    assert!(finds.is_empty(), "find: {}", finds.join("\nfind: "));
    assert!(accepted * 20 >= seeds.end - seeds.start, "too few mutants get in to test anything");
}

#[test]
fn parser() {
    fuzz("parser", 1500, read);
}

#[test]
fn passes() {
    fuzz("passes", 400, transform);
}

#[test]
fn reports() {
    fuzz("reports", 120, report);
}

#[cfg(unix)]
#[test]
fn tools() {
    fuzz("tools", 120, make_test);
}
