//! The stream of Gemini: each event is a reply with some of the parts, and a call comes whole.

use serde_json::{Value, json};

use super::reply::{candidate_of, kept, parts_of};
use crate::json::Json;
use crate::wire::{Event, Hide, Relay, list};

pub(super) const USAGE: &str = "usageMetadata";
pub(super) const FINISH: &str = "finishReason";
/// What Gemini itself sends in an event that has nothing to say.
const NOTHING: &str = r#"[{"text":""}]"#;

#[derive(Default)]
pub(super) struct Stream {
    /// That of a hidden call, for the next call that is shown.
    signature: Option<String>,
    /// The events from the one that ends the round.
    tail: Vec<Event>,
}

impl Relay for Stream {
    fn take(&mut self, mut event: Event, hide: Hide, out: &mut Vec<Event>) {
        let is_tail = closes(&event) || !self.tail.is_empty();
        if let Some(parts) = parts_of(event.json()) {
            let kept = kept(parts, hide, &mut self.signature);
            if !parts.items().into_iter().flatten().map(|part| part.0).eq(&kept) {
                if kept.is_empty() && !is_tail {
                    return;
                }
                let shown = if kept.is_empty() { NOTHING.to_owned() } else { list(kept) };
                event = event.with(event.json().replacing(parts, &shown));
            }
        }
        if is_tail { self.tail.push(event) } else { out.push(event) }
    }

    fn go_on(&mut self, out: &mut Vec<Event>) {
        for event in std::mem::take(self).tail {
            let says = parts_of(event.json()).is_some_and(|parts| parts.minified() != NOTHING);
            if says && let Some(candidate) = candidate_of(event.json()) {
                let unfinished =
                    event.json().replacing(candidate, &candidate.without(&[FINISH, "finishMessage"]));
                out.push(event.with(Json(&unfinished).without(&[USAGE])));
            }
        }
    }

    fn end(&mut self, usage: Option<&Value>, out: &mut Vec<Event>) {
        out.extend(self.tail.drain(..).map(|event| match usage {
            Some(usage) if event.json().object().is_some() => {
                event.with(event.json().with(USAGE, &usage.to_string()))
            }
            _ => event,
        }));
    }

    fn is_closing(&self) -> bool {
        !self.tail.is_empty()
    }

    fn holds_call(&self) -> bool {
        false
    }

    /// The SDKs take a comment for the start of an error.
    fn ping(&mut self) -> Option<Event> {
        Some(Event::filler("\n\n"))
    }
}

pub(super) fn assemble(events: &[Event]) -> String {
    let mut parts = Vec::<String>::new();
    let all = events.iter().filter_map(|event| parts_of(event.json())?.items()).flatten().collect::<Vec<_>>();
    // A part with anything more than text, such as a signature, is never merged.
    let is_text = |part: Json| part.at(&["text"]).is_some() && part.without(&["text", "thought"]) == "{}";
    let is_thought = |part: Json| part.at(&["thought"]).is_some_and(Json::is_true);
    for run in all.chunk_by(|&a, &b| is_text(a) && is_text(b) && is_thought(a) == is_thought(b)) {
        let text: String = run.iter().filter_map(|part| part.at(&["text"])?.lossy_string()).collect();
        if !is_text(run[0]) {
            parts.push(run[0].0.to_owned());
        } else if !text.is_empty() {
            parts.push(run[0].with("text", &json!(text).to_string()));
        }
    }
    let usage =
        events.iter().rev().find_map(|event| event.json().at(&[USAGE])).map_or("null", |usage| usage.0);
    let ending = events.iter().rfind(|event| closes(event)).and_then(|event| candidate_of(event.json()));
    let candidate = ending.unwrap_or(Json("{}")).with("content", &format!(r#"{{"parts":{}}}"#, list(parts)));
    format!(r#"{{"candidates":[{candidate}],"{USAGE}":{usage}}}"#)
}

pub(super) fn closes(event: &Event) -> bool {
    candidate_of(event.json()).is_some_and(|candidate| candidate.at(&[FINISH]).is_some())
}
