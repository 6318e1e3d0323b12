//! The version and the checksum around every stored part of a conversation.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tersec_ir::{Digest, Error, ErrorKind, Result};

#[derive(Serialize, Deserialize)]
struct Envelope<'a> {
    version: u32,
    /// Of `conversation` without its spacing. A rendering that was damaged would otherwise be sent.
    checksum: Digest,
    #[serde(borrow)]
    conversation: &'a RawValue,
}

pub(super) fn seal(version: u32, content: &impl Serialize) -> String {
    let conversation = serde_json::value::to_raw_value(content).expect("a state has string keys only");
    let envelope =
        Envelope { version, checksum: Digest::of(conversation.get()), conversation: &conversation };
    serde_json::to_string(&envelope).expect("a state has string keys only")
}

/// The version of a stored text, if it is no later than `newest`.
pub(super) fn version(text: &str, newest: u32) -> Result<u32> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u64,
    }
    let Versioned { version } = serde_json::from_str(text).map_err(damaged)?;
    u32::try_from(version).ok().filter(|version| (1..=newest).contains(version)).ok_or_else(|| {
        let why = format!("the state has version {version}, and this release reads up to {newest}");
        Error::new(ErrorKind::State, format!("{why}; use a newer tersec"))
    })
}

pub(super) fn open<T: Serialize + DeserializeOwned>(text: &str) -> Result<T> {
    let Envelope { checksum, conversation, .. } = serde_json::from_str(text).map_err(damaged)?;
    let content = serde_json::from_str(conversation.get()).map_err(damaged)?;
    // A store may respell JSON. Written out again, the same content has the same bytes.
    let is_intact = Digest::of(conversation.get()) == checksum
        || serde_json::to_string(&content).is_ok_and(|json| Digest::of(json) == checksum);
    if !is_intact {
        return Err(damaged("it does not match its checksum"));
    }
    Ok(content)
}

pub(super) fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::State, format!("the state is damaged, or not tersec's: {cause}"))
}

/// JSON whose keys are in order however a store has arranged them, so that it keeps its checksum.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "serde_json::Value")]
pub(super) struct SortedJson(pub serde_json::Value);

impl From<serde_json::Value> for SortedJson {
    fn from(mut value: serde_json::Value) -> Self {
        value.sort_all_objects();
        Self(value)
    }
}
