//! The file of outcomes and recorded requests.

use std::collections::HashMap;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Result, anyhow};
use rusqlite::{Connection, OptionalExtension, params};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tersec::exchange::{Outcome, Totals};
use tersec::store::Database;

const VERSION: u32 = 1;
const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS outcomes (
        time INTEGER, conversation TEXT, model TEXT, mode TEXT, notice TEXT, status INTEGER, complete INTEGER,
        recalls INTEGER, input INTEGER, read INTEGER, output INTEGER, estimated INTEGER,
        dollars REAL, recall_dollars REAL, saved_dollars REAL, miss TEXT
    );
    CREATE INDEX IF NOT EXISTS outcomes_by_time ON outcomes (time);
    CREATE TABLE IF NOT EXISTS requests (conversation TEXT PRIMARY KEY, time INTEGER, model TEXT, body BLOB);
    CREATE TABLE IF NOT EXISTS identity (id TEXT);";
/// Outcomes hold no content, and outlast a year so that one can be set beside the last.
pub(crate) const OUTCOME_DAYS: u32 = 400;
pub(crate) const HOUR: i64 = 3600;
pub(crate) const DAY: i64 = 24 * HOUR;

pub(crate) struct Ledger(Database);

/// An exchange as the ledger has it, or the sum of several of one [`Line::kind`]. What it lacks is empty.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Line {
    /// That of the latest, in seconds.
    pub time: i64,
    /// The local date.
    pub day: String,
    pub conversation: String,
    pub model: String,
    pub mode: String,
    /// The causes of its cache miss and of its notice.
    pub miss: String,
    pub notice: String,
    pub totals: Totals,
    /// A request of its conversation is recorded in this ledger.
    #[serde(skip)]
    pub is_recorded: bool,
}

impl Line {
    /// All that a summary groups by.
    fn kind(&self) -> [String; 6] {
        [&self.day, &self.conversation, &self.model, &self.mode, &self.miss, &self.notice].map(String::clone)
    }

    fn after(mut self, earlier: Option<Self>) -> Self {
        if let Some(earlier) = earlier {
            self.totals.merge(&earlier.totals);
        }
        self
    }
}

impl Ledger {
    pub fn open(path: &Path) -> Result<Self> {
        let database = Database::open(path, VERSION, SCHEMA).map_err(|cause| anyhow!(cause))?;
        if let Some(damage) = &database.damage {
            tracing::warn!("{damage}");
        }
        Ok(Self(database))
    }

    /// The exchanges from the time `since` on, oldest first. Those of one kind in one hour are summed.
    pub fn lines(&self, since: i64) -> Result<Vec<Line>> {
        let select = "SELECT *, date(time, 'unixepoch', 'localtime') AS day,
                conversation IN (SELECT conversation FROM requests) AS is_recorded
            FROM outcomes WHERE time >= ? ORDER BY time, rowid";
        self.with(|connection| {
            // Each sum with the rank of its latest exchange.
            let mut sums = HashMap::<_, (usize, Line)>::new();
            for (rank, line) in connection.prepare(select)?.query_map([since], read_line)?.enumerate() {
                let line = line?;
                let key = (line.time / HOUR, line.kind());
                let earlier = sums.remove(&key).map(|(_, sum)| sum);
                sums.insert(key, (rank, line.after(earlier)));
            }
            let mut sums: Vec<_> = sums.into_values().collect();
            sums.sort_by_key(|(rank, _)| *rank);
            Ok(sums.into_iter().map(|(_, line)| line).collect())
        })
    }

    /// The time of the oldest outcome after a row, and the latest row, if there are any.
    pub fn after_row(&self, row: i64) -> Result<Option<(i64, i64)>> {
        let select = "SELECT min(time), max(rowid) FROM outcomes WHERE rowid > ?";
        let (time, row): (Option<i64>, Option<i64>) =
            self.with(|connection| connection.query_row(select, [row], |row| row.try_into()))?;
        Ok(time.zip(row))
    }

    /// What tells this ledger from those of other replicas. It is drawn when it is first asked for.
    pub fn identity(&self) -> Result<String> {
        let draw = "INSERT INTO identity SELECT hex(randomblob(8)) WHERE NOT EXISTS (SELECT * FROM identity)";
        self.with(|connection| {
            let read = || connection.query_row("SELECT id FROM identity", [], |row| row.get(0));
            match read().optional()? {
                Some(id) => Ok(id),
                None => connection.execute(draw, []).and_then(|_| read()),
            }
        })
    }

