//! Writes and amends a Responses request.

use std::sync::Arc;

use tersec_ir::{Lifetime, Role};

use super::Responses;
use crate::dialect::WriteRequest;
use crate::document::Document;
use crate::draft::{Draft, Part, ToolChoice, ToolSpec, turns};
use crate::json::{Json, Raw, object, raw};
use crate::openai;
use crate::picture::ImageSource;

impl WriteRequest for Responses {
    fn text_block(&self, text: &str) -> Raw {
        object!("type": "input_text", "text": text)
    }

    fn image_block(&self, source: &ImageSource) -> Raw {
        match source {
            ImageSource::File(id) => object!("type": "input_image", "file_id": id, "detail": "auto"),
            _ => object!("type": "input_image", "image_url": source.url(), "detail": "auto"),
        }
    }

    fn marker(&self, lifetime: Lifetime) -> &'static str {
        openai::marker(lifetime)
    }

    /// Here, unlike in the other formats, a function is strict unless it says otherwise.
    fn declaration(&self, tool: &ToolSpec) -> Raw {
        object!(
            "type": "function",
            "name": tool.name,
            "description": tool.description,
            "parameters": tool.schema_or_empty(),
            "strict": tool.strict,
        )
    }

    fn messages(&self, parts: &[Part]) -> Vec<Raw> {
        let mut items = Vec::new();
        for (role, parts) in turns(parts, |role| if role == Role::System { "developer" } else { role.name() })
        {
            let mut blocks = Vec::new();
            for part in parts {
                match part {
                    Part::Text(Role::Assistant, text) => {
                        let content = [object!("type": "output_text", "text": text)];
                        items.push(object!("type": "message", "role": role, "content": content));
                    }
                    Part::Text(_, text) => blocks.push(self.text_block(text)),
                    Part::Image(source) => blocks.push(self.image_block(source)),
                    Part::Call(call) => {
                        items.push(object!("type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments));
                    }
                    Part::Result(result) => {
                        let text = openai::result_text(result);
                        let images = result.images.iter().map(|source| self.image_block(source));
                        let blocks: Vec<_> = [self.text_block(&text)].into_iter().chain(images).collect();
                        let output = if result.images.is_empty() { raw(&text) } else { raw(&blocks) };
                        items.push(
                            object!("type": "function_call_output", "call_id": result.id, "output": output),
                        );
                    }
                    Part::Break => {}
                }
            }
            items.extend((!blocks.is_empty()).then(|| object!("role": role, "content": blocks)));
        }
        items
    }

    /// System text becomes a developer message, since the newest models never cache `instructions`.
    fn write(&self, draft: &Draft) -> Raw {
        let named = |schema| object!("type": "json_schema", "name": openai::schema_name(draft), "schema": schema, "strict": draft.schema_is_strict);
        let format = draft.schema.as_ref().map(named).or_else(|| openai::any_json(draft));
        object!(
            "model": draft.model,
            "max_output_tokens": draft.max_tokens,
            "tools": (!draft.tools.is_empty()).then(|| self.tools(&draft.tools)),
            "tool_choice": openai::write_choice(&draft.choice, false),
            "input": self.messages(&draft.parts),
            "text": format.as_ref().map(|format| object!("format": format)),
            "reasoning": draft.effort.as_ref().map(|effort| object!("effort": effort)),
            "temperature": draft.temperature,
            "top_p": draft.top_p,
            "stream": draft.stream,
        )
    }

    fn lost_of_tool(&self, tool: &ToolSpec) -> Option<String> {
        tool.unplain_name()
    }

    fn narrow(&self, document: &mut Document, choice: &ToolChoice) {
        document.set("tool_choice", &openai::write_choice(choice, false));
    }

    fn add_empty_reasoning(&self, items: &mut Vec<Arc<str>>) {
        let mut was_reply = false;
        for item in std::mem::take(items) {
            let word = |key| Json(&item).at(&[key]).and_then(Json::word);
            let is_reply = word("role") == Some("assistant") || word("type") == Some("function_call");
            items.extend((is_reply && !was_reply).then(|| r#"{"type":"reasoning"}"#.into()));
            items.push(item);
            was_reply = is_reply;
        }
    }
}

impl Document {
    /// Turns a Responses `input` that is one string into the list of one message that it stands for.
    pub fn spell_out_input(&mut self) {
        if let Some(text) = self.get("input").filter(|input| input.is_string()) {
            self.set("input", &object!("role": "user", "content": text.to_raw()));
            self.make_list("input");
        }
    }
}
