//! Reading and writing files, with errors that name them.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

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
    let name = path.unwrap_or(Path::new("standard input")).display();
    let mut bytes = Vec::new();
    open(path)?.take(MOST_READ).read_to_end(&mut bytes).with_context(|| format!("cannot read {name}"))?;
    text(&bytes).map(str::to_owned).with_context(|| name.to_string())
}

/// The text of a file, or `None` if there is no such file.
pub fn read_if_present(path: &Path) -> Result<Option<String>> {
    if path.exists() { read(Some(path)).map(Some) } else { Ok(None) }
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

/// Writes a file whole or not at all, with the mode that the user's files usually get.
pub fn write(path: &Path, contents: &str) -> Result<()> {
    write_with_mode(path, contents, 0o666)
}

/// The same for a file that only the user may read.
pub fn write_private(path: &Path, contents: &str) -> Result<()> {
    write_with_mode(path, contents, 0o600)
}

fn write_with_mode(
    path: &Path,
    contents: &str,
    #[cfg_attr(not(unix), allow(unused))] mode: u32,
) -> Result<()> {
    let attempt = || -> io::Result<()> {
        // A link is written through, and not replaced.
        let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(mode));
        let mut file = builder.tempfile_in(folder)?;
        if let Ok(old) = path.metadata() {
            file.as_file().set_permissions(old.permissions())?;
        }
        file.write_all(contents.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}
