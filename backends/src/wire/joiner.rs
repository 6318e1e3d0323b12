//! Joins the replies of several rounds into the one that the caller sees, without the calls that are hidden.

use serde_json::Value;

use super::event::Decoder;
use super::{Event, Framing, Relay, ReplyDigest, usage};
use crate::draft::Call;
use crate::format::Format;
use crate::json::Json;

const BAD_GATEWAY: u16 = 502;

/// Picks the calls to keep from the caller.
type Hides<'a> = &'a dyn Fn(&Call) -> bool;

/// Takes the provider's bytes and yields the caller's, plain or streamed.
pub struct Joiner {
    format: Format,
    stream: Option<Stream>,
    /// The body of this round, if it is not streamed.
    body: Vec<u8>,
    /// The reply that the earlier rounds add up to, if they were not streamed.
    earlier: Option<String>,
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
    has_last_event: bool,
    /// This round has been closed, with a whole reply.
    is_whole: bool,
    /// It ended in the middle of an event.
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
    /// The identity of what the caller sees of it.
    pub shown: ReplyDigest,
    /// The calls in it that the caller does not see.
    pub hidden: Vec<String>,
    /// Something in it waits for the caller's answer.
    pub awaits_caller: bool,
    /// The provider stopped it for safety.
    pub is_refusal: bool,
}

