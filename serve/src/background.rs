//! The work that no request waits for: writing the ledger, erasing what has expired, and watching the store.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, SyncSender, channel, sync_channel};
use std::time::{Duration, Instant};

use anyhow::anyhow;
use bytes::Bytes;
use tersec::Exchanger;
use tersec::exchange::Outcome;
use tersec::store::SqliteStore;

use crate::ledger::Ledger;

const EXPIRE_EVERY: Duration = Duration::from_secs(600);
const TRY_STORE_EVERY: Duration = Duration::from_secs(1);
const FLUSH_WITHIN: Duration = Duration::from_secs(5);
/// The outcomes that may wait for a slow disk. More are dropped, so that no stream waits.
const BACKLOG: usize = 4096;

/// Writes the ledger on a thread of its own, which also erases what has expired.
pub(crate) struct LedgerWriter(SyncSender<Job>);

enum Job {
    Write(Box<Outcome>, Option<Bytes>),
    /// The sender is dropped once all earlier jobs are done.
    Flush(Sender<()>),
}

impl LedgerWriter {
    pub fn start(ledger: Ledger, state: Arc<SqliteStore>, lifetime: Duration) -> Self {
        let (sender, jobs) = sync_channel(BACKLOG);
        std::thread::spawn(move || write_ledger(&ledger, &state, lifetime, &jobs));
        Self(sender)
    }

    pub fn write(&self, outcome: Outcome, request: Option<Bytes>) {
        if self.0.try_send(Job::Write(Box::new(outcome), request)).is_err() {
            tracing::warn!("the ledger cannot keep up, so an outcome is left out of it");
        }
    }

    /// Waits for a while until every outcome so far is written.
    pub fn flush(&self) {
        let (done, flushed) = channel();
        if self.0.try_send(Job::Flush(done)).is_ok() {
            let _ = flushed.recv_timeout(FLUSH_WITHIN);
        }
    }
}

/// Keeps trying the store, so that an outage shows and ends even while no request comes. It tells of both.
pub(crate) fn watch_store(exchanger: Exchanger, tell: impl Fn(Option<&str>) + Send + 'static) {
    std::thread::spawn(move || {
        let mut was_failing = false;
        loop {
            exchanger.recover_store();
            let failure = exchanger.store_health().failure;
            if failure.is_some() != was_failing {
                tell(failure.as_deref());
            }
            was_failing = failure.is_some();
            std::thread::sleep(TRY_STORE_EVERY);
        }
    });
}

fn write_ledger(ledger: &Ledger, state: &SqliteStore, lifetime: Duration, jobs: &Receiver<Job>) {
    let mut next_expiry = Instant::now();
    loop {
        let until_expiry = next_expiry.checked_duration_since(Instant::now());
        let done = match until_expiry.map(|wait| jobs.recv_timeout(wait)) {
            Some(Ok(Job::Write(outcome, request))) => ledger.add(&outcome, request.as_deref()),
            Some(Ok(Job::Flush(_done))) => Ok(()),
            Some(Err(RecvTimeoutError::Disconnected)) => return,
            None | Some(Err(RecvTimeoutError::Timeout)) => {
                next_expiry = Instant::now() + EXPIRE_EVERY;
                ledger.expire(lifetime).and(state.expire().map_err(|cause| anyhow!(cause)))
            }
        };
        if let Err(cause) = done {
            tracing::warn!("cannot write to the data folder: {cause}");
        }
    }
}
