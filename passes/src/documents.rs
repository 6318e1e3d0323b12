//! The documents and data that came with the user's messages, and what the conversation shows of their use.

use rustc_hash::FxHashMap;
use tersec_ir::{Citation, Fragment, FragmentId, Horizon, Kind, Role, Series};

/// The share of its claim on later questions that a document keeps each time that others come.
const KEPT_BESIDE_NEWER: f64 = 0.25;
/// The share of what a question needs of old passages that its own search does not bring again. Chosen, not fitted.
const NOT_RETRIEVED_AGAIN: f64 = 0.1;
/// Fewer messages with documents may be a person's attachments.
const LEAST_RETRIEVALS: usize = 3;

/// Which turns brought documents, and which only asked.
#[derive(Default)]
pub struct Documents {
    /// The turns at which the user spoke, in order.
    asked: Vec<usize>,
    /// The turns at which documents came, in order.
    brought: Vec<usize>,
    /// The sources that the provider numbers, in order.
    sources: FxHashMap<Series, Vec<FragmentId>>,
}

impl Documents {
    /// Whether any has come.
    pub fn is_empty(&self) -> bool {
        self.brought.is_empty()
    }

    /// Whether those of `turn` are the latest, and so what the conversation is about.
    pub fn are_latest(&self, turn: usize) -> bool {
        self.brought.last() == Some(&turn)
    }

    /// Whether they seem to be retrieved for each question, and not attached to be discussed.
    pub fn are_retrieved(&self) -> bool {
        self.brought.len() >= LEAST_RETRIEVALS && self.come_with_most(self.asked.len())
    }

    /// Whether few of the requests up to `turn` came without any.
    pub fn come_with_most_requests(&self, turn: usize) -> bool {
        self.come_with_most(turn + 1)
    }

    /// The needs to expect of the documents of `turn`, where a tool's result of their age would have `as_result`.
    pub fn needs(&self, turn: usize, as_result: f64, horizon: Horizon) -> f64 {
        let since = |turns: &[usize]| turns.len() - turns.partition_point(|&other| other <= turn);
        let newer = since(&self.brought);
        let questions = since(&self.asked).max(newer).max(1);
        // A question that brings no documents is about earlier ones, as when two contracts are compared.
        let demand = (questions - newer) as f64 / questions as f64 * KEPT_BESIDE_NEWER.powf(newer as f64);
        let share = if self.are_retrieved() { NOT_RETRIEVED_AGAIN } else { 1.0 };
        as_result * share + demand * horizon.requests()
    }

    pub(crate) fn observe(&mut self, id: FragmentId, fragment: &Fragment, turn: usize) {
        if let Some(source) = &fragment.source {
            self.sources.entry(source.series).or_default().push(id);
        }
        let turns = match (fragment.kind, fragment.role) {
            (Kind::Message, Role::User) => &mut self.asked,
            (Kind::Data, Role::User) => &mut self.brought,
            _ => return,
        };
        if turns.last() != Some(&turn) {
            turns.push(turn);
        }
    }

    /// The fragment that a citation points into.
    pub(crate) fn cited_by(&self, citation: Citation) -> Option<FragmentId> {
        self.sources.get(&citation.series)?.get(citation.number).copied()
    }

    /// Whether they came on three in four of so many occasions.
    fn come_with_most(&self, occasions: usize) -> bool {
        4 * self.brought.len() >= 3 * occasions
    }
}
