//! A whole state as one text, in this version and in the released ones.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tersec_backends::{Format, Reply, ReplyDigest, unfinished_reply};
use tersec_ir::{Digest, Result};
use tersec_planner::{Journal, Planner};

use super::State;
use super::envelope::{self, SortedJson, damaged};
use super::feedback::Feedback;
use crate::recall::hidden_rounds::{Ending, HiddenReply, HiddenRounds};
use crate::recall::tool::Definition;

const VERSION: u32 = 3;

/// What later versions added is left out where it is absent, so that an old state keeps its checksum.
#[derive(Serialize, Deserialize)]
struct Saved<'a, Hidden> {
    journal: Cow<'a, Journal>,
    #[serde(rename = "asides")]
    hidden: Hidden,
    feedback: Feedback,
    scoring: SortedJson,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    recall_tool: Option<Definition>,
    #[serde(default = "Vec::new", skip_serializing_if = "Vec::is_empty")]
    left: Vec<Hidden>,
}

/// A reply with hidden rounds, as versions 1 and 2 have it.
#[derive(Serialize, Deserialize)]
struct ReleasedReply {
    at: usize,
    follows: (usize, Digest),
    /// Those of all rounds, the last included.
    messages: Vec<Arc<str>>,
    answers: Vec<Arc<str>>,
    /// `None` if the caller never got the reply.
    shown: Option<Digest>,
}

impl State {
    pub fn save(&self) -> String {
        let saved = Saved {
            journal: Cow::Borrowed(self.planner.journal()),
            hidden: &self.hidden,
            feedback: self.feedback.clone(),
            scoring: serde_json::json!(self.scoring).into(),
            recall_tool: Some(self.recall_tool.clone()),
            left: self.left.iter().collect(),
        };
        envelope::seal(VERSION, &saved)
    }

    /// Opens a state of any released version, for a compiler whose settings have `fingerprint`.
    pub fn open(text: &str, fingerprint: Digest) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}');
        let version = envelope::version(text, VERSION)?;
        let saved = if version == VERSION { envelope::open(text)? } else { migrate(envelope::open(text)?) };
        if (version == 1) != saved.recall_tool.is_none() {
            return Err(damaged("it does not match its version"));
        }
        let mut journal = saved.journal.into_owned();
        // Version 1 took its fingerprints in another way. Its last request counts as planned under these settings.
        if version == 1
            && let Some(last) = journal.steps.last_mut()
        {
            last.settings = fingerprint;
        }
        let state = Self {
            planner: Planner::resume(journal),
            hidden: saved.hidden,
            left: saved.left,
            feedback: saved.feedback,
            scoring: serde_json::from_value(saved.scoring.0).map_err(damaged)?,
            recall_tool: saved.recall_tool.unwrap_or_else(Definition::first),
            choices: Default::default(),
            logged: None,
        };
        if !state.is_sound() {
            return Err(damaged("its parts do not fit together"));
        }
        Ok(state)
    }
}

fn migrate(released: Saved<Vec<ReleasedReply>>) -> Saved<HiddenRounds> {
    let Saved { journal, hidden, feedback, scoring, recall_tool, left } = released;
    let format = feedback.format();
    let migrate_all = |replies: Vec<ReleasedReply>| {
        let delivered = replies.into_iter().filter(|reply| reply.shown.is_some());
        delivered.filter_map(|reply| Some(Arc::new(reply.migrate(format?)))).collect()
    };
    let left = left.into_iter().map(migrate_all).collect();
    Saved { journal, hidden: migrate_all(hidden), feedback, scoring, recall_tool, left }
}

impl ReleasedReply {
    fn migrate(self, format: Format) -> HiddenReply {
        let mut rounds = self.messages;
        let last =
            Reply { format, messages: rounds.split_off(rounds.len() - unfinished_reply(&rounds, format)) };
        // Those releases hid recalls, and calls that copied a note.
        let mut hidden: Vec<_> = last.calls().into_iter().map(|(call, _)| call).collect();
        hidden.retain(|call| call.name.contains("tersec_recall") || call.arguments.contains("[tersec:"));
        if self.answers.is_empty() {
            hidden.clear();
        }
        let shown = ReplyDigest::of(&last.messages, format, &hidden);
        let ending = Ending { messages: last.messages, answers: self.answers, shown };
        HiddenReply::new(self.at, self.follows, rounds, Some(ending))
    }
}
