//! A document as its opening and a note.
//!
//! The opening is letter for letter, and runs to the end of all that replies have cited. So each citation still
//! points at the words that it quotes, and one of the opening is as right in the caller's own copy.

use tersec_ir::{Kind, Loss, Rendering};

use crate::extract;
use crate::input::{Input, Pass, Stage};

pub(super) const PASS: Pass =
    Pass { kinds: &[Kind::Data], stage: Stage::Arrival, propose: |input| Vec::from_iter(propose(input)) };

/// The bytes by which a reader can tell what a document is about.
const OPENING: usize = 160;
/// Fewer bytes save too little to be worth the doubt that a note raises.
const LEAST_HIDDEN: usize = 320;

fn propose(input: &Input) -> Option<Rendering> {
    let text = input.text();
    let (opening, rest) = text.split_at(end_of_opening(text).max(input.facts.cited));
    if rest.len() < LEAST_HIDDEN || input.facts.is_wanted_whole {
        return None;
    }
    let note = input.hidden(format_args!("the other {} characters", rest.chars().count()));
    let lines: Vec<_> = [opening.to_owned(), note].into_iter().chain(extract::headings(text)).collect();
    Some(input.counted(lines.join("\n"), Loss::Text { names: 0.0 }))
}

/// After a sentence or a line if one ends late enough, and never inside a word or a value.
fn end_of_opening(text: &str) -> usize {
    let start = &text[..text.floor_char_boundary(OPENING)];
    let sentence = start.rfind(". ").map(|dot| dot + 1).max(start.rfind('\n'));
    let word = || start.rfind([' ', '\n', '。']);
    sentence.filter(|&end| end > OPENING / 2).or_else(word).unwrap_or(start.len())
}
