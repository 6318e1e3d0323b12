//! pi's sessions: JSON Lines of entries that each name their parent.

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::Value;
use tersec_backends::{ImageSource, Part, ToolResult};
use tersec_ir::{Role, Usage};

use super::transcript::{SeenReplies, Transcript, call, list, result, words};
use super::{Logged, Sent, billed_for, seconds, tokens, tree};

pub(super) fn is_session(lines: &[Value]) -> bool {
    lines.first().is_some_and(|head| head["type"] == "session")
        && lines.iter().any(|line| line["type"] == "message")
}

/// A request for each branch, and within that for each stretch between two compactions.
pub(super) fn read(lines: &[Value], seen: &mut SeenReplies) -> Vec<Logged> {
    let mut conversations = Vec::new();
    for branch in tree::branches(&parents(lines)) {
        let branch: Vec<_> = branch.into_iter().map(|line| &lines[line]).collect();
        let mut end = branch.len();
        for start in (0..branch.len()).rev().filter(|&line| branch[line]["type"] == "compaction") {
            let compaction = branch[start];
            let first_kept = branch[..start].iter().position(|it| it["id"] == compaction["firstKeptEntryId"]);
            let first_kept = first_kept.unwrap_or(start);
            let entries = &branch[first_kept..end];
            conversations.extend(conversation(&compaction["summary"], entries, start - first_kept, seen));
            end = start;
        }
        conversations.extend(conversation(&Value::Null, &branch[..end], 0, seen));
    }
    conversations.reverse();
    conversations
}

/// The line of each line's parent. Where none is named or found, it is the line before.
fn parents(lines: &[Value]) -> Vec<Option<usize>> {
    let mut line_of = FxHashMap::default();
    let mut parents = Vec::new();
    for (index, line) in lines.iter().enumerate() {
        parents.push(match line.get("parentId") {
            Some(Value::Null) => None,
            id => id.and_then(|id| line_of.get(id.as_str()?)).copied().or(index.checked_sub(1)),
        });
        line_of.extend(line["id"].as_str().map(|id| (id, index)));
    }
    parents
}

/// The first `kept` of `entries` are from before the `summary`, and were billed there.
fn conversation(summary: &Value, entries: &[&Value], kept: usize, seen: &mut SeenReplies) -> Option<Logged> {
    let mut transcript = Transcript::default();
    transcript.give(words(Role::User, summary));
    let mut open_calls = FxHashSet::default();
    let mut has_reasoning = false;
    for (index, entry) in entries.iter().enumerate() {
        let message = entry.get("message").unwrap_or(entry);
        let blocks = list(&message["content"]);
        match message["role"].as_str().or(entry["type"].as_str()).unwrap_or_default() {
            "assistant" => {
                let calls = || blocks.iter().filter(|block| block["type"] == "toolCall");
                let said = texts(message).filter_map(|text| words(Role::Assistant, text));
                let said = said.chain(calls().map(|it| call(&it["id"], &it["name"], &it["arguments"])));
                let sent = if index < kept { Sent::past() } else { sent(message, seen) };
                transcript.reply(said.collect(), sent);
                open_calls.extend(calls().filter_map(|call| call["id"].as_str()));
                has_reasoning |= blocks.iter().any(|block| block["type"] == "thinking");
            }
            "toolResult" if message["toolCallId"].as_str().is_some_and(|id| open_calls.remove(id)) => {
                let text: Vec<_> = texts(message).filter_map(Value::as_str).collect();
                transcript.give([Part::Result(ToolResult {
                    images: blocks.iter().filter_map(image).collect(),
                    failed: message["isError"] == true,
                    ..result(&message["toolCallId"], &message["toolName"], text.join("\n"))
                })]);
            }
            "user" | "custom" | "custom_message" => {
                transcript.give(texts(message).filter_map(|text| words(Role::User, text)));
                transcript.give(blocks.iter().filter_map(image).map(Part::Image));
            }
            "bashExecution" if message["excludeFromContext"] != true => {
                transcript.give(words(Role::User, &message["output"]));
            }
            "branch_summary" => transcript.give(words(Role::User, &entry["summary"])),
            _ => {}
        }
    }
    transcript.finish_draft(has_reasoning)
}

fn sent(reply: &Value, seen: &mut SeenReplies) -> Sent {
    let usage = &reply["usage"];
    let written_long = tokens(&usage["cacheWrite1h"]);
    let input = Usage {
        read: tokens(&usage["cacheRead"]),
        written: tokens(&usage["cacheWrite"]) - written_long,
        written_long,
        plain: tokens(&usage["input"]),
    };
    Sent {
        time: seconds(&reply["timestamp"]),
        model: reply["model"].as_str().map(str::to_owned),
        billed: billed_for(input, tokens(&usage["output"])),
        is_past: seen.is_repeated(reply.to_string()),
        is_subscription: reply["provider"] == "openai-codex" || reply["provider"] == "github-copilot",
        ..Sent::default()
    }
}

/// Each place at which a message may have text.
fn texts(message: &Value) -> impl Iterator<Item = &Value> {
    let content = &message["content"];
    [content].into_iter().chain(list(content).iter().map(|block| &block["text"]))
}

fn image(block: &Value) -> Option<ImageSource> {
    Some(ImageSource::Inline {
        media_type: block["mimeType"].as_str()?.into(),
        data: block["data"].as_str()?.into(),
    })
}
