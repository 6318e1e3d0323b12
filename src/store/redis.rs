//! The store that machines share.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use redis::{Client, Connection, RedisError, RedisResult};

use super::{LIFETIME, PATIENCE, Result, Store, entry_lifetime};

const PREFIX: &str = "tersec:";
const MOST_IDLE: usize = 16;
const PAUSE_WHILE_AWAY: Duration = Duration::from_millis(25);

/// A Redis server, under the keys that start with `tersec:`.
pub struct RedisStore {
    client: Client,
    idle: Mutex<Vec<Connection>>,
    last_answer: Mutex<Option<Instant>>,
    lifetime: Duration,
}

impl RedisStore {
    /// The server at a URL such as `redis://:password@cache:6379/0`. It need not be up yet.
    ///
    /// `rediss://` needs the `tls-rustls` feature of the `redis` crate.
    pub fn new(url: &str) -> Result<Self> {
        Ok(Self {
            client: Client::open(url)?,
            idle: Mutex::default(),
            last_answer: Mutex::default(),
            lifetime: entry_lifetime(LIFETIME),
        })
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

    /// Runs a command that may safely run twice.
    ///
    /// A server that answered a moment ago is waited for, so that no replica goes on alone through a quick restart.
    #[doc(hidden)]
    pub fn with<T>(&self, command: impl Fn(&mut Connection) -> RedisResult<T>) -> Result<T> {
        loop {
            let answer = self.try_once(&command);
            let mut last_answer = self.last_answer.lock().unwrap_or_else(PoisonError::into_inner);
            if answer.is_ok() {
                *last_answer = Some(Instant::now());
            }
            let was_just_up = last_answer.is_some_and(|time| time.elapsed() < PATIENCE);
            drop(last_answer);
            match answer {
                Err(cause) if was_just_up && is_restarting(&cause) => std::thread::sleep(PAUSE_WHILE_AWAY),
                answer => return Ok(answer?),
            }
        }
    }

    /// A connection on which the command fails is not used again.
    fn try_once<T>(&self, command: impl Fn(&mut Connection) -> RedisResult<T>) -> RedisResult<T> {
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
            Some(outcome) => return outcome,
            None => {}
        }
        let connection = self.client.get_connection_with_timeout(PATIENCE)?;
        connection.set_read_timeout(Some(PATIENCE))?;
        connection.set_write_timeout(Some(PATIENCE))?;
        run(connection)
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Connection>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn is_restarting(cause: &RedisError) -> bool {
    cause.is_io_error() && !cause.is_timeout() || cause.code() == Some("LOADING")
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
