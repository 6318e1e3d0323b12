//! `serve`, `run`, `stats` and `purge`.

use std::ffi::OsString;
use std::io::{self, Write};
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};
use tersec::exchange::Totals;
use tersec::{Compiler, Past, Recall, Target};
use tersec_eval::Recording;
use tersec_serve::{Data, Guard, Logging, Options, Row, Upstream, Upstreams};

use crate::figures::counted;
use crate::settings::{Flags, Planning};
use crate::table::{Column, percent, table};
use crate::{html, say, say_json, warn};

const WOULD_SAVE_COLUMN: usize = 3;

#[derive(Args)]
pub struct Serve {
    /// The port to listen on; 0 picks a free one
    #[arg(long, value_name = "N", default_value_t = 8787)]
    port: u16,
    /// The address to listen on; any but loopback needs a token
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1")]
    host: IpAddr,
    /// What clients must give, in the header x-tersec-token or in a base URL that ends in /token/TOKEN
    #[arg(long, env = "TERSEC_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// The dashboard's password; with a token for clients and without this, the dashboard is closed
    #[arg(long, value_name = "TOKEN", env = "TERSEC_ADMIN_TOKEN", hide_env_values = true)]
    admin_token: Option<String>,
    /// A name by which the dashboard may be reached
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
    /// Where requests of every API go [default: each API's own provider]
    #[arg(long, value_name = "URL")]
    upstream: Option<Upstream>,
    /// Where Anthropic's go
    #[arg(long, value_name = "URL")]
    anthropic_upstream: Option<Upstream>,
    /// Where OpenAI's go
    #[arg(long, value_name = "URL")]
    openai_upstream: Option<Upstream>,
    /// Where Gemini's go
    #[arg(long, value_name = "URL")]
    gemini_upstream: Option<Upstream>,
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
    folder: Folder,
}

#[derive(Args)]
pub struct Purge {
    #[command(flatten)]
    folder: Folder,
    /// The Redis server that holds the state, for replicas to share
    #[arg(long, value_name = "URL", env = "TERSEC_REDIS", hide_env_values = true)]
    redis: Option<String>,
}

#[derive(Args, Clone, Default)]
pub struct Folder {
    /// The proxy's folder [default: tersec in your data folder]
    #[arg(long, value_name = "DIR", env = "TERSEC_DATA")]
    data: Option<PathBuf>,
}

#[derive(Args)]
struct Proxy {
    /// Send every request unchanged, and show what would be saved
    #[arg(long, conflicts_with = "holdout")]
    shadow: bool,
    /// Leave this share of conversations, from 0 to 1, uncompiled, to compare real bills
    #[arg(long, value_name = "SHARE", default_value_t = 0.0)]
    holdout: f64,
    /// Keep each conversation's latest request whole, so that it opens in the inspector
    #[arg(long)]
    record: bool,
    /// Erase a conversation this many days after its last reply
    #[arg(long, value_name = "DAYS", default_value_t = 7.0)]
    keep: f64,
    /// The rounds of recall in one request
    #[arg(long, value_name = "N", default_value_t = 4)]
    max_recalls: u32,
    /// Refuse a request to a model that is larger than this
    #[arg(long, value_name = "MIB", default_value_t = 64, value_parser = value_parser!(u16).range(1..=256))]
    max_body: u16,
    #[command(flatten)]
    data: Purge,
    #[command(flatten)]
    planning: Flags<Planning>,
}

impl Serve {
    pub fn run(self) -> Result<()> {
        let or_all = |own: Option<Upstream>| own.or(self.upstream.clone());
        let upstreams = Upstreams {
            anthropic: or_all(self.anthropic_upstream),
            openai: or_all(self.openai_upstream),
            gemini: or_all(self.gemini_upstream),
        };
        let address = SocketAddr::new(self.host, self.port);
        let guard = Guard { token: self.token, admin_token: self.admin_token, hosts: self.allow_host };
        let _logging = Logging::start();
        tersec_serve::serve(self.proxy.options()?, upstreams, address, guard)
    }
}

impl Run {
    /// Returns the command's own exit code.
    pub fn run(mut self) -> Result<u8> {
        let program = self.command.remove(0);
        let is_shadow = self.proxy.shadow;
        let logging = Logging::start();
        let ran = tersec_serve::run(self.proxy.options()?, self.upstream, program, self.command)?;
        drop(logging);
        for warning in &ran.warnings {
            warn(warning);
        }
        match ran.totals.requests {
            0 => warn("no request to a model came through the proxy"),
            _ => drop(writeln!(io::stderr(), "tersec: {}", sentence(&ran.totals, is_shadow))),
        }
        Ok(ran.code)
    }
}

