//! What was hidden when the caller replaced its history by a summary.
//!
//! Recalls are answered from the caller's history. An agent that compacts has the model sum that history up, as
//! compiled, and then throws it away. What the summary's author could not see would be gone for good, so it is kept:
//!
//! 1. Whoever can keep an archive says so with `Options::keeps_archives`. Without that, the request for a summary
//!    shows all that was hidden, and pays for it.
//! 2. After compiling, `Conversation::archive` returns an archive if the request asked for a summary. It takes in
//!    the archive that the conversation had inherited.
//! 3. The conversation that goes on from the summary is given it with `Conversation::inherit`, before it answers
//!    any call. An archive is no part of a conversation's state, which need only say where it is stored.

use serde::{Deserialize, Serialize};
use tersec_ir::{Error, ErrorKind, Result};

use super::Sources;
use super::lookup::Lookup;
use super::original::Original;

const VERSION: u32 = 1;

/// Originals that no history holds any more, newest first.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Archive {
    version: u32,
    originals: Vec<Original>,
}

impl Archive {
    /// All that can be recalled from `sources`.
    pub(crate) fn of(sources: Sources) -> Self {
        let originals = Lookup::new(sources).hidden().map(std::borrow::Cow::into_owned).collect();
        Self { version: VERSION, originals }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.originals.is_empty()
    }

    /// Its stored form.
    pub(crate) fn save(&self) -> String {
        serde_json::to_string(self).expect("an archive has string keys only")
    }

    pub(crate) fn open(stored: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let damaged = |cause| Error::new(ErrorKind::State, format!("the archive is damaged: {cause}"));
        match serde_json::from_str::<Versioned>(stored).map_err(damaged)?.version {
            VERSION => serde_json::from_str(stored).map_err(damaged),
            other => Err(Error::new(
                ErrorKind::State,
                format!(
                    "the archive has version {other}, and this release reads {VERSION}; use a newer tersec"
                ),
            )),
        }
    }

    pub(super) fn originals(&self) -> &[Original] {
        &self.originals
    }

    pub(crate) fn holds(&self, id: &str) -> bool {
        self.get(id).is_some()
    }

    pub(super) fn get(&self, id: &str) -> Option<&Original> {
        self.originals.iter().find(|original| original.id == id)
    }
}
