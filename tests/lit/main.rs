//! Runs the lit-style tests in `testdata/` with no LLVM or Python. `UPDATE_CHECKS=1` first rewrites the
//! generated CHECK lines of the files that have them.

mod file_check;
mod shell;

use libtest_mimic::{Arguments, Failed, Trial};
use std::fs;
use std::path::{Path, PathBuf};

/// All from this line to the end of a file is generated.
const GENERATED: &str = "# The checks below are generated.\n";

fn mir_files(folder: &Path) -> Vec<PathBuf> {
    let mut entries: Vec<PathBuf> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    entries.sort();
    entries
        .into_iter()
        .flat_map(|path| if path.is_dir() { mir_files(&path) } else { vec![path] })
        .filter(|path| path.extension() == Some("mir".as_ref()))
        .collect()
}

/// The lines that say most about a function: its name, its stack objects and its body.
fn expectations(prefix: &str, output: &str) -> String {
    let mut checks = String::new();
    let mut in_body = false;
    for line in output.lines() {
        in_body = line.starts_with("body:") || in_body && line != "...";
        let text = line.split_whitespace().collect::<Vec<_>>().join(" ");
        if line.starts_with("name:") {
            checks += &format!("# {prefix}-LABEL: {text}\n");
        } else if line.starts_with("body:") || line.trim().starts_with("stackSize:") && text != "stackSize: 0" {
            checks += &format!("# {prefix}: {text}\n");
        } else if in_body && text.is_empty() {
            checks += &format!("# {prefix}-NEXT: {{{{ $}}}}\n");
        } else if in_body {
            checks += &format!("# {prefix}-NEXT: {}\n", line.trim_end());
        }
    }
    checks
}

fn run_file(path: &Path) -> Result<(), Failed> {
    let text = fs::read_to_string(path)?;
    let commands: Vec<&str> =
        text.lines().filter_map(|line| line.split_once("RUN:")).map(|(_, command)| command).collect();
    if commands.is_empty() {
        return Err("the file has no RUN line".into());
    }
    let scratch = tempfile::tempdir()?;
    if let Some((own, _)) = text.split_once(GENERATED).filter(|_| std::env::var_os("UPDATE_CHECKS").is_some()) {
        let mut updated = own.to_owned() + GENERATED;
        let mut outputs = Vec::new();
        for command in &commands {
            shell::run(command, path, scratch.path(), &mut |prefix, output| {
                if !own.contains(&format!("# {prefix}")) && !updated.contains(&format!("# {prefix}-LABEL")) {
                    updated += &expectations(prefix, output);
                    outputs.push(expectations("", output));
                }
                Ok(())
            })?;
        }
        if (1..outputs.len()).any(|later| outputs[..later].contains(&outputs[later])) {
            return Err("two prefixes would expect the same, so the file no longer shows that an option acts".into());
        }
        fs::write(path, updated)?;
    }
    let text = fs::read_to_string(path)?;
    commands.iter().try_for_each(|command| {
        shell::run(command, path, scratch.path(), &mut |prefix, output| file_check::check(&text, prefix, output))
    })?;
    Ok(())
}

fn main() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata");
    let trial =
        |path: PathBuf| Trial::test(path.strip_prefix(&root).unwrap().display().to_string(), move || run_file(&path));
    libtest_mimic::run(&Arguments::from_args(), mir_files(&root).into_iter().map(trial).collect()).exit();
}
