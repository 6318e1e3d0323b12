//! What one conversation keeps of its scoring.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tersec_ir::Digest;
use tersec_sidecar::{Gate, GateCounts, Record, RecordQueue, Written};

use crate::scorers::Scorers;
use crate::script::DEFAULT_SOURCE;

/// The sidecar's scorers, the novelty gate, and records that are yet to be taken. It is cheap to clone.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ScoringState {
    /// By the digest of the image.
    pub(crate) written: BTreeMap<String, Arc<OwnScorer>>,
    pub(crate) gate: Gate,
    #[serde(skip)]
    records: RecordQueue,
    /// The sidecar's jobs under way, each with its image.
    #[serde(skip)]
    pub(crate) pending: BTreeMap<String, Digest>,
}

/// What the sidecar made for one image.
#[derive(Serialize, Deserialize)]
pub(crate) struct OwnScorer {
    pub description: Option<String>,
    pub source: Option<String>,
    pub failure: Option<String>,
}

impl ScoringState {
    /// The Python behind a score that was given `by` the default scorer or the sidecar's.
    pub fn source(&self, image: Digest, by: &str) -> Option<&str> {
        match by {
            "default" => Some(DEFAULT_SOURCE),
            "sidecar" => self.written.get(&image.to_string())?.source.as_deref(),
            _ => None,
        }
    }

    /// Waits for the scorers that the sidecar is writing, and says if there were any.
    pub fn wait(&mut self, scorers: &Scorers) -> bool {
        let mut were_any = false;
        for (image, job) in std::mem::take(&mut self.pending) {
            if let Some(written) = scorers.background.wait_for(job) {
                self.adopt(image, written);
                were_any = true;
            }
        }
        were_any
    }

    /// The scorer runs that the novelty gate has made unnecessary.
    pub fn evaluations_avoided(&self) -> u64 {
        self.gate.avoided
    }

    /// What has come to that gate since this was last called.
    pub fn take_gate_counts(&mut self) -> GateCounts {
        std::mem::take(&mut self.gate.counts)
    }

    /// The records since this was last called.
    pub fn take_records(&mut self) -> Vec<Record> {
        self.records.take()
    }

    /// Keeps a record until it is taken.
    pub fn record(&mut self, record: Record) {
        self.records.push(record);
    }

    pub(crate) fn adopt(&mut self, image: String, Written { description, scorer }: Written) {
        self.pending.remove(&image);
        let failure = scorer.as_ref().err().map(|error| format!("the sidecar wrote no scorer: {error}"));
        self.written.insert(image, Arc::new(OwnScorer { description, source: scorer.ok(), failure }));
    }
}
