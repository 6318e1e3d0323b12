//! Knowing a summary again in the history that goes on from it.
//!
//! An agent wraps its summary in words of its own, and may trim it. So texts are compared by their *phrases*, each a
//! few words in a row. The phrases with the lowest hashes are a sample that both sides draw alike (MinHash).

use std::sync::Arc;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use tersec_ir::Digest;

use super::lead::{Block, blocks_of};
use crate::document::Document;
use crate::format::Format;
use crate::json::Json;

const WORDS_IN_PHRASE: usize = 5;
const SAMPLE: usize = 32;
/// The phrases of a text under which a summary is stored, or looked for.
const CLUES: usize = 8;
/// A summary stands near the start of the new history, or at its end. So many texts are read from each side.
const TEXTS_FROM_EACH_END: usize = 6;

/// Some phrases of a summary.
#[derive(Serialize, Deserialize)]
pub struct SummarySample(Vec<Digest>);

/// The phrases of those texts in a history that may be a summary.
pub struct Phrases {
    all: FxHashSet<Digest>,
    /// The lowest of each text.
    pub clues: Vec<Digest>,
}

impl SummarySample {
    /// That of the summary in the `messages` of a reply.
    pub fn of(messages: &[Arc<str>]) -> Self {
        let blocks = blocks_of(messages);
        // Where the provider made the summary, that item is all that the caller keeps.
        if let Some(sealed) = blocks.iter().find_map(compaction) {
            return Self(vec![sealed]);
        }
        let text: String = blocks.iter().filter_map(|block| block.text?.lossy_string()).collect();
        Self(lowest(phrases(&text), SAMPLE))
    }

    /// The phrases to store the summary under.
    pub fn clues(&self) -> &[Digest] {
        &self.0[..CLUES.min(self.0.len())]
    }
}

impl Phrases {
    /// Those of a request's messages.
    pub fn of(request: &Document, format: Format) -> Self {
        let blocks = blocks_of(request.list(format.messages_key()));
        let mut clues: Vec<_> = blocks.iter().filter_map(compaction).collect();
        let mut all: FxHashSet<_> = clues.iter().copied().collect();
        let mut texts: Vec<_> = blocks.iter().filter_map(|block| block.text).collect();
        if texts.len() > 2 * TEXTS_FROM_EACH_END {
            texts.drain(TEXTS_FROM_EACH_END..texts.len() - TEXTS_FROM_EACH_END);
        }
        for text in texts.into_iter().filter_map(Json::lossy_string) {
            let phrases = phrases(&text);
            all.extend(&phrases);
            clues.extend(lowest(phrases, CLUES));
        }
        Self { all, clues }
    }

    /// Whether the history holds at least half of a summary. One phrase in common may be chance.
    pub fn hold(&self, summary: &SummarySample) -> bool {
        2 * summary.0.iter().filter(|phrase| self.all.contains(phrase)).count() >= summary.0.len()
    }
}

/// The identity of a summary that the provider has made, which the caller passes on unread.
fn compaction(block: &Block) -> Option<Digest> {
    if block.text.is_some() || !block.json.kind().starts_with("compaction") {
        return None;
    }
    let content = block.json.at(&["encrypted_content"]).or(block.json.at(&["content"]))?;
    content.lossy_string().map(Digest::of)
}

fn phrases(text: &str) -> Vec<Digest> {
    let words = text.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty());
    let words: Vec<_> = words.map(Digest::of).collect();
    words
        .windows(WORDS_IN_PHRASE)
        .map(|phrase| phrase.iter().copied().fold(Digest::default(), Digest::then))
        .collect()
}

fn lowest(mut phrases: Vec<Digest>, count: usize) -> Vec<Digest> {
    phrases.sort_unstable_by_key(|phrase| phrase.0);
    phrases.dedup();
    phrases.truncate(count);
    phrases
}
