//! Holds the layering that docs/architecture.md describes.

use regex::Regex;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// A module may import those before it.
const LAYERS: [&str; 25] = [
    "scan",
    "machine",
    "knobs",
    "mir",
    "ir",
    "semantics",
    "analysis",
    "target",
    "cost",
    "context",
    "regalloc",
    "bound",
    "pass",
    "text",
    "check",
    "isa",
    "toolchain",
    "report",
    "pipeline",
    "reduce",
    "golden",
    "inspect",
    "cli",
    "analysis_tests",
    "editor_tests",
];

/// Nor do these import those, although they come first.
const FORBIDDEN: [(&str, &[&str]); 2] =
    [("check", &["cost", "context", "regalloc", "pass"]), ("isa", &["regalloc", "pass"])];

static IGNORED: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"//.*|pub\((in [a-z_:]+|crate|super)\)").unwrap());
static CHILD: LazyLock<Regex> = LazyLock::new(|| Regex::new("mod ([a-z_0-9]+);").unwrap());
static TOKEN: LazyLock<Regex> = LazyLock::new(|| Regex::new("[A-Za-z_0-9]+|::|[!-~]").unwrap());
static IMPORTS: LazyLock<BTreeMap<ItemPath, Vec<ItemPath>>> = LazyLock::new(all_imports);

/// From the crate's root.
type ItemPath = Vec<String>;

fn sources(path: PathBuf) -> Vec<PathBuf> {
    match fs::read_dir(&path) {
        Ok(entries) => entries.flat_map(|entry| sources(entry.unwrap().path())).collect(),
        Err(_) if path.extension() == Some("rs".as_ref()) => vec![path],
        Err(_) => Vec::new(),
    }
}

/// The paths that a tree such as `a::{b, c::{d, e}}` stands for. It is read up to the first token that is no part of it.
fn expand<'a>(tokens: &mut std::iter::Peekable<impl Iterator<Item = &'a str>>, mut prefix: ItemPath) -> Vec<ItemPath> {
    loop {
        if tokens.next_if_eq(&"{").is_some() {
            let mut paths = Vec::new();
            while tokens.next_if_eq(&"}").is_none() {
                paths.extend(expand(tokens, prefix.clone()));
                while tokens.next_if(|&token| token != "," && token != "}").is_some() {}
                tokens.next_if_eq(&",");
            }
            return paths;
        }
        match tokens.next().unwrap() {
            "crate" => prefix.clear(),
            "super" => _ = prefix.pop(),
            "self" => {}
            name => prefix.push(name.to_owned()),
        }
        if tokens.next_if_eq(&"::").is_none() {
            return vec![prefix];
        }
    }
}

/// What `text`, the source of `module`, names through `crate`, `super` or a module of its own, its unit tests aside.
fn imports(module: &ItemPath, text: &str) -> Vec<ItemPath> {
    let text = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let text = IGNORED.replace_all(text, "");
    let mut starts: Vec<&str> = CHILD.captures_iter(&text).map(|found| found.get(1).unwrap().as_str()).collect();
    starts.extend(["crate", "super"]);
    let mut tokens = TOKEN.find_iter(&text).map(|found| found.as_str()).peekable();
    let mut paths = Vec::new();
    let mut previous = "";
    while let Some(&next) = tokens.peek() {
        if starts.contains(&next) && !["::", "mod", "."].contains(&previous) {
            paths.extend(expand(&mut tokens, module.clone()));
        } else {
            previous = tokens.next().unwrap();
        }
    }
    paths
}

fn all_imports() -> BTreeMap<ItemPath, Vec<ItemPath>> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let mut modules = BTreeMap::new();
    for path in sources(root.clone()) {
        let relative = path.strip_prefix(&root).unwrap().with_extension("");
        let parts = relative.iter().map(|part| part.to_str().unwrap().to_owned());
        let module: ItemPath = parts.filter(|part| part != "mod").collect();
        if module != ["lib"] && module != ["main"] {
            modules.insert(module.clone(), imports(&module, &fs::read_to_string(&path).unwrap()));
        }
    }
    modules
}

