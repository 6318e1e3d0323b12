//! What Messages and Converse share: the user and the model take turns, and each message is a list of blocks.

use std::ops::Range;
use std::sync::Arc;

use serde_json::Value;
use tersec_ir::Role;

use crate::draft::{Draft, Part, ToolChoice, turns};
use crate::json::{Json, Raw, object};
use crate::wire::list;

/// The messages that hold `parts`, each of which `block` writes. Results lead their message.
pub(crate) fn messages(parts: &[Part], block: impl Fn(&Part) -> Option<Raw>) -> Vec<Raw> {
    // Few models take a system message after the first turn, so later ones go as the user's.
    let role = |role| if role == Role::Assistant { "assistant" } else { "user" };
    let mut messages = Vec::new();
    for (role, parts) in turns(parts, role) {
        let (results, rest): (Vec<_>, Vec<_>) =
            parts.iter().partition(|part| matches!(part, Part::Result(_)));
        let blocks: Vec<_> = results.into_iter().chain(rest).filter_map(&block).collect();
        if !blocks.is_empty() {
            messages.push(object!("role": role, "content": blocks));
        }
    }
    messages
}

/// The message that a history gains from the `content` of a reply.
pub(crate) fn reply_message(content: Json) -> Option<String> {
    // The API writes blank text that it does not take back.
    let is_blank =
        |block: &Json| block.at(&["text"]).and_then(Json::string).is_some_and(|it| it.trim().is_empty());
    let blocks = content.items()?.into_iter().filter(|block| !is_blank(block));
    Some(format!(r#"{{"role":"assistant","content":{}}}"#, list(blocks.map(|block| block.0))))
}

/// The settings that neither API has a place for.
pub(crate) fn lost_settings(draft: &Draft) -> Vec<String> {
    let narrowed = match &draft.choice {
        ToolChoice::Allowed(_) => true,
        ToolChoice::Forced(names) => names.len() != 1,
        _ => false,
    };
    let losses = [
        (narrowed, "the list of allowed tools"),
        (draft.json && draft.schema.is_none(), "the demand for JSON with no schema"),
    ];
    losses.into_iter().filter(|&(is_lost, _)| is_lost).map(|(_, what)| what.to_owned()).collect()
}

/// Every result of a reply must be in the one message after it.
pub(crate) fn insert_answers(messages: &mut Vec<Arc<str>>, results: Range<usize>, answers: &[Arc<str>]) {
    let both = answers.first().zip(messages[results.clone()].first());
    match both.and_then(|(answers, own)| joined_content(answers, own)) {
        Some(joined) => messages[results.start] = joined.into(),
        None => drop(messages.splice(results.end..results.end, answers.iter().cloned())),
    }
}

/// Puts `block` at the start of each of the model's messages.
pub(crate) fn open_replies_with(messages: &mut [Arc<str>], block: &Value) {
    for raw in messages {
        let mut message: Value = serde_json::from_str(raw).unwrap_or_default();
        let is_reply = message["role"] == "assistant";
        if is_reply && let Some(Value::Array(blocks)) = message.get_mut("content") {
            blocks.insert(0, block.clone());
            *raw = message.to_string().into();
        }
    }
}

/// The message `second` with the blocks of the message `first` ahead of its own.
fn joined_content(first: &str, second: &str) -> Option<String> {
    let blocks = |message| {
        Json(message)
            .at(&["content"])
            .filter(|content| content.items().is_some_and(|blocks| !blocks.is_empty()))
    };
    let ours = blocks(first)?.0;
    let at = blocks(second)?.span_in(second).start + 1;
    Some(format!("{}{},{}", &second[..at], &ours[1..ours.len() - 1], &second[at..]))
}
