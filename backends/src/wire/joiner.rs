//! Joins the replies of several rounds into the one that the caller sees, without the calls that are hidden.

use serde_json::Value;
use tersec_ir::Tokens;

use super::event::Decoder;
use super::{Event, Framing, Relay, Voice, usage};
use crate::draft::Call;
use crate::format::Format;
use crate::json::Json;

const BAD_GATEWAY: u16 = 502;

/// Takes the provider's bytes and yields the caller's, plain or streamed.
pub struct Joiner {
    format: Format,
    stream: Option<Stream>,
    /// The body of this round, if it is not streamed.
    body: Vec<u8>,
    /// The calls of this round that were hidden.
    hidden: Vec<String>,
    usages: Vec<Value>,
    out: Vec<u8>,
}

struct Stream {
    framing: Framing,
    decoder: Decoder,
    relay: Box<dyn Relay>,
    /// The events of this round.
    received: Vec<Event>,
    /// The events of all rounds, as the caller got them.
    shown: Vec<Event>,
    is_torn: bool,
}

/// One whole reply of the provider's.
pub struct Round {
    /// The reply, as it would be without streaming.
    pub reply: String,
    /// Its id.
    pub id: Option<String>,
    /// What a history gains from it.
    pub messages: Vec<String>,
    /// The calls in it that the caller does not see.
    pub hidden: Vec<String>,
    /// It has calls that the caller does see.
    pub calls_others: bool,
    /// The tokens that the model wrote.
    pub output: Tokens,
}

/// The reply as the caller got it.
#[derive(Default)]
pub struct Shown {
    /// Its id.
    pub id: Option<String>,
    /// What the caller's history gains from it.
    pub messages: Vec<String>,
}

impl Joiner {
    /// A joiner for streams that have this `framing`, or else for plain replies.
    pub fn new(format: Format, framing: Option<Framing>) -> Self {
        let stream = framing.map(|framing| Stream {
            framing,
            decoder: Decoder::default(),
            relay: format.dialect().relay(),
            received: Vec::new(),
            shown: Vec::new(),
            is_torn: false,
        });
        Self { format, stream, body: Vec::new(), hidden: Vec::new(), usages: Vec::new(), out: Vec::new() }
    }

    /// Whether it joins streams.
    pub fn streams(&self) -> bool {
        self.stream.is_some()
    }

    /// Whether the bytes so far may be all that a caller waits for.
    pub fn is_closing(&self) -> bool {
        self.stream.as_ref().is_none_or(|stream| stream.relay.is_closing())
    }

    /// Whether this round's stream has had its last event.
    pub fn has_last_event(&self) -> bool {
        let last = self.stream.as_ref().and_then(|stream| stream.received.last());
        last.is_some_and(|event| self.format.dialect().is_last(event))
    }

