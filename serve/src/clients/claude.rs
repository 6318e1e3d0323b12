//! Claude Code. The `env` of its settings files wins over the environment, and `--settings` over all but a managed file.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Result, anyhow, bail, ensure};
use serde_json::{Value, json};
use tersec::exchange::Vendor;

use super::{
    Launch, NODE_AUTHORITIES, home, is_on, read, read_json, upwards, url_or, variable, with_loopback,
};
use crate::network::Network;
use crate::upstream::Upstream;

const BASE: &str = "ANTHROPIC_BASE_URL";
const MANAGED: [&str; 3] =
    ["/etc/claude-code", "/Library/Application Support/ClaudeCode", r"C:\Program Files\ClaudeCode"];
const CLOUDS: [&str; 5] = ["BEDROCK", "VERTEX", "FOUNDRY", "MANTLE", "ANTHROPIC_AWS"];
/// Each in the order in which it reads them.
const PROXIES: [&str; 4] = ["https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY"];
const EXEMPTIONS: [&str; 2] = ["no_proxy", "NO_PROXY"];
/// What it may turn off behind a base URL that is not Anthropic's.
const FEATURES: [(&str, &str); 2] =
    [("ENABLE_TOOL_SEARCH", "true"), ("CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING", "1")];

/// The sessions that a command has put in the background, which still need its proxy.
pub(crate) struct Sessions {
    program: OsString,
    /// Holds a folder for each session, with what it was started with.
    jobs: PathBuf,
    url: String,
    /// The command line asks for one.
    is_asked_for: bool,
}

/// Its variables, as it will have them.
struct Environment(BTreeMap<String, (String, Source)>);

#[derive(Clone, PartialEq)]
enum Source {
    Process,
    User,
    /// Whether a project's file counts depends on trust, and on where the project starts.
    Project(PathBuf),
    Flag,
    Managed(PathBuf),
}

pub(super) fn point(launch: &mut Launch) -> Result<()> {
    let environment = Environment::read(launch)?;
    for name in CLOUDS.map(|cloud| format!("CLAUDE_CODE_USE_{cloud}")) {
        if environment.get(&name).is_some_and(is_on) {
            bail!("{name} is set; start `tersec serve`, and point that cloud's base URL at it");
        }
    }
    if let Source::Managed(path) = environment.source(BASE) {
        bail!("{} sets {BASE}, and nothing overrides that file", path.display());
    }
    launch.network = environment.network()?;

    let may_skip_files = !launch.values(&["--setting-sources", "--bare"]).is_empty();
    let own = if may_skip_files && *environment.source(BASE) != Source::Process {
        Err(anyhow!("a settings file sets {BASE}, and the arguments may switch that file off"))
    } else {
        environment.certain(&[BASE]).and_then(|url| url_or(url, BASE, Upstream::of(Vendor::Anthropic)))
    };
    let url = launch.mount(own)?;
    let mut changes = BTreeMap::from([(BASE, url.clone())]);
    if launch.network.proxy.is_some() {
        let exempt = with_loopback(environment.certain(&EXEMPTIONS)?);
        changes.extend(EXEMPTIONS.map(|name| (name, exempt.clone())));
    }
    let is_in_settings = changes.keys().any(|name| *environment.source(name) != Source::Process);
    let has_settings = !launch.values(&["--settings"]).is_empty();
    ensure!(
        !(is_in_settings && has_settings),
        "--settings is given, and settings set {BASE} or NO_PROXY; export that instead"
    );
    // A background session keeps its arguments, but may get the environment of whoever started the first one.
    let is_background = !launch.values(&["--bg", "--background"]).is_empty();
    if is_in_settings || is_background && !has_settings {
        let settings = json!({"env": changes});
        launch.arguments.splice(..0, ["--settings".into(), settings.to_string().into()]);
    }

    if environment.get(BASE).is_none() && environment.get("CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS").is_none()
    {
        let unset = FEATURES.into_iter().filter(|(name, _)| environment.get(name).is_none());
        launch.variables.extend(unset.map(|(name, value)| (name, value.to_owned())));
    }
    launch.variables.push((BASE, url.clone()));
    let program = launch.program.clone();
    launch.sessions =
        Some(Sessions { program, jobs: folder().join("jobs"), url, is_asked_for: is_background });
    Ok(())
}

