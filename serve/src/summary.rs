//! What the ledger adds up to. The dashboard and `tersec stats` only draw this.

use anyhow::Result;
use serde::Serialize;
use tersec::exchange::{Mode, Outcome};

use crate::ledger::Ledger;

const MOST_CONVERSATIONS: u32 = 50;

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

/// The sums of some exchanges. Money is in US dollars.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Row {
    /// What they have in common.
    pub name: String,
    /// How many there were.
    pub requests: u32,
    /// Those that gave no whole reply.
    pub failed: u32,
    /// Those for which the provider gave no usage, so that their cost is an estimate.
    pub estimated: u32,
    /// The conversations that they belong to.
    pub conversations: u32,
    /// What was billed.
    pub dollars: f64,
    /// What was saved against the plain requests, after recalls. A loss is negative.
    pub saved_dollars: f64,
    /// What would have been, of those that were only watched.
    pub would_save_dollars: f64,
    /// The recalls that were answered.
    pub recalls: u32,
    /// What they cost.
    pub recall_dollars: f64,
    /// Those that missed the cache.
    pub misses: u32,
    /// A request of the conversation that it names is recorded.
    pub is_recorded: bool,
}

impl Row {
    /// Adds an exchange, as the ledger would.
    pub(crate) fn add(&mut self, outcome: &Outcome) {
        self.requests += 1;
        self.failed += u32::from(!outcome.complete);
        self.estimated += u32::from(outcome.billed.estimated);
        self.dollars += outcome.billed.dollars;
        match outcome.mode {
            Mode::Shadow => self.would_save_dollars += outcome.saved_dollars,
            _ => self.saved_dollars += outcome.saved_dollars,
        }
        self.recalls += outcome.recalls;
        self.recall_dollars += outcome.recall_dollars;
        self.misses += u32::from(outcome.miss.is_some());
    }
}

impl Ledger {
    pub fn summary(&self, days: u32) -> Result<Summary> {
        let rows = |name: &str, order: &str| {
            let mut select = self.0.prepare(&format!(
                "SELECT {name} AS name, count(*), sum(NOT complete), sum(estimated), count(DISTINCT nullif(conversation, '')),
                    total(dollars), total(saved_dollars * (mode != 'shadow')), total(saved_dollars * (mode = 'shadow')),
                    sum(recalls), total(recall_dollars), count(miss), {name} IN (SELECT conversation FROM requests)
                FROM outcomes WHERE time > unixepoch() - ? * 86400 AND name != '' GROUP BY name ORDER BY {order}"
            ))?;
            let row = |row: &rusqlite::Row| {
                Ok(Row {
                    name: row.get(0)?,
                    requests: row.get(1)?,
                    failed: row.get(2)?,
                    estimated: row.get(3)?,
                    conversations: row.get(4)?,
                    dollars: row.get(5)?,
                    saved_dollars: row.get(6)?,
                    would_save_dollars: row.get(7)?,
                    recalls: row.get(8)?,
                    recall_dollars: row.get(9)?,
                    misses: row.get(10)?,
                    is_recorded: row.get(11)?,
                })
            };
            select.query_map([days], row)?.collect::<rusqlite::Result<Vec<_>>>()
        };
        Ok(Summary {
            days,
            total: rows("'total'", "name")?.pop().unwrap_or_default(),
            by_day: rows("date(time, 'unixepoch', 'localtime')", "name DESC")?,
            by_model: rows("model", "total(dollars) DESC")?,
            by_mode: rows("mode", "name")?,
            by_conversation: rows("conversation", &format!("max(rowid) DESC LIMIT {MOST_CONVERSATIONS}"))?,
            by_miss: rows("miss", "count(*) DESC")?,
            by_notice: rows("notice", "count(*) DESC")?,
        })
    }
}
