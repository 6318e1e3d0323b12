//! The model catalogue: `models.toml`, and the caller's additions to it.

mod litellm;
mod name;

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use tersec_ir::{CacheKind, Error, ErrorKind, Profile, Result, read_tables};
use toml::{Table, Value};

use crate::format::Format;
pub use litellm::NewPrices;
use name::Name;

/// The longest chain of `like` that is followed, which also ends a cycle.
const MAX_ANCESTORS: usize = 16;

static BUILT_IN: LazyLock<Catalogue> = LazyLock::new(|| {
    let empty = Catalogue { entries: Arc::default(), profiles: Arc::default() };
    empty.with(include_str!("../models.toml")).expect("the built-in catalogue is tested")
});

/// Profiles by model name.
#[derive(Clone, Debug)]
pub struct Catalogue {
    /// With every `like` resolved, so that a change to one model changes no other.
    entries: Arc<Table>,
    profiles: Arc<BTreeMap<String, Profile>>,
}

/// What the catalogue makes of a model's name.
#[derive(Clone, Debug)]
pub struct Found {
    /// The profile to compile for.
    pub profile: Profile,
    /// The entry that it takes after, if the name is not known.
    pub like: Option<String>,
}

impl Default for Catalogue {
    fn default() -> Self {
        BUILT_IN.clone()
    }
}

impl Catalogue {
    /// This catalogue with the entries of a TOML file laid over it, key by key.
    pub fn with(&self, toml: &str) -> Result<Self> {
        self.with_entries(&read_entries(toml)?)
    }

    fn with_entries(&self, file: &Table) -> Result<Self> {
        let mut entries = Table::clone(&self.entries);
        // An entry with a `like` replaces the old one, and any other amends it.
        entries.retain(|name, _| file.get(name).is_none_or(|entry| entry.get("like").is_none()));
        overlay(&mut entries, file);
        let mut resolved = Table::new();
        let mut profiles = BTreeMap::new();
        for (name, entry) in &entries {
            let is_from_scratch = !self.entries.contains_key(name) && entry.get("like").is_none();
            let entry = resolve(&entries, name, MAX_ANCESTORS)?;
            let profile = read_profile(&entry, is_from_scratch);
            profiles
                .insert(name.clone(), profile.map_err(|error| error.within(format_args!("model {name:?}")))?);
            resolved.insert(name.clone(), entry.into());
        }
        Ok(Self { entries: Arc::new(resolved), profiles: Arc::new(profiles) })
    }

    /// The profile of `model` when it is called in `format`. One that is not known takes after another.
    pub fn find(&self, model: &str, format: Format) -> Found {
        if let Some(profile) = self.profile(model, format) {
            return Found { profile, like: None };
        }
        let name = Name::new(model);
        let home = Format::ALL.into_iter().find(|home| home.facts().families.contains(&name.line()));
        let unknown = home.unwrap_or(format).facts().unknown_model;
        let like = self.relative(&name).unwrap_or(unknown);
        let mut profile = self.profiles[like].clone();
        // What an earlier model of the line has begun to do, a later one of any family does too.
        for (_, _, earlier) in self.predecessors(&name) {
            profile.binds_reasoning |= earlier.binds_reasoning;
            profile.trailing_instructions |= earlier.trailing_instructions;
        }
        // A guess must not refuse a request, or leave any of it uncounted.
        profile.limits.input = profile.limits.input.max(self.profiles[unknown].limits.input);
        profile.discards_reasoning = false;
        profile.price.is_guess = true;
        Found { profile: adapted(profile, model, format), like: Some(like.to_owned()) }
    }

    /// The profile of `model` when it is called in `format`, if the model is known.
    pub fn profile(&self, model: &str, format: Format) -> Option<Profile> {
        Some(adapted(self.known(model)?.clone(), model, format))
    }

