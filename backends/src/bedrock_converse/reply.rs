//! The routes of Converse, and its replies.

use serde_json::{Value, json};

use super::read::variant;
use super::{Converse, stream};
use crate::alternating;
use crate::format::Format;
use crate::json::{Json, Object};
use crate::wire::{Author, Event, Framing, Hide, Relay, ReplyContent, Route, Wire, WireFacts, list};

const CONTENT: &[&str] = &["output", "message", "content"];

impl Wire for Converse {
    fn wire_facts(&self) -> &'static WireFacts {
        &WireFacts {
            usage: "usage",
            output: &["outputTokens"],
            total: "totalTokens",
            user: &[],
            previous: None,
            send_history: "send the prompt itself, without `promptVariables`",
            drops_reasoning: false,
            token_holds_reply: false,
        }
    }

    fn route(&self, path: &str) -> Option<Route> {
        let (rest, method) = path.rsplit_once('/')?;
        let (_, model) = rest.split_once("/model/")?;
        let streams = match method {
            "converse" => false,
            "converse-stream" => true,
            _ => return None,
        };
        let route = Route::new(Format::BedrockConverse);
        Some(Route { model: Some(model.into()), streams, framing: Framing::Binary, ..route })
    }

    fn author(&self, message: &Object) -> Author {
        match message.word("role") {
            Some("assistant") => Author::Model(content_of(message)),
            Some("system") => Author::System,
            _ => Author::Caller,
        }
    }

    fn gained(&self, reply: Json) -> Option<Vec<String>> {
        Some(vec![alternating::reply_message(reply.at(CONTENT)?)?])
    }

    fn without(&self, reply: Json, hide: Hide) -> Option<String> {
        let content = reply.at(CONTENT)?;
        let kept = content.items()?.into_iter().filter(|&block| !hide(block));
        Some(reply.replacing(content, &list(kept.map(|block| block.0))))
    }

    fn joined(&self, earlier: Json, last: Json) -> Option<String> {
        let message = last.at(&["output", "message"])?;
        Some(last.replacing(message, &message.prepending("content", earlier.items_at(CONTENT))))
    }

    fn is_refusal(&self, reply: Json) -> bool {
        let reason = reply.at(&["stopReason"]).and_then(Json::word);
        matches!(reason, Some("guardrail_intervened" | "content_filtered"))
    }

    fn assemble(&self, events: &[Event]) -> String {
        stream::assemble(events)
    }

    fn words(&self, event: &Event) -> Option<String> {
        event.json().at(&["delta", "text"])?.lossy_string()
    }

    fn closes(&self, event: &Event) -> bool {
        event.frame_type() == "messageStop"
    }

    fn relay(&self) -> Box<dyn Relay> {
        Box::new(stream::Stream::new())
    }

    fn error(&self, _status: u16, message: &str) -> Value {
        json!({"message": message})
    }

    fn error_event(&self, error: Value) -> Event {
        Event::new(None, json!({"error": error}).to_string())
    }
}

fn content_of(message: &Object) -> ReplyContent {
    let mut content = ReplyContent::default();
    for block in message.whole.items_at(&["content"]).into_iter().filter_map(Json::object) {
        let Some((kind, value)) = variant(&block) else { continue };
        let string = |path: &[&str]| value.at(path).and_then(Json::string);
        match kind {
            "text" => content.words.extend(value.string()),
            "citationsContent" => {
                let texts = value.items_at(&["content"]).into_iter();
                content.words.extend(texts.filter_map(|text| text.at(&["text"])?.string()));
            }
            "reasoningContent" => {
                content.add_signature(string(&["reasoningText", "signature"]).unwrap_or_default())
            }
            "toolUse" if value.kind() != "server_tool_use" => content
                .add_call(string(&["toolUseId"]).unwrap_or_default(), &string(&["name"]).unwrap_or_default()),
            _ => {}
        }
    }
    content
}
