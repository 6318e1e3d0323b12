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
