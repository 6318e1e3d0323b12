//! The routes of Messages, on its three hosts, and its replies.

use serde_json::{Value, json};

use super::{Anthropic, stream};
use crate::format::Format;
use crate::json::{Json, Object};
use crate::wire::{Event, Framing, Hide, Relay, Route, Said, Voice, Wire, WireFacts, list};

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
        }
    }

    fn route(&self, path: &str) -> Option<Route> {
        let route = Route::new(Format::Anthropic);
        if let Some((_, rest)) = path.split_once("/publishers/anthropic/models/") {
            let (model, method) = rest.rsplit_once(':')?;
            let counts = model == "count-tokens";
            let route = Route { model: (!counts).then(|| model.into()), counts, ..route };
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
                let (model, streams) = (Some(model.into()), last != "invoke");
                is_claude.then_some(Route { model, streams, framing: Framing::Binary, ..route })
            }
            _ => None,
        }
    }

    fn voice(&self, message: &Object) -> Voice {
        match message.word("role") {
            Some("assistant") => {
                let mut said =
                    Said { words: message.string("content").into_iter().collect(), ..Said::default() };
                for block in message.whole.items_at(&["content"]).into_iter().filter_map(Json::object) {
                    let id = block.string("id").filter(|_| block.word("type") == Some("tool_use"));
                    said.words.extend(block.string("text"));
                    said.proofs.extend(block.string("signature").or(id.clone()));
                    said.calls.extend(id);
                }
                Voice::Model(said)
            }
            Some("system") => Voice::Prompt,
            _ => Voice::Caller,
        }
    }

    fn gained(&self, reply: Json) -> Option<Vec<String>> {
        // The API writes blank text that it does not take back.
        let is_blank =
            |block: &Json| block.at(&["text"]).and_then(Json::string).is_some_and(|it| it.trim().is_empty());
        let blocks = reply.at(&["content"])?.items()?.into_iter().filter(|block| !is_blank(block));
        Some(vec![format!(r#"{{"role":"assistant","content":{}}}"#, list(blocks.map(|block| block.0)))])
    }

    fn without(&self, reply: Json, hide: Hide) -> Option<String> {
        let content = reply.at(&["content"])?;
        let kept = content.items()?.into_iter().filter(|&block| block.kind() != "tool_use" || !hide(block));
        Some(reply.replacing(content, &list(kept.map(|block| block.0))))
    }

    fn assemble(&self, events: &[Event]) -> Option<String> {
        stream::assemble(events)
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
