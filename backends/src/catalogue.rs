//! The model catalogue: `models.toml`, and the caller's additions to it.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use tersec_ir::{CacheKind, Error, ErrorKind, Profile, Result};
use toml::{Table, Value};

use crate::format::Format;

/// The longest chain of `like` that is followed, which also ends a cycle.
const MAX_ANCESTORS: usize = 16;

static BUILT_IN: LazyLock<Catalogue> = LazyLock::new(|| {
    let empty = Catalogue { entries: Arc::default(), profiles: Arc::default() };
    empty.with(include_str!("models.toml")).expect("the built-in catalogue is tested")
});

/// Profiles by model name.
#[derive(Clone, Debug)]
pub struct Catalogue {
    /// With every `like` resolved, so that a change to one model changes no other.
    entries: Arc<Table>,
    profiles: Arc<BTreeMap<String, Profile>>,
}

impl Default for Catalogue {
    fn default() -> Self {
        BUILT_IN.clone()
    }
}

impl Catalogue {
    /// This catalogue with the entries of a TOML file laid over it, key by key.
    pub fn with(&self, toml: &str) -> Result<Self> {
        let mut file: Table = toml.trim_start_matches('\u{feff}').parse().map_err(wrong)?;
        if file.remove("version").is_some_and(|version| version != Value::Integer(1)) {
            return Err(wrong("this release reads version 1 only"));
        }
        let is_cut = |entry: &Value| {
            entry.as_table().is_some_and(|keys| keys.keys().any(|key| key.starts_with(char::is_numeric)))
        };
        if let Some((name, _)) = file.iter().find(|(_, entry)| is_cut(entry)) {
            return Err(wrong(format!("a name with a dot needs quotes, as in [\"{name}.1\"]")));
        }
        let mut entries = Table::clone(&self.entries);
        entries.retain(|name, _| file.get(name).is_none_or(|entry| entry.get("like").is_none()));
        overlay(&mut entries, &file);
        let (mut resolved, mut profiles) = (Table::new(), BTreeMap::new());
        for (name, entry) in &entries {
            let is_bare = !self.entries.contains_key(name) && entry.get("like").is_none();
            let advice =
                if is_bare { "; it is not a known model, so check its name or give it a `like`" } else { "" };
            let entry = resolve(&entries, name, MAX_ANCESTORS)?;
            let explained = |cause: toml::de::Error| wrong(cause.to_string().trim_end().to_owned() + advice);
            let profile = entry.clone().try_into().map_err(explained).and_then(checked);
            profiles
                .insert(name.clone(), profile.map_err(|error| error.within(format_args!("model {name:?}")))?);
            resolved.insert(name.clone(), entry.into());
        }
        Ok(Self { entries: Arc::new(resolved), profiles: Arc::new(profiles) })
    }

    /// The profile of `model` when it is called in `format`, if the model is known.
    pub fn profile(&self, model: &str, format: Format) -> Option<Profile> {
        let profile = self.profiles.get(model).or_else(|| self.profiles.get(without_release(model)))?;
        let mut profile = profile.clone();
        format.dialect().adapt(&mut profile);
        Some(profile)
    }

    /// The format in which `model` is cached by markers alone, if there is one.
    pub fn native_format(&self, model: &str) -> Option<Format> {
        Format::ALL.into_iter().find(|&format| {
            self.profile(model, format).is_some_and(|profile| profile.cache.kind == CacheKind::Marked)
        })
    }

    /// The format in which `model` is best called.
    pub fn format_for(&self, model: &str) -> Format {
        let is_home =
            |format: &Format| format.facts().families.iter().any(|family| model.starts_with(family));
        Format::ALL.into_iter().find(is_home).or_else(|| self.native_format(model)).unwrap_or(Format::COMMON)
    }

    /// The cautious profile for a model that is not known.
    pub fn fallback(&self, format: Format) -> Profile {
        self.profile(format.facts().unknown_model, format).expect("entries can be changed, but not removed")
    }
}

/// A name without its host's prefix or its date. Nothing else is cut: `-5-6` is not priced like `-5`.
fn without_release(model: &str) -> &str {
    let model = model.rsplit('/').next().unwrap_or(model);
    let model = model.rsplit("anthropic.").next().unwrap_or(model);
    let model =
        model.split('@').next().unwrap_or(model).trim_end_matches("-v1:0").trim_end_matches("-latest");
    let dated = |shape: &str| {
        let (name, date) = model.split_at_checked(model.len().checked_sub(shape.len())?)?;
        date.bytes()
            .map(|byte| if byte.is_ascii_digit() { b'0' } else { byte })
            .eq(shape.bytes())
            .then_some(name)
    };
    ["-00000000", "-0000-00-00"].into_iter().find_map(dated).unwrap_or(model)
}

