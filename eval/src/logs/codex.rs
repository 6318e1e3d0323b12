//! Codex's rollouts: JSON Lines of Responses items, among events and settings.

use serde_json::{Value, json};
use tersec_ir::Role;

use super::transcript::{Item, SeenReplies, Transcript, list};
use super::{Logged, Sent, billed, seconds};

/// A rollout as far as it has been read.
struct Rollout<'a> {
    seen: &'a mut SeenReplies,
    conversations: Vec<Logged>,
    transcript: Transcript<Value>,
    reply: Option<Reply>,
    /// Whether each reply ends with a count of tokens, which not every provider gives.
    has_counts: bool,
    /// The settings and the time that the next request will have.
    next: Sent,
    service_tier: Value,
    instructions: Option<String>,
    /// The running total at the last count.
    total: Value,
}

/// A reply whose items may still be coming.
struct Reply {
    items: Vec<Value>,
    /// The results of its calls, which may start before it ends.
    results: Vec<Value>,
    sent: Sent,
    usage: Value,
}

pub(super) fn is_rollout(lines: &[Value]) -> bool {
    lines.iter().any(|line| line["type"] == "response_item" && line["payload"].is_object())
}

/// A Responses request for each stretch between two compactions.
pub(super) fn read(lines: &[Value], seen: &mut SeenReplies) -> Vec<Logged> {
    let mut rollout = Rollout {
        seen,
        conversations: Vec::new(),
        transcript: Transcript::default(),
        reply: None,
        has_counts: lines.iter().any(|line| line["payload"]["info"]["last_token_usage"].is_object()),
        next: Sent::default(),
        service_tier: Value::Null,
        instructions: None,
        total: Value::Null,
    };
    for line in lines {
        rollout.add(line);
    }
    rollout.end_stretch();
    rollout.conversations
}

impl Rollout<'_> {
    fn add(&mut self, line: &Value) {
        let payload = &line["payload"];
        match (line["type"].as_str().unwrap_or_default(), payload["type"].as_str().unwrap_or_default()) {
            ("session_meta", _) => {
                self.next.is_noninteractive = payload["source"] == "exec";
                self.instructions = payload["base_instructions"]["text"].as_str().map(str::to_owned);
            }
            ("turn_context", _) => self.next.model = payload["model"].as_str().map(str::to_owned),
            // Snapshots of the working tree are never sent.
            ("response_item", "ghost_snapshot") => {}
            ("response_item", _) => {
                self.add_item(payload);
                self.next.time = seconds(&line["timestamp"]);
            }
            ("event_msg", "token_count") => self.count(payload),
            ("event_msg", "thread_settings_applied") => {
                self.service_tier = payload["thread_settings"]["service_tier"].clone();
            }
            ("compacted", _) => self.compact(payload),
            _ => {}
        }
    }

    fn add_item(&mut self, item: &Value) {
        let kind = item["type"].as_str().unwrap_or_default();
        if item["role"] == "assistant" || kind == "reasoning" || kind.ends_with("_call") {
            let is_over = |reply: &Reply| {
                if self.has_counts { !reply.usage.is_null() } else { !reply.results.is_empty() }
            };
            if self.reply.as_ref().is_some_and(is_over) {
                self.end_reply();
            }
            let opened = || Reply {
                items: Vec::new(),
                results: Vec::new(),
                sent: self.next.clone(),
                usage: Value::Null,
            };
            self.reply.get_or_insert_with(opened).items.push(item.clone());
        } else if let Some(reply) = &mut self.reply
            && item["role"] != "user"
        {
            reply.results.push(item.clone());
        } else {
            self.end_reply();
            self.transcript.give([item.clone()]);
        }
    }

    /// Takes a count of tokens as the usage of the last reply.
    fn count(&mut self, event: &Value) {
        self.next.is_subscription |= event["rate_limits"]["plan_type"].is_string();
        let info = &event["info"];
        let total = &info["total_token_usage"];
        // A count is repeated whenever the rate limits change.
        if info.is_null() || (!total.is_null() && *total == self.total) {
            return;
        }
        self.total = total.clone();
        if let Some(reply) = &mut self.reply
            && reply.usage.is_null()
        {
            reply.usage = info["last_token_usage"].clone();
        }
    }

    fn end_reply(&mut self) {
        let Some(Reply { items, results, mut sent, usage }) = self.reply.take() else { return };
        sent.is_subscription = self.next.is_subscription;
        sent.billed = billed(&json!({
            "input_tokens": usage["input_tokens"],
            "input_tokens_details": {
                "cached_tokens": usage["cached_input_tokens"],
                "cache_write_tokens": usage["cache_write_input_tokens"],
            },
            "output_tokens": usage["output_tokens"],
            "service_tier": self.service_tier,
        }));
        // A fork copies the items and the count, but not the time.
        sent.is_past |= self.seen.is_repeated(json!([items, usage]).to_string());
        self.transcript.reply(items, sent);
        self.transcript.give(results);
    }

    fn compact(&mut self, compaction: &Value) {
        self.end_stretch();
        match compaction.get("replacement_history").filter(|history| history.is_array()) {
            None => self
                .transcript
                .give([Value::text(Role::User, compaction["message"].as_str().unwrap_or_default())]),
            Some(history) => {
                self.next.is_past = true;
                for item in list(history) {
                    self.add_item(item);
                }
                self.end_reply();
                self.next.is_past = false;
            }
        }
    }

    fn end_stretch(&mut self) {
        self.end_reply();
        // Codex sends its prompt where every model caches it.
        let prompt = self.instructions.as_ref().map(|text| json!({"role": "developer", "content": text}));
        self.conversations.extend(std::mem::take(&mut self.transcript).finish(|items, model| {
            let input: Vec<_> = prompt.into_iter().chain(items).collect();
            json!({"model": model, "store": false, "input": input}).to_string()
        }));
    }
}
