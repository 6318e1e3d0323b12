//! `rules suggest`, `accept` and `undo`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use serde::{Deserialize, Serialize};
use tersec::{Compiler, Config, Record};
use tersec_eval::Suggestion;

use crate::figures::dollars;
use crate::logs::Sources;
use crate::sentences::guesses;
use crate::serve::Folder;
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
    /// Propose rules from logs, records or what the proxy has counted; nothing changes yet
    Suggest(Box<Suggest>),
    /// Make the proposed edit
    Accept(Flags<RulesFile>),
    /// Take back the last accepted edit
    Undo(Flags<RulesFile>),
}

#[derive(Args)]
pub struct Suggest {
    /// Conversations, or folders of them [default: what the proxy has counted and recorded]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// A file of records, as `wrap` and `compile` write them
    #[arg(long, value_name = "FILE")]
    records: Vec<PathBuf>,
    /// Print the proposal as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    folder: Folder,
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
        let (sources, records) = self.evidence()?;
        let recordings = match sources {
            Some(sources) => sources.each(&compiler, |_, recording| Ok(recording))?,
            None => Vec::new(),
        };
        if let Some(guesses) = guesses(&recordings.iter().flat_map(|it| it.guessed_models()).collect()) {
            warn(guesses);
        }
        let suggestion = tersec_eval::suggest(&compiler, &current, &recordings, &records)?;
        if let Some(warning) = &suggestion.warning {
            warn(warning);
        }
        let is_change = suggestion.rules != current;
        if is_change {
            Edit { version: EDIT_VERSION, from: file, to: Some(suggestion.rules.clone()) }
                .save(&path, PROPOSED)?;
        }
        if self.json {
            return say_json(&suggestion);
        }
        let mut sections: Vec<_> = suggestion.notes.iter().map(|note| wrapped(&printable(note))).collect();
        if suggestion.sidecar_dollars > 0.0 {
            sections.push(format!("Asking the sidecar cost {}.", dollars(suggestion.sidecar_dollars)));
        }
        if is_change {
            sections.insert(0, added_lines(&suggestion.rules, &current));
            sections.push(advice(&suggestion, &path));
        } else {
            sections
                .push(format!("The {} conversations tallied give no rule to propose.", suggestion.tallied));
        }
        say(sections.join("\n\n"))
    }

    /// The logs, if there are any, and the records.
    fn evidence(&self) -> Result<(Option<Sources>, Vec<Record>)> {
        if !self.paths.is_empty() {
            return Ok((Some(Sources::of(&self.paths)), records::read(&self.records)?));
        }
        if !self.records.is_empty() {
            return Ok((None, records::read(&self.records)?));
        }
        let data = self.folder.existing()?;
        let records = data.records()?;
        if data.recorded()?.is_empty() {
            ensure!(
                !records.is_empty(),
                "the proxy has hidden nothing yet; use it for a while, or give logs"
            );
            return Ok((None, records));
        }
        Ok((Some(Sources::of_proxy(self.folder.clone())), records))
    }
}

fn added_lines(proposed: &str, current: &str) -> String {
    let added = proposed.lines().skip(current.trim_end().lines().count());
    printable(&added.map(|line| format!("+ {line}")).collect::<Vec<_>>().join("\n"))
}

/// What the replay showed, if there was one, and how to go on.
fn advice(suggestion: &Suggestion, path: &Path) -> String {
    let Suggestion { tallied, replayed, before, after, .. } = suggestion;
    let accept = format!("To make this edit: tersec rules accept --rules {}", path.display());
    if *replayed == 0 {
        return wrapped(&format!(
            "Learnt from {tallied} conversations. Give logs to see both bills. {accept}"
        ));
    }
    let rows = [("current", before), ("proposed", after)].map(|(name, outcome)| {
        vec![name.into(), dollars(outcome.dollars), percent(outcome.recalls as f64, outcome.requests as f64)]
    });
    let bills = table(&[Text("rules", 10), Number("dollars"), Number("recalls")], rows);
    let advice = format!("Learnt from {tallied} conversations and replayed on {replayed} others. {accept}");
    format!("{bills}\n\n{}", wrapped(&advice))
}
