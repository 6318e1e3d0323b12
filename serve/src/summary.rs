//! What the ledger adds up to. The dashboard and `tersec stats` only draw this.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashSet};

use anyhow::Result;
use serde::Serialize;
use tersec::exchange::{ConversationId, Totals};

use crate::ledger::{Ledger, Line};

const MOST_CONVERSATIONS: usize = 50;

/// The exchanges of some days, added up in several ways.
#[derive(Debug, Serialize)]
pub struct Summary {
    /// How many days it covers.
    pub days: u32,
    /// All of them.
    pub total: Row,
    /// By local day, the latest first.
    pub by_day: Vec<Row>,
    /// By model, the dearest first.
    pub by_model: Vec<Row>,
    /// By what was sent: compiled, held out and so on.
    pub by_mode: Vec<Row>,
    /// The latest conversations.
    pub by_conversation: Vec<Row>,
    /// Those that missed the cache, by cause.
    pub by_miss: Vec<Row>,
    /// Those for which little or nothing could be done, by cause.
    pub by_notice: Vec<Row>,
}

/// The sums of the exchanges that have something in common.
#[derive(Debug, Default, Serialize)]
pub struct Row {
    /// What that is.
    pub name: String,
    /// Their sums.
    #[serde(flatten)]
    pub totals: Totals,
    /// The conversations that they belong to.
    pub conversations: usize,
    /// A request of the conversation that it names is recorded.
    pub is_recorded: bool,
}

#[derive(Default)]
struct Groups {
    lines: usize,
    total: Grouping,
    day: Grouping,
    model: Grouping,
    mode: Grouping,
    conversation: Grouping,
    miss: Grouping,
    notice: Grouping,
}

/// Rows by their names.
#[derive(Default)]
struct Grouping(BTreeMap<String, Group>);

#[derive(Default)]
struct Group {
    totals: Totals,
    conversations: HashSet<ConversationId>,
    is_recorded: bool,
    /// The number of its latest line.
    latest: usize,
}

impl Ledger {
    pub fn summary(&self, days: u32) -> Result<Summary> {
        let groups = self.fold(days, Groups::add)?;
        let by_requests = |a: &Group, b: &Group| b.totals.requests.cmp(&a.totals.requests);
        let by_latest = |a: &Group, b: &Group| b.latest.cmp(&a.latest);
        let mut by_conversation = groups.conversation.rows(by_latest);
        by_conversation.truncate(MOST_CONVERSATIONS);
        Ok(Summary {
            days,
            total: groups.total.rows(by_latest).pop().unwrap_or_default(),
            by_day: groups.day.rows(by_latest),
            by_model: groups.model.rows(|a, b| b.totals.dollars.total_cmp(&a.totals.dollars)),
            by_mode: groups.mode.rows(|_, _| Ordering::Equal),
            by_conversation,
            by_miss: groups.miss.rows(by_requests),
            by_notice: groups.notice.rows(by_requests),
        })
    }
}

impl Groups {
    fn add(&mut self, line: Line) {
        self.lines += 1;
        let outcome = &line.outcome;
        let add_to = |grouping: &mut Grouping, name: String| {
            if name.is_empty() {
                return;
            }
            let is_conversation = name == *outcome.conversation;
            let group = grouping.0.entry(name).or_default();
            group.totals.add(outcome);
            if !outcome.conversation.is_empty() {
                group.conversations.insert(outcome.conversation.clone());
            }
            group.is_recorded = is_conversation && line.is_recorded;
            group.latest = self.lines;
        };
        add_to(&mut self.total, "total".into());
        add_to(&mut self.day, line.day.clone());
        add_to(&mut self.model, outcome.model.clone());
        add_to(&mut self.mode, outcome.mode.to_string());
        add_to(&mut self.conversation, outcome.conversation.to_string());
        add_to(&mut self.miss, outcome.miss.map(|cause| cause.to_string()).unwrap_or_default());
        add_to(&mut self.notice, line.notice.clone().unwrap_or_default());
    }
}

impl Grouping {
    /// In `order`, and then by name.
    fn rows(self, order: impl Fn(&Group, &Group) -> Ordering) -> Vec<Row> {
        let mut groups: Vec<_> = self.0.into_iter().collect();
        groups.sort_by(|(_, a), (_, b)| order(a, b));
        let row = |(name, group): (String, Group)| Row {
            name,
            totals: group.totals,
            conversations: group.conversations.len(),
            is_recorded: group.is_recorded,
        };
        groups.into_iter().map(row).collect()
    }
}
