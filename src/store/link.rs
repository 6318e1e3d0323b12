//! The way to a store: whether it is failing, how long it is worth waiting for, and what it has yet to take.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::{PATIENCE, Store};

/// The wait for a store that has already let an exchange wait in vain.
const LITTLE_PATIENCE: Duration = Duration::from_millis(100);
/// The calls that may hang in a stalled store, each on a thread. Further ones fail at once.
const MOST_HANGING: usize = 8;
const BACKLOG_BYTES: usize = 64 << 20;
/// Entries that a working store refuses so often are at fault themselves, perhaps by their size.
const MOST_REFUSALS: u8 = 3;
pub(crate) const NO_ANSWER: &str = "the store does not answer";

/// How a store is doing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Health {
    /// Why its last read or its last write failed, if one did.
    pub failure: Option<String>,
    /// The calls that have failed or stalled so far.
    pub failures: u64,
    /// The turns that wait in memory for it to take them.
    pub unsaved: usize,
}

/// A store may take one and not the other, as when it is full or locked.
#[derive(Clone, Copy)]
pub(crate) enum Access {
    Read,
    Write,
}

pub(crate) struct Link {
    store: Box<dyn Store>,
    status: Mutex<Status>,
}

#[derive(Default)]
struct Status {
    /// By [`Access`].
    lanes: [Lane; 2],
    failures: u64,
    /// The oldest first.
    backlog: VecDeque<Batch>,
    backlog_bytes: usize,
}

#[derive(Default)]
struct Lane {
    failure: Option<String>,
    /// A call has taken too long, and none has succeeded since.
    is_stalled: bool,
    open_calls: usize,
}

/// The entries of one turn.
struct Batch {
    entries: Vec<(String, String)>,
    refusals: u8,
}

impl Link {
    pub fn new(store: Box<dyn Store>) -> Self {
        Self { store, status: Mutex::default() }
    }

    pub fn lifetime(&self) -> Duration {
        self.store.lifetime()
    }

    pub fn health(&self) -> Health {
        let status = self.status();
        let failure = status.lanes.iter().find_map(|lane| lane.failure.clone());
        Health { failure, failures: status.failures, unsaved: status.backlog.len() }
    }

    /// How long an exchange should wait for a call.
    pub fn patience(&self, access: Access) -> Duration {
        if self.status().lanes[access as usize].is_stalled { LITTLE_PATIENCE } else { PATIENCE }
    }

    /// Notes that an exchange has stopped waiting for a call.
    pub fn note_stall(&self, access: Access) {
        let mut status = self.status();
        status.lanes[access as usize].is_stalled = true;
        status.note_failure(access, NO_ANSWER);
    }

    /// One answer for each of `keys`.
    pub fn get(&self, keys: &[String]) -> Result<Vec<Option<String>>, String> {
        self.call(Access::Read, |store| match store.get(keys)? {
            texts if texts.len() == keys.len() => Ok(texts),
            texts => Err(format!("the store gave {} answers for {} keys", texts.len(), keys.len()).into()),
        })
    }

    /// Writes `entries`, or keeps them for later. If the store takes them, it is given what it has missed.
    pub fn put(&self, entries: Vec<(String, String)>) -> Result<(), String> {
        if let Err(cause) = self.call(Access::Write, |store| store.put(&entries)) {
            self.status().keep(Batch { entries, refusals: 0 });
            return Err(cause);
        }
        self.write_backlog();
        Ok(())
    }

    /// Tries a store that has failed again, and gives it what it has missed.
    pub fn recover(&self) {
        // The outcome of each call goes to the status, which is all that is wanted of it.
        let _ = self.get(&["probe".to_owned()]);
        let oldest = self.status().take_oldest();
        if let Some(batch) = oldest {
            let _ = self.put(batch.entries);
        }
    }

    fn write_backlog(&self) {
        loop {
            let Some(mut batch) = self.status().take_oldest() else { return };
            if self.call(Access::Write, |store| store.put(&batch.entries)).is_err() {
                batch.refusals += 1;
                if batch.refusals < MOST_REFUSALS {
                    self.status().keep(batch);
                }
                return;
            }
        }
    }

    fn call<T>(
        &self,
        access: Access,
        call: impl FnOnce(&dyn Store) -> super::Result<T>,
    ) -> Result<T, String> {
        let mut status = self.status();
        let lane = &mut status.lanes[access as usize];
        if lane.is_stalled && lane.open_calls >= MOST_HANGING {
            status.failures += 1;
            return Err(NO_ANSWER.into());
        }
        lane.open_calls += 1;
        drop(status);

        let answer = catch_unwind(AssertUnwindSafe(|| call(&*self.store)));
        let answer =
            answer.unwrap_or_else(|_| Err("the store panicked".into())).map_err(|cause| cause.to_string());

        let mut status = self.status();
        let lane = &mut status.lanes[access as usize];
        lane.open_calls -= 1;
        match &answer {
            Ok(_) => *lane = Lane { open_calls: lane.open_calls, ..Lane::default() },
            Err(cause) => status.note_failure(access, cause),
        }
        answer
    }

    fn status(&self) -> MutexGuard<'_, Status> {
        self.status.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Status {
    fn note_failure(&mut self, access: Access, cause: &str) {
        self.lanes[access as usize].failure = Some(cause.into());
        self.failures += 1;
    }

    fn keep(&mut self, batch: Batch) {
        self.backlog_bytes += batch.bytes();
        self.backlog.push_back(batch);
        while self.backlog_bytes > BACKLOG_BYTES {
            self.take_oldest();
        }
    }

    fn take_oldest(&mut self) -> Option<Batch> {
        let batch = self.backlog.pop_front()?;
        self.backlog_bytes -= batch.bytes();
        Some(batch)
    }
}

impl Batch {
    fn bytes(&self) -> usize {
        self.entries.iter().map(|(key, text)| key.len() + text.len()).sum()
    }
}
