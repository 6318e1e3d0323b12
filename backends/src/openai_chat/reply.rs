//! The route of Chat Completions, and its replies.

use serde_json::Value;

use super::{Chat, stream};
use crate::document::Document;
use crate::format::Format;
use crate::json::{Json, Object};
use crate::openai;
use crate::wire::{Author, Event, Hide, Relay, ReplyContent, Route, Wire, WireFacts, list};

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
            token_holds_reply: false,
        }
    }

    fn route(&self, path: &str) -> Option<Route> {
        path.ends_with("/chat/completions").then(|| Route::new(Format::OpenAiChat))
    }

    fn obstacle(&self, document: &Document) -> Option<&'static str> {
        (document.get("n").and_then(Json::number) > Some(1)).then_some("several choices (`n`)")
    }

    fn author(&self, message: &Object) -> Author {
        match message.word("role") {
            Some("assistant") => Author::Model(content_of(message)),
            Some("system" | "developer") => Author::System,
            _ => Author::Caller,
        }
    }

    fn gained(&self, reply: Json) -> Option<Vec<String>> {
        // An empty list of calls is refused. Some servers need `content`, which a stream of calls alone never has.
        let message = message_of(reply)?.keeping(|key, value| key != "tool_calls" || !value.is_blank());
        let has_content = Json(&message).object()?.member("content").is_some();
        Some(vec![if has_content { message } else { Json(&message).with("content", "null") }])
    }

    fn without(&self, reply: Json, hide: Hide) -> Option<String> {
        let Some(calls) = message_of(reply)?.at(&["tool_calls"]) else { return Some(reply.0.into()) };
        let kept = calls.items()?.into_iter().filter(|&call| !hide(call));
        Some(reply.replacing(calls, &list(kept.map(|call| call.0))))
    }

    fn joined(&self, earlier: Json, last: Json) -> Option<String> {
        let own = message_of(last)?;
        // The messages add up as the deltas of a stream would.
        let mut message = Json(&message_of(earlier)?.without(&["tool_calls"])).value();
        stream::merge(&mut message, Json(&own.without(&["tool_calls"])).value());
        let message = message.to_string();
        let with_calls = own.at(&["tool_calls"]).map(|calls| Json(&message).with("tool_calls", calls.0));
        Some(last.replacing(own, &with_calls.unwrap_or(message)))
    }

    fn is_refusal(&self, reply: Json) -> bool {
        let finish = choice_of(reply).and_then(|choice| choice.at(&["finish_reason"])?.word());
        let refusal = message_of(reply).and_then(|message| message.at(&["refusal"]));
        finish == Some("content_filter") || refusal.is_some_and(|words| !words.is_blank())
    }

    fn assemble(&self, events: &[Event]) -> String {
        stream::assemble(events)
    }

    fn words(&self, event: &Event) -> Option<String> {
        event.json().items_at(&["choices"]).first()?.at(&["delta", "content"])?.lossy_string()
    }

    fn closes(&self, event: &Event) -> bool {
        stream::closes(event)
    }

    fn relay(&self) -> Box<dyn Relay> {
        Box::new(stream::Stream::default())
    }

    fn error(&self, status: u16, message: &str) -> Value {
        openai::error(status, message)
    }
}

fn content_of(message: &Object) -> ReplyContent {
    let mut content = ReplyContent::saying(openai::words(message));
    // Gateways carry signed reasoning in members of their own.
    for key in ["reasoning_details", "thinking_blocks"] {
        for block in message.whole.items_at(&[key]) {
            if let Some(signature) = block.at(&["signature"]).or(block.at(&["data"])).and_then(Json::string) {
                content.add_signature(signature);
            }
        }
    }
    for call in message.whole.items_at(&["tool_calls"]) {
        if let Some(id) = call.at(&["id"]).and_then(Json::string) {
            content.add_call(id, call.at(&["function", "name"]).and_then(Json::word).unwrap_or_default());
        }
    }
    content
}

pub(super) fn choice_of(reply: Json) -> Option<Json> {
    reply.items_at(&["choices"]).first().copied()
}

fn message_of(reply: Json) -> Option<Json> {
    choice_of(reply)?.at(&["message"])
}
