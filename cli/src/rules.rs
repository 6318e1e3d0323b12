//! `rules suggest`, `accept` and `undo`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use serde::{Deserialize, Serialize};
use tersec::{Compiler, Config};
use tersec_eval::Suggestion;

use crate::figures::{dollars, guesses};
use crate::logs::Sources;
use crate::settings::{Advised, Flags, RulesFile};
use crate::table::Column::{Number, Text};
use crate::table::{percent, printable, table, wrapped};
use crate::{files, records, say, say_json, warn};

const DEFAULT_FILE: &str = "tersec.rules";
/// The endings of the files that hold an [`Edit`].
const PROPOSED: &str = "proposed";
const UNDO: &str = "undo";
const EDIT_VERSION: u32 = 1;

#[derive(Subcommand)]
pub enum Rules {
    /// Propose an edit to the rules from finished conversations; nothing changes yet
    Suggest(Box<Suggest>),
    /// Make the proposed edit
    Accept(Flags<RulesFile>),
    /// Take back the last accepted edit
    Undo(Flags<RulesFile>),
}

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
    planning: Flags<Advised>,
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
            Self::Accept(flags) => accept(&take_file(&mut flags.config()?)),
            Self::Undo(flags) => undo(&take_file(&mut flags.config()?)),
        }
    }
}

/// The rules file that is being edited, which need not exist yet.
fn take_file(config: &mut Config) -> PathBuf {
    config.rules_file.take().unwrap_or(DEFAULT_FILE.into())
}

fn accept(rules: &Path) -> Result<()> {
    let edit = Edit::load(rules, PROPOSED)?;
    Compiler::builder()
        .rules(edit.to.as_deref().unwrap_or_default())
        .build()
        .context("the proposed rules")?;
    Edit { version: EDIT_VERSION, from: edit.to.clone(), to: edit.from.clone() }.save(rules, UNDO)?;
    edit.apply(rules, PROPOSED)
}

fn undo(rules: &Path) -> Result<()> {
    Edit::load(rules, UNDO)?.apply(rules, UNDO)
}

impl Edit {
    /// The edit that is kept beside `rules`, if it still starts from what that file holds.
    fn load(rules: &Path, ending: &str) -> Result<Self> {
        let path = rules.with_added_extension(ending);
        let name = path.display();
        ensure!(path.exists(), "there is nothing to do: {name} does not exist");
        let edit: Self =
            serde_json::from_str(&files::read(Some(&path))?).with_context(|| name.to_string())?;
        let version = edit.version;
        ensure!(
            version == EDIT_VERSION,
            "{name} has version {version}, and this release reads version {EDIT_VERSION}"
        );
        ensure!(
            files::read_if_present(rules)? == edit.from,
            "{} has changed since {name} was written, so it is left as it is",
            rules.display()
        );
        Ok(edit)
    }

    fn save(&self, rules: &Path, ending: &str) -> Result<()> {
        files::write(&rules.with_added_extension(ending), &serde_json::to_string_pretty(self)?)
    }

    /// Changes `rules`, and removes the file that held this edit.
    fn apply(self, rules: &Path, ending: &str) -> Result<()> {
        match self.to {
            Some(text) => files::write(rules, &text)?,
            None => std::fs::remove_file(rules)?,
        }
        std::fs::remove_file(rules.with_added_extension(ending))?;
        say(format_args!("Changed {}.", rules.display()))
    }
}

impl Suggest {
    fn run(self) -> Result<()> {
        let mut config = self.planning.config()?;
        let path = take_file(&mut config);
        let compiler = Compiler::builder().config(config).build()?;
        let file = files::read_if_present(&path)?;
        let current = file.clone().unwrap_or_default();
        let recordings = Sources::of(&self.paths).each(&compiler, |_, recording| Ok(recording))?;
        if let Some(guesses) = guesses(&recordings.iter().flat_map(|it| it.guessed_models()).collect()) {
            warn(guesses);
        }
        let suggestion =
            tersec_eval::suggest(&compiler, &current, &recordings, &records::read(&self.records)?)?;
        let is_change = suggestion.rules != current;
        if is_change {
            Edit { version: EDIT_VERSION, from: file, to: Some(suggestion.rules.clone()) }
                .save(&path, PROPOSED)?;
        }
        if self.json {
            say_json(&suggestion)
        } else if is_change {
            say(proposal(&suggestion, &current, &path))
        } else {
            let tallied = suggestion.tallied;
            say(format_args!(
                "Nothing recurs in the {tallied} conversations tallied, so there is no rule to propose."
            ))
        }
    }
}

fn proposal(suggestion: &Suggestion, current: &str, path: &Path) -> String {
    let removed = lines_only_in(current, &suggestion.rules, '-');
    let added = lines_only_in(&suggestion.rules, current, '+');
    let rows = [("current", suggestion.before), ("proposed", suggestion.after)].map(|(name, outcome)| {
        vec![name.into(), dollars(outcome.dollars), percent(outcome.recalls as f64, outcome.requests as f64)]
    });
    let bills = table(&[Text("rules", 10), Number("dollars"), Number("recalls")], rows);
    let advice = format!(
        "Learnt from {} conversations and replayed on {} others. To make this edit: tersec rules accept --rules {}",
        suggestion.tallied,
        suggestion.replayed,
        path.display()
    );
    format!("{}\n{bills}\n\n{}", printable(&(removed + &added)), wrapped(&advice))
}

/// The lines of `text` that `other` lacks, each after `sign`.
fn lines_only_in(text: &str, other: &str, sign: char) -> String {
    let lines = text.lines().filter(|line| !other.lines().any(|kept| kept == *line));
    lines.map(|line| format!("{sign} {line}\n")).collect()
}
