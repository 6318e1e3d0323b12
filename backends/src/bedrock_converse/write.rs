//! Writes and amends a Converse request.

use std::ops::Range;
use std::sync::Arc;

use serde_json::json;
use tersec_ir::{Lifetime, Refusals};

use super::{Converse, TOOL_CONFIG};
use crate::alternating;
use crate::dialect::{Marking, WriteRequest};
use crate::document::Document;
use crate::draft::{Draft, Part, ToolChoice, ToolResult, ToolSpec, split_system};
use crate::json::{Json, Raw, object};
use crate::picture::ImageSource;

impl WriteRequest for Converse {
    fn must_alternate(&self) -> bool {
        true
    }

    fn text_block(&self, text: &str) -> Raw {
        object!("text": text)
    }

    fn image_block(&self, source: &ImageSource) -> Raw {
        match source {
            ImageSource::Inline { media_type, data } => {
                let format = media_type.trim_start_matches("image/");
                object!("image": object!("format": format, "source": object!("bytes": data)))
            }
            // Bedrock fetches no images, and `lost_settings` says so.
            ImageSource::Url(address) | ImageSource::File(address) => self.text_block(address),
        }
    }

    fn marker(&self, marking: Marking) -> &'static str {
        match marking.lifetime {
            Lifetime::Long => r#"{"cachePoint":{"type":"default","ttl":"1h"}}"#,
            _ => r#"{"cachePoint":{"type":"default"}}"#,
        }
    }

    fn marker_is_block(&self) -> bool {
        true
    }

    fn declaration(&self, tool: &ToolSpec) -> Raw {
        let description = tool.description.as_ref().filter(|text| !text.is_empty());
        object!("toolSpec": object!(
            "name": tool.name,
            "description": description,
            "inputSchema": object!("json": tool.schema_or_empty()),
            "strict": tool.strict.then_some(true),
        ))
    }

    fn declare(&self, document: &mut Document, tools: &[ToolSpec]) {
        document.set(TOOL_CONFIG, &object!("tools": self.tools(tools)));
    }

    fn messages(&self, parts: &[Part]) -> Vec<Raw> {
        alternating::messages(parts, |part| self.block(part))
    }

    fn write(&self, draft: &Draft) -> Raw {
        let (system, parts) = split_system(&draft.parts);
        let system: Vec<_> = system.into_iter().filter_map(|text| self.text_unless_blank(text)).collect();
        let choice = match &draft.choice {
            ToolChoice::Auto | ToolChoice::Allowed(_) | ToolChoice::Forbidden => None,
            ToolChoice::Forced(names) if names.len() == 1 => Some(json!({"tool": {"name": names[0]}})),
            ToolChoice::Any | ToolChoice::Forced(_) => Some(json!({"any": {}})),
        };
        let tools = object!("tools": self.tools(&draft.tools), "toolChoice": choice);
        let inference = object!(
            "maxTokens": draft.max_tokens,
            "temperature": draft.temperature,
            "topP": draft.top_p,
            "stopSequences": draft.stop,
        );
        let output = draft.schema.as_ref().map(|schema| {
            let schema = object!("schema": schema.get(), "name": draft.schema_name);
            object!("textFormat": object!("type": "json_schema", "structure": object!("jsonSchema": schema)))
        });
        object!(
            "toolConfig": (!draft.tools.is_empty()).then_some(&tools),
            "system": (!system.is_empty()).then_some(&system),
            "messages": self.messages(parts),
            "inferenceConfig": (inference.get() != "{}").then_some(&inference),
            "outputConfig": output,
        )
    }

    fn lost_of_tool(&self, tool: &ToolSpec) -> Option<String> {
        tool.unplain_name()
    }

    fn lost_settings(&self, draft: &Draft, _refuses: Refusals) -> Vec<String> {
        let mut lost = alternating::lost_settings(draft);
        if draft.choice == ToolChoice::Forbidden {
            lost.push("the ban on calling tools".to_owned());
        }
        let mut images = draft.parts.iter().flat_map(|part| match part {
            Part::Image(source) => std::slice::from_ref(source),
            Part::Result(result) => &result.images[..],
            _ => &[],
        });
        if images.any(|source| !matches!(source, ImageSource::Inline { .. })) {
            lost.push("images that are given by their address".to_owned());
        }
        lost
    }

    fn insert_answers(&self, messages: &mut Vec<Arc<str>>, results: Range<usize>, answers: &[Arc<str>]) {
        alternating::insert_answers(messages, results, answers);
    }

    fn add_empty_reasoning(&self, messages: &mut Vec<Arc<str>>) {
        let reasoning = json!({"reasoningContent": {"reasoningText": {"text": "", "signature": ""}}});
        alternating::open_replies_with(messages, &reasoning);
    }

    fn with_seal(&self, message: Json, seal: &str) -> Option<String> {
        let mut blocks = message.items_at(&["content"]).into_iter();
        let reasoning = blocks.find_map(|block| block.at(&["reasoningContent", "reasoningText"]))?;
        Some(message.replacing(reasoning, &reasoning.with("signature", seal)))
    }
}

impl Converse {
    fn block(&self, part: &Part) -> Option<Raw> {
        match part {
            Part::Text(_, text) => self.text_unless_blank(text),
            Part::Image(source) => Some(self.image_block(source)),
            Part::Call(call) => {
                let id = call.id.as_deref().map(legal_id);
                Some(object!("toolUse": object!("toolUseId": id, "name": call.name, "input": call.object())))
            }
            Part::Result(result) => Some(self.result(result)),
            Part::Break => None,
        }
    }

    fn result(&self, result: &ToolResult) -> Raw {
        let images = result.images.iter().map(|source| self.image_block(source));
        let content: Vec<_> = self.text_unless_blank(&result.text).into_iter().chain(images).collect();
        let id = if result.has_hosts_id { result.id.clone() } else { result.id.as_deref().map(legal_id) };
        // Only some models take a status, so there is none unless it says something.
        let status = result.failed.then_some("error");
        object!("toolResult": object!("toolUseId": id, "content": content, "status": status))
    }
}

fn legal_id(id: &str) -> String {
    id.replace(|letter: char| !letter.is_ascii_alphanumeric() && !".:-".contains(letter), "_")
}
