//! The totals that replicas share through Redis.
//!
//! Each replica's own ledger is the record. It copies the sums of each hour to Redis, where a copy replaces the last,
//! and notes there how far it has got. So after an outage, or a Redis that has lost everything, it simply catches up.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};
use tersec::store::RedisStore;

use crate::ledger::{DAY, HOUR, Ledger, Line, OUTCOME_DAYS, now};

const VERSION: u32 = 1;
const KEPT_FOR: i64 = OUTCOME_DAYS as i64 * DAY;

pub(crate) struct Team(pub RedisStore);

/// What one replica did in one hour. A day's hash has it under `REPLICA:HOUR`.
#[derive(Serialize, Deserialize)]
struct Sums {
    version: u32,
    lines: Vec<Line>,
}

impl Team {
    /// Copies what Redis lacks of `ledger`.
    pub fn publish(&self, ledger: &Ledger) -> Result<()> {
        let replica = ledger.identity()?;
        let progress = format!("tersec:totals:progress:{replica}");
        let published: Option<i64> = self.query(redis::cmd("GET").arg(&progress))?;
        let Some((oldest, latest_row)) = ledger.after_row(published.unwrap_or(0))? else { return Ok(()) };

        let mut hours = BTreeMap::<i64, Vec<Line>>::new();
        for line in ledger.lines(oldest - oldest % HOUR)? {
            hours.entry(line.time / HOUR).or_default().push(line);
        }
        let mut writes = redis::pipe();
        for (hour, lines) in hours {
            let key = day_key(hour * HOUR / DAY);
            let sums = Sums { version: VERSION, lines };
            writes
                .hset(&key, format!("{replica}:{hour}"), serde_json::to_string(&sums)?)
                .expire(&key, KEPT_FOR);
        }
        writes.set_ex(&progress, latest_row, KEPT_FOR as u64);
        self.0.with(|connection| writes.exec(connection)).map_err(|cause| anyhow!(cause))
    }

    /// The lines from `since` on of every replica but the one that keeps `ledger`.
    pub fn others(&self, ledger: &Ledger, since: i64) -> Result<Vec<Line>> {
        let own = format!("{}:", ledger.identity()?);
        let mut lines = Vec::new();
        for day in since.max(now() - KEPT_FOR) / DAY..=now() / DAY {
            let hours: Vec<(String, String)> = self.query(redis::cmd("HGETALL").arg(day_key(day)))?;
            for (_, text) in hours.iter().filter(|(field, _)| !field.starts_with(&own)) {
                let sums: Sums = serde_json::from_str(text)?;
                anyhow::ensure!(sums.version == VERSION, "a replica of a later release has written to it");
                lines.extend(sums.lines.into_iter().filter(|line| line.time >= since));
            }
        }
        Ok(lines)
    }

    fn query<T: redis::FromRedisValue>(&self, command: &redis::Cmd) -> Result<T> {
        self.0.with(|connection| command.query(connection)).map_err(|cause| anyhow!(cause))
    }
}

fn day_key(day: i64) -> String {
    format!("tersec:totals:{day}")
}
