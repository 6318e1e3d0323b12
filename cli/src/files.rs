//! Reading and writing files, with errors that name them.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tersec::MAX_REQUEST_BYTES;

/// One byte past the limit is enough to tell that an input is over it.
const MOST_READ: u64 = MAX_REQUEST_BYTES as u64 + 1;

/// The file at `path`, or standard input for none or `-`.
pub fn open(path: Option<&Path>) -> Result<Box<dyn BufRead>> {
    let reader: Box<dyn Read> = match path.filter(|path| *path != Path::new("-")) {
        Some(path) => Box::new(File::open(path).with_context(|| format!("cannot read {}", path.display()))?),
        None => Box::new(io::stdin()),
    };
    Ok(Box::new(BufReader::with_capacity(1 << 18, reader)))
}

pub fn read(path: Option<&Path>) -> Result<String> {
    let (mut bytes, name) = (Vec::new(), path.unwrap_or(Path::new("standard input")).display());
    open(path)?.take(MOST_READ).read_to_end(&mut bytes).with_context(|| format!("cannot read {name}"))?;
    text(&bytes).map(str::to_owned).with_context(|| name.to_string())
}

/// Reads the next line into `line`, and says whether there was one. Of a line over the limit, the rest is skipped.
pub fn read_line(input: &mut dyn BufRead, line: &mut Vec<u8>) -> Result<bool> {
    line.clear();
    if input.take(MOST_READ).read_until(b'\n', line)? as u64 == MOST_READ && !line.ends_with(b"\n") {
        input.skip_until(b'\n')?;
    }
    Ok(!line.is_empty())
}

pub fn text(bytes: &[u8]) -> Result<&str> {
    ensure!(bytes.len() <= MAX_REQUEST_BYTES, "over the limit of {} MiB", MAX_REQUEST_BYTES >> 20);
    Ok(std::str::from_utf8(bytes)
        .context("not UTF-8 text; save it with that encoding")?
        .trim_start_matches('\u{feff}'))
}

/// Writes a file whole or not at all.
pub fn write(path: &Path, contents: &str) -> Result<()> {
    let attempt = || -> io::Result<()> {
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(contents.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(path).map(drop).map_err(|failure| failure.error)
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

/// Adds records to a file, one a line, if a file was named.
pub fn append(path: Option<&Path>, records: &[tersec::Record]) -> Result<()> {
    let Some(path) = path else { return Ok(()) };
    let lines =
        records.iter().map(|record| Ok(serde_json::to_string(record)? + "\n")).collect::<Result<String>>()?;
    let written = File::options()
        .create(true)
        .append(true)
        .open(path)
        .and_then(|mut file| file.write_all(lines.as_bytes()));
    written.with_context(|| format!("cannot write {}", path.display()))
}

/// The files named, and the JSON and JSON Lines files under the folders named, in order.
pub fn conversations(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in
        paths.iter().flat_map(|path| walkdir::WalkDir::new(path).follow_links(true).sort_by_file_name())
    {
        let entry = entry?;
        let is_json =
            entry.path().extension().is_some_and(|extension| extension == "json" || extension == "jsonl");
        let is_hidden = entry.file_name().to_string_lossy().starts_with('.');
        if !entry.file_type().is_dir() && (entry.depth() == 0 || is_json && !is_hidden) {
            found.push(entry.into_path());
        }
    }
    ensure!(!found.is_empty(), "no .json or .jsonl files there");
    Ok(found)
}