    /// The model and the body of a conversation's latest recorded request.
    pub fn request(&self, conversation: &str) -> Result<Option<(String, Vec<u8>)>> {
        let select = "SELECT model, body FROM requests WHERE conversation = ?";
        self.with(|connection| connection.query_row(select, [conversation], |row| row.try_into()).optional())
    }

    /// The id, the model and the body of every recorded request, oldest first.
    pub fn requests(&self) -> Result<Vec<(String, String, Vec<u8>)>> {
        let select = "SELECT conversation, model, body FROM requests ORDER BY time";
        self.with(|connection| connection.prepare(select)?.query_map([], |row| row.try_into())?.collect())
    }

    /// Adds an outcome, and makes `request` the recording of its conversation.
    pub fn add(&self, outcome: &Outcome, request: Option<&[u8]>) -> Result<()> {
        let Outcome { conversation, model, billed, .. } = outcome;
        let insert = "INSERT INTO outcomes VALUES (unixepoch(), ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        self.with(|connection| {
            connection.prepare_cached(insert)?.execute(params![
                &**conversation,
                model,
                outcome.mode.to_string(),
                outcome.notice.as_ref().map(|notice| notice.cause.to_string()),
                outcome.status,
                outcome.complete,
                outcome.recalls,
                billed.input,
                billed.read,
                billed.output,
                billed.estimated,
                billed.dollars,
                outcome.recall_dollars,
                outcome.saved_dollars,
                outcome.miss.map(|cause| cause.to_string()),
            ])
        })?;
        if !conversation.is_empty()
            && let Some(body) = request
        {
            let replace = "REPLACE INTO requests VALUES (?, unixepoch(), ?, ?)";
            self.with(|connection| connection.execute(replace, (&**conversation, model, body)))?;
        }
        Ok(())
    }

    /// Erases the recordings that are older than `lifetime`, and very old outcomes.
    pub fn expire(&self, lifetime: Duration) -> Result<()> {
        self.with(|connection| {
            connection
                .execute("DELETE FROM requests WHERE time <= unixepoch() - ?", [lifetime.as_secs_f64()])?;
            connection
                .execute("DELETE FROM outcomes WHERE time <= unixepoch() - ? * 86400", [OUTCOME_DAYS])?;
            connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")
        })?;
        self.0.erase_damaged(lifetime).map_err(|cause| anyhow!(cause))
    }

    pub fn purge(&self) -> Result<()> {
        let erase = "DELETE FROM outcomes; DELETE FROM requests; DELETE FROM identity; VACUUM; PRAGMA wal_checkpoint(TRUNCATE)";
        self.with(|connection| connection.execute_batch(erase))?;
        self.0.erase_damaged(Duration::ZERO).map_err(|cause| anyhow!(cause))
    }

    fn with<T>(&self, work: impl Fn(&mut Connection) -> rusqlite::Result<T>) -> Result<T> {
        self.0.with(work).map_err(|cause| anyhow!(cause))
    }
}

fn read_line(row: &rusqlite::Row) -> rusqlite::Result<Line> {
    let mut outcome = Outcome::default();
    outcome.mode = named(row.get("mode")?).unwrap_or_default();
    outcome.complete = row.get("complete")?;
    outcome.recalls = row.get("recalls")?;
    outcome.billed.estimated = row.get("estimated")?;
    outcome.billed.dollars = row.get("dollars")?;
    outcome.recall_dollars = row.get("recall_dollars")?;
    outcome.saved_dollars = row.get("saved_dollars")?;
    outcome.miss = named(row.get("miss")?);
    let mut totals = Totals::default();
    totals.add(&outcome);
    Ok(Line {
        time: row.get("time")?,
        day: row.get("day")?,
        conversation: row.get("conversation")?,
        model: row.get("model")?,
        mode: outcome.mode.to_string(),
        miss: outcome.miss.map(|cause| cause.to_string()).unwrap_or_default(),
        notice: row.get::<_, Option<String>>("notice")?.unwrap_or_default(),
        totals,
        is_recorded: row.get("is_recorded")?,
    })
}

/// The time as the ledger has it.
pub(crate) fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as i64
}

/// The variant of an enum that has this name in JSON.
fn named<T: DeserializeOwned>(name: Option<String>) -> Option<T> {
    serde_json::from_value(name?.into()).ok()
}
