//! Claude Code. The `env` of its settings files wins over the environment, and `--settings` over all but a managed file.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};
use tersec::exchange::Vendor;

use super::{Launch, home, is_on, read_json, upwards, url_or, variable};
use crate::upstream::Upstream;

const BASE: &str = "ANTHROPIC_BASE_URL";
const MANAGED: [&str; 3] =
    ["/etc/claude-code", "/Library/Application Support/ClaudeCode", r"C:\Program Files\ClaudeCode"];

pub(super) fn point(launch: &mut Launch) -> Result<()> {
    let own = variable("CLAUDE_CONFIG_DIR").map(PathBuf::from);
    let user = [
        own.clone().unwrap_or_else(home).join(".claude.json"),
        own.unwrap_or(home().join(".claude")).join("settings.json"),
    ];
    let managed = MANAGED.map(|folder| PathBuf::from(folder).join("managed-settings.json"));
    let project = [upwards(".claude/settings.json")?, upwards(".claude/settings.local.json")?].concat();

    let mut base = variable(BASE);
    let mut is_in_file = false;
    // Why that may not be the URL that Claude Code would use.
    let mut doubt = None;
    let mut switches: Vec<_> = std::env::vars_os()
        .filter_map(|(name, it)| name.into_string().ok().zip(it.into_string().ok()))
        .collect();
    let given = launch.values(&["--settings"]);
    for path in user.iter().chain(project.iter().filter(|path| !user.contains(path))).chain(&managed) {
        let env = read_json(path)?["env"].as_object().cloned().unwrap_or_default();
        switches.extend(
            env.iter().map(|(name, it)| (name.clone(), it.as_str().map_or(it.to_string(), str::to_owned))),
        );
        let Some(url) = env.get(BASE).and_then(Value::as_str) else { continue };
        ensure!(!managed.contains(path), "{} sets {BASE}, and nothing overrides that file", path.display());
        // Whether a project's file counts depends on trust, and on where the project starts.
        if doubt.is_none() && !user.contains(path) {
            doubt = Some(format!("{} sets {BASE}", path.display()));
        }
        base = Some(url.into());
        is_in_file = true;
    }
    let clouds = ["BEDROCK", "VERTEX", "FOUNDRY", "MANTLE", "ANTHROPIC_AWS"]
        .map(|name| format!("CLAUDE_CODE_USE_{name}"));
    if let Some((name, _)) = switches.iter().find(|(name, value)| clouds.contains(name) && is_on(value)) {
        bail!("{name} is set; start `tersec serve --upstream URL`, and point that cloud's base URL at it");
    }
    for settings in &given {
        let text = if settings.trim_start().starts_with('{') {
            settings.clone()
        } else {
            super::read(settings.as_ref())?
        };
        ensure!(
            !is_in_file && !text.contains(BASE),
            "--settings is given, and settings set {BASE}; export it instead"
        );
    }
    if is_in_file && !launch.values(&["--setting-sources", "--bare"]).is_empty() {
        doubt = Some(format!("a settings file sets {BASE}, and the arguments may switch that file off"));
    }
    let own = doubt.map_or_else(|| url_or(base, BASE, Upstream::of(Vendor::Anthropic)), |doubt| bail!(doubt));
    let url = launch.mount(own)?;
    if is_in_file {
        launch.arguments.splice(..0, ["--settings".into(), json!({"env": {BASE: url}}).to_string().into()]);
    }
    launch.variables.push((BASE, url));
    Ok(())
}