    /// The bytes that are ready for the caller.
    pub fn output(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.out)
    }

    /// Takes the next bytes of this round. `hides` picks the calls to keep from the caller.
    pub fn take(&mut self, bytes: &[u8], hides: &dyn Fn(&Call) -> bool) {
        match &mut self.stream {
            None => self.body.extend(bytes),
            Some(stream) => {
                let events = stream.decoder.take(bytes, stream.framing);
                self.relay(events, hides);
            }
        }
    }

    /// Takes the end of this round's body, and returns its reply if that is whole.
    pub fn close_round(&mut self, hides: &dyn Fn(&Call) -> bool) -> Option<Round> {
        let (dialect, facts) = (self.format.dialect(), self.format.dialect().wire_facts());
        if let Some(stream) = &mut self.stream {
            let last;
            (last, stream.is_torn) = stream.decoder.end(stream.framing);
            self.relay(last, hides);
        }
        let reply = match &self.stream {
            Some(stream) if stream.received.iter().any(|event| event.is_error) => return None,
            Some(stream) => dialect.assemble(&stream.received)?,
            None => Json::checked(str::from_utf8(&self.body).ok()?)?.0.to_owned(),
        };
        let messages = dialect.gained(Json(&reply))?;
        if self.stream.is_none() {
            let shown = dialect.without(Json(&reply), &mut hiding(self.format, hides, &mut self.hidden))?;
            self.body = if self.hidden.is_empty() { std::mem::take(&mut self.body) } else { shown.into() };
        }
        let usage = Json(&reply).at(&[facts.usage]).map(Json::value).unwrap_or_default();
        let (id, output) = (id_of(&reply), usage::output(&usage, facts));
        self.usages.push(usage);
        let calls = |message: &String| match Json(message).object().map(|it| dialect.voice(&it)) {
            Some(Voice::Model(said)) => said.calls.len(),
            _ => 0,
        };
        let hidden = std::mem::take(&mut self.hidden);
        let calls_others = messages.iter().map(calls).sum::<usize>() > hidden.len();
        Some(Round { reply, id, messages, hidden, calls_others, output })
    }

    /// Goes on to another round.
    pub fn go_on(&mut self) {
        self.body.clear();
        self.show(|stream, out| {
            stream.received.clear();
            stream.relay.go_on(out);
        });
    }

    /// Ends the reply. Its usage has the output of all rounds, and the input of all or of the last.
    pub fn end(&mut self, sums_input: bool) -> Shown {
        let (dialect, facts) = (self.format.dialect(), self.format.dialect().wire_facts());
        let joined =
            || if sums_input { usage::sum(&self.usages) } else { usage::last_input(&self.usages, facts) };
        let usage = (self.usages.len() > 1).then(joined).filter(Value::is_object);
        self.show(|stream, out| stream.relay.end(usage.as_ref(), out));
        let reply = match &self.stream {
            Some(stream) => dialect.assemble(&stream.shown).unwrap_or_default(),
            None => {
                let body = String::from_utf8_lossy(&self.body);
                let body =
                    usage.map_or(body.to_string(), |it| Json(body.trim()).with(facts.usage, &it.to_string()));
                self.out.extend(body.bytes());
                body
            }
        };
        Shown { id: id_of(&reply), messages: dialect.gained(Json(&reply)).unwrap_or_default() }
    }

    /// Ends a reply that is not whole, so that it looks no more finished than it is.
    pub fn cut(&mut self) {
        let Some(stream) = &self.stream else { return self.out.append(&mut self.body) };
        let is_changed = !self.hidden.is_empty() || !self.usages.is_empty() || stream.relay.holds_call();
        if (is_changed || stream.is_torn) && !stream.received.iter().any(|event| event.is_error) {
            return self.fail(BAD_GATEWAY, "the provider's stream ended before its reply did");
        }
        self.show(|stream, out| stream.relay.end(None, out));
    }

    /// Ends the reply with an error of tersec's own.
    pub fn fail(&mut self, status: u16, message: &str) {
        self.fail_with(self.format.dialect().error(status, &format!("tersec: {message}")));
    }

    /// Ends a stream with the error that the provider gave for a later round.
    pub fn pass_error(&mut self, status: u16, body: &str) {
        match Json::checked(body).map(Json::value).filter(|body| body["error"].is_object()) {
            Some(error) => self.fail_with(error),
            None => self.fail_with(self.format.dialect().error(status, &format!("status {status}: {body}"))),
        }
    }

    /// Bytes that only keep a stream alive.
    pub fn ping(&mut self) -> Vec<u8> {
        let mut ping = Vec::new();
        if let Some(stream) = &mut self.stream {
            // While output is waiting, the caller may not even have the event that opens the stream.
            let comment = || Some(Event::filler(": ping\n\n")).filter(|_| stream.framing == Framing::Text);
            let event = if self.out.is_empty() { stream.relay.ping() } else { comment() };
            event.iter().for_each(|event| event.write(stream.framing, &mut ping));
        }
        ping
    }

    fn fail_with(&mut self, error: Value) {
        match &self.stream {
            Some(stream) => self.format.dialect().error_event(error).write(stream.framing, &mut self.out),
            None => self.out.extend(error.to_string().bytes()),
        }
    }

    fn relay(&mut self, events: impl IntoIterator<Item = Event>, hides: &dyn Fn(&Call) -> bool) {
        let (format, mut hidden) = (self.format, std::mem::take(&mut self.hidden));
        self.show(|stream, out| {
            for event in events {
                stream.received.push(event.clone());
                stream.relay.take(event, &mut hiding(format, hides, &mut hidden), out);
            }
        });
        self.hidden = hidden;
    }

    fn show(&mut self, produce: impl FnOnce(&mut Stream, &mut Vec<Event>)) {
        let (Some(stream), mut events) = (&mut self.stream, Vec::new()) else { return };
        produce(stream, &mut events);
        events.iter().for_each(|event| event.write(stream.framing, &mut self.out));
        stream.shown.append(&mut events);
    }
}

/// Picks calls by their JSON, and notes each that it picks once.
fn hiding(
    format: Format,
    hides: &dyn Fn(&Call) -> bool,
    hidden: &mut Vec<String>,
) -> impl FnMut(Json) -> bool {
    move |json| {
        let call = json.object().and_then(|call| format.dialect().call(&call)).filter(hides);
        let is_noted = |other: &String| {
            let other = Call::parse(other, format).and_then(|other| other.id);
            other.is_some() && call.as_ref().is_some_and(|call| call.id == other)
        };
        if call.is_some() && !hidden.iter().any(is_noted) {
            hidden.push(json.0.to_owned());
        }
        call.is_some()
    }
}

fn id_of(reply: &str) -> Option<String> {
    Json(reply).at(&["id"])?.string()
}