impl Sessions {
    /// Whether the command, which has ended, left any.
    pub fn were_left(&self) -> bool {
        self.is_asked_for || self.are_running()
    }

    /// This blocks while Claude Code is asked.
    pub fn are_running(&self) -> bool {
        let jobs = std::fs::read_dir(&self.jobs).into_iter().flatten().flatten();
        let uses_proxy =
            |job: &Path| read(&job.join("state.json")).is_ok_and(|state| state.contains(&self.url));
        let own: Vec<_> = jobs.filter(|job| uses_proxy(&job.path())).map(|job| job.file_name()).collect();
        if own.is_empty() {
            return false;
        }
        let listing = Command::new(&self.program).args(["agents", "--json"]).stdin(Stdio::null()).output();
        let Ok(listing) = listing else { return false };
        let running: Vec<Value> = serde_json::from_slice(&listing.stdout).unwrap_or_default();
        running.iter().filter_map(|session| session["id"].as_str()).any(|id| own.contains(&id.into()))
    }
}

impl Environment {
    fn read(launch: &Launch) -> Result<Self> {
        let config = variable("CLAUDE_CONFIG_DIR").map_or_else(home, PathBuf::from);
        let user = [config.join(".claude.json"), folder().join("settings.json")];
        let project = [upwards(".claude/settings.json")?, upwards(".claude/settings.local.json")?].concat();

        let mut environment = Self(BTreeMap::new());
        for (name, value) in std::env::vars_os() {
            if let (Ok(name), Ok(value)) = (name.into_string(), value.into_string()) {
                environment.0.insert(name, (value, Source::Process));
            }
        }
        for path in &user {
            environment.lay(&read_json(path)?, &Source::User);
        }
        for path in project.into_iter().filter(|path| !user.contains(path)) {
            environment.lay(&read_json(&path)?, &Source::Project(path));
        }
        for given in launch.values(&["--settings"]) {
            let settings = if given.trim_start().starts_with('{') {
                json5::from_str(&given).map_err(|_| anyhow!("--settings is not JSON"))?
            } else {
                read_json(given.as_ref())?
            };
            environment.lay(&settings, &Source::Flag);
        }
        for path in MANAGED.map(|folder| Path::new(folder).join("managed-settings.json")) {
            environment.lay(&read_json(&path)?, &Source::Managed(path));
        }
        Ok(environment)
    }

    fn lay(&mut self, settings: &Value, source: &Source) {
        for (name, value) in settings["env"].as_object().into_iter().flatten() {
            let value = value.as_str().map_or(value.to_string(), str::to_owned);
            // What a project only repeats is in no doubt.
            let repeats = matches!(source, Source::Project(_)) && self.get(name) == Some(&value);
            let source = if repeats { Source::User } else { source.clone() };
            self.0.insert(name.clone(), (value, source));
        }
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(|(value, _)| value.as_str()).filter(|value| !value.is_empty())
    }

    fn source(&self, name: &str) -> &Source {
        self.0.get(name).map_or(&Source::Process, |(_, source)| source)
    }

    /// The first of `names` that is set. It is an error if that rests on a file which may not count.
    fn certain(&self, names: &[&str]) -> Result<Option<String>> {
        // A project may also empty what the user has set.
        let counts = |name: &str| self.get(name).is_some() || matches!(self.source(name), Source::Project(_));
        let Some(name) = names.iter().find(|name| counts(name)) else { return Ok(None) };
        if let Source::Project(path) = self.source(name) {
            bail!(
                "{} sets {name}, which counts only if the project is trusted; export it too",
                path.display()
            );
        }
        Ok(self.get(name).map(str::to_owned))
    }

    fn network(&self) -> Result<Network> {
        let path = |name| self.certain(&[name]).map(|path| path.map(PathBuf::from));
        let identity = path("CLAUDE_CODE_CLIENT_CERT")?.zip(path("CLAUDE_CODE_CLIENT_KEY")?);
        let proxy = self.certain(&PROXIES)?;
        let exempt = if proxy.is_some() { self.certain(&EXEMPTIONS)? } else { None };
        Ok(Network {
            proxy,
            exempt: exempt.unwrap_or_default(),
            authorities: path(NODE_AUTHORITIES)?,
            identity: identity.map(Into::into),
        })
    }
}

fn folder() -> PathBuf {
    variable("CLAUDE_CONFIG_DIR").map_or(home().join(".claude"), PathBuf::from)
}
