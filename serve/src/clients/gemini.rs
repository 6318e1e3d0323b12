//! Gemini CLI. Only with an API key does it use the Gemini API, and the base URL in its environment.

use std::time::SystemTime;

use anyhow::{Result, ensure};
use tersec::exchange::{Caller, Vendor};

use super::{Launch, check_env_files, home, is_on, read_json, upwards, url_or, variable};
use crate::upstream::Upstream;

const BASE: &str = "GOOGLE_GEMINI_BASE_URL";
const WITH_KEY: [&str; 2] = ["gemini-api-key", "gateway"];

pub(super) fn point(launch: &mut Launch) -> Result<()> {
    let home = variable("GEMINI_CLI_HOME").map_or_else(home, Into::into);
    let mut logins = Vec::new();
    for path in [
        home.join(".gemini/settings.json"),
        ".gemini/settings.json".into(),
        "/etc/gemini-cli/settings.json".into(),
    ] {
        logins.extend(read_json(&path)?["security"]["auth"]["selectedType"].as_str().map(str::to_owned));
    }
    let is_switched = ["GOOGLE_GENAI_USE_VERTEXAI", "GOOGLE_GENAI_USE_GCA"]
        .into_iter()
        .filter_map(variable)
        .any(|it| is_on(&it));
    let uses_key = logins
        .last()
        .map_or(!is_switched && variable("GEMINI_API_KEY").is_some(), |it| WITH_KEY.contains(&&**it));
    ensure!(
        uses_key,
        "it is not set up with a Gemini API key, and its Google login and Vertex AI use other hosts"
    );

    let files =
        [upwards(".gemini/.env")?, upwards(".env")?, vec![home.join(".gemini/.env"), home.join(".env")]]
            .concat();
    let own = check_env_files(files, &[BASE])
        .and_then(|()| url_or(variable(BASE), BASE, Upstream::of(Vendor::Google)));
    let url = launch.mount(own)?;
    launch.variables.push((BASE, url));
    // Its requests name no session, so each run is one.
    launch.name_caller(Caller::SESSION_HEADER, &format!("{} {:?}", std::process::id(), SystemTime::now()));
    // With a base URL and no login in its settings, it would pick one that it then refuses.
    if logins.is_empty() {
        launch.variables.push(("GEMINI_CLI_AUTH_OVERRIDE", WITH_KEY[0].into()));
    }
    Ok(())
}
