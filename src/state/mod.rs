//! What a conversation keeps between requests, and its stored form. `docs/state.md` describes that.

pub(crate) mod feedback;

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tersec_ir::{Digest, Error, ErrorKind, Result};
use tersec_planner::{Journal, Planner};

use crate::recall::hidden_rounds::HiddenRounds;
use crate::recall::tool::Definition;
use crate::scoring::ScoringState;
use crate::state::feedback::Feedback;

const VERSION: u64 = 2;

/// All that a history cannot tell.
#[derive(Default)]
pub(crate) struct State {
    pub planner: Planner,
    pub hidden: HiddenRounds,
    /// The hidden rounds of histories that the caller has left.
    pub left: Vec<HiddenRounds>,
    pub feedback: Feedback,
    pub scoring: ScoringState,
    pub recall_tool: Definition,
}

#[derive(Serialize, Deserialize)]
struct Envelope<'a> {
    version: u64,
    /// Of `conversation` without its spacing. A rendering that was damaged would otherwise be sent.
    checksum: Digest,
    #[serde(borrow)]
    conversation: &'a RawValue,
}

/// What later versions added is left out where it is absent, so that an old state keeps its checksum.
#[derive(Serialize, Deserialize)]
struct Stored<'a> {
    journal: Cow<'a, Journal>,
    #[serde(rename = "asides")]
    hidden: Cow<'a, HiddenRounds>,
    feedback: Cow<'a, Feedback>,
    scoring: serde_json::Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    recall_tool: Option<Definition>,
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    left: Cow<'a, [HiddenRounds]>,
}

impl State {
    pub fn save(&self) -> String {
        let mut stored = Stored {
            journal: Cow::Borrowed(self.planner.journal()),
            hidden: Cow::Borrowed(&self.hidden),
            feedback: Cow::Borrowed(&self.feedback),
            scoring: serde_json::json!(self.scoring),
            recall_tool: Some(self.recall_tool.clone()),
            left: Cow::Borrowed(&self.left),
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

    /// Opens a state of any released version, for a compiler whose settings have `fingerprint`.
    pub fn open(state: &str, fingerprint: Digest) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u64,
        }
        let state = state.trim_start_matches('\u{feff}');
        let Versioned { version } = serde_json::from_str(state).map_err(damaged)?;
        if !(1..=VERSION).contains(&version) {
            let message = format!(
                "the state has version {version}, and this release reads up to {VERSION}; use a newer tersec"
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
        if !is_intact
            || !stored.journal.is_sound()
            || !stored.left.iter().chain([&*stored.hidden]).all(HiddenRounds::is_sound)
        {
            return Err(damaged("it does not match its checksum"));
        }
        if (version == 1) != stored.recall_tool.is_none() {
            return Err(damaged("it does not match its version"));
        }
        let mut journal = stored.journal.into_owned();
        // Version 1 took its fingerprints in another way. Its last request counts as planned under these settings.
        if let Some(last) = journal.steps.last_mut().filter(|_| version == 1) {
            last.settings = fingerprint;
        }
        Ok(Self {
            planner: Planner::resume(journal),
            hidden: stored.hidden.into_owned(),
            left: stored.left.into_owned(),
            feedback: stored.feedback.into_owned(),
            scoring: serde_json::from_value(stored.scoring).map_err(damaged)?,
            recall_tool: stored.recall_tool.unwrap_or_else(Definition::first),
        })
    }
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::State, format!("the state is damaged, or not tersec's: {cause}"))
}
