//! The ids by which a model asks for what was left out.

use std::fmt;
use std::sync::Arc;

use crate::{Fragment, FragmentId};

/// Names a fragment to the recall tool: its place, and a check that fails in another history.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RecallId {
    /// The fragment.
    pub fragment: FragmentId,
    /// It names a folded result together with its call.
    pub with_call: bool,
    check: u32,
}

impl RecallId {
    /// The id of `fragment`, which is at `id`.
    pub fn new(id: FragmentId, fragment: &Fragment) -> Self {
        // Decimal digits take fewer tokens than hexadecimal ones.
        Self { fragment: id, with_call: false, check: (fragment.digest.0 % 1_000_000) as u32 }
    }

    /// The id of `result`, which is at `id`, together with its call.
    pub fn with_call(id: FragmentId, result: &Fragment) -> Self {
        Self { fragment: id, with_call: true, check: (Self::new(id, result).check + 500_000) % 1_000_000 }
    }

    /// The words in `text` that have the form of an id.
    pub fn written_in(text: &str) -> impl Iterator<Item = &str> {
        let words = text
            .split(|c: char| !c.is_ascii_alphanumeric() && c != '.')
            .map(|word| word.trim_end_matches('.'));
        words.filter(|word| {
            word.starts_with('f') && word.contains('.') && word.ends_with(|c: char| c.is_ascii_digit())
        })
    }

    /// Reads an id, and checks it against the history.
    pub fn find<'a>(
        text: &str,
        fragment: impl FnOnce(FragmentId) -> Option<&'a Arc<Fragment>>,
    ) -> Option<Self> {
        let (index, check) = text.trim().strip_prefix('f')?.split_once('.')?;
        let id = FragmentId::new(index.parse::<u32>().ok()? as usize);
        let fragment = fragment(id)?;
        [Self::new(id, fragment), Self::with_call(id, fragment)]
            .into_iter()
            .find(|id| check.parse() == Ok(id.check))
    }
}

impl fmt::Display for RecallId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:06}", self.fragment, self.check)
    }
}
