//! The proxy's settings. Each is a flag, and a key in the `[serve]` table of the settings file. The flag wins.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use clap::builder::{BoolishValueParser, PossibleValuesParser, TypedValueParser};
use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use tersec::Config;
use tersec_serve::{Data, Guard, LogFormat, Upstream, Upstreams};

const PORT: u16 = 8787;

/// The `[serve]` table.
#[derive(Default)]
pub struct Table {
    pub server: Server,
    pub exchanges: Exchanges,
    pub storage: Storage,
}

/// Declares a group of settings, all optional, and `or`, which fills in those that are not given.
macro_rules! group {
    ($(#[$about:meta])* $name:ident { $($(#[$meta:meta])* $key:ident: $type:ty,)* }) => {
        $(#[$about])*
        #[derive(Args, Default, Deserialize)]
        #[command(about = None, long_about = None)]
        #[serde(default)]
        pub struct $name {
            $($(#[$meta])* pub $key: Option<$type>,)*
        }

        impl $name {
            const KEYS: &[&str] = &[$(stringify!($key)),*];

            pub fn or(self, file: Self) -> Self {
                Self { $($key: self.$key.or(file.$key),)* }
            }
        }
    };
}

group! {
    /// Those of `serve` alone.
    Server {
        /// The port to listen on; 0 picks a free one [default: 8787]
        #[arg(long, value_name = "N")]
        port: u16,
        /// The address to listen on; any but loopback needs a token [default: 127.0.0.1]
        #[arg(long, value_name = "ADDRESS")]
        host: IpAddr,
        /// What clients must give, in the header x-tersec-token or in a base URL that ends in /token/TOKEN
        #[arg(long, env = "TERSEC_TOKEN", hide_env_values = true)]
        token: String,
        /// The dashboard's password; with a token for clients and without this, the dashboard is closed
        #[arg(long, value_name = "TOKEN", env = "TERSEC_ADMIN_TOKEN", hide_env_values = true)]
        admin_token: String,
        /// A name by which the dashboard may be reached
        #[arg(long, value_name = "NAME")]
        allow_host: Vec<String>,
        /// Where requests of every API go [default: each API's own provider]
        #[arg(long, value_name = "URL")]
        upstream: Upstream,
        /// Where Anthropic's go
        #[arg(long, value_name = "URL")]
        anthropic_upstream: Upstream,
        /// Where OpenAI's go
        #[arg(long, value_name = "URL")]
        openai_upstream: Upstream,
        /// Where Gemini's go
        #[arg(long, value_name = "URL")]
        gemini_upstream: Upstream,
        /// One more upstream, for clients whose base URL ends in /to/NAME
        #[arg(long, value_name = "NAME=URL", value_parser = parse_route)]
        #[serde(deserialize_with = "routes")]
        route: Vec<(String, Upstream)>,
        /// Sign requests to Bedrock in this region with the AWS credentials of this machine
        #[arg(long, value_name = "REGION")]
        bedrock: String,
        /// Where Bedrock's go [default: the endpoint of that region]
        #[arg(long, value_name = "URL")]
        bedrock_upstream: Upstream,
        /// How to write the log [default: text]
        #[arg(long, value_name = "FORMAT", value_parser = PossibleValuesParser::new(["text", "json"]).map(log_format))]
        log: LogFormat,
    }
}

group! {
    /// Those of `serve` and `run`.
    Exchanges {
        /// Send every request unchanged, and show what would be saved
        #[arg(long, conflicts_with = "holdout", num_args = 0, default_missing_value = "true")]
        shadow: bool,
        /// Leave this share of sessions, from 0 to 1, uncompiled, to compare real bills
        #[arg(long, value_name = "SHARE")]
        holdout: f64,
        /// With an API key, keep a cache alive through a pause, by requests for no output [default: on]
        #[arg(long, value_name = "on|off", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
        renewals: bool,
        /// Keep each conversation's latest request whole, so that the dashboard shows it as it was sent
        #[arg(long, num_args = 0, default_missing_value = "true")]
        record: bool,
        /// Erase a conversation this many days after its last reply [default: 7]
        #[arg(long, value_name = "DAYS")]
        keep: f64,
        /// The rounds of recall in one request [default: 4]
        #[arg(long, value_name = "N")]
        max_recalls: u32,
        /// Refuse a request to a model that is larger than this [default: 64]
        #[arg(long, value_name = "MIB")]
        max_body: u16,
    }
}

group! {
    /// Those of every command that uses the proxy's data.
    Storage {
        /// The proxy's folder [default: tersec in your data folder]
        #[arg(long, value_name = "DIR", env = "TERSEC_DATA")]
        data: PathBuf,
        /// The Redis server that replicas share: redis://, or rediss:// for TLS
        #[arg(long, value_name = "URL", env = "TERSEC_REDIS", hide_env_values = true)]
        redis: String,
    }
}

impl Table {
    /// The table in `file`, or else in the one that `TERSEC_CONFIG` names.
    pub fn load(file: Option<&Path>) -> Result<Self> {
        let named = std::env::var_os("TERSEC_CONFIG").filter(|path| !path.is_empty()).map(PathBuf::from);
        let Some(path) = file.or(named.as_deref()) else { return Ok(Self::default()) };
        let text =
            std::fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
        let mut table = Self::parse(&text).with_context(|| path.display().to_string())?;
        table.storage.data = table.storage.data.map(|data| path.with_file_name("").join(data));
        Ok(table)
    }

    fn parse(text: &str) -> Result<Self> {
        let known = [Server::KEYS, Exchanges::KEYS, Storage::KEYS].concat();
        for key in read::<BTreeMap<String, IgnoredAny>>(text)?.keys() {
            ensure!(known.contains(&key.as_str()), "[serve] has no `{key}`; it has {}", known.join(", "));
        }
        Ok(Self { server: read(text)?, exchanges: read(text)?, storage: read(text)? })
    }
}

impl Server {
    pub fn address(&self) -> SocketAddr {
        SocketAddr::new(self.host.unwrap_or(Ipv4Addr::LOCALHOST.into()), self.port.unwrap_or(PORT))
    }

    pub fn guard(&self) -> Guard {
        let hosts = self.allow_host.clone().unwrap_or_default();
        Guard { token: self.token.clone(), admin_token: self.admin_token.clone(), hosts }
    }

    pub fn upstreams(&self) -> Result<Upstreams> {
        let or_all = |own: &Option<Upstream>| own.clone().or(self.upstream.clone());
        let named: BTreeMap<_, _> = self.route.iter().flatten().cloned().collect();
        for name in named.keys() {
            ensure!(is_name(name), "the route {name:?} needs a name of letters, digits, `-` and `_`");
        }
        let mut bedrock = self.bedrock_upstream.clone();
        if let Some(region) = &self.bedrock {
            ensure!(is_name(region), "--bedrock takes a region, such as us-east-1");
            let regional = format!("https://bedrock-runtime.{region}.amazonaws.com").parse()?;
            bedrock = or_all(&bedrock).or(Some(regional));
        }
        Ok(Upstreams {
            anthropic: or_all(&self.anthropic_upstream),
            openai: or_all(&self.openai_upstream),
            gemini: or_all(&self.gemini_upstream),
            bedrock,
            named,
        })
    }
}

impl Storage {
    pub fn into_data(self) -> Result<Data> {
        let folder = self.data.or(dirs::data_local_dir().map(|it| it.join("tersec")));
        Ok(Data {
            folder: folder.context("you have no data folder; name one with --data")?,
            redis: self.redis,
        })
    }
}

/// The `[serve]` table of a settings file, as a `T`.
fn read<T: Default + for<'a> Deserialize<'a>>(text: &str) -> Result<T> {
    #[derive(Deserialize)]
    struct File<T> {
        serve: Option<T>,
    }
    Ok(Config::parse_toml::<File<T>>(text)?.serve.unwrap_or_default())
}

fn routes<'a, D: Deserializer<'a>>(table: D) -> Result<Option<Vec<(String, Upstream)>>, D::Error> {
    Ok(Some(BTreeMap::deserialize(table)?.into_iter().collect()))
}

fn parse_route(text: &str) -> Result<(String, Upstream)> {
    let (name, url) = text.split_once('=').context("it must be NAME=URL")?;
    Ok((name.into(), url.parse()?))
}

fn log_format(name: String) -> LogFormat {
    if name == "json" { LogFormat::Json } else { LogFormat::Text }
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it))
}
