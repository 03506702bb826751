//! The command line's promises: exit status, files, encodings and threads.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

const SAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/testdata/sample.mir");

fn mirtool(arguments: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_mirtool")).args(arguments).output().unwrap()
}

fn on_bytes(bytes: &[u8]) -> Output {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    mirtool(&["-passes=sink,greedy", file.path().to_str().unwrap()])
}

#[track_caller]
fn assert_fails(output: Output, status: i32, complaint: &str) {
    let errors = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(status), "{errors}");
    assert!(errors.contains(complaint), "{errors}");
    assert!(output.stdout.is_empty());
}

#[test]
fn bad_usage_exits_2_and_suggests_the_nearest() {
    assert_fails(mirtool(&["-passes=gredy", SAMPLE]), 2, "did you mean 'greedy'?");
    assert_fails(mirtool(&["-passes=sink", "-machine-sink-spilt", SAMPLE]), 2, "--machine-sink-split");
    assert_fails(mirtool(&["-passes=sink", "-machine-sink-bfi=maybe", SAMPLE]), 2, "expected true, false, 1 or 0");
    assert_fails(mirtool(&[SAMPLE]), 2, "--passes");
    assert_fails(mirtool(&["explian", SAMPLE]), 2, "did you mean 'explain'?");
}

#[test]
fn options_are_spelled_as_llvm_spells_them() {
    let usual = mirtool(&["-passes=sink,greedy", "-machine-sink-split=false", "-mattr=-c", SAMPLE]).stdout;
    assert!(!usual.is_empty());
    let other = mirtool(&[
        "--run-pass",
        "machine-sink",
        "-run-pass=greedy,virtregrewriter",
        "--machine-sink-split=0",
        "-mattr",
        "-c",
        "-x",
        "mir",
        "-o",
        "-",
        SAMPLE,
    ]);
    assert_eq!(other.stdout, usual);
}

#[test]
fn the_thread_count_changes_no_byte() {
    let with = |threads| mirtool(&["-passes=sink,greedy,postra-sink,shrink-wrap,pei", "-stats", threads, SAMPLE]);
    let one = with("-j1");
    let four = with("-j4");
    assert!(
        one.status.success() && fs::metadata(SAMPLE).unwrap().len() > 1 << 16,
        "a smaller file would not start threads"
    );
    assert_eq!((one.stdout, one.stderr), (four.stdout, four.stderr));
}

#[test]
fn an_error_leaves_the_output_file_alone() {
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("out.mir");
    fs::write(&out, "precious").unwrap();
    assert_fails(mirtool(&["-passes=pei", SAMPLE, "-o", out.to_str().unwrap()]), 1, "run greedy first");
    assert_eq!(fs::read_to_string(&out).unwrap(), "precious");
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[cfg(unix)]
#[test]
fn the_output_may_be_the_input_behind_a_link() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("file.mir");
    let link = folder.path().join("link.mir");
    fs::copy(SAMPLE, &file).unwrap();
    std::os::unix::fs::symlink(&file, &link).unwrap();
    assert!(mirtool(&["-passes=greedy", link.to_str().unwrap(), "-o", link.to_str().unwrap()]).status.success());
    assert!(link.is_symlink() && fs::read_to_string(&file).unwrap().contains("renamable"));
}

#[test]
fn a_full_disk_is_an_error() {
    if Path::new("/dev/full").exists() {
        assert_fails(mirtool(&["-passes=none", SAMPLE, "-o", "/dev/full"]), 1, "cannot write /dev/full");
    }
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let text = fs::read_to_string(SAMPLE).unwrap();
    let utf16 =
        [0xfeff].into_iter().chain(text.replace('\n', "\r\n").encode_utf16()).flat_map(u16::to_le_bytes).collect();
    let (module, functions) = text.split_once("\n...\n").unwrap();
    let variants: [Vec<u8>; 6] = [
        text.replace('\n', "\r\n").into(),
        format!("\u{feff}{text}").into(),
        utf16,
        text.replace('\n', "  \n").into(),
        format!("{module}\n...\n{}", functions.replace("\n    ", "\n\t")).into(),
        text.trim_end().trim_end_matches('.').trim_end().into(),
    ];
    let clean = on_bytes(text.as_bytes()).stdout;
    assert!(!clean.is_empty());
    for (number, variant) in variants.iter().enumerate() {
        assert!(on_bytes(variant).stdout == clean, "variant {number}");
    }
}

#[test]
fn other_kinds_of_file_are_named() {
    assert_fails(on_bytes(b"; ModuleID = 'a.c'\ndefine void @f() {\n  ret void\n}\n"), 1, "this is LLVM IR");
    assert_fails(on_bytes(b"\t.text\n\t.globl f\nf:\n\tret\n"), 1, "this is assembly");
    assert_fails(
        on_bytes(b"# *** IR Dump After Greedy (greedy) ***:\n# Machine code for function f:\nbb.0:\n"),
        1,
        "a -print-after dump",
    );
    assert_fails(on_bytes(b"BC\xc0\xde"), 1, "binary file");
    assert_fails(on_bytes(b"--- |\n  target triple = \"mips-linux\"\n...\n"), 1, "'mips-linux' is not supported");
}

