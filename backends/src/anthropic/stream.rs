//! The stream of Messages: numbered blocks, each with a start, deltas and a stop.

use rustc_hash::FxHashMap;
use serde_json::{Map, Value, json};

use crate::json::Json;
use crate::wire::{Blocks, Event, Hide, Relay, list};

pub(super) struct Stream {
    blocks: Blocks,
    has_started: bool,
    /// The events from the one that ends the round.
    tail: Vec<Event>,
}

impl Stream {
    pub fn new() -> Self {
        Self { blocks: Blocks::new("index"), has_started: false, tail: Vec::new() }
    }
}

impl Relay for Stream {
    fn take(&mut self, event: Event, hide: Hide, out: &mut Vec<Event>) {
        let json = event.json();
        match (json.kind(), index_of(&event)) {
            // A stream starts once, however many rounds it has.
            ("message_start", _) if self.has_started => {}
            ("message_start", _) => {
                self.has_started = true;
                out.push(event);
            }
            ("content_block_start", Some(index)) => {
                if json.at(&["content_block"]).is_some_and(|block| block.kind() == "tool_use") {
                    self.blocks.hold(index);
                }
                self.blocks.take(index, event, out);
            }
            ("content_block_stop", Some(index)) => {
                let is_withdrawn = is_withdrawn(&event);
                self.blocks.take(index, event, out);
                // A call that was taken back is not to be run or answered, so nobody needs to see it.
                if let Some(call) = self.blocks.held(index).map(|events| block(events.iter())) {
                    self.blocks.release(index, is_withdrawn || hide(Json(&call)), out);
                }
                if is_withdrawn {
                    self.blocks.withdraw(index);
                }
            }
            (kind, Some(index)) if kind.starts_with("content_block") => self.blocks.take(index, event, out),
            _ if closes(&event) || !self.tail.is_empty() => self.tail.push(event),
            _ => out.push(event),
        }
    }

    fn go_on(&mut self, out: &mut Vec<Event>) {
        self.blocks.next_round();
        out.extend(self.tail.drain(..).filter(|event| !closes(event)));
    }

    fn end(&mut self, usage: Option<&Value>, out: &mut Vec<Event>) {
        out.extend(self.tail.drain(..).map(|event| match usage {
            Some(usage) if event.json().kind() == "message_delta" => {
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
        Some(Event::new(Some("ping"), json!({"type": "ping"}).to_string()))
    }
}

pub(super) fn assemble(events: &[Event]) -> String {
    let mut message = Map::new();
    let mut usage = Map::new();
    let mut blocks = Vec::<Vec<&Event>>::new();
    // An index is used again after its block was taken back, so it is not the block's place.
    let mut places = FxHashMap::default();
    for event in events {
        match (event.json().kind(), index_of(event)) {
            ("content_block_start", Some(index)) => {
                places.insert(index, blocks.len());
                blocks.push(vec![event]);
            }
            (_, Some(index)) => {
                if let Some(&place) = places.get(&index) {
                    blocks[place].push(event);
                }
            }
            ("message_start" | "message_delta", _) => {
                let value = event.json().value();
                let layers = [&value["message"], &value["delta"], &value];
                // Counts are cumulative, so a later one replaces an earlier one.
                usage.extend(layers.into_iter().flat_map(|layer| given(&layer["usage"])));
                let members = layers.into_iter().flat_map(given);
                message.extend(members.filter(|(key, _)| !matches!(&**key, "message" | "delta")));
            }
            _ => {}
        }
    }
    message.insert("usage".into(), usage.into());
    let kept = blocks.into_iter().filter(|events| !events.iter().copied().any(is_withdrawn));
    let content = list(kept.map(|events| block(events.into_iter())));
    Json(&Value::from(message).to_string()).with("content", &content)
}

/// The block that its events spell out.
fn block<'a>(events: impl Iterator<Item = &'a Event>) -> String {
    let mut block = Map::new();
    let mut arguments = String::new();
    for event in events.map(|event| event.json().value()) {
        block.extend(given(&event["content_block"]));
        for (key, value) in given(&event["delta"]) {
            match (&*key, block.get_mut(&key), value) {
                ("type", ..) => {}
                ("partial_json", _, Value::String(more)) => arguments.push_str(&more),
                ("text" | "thinking", Some(Value::String(text)), Value::String(more)) => text.push_str(&more),
                ("citation", _, citation) => {
                    if let Value::Array(all) = block.entry("citations").or_insert(json!([])) {
                        all.push(citation);
                    }
                }
                (.., value) => drop(block.insert(key, value)),
            }
        }
    }
    let block = Value::from(block).to_string();
    // Arguments that the token limit cut short stay empty.
    Json::checked(&arguments).map(|arguments| Json(&block).with("input", arguments.0)).unwrap_or(block)
}

/// The members of an object that are not `null`.
fn given(object: &Value) -> impl Iterator<Item = (String, Value)> {
    let members = object.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    members.map(|(key, value)| (key.clone(), value.clone()))
}

fn index_of(event: &Event) -> Option<u64> {
    event.json().at(&["index"])?.number()
}

fn is_withdrawn(event: &Event) -> bool {
    event.json().at(&["incomplete"]).is_some_and(Json::is_true)
}

pub(super) fn closes(event: &Event) -> bool {
    event.json().kind() == "message_stop" || event.json().at(&["delta", "stop_reason"]).is_some()
}
