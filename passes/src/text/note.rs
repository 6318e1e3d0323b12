//! The notes that renderings leave for the model.

use std::fmt;

use tersec_ir::{RecallId, excerpt};

/// How every note starts. Text that holds this itself gets no rendering that relies on notes.
pub(crate) const OPENING: &str = "[tersec";

/// Says what is left out, that it still exists, and how to get it.
pub(crate) fn hidden(what: impl fmt::Display, id: RecallId) -> String {
    format!("{OPENING}: {what} hidden but intact, recall {id}]")
}

/// How much text there is, in the unit that suits it.
pub(crate) fn extent(text: &str) -> String {
    match text.lines().count() {
        0..=2 => format!("{} characters", text.chars().count()),
        lines => format!("{lines} lines"),
    }
}

/// Someone else's text on one line, unable to open or close a note.
pub(crate) fn quoted(text: &str, limit: usize) -> String {
    excerpt(text, limit).replace('[', "(").replace(']', ")")
}

/// The same for text outside a note's brackets, which keeps its own. It is cut between words, never inside a value.
pub(crate) fn clipped(text: &str, limit: usize) -> String {
    let line = excerpt(text, limit).replace(OPENING, "(tersec");
    match line.strip_suffix('…').and_then(|cut| cut.rsplit_once(' ')) {
        Some((words, _)) if words.len() > limit / 3 => format!("{words} …"),
        _ => line,
    }
}

/// The first words of a line, letter for letter, by which a reader can find it.
pub(crate) fn opening_words(line: &str, limit: usize) -> &str {
    let line = line.trim().split(char::is_control).next().unwrap_or_default();
    let start = &line[..line.floor_char_boundary(limit)];
    let words = start.rsplit_once(' ').map(|(words, _)| words);
    words.filter(|words| start.len() < line.len() && words.len() > limit / 2).unwrap_or(start)
}