/// The reply as the caller got it.
pub struct Shown {
    /// Its id.
    pub id: Option<String>,
    /// The token with which the caller can have it go on.
    pub token: Option<String>,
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
            has_last_event: false,
            is_whole: false,
            is_torn: false,
        });
        Self {
            format,
            stream,
            body: Vec::new(),
            earlier: None,
            hidden: Vec::new(),
            usages: Vec::new(),
            out: Vec::new(),
        }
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
        self.stream.as_ref().is_some_and(|stream| stream.has_last_event)
    }

    /// The bytes that are ready for the caller.
    pub fn output(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.out)
    }

    /// Takes the next bytes of this round.
    pub fn take(&mut self, bytes: &[u8], hides: Hides) {
        match &mut self.stream {
            None => self.body.extend(bytes),
            Some(stream) => {
                let events = stream.decoder.take(bytes, stream.framing);
                self.relay(events, hides);
            }
        }
    }

    /// Takes the end of this round, and returns its reply if that is whole.
    pub fn close_round(&mut self, hides: Hides) -> Option<Round> {
        let dialect = self.format.dialect();
        let reply = self.whole_reply(hides)?;
        let messages = dialect.gained(Json(&reply))?;
        if let Some(stream) = &mut self.stream {
            stream.is_whole = true;
        } else {
            let shown = dialect.without(Json(&reply), &mut hiding(self.format, hides, &mut self.hidden))?;
            // A reply with nothing to hide or to add keeps its very bytes.
            if let Some(joined) = self.earlier.as_ref().and_then(|it| dialect.joined(Json(it), Json(&shown)))
            {
                self.body = joined.into();
            } else if !self.hidden.is_empty() {
                self.body = shown.into();
            }
        }
        let facts = dialect.wire_facts();
        let usage = Json(&reply).at(&[facts.usage]).map(Json::value).unwrap_or_default();
        let hidden = std::mem::take(&mut self.hidden);
        let hidden_calls: Vec<_> = hidden.iter().filter_map(|call| Call::parse(call, self.format)).collect();
        let round = Round {
            id: id_of(&reply),
            shown: ReplyDigest::of(&messages, self.format, &hidden_calls),
            awaits_caller: dialect.open_calls(&messages) > hidden.len(),
            is_refusal: dialect.is_refusal(Json(&reply)),
            reply,
            messages,
            hidden,
        };
        self.usages.push(usage);
        Some(round)
    }

    /// Goes on to another round.
    pub fn go_on(&mut self) {
        self.earlier = String::from_utf8(std::mem::take(&mut self.body)).ok();
        self.show(|stream, out| {
            stream.decoder = Decoder::default();
            stream.received.clear();
            stream.has_last_event = false;
            stream.is_whole = false;
            stream.relay.go_on(out);
        });
    }

    /// Ends the reply. Its usage has the output of all rounds, and the input of all or of the last.
    pub fn end(&mut self, sums_input: bool) -> Shown {
        let usage = self.joined_usage(sums_input);
        self.show(|stream, out| stream.relay.end(usage.as_ref(), out));
        if let Some(stream) = &mut self.stream {
            // Whatever follows the last event passes as it is.
            self.out.extend(stream.decoder.rest());
        } else {
            if let Some(usage) = usage {
                let key = self.format.dialect().wire_facts().usage;
                self.body =
                    Json(String::from_utf8_lossy(&self.body).trim()).with(key, &usage.to_string()).into();
            }
            self.out.extend(&self.body);
        }
        self.shown()
    }

    /// What there is for the caller of the reply so far.
    pub fn shown(&self) -> Shown {
        let dialect = self.format.dialect();
        let reply = match &self.stream {
            Some(stream) => dialect.assemble(&stream.shown),
            None => String::from_utf8_lossy(&self.body).into_owned(),
        };
        Shown {
            id: id_of(&reply),
            token: dialect.issued_token(Json(&reply)),
            messages: dialect.gained(Json(&reply)).unwrap_or_default(),
        }
    }

    /// What has come of a streamed round that was cut short: the reply as far as it goes, and its messages.
    ///
    /// One that the provider has ended with an error is not billed, and so does not count.
    pub fn unfinished_round(&self) -> Option<(String, Vec<String>)> {
        let stream = self.stream.as_ref()?;
        if stream.is_whole || stream.received.is_empty() || stream.received.iter().any(|event| event.is_error)
        {
            return None;
        }
        let dialect = self.format.dialect();
        let reply = dialect.assemble(&stream.received);
        let messages = dialect.gained(Json(&reply)).unwrap_or_default();
        Some((reply, messages))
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
        let Some(stream) = &mut self.stream else { return ping };
        // While output is waiting, the caller may not even have the event that opens the stream.
        let event = if self.out.is_empty() {
            stream.relay.ping()
        } else if stream.framing == Framing::Text {
            Some(Event::filler(": ping\n\n"))
        } else {
            None
        };
        if let Some(event) = event {
            event.write(stream.framing, &mut ping);
        }
        ping
    }

    fn whole_reply(&mut self, hides: Hides) -> Option<String> {
        let Some(stream) = &mut self.stream else {
            return Some(Json::checked(str::from_utf8(&self.body).ok()?)?.0.to_owned());
        };
        if !stream.has_last_event {
            let (last, is_torn) = stream.decoder.end(stream.framing);
            stream.is_torn = is_torn;
            self.relay(last, hides);
        }
        let dialect = self.format.dialect();
        let events = &self.stream.as_ref()?.received;
        if events.iter().any(|event| event.is_error) || !events.iter().rev().any(|it| dialect.closes(it)) {
            return None;
        }
        Some(dialect.assemble(events))
    }

    /// The usage of all rounds, if there were several.
    fn joined_usage(&self, sums_input: bool) -> Option<Value> {
        if self.usages.len() < 2 {
            return None;
        }
        let facts = self.format.dialect().wire_facts();
        let usage =
            if sums_input { usage::sum(&self.usages) } else { usage::last_input(&self.usages, facts) };
        usage.is_object().then_some(usage)
    }

    fn fail_with(&mut self, error: Value) {
        match &self.stream {
            Some(stream) => self.format.dialect().error_event(error).write(stream.framing, &mut self.out),
            None => self.out.extend(error.to_string().bytes()),
        }
    }

    fn relay(&mut self, events: impl IntoIterator<Item = Event>, hides: Hides) {
        let format = self.format;
        let mut hidden = std::mem::take(&mut self.hidden);
        self.show(|stream, out| {
            for event in events {
                stream.has_last_event |= format.dialect().is_last(&event);
                stream.received.push(event.clone());
                stream.relay.take(event, &mut hiding(format, hides, &mut hidden), out);
            }
        });
        self.hidden = hidden;
    }

    /// Passes the events that `produce` makes on to the caller, if this is a stream.
    fn show(&mut self, produce: impl FnOnce(&mut Stream, &mut Vec<Event>)) {
        let Some(stream) = &mut self.stream else { return };
        let mut events = Vec::new();
        produce(stream, &mut events);
        for event in &events {
            event.write(stream.framing, &mut self.out);
        }
        stream.shown.append(&mut events);
    }
}

/// Picks calls by their JSON, and adds each that it picks to `hidden`.
fn hiding(format: Format, hides: Hides, hidden: &mut Vec<String>) -> impl FnMut(Json) -> bool {
    move |json| {
        let Some(call) = json.object().and_then(|call| format.dialect().call(&call)).filter(hides) else {
            return false;
        };
        // A stream of Responses holds each call twice.
        let is_same = |other: &String| Call::parse(other, format).is_some_and(|other| other.id == call.id);
        if call.id.is_none() || !hidden.iter().any(is_same) {
            hidden.push(json.0.to_owned());
        }
        true
    }
}

fn id_of(reply: &str) -> Option<String> {
    Json(reply).at(&["id"])?.string()
}
