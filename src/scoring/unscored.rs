//! Scoring in a build without the `scorers` feature: images go by their age, and stored scorers are kept unread.

use serde::{Deserialize, Serialize};
use tersec_ir::{Digest, Error, ErrorKind, ImageScorer, Result, Score, Turn};
use tersec_planner::Target;
use tersec_sidecar::{Client, GateCounts, Record, RecordQueue, Sidecar};

use super::HOW_TO_GET_SCORERS;
use crate::config::ScorersConfig;
use crate::read::prepared::Prepared;

#[derive(Clone, Default)]
pub(crate) struct Scorers {
    /// It makes choices, but writes no scorers.
    sidecar: Option<Client>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct ScoringState {
    /// What a build with scorers stored, which such a build must find again.
    stored: serde_json::Map<String, serde_json::Value>,
    #[serde(skip)]
    records: RecordQueue,
}

pub(crate) fn configured(config: &ScorersConfig) -> Result<Scorers> {
    let lacking = |what| {
        let message = format!("{what} needs image scorers, and this build has none; {HOW_TO_GET_SCORERS}");
        Err(Error::new(ErrorKind::Settings, message))
    };
    if config.scorer.is_some() || config.scorer_file.is_some() {
        return lacking("a scorer of your own");
    }
    if config.judge == Some(true) {
        return lacking("a sidecar that judges images");
    }
    if config.sidecar.is_some() && !cfg!(feature = "sidecar") {
        let message =
            "a sidecar needs the `sidecar` feature of the tersec crate, and to write scorers, `scorers`";
        return Err(Error::new(ErrorKind::Settings, message));
    }
    Ok(Scorers { sidecar: super::sidecar(config).map(Sidecar::client) })
}

impl Scorers {
    pub fn custom(&self) -> Option<&str> {
        None
    }

    pub fn client(&self) -> Option<&Client> {
        self.sidecar.as_ref()
    }
}

impl ScoringState {
    pub fn source(&self, _image: Digest, _by: &str) -> Option<&str> {
        None
    }

    pub fn record(&mut self, record: Record) {
        self.records.push(record);
    }

    pub fn take_gate_counts(&mut self) -> GateCounts {
        GateCounts::default()
    }

    pub fn take_records(&mut self) -> Vec<Record> {
        self.records.take()
    }
}

impl ImageScorer for ScoringState {
    fn score(&mut self, _: &Turn) -> Vec<Score> {
        Vec::new()
    }
}

pub(crate) fn with_scorer<T>(
    state: &mut ScoringState,
    _: &Prepared,
    _: &Scorers,
    _: Target,
    work: impl FnOnce(&mut dyn ImageScorer) -> T,
) -> T {
    work(state)
}
