//! Lowers a `generateContent` request.

use rustc_hash::FxHashMap;
use serde_json::Value;
use tersec_ir::{ErrorKind, Kind, Result, Role};

use super::{FOREIGN_CALL, Gemini, JSON};
use crate::count::Detail;
use crate::dialect::{Header, ReadRequest, Section};
use crate::document::Document;
use crate::draft::{Call, ToolChoice, ToolSpec};
use crate::json::{Json, Object, raw};
use crate::lowering::{Encoding, Lowering};
use crate::picture::ImageSource;

/// Text has to be wrapped in an object here. These keys say nothing of their own.
const WRAPPERS: [&str; 7] = ["output", "error", "result", "content", "text", "response", "return_value"];

const SDK_KEYWORDS: &str = "`config` is a keyword of the google-genai SDK, so the tools and the system prompt in it are \
    not seen, and nothing is hidden; give the body of the REST request, or wrap the client with `tersec.wrap`";

impl ReadRequest for Gemini {
    fn header<'a>(&self, document: &'a Document) -> Header<'a> {
        let calling = |key| document.at(&["toolConfig", "functionCallingConfig", key]);
        let names = calling("allowedFunctionNames")
            .and_then(|names| serde_json::from_str::<Vec<String>>(names.0).ok());
        let mode = calling("mode").and_then(Json::word).map(str::to_ascii_uppercase);
        let choice = match (mode.as_deref(), names.filter(|names| !names.is_empty())) {
            (Some("NONE"), _) => ToolChoice::Forbidden,
            (Some("ANY"), None) => ToolChoice::Any,
            (Some("ANY"), Some(names)) => ToolChoice::Forced(names),
            (_, names) => names.map_or(ToolChoice::Auto, ToolChoice::Allowed),
        };
        Header {
            server_held: document.get("cachedContent").is_some(),
            must_repeat: document.get("continuationToken").is_some(),
            warning: if document.get("config").is_some() { Some(SDK_KEYWORDS) } else { None },
            choice,
            schema: document.at(&["generationConfig", "responseJsonSchema"]),
            json: document.at(&["generationConfig", "responseMimeType"]).and_then(Json::word) == Some(JSON),
            detail: Detail::named(document.at(&["generationConfig", "mediaResolution"]).and_then(Json::word)),
            ..Header::default()
        }
    }

    fn lower<'a>(&self, section: Section, unit: Json<'a>, lowering: &mut Lowering<'a>) -> Result<()> {
        if section == Section::Tools {
            return self.tool(&lowering.object(unit, "a tool")?, lowering);
        }
        let object = lowering.object(unit, "a content")?;
        let role = match (section, object.word("role")) {
            (Section::System, _) => Role::System,
            (_, Some("model")) => Role::Assistant,
            (_, None | Some("user" | "function" | "tool" | "")) => Role::User,
            _ => {
                return Err(lowering.fault(
                    ErrorKind::Input,
                    lowering.required(&object, "role")?,
                    "not a role of the gemini format",
                ));
            }
        };
        lowering.understood(&object, &["role", "parts"]);
        let mut pairing = Pairing::default();
        for part in object.get("parts").map(one_or_many).unwrap_or_default() {
            self.part(role, &lowering.object(part, "a part")?, &mut pairing, lowering)?;
        }
        // This API has no cache markers.
        for (fragment, _) in lowering.since(0) {
            fragment.markable = false;
        }
        lowering.message(true);
        Ok(())
    }

    fn tool_spec(&self, block: &Object) -> Option<ToolSpec> {
        let spec = ToolSpec::read(block, "parametersJsonSchema")?;
        let mut open_api = block.get("parameters").and_then(|schema| serde_json::from_str(schema.0).ok());
        if let Some(schema) = &mut open_api {
            lower_type_names(schema);
        }
        Some(ToolSpec { schema: spec.schema.or(open_api.as_ref().map(raw)), ..spec })
    }

    fn call(&self, block: &Object) -> Option<Call> {
        let call = block.get("functionCall")?.object()?;
        let arguments = call.get("args").map_or("{}".to_owned(), Json::minified);
        Some(Call { id: call.string("id"), name: call.string("name")?, arguments, is_custom: false })
    }

    fn image_source(&self, block: &Object) -> Option<ImageSource> {
        let file = block.get("inlineData").or(block.get("fileData"))?.object()?;
        let media_type = file.string("mimeType").filter(|media_type| media_type.starts_with("image/"))?;
        let inline = file.string("data").map(|data| ImageSource::Inline { media_type, data });
        inline.or_else(|| file.string("fileUri").map(ImageSource::File))
    }
}

