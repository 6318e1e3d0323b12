//! Work that no compile waits for: preparing descriptions, and the sidecar's writing of scorers.

use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};

use rustc_hash::FxHashMap;
use tersec_ir::Digest;
use tersec_sidecar::Written;

/// Work past this much is not queued, and is asked for again at a later turn.
const LONGEST_QUEUE: usize = 64;
/// Scorers past this many that no conversation came back for are forgotten.
const MOST_UNCLAIMED: usize = 1024;

/// By job; `None` while it is under way.
type Drafts = FxHashMap<Digest, Option<Written>>;

#[derive(Default)]
pub(crate) struct Background {
    preparing: Queue,
    writing: Queue,
    written: Arc<(Mutex<Drafts>, Condvar)>,
}

/// A thread that starts with its first job, and ends with its queue.
#[derive(Default)]
struct Queue(OnceLock<SyncSender<Box<dyn FnOnce() + Send>>>);

impl Queue {
    fn push(&self, job: impl FnOnce() + Send + 'static) -> bool {
        let start = || {
            let (sender, jobs) = sync_channel::<Box<dyn FnOnce() + Send>>(LONGEST_QUEUE);
            let _ = std::thread::Builder::new()
                .name("tersec-background".into())
                .spawn(|| jobs.into_iter().for_each(|job| job()));
            sender
        };
        self.0.get_or_init(start).try_send(Box::new(job)).is_ok()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Background {
    pub fn prepare(&self, job: impl FnOnce() + Send + 'static) {
        self.preparing.push(job);
    }

    /// The outcome of `job` if it has ended. If it has not begun, the work that `start` makes is queued.
    pub fn written<Work>(&self, job: Digest, start: impl FnOnce() -> Work) -> Option<Written>
    where
        Work: FnOnce() -> Written + Send + 'static,
    {
        let mut jobs = lock(&self.written.0);
        if let Some(outcome) = jobs.get(&job) {
            return if outcome.is_some() { jobs.remove(&job).flatten() } else { None };
        }
        if jobs.len() >= MOST_UNCLAIMED {
            jobs.retain(|_, outcome| outcome.is_none());
        }
        let (work, written) = (start(), Arc::clone(&self.written));
        let write = move || {
            let outcome = work();
            lock(&written.0).insert(job, Some(outcome));
            written.1.notify_all();
        };
        jobs.extend(self.writing.push(write).then_some((job, None)));
        None
    }

    /// Waits for `job` to end, and returns its outcome.
    pub fn wait_for(&self, job: Digest) -> Option<Written> {
        let (jobs, ended) = &*self.written;
        let jobs = ended.wait_while(lock(jobs), |jobs| matches!(jobs.get(&job), Some(None)));
        jobs.unwrap_or_else(PoisonError::into_inner).remove(&job).flatten()
    }
}
