//! What the compiler knows of a model. The catalogue's entries deserialise into these types.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::{Lifetime, Price, Tokens, Usage};

/// Counts text as one model does.
pub trait Counter {
    /// The tokens in `text`.
    fn count(&self, text: &str) -> Tokens;
}

/// One model's prices, cache, limits and ways of counting.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    /// Its prices.
    pub price: Prices,
    /// Dearer prices for long requests.
    pub tier: Option<Tier>,
    /// The factor on all prices for each other way of being served, such as `flex`, by the name that replies give it.
    #[serde(default)]
    pub services: BTreeMap<String, f64>,
    /// Its prompt cache.
    pub cache: CacheRule,
    /// What one request may hold.
    pub limits: Limits,
    /// How text is counted.
    pub tokens: TokenRule,
    /// How images are counted.
    pub images: ImageRule,
    /// Where its time goes.
    pub speed: Speed,
    /// Reasoning is valid only after the exact history that produced it.
    pub binds_reasoning: bool,
    /// A new turn of the user's takes earlier reasoning out of the context.
    #[serde(default)]
    pub discards_reasoning: bool,
    /// Top-level instructions are rendered after the input, uncached.
    #[serde(default)]
    pub trailing_instructions: bool,
    /// It can keep a tool's definition out of sight until a result refers to the tool.
    #[serde(default)]
    pub defers_tools: bool,
    /// What it refuses although its API has words for it.
    #[serde(default)]
    pub refuses: Refusals,
}

impl Profile {
    /// What the input of one request costs, in dollars.
    pub fn dollars(&self, usage: Usage) -> f64 {
        let price = &self.price;
        let multiples = usage.read.float() * price.read
            + usage.written.float() * price.write
            + usage.written_long.float() * price.write_long
            + usage.plain.float();
        price.input.of(Tokens(1)) * multiples * self.tier_factor(usage.total())
    }

    /// What the output of a request of `size` costs, in dollars.
    pub fn output_dollars(&self, output: Tokens, size: Tokens) -> f64 {
        let factor = match self.tier {
            Some(tier) if size > tier.above => tier.output_factor.unwrap_or(1.0),
            _ => 1.0,
        };
        self.price.output.of(output) * factor
    }

    /// The factor on every input price for a request of this size.
    pub fn tier_factor(&self, size: Tokens) -> f64 {
        self.tier.filter(|tier| size > tier.above).map_or(1.0, |tier| tier.factor)
    }
}

/// A model's prices. Those of the cache are multiples of the input price.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Prices {
    /// Plain input.
    pub input: Price,
    /// Output.
    pub output: Price,
    /// A token read from the cache.
    pub read: f64,
    /// A token cached for the short lifetime.
    pub write: f64,
    /// A token cached for the long lifetime.
    pub write_long: f64,
    /// No published price list confirms these, so dollars that come from them are shown as a guess.
    #[serde(default, rename = "guess")]
    pub is_guess: bool,
}

impl Prices {
    /// The multiple for a token cached for `lifetime`.
    pub fn write_for(&self, lifetime: Lifetime) -> f64 {
        if lifetime == Lifetime::Long { self.write_long } else { self.write }
    }
}

/// A size above which the whole request costs more.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tier {
    /// The largest request at the ordinary price.
    pub above: Tokens,
    /// The factor on input, reads and writes.
    pub factor: f64,
    /// The factor on output, if that is dearer too.
    pub output_factor: Option<f64>,
}

/// How a prompt cache behaves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CacheRule {
    /// Where entries end.
    pub kind: CacheKind,
    /// The shortest prefix that is cached.
    pub minimum: Tokens,
    /// Reads are rounded down to a multiple of this.
    pub step: u32,
    /// Tokens at the end of a cached prefix that are billed again unless as many are new.
    pub holdback: Tokens,
    /// Entries written by one request, the one at its end included.
    pub markers: usize,
    /// How many positions back from a marker an entry is found.
    pub look_back: usize,
    /// Seconds that an unused entry lives.
    pub seconds: u64,
    /// The same for the long lifetime, where one can be asked for.
    pub long_seconds: Option<u64>,
    /// Going from no image to some, or back, forfeits the cached messages.
    pub keyed_on_images: bool,
}

