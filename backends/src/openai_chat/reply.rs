//! The route of Chat Completions, and its replies.

use serde_json::Value;

use super::{Chat, stream};
use crate::document::Document;
use crate::format::Format;
use crate::json::{Json, Object};
use crate::openai;
use crate::wire::{Event, Hide, Relay, Route, Said, Voice, Wire, WireFacts, list};

impl Wire for Chat {
    fn wire_facts(&self) -> &'static WireFacts {
        &WireFacts {
            usage: "usage",
            output: &["completion_tokens", "completion_tokens_details"],
            total: "total_tokens",
            user: &[&["user"], &["safety_identifier"]],
            previous: None,
            send_history: "send the whole history",
            drops_reasoning: false,
        }
    }

    fn route(&self, path: &str) -> Option<Route> {
        path.ends_with("/chat/completions").then(|| Route::new(Format::OpenAiChat))
    }

    fn obstacle(&self, document: &Document) -> Option<&'static str> {
        (document.get("n").and_then(Json::number) > Some(1)).then_some("several choices (`n`)")
    }

    fn voice(&self, message: &Object) -> Voice {
        match message.word("role") {
            Some("assistant") => {
                let calls = message.whole.items_at(&["tool_calls"]).into_iter();
                let calls: Vec<_> = calls.filter_map(|call| call.at(&["id"])?.string()).collect();
                Voice::Model(Said { words: openai::words(message), proofs: calls.clone(), calls })
            }
            Some("system" | "developer") => Voice::Prompt,
            _ => Voice::Caller,
        }
    }

    fn gained(&self, reply: Json) -> Option<Vec<String>> {
        // Requests take neither annotations nor an empty list of calls.
        Some(vec![message_of(reply)?.keeping(|key, value| key != "annotations" && !value.is_blank())])
    }

    fn without(&self, reply: Json, hide: Hide) -> Option<String> {
        let Some(calls) = message_of(reply)?.at(&["tool_calls"]) else { return Some(reply.0.into()) };
        let kept = calls.items()?.into_iter().filter(|&call| !hide(call));
        Some(reply.replacing(calls, &list(kept.map(|call| call.0))))
    }

    fn assemble(&self, events: &[Event]) -> Option<String> {
        stream::assemble(events)
    }

    fn relay(&self) -> Box<dyn Relay> {
        Box::new(stream::Stream::default())
    }

    fn error(&self, status: u16, message: &str) -> Value {
        openai::error(status, message)
    }
}

fn message_of(reply: Json) -> Option<Json> {
    reply.items_at(&["choices"]).first()?.at(&["message"])
}
