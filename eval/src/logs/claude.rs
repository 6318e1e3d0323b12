//! Claude Code's transcripts: JSON Lines, with one entry for each block of a message.

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Value, json};

use super::{Logged, Sent, billed, seconds};

pub(super) fn is_transcript(entries: &[Value]) -> bool {
    entries.iter().any(is_message)
}

/// An Anthropic request for each stretch between two compactions.
pub(super) fn read(entries: &[Value], seen_replies: &mut FxHashSet<String>) -> Vec<Logged> {
    // A subagent's entries are left out, unless the file is its own.
    let is_subagent =
        entries.iter().filter(|entry| is_message(entry)).all(|entry| entry["isSidechain"] == true);
    let mut conversations = Vec::new();
    for stretch in entries.split(|entry| entry["subtype"] == "compact_boundary") {
        let branch = current_branch(stretch, is_subagent);
        if !branch.is_empty() {
            conversations.push(conversation(&branch, seen_replies));
        }
    }
    conversations
}

fn is_message(entry: &Value) -> bool {
    entry["type"].is_string() && matches!(entry["message"]["role"].as_str(), Some("user" | "assistant"))
}

fn conversation(entries: &[&Value], seen_replies: &mut FxHashSet<String>) -> Logged {
    let mut messages: Vec<(&Value, Vec<Value>)> = Vec::new();
    let mut requests = Vec::new();
    let mut model = &Value::Null;
    // A request is sent when the entry before its reply is written.
    let mut time = None;
    for entry in entries {
        let message = &entry["message"];
        let role = &message["role"];
        // Claude Code's own messages name the model `<synthetic>`.
        if message["model"].as_str().is_some_and(|name| !name.starts_with('<')) {
            model = &message["model"];
        }
        let blocks = match &message["content"] {
            Value::String(text) => vec![json!({"type": "text", "text": text})],
            blocks => blocks.as_array().cloned().unwrap_or_default(),
        };
        if let Some((last_role, content)) = messages.last_mut()
            && *last_role == role
        {
            content.extend(blocks);
        } else if !blocks.is_empty() {
            if role == "assistant" && !messages.is_empty() {
                let is_past = reply_key(entry).is_some_and(|key| !seen_replies.insert(key));
                requests.push(Sent { time, billed: billed(&message["usage"]), is_past });
            }
            messages.push((role, blocks));
        }
        time = seconds(&entry["timestamp"]);
    }
    // A last message with no reply may never have been sent, but it would be.
    if requests.is_empty() || messages.last().is_some_and(|(role, _)| *role == "user") {
        requests.push(Sent { time, ..Sent::default() });
    }
    let messages: Vec<_> =
        messages.iter().map(|(role, content)| json!({"role": role, "content": content})).collect();
    let body = json!({"model": model, "max_tokens": 4096, "system": [], "messages": messages});
    Logged { body: body.to_string(), requests }
}

/// What tells one of the provider's replies from all others, in any file.
fn reply_key(entry: &Value) -> Option<String> {
    let id = entry["message"]["id"].as_str().filter(|id| id.starts_with("msg_"))?;
    Some(format!("{id}{}", entry["timestamp"].as_str()?))
}

/// The messages that led to the last one. Rewinds leave others behind.
fn current_branch(entries: &[Value], is_subagent: bool) -> Vec<&Value> {
    let counts = |entry: &Value| is_message(entry) && (is_subagent || entry["isSidechain"] != true);
    let messages = entries.iter().filter(|entry| counts(entry));
    let Some(last) = entries.iter().rposition(counts) else { return Vec::new() };
    if entries[last].get("parentUuid").is_none() {
        return messages.collect();
    }

    // Parallel calls and their results hang off the chain of parents. The calls belong to it by their message's id,
    // and the results by their call's.
    let chain: FxHashSet<_> = ancestors(entries, last, counts).into_iter().flat_map(ids).collect();
    let mut open_calls = FxHashSet::default();
    let mut branch = Vec::new();
    for entry in messages {
        let blocks = entry["message"]["content"].as_array().map_or(&[][..], Vec::as_slice);
        let is_on_chain = ids(entry).any(|id| chain.contains(id));
        if is_on_chain {
            open_calls.extend(blocks.iter().filter_map(|block| block["id"].as_str()));
        }
        let answers_call =
            blocks.iter().filter_map(|block| block["tool_use_id"].as_str()).any(|id| open_calls.remove(id));
        if is_on_chain || answers_call {
            branch.push(entry);
        }
    }
    branch
}

/// The entry at `last`, its parent, and so on.
fn ancestors(entries: &[Value], last: usize, counts: impl Fn(&Value) -> bool) -> Vec<&Value> {
    // Each id is used up when it is followed, so that a damaged file cannot lead round in a circle.
    let mut unvisited: FxHashMap<_, _> =
        entries.iter().enumerate().filter_map(|(at, entry)| Some((entry["uuid"].as_str()?, at))).collect();
    let mut chain = Vec::new();
    let mut next = Some(last);
    while let Some(at) = next {
        chain.push(&entries[at]);
        let Some(parent) = entries[at]["parentUuid"].as_str() else { break };
        next = match unvisited.remove(parent) {
            Some(parent) if parent != at => Some(parent),
            // Where a line is missing, the one before it in the file is the best guess.
            _ => entries[..at].iter().rposition(&counts),
        };
    }
    chain
}

/// The id of an entry, and that of the message that it is part of.
fn ids(entry: &Value) -> impl Iterator<Item = &str> {
    [&entry["uuid"], &entry["message"]["id"]].into_iter().filter_map(Value::as_str)
}
