//! Work that no compile waits for: preparing descriptions, and the sidecar's writing of scorers.

use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};

use rustc_hash::FxHashMap;
use tersec_ir::Digest;
use tersec_sidecar::{Brief, Client, Written};

use super::Scorers;

/// Work past this much is not queued, and is asked for again at a later turn.
const LONGEST_QUEUE: usize = 64;
/// Scorers past this many that no conversation came back for are forgotten.
const MOST_UNCLAIMED: usize = 1024;
const UNRELATED: &str = "Thanks! Now draft a short email to reschedule lunch.";

/// By job; `None` while it is under way.
type Drafts = FxHashMap<Digest, Option<Written>>;

#[derive(Default)]
pub(super) struct Background {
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

impl Scorers {
    /// Embeds a description before any message is compared with it.
    pub(super) fn prepare(&self, description: &str) {
        let description = description.to_owned();
        self.models
            .clone()
            .map(|models| self.background.preparing.push(move || drop(models.embedding(&description))));
    }

    /// The outcome of `job` if it has ended. If it has not begun, it begins.
    pub(super) fn written(
        &self,
        job: Digest,
        client: &Client,
        brief: impl FnOnce() -> Brief,
    ) -> Option<Written> {
        let mut jobs = lock(&self.background.written.0);
        if let Some(outcome) = jobs.get(&job) {
            return if outcome.is_some() { jobs.remove(&job).flatten() } else { None };
        }
        if jobs.len() >= MOST_UNCLAIMED {
            jobs.retain(|_, outcome| outcome.is_none());
        }
        let (client, brief, written) = (client.clone(), brief(), Arc::clone(&self.background.written));
        let trial = Self { background: Arc::default(), ..self.clone() };
        let write = move || {
            let outcome = tersec_sidecar::write_scorer(&client, &brief, |source, description| {
                trial.try_draft(source, description)
            });
            lock(&written.0).insert(job, Some(outcome));
            written.1.notify_all();
        };
        jobs.extend(self.background.writing.push(write).then_some((job, None)));
        None
    }

    /// Waits for `job` to end, and returns its outcome.
    pub(super) fn wait_for(&self, job: Digest) -> Option<Written> {
        let (jobs, ended) = &*self.background.written;
        let jobs = ended.wait_while(lock(jobs), |jobs| matches!(jobs.get(&job), Some(None)));
        jobs.unwrap_or_else(PoisonError::into_inner).remove(&job).flatten()
    }

    /// A draft must run on sample messages, stay in range, and tell its own image from an unrelated request.
    fn try_draft(&self, source: &str, description: &str) -> Result<(), String> {
        let score = |message: &str| match self.score(source, message, description).map(|scored| scored.value)
        {
            Ok(score) if (0.0..=100.0).contains(&score) => Ok(score),
            Ok(score) => Err(format!("it returned {score} for {message:?}, outside 0 to 100")),
            Err(error) => Err(error.to_string()),
        };
        let related = score(&format!("What does this image show? {description}"))?;
        score("?")?;
        match score(UNRELATED)? < related {
            true => Ok(()),
            false => Err(format!("it scores {UNRELATED:?} as high as a question about the image")),
        }
    }
}
