//! The stream of Chat Completions: chunks of deltas to one message. Its calls are whole only at the end.

use serde_json::{Value, json};

use super::reply::choice_of;
use crate::json::Json;
use crate::wire::{Event, Hide, Relay, list};

const CALLS: &str = "tool_calls";
/// Strings that a later delta repeats, and does not continue.
const NAMES: [&str; 5] = ["role", "id", "type", "name", "format"];

#[derive(Default)]
pub(super) struct Stream {
    calls: Vec<Value>,
    /// The chunks that hold pieces of calls, with the call of each piece.
    held: Vec<(Event, Vec<usize>)>,
    /// The events from the one that ends the round.
    tail: Vec<Event>,
    has_role: bool,
    /// An earlier round named the role, and SDKs would append it to itself.
    drops_role: bool,
}

impl Relay for Stream {
    fn take(&mut self, mut event: Event, hide: Hide, out: &mut Vec<Event>) {
        if self.drops_role && delta_of(&event).is_some_and(|delta| delta.at(&["role"]).is_some()) {
            event = with_delta(&event, |delta| delta.without(&["role"]));
        }
        let closes = closes(&event);
        let pieces = delta_of(&event).map_or(Vec::new(), |delta| delta.items_at(&[CALLS]));
        let places: Vec<_> = pieces.into_iter().map(|piece| add(&mut self.calls, piece.value())).collect();
        self.has_role |= delta_of(&event).is_some_and(|delta| delta.at(&["role"]).is_some());
        if places.is_empty() && !closes && self.tail.is_empty() {
            return out.push(event);
        }
        if places.is_empty() {
            self.tail.push(event);
        } else if closes {
            self.held.push((unfinished(&event), places));
            self.tail.push(with_delta(&event, |_| "{}".into()));
        } else if delta_of(&event).is_some_and(|delta| says_more(delta, &[CALLS, "role"])) {
            out.push(with_delta(&event, |delta| delta.without(&[CALLS])));
            self.held.push((with_delta(&event, |delta| delta.keeping(|key, _| key == CALLS)), places));
        } else {
            self.held.push((event, places));
        }
        if closes {
            self.release(hide, out);
        }
    }

    fn go_on(&mut self, out: &mut Vec<Event>) {
        let says = |event: &&Event| delta_of(event).is_some_and(|delta| says_more(delta, &[]));
        out.extend(self.tail.iter().filter(says).map(unfinished));
        *self = Self { drops_role: self.drops_role || self.has_role, ..Self::default() };
    }

    fn end(&mut self, usage: Option<&Value>, out: &mut Vec<Event>) {
        out.extend(self.tail.drain(..).map(|event| match usage.zip(event.json().at(&["usage"])) {
            Some((usage, own)) => event.with(event.json().replacing(own, &usage.to_string())),
            None => event,
        }));
    }

    fn is_closing(&self) -> bool {
        !self.tail.is_empty()
    }

    fn holds_call(&self) -> bool {
        !self.held.is_empty()
    }

    fn ping(&mut self) -> Option<Event> {
        Some(Event::filler(": ping\n\n"))
    }
}

impl Stream {
    fn release(&mut self, hide: Hide, out: &mut Vec<Event>) {
        let is_kept: Vec<_> =
            self.calls.drain(..).map(|call| !hide(Json(&whole(call).to_string()))).collect();
        if !is_kept.contains(&false) {
            return out.extend(self.held.drain(..).map(|(event, _)| event));
        }
        for (event, places) in self.held.drain(..) {
            let event = with_delta(&event, |delta| {
                let kept = delta.items_at(&[CALLS]).into_iter().zip(&places).filter(|&(_, &at)| is_kept[at]);
                let rank = |place: usize| is_kept[..place].iter().filter(|&&is_kept| is_kept).count();
                match list(kept.map(|(piece, &place)| piece.with("index", &rank(place).to_string()))) {
                    pieces if pieces == "[]" => delta.without(&[CALLS]),
                    pieces => delta.with(CALLS, &pieces),
                }
            });
            if delta_of(&event).is_some_and(|delta| says_more(delta, &[])) {
                out.push(event);
            }
        }
    }
}

