//! The ids by which a model asks for what was left out.

use std::fmt;
use std::sync::Arc;

use crate::{Fragment, FragmentId};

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
