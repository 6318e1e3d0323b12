//! The flags that set up a compiler, made from the settings that [`Config`] declares.

use std::marker::PhantomData;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::builder::PossibleValuesParser;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, value_parser};
use serde_json::{Value, json};
use tersec::{Builder, Compiler, Config, Form, HOW_TO_GET_SCORERS, ScorersConfig, Setting};

use crate::warn;

/// `--config`, and a flag for each setting that `Scope` takes in.
pub struct Flags<Scope>(ArgMatches, PhantomData<Scope>);

/// The settings that a command has a use for.
pub trait Scope {
    /// Whether the command has work for a sidecar besides writing scorers.
    const ASKS_SIDECAR: bool = false;

    fn has(setting: &Setting) -> bool;
}

/// For a command that compiles.
pub struct Planning;
/// For a command that compiles, and puts questions of its own to the sidecar.
pub struct Advised;
/// For a command that compares targets, and so has its own flag for them.
pub struct EachTarget;
/// For a command that only reads requests.
pub struct Reading;
pub struct Scoring;
pub struct ModelFolder;
pub struct RulesFile;
pub struct PricesFile;

impl Scope for Planning {
    fn has(_: &Setting) -> bool {
        true
    }
}

impl Scope for Advised {
    const ASKS_SIDECAR: bool = true;

    fn has(_: &Setting) -> bool {
        true
    }
}

impl Scope for EachTarget {
    fn has(setting: &Setting) -> bool {
        setting.key != "target"
    }
}

impl Scope for Reading {
    fn has(setting: &Setting) -> bool {
        setting.heading == "Request"
    }
}

impl Scope for Scoring {
    fn has(setting: &Setting) -> bool {
        setting.heading == "Scorers"
    }
}

impl Scope for ModelFolder {
    fn has(setting: &Setting) -> bool {
        setting.key == "models"
    }
}

impl Scope for RulesFile {
    fn has(setting: &Setting) -> bool {
        setting.key == "rules_file"
    }
}

impl Scope for PricesFile {
    fn has(setting: &Setting) -> bool {
        setting.key == "prices_file"
    }
}

impl<S: Scope> Flags<S> {
    /// The settings file, under the environment, under the flags.
    pub fn config(&self) -> Result<Config> {
        let mut config = Config::load(self.file())?;
        for (setting, flag, form) in Self::flags() {
            if let Some(value) = self.value(flag, form)? {
                config = config.with(Config::of(setting, value)?);
            }
        }
        // What a command has no use for must not make it fail.
        if !Self::takes("rules_file") {
            config.rules_file = None;
        }
        if !Self::takes("sidecar") {
            let models = config.scorers.models.take();
            config.scorers = ScorersConfig::default();
            config.scorers.models = models;
        }
        if !cfg!(feature = "scorers") {
            self.check_without_scorers(&config)?;
        }
        let ScorersConfig { sidecar, sidecar_model, judge, .. } = &config.scorers;
        ensure!(sidecar.is_none() || sidecar_model.is_some(), "--sidecar needs --sidecar-model");
        ensure!(*judge != Some(true) || sidecar.is_some(), "--judge needs --sidecar");
        Ok(config)
    }

    /// Whether a flag was given.
    pub fn has(&self, flag: &str) -> bool {
        self.0.try_contains_id(flag).unwrap_or(false)
    }

    /// The settings file that the flags name.
    pub fn file(&self) -> Option<&Path> {
        self.0.get_one::<PathBuf>("config").map(PathBuf::as_path)
    }

    /// Names what would do nothing in this build. The compiler itself refuses a scorer or a judge.
    fn check_without_scorers(&self, all: &Config) -> Result<()> {
        let config = &all.scorers;
        let has_choices = !all.bundles.is_empty() || !all.candidates.is_empty();
        if config.sidecar.is_some() && !S::ASKS_SIDECAR && !has_choices {
            bail!("here a sidecar writes image scorers, and this build has none; {HOW_TO_GET_SCORERS}");
        }
        // A variable or a file may be shared with a build that has scorers, so only these flags are warned of.
        for flag in ["models", "inference-budget"] {
            if self.has(flag) {
                warn(format_args!(
                    "--{flag} is for image scorers, and this build has none; {HOW_TO_GET_SCORERS}"
                ));
            }
        }
        Ok(())
    }

    fn takes(key: &str) -> bool {
        Self::flags().any(|(setting, ..)| setting.key == key)
    }

    pub fn builder(&self) -> Result<Builder> {
        Ok(Compiler::builder().config(self.config()?))
    }

    fn flags() -> impl Iterator<Item = (&'static Setting, &'static str, Form)> {
        let offered = Config::settings().filter(|setting| S::has(setting));
        offered.filter_map(|setting| setting.flag.map(|(flag, form)| (setting, flag, form)))
    }

    /// The value of a flag as a settings file would have it, if the flag was given.
    fn value(&self, flag: &str, form: Form) -> Result<Option<Value>> {
        Ok(match form {
            Form::Switch if self.0.get_flag(flag) => Some(json!(true)),
            Form::Switch => None,
            Form::Text(_) | Form::OneOf(_) => self.0.get_one::<String>(flag).map(|text| json!(text)),
            Form::Number(..) => self.0.get_one::<u32>(flag).map(|number| json!(number)),
            Form::List(_) => self.0.get_many::<String>(flag).map(|texts| texts.cloned().collect()),
            Form::NamedLists(_) => {
                self.0.get_many::<String>(flag).map(|texts| named_lists(flag, texts)).transpose()?
            }
            Form::NamedTexts(_) => {
                let texts = self.0.get_many::<String>(flag);
                texts.map(|texts| texts.map(|text| text.split_once('=').unwrap_or((text, ""))).collect())
            }
        })
    }
}

fn named_lists<'a>(flag: &str, texts: impl Iterator<Item = &'a String>) -> Result<Value> {
    let mut lists = json!({});
    for text in texts {
        let (name, list) =
            text.split_once('=').with_context(|| format!("--{flag} {text:?} is not NAME=A,B"))?;
        lists[name] = list.split(',').filter(|item| !item.is_empty()).collect();
    }
    Ok(lists)
}

fn argument((setting, flag, form): (&Setting, &'static str, Form)) -> Arg {
    let variable = setting.variable.map(|name| format!(" [env: {name}]")).unwrap_or_default();
    let help = format!("{}{variable}", setting.help.trim().trim_end_matches('.'));
    let argument = Arg::new(flag).long(flag).help(help).help_heading(setting.heading);
    match form {
        Form::Switch => argument.action(ArgAction::SetTrue),
        Form::Text(name) => argument.value_name(name),
        Form::OneOf(words) => argument.value_name("CHOICE").value_parser(PossibleValuesParser::new(words)),
        Form::Number(name, least) => {
            argument.value_name(name).value_parser(value_parser!(u32).range(i64::from(least)..))
        }
        Form::List(name) | Form::NamedLists(name) | Form::NamedTexts(name) => {
            argument.value_name(name).action(ArgAction::Append)
        }
    }
}

impl<S: Scope> Args for Flags<S> {
    fn augment_args(command: Command) -> Command {
        let config =
            Arg::new("config").long("config").value_name("FILE").value_parser(value_parser!(PathBuf));
        command
            .arg(config.help("A TOML file of settings [env: TERSEC_CONFIG]"))
            .args(Self::flags().map(argument))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<S> FromArgMatches for Flags<S> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(matches.clone(), PhantomData))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0 = matches.clone();
        Ok(())
    }
}
