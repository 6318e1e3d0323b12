//! opencode. It prints its merged settings itself, and takes a last layer of them from its environment.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};

use super::{Launch, url_or, variable};
use crate::upstream::Upstream;

const LAYER: &str = "OPENCODE_CONFIG_CONTENT";
/// Its providers whose endpoints are known: each one's id, the variable that moves it, and its default.
const PROVIDERS: [(&str, &str, &str); 3] = [
    ("anthropic", "ANTHROPIC_BASE_URL", "https://api.anthropic.com/v1"),
    ("openai", "OPENAI_BASE_URL", "https://api.openai.com/v1"),
    ("google", "", "https://generativelanguage.googleapis.com/v1beta"),
];

pub(super) fn point(launch: &mut Launch) -> Result<()> {
    let printed = Command::new(&launch.program).args(["debug", "config"]).stdin(Stdio::null()).output();
    let printed = printed.with_context(|| format!("cannot run {}", launch.program.display()))?;
    let settings: Value =
        serde_json::from_slice(&printed.stdout).context("`opencode debug config` printed no JSON")?;
    let mut layer: Value = variable(LAYER)
        .map_or(Ok(json!({})), |it| json5::from_str(&it))
        .map_err(|_| anyhow!("{LAYER} is not JSON"))?;

    let own = settings["provider"].as_object().into_iter().flatten().map(|(id, _)| id.as_str());
    let ids: std::collections::BTreeSet<_> = own.chain(PROVIDERS.map(|(id, ..)| id)).collect();
    for id in ids {
        let provider = &settings["provider"][id];
        let known = PROVIDERS.iter().find(|known| known.0 == id);
        let url = provider["options"]["baseURL"].as_str().or(provider["api"].as_str()).map(str::to_owned);
        // Any other provider is left as it is, and so is a URL that opencode has yet to fill in.
        let own = match (url, known) {
            (Some(url), _) if url.contains('{') => continue,
            (Some(url), _) => {
                url.parse().map(Some).with_context(|| format!("the baseURL of {id} is not a base URL"))
            }
            (None, Some((_, name, default))) => url_or(variable(name), name, Upstream::known(default)),
            (None, None) => continue,
        };
        let pointer = ["provider", id, "options"].into_iter().try_fold(&mut layer, |layer, key| {
            ensure!(layer.is_object(), "{LAYER} is not an object at {key}");
            Ok(layer.as_object_mut().expect("it was checked").entry(key).or_insert(json!({})))
        })?;
        ensure!(pointer.is_object(), "the options of {id} are not an object");
        pointer["baseURL"] = launch.mount(own)?.into();
    }
    launch.variables.push((LAYER, layer.to_string()));
    Ok(())
}
