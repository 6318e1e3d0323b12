//! A private SQLite file that is set aside if it is damaged, and waited for only briefly if it is locked.

use std::fs::{self, OpenOptions};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use rusqlite::{Connection, ErrorCode, TransactionBehavior};

use super::{PATIENCE, Result};

const SETTINGS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;";
const PAUSE_WHILE_LOCKED: Duration = Duration::from_millis(5);
const SET_ASIDE: &str = ".damaged-";

/// The proxy's ledger is one too.
#[doc(hidden)]
pub struct Database {
    path: PathBuf,
    /// The tables of version 1, and what takes each version to the next.
    schema: &'static str,
    upgrades: &'static [&'static str],
    /// `None` until the file could be opened, and after it was found damaged.
    connection: Mutex<Option<Connection>>,
    /// What was done about a file that was damaged when it was opened.
    pub damage: Option<String>,
}

impl Database {
    /// Opens the file at `path` and brings it up to date, or creates it so that only this user can read it.
    pub fn open(path: &Path, schema: &'static str, upgrades: &'static [&'static str]) -> Result<Self> {
        let mut database =
            Self { path: path.into(), schema, upgrades, connection: Mutex::new(None), damage: None };
        match database.connect() {
            Ok(connection) => database.connection = Mutex::new(Some(connection)),
            Err(cause) if is_damage(&*cause) => database.damage = Some(database.set_aside()?),
            // Another process has it for now, so the first use opens it.
            Err(cause) if is_lock(&*cause) => {}
            Err(cause) => return Err(format!("{}: {cause}", path.display()).into()),
        }
        Ok(database)
    }

    /// Runs `work`, again and again for a while if another process has locked the file.
    pub fn with<T>(&self, work: impl Fn(&mut Connection) -> rusqlite::Result<T>) -> Result<T> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            match self.try_with(&work) {
                // The wait is outside the mutex, so that a write which is locked out holds up no read.
                Err(cause) if is_lock(&*cause) && Instant::now() < deadline => {
                    std::thread::sleep(PAUSE_WHILE_LOCKED)
                }
                outcome => return outcome,
            }
        }
    }

    /// Erases the files that were set aside more than `age` ago, since they hold content too.
    pub fn erase_damaged(&self, age: Duration) -> Result<()> {
        let prefix = format!("{}{SET_ASIDE}", self.path.file_name().unwrap_or_default().display());
        let folder = std::path::absolute(&self.path)?.with_file_name("");
        for file in fs::read_dir(folder)? {
            let file = file?;
            let name = file.file_name();
            let Some(rest) = name.to_str().and_then(|name| name.strip_prefix(&prefix)) else { continue };
            let millis = rest.trim_end_matches("-wal").parse();
            if millis.is_ok_and(|then: u128| then + age.as_millis() <= now_in_millis()) {
                fs::remove_file(file.path())?;
            }
        }
        Ok(())
    }

    fn try_with<T>(&self, work: impl Fn(&mut Connection) -> rusqlite::Result<T>) -> Result<T> {
        let mut slot = self.connection.lock().unwrap_or_else(PoisonError::into_inner);
        let outcome = slot.take().map_or_else(|| self.connect(), Ok).and_then(|connection| {
            let connection = slot.insert(connection);
            Ok(work(connection)?)
        });
        if !outcome.as_ref().is_err_and(|cause| is_damage(&**cause)) {
            return outcome;
        }
        *slot = None;
        // Another process may have put a sound file in its place already.
        if self.is_sound() { outcome } else { Err(self.set_aside()?.into()) }
    }

    fn connect(&self) -> Result<Connection> {
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        // Closing a file that SQLite has open would drop its locks, so one that exists is left alone.
        match options.write(true).create_new(true).open(&self.path) {
            Err(cause) if cause.kind() != std::io::ErrorKind::AlreadyExists => return Err(cause.into()),
            created => drop(created),
        }
        let mut connection = Connection::open(&self.path)?;
        connection.busy_timeout(PAUSE_WHILE_LOCKED)?;
        let found = version(&connection)?;
        let newest = 1 + self.upgrades.len() as u32;
        if found > newest {
            return Err(format!(
                "it has version {found}, and this release reads {newest}; use a newer tersec"
            )
            .into());
        }
        connection.execute_batch(SETTINGS)?;
        connection.execute_batch(self.schema)?;
        if found < newest {
            let upgrade = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            // Another process may have got there first.
            let done = version(&upgrade)?.saturating_sub(1);
            for statements in self.upgrades.iter().skip(done as usize) {
                upgrade.execute_batch(statements)?;
            }
            upgrade.pragma_update(None, "user_version", newest)?;
            upgrade.commit()?;
        }
        Ok(connection)
    }

    fn is_sound(&self) -> bool {
        let check = |connection: Connection| -> Result<String> {
            Ok(connection.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0))?)
        };
        self.connect().and_then(check).map_or_else(|cause| !is_damage(&*cause), |verdict| verdict == "ok")
    }

    /// Returns what to tell the user.
    fn set_aside(&self) -> Result<String> {
        let path = self.path.display();
        let aside = format!("{path}{SET_ASIDE}{}", now_in_millis());
        fs::rename(&self.path, &aside)
            .map_err(|cause| format!("{path} is damaged, and cannot be moved: {cause}"))?;
        // SQLite may have removed these two by itself.
        let _ = fs::rename(format!("{path}-wal"), format!("{aside}-wal"));
        let _ = fs::remove_file(format!("{path}-shm"));
        Ok(format!("{path} was damaged, so it is set aside as {aside}, and a new one is begun"))
    }
}

fn version(connection: &Connection) -> rusqlite::Result<u32> {
    connection.pragma_query_value(None, "user_version", |row| row.get(0))
}

fn now_in_millis() -> u128 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis()
}

fn code(cause: &(dyn std::error::Error + Send + Sync + 'static)) -> Option<ErrorCode> {
    cause.downcast_ref::<rusqlite::Error>()?.sqlite_error_code()
}

fn is_damage(cause: &(dyn std::error::Error + Send + Sync + 'static)) -> bool {
    matches!(code(cause), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase))
}

fn is_lock(cause: &(dyn std::error::Error + Send + Sync + 'static)) -> bool {
    code(cause) == Some(ErrorCode::DatabaseBusy)
}
