//! The RUN lines of a lit test, cut into their commands.

use anyhow::{Result, anyhow};
use std::path::Path;

pub struct RunLine {
    /// The commands of its pipe up to FileCheck, each as its words.
    pub commands: Vec<Vec<String>>,
    /// Where the last of them writes with `>`.
    pub redirection: Option<String>,
    /// FileCheck's, if it runs.
    pub prefixes: Vec<String>,
    /// The file that FileCheck reads in place of its standard input.
    pub checked_file: Option<String>,
}

impl RunLine {
    /// Whether mirtool is all that runs before FileCheck, and only its output goes on.
    pub fn is_mirtools(&self) -> bool {
        let is_mirtool = |words: &Vec<String>| words.first().is_some_and(|word| word.ends_with("mirtool"));
        self.commands.iter().all(|words| is_mirtool(words) && !words.iter().any(|word| word.starts_with("2>")))
    }
}

/// With `%s`, `%S`, `%p` and `%t` filled in for the test at `path`.
pub fn run_lines(test: &str, path: &Path, temporary: &Path) -> Result<Vec<RunLine>> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let substitutions = [("%s", path), ("%S", folder), ("%p", folder), ("%t", temporary)];
    let substitute = |word: String| {
        substitutions.iter().fold(word, |word, (name, path)| word.replace(name, &path.to_string_lossy()))
    };
    let mut lines = Vec::new();
    let mut pending = String::new();
    for (_, part) in test.lines().filter_map(|line| line.split_once("RUN:")) {
        pending += part.trim_end().trim_end_matches('\\');
        if !part.trim_end().ends_with('\\') {
            let line = std::mem::take(&mut pending);
            let words = shlex::split(&line.replace('|', " | "))
                .ok_or_else(|| anyhow!("a quote is not closed in RUN:{line}"))?;
            let words: Vec<String> = words
                .into_iter()
                .map(|word| substitute(if word == "|" { word } else { word.replace(" | ", "|") }))
                .collect();
            lines.extend(words.split(|word| word == "&&" || word == ";").map(read));
        }
    }
    Ok(lines)
}

fn read(words: &[String]) -> RunLine {
    let mut line = RunLine { commands: Vec::new(), redirection: None, prefixes: Vec::new(), checked_file: None };
    for command in words.split(|word| word == "|") {
        if command.first().is_some_and(|program| program.contains("FileCheck")) {
            let lists = [values(command, "check-prefix"), values(command, "check-prefixes")].concat();
            line.prefixes = lists.iter().flat_map(|list| list.split(',')).map(String::from).collect();
            if line.prefixes.is_empty() {
                line.prefixes.push("CHECK".into());
            }
            line.checked_file = values(command, "input-file").pop().or_else(|| after(command, "<"));
        } else {
            line.redirection = after(command, ">");
            let end = command.iter().position(|word| word == ">").unwrap_or(command.len());
            // mirtool reads a named file as it does its standard input.
            line.commands.push(command[..end].iter().filter(|word| *word != "<").cloned().collect());
        }
    }
    line
}

fn after(words: &[String], mark: &str) -> Option<String> {
    words.iter().skip_while(|word| *word != mark).nth(1).cloned()
}

/// The values of an option, with one dash or two, after `=` or as the next word.
fn values(words: &[String], option: &str) -> Vec<String> {
    let mut found = Vec::new();
    for (position, word) in words.iter().enumerate().filter(|(_, word)| word.starts_with('-')) {
        match word.trim_start_matches('-').strip_prefix(option) {
            Some("") => found.extend(words.get(position + 1).cloned()),
            Some(rest) => found.extend(rest.strip_prefix('=').map(String::from)),
            None => {}
        }
    }
    found
}
