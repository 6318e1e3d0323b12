//! Tells a request's format from its shape.

use tersec_ir::{Error, ErrorKind, Result};

use super::Format;
use crate::document::Document;
use crate::json::{Json, Object};

const ANTHROPIC_KEYS: [&str; 5] =
    ["system", "stop_sequences", "cache_control", "anthropic_version", "output_config"];
const CHAT_KEYS: [&str; 8] = [
    "max_completion_tokens",
    "response_format",
    "stream_options",
    "reasoning_effort",
    "parallel_tool_calls",
    "stop",
    "n",
    "seed",
];

impl Document {
    /// The format that the request is in. Plain text turns are valid in two, so `model` decides.
    pub fn format(&self, model: Option<&str>) -> Result<Format> {
        let has = |key: &str| self.member(key).is_some();
        if has("contents") {
            return Ok(Format::Gemini);
        }
        if !has("messages") {
            let responses = ["input", "previous_response_id", "conversation", "prompt"].into_iter().any(has);
            let message = "not a request in a known format: it has no `messages`, `input` or `contents`";
            return responses
                .then_some(Format::OpenAiResponses)
                .ok_or_else(|| Error::new(ErrorKind::Input, message).within("$"));
        }
        let objects = |key| self.list(key).iter().filter_map(|unit| Json(unit).object());
        let by_content = objects("tools").find_map(|tool| of_tool(&tool)).or_else(|| {
            let opens_with_system =
                objects("messages").next().is_some_and(|first| first.word("role") == Some("system"));
            let by_messages = || objects("messages").find_map(|message| of_message(&message));
            by_messages().or(opens_with_system.then_some(Format::OpenAiChat))
        });
        let by_keys = || {
            let anthropic = ANTHROPIC_KEYS.into_iter().any(has).then_some(Format::Anthropic);
            anthropic.or(CHAT_KEYS.into_iter().any(has).then_some(Format::OpenAiChat))
        };
        // Read as Chat, a request gets no cache markers, so that is the reading which cannot break it.
        let is_claude =
            model.is_some_and(|model| model.starts_with("claude")) && (has("max_tokens") || has("thinking"));
        Ok(by_content.or_else(by_keys).unwrap_or(if is_claude {
            Format::Anthropic
        } else {
            Format::OpenAiChat
        }))
    }
}

fn of_tool(tool: &Object) -> Option<Format> {
    let chat = tool.get("function").or(tool.get("custom")).map(|_| Format::OpenAiChat);
    chat.or(tool.get("name").map(|_| Format::Anthropic))
}

fn of_message(message: &Object) -> Option<Format> {
    if message.get("tool_calls").is_some() || matches!(message.word("role"), Some("tool" | "developer")) {
        return Some(Format::OpenAiChat);
    }
    message.get("content")?.items()?.into_iter().find_map(|block| match block.at(&["type"])?.word()? {
        "tool_use" | "tool_result" | "image" | "document" | "thinking" | "redacted_thinking" => {
            Some(Format::Anthropic)
        }
        "image_url" | "input_audio" | "file" => Some(Format::OpenAiChat),
        _ => None,
    })
}
