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
            warning: document.get("config").map(|_| SDK_KEYWORDS),
            choice,
            schema: document.at(&["generationConfig", "responseJsonSchema"]),
            json: document.at(&["generationConfig", "responseMimeType"]).and_then(Json::word) == Some(JSON),
            detail: Detail::named(document.at(&["generationConfig", "mediaResolution"]).and_then(Json::word)),
            ..Header::default()
        }
    }

    fn lower<'a>(&self, section: Section, unit: Json<'a>, lowering: &mut Lowering<'a>) -> Result<()> {
        let object = lowering.object(unit, if section == Section::Tools { "a tool" } else { "a content" })?;
        if section == Section::Tools {
            return self.tool(&object, lowering);
        }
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
        let mut seen = FxHashMap::default();
        for part in object.get("parts").map(one_or_many).unwrap_or_default() {
            self.part(role, &lowering.object(part, "a part")?, &mut seen, lowering)?;
        }
        lowering.since(0).iter_mut().for_each(|(fragment, _)| fragment.markable = false);
        lowering.message(true);
        Ok(())
    }

    fn tool_spec(&self, block: &Object) -> Option<ToolSpec> {
        let spec = ToolSpec::read(block, "parametersJsonSchema")?;
        let mut open_api = block.get("parameters").and_then(|schema| serde_json::from_str(schema.0).ok());
        open_api.iter_mut().for_each(lower_type_names);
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
            if lowering.tool(&declaration, self.tool_spec(&declaration)).1.answered_by_caller {
                // All functions must be in one entry.
                lowering.findings.tool_slot = Some(lowering.span(declaration.whole).end);
            }
        }
        Ok(())
    }

    /// Calls need no ids, so without them a call and its response pair by name and rank, which `seen` counts.
    fn part<'a>(
        &self,
        role: Role,
        part: &Object<'a>,
        seen: &mut FxHashMap<String, usize>,
        lowering: &mut Lowering<'a>,
    ) -> Result<()> {
        let mark = lowering.mark();
        let mut pairing = |name: &str| {
            format!("{name}#{}", seen.entry(name.to_owned()).and_modify(|rank| *rank += 1).or_default())
        };
        let is_thought = part.get("thought").is_some_and(Json::is_true);
        if let Some(call) = part.get("functionCall") {
            let call = lowering.object(call, "a call")?;
            let name = lowering.string(&call, "name")?;
            lowering.call(part.whole, pairing(&name), name, call.get("args")).0.exact_id = call.string("id");
        } else if let Some(response) = part.get("functionResponse") {
            let response = lowering.object(response, "a response")?;
            self.response(&response, lowering)?;
            lowering.answers(mark, part.whole, Some(&pairing(&lowering.string(&response, "name")?)));
            let whole = lowering.span(part.whole);
            for (fragment, site) in lowering.since(mark) {
                (fragment.exact_id, site.element) = (response.string("id"), Some(whole.clone()));
            }
        } else if let Some(source) = self.image_source(part) {
            let level =
                part.get("mediaResolution").and_then(|level| level.at(&["level"]).unwrap_or(level).word());
            lowering.image(role, part, &source, level.map_or(lowering.detail, |_| Detail::named(level)))?;
        } else if let Some(text) = part.get("text") {
            match is_thought {
                true => lowering.reasoning(part.whole, text.string().unwrap_or_default()),
                false => drop(lowering.text(role, part.whole, text)?),
            }
        } else {
            other_part(role, part, lowering);
        }
        let signed =
            part.get("thoughtSignature").is_some_and(|signature| signature.word() != Some(FOREIGN_CALL));
        let known = ["functionCall", "functionResponse", "inlineData", "fileData", "text", "thought"];
        lowering.understood(part, &[&known[..], &[if signed { "" } else { "thoughtSignature" }]].concat());
        let signature = part.member("thoughtSignature").map(|member| lowering.member_span(member));
        for (fragment, site) in lowering.since(mark).iter_mut().filter(|_| signed) {
            site.reasoning.extend(signature.clone());
            (fragment.sealed, fragment.carries_reasoning) = (true, fragment.kind != Kind::Reasoning);
        }
        Ok(())
    }

    fn response<'a>(&self, response: &Object<'a>, lowering: &mut Lowering<'a>) -> Result<()> {
        if let Some(value) = response.get("response") {
            let wraps = |key: Json| key.word().is_some_and(|key| WRAPPERS.contains(&key));
            match value.object().as_ref().map(|object| &object.members[..]) {
                Some(&[(key, text)]) if text.is_string() && wraps(key) => {
                    lowering.text(Role::Tool, response.whole, text)?.0.failed = key.word() == Some("error");
                }
                _ => {
                    lowering.json_at(Kind::Result, Role::Tool, response.whole, value).1.encoding =
                        Encoding::Output
                }
            }
        }
        for part in response.get("parts").map(one_or_many).unwrap_or_default() {
            let part = lowering.object(part, "a part")?;
            match self.image_source(&part) {
                // No text can stand in this list.
                Some(source) => lowering.image(Role::Tool, &part, &source, lowering.detail)?.0.sealed = true,
                None => other_part(Role::Tool, &part, lowering),
            }
        }
        Ok(())
    }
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
        Value::Object(members) => members.iter_mut().for_each(|(key, value)| match value {
            Value::String(name) if key == "type" => name.make_ascii_lowercase(),
            _ => lower_type_names(value),
        }),
        Value::Array(items) => items.iter_mut().for_each(lower_type_names),
        _ => {}
    }
}