impl CacheRule {
    /// Makes this the cache of a request that carries no markers.
    pub fn forgo_markers(&mut self) {
        self.kind = CacheKind::Automatic;
        self.long_seconds = None;
    }

    /// Seconds that an unused entry of `lifetime` lives.
    pub fn seconds_for(&self, lifetime: Lifetime) -> u64 {
        match self.long_seconds {
            Some(seconds) if lifetime == Lifetime::Long => seconds,
            _ => self.seconds,
        }
    }
}

/// Where a cache's entries end.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CacheKind {
    /// Anywhere: any common prefix is read.
    #[default]
    Automatic,
    /// At markers only.
    Marked,
    /// At markers, and at the end of each request without one.
    Implicit,
}

/// What one request may hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Limits {
    /// Input tokens.
    pub input: Tokens,
    /// Images.
    pub images: usize,
    /// Bytes of the body.
    pub bytes: usize,
    /// Above `.0` images, none may have a side over `.1` pixels.
    pub crowd: Option<(usize, u32)>,
}

/// What a model refuses although its API has words for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Refusals {
    /// A tool choice that demands a call.
    pub forced_call: bool,
    /// A request that ends in the model's own turn.
    pub prefill: bool,
    /// Tools in Chat Completions.
    pub chat_tools: bool,
}

/// How a model family's count follows from the o200k count of the text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TokenRule {
    /// The factor on text.
    pub scale: f64,
    /// The factor on the JSON of tool definitions and output schemas.
    pub schema_scale: f64,
    /// The form in which schemas reach the model.
    pub schemas: SchemaForm,
    /// An output schema constrains decoding, and is not part of the prompt.
    pub unseen_schema: bool,
    /// Each digit is a token.
    pub single_digits: bool,
    /// The tokens of reasoning for each character of its seal, where old reasoning is billed as input.
    pub seal_scale: f64,
    /// The characters of a seal that hold no reasoning.
    pub seal_envelope: usize,
    /// Added once.
    pub request: Tokens,
    /// Added for each message.
    pub message: Tokens,
    /// Added for each tool.
    pub tool: Tokens,
    /// Added for each call.
    pub call: Tokens,
    /// Added for each result.
    pub result: Tokens,
    /// A page of a PDF, its text and its picture together.
    pub page: Option<Tokens>,
    /// The hidden prompt that comes with tools.
    pub tool_prompt: Tokens,
    /// What that prompt grows by in Chat Completions.
    pub chat_tool_prompt: Tokens,
    /// What that prompt grows by when a call is forced.
    pub forced: Tokens,
    /// The hidden prompt that comes with an output schema.
    pub schema_prompt: Tokens,
    /// The hidden prompt that comes with thinking.
    pub thinking_prompt: Tokens,
}

/// What a provider makes of a JSON Schema before its model reads it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SchemaForm {
    /// Nothing.
    #[default]
    Json,
    /// Type declarations.
    Declarations,
    /// The subset of OpenAPI that Gemini takes.
    OpenApi,
    /// Its names, descriptions and values without their JSON, which is all that Vertex AI counts.
    Words,
}

/// A provider's formula for the tokens of an image.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(tag = "rule", rename_all = "snake_case")]
#[allow(missing_docs, reason = "each field is named in its variant's line")]
pub enum ImageRule {
    /// 28-pixel patches, shrunk to an `edge` and a `budget` of tokens.
    Claude { edge: u32, budget: u32 },
    /// 32-pixel patches times a `multiplier`, shrunk to an (edge, patches) bound by detail.
    Patches { multiplier: f64, low: (u32, u32), high: (u32, u32), original: (u32, u32), auto: (u32, u32) },
    /// A `base` and 512-pixel tiles of `tile` tokens each.
    Tiles { base: u32, tile: u32 },
    /// A fixed size for each media resolution.
    #[default]
    Levels,
    /// Crops of 258 tokens.
    Crops,
}

/// Where a model's time goes, in units of the time that one uncached token takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Speed {
    /// For each token in the context, cached or not.
    pub context: f64,
    /// For one more round trip, the writing of a short call included.
    pub round_trip: f64,
}
