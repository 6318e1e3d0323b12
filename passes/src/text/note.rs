//! The notes that renderings leave for the model.

use std::fmt;

use tersec_ir::{RecallId, excerpt};

/// How every note starts. Text that holds this itself gets no rendering that relies on notes.
pub const OPENING: &str = "[tersec";
const DEFINITION: &str = "[tersec: the whole definition of";

/// Says what is left out, that it still exists, and how to get it.
pub(crate) fn hidden(what: impl fmt::Display, id: RecallId) -> String {
    format!("{OPENING}: {what} hidden but intact, recall {id}]")
}

/// Stands ahead of the definition of a deferred tool that has been loaded.
pub fn definition_of(tool: &str) -> String {
    format!("{DEFINITION} {tool}, now loaded]")
}

/// Whether a result loads a tool. A format may put words of its own ahead of that.
pub(crate) fn opens_with_definition(result: &str) -> bool {
    result[..result.floor_char_boundary(2 * DEFINITION.len())].contains(DEFINITION)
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

/// The same with the middle left out in place of the end, where a command has its last step and a message its cause.
pub(crate) fn ends(text: &str, limit: usize) -> String {
    let whole = clipped(text, limit);
    if !whole.ends_with('…') || excerpt(text, limit + 1).chars().count() <= limit {
        return whole;
    }
    let text = text.trim_end();
    let tail = &text[text.ceil_char_boundary(text.len().saturating_sub(limit / 3))..];
    let whole_words = tail.split_once(char::is_whitespace).map_or(tail, |(_, words)| words);
    format!("{} {}", clipped(text, limit - limit / 3), clipped(whole_words, limit))
}

/// The first words of a line, letter for letter, by which a reader can find it.
pub(crate) fn opening_words(line: &str, limit: usize) -> &str {
    let line = line.trim().split(char::is_control).next().unwrap_or_default();
    let start = &line[..line.floor_char_boundary(limit)];
    match start.rsplit_once(' ') {
        Some((words, _)) if start.len() < line.len() && words.len() > limit / 2 => words,
        _ => start,
    }
}
