//! `serve`, `run`, `stats` and `purge`.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use tersec::Compiler;
use tersec_serve::{Data, Filter, LogFormat, Logging, Options, Upstream};

use crate::proxy_settings::{Exchanges, Server, Storage, Table};
use crate::settings::{Flags, Planning};
use crate::{say, say_json, stats, warn};

const HOW_TO_LEAVE: &str = "this model's reasoning is bound to what tersec sent, and is lost if the conversation is resumed \
    without it. To leave, resume it once with `tersec run --shadow`, and compact it there";

#[derive(Args)]
pub struct Serve {
    #[command(flatten)]
    server: Server,
    #[command(flatten)]
    proxy: Proxy,
}

#[derive(Args)]
pub struct Run {
    /// The base URL that the command would use [default: found in its settings]
    #[arg(long, value_name = "URL")]
    upstream: Option<Upstream>,
    /// The command: claude, codex, gemini, opencode, or any that uses an official SDK
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    #[command(flatten)]
    proxy: Proxy,
}

#[derive(Args)]
pub struct Stats {
    /// How far back to look
    #[arg(long, value_name = "N", default_value_t = 30)]
    days: u32,
    /// Print the figures as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    stored: Stored,
}

#[derive(Args)]
pub struct Purge {
    #[command(flatten)]
    stored: Stored,
}

#[derive(Args)]
struct Stored {
    #[command(flatten)]
    storage: Storage,
    /// The proxy's settings file [env: TERSEC_CONFIG]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

#[derive(Args, Clone, Default)]
pub struct Folder {
    /// The proxy's folder [default: tersec in your data folder]
    #[arg(long, value_name = "DIR", env = "TERSEC_DATA")]
    data: Option<PathBuf>,
}

#[derive(Args)]
struct Proxy {
    #[command(flatten)]
    exchanges: Exchanges,
    #[command(flatten)]
    storage: Storage,
    #[command(flatten)]
    planning: Flags<Planning>,
}

impl Serve {
    pub fn run(self) -> Result<()> {
        let file = Table::load(self.proxy.planning.file())?;
        let server = self.server.or(file.server);
        let _logging = Logging::start(server.log.unwrap_or_default());
        let options = self.proxy.options(file.exchanges, file.storage)?;
        tersec_serve::serve(
            options,
            server.upstreams()?,
            server.bedrock.as_deref(),
            server.address(),
            server.guard(),
        )
    }
}

impl Run {
    /// Returns the command's own exit code.
    pub fn run(mut self) -> Result<u8> {
        let program = self.command.remove(0);
        let file = Table::load(self.proxy.planning.file())?;
        let options = self.proxy.options(file.exchanges, file.storage)?;
        let logging = Logging::start(LogFormat::Text);
        let ran = tersec_serve::run(options, self.upstream, program, self.command)?;
        drop(logging);
        for warning in &ran.warnings {
            warn(warning);
        }
        if ran.has_bound {
            tell(HOW_TO_LEAVE);
        }
        if let Some(id) = ran.successor {
            tell(&format!("the proxy stays up, as process {id}, until the background session stops"));
        } else if ran.totals.is_empty() {
            warn("no request to a model came through the proxy");
        }
        for (payment, totals) in &ran.totals {
            for sentence in payment.unit(totals).sentences(totals) {
                tell(&sentence);
            }
        }
        Ok(ran.code)
    }
}

impl Stats {
    pub fn run(self) -> Result<()> {
        let _logging = Logging::start(LogFormat::Text);
        let data = self.stored.data()?;
        let period = if data.redis.is_some() { data } else { existing(data)? }.period(self.days)?;
        if let Some(why) = &period.incomplete {
            warn(why);
        }
        if self.json { say_json(&period.summary(&Filter::default())?) } else { say(stats::text(&period)?) }
    }
}

impl Purge {
    pub fn run(self) -> Result<()> {
        let data = self.stored.data()?;
        data.purge()?;
        let also = if data.redis.is_some() { " and in Redis" } else { "" };
        say(format_args!("Erased the state, recordings and outcomes in {}{also}.", data.folder.display()))
    }
}

impl Stored {
    fn data(self) -> Result<Data> {
        self.storage.or(Table::load(self.config.as_deref())?.storage).into_data()
    }
}

impl Folder {
    /// The data of a proxy that has run.
    pub fn existing(&self) -> Result<Data> {
        let storage = Storage { data: self.data.clone(), redis: None };
        existing(Stored { storage, config: None }.data()?)
    }
}

impl Proxy {
    /// The flags, over the settings that the file has.
    fn options(self, exchanges: Exchanges, storage: Storage) -> Result<Options> {
        let Exchanges { shadow, holdout, renewals, record, keep, max_recalls, max_body } =
            self.exchanges.or(exchanges);
        let holdout = holdout.unwrap_or(0.0);
        ensure!((0.0..=1.0).contains(&holdout), "--holdout {holdout} is not a share from 0 to 1");
        let keep = keep.unwrap_or(7.0);
        let lifetime = Duration::try_from_secs_f64(keep * 86_400.0).ok().filter(|it| it.as_secs() > 0);
        let max_body = max_body.unwrap_or(64);
        ensure!((1..=256).contains(&max_body), "--max-body {max_body} is not from 1 to 256");
        let config = self.planning.config()?;
        ensure!(config.to.is_none(), "--to has no use here: a reply comes in its request's format");
        Ok(Options {
            compiler: Compiler::builder().config(config).build()?,
            data: self.storage.or(storage).into_data()?,
            lifetime: lifetime.with_context(|| format!("--keep {keep} is not a number of days"))?,
            max_recalls: max_recalls.unwrap_or(4),
            max_body: usize::from(max_body) << 20,
            shadow: shadow.unwrap_or(false),
            holdout,
            renews: renewals.unwrap_or(true),
            record: record.unwrap_or(false),
        })
    }
}

fn existing(data: Data) -> Result<Data> {
    ensure!(data.folder.is_dir(), "{} does not exist: no proxy has used it yet", data.folder.display());
    Ok(data)
}

fn tell(news: &str) {
    let _ = writeln!(io::stderr(), "tersec: {news}");
}
