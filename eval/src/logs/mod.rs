//! Logs as people keep them, made into conversations.
//!
//! An agent's transcript holds whole conversations (`claude`, `codex`). Any other log holds requests (`entry`,
//! `telemetry`), which are joined where one extends another (`join`), in whatever files and order they come.

mod claude;
mod codex;
mod entry;
mod join;
mod records;
mod telemetry;

use std::io::BufRead;

use rustc_hash::FxHashSet;
use serde_json::Value;
use tersec_backends::{Format, Response};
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
    /// It ends in half a line, as a log does that is still being written.
    pub is_cut: bool,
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
        let (mut found, mut kept, mut first_kept) = (Found::default(), Vec::new(), None);
        self.files += 1;
        let ending = records::each(input, |line, record| {
            let entries = match record.and_then(entry::read) {
                Ok(entry::Record::Requests(entries)) => entries,
                Ok(entry::Record::Line(value)) => {
                    first_kept = first_kept.or(line);
                    return kept.push(value);
                }
                Err(error) => vec![Err(error)],
            };
            let name = line.map_or(name.to_owned(), |line| format!("{name}:{line}"));
            for entry in entries {
                match entry.and_then(|entry| self.joiner.add(entry, &name, self.files, self.format)) {
                    Ok(()) => found.requests += 1,
                    Err(error) => found.skipped.push(at_line(error, line)),
                }
            }
        });
        found.is_cut = ending.unwrap_or_else(|error| {
            found.skipped.push(error);
            false
        });

        let conversations = match () {
            () if codex::is_rollout(&kept) => codex::read(&kept, &mut self.replies),
            () if claude::is_transcript(&kept) => claude::read(&kept, &mut self.replies),
            () => entry::bare(&kept).into_iter().map(|entry| (entry.body, Vec::new())).collect(),
        };
        // Telemetry holds many spans that are no requests.
        let unknown =
            kept.iter().filter(|value| conversations.is_empty() && !telemetry::is_export(value)).count();
        if unknown > 0 && found.requests > 0 {
            let message = format!("this is no request; entries like it: {unknown}");
            found.skipped.push(at_line(Error::new(ErrorKind::Input, message), first_kept));
        }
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

fn at_line(error: Error, line: Option<usize>) -> Error {
    line.into_iter()
        .fold(error, |error, line| Error::new(error.kind(), &error).within(format_args!("line {line}")))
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
