//! Claude Code's transcripts: JSON Lines, with one line for each block of a message.
//!
//! A call runs while its reply still streams, so results stand between the lines of one reply, and now and then ahead
//! of their own call. The lines are therefore gathered into turns first, and only those are put in order.

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::{Value, json};

use super::transcript::{SeenReplies, Transcript, list};
use super::{Logged, Sent, billed, seconds, tree};

/// A shorter id may be a counted one, which other sessions have too.
const SHORTEST_RANDOM_ID: usize = 16;

/// A message of the user's, or a reply with the results of its calls.
#[derive(Default)]
struct Turn<'a> {
    lines: Vec<&'a Value>,
    results: Vec<&'a Value>,
    /// When its last line or result was written.
    end: Option<u64>,
    /// The system prompt and tools that were logged last before it.
    preamble: Preamble<'a>,
}

#[derive(Clone, Copy, Default)]
struct Preamble<'a> {
    system: Option<&'a Value>,
    tools: Option<&'a Value>,
}

/// The turns of a file, in the order in which they began.
#[derive(Default)]
struct Turns<'a> {
    turns: Vec<Turn<'a>>,
    parents: Vec<Option<usize>>,
    /// The turn that each line belongs to or follows, by the line's id.
    of_line: FxHashMap<&'a str, Option<usize>>,
    of_reply: FxHashMap<String, usize>,
    /// The calls that have no result yet.
    of_call: FxHashMap<&'a str, usize>,
    /// The turn of the last line.
    last: Option<usize>,
    preamble: Preamble<'a>,
}

pub(super) fn is_transcript(lines: &[Value]) -> bool {
    lines.iter().any(|line| role(line).is_some())
}

/// An Anthropic request for each branch. A compaction, a rewind and a subagent each start one.
pub(super) fn read(lines: &[Value], seen: &mut SeenReplies) -> Vec<Logged> {
    let Turns { turns, parents, .. } = Turns::gather(lines);
    let mut is_billed = vec![false; turns.len()];
    let mut conversations = Vec::new();
    for branch in tree::branches(&parents) {
        // A branch adds nothing to the bill unless it has a reply of its own.
        if branch.iter().all(|&turn| is_billed[turn] || !turns[turn].is_reply()) {
            continue;
        }
        let branch = branch.iter().map(|&turn| (&turns[turn], std::mem::replace(&mut is_billed[turn], true)));
        conversations.extend(conversation(branch, seen));
    }
    conversations.reverse();
    let is_subscription = is_on_subscription(lines);
    for sent in conversations.iter_mut().flat_map(|logged| &mut logged.requests) {
        sent.is_subscription = is_subscription;
    }
    conversations
}

/// Claude Code asks for the long lifetime under a subscription, and not with a key.
///
/// Only the first write tells, since tersec may have chosen that lifetime for later ones.
fn is_on_subscription(lines: &[Value]) -> bool {
    let mut usages = lines.iter().map(|line| &line["message"]["usage"]);
    let first_write = usages.find(|usage| usage["cache_creation_input_tokens"].as_u64() > Some(0));
    first_write.is_some_and(|usage| usage["cache_creation"]["ephemeral_1h_input_tokens"].as_u64() > Some(0))
}

/// Each of `turns` comes with whether another branch has billed it.
fn conversation<'a>(
    turns: impl Iterator<Item = (&'a Turn<'a>, bool)>,
    seen: &mut SeenReplies,
) -> Option<Logged> {
    let mut transcript = Transcript::default();
    let mut given = Vec::new();
    let mut time = None;
    let mut preamble = Preamble::default();
    for (turn, is_billed) in turns {
        let content = turn.lines.iter().flat_map(|line| blocks(line)).filter(|block| !is_result(block));
        if turn.is_reply() {
            transcript.give(message("user", std::mem::take(&mut given)));
            // A request is sent as soon as all that it holds is there.
            let mut sent = turn.sent(time);
            sent.is_past = is_billed || turn.key().is_some_and(|key| seen.is_repeated(key));
            transcript.reply(Vec::from_iter(message("assistant", content.collect())), sent);
            given.extend(turn.results.iter().copied().cloned());
            preamble = turn.preamble;
        } else {
            given.extend(content);
        }
        time = time.max(turn.end);
    }
    transcript.give(message("user", given));
    transcript.finish(|messages, model| {
        let mut body = json!({"model": model, "max_tokens": 4096, "system": preamble.system_blocks()});
        if let Some(tools) = preamble.tools {
            body["tools"] = list(tools).iter().map(without_marker).collect();
        }
        body["messages"] = messages.into();
        body.to_string()
    })
}

impl<'a> Turns<'a> {
    fn gather(lines: &'a [Value]) -> Self {
        let mut turns = Self::default();
        let mut ids = FxHashSet::default();
        let mut results = Vec::new();
        // A resumed session may write its lines again.
        for line in lines.iter().filter(|line| line["uuid"].as_str().is_none_or(|id| ids.insert(id))) {
            turns.add(line);
            let blocks = list(&line["message"]["content"]).iter();
            results.extend(blocks.filter(|block| is_result(block)).map(|result| (line, result)));
        }
        for (line, result) in results {
            if let Some(turn) = result["tool_use_id"].as_str().and_then(|id| turns.of_call.remove(id)) {
                let turn = &mut turns.turns[turn];
                turn.results.push(result);
                turn.end = turn.end.max(seconds(&line["timestamp"]));
            }
        }
        turns
    }

