//! Text as a reader takes it in: words in order, whatever quotes, escapes and spacing stand between them.

use rustc_hash::FxHashSet;
use serde_json::Value;
use tersec_ir::{Digest, Fragment, Kind};

/// The words in a phrase. Fewer could be written from memory.
const PHRASE: usize = 4;

#[derive(Clone, Copy)]
pub(crate) struct Word {
    pub key: Digest,
    /// It is an id, a number, a symbol or part of a path, which a model copies rather than thinks up.
    pub is_exact: bool,
}

/// What can be read in one fragment.
pub(crate) struct Reading {
    pub words: Vec<Word>,
    /// Each word, and each phrase.
    pub keys: FxHashSet<Digest>,
}

impl Reading {
    pub fn of(fragment: &Fragment) -> Self {
        let words: Vec<_> = texts(fragment).iter().flat_map(|text| words(text)).collect();
        Self { keys: words.iter().map(|word| word.key).chain(phrases(&words)).collect(), words }
    }
}

/// A call's values without their keys, or any other fragment's text.
pub(crate) fn texts(fragment: &Fragment) -> Vec<String> {
    fn leaves(value: Value) -> Vec<String> {
        match value {
            Value::String(text) => vec![text],
            Value::Array(items) => items.into_iter().flat_map(leaves).collect(),
            Value::Object(members) => members.into_values().flat_map(leaves).collect(),
            other => vec![other.to_string()],
        }
    }
    let arguments = (fragment.kind == Kind::Call).then(|| serde_json::from_str(&fragment.text).ok());
    arguments.flatten().map_or_else(|| vec![fragment.text.to_string()], leaves)
}

pub(crate) fn words(text: &str) -> Vec<Word> {
    let mut before = None;
    let pieces = text.split_inclusive(|c: char| !c.is_alphanumeric() && c != '_');
    let word = |piece: &str| {
        let word = piece.trim_end_matches(|c: char| !c.is_alphanumeric() && c != '_');
        let ahead = std::mem::replace(&mut before, piece.chars().next_back());
        let word = word.strip_prefix(['n', 'r', 't']).filter(|_| ahead == Some('\\')).unwrap_or(word);
        let humps = word
            .as_bytes()
            .windows(2)
            .any(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase());
        let is_coined = humps || word.contains(|c: char| c.is_ascii_digit() || c == '_');
        let is_exact = word.len() >= 3 && (is_coined || ahead == Some('/'));
        (!word.is_empty()).then(|| Word { key: Digest::of(word), is_exact })
    };
    pieces.filter_map(word).collect()
}

pub(crate) fn phrases(words: &[Word]) -> impl Iterator<Item = Digest> {
    words.windows(PHRASE).map(|phrase| phrase.iter().fold(Digest::default(), |all, word| all.then(word.key)))
}
