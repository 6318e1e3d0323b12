//! The stream of Responses: numbered items between an opening and a closing copy of the response.

use serde_json::{Value, json};

use crate::json::Json;
use crate::wire::{Blocks, Event, Hide, Relay, list};

const SEQUENCE: &str = "sequence_number";
const DONE: &str = "response.output_item.done";

pub(super) struct Stream {
    blocks: Blocks,
    /// The items that have begun in this round, for servers that do not number events.
    begun: u64,
    is_open: bool,
    /// The response as the first round opened it. SDKs refuse a stream that ends under another id.
    opening: Option<String>,
    /// The items that earlier rounds showed, and those of this one.
    earlier: Vec<String>,
    items: Vec<String>,
    /// The events from the one that ends the round.
    tail: Vec<Event>,
    is_first_round: bool,
    sequence: Option<u64>,
}

impl Stream {
    pub fn new() -> Self {
        Self {
            blocks: Blocks::new("output_index"),
            begun: 0,
            is_open: false,
            opening: None,
            earlier: Vec::new(),
            items: Vec::new(),
            tail: Vec::new(),
            is_first_round: true,
            sequence: None,
        }
    }

    fn take_item(&mut self, index: u64, event: Event, hide: Hide, out: &mut Vec<Event>) {
        let item = event.json().at(&["item"]);
        let is_done = event.json().kind() == DONE;
        if item.is_some_and(is_call) && self.blocks.held(index).is_none() {
            self.blocks.hold(index);
        }
        let is_hidden = is_done && item.is_some_and(|item| is_call(item) && hide(item));
        if is_done && !is_hidden {
            self.items.extend(item.map(|item| item.0.to_owned()));
        }
        self.blocks.take(index, event, out);
        if is_done {
            self.blocks.release(index, is_hidden, out);
        }
    }

    /// Passes events on, with no gap in their numbers.
    fn pass(&mut self, events: impl IntoIterator<Item = Event>, out: &mut Vec<Event>) {
        for event in events {
            let Some(own) = event.json().at(&[SEQUENCE]).and_then(Json::number) else {
                out.push(event);
                continue;
            };
            let number = self.sequence.map_or(own, |last| last.saturating_add(1));
            self.sequence = Some(number);
            out.push(event.numbered(SEQUENCE, number));
        }
    }

    /// The last round's closing copy of the response, made to stand for all rounds.
    fn whole_response(&self, last: Json, usage: Option<&Value>) -> String {
        let mut output: Vec<_> = last.items_at(&["output"]).iter().map(|item| item.0.to_owned()).collect();
        if output.is_empty() {
            output.clone_from(&self.items);
        }
        let mut response = last.with("output", &list([&self.earlier[..], &output].concat()));
        if let Some(id) = self.opening.as_deref().and_then(|opening| Json(opening).at(&["id"])) {
            response = Json(&response).with("id", id.0);
        }
        if let Some(usage) = usage {
            response = Json(&response).with("usage", &usage.to_string());
        }
        response
    }
}

impl Relay for Stream {
    fn take(&mut self, event: Event, hide: Hide, out: &mut Vec<Event>) {
        let json = event.json();
        let mut passed = Vec::new();
        if json.kind().starts_with("response.output_item.") {
            self.begun += u64::from(!self.is_open);
            self.is_open = json.kind() != DONE;
        }
        let is_of_item = json.at(&["item"]).is_some()
            || self.is_open && json.at(&["delta"]).or(json.at(&["item_id"])).is_some();
        let mut index = json.at(&["output_index"]).and_then(Json::number);
        if index.is_none() && is_of_item {
            index = self.begun.checked_sub(1);
        }
        match (index, json.at(&["response"])) {
            (Some(index), _) => self.take_item(index, event, hide, &mut passed),
            (None, Some(response)) if closes(&event) || json.kind() == "response.failed" => {
                let output = response.items_at(&["output"]);
                let kept: Vec<_> =
                    output.iter().filter(|&&it| !is_call(it) || !hide(it)).map(|it| it.0).collect();
                self.tail.push(if kept.len() == output.len() {
                    event.clone()
                } else {
                    event.with(json.replacing(response, &response.with("output", &list(kept))))
                });
            }
            _ if !self.tail.is_empty() => self.tail.push(event),
            (None, Some(_)) if !self.is_first_round => {}
            (None, response) => {
                self.opening = self.opening.take().or(response.map(|response| response.0.to_owned()));
                passed.push(event);
            }
        }
        self.pass(passed, out);
    }

    fn go_on(&mut self, _out: &mut Vec<Event>) {
        self.blocks.next_round();
        self.earlier.append(&mut self.items);
        self.begun = 0;
        self.is_open = false;
        self.tail.clear();
        self.is_first_round = false;
    }

    fn end(&mut self, usage: Option<&Value>, out: &mut Vec<Event>) {
        let mut tail = std::mem::take(&mut self.tail);
        if !self.is_first_round {
            for event in &mut tail {
                if let Some(own) = event.json().at(&["response"]) {
                    *event = event.with(event.json().replacing(own, &self.whole_response(own, usage)));
                }
            }
        }
        self.pass(tail, out);
    }

    fn is_closing(&self) -> bool {
        !self.tail.is_empty()
    }

    fn holds_call(&self) -> bool {
        self.blocks.holds_any()
    }

    /// The API's own event, since clients that time silences do not count comments. None may precede the opening.
    fn ping(&mut self) -> Option<Event> {
        self.opening.as_ref()?;
        self.sequence = self.sequence.map(|last| last.saturating_add(1));
        let event = json!({"type": "keepalive", SEQUENCE: self.sequence.unwrap_or_default()});
        Some(Event::new(Some("keepalive"), event.to_string()))
    }
}

pub(super) fn assemble(events: &[Event]) -> String {
    let closing = events.iter().rfind(|event| closes(event));
    let response = closing.and_then(|event| event.json().at(&["response"])).unwrap_or(Json("{}"));
    // Some hosts leave the output out of the closing event.
    let done = events.iter().map(Event::json).filter(|event| event.kind() == DONE);
    match list(done.filter_map(|event| Some(event.at(&["item"])?.0))) {
        items if items == "[]" && response.at(&["output"]).is_some() => response.0.to_owned(),
        items => response.with("output", &items),
    }
}

pub(super) fn is_call(item: Json) -> bool {
    matches!(item.kind(), "function_call" | "custom_tool_call")
}

pub(super) fn closes(event: &Event) -> bool {
    matches!(event.json().kind(), "response.completed" | "response.incomplete")
}