pub(super) fn assemble(events: &[Event]) -> String {
    let mut message = json!({"role": "assistant"});
    for event in events {
        merge(&mut message, delta_of(event).map(Json::value).unwrap_or_default());
    }
    if let Some(Value::Array(calls)) = message.get_mut(CALLS) {
        *calls = calls.drain(..).map(whole).collect();
    }
    let finish = events.iter().find_map(finish_of).map(Json::value);
    let usage = events.iter().rev().find_map(usage_of).map(Json::value);
    let tier = events.iter().rev().find_map(|event| event.json().at(&["service_tier"])).map(Json::value);
    json!({"choices": [{"message": message, "finish_reason": finish}], "usage": usage, "service_tier": tier})
        .to_string()
}

/// Groq and Moonshot have places of their own for it.
fn usage_of(event: &Event) -> Option<Json<'_>> {
    let chunk = event.json();
    let in_choice = || chunk.items_at(&["choices"]).first()?.at(&["usage"]);
    chunk.at(&["usage"]).or_else(|| chunk.at(&["x_groq", "usage"])).or_else(in_choice)
}

/// Adds a delta, with whatever members a gateway has put in it.
pub(super) fn merge(into: &mut Value, delta: Value) {
    match (into, delta) {
        (_, Value::Null) => {}
        (Value::Object(members), Value::Object(more)) => {
            for (key, value) in more {
                let is_name = NAMES.contains(&&*key);
                let member = members.entry(key).or_insert(Value::Null);
                if !is_name || *member != value {
                    merge(member, value);
                }
            }
        }
        (Value::String(text), Value::String(more)) => text.push_str(&more),
        (Value::Array(items), Value::Array(more)) => {
            for piece in more {
                add(items, piece);
            }
        }
        (into, Value::Array(more)) => {
            *into = json!([]);
            merge(into, more.into());
        }
        (into, delta) => *into = delta,
    }
}

/// Adds a piece to the element that it continues, or as a new one, and returns that element's place.
fn add(items: &mut Vec<Value>, piece: Value) -> usize {
    let is_given = |value: &Value| !value.is_null() && value != "";
    let is_continued = |item: &Value| {
        // Some servers number every call 0, or not at all, and tell them apart by id alone.
        let differs = |key: &str| is_given(&item[key]) && is_given(&piece[key]) && item[key] != piece[key];
        let is_sealed = is_given(&item["signature"]) || is_given(&item["data"]);
        item.is_object()
            && !is_sealed
            && item["index"] == piece["index"]
            && !differs("id")
            && !differs("type")
    };
    let place = items.iter().rposition(is_continued).unwrap_or(items.len());
    items.resize(items.len().max(place + 1), Value::Null);
    merge(&mut items[place], piece);
    place
}

/// A call as a request holds it.
fn whole(mut call: Value) -> Value {
    if let Value::Object(members) = &mut call {
        members.shift_remove("index");
        members.entry("type").or_insert(json!("function"));
        if let Some(Value::Object(function)) = members.get_mut("function") {
            function.entry("arguments").or_insert(json!(""));
        }
    }
    call
}

fn finish_of(event: &Event) -> Option<Json<'_>> {
    choice_of(event.json())?.at(&["finish_reason"]).filter(|reason| !reason.is_blank())
}

fn delta_of(event: &Event) -> Option<Json<'_>> {
    choice_of(event.json())?.at(&["delta"])
}

fn with_delta(event: &Event, change: impl FnOnce(Json) -> String) -> Event {
    delta_of(event).map_or(event.clone(), |delta| event.with(event.json().replacing(delta, &change(delta))))
}

fn says_more(delta: Json, than: &[&str]) -> bool {
    delta.keeping(|key, value| !than.contains(&key) && !value.is_blank()) != "{}"
}

pub(super) fn closes(event: &Event) -> bool {
    event.is_done || finish_of(event).is_some()
}

/// The chunk without what ends a reply.
fn unfinished(event: &Event) -> Event {
    let Some(choice) = choice_of(event.json()) else { return event.clone() };
    event.with(
        Json(&event.json().replacing(choice, &choice.with("finish_reason", "null"))).without(&["usage"]),
    )
}
