//! The work that no request waits for: writing the ledger, erasing what has expired, watching the store, and
//! sharing totals.

use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, SyncSender, channel, sync_channel};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use anyhow::anyhow;
use tersec::exchange::Outcome;
use tersec::store::SqliteStore;
use tersec::{Exchanger, Record};

use crate::ledger::{Ledger, Recording};
use crate::server::Proxy;

const EXPIRE_EVERY: Duration = Duration::from_secs(600);
const TRY_STORE_EVERY: Duration = Duration::from_secs(1);
const SHARE_EVERY: Duration = Duration::from_secs(1);
const FLUSH_WITHIN: Duration = Duration::from_secs(5);
/// The outcomes that may wait for a slow disk. More are dropped, so that no stream waits.
const BACKLOG: usize = 4096;

/// Writes the ledger on a thread of its own, which also erases what has expired and learns from the rest.
pub(crate) struct LedgerWriter(SyncSender<Job>);

enum Job {
    Write(Box<Outcome>, Option<Recording>),
    AddRecords(Vec<Record>),
    /// The sender is dropped once all earlier jobs are done.
    Flush(Sender<()>),
}

impl LedgerWriter {
    pub fn start(ledger: Ledger, state: Arc<SqliteStore>, lifetime: Duration, exchanger: Exchanger) -> Self {
        let (sender, jobs) = sync_channel(BACKLOG);
        std::thread::spawn(move || write_ledger(&ledger, &state, lifetime, &exchanger, &jobs));
        Self(sender)
    }

    pub fn write(&self, outcome: Outcome, recording: Option<Recording>) {
        if self.0.try_send(Job::Write(Box::new(outcome), recording)).is_err() {
            tracing::warn!("the ledger cannot keep up, so an outcome is left out of it");
        }
    }

    pub fn add_records(&self, records: &[Record]) {
        if !records.is_empty() && self.0.try_send(Job::AddRecords(records.to_vec())).is_err() {
            tracing::warn!("the ledger cannot keep up, so some records are left out of it");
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

/// Keeps trying the store while the proxy lives, so that an outage shows and ends even if no request comes.
pub(crate) fn watch_store(proxy: Weak<Proxy>) {
    std::thread::spawn(move || {
        let mut was_failing = false;
        while let Some(proxy) = proxy.upgrade() {
            proxy.exchanger.recover_store();
            let failure = proxy.exchanger.store_health().failure;
            if failure.is_some() != was_failing {
                proxy.tell_of_store(failure.as_deref());
            }
            was_failing = failure.is_some();
            drop(proxy);
            std::thread::sleep(TRY_STORE_EVERY);
        }
    });
}

/// It has a thread of its own, so that a Redis that stalls holds up nothing else.
pub(crate) fn share_totals(proxy: Weak<Proxy>) {
    std::thread::spawn(move || {
        while let Some(proxy) = proxy.upgrade() {
            proxy.share_totals();
            drop(proxy);
            std::thread::sleep(SHARE_EVERY);
        }
    });
}

fn write_ledger(
    ledger: &Ledger,
    state: &SqliteStore,
    lifetime: Duration,
    exchanger: &Exchanger,
    jobs: &Receiver<Job>,
) {
    let mut next_expiry = Instant::now();
    loop {
        let until_expiry = next_expiry.checked_duration_since(Instant::now());
        let done = match until_expiry.map(|wait| jobs.recv_timeout(wait)) {
            Some(Ok(Job::Write(outcome, recording))) => ledger
                .add(&outcome)
                .and_then(|()| recording.map_or(Ok(()), |it| ledger.record(&outcome, &it))),
            Some(Ok(Job::AddRecords(records))) => ledger.add_records(&records),
            Some(Ok(Job::Flush(_done))) => Ok(()),
            Some(Err(RecvTimeoutError::Disconnected)) => return,
            None | Some(Err(RecvTimeoutError::Timeout)) => {
                next_expiry = Instant::now() + EXPIRE_EVERY;
                let learnt = ledger.pauses().map(|pauses| exchanger.expect(pauses));
                ledger.expire(lifetime).and(state.expire().map_err(|cause| anyhow!(cause))).and(learnt)
            }
        };
        if let Err(cause) = done {
            tracing::warn!("cannot write to the data folder: {cause}");
        }
    }
}
