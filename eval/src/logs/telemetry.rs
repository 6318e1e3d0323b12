//! OpenTelemetry's `gen_ai` spans and events, as OTLP's JSON or as the console exporter prints them.

use serde_json::{Map, Value};
use tersec_backends::{Call, Catalogue, Draft, ImageSource, Part, Response, ToolSpec};
use tersec_ir::{Error, ErrorKind, Result, Role, Usage};

use super::entry::Entry;
use super::{Sent, billed_for, seconds, tokens, transcript};

const MESSAGES: &str = "gen_ai.input.messages";
const NO_MESSAGES: &str =
    "a span holds no whole messages; set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT where it is made";
/// The three levels of an export, for traces and for logs.
const OTLP: [[&str; 3]; 2] =
    [["resourceSpans", "scopeSpans", "spans"], ["resourceLogs", "scopeLogs", "logRecords"]];

pub(super) fn is_export(value: &Value) -> bool {
    OTLP.iter().map(|[resources, ..]| *resources).chain(["attributes"]).any(|key| value.get(key).is_some())
}

/// The requests in an export, or `None` if `export` is none.
pub(super) fn read(export: &Value) -> Option<Vec<Result<Entry>>> {
    let mut spans: Vec<_> = match export {
        Value::Array(spans) => spans.iter().collect(),
        span => vec![span],
    };
    for [resources, scopes, records] in OTLP {
        let scopes = items(&export[resources]).flat_map(|resource| items(&resource[scopes]));
        spans.extend(scopes.flat_map(|scope| items(&scope[records])));
    }
    let mut entries = Vec::new();
    for span in spans {
        let attributes = attributes(&span["attributes"]);
        if is_request(&attributes) {
            entries.push(entry(span, &attributes).ok_or_else(|| Error::new(ErrorKind::Input, NO_MESSAGES)));
        }
    }
    if entries.is_empty() { None } else { Some(entries) }
}

/// A span around a whole agent's run is none, though it repeats the messages of the requests in it.
fn is_request(attributes: &Value) -> bool {
    match attributes["gen_ai.operation.name"].as_str() {
        Some(name) => matches!(name, "chat" | "generate_content" | "text_completion"),
        None => attributes.get(MESSAGES).is_some(),
    }
}

fn entry(span: &Value, attributes: &Value) -> Option<Entry> {
    let draft = draft(attributes)?;
    let format = Catalogue::default().format_for(draft.model.as_deref().unwrap_or_default());
    let mut body: Value = serde_json::from_str(&draft.to_json(format)).ok()?;
    // Gemini's format has no place for the model, and the bill needs it.
    body["model"] = draft.model.into();
    let times = ["startTimeUnixNano", "timeUnixNano", "start_time", "timestamp"];
    let time = times.iter().find_map(|key| seconds(&span[key]));
    let sent = Sent { time, billed: usage(attributes), ..Sent::default() };
    Some(Entry { body: body.to_string(), sent, is_one_request: true })
}

fn draft(attributes: &Value) -> Option<Draft> {
    // Where an exporter has no nested values, these are JSON in a string.
    let nested = |key: &str| match &attributes[key] {
        Value::String(text) => serde_json::from_str(text).unwrap_or_default(),
        value => value.clone(),
    };
    let mut draft = Draft::default();
    for part in items(&nested("gen_ai.system_instructions")) {
        add(part, Role::System, &mut draft.parts);
    }
    for message in nested(MESSAGES).as_array()? {
        let role = match message["role"].as_str() {
            Some("system" | "developer") => Role::System,
            Some("assistant" | "model") => Role::Assistant,
            _ => Role::User,
        };
        for part in items(&message["parts"]) {
            add(part, role, &mut draft.parts);
        }
    }
    draft.tools = items(&nested("gen_ai.tool.definitions")).filter_map(tool).collect();
    draft.model =
        string(&attributes["gen_ai.request.model"]).or(string(&attributes["gen_ai.response.model"]));
    Some(draft)
}

/// By the conventions, the input tokens include those that were read from the cache or written to it.
fn usage(attributes: &Value) -> Option<Response> {
    let count = |key: &str| tokens(&attributes[key]);
    let read = count("gen_ai.usage.cache_read.input_tokens");
    let written = count("gen_ai.usage.cache_creation.input_tokens");
    let plain = count("gen_ai.usage.input_tokens") - read - written;
    billed_for(Usage { read, written, plain, ..Usage::default() }, count("gen_ai.usage.output_tokens"))
}

fn add(part: &Value, role: Role, parts: &mut Vec<Part>) {
    let id = string(&part["id"]);
    let text = |value: &Value| string(value).unwrap_or_else(|| value.to_string());
    let is_image = part["modality"] == "image"
        || part["mime_type"].as_str().is_some_and(|name| name.starts_with("image/"));
    parts.push(match part["type"].as_str().unwrap_or_default() {
        "tool_call" => Part::Call(Call {
            id,
            name: text(&part["name"]),
            arguments: text(&part["arguments"]),
            is_custom: false,
        }),
        "tool_call_response" => {
            let name = parts.iter().rev().find_map(|earlier| match earlier {
                Part::Call(call) if call.id == id => Some(call.name.clone()),
                _ => None,
            });
            let text = text(part.get("response").unwrap_or(&part["result"]));
            Part::Result(transcript::result(&part["id"], &name.into(), text))
        }
        "blob" if is_image => Part::Image(ImageSource::Inline {
            media_type: text(&part["mime_type"]),
            data: text(&part["content"]),
        }),
        "uri" if is_image => Part::Image(ImageSource::from_url(text(&part["uri"]))),
        "text" => Part::Text(role, text(&part["content"])),
        _ => return,
    });
}

fn tool(definition: &Value) -> Option<ToolSpec> {
    let function = definition.get("function").unwrap_or(definition);
    let schema = function.get("parameters").or(function.get("input_schema"));
    Some(ToolSpec {
        name: string(&function["name"])?,
        description: string(&function["description"]),
        schema: schema.and_then(|schema| serde_json::value::to_raw_value(schema).ok()),
        strict: false,
    })
}

/// OTLP's list of keys and typed values as an object.
fn attributes(list: &Value) -> Value {
    let member = |pair: &Value| Some((string(&pair["key"])?, plain(&pair["value"])));
    match list {
        Value::Array(pairs) => pairs.iter().filter_map(member).collect::<Map<_, _>>().into(),
        other => other.clone(),
    }
}

/// One of OTLP's typed values, such as `{"intValue": "7"}`, as plain JSON.
fn plain(typed: &Value) -> Value {
    let Some((kind, value)) = typed.as_object().and_then(|typed| typed.iter().next()) else {
        return Value::Null;
    };
    match (kind.as_str(), value) {
        ("arrayValue", list) => items(&list["values"]).map(plain).collect(),
        ("kvlistValue", list) => attributes(&list["values"]),
        ("intValue", Value::String(digits)) => digits.parse::<i64>().ok().into(),
        _ => value.clone(),
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn string(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}
