//! The events of a stream, in its two framings.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use crate::json::Json;

const DONE: &str = "[DONE]";
/// The two lengths and the checksum that open a binary frame.
const PRELUDE: usize = 12;
const CHECKSUM: usize = 4;
const STRING_HEADER: u8 = 7;
/// The type of a frame that wraps an event of another API, in base64.
const CHUNK: &str = "chunk";

/// How a stream is cut into events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// Server-sent events.
    Text,
    /// The binary frames of Amazon Bedrock.
    Binary,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Event {
    /// The bytes as they came, until the data is changed.
    raw: Option<Vec<u8>>,
    /// The lines of a server-sent event that are not data.
    fields: String,
    /// The type of a binary frame whose payload is the data itself.
    frame_type: Option<String>,
    /// Well-formed JSON, or else empty.
    data: String,
    /// It is the `[DONE]` that ends a stream.
    pub is_done: bool,
    /// The provider reports an error with it.
    pub is_error: bool,
}

impl Event {
    pub fn new(name: Option<&str>, data: String) -> Self {
        let fields = name.map(|name| format!("event: {name}\n")).unwrap_or_default();
        Self { fields, ..Self::holding(&data) }
    }

    /// Bytes that a reader of server-sent events skips.
    pub fn filler(text: &str) -> Self {
        Self { raw: Some(text.into()), ..Self::default() }
    }

    pub fn json(&self) -> Json<'_> {
        Json(if self.data.is_empty() { "null" } else { &self.data })
    }

    pub fn frame_type(&self) -> &str {
        self.frame_type.as_deref().unwrap_or(CHUNK)
    }

    /// The same event with other data.
    pub fn with(&self, data: String) -> Self {
        let raw = if data == self.data { self.raw.clone() } else { None };
        Self { raw, fields: self.fields.clone(), frame_type: self.frame_type.clone(), data, ..*self }
    }

    /// The same event with another number at `key`, if it has one.
    pub fn numbered(self, key: &str, number: u64) -> Self {
        match self.json().at(&[key]).filter(|old| old.number() != Some(number)) {
            Some(old) => self.with(self.json().replacing(old, &number.to_string())),
            None => self,
        }
    }

    pub fn write(&self, framing: Framing, out: &mut Vec<u8>) {
        match (&self.raw, framing) {
            (Some(raw), _) => out.extend(raw),
            (None, Framing::Text) => {
                out.extend(format!("{}data: {}\n\n", self.fields, self.data.replace('\n', " ")).bytes());
            }
            (None, Framing::Binary) if self.is_error => {
                let message = self.json().at(&["error", "message"]).map(Json::value);
                let headers =
                    [(":message-type", "exception"), (":exception-type", "modelStreamErrorException")];
                write_frame(headers, &json!({"message": message}).to_string(), out);
            }
            (None, Framing::Binary) => {
                let payload = match self.frame_type {
                    Some(_) => self.data.clone(),
                    None => json!({"bytes": STANDARD.encode(&self.data)}).to_string(),
                };
                write_frame([(":message-type", "event"), (":event-type", self.frame_type())], &payload, out);
            }
        }
    }

    fn holding(data: &str) -> Self {
        let json = Json::checked(data);
        Self {
            data: json.map(|json| json.0.to_owned()).unwrap_or_default(),
            is_done: data.trim() == DONE,
            is_error: json.is_some_and(|json| json.at(&["error"]).is_some() || json.kind() == "error"),
            ..Self::default()
        }
    }

    fn from_text(raw: Vec<u8>) -> Self {
        let text = String::from_utf8_lossy(&raw);
        let mut fields = String::new();
        let mut data = Vec::new();
        for line in text.trim_start_matches('\u{feff}').split(['\n', '\r']).filter(|line| !line.is_empty()) {
            match line.strip_prefix("data:") {
                Some(line) => data.push(line),
                // No reader knows such a field. Written again at the start of a stream, it could pass for data.
                None if line.starts_with('\u{feff}') => {}
                None => fields.extend([line, "\n"]),
            }
        }
        // Gemini writes an error as bare JSON.
        let event = if data.is_empty() {
            Self::holding(&fields)
        } else {
            Self { fields, ..Self::holding(&data.join("\n")) }
        };
        Self { raw: Some(raw), ..event }
    }

    fn from_frame(raw: Vec<u8>) -> Self {
        let event = Self::in_frame(&raw).unwrap_or(Self { is_error: true, ..Self::default() });
        Self { raw: Some(raw), ..event }
    }

    /// `None` for a frame that is damaged or holds an exception.
    fn in_frame(frame: &[u8]) -> Option<Self> {
        let (headers, payload) =
            frame[PRELUDE..frame.len() - CHECKSUM].split_at_checked(length_at(frame, 4)?)?;
        let payload = str::from_utf8(payload).ok()?;
        match string_header(headers, ":event-type")? {
            CHUNK => {
                let encoded = Json::checked(payload)?.at(&["bytes"])?.string()?;
                Some(Self::holding(str::from_utf8(&STANDARD.decode(encoded).ok()?).ok()?))
            }
            other => Some(Self { frame_type: Some(other.to_owned()), ..Self::holding(payload) }),
        }
    }
}

/// Cuts bytes into events as they arrive.
#[derive(Default)]
pub(crate) struct Decoder {
    buffer: Vec<u8>,
    /// Where the line starts that has not ended yet, and how far it has been searched.
    line: usize,
    searched: usize,
}

