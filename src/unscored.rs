//! Scoring in a build without scorers: images go by their age, and stored scorers are kept unread.

use serde::{Deserialize, Serialize};
use tersec_ir::Digest;

#[derive(Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Memory(serde_json::Map<String, serde_json::Value>);

impl Memory {
    pub fn source(&self, _: Digest, _: &str) -> Option<&str> {
        None
    }
}

impl tersec_passes::ImageScorer for Memory {
    fn score(&mut self, _: &tersec_passes::Turn) -> Vec<tersec_passes::Score> {
        Vec::new()
    }
}
