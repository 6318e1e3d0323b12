//! Gemini CLI's sessions: one JSON object with all messages, or JSON Lines of messages and of changes to their list.

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::Value;
use tersec_backends::Part;
use tersec_ir::{Role, Usage};

use super::transcript::{SeenReplies, Transcript, call, list, result, words};
use super::{Logged, Sent, billed_for, seconds, tokens};

/// A session as far as it has been read.
#[derive(Default)]
struct Session<'a> {
    /// The latest version of each message, by its id.
    messages: FxHashMap<&'a str, &'a Value>,
    history: Vec<&'a str>,
    /// The histories that lost a reply to a rewind or a compaction.
    abandoned: Vec<Vec<&'a str>>,
}

pub(super) fn is_session(lines: &[Value]) -> bool {
    lines.first().is_some_and(|head| head["sessionId"].is_string() && head["projectHash"].is_string())
}

/// A request for each history that the session has had.
pub(super) fn read(lines: &[Value], seen: &mut SeenReplies) -> Vec<Logged> {
    let mut session = Session::default();
    for line in lines {
        session.add(line);
    }
    let histories = session.abandoned.iter().chain([&session.history]);
    histories.filter_map(|ids| conversation(ids.iter().map(|id| session.messages[id]), seen)).collect()
}

impl<'a> Session<'a> {
    fn add(&mut self, line: &'a Value) {
        let ids = |ids: &'a Value| list(ids).iter().filter_map(Value::as_str).collect::<Vec<_>>();
        if let Some(id) = line["$rewindTo"].as_str() {
            self.replace(self.history.iter().copied().take_while(|&kept| kept != id).collect());
        } else if let Some(patch) = line.get("$patch") {
            let removed = FxHashSet::from_iter(ids(&patch["removeIds"]));
            let mut ordered = ids(&patch["orderIds"]);
            ordered.retain(|id| self.messages.contains_key(id));
            let moved = FxHashSet::from_iter(ordered.iter().copied());
            let stays =
                self.history.iter().copied().filter(|id| !removed.contains(id) && !moved.contains(id));
            self.replace(stays.chain(ordered).collect());
        } else if let Some(messages) = line.get("messages").or(line["$set"].get("messages")) {
            let mut history = Vec::new();
            for message in list(messages) {
                let Some(id) = message["id"].as_str() else { continue };
                // A list that is written anew may have lost the usage.
                self.messages.entry(id).or_insert(message);
                history.push(id);
            }
            self.replace(history);
        } else if let Some(id) = line["id"].as_str()
            && self.messages.insert(id, line).is_none()
        {
            self.history.push(id);
        }
    }

    fn replace(&mut self, history: Vec<&'a str>) {
        let kept = FxHashSet::from_iter(history.iter().copied());
        let old = std::mem::replace(&mut self.history, history);
        if old.iter().any(|id| !kept.contains(id) && self.messages[id]["type"] == "gemini") {
            self.abandoned.push(old);
        }
    }
}

fn conversation<'a>(messages: impl Iterator<Item = &'a Value>, seen: &mut SeenReplies) -> Option<Logged> {
    let mut transcript = Transcript::default();
    // A result may stand both with its call and in the next message.
    let mut open_calls = FxHashSet::default();
    for message in messages {
        let content = &message["content"];
        let calls = list(&message["toolCalls"]);
        let text = |role| {
            [content]
                .into_iter()
                .chain(list(content).iter().map(|part| &part["text"]))
                .filter_map(move |text| words(role, text))
        };
        if message["type"] == "gemini" {
            let said =
                text(Role::Assistant).chain(calls.iter().map(|it| call(&it["id"], &it["name"], &it["args"])));
            let mut sent = sent(message);
            sent.is_past = seen.is_repeated(format!("{}{}", message["id"], message["timestamp"]));
            transcript.reply(said.collect(), sent);
            open_calls = calls.iter().map(|call| call["id"].as_str()).collect();
        }
        for part in calls.iter().flat_map(|call| list(&call["result"])).chain(list(content)) {
            if let Some(response) = part.get("functionResponse")
                && open_calls.remove(&response["id"].as_str())
            {
                let answer = &response["response"];
                let text = answer["output"].as_str().map_or_else(|| answer.to_string(), str::to_owned);
                transcript.give([Part::Result(result(&response["id"], &response["name"], text))]);
            }
        }
        if message["type"] == "user" {
            transcript.give(text(Role::User));
        }
    }
    transcript.finish_draft(false)
}

fn sent(reply: &Value) -> Sent {
    let count = |name| tokens(&reply["tokens"][name]);
    let read = count("cached");
    let input = Usage { read, plain: count("input") - read, ..Usage::default() };
    Sent {
        time: seconds(&reply["timestamp"]),
        model: reply["model"].as_str().map(str::to_owned),
        billed: billed_for(input, count("output") + count("thoughts")),
        ..Sent::default()
    }
}
