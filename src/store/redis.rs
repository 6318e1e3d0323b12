//! The store that machines share.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use redis::{Client, Connection, RedisResult};

use super::{LIFETIME, PATIENCE, Result, Store, entry_lifetime};

const PREFIX: &str = "tersec:";
const MOST_IDLE: usize = 16;

/// A Redis server, under the keys that start with `tersec:`.
pub struct RedisStore {
    client: Client,
    idle: Mutex<Vec<Connection>>,
    lifetime: Duration,
}

impl RedisStore {
    /// The server at a URL such as `redis://cache:6379/0`. It need not be up yet.
    pub fn new(url: &str) -> Result<Self> {
        Ok(Self { client: Client::open(url)?, idle: Mutex::default(), lifetime: entry_lifetime(LIFETIME) })
    }

    /// The same, but it is an error if the server does not answer now.
    pub fn connect(url: &str) -> Result<Self> {
        let store = Self::new(url)?;
        store.with(|connection| redis::cmd("PING").exec(connection))?;
        Ok(store)
    }

    /// Keeps a conversation for `lifetime` after its last reply, instead of a week.
    #[must_use]
    pub fn expiring_after(self, lifetime: Duration) -> Self {
        Self { lifetime: entry_lifetime(lifetime), ..self }
    }

    /// Erases every entry.
    pub fn purge(&self) -> Result<()> {
        let mut cursor = 0u64;
        loop {
            let scan = |connection: &mut Connection| {
                redis::cmd("SCAN").arg((cursor, "MATCH", format!("{PREFIX}*"))).query(connection)
            };
            let (next, keys): (u64, Vec<String>) = self.with(scan)?;
            if !keys.is_empty() {
                self.with(|connection| redis::cmd("DEL").arg(&keys).exec(connection))?;
            }
            if next == 0 {
                return Ok(());
            }
            cursor = next;
        }
    }

    /// Runs a command that may safely run twice. A connection on which it fails is not used again.
    fn with<T>(&self, command: impl Fn(&mut Connection) -> RedisResult<T>) -> Result<T> {
        let run = |mut connection: Connection| {
            let answer = command(&mut connection)?;
            let mut idle = self.idle();
            if idle.len() < MOST_IDLE {
                idle.push(connection);
            }
            RedisResult::Ok(answer)
        };
        let idle = self.idle().pop();
        match idle.map(run) {
            // The server closes idle connections, and all of them when it restarts.
            Some(Err(cause)) if cause.is_io_error() && !cause.is_timeout() => self.idle().clear(),
            Some(outcome) => return Ok(outcome?),
            None => {}
        }
        let connection = self.client.get_connection_with_timeout(PATIENCE)?;
        connection.set_read_timeout(Some(PATIENCE))?;
        connection.set_write_timeout(Some(PATIENCE))?;
        Ok(run(connection)?)
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Connection>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Store for RedisStore {
    fn get(&self, keys: &[String]) -> Result<Vec<Option<String>>> {
        let keys: Vec<_> = keys.iter().map(|key| format!("{PREFIX}{key}")).collect();
        self.with(|connection| redis::cmd("MGET").arg(&keys).query(connection))
    }

    fn put(&self, entries: &[(String, String)]) -> Result<()> {
        let mut pipeline = redis::pipe();
        for (key, text) in entries {
            pipeline.set_ex(format!("{PREFIX}{key}"), text, self.lifetime.as_secs().max(1));
        }
        self.with(|connection| pipeline.exec(connection))
    }

    fn lifetime(&self) -> Duration {
        self.lifetime
    }
}
