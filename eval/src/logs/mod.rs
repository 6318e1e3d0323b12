//! Logs as people keep them, made into conversations.
//!
//! An agent's transcript holds whole conversations, and each agent has a file here. Any other log holds requests (`entry`,
//! `telemetry`), which are joined where one extends another (`join`), in whatever files and order they come.

mod claude;
mod codex;
mod entry;
mod gemini;
mod join;
mod ledger;
mod opencode;
mod pi;
mod reader;
mod telemetry;
mod transcript;
mod tree;
mod values;

use std::io::BufRead;

pub(crate) use ledger::Accounted;
pub use ledger::Proxied;
use reader::Reader;
use serde_json::{Value, json};
use tersec::Compiler;
use tersec_backends::{Format, Response};
use tersec_ir::{Error, ErrorKind, Result, Tokens, Usage};

use crate::recording::Recording;

/// Reads requests, batch files, coding agents' transcripts and OpenTelemetry exports.
///
/// Requests that extend one another become one conversation, in whichever logs they stand.
pub struct Logs {
    reader: Reader,
    compiler: Compiler,
    as_recorded: bool,
}

/// A conversation, and the place where it was found.
pub struct NamedRecording {
    /// The log's name, with a line or a number if it holds several.
    pub name: String,
    /// The conversation.
    pub recording: Recording,
}

/// One conversation of a log.
#[derive(Debug)]
pub(crate) struct Logged {
    /// All of it, as one request.
    pub body: String,
    /// What the log says of each of its requests. It is empty if the log says nothing.
    pub requests: Vec<Sent>,
}

/// What a log says of one request.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sent {
    /// When it was sent, in seconds.
    pub time: Option<u64>,
    /// The model that answered it.
    pub model: Option<String>,
    /// What the provider billed for it.
    pub billed: Option<Response>,
    /// It is only history here: it was not logged, or it counts in another conversation.
    pub is_past: bool,
    /// It was sent under a subscription's login, so the proxy would not renew its cache.
    pub is_subscription: bool,
    /// Its reply ends a subagent, which never comes back.
    pub ends_subagent: bool,
    /// Its agent was given one task and then exits, as `claude -p` does.
    pub is_noninteractive: bool,
    /// It went through the proxy, whose body has the caller's real markers.
    pub is_proxied: bool,
    /// What the proxy's ledger says of it, in place of `billed`.
    pub accounted: Option<Accounted>,
}

impl Sent {
    /// A request that is only the history of those that were logged.
    fn past() -> Self {
        Self { is_past: true, ..Self::default() }
    }
}

impl Logs {
    /// A reader whose recordings are as from [`Recording::read_as_live`].
    pub fn new(compiler: &Compiler) -> Self {
        Self { reader: Reader::new(compiler.config().format), compiler: compiler.clone(), as_recorded: false }
    }

    /// Whether its recordings are as from [`Recording::read`] instead, with nothing filled in.
    #[must_use]
    pub fn as_recorded(self, as_recorded: bool) -> Self {
        Self { as_recorded, ..self }
    }

    /// Reads one log, and returns the conversations that are whole in it. The others come from [`Self::finish`].
    ///
    /// Each error names the place of what could not be read.
    pub fn read(&mut self, name: &str, log: impl BufRead) -> Vec<Result<NamedRecording>> {
        let mut found = match self.reader.read(name, log) {
            Ok(found) => found,
            Err(error) => return vec![Err(in_place(&error, name))],
        };
        if found.is_cut {
            found.skipped.push(Error::new(ErrorKind::Input, "the last line is cut short"));
        }
        let mut results: Vec<_> = found.skipped.iter().map(|error| Err(in_place(error, name))).collect();
        for (name, logged) in found.conversations {
            results.push(self.recording(name, &logged));
        }
        results
    }

    /// Reads the latest request of a conversation that the proxy recorded, with the `exchanges` that its ledger has of it.
    pub fn read_proxied(&self, name: &str, body: String, exchanges: &[Proxied]) -> Result<NamedRecording> {
        let recording = Recording::from_log(&Logged { body, requests: Vec::new() }, &self.compiler);
        self.named(name.into(), recording.map(|recording| recording.with_ledger(name, exchanges)))
    }

    /// The conversations that were joined from requests.
    pub fn finish(mut self) -> impl ExactSizeIterator<Item = Result<NamedRecording>> {
        let joined = std::mem::take(&mut self.reader).finish();
        joined.into_iter().map(move |(name, logged)| self.recording(name, &logged))
    }

    fn recording(&self, name: String, logged: &Logged) -> Result<NamedRecording> {
        self.named(name, Recording::from_log(logged, &self.compiler))
    }

    fn named(&self, name: String, mut recording: Result<Recording>) -> Result<NamedRecording> {
        if !self.as_recorded {
            recording = recording.and_then(|recording| recording.filled_in(&self.compiler));
        }
        match recording {
            Ok(recording) => Ok(NamedRecording { name, recording }),
            Err(error) => Err(in_place(&error, name)),
        }
    }
}

/// The last conversation of one log, all of which must be readable.
pub(crate) fn last_conversation(text: &str, format: Option<Format>) -> Result<Logged> {
    let mut reader = Reader::new(format);
    let found = reader.read("", text.as_bytes())?;
    if let Some(error) = found.skipped.into_iter().next() {
        return Err(error);
    }
    match found.conversations.into_iter().chain(reader.finish()).next_back() {
        Some((_, logged)) => Ok(logged),
        None => Err(Error::new(ErrorKind::Input, "there is no conversation in it")),
    }
}

/// `error`, with its own place, as having happened in `place`.
fn in_place(error: &Error, place: impl std::fmt::Display) -> Error {
    Error::new(error.kind(), error).within(place)
}

/// A date, or a number of seconds, milliseconds, microseconds or nanoseconds since 1970.
fn seconds(time: &Value) -> Option<u64> {
    /// More seconds than this would be past the year 5000, so the number is in a smaller unit.
    const LATEST: f64 = 1e11;
    let number = match time {
        Value::String(text) => match text.parse::<jiff::Timestamp>() {
            Ok(date) => date.as_second() as f64,
            Err(_) => text.parse().ok()?,
        },
        other => other.as_f64()?,
    };
    let mut readings = [1.0, 1e3, 1e6, 1e9].into_iter().map(|units_per_second| number / units_per_second);
    readings.find(|seconds| (0.0..LATEST).contains(seconds)).map(|seconds| seconds as u64)
}

/// What a response, or its usage, says was billed.
fn billed(response: &Value) -> Option<Response> {
    let response = Response::parse(&response.to_string()).ok()?;
    if response.usage?.total() > Tokens(0) { Some(response) } else { None }
}

/// The same for a log that has its own names for the counts.
fn billed_for(input: Usage, output: Tokens) -> Option<Response> {
    billed(&json!({
        "input_tokens": input.plain,
        "cache_read_input_tokens": input.read,
        "cache_creation_input_tokens": input.written + input.written_long,
        "cache_creation": {"ephemeral_1h_input_tokens": input.written_long},
        "output_tokens": output,
    }))
}

/// A count of tokens. Anything else is none.
fn tokens(count: &Value) -> Tokens {
    Tokens(count.as_u64().and_then(|count| count.try_into().ok()).unwrap_or_default())
}
