//! Writes and amends a Responses request.

use std::sync::Arc;

use tersec_ir::Role;

use super::{Responses, tools};
use crate::dialect::{Marking, WriteRequest};
use crate::document::Document;
use crate::draft::{Draft, Part, ToolSpec, turns};
use crate::json::{Json, Object, Raw, object, raw};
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

    fn screenshot_block(&self, source: &ImageSource) -> Raw {
        object!("type": "computer_screenshot", "image_url": source.url())
    }

    fn marker(&self, marking: Marking) -> &'static str {
        openai::marker(marking)
    }

    fn ask_for_no_output(&self, document: &mut Document) {
        let options = document.get("prompt_cache_options").unwrap_or(Json("{}")).with("prewarm", "true");
        document.set("prompt_cache_options", &Json(&options).to_raw());
        // The least that the API takes, in case a host ignores that option and answers.
        document.set("max_output_tokens", &16);
    }

    fn drop_implicit_marker(&self, document: &mut Document) -> bool {
        openai::drop_implicit_marker(document)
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
                        let kind =
                            if result.is_custom { "custom_tool_call_output" } else { "function_call_output" };
                        items.push(object!("type": kind, "call_id": result.id, "output": output));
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

    /// Hosted tools stay allowed, as they do in other formats. Only what stands directly in `tools` can be
    /// listed, so a request that must allow anything else is left open.
    fn narrow(&self, document: &mut Document, names: &[String]) {
        let listable = |tool: &Object| {
            tool.word("type") != Some("namespace") && !tool.get("defer_loading").is_some_and(Json::is_true)
        };
        let tools: Vec<_> =
            document.list("tools").iter().filter_map(|tool| Json(tool).object()).filter(listable).collect();
        let find = |name: &String| tools.iter().find(|tool| tools::name(tool).as_ref() == Some(name));
        let Some(named) = names.iter().map(find).collect::<Option<Vec<_>>>() else { return };
        let hosted =
            tools.iter().filter(|tool| !tools::runs_here(tool) && tool.word("type") != Some("tool_search"));
        let entry = |tool: &Object| object!("type": tool.word("type"), "name": tool.string("name"), "server_label": tool.string("server_label"));
        let entries =
            named.into_iter().filter(|tool| tools::runs_here(tool)).chain(hosted).map(entry).collect();
        document.set("tool_choice", &openai::allowed_tools("auto", entries, false));
    }

    fn with_seal(&self, item: Json, seal: &str) -> Option<String> {
        Some(item.with("encrypted_content", seal))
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
