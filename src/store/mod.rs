//! Where an [`Exchanger`](crate::Exchanger) keeps the state of conversations beyond its own memory.
//!
//! A new kind of store is one file here that implements [`Store`]. Timeouts, retries and health are not its concern.

pub(crate) mod bounded;
#[cfg(feature = "sqlite")]
mod database;
pub(crate) mod link;
mod memory;
#[cfg(feature = "redis")]
mod redis;
#[cfg(feature = "sqlite")]
mod sqlite;

use std::time::Duration;

#[cfg(feature = "sqlite")]
pub use database::Database;
pub use link::Health;
pub use memory::MemoryStore;
#[cfg(feature = "sqlite")]
pub use sqlite::SqliteStore;

#[cfg(feature = "redis")]
pub use self::redis::RedisStore;

/// How long a store that expires keeps a conversation after its last reply, unless it is told otherwise: a week.
pub const LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);
/// The longest that anything waits for a store.
const PATIENCE: Duration = Duration::from_secs(2);
/// A conversation needs no entry that is older than its last reply by more than one part in so many of its lifetime.
const GRACE_PARTS: u32 = 24;

/// How long a store must keep each entry so that a conversation is whole for `lifetime` after its last reply.
pub fn entry_lifetime(lifetime: Duration) -> Duration {
    lifetime.saturating_add(lifetime / GRACE_PARTS)
}

/// The part of an entry's lifetime that [`entry_lifetime`] added.
pub(crate) fn grace(entry_lifetime: Duration) -> Duration {
    entry_lifetime / (GRACE_PARTS + 1)
}

/// A result whose error is a store's own.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Text by key. States hold parts of their conversations, so guard a store as you do those.
///
/// A store may fail, stall or forget. The request then goes on from memory, with a warning.
pub trait Store: Send + Sync {
    /// The text at each of `keys`, in their order.
    fn get(&self, keys: &[String]) -> Result<Vec<Option<String>>>;

    /// Writes entries, in their order.
    fn put(&self, entries: &[(String, String)]) -> Result<()>;

    /// How long an entry is kept after it is written.
    fn lifetime(&self) -> Duration {
        LIFETIME
    }
}

impl<S: Store + ?Sized> Store for std::sync::Arc<S> {
    fn get(&self, keys: &[String]) -> Result<Vec<Option<String>>> {
        S::get(self, keys)
    }

    fn put(&self, entries: &[(String, String)]) -> Result<()> {
        S::put(self, entries)
    }

    fn lifetime(&self) -> Duration {
        S::lifetime(self)
    }
}
