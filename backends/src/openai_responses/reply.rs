//! The routes of Responses, and its replies.

use serde_json::{Value, json};

use super::{Responses, stream};
use crate::document::Document;
use crate::format::Format;
use crate::json::{Json, Object};
use crate::openai;
use crate::wire::{Event, Hide, Relay, Route, Said, Voice, Wire, WireFacts, list};

impl Wire for Responses {
    fn wire_facts(&self) -> &'static WireFacts {
        &WireFacts {
            usage: "usage",
            output: &["output_tokens", "output_tokens_details"],
            total: "total_tokens",
            user: &[&["user"], &["safety_identifier"]],
            previous: Some("previous_response_id"),
            send_history: "send the whole history without `previous_response_id`, `conversation` or item references",
            drops_reasoning: true,
        }
    }

    fn route(&self, path: &str) -> Option<Route> {
        let counts = path.ends_with("/responses/input_tokens");
        (counts || path.ends_with("/responses"))
            .then(|| Route { counts, ..Route::new(Format::OpenAiResponses) })
    }

    fn obstacle(&self, document: &Document) -> Option<&'static str> {
        document.get("background").is_some_and(Json::is_true).then_some("a `background` response")
    }

    fn voice(&self, item: &Object) -> Voice {
        match (item.word("role"), item.whole.kind()) {
            (Some("system" | "developer"), _) | (_, "additional_tools") => Voice::Prompt,
            (Some("assistant"), _) => Voice::Model(Said { words: openai::words(item), ..Said::default() }),
            (Some(_), _) => Voice::Caller,
            (None, kind) if kind.ends_with("_output") => Voice::Caller,
            (None, _) => {
                let calls: Vec<_> = item.string("call_id").into_iter().collect();
                Voice::Model(Said { words: Vec::new(), proofs: calls.clone(), calls })
            }
        }
    }

    fn gained(&self, reply: Json) -> Option<Vec<String>> {
        Some(reply.at(&["output"])?.items()?.into_iter().map(|item| item.0.to_owned()).collect())
    }

    fn without(&self, reply: Json, hide: Hide) -> Option<String> {
        let output = reply.at(&["output"])?;
        let kept = output.items()?.into_iter().filter(|&item| !stream::is_call(item) || !hide(item));
        Some(reply.replacing(output, &list(kept.map(|item| item.0))))
    }

    fn assemble(&self, events: &[Event]) -> Option<String> {
        stream::assemble(events)
    }

    fn relay(&self) -> Box<dyn Relay> {
        Box::new(stream::Stream::new())
    }

    fn error(&self, status: u16, message: &str) -> Value {
        openai::error(status, message)
    }

    fn is_last(&self, event: &Event) -> bool {
        stream::closes(event)
    }

    /// The documented event has the message at its top, and the SDKs raise only if it has an `error`.
    fn error_event(&self, body: Value) -> Event {
        let error = &body["error"];
        let event =
            json!({"type": "error", "code": error["code"], "message": error["message"], "error": error});
        Event::new(Some("error"), event.to_string())
    }
}
