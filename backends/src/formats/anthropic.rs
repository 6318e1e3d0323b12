//! Anthropic Messages.

use tersec_ir::{ErrorKind, Lifetime, Result, Role};

use super::{Dialect, Section, SettingPaths};
use crate::count::Detail;
use crate::document::Document;
use crate::draft::{Call, Draft, Part, ToolChoice, ToolSpec, split_system, turns};
use crate::json::{Json, Object, Raw, object};
use crate::lower::Header;
use crate::lowering::{Lowering, lifetime_of};
use crate::picture::ImageSource;

/// Tools that Anthropic defines and the caller runs.
const CLIENT_TOOLS: [&str; 4] = ["bash_", "text_editor_", "computer_", "memory_"];
const DEFAULT_MAX_TOKENS: u64 = 4096;

pub(super) struct Anthropic;

impl Dialect for Anthropic {
    fn sections(&self) -> &'static [(&'static str, Section)] {
        &[("tools", Section::Tools), ("system", Section::System), ("messages", Section::Messages)]
    }

    fn prefix_settings(&self) -> &'static [&'static str] {
        &["tool_choice", "thinking", "output_config", "speed"]
    }

    fn setting_paths(&self) -> SettingPaths {
        SettingPaths {
            max_tokens: &[&["max_tokens"]],
            temperature: &[],
            top_p: &[],
            stop: &["stop_sequences"],
            stream: &["stream"],
            carried: &[
                &["tool_choice", "type"],
                &["tool_choice", "name"],
                &["cache_control"],
                &["output_config", "format"],
            ],
            ..SettingPaths::default()
        }
    }

    fn header<'a>(&self, document: &'a Document) -> Header<'a> {
        let word = |path: &[&str]| document.at(path).and_then(Json::word);
        let choice = match word(&["tool_choice", "type"]) {
            Some("any") => ToolChoice::Any,
            Some("none") => ToolChoice::Forbidden,
            Some("tool") => {
                ToolChoice::Forced(word(&["tool_choice", "name"]).map(str::to_owned).into_iter().collect())
            }
            _ => ToolChoice::Auto,
        };
        Header {
            server_held: document.get("thread").is_some(),
            choice,
            automatic_marker: document.get("cache_control").map(lifetime_of),
            thinks: word(&["thinking", "type"]) == Some("enabled"),
            schema: document.at(&["output_config", "format", "schema"]),
            ..Header::default()
        }
    }

    fn lower<'a>(&self, section: Section, unit: Json<'a>, lowering: &mut Lowering<'a>) -> Result<()> {
        match section {
            Section::Tools => self.tool(unit, lowering),
            Section::System => self.content(Role::System, unit, lowering),
            Section::Messages => {
                let message = lowering.object(unit, "a message")?;
                let role = match message.word("role") {
                    Some("user") => Role::User,
                    Some("assistant") => Role::Assistant,
                    Some("system") => Role::System,
                    _ => {
                        return Err(lowering.fault(
                            ErrorKind::Input,
                            lowering.required(&message, "role")?,
                            WRONG_ROLE,
                        ));
                    }
                };
                if let Some(calls) = message.get("tool_calls") {
                    return Err(lowering.fault(
                        ErrorKind::Input,
                        calls,
                        "this belongs to the openai-chat format",
                    ));
                }
                lowering.understood(&message, &["role", "content"]);
                match message.get("content") {
                    None if role == Role::System => drop(lowering.opaque(role, &message)),
                    _ => self.content(role, lowering.required(&message, "content")?, lowering)?,
                }
                lowering.message(true);
                Ok(())
            }
        }
    }

    fn tool_spec(&self, block: &Object) -> Option<ToolSpec> {
        ToolSpec::read(block, "input_schema").filter(|_| matches!(block.word("type"), None | Some("custom")))
    }

    fn call(&self, block: &Object) -> Option<Call> {
        Some(Call {
            id: Some(block.string("id")?),
            name: block.string("name")?,
            arguments: block.get("input")?.minified(),
        })
    }

    fn image_source(&self, block: &Object) -> Option<ImageSource> {
        let source = block.get("source")?.object()?;
        match source.word("type")? {
            "base64" => Some(ImageSource::Inline {
                media_type: source.string("media_type")?,
                data: source.string("data")?,
            }),
            "url" => source.string("url").map(ImageSource::Url),
            _ => source.string("file_id").map(ImageSource::File),
        }
    }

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

    fn marker(&self, lifetime: Lifetime) -> &'static str {
        match lifetime {
            Lifetime::Long => r#""cache_control":{"type":"ephemeral","ttl":"1h"}"#,
            _ => r#""cache_control":{"type":"ephemeral"}"#,
        }
    }

    fn tools(&self, tools: &[&ToolSpec]) -> Vec<Raw> {
        let tool = |tool: &&ToolSpec| object!("name": tool.name, "description": tool.description, "input_schema": tool.schema_or_empty(), "strict": tool.strict.then_some(true));
        tools.iter().map(tool).collect()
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
            "tools": draft.tools_in(self),
            "tool_choice": choice,
            "system": (!system.is_empty()).then_some(&system),
            "messages": self.messages(parts),
            "output_config": draft.schema.as_ref().map(format),
            "stop_sequences": draft.stop,
            "stream": draft.stream,
        )
    }
}