    /// The format in which `model` is cached by markers alone, if there is one.
    pub fn native_format(&self, model: &str) -> Option<Format> {
        let profile = self.known(model).or_else(|| self.profiles.get(self.relative(&Name::new(model))?))?;
        Format::ALL
            .into_iter()
            .find(|&format| adapted(profile.clone(), model, format).cache.kind == CacheKind::Marked)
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

    fn known(&self, model: &str) -> Option<&Profile> {
        self.profiles.get(self.known_entry(model)?)
    }

    fn known_entry(&self, model: &str) -> Option<&str> {
        let as_listed =
            [model, model.rsplit('/').next()?].into_iter().find_map(|name| self.profiles.get_key_value(name));
        let found = as_listed.or_else(|| {
            let name = Name::new(model);
            self.profiles.iter().find(|(entry, _)| Name::plain(entry) == name)
        });
        Some(found?.0)
    }

    /// The closest of the predecessors: the newest of the same family, else of the line, and the dearest of equals.
    fn relative(&self, name: &Name) -> Option<&str> {
        let closeness = |(_, entry, profile): &(_, Name, &Profile)| {
            (name.closeness(entry), profile.price.input.0.to_bits())
        };
        self.predecessors(name).max_by_key(closeness).map(|(entry, ..)| entry)
    }

    /// The entries of the same line as `name` that are no newer.
    fn predecessors(&self, name: &Name) -> impl Iterator<Item = (&str, Name, &Profile)> {
        let entries =
            self.profiles.iter().map(|(entry, profile)| (entry.as_str(), Name::plain(entry), profile));
        entries.filter(|(_, entry, _)| name.follows(entry))
    }
}

fn adapted(mut profile: Profile, model: &str, format: Format) -> Profile {
    format.dialect().adapt(model, &mut profile);
    profile
}

/// The entries of a file, as they stand in it.
fn read_entries(toml: &str) -> Result<Table> {
    let mut entries = Table::new();
    for (name, mut entry) in read_tables::<Table>(toml).map_err(wrong)? {
        // TOML reads `[gpt-5.1]` as the table `1` inside `gpt-5`.
        if entry.keys().any(|key| key.starts_with(char::is_numeric)) {
            return Err(wrong(format!("a name with a dot needs quotes, as in [\"{name}.1\"]")));
        }
        // Whoever states a price knows it, whatever the entry takes after.
        if let Some(Value::Table(price)) = entry.get_mut("price")
            && price.contains_key("input")
        {
            price.entry("guess").or_insert(false.into());
        }
        entries.insert(name, entry.into());
    }
    Ok(entries)
}

/// An entry with all that it takes from the entries that it is `like`.
fn resolve(entries: &Table, name: &str, ancestors_left: usize) -> Result<Table> {
    let mut entry = match entries.get(name) {
        Some(Value::Table(entry)) if ancestors_left > 0 => entry.clone(),
        _ => return Err(wrong(format!("{name:?} is not a model's table, or is like itself"))),
    };
    let Some(Value::String(parent)) = entry.remove("like") else { return Ok(entry) };
    let mut resolved = resolve(entries, &parent, ancestors_left - 1)?;
    overlay(&mut resolved, &entry);
    Ok(resolved)
}

fn overlay(base: &mut Table, top: &Table) {
    for (key, value) in top {
        match (base.get_mut(key), value) {
            (Some(Value::Table(base)), Value::Table(top)) => overlay(base, top),
            _ => {
                base.insert(key.clone(), value.clone());
            }
        }
    }
}

fn read_profile(entry: &Table, is_from_scratch: bool) -> Result<Profile> {
    let profile: Profile = entry.clone().try_into().map_err(|cause: toml::de::Error| {
        let mut message = cause.to_string().trim_end().to_owned();
        // Such an entry lacks keys, and is more likely a misspelt name than a whole new model.
        if is_from_scratch {
            message += "; it is not a known model, so check its name or give it a `like`";
        }
        wrong(message)
    })?;
    let Profile { price, speed, .. } = &profile;
    let figures = [
        price.input.0,
        price.output.0,
        price.read,
        price.write,
        price.write_long,
        speed.context,
        speed.round_trip,
        profile.tier.map_or(1.0, |tier| tier.factor),
        profile.tier.and_then(|tier| tier.output_factor).unwrap_or(1.0),
        profile.tokens.scale,
        profile.tokens.schema_scale,
    ];
    if !figures.iter().chain(profile.services.values()).all(|figure| figure.is_finite() && *figure >= 0.0) {
        return Err(wrong("prices, factors and speeds must be numbers from zero up"));
    }
    Ok(profile)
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
        assert!(!known("claude-sonnet-5-7") && !known("gpt-6.4-astra") && !known("é-1"));
        assert!(Catalogue::default().fallback(Format::Anthropic).binds_reasoning);
    }