impl Stats {
    pub fn run(self) -> Result<()> {
        let _logging = Logging::start();
        let summary = self.folder.existing()?.summary(self.days)?;
        if self.json {
            return say_json(&summary);
        }
        let shadows = summary.total.totals.would_save_dollars != 0.0;
        let mut sections =
            vec![format!("The last {} days: {}", self.days, sentence(&summary.total.totals, shadows))];
        let groups = [
            ("day", &summary.by_day),
            ("model", &summary.by_model),
            ("sent as", &summary.by_mode),
            ("cache miss", &summary.by_miss),
            ("little done", &summary.by_notice),
            ("conversation", &summary.by_conversation),
        ];
        for (name, rows) in groups.into_iter().filter(|(_, rows)| !rows.is_empty()) {
            let numbers = [
                "spent",
                "saved",
                "would save",
                "requests",
                "conversations",
                "recalls",
                "their cost",
                "misses",
            ];
            let mut header = vec![Column::Text(name, 22)];
            header.extend(numbers.map(Column::Number));
            if !shadows {
                header.remove(WOULD_SAVE_COLUMN);
            }
            sections.push(table(&header, rows.iter().map(|row| cells(row, shadows))));
        }
        say(sections.join("\n\n"))
    }
}

impl Purge {
    pub fn run(self) -> Result<()> {
        let data = self.data()?;
        data.purge()?;
        let also = if data.redis.is_some() { " and in Redis" } else { "" };
        say(format_args!("Erased the state, recordings and outcomes in {}{also}.", data.folder.display()))
    }

    fn data(self) -> Result<Data> {
        Ok(Data { folder: self.folder.path()?, redis: self.redis })
    }
}

impl Folder {
    /// The data of a proxy that has run.
    pub fn existing(&self) -> Result<Data> {
        let folder = self.path()?;
        ensure!(folder.is_dir(), "{} does not exist: no proxy has used it yet", folder.display());
        Ok(Data { folder, redis: None })
    }

    fn path(&self) -> Result<PathBuf> {
        self.data
            .clone()
            .or(dirs::data_local_dir().map(|it| it.join("tersec")))
            .context("you have no data folder; name one with --data")
    }
}

impl Proxy {
    fn options(self) -> Result<Options> {
        ensure!((0.0..=1.0).contains(&self.holdout), "--holdout {} is not a share from 0 to 1", self.holdout);
        let lifetime = Duration::try_from_secs_f64(self.keep * 86_400.0).ok().filter(|it| it.as_secs() > 0);
        let config = self.planning.config()?;
        ensure!(config.to.is_none(), "--to has no use here: a reply comes in its request's format");
        Ok(Options {
            compiler: Compiler::builder().config(config).build()?,
            data: self.data.data()?,
            lifetime: lifetime.with_context(|| format!("--keep {} is not a number of days", self.keep))?,
            max_recalls: self.max_recalls,
            max_body: usize::from(self.max_body) << 20,
            shadow: self.shadow,
            holdout: self.holdout,
            record: self.record,
            inspector,
        })
    }
}

fn inspector(compiler: &Compiler, title: &str, model: &str, request: &str) -> Result<String> {
    let builder = compiler.to_builder().model(model).past(Past::Replay).recall(Recall::Images);
    let recording = Recording::read(request, &builder.clone().build()?)?;
    html::inspection(title, &recording, &builder, Target::COST, recording.requests().saturating_sub(1))
}

fn sentence(total: &Totals, is_shadow: bool) -> String {
    let gain = |dollars: f64, [saved, lost]: [&str; 2], plain: f64| {
        format!(
            "{} ${:.4} ({})",
            if dollars < 0.0 { lost } else { saved },
            dollars.abs(),
            percent(dollars.abs(), plain)
        )
    };
    let real = gain(total.saved_dollars, ["saved about", "lost about"], total.dollars + total.saved_dollars);
    let would =
        gain(total.would_save_dollars, ["would have saved about", "would have lost about"], total.dollars);
    let gains = match (is_shadow, total.saved_dollars.abs() > 1e-9) {
        (false, _) => real,
        (true, false) => would,
        (true, true) => format!("{real}, and in shadow {would}"),
    };
    let Totals { requests, dollars, recalls, recall_dollars, misses, .. } = total;
    format!(
        "{} cost ${dollars:.4}; {gains}. Recalls: {recalls} (${recall_dollars:.4}). Cache misses: {misses}.",
        counted((*requests).into(), "request")
    )
}

fn cells(row: &Row, shadows: bool) -> Vec<String> {
    let dollars =
        |amount: f64| format!("{}${:.4}", if amount <= -0.00005 { "lost " } else { "" }, amount.abs());
    let totals = &row.totals;
    let mut cells = vec![
        row.name.clone(),
        dollars(totals.dollars),
        dollars(totals.saved_dollars),
        dollars(totals.would_save_dollars),
        totals.requests.to_string(),
        row.conversations.to_string(),
        totals.recalls.to_string(),
        dollars(totals.recall_dollars),
        totals.misses.to_string(),
    ];
    if !shadows {
        cells.remove(WOULD_SAVE_COLUMN);
    }
    cells
}
