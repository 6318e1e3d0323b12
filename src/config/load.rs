//! Settings from a file, from the environment and from keywords.

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use tersec_ir::{Error, ErrorKind, Result};

use super::declare::Setting;
use super::settings::{Config, ScorersConfig};

const VERSION: u64 = 1;
const SCORERS: &str = "scorers";
/// The proxy's table, which the command reads by itself.
const SERVE: &str = "serve";

impl Config {
    /// The settings in `file`, or else in the one that `TERSEC_CONFIG` names, under the other `TERSEC_` variables.
    ///
    /// Paths in the file are taken from its folder.
    pub fn load(file: Option<&Path>) -> Result<Self> {
        let file = file.map(Path::to_owned).or_else(|| variable("TERSEC_CONFIG").map(PathBuf::from));
        let mut config = match file {
            Some(file) => Self::from_file(&file)?,
            None => Self::default(),
        };
        for setting in Self::settings() {
            if let Some(name) = setting.variable
                && let Some(text) = variable(name)
            {
                let top =
                    Self::of(setting, text.into()).map_err(|error| error.within(format_args!("{name}, ")))?;
                config = config.with(top);
            }
        }
        config.prices_file =
            config.prices_file.or_else(|| Self::usual_prices_file().filter(|file| file.exists()));
        Ok(config)
    }

    /// Where `tersec prices` writes, and [`Self::load`] looks, unless a setting names another file.
    pub fn usual_prices_file() -> Option<PathBuf> {
        Some(dirs::config_dir()?.join("tersec").join("prices.toml"))
    }

    /// Reads the text of a settings file.
    pub fn from_toml(text: &str) -> Result<Self> {
        let mut members: Map<_, _> = Self::parse_toml(text)?;
        members.remove(SERVE);
        if let Some(version) = members.remove("version")
            && version != VERSION
        {
            return Err(wrong(format!("the file has version {version}, and this release reads {VERSION}")));
        }
        let mut config = Self::from_members(members)?;
        // A stored file may still have the name that this pass had before it was `fold`.
        for pass in config.without.iter_mut().filter(|pass| *pass == "arguments") {
            *pass = tersec_ir::FOLD.into();
        }
        Ok(config)
    }

    /// Reads a settings file as any type. An error never quotes its line, which may hold a password.
    #[doc(hidden)]
    pub fn parse_toml<T: DeserializeOwned>(text: &str) -> Result<T> {
        let text = text.trim_start_matches('\u{feff}');
        toml::from_str(text).map_err(|cause| {
            let ahead = cause.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            wrong(format!("line {}: {}", ahead.matches('\n').count() + 1, cause.message()))
        })
    }

    /// Reads settings by their keys. A `null` is left out.
    #[doc(hidden)]
    pub fn from_members(members: Map<String, Value>) -> Result<Self> {
        let mut config = Self::default();
        for (key, value) in members {
            match value {
                Value::Object(nested) if key == SCORERS => {
                    for (key, value) in nested {
                        let top = Self::of_key(ScorersConfig::SETTINGS, &key, value);
                        config = config.with(top.map_err(|error| error.within(format_args!("{SCORERS}.")))?);
                    }
                }
                value => config = config.with(Self::of_key(Self::SETTINGS, &key, value)?),
            }
        }
        Ok(config)
    }

    /// Every setting, those of the scorers included.
    #[doc(hidden)]
    pub fn settings() -> impl Iterator<Item = &'static Setting> {
        Self::SETTINGS.iter().chain(ScorersConfig::SETTINGS)
    }

    /// A config that has only `setting`.
    #[doc(hidden)]
    pub fn of(setting: &Setting, value: Value) -> Result<Self> {
        let member = json!({setting.key: value});
        let is_nested = ScorersConfig::SETTINGS.iter().any(|nested| nested.key == setting.key);
        let config = serde_json::from_value(if is_nested { json!({SCORERS: member}) } else { member });
        config.map_err(|cause| wrong(cause).within(setting.key))
    }

    /// The same for the one of `settings` that has this `key`.
    fn of_key(settings: &[Setting], key: &str, value: Value) -> Result<Self> {
        match settings.iter().find(|setting| setting.key == key) {
            Some(_) if value.is_null() => Ok(Self::default()),
            Some(setting) => Self::of(setting, value),
            None => {
                Err(wrong(format!("there is no such setting; did you mean `{}`?", nearest(key))).within(key))
            }
        }
    }

    fn from_file(path: &Path) -> Result<Self> {
        let in_file = |error: Error| wrong(error).within(path.display());
        let mut config = Self::from_toml(&read_file(path)?).map_err(in_file)?;
        let Self { prices_file, catalogue_file, hosts_file, agents_file, rules_file, scorers, .. } =
            &mut config;
        let named = [
            prices_file,
            catalogue_file,
            hosts_file,
            agents_file,
            rules_file,
            &mut scorers.models,
            &mut scorers.scorer_file,
        ];
        for named in named.into_iter().flatten() {
            *named = path.with_file_name("").join(&named);
        }
        Ok(config)
    }
}

/// The text of a file that a setting names.
pub(crate) fn read_file(path: &Path) -> Result<String> {
    std::fs::read_to_string(path).map_err(|cause| wrong(format!("cannot read {}: {cause}", path.display())))
}

/// The key that is most like `unknown`, or whose flag is.
fn nearest(unknown: &str) -> String {
    let likeness = |setting: &Setting| {
        let names = [setting.key].into_iter().chain(setting.flag.map(|(flag, _)| flag));
        names.map(|name| strsim::normalized_damerau_levenshtein(name, unknown)).fold(0.0, f64::max)
    };
    let nested =
        ScorersConfig::SETTINGS.iter().map(|setting| (setting, format!("{SCORERS}.{}", setting.key)));
    let all = Config::SETTINGS.iter().map(|setting| (setting, setting.key.to_owned())).chain(nested);
    all.max_by(|(a, _), (b, _)| likeness(a).total_cmp(&likeness(b))).map(|(_, key)| key).unwrap_or_default()
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|text| !text.is_empty())
}

fn wrong(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Settings, cause.to_string().trim_end())
}
