//! The manual: its commands work, its links lead somewhere, and its generated pages are current.
//! `UPDATE_CHECKS=1` rewrites those pages.

use regex::Regex;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");
const MIRTOOL: &str = env!("CARGO_BIN_EXE_mirtool");

fn pages() -> Vec<PathBuf> {
    let docs = fs::read_dir(Path::new(ROOT).join("docs")).unwrap().map(|entry| entry.unwrap().path());
    docs.filter(|path| path.extension() == Some("md".as_ref())).chain([Path::new(ROOT).join("README.md")]).collect()
}

#[test]
fn the_generated_pages_are_current() {
    let schemas = ["stats", "bound", "explain", "view", "sweep", "compare"]
        .map(|name| (format!("schemas/{name}.json"), vec!["schema", name]));
    for (page, words) in
        [("knobs.md".into(), vec!["knobs"]), ("targets.md".into(), vec!["targets"])].into_iter().chain(schemas)
    {
        let path = Path::new(ROOT).join("docs").join(&page);
        let output = Command::new(MIRTOOL).arg("generate").args(words).output().unwrap();
        assert!(output.status.success());
        if std::env::var_os("UPDATE_CHECKS").is_some() {
            fs::write(&path, &output.stdout).unwrap();
        }
        assert!(
            fs::read(&path).unwrap() == output.stdout,
            "docs/{page} is stale: run `UPDATE_CHECKS=1 cargo test --test manual`"
        );
    }
}

#[test]
fn links_lead_to_files_and_headings() {
    let link = Regex::new(r"\]\(([^):#]*)(?:#([^)]*))?\)").unwrap();
    let anchor = |heading: &str| {
        heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-").replace(['`', ',', '.', ':', '\''], "")
    };
    for page in pages() {
        for found in link.captures_iter(&fs::read_to_string(&page).unwrap()) {
            let target = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let has_heading = |wanted: &str| {
                fs::read_to_string(&target).unwrap().lines().any(|line| line.starts_with('#') && anchor(line) == wanted)
            };
            assert!(
                target.exists() && found.get(2).is_none_or(|wanted| has_heading(wanted.as_str())),
                "{}: {}",
                page.display(),
                &found[0]
            );
        }
    }
}

/// The commands of each `sh` block that needs nothing but mirtool. Other calls of cargo are left out.
#[cfg(unix)]
fn commands(page: &str) -> Vec<String> {
    let is_ours = |line: &str| ["mirtool ", "scripts/check-regression "].iter().any(|start| line.starts_with(start));
    let lines_of = |block: &str| {
        let text = block.split("```").next().unwrap().replace("\\\n", "").replace("cargo run --release --", "mirtool");
        let lines: Vec<String> = text.lines().filter(|line| !line.starts_with("cargo ")).map(str::to_owned).collect();
        if lines.iter().all(|line| is_ours(line) && !line.contains(".c ")) { lines } else { Vec::new() }
    };
    page.split("```sh\n").skip(1).flat_map(lines_of).collect()
}

/// A page's commands run in order, in one folder in which `in.mir` is the sample. One that is meant to fail says
/// `exits 1` in its comment.
#[cfg(unix)]
#[test]
fn the_commands_that_need_no_llvm_work() {
    let path = format!("{}:{}", Path::new(MIRTOOL).parent().unwrap().display(), std::env::var("PATH").unwrap());
    let mut count = 0;
    for page in pages() {
        let folder = tempfile::tempdir().unwrap();
        for (name, target) in [("testdata", "testdata"), ("scripts", "scripts"), ("in.mir", "testdata/sample.mir")] {
            std::os::unix::fs::symlink(Path::new(ROOT).join(target), folder.path().join(name)).unwrap();
        }
        for line in commands(&fs::read_to_string(&page).unwrap()) {
            let mut shell = Command::new("sh");
            shell
                .args(["-c", &line])
                .current_dir(&folder)
                .env("PATH", &path)
                .env_remove("MIRTOOL")
                .env_remove("GITHUB_STEP_SUMMARY");
            let output = shell.output().unwrap();
            let expected = i32::from(line.contains("exits 1"));
            assert_eq!(
                output.status.code(),
                Some(expected),
                "{}: {line}\n{}",
                page.display(),
                String::from_utf8_lossy(&output.stderr)
            );
            count += 1;
        }
    }
    assert!(count > 20);
}

/// An attribute, flag or feature that the code reads and no table lists would act without the manual saying so.
#[test]
fn the_tables_of_dependencies_list_all_that_the_code_reads() {
    let page = fs::read_to_string(Path::new(ROOT).join("docs/targets.md")).unwrap();
    let query = r#"(?:(?:attributes|features)\s*\.(?:has|get)|module_flag|own_or_inherited)\("([^"]+)"\)"#;
    let query = Regex::new(query).unwrap();
    let mut pending = vec![Path::new(ROOT).join("src")];
    let mut checked = 0;
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension() == Some("rs".as_ref()) {
            for found in query.captures_iter(&fs::read_to_string(&path).unwrap()) {
                assert!(page.contains(&format!("`{}`", &found[1])), "{} reads '{}'", path.display(), &found[1]);
                checked += 1;
            }
        }
    }
    assert!(checked > 50, "the pattern finds only {checked} queries");
}
