//! Lowers a Converse request.

use tersec_ir::{ErrorKind, Kind, Result, Role, Series};

use super::{Converse, MODEL_FIELDS, SCHEMA_OPTIONS, TOOL_CONFIG, sources};
use crate::count::Detail;
use crate::dialect::{Header, ReadRequest, Section, Sign};
use crate::document::Document;
use crate::draft::{Call, ToolChoice, ToolSpec};
use crate::json::{Json, Object};
use crate::lowering::{Encoding, Lowering, Site};
use crate::picture::ImageSource;

/// What no other request with `messages` has.
const OWN_SETTINGS: [&str; 4] = ["modelId", TOOL_CONFIG, "inferenceConfig", MODEL_FIELDS];
const BLOCKS: [&str; 8] =
    ["text", "image", "document", "video", "audio", "toolUse", "toolResult", "guardContent"];
const WRONG_ROLE: &str =
    "the bedrock-converse format has the roles user, assistant and system; is this another format?";

impl ReadRequest for Converse {
    fn header<'a>(&self, document: &'a Document) -> Header<'a> {
        let choice = document.at(&[TOOL_CONFIG, "toolChoice"]).and_then(Json::object);
        let choice = match choice.as_ref().and_then(variant) {
            Some(("any", _)) => ToolChoice::Any,
            Some(("tool", tool)) => {
                ToolChoice::Forced(tool.at(&["name"]).and_then(Json::string).into_iter().collect())
            }
            _ => ToolChoice::Auto,
        };
        Header {
            // The request fills in a stored prompt.
            server_held: document.get("promptVariables").is_some(),
            server_clears: document.at(&[MODEL_FIELDS, "context_management"]).is_some(),
            choice,
            thinks: document.at(&[MODEL_FIELDS, "thinking", "type"]).and_then(Json::word) == Some("enabled"),
            schema: document.at(SCHEMA_OPTIONS).and_then(|options| options.at(&["schema"])),
            ..Header::default()
        }
    }

    fn lower<'a>(&self, section: Section, unit: Json<'a>, lowering: &mut Lowering<'a>) -> Result<()> {
        match section {
            Section::Tools => self.tools(&lowering.object(unit, "`toolConfig`")?, lowering),
            Section::System => self.content(Role::System, unit, lowering),
            Section::Messages => self.message(&lowering.object(unit, "a message")?, lowering),
        }
    }

    fn tool_spec(&self, block: &Object) -> Option<ToolSpec> {
        let function = block.get("toolSpec")?;
        let schema = function.at(&["inputSchema", "json"]).map(Json::to_raw);
        Some(ToolSpec { schema, ..ToolSpec::read(&function.object()?, "inputSchema")? })
    }

    fn call(&self, block: &Object) -> Option<Call> {
        // A caller may hand over the block, or only what it wraps.
        let call = block.get("toolUse").unwrap_or(block.whole).object()?;
        Some(Call {
            id: Some(call.string("toolUseId")?),
            name: call.string("name")?,
            arguments: call.get("input")?.minified(),
            is_custom: false,
        })
    }

    fn image_source(&self, block: &Object) -> Option<ImageSource> {
        let image = block.get("image")?.object()?;
        let data = image.get("source")?.at(&["bytes"])?.string()?;
        Some(ImageSource::Inline { media_type: format!("image/{}", image.word("format")?), data })
    }

    fn claims(&self, sign: Sign) -> bool {
        match sign {
            Sign::Message(message) => {
                let first = message.get("content").and_then(|content| content.items()?.first()?.object());
                first.as_ref().and_then(variant).is_some_and(|(kind, _)| BLOCKS.contains(&kind))
            }
            Sign::Settings(document) => OWN_SETTINGS.iter().any(|key| document.has(key)),
            Sign::Tool(_) | Sign::BlockType(_) | Sign::OpeningRole(_) | Sign::Model(..) => false,
        }
    }
}

