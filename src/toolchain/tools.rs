//! Finds clang and llc of LLVM 22, and runs them.

use anyhow::{Context, Result, anyhow};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Output, Stdio};
use std::sync::OnceLock;

const VERSION: &str = "22";
/// Where Debian, Homebrew and Fedora put a version that is not the default.
const FOLDERS: [&str; 4] =
    ["/usr/lib/llvm-22/bin", "/opt/homebrew/opt/llvm@22/bin", "/usr/local/opt/llvm@22/bin", "/usr/lib64/llvm22/bin"];

/// Each tool is looked for when it is first needed.
#[derive(Default)]
pub struct Toolchain {
    chosen_llc: Option<PathBuf>,
    chosen_clang: Option<PathBuf>,
    llc: OnceLock<Option<PathBuf>>,
    clang: OnceLock<Option<PathBuf>>,
}

impl Toolchain {
    /// A tool that the user names is taken whatever its version: it may be a wrapper, or their own build.
    pub fn new(llc: Option<PathBuf>, clang: Option<PathBuf>) -> Self {
        Toolchain { chosen_llc: llc, chosen_clang: clang, ..Toolchain::default() }
    }

    pub fn llc(&self) -> Result<Command> {
        command("llc", "llvm-22", &self.chosen_llc, &self.llc)
    }

    pub fn clang(&self) -> Result<Command> {
        command("clang", "clang-22", &self.chosen_clang, &self.clang)
    }
}

fn command(name: &str, package: &str, chosen: &Option<PathBuf>, found: &OnceLock<Option<PathBuf>>) -> Result<Command> {
    let folder = std::env::var_os("LLVM_BIN").filter(|folder| !folder.is_empty());
    if let Some(path) = chosen.clone().or(folder.map(|folder| Path::new(&folder).join(name))) {
        let path =
            which::which(&path).map_err(|_| anyhow!("cannot run {name}: there is no program {}", path.display()))?;
        return Ok(Command::new(path));
    }
    match found.get_or_init(|| search(name)) {
        Some(path) => Ok(Command::new(path)),
        None => Err(anyhow!(
            "this command needs {name} {VERSION}: install it (`apt install {package}`, `brew install llvm@{VERSION}`), \
             or name its folder with LLVM_BIN"
        )),
    }
}

fn search(name: &str) -> Option<PathBuf> {
    let mut versioned = vec![PathBuf::from(format!("{name}-{VERSION}"))];
    versioned.extend(FOLDERS.map(|folder| Path::new(folder).join(name)));
    if let Some(path) = versioned.iter().find_map(|path| which::which(path).ok()) {
        return Some(path);
    }
    let path = which::which(name).ok()?;
    let said = Command::new(&path).arg("--version").output().ok()?;
    String::from_utf8_lossy(&said.stdout).contains(&format!("version {VERSION}.")).then_some(path)
}

/// A tool has run, and failed.
#[derive(Debug, thiserror::Error)]
#[error("{tool} {}", self.cause())]
pub struct ToolFailure {
    pub tool: String,
    pub status: ExitStatus,
    pub stderr: String,
}

impl ToolFailure {
    /// A failed assertion or a fatal error counts; a complaint about the input does not.
    pub fn is_crash(&self) -> bool {
        self.status.code().is_none_or(|code| code > 128) || self.stderr.contains("LLVM ERROR")
    }

    /// What went wrong, in one line.
    pub fn cause(&self) -> String {
        let verb = if self.is_crash() { "crashes" } else { "fails" };
        for mark in ["*** Bad machine code: ", "Assertion ", "LLVM ERROR: ", "error: "] {
            if let Some((_, rest)) = self.stderr.split_once(mark) {
                return format!("{verb}: {}", rest.lines().next().unwrap_or_default().trim_end_matches(" ***"));
            }
        }
        match self.stderr.lines().next() {
            Some(line) if !self.is_crash() => format!("{verb}: {line}"),
            _ => format!("{verb} ({})", self.status),
        }
    }
}

/// Runs a tool to its end. If it fails, the error is a [`ToolFailure`].
pub fn capture(command: &mut Command) -> Result<Output> {
    let tool = Path::new(command.get_program()).file_name().unwrap_or_default().to_string_lossy().into_owned();
    // Symbolising a crash's backtrace takes longer than most compilations.
    command.env("LLVM_DISABLE_SYMBOLIZATION", "1").stdout(Stdio::piped()).stderr(Stdio::piped());
    let output = command.output().with_context(|| format!("cannot run {tool}"))?;
    if output.status.success() {
        return Ok(output);
    }
    Err(ToolFailure { tool, status: output.status, stderr: String::from_utf8_lossy(&output.stderr).into() }.into())
}
