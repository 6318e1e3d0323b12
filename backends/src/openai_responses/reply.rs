//! The routes of Responses, and its replies.

use serde_json::{Value, json};

use super::{Responses, stream};
use crate::document::Document;
use crate::format::Format;
use crate::json::{Json, Object};
use crate::openai;
use crate::wire::{Author, Event, Hide, Relay, ReplyContent, Route, Wire, WireFacts, list};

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
            token_holds_reply: false,
        }
    }

    fn route(&self, path: &str) -> Option<Route> {
        let counts = path.ends_with("/responses/input_tokens");
        let route = Route { counts, ..Route::new(Format::OpenAiResponses) };
        (counts || path.ends_with("/responses")).then_some(route)
    }

    fn obstacle(&self, document: &Document) -> Option<&'static str> {
        document.get("background").is_some_and(Json::is_true).then_some("a `background` response")
    }

    fn author(&self, item: &Object) -> Author {
        match (item.word("role"), item.word("type").unwrap_or_default()) {
            (Some("system" | "developer"), _) | (_, "additional_tools") => Author::System,
            (Some("assistant"), _) => Author::Model(ReplyContent::saying(openai::words(item))),
            (Some(_), _) => Author::Caller,
            (None, kind) if kind.ends_with("_output") => Author::Caller,
            (None, _) => {
                let mut content = ReplyContent::default();
                if let Some(signature) = item.string("encrypted_content") {
                    content.add_signature(signature);
                }
                if let Some(id) = item.string("call_id") {
                    content.add_call(id, item.word("name").unwrap_or_default());
                }
                Author::Model(content)
            }
        }
    }

    fn open_calls(&self, items: &[String]) -> usize {
        let mut open = Vec::new();
        for item in items.iter().filter_map(|item| Json(item).object()) {
            let kind = item.word("type").unwrap_or_default();
            let id = item.word("call_id");
            if kind.ends_with("_output") {
                // The server ran that call itself.
                open.retain(|&call| call != id);
            } else if kind == "mcp_approval_request" {
                open.push(item.word("id"));
            } else if id.is_some() && item.word("execution") != Some("server") {
                open.push(id);
            }
        }
        open.len()
    }

    fn gained(&self, reply: Json) -> Option<Vec<String>> {
        Some(reply.at(&["output"])?.items()?.into_iter().map(|item| item.0.to_owned()).collect())
    }

    fn without(&self, reply: Json, hide: Hide) -> Option<String> {
        let output = reply.at(&["output"])?;
        let kept = output.items()?.into_iter().filter(|&item| !stream::is_call(item) || !hide(item));
        Some(reply.replacing(output, &list(kept.map(|item| item.0))))
    }

    fn joined(&self, earlier: Json, last: Json) -> Option<String> {
        Some(last.prepending("output", earlier.items_at(&["output"])))
    }

    fn is_refusal(&self, reply: Json) -> bool {
        let reason = reply.at(&["incomplete_details", "reason"]).and_then(Json::word);
        let mut parts = reply.items_at(&["output"]).into_iter().flat_map(|item| item.items_at(&["content"]));
        reason == Some("content_filter") || parts.any(|part| part.kind() == "refusal")
    }

    fn assemble(&self, events: &[Event]) -> String {
        stream::assemble(events)
    }

    fn words(&self, event: &Event) -> Option<String> {
        if event.json().kind() != "response.output_text.delta" {
            return None;
        }
        event.json().at(&["delta"])?.lossy_string()
    }

    fn closes(&self, event: &Event) -> bool {
        stream::closes(event)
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
