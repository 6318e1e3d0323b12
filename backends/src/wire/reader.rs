//! Reads one stream as a caller does: for its words as they come, and for the reply that it adds up to.

use tersec_ir::{Error, ErrorKind, Result};

use super::event::Decoder;
use super::{Event, Framing};
use crate::format::Format;

/// Takes the bytes of one streamed reply.
pub struct StreamReader {
    format: Format,
    framing: Framing,
    decoder: Decoder,
    events: Vec<Event>,
}

impl StreamReader {
    /// A reader of a stream in `format` that has this `framing`.
    pub fn new(format: Format, framing: Framing) -> Self {
        Self { format, framing, decoder: Decoder::default(), events: Vec::new() }
    }

    /// Takes the next bytes, and returns the words in the events that they complete.
    pub fn take(&mut self, bytes: &[u8]) -> String {
        let events = self.decoder.take(bytes, self.framing);
        let words = events.iter().filter_map(|event| self.format.dialect().words(event)).collect();
        self.events.extend(events);
        words
    }

    /// The reply as it would be without streaming, if it is whole.
    pub fn finish(mut self) -> Result<String> {
        let dialect = self.format.dialect();
        let (last, _) = self.decoder.end(self.framing);
        self.events.extend(last);
        if let Some(error) = self.events.iter().find(|event| event.is_error) {
            return Err(Error::new(ErrorKind::Helper, format!("the stream failed: {}", error.json().0)));
        }
        if !self.events.iter().any(|event| dialect.closes(event)) {
            return Err(Error::new(ErrorKind::Helper, "the stream ended before its reply did"));
        }
        Ok(dialect.assemble(&self.events))
    }
}
