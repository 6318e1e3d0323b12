//! The file of outcomes and recorded requests.

mod lines;
mod pauses;
mod recorded_bills;
mod recordings;
mod records;

use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::{Result, anyhow};
use rusqlite::{Connection, OptionalExtension, named_params};
use tersec::exchange::Outcome;
use tersec::store::Database;

pub(crate) use self::lines::{Entry, Line};
pub use self::recorded_bills::RecordedBill;
pub(crate) use self::recordings::{Recorded, Recording};

/// Version 1, which each of [`UPGRADES`] takes to the next.
const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS outcomes (
        time INTEGER, conversation TEXT, model TEXT, mode TEXT, notice TEXT, status INTEGER, complete INTEGER,
        recalls INTEGER, input INTEGER, read INTEGER, output INTEGER, estimated INTEGER,
        dollars REAL, recall_dollars REAL, saved_dollars REAL, miss TEXT
    );
    CREATE INDEX IF NOT EXISTS outcomes_by_time ON outcomes (time);
    CREATE TABLE IF NOT EXISTS requests (conversation TEXT PRIMARY KEY, time INTEGER, model TEXT, body BLOB);
    CREATE TABLE IF NOT EXISTS identity (id TEXT);";
const UPGRADES: [&str; 1] = ["
    ALTER TABLE outcomes ADD session TEXT;
    ALTER TABLE outcomes ADD arm TEXT;
    ALTER TABLE outcomes ADD agent TEXT NOT NULL DEFAULT '';
    ALTER TABLE outcomes ADD project TEXT NOT NULL DEFAULT '';
    ALTER TABLE outcomes ADD person TEXT NOT NULL DEFAULT '';
    ALTER TABLE outcomes ADD subscription INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE outcomes ADD side_call INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE outcomes ADD guessed INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE outcomes ADD dropped_reasoning INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE outcomes ADD awaits TEXT;
    ALTER TABLE outcomes ADD sidecar_dollars REAL NOT NULL DEFAULT 0;
    ALTER TABLE outcomes ADD gate_fresh INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE outcomes ADD gate_reused INTEGER NOT NULL DEFAULT 0;
    CREATE TABLE records (time INTEGER, record TEXT);
    ALTER TABLE requests ADD sent BLOB;
    ALTER TABLE requests ADD pieces TEXT;"];
/// Outcomes hold no content, and outlast a year so that one can be set beside the last.
pub(crate) const OUTCOME_DAYS: u32 = 400;
/// Nor do records, but rules should follow how the tools are used now.
const RECORD_DAYS: u32 = 90;
pub(crate) const HOUR: i64 = 3600;
pub(crate) const DAY: i64 = 24 * HOUR;

pub(crate) struct Ledger(Database);

impl Ledger {
    pub fn open(path: &Path) -> Result<Self> {
        let database = Database::open(path, SCHEMA, &UPGRADES).map_err(|cause| anyhow!(cause))?;
        if let Some(damage) = &database.damage {
            tracing::warn!("{damage}");
        }
        Ok(Self(database))
    }

    pub fn add(&self, outcome: &Outcome) -> Result<()> {
        let Outcome { caller, billed, .. } = outcome;
        let values = named_params! {
            "conversation": &*outcome.conversation,
            "session": &*outcome.session,
            "arm": outcome.arm.map(|arm| arm.to_string()),
            "agent": caller.agent,
            "project": caller.project,
            "person": caller.person,
            "subscription": caller.is_subscription,
            "side_call": outcome.is_side_call,
            "model": outcome.model,
            "mode": outcome.mode.to_string(),
            "notice": outcome.notice.as_ref().map(|notice| notice.cause.to_string()),
            "status": outcome.status,
            "complete": outcome.complete,
            "recalls": outcome.recalls,
            "input": billed.input,
            "read": billed.read,
            "output": billed.output,
            "estimated": billed.estimated,
            "guessed": billed.guessed,
            "dollars": billed.dollars,
            "recall_dollars": outcome.recall_dollars,
            "sidecar_dollars": outcome.sidecar_dollars,
            "gate_fresh": outcome.gate.fresh,
            "gate_reused": outcome.gate.reused,
            "saved_dollars": outcome.saved_dollars,
            "dropped_reasoning": outcome.dropped_reasoning,
            "awaits": outcome.awaits.map(|wait| wait.to_string()),
            "miss": outcome.miss.map(|cause| cause.to_string()),
        };
        let (columns, values): (Vec<_>, Vec<_>) = values.iter().copied().unzip();
        let places = ", ?".repeat(values.len());
        let insert =
            format!("INSERT INTO outcomes (time, {}) VALUES (unixepoch(){places})", columns.join(", "));
        self.with(|connection| connection.prepare_cached(&insert)?.execute(&*values).map(drop))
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

    /// The local date and time, as `2026-03-01 14:05`. SQLite knows this machine's time zone.
    pub fn local_time(&self, time: i64) -> Result<String> {
        self.with(|connection| local(connection, "%Y-%m-%d %H:%M", time))
    }

    pub fn today(&self) -> Result<String> {
        self.with(|connection| local_day(connection, now()))
    }

    /// Erases the recordings that are older than `lifetime`, and very old outcomes and records.
    pub fn expire(&self, lifetime: Duration) -> Result<()> {
        self.with(|connection| {
            connection
                .execute("DELETE FROM requests WHERE time <= unixepoch() - ?", [lifetime.as_secs_f64()])?;
            connection
                .execute("DELETE FROM outcomes WHERE time <= unixepoch() - ? * 86400", [OUTCOME_DAYS])?;
            connection.execute("DELETE FROM records WHERE time <= unixepoch() - ? * 86400", [RECORD_DAYS])?;
            connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")
        })?;
        self.0.erase_damaged(lifetime).map_err(|cause| anyhow!(cause))
    }

    pub fn purge(&self) -> Result<()> {
        let erase = "DELETE FROM outcomes; DELETE FROM requests; DELETE FROM records; DELETE FROM identity; VACUUM; PRAGMA wal_checkpoint(TRUNCATE)";
        self.with(|connection| connection.execute_batch(erase))?;
        self.0.erase_damaged(Duration::ZERO).map_err(|cause| anyhow!(cause))
    }

    fn with<T>(&self, work: impl Fn(&mut Connection) -> rusqlite::Result<T>) -> Result<T> {
        self.0.with(work).map_err(|cause| anyhow!(cause))
    }
}

/// The time as the ledger has it.
pub(crate) fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() as i64
}

fn local_day(connection: &Connection, time: i64) -> rusqlite::Result<String> {
    local(connection, "%Y-%m-%d", time)
}

fn local(connection: &Connection, format: &str, time: i64) -> rusqlite::Result<String> {
    let mut select = connection.prepare_cached("SELECT strftime(?, ?, 'unixepoch', 'localtime')")?;
    select.query_row((format, time), |row| row.get(0))
}
