//! `prices`: newer prices from LiteLLM's table.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use tersec::Config;
use ureq::tls::{RootCerts, TlsConfig};

use crate::figures::counted;
use crate::settings::{Flags, PricesFile};
use crate::table::wrapped;
use crate::{files, say};

const TABLE: &str =
    "https://raw.githubusercontent.com/BerriAI/litellm/main/model_prices_and_context_window.json";
const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Args)]
pub struct Prices {
    /// LiteLLM's table, as a file or an address; - is standard input
    #[arg(default_value = TABLE)]
    table: String,
    #[command(flatten)]
    destination: Flags<PricesFile>,
}

impl Prices {
    pub fn run(self) -> Result<()> {
        let path = self.destination.config()?.prices_file.or_else(Config::usual_prices_file);
        let path = path.context("you have no folder for settings; name a file with --prices")?;
        let table = if self.table.starts_with("http://") || self.table.starts_with("https://") {
            fetch(&self.table).with_context(|| format!("cannot fetch {}", self.table))?
        } else {
            files::read(Some(Path::new(&self.table)))?
        };
        let new = tersec::new_prices(&table).context(self.table)?;
        if let Some(folder) = path.parent() {
            std::fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
        }
        files::write(&path, &new.file)?;
        let when = if Config::usual_prices_file().as_ref() == Some(&path) {
            "Every command uses them from its next start."
        } else {
            "They are used wherever --prices or TERSEC_PRICES names that file."
        };
        let models = counted(new.models.len() as u64, "model");
        say(format_args!("New prices for {models} are in {}\n{}", path.display(), wrapped(when)))
    }
}

fn fetch(address: &str) -> Result<String> {
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
    let agent =
        ureq::Agent::config_builder().tls_config(tls).timeout_global(Some(TIMEOUT)).build().new_agent();
    let body = agent.get(address).call()?.into_body();
    Ok(body.into_with_config().limit(tersec::MAX_REQUEST_BYTES as u64).read_to_string()?)
}
