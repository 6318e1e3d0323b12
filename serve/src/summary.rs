//! What the ledger adds up to. The dashboard and `tersec stats` only draw this.

use std::cmp::Ordering;
use std::collections::{BTreeMap, HashSet};

use serde::Serialize;
use tersec::exchange::Totals;

use crate::ledger::Line;

const MOST_CONVERSATIONS: usize = 50;

/// The exchanges of some days, added up in several ways.
#[derive(Debug, Serialize)]
pub struct Summary {
    /// How many days it covers.
    pub days: u32,
    /// Why the exchanges of other replicas are missing, if they are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub incomplete: Option<String>,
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
    conversations: HashSet<String>,
    is_recorded: bool,
    /// The number of its latest line.
    latest: usize,
}

impl Summary {
    pub(crate) fn new(days: u32, mut lines: Vec<Line>, incomplete: Option<String>) -> Self {
        lines.sort_by_key(|line| line.time);
        let mut groups = Groups::default();
        for line in &lines {
            groups.add(line);
        }
        let by_requests = |a: &Group, b: &Group| b.totals.requests.cmp(&a.totals.requests);
        let by_latest = |a: &Group, b: &Group| b.latest.cmp(&a.latest);
        let mut by_conversation = groups.conversation.rows(by_latest);
        by_conversation.truncate(MOST_CONVERSATIONS);
        Self {
            days,
            incomplete,
            total: groups.total.rows(by_latest).pop().unwrap_or_default(),
            by_day: groups.day.rows(by_latest),
            by_model: groups.model.rows(|a, b| b.totals.dollars.total_cmp(&a.totals.dollars)),
            by_mode: groups.mode.rows(|_, _| Ordering::Equal),
            by_conversation,
            by_miss: groups.miss.rows(by_requests),
            by_notice: groups.notice.rows(by_requests),
        }
    }
}

impl Groups {
    fn add(&mut self, line: &Line) {
        self.lines += 1;
        let add_to = |grouping: &mut Grouping, name: &str| {
            if name.is_empty() {
                return;
            }
            let group = grouping.0.entry(name.into()).or_default();
            group.totals.merge(&line.totals);
            if !line.conversation.is_empty() {
                group.conversations.insert(line.conversation.clone());
            }
            group.is_recorded |= name == line.conversation && line.is_recorded;
            group.latest = self.lines;
        };
        add_to(&mut self.total, "total");
        add_to(&mut self.day, &line.day);
        add_to(&mut self.model, &line.model);
        add_to(&mut self.mode, &line.mode);
        add_to(&mut self.conversation, &line.conversation);
        add_to(&mut self.miss, &line.miss);
        add_to(&mut self.notice, &line.notice);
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