const WRONG_ROLE: &str =
    "the anthropic format has the roles user, assistant and system; is this another format?";

impl Anthropic {
    fn tool<'a>(&self, unit: Json<'a>, lowering: &mut Lowering<'a>) -> Result<()> {
        let tool = lowering.object(unit, "a tool")?;
        if let Some(function) = tool.get("function") {
            return Err(lowering.fault(ErrorKind::Input, function, "this belongs to the openai-chat format"));
        }
        lowering.understood(&tool, &["type", "name", "description", "input_schema", "strict"]);
        let (fragment, site) = lowering.tool(&tool, self.tool_spec(&tool));
        fragment.markable = site.answered_by_caller && tool.get("defer_loading").is_none();
        let runs_here = |kind: &str| CLIENT_TOOLS.iter().any(|prefix| kind.starts_with(prefix));
        site.answered_by_caller |= tool.word("type").is_some_and(runs_here);
        lowering.marked(&tool);
        Ok(())
    }

    fn content<'a>(&self, role: Role, content: Json<'a>, lowering: &mut Lowering<'a>) -> Result<()> {
        if content.is_string() {
            return lowering.text(role, content, content).map(drop);
        }
        for block in lowering.list(content, "a string or a list of blocks")? {
            let block = lowering.object(block, "a block")?;
            match (block.word("type"), self.image_source(&block)) {
                (Some("text"), _) => {
                    lowering.understood(&block, &["type", "text"]);
                    lowering.text(role, block.whole, lowering.required(&block, "text")?)?;
                }
                (Some("image"), Some(source)) => {
                    lowering.understood(&block, &["type", "source"]);
                    lowering.image(role, &block, &source, Detail::Auto)?;
                }
                (Some("tool_use"), _) => self.tool_use(&block, lowering)?,
                (Some("tool_result"), _) if role != Role::Tool => self.tool_result(&block, lowering)?,
                (Some("thinking" | "redacted_thinking"), _) => {
                    lowering.reasoning(block.whole, block.string("thinking").unwrap_or_default());
                }
                (Some("image_url"), _) => {
                    return Err(lowering.fault(
                        ErrorKind::Input,
                        block.whole,
                        "this belongs to the openai-chat format",
                    ));
                }
                (kind, _) => lowering.opaque(role, &block).0.markable = kind == Some("document"),
            }
            lowering.marked(&block);
        }
        Ok(())
    }

    fn tool_use<'a>(&self, block: &Object<'a>, lowering: &mut Lowering<'a>) -> Result<()> {
        let (id, name) = (lowering.string(block, "id")?, lowering.string(block, "name")?);
        let from_code = block
            .get("caller")
            .and_then(|caller| caller.at(&["type"])?.word())
            .is_some_and(|kind| kind != "direct");
        lowering.understood(block, &["type", "id", "name", "input", if from_code { "" } else { "caller" }]);
        let (fragment, _) = lowering.call(block.whole, id, name, block.get("input"));
        fragment.markable = !from_code;
        // The result of a call that code made is parsed by that code, not read by the model.
        fragment.notes.pinned = from_code;
        Ok(())
    }

    fn tool_result<'a>(&self, block: &Object<'a>, lowering: &mut Lowering<'a>) -> Result<()> {
        let (id, mark, holder) =
            (lowering.string(block, "tool_use_id")?, lowering.mark(), lowering.span(block.whole));
        lowering.understood(block, &["type", "tool_use_id", "content", "is_error"]);
        if let Some(content) = block.get("content") {
            self.content(Role::Tool, content, lowering)?;
        }
        lowering.answers(mark, block.whole, &id);
        let pieces = lowering.since(mark);
        for (fragment, _) in pieces.iter_mut() {
            fragment.failed = block.get("is_error").is_some_and(Json::is_true);
            fragment.markable = false;
        }
        if let Some((fragment, site)) = pieces.last_mut() {
            (fragment.markable, site.holder) = (true, Some(holder));
        }
        Ok(())
    }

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
                let content = if result.images.is_empty() {
                    crate::json::raw(&result.text)
                } else {
                    crate::json::raw(&blocks)
                };
                let failed = result.failed.then_some(true);
                Some(
                    object!("type": "tool_result", "tool_use_id": legal(&result.id), "content": content, "is_error": failed),
                )
            }
            Part::Break => None,
        }
    }
}

/// The message `second` with the blocks of the message `first` ahead of its own.
pub fn joined_content(first: &str, second: &str) -> Option<String> {
    let blocks = |message| {
        Json(message)
            .at(&["content"])
            .filter(|content| content.items().is_some_and(|blocks| !blocks.is_empty()))
    };
    let (ours, at) = (blocks(first)?.0, blocks(second)?.span_in(second).start + 1);
    Some(format!("{}{},{}", &second[..at], &ours[1..ours.len() - 1], &second[at..]))
}
