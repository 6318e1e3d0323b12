//! Writes and amends a Messages request.

use std::ops::Range;
use std::sync::Arc;

use serde_json::{Value, json};
use tersec_ir::{Lifetime, Refusals, Role, Tokens};

use super::Anthropic;
use crate::dialect::{Marking, WriteRequest};
use crate::document::Document;
use crate::draft::{Draft, Part, ToolChoice, ToolSpec, split_system, turns};
use crate::json::{Json, Raw, object, raw};
use crate::picture::ImageSource;

const DEFAULT_MAX_TOKENS: u64 = 4096;

impl WriteRequest for Anthropic {
    fn text_block(&self, text: &str) -> Raw {
        object!("type": "text", "text": text)
    }

    fn image_block(&self, source: &ImageSource) -> Raw {
        let source = match source {
            ImageSource::Inline { media_type, data } => {
                object!("type": "base64", "media_type": media_type, "data": data)
            }
            ImageSource::Url(url) => object!("type": "url", "url": url),
            ImageSource::File(id) => object!("type": "file", "file_id": id),
        };
        object!("type": "image", "source": source)
    }

    fn ask_for_no_output(&self, document: &mut Document) {
        document.set("max_tokens", &0);
    }

    fn marker(&self, marking: Marking) -> &'static str {
        match marking.lifetime {
            Lifetime::Long => r#""cache_control":{"type":"ephemeral","ttl":"1h"}"#,
            _ => r#""cache_control":{"type":"ephemeral"}"#,
        }
    }

    fn declaration(&self, tool: &ToolSpec) -> Raw {
        let schema = tool.schema_or_empty();
        let strict = tool.strict.then_some(true);
        object!("name": tool.name, "description": tool.description, "input_schema": schema, "strict": strict)
    }

    fn messages(&self, parts: &[Part]) -> Vec<Raw> {
        // Few models take a system message after the first turn, so later ones go as the user's.
        let role = |role| if role == Role::Assistant { "assistant" } else { "user" };
        let message = |(role, parts): (&str, &[Part])| {
            let (results, rest): (Vec<_>, Vec<_>) =
                parts.iter().partition(|part| matches!(part, Part::Result(_)));
            let blocks: Vec<_> =
                results.into_iter().chain(rest).filter_map(|part| self.block(part)).collect();
            (!blocks.is_empty()).then(|| object!("role": role, "content": blocks))
        };
        turns(parts, role).filter_map(message).collect()
    }

    fn write(&self, draft: &Draft) -> Raw {
        let (system, parts) = split_system(&draft.parts);
        let system: Vec<_> = system.into_iter().filter_map(|text| self.text_unless_blank(text)).collect();
        let choice = match &draft.choice {
            ToolChoice::Auto | ToolChoice::Allowed(_) => None,
            ToolChoice::Forbidden => Some(object!("type": "none")),
            ToolChoice::Forced(names) if names.len() == 1 => Some(object!("type": "tool", "name": names[0])),
            ToolChoice::Any | ToolChoice::Forced(_) => Some(object!("type": "any")),
        };
        let format = |schema| object!("format": object!("type": "json_schema", "schema": schema));
        object!(
            "model": draft.model,
            "max_tokens": draft.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS),
            "tools": (!draft.tools.is_empty()).then(|| self.tools(&draft.tools)),
            "tool_choice": choice,
            "system": (!system.is_empty()).then_some(&system),
            "messages": self.messages(parts),
            "output_config": draft.schema.as_ref().map(format),
            "stop_sequences": draft.stop,
            "stream": draft.stream,
        )
    }

    fn lost_of_tool(&self, tool: &ToolSpec) -> Option<String> {
        tool.unplain_name()
    }

    fn lost_settings(&self, draft: &Draft, _refuses: Refusals) -> Vec<String> {
        let narrowed = match &draft.choice {
            ToolChoice::Allowed(_) => true,
            ToolChoice::Forced(names) => names.len() != 1,
            _ => false,
        };
        let losses = [
            (narrowed, "the list of allowed tools"),
            (draft.json && draft.schema.is_none(), "the demand for JSON with no schema"),
        ];
        losses.into_iter().filter(|&(is_lost, _)| is_lost).map(|(_, what)| what.to_owned()).collect()
    }

    fn ask_for_clearing(&self, document: &mut Document, trigger: Tokens) -> Option<&'static str> {
        let trigger = object!("type": "input_tokens", "value": trigger);
        let own_edits =
            document.at(&["context_management", "edits"]).and_then(Json::items).unwrap_or_default();
        let clears_results = |edit: &Json| {
            edit.at(&["type"]).and_then(Json::word).is_some_and(|kind| kind.starts_with("clear_tool_uses"))
        };
        if !own_edits.iter().any(clears_results) {
            // Ours goes last, since an edit that clears thinking must be the first.
            let mut edits: Vec<_> = own_edits.into_iter().map(Json::to_raw).collect();
            edits.push(object!("type": "clear_tool_uses_20250919", "trigger": trigger));
            let management = document.get("context_management").filter(|given| given.object().is_some());
            let management = management.unwrap_or(Json("{}")).with("edits", raw(&edits).get());
            document.set("context_management", &Json(&management).to_raw());
        }
        Some("context-management-2025-06-27")
    }

    /// Every result of a reply must be in the one message after it.
    fn insert_answers(&self, messages: &mut Vec<Arc<str>>, results: Range<usize>, answers: &[Arc<str>]) {
        let both = answers.first().zip(messages[results.clone()].first());
        match both.and_then(|(answers, own)| joined_content(answers, own)) {
            Some(joined) => messages[results.start] = joined.into(),
            None => drop(messages.splice(results.end..results.end, answers.iter().cloned())),
        }
    }

    fn with_seal(&self, message: Json, seal: &str) -> Option<String> {
        let is_thinking = |block: &Json| block.at(&["type"]).and_then(Json::word) == Some("thinking");
        let block = message.items_at(&["content"]).into_iter().find(is_thinking)?;
        Some(message.replacing(block, &block.with("signature", seal)))
    }

    fn add_empty_reasoning(&self, messages: &mut Vec<Arc<str>>) {
        for raw in messages {
            let mut message: Value = serde_json::from_str(raw).unwrap_or_default();
            let is_reply = message["role"] == "assistant";
            if is_reply && let Some(Value::Array(blocks)) = message.get_mut("content") {
                blocks.insert(0, json!({"type": "thinking", "thinking": "", "signature": ""}));
                *raw = message.to_string().into();
            }
        }
    }
}

