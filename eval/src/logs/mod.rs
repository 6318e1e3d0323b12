//! Logs as people keep them, made into conversations.
//!
//! An agent's transcript holds whole conversations (`claude`, `codex`). Any other log holds requests (`entry`,
//! `telemetry`), which are joined where one extends another (`join`), in whatever files and order they come.

mod claude;
mod codex;
mod entry;
mod join;
mod telemetry;

use std::io::{BufRead, Read};

use rustc_hash::FxHashSet;
use serde_json::Value;
use tersec_backends::{Format, MAX_BYTES, Response};
use tersec_ir::{Error, ErrorKind, Result, Usage};

use join::Joiner;

/// Reads any number of logs.
#[derive(Default)]
pub struct Logs {
    joiner: Joiner,
    /// The replies in transcripts so far. A session that is resumed repeats them in a new file.
    replies: FxHashSet<String>,
    /// The format of bodies, if the caller has named it.
    format: Option<Format>,
    files: usize,
}

/// One conversation of a log.
#[derive(Debug)]
pub struct Logged {
    /// Where it was found.
    pub name: String,
    /// All of it, as one request.
    pub body: String,
    /// What the log says of each of its requests. It is empty if the log says nothing.
    pub requests: Vec<Sent>,
}

/// What a log says of one request.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sent {
    /// When it was sent, in seconds.
    pub time: Option<u64>,
    /// What the provider billed for its input.
    pub billed: Option<Usage>,
    /// It is only history here: it was not logged, or it counts in another conversation.
    pub is_past: bool,
}

/// What was found in one log.
#[derive(Default)]
pub struct Found {
    /// The conversations that no other log can add to.
    pub conversations: Vec<Logged>,
    /// What could not be read, each with its place.
    pub skipped: Vec<Error>,
    /// The requests that wait to be joined.
    pub requests: usize,
}

impl Logs {
    /// A reader of bodies in `format`, or else in whichever they seem to be.
    pub fn new(format: Option<Format>) -> Self {
        Self { format, ..Self::default() }
    }

    /// Reads one log. It is an error if nothing in it can be read.
    pub fn read(&mut self, name: &str, input: impl BufRead) -> Result<Found> {
        let (mut found, mut kept) = (Found::default(), Vec::new());
        self.files += 1;
        each_record(input, |line, record| {
            let taken = record.and_then(|text| {
                let entries = match entry::read(text)? {
                    entry::Record::Requests(entries) => entries,
                    entry::Record::Line(value) => {
                        kept.push(value);
                        return Ok(());
                    }
                };
                let name = line.map_or(name.to_owned(), |line| format!("{name}:{line}"));
                for entry in entries {
                    self.joiner.add(entry, &name, self.files, self.format)?;
                    found.requests += 1;
                }
                Ok(())
            });
            let placed = |error: Error| match line {
                Some(line) => Error::new(error.kind(), &error).within(format_args!("line {line}")),
                None => error,
            };
            found.skipped.extend(taken.err().map(placed));
        })?;

        let conversations = match () {
            () if codex::is_rollout(&kept) => codex::read(&kept, &mut self.replies),
            () if claude::is_transcript(&kept) => claude::read(&kept, &mut self.replies),
            () => entry::bare(&kept).into_iter().map(|entry| (entry.body, Vec::new())).collect(),
        };
        let count = conversations.len();
        for (index, (body, requests)) in conversations.into_iter().enumerate() {
            let name = if count > 1 { format!("{name}#{}", index + 1) } else { name.to_owned() };
            found.conversations.push(Logged { name, body, requests });
        }
        if count + found.requests == 0 {
            let known = "no request, message or transcript entry was found in it";
            return Err(found.skipped.into_iter().next().unwrap_or(Error::new(ErrorKind::Input, known)));
        }
        Ok(found)
    }

    /// The conversations that the requests of all logs make up.
    pub fn finish(self) -> Vec<Logged> {
        self.joiner.finish()
    }
}

/// Shows `visit` each JSON value of `input`, with its line unless it is the only one.
fn each_record(mut input: impl BufRead, mut visit: impl FnMut(Option<usize>, Result<&str>)) -> Result<()> {
    let unreadable = |cause: std::io::Error| Error::new(ErrorKind::Input, format!("cannot be read: {cause}"));
    let (mut bytes, mut number, mut is_first) = (Vec::new(), 0, true);
    loop {
        bytes.clear();
        if input.by_ref().take(MAX_BYTES as u64 + 1).read_until(b'\n', &mut bytes).map_err(unreadable)? == 0 {
            return Ok(());
        }
        number += 1;
        let line = text(&bytes);
        if bytes.len() > MAX_BYTES {
            return line.map(drop);
        }
        if line.as_ref().is_ok_and(|line| line.trim().is_empty()) {
            continue;
        }
        let is_last = input.fill_buf().map_err(unreadable)?.is_empty();
        let is_cut =
            |line: &str| serde_json::from_str::<serde::de::IgnoredAny>(line).is_err_and(|it| it.is_eof());
        match (std::mem::take(&mut is_first), line) {
            (true, Ok(line)) if is_cut(line) => break,
            // A log that is still being written can end in half a line.
            (false, Ok(line)) if is_last && is_cut(line) && !line.ends_with('\n') => {}
            (is_first, line) => visit((!(is_first && is_last)).then_some(number), line),
        }
    }
    // The values are spread over lines.
    input.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    let whole = text(&bytes)?;
    let values = serde_json::Deserializer::from_str(whole).into_iter::<&serde_json::value::RawValue>();
    let mut start = 0;
    for value in values {
        let value = value.map_or(whole[start..].trim_start(), |value| value.get());
        let end = whole[start..].len() - whole[start..].trim_start().len() + start;
        number += whole[start..end].matches('\n').count();
        start = end + value.len();
        visit((value.trim().len() < whole.trim().len()).then_some(number), Ok(value));
        number += value.matches('\n').count();
    }
    Ok(())
}

fn text(bytes: &[u8]) -> Result<&str> {
    if bytes.len() > MAX_BYTES {
        return Err(Error::new(ErrorKind::Limit, format!("over the limit of {} MiB", MAX_BYTES >> 20)));
    }
    let text = str::from_utf8(bytes)
        .map_err(|_| Error::new(ErrorKind::Input, "not UTF-8 text; save it with that encoding"));
    Ok(text?.trim_start_matches('\u{feff}'))
}

/// A date, or a number of seconds, milliseconds or nanoseconds since 1970.
fn seconds(time: &Value) -> Option<u64> {
    let text = time.as_str().unwrap_or_default();
    let date = text.parse::<jiff::Timestamp>().ok().map(|time| time.as_second() as f64);
    let number =
        time.as_f64().or(date).or(text.parse().ok()).filter(|number| number.is_finite() && *number >= 0.0)?;
    [1.0, 1e3, 1e6, 1e9]
        .into_iter()
        .map(|unit| number / unit)
        .find(|&seconds| seconds < 1e11)
        .map(|it| it as u64)
}

fn billed(response: &Value) -> Option<Usage> {
    Response::parse(&response.to_string()).ok()?.usage.filter(|usage| usage.total().0 > 0)
}
