//! What release 76775b8 has offered must keep working. `out.mir` is what its five passes made of the sample, and
//! `baseline.json` its `stats` of that. `commands.txt` has commands with their exit status, and `fields.txt` the fields of
//! its JSON reports.

use serde_json::Value;
use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::{Command, Output};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn mirtool(folder: &Path, command: &str) -> Output {
    Command::new(env!("CARGO_BIN_EXE_mirtool")).args(command.split(' ')).current_dir(folder).output().unwrap()
}

#[test]
fn its_commands_end_as_they_did() {
    let folder = tempfile::tempdir().unwrap();
    fs::copy(format!("{ROOT}/testdata/sample.mir"), folder.path().join("in.mir")).unwrap();
    fs::write(folder.path().join("out.mir"), include_str!("out.mir")).unwrap();
    fs::write(folder.path().join("baseline.json"), include_str!("baseline.json")).unwrap();
    for line in include_str!("commands.txt").lines() {
        let (status, command) = line.split_once(' ').unwrap();
        let output = mirtool(folder.path(), command);
        assert_eq!(output.status.code(), status.parse().ok(), "{command}\n{}", String::from_utf8_lossy(&output.stderr));
    }
}

#[test]
fn its_output_is_read_whole() {
    let printed = mirtool(Path::new(ROOT), "-passes=none tests/release/out.mir").stdout;
    // Reading numbers the blocks afresh.
    let numbers = regex::Regex::new(r"bb\.\d+").unwrap();
    assert!(
        numbers.replace_all(&String::from_utf8(printed).unwrap(), "")
            == numbers.replace_all(include_str!("out.mir"), "")
    );
}

fn add_fields(root: &Value, node: &Value, path: &str, fields: &mut BTreeSet<String>) {
    if let Some(reference) = node["$ref"].as_str() {
        add_fields(root, root.pointer(&reference[1..]).unwrap(), path, fields);
    }
    for (name, field) in node["properties"].as_object().into_iter().flatten() {
        fields.insert(format!("{path}.{name}"));
        add_fields(root, field, &format!("{path}.{name}"), fields);
    }
    let choices = ["anyOf", "oneOf", "allOf"].into_iter().filter_map(|key| node[key].as_array()).flatten();
    for inner in choices.chain(node.get("items")) {
        add_fields(root, inner, path, fields);
    }
}

#[test]
fn its_json_fields_are_all_still_there() {
    let mut fields = BTreeSet::new();
    for report in ["stats", "explain", "view", "sweep", "compare"] {
        let schema =
            serde_json::from_slice(&mirtool(Path::new(ROOT), &format!("generate schema {report}")).stdout).unwrap();
        add_fields(&schema, &schema, report, &mut fields);
    }
    let lost: Vec<&str> = include_str!("fields.txt").lines().filter(|&field| !fields.contains(field)).collect();
    assert!(lost.is_empty(), "{lost:?}");
}