impl Anthropic {
    fn text_unless_blank(&self, text: &str) -> Option<Raw> {
        (!text.trim().is_empty()).then(|| self.text_block(text))
    }

    fn block(&self, part: &Part) -> Option<Raw> {
        let legal = |id: &Option<String>| {
            id.as_ref().map(|id| id.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_"))
        };
        match part {
            Part::Text(_, text) => self.text_unless_blank(text),
            Part::Image(source) => Some(self.image_block(source)),
            Part::Call(call) => Some(
                object!("type": "tool_use", "id": legal(&call.id), "name": call.name, "input": call.object()),
            ),
            Part::Result(result) => {
                let images = result.images.iter().map(|source| self.image_block(source));
                let blocks: Vec<_> = self.text_unless_blank(&result.text).into_iter().chain(images).collect();
                let content = if result.images.is_empty() { raw(&result.text) } else { raw(&blocks) };
                let id = if result.has_hosts_id { result.id.clone() } else { legal(&result.id) };
                let failed = result.failed.then_some(true);
                Some(
                    object!("type": "tool_result", "tool_use_id": id, "content": content, "is_error": failed),
                )
            }
            Part::Break => None,
        }
    }
}

/// The message `second` with the blocks of the message `first` ahead of its own.
fn joined_content(first: &str, second: &str) -> Option<String> {
    let blocks = |message| {
        Json(message)
            .at(&["content"])
            .filter(|content| content.items().is_some_and(|blocks| !blocks.is_empty()))
    };
    let ours = blocks(first)?.0;
    let at = blocks(second)?.span_in(second).start + 1;
    Some(format!("{}{},{}", &second[..at], &ours[1..ours.len() - 1], &second[at..]))
}
