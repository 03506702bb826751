//! Holds the layering that docs/architecture.md describes.

use regex::Regex;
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
    let (root, import) =
        (Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), Regex::new(r"crate::(\w+)(?:::(\w+))?").unwrap());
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
