//! The stream of Converse: numbered blocks, in frames whose headers say what each is.
//!
//! Only some kinds of block have a start. The usage comes in a frame of its own, beside the one that ends the message.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value, json};

use crate::json::{Json, object};
use crate::picture::decode_base64;
use crate::wire::{Blocks, Event, Hide, Relay, list};

const INDEX: &str = "contentBlockIndex";

pub(super) struct Stream {
    blocks: Blocks,
    has_started: bool,
    /// The events that end the round.
    tail: Vec<Event>,
}

impl Stream {
    pub fn new() -> Self {
        Self { blocks: Blocks::new(INDEX), has_started: false, tail: Vec::new() }
    }
}

impl Relay for Stream {
    fn take(&mut self, event: Event, hide: Hide, out: &mut Vec<Event>) {
        match (event.frame_type(), index_of(&event)) {
            // A stream starts once, however many rounds it has.
            ("messageStart", _) if self.has_started => {}
            ("messageStart", _) => {
                self.has_started = true;
                out.push(event);
            }
            ("messageStop" | "metadata", _) => self.tail.push(event),
            ("contentBlockStop", Some(index)) => {
                self.blocks.take(index, event, out);
                if let Some(call) = self.blocks.held(index).map(|events| block(events.iter())) {
                    self.blocks.release(index, hide(Json(&call)), out);
                }
            }
            (_, Some(index)) => {
                if event.json().at(&["start", "toolUse"]).is_some() {
                    self.blocks.hold(index);
                }
                self.blocks.take(index, event, out);
            }
            _ => out.push(event),
        }
    }

    fn go_on(&mut self, _out: &mut Vec<Event>) {
        self.blocks.next_round();
        self.tail.clear();
    }

    fn end(&mut self, usage: Option<&Value>, out: &mut Vec<Event>) {
        out.extend(self.tail.drain(..).map(|event| match usage {
            Some(usage) if event.frame_type() == "metadata" => {
                event.with(event.json().with("usage", &usage.to_string()))
            }
            _ => event,
        }));
    }

    fn is_closing(&self) -> bool {
        !self.tail.is_empty()
    }

    fn holds_call(&self) -> bool {
        self.blocks.holds_any()
    }

    fn ping(&mut self) -> Option<Event> {
        None
    }
}

pub(super) fn assemble(events: &[Event]) -> String {
    let mut reply = Map::new();
    let mut blocks = BTreeMap::<u64, Vec<&Event>>::new();
    for event in events {
        if let Some(index) = index_of(event) {
            blocks.entry(index).or_default().push(event);
        } else if let ("messageStop" | "metadata", Value::Object(members)) =
            (event.frame_type(), event.json().value())
        {
            reply.extend(members);
        }
    }
    let content = list(blocks.into_values().map(|events| block(events.into_iter())));
    let output = format!(r#"{{"message":{{"role":"assistant","content":{content}}}}}"#);
    Json(&Value::from(reply).to_string()).with("output", &output)
}

/// What the events of one block have said.
#[derive(Default)]
struct Pieces {
    start: Value,
    text: String,
    arguments: String,
    citations: Vec<Value>,
    reasoning: Option<String>,
    signature: Option<String>,
    /// The bytes of an image, or of redacted reasoning.
    bytes: Vec<u8>,
    results: Vec<Value>,
}

/// The block that its events spell out.
fn block<'a>(events: impl Iterator<Item = &'a Event>) -> String {
    let mut pieces = Pieces::default();
    for event in events {
        pieces.add(&event.json().value());
    }
    pieces.into_block()
}

impl Pieces {
    fn add(&mut self, event: &Value) {
        if let Some(start) = event.get("start") {
            self.start = start.clone();
        }
        let delta = &event["delta"];
        let reasoning = &delta["reasoningContent"];
        self.text.extend(delta["text"].as_str());
        self.arguments.extend(delta["toolUse"]["input"].as_str());
        self.citations.extend(delta.get("citation").cloned());
        self.results.extend(delta["toolResult"].as_array().into_iter().flatten().cloned());
        if reasoning.is_object() {
            self.reasoning.get_or_insert_default().extend(reasoning["text"].as_str());
        }
        if let Some(more) = reasoning["signature"].as_str() {
            self.signature.get_or_insert_default().push_str(more);
        }
        if let Some(more) =
            reasoning["redactedContent"].as_str().or(delta["image"]["source"]["bytes"].as_str())
        {
            self.bytes.extend(decode_base64(more).unwrap_or_default());
        }
    }

    fn into_block(self) -> String {
        let Self { mut start, text, arguments, citations, reasoning, signature, bytes, results } = self;
        if let Some(call) = start.get("toolUse") {
            // A call without arguments has no deltas, and the token limit may cut them short.
            let input = Json::checked(&arguments).map_or("{}", |input| input.0);
            return format!(r#"{{"toolUse":{}}}"#, Json(&call.to_string()).with("input", input));
        }
        let bytes = BASE64_STANDARD.encode(bytes);
        let block = if let Some(Value::Object(result)) = start.get_mut("toolResult") {
            result.insert("content".into(), results.into());
            start
        } else if let Some(Value::Object(image)) = start.get_mut("image") {
            image.insert("source".into(), json!({"bytes": bytes}));
            start
        } else if !bytes.is_empty() {
            json!({"reasoningContent": {"redactedContent": bytes}})
        } else if let Some(text) = reasoning {
            json!({"reasoningContent": {"reasoningText": object!("text": text, "signature": signature)}})
        } else if !citations.is_empty() {
            json!({"citationsContent": {"content": [{"text": text}], "citations": citations}})
        } else {
            json!({"text": text})
        };
        block.to_string()
    }
}

fn index_of(event: &Event) -> Option<u64> {
    event.json().at(&[INDEX])?.number()
}
