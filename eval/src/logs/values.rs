//! The JSON values of a log: one on each line, or spread over lines.

use std::io::{BufRead, Read};

use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use tersec_backends::MAX_BYTES;
use tersec_ir::{Error, ErrorKind, Result};

/// Each broken value may be read to the end of the log, so after this many the rest is given up.
const MOST_BROKEN: usize = 16;
/// One byte past the limit is enough to tell that a value is over it.
const MOST_READ: u64 = MAX_BYTES as u64 + 1;

#[derive(PartialEq)]
pub(super) enum Ending {
    Whole,
    /// In half a line.
    Cut,
}

/// Shows `visit` each value, with its line unless it is the only one.
pub(super) fn each(
    mut input: impl BufRead,
    mut visit: impl FnMut(Option<usize>, Result<&str>),
) -> Result<Ending> {
    let unreadable = |cause| Error::new(ErrorKind::Input, format!("cannot be read to its end: {cause}"));
    let mut bytes = Vec::new();
    let mut is_first = true;
    for number in 1.. {
        bytes.clear();
        if input.by_ref().take(MOST_READ).read_until(b'\n', &mut bytes).map_err(unreadable)? == 0 {
            break;
        }
        let is_last = input.fill_buf().is_ok_and(<[u8]>::is_empty);
        match text(&bytes) {
            Err(error) if error.kind() == ErrorKind::Limit => return Err(error),
            Ok(line) if line.trim().is_empty() => continue,
            // A first value that goes on past its line shows that the log is not JSON Lines.
            Ok(line) if is_first && is_unfinished(line.trim_end()) => {
                input.take(MOST_READ).read_to_end(&mut bytes).map_err(unreadable)?;
                each_spread(text(&bytes)?, number, visit);
                break;
            }
            Ok(line) if is_last && !line.ends_with('\n') && is_unfinished(line) => return Ok(Ending::Cut),
            line if is_first && is_last => visit(None, line),
            line => visit(Some(number), line),
        }
        is_first = false;
    }
    Ok(Ending::Whole)
}

/// `whole` starts on `line`. After a broken value, the next is looked for at the start of a line.
fn each_spread(whole: &str, mut line: usize, mut visit: impl FnMut(Option<usize>, Result<&str>)) {
    let whole = whole.trim();
    let mut rest = whole;
    let mut broken = 0;
    while !rest.is_empty() {
        let end = match serde_json::Deserializer::from_str(rest).into_iter::<&RawValue>().next() {
            Some(Ok(value)) => value.get().len(),
            _ => {
                broken += 1;
                if broken < MOST_BROKEN { rest.find("\n{").unwrap_or(rest.len()) } else { rest.len() }
            }
        };
        let is_only_one = end == whole.len();
        visit(if is_only_one { None } else { Some(line) }, Ok(&rest[..end]));
        let next = rest[end..].trim_start();
        line += rest[..rest.len() - next.len()].matches('\n').count();
        rest = next;
    }
}

fn is_unfinished(json: &str) -> bool {
    serde_json::from_str::<IgnoredAny>(json).is_err_and(|cause| cause.is_eof())
}

fn text(bytes: &[u8]) -> Result<&str> {
    if bytes.len() > MAX_BYTES {
        return Err(Error::new(ErrorKind::Limit, format!("over the limit of {} MiB", MAX_BYTES >> 20)));
    }
    let wrong = |_| Error::new(ErrorKind::Input, "not UTF-8 text; save it with that encoding");
    Ok(str::from_utf8(bytes).map_err(wrong)?.trim_start_matches('\u{feff}'))
}
