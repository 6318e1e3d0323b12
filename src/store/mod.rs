//! Where an [`Exchanger`](crate::Exchanger) keeps the state of conversations.

pub(crate) mod bounded;
mod memory;
#[cfg(feature = "redis")]
mod redis;
#[cfg(feature = "sqlite")]
mod sqlite;

use std::time::Duration;

pub use memory::MemoryStore;
#[cfg(feature = "sqlite")]
pub use sqlite::SqliteStore;

#[cfg(feature = "redis")]
pub use self::redis::RedisStore;

/// How long a store that expires keeps an entry, unless it is told otherwise: a week.
pub const LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);

/// A result whose error is a store's own.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Text by key. States hold parts of their conversations, so guard a store as you do those.
///
/// A store may fail or forget. The request then goes on without its state, with a warning.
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
