//! The `image` argument that scorers are given.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tersec_ir::{ImageToScore, THRESHOLD, Turn, excerpt};

/// A message shows its subject in its first characters.
pub(crate) const LONGEST_MESSAGE: usize = 2000;

/// The argument for each of the earlier images. `defaults` are their default scores, once those are known.
pub(crate) fn of(turn: &Turn, defaults: &[f32]) -> Vec<Value> {
    let rare_words = rare_words(turn);
    let best_rare_words = rare_words.iter().copied().fold(0.0, f64::max);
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
