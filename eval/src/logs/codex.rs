//! Codex's rollouts: JSON Lines of Responses items, among events and settings.

use rustc_hash::FxHashSet;
use serde_json::{Value, json};

use super::{Logged, Sent, billed, seconds};

pub(super) fn is_rollout(entries: &[Value]) -> bool {
    entries.iter().any(|entry| entry["type"] == "response_item" && entry["payload"].is_object())
}

/// A Responses request for each stretch between two compactions.
pub(super) fn read(entries: &[Value], seen_replies: &mut FxHashSet<String>) -> Vec<Logged> {
    let mut stretches = Vec::new();
    let mut stretch = Stretch::default();
    let mut model = &Value::Null;
    let mut instructions = &Value::Null;
    for entry in entries {
        let payload = &entry["payload"];
        match entry["type"].as_str().unwrap_or_default() {
            "session_meta" => instructions = &payload["base_instructions"]["text"],
            "turn_context" => model = &payload["model"],
            // Snapshots of the working tree are never sent.
            "response_item" if payload["type"] != "ghost_snapshot" => {
                stretch.push(payload, || reply_key(payload).is_some_and(|key| !seen_replies.insert(key)));
                stretch.time = seconds(&entry["timestamp"]);
            }
            "event_msg" if payload["type"] == "token_count" => stretch.count(&payload["info"]),
            "compacted" => {
                stretches.push((std::mem::take(&mut stretch), model));
                let summary = [json!({"type": "message", "role": "user", "content": payload["message"]})];
                for item in payload["replacement_history"].as_array().map_or(&summary[..], Vec::as_slice) {
                    stretch.push(item, || true);
                }
            }
            _ => {}
        }
    }
    stretches.push((stretch, model));
    stretches.retain(|(stretch, _)| !stretch.items.is_empty());
    stretches.into_iter().map(|(stretch, model)| stretch.finish(model, instructions)).collect()
}

/// What tells an item of a reply from all others, in any file. A short id may be a counted one, which does not.
fn reply_key(item: &Value) -> Option<String> {
    let call_id = item["call_id"].as_str().filter(|id| id.len() > 16);
    Some(item["encrypted_content"].as_str().or(call_id)?.chars().rev().take(64).collect())
}

#[derive(Default)]
struct Stretch {
    items: Vec<Value>,
    requests: Vec<Sent>,
    /// That of the last item.
    time: Option<u64>,
    in_reply: bool,
    /// The running total at the last count of tokens.
    total: Value,
}

impl Stretch {
    /// Adds an item. If it opens a reply, `is_past` is asked whether its request counts elsewhere.
    fn push(&mut self, item: &Value, is_past: impl FnOnce() -> bool) {
        let kind = item["type"].as_str().unwrap_or_default();
        let is_reply = item["role"] == "assistant" || kind == "reasoning" || kind.ends_with("_call");
        if is_reply && !self.in_reply && !self.items.is_empty() {
            self.requests.push(Sent { time: self.time, billed: None, is_past: is_past() });
        }
        self.in_reply = is_reply;
        self.items.push(item.clone());
    }

    /// Takes a count of tokens as the usage of the last request.
    fn count(&mut self, info: &Value) {
        let total = &info["total_token_usage"];
        // A count is repeated whenever the rate limits change.
        let is_repeated = !total.is_null() && *total == self.total;
        self.total = total.clone();
        if !is_repeated
            && let Some(request) = self.requests.last_mut()
            && request.billed.is_none()
        {
            let usage = &info["last_token_usage"];
            request.billed = billed(&json!({
                "input_tokens": usage["input_tokens"],
                "input_tokens_details": {"cached_tokens": usage["cached_input_tokens"]},
            }));
        }
    }

    fn finish(mut self, model: &Value, instructions: &Value) -> Logged {
        if !self.in_reply || self.requests.is_empty() {
            self.requests.push(Sent { time: self.time, ..Sent::default() });
        }
        let body = json!({"model": model, "store": false, "instructions": instructions, "input": self.items});
        Logged { body: body.to_string(), requests: self.requests }
    }
}
