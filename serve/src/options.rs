//! How a proxy is set up, and the folder that it keeps its data in.

use std::fs::DirBuilder;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tersec::store::{RedisStore, SqliteStore};
use tersec::{Compiler, Record, Target};

use crate::ledger::{DAY, Ledger, now};
use crate::summary::Period;
use crate::team::Team;

/// What `serve` and `run` have in common.
pub struct Options {
    /// Compiles the requests.
    pub compiler: Compiler,
    /// Where state and outcomes are kept.
    pub data: Data,
    /// How long stored content is kept.
    pub lifetime: Duration,
    /// The rounds of recall in one exchange.
    pub max_recalls: u32,
    /// The largest request to a model, in bytes.
    pub max_body: usize,
    /// Send every request unchanged.
    pub shadow: bool,
    /// The share of conversations to leave uncompiled.
    pub holdout: f64,
    /// Renew the caches of conversations that pause.
    pub renews: bool,
    /// Keep each conversation's latest request.
    pub record: bool,
}

impl Options {
    /// What the start-up line adds if renewals are on, since they spend money on requests that the user did not make.
    pub(crate) fn on_renewals(&self) -> &'static str {
        if !self.renews || self.shadow || self.compiler.config().target == Some(Target::NONE) {
            return "";
        }
        " (with the provider's own API key, a cache that is about to expire is renewed where that pays; --renewals off stops that)"
    }
}

/// Where a proxy keeps things.
pub struct Data {
    /// The folder of its outcomes, and of its state unless that is in Redis.
    pub folder: PathBuf,
    /// The URL of a Redis server for the state, and for the totals of all replicas.
    pub redis: Option<String>,
}

impl Data {
    /// The exchanges of the last `days` days. With Redis, those of all replicas count.
    pub fn period(&self, days: u32) -> Result<Period> {
        let ledger = self.ledger()?;
        let since = now() - i64::from(days) * DAY + 1;
        let mut lines = ledger.lines(since)?;
        let mut incomplete = None;
        if let Some(team) = self.team()? {
            match team.others(&ledger, since) {
                Ok(others) => lines.extend(others),
                Err(cause) => {
                    incomplete = Some(format!("Other replicas are left out, since Redis failed: {cause}"))
                }
            }
        }
        lines.sort_by_cached_key(|line| line.time);
        Ok(Period { days, lines, ledger, incomplete })
    }

    /// The id, the model and the latest request of each conversation that was recorded.
    pub fn recorded(&self) -> Result<Vec<(String, String, Vec<u8>)>> {
        self.ledger()?.requests()
    }

    /// What those conversations were billed, oldest first.
    pub fn recorded_bills(&self) -> Result<Vec<crate::RecordedBill>> {
        self.ledger()?.recorded_bills()
    }

    /// The records of choices, and of what was hidden and recalled.
    pub fn records(&self) -> Result<Vec<Record>> {
        self.ledger()?.records()
    }

    /// Adds to them.
    pub fn add_records(&self, records: &[Record]) -> Result<()> {
        self.ledger()?.add_records(records)
    }

    /// Erases all state, recordings and outcomes.
    pub fn purge(&self) -> Result<()> {
        self.sqlite()?.purge().map_err(|cause| anyhow!(cause))?;
        self.ledger()?.purge()?;
        if let Some(redis) = self.redis()? {
            redis.purge().map_err(|cause| anyhow!("cannot erase the state in Redis (--redis): {cause}"))?;
        }
        Ok(())
    }

    pub(crate) fn ledger(&self) -> Result<Ledger> {
        Ledger::open(&self.file("ledger.sqlite")?)
    }

    pub(crate) fn sqlite(&self) -> Result<SqliteStore> {
        let store = SqliteStore::open(self.file("state.sqlite")?).map_err(|cause| anyhow!(cause))?;
        if let Some(damage) = store.damage() {
            tracing::warn!("{damage}");
        }
        Ok(store)
    }

    /// The error leaves the URL out, since it may hold a password.
    pub(crate) fn redis(&self) -> Result<Option<RedisStore>> {
        let store = self.redis.as_deref().map(RedisStore::new).transpose();
        store.map_err(|cause| anyhow!("--redis: {cause}"))
    }

    pub(crate) fn team(&self) -> Result<Option<Team>> {
        Ok(self.redis()?.map(Team))
    }

    fn file(&self, name: &str) -> Result<PathBuf> {
        let mut folder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
        folder
            .recursive(true)
            .create(&self.folder)
            .with_context(|| format!("cannot create {}", self.folder.display()))?;
        Ok(self.folder.join(name))
    }
}
