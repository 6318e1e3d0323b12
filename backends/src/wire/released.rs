//! The keys under which earlier releases kept states. They must never change.

use http::{HeaderMap, Uri};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{HistoryKey, Trail, caller};
use crate::document::Document;
use crate::format::Format;
use crate::json::Json;

/// The first release kept the states of this many replies.
const KEPT: usize = 4;
const CREDENTIALS: [&str; 4] = ["authorization", "x-api-key", "api-key", "x-goog-api-key"];

/// Makes the keys of entries of version 1.
pub struct ReleasedKeys {
    /// The prompt, the credential and the session.
    setting: [u8; 32],
}

impl ReleasedKeys {
    /// For the request that has `trail` and this head.
    pub fn new(trail: &Trail, uri: &Uri, headers: &HeaderMap) -> Self {
        let mut setting = Sha256::new_with_prefix(trail.prompt_in_session.0.to_le_bytes());
        let names = CREDENTIALS.iter().chain(&caller::SESSIONS);
        let values = names.filter_map(|name| Some(headers.get(*name)?.as_bytes()));
        for value in values.chain(caller::key_in_query(uri).map(str::as_bytes)) {
            setting.update([value, b"\n"].concat());
        }
        Self { setting: setting.finalize().into() }
    }

    /// The keys of the conversation after one of its replies, the surest first.
    pub fn keys(&self, trail: &Trail, index: usize) -> Vec<HistoryKey> {
        let reply = trail.replies[index];
        let said = trail.owner.then(reply.said.words).then(reply.said.calls);
        let mut keys = vec![HistoryKey::of(&[&said.then(reply.asked).0.to_le_bytes(), &self.setting])];
        // The second key covers no credential, so it is followed only for a history that nobody could guess.
        if reply.proof.is_some() {
            let first_id = match trail.format {
                Format::Anthropic => reply.signature.or(reply.call),
                Format::Gemini => reply.signature,
                _ => reply.call,
            };
            keys.push(HistoryKey::of(&[&said.then(first_id.unwrap_or(reply.asked)).0.to_le_bytes()]));
        }
        keys
    }
}

/// The keys under which the first release's Python package may hold a whole state, the newest first.
pub fn whole_state_keys(format: Format, request: &Document) -> Vec<String> {
    let mut keys = Vec::new();
    let mut chain = Sha256::new_with_prefix(format.name());
    let mut in_reply = false;
    for message in request.list(format.messages_key()).iter().map(|message| Json(message).value()) {
        let said = said(&message);
        match &said {
            None => chain.update(ascii(&unmarked(message))),
            Some(said) => {
                let is_space = |letter: char| letter.is_whitespace() || ('\x1c'..='\x1f').contains(&letter);
                let quoted = ascii(&json!(said.replace(is_space, "")));
                chain.update(&quoted[1..quoted.len() - 1]);
                if in_reply {
                    keys.pop();
                }
                keys.push(format!("{:x}", chain.clone().finalize()));
            }
        }
        in_reply = said.is_some();
    }
    keys.into_iter().rev().take(KEPT).collect()
}

/// The words and the ids of calls in a message of the model's.
fn said(message: &Value) -> Option<String> {
    let kind = message["type"].as_str().unwrap_or_default();
    if message["role"] != "assistant" && kind != "reasoning" && !kind.ends_with("_call") {
        return None;
    }
    let content = if kind == "reasoning" { &Value::Null } else { &message["content"] };
    let blocks = content.as_array().into_iter().flatten();
    let calls = blocks.clone().filter(|block| block["type"] == "tool_use");
    let ids = calls.chain(message["tool_calls"].as_array().into_iter().flatten()).map(|call| &call["id"]);
    let all = [content].into_iter().chain(blocks.map(|block| &block["text"])).chain(ids);
    Some(all.chain([&message["call_id"]]).filter_map(Value::as_str).collect())
}

fn unmarked(value: Value) -> Value {
    match value {
        Value::Object(mut block)
            if block.contains_key("text")
                && block.get("type").is_some_and(|it| it == "text" || it == "input_text") =>
        {
            block["text"].take()
        }
        Value::Object(members) => {
            let members = members.into_iter().filter(|(key, _)| !key.contains("cache_"));
            members.map(|(key, value)| (key, unmarked(value))).collect()
        }
        Value::Array(mut items) if items.len() == 1 => unmarked(items.remove(0)),
        Value::Array(items) => items.into_iter().map(unmarked).collect(),
        other => other,
    }
}

/// JSON as Python writes it.
fn ascii(value: &Value) -> String {
    let mut out = String::new();
    for letter in value.to_string().chars() {
        match letter {
            ' '..='~' => out.push(letter),
            _ => out.extend(letter.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}"))),
        }
    }
    out
}
