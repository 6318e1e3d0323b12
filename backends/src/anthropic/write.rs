//! Writes and amends a Messages request.

use std::ops::Range;
use std::sync::Arc;

use serde_json::json;
use tersec_ir::{Lifetime, Refusals, Tokens};

use super::Anthropic;
use crate::alternating;
use crate::dialect::{Marking, WriteRequest};
use crate::document::Document;
use crate::draft::{Draft, Part, ToolChoice, ToolSpec, split_system};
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
        alternating::messages(parts, |part| self.block(part))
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
        alternating::lost_settings(draft)
    }

    fn deferral(&self) -> Option<&'static str> {
        Some(r#""defer_loading":true"#)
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

    fn insert_answers(&self, messages: &mut Vec<Arc<str>>, results: Range<usize>, answers: &[Arc<str>]) {
        alternating::insert_answers(messages, results, answers);
    }

    fn with_seal(&self, message: Json, seal: &str) -> Option<String> {
        let is_thinking = |block: &Json| block.at(&["type"]).and_then(Json::word) == Some("thinking");
        let block = message.items_at(&["content"]).into_iter().find(is_thinking)?;
        Some(message.replacing(block, &block.with("signature", seal)))
    }

    fn add_empty_reasoning(&self, messages: &mut Vec<Arc<str>>) {
        alternating::open_replies_with(
            messages,
            &json!({"type": "thinking", "thinking": "", "signature": ""}),
        );
    }
}

impl Anthropic {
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
                // References to tools must stand alone.
                let reference = |name| object!("type": "tool_reference", "tool_name": name);
                let content = if !result.tools.is_empty() {
                    raw(&result.tools.iter().map(reference).collect::<Vec<_>>())
                } else if result.images.is_empty() {
                    raw(&result.text)
                } else {
                    raw(&blocks)
                };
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
