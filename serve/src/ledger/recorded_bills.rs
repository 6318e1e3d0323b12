//! What the conversations that were recorded were billed, so that a replay of them can be held against it.

use anyhow::Result;
use rusqlite::Row;

use super::Ledger;

/// In shadow, what is saved is only what compiling would have saved.
const SELECT: &str = "
    SELECT conversation, time, model, mode, subscription, complete AND NOT side_call, input, read, output, dollars,
        dollars + iif(mode = 'shadow', 0, saved_dollars + sidecar_dollars)
    FROM outcomes WHERE conversation IN (SELECT conversation FROM requests) ORDER BY rowid";

/// One exchange or renewal of a conversation that was recorded.
#[derive(Clone, Debug)]
pub struct RecordedBill {
    /// The conversation's id.
    pub conversation: String,
    /// When it ended, in seconds.
    pub time: i64,
    /// The model that answered it.
    pub model: String,
    /// The outcome's mode, by its name.
    pub mode: String,
    /// It was sent under a subscription's login.
    pub is_subscription: bool,
    /// It was answered in full, and was no side call.
    pub is_turn: bool,
    /// The input tokens that were billed.
    pub input: u32,
    /// Those that were read from the cache.
    pub read: u32,
    /// The output tokens that were billed.
    pub output: u32,
    /// What was billed.
    pub dollars: f64,
    /// What it would have cost without tersec.
    pub plain_dollars: f64,
}

impl Ledger {
    /// Oldest first.
    pub fn recorded_bills(&self) -> Result<Vec<RecordedBill>> {
        self.with(|connection| connection.prepare(SELECT)?.query_map([], bill)?.collect())
    }
}

fn bill(row: &Row) -> rusqlite::Result<RecordedBill> {
    let (
        conversation,
        time,
        model,
        mode,
        is_subscription,
        is_turn,
        input,
        read,
        output,
        dollars,
        plain_dollars,
    ) = row.try_into()?;
    Ok(RecordedBill {
        conversation,
        time,
        model,
        mode,
        is_subscription,
        is_turn,
        input,
        read,
        output,
        dollars,
        plain_dollars,
    })
}
