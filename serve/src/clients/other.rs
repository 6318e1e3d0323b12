//! Any other program, by the variables that the official SDKs read.

use anyhow::Result;
use tersec::exchange::{Caller, Vendor};

use super::{Launch, check_env_files, upwards, url_or, variable};
use crate::upstream::Upstream;

/// Each API's variables. The later ones are read by frameworks, and are changed only where they are set.
const APIS: [(Vendor, &[&str]); 3] = [
    (Vendor::Anthropic, &["ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"]),
    (Vendor::OpenAi, &["OPENAI_BASE_URL", "OPENAI_API_BASE"]),
    (Vendor::Google, &["GOOGLE_GEMINI_BASE_URL"]),
];

pub(super) fn point(launch: &mut Launch) -> Result<()> {
    let files = [upwards(".env")?, upwards(".env.local")?].concat();
    for (vendor, names) in APIS {
        let set: Vec<_> = names.iter().copied().filter(|name| variable(name).is_some()).collect();
        for name in if set.is_empty() { &names[..1] } else { &set[..] } {
            let own = check_env_files(files.clone(), names)
                .and_then(|()| url_or(variable(name), name, Upstream::of(vendor)));
            let url = launch.mount(own)?;
            launch.variables.push((name, url));
        }
    }
    if let Some(folder) = std::env::current_dir()?.file_name() {
        launch.name_caller(Caller::PROJECT_HEADER, &folder.to_string_lossy());
    }
    Ok(())
}
