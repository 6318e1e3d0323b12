//! Taking what hidden rounds said off the start of a reply.
//!
//! The caller gets all rounds as one reply. The provider must get them back as they were: the rounds, and then the
//! rest of that reply, whatever has become of it. It may have been cut short, or have grown after a pause.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use serde_json::json;
use tersec_ir::Digest;

use super::{Author, list};
use crate::format::Format;
use crate::json::Json;

/// The members by which a block that is not text is known again.
const IDS: [&str; 8] = [
    "signature",
    "thoughtSignature",
    "encrypted_content",
    "data",
    "id",
    "call_id",
    "tool_use_id",
    "toolUseId",
];

/// What the caller saw of some hidden rounds: the start of its reply.
#[derive(Clone, Debug)]
pub struct Lead {
    format: Format,
    /// Its text, without spacing.
    letters: String,
    /// Its other blocks.
    blocks: FxHashSet<Digest>,
    /// The blocks of the whole reply. Among them are the results of tools that the server ran.
    all_blocks: FxHashSet<Digest>,
}

/// A block of a message, or an item that has no blocks.
pub(super) struct Block<'a> {
    message: usize,
    pub json: Json<'a>,
    /// The string that holds its words.
    pub text: Option<Json<'a>>,
}

impl Lead {
    /// `rounds` are the messages of the hidden rounds, and `last` those of the round that ended the reply.
    pub fn new(rounds: &[Arc<str>], last: &[Arc<str>], format: Format) -> Self {
        let mut letters = String::new();
        for message in rounds {
            if let Author::Model(content) = Author::of(message, format) {
                letters.extend(content.words.iter().flat_map(|text| text.split_whitespace()));
            }
        }
        let blocks: FxHashSet<_> = blocks_of(rounds).iter().flat_map(Block::ids).collect();
        let mut all_blocks = blocks.clone();
        all_blocks.extend(blocks_of(last).iter().flat_map(Block::ids));
        Self { format, letters, blocks, all_blocks }
    }

    /// How many of the first `messages` make up the reply.
    pub fn reply_length(&self, messages: &[Arc<str>]) -> usize {
        let is_of_reply = |message: &&Arc<str>| {
            let item = Block { message: 0, json: Json(message), text: None };
            Author::of(message, self.format).is_model()
                || item.json.at(&["role"]).is_none()
                    && item.ids().iter().any(|id| self.all_blocks.contains(id))
        };
        messages.iter().take_while(is_of_reply).count()
    }

    /// `reply` without this lead, or `None` if it does not start with it.
    pub fn strip(&self, reply: &[Arc<str>]) -> Option<Vec<Arc<str>>> {
        let blocks = blocks_of(reply);
        let mut letters = &*self.letters;
        let mut taken = 0;
        // What is left of a block in the middle of which the lead ends.
        let mut split = None;
        for (index, block) in blocks.iter().enumerate() {
            match block.text {
                Some(text) if !letters.is_empty() => {
                    let words = text.lossy_string()?;
                    let rest = strip_letters(&words, &mut letters)?;
                    taken = index + 1;
                    if !rest.trim().is_empty() {
                        split = Some(block.json.replacing(text, &json!(rest).to_string()));
                        break;
                    }
                }
                _ if block.ids().iter().any(|id| self.blocks.contains(id)) => taken = index + 1,
                _ => {}
            }
        }
        if !letters.is_empty() {
            return None;
        }
        let Some(last_taken) = blocks[..taken].last() else { return Some(reply.to_vec()) };
        let later = blocks[taken..].iter().take_while(|block| block.message == last_taken.message);
        let kept = split.into_iter().chain(later.map(|block| block.json.0.to_owned())).collect();
        let rest = with_blocks(Json(&reply[last_taken.message]), kept);
        Some(rest.map(Arc::from).into_iter().chain(reply[last_taken.message + 1..].iter().cloned()).collect())
    }
}

impl Block<'_> {
    /// Callers drop some members of a block and keep others, so any one of these is enough to know it by.
    fn ids(&self) -> Vec<Digest> {
        let Some(mut object) = self.json.object() else { return Vec::new() };
        // A block may only wrap what it says, under a key that names its kind.
        while let [(_, only)] = object.members[..]
            && let Some(inner) = only.object()
        {
            object = inner;
        }
        let kind = Digest::of(self.json.kind());
        let values = IDS.iter().filter_map(|key| object.string(key)).filter(|value| !value.is_empty());
        let ids: Vec<_> =
            values.map(|value| kind.and(value.replace(['+', '/', '-', '_', '='], ""))).collect();
        if ids.is_empty() && self.text.is_none() { vec![Digest::of(self.json.minified())] } else { ids }
    }
}

/// How many of the last `messages` are the model's: a reply that the request asks it to go on with.
pub fn unfinished_reply(messages: &[Arc<str>], format: Format) -> usize {
    messages.iter().rev().take_while(|message| Author::of(message, format).is_model()).count()
}

pub(super) fn blocks_of(messages: &[Arc<str>]) -> Vec<Block<'_>> {
    let mut blocks = Vec::new();
    for (message, json) in messages.iter().map(|message| Json(message)).enumerate() {
        match content_of(json) {
            None => blocks.push(Block { message, json, text: None }),
            Some(text) if text.is_string() => blocks.push(Block { message, json: text, text: Some(text) }),
            Some(content) => {
                for json in content.items().unwrap_or_default() {
                    let is_thought = json.at(&["thought"]).is_some_and(Json::is_true);
                    let text = if is_thought { None } else { json.at(&["text"]) };
                    blocks.push(Block { message, json, text });
                }
            }
        }
    }
    blocks
}

/// The string or the list of blocks in a message.
fn content_of(message: Json) -> Option<Json> {
    message.at(&["role"])?;
    message.at(&["content"]).or_else(|| message.at(&["parts"]))
}

/// `message` with other blocks, or `None` if nothing is left of it.
fn with_blocks(message: Json, blocks: Vec<String>) -> Option<String> {
    let content = content_of(message)?;
    // Chat Completions keeps calls beside the content.
    if blocks.is_empty() && message.items_at(&["tool_calls"]).is_empty() {
        return None;
    }
    let new = match &blocks[..] {
        [] => "null".to_owned(),
        [text] if content.is_string() => text.clone(),
        _ => list(blocks),
    };
    Some(message.replacing(content, &new))
}

/// Takes the start that `text` and `letters` share off both. It is `None` if they differ before one of them ends.
fn strip_letters<'a>(text: &'a str, letters: &mut &str) -> Option<&'a str> {
    for (at, letter) in text.char_indices() {
        if letters.is_empty() {
            return Some(&text[at..]);
        }
        if !letter.is_whitespace() {
            *letters = letters.strip_prefix(letter)?;
        }
    }
    Some("")
}
