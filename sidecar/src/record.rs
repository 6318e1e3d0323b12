//! The record that a decision leaves. It holds ids and fingerprints, never content.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tersec_ir::{Digest, Error, ErrorKind, Result};

const VERSION: u64 = 1;
/// Records that nobody takes are not kept for ever.
const MOST_QUEUED: usize = 1024;

/// One decision, as a line of JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Record {
    version: u64,
    /// A choice of `images`, `tools` or a `model`; content that was `hidden` or had a `recall`; or the end of a `task`.
    pub purpose: String,
    /// The conversation that it belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub conversation: Option<String>,
    /// The ids that could be chosen. For content, the tool that returned it.
    pub candidates: Vec<String>,
    fingerprint: Digest,
    /// What became of the sidecar's answer. Unless it passed, the ordinary behaviour stood.
    pub check: Check,
    /// The ids that were acted on.
    pub chosen: Vec<String>,
    /// What stood in place of the sidecar's answer, unless that passed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fallback: Option<String>,
    /// Whether what followed went well, if the host has said.
    pub succeeded: Option<bool>,
    /// What else is known of content that was hidden or recalled.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<Content>,
}

/// Some results of one tool, of which nothing but this is kept.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Content {
    /// That of the path in their calls.
    pub extension: Option<String>,
    /// How many there are.
    pub count: u32,
    /// Their size in all.
    pub tokens: u32,
    /// The replies that had followed the latest of them.
    pub age: u32,
}

/// What became of the sidecar's answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Check {
    /// It was followed.
    Passed,
    /// The sidecar was not asked.
    NeverAsked,
    /// It could not be reached, or its reply made no sense.
    Failed,
    /// It declined to choose.
    Abstained,
    /// It named something that was not a candidate.
    UnknownId,
    /// The candidates had changed by the time of the check.
    Stale,
    /// The answer was too old by then.
    Expired,
    /// The provider refused the model that it named.
    Refused,
}

impl Record {
    /// The purpose of a record of content that was newly hidden.
    pub const HIDDEN: &str = "hidden";
    /// That of content which the model had to ask for.
    pub const RECALL: &str = "recall";
    /// That of the end of a task.
    pub const TASK: &str = "task";

    /// The record that says how the task in `conversation` went. It holds for the choices since the last such one.
    pub fn task(conversation: &str, succeeded: bool) -> Self {
        let record = Self::new(Self::TASK, Vec::new(), Digest::default(), Check::NeverAsked);
        Self { conversation: Some(conversation.into()), succeeded: Some(succeeded), ..record }
    }

    #[doc(hidden)]
    pub fn new(purpose: &str, candidates: Vec<String>, fingerprint: Digest, check: Check) -> Self {
        Self {
            version: VERSION,
            purpose: purpose.into(),
            candidates,
            fingerprint,
            check,
            chosen: Vec::new(),
            conversation: None,
            fallback: None,
            succeeded: None,
            content: None,
        }
    }

    /// A fingerprint of the candidates as they were shown. For content, one of how its conversation starts.
    #[doc(hidden)]
    pub fn fingerprint(&self) -> u64 {
        self.fingerprint.0
    }

    /// Reads a file of records, one a line.
    pub fn read_lines(text: &str) -> Result<Vec<Self>> {
        let mut records = Vec::new();
        for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
            if !line.trim().is_empty() {
                records.push(Self::read(line).map_err(|error| error.within(format_args!("line {number}")))?);
            }
        }
        Ok(records)
    }

    fn read(line: &str) -> Result<Self> {
        let damaged = |cause| Error::new(ErrorKind::State, format!("not a record: {cause}"));
        let value: serde_json::Value = serde_json::from_str(line).map_err(damaged)?;
        // Another version may have another shape, so the version is looked at first.
        if let Some(version) = value["version"].as_u64()
            && version != VERSION
        {
            let message =
                format!("the record has version {version}, and this release reads version {VERSION}");
            return Err(Error::new(ErrorKind::State, message));
        }
        serde_json::from_value(value).map_err(damaged)
    }
}

/// The latest records of a conversation, until someone takes them. It is cheap to clone.
#[derive(Clone, Default)]
pub struct RecordQueue(Arc<Vec<Record>>);

impl RecordQueue {
    /// Adds a record, and forgets the oldest if there are too many.
    pub fn push(&mut self, record: Record) {
        let records = Arc::make_mut(&mut self.0);
        if records.len() == MOST_QUEUED {
            records.remove(0);
        }
        records.push(record);
    }

    /// The records since this was last called.
    pub fn take(&mut self) -> Vec<Record> {
        Arc::unwrap_or_clone(std::mem::take(&mut self.0))
    }
}
