//! Newer prices, from LiteLLM's `model_prices_and_context_window.json`.

use std::collections::BTreeSet;

use serde_json::{Map, Value};
use tersec_ir::{CacheKind, Price, Profile, Result, Tier, Tokens};
use toml::{Table, toml};

use super::name::Name;
use super::{Catalogue, read_entries, wrong};
use crate::format::Format;

/// The table's names for the vendors' own hosts, each with the entry for a model of theirs that takes after no other.
/// The last two also resell, so the first to list a model counts.
const VENDORS: [(&str, &str); 9] = [
    ("anthropic", "unknown-anthropic"),
    ("openai", "unknown-openai"),
    ("gemini", "unknown-gemini"),
    ("deepseek", "open-model"),
    ("moonshot", "open-model"),
    ("zai", "open-model"),
    ("xai", "open-model"),
    ("dashscope", "open-model"),
    ("mistral", "open-model"),
];
/// The keys of an entry that say what a model costs, and not how it behaves.
const PRICE_KEYS: [&str; 2] = ["price", "tier"];

/// The prices of a table that a catalogue lacks, or has otherwise.
#[derive(Debug)]
#[non_exhaustive]
pub struct NewPrices {
    /// The models that they are for.
    pub models: Vec<String>,
    /// A catalogue file that holds them.
    pub file: String,
}

impl Catalogue {
    /// What the text of LiteLLM's table adds to this catalogue.
    pub fn new_prices(&self, table: &str) -> Result<NewPrices> {
        let table: Map<String, Value> = serde_json::from_str(table)
            .map_err(|cause| wrong(format!("this is not LiteLLM's table of prices: {cause}")))?;
        let mut entries = Table::new();
        let mut listed = BTreeSet::new();
        for (vendor, base) in VENDORS {
            for (key, row) in
                table.iter().filter(|(_, row)| row["litellm_provider"] == vendor && is_chat(row))
            {
                let name = key.strip_prefix(&format!("{vendor}/")).unwrap_or(key);
                if !name.contains(['/', ':']) && listed.insert(name) {
                    entries
                        .extend(self.entry_for(name, row, base).map(|entry| (name.to_owned(), entry.into())));
                }
            }
        }
        if listed.is_empty() {
            return Err(wrong("this is not LiteLLM's table of prices: it lists no model of a known vendor"));
        }
        let file = format!("# Written by `tersec prices`, from LiteLLM's table.\nversion = 1\n\n{entries}");
        self.with_prices(&file)?;
        Ok(NewPrices { models: entries.keys().cloned().collect(), file })
    }

    /// This catalogue with a file of [`NewPrices`]. For a model that it has since learnt, only the prices are taken.
    pub fn with_prices(&self, toml: &str) -> Result<Self> {
        let mut file = read_entries(toml)?;
        for (name, entry) in &mut file {
            if self.entries.contains_key(name)
                && let Some(entry) = entry.as_table_mut()
            {
                entry.retain(|key, _| PRICE_KEYS.contains(&key));
            }
        }
        self.with_entries(&file)
    }

    /// The entry that gives a model the prices of `row`, unless it has them already.
    fn entry_for(&self, name: &str, row: &Value, base: &str) -> Option<Table> {
        let known = self.known_entry(name);
        let guessed = self.find(name, Format::COMMON).profile;
        let like = known.or(self.relative(&Name::new(name))).unwrap_or(base);
        let old = self.profiles.get(like)?;
        let new = priced(old, row)?;
        let is_same = |a: f64, b: f64| (a - b).abs() <= 1e-3 * b;
        let figures = |Profile { price, .. }: &Profile| {
            [price.input.0, price.output.0, price.read, price.write, price.write_long]
        };
        let has_same_prices = figures(old).into_iter().zip(figures(&new)).all(|(a, b)| is_same(a, b));
        if known.is_some() && !old.price.is_guess && has_same_prices && old.tier == new.tier {
            return None;
        }

        let [input, output, read, write, write_long] = figures(&new);
        let mut entry = toml! { price = { input = input, output = output, read = read, write = write, write_long = write_long } };
        // A key cannot be taken out of an entry, so a tier that is gone becomes one that changes nothing.
        let flat = old.tier.map(|tier| Tier { factor: 1.0, output_factor: None, ..tier });
        if let Some(tier) = new.tier.or(flat) {
            let (above, factor, output_factor) =
                (tier.above.0, tier.factor, tier.output_factor.unwrap_or(1.0));
            entry.extend(toml! { tier = { above = above, factor = factor, output_factor = output_factor } });
        }
        if like != name {
            entry.insert("like".into(), like.into());
        }
        if known.is_none() && like != base {
            entry.insert("binds_reasoning".into(), guessed.binds_reasoning.into());
            entry.insert("trailing_instructions".into(), guessed.trailing_instructions.into());
            entry.insert("discards_reasoning".into(), false.into());
        }
        if known.is_none() {
            let input = row["max_input_tokens"].as_u64().and_then(|limit| u32::try_from(limit).ok());
            let input = input.unwrap_or(guessed.limits.input.0);
            entry.extend(toml! { limits = { input = input } });
        }
        Some(entry)
    }
}

fn is_chat(row: &Value) -> bool {
    row["mode"] == "chat" || row["mode"] == "responses"
}

/// `profile` with the prices of `row`, if that has any.
fn priced(profile: &Profile, row: &Value) -> Option<Profile> {
    let first = row["tiered_pricing"].get(0).unwrap_or(row);
    let cost = |key: &str| first[key].as_f64().filter(|&cost| cost > 0.0);
    let input = cost("input_cost_per_token")?;
    let output = cost("output_cost_per_token")?;
    let multiple = |key: &str| cost(key).map(|cost| rounded(cost / input));

    let mut profile = profile.clone();
    let price = &mut profile.price;
    price.input = Price(rounded(input * 1e6));
    price.output = Price(rounded(output * 1e6));
    price.read = multiple("cache_read_input_token_cost").unwrap_or(1.0);
    // Where the cache is automatic, a fee that is listed is for markers that tersec does not send.
    if profile.cache.kind != CacheKind::Automatic {
        price.write = multiple("cache_creation_input_token_cost").unwrap_or(price.write);
        let long =
            ["1hr", "12hr"].map(|time| multiple(&format!("cache_creation_input_token_cost_above_{time}")));
        price.write_long = long[0].or(long[1]).unwrap_or(price.write_long);
    }
    profile.tier = dearer_tier(row).map(|(above, dear_input, dear_output)| Tier {
        above,
        factor: rounded(dear_input / input),
        output_factor: Some(rounded(dear_output.unwrap_or(output) / output)),
    });
    Some(profile)
}

/// The size from which `row` is dearer, and the cost of a token of input and of output there.
fn dearer_tier(row: &Value) -> Option<(Tokens, f64, Option<f64>)> {
    if let Some(tier) = row["tiered_pricing"].get(1) {
        let above = Tokens(tier["range"][0].as_f64()? as u32);
        return Some((above, tier["input_cost_per_token"].as_f64()?, tier["output_cost_per_token"].as_f64()));
    }
    row.as_object()?.iter().find_map(|(key, input)| {
        let thousands = key.strip_prefix("input_cost_per_token_above_")?.strip_suffix("k_tokens")?;
        let output = row[format!("output_cost_per_token_above_{thousands}k_tokens")].as_f64();
        Some((Tokens(thousands.parse::<u32>().ok()?.checked_mul(1000)?), input.as_f64()?, output))
    })
}

/// Without the noise of a division.
fn rounded(number: f64) -> f64 {
    (number * 1e5).round() / 1e5
}
