//! Claude Code's transcripts: JSON Lines, with one entry for each block of a message.

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Value, json};

use super::{Sent, billed, seconds};

pub(super) fn is_transcript(entries: &[Value]) -> bool {
    entries.iter().any(is_message)
}

/// An Anthropic request for each stretch between two compactions, and what is known of the requests in it.
pub(super) fn read(entries: &[Value], replies: &mut FxHashSet<String>) -> Vec<(String, Vec<Sent>)> {
    // A subagent's entries are left out, unless the file is its own.
    let is_subagent =
        entries.iter().filter(|entry| is_message(entry)).all(|entry| entry["isSidechain"] == true);
    let stretches = entries.split(|entry| entry["subtype"] == "compact_boundary");
    let branches =
        stretches.map(|entries| current_branch(entries, is_subagent)).filter(|branch| !branch.is_empty());
    branches.map(|branch| conversation(&branch, replies)).collect()
}

fn is_message(entry: &Value) -> bool {
    entry["type"].is_string() && matches!(entry["message"]["role"].as_str(), Some("user" | "assistant"))
}

fn conversation(entries: &[&Value], replies: &mut FxHashSet<String>) -> (String, Vec<Sent>) {
    let (mut messages, mut requests, mut model, mut time) =
        (Vec::<Value>::new(), Vec::new(), &Value::Null, None);
    for entry in entries {
        let message = &entry["message"];
        let blocks = match &message["content"] {
            Value::String(text) => vec![json!({"type": "text", "text": text})],
            blocks => blocks.as_array().cloned().unwrap_or_default(),
        };
        if message["model"].as_str().is_some_and(|name| !name.starts_with('<')) {
            model = &message["model"];
        }
        let last = messages.last_mut().filter(|last| last["role"] == message["role"]);
        match last.and_then(|last| last["content"].as_array_mut()) {
            _ if blocks.is_empty() => {}
            Some(content) => content.extend(blocks),
            None => {
                if message["role"] == "assistant" && !messages.is_empty() {
                    let id = message["id"].as_str().zip(entry["timestamp"].as_str());
                    let is_past = id.is_some_and(|(id, time)| {
                        id.starts_with("msg_") && !replies.insert(format!("{id}{time}"))
                    });
                    requests.push(Sent { time, billed: billed(&message["usage"]), is_past });
                }
                messages.push(json!({"role": message["role"], "content": blocks}));
            }
        }
        time = seconds(&entry["timestamp"]);
    }
    // A last message with no reply may never have been sent, but it would be.
    if requests.is_empty() || messages.last().is_some_and(|last| last["role"] == "user") {
        requests.push(Sent { time, ..Sent::default() });
    }
    (json!({"model": model, "max_tokens": 4096, "system": [], "messages": messages}).to_string(), requests)
}

/// The messages that led to the last one. Rewinds leave others behind.
fn current_branch(entries: &[Value], is_subagent: bool) -> Vec<&Value> {
    let is_message = |entry: &&Value| is_message(entry) && (is_subagent || entry["isSidechain"] != true);
    let mut by_id: FxHashMap<_, _> =
        entries.iter().enumerate().filter_map(|(at, entry)| Some((entry["uuid"].as_str()?, at))).collect();
    let last = entries.iter().rposition(|entry| is_message(&entry));
    if last.is_none_or(|last| entries[last].get("parentUuid").is_none()) {
        return entries.iter().filter(is_message).collect();
    }
    let parent = |&at: &usize| {
        let named = by_id.remove(entries[at]["parentUuid"].as_str()?).filter(|&parent| parent != at);
        // Where a line is missing, the one before it in the file is the best guess.
        named.or_else(|| entries[..at].iter().rposition(|entry| is_message(&entry)))
    };
    let chain: Vec<_> = std::iter::successors(last, parent).map(|at| &entries[at]).collect();
    // Parallel calls and their results hang off the chain, and belong to it by their message's id.
    let ids: FxHashSet<_> = chain
        .iter()
        .flat_map(|entry| [&entry["uuid"], &entry["message"]["id"]])
        .filter_map(Value::as_str)
        .collect();
    let mut calls = FxHashSet::default();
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
