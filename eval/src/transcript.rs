//! Claude Code's transcripts: JSON Lines, with one entry for each block of a message.

use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use tersec_ir::{Error, ErrorKind, Result};

/// An Anthropic request and the time of each of its messages, or `None` if `text` is no transcript.
pub fn read(text: &str) -> Result<Option<(String, Vec<Option<u64>>)>> {
    let lines: Vec<_> = text
        .trim_start_matches('\u{feff}')
        .lines()
        .enumerate()
        .filter(|(_, line)| !line.trim().is_empty())
        .collect();
    let opening = lines.first().and_then(|(_, line)| serde_json::from_str::<Value>(line).ok());
    if !opening.is_some_and(|entry| entry["type"].is_string() && entry.get("messages").is_none()) {
        return Ok(None);
    }
    let mut entries = Vec::new();
    for (position, (index, line)) in lines.iter().enumerate() {
        match serde_json::from_str::<Value>(line) {
            Ok(entry) => entries.push(entry),
            // A transcript that is still being written can end in half a line.
            Err(cause) if cause.is_eof() && position + 1 == lines.len() => {}
            Err(cause) => {
                return Err(Error::new(ErrorKind::Input, format!("broken JSON: {cause}"))
                    .within(format_args!("line {}", index + 1)));
            }
        }
    }
    let (mut messages, mut times, mut model): (Vec<Value>, _, _) = (Vec::new(), Vec::new(), Value::Null);
    for entry in current_branch(&entries) {
        let (message, time) = (
            &entry["message"],
            entry["timestamp"].as_str().and_then(|time| time.parse::<jiff::Timestamp>().ok()),
        );
        let blocks = match &message["content"] {
            Value::String(text) => vec![json!({"type": "text", "text": text})],
            blocks => blocks.as_array().cloned().unwrap_or_default(),
        };
        if message["model"].as_str().is_some_and(|name| !name.starts_with('<')) {
            model = message["model"].clone();
        }
        match messages
            .last_mut()
            .filter(|last| last["role"] == message["role"])
            .and_then(|last| last["content"].as_array_mut())
        {
            Some(content) => content.extend(blocks),
            None => messages.push(json!({"role": message["role"], "content": blocks})),
        }
        times.resize(messages.len() - 1, None);
        times.push(time.and_then(|time| u64::try_from(time.as_second()).ok()));
    }
    Ok(Some((
        json!({"model": model, "max_tokens": 4096, "system": [], "messages": messages}).to_string(),
        times,
    )))
}

/// The messages that led to the last one. Rewinds and compactions leave others behind.
fn current_branch(entries: &[Value]) -> Vec<&Value> {
    let is_message = |entry: &&Value| {
        matches!(entry["message"]["role"].as_str(), Some("user" | "assistant"))
            && entry["isSidechain"] != true
    };
    let mut by_id: FxHashMap<_, _> =
        entries.iter().filter_map(|entry| Some((entry["uuid"].as_str()?, entry))).collect();
    let last = entries.iter().rfind(is_message);
    if last.is_none_or(|last| last.get("parentUuid").is_none()) {
        return entries.iter().filter(is_message).collect();
    }
    let chain: Vec<_> =
        std::iter::successors(last, |entry| by_id.remove(entry["parentUuid"].as_str()?)).collect();
    // Parallel calls and their results hang off the chain, and belong to it by their message's id.
    let ids: rustc_hash::FxHashSet<_> = chain
        .iter()
        .flat_map(|entry| [&entry["uuid"], &entry["message"]["id"]])
        .filter_map(Value::as_str)
        .collect();
    let mut calls = rustc_hash::FxHashSet::default();
    let belongs = |entry: &&Value| {
        let blocks = || entry["message"]["content"].as_array().into_iter().flatten();
        let on_chain = [&entry["uuid"], &entry["message"]["id"]]
            .into_iter()
            .filter_map(Value::as_str)
            .any(|id| ids.contains(id));
        calls.extend(
            blocks().filter(|_| on_chain).filter_map(|block| block["id"].as_str().map(str::to_owned)),
        );
        on_chain | blocks().filter_map(|block| block["tool_use_id"].as_str()).any(|id| calls.remove(id))
    };
    entries.iter().filter(is_message).filter(belongs).collect()
}