    #[test]
    fn hosts_spell_names_in_many_ways() {
        let catalogue = Catalogue::default();
        let spellings = [
            ("eu.anthropic.claude-opus-4-6-v1", "claude-opus-4-6"),
            ("anthropic/claude-sonnet-4.6", "claude-sonnet-4-6"),
            ("vertex_ai/claude-opus-4-5@20251101", "claude-opus-4-5"),
            ("claude-opus-5[1m]", "claude-opus-5"),
            ("global.openai.gpt-5.6-sol", "gpt-5.6-sol"),
            ("azure/GPT-5-4-nano", "gpt-5.4-nano"),
            ("gemini-3.1-pro-preview-customtools", "gemini-3.1-pro-preview"),
        ];
        for (spelling, name) in spellings {
            assert_eq!(catalogue.known(spelling), Some(&catalogue.profiles[name]), "{spelling}");
        }
    }

    #[test]
    fn an_unknown_model_takes_after_its_family() {
        use CacheKind::{Automatic, Implicit, Marked};
        let cases = [
            ("claude-opus-5-7", "claude-opus-5-6", Marked, true),
            ("anthropic/claude-sonnet-5.7", "claude-sonnet-5-6", Marked, true),
            ("claude-3-5-sonnet", "unknown-anthropic", Marked, true),
            ("gpt-6.4-astra", "gpt-6.3-astra", Implicit, true),
            ("gpt-6.3-luna", "gpt-6-luna", Implicit, true),
            ("gpt-7", "gpt-6.3-astra", Implicit, true),
            ("gpt-5.5-pro", "gpt-5.5", Automatic, false),
            ("gpt-5-0807", "gpt-5", Automatic, false),
            ("gpt-35-turbo", "unknown-openai", Automatic, true),
            ("gpt-oss-120b", "unknown-openai", Automatic, true),
            ("llama-5", "unknown-openai", Automatic, true),
            ("glm-5.5", "glm-5.4", Automatic, false),
            ("gemini-3.9-flash", "gemini-3.8-flash", Automatic, false),
        ];
        for (model, like, cache, binds) in cases {
            let Found { profile, like: found } = Catalogue::default().find(model, Format::OpenAiChat);
            assert_eq!(
                (found.as_deref(), profile.cache.kind, profile.binds_reasoning),
                (Some(like), cache, binds),
                "{model}"
            );
        }
    }

    #[test]
    fn a_price_is_a_guess_until_someone_states_it() {
        let is_guess = |file, model| {
            Catalogue::default().with(file).unwrap().find(model, Format::OpenAiChat).profile.price.is_guess
        };
        assert!(is_guess("", "claude-opus-9") && is_guess("", "claude-opus-5-6") && is_guess("", ""));
        assert!(!is_guess("", "claude-opus-5-5") && !is_guess("", "moonshot/kimi-k3"));
        assert!(!is_guess("[claude-opus-5-6]\nprice.input = 4.0", "claude-opus-5-6"));
        assert!(is_guess("[mine]\nlike = 'unknown-openai'", "mine"));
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
