//! The routes of Messages, on its three hosts, and its replies.

use serde_json::{Value, json};

use super::{Anthropic, stream};
use crate::alternating;
use crate::document::Document;
use crate::format::Format;
use crate::json::{Json, Object};
use crate::wire::{Author, Event, Framing, Hide, Relay, ReplyContent, Route, Wire, WireFacts, list};

const CREDIT: &str = "fallback_credit_token";
const RESUMPTION: &str = "resumption";
const CONTAINER: &str = "container";

impl Wire for Anthropic {
    fn wire_facts(&self) -> &'static WireFacts {
        &WireFacts {
            usage: "usage",
            output: &["output_tokens", "output_tokens_details"],
            total: "",
            user: &[&["metadata", "user_id"]],
            previous: None,
            send_history: "send the whole history without `thread`; the SDK's tool runner takes `thread=False`",
            drops_reasoning: false,
            token_holds_reply: false,
        }
    }

    fn route(&self, path: &str) -> Option<Route> {
        let route = Route::new(Format::Anthropic);
        if let Some((_, rest)) = path.split_once("/publishers/anthropic/models/") {
            let (model, method) = rest.rsplit_once(':')?;
            let counts = model == "count-tokens";
            let model = if counts { None } else { Some(model.into()) };
            let route = Route { model, counts, ..route };
            return matches!(method, "rawPredict" | "streamRawPredict").then_some(route);
        }
        let (rest, last) = path.rsplit_once('/')?;
        match last {
            // The threads of OpenAI's assistants have messages too.
            "messages" => (!rest.contains("/threads/")).then_some(route),
            "count_tokens" => rest.ends_with("/messages").then_some(Route { counts: true, ..route }),
            "invoke" | "invoke-with-response-stream" => {
                let (_, model) = rest.split_once("/model/")?;
                // An inference profile's ARN does not say whose model it stands for.
                let is_claude =
                    ["anthropic", "claude", "inference-profile"].iter().any(|it| model.contains(it));
                let streams = last != "invoke";
                is_claude.then_some(Route {
                    model: Some(model.into()),
                    streams,
                    framing: Framing::Binary,
                    ..route
                })
            }
            _ => None,
        }
    }

    fn author(&self, message: &Object) -> Author {
        match message.word("role") {
            Some("assistant") => Author::Model(content_of(message)),
            Some("system") => Author::System,
            _ => Author::Caller,
        }
    }

    fn gained(&self, reply: Json) -> Option<Vec<String>> {
        Some(vec![alternating::reply_message(reply.at(&["content"])?)?])
    }

    fn without(&self, reply: Json, hide: Hide) -> Option<String> {
        let content = reply.at(&["content"])?;
        let kept = content.items()?.into_iter().filter(|&block| block.kind() != "tool_use" || !hide(block));
        Some(reply.replacing(content, &list(kept.map(|block| block.0))))
    }

    fn joined(&self, earlier: Json, last: Json) -> Option<String> {
        let joined = last.prepending("content", earlier.items_at(&["content"]));
        Some(match (last.at(&[CONTAINER]), earlier.at(&[CONTAINER])) {
            (None, Some(container)) => Json(&joined).with(CONTAINER, container.0),
            _ => joined,
        })
    }

    fn is_refusal(&self, reply: Json) -> bool {
        reply.at(&["stop_reason"]).and_then(Json::word) == Some("refusal")
    }

    fn issued_token(&self, reply: Json) -> Option<String> {
        let details = reply.at(&["stop_details"])?;
        details.at(&[RESUMPTION, "token"]).or(details.at(&[CREDIT]))?.string()
    }

    fn presented_token(&self, request: &Document) -> Option<String> {
        let credit = request.at(&[CREDIT, "token"]).or(request.get(CREDIT));
        request.at(&[RESUMPTION, "token"]).or(credit)?.string()
    }

    fn follow(&self, request: &mut Document, reply: Json) {
        request.remove(CREDIT);
        if let Some(resumption) =
            request.get(RESUMPTION).filter(|resumption| resumption.at(&["token"]).is_some())
        {
            let without_token = Json(&resumption.without(&["token"])).value();
            request.set(RESUMPTION, &without_token);
        }
        if let Some(id) = reply.at(&[CONTAINER, "id"]) {
            // A request names its container by a bare id, or by an object that also lists skills.
            let container = match request.get(CONTAINER) {
                Some(own) if own.object().is_some() => Json(&own.with("id", id.0)).value(),
                _ => id.value(),
            };
            request.set(CONTAINER, &container);
        }
    }

    fn assemble(&self, events: &[Event]) -> String {
        stream::assemble(events)
    }

    fn words(&self, event: &Event) -> Option<String> {
        event.json().at(&["delta", "text"])?.lossy_string()
    }

    fn closes(&self, event: &Event) -> bool {
        stream::closes(event)
    }

    fn relay(&self) -> Box<dyn Relay> {
        Box::new(stream::Stream::new())
    }

    fn error(&self, status: u16, message: &str) -> Value {
        let kind = match status {
            413 => "request_too_large",
            500.. => "api_error",
            _ => "invalid_request_error",
        };
        json!({"type": "error", "error": {"type": kind, "message": message}})
    }

    fn is_last(&self, event: &Event) -> bool {
        event.json().kind() == "message_stop"
    }

    fn error_event(&self, error: Value) -> Event {
        Event::new(Some("error"), error.to_string())
    }
}

fn content_of(message: &Object) -> ReplyContent {
    let mut content = ReplyContent::saying(message.string("content").into_iter().collect());
    for block in message.whole.items_at(&["content"]).into_iter().filter_map(Json::object) {
        content.words.extend(block.string("text"));
        if let Some(signature) = block.string("signature") {
            content.add_signature(signature);
        }
        if block.word("type") == Some("tool_use")
            && let Some(id) = block.string("id")
        {
            content.add_call(id, block.word("name").unwrap_or_default());
        }
    }
    content
}