fn resolve(entries: &Table, name: &str, ancestors: usize) -> Result<Table> {
    let entry = entries.get(name).and_then(Value::as_table).filter(|_| ancestors > 0);
    let mut entry =
        entry.ok_or_else(|| wrong(format!("{name:?} is not a model's table, or is like itself")))?.clone();
    let Some(Value::String(parent)) = entry.remove("like") else { return Ok(entry) };
    let mut resolved = resolve(entries, &parent, ancestors - 1)?;
    overlay(&mut resolved, &entry);
    Ok(resolved)
}

fn overlay(base: &mut Table, top: &Table) {
    for (key, value) in top {
        match (base.get_mut(key), value) {
            (Some(Value::Table(base)), Value::Table(top)) => overlay(base, top),
            _ => drop(base.insert(key.clone(), value.clone())),
        }
    }
}

fn checked(profile: Profile) -> Result<Profile> {
    let (price, speed) = (profile.price, profile.speed);
    let figures = [
        price.input.0,
        price.output.0,
        price.read,
        price.write,
        price.write_long,
        speed.context,
        speed.round_trip,
        profile.tier.map_or(1.0, |tier| tier.factor),
        profile.tokens.scale,
        profile.tokens.schema_scale,
    ];
    match figures.iter().all(|figure| figure.is_finite() && *figure >= 0.0) {
        true => Ok(profile),
        false => Err(wrong("prices, factors and speeds must be numbers from zero up")),
    }
}

fn wrong(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Settings, format!("catalogue: {}", cause.to_string().trim_end()))
}

#[cfg(test)]
mod tests {
    use tersec_ir::{Tokens, Usage};

    use super::*;

    #[test]
    fn names_match_whole_but_for_host_and_date() {
        let known = |model| Catalogue::default().profile(model, Format::Anthropic).is_some();
        assert!(known("claude-haiku-4-5-20251001") && known("us.anthropic.claude-haiku-4-5-20251001-v1:0"));
        assert!(known("gpt-4o-2024-08-06") && known("models/gemini-3.8-flash"));
        assert!(!known("claude-sonnet-5-6") && !known("gpt-6.3-astra") && !known("é-1"));
        assert!(Catalogue::default().fallback(Format::Anthropic).binds_reasoning);
    }

    #[test]
    fn a_file_overrides_and_extends() {
        let file = "[claude-sonnet-5]\nprice.input = 1.0\n[mine]\nlike = \"gpt-6-sol\"\nprice.input = 1.0";
        let catalogue = Catalogue::default().with(file).unwrap();
        let sonnet = catalogue.profile("claude-sonnet-5", Format::Anthropic).unwrap();
        assert_eq!((sonnet.price.input.0, sonnet.price.read), (1.0, 0.1));
        // OpenAI's documented bill.
        let usage = Usage {
            read: Tokens(4000),
            written: Tokens(3000),
            written_long: Tokens(4000),
            plain: Tokens(1000),
        };
        let dollars = catalogue.profile("mine", Format::OpenAiResponses).unwrap().dollars(usage);
        assert!((dollars - 0.01515).abs() < 1e-9, "{dollars}");
    }

    #[test]
    fn a_change_to_one_model_changes_no_other() {
        let (before, after) =
            (Catalogue::default(), Catalogue::default().with("[claude-opus-5]\nprice.input = 0.1").unwrap());
        let changed = before.profiles.keys().filter(|&name| before.profiles[name] != after.profiles[name]);
        assert_eq!(changed.collect::<Vec<_>>(), ["claude-opus-5"]);
    }

    #[test]
    fn a_wrong_file_is_refused_with_its_place() {
        let refusal = |file| Catalogue::default().with(file).unwrap_err().to_string();
        assert!(refusal("[a]\nlike = \"a\"").contains("like itself"));
        assert!(refusal("[gpt-4o]\nprice.inptu = 1").contains("inptu"));
        assert!(refusal("[gpt-4o]\nprice.read = -1.0").starts_with("model \"gpt-4o\""));
        assert!(refusal("[claude-sonet-5]\nprice.input = 1").contains("not a known model"));
        assert!(refusal("[gpt-4o]\ntokens.scale = nan").contains("from zero up"));
        assert!(refusal("version = 2").contains("version 1"));
    }
}
