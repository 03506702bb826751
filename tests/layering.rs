//! Holds the layering that docs/architecture.md describes.

use regex::Regex;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// A module may import those before it.
const LAYERS: [&str; 15] = [
    "scan", "machine", "knobs", "mir", "ir", "analysis", "target", "cost", "text", "check", "isa", "pass", "report",
    "pipeline", "cli",
];

fn sources(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| sources(entry.unwrap().path())).collect(),
        Err(_) => Some(path).filter(|path| path.extension() == Some("rs".as_ref())).into_iter().collect(),
    }
}

#[test]
fn modules_import_only_from_earlier_layers() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let import = Regex::new(r"crate::(\w+)(?:::(\w+))?").unwrap();
    for path in sources(root.clone()) {
        let parts: Vec<&str> = path
            .strip_prefix(&root)
            .unwrap()
            .iter()
            .map(|part| part.to_str().unwrap().trim_end_matches(".rs"))
            .collect();
        let Some(own) = LAYERS.iter().position(|&layer| layer == parts[0]) else { continue };
        for found in import.captures_iter(&fs::read_to_string(&path).unwrap()) {
            let is_other_pass = found.get(2).is_some_and(|name| {
                &found[1] == "pass" && name.as_str() != parts[1] && root.join("pass").join(name.as_str()).is_dir()
            });
            let is_off_limits = parts[0] == "pass" && (is_other_pass || ["text", "check", "isa"].contains(&&found[1]));
            assert!(LAYERS[..=own].contains(&&found[1]) && !is_off_limits, "{} imports {}", path.display(), &found[0]);
        }
    }
}

/// Files that are one design in several parts. The allocator's state keeps weights, hints and saves current, which
/// are computed from that state.
const KNOTS: [&str; 1] = ["pass/greedy/state.rs"];

/// For each file beside `module`, those of the others that it imports, directly or through the module's re-exports.
fn imports_among_neighbours(module: &Path) -> BTreeMap<PathBuf, BTreeSet<PathBuf>> {
    let [export, import, word] =
        [r"use (\w+)::(\{[^}]*\}|\w+);", r"super::(\{[^}]*\}|\w+)", r"\w+"].map(|text| Regex::new(text).unwrap());
    let file = |name: &str| module.with_file_name(format!("{name}.rs"));
    let text = fs::read_to_string(module).unwrap();
    let mut homes = BTreeMap::new();
    for found in export.captures_iter(&text) {
        homes.extend(word.find_iter(&found[2]).map(|name| (name.as_str().to_owned(), file(&found[1]))));
    }
    let imported = |path: &PathBuf| {
        let text = fs::read_to_string(path).unwrap();
        let names = import.find_iter(&text).flat_map(|found| word.find_iter(found.as_str())).map(|name| name.as_str());
        names.map(|name| homes.get(name).cloned().unwrap_or_else(|| file(name))).filter(|other| other != path).collect()
    };
    let neighbours = sources(module.parent().unwrap().into())
        .into_iter()
        .filter(|path| path.parent() == module.parent() && path != module);
    neighbours.map(|path| (path.clone(), imported(&path))).collect()
}

#[test]
fn the_files_of_a_folder_import_one_another_without_cycles() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for module in sources(root.clone()).iter().filter(|path| path.ends_with("mod.rs")) {
        let mut left = imports_among_neighbours(module);
        for knot in KNOTS.iter() {
            left.remove(&root.join(knot));
        }
        while let Some(leaf) = left
            .iter()
            .find(|(_, imports)| !imports.iter().any(|other| left.contains_key(other)))
            .map(|(path, _)| path.clone())
        {
            left.remove(&leaf);
        }
        assert!(left.is_empty(), "these are in a cycle, or import one: {:#?}", left.keys());
    }
}
