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
        let (item, is_done) = (event.json().at(&["item"]), event.json().kind() == DONE);
        if item.is_some_and(is_call) && self.blocks.held(index).is_none() {
            self.blocks.hold(index);
        }
        let is_hidden = is_done && item.is_some_and(|item| is_call(item) && hide(item));
        self.items.extend(item.filter(|_| is_done && !is_hidden).map(|item| item.0.to_owned()));
        self.blocks.take(index, event, out);
        if is_done {
            self.blocks.release(index, is_hidden, out);
        }
    }

    /// Passes events on, with no gap in their numbers.
    fn pass(&mut self, events: impl IntoIterator<Item = Event>, out: &mut Vec<Event>) {
        for event in events {
            let own = event.json().at(&[SEQUENCE]).and_then(Json::number);
            let number = own.map(|own| self.sequence.map_or(own, |last| last.saturating_add(1)));
            self.sequence = number.or(self.sequence);
            out.push(number.into_iter().fold(event, |event, number| event.numbered(SEQUENCE, number)));
        }
    }
}

impl Relay for Stream {
    fn take(&mut self, event: Event, hide: Hide, out: &mut Vec<Event>) {
        let (json, mut passed) = (event.json(), Vec::new());
        if json.kind().starts_with("response.output_item.") {
            self.begun += u64::from(!self.is_open);
            self.is_open = json.kind() != DONE;
        }
        let is_of_item = json.at(&["item"]).is_some()
            || self.is_open && json.at(&["delta"]).or(json.at(&["item_id"])).is_some();
        let index = json.at(&["output_index"]).and_then(Json::number);
        match (index.or(self.begun.checked_sub(1).filter(|_| is_of_item)), json.at(&["response"])) {
            (Some(index), _) => self.take_item(index, event, hide, &mut passed),
            (None, Some(response)) if closes(&event) || json.kind() == "response.failed" => {
                let output = response.items_at(&["output"]);
                let kept: Vec<_> =
                    output.iter().filter(|&&it| !is_call(it) || !hide(it)).map(|it| it.0).collect();
                self.tail.push(match kept.len() == output.len() {
                    true => event.clone(),
                    false => event.with(json.replacing(response, &response.with("output", &list(kept)))),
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
        (self.begun, self.is_open, self.tail, self.is_first_round) = (0, false, Vec::new(), false);
    }

    fn end(&mut self, usage: Option<&Value>, out: &mut Vec<Event>) {
        let id = self.opening.as_deref().and_then(|opening| Json(opening).at(&["id"]));
        let joined = |event: Event| {
            let Some(own) = event.json().at(&["response"]).filter(|_| !self.is_first_round) else {
                return event;
            };
            let output = own.items_at(&["output"]).into_iter().map(|item| item.0.to_owned()).collect();
            let output =
                Some(output).filter(|items: &Vec<_>| !items.is_empty()).unwrap_or(self.items.clone());
            let changes = [
                ("output", Some(list([&self.earlier[..], &output].concat()))),
                ("id", id.map(|id| id.0.to_owned())),
                ("usage", usage.map(Value::to_string)),
            ];
            let changes = changes.into_iter().filter_map(|(key, value)| Some((key, value?)));
            let response =
                changes.fold(own.0.to_owned(), |response, (key, value)| Json(&response).with(key, &value));
            event.with(event.json().replacing(own, &response))
        };
        let events: Vec<_> = std::mem::take(&mut self.tail).into_iter().map(joined).collect();
        self.pass(events, out);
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

pub(super) fn assemble(events: &[Event]) -> Option<String> {
    let response = events.iter().rfind(|event| closes(event))?.json().at(&["response"])?;
    // Some hosts leave the output out of the closing event.
    let done = events.iter().map(Event::json).filter(|event| event.kind() == DONE);
    Some(match list(done.filter_map(|event| Some(event.at(&["item"])?.0))) {
        items if items == "[]" && response.at(&["output"]).is_some() => response.0.to_owned(),
        items => response.with("output", &items),
    })
}

pub(super) fn is_call(item: Json) -> bool {
    matches!(item.kind(), "function_call" | "custom_tool_call")
}

pub(super) fn closes(event: &Event) -> bool {
    matches!(event.json().kind(), "response.completed" | "response.incomplete")
}
