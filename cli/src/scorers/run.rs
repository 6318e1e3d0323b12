//! What those commands do.

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressStyle};
use tersec::Scored;
use tersec_eval::Relevance;

use super::{Images, Models, Score};
use crate::table::Column::{Number, Text};
use crate::table::table;
use crate::{files, say, warn};

impl Score {
    pub fn run(self) -> Result<()> {
        let source = files::read(Some(&self.file))?;
        let scorers = self.scoring.config()?.scorers.scorers()?;
        let Scored { value, fallback, .. } = scorers
            .score(&source, &self.message, &self.description)
            .with_context(|| self.file.display().to_string())?;
        if let Some(fallback) = fallback {
            warn(fallback);
        }
        if !(0.0..=100.0).contains(&value) {
            warn(format!(
                "a score is from 0 to 100, so a compile would take this as {}",
                value.clamp(0.0, 100.0)
            ));
        }
        // The scorer probably returns a chance.
        if 0.0 < value && value < 1.0 {
            warn("a score is from 0 to 100, and an image counts as needed from 65");
        }
        say(value)
    }
}

impl Models {
    pub fn run(self) -> Result<()> {
        let Self::Pull { embedding_only, folder } = self;
        let scorers = folder.config()?.scorers.scorers()?;
        let bar = ProgressBar::new(0)
            .with_style(ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}")?);
        let folder = scorers.pull(!embedding_only, |name, done, size| {
            bar.set_message(name.to_owned());
            bar.set_length(size.unwrap_or(done));
            bar.set_position(done);
        })?;
        bar.finish_and_clear();
        say(folder.display())
    }
}

impl Images {
    pub fn run(self) -> Result<()> {
        let labelled = files::read(Some(&self.file))?;
        let relevance = Relevance::read(&labelled).with_context(|| self.file.display().to_string())?;
        let scored = relevance.scored(&self.scoring.config()?.scorers.scorers()?);
        if let Some(fallback) = &scored.fallback {
            warn(fallback);
        }
        if self.decisions {
            for conversation in &scored.decisions {
                say(serde_json::to_string(conversation)?)?;
            }
            return Ok(());
        }
        let rows = relevance.baselines().into_iter().chain([scored]).map(|way| {
            vec![
                way.name.into(),
                format!("{:.3}", way.recall),
                format!("{:.3}", way.sent),
                format!("{:.2}", way.millis),
            ]
        });
        say(table(&[Text("", 20), Number("recall"), Number("sent"), Number("ms a turn")], rows))
    }
}