#[cfg(unix)]
#[test]
fn a_device_is_written_in_place() {
    use std::os::unix::fs::FileTypeExt;
    assert!(mirtool(&["-passes=none", SAMPLE, "-o", "/dev/null"]).status.success());
    assert!(fs::metadata("/dev/null").unwrap().file_type().is_char_device());
}

#[cfg(unix)]
#[test]
fn a_file_behind_an_open_stream_keeps_what_others_write() {
    for (name, stream) in [("/dev/stdout", 1), ("/dev/stderr", 2), ("/dev/fd/3", 3)] {
        let folder = tempfile::tempdir().unwrap();
        let run = format!("echo first >&{stream}; \"$0\" -passes=none \"$1\" -o {name}; echo last >&{stream}");
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("({run}) {stream}>>log"), env!("CARGO_BIN_EXE_mirtool"), SAMPLE]);
        assert!(shell.current_dir(&folder).status().unwrap().success());
        let log = fs::read_to_string(folder.path().join("log")).unwrap();
        assert!(log.starts_with("first\n---") && log.ends_with("...\nlast\n"), "{name}");
    }
}

#[test]
fn a_closed_pipe_ends_quietly() {
    for arguments in [["-passes=none", SAMPLE], ["view", SAMPLE], ["generate", "man"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = Command::new(env!("CARGO_BIN_EXE_mirtool")).args(arguments).stdout(writer).output().unwrap();
        assert_eq!((output.status.code(), &output.stderr[..]), (Some(0), &[][..]));
    }
}

#[test]
fn an_internal_fault_exits_3_and_saves_a_reproducer() {
    let folder = tempfile::tempdir().unwrap();
    let fault = |arguments: &[&str]| {
        let output =
            Command::new(env!("CARGO_BIN_EXE_mirtool")).args(arguments).env("TMPDIR", folder.path()).output().unwrap();
        let command = String::from_utf8_lossy(&output.stderr).lines().last().unwrap().trim().to_owned();
        assert_fails(output, 3, "internal fault in trigger-crash on function 'mix'");
        command
    };
    let out = folder.path().join("out.mir");
    for start in [&[][..], &["stats"]] {
        let command = fault(
            &[start, &["-passes=greedy,trigger-crash", "-lcr-max-depth=3", SAMPLE, "-o", out.to_str().unwrap()]]
                .concat(),
        );
        let words: Vec<&str> = command.split(' ').skip(1).collect();
        let saved = fs::read_to_string(words[start.len()]).unwrap();
        assert!(saved.contains(&command) && words.contains(&"-lcr-max-depth=3") && !out.exists());
        assert_eq!(saved.matches("\nname:").count(), 1);
        fault(&words);
    }
}

#[test]
fn a_reproducer_counts_the_bisect_limit_from_its_own_function() {
    let folder = tempfile::tempdir().unwrap();
    let input = folder.path().join("in.mir");
    // No pass runs on a function without blocks, but it takes its share of the limit.
    let body = "tracksRegLiveness: true\nbody: |\n  bb.0:\n    PseudoRET\n";
    fs::write(&input, format!("---\nname: empty\n---\nname: f\n{body}")).unwrap();
    for (limit, rebased) in [("3", Some("1")), ("1", Some("0")), ("-1", None)] {
        let output = Command::new(env!("CARGO_BIN_EXE_mirtool"))
            .args(["-mtriple=riscv64", "-passes=cleanup,postra-sink,trigger-crash", input.to_str().unwrap()])
            .arg(format!("-opt-bisect-limit={limit}"))
            .env("TMPDIR", folder.path())
            .output()
            .unwrap();
        let log = String::from_utf8_lossy(&output.stderr).into_owned();
        assert_fails(output, 3, "internal fault in trigger-crash on function 'f'");
        assert_eq!(log.split_whitespace().find_map(|word| word.strip_prefix("-opt-bisect-limit=")), rebased);
    }
}

#[test]
fn check_does_not_prove_a_load_of_another_constant() {
    let folder = tempfile::tempdir().unwrap();
    let [one, two] = ["1.0", "2.0"].map(|value| {
        let path = folder.path().join(value);
        let pool = format!("constants: [ {{ id: 0, value: 'double {value}' }} ]");
        let load = "$xmm0 = MOVSDrm_alt $rip, 1, $noreg, %const.0, $noreg :: (load (s64) from constant-pool)";
        fs::write(&path, format!("name: f\n{pool}\nbody: |\n  bb.0:\n    {load}\n    RET 0, $xmm0\n")).unwrap();
        path.to_str().unwrap().to_owned()
    });
    assert!(mirtool(&["check", &one, &one]).status.success());
    let output = mirtool(&["check", &one, &two]);
    assert!(
        output.status.code() == Some(1) && String::from_utf8_lossy(&output.stdout).contains("constant pools differ")
    );
}