impl Decoder {
    pub fn take(&mut self, bytes: &[u8], framing: Framing) -> Vec<Event> {
        self.buffer.extend(bytes);
        let mut events = Vec::new();
        let mut start = 0;
        while let Some(end) = self.end_of_event(start, framing) {
            let raw = self.buffer[start..end].to_vec();
            events.push(if framing == Framing::Text {
                Event::from_text(raw)
            } else {
                Event::from_frame(raw)
            });
            start = end;
        }
        self.buffer.drain(..start);
        self.line = self.line.saturating_sub(start);
        self.searched = self.searched.saturating_sub(start);
        events
    }

    /// The bytes after the last whole event.
    pub fn rest(&mut self) -> Vec<u8> {
        std::mem::take(self).buffer
    }

    /// The event that lacked only its blank line, and whether the stream ended in the middle of one.
    pub fn end(&mut self, framing: Framing) -> (Option<Event>, bool) {
        let mut rest = self.rest();
        if framing == Framing::Binary {
            return (None, !rest.is_empty());
        }
        if rest.trim_ascii().is_empty() {
            return (None, false);
        }
        rest.extend(b"\n\n");
        let event =
            Some(Event::from_text(rest)).filter(|event| event.is_done || event.json().object().is_some());
        let is_torn = event.is_none();
        (event, is_torn)
    }

    fn end_of_event(&mut self, start: usize, framing: Framing) -> Option<usize> {
        if framing == Framing::Binary {
            let length = length_at(&self.buffer, start).filter(|&length| length >= PRELUDE + CHECKSUM)?;
            return start.checked_add(length).filter(|&end| end <= self.buffer.len());
        }
        loop {
            let rest = &self.buffer[self.searched..];
            self.searched += rest.iter().position(|byte| b"\n\r".contains(byte)).unwrap_or(rest.len());
            let ending = match self.buffer[self.searched..] {
                [] | [b'\r'] => return None,
                [b'\r', b'\n', ..] => 2,
                _ => 1,
            };
            let is_blank = self.searched == self.line;
            self.searched += ending;
            self.line = self.searched;
            if is_blank {
                return Some(self.line);
            }
        }
    }
}

fn length_at(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_be_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
}

/// The value of a frame's header. Each is a name after its length, a type, and a value.
fn string_header<'a>(mut headers: &'a [u8], wanted: &str) -> Option<&'a str> {
    /// The sizes of the values by type: true, false, four integers, bytes, a string, a time, a UUID.
    const SIZES: [Option<usize>; 10] =
        [Some(0), Some(0), Some(1), Some(2), Some(4), Some(8), None, None, Some(8), Some(16)];
    loop {
        let (&length, rest) = headers.split_first()?;
        let (name, rest) = rest.split_at_checked(length.into())?;
        let (&kind, rest) = rest.split_first()?;
        let (value, rest) = match *SIZES.get(usize::from(kind))? {
            Some(size) => rest.split_at_checked(size)?,
            None => {
                let (&size, rest) = rest.split_first_chunk()?;
                rest.split_at_checked(u16::from_be_bytes(size).into())?
            }
        };
        if name == wanted.as_bytes() {
            return str::from_utf8(value).ok();
        }
        headers = rest;
    }
}

fn write_frame(headers: [(&str, &str); 2], payload: &str, out: &mut Vec<u8>) {
    let mut written = Vec::new();
    for (name, value) in headers.into_iter().chain([(":content-type", "application/json")]) {
        written.push(name.len() as u8);
        written.extend(name.bytes().chain([STRING_HEADER]).chain((value.len() as u16).to_be_bytes()));
        written.extend(value.bytes());
    }
    let start = out.len();
    let length = PRELUDE + written.len() + payload.len() + CHECKSUM;
    out.extend([length, written.len()].into_iter().flat_map(|length| (length as u32).to_be_bytes()));
    out.extend(crc32fast::hash(&out[start..]).to_be_bytes());
    out.extend(written.into_iter().chain(payload.bytes()));
    out.extend(crc32fast::hash(&out[start..]).to_be_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The data of each event in `stream`, which must come out the same and unchanged byte by byte.
    fn check(stream: &[u8], framing: Framing, expected: &[&str]) {
        let mut decoder = Decoder::default();
        let events: Vec<_> = stream.iter().flat_map(|&byte| decoder.take(&[byte], framing)).collect();
        assert!(events.iter().map(|event| &event.data).eq(expected));
        let mut written = Vec::new();
        events.iter().for_each(|event| event.write(framing, &mut written));
        assert_eq!(written, stream);
    }

    #[test]
    fn every_line_ending_is_read() {
        let stream = "\u{feff}data:1\r\rid: 7\r\ndata: [2,\r\ndata: \"é\"]\r\n\r\n: ping\n\n";
        check(stream.as_bytes(), Framing::Text, &["1", "[2,\n \"é\"]", ""]);
    }

    #[test]
    fn a_stray_byte_order_mark_does_not_spoil_a_changed_event() {
        let event = Event::from_text("data: 1\n\u{feff}data: 2\n\n".into());
        let mut written = Vec::new();
        event.with("3".into()).write(Framing::Text, &mut written);
        check(&written, Framing::Text, &["3"]);
    }

    #[test]
    fn binary_frames_are_read_as_they_are_written() {
        let mut stream = Vec::new();
        for data in ["{\"a\":1}", "2"] {
            Event::new(None, data.into()).write(Framing::Binary, &mut stream);
        }
        check(&stream, Framing::Binary, &["{\"a\":1}", "2"]);
    }
}
