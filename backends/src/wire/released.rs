//! The keys under which the first release's Python package kept states. They must never change.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::document::Document;
use crate::format::Format;
use crate::json::Json;

/// It kept the states of this many replies.
const KEPT: usize = 4;

/// The keys that may hold a state of this conversation, the newest first.
pub fn released_keys(format: Format, request: &Document) -> Vec<String> {
    let (mut keys, mut chain, mut in_reply) = (Vec::new(), Sha256::new_with_prefix(format.name()), false);
    for message in request.list(format.messages_key()).iter().map(|message| Json(message).value()) {
        let said = said(&message);
        match &said {
            None => chain.update(ascii(&unmarked(message))),
            Some(said) => {
                let is_space = |letter: char| letter.is_whitespace() || ('\x1c'..='\x1f').contains(&letter);
                let quoted = ascii(&json!(said.replace(is_space, "")));
                chain.update(&quoted[1..quoted.len() - 1]);
                keys.pop_if(|_| in_reply);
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
