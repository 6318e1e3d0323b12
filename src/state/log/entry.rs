//! What the log puts in a store, and under which keys.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};
use tersec_backends::HistoryKey;
use tersec_ir::{Digest, Result};

use crate::report::counterfactual::Track;
use crate::state::change::Change;
use crate::state::envelope;

pub(super) const VERSION: u32 = 2;

/// The same for all exchanges of a conversation. The default is empty, for a request that could not be read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(transparent)]
pub struct ConversationId(Arc<str>);

/// The start of the hash of an entry's text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct EntryId(u128);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Key {
    /// A [`Pointer`] to the step after a reply.
    Reply(HistoryKey),
    Step(EntryId),
    /// The same step again, holding the whole state. It only saves reading those before it.
    Checkpoint(EntryId),
    /// A [`ServerReply`].
    ServerReply(HistoryKey),
    /// What a history that goes on from a summary finds its archive by.
    Summary(HistoryKey),
    Archive(EntryId),
    /// What a new conversation finds its session by.
    Session(HistoryKey),
    /// A conversation's latest request, and its latest renewal.
    Latest(ConversationId),
    Renewed(ConversationId),
    /// One that an earlier release wrote.
    Released(String),
}

pub(crate) struct Entry {
    pub key: Key,
    pub text: String,
}

/// One turn of a conversation.
#[derive(Serialize, Deserialize)]
pub(crate) struct Step {
    pub conversation: ConversationId,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_held_out: bool,
    /// Its session, if that is not the conversation alone, and whether lots were drawn for the hold-out.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<ConversationId>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_drawn: bool,
    /// The number of steps before it.
    pub depth: u64,
    /// When its request was made, in seconds.
    #[serde(default)]
    pub at: u64,
    /// The latest of those before it, its parent first.
    pub earlier: Vec<EntryId>,
    pub checkpointed: Checkpointed,
    /// The identity of the request's system prompt and tools.
    pub prompt: Digest,
    /// The last step under each of the prompts before that, since the caller may go back to one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier_prompts: Vec<(Digest, EntryId)>,
    /// The latest proof that the provider gave in this conversation.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proof: Option<Digest>,
    /// The messages of the reply so far, if the caller will ask for the rest with a token alone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unfinished: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub archived: Option<Archived>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub track: Option<Track>,
    pub change: Change,
}

/// The latest step that was stored with the whole state.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Checkpointed {
    pub depth: u64,
    /// In seconds.
    pub at: u64,
}

/// The archive that a conversation has inherited.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Archived {
    pub id: EntryId,
    /// When it was last written, in seconds.
    pub at: u64,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Pointer {
    pub to: EntryId,
}

/// A reply that the provider's server keeps, where that differs from what the caller knows of it.
#[derive(Serialize, Deserialize)]
pub(crate) struct ServerReply {
    /// Its id on the server: the last round's, while the caller of a stream knows the first's.
    pub id: String,
    /// Answers to the recalls in it, which the server waits for.
    pub answers: Vec<Arc<str>>,
}

impl Step {
    pub fn with_change(&self, change: Change) -> Self {
        Self {
            conversation: self.conversation.clone(),
            earlier: self.earlier.clone(),
            earlier_prompts: self.earlier_prompts.clone(),
            unfinished: self.unfinished.clone(),
            session: self.session.clone(),
            track: self.track.clone(),
            change,
            ..*self
        }
    }
}

impl Entry {
    pub fn new(key: Key, content: &impl Serialize) -> Self {
        Self { key, text: write(content) }
    }
}

pub(super) fn write(content: &impl Serialize) -> String {
    envelope::seal(VERSION, content)
}

pub(super) fn read<T: Serialize + DeserializeOwned>(text: &str) -> Result<T> {
    envelope::version(text, VERSION)?;
    envelope::open(text)
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Reply(key) => write!(f, "after:{key}"),
            Self::Step(id) => write!(f, "step:{id}"),
            Self::Checkpoint(id) => write!(f, "checkpoint:{id}"),
            Self::ServerReply(key) => write!(f, "held:{key}"),
            Self::Summary(key) => write!(f, "summary:{key}"),
            Self::Archive(id) => write!(f, "archive:{id}"),
            Self::Session(key) => write!(f, "session:{key}"),
            Self::Latest(id) => write!(f, "latest:{id}"),
            Self::Renewed(id) => write!(f, "renewed:{id}"),
            Self::Released(key) => f.write_str(key),
        }
    }
}

impl EntryId {
    pub fn of(text: &str) -> Self {
        Self(Sha256::digest(text)[..12].iter().fold(0, |id, &byte| id << 8 | u128::from(byte)))
    }
}

impl fmt::Display for EntryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:024x}", self.0)
    }
}

impl From<EntryId> for String {
    fn from(id: EntryId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for EntryId {
    type Error = std::num::ParseIntError;

    fn try_from(hex: String) -> std::result::Result<Self, Self::Error> {
        u128::from_str_radix(&hex, 16).map(Self)
    }
}

impl From<&str> for ConversationId {
    fn from(id: &str) -> Self {
        Self(id.into())
    }
}

impl Deref for ConversationId {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for ConversationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
