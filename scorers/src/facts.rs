//! The `image` argument that scorers are given.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use tersec_ir::{ImageToScore, THRESHOLD, Turn, excerpt};

/// A message shows its subject in its first characters.
pub(crate) const LONGEST_MESSAGE: usize = 2000;

/// BM25's usual `k1` and `b`.
const SATURATION: f64 = 1.2;
const LENGTH_WEIGHT: f64 = 0.75;
/// About what one short word scores, so that the best of several weak matches stays weak.
const WEAK_MATCH: f64 = 3.0;

const NOUNS: [&str; 11] =
    ["one", "image", "picture", "photo", "screenshot", "figure", "chart", "plot", "graph", "table", "slide"];
const ORDINALS: [&str; 5] = ["first", "second", "third", "fourth", "fifth"];

/// The argument for each of the earlier images. `defaults` are their default scores, once those are known.
pub(crate) fn of(turn: &Turn, defaults: &[f32]) -> Vec<Value> {
    let rare_words = rare_words(turn);
    let best_rare_words = rare_words.iter().copied().fold(0.0, f64::max);
    let word_match = word_match(turn);
    let spoken = words(&turn.message);
    let previous_message = excerpt(turn.previous_message, LONGEST_MESSAGE);
    let previous_reply = excerpt(turn.previous_reply, LONGEST_MESSAGE);
    let facts = |(index, image): (usize, &ImageToScore)| {
        let rivals = turn.earlier.iter().filter(|rival| rival.id != image.id).map(|rival| rival.description);
        json!({
            "default_score": defaults.get(index),
            "in_focus": image.age <= 1 || image.previous_score >= Some(THRESHOLD),
            "description": image.description,
            "label": format!("Image {}", index + 1),
            "age": image.age.max(1),
            "newer": turn.earlier.len() - 1 - index + turn.arriving.len(),
            "latest": turn.earlier.last().is_some_and(|last| last.age == image.age),
            "arriving": turn.arriving.len(),
            "previous_message": previous_message,
            "previous_reply": previous_reply,
            "previous_score": image.previous_score,
            "rivals": rivals.collect::<Vec<_>>(),
            "rare_words": rare_words[index],
            "best_rare_words": best_rare_words,
            "word_match": word_match[index],
            "named": is_named(&spoken, image.description, index),
        })
    };
    turn.earlier.iter().enumerate().map(facts).collect()
}

/// Each word of the message is worth 1, split among the descriptions that hold it.
fn rare_words(turn: &Turn) -> Vec<f64> {
    let descriptions: Vec<_> =
        turn.earlier.iter().map(|image| tersec_nlp::tokens(image.description)).collect();
    let mut shares = vec![0.0; descriptions.len()];
    for word in BTreeSet::from_iter(tersec_nlp::tokens(&turn.message).iter()) {
        let holders: Vec<_> = (0..shares.len()).filter(|&index| descriptions[index].contains(word)).collect();
        for &index in &holders {
            shares[index] += 1.0 / holders.len() as f64;
        }
    }
    shares
}

/// BM25 of each description, from 0 to 1 beside the best.
fn word_match(turn: &Turn) -> Vec<f64> {
    let descriptions: Vec<_> = turn.earlier.iter().map(|image| pieces(image.description)).collect();
    let count = descriptions.len() as f64;
    let lengths: Vec<_> = descriptions.iter().map(|pieces| pieces.len() as f64 + 1.0).collect();
    let mean_length = lengths.iter().sum::<f64>() / count;

    // How often each description holds each piece of the message.
    let mut frequencies: BTreeMap<_, _> =
        pieces(&turn.message).into_iter().map(|piece| (piece, vec![0.0; descriptions.len()])).collect();
    for (index, description) in descriptions.iter().enumerate() {
        for piece in description {
            if let Some(frequency) = frequencies.get_mut(piece) {
                frequency[index] += 1.0;
            }
        }
    }

    let mut scores = vec![0.0; descriptions.len()];
    for frequency in frequencies.values() {
        let holders = frequency.iter().filter(|&&times| times > 0.0).count() as f64;
        let rarity = ((count + 1.0) / (holders + 0.5)).ln();
        for (index, times) in frequency.iter().enumerate() {
            let dilution = 1.0 - LENGTH_WEIGHT + LENGTH_WEIGHT * lengths[index] / mean_length;
            scores[index] += rarity * times * (SATURATION + 1.0) / (times + SATURATION * dilution);
        }
    }
    let best = scores.iter().copied().fold(0.0, f64::max);
    scores.iter().map(|score| score / (best + WEAK_MATCH)).collect()
}

/// Every run of four characters in each stem, with its edges. These match across compounds and typos.
fn pieces(text: &str) -> Vec<[char; 4]> {
    let mut pieces = Vec::new();
    for stem in tersec_nlp::tokens(text).iter() {
        let letters: Vec<_> = format!(" {stem} ").chars().collect();
        pieces.extend(letters.array_windows::<4>());
    }
    pieces
}

/// Whether a message calls the image by the number in its caption, or else by its place in the chat.
fn is_named(spoken: &[String], description: &str, index: usize) -> bool {
    let says = |first: &str, second: &str| spoken.windows(2).any(|pair| pair == [first, second]);
    if let [noun, number, ..] = &words(description)[..]
        && matches!(noun.as_str(), "figure" | "table")
        && number.parse::<u32>().is_ok()
    {
        return says(noun, number);
    }
    let number = (index + 1).to_string();
    let ordinal = ORDINALS.get(index);
    NOUNS.iter().any(|noun| says(noun, &number) || ordinal.is_some_and(|ordinal| says(ordinal, noun)))
}

fn words(text: &str) -> Vec<String> {
    let lower = text.to_lowercase();
    let words = lower.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.map(|word| if word == "fig" { "figure" } else { word }.to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::run::alone;

    #[test]
    fn an_image_is_named_by_its_caption_or_else_by_its_place() {
        let names_second = |message, description| is_named(&words(message), description, 1);
        assert!(names_second("And in the second one?", "Map of Oslo"));
        assert!(names_second("See fig. 2", "Image 2, sent with: Look"));
        assert!(names_second("What is in Table 7?", "Table 7: Results"));
        assert!(!names_second("What is in Table 2?", "Table 7: Results"));
        assert!(!names_second("Wait a second, is figure 21 right?", "Map of Oslo"));
    }

    #[test]
    fn part_of_a_word_matches() {
        let earlier = ["Monthly rainfall", "Map of Oslo", ""].iter().flat_map(|text| alone("", text).earlier);
        let turn = Turn { message: "How much rain?".into(), earlier: earlier.collect(), ..Turn::default() };
        let scores = word_match(&turn);
        assert!(scores[0] > 0.2 && scores[1..] == [0.0, 0.0], "{scores:?}");
    }
}