impl Gemini {
    fn tool<'a>(&self, tool: &Object<'a>, lowering: &mut Lowering<'a>) -> Result<()> {
        let Some(declarations) = tool.get("functionDeclarations") else {
            lowering.tool(tool, None);
            return Ok(());
        };
        lowering.understood(tool, &["functionDeclarations"]);
        for declaration in lowering.list(declarations, "a list of functions")? {
            let declaration = lowering.object(declaration, "a function")?;
            lowering.understood(&declaration, &["name", "description", "parameters", "parametersJsonSchema"]);
            let (_, site) = lowering.tool(&declaration, self.tool_spec(&declaration));
            if site.answered_by_caller {
                // All functions must be in one entry.
                lowering.findings.tool_slot = Some(lowering.span(declaration.whole).end);
            }
        }
        Ok(())
    }

    fn part<'a>(
        &self,
        role: Role,
        part: &Object<'a>,
        pairing: &mut Pairing,
        lowering: &mut Lowering<'a>,
    ) -> Result<()> {
        let mark = lowering.mark();
        if let Some(call) = part.get("functionCall") {
            let call = lowering.object(call, "a call")?;
            let name = lowering.string(&call, "name")?;
            let (fragment, _) = lowering.call(part.whole, pairing.next_id(&name), name, call.get("args"));
            fragment.exact_id = call.string("id");
        } else if let Some(response) = part.get("functionResponse") {
            let response = lowering.object(response, "a response")?;
            self.response(&response, lowering)?;
            let id = pairing.next_id(&lowering.string(&response, "name")?);
            lowering.answers(mark, part.whole, Some(&id));
            let whole = lowering.span(part.whole);
            for (fragment, site) in lowering.since(mark) {
                fragment.exact_id = response.string("id");
                site.element = Some(whole.clone());
            }
        } else if let Some(source) = self.image_source(part) {
            let level =
                part.get("mediaResolution").and_then(|level| level.at(&["level"]).unwrap_or(level).word());
            let detail = if level.is_some() { Detail::named(level) } else { lowering.detail };
            lowering.image(role, part, &source, detail)?;
        } else if let Some(text) = part.get("text") {
            if part.get("thought").is_some_and(Json::is_true) {
                lowering.reasoning(part.whole, text.string().unwrap_or_default(), None);
            } else {
                lowering.text(role, part.whole, text)?;
            }
        } else {
            other_part(role, part, lowering);
        }

        let mut known = vec!["functionCall", "functionResponse", "inlineData", "fileData", "text", "thought"];
        if part.get("thoughtSignature").is_some_and(|signature| signature.word() != Some(FOREIGN_CALL)) {
            seal(part, mark, lowering);
        } else {
            known.push("thoughtSignature");
        }
        lowering.understood(part, &known);
        Ok(())
    }

    fn response<'a>(&self, response: &Object<'a>, lowering: &mut Lowering<'a>) -> Result<()> {
        if let Some(value) = response.get("response") {
            if let Some((key, text)) = wrapped_text(value) {
                let (fragment, _) = lowering.text(Role::Tool, response.whole, text)?;
                fragment.failed = key == "error";
            } else {
                let (_, site) = lowering.json_at(Kind::Result, Role::Tool, response.whole, value);
                site.encoding = Encoding::Output;
            }
        }
        for part in response.get("parts").map(one_or_many).unwrap_or_default() {
            let part = lowering.object(part, "a part")?;
            match self.image_source(&part) {
                Some(source) => {
                    let (fragment, _) = lowering.image(Role::Tool, &part, &source, lowering.detail)?;
                    // No text can stand in this list.
                    fragment.sealed = true;
                }
                None => other_part(Role::Tool, &part, lowering),
            }
        }
        Ok(())
    }
}

/// Calls need no ids, so a call and its response pair by name and rank. This counts each name in one content.
#[derive(Default)]
struct Pairing(FxHashMap<String, usize>);

impl Pairing {
    fn next_id(&mut self, name: &str) -> String {
        let rank = self.0.entry(name.to_owned()).and_modify(|rank| *rank += 1).or_default();
        format!("{name}#{rank}")
    }
}

/// A part with a signature must go back as it came. Its fragments are those since `mark`.
fn seal(part: &Object, mark: usize, lowering: &mut Lowering) {
    let signature = part.member("thoughtSignature").map(|member| lowering.member_span(member));
    for (fragment, site) in lowering.since(mark) {
        site.reasoning.extend(signature.clone());
        fragment.sealed = true;
        fragment.carries_reasoning = fragment.kind != Kind::Reasoning;
    }
}

/// The key and the string of a response such as `{"output": "…"}`.
fn wrapped_text(response: Json<'_>) -> Option<(&str, Json<'_>)> {
    let [(key, text)] = response.object()?.members[..] else { return None };
    let key = key.word()?;
    if text.is_string() && WRAPPERS.contains(&key) { Some((key, text)) } else { None }
}

fn other_part<'a>(role: Role, part: &Object<'a>, lowering: &mut Lowering<'a>) {
    match part.get("inlineData").or(part.get("fileData")) {
        Some(file) => lowering.file(role, part, file.at(&["data"])),
        None => lowering.opaque(role, part),
    };
}

fn one_or_many(value: Json) -> Vec<Json> {
    value.items().unwrap_or_else(|| vec![value])
}

/// Gemini's own schemas spell types in capitals, which JSON Schema does not take.
fn lower_type_names(schema: &mut Value) {
    match schema {
        Value::Object(members) => {
            for (key, value) in members {
                match value {
                    Value::String(name) if key == "type" => name.make_ascii_lowercase(),
                    _ => lower_type_names(value),
                }
            }
        }
        Value::Array(items) => {
            for item in items {
                lower_type_names(item);
            }
        }
        _ => {}
    }
}
