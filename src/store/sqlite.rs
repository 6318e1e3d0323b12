//! The store in a file.

use std::fs::OpenOptions;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rusqlite::{Connection, OptionalExtension, TransactionBehavior};

use super::{LIFETIME, Result, Store};

const VERSION: u32 = 1;
const SCHEMA: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    PRAGMA secure_delete = ON;
    CREATE TABLE IF NOT EXISTS entries (key TEXT PRIMARY KEY, text TEXT NOT NULL, written INTEGER NOT NULL);
    CREATE INDEX IF NOT EXISTS entries_by_age ON entries (written);";
const EXPIRE: &str = "DELETE FROM entries WHERE written <= unixepoch() - ?";

/// A SQLite file, which outlasts the process and which the processes of one machine can share.
pub struct SqliteStore {
    connection: Mutex<Connection>,
    lifetime: Duration,
}

impl SqliteStore {
    /// Opens the file at `path`, or creates it so that only this user can read it.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let connection =
            Self::connect(path, VERSION, SCHEMA).map_err(|cause| format!("{}: {cause}", path.display()))?;
        Ok(Self { connection: Mutex::new(connection), lifetime: LIFETIME })
    }

    /// Keeps entries for `lifetime` instead of a week.
    #[must_use]
    pub fn expiring_after(self, lifetime: Duration) -> Self {
        Self { lifetime, ..self }
    }

    /// Erases what has expired. Every write does so too.
    pub fn expire(&self) -> Result<()> {
        self.lock().execute(EXPIRE, [self.seconds()])?;
        Ok(self.lock().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?)
    }

    /// Erases every entry.
    pub fn purge(&self) -> Result<()> {
        Ok(self.lock().execute_batch("DELETE FROM entries; VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")?)
    }

    /// Opens a private database whose tables have `version`.
    #[doc(hidden)]
    pub fn connect(path: &Path, version: u32, schema: &str) -> Result<Connection> {
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        // Closing a file that SQLite has open would drop its locks, so one that exists is left alone.
        match options.write(true).create_new(true).open(path) {
            Err(cause) if cause.kind() != std::io::ErrorKind::AlreadyExists => return Err(cause.into()),
            created => drop(created),
        }
        let connection = Connection::open(path)?;
        let found: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
        if found > version {
            return Err(format!(
                "it has version {found}, and this release reads {version}; use a newer tersec"
            )
            .into());
        }
        connection.execute_batch(schema)?;
        connection.pragma_update(None, "user_version", version)?;
        Ok(connection)
    }

    fn lock(&self) -> MutexGuard<'_, Connection> {
        self.connection.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn seconds(&self) -> i64 {
        self.lifetime.as_secs().try_into().unwrap_or(i64::MAX)
    }
}

impl Store for SqliteStore {
    fn get(&self, keys: &[String]) -> Result<Vec<Option<String>>> {
        let connection = self.lock();
        let mut select = connection
            .prepare_cached("SELECT text FROM entries WHERE key = ? AND written > unixepoch() - ?")?;
        keys.iter()
            .map(|key| Ok(select.query_row((key, self.seconds()), |row| row.get(0)).optional()?))
            .collect()
    }

    fn put(&self, entries: &[(String, String)]) -> Result<()> {
        let mut connection = self.lock();
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        transaction.prepare_cached(EXPIRE)?.execute([self.seconds()])?;
        for (key, text) in entries {
            transaction
                .prepare_cached("REPLACE INTO entries VALUES (?, ?, unixepoch())")?
                .execute([key, text])?;
        }
        Ok(transaction.commit()?)
    }

    fn lifetime(&self) -> Duration {
        self.lifetime
    }
}
