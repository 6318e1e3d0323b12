//! Any number of logs, as recordings.

use std::io::BufRead;

use tersec_eval::Logged;
use tersec_ir::{Error, ErrorKind, Result};

use super::recording::Recording;
use crate::compile::compiler::Compiler;

/// Reads requests, batch files, transcripts of Claude Code and Codex, and OpenTelemetry exports.
///
/// Requests that extend one another become one conversation, in whichever logs they stand.
pub struct Logs {
    logs: tersec_eval::Logs,
    compiler: Compiler,
    as_recorded: bool,
}

/// A conversation with the name of its place, or why something could not be read, with that name in it.
pub type Read = Result<(String, Recording)>;

impl Logs {
    /// A reader whose recordings are as from [`Recording::read_as_live`].
    pub fn new(compiler: &Compiler) -> Self {
        Self {
            logs: tersec_eval::Logs::new(compiler.options.config.format),
            compiler: compiler.clone(),
            as_recorded: false,
        }
    }

    /// Whether its recordings are as from [`Recording::read`] instead, with nothing filled in.
    #[must_use]
    pub fn as_recorded(self, as_recorded: bool) -> Self {
        Self { as_recorded, ..self }
    }

    /// Reads one log, and returns the conversations that are whole in it. The others come from [`Self::finish`].
    pub fn read(&mut self, name: &str, log: impl BufRead) -> Vec<Read> {
        match self.logs.read(name, log) {
            Ok(found) => {
                let cut = found.is_cut.then(|| Error::new(ErrorKind::Input, "the last line is cut short"));
                let skipped = found.skipped.into_iter().chain(cut).map(|error| Err(named(&error, name)));
                skipped
                    .chain(
                        found
                            .conversations
                            .into_iter()
                            .map(|logged| record(logged, &self.compiler, self.as_recorded)),
                    )
                    .collect()
            }
            Err(error) => vec![Err(named(&error, name))],
        }
    }

    /// The conversations that were joined from requests.
    pub fn finish(self) -> impl ExactSizeIterator<Item = Read> {
        self.logs.finish().into_iter().map(move |logged| record(logged, &self.compiler, self.as_recorded))
    }
}

fn record(logged: Logged, compiler: &Compiler, as_recorded: bool) -> Read {
    let recording = Recording::of(&logged, compiler)
        .and_then(|recorded| if as_recorded { Ok(recorded) } else { recorded.into_live(compiler) });
    recording.map(|recording| (logged.name.clone(), recording)).map_err(|error| named(&error, &logged.name))
}

fn named(error: &Error, name: &str) -> Error {
    Error::new(error.kind(), error).within(name)
}
