//! Where each client would send its requests, and how to point it at the proxy for one run.
//!
//! Nothing here writes a file. Where a client's endpoint is in doubt, the run is refused: a guess could send a
//! key to another company.

mod claude;
mod codex;
mod gemini;
mod opencode;
mod other;

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use http::{HeaderMap, HeaderValue};
use serde_json::Value;
use tersec::exchange::Caller;

pub(crate) use self::claude::Sessions;
use crate::network::Network;
use crate::upstream::{Routing, Upstream};

const NODE_AUTHORITIES: &str = "NODE_EXTRA_CA_CERTS";

/// A command, as it is to be run.
pub(crate) struct Launch {
    pub program: OsString,
    pub arguments: Vec<OsString>,
    pub variables: Vec<(&'static str, String)>,
    pub upstreams: Vec<Option<Upstream>>,
    pub network: Network,
    /// The sessions that it may leave running.
    pub sessions: Option<Sessions>,
    /// What its requests do not say of who sends them, as the headers that would.
    pub caller: HeaderMap,
    proxy: String,
    /// The user's own choice, in place of what is found.
    given: Option<Upstream>,
}

pub(crate) fn launch(
    program: OsString,
    arguments: Vec<OsString>,
    proxy: &str,
    given: Option<Upstream>,
) -> Result<Launch> {
    let name = Path::new(&program).file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let point = match &*name {
        "claude" => claude::point,
        "codex" => codex::point,
        "gemini" => gemini::point,
        "opencode" => opencode::point,
        _ => other::point,
    };
    let mut launch = Launch {
        program,
        arguments,
        variables: Vec::new(),
        upstreams: Vec::new(),
        network: Network { authorities: variable(NODE_AUTHORITIES).map(PathBuf::from), ..Network::default() },
        sessions: None,
        caller: HeaderMap::new(),
        proxy: proxy.into(),
        given,
    };
    point(&mut launch).with_context(|| format!("cannot tell where {name} would send its requests"))?;
    if let Some(user) = ["USER", "USERNAME"].into_iter().find_map(variable) {
        launch.name_caller(Caller::PERSON_HEADER, &user);
    }
    let exempt = with_loopback(["NO_PROXY", "no_proxy"].into_iter().find_map(variable));
    launch.variables.extend([("NO_PROXY", exempt.clone()), ("no_proxy", exempt)]);
    Ok(launch)
}

/// The hosts that are `exempt` from the user's HTTP proxy, which cannot reach this machine's loopback.
fn with_loopback(exempt: Option<String>) -> String {
    match exempt {
        Some(all) if all == "*" => all,
        Some(own) => format!("{own},127.0.0.1"),
        None => "127.0.0.1".into(),
    }
}

impl Launch {
    /// Adds the endpoint that the client would have used, and returns the base URL that leads there.
    fn mount(&mut self, own: Result<Option<Upstream>>) -> Result<String> {
        let own = || own.map_err(|cause| anyhow::anyhow!("{cause:#}; name the endpoint with --upstream"));
        self.upstreams.push(self.given.clone().map_or_else(own, |given| Ok(Some(given)))?);
        Ok(Routing::mount(&self.proxy, self.upstreams.len() - 1))
    }

    /// Says what `header` would. A name that no header can hold is left out.
    fn name_caller(&mut self, header: &'static str, name: &str) {
        if let Ok(value) = HeaderValue::from_bytes(name.as_bytes()) {
            self.caller.insert(header, value);
        }
    }

    /// The values that the command's arguments give to any of `flags`.
    fn values(&self, flags: &[&str]) -> Vec<String> {
        let arguments: Vec<_> =
            self.arguments[..self.end_of_flags()].iter().map(|it| it.to_string_lossy()).collect();
        let value = |index: usize, flag: &str| match arguments[index].strip_prefix(flag)? {
            "" => Some(arguments.get(index + 1).map_or(String::new(), |value| value.to_string())),
            rest => rest.strip_prefix('=').or((flag.len() == 2).then_some(rest)).map(str::to_owned),
        };
        (0..arguments.len()).filter_map(|index| flags.iter().find_map(|flag| value(index, flag))).collect()
    }

    fn end_of_flags(&self) -> usize {
        self.arguments.iter().position(|argument| argument == "--").unwrap_or(self.arguments.len())
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn is_on(value: &str) -> bool {
    !["", "0", "false"].contains(&&*value.to_ascii_lowercase())
}

/// The URL that `source` gives, or else `default`.
fn url_or(url: Option<String>, source: &str, default: Upstream) -> Result<Option<Upstream>> {
    url.map_or(Ok(default), |url| url.parse().with_context(|| format!("{source} is not a base URL")))
        .map(Some)
}

fn home() -> PathBuf {
    std::env::home_dir().unwrap_or_default()
}

/// `name` in the working folder and in each above it.
fn upwards(name: &str) -> Result<Vec<PathBuf>> {
    Ok(std::env::current_dir()?.ancestors().map(|folder| folder.join(name)).collect())
}

/// The text of a file, which is empty if there is none.
fn read(path: &Path) -> Result<String> {
    use std::io::ErrorKind::{IsADirectory, NotADirectory, NotFound};
    match std::fs::read_to_string(path) {
        Err(cause) if matches!(cause.kind(), NotFound | NotADirectory | IsADirectory) => Ok(String::new()),
        text => Ok(text
            .with_context(|| format!("cannot read {}", path.display()))?
            .trim_start_matches('\u{feff}')
            .into()),
    }
}

/// A file of settings, in JSON that may have comments.
fn read_json(path: &Path) -> Result<Value> {
    let text = read(path)?;
    let text = if text.trim().is_empty() { "null" } else { &text };
    json5::from_str(text).map_err(|_| anyhow::anyhow!("{} is not JSON", path.display()))
}

/// Fails if one of the `.env` files that a program may load sets a variable that the environment does not.
fn check_env_files(paths: impl IntoIterator<Item = PathBuf>, names: &[&str]) -> Result<()> {
    for path in paths {
        let text = read(&path)?;
        let set = text
            .lines()
            .filter_map(|line| Some(line.trim().trim_start_matches("export ").split_once('=')?.0.trim()));
        if let Some(name) = set.into_iter().find(|name| names.contains(name) && variable(name).is_none()) {
            bail!("{} sets {name}", path.display());
        }
    }
    Ok(())
}
