//! Lowers a Messages request.

use tersec_ir::{ErrorKind, Result, Role, Series};

use super::{Anthropic, sources};
use crate::count::Detail;
use crate::dialect::{Header, ReadRequest, Section, Sign};
use crate::document::Document;
use crate::draft::{Call, ToolChoice, ToolSpec};
use crate::json::{Json, Object};
use crate::lowering::{Lowering, Shown, automatic_marker, is_from_program};
use crate::picture::ImageSource;

/// Tools that Anthropic defines and the caller runs.
const CLIENT_TOOLS: [&str; 5] = ["bash_", "text_editor_", "computer_", "browser_", "memory_"];
/// What no Chat Completions request has.
const OWN_SETTINGS: [&str; 5] =
    ["system", "stop_sequences", "cache_control", "anthropic_version", "output_config"];
const OWN_BLOCKS: [&str; 6] =
    ["tool_use", "tool_result", "image", "document", "thinking", "redacted_thinking"];
const NOT_ANTHROPIC: &str = "this belongs to the openai-chat format";
const WRONG_ROLE: &str =
    "the anthropic format has the roles user, assistant and system; is this another format?";

impl ReadRequest for Anthropic {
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
        let edits = document.at(&["context_management", "edits"]).and_then(Json::items).unwrap_or_default();
        let clears_thinking = |edit: &Json| {
            edit.at(&["type"]).and_then(Json::word).is_some_and(|kind| kind.starts_with("clear_thinking"))
        };
        Header {
            server_held: document.get("thread").is_some(),
            server_clears: document.get("compaction").is_some() || !edits.iter().all(clears_thinking),
            must_repeat: document
                .get("fallback_credit_token")
                .or(document.at(&["resumption", "token"]))
                .is_some(),
            keeps_reasoning: edits.iter().any(clears_thinking),
            can_be_renewed: word(&["thinking", "type"]) != Some("enabled")
                && document.at(&["output_config", "format"]).or(document.get("output_format")).is_none()
                && !matches!(choice, ToolChoice::Any | ToolChoice::Forced(_)),
            choice,
            automatic_marker: automatic_marker(document),
            thinks: word(&["thinking", "type"]) == Some("enabled"),
            schema: document.at(&["output_config", "format", "schema"]),
            ..Header::default()
        }
    }

    fn lower<'a>(&self, section: Section, unit: Json<'a>, lowering: &mut Lowering<'a>) -> Result<()> {
        match section {
            Section::Tools => self.tool(unit, lowering),
            Section::System => self.content(Role::System, unit, lowering),
            Section::Messages => self.message(&lowering.object(unit, "a message")?, lowering),
        }
    }

    fn tool_spec(&self, block: &Object) -> Option<ToolSpec> {
        match block.word("type") {
            None | Some("custom") => ToolSpec::read(block, "input_schema"),
            // Anthropic defines the others, and they have no schema.
            Some(_) => None,
        }
    }

    fn call(&self, block: &Object) -> Option<Call> {
        Some(Call {
            id: Some(block.string("id")?),
            name: block.string("name")?,
            arguments: block.get("input")?.minified(),
            is_custom: false,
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

    fn claims(&self, sign: Sign) -> bool {
        match sign {
            Sign::Tool(tool) => {
                tool.get("name").is_some() && tool.get("function").or(tool.get("custom")).is_none()
            }
            Sign::BlockType(kind) => OWN_BLOCKS.contains(&kind),
            Sign::Settings(document) => OWN_SETTINGS.iter().any(|key| document.has(key)),
            Sign::Model(name, document) => {
                name.starts_with("claude") && (document.has("max_tokens") || document.has("thinking"))
            }
            Sign::Message(_) | Sign::OpeningRole(_) => false,
        }
    }
}

impl Anthropic {
    fn message<'a>(&self, message: &Object<'a>, lowering: &mut Lowering<'a>) -> Result<()> {
        let role = match message.word("role") {
            Some("user") => Role::User,
            Some("assistant") => Role::Assistant,
            Some("system") => Role::System,
            _ => {
                return Err(lowering.fault(
                    ErrorKind::Input,
                    lowering.required(message, "role")?,
                    WRONG_ROLE,
                ));
            }
        };
        if let Some(calls) = message.get("tool_calls") {
            return Err(lowering.fault(ErrorKind::Input, calls, NOT_ANTHROPIC));
        }
        lowering.understood(message, &["role", "content"]);
        // A system message may only change settings.
        if role == Role::System && message.get("content").is_none() {
            lowering.opaque(role, message);
        } else {
            self.content(role, lowering.required(message, "content")?, lowering)?;
        }
        if message.word("clear_at") == Some("next_user_message") {
            for (fragment, site) in lowering.since(0) {
                fragment.markable = false;
                site.shown = Shown::UntilUserMessage;
            }
        }
        lowering.message(true);
        Ok(())
    }

    fn tool<'a>(&self, unit: Json<'a>, lowering: &mut Lowering<'a>) -> Result<()> {
        let tool = lowering.object(unit, "a tool")?;
        if let Some(function) = tool.get("function") {
            return Err(lowering.fault(ErrorKind::Input, function, NOT_ANTHROPIC));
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
            lowering.text(role, content, content)?;
            return Ok(());
        }
        for block in lowering.list(content, "a string or a list of blocks")? {
            let block = lowering.object(block, "a block")?;
            match (block.word("type"), self.image_source(&block)) {
                (Some("text"), _) => {
                    lowering.understood(&block, &["type", "text"]);
                    let (fragment, _) =
                        lowering.text(role, block.whole, lowering.required(&block, "text")?)?;
                    fragment.citations = sources::citations(&block);
                }
                (Some("image"), Some(source)) => {
                    lowering.understood(&block, &["type", "source"]);
                    lowering.image(role, &block, &source, Detail::Auto)?;
                }
                (Some("tool_use"), _) => self.tool_use(&block, lowering)?,
                (Some("tool_result"), _) if role != Role::Tool => self.tool_result(&block, lowering)?,
                (Some("thinking" | "redacted_thinking"), _) => {
                    let seal = block.get("signature").or(block.get("data"));
                    lowering.reasoning(block.whole, block.string("thinking").unwrap_or_default(), seal);
                }
                (Some("image_url"), _) => {
                    return Err(lowering.fault(ErrorKind::Input, block.whole, NOT_ANTHROPIC));
                }
                (Some("tool_addition"), _) => {
                    if let Some(tool) = block.whole.at(&["tool", "definition"]).and_then(Json::object) {
                        lowering.declares(tool.string("name"), &tool);
                    }
                    lowering.opaque(role, &block);
                }
                (Some("document"), _) => sources::lower(Series::Documents, role, &block, lowering),
                (Some("search_result"), _) => sources::lower(Series::SearchResults, role, &block, lowering),
                (Some("tool_reference"), _) if role == Role::Tool => {
                    let (fragment, _) = lowering.opaque(role, &block);
                    fragment.tool = block.string("tool_name");
                }
                (Some("compaction"), _) => {
                    let (_, site) = lowering.opaque(role, &block);
                    // One without content has failed.
                    site.compacts = block.get("content").is_some();
                }
                _ => {
                    lowering.opaque(role, &block);
                }
            }
            lowering.marked(&block);
        }
        Ok(())
    }

    fn tool_use<'a>(&self, block: &Object<'a>, lowering: &mut Lowering<'a>) -> Result<()> {
        let id = lowering.string(block, "id")?;
        let name = lowering.string(block, "name")?;
        let from_code = is_from_program(block);
        // Another format loses nothing with a `caller` that only says that the model made the call itself.
        let known: &[&str] = if from_code {
            &["type", "id", "name", "input"]
        } else {
            &["type", "id", "name", "input", "caller"]
        };
        lowering.understood(block, known);
        let (fragment, _) = lowering.call(block.whole, id, name, block.get("input"));
        fragment.markable = !from_code;
        // The result of a call that code made is parsed by that code, not read by the model.
        fragment.notes.pinned = from_code;
        Ok(())
    }

    fn tool_result<'a>(&self, block: &Object<'a>, lowering: &mut Lowering<'a>) -> Result<()> {
        let id = lowering.string(block, "tool_use_id")?;
        let mark = lowering.mark();
        let holder = lowering.span(block.whole);
        lowering.understood(block, &["type", "tool_use_id", "content", "is_error"]);
        if let Some(content) = block.get("content") {
            self.content(Role::Tool, content, lowering)?;
        }
        lowering.answers(mark, block.whole, Some(&id));
        lowering.held_in(mark, holder, block.get("is_error").is_some_and(Json::is_true));
        Ok(())
    }
}
