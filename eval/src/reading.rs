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
    if fragment.kind == Kind::Call
        && let Ok(arguments) = serde_json::from_str(&fragment.text)
    {
        return leaves(arguments);
    }
    vec![fragment.text.to_string()]
}

pub(crate) fn words(text: &str) -> Vec<Word> {
    let is_separator = |c: char| !c.is_alphanumeric() && c != '_';
    let mut words = Vec::new();
    let mut separator_before = None;
    for piece in text.split_inclusive(is_separator) {
        let mut word = piece.trim_end_matches(is_separator);
        // The letter of an escape such as `\n` is no part of the next word.
        if separator_before == Some('\\') {
            word = word.strip_prefix(['n', 'r', 't']).unwrap_or(word);
        }
        if !word.is_empty() {
            let is_exact = word.len() >= 3 && (is_identifier(word) || separator_before == Some('/'));
            words.push(Word { key: Digest::of(word), is_exact });
        }
        separator_before = piece.chars().next_back();
    }
    words
}

/// Whether a word has a digit, an underscore or camel case, as no word of a language has.
fn is_identifier(word: &str) -> bool {
    let is_camel_case =
        word.as_bytes().windows(2).any(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase());
    is_camel_case || word.contains(|c: char| c.is_ascii_digit() || c == '_')
}

pub(crate) fn phrases(words: &[Word]) -> impl Iterator<Item = Digest> {
    words.windows(PHRASE).map(|phrase| phrase.iter().fold(Digest::default(), |all, word| all.then(word.key)))
}
