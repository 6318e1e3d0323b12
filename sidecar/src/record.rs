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
    /// `images`, `tools`, `model`, or `recall` for content that the model had to ask for.
    pub purpose: String,
    /// The ids that could be chosen. For a recall, the tool whose content it was.
    pub candidates: Vec<String>,
    fingerprint: Digest,
    /// What became of the sidecar's answer. Unless it passed, the ordinary behaviour stood.
    pub check: Check,
    /// The ids that were acted on.
    pub chosen: Vec<String>,
    /// Whether what followed went well, if the host has said.
    pub succeeded: Option<bool>,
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
}

impl Record {
    #[doc(hidden)]
    pub fn new(purpose: &str, candidates: Vec<String>, fingerprint: Digest, check: Check) -> Self {
        Self {
            version: VERSION,
            purpose: purpose.into(),
            candidates,
            fingerprint,
            check,
            chosen: Vec::new(),
            succeeded: None,
        }
    }

    /// A fingerprint of the candidates as they were shown. For a recall, one of its conversation.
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

/// Counts over records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// Decisions in which the sidecar had no part.
    pub never_asked: usize,
    /// Its answers that were followed.
    pub followed: usize,
    /// Those of them after which things went well.
    pub model_successes: usize,
    /// Times that it declined.
    pub abstained: usize,
    /// Times that it failed, or its answer did not pass the check.
    pub refused: usize,
    /// Times that things went well without its answer, which is not to its credit.
    pub fallback_successes: usize,
    /// Recalls.
    pub recalls: usize,
}

impl Summary {
    /// Counts `records`.
    pub fn of(records: &[Record]) -> Self {
        let mut summary = Self::default();
        for record in records {
            match record.check {
                _ if record.purpose == "recall" => summary.recalls += 1,
                Check::Passed => summary.followed += 1,
                Check::NeverAsked => summary.never_asked += 1,
                Check::Abstained => summary.abstained += 1,
                _ => summary.refused += 1,
            }
            if record.succeeded == Some(true) {
                match record.check {
                    Check::Passed => summary.model_successes += 1,
                    _ => summary.fallback_successes += 1,
                }
            }
        }
        summary
    }
}
