//! A conversation's state as versioned JSON. `docs/state.md` describes the format.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tersec_ir::{Digest, Error, ErrorKind, Result};
use tersec_passes::{Journal, Planner};

use crate::aside::Asides;
use crate::feedback::Feedback;
use crate::{Compiler, Conversation};

const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
struct Envelope<'a> {
    version: u64,
    /// Of `conversation` without its spacing. A rendering that was damaged would otherwise be sent.
    checksum: Digest,
    #[serde(borrow)]
    conversation: &'a RawValue,
}

#[derive(Serialize, Deserialize)]
struct Stored<'a> {
    journal: Cow<'a, Journal>,
    asides: Cow<'a, Asides>,
    feedback: Cow<'a, Feedback>,
    scoring: serde_json::Value,
}

impl Conversation {
    /// The state, for [`Compiler::restore`]. It holds parts of the conversation's text.
    pub fn save(&self) -> String {
        let mut stored = Stored {
            journal: Cow::Borrowed(self.planner.journal()),
            asides: Cow::Borrowed(&self.asides),
            feedback: Cow::Borrowed(&self.feedback),
            scoring: serde_json::json!(self.scoring),
        };
        stored.scoring.sort_all_objects();
        let conversation = serde_json::value::to_raw_value(&stored).expect("the state has string keys only");
        let envelope = Envelope {
            version: VERSION,
            checksum: Digest::of(conversation.get()),
            conversation: &conversation,
        };
        serde_json::to_string(&envelope).expect("the state has string keys only")
    }
}

impl Compiler {
    /// The conversation that [`Conversation::save`] saved, under this compiler's settings.
    pub fn restore(&self, state: &str) -> Result<Conversation> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u64,
        }
        let state = state.trim_start_matches('\u{feff}');
        let Versioned { version } = serde_json::from_str(state).map_err(damaged)?;
        if version != VERSION {
            let message = format!(
                "the state has version {version}, and this release reads version {VERSION}; use a newer tersec"
            );
            return Err(Error::new(ErrorKind::State, message));
        }
        let envelope: Envelope = serde_json::from_str(state).map_err(damaged)?;
        let (json, mut stored) = (
            envelope.conversation.get(),
            serde_json::from_str::<Stored>(envelope.conversation.get()).map_err(damaged)?,
        );
        // A store may respell JSON; written out again, the same state has the same bytes.
        stored.scoring.sort_all_objects();
        let is_intact = Digest::of(json) == envelope.checksum
            || serde_json::to_string(&stored).is_ok_and(|json| Digest::of(json) == envelope.checksum);
        if !is_intact || !stored.journal.is_sound() || !stored.asides.is_sound() {
            return Err(damaged("it does not match its checksum"));
        }
        let mut conversation = self.conversation();
        conversation.planner = Planner::resume(stored.journal.into_owned());
        (conversation.asides, conversation.feedback) =
            (stored.asides.into_owned(), stored.feedback.into_owned());
        conversation.scoring = serde_json::from_value(stored.scoring).map_err(damaged)?;
        Ok(conversation)
    }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::State, format!("the state is damaged, or not tersec's: {cause}"))
}
