//! The file of outcomes and recorded requests.

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, SyncSender, channel, sync_channel};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use bytes::Bytes;
use rusqlite::{Connection, OptionalExtension, params};
use tersec::exchange::Outcome;
use tersec::store::SqliteStore;

use crate::server::say;

const VERSION: u32 = 1;
const SCHEMA: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    PRAGMA secure_delete = ON;
    CREATE TABLE IF NOT EXISTS outcomes (
        time INTEGER, conversation TEXT, model TEXT, mode TEXT, notice TEXT, status INTEGER, complete INTEGER,
        recalls INTEGER, input INTEGER, read INTEGER, output INTEGER, estimated INTEGER,
        dollars REAL, recall_dollars REAL, saved_dollars REAL, miss TEXT
    );
    CREATE INDEX IF NOT EXISTS outcomes_by_time ON outcomes (time);
    CREATE TABLE IF NOT EXISTS requests (conversation TEXT PRIMARY KEY, time INTEGER, model TEXT, body BLOB);";
/// Outcomes hold no content, and outlast a year so that one can be set beside the last.
const OUTCOME_DAYS: u32 = 400;
const EXPIRE_EVERY: Duration = Duration::from_secs(600);
/// The outcomes that may wait for a slow disk. More are dropped, so that no stream waits.
const BACKLOG: usize = 4096;

pub(crate) struct Ledger(pub Connection);

impl Ledger {
    pub fn open(path: &Path) -> Result<Self> {
        SqliteStore::connect(path, VERSION, SCHEMA)
            .map(Self)
            .map_err(|cause| anyhow!("{}: {cause}", path.display()))
    }

    /// The model and the body of a conversation's latest recorded request.
    pub fn request(&self, conversation: &str) -> Result<Option<(String, Vec<u8>)>> {
        let select = "SELECT model, body FROM requests WHERE conversation = ?";
        Ok(self.0.query_row(select, [conversation], |row| row.try_into()).optional()?)
    }

    /// The id, the model and the body of every recorded request, oldest first.
    pub fn requests(&self) -> Result<Vec<(String, String, Vec<u8>)>> {
        let mut select = self.0.prepare("SELECT conversation, model, body FROM requests ORDER BY time")?;
        Ok(select.query_map([], |row| row.try_into())?.collect::<Result<_, _>>()?)
    }

    pub fn purge(&self) -> Result<()> {
        Ok(self.0.execute_batch(
            "DELETE FROM outcomes; DELETE FROM requests; VACUUM; PRAGMA wal_checkpoint(TRUNCATE)",
        )?)
    }

    fn add(&self, outcome: &Outcome, request: Option<&[u8]>) -> Result<()> {
        let Outcome { conversation, model, billed, .. } = outcome;
        let insert = "INSERT INTO outcomes VALUES (unixepoch(), ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        self.0.prepare_cached(insert)?.execute(params![
            conversation,
            model,
            outcome.mode.name(),
            outcome.notice.as_ref().map(|notice| notice.cause),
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
            outcome.miss,
        ])?;
        if let Some(body) = request.filter(|_| !conversation.is_empty()) {
            self.0.execute(
                "REPLACE INTO requests VALUES (?, unixepoch(), ?, ?)",
                (conversation, model, body),
            )?;
        }
        Ok(())
    }

    fn expire(&self, lifetime: Duration) -> Result<()> {
        self.0.execute("DELETE FROM requests WHERE time <= unixepoch() - ?", [lifetime.as_secs_f64()])?;
        self.0.execute("DELETE FROM outcomes WHERE time <= unixepoch() - ? * 86400", [OUTCOME_DAYS])?;
        Ok(self.0.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)")?)
    }
}

/// Writes the ledger, and erases what has expired, on a thread of its own.
pub(crate) struct Scribe(SyncSender<Job>);

enum Job {
    Write(Box<Outcome>, Option<Bytes>),
    Flush(Sender<()>),
}

impl Scribe {
    pub fn start(ledger: Ledger, state: Arc<SqliteStore>, lifetime: Duration) -> Self {
        let (sender, jobs) = sync_channel(BACKLOG);
        std::thread::spawn(move || work(&ledger, &state, lifetime, &jobs));
        Self(sender)
    }

    pub fn write(&self, outcome: Outcome, request: Option<Bytes>) {
        if self.0.try_send(Job::Write(Box::new(outcome), request)).is_err() {
            say("warning: the ledger cannot keep up, so an outcome is left out of it");
        }
    }

    pub fn flush(&self) {
        let (done, wait) = channel();
        let _ = self.0.send(Job::Flush(done)).map(|()| wait.recv());
    }
}

fn work(ledger: &Ledger, state: &SqliteStore, lifetime: Duration, jobs: &Receiver<Job>) {
    let mut next_expiry = Instant::now();
    loop {
        let done =
            match next_expiry.checked_duration_since(Instant::now()).map(|wait| jobs.recv_timeout(wait)) {
                Some(Ok(Job::Write(outcome, request))) => ledger.add(&outcome, request.as_deref()),
                Some(Ok(Job::Flush(_done))) => Ok(()),
                Some(Err(RecvTimeoutError::Disconnected)) => return,
                None | Some(Err(RecvTimeoutError::Timeout)) => {
                    next_expiry = Instant::now() + EXPIRE_EVERY;
                    ledger.expire(lifetime).and(state.expire().map_err(|cause| anyhow!(cause)))
                }
            };
        if let Err(cause) = done {
            say(format_args!("warning: cannot write to the data folder: {cause}"));
        }
    }
}
