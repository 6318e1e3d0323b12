//! The store that machines share.

use std::time::Duration;

use r2d2::{Pool, PooledConnection};
use redis::Client;

use super::{LIFETIME, Result, Store};

/// A request waits no longer than this for a server that does not answer.
const PATIENCE: Duration = Duration::from_secs(2);
const PREFIX: &str = "tersec:";

/// A Redis server, under the keys that start with `tersec:`.
pub struct RedisStore {
    pool: Pool<Client>,
    lifetime: Duration,
}

impl RedisStore {
    /// Connects to a URL such as `redis://cache:6379/0`.
    pub fn connect(url: &str) -> Result<Self> {
        let pool = Pool::builder().min_idle(Some(1)).connection_timeout(PATIENCE).test_on_check_out(false);
        Ok(Self { pool: pool.build(Client::open(url)?)?, lifetime: LIFETIME })
    }

    /// Keeps entries for `lifetime` instead of a week.
    #[must_use]
    pub fn expiring_after(self, lifetime: Duration) -> Self {
        Self { lifetime, ..self }
    }

    /// Erases every entry.
    pub fn purge(&self) -> Result<()> {
        let (mut connection, mut cursor) = (self.connection()?, 0u64);
        loop {
            let keys: Vec<String>;
            (cursor, keys) =
                redis::cmd("SCAN").arg((cursor, "MATCH", format!("{PREFIX}*"))).query(&mut *connection)?;
            if !keys.is_empty() {
                redis::cmd("DEL").arg(keys).exec(&mut *connection)?;
            }
            if cursor == 0 {
                return Ok(());
            }
        }
    }

    fn connection(&self) -> Result<PooledConnection<Client>> {
        let connection = self.pool.get()?;
        connection.set_read_timeout(Some(PATIENCE))?;
        connection.set_write_timeout(Some(PATIENCE))?;
        Ok(connection)
    }
}

impl Store for RedisStore {
    fn get(&self, keys: &[String]) -> Result<Vec<Option<String>>> {
        let keys: Vec<_> = keys.iter().map(|key| format!("{PREFIX}{key}")).collect();
        Ok(redis::cmd("MGET").arg(keys).query(&mut *self.connection()?)?)
    }

    fn put(&self, entries: &[(String, String)]) -> Result<()> {
        let mut pipeline = redis::pipe();
        for (key, text) in entries {
            pipeline.set_ex(format!("{PREFIX}{key}"), text, self.lifetime.as_secs().max(1));
        }
        Ok(pipeline.exec(&mut *self.connection()?)?)
    }

    fn lifetime(&self) -> Duration {
        self.lifetime
    }
}
