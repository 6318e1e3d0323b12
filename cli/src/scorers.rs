//! The commands `score`, `models`, `records` and `bench images`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use indicatif::{ProgressBar, ProgressStyle};
use tersec::bench::Relevance;
use tersec::{Record, Summary};

use crate::settings::{Flags, ModelFolder, Scoring};
use crate::table::table;
use crate::{files, say, say_json, warn};

#[derive(Args)]
pub struct Score {
    /// A Python file with `def score(message, image)`
    file: PathBuf,
    /// The user's message
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    message: String,
    /// The image's description
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    description: String,
    #[command(flatten)]
    scoring: Flags<Scoring>,
}

impl Score {
    pub fn run(self) -> Result<()> {
        let source = files::read(Some(&self.file))?;
        let scored =
            self.scoring.config()?.scorers.scorers()?.score(&source, &self.message, &self.description);
        let scored = scored.with_context(|| self.file.display().to_string())?;
        scored.fallback.into_iter().for_each(warn);
        if !(0.0..=100.0).contains(&scored.value) {
            warn(format!(
                "a score is from 0 to 100, so a compile would take this as {}",
                scored.value.clamp(0.0, 100.0)
            ));
        }
        if 0.0 < scored.value && scored.value < 1.0 {
            warn("a score is from 0 to 100, and an image counts as needed from 65");
        }
        say(scored.value)
    }
}

#[derive(Subcommand)]
pub enum Models {
    /// Fetch the models from the Hugging Face hub (850 MB), and print their folder
    Pull {
        /// Only the embedding model (90 MB), which is all that the default scorer uses
        #[arg(long)]
        embedding_only: bool,
        #[command(flatten)]
        folder: Flags<ModelFolder>,
    },
}

impl Models {
    pub fn run(self) -> Result<()> {
        let Self::Pull { embedding_only, folder } = self;
        let bar = ProgressBar::new(0)
            .with_style(ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}")?);
        let folder = folder.config()?.scorers.scorers()?.pull(!embedding_only, |name, done, size| {
            bar.set_message(name.to_owned());
            bar.set_length(size.unwrap_or(done));
            bar.set_position(done);
        })?;
        bar.finish_and_clear();
        say(folder.display())
    }
}

#[derive(Args)]
pub struct Records {
    /// Files of records, as `compile --records` writes them
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

impl Records {
    pub fn run(self) -> Result<()> {
        say_json(&Summary::of(&records(&self.files)?))
    }
}

pub fn records(paths: &[PathBuf]) -> Result<Vec<Record>> {
    let read = |path: &PathBuf| {
        Record::read_lines(&files::read(Some(path))?).with_context(|| path.display().to_string())
    };
    Ok(paths.iter().map(read).collect::<Result<Vec<_>>>()?.concat())
}

#[derive(Args)]
pub struct Images {
    /// JSON Lines of conversations whose turns name the images that they need
    file: PathBuf,
    /// Print a line for each conversation: for each turn, the ids of the earlier images included
    #[arg(long)]
    decisions: bool,
    #[command(flatten)]
    scoring: Flags<Scoring>,
}

impl Images {
    pub fn run(self) -> Result<()> {
        let relevance = Relevance::read(&files::read(Some(&self.file))?)
            .with_context(|| self.file.display().to_string())?;
        let scored = relevance.scored(&self.scoring.config()?.scorers.scorers()?);
        scored.fallback.iter().for_each(warn);
        if self.decisions {
            return scored.decisions.iter().try_for_each(|turns| say(serde_json::to_string(turns)?));
        }
        let rows = relevance.baselines().into_iter().chain([scored]);
        let rows = rows.map(|way| {
            vec![
                way.name.into(),
                format!("{:.3}", way.recall),
                format!("{:.3}", way.sent),
                format!("{:.2}", way.millis),
            ]
        });
        say(table(&[("", 20), ("recall", 0), ("sent", 0), ("ms a turn", 0)], rows))
    }
}
