//! The notes that renderings leave for the model, and the ids in them.

use std::fmt;
use std::sync::Arc;

use tersec_ir::{Fragment, FragmentId, excerpt};

/// How every note starts. Text that holds this itself gets no rendering that relies on notes.
pub(crate) const OPENING: &str = "[tersec";

/// Names a fragment to the recall tool: its place, and a check that fails in another history.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RecallId {
    /// The fragment.
    pub fragment: FragmentId,
    check: u32,
}

impl RecallId {
    /// The id of `fragment`, which is at `id`.
    pub fn new(id: FragmentId, fragment: &Fragment) -> Self {
        // Decimal digits take fewer tokens than hexadecimal ones.
        Self { fragment: id, check: (fragment.digest.0 % 1_000_000) as u32 }
    }

    /// Reads an id, and checks it against the history.
    pub fn find<'a>(
        text: &str,
        fragment: impl FnOnce(FragmentId) -> Option<&'a Arc<Fragment>>,
    ) -> Option<Self> {
        let (index, check) = text.trim().strip_prefix('f')?.split_once('.')?;
        let id = FragmentId::new(index.parse::<u32>().ok()? as usize);
        Some(Self::new(id, fragment(id)?)).filter(|found| check.parse() == Ok(found.check))
    }
}

impl fmt::Display for RecallId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:06}", self.fragment, self.check)
    }
}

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
