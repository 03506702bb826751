//! Input past the documented limits is refused with the cause, in little memory.

use std::process::Command;

/// The status and the diagnostics. Where there is a shell, address space and processor time are capped.
fn attempt(text: &str) -> (Option<i32>, String) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    let mut command = Command::new(if cfg!(target_os = "linux") { "sh" } else { env!("CARGO_BIN_EXE_mirtool") });
    if cfg!(target_os = "linux") {
        command.args(["-c", "ulimit -v 500000 && ulimit -t 60 && exec \"$0\" \"$@\"", env!("CARGO_BIN_EXE_mirtool")]);
    }
    if !text.contains("target triple") {
        command.arg("-mtriple=riscv64");
    }
    let output = command.arg("-passes=sink,greedy,pei").arg(file.path()).output().unwrap();
    (output.status.code(), String::from_utf8_lossy(&output.stderr).into_owned())
}

fn function(header: &str, code: &str) -> String {
    format!("name: f\ntracksRegLiveness: true\n{header}\nbody: |\n  bb.0:\n    {code}\n    PseudoRET\n")
}

#[track_caller]
fn assert_refused(text: &str, cause: &str) {
    let (status, errors) = attempt(text);
    assert!(status == Some(1) && errors.contains(cause) && errors.len() < 10_000, "{status:?}: {errors:.600}");
}

#[test]
fn ids_have_a_limit() {
    assert_eq!(attempt(&function("", "%999999999:gpr = LUI 1\n  bb.999999999:")), (Some(0), String::new()));
    for code in ["%4000000000:gpr = LUI 1", "PseudoBR %bb.4000000000\n  bb.4000000000:"] {
        assert_refused(&function("", code), "too large");
    }
    for header in ["registers: [ { id: 4000000000, class: gpr } ]", "stack: [ { id: 4000000000, size: 8 } ]"] {
        assert_refused(&function(header, ""), "too large");
    }
}

#[test]
fn nesting_has_a_limit() {
    for bracket in ["[", "{ a: ", "[{ a: "] {
        assert_refused(&function(&format!("stack:\n  {}", bracket.repeat(1_000_000)), ""), "nested more than 64 deep");
    }
}

#[test]
fn a_million_brackets_in_an_instruction_or_the_module_need_no_stack() {
    let starts = [
        "%0:gpr = LUI ",
        "%0:gpr = LUI target-flags",
        "DBG_VALUE 0, $noreg, !DIExpression",
        "SD $x0, $x0, 0 :: ",
        "%0:gpr = LUI i64 ",
    ];
    for (start, bracket) in starts.into_iter().flat_map(|start| ["(", "<", "{"].map(|bracket| (start, bracket))) {
        assert_refused(&function("", &format!("{start}{}", bracket.repeat(1_000_000))), "error");
    }
    let open = "[1 x ".repeat(1_000_000);
    let close = "]".repeat(1_000_000);
    let module = format!(
        "--- |\n  define void @f(ptr %p) {{\n    %q = getelementptr {open}i8{close}, ptr %p, i64 1\n    ret void\n  }}\n...\n---\n"
    );
    let code = "%0:gpr = LD $x0, 0 :: (load (s64) from %ir.q)\n    BEQ $x0, $x0, %bb.2\n  bb.1:\n    SD $x0, $x0, 0 :: (store (s64) into %ir.p)\n  bb.2:\n    SD %0, $x0, 0";
    assert_eq!(attempt(&(module + &function("", code))), (Some(0), String::new()));
}

#[test]
fn stack_objects_and_frames_have_a_limit() {
    for object in ["size: 9223372036854775808", "size: 8, offset: -9223372036854775808"] {
        assert_refused(&function(&format!("stack: [ {{ id: 0, {object} }} ]"), "%0:gpr = ADDI %stack.0, 0"), "2^40");
    }
    let objects = "stack: [ { id: 0, size: 1099511627776 }, { id: 1, size: 1099511627776 } ]";
    assert_refused(&function(objects, "SD $x0, %stack.0, 0\n    SD $x0, %stack.1, 0"), "2^40");
}

#[test]
fn an_offset_from_a_stack_object_has_a_limit() {
    let module = "--- |\n  target triple = \"aarch64\"\n  define void @f() \"target-features\"=\"+sve\" { ret void }\n...\n---\n";
    for store in ["STRXui $xzr", "STR_ZXI undef $z0"] {
        let code = format!("{store}, %stack.0, 100000000000000000");
        let text = function("stack: [ { id: 0, size: 16 } ]", &code).replace("PseudoRET", "RET_ReallyLR");
        assert_refused(&format!("{module}{text}"), "beyond the largest frame");
    }
}

#[test]
fn an_access_is_no_larger_than_a_type_can_say() {
    assert_eq!(attempt(&function("", "SD $x0, $x0, 0 :: (store 8191)")), (Some(0), String::new()));
    assert_refused(&function("", "SD $x0, $x0, 0 :: (store 8192)"), "too large");
}

#[test]
fn a_file_past_4_gib_is_refused_unread() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(1 << 32).unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_mirtool")).arg("-passes=none").arg(file.path()).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("4 GiB"));
}
