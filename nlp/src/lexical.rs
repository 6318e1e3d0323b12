//! Answers from words alone, for when there are no models.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use quick_cache::sync::Cache;
use rust_stemmers::{Algorithm, Stemmer};

use crate::{Failure, Inference, Language};

const COMMON: &str = "a about also an and any are as at be been but by can could did do does for from had has have how i if in is it its \
    me my no not of on or our please so than that the their them then there these they this those to us was we were what when where which \
    who why will with would you your";

/// Longer text is cut.
const MOST_BYTES: usize = 8192;

/// Judges by the words that two texts share.
pub struct Lexical;

/// The stems of the words in `text` that carry meaning, in lower case and in order.
pub fn tokens(text: &str) -> Arc<[String]> {
    // Each description is compared with every message, once for each of its rivals.
    static KNOWN: LazyLock<Cache<String, Arc<[String]>>> = LazyLock::new(|| Cache::new(1024));
    let text = &text[..text.floor_char_boundary(MOST_BYTES)];
    KNOWN.get(text).unwrap_or_else(|| {
        let lower = text.to_lowercase();
        let stemmer = Stemmer::create(Algorithm::English);
        let is_common = |word: &str| COMMON.split(' ').any(|common| common == word);
        let words =
            lower.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty() && !is_common(word));
        let stems: Arc<[_]> = words.map(|word| stemmer.stem(word).into_owned()).collect();
        KNOWN.insert(text.to_owned(), Arc::clone(&stems));
        stems
    })
}

/// The numbers of distinct words in the first text, in the second, and in both.
fn overlap(first: &str, second: &str) -> [f32; 3] {
    let stems = [first, second].map(tokens);
    let [first, second] = stems.each_ref().map(|stems| BTreeSet::from_iter(stems.iter()));
    [first.len().max(1), second.len().max(1), first.intersection(&second).count()].map(|count| count as f32)
}

impl Language for Lexical {
    fn similarity(&self, first: &str, second: &str) -> Result<f32, Failure> {
        let [first, second, shared] = overlap(first, second);
        // The root brings the cosine of two word sets to about the range of a sentence model's.
        Ok((shared / (first * second).sqrt()).sqrt())
    }

    fn inference(&self, premise: &str, hypothesis: &str) -> Result<Inference, Failure> {
        let [_, claimed, shared] = overlap(premise, hypothesis);
        Ok(Inference { entailment: shared / claimed, neutral: 1.0 - shared / claimed, contradiction: 0.0 })
    }

    fn entities(&self, text: &str) -> Result<Vec<String>, Failure> {
        let is_name = |word: &&str| word.starts_with(char::is_uppercase) && !tokens(word).is_empty();
        let mut names = Vec::new();
        for clause in text.split(|c: char| !c.is_alphanumeric() && c != ' ') {
            let words: Vec<_> = clause.split_whitespace().collect();
            let capitalised_runs = words.split(|word| !is_name(word)).filter(|run| !run.is_empty());
            names.extend(capitalised_runs.map(|run| run.join(" ")));
        }
        Ok(names)
    }
}
