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

#[derive(Default)]
pub(crate) struct Background {
    preparing: Queue,
    writing: Queue,
    jobs: Arc<Jobs>,
}

/// The scorers that the sidecar was asked for, until a conversation claims them.
#[derive(Default)]
struct Jobs {
    progress: Mutex<FxHashMap<Digest, Progress>>,
    one_has_ended: Condvar,
}

enum Progress {
    UnderWay,
    Done(Written),
}

impl Background {
    pub fn prepare(&self, task: impl FnOnce() + Send + 'static) {
        self.preparing.push(task);
    }

    /// The outcome of `job` if it has ended. If it has not begun, the work that `start` makes is queued.
    pub fn claim_or_start<Work>(&self, job: Digest, start: impl FnOnce() -> Work) -> Option<Written>
    where
        Work: FnOnce() -> Written + Send + 'static,
    {
        let mut progress = self.jobs.lock();
        match progress.get(&job) {
            Some(Progress::UnderWay) => return None,
            Some(Progress::Done(_)) => return progress.remove(&job)?.into_outcome(),
            None => {}
        }
        if progress.len() >= MOST_UNCLAIMED {
            progress.retain(|_, job| matches!(job, Progress::UnderWay));
        }
        let work = start();
        let jobs = Arc::clone(&self.jobs);
        let is_queued = self.writing.push(move || {
            let outcome = work();
            jobs.lock().insert(job, Progress::Done(outcome));
            jobs.one_has_ended.notify_all();
        });
        if is_queued {
            progress.insert(job, Progress::UnderWay);
        }
        None
    }

    /// Waits for `job` to end, and returns its outcome.
    pub fn wait_for(&self, job: Digest) -> Option<Written> {
        let waited = self
            .jobs
            .one_has_ended
            .wait_while(self.jobs.lock(), |progress| matches!(progress.get(&job), Some(Progress::UnderWay)));
        waited.unwrap_or_else(PoisonError::into_inner).remove(&job)?.into_outcome()
    }
}

impl Jobs {
    fn lock(&self) -> MutexGuard<'_, FxHashMap<Digest, Progress>> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Progress {
    fn into_outcome(self) -> Option<Written> {
        match self {
            Self::UnderWay => None,
            Self::Done(written) => Some(written),
        }
    }
}

type Task = Box<dyn FnOnce() + Send>;

/// A thread that starts with its first task, and ends with its queue.
#[derive(Default)]
struct Queue(OnceLock<SyncSender<Task>>);

impl Queue {
    /// Says whether there was room for the task.
    fn push(&self, task: impl FnOnce() + Send + 'static) -> bool {
        self.0.get_or_init(Self::spawn).try_send(Box::new(task)).is_ok()
    }

    fn spawn() -> SyncSender<Task> {
        let (sender, tasks) = sync_channel::<Task>(LONGEST_QUEUE);
        // If no thread can be had, the receiver is dropped and every task is refused.
        let _ = std::thread::Builder::new().name("tersec-background".into()).spawn(|| {
            for task in tasks {
                task();
            }
        });
        sender
    }
}
