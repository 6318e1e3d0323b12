//! The record that a decision leaves. It holds ids and fingerprints, never content.

use serde::{Deserialize, Serialize};
use tersec_ir::{Digest, Error, ErrorKind, Result};

const VERSION: u64 = 1;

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
        let read = |(index, line): (usize, &str)| {
            let wrong = |cause: String| {
                Error::new(ErrorKind::State, cause).within(format_args!("line {}", index + 1))
            };
            let value: serde_json::Value =
                serde_json::from_str(line).map_err(|cause| wrong(format!("not a record: {cause}")))?;
            match value["version"].as_u64().filter(|&version| version != VERSION) {
                Some(version) => Err(wrong(format!(
                    "the record has version {version}, and this release reads version {VERSION}"
                ))),
                None => {
                    serde_json::from_value(value).map_err(|cause| wrong(format!("not a record: {cause}")))
                }
            }
        };
        text.trim_start_matches('\u{feff}')
            .lines()
            .enumerate()
            .filter(|(_, line)| !line.trim().is_empty())
            .map(read)
            .collect()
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
            *match record.check {
                _ if record.purpose == "recall" => &mut summary.recalls,
                Check::Passed => &mut summary.followed,
                Check::NeverAsked => &mut summary.never_asked,
                Check::Abstained => &mut summary.abstained,
                _ => &mut summary.refused,
            } += 1;
            let successes = if record.check == Check::Passed {
                &mut summary.model_successes
            } else {
                &mut summary.fallback_successes
            };
            *successes += usize::from(record.succeeded == Some(true));
        }
        summary
    }
}
