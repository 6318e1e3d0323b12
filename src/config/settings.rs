//! The list of settings.

use std::collections::BTreeMap;
use std::path::PathBuf;

use tersec_backends::Format;
use tersec_ir::Lifetime;
use tersec_planner::{Past, Target};

use super::declare::Form::{List, NamedLists, NamedTexts, Number, OneOf, Switch, Text};
use super::declare::{Layer, Setting, settings};
use super::values::{self, Markers, Overflow, Reasoning, Recall, SidecarApi};

settings! {
    /// The settings of a [`Compiler`](crate::Compiler), as data. What is left out has its default.
    ///
    /// ```
    /// let config = tersec::Config::from_toml("target = 'quality'\npin_paths = ['*.sql']")?;
    /// let compiler = tersec::Compiler::builder().config(config).build()?;
    /// # Ok::<(), tersec::Error>(())
    /// ```
    Config {
        "Request" {
            /// The request's format: anthropic, openai-chat, openai-responses, gemini or bedrock-converse (default: inferred).
            format: Option<Format> = "from" Text("FORMAT");
            /// The format to write (default: the request's).
            to: Option<Format> = "to" Text("FORMAT");
            /// Convert even if something cannot be carried over.
            lossy: Option<bool> = "lossy" Switch;
            /// Replace the request's model.
            model: Option<String> = "model" Text("NAME");
            /// The file of newer prices that `tersec prices` writes (default: in your folder for settings).
            prices_file: Option<PathBuf> = "prices" Text("FILE"), in "TERSEC_PRICES";
            /// A TOML file of models to lay over the catalogue.
            catalogue_file: Option<PathBuf> = "catalogue" Text("FILE"), in "TERSEC_CATALOGUE";
            /// The text of such a file.
            catalogue: Option<String>;
            /// A TOML file that says what the servers behind the proxy take and need.
            hosts_file: Option<PathBuf> = "hosts" Text("FILE"), in "TERSEC_HOSTS";
            /// The text of such a file.
            hosts: Option<String>;
            /// A TOML file to lay over what is known of agents' tools and wrappers.
            agents_file: Option<PathBuf> = "agents" Text("FILE"), in "TERSEC_AGENTS";
            /// The text of such a file.
            agents: Option<String>;
        }
        "Planning" {
            /// What to compile for: cost, quality, speed, none, or weights such as cost=2,speed=1 (default: cost).
            target: Option<Target> = "target" Text("TARGET");
            /// Whether the earlier requests went through tersec (replay) or were sent as they stand (adopt).
            past: Option<Past> = "past" OneOf(&["replay", "adopt"]);
            /// The requests to price over, this one included (default: estimated).
            horizon: Option<u32> = "horizon" Number("N", 1);
            /// The most input tokens that a request may have.
            budget: Option<u32> = "budget" Number("TOKENS", 0);
            /// The last resort when bound reasoning keeps a request from fitting.
            overflow: Option<Overflow> = "overflow" OneOf(&["refuse", "drop-reasoning", "provider-clears"]);
            /// How long cache entries live, the caller's own too (default: by the pauses between requests).
            lifetime: Option<Lifetime> = "lifetime" OneOf(&["short", "long"]);
            /// Whether to add cache markers; some hosts refuse them (default: on).
            #[serde(deserialize_with = "values::on_or_off")]
            markers: Option<Markers> = "markers" OneOf(&["on", "off"]);
            /// Whether old reasoning may be dropped at a user's turn, where that pays (default: may-drop in the proxy and wrap under cost, else keep).
            reasoning: Option<Reasoning> = "reasoning" OneOf(&["keep", "may-drop"]);
            /// When to add the recall tool: with other tools (auto, the default), also to leave out images, always or never.
            #[serde(deserialize_with = "values::on_or_off")]
            recall: Option<Recall> = "recall" OneOf(&["auto", "images", "on", "off"]);
            /// Never shorten the calls and results of matching tools.
            pin_tools: Vec<String> = "pin-tool" List("PATTERN");
            /// Never shorten the calls and results for matching paths.
            pin_paths: Vec<String> = "pin-path" List("PATTERN");
            /// A file of rules on what to keep and what to shorten.
            rules_file: Option<PathBuf> = "rules" Text("FILE"), in "TERSEC_RULES";
            /// The text of such a file.
            rules: Option<String>;
            /// Switch off a pass.
            without: Vec<String> = "without" List("PASS");
            /// Name a set of tools that a request can be narrowed to; * is a wildcard.
            bundles: BTreeMap<String, Vec<String>> = "define-bundle" NamedLists("NAME=TOOL,TOOL");
            /// A model that the sidecar may choose for a new conversation, and what it is good for.
            #[serde(skip_serializing_if = "BTreeMap::is_empty")]
            candidates: BTreeMap<String, String> = "candidate" NamedTexts("MODEL=PURPOSE");
            /// Take an image as needed from a score of 65, in place of pricing its score.
            threshold: Option<bool> = "threshold" Switch;
            /// Let new images shrink to this many pixels a side; that shifts coordinates in them.
            downscale: Option<u32> = "downscale" Number("PIXELS", 1);
            /// What scores images.
            scorers: ScorersConfig;
        }
    }
}

settings! {
    /// The settings of image scorers and of the sidecar, which need the `scorers` and `sidecar` features.
    ScorersConfig {
        "Scorers" {
            /// The folder of language models (default: tersec/models in your cache).
            models: Option<PathBuf> = "models" Text("FOLDER"), in "TERSEC_MODELS";
            /// A Python file whose `def score(message, image)` scores images in place of the default scorer.
            scorer_file: Option<PathBuf> = "scorer" Text("FILE"), in "TERSEC_SCORER";
            /// The text of such a file.
            scorer: Option<String>;
            /// The bytes of text that one turn's scorers may give to nli_scores and text_entities (default: 128).
            inference_budget: Option<u32> = "inference-budget" Number("BYTES", 0);
            /// The base URL of a small model that writes scorers and makes choices, ending in /v1.
            sidecar: Option<String> = "sidecar" Text("URL"), in "TERSEC_SIDECAR";
            /// Its name.
            sidecar_model: Option<String> = "sidecar-model" Text("NAME"), in "TERSEC_SIDECAR_MODEL";
            /// Its API; the key is read from OPENAI_API_KEY or ANTHROPIC_API_KEY (default: openai).
            sidecar_api: Option<SidecarApi> = "sidecar-api" OneOf(&["openai", "anthropic"]), in "TERSEC_SIDECAR_API";
            /// Under the quality target, ask the sidecar which images each turn needs.
            judge: Option<bool> = "judge" Switch;
        }
    }
}

impl Config {
    /// These settings with `top` laid over them: its values win, and its lists are added.
    #[must_use]
    pub fn with(mut self, top: Self) -> Self {
        self.lay(top);
        self
    }
}
