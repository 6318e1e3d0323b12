//! `choose`: the sidecar's checked choice of a bundle or a model.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use tersec::{Choice, RecordFile, measure};

use crate::settings::{Advised, Flags};
use crate::{files, say_json, warn};

#[derive(Args)]
pub struct Choose {
    /// The request [default: standard input]
    file: Option<PathBuf>,
    /// Append the choice's record to this file
    #[arg(long, value_name = "FILE")]
    records: Option<PathBuf>,
    #[command(flatten)]
    planning: Flags<Advised>,
}

impl Choose {
    pub fn run(self) -> Result<()> {
        let compiler = self.planning.builder()?.build()?;
        let request = files::read(self.file.as_deref())?;
        let config = compiler.config();
        let chooses_model =
            self.planning.has("candidate") || config.bundles.is_empty() && !config.candidates.is_empty();
        let choice = if chooses_model {
            let models: Vec<_> =
                config.candidates.iter().map(|(name, purpose)| (&**name, &**purpose)).collect();
            compiler.route(&request, &models)?
        } else {
            compiler.choose_bundle(&request)?
        };
        if let Some(warning) = measure::take_sidecar_activity(&compiler).warning {
            warn(warning);
        }
        let Choice { chosen, record, .. } = choice;
        if let Some(path) = &self.records {
            RecordFile::new(path).append(std::slice::from_ref(&record))?;
        }
        say_json(&serde_json::json!({"chosen": chosen, "check": record.check, "record": record}))
    }
}
