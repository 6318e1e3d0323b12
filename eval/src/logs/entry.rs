//! The wrappings in which logs keep a request.

use std::collections::BTreeMap;

use serde_json::value::RawValue;
use serde_json::{Value, json};
use tersec_backends::Document;
use tersec_ir::{Error, ErrorKind, Result};

use super::{Sent, billed, seconds, telemetry};

/// Where a request's own members are.
const OWN: [&str; 4] = ["messages", "input", "contents", "tersec_context"];
/// Where pairs, batch files and `compile --lines` keep a request.
const WRAPPERS: [&str; 3] = ["request", "body", "params"];
const TIMES: [&str; 4] = ["time", "timestamp", "created_at", "created"];
/// No log wraps a request more often.
const DEEPEST: usize = 4;

pub(super) struct Entry {
    pub body: String,
    pub sent: Sent,
    /// The log shows that it was sent as one request, and is no finished conversation.
    pub is_one_request: bool,
}

pub(super) enum Record {
    Requests(Vec<Result<Entry>>),
    /// Something that has meaning only among the other lines of its file.
    Line(Value),
}

pub(super) fn read(text: &str) -> Result<Record> {
    match requests(text, 0)? {
        Some(entries) => Ok(Record::Requests(entries)),
        None => {
            let value = parse(text)?;
            let spans = telemetry::read(&value);
            Ok(spans.map_or(Record::Line(value), Record::Requests))
        }
    }
}

/// Messages that stand by themselves, as one request.
pub(super) fn bare(messages: &[Value]) -> Option<Entry> {
    let is_item = |message: &Value| message.get("call_id").is_some();
    let key = match messages {
        [] => return None,
        _ if !messages
            .iter()
            .all(|it| it["role"].is_string() || is_item(it) || it["type"] == "reasoning") =>
        {
            return None;
        }
        [first, ..] if first.get("parts").is_some() => "contents",
        _ if messages.iter().any(|it| is_item(it) || it["type"] == "message") => "input",
        _ => "messages",
    };
    Some(Entry { body: json!({key: messages}).to_string(), sent: Sent::default(), is_one_request: false })
}

fn requests(text: &str, depth: usize) -> Result<Option<Vec<Result<Entry>>>> {
    match text.trim_start().as_bytes().first() {
        _ if depth > DEEPEST => Ok(None),
        Some(b'"') if depth > 0 => requests(&parse::<String>(text)?, depth + 1),
        Some(b'[') => {
            let items = parse::<Vec<&RawValue>>(text)?;
            let each: Vec<_> = items.iter().map(|item| requests(item.get(), depth + 1)).collect();
            if !each.iter().any(|found| matches!(found, Ok(Some(_)))) {
                return Ok(bare(&parse::<Vec<Value>>(text)?).map(|entry| vec![Ok(entry)]));
            }
            let entries = each.into_iter().enumerate().flat_map(|(index, found)| {
                let unknown =
                    || Error::new(ErrorKind::Input, format!("item {} of the list is no request", index + 1));
                found.and_then(|found| found.ok_or_else(unknown)).unwrap_or_else(|error| vec![Err(error)])
            });
            Ok(Some(entries.collect()))
        }
        Some(b'{') => unwrapped(text, depth),
        _ => Ok(None),
    }
}

fn unwrapped(text: &str, depth: usize) -> Result<Option<Vec<Result<Entry>>>> {
    let members: BTreeMap<String, &RawValue> =
        parse(text).map_err(|error| Document::parse(text, &Document::default()).err().unwrap_or(error))?;
    // A custom call among bare items has an `input` too.
    if OWN.iter().any(|key| members.contains_key(*key)) && !members.contains_key("call_id") {
        return Ok(Some(vec![Ok(Entry { body: text.into(), sent: Sent::default(), is_one_request: false })]));
    }
    let inner = WRAPPERS.iter().chain(&["requests"]).find_map(|key| members.get(*key));
    let Some(mut entries) = inner.map(|inner| requests(inner.get(), depth + 1)).transpose()?.flatten() else {
        return Ok(None);
    };
    let value =
        |key: &str| members.get(key).and_then(|raw| parse::<Value>(raw.get()).ok()).unwrap_or_default();
    let spelt_out = |value: Value| value.as_str().and_then(|text| parse(text).ok()).unwrap_or(value);
    let mut response = spelt_out(value("response"));
    let response = response.get_mut("body").map(Value::take).map_or(response, spelt_out);
    let time = TIMES
        .iter()
        .find_map(|key| seconds(&value(key)))
        .or(TIMES.iter().find_map(|key| seconds(&response[key])));
    if let [Ok(entry)] = &mut entries[..] {
        entry.sent = Sent { time: time.or(entry.sent.time), billed: billed(&response), ..entry.sent };
        entry.is_one_request = true;
    }
    Ok(Some(entries))
}

fn parse<'a, T: serde::Deserialize<'a>>(text: &'a str) -> Result<T> {
    serde_json::from_str(text).map_err(|cause| Error::new(ErrorKind::Input, format!("broken JSON: {cause}")))
}
