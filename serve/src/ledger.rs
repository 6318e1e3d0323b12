//! The file of outcomes and recorded requests.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, anyhow};
use rusqlite::{Connection, OptionalExtension, params};
use serde::de::DeserializeOwned;
use tersec::exchange::Outcome;
use tersec::store::Database;

const VERSION: u32 = 1;
const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS outcomes (
        time INTEGER, conversation TEXT, model TEXT, mode TEXT, notice TEXT, status INTEGER, complete INTEGER,
        recalls INTEGER, input INTEGER, read INTEGER, output INTEGER, estimated INTEGER,
        dollars REAL, recall_dollars REAL, saved_dollars REAL, miss TEXT
    );
    CREATE INDEX IF NOT EXISTS outcomes_by_time ON outcomes (time);
    CREATE TABLE IF NOT EXISTS requests (conversation TEXT PRIMARY KEY, time INTEGER, model TEXT, body BLOB);";
/// Outcomes hold no content, and outlast a year so that one can be set beside the last.
const OUTCOME_DAYS: u32 = 400;

pub(crate) struct Ledger(Database);

/// An exchange as the ledger has it.
pub(crate) struct Line {
    /// The local date.
    pub day: String,
    /// With the figures that totals need.
    pub outcome: Outcome,
    /// The cause of its notice.
    pub notice: Option<String>,
    /// A request of its conversation is recorded.
    pub is_recorded: bool,
}

impl Ledger {
    pub fn open(path: &Path) -> Result<Self> {
        let database = Database::open(path, VERSION, SCHEMA).map_err(|cause| anyhow!(cause))?;
        if let Some(damage) = &database.damage {
            tracing::warn!("{damage}");
        }
        Ok(Self(database))
    }

    /// Folds the exchanges of the last `days` days, oldest first.
    pub fn fold<T: Default>(&self, days: u32, add: impl Fn(&mut T, Line)) -> Result<T> {
        let select = "SELECT *, date(time, 'unixepoch', 'localtime') AS day,
                conversation IN (SELECT conversation FROM requests) AS is_recorded
            FROM outcomes WHERE time > unixepoch() - ? * 86400 ORDER BY time, rowid";
        self.with(|connection| {
            let mut sums = T::default();
            for line in connection.prepare(select)?.query_map([days], read_line)? {
                add(&mut sums, line?);
            }
            Ok(sums)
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
        let erase = "DELETE FROM outcomes; DELETE FROM requests; VACUUM; PRAGMA wal_checkpoint(TRUNCATE)";
        self.with(|connection| connection.execute_batch(erase))?;
        self.0.erase_damaged(Duration::ZERO).map_err(|cause| anyhow!(cause))
    }

    fn with<T>(&self, work: impl Fn(&mut Connection) -> rusqlite::Result<T>) -> Result<T> {
        self.0.with(work).map_err(|cause| anyhow!(cause))
    }
}

fn read_line(row: &rusqlite::Row) -> rusqlite::Result<Line> {
    let mut outcome = Outcome::default();
    outcome.conversation = row.get::<_, String>("conversation")?.as_str().into();
    outcome.model = row.get("model")?;
    outcome.mode = named(row.get("mode")?).unwrap_or_default();
    outcome.complete = row.get("complete")?;
    outcome.recalls = row.get("recalls")?;
    outcome.billed.estimated = row.get("estimated")?;
    outcome.billed.dollars = row.get("dollars")?;
    outcome.recall_dollars = row.get("recall_dollars")?;
    outcome.saved_dollars = row.get("saved_dollars")?;
    outcome.miss = named(row.get("miss")?);
    Ok(Line {
        day: row.get("day")?,
        outcome,
        notice: row.get("notice")?,
        is_recorded: row.get("is_recorded")?,
    })
}

/// The variant of an enum that has this name in JSON.
fn named<T: DeserializeOwned>(name: Option<String>) -> Option<T> {
    serde_json::from_value(name?.into()).ok()
}
