//! What the readers of agents' transcripts share: a conversation that is built up reply by reply.

use std::collections::BTreeMap;

use rustc_hash::FxHashSet;
use serde_json::{Value, json};
use tersec_backends::{Call, Catalogue, Document, Draft, Part, ToolResult};
use tersec_ir::{Digest, Role};

use super::{Logged, Sent};

/// Stands where the log shows that something was sent or said, but not what.
const NOT_LOGGED: &str = "(not in the log)";

/// The replies in all transcripts so far. A session that is forked or resumed repeats them in a new file.
#[derive(Default)]
pub(super) struct SeenReplies(FxHashSet<Digest>);

/// One history of an agent's, from its start or a compaction to its end.
pub(super) struct Transcript<T> {
    items: Vec<T>,
    requests: Vec<Sent>,
    awaits_reply: bool,
}

/// What a history is made of.
pub(super) trait Item {
    fn text(role: Role, text: &str) -> Self;
}

impl SeenReplies {
    /// Whether the reply that `key` tells from all others has been billed already. From now on it has.
    pub fn is_repeated(&mut self, key: impl AsRef<[u8]>) -> bool {
        !self.0.insert(Digest::of(key))
    }
}

impl<T: Item> Transcript<T> {
    /// Adds what the agent sent.
    pub fn give(&mut self, items: impl IntoIterator<Item = T>) {
        for item in items {
            self.items.push(item);
            self.awaits_reply = true;
        }
    }

    /// Adds the reply to one request.
    pub fn reply(&mut self, items: Vec<T>, sent: Sent) {
        if items.is_empty() && sent.billed.is_none() {
            return;
        }
        // Requests are told apart by where the model speaks, so both sides must say something.
        if !self.awaits_reply {
            self.items.push(T::text(Role::User, NOT_LOGGED));
        }
        if items.is_empty() {
            self.items.push(T::text(Role::Assistant, NOT_LOGGED));
        }
        self.items.extend(items);
        self.requests.push(sent);
        self.awaits_reply = false;
    }

    /// The conversation, unless it has no reply. `write` makes the body from the items and the model used most.
    pub fn finish(mut self, write: impl FnOnce(Vec<T>, Option<&str>) -> String) -> Option<Logged> {
        let time = self.requests.last()?.time;
        if self.awaits_reply {
            self.requests.push(Sent { time, ..Sent::default() });
        }
        let mut uses = BTreeMap::<&str, usize>::new();
        for model in self.requests.iter().filter_map(|sent| sent.model.as_deref()) {
            *uses.entry(model).or_default() += 1;
        }
        let model = uses.into_iter().max_by_key(|&(_, count)| count).map(|(model, _)| model);
        Some(Logged { body: write(self.items, model), requests: self.requests })
    }
}

impl Transcript<Part> {
    /// The conversation of an agent that keeps it in a form of its own, in the format of its model.
    pub fn finish_draft(self, has_reasoning: bool) -> Option<Logged> {
        self.finish(|parts, model| {
            let mut draft = Draft::default();
            draft.parts = parts;
            let format = Catalogue::default().format_for(model.unwrap_or_default());
            let body = draft.to_json(format);
            let Ok(mut document) = Document::parse(&body, &Document::default()) else { return body };
            // Not every format has a place for the model, and the bill needs it.
            document.set("model", &model);
            if has_reasoning {
                document = document.with_empty_reasoning(format);
            }
            document.to_json()
        })
    }
}

impl<T> Default for Transcript<T> {
    fn default() -> Self {
        Self { items: Vec::new(), requests: Vec::new(), awaits_reply: false }
    }
}

/// A message that Anthropic's format and Responses both take.
impl Item for Value {
    fn text(role: Role, text: &str) -> Self {
        json!({"role": role.name(), "content": text})
    }
}

impl Item for Part {
    fn text(role: Role, text: &str) -> Self {
        Self::Text(role, text.into())
    }
}

/// A text as a part, unless it is blank, which some formats leave out.
pub(super) fn words(role: Role, text: &Value) -> Option<Part> {
    let text = text.as_str().filter(|text| !text.trim().is_empty())?;
    Some(Part::text(role, text))
}

pub(super) fn call(id: &Value, tool: &Value, arguments: &Value) -> Part {
    Part::Call(Call {
        id: id.as_str().map(str::to_owned),
        name: tool.as_str().unwrap_or_default().into(),
        arguments: arguments.to_string(),
        is_custom: false,
    })
}

pub(super) fn result(id: &Value, tool: &Value, text: String) -> ToolResult {
    ToolResult {
        id: id.as_str().map(str::to_owned),
        name: tool.as_str().unwrap_or_default().into(),
        text,
        images: Vec::new(),
        failed: false,
        tools: Vec::new(),
        has_hosts_id: false,
        is_custom: false,
    }
}

/// The elements of a list. Anything else has none.
pub(super) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