/// The module that defines `item`, through any re-exports.
fn home<'a>(modules: &'a BTreeMap<ItemPath, Vec<ItemPath>>, item: &ItemPath) -> Option<&'a ItemPath> {
    let (module, imported) = (1..=item.len()).rev().find_map(|length| modules.get_key_value(&item[..length]))?;
    let is_source = |path: &&ItemPath| {
        path.starts_with(module) && path.len() > module.len() + 1 && path.last() == item.get(module.len())
    };
    match imported.iter().find(is_source) {
        Some(source) if source != item => home(modules, source),
        _ => Some(module),
    }
}

/// The nodes that lie on a cycle, or between two.
fn cyclic<T: Ord + Clone>(mut edges: BTreeSet<(T, T)>) -> BTreeSet<(T, T)> {
    loop {
        let known = edges.clone();
        edges.retain(|(from, to)| known.iter().any(|edge| edge.0 == *to) && known.iter().any(|edge| edge.1 == *from));
        if edges.len() == known.len() {
            return edges;
        }
    }
}

#[test]
fn grouped_and_relative_imports_and_cycles_are_seen() {
    let module = vec!["a".to_owned(), "b".to_owned()];
    let found = imports(&module, "use crate::{c::{self, D as E}, f};\nfn g() { super::h::i() } // crate::j");
    assert_eq!(found.iter().map(|path| path.join("::")).collect::<Vec<_>>(), ["c", "c::D", "f", "a::h::i"]);
    assert_eq!(cyclic([(0, 1), (1, 2), (2, 1), (2, 3)].into()), [(1, 2), (2, 1)].into());
}

#[test]
fn modules_import_only_from_earlier_layers() {
    let layer = |name: &str| LAYERS.iter().position(|&layer| layer == name);
    for (module, imported) in IMPORTS.iter() {
        let own = layer(&module[0]).unwrap_or_else(|| panic!("{} is in no layer", module[0]));
        for item in imported {
            let is_earlier = layer(&item[0]).is_some_and(|other| other <= own) || module[0] == "editor_tests";
            let is_forbidden = FORBIDDEN.iter().any(|(from, to)| module[0] == *from && to.contains(&&*item[0]));
            assert!(is_earlier && !is_forbidden, "{} imports {}", module.join("::"), item.join("::"));
        }
    }
}

/// A fault in what the passes are told, or in an analysis of theirs, must not be a fault of the checker's too.
#[test]
fn the_checker_shares_only_the_parser_and_the_facts_with_the_passes() {
    let mut checked = 0;
    for (module, imported) in IMPORTS.iter() {
        let is_prover = module.starts_with(&["check".into(), "prove".into()]);
        if !is_prover && !module.iter().any(|part| part == "semantics" || part == "restate") {
            continue;
        }
        for item in imported {
            let is_shared = ["machine", "mir", "ir", "semantics"].contains(&&*item[0]);
            let is_own = if is_prover { item.starts_with(&module[..2]) } else { item[0] == "isa" };
            let lowers_frames =
                item.iter().any(|part| part == "frame" || part == "frames") && !item.contains(&"restate".into());
            assert!((is_shared || is_own) && !lowers_frames, "{} imports {}", module.join("::"), item.join("::"));
            checked += 1;
        }
    }
    assert!(checked > 300, "only {checked} imports were seen");
}

#[test]
fn no_pass_imports_another() {
    let modules = &*IMPORTS;
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/pass");
    for (module, imported) in modules.iter().filter(|(module, _)| module[0] == "pass" && module.len() > 1) {
        for item in imported.iter().filter(|item| item[0] == "pass" && item[1] != module[1]) {
            assert!(!folder.join(&item[1]).is_dir(), "{} imports {}", module.join("::"), item.join("::"));
        }
    }
}

/// A subfolder counts as one file. A folder's `mod.rs` is the common ground of its files, and counts as none.
#[test]
fn the_files_of_a_folder_import_one_another_without_cycles() {
    let modules = &*IMPORTS;
    let mut edges = BTreeSet::new();
    for (module, imported) in modules {
        for other in imported.iter().filter_map(|item| home(modules, item)) {
            let shared = module.iter().zip(other).take_while(|(a, b)| a == b).count();
            if shared < module.len() && shared < other.len() {
                edges.insert((module[..=shared].join("::"), other[..=shared].join("::")));
            }
        }
    }
    let cycles = cyclic(edges);
    assert!(cycles.is_empty(), "these imports form cycles: {cycles:#?}");
}
