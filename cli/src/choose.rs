//! `choose`: the sidecar's checked choice of a bundle or a model.

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::settings::{Advised, Flags};
use crate::{files, records, say_json};

#[derive(Args)]
pub struct Choose {
    /// The request [default: standard input]
    file: Option<PathBuf>,
    /// Choose a model among these, each as NAME or NAME=WHAT IT IS GOOD FOR [default: choose a bundle]
    #[arg(long, value_name = "MODEL")]
    candidate: Vec<String>,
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
        let models: Vec<_> =
            self.candidate.iter().map(|model| model.split_once('=').unwrap_or((model, ""))).collect();
        let choice = if models.is_empty() {
            compiler.choose_bundle(&request)?
        } else {
            compiler.route(&request, &models)?
        };
        if let Some(path) = &self.records {
            records::append(path, std::slice::from_ref(&choice.record))?;
        }
        say_json(&serde_json::json!({"chosen": choice.chosen, "check": choice.record.check}))
    }
}
