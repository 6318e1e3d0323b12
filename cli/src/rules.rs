//! `rules suggest`, `accept` and `undo`, and the checked choices of `choose`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use serde::{Deserialize, Serialize};
use tersec::{Compiler, Config};

use crate::logs::Sources;
use crate::settings::{Flags, Planning, RulesFile};
use crate::table::{percent, table, wrapped};
use crate::{files, say, say_json, scorers};

const VERSION: u32 = 1;

#[derive(Subcommand)]
pub enum Rules {
    /// Propose an edit to the rules from finished conversations; nothing changes yet
    Suggest(Box<Suggest>),
    /// Make the proposed edit
    Accept(Flags<RulesFile>),
    /// Take back the last accepted edit
    Undo(Flags<RulesFile>),
}

const DEFAULT_FILE: &str = "tersec.rules";

#[derive(Args)]
pub struct Suggest {
    /// Conversations, or folders of them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// A file of records to count recalls from as well
    #[arg(long, value_name = "FILE")]
    records: Vec<PathBuf>,
    /// Print the proposal as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    planning: Flags<Planning>,
}

/// A change of the rules file, kept beside it: proposed, or accepted and so undoable.
#[derive(Serialize, Deserialize)]
struct Edit {
    version: u32,
    /// `None` is no file at all.
    from: Option<String>,
    to: Option<String>,
}

impl Rules {
    pub fn run(self) -> Result<()> {
        match self {
            Self::Suggest(command) => command.run(),
            Self::Accept(flags) => apply(&take_file(&mut flags.config()?), "proposed", Some("undo")),
            Self::Undo(flags) => apply(&take_file(&mut flags.config()?), "undo", None),
        }
    }
}

/// The rules file that is being edited, which need not exist yet.
fn take_file(config: &mut Config) -> PathBuf {
    config.rules_file.take().unwrap_or(DEFAULT_FILE.into())
}

fn current(rules: &Path) -> Result<Option<String>> {
    rules.exists().then(|| files::read(Some(rules))).transpose()
}

/// Makes the edit stored under the suffix `edit`, and stores its reverse under `reverse`.
fn apply(rules: &Path, edit: &str, reverse: Option<&str>) -> Result<()> {
    let path = rules.with_added_extension(edit);
    ensure!(path.exists(), "there is nothing to do: {} does not exist", path.display());
    let Edit { version, from, to } =
        serde_json::from_str(&files::read(Some(&path))?).with_context(|| path.display().to_string())?;
    ensure!(
        version == VERSION,
        "{} has version {version}, and this release reads version {VERSION}",
        path.display()
    );
    ensure!(
        current(rules)? == from,
        "{} has changed since {} was written, so it is left as it is",
        rules.display(),
        path.display()
    );
    if let Some(suffix) = reverse {
        Compiler::builder().rules(to.as_deref().unwrap_or_default()).build().context("the proposed rules")?;
        files::write(
            &rules.with_added_extension(suffix),
            &serde_json::to_string_pretty(&Edit { version, from: to.clone(), to: from })?,
        )?;
    }
    to.map_or_else(|| Ok(std::fs::remove_file(rules)?), |text| files::write(rules, &text))?;
    std::fs::remove_file(path)?;
    say(format_args!("Changed {}.", rules.display()))
}

impl Suggest {
    fn run(self) -> Result<()> {
        let mut config = self.planning.config()?;
        let path = take_file(&mut config);
        let (compiler, from) = (Compiler::builder().config(config).build()?, current(&path)?);
        let recordings: Vec<_> = Sources::of(&self.paths).each(&compiler, |_, recording| Ok(recording))?;
        let old = from.clone().unwrap_or_default();
        let found = tersec::rules::suggest(&compiler, &old, &recordings, &scorers::records(&self.records)?)?;
        if found.rules != old {
            let edit = Edit { version: VERSION, from, to: Some(found.rules.clone()) };
            files::write(&path.with_added_extension("proposed"), &serde_json::to_string_pretty(&edit)?)?;
        }
        if self.json {
            return say_json(&found);
        }
        if found.rules == old {
            return say(format_args!(
                "Nothing recurs in the {} conversations tallied, so there is no rule to propose.",
                found.tallied
            ));
        }
        let missing_from = |text: &str, other: &str, sign| {
            text.lines()
                .filter(|line| !other.lines().any(|kept| kept == *line))
                .map(|line| format!("{sign} {line}\n"))
                .collect::<String>()
        };
        let rows = [("current", found.before), ("proposed", found.after)].map(|(name, outcome)| {
            vec![
                name.into(),
                format!("${:.4}", outcome.dollars),
                percent(outcome.recalls as f64, outcome.requests as f64),
            ]
        });
        let advice = format!(
            "Learnt from {} conversations and replayed on {} others. To make this edit: tersec rules accept --rules {}",
            found.tallied,
            found.replayed,
            path.display()
        );
        let changes = crate::table::printable(
            &(missing_from(&old, &found.rules, '-') + &missing_from(&found.rules, &old, '+')),
        );
        say(format_args!(
            "{changes}\n{}\n\n{}",
            table(&[("rules", 10), ("input", 0), ("recalls", 0)], rows),
            wrapped(&advice)
        ))
    }
}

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
    planning: Flags<Planning>,
}

impl Choose {
    pub fn run(self) -> Result<()> {
        let (compiler, request) = (self.planning.builder()?.build()?, files::read(self.file.as_deref())?);
        let models: Vec<_> =
            self.candidate.iter().map(|model| model.split_once('=').unwrap_or((model, ""))).collect();
        let choice = if models.is_empty() {
            compiler.choose_bundle(&request)
        } else {
            compiler.route(&request, &models)
        }?;
        files::append(self.records.as_deref(), std::slice::from_ref(&choice.record))?;
        say_json(&serde_json::json!({"chosen": choice.chosen, "check": choice.record.check}))
    }
}