    fn add(&mut self, line: &'a Value) {
        self.preamble.update(line);
        let parent = self.parent(line);
        let turn = match role(line) {
            Some("assistant") => Some(self.add_to_reply(line, parent)),
            Some(_) if !blocks(line).iter().all(is_result) => Some(self.open(parent)),
            _ => None,
        };
        if let Some(turn) = turn {
            self.turns[turn].lines.push(line);
            self.turns[turn].end = seconds(&line["timestamp"]);
        }
        if let Some(id) = line["uuid"].as_str() {
            self.of_line.insert(id, turn.or(parent));
        }
        if role(line).is_some() || is_compaction(line) {
            self.last = turn.or(parent);
        }
    }

    fn parent(&self, line: &Value) -> Option<usize> {
        match line.get("parentUuid") {
            _ if is_compaction(line) => None,
            Some(Value::Null) => None,
            // Where a line is missing or yet to come, the one before this in the file is the best guess.
            parent => parent.and_then(|id| self.of_line.get(id.as_str()?)).copied().unwrap_or(self.last),
        }
    }

    fn add_to_reply(&mut self, line: &'a Value, parent: Option<usize>) -> usize {
        let key = reply_key(line);
        let known = match &key {
            Some(key) => self.of_reply.get(key).copied(),
            None => parent.filter(|&turn| self.turns[turn].is_reply() && !self.turns[turn].has_calls()),
        };
        let turn = known.unwrap_or_else(|| self.open(parent));
        self.of_reply.extend(key.map(|key| (key, turn)));
        let calls = list(&line["message"]["content"]).iter().filter_map(|block| block["id"].as_str());
        self.of_call.extend(calls.map(|id| (id, turn)));
        turn
    }

    fn open(&mut self, parent: Option<usize>) -> usize {
        self.turns.push(Turn { preamble: self.preamble, ..Turn::default() });
        self.parents.push(parent);
        self.turns.len() - 1
    }
}

impl Turn<'_> {
    fn is_reply(&self) -> bool {
        role(self.lines[0]) == Some("assistant")
    }

    fn has_calls(&self) -> bool {
        self.lines
            .iter()
            .flat_map(|line| list(&line["message"]["content"]))
            .any(|it| it["type"] == "tool_use")
    }

    fn sent(&self, time: Option<u64>) -> Sent {
        // The lines that were written while the reply streamed count only the output so far.
        let usages = self.lines.iter().map(|line| &line["message"]["usage"]);
        let usage = usages.max_by_key(|usage| usage["output_tokens"].as_u64());
        let model = self.lines[0]["message"]["model"].as_str().map(str::to_owned);
        Sent {
            time,
            model,
            billed: usage.and_then(billed),
            ends_subagent: self.lines[0]["isSidechain"] == true && !self.has_calls(),
            is_noninteractive: self.lines[0]["entrypoint"] == "sdk-cli",
            ..Sent::default()
        }
    }

    /// What tells a reply from all others, in any file. A fork keeps its id, but not always its time.
    fn key(&self) -> Option<String> {
        let line = self.lines[0];
        if line["message"]["id"].as_str()?.len() >= SHORTEST_RANDOM_ID {
            return reply_key(line);
        }
        Some(reply_key(line)? + line["timestamp"].as_str()?)
    }
}

impl<'a> Preamble<'a> {
    fn update(&mut self, line: &'a Value) {
        let snapshot = &line["attachment"];
        if line["type"] == "api-request-shape" {
            self.system = line["shape"].get("system").or(self.system);
            self.tools = line["shape"].get("tools").or(self.tools);
        } else if snapshot["type"] == "prompt_snapshot" {
            self.system = snapshot.get("systemPrompt").or(self.system);
        }
    }

    fn system_blocks(self) -> Vec<Value> {
        let block = |text: &Value| if text.is_string() { text_block(text) } else { without_marker(text) };
        self.system.map(list).unwrap_or_default().iter().map(block).collect()
    }
}

/// Who a line is from, if it is a part of the conversation.
fn role(line: &Value) -> Option<&str> {
    let message = &line["message"];
    // Claude Code's own messages name the model `<synthetic>`.
    if message["model"].as_str().is_some_and(|name| name.starts_with('<')) {
        return None;
    }
    line["type"].as_str().filter(|kind| ["user", "assistant"].contains(kind) && message["role"] == *kind)
}

/// What the lines of one reply have in common. Some gateways give every reply the same id.
fn reply_key(line: &Value) -> Option<String> {
    let message = &line["message"];
    let id = message["id"].as_str()?;
    if id.len() >= SHORTEST_RANDOM_ID {
        return Some(id.into());
    }
    let usage = &message["usage"];
    Some(format!("{id} {} {}", usage["input_tokens"], usage["cache_read_input_tokens"]))
}

fn is_compaction(line: &Value) -> bool {
    line["subtype"] == "compact_boundary"
}

fn is_result(block: &Value) -> bool {
    block["type"] == "tool_result"
}

fn blocks(line: &Value) -> Vec<Value> {
    match &line["message"]["content"] {
        text @ Value::String(_) => vec![text_block(text)],
        blocks => list(blocks).to_vec(),
    }
}

fn text_block(text: &Value) -> Value {
    json!({"type": "text", "text": text})
}

fn message(role: &str, content: Vec<Value>) -> Option<Value> {
    if content.is_empty() { None } else { Some(json!({"role": role, "content": content})) }
}

/// A replay places the markers anew for each request.
fn without_marker(block: &Value) -> Value {
    let mut block = block.clone();
    if let Some(members) = block.as_object_mut() {
        members.remove("cache_control");
    }
    block
}
