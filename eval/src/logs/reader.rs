//! Tells what sort of log a file is, and hands it to the part that reads that sort.

use std::io::BufRead;

use serde_json::Value;
use tersec_backends::Format;
use tersec_ir::{Error, ErrorKind, Result};

use super::entry::{self, Contents};
use super::join::Joiner;
use super::transcript::SeenReplies;
use super::values::{self, Ending};
use super::{Logged, claude, codex, gemini, in_place, opencode, pi, telemetry};

#[derive(Default)]
pub(super) struct Reader {
    joiner: Joiner,
    seen_replies: SeenReplies,
    /// The format of bodies, if the caller has named it.
    format: Option<Format>,
    files: usize,
}

/// What was found in one log.
#[derive(Default)]
pub(super) struct Found {
    /// The conversations that no other log can add to, each with its name.
    pub conversations: Vec<(String, Logged)>,
    /// What could not be read, each with its place.
    pub skipped: Vec<Error>,
    /// It ends in half a line, as a log does that is still being written.
    pub is_cut: bool,
}

impl Reader {
    pub fn new(format: Option<Format>) -> Self {
        Self { format, ..Self::default() }
    }

    /// Reads one log. It is an error if nothing in it can be read.
    pub fn read(&mut self, name: &str, input: impl BufRead) -> Result<Found> {
        self.files += 1;
        let mut found = Found::default();
        let mut has_requests = false;
        // These make sense only together, as a transcript.
        let mut others = Vec::new();
        let mut line_of_first_other = None;
        let ending = values::each(input, |line, text| {
            let entries = match text.and_then(entry::read) {
                Ok(Contents::Requests(entries)) => entries,
                Ok(Contents::Other(value)) => {
                    line_of_first_other = line_of_first_other.or(line);
                    others.push(value);
                    return;
                }
                Err(error) => vec![Err(error)],
            };
            let name = line.map_or(name.to_owned(), |line| format!("{name}:{line}"));
            for entry in entries {
                match entry.and_then(|entry| self.joiner.add(entry, &name, self.files, self.format)) {
                    Ok(()) => has_requests = true,
                    Err(error) => found.skipped.push(at_line(error, line)),
                }
            }
        });
        match ending {
            Ok(ending) => found.is_cut = ending == Ending::Cut,
            Err(error) => found.skipped.push(error),
        }

        let conversations = self.transcript(&others);
        if conversations.is_none() {
            if !has_requests {
                let nothing =
                    Error::new(ErrorKind::Input, "no request, message or transcript entry was found in it");
                return Err(found.skipped.into_iter().next().unwrap_or(nothing));
            }
            // Telemetry holds many spans that are no requests, and those are no fault.
            let unknown = others.iter().filter(|value| !telemetry::is_export(value)).count();
            if unknown > 0 {
                let error =
                    Error::new(ErrorKind::Input, format!("this is no request; entries like it: {unknown}"));
                found.skipped.push(at_line(error, line_of_first_other));
            }
        }
        let conversations = conversations.unwrap_or_default();
        let has_several = conversations.len() > 1;
        for (number, logged) in (1..).zip(conversations) {
            let name = if has_several { format!("{name}, part {number}") } else { name.to_owned() };
            found.conversations.push((name, logged));
        }
        Ok(found)
    }

    /// The conversations that the requests of all logs make up, each with its name.
    pub fn finish(self) -> Vec<(String, Logged)> {
        self.joiner.finish()
    }

    /// The conversations in `lines`, if they are a transcript.
    fn transcript(&mut self, lines: &[Value]) -> Option<Vec<Logged>> {
        let read = if codex::is_rollout(lines) {
            codex::read
        } else if gemini::is_session(lines) {
            gemini::read
        } else if opencode::is_export(lines) {
            opencode::read
        } else if pi::is_session(lines) {
            pi::read
        } else if claude::is_transcript(lines) {
            claude::read
        } else {
            return Some(vec![Logged { body: entry::bare(lines)?.body, requests: Vec::new() }]);
        };
        let mut conversations = read(lines, &mut self.seen_replies);

        // Where an agent keeps usage, a request with none was never answered, or is a copy.
        if conversations.iter().flat_map(|logged| &logged.requests).any(|sent| sent.billed.is_some()) {
            for sent in conversations.iter_mut().flat_map(|logged| &mut logged.requests) {
                sent.is_past |= sent.billed.is_none();
            }
        }
        conversations.retain(|logged| logged.requests.iter().any(|sent| !sent.is_past));
        Some(conversations)
    }
}

fn at_line(error: Error, line: Option<usize>) -> Error {
    match line {
        Some(line) => in_place(&error, format_args!("line {line}")),
        None => error,
    }
}
