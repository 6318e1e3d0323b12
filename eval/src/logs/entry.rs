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
const WRAPPERS: [&str; 4] = ["request", "body", "params", "requests"];
/// The members that tell a part of a transcript from a request: of Gemini CLI's, opencode's and Claude Code's.
const OF_TRANSCRIPTS: [[&str; 2]; 3] =
    [["sessionId", "projectHash"], ["info", "messages"], ["sessionId", "type"]];
const TIMES: [&str; 4] = ["time", "timestamp", "created_at", "created"];
/// No log wraps a request more often.
const DEEPEST: usize = 4;

pub(super) struct Entry {
    pub body: String,
    pub sent: Sent,
    /// The log shows that it was sent as one request, and is no finished conversation.
    pub is_one_request: bool,
}

/// What one JSON value of a log holds.
pub(super) enum Contents {
    Requests(Vec<Result<Entry>>),
    /// Something that has meaning only among the other lines of its file.
    Other(Value),
}

impl Entry {
    fn new(body: String) -> Self {
        Self { body, sent: Sent::default(), is_one_request: false }
    }
}

pub(super) fn read(text: &str) -> Result<Contents> {
    if let Some(entries) = requests(text, 0)? {
        return Ok(Contents::Requests(entries));
    }
    let value = parse(text)?;
    Ok(telemetry::read(&value).map_or(Contents::Other(value), Contents::Requests))
}

/// Messages that stand by themselves, as one request.
pub(super) fn bare(messages: &[Value]) -> Option<Entry> {
    let is_responses_item = |message: &Value| message.get("call_id").is_some();
    let is_message = |message: &Value| {
        message["role"].is_string() || is_responses_item(message) || message["type"] == "reasoning"
    };
    if !messages.iter().all(is_message) {
        return None;
    }
    let key = if messages.first()?.get("parts").is_some() {
        "contents"
    } else if messages.iter().any(|message| is_responses_item(message) || message["type"] == "message") {
        "input"
    } else {
        "messages"
    };
    Some(Entry::new(json!({key: messages}).to_string()))
}

/// The requests in a value, or `None` if it is no request and wraps none.
fn requests(text: &str, depth: usize) -> Result<Option<Vec<Result<Entry>>>> {
    if depth > DEEPEST {
        return Ok(None);
    }
    match text.trim_start().as_bytes().first() {
        // A wrapper may hold the request as JSON in a string.
        Some(b'"') if depth > 0 => requests(&parse::<String>(text)?, depth + 1),
        Some(b'[') => requests_in_list(text, depth),
        Some(b'{') => requests_in_object(text, depth),
        _ => Ok(None),
    }
}

fn requests_in_list(text: &str, depth: usize) -> Result<Option<Vec<Result<Entry>>>> {
    let items = parse::<Vec<&RawValue>>(text)?;
    let found: Vec<_> = items.iter().map(|item| requests(item.get(), depth + 1)).collect();
    if !found.iter().any(|found| matches!(found, Ok(Some(_)))) {
        return Ok(bare(&parse::<Vec<Value>>(text)?).map(|entry| vec![Ok(entry)]));
    }
    let mut entries = Vec::new();
    for (number, found) in (1..).zip(found) {
        match found {
            Ok(Some(found)) => entries.extend(found),
            Ok(None) => entries
                .push(Err(Error::new(ErrorKind::Input, format!("item {number} of the list is no request")))),
            Err(error) => entries.push(Err(error)),
        }
    }
    Ok(Some(entries))
}

fn requests_in_object(text: &str, depth: usize) -> Result<Option<Vec<Result<Entry>>>> {
    // The reader of requests has the better message, with a path in it.
    let members: BTreeMap<String, &RawValue> =
        parse(text).map_err(|error| Document::parse(text, &Document::default()).err().unwrap_or(error))?;
    if OF_TRANSCRIPTS.iter().any(|keys| keys.iter().all(|key| members.contains_key(*key))) {
        return Ok(None);
    }
    // A custom call among bare items has an `input` too.
    if OWN.iter().any(|key| members.contains_key(*key)) && !members.contains_key("call_id") {
        return Ok(Some(vec![Ok(Entry::new(text.into()))]));
    }
    let Some(wrapped) = WRAPPERS.iter().find_map(|key| members.get(*key)) else { return Ok(None) };
    let Some(mut entries) = requests(wrapped.get(), depth + 1)? else { return Ok(None) };

    // What stands beside a single request tells when it was sent, and what it cost.
    if let [Ok(entry)] = &mut entries[..] {
        let member =
            |key: &str| members.get(key).and_then(|raw| parse::<Value>(raw.get()).ok()).unwrap_or_default();
        let mut response = unquoted(member("response"));
        if let Some(body) = response.get_mut("body") {
            response = unquoted(body.take());
        }
        let own_time = TIMES.iter().find_map(|key| seconds(&member(key)));
        let response_time = TIMES.iter().find_map(|key| seconds(&response[key]));
        entry.sent.time = own_time.or(response_time).or(entry.sent.time);
        entry.sent.billed = billed(&response);
        entry.is_one_request = true;
    }
    Ok(Some(entries))
}

/// The JSON that a string holds, or else the value itself.
fn unquoted(value: Value) -> Value {
    value.as_str().and_then(|text| parse(text).ok()).unwrap_or(value)
}

fn parse<'a, T: serde::Deserialize<'a>>(text: &'a str) -> Result<T> {
    serde_json::from_str(text).map_err(|cause| Error::new(ErrorKind::Input, format!("broken JSON: {cause}")))
}
