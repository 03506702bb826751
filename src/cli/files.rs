//! Reading the input, and writing the output so that a failure leaves the old file as it was.

use super::diagnostics::Source;
use crate::text::{LARGEST_FILE, decode};
use anyhow::{Context, Result, anyhow};
use std::fs;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

fn is_standard(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// `size` is what the file claims; a pipe or device claims nothing, and may never end.
fn read_at_most(file: impl Read, size: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let most = LARGEST_FILE as u64;
    if size <= most {
        bytes.try_reserve_exact(size as usize)?;
        file.take(most + 1).read_to_end(&mut bytes)?;
    }
    if size.max(bytes.len() as u64) > most { Err(io::Error::other("it is 4 GiB or larger")) } else { Ok(bytes) }
}

pub fn read(path: &Path) -> Result<Source> {
    let name = if is_standard(path) { "<stdin>".into() } else { path.display().to_string() };
    let bytes = if is_standard(path) {
        read_at_most(io::stdin(), 0)
    } else {
        fs::File::open(path).and_then(|file| read_at_most(&file, file.metadata()?.len()))
    };
    let bytes = bytes.with_context(|| format!("cannot read {name}"))?;
    let text = decode(bytes)
        .map_err(|problem| anyhow!("{name}: {}; {}", problem.message, problem.help.unwrap_or_default()))?;
    Ok(Source { name, text })
}

/// The files that `paths` name, with a folder standing for the `.mir` files below it. Each has a label
/// that does not depend on where it is kept: its name, or its path within the folder.
pub fn expand(paths: &[PathBuf]) -> Result<Vec<(PathBuf, String)>> {
    let mut found = Vec::new();
    for path in paths {
        let known = found.len();
        let base = if path.is_dir() { path } else { path.parent().unwrap_or(Path::new("")) };
        if path.is_dir() {
            search(path, &mut found)?
        } else {
            found.push((path.clone(), String::new()))
        }
        anyhow::ensure!(found.len() > known, "{} holds no .mir file", path.display());
        for (file, label) in &mut found[known..] {
            *label = file
                .strip_prefix(base)
                .unwrap_or(file)
                .iter()
                .map(|part| part.to_string_lossy())
                .collect::<Vec<_>>()
                .join("/");
        }
    }
    if found.iter().map(|(_, label)| label).collect::<rustc_hash::FxHashSet<_>>().len() < found.len() {
        for (file, label) in found.iter_mut() {
            *label = file.display().to_string();
        }
    }
    Ok(found)
}

/// Follows no link to a folder, which could lead in a circle.
fn search(folder: &Path, found: &mut Vec<(PathBuf, String)>) -> Result<()> {
    let entries = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let mut entries: Vec<PathBuf> = entries.with_context(|| format!("cannot read {}", folder.display()))?;
    entries.sort();
    for path in entries {
        if path.is_dir() && !path.is_symlink() {
            search(&path, found)?;
        } else if path.extension().is_some_and(|extension| extension == "mir") {
            found.push((path, String::new()));
        }
    }
    Ok(())
}

fn write_all(sink: impl Write, pieces: &[impl AsRef<str>]) -> io::Result<()> {
    let mut buffered = BufWriter::with_capacity(1 << 18, sink);
    for piece in pieces {
        buffered.write_all(piece.as_ref().as_bytes())?;
    }
    buffered.flush()
}

/// Writes beside the file that `path` leads to, then renames; a device or pipe is written in place.
fn replace(path: &Path, pieces: &[impl AsRef<str>]) -> io::Result<()> {
    let existing = fs::metadata(path).ok();
    if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) || existing.is_none() && path.is_symlink() {
        return write_all(fs::File::create(path)?, pieces);
    }
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let folder = target.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let temporary = tempfile::Builder::new().prefix(".mirtool").make_in(folder, |path| fs::File::create_new(path))?;
    write_all(temporary.as_file(), pieces)?;
    existing.map_or(Ok(()), |metadata| temporary.as_file().set_permissions(metadata.permissions()))?;
    temporary.persist(target).map(drop).map_err(|failure| failure.error)
}

pub fn write(path: &Path, pieces: &[impl AsRef<str>]) -> Result<()> {
    // An open stream may lead to a file that others write too, which must be neither replaced nor cut short.
    let written = match path.to_str().unwrap_or_default() {
        "-" | "/dev/stdout" | "/dev/fd/1" => write_all(io::stdout().lock(), pieces),
        "/dev/stderr" | "/dev/fd/2" => write_all(io::stderr().lock(), pieces),
        _ if path.starts_with("/dev/fd") || path.starts_with("/proc/self/fd") => {
            fs::File::options().append(true).open(path).and_then(|file| write_all(file, pieces))
        }
        _ => replace(path, pieces),
    };
    match written {
        // Whoever closed the pipe has read all that they want.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.with_context(|| {
            format!("cannot write {}", if is_standard(path) { Path::new("<stdout>") } else { path }.display())
        }),
    }
}