impl Converse {
    fn tools<'a>(&self, config: &Object<'a>, lowering: &mut Lowering<'a>) -> Result<()> {
        lowering.understood(config, &["tools", "toolChoice"]);
        for tool in lowering.list(lowering.required(config, "tools")?, "a list of tools")? {
            let tool = lowering.object(tool, "a tool")?;
            if tool.get("cachePoint").is_some() {
                cache_point(Role::System, &tool, lowering);
            } else {
                let (fragment, site) = lowering.tool(&tool, self.tool_spec(&tool));
                fragment.markable = site.answered_by_caller;
            }
            lowering.findings.tool_slot = Some(lowering.span(tool.whole).end);
        }
        Ok(())
    }

    fn message<'a>(&self, message: &Object<'a>, lowering: &mut Lowering<'a>) -> Result<()> {
        let role = lowering.required(message, "role")?;
        let role = match role.word() {
            Some("user") => Role::User,
            Some("assistant") => Role::Assistant,
            Some("system") => Role::System,
            _ => return Err(lowering.fault(ErrorKind::Input, role, WRONG_ROLE)),
        };
        lowering.understood(message, &["role", "content"]);
        self.content(role, lowering.required(message, "content")?, lowering)?;
        lowering.message(true);
        Ok(())
    }

    fn content<'a>(&self, role: Role, content: Json<'a>, lowering: &mut Lowering<'a>) -> Result<()> {
        for block in lowering.list(content, "a list of blocks")? {
            let block = lowering.object(block, "a block")?;
            if let Some(source) = self.image_source(&block) {
                lowering.image(role, &block, &source, Detail::Auto)?;
                continue;
            }
            match variant(&block) {
                Some(("text", text)) => _ = lowering.text(role, block.whole, text)?,
                Some(("json", value)) if role == Role::Tool => {
                    let (_, site) = lowering.json_at(Kind::Result, role, block.whole, value);
                    site.encoding = Encoding::Block;
                }
                // The server's own calls have a `type`, and their results stand in the model's message.
                Some(("toolUse", call)) if call.kind() != "server_tool_use" => {
                    tool_use(&block, call, lowering)?
                }
                Some(("toolResult", result)) if role == Role::User => {
                    self.tool_result(&block, result, lowering)?
                }
                Some(("reasoningContent", reasoning)) => {
                    let visible = reasoning.at(&["reasoningText", "text"]).and_then(Json::string);
                    let seal =
                        reasoning.at(&["reasoningText", "signature"]).or(reasoning.at(&["redactedContent"]));
                    lowering.reasoning(block.whole, visible.unwrap_or_default(), seal);
                }
                Some(("cachePoint", _)) => cache_point(role, &block, lowering),
                Some(("document", inner)) => sources::lower(Series::Documents, role, &block, inner, lowering),
                Some(("searchResult", inner)) => {
                    sources::lower(Series::SearchResults, role, &block, inner, lowering)
                }
                Some(("citationsContent", content)) => {
                    let (fragment, _) = lowering.opaque(role, &block);
                    fragment.citations = sources::citations(content);
                }
                Some(("image" | "video" | "audio", file)) => {
                    lowering.file(role, &block, file.at(&["source", "bytes"]));
                }
                _ => _ = lowering.opaque(role, &block),
            }
        }
        Ok(())
    }

    fn tool_result<'a>(
        &self,
        block: &Object<'a>,
        result: Json<'a>,
        lowering: &mut Lowering<'a>,
    ) -> Result<()> {
        let result = lowering.object(result, "`toolResult`")?;
        let id = lowering.string(&result, "toolUseId")?;
        let mark = lowering.mark();
        let holder = lowering.span(block.whole);
        lowering.understood(&result, &["toolUseId", "content", "status"]);
        self.content(Role::Tool, lowering.required(&result, "content")?, lowering)?;
        lowering.answers(mark, block.whole, Some(&id));
        lowering.held_in(mark, holder, result.word("status") == Some("error"));
        Ok(())
    }
}

fn tool_use<'a>(block: &Object<'a>, call: Json<'a>, lowering: &mut Lowering<'a>) -> Result<()> {
    let call = lowering.object(call, "`toolUse`")?;
    let id = lowering.string(&call, "toolUseId")?;
    let name = lowering.string(&call, "name")?;
    lowering.understood(&call, &["toolUseId", "name", "input", "type"]);
    let (fragment, _) = lowering.call(block.whole, id, name, call.get("input"));
    fragment.markable = true;
    Ok(())
}

/// A cache point marks the block ahead of it. With none in its unit, it needs a fragment of its own.
fn cache_point<'a>(role: Role, block: &Object<'a>, lowering: &mut Lowering<'a>) {
    if lowering.mark() == 0 {
        lowering.opaque(role, block);
    }
    lowering.marked(block);

    // If that block is left out, its cache point goes with it.
    let end = lowering.span(block.whole).end;
    let extent = |site: &Site| site.element.clone().unwrap_or(site.block.clone());
    let sited = lowering.since(0);
    let Some(marked) = sited.last().map(|(_, site)| extent(site)) else { return };
    for (_, site) in sited {
        if extent(site) == marked {
            site.element = Some(marked.start..end);
        }
    }
}

/// The name and the value of an object's only member.
pub(super) fn variant<'a>(union: &Object<'a>) -> Option<(&'a str, Json<'a>)> {
    let [(name, value)] = union.members[..] else { return None };
    Some((name.word()?, value))
}
