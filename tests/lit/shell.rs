//! The part of lit's shell that RUN lines use: pipes, `not`, `2>&1`, `%s`, `%S` and `%t`.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

/// Is given the check prefix and the text that reaches `FileCheck`.
pub type Checker<'a> = &'a mut dyn FnMut(&str, &str) -> Result<(), String>;

fn mirtool(words: &[String], input: String) -> Result<String, String> {
    let must_fail = words[0] == "not";
    let merges = words.iter().any(|word| word == "2>&1");
    let mut arguments = words.iter().skip(usize::from(must_fail)).filter(|word| *word != "2>&1");
    if arguments.next().is_none_or(|program| program != "mirtool") {
        return Err(format!("unknown command {words:?}"));
    }
    let mut child = Command::new(env!("CARGO_BIN_EXE_mirtool"))
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let done = child.wait_with_output().unwrap();
    let [output, errors] = [done.stdout, done.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    // An internal fault is never the failure that a test asks for.
    let is_expected = if must_fail { matches!(done.status.code(), Some(1 | 2)) } else { done.status.success() };
    if is_expected {
        Ok(if merges { errors + &output } else { output })
    } else {
        Err(format!("{}: {}\n{errors}{output}", words.join(" "), done.status))
    }
}

pub fn run(command: &str, test: &Path, scratch: &Path, check: Checker) -> Result<(), String> {
    let words = shlex::split(command).ok_or("unbalanced quotes")?;
    let substitute = |word: &String| {
        let paths = [("%s", test.to_owned()), ("%S", test.parent().unwrap().to_owned()), ("%t", scratch.join("t"))];
        paths.iter().fold(word.clone(), |word, (name, path)| word.replace(name, path.to_str().unwrap()))
    };
    let words: Vec<String> = words.iter().map(substitute).collect();
    let mut text = String::new();
    for stage in words.split(|word| word == "|") {
        if stage[0] == "FileCheck" {
            let prefix =
                stage.iter().filter(|word| word.starts_with("--check-prefix")).find_map(|word| word.split_once('='));
            let prefix = prefix.map_or("CHECK", |(_, list)| list);
            check(prefix, &text).map_err(|complaint| format!("{command}\n{complaint}\n--- output ---\n{text}"))?;
        } else {
            text = mirtool(stage, text)?;
        }
    }
    Ok(())
}
