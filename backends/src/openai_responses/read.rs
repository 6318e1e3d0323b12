//! Lowers a Responses request.

use tersec_ir::{ErrorKind, Profile, Result, Role};

use super::{Responses, built_in, tools};
use crate::dialect::{Dialect, Header, ReadRequest, Section};
use crate::document::Document;
use crate::draft::{Call, ToolSpec};
use crate::json::{Json, Object};
use crate::lowering::{Lowering, Shown, is_from_program, lifetime_of};
use crate::openai;
use crate::picture::ImageSource;

impl ReadRequest for Responses {
    fn header<'a>(&self, document: &'a Document) -> Header<'a> {
        Header {
            server_held: self.facts().stand_ins.iter().any(|key| document.get(key).is_some()),
            server_clears: openai::manages_context(document)
                || document.get("truncation").and_then(Json::word) == Some("auto"),
            choice: openai::read_choice(document),
            manual_cache: openai::manual_cache(document),
            can_be_renewed: !document.get("background").is_some_and(Json::is_true),
            lifetime: document.get("prompt_cache_options").and_then(lifetime_of),
            schema: document.at(&["text", "format", "schema"]),
            json: document.at(&["text", "format", "type"]).and_then(Json::word) == Some("json_object"),
            is_stored: document.get("store").is_none_or(|flag| flag.0 != "false"),
            ..Header::default()
        }
    }

    fn lower<'a>(&self, section: Section, unit: Json<'a>, lowering: &mut Lowering<'a>) -> Result<()> {
        if section == Section::Tools {
            tools::lower(&lowering.object(unit, "a tool")?, lowering);
        } else if unit.is_string() {
            let role = if section == Section::System { Role::System } else { Role::User };
            let (fragment, _) = lowering.text(role, unit, unit)?;
            // A bare string here cannot become a list of parts.
            fragment.markable = false;
            if !fragment.text.is_empty() {
                lowering.message(false);
            }
        } else {
            self.item(&lowering.object(unit, "an item")?, lowering)?;
        }
        Ok(())
    }

    fn tool_spec(&self, block: &Object) -> Option<ToolSpec> {
        tools::spec(block)
    }

    fn call(&self, block: &Object) -> Option<Call> {
        Some(Call {
            id: Some(block.string("call_id")?),
            name: block.string("name")?,
            arguments: block.get("arguments").or(block.get("input"))?.lossy_string()?,
            is_custom: block.word("type") == Some("custom_tool_call"),
        })
    }

    fn image_source(&self, block: &Object) -> Option<ImageSource> {
        built_in::image_source(block)
    }

    fn system_trails(&self, profile: &Profile) -> bool {
        profile.trailing_instructions
    }
}

impl Responses {
    fn item<'a>(&self, item: &Object<'a>, lowering: &mut Lowering<'a>) -> Result<()> {
        // Only a message and a reference may leave out their type.
        let default_kind = if item.get("role").is_some() { "message" } else { "item_reference" };
        match item.word("type").unwrap_or(default_kind) {
            "message" => {
                let Some(role) = openai::role(item.word("role")).filter(|&role| role != Role::Tool) else {
                    let at = lowering.required(item, "role")?;
                    return Err(lowering.fault(
                        ErrorKind::Input,
                        at,
                        "not a role of the openai-responses format",
                    ));
                };
                lowering.understood(item, &["type", "role", "content", "id", "status"]);
                lowering.understood_here(item, &["phase"]);
                self.content(role, lowering.required(item, "content")?, lowering)?;
                lowering.message(false);
            }
            kind @ ("function_call" | "custom_tool_call") => {
                let id = lowering.string(item, "call_id")?;
                let name = lowering.string(item, "name")?;
                lowering.understood(item, &["type", "call_id", "name", "arguments", "id", "status"]);
                let arguments = item.get("arguments").or(item.get("input"));
                lowering.understood_here(item, &["input", "namespace"]);
                let (fragment, _) = lowering.call(item.whole, id, name, arguments);
                fragment.sealed |= kind == "custom_tool_call";
                fragment.namespace = item.string("namespace");
            }
            "function_call_output" | "custom_tool_call_output" => {
                lowering.understood(item, &["type", "call_id", "output", "id", "status"]);
                lowering.understood_here(item, &["name", "namespace"]);
                self.content(Role::Tool, lowering.required(item, "output")?, lowering)?;
                lowering.answers(0, item.whole, item.string("call_id").as_deref());
            }
            "reasoning" => lowering.reasoning(item.whole, String::new(), item.get("encrypted_content")),
            kind => other_item(kind, item, lowering),
        }
        // What a program of the model's calls is read by that program, and must stay as it is.
        let from_program = is_from_program(item);
        for (fragment, site) in lowering.since(0) {
            fragment.notes.pinned = from_program;
            fragment.markable &= !from_program;
            // Clients repeat their instructions ahead of a compaction item.
            if fragment.role == Role::System {
                site.shown = Shown::Always;
            }
        }
        let tie = item.member("id").map(|id| lowering.member_span(id));
        if let Some((fragment, site)) = lowering.since(0).first_mut()
            && fragment.role == Role::Assistant
            && (!fragment.sealed || item.word("type") == Some("custom_tool_call"))
        {
            site.tie = tie;
        }
        Ok(())
    }

    fn content<'a>(&self, role: Role, content: Json<'a>, lowering: &mut Lowering<'a>) -> Result<()> {
        // Only input takes a cache marker.
        let from_model = role == Role::Assistant;
        if content.is_string() {
            let (fragment, _) = lowering.text(role, content, content)?;
            fragment.markable &= !from_model;
            return Ok(());
        }
        for part in lowering.list(content, "a string or a list of parts")? {
            let part = lowering.object(part, "a part")?;
            match (part.word("type"), self.image_source(&part)) {
                (Some("input_text" | "output_text"), _) => {
                    lowering.understood(&part, &["type", "text"]);
                    let (fragment, _) = lowering.text(role, part.whole, lowering.required(&part, "text")?)?;
                    fragment.markable &= !from_model;
                }
                (Some("input_image"), Some(source)) => {
                    let detail = openai::detail(part.get("detail"), lowering);
                    lowering.image(role, &part, &source, detail)?;
                }
                (Some("input_file" | "input_audio"), _) => {
                    lowering.file(role, &part, part.get("file_data"));
                }
                _ => {
                    lowering.opaque(role, &part);
                }
            }
            lowering.marked(&part);
        }
        Ok(())
    }
}

/// Such an item is lowered as opaque first, since stored digests were made that way, and then read further if it can be.
fn other_item<'a>(kind: &str, item: &Object<'a>, lowering: &mut Lowering<'a>) {
    let from_model = kind.ends_with("_call") || matches!(kind, "mcp_list_tools" | "mcp_approval_request");
    let (fragment, site) = lowering.opaque(if from_model { Role::Assistant } else { Role::User }, item);
    if from_model {
        fragment.call_id = item.string("call_id");
    }
    site.compacts = kind == "compaction";
    lowering.findings.is_reference = kind == "item_reference";
    match kind {
        "additional_tools" => tools::recast_additional(item, lowering),
        _ => built_in::recast(kind, item, lowering),
    }
}
