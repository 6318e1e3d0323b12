//! Codex's rollouts: JSON Lines of Responses items, among events and settings.

use rustc_hash::FxHashSet;
use serde_json::{Value, json};

use super::{Sent, billed, seconds};

pub(super) fn is_rollout(entries: &[Value]) -> bool {
    entries.iter().any(|entry| entry["type"] == "response_item" && entry["payload"].is_object())
}

/// A Responses request for each stretch between two compactions, and what is known of the requests in it.
pub(super) fn read(entries: &[Value], replies: &mut FxHashSet<String>) -> Vec<(String, Vec<Sent>)> {
    let (mut stretches, mut stretch) = (Vec::new(), Stretch::default());
    let (mut model, mut instructions) = (&Value::Null, &Value::Null);
    for entry in entries {
        let payload = &entry["payload"];
        match entry["type"].as_str().unwrap_or_default() {
            "session_meta" => instructions = &payload["base_instructions"]["text"],
            "turn_context" => model = &payload["model"],
            // Snapshots of the working tree are never sent.
            "response_item" if payload["type"] != "ghost_snapshot" => {
                let id = payload["encrypted_content"]
                    .as_str()
                    .or(payload["call_id"].as_str().filter(|id| id.len() > 16));
                stretch.push(payload, || {
                    id.is_some_and(|id| !replies.insert(id.chars().rev().take(64).collect()))
                });
                stretch.time = seconds(&entry["timestamp"]);
            }
            "event_msg" if payload["type"] == "token_count" => {
                let usage = &payload["info"]["last_token_usage"];
                let usage = json!({
                    "input_tokens": usage["input_tokens"],
                    "input_tokens_details": {"cached_tokens": usage["cached_input_tokens"]},
                });
                stretch.count(&usage, &payload["info"]["total_token_usage"]);
            }
            "compacted" => {
                stretches.push((std::mem::take(&mut stretch), model));
                let summary = [json!({"type": "message", "role": "user", "content": payload["message"]})];
                let history = payload["replacement_history"].as_array().map_or(&summary[..], Vec::as_slice);
                history.iter().for_each(|item| stretch.push(item, || true));
            }
            _ => {}
        }
    }
    stretches.push((stretch, model));
    let request = |(Stretch { items, mut requests, time, in_reply, .. }, model)| {
        requests.extend((!in_reply || requests.is_empty()).then_some(Sent { time, ..Sent::default() }));
        (
            json!({"model": model, "store": false, "instructions": instructions, "input": items}).to_string(),
            requests,
        )
    };
    stretches.into_iter().filter(|(stretch, _)| !stretch.items.is_empty()).map(request).collect()
}

#[derive(Default)]
struct Stretch {
    items: Vec<Value>,
    requests: Vec<Sent>,
    time: Option<u64>,
    in_reply: bool,
    /// The running total at the last count. A count is repeated whenever the rate limits change.
    total: Value,
}

impl Stretch {
    fn push(&mut self, item: &Value, is_past: impl FnOnce() -> bool) {
        let kind = item["type"].as_str().unwrap_or_default();
        let is_reply = item["role"] == "assistant" || kind == "reasoning" || kind.ends_with("_call");
        if is_reply && !self.in_reply && !self.items.is_empty() {
            self.requests.push(Sent { time: self.time, billed: None, is_past: is_past() });
        }
        self.in_reply = is_reply;
        self.items.push(item.clone());
    }

    fn count(&mut self, usage: &Value, total: &Value) {
        if let Some(request) = self.requests.last_mut().filter(|_| total.is_null() || *total != self.total) {
            request.billed = request.billed.or_else(|| billed(usage));
        }
        self.total = total.clone();
    }
}
