//! tersec's own stores, and the bridge to one that is written in JavaScript.

use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use napi::Status;
use napi::bindgen_prelude::{FnArgs, Unknown};
use napi::threadsafe_function::{ThreadsafeFunction, ThreadsafeFunctionCallMode};
use napi_derive::napi;
use tersec::store::{self, MemoryStore, RedisStore, SqliteStore};
use tersec::{Error, ErrorKind};

use crate::{Result, thrown};

/// The keys to read, the entries to write, and where the answer goes.
type Batch = FnArgs<(Vec<String>, Vec<(String, String)>, Answer)>;
/// It takes no error first, and does not keep the process alive.
type Callback = ThreadsafeFunction<Batch, Unknown<'static>, Batch, Status, false, true>;

#[napi]
pub struct Store {
    pub(crate) inner: Arc<dyn store::Store>,
    /// What was wrong with a file that has been set aside.
    pub damage: Option<String>,
}

#[napi]
impl Store {
    #[napi(factory)]
    pub fn memory(bytes: f64) -> Self {
        Self::of(MemoryStore::new(bytes as usize))
    }

    #[napi(factory)]
    pub fn sqlite(path: String, seconds: Option<u32>) -> Result<Self> {
        let store = SqliteStore::open(path).map_err(unusable)?.expiring_after(lifetime(seconds));
        Ok(Self { damage: store.damage().map(str::to_owned), ..Self::of(store) })
    }

    #[napi(factory)]
    pub fn redis(url: String, seconds: Option<u32>) -> Result<Self> {
        Ok(Self::of(RedisStore::new(&url).map_err(unusable)?.expiring_after(lifetime(seconds))))
    }

    #[napi(factory)]
    pub fn own(callback: Callback, seconds: Option<u32>) -> Self {
        Self::of(OwnStore { callback, lifetime: lifetime(seconds) })
    }
}

impl Store {
    fn of(store: impl store::Store + 'static) -> Self {
        Self { inner: Arc::new(store), damage: None }
    }
}

struct OwnStore {
    callback: Callback,
    lifetime: Duration,
}

#[napi]
pub struct Answer {
    sender: Sender<store::Result<Vec<Option<String>>>>,
}

// An exchange that has stopped waiting has no use for the answer.
#[napi]
impl Answer {
    #[napi]
    pub fn give(&self, texts: Vec<Option<String>>) {
        _ = self.sender.send(Ok(texts));
    }

    #[napi]
    pub fn fail(&self, cause: String) {
        _ = self.sender.send(Err(cause.into()));
    }
}

impl OwnStore {
    /// This is never called on the event loop, which it waits for.
    fn ask(&self, keys: &[String], entries: &[(String, String)]) -> store::Result<Vec<Option<String>>> {
        let (sender, receiver) = channel();
        let batch = (keys.to_vec(), entries.to_vec(), Answer { sender });
        self.callback.call(batch.into(), ThreadsafeFunctionCallMode::NonBlocking);
        receiver.recv().map_err(|_| "the store gave no answer")?
    }
}

impl store::Store for OwnStore {
    fn get(&self, keys: &[String]) -> store::Result<Vec<Option<String>>> {
        self.ask(keys, &[])
    }

    fn put(&self, entries: &[(String, String)]) -> store::Result<()> {
        self.ask(&[], entries).map(drop)
    }

    fn lifetime(&self) -> Duration {
        self.lifetime
    }
}

fn lifetime(seconds: Option<u32>) -> Duration {
    seconds.map_or(store::LIFETIME, |seconds| Duration::from_secs(seconds.into()))
}

fn unusable(cause: impl std::fmt::Display) -> napi::Error<&'static str> {
    thrown(Error::new(ErrorKind::State, cause))
}
