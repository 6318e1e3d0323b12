//! The store in a file.

use std::path::Path;
use std::time::Duration;

use rusqlite::{OptionalExtension, TransactionBehavior};

use super::{Database, LIFETIME, Result, Store, entry_lifetime};

const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, text TEXT NOT NULL, written INTEGER NOT NULL);
    CREATE INDEX IF NOT EXISTS entries_by_age ON entries (written);";
const SELECT: &str = "SELECT text FROM entries WHERE key = ? AND written > unixepoch() - ?";
const REPLACE: &str = "REPLACE INTO entries VALUES (?, ?, unixepoch())";
const EXPIRE: &str = "DELETE FROM entries WHERE written <= unixepoch() - ?";

/// A SQLite file, which outlasts the process and which the processes of one machine can share.
pub struct SqliteStore {
    database: Database,
    lifetime: Duration,
}

impl SqliteStore {
    /// Opens the file at `path`, or creates it so that only this user can read it. A damaged one is set aside.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let database = Database::open(path.as_ref(), SCHEMA, &[])?;
        Ok(Self { database, lifetime: entry_lifetime(LIFETIME) })
    }

    /// Keeps a conversation for `lifetime` after its last reply, instead of a week.
    #[must_use]
    pub fn expiring_after(self, lifetime: Duration) -> Self {
        Self { lifetime: entry_lifetime(lifetime), ..self }
    }

    /// What to tell the user, if the file was damaged when it was opened.
    pub fn damage(&self) -> Option<&str> {
        self.database.damage.as_deref()
    }

    /// Erases what has expired, in files that were set aside too. Every write does so for this file.
    pub fn expire(&self) -> Result<()> {
        self.database.with(|connection| {
            connection.execute(EXPIRE, [self.seconds()])?;
            connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")
        })?;
        self.database.erase_damaged(self.lifetime)
    }

    /// Erases every entry.
    pub fn purge(&self) -> Result<()> {
        let erase = "DELETE FROM entries; VACUUM; PRAGMA wal_checkpoint(TRUNCATE)";
        self.database.with(|connection| connection.execute_batch(erase))?;
        self.database.erase_damaged(Duration::ZERO)
    }

    fn seconds(&self) -> i64 {
        self.lifetime.as_secs().try_into().unwrap_or(i64::MAX)
    }
}

impl Store for SqliteStore {
    fn get(&self, keys: &[String]) -> Result<Vec<Option<String>>> {
        self.database.with(|connection| {
            let mut select = connection.prepare_cached(SELECT)?;
            keys.iter()
                .map(|key| select.query_row((key, self.seconds()), |row| row.get(0)).optional())
                .collect()
        })
    }

    fn put(&self, entries: &[(String, String)]) -> Result<()> {
        self.database.with(|connection| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            transaction.prepare_cached(EXPIRE)?.execute([self.seconds()])?;
            for (key, text) in entries {
                transaction.prepare_cached(REPLACE)?.execute([key, text])?;
            }
            transaction.commit()
        })
    }

    fn lifetime(&self) -> Duration {
        self.lifetime
    }
}
