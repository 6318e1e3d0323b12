//! Codex. Its endpoint is its model provider's, in layers of TOML, and `-c` overrides them all.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use toml::{Table, Value};

use super::{Launch, home, read, upwards, variable};

const BUILT_IN: &str = "openai";
const KEYS: [&str; 3] = ["model_provider", "openai_base_url", "profile"];

pub(super) fn point(launch: &mut Launch) -> Result<()> {
    launch.network.authorities = variable("CODEX_CA_CERTIFICATE").map(PathBuf::from);
    let folder = variable("CODEX_HOME").map_or(home().join(".codex"), PathBuf::from);
    let profiles = launch
        .values(&["-p", "--profile"])
        .into_iter()
        .map(|name| folder.join(format!("{name}.config.toml")));
    let files: Vec<_> =
        ["/etc/codex/config.toml".into(), folder.join("config.toml")].into_iter().chain(profiles).collect();
    let mut layers = Vec::<Table>::new();
    for path in &files {
        layers.push(read(path)?.parse().map_err(|_| anyhow!("{} is not TOML", path.display()))?);
    }
    for (key, value) in
        launch.values(&["-c", "--config"]).iter().filter_map(|setting| setting.split_once('='))
    {
        // A value that is not TOML is taken as a string.
        layers.extend(format!("{key}={value}").parse().or(format!("{key}={}", Value::from(value)).parse()));
    }
    let others = upwards(".codex/config.toml")?.into_iter().chain(["/etc/codex/managed_config.toml".into()]);
    for path in others.filter(|path| !files.contains(path) && *path != home().join(".codex/config.toml")) {
        let text = read(&path)?;
        ensure!(!KEYS.iter().any(|key| text.contains(key)), "{} may set the provider", path.display());
    }
    ensure!(
        launch.values(&["--oss", "--remote"]).is_empty(),
        "with --oss or --remote, it picks its own server"
    );

    let setting = |path: &[&str]| {
        let find = |layer: &Table| {
            path[1..].iter().try_fold(layer.get(path[0])?, |it, key| it.get(key))?.as_str().map(str::to_owned)
        };
        layers.iter().rev().find_map(find)
    };
    ensure!(
        setting(&["profile"]).is_none(),
        "its settings select a `profile`; give that with --profile instead"
    );
    let provider = setting(&["model_provider"]).unwrap_or(BUILT_IN.into());
    let path = if provider == BUILT_IN {
        vec!["openai_base_url"]
    } else {
        vec!["model_providers", &provider, "base_url"]
    };
    let key = path.join(".");
    let url = setting(&path);
    ensure!(provider == BUILT_IN || url.is_some(), "its provider {provider:?} has no `base_url`");
    let own = match url {
        Some(url) => url.parse().map(Some).with_context(|| format!("{key} is not a base URL")),
        None if variable("OPENAI_BASE_URL").is_some() => {
            Err(anyhow!("OPENAI_BASE_URL is set, which only some versions read"))
        }
        None => Ok(None),
    };
    let setting = format!("{key}={}", Value::from(launch.mount(own)?));
    let end = launch.end_of_flags();
    launch.arguments.splice(end..end, ["-c".into(), setting.into()]);
    Ok(())
}
