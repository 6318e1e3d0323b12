//! opencode's sessions, as `opencode export` writes them: messages that each have their `info` and their `parts`.

use serde_json::Value;
use tersec_backends::{ImageSource, Part, ToolResult};
use tersec_ir::{Role, Usage};

use super::transcript::{SeenReplies, Transcript, call, list, result, words};
use super::{Logged, Sent, billed_for, seconds, tokens};

pub(super) fn is_export(values: &[Value]) -> bool {
    values.first().is_some_and(|session| session["info"].is_object() && session["messages"].is_array())
}

/// A request for each stretch between two compactions.
pub(super) fn read(sessions: &[Value], seen: &mut SeenReplies) -> Vec<Logged> {
    let mut conversations = Vec::new();
    for session in sessions {
        let messages = list(&session["messages"]);
        let has_reasoning = messages.iter().flat_map(parts).any(|part| part["type"] == "reasoning");
        let mut transcript = Transcript::default();
        for message in messages {
            if message["info"]["role"] != "assistant" {
                transcript.give(parts(message).iter().filter_map(given));
                continue;
            }
            for step in parts(message).split_inclusive(|part| part["type"] == "step-finish") {
                add_step(&mut transcript, &message["info"], step, seen);
            }
            // The summary is all that the next request holds of the past.
            if message["info"]["summary"] == true {
                conversations.extend(std::mem::take(&mut transcript).finish_draft(has_reasoning));
                transcript.give(texts(parts(message), Role::User));
            }
        }
        conversations.extend(transcript.finish_draft(has_reasoning));
    }
    conversations
}

/// Adds one request's reply, and the results of its calls. A message may hold several.
fn add_step(transcript: &mut Transcript<Part>, info: &Value, step: &[Value], seen: &mut SeenReplies) {
    let counts = step.last().map_or(&Value::Null, |finish| &finish["tokens"]);
    let input = Usage {
        read: tokens(&counts["cache"]["read"]),
        written: tokens(&counts["cache"]["write"]),
        plain: tokens(&counts["input"]),
        ..Usage::default()
    };
    // Some versions count the reasoning within the output too, and a total settles that.
    let output = match counts.get("total") {
        Some(total) if tokens(total) >= input.total() => tokens(total) - input.total(),
        _ => tokens(&counts["output"]) + tokens(&counts["reasoning"]),
    };
    let created = &info["time"]["created"];
    let sent = Sent {
        time: seconds(created),
        model: info["modelID"].as_str().map(str::to_owned),
        billed: billed_for(input, output),
        // A fork gives new ids to what it copies, and keeps the times.
        is_past: seen.is_repeated(format!("{created}{counts}")),
        is_subscription: info["cost"].as_f64() == Some(0.0),
        ..Sent::default()
    };
    let tools = || step.iter().filter(|part| part["type"] == "tool");
    let calls = tools().map(|part| call(&part["callID"], &part["tool"], &part["state"]["input"]));
    transcript.reply(texts(step, Role::Assistant).chain(calls).collect(), sent);
    transcript.give(tools().map(answer));
}

fn answer(tool: &Value) -> Part {
    let state = &tool["state"];
    let text = state["output"].as_str().or(state["error"].as_str()).unwrap_or_default();
    Part::Result(ToolResult {
        images: list(&state["attachments"]).iter().filter_map(image).collect(),
        failed: state["status"] != "completed",
        ..result(&tool["callID"], &tool["tool"], text.into())
    })
}

fn given(part: &Value) -> Option<Part> {
    if part["ignored"] == true {
        return None;
    }
    words(Role::User, &part["text"]).or_else(|| image(part).map(Part::Image))
}

fn image(file: &Value) -> Option<ImageSource> {
    if !file["mime"].as_str()?.starts_with("image/") {
        return None;
    }
    Some(ImageSource::from_url(file["url"].as_str()?.into()))
}

fn texts(parts: &[Value], role: Role) -> impl Iterator<Item = Part> {
    parts.iter().filter(|part| part["type"] == "text").filter_map(move |part| words(role, &part["text"]))
}

fn parts(message: &Value) -> &[Value] {
    list(&message["parts"])
}
