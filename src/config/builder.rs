//! Setting up a compiler. Each method sets one field of a [`Config`].

use std::path::Path;
use std::sync::Arc;

use tersec_backends::{Catalogue, Format, NewPrices};
use tersec_ir::{Error, ErrorKind, Lifetime, Result};
use tersec_passes::{CustomPass, Fragment, PASSES, Proposal};
use tersec_planner::{Numbers, Past, Target};

use crate::compile::compiler::Compiler;
use crate::config::options::Options;
use crate::config::{Config, Markers, Overflow, Reasoning, Recall, ScorersConfig, read_file};
use crate::{rules, scoring};

const LONGEST_PASS_NAME: usize = 32;
/// What reports call the renderings that no pass offers.
const OTHER_RENDERINGS: [&str; 2] = ["verbatim", "dropped"];

/// The settings of a [`Compiler`].
#[derive(Clone)]
#[must_use]
pub struct Builder {
    options: Options,
    error: Option<Error>,
}

impl Compiler {
    /// A compiler for [`Target::COST`].
    pub fn new() -> Self {
        Self::builder().build().expect("the defaults are valid")
    }

    /// Starts on a compiler with other settings.
    pub fn builder() -> Builder {
        Builder { options: Options::default(), error: None }
    }

    /// Starts on a compiler with this one's settings, which shares its caches.
    pub fn to_builder(&self) -> Builder {
        Builder { options: Options::clone(&self.options), error: None }
    }
}

/// The prices in the text of LiteLLM's table that tersec does not have built in, for [`Builder::prices`].
pub fn new_prices(table: &str) -> Result<NewPrices> {
    Catalogue::default().new_prices(table)
}

impl Default for Compiler {
    fn default() -> Self {
        Self::new()
    }
}

impl Builder {
    /// Lays `config` over the settings so far, and reads the files that it names.
    pub fn config(mut self, mut config: Config) -> Self {
        let scorers = std::mem::take(&mut config.scorers);
        if scorers != ScorersConfig::default() {
            self = self.checking(scoring::configured(&scorers), |options, scorers| options.scorers = scorers);
        }
        if let Some(path) = config.prices_file.take() {
            self = self.with_file(&path, Self::prices);
        }
        if let Some(path) = config.catalogue_file.take() {
            self = self.with_file(&path, Self::catalogue);
        }
        if let Some(path) = config.hosts_file.take() {
            self = self.with_file(&path, Self::hosts);
        }
        if let Some(path) = config.agents_file.take() {
            self = self.with_file(&path, Self::agents);
        }
        if let Some(path) = config.rules_file.take() {
            self = self.with_file(&path, Self::rules);
        }
        if let Some(text) = config.catalogue.take() {
            self = self.catalogue(&text);
        }
        if let Some(text) = config.hosts.take() {
            self = self.hosts(&text);
        }
        if let Some(text) = config.agents.take() {
            self = self.agents(&text);
        }
        if let Some(text) = config.rules.take() {
            self = self.rules(&text);
        }
        self.options.config = self.options.config.with(config);
        self
    }

    /// What to compile for.
    pub fn target(mut self, target: Target) -> Self {
        self.options.config.target = Some(target);
        self
    }

    /// Replaces the model that requests name. Gemini's requests name none.
    pub fn model(mut self, model: impl Into<String>) -> Self {
        self.options.config.model = Some(model.into());
        self
    }

    /// The format of requests, which is otherwise told from their shape.
    pub fn from(mut self, format: Format) -> Self {
        self.options.config.format = Some(format);
        self
    }

    /// The format to write, which is otherwise the request's own.
    pub fn to(mut self, format: Format) -> Self {
        self.options.config.to = Some(format);
        self
    }

    /// Makes what the other format has no place for a warning, not an error.
    pub fn lossy(mut self, allowed: bool) -> Self {
        self.options.config.lossy = Some(allowed);
        self
    }

    /// How to take the earlier requests of a conversation for which there is no state.
    pub fn past(mut self, past: Past) -> Self {
        self.options.config.past = Some(past);
        self
    }

    /// The number of requests to price a plan over, this one included. By default it is estimated.
    pub fn horizon(mut self, requests: u32) -> Self {
        self.options.config.horizon = Some(requests);
        self
    }

    /// The most input tokens that a request may have.
    pub fn budget(mut self, tokens: u32) -> Self {
        self.options.config.budget = Some(tokens);
        self
    }

    /// What to do when bound reasoning keeps a request from fitting.
    pub fn overflow(mut self, overflow: Overflow) -> Self {
        self.options.config.overflow = Some(overflow);
        self
    }

    /// How long cache entries live. By default the gaps between requests decide.
    pub fn lifetime(mut self, lifetime: Lifetime) -> Self {
        self.options.config.lifetime = Some(lifetime);
        self
    }

    /// Whether cache markers are added.
    pub fn markers(mut self, markers: Markers) -> Self {
        self.options.config.markers = Some(markers);
        self
    }

    /// Whether old reasoning may be given up to fold the past.
    pub fn reasoning(mut self, reasoning: Reasoning) -> Self {
        self.options.config.reasoning = Some(reasoning);
        self
    }

    /// Replaces the planner's fitted numbers, for the program that fits them.
    #[doc(hidden)]
    pub fn numbers(self, toml: &str) -> Self {
        self.checking(Numbers::parse(toml), |options, numbers| options.settings.numbers = numbers)
    }

    /// When the recall tool is declared.
    pub fn recall(mut self, recall: Recall) -> Self {
        self.options.config.recall = Some(recall);
        self
    }

    /// Always sends verbatim the calls and results of tools whose names match, as in `mcp__db__*`.
    pub fn pin_tool(mut self, pattern: &str) -> Self {
        self.options.config.pin_tools.push(pattern.into());
        self
    }

    /// Always sends verbatim the calls that name a matching path, as in `*.sql`, and their results.
    pub fn pin_path(mut self, pattern: &str) -> Self {
        self.options.config.pin_paths.push(pattern.into());
        self
    }

    /// Adds a pass of your own, which is shown each result, value and document once it arrives.
    ///
    /// It must give the same offer for the same fragment, since any worker may ask again. If it fails or panics,
    /// the request goes on without its offer, and a warning names it.
    ///
    /// ```
    /// use tersec::{Compiler, Offer};
    ///
    /// let builder = Compiler::builder().pass("failures", |result| {
    ///     if result.tool != Some("run_tests") {
    ///         return Ok(None);
    ///     }
    ///     let kept: Vec<_> = result.text.lines().filter(|line| !line.ends_with("PASSED")).collect();
    ///     Ok(Some(Offer::losing(kept.join("\n"), "passing tests").chance(0.01)))
    /// });
    /// # builder.build().unwrap();
    /// ```
    pub fn pass(
        mut self,
        name: &str,
        propose: impl Fn(&Fragment) -> Proposal + Send + Sync + 'static,
    ) -> Self {
        self.options.passes.push(CustomPass { name: name.into(), propose: Arc::new(propose) });
        self
    }

    /// Switches off a pass, by its name in reports.
    pub fn without(mut self, name: &str) -> Self {
        self.options.config.without.push(name.into());
        self
    }

    /// Takes an image as needed if it scores 65 or more, and otherwise as not needed.
    pub fn threshold(mut self, is_on: bool) -> Self {
        self.options.config.threshold = Some(is_on);
        self
    }

    /// The models and the sidecar that judge images, in place of [`Scorers::new`](crate::Scorers::new).
    #[cfg(feature = "scorers")]
    pub fn scorers(mut self, scorers: crate::Scorers) -> Self {
        self.options.scorers = scorers;
        self
    }

    /// Lets new images be shrunk to this many pixels a side. That shifts any coordinates in them.
    pub fn downscale(mut self, longest_side: u32) -> Self {
        self.options.config.downscale = Some(longest_side);
        self
    }

    /// Takes the prices in a file from [`new_prices`].
    pub fn prices(self, toml: &str) -> Self {
        let catalogue = self.options.catalogue.with_prices(toml);
        self.checking(catalogue, |options, catalogue| options.catalogue = catalogue)
    }

    /// Lays a TOML file of models over the catalogue.
    pub fn catalogue(self, toml: &str) -> Self {
        let catalogue = self.options.catalogue.with(toml);
        self.checking(catalogue, |options, catalogue| options.catalogue = catalogue)
    }

    /// Lays a TOML file over what is known of hosts. Only an exchange knows where a request goes, and so uses it.
    pub fn hosts(self, toml: &str) -> Self {
        let hosts = self.options.hosts.with(toml);
        self.checking(hosts, |options, hosts| options.hosts = hosts)
    }

    /// Lays a TOML file over what is known of agents' tools and wrappers.
    pub fn agents(self, toml: &str) -> Self {
        let agents = self.options.agents.with(toml);
        self.checking(agents, |options, agents| options.agents = agents)
    }

    /// Names a set of tools that a request can be narrowed to, with [`Request::bundle`](crate::Request::bundle).
    pub fn bundle(mut self, name: &str, tools: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.options.config.bundles.insert(name.into(), tools.into_iter().map(Into::into).collect());
        self
    }

    /// Names a model that the sidecar may choose for a new conversation whose caller asks for that.
    pub fn candidate(mut self, model: &str, good_for: &str) -> Self {
        self.options.config.candidates.insert(model.into(), good_for.into());
        self
    }

    /// Adds the rules in the text of a rules file, such as `keep(tool="read_file", path="*.sql")`.
    pub fn rules(self, source: &str) -> Self {
        self.checking(rules::file::parse(source), |options, rules| options.rules.extend(rules))
    }

    /// The compiler, or the first setting that was wrong.
    pub fn build(self) -> Result<Compiler> {
        if let Some(error) = self.error {
            return Err(error);
        }
        self.check_passes().map_err(|message| Error::new(ErrorKind::Settings, message))?;
        Ok(Compiler { options: Arc::new(self.options.resolved()) })
    }

    fn check_passes(&self) -> std::result::Result<(), String> {
        let mut names = PASSES.to_vec();
        for CustomPass { name, .. } in &self.options.passes {
            let is_plain = name.chars().all(|letter| letter.is_ascii_alphanumeric() || "_-".contains(letter));
            if !is_plain || !(1..=LONGEST_PASS_NAME).contains(&name.len()) {
                return Err(format!(
                    "{name:?} cannot name a pass; give 1 to {LONGEST_PASS_NAME} letters, digits, `_` or `-`"
                ));
            }
            if names.contains(&name.as_str()) || OTHER_RENDERINGS.contains(&name.as_str()) {
                return Err(format!("the name {name:?} is taken; give your pass another"));
            }
            names.push(name);
        }
        match self.options.config.without.iter().find(|name| !names.contains(&name.as_str())) {
            Some(name) => Err(format!("unknown pass {name:?}; the passes are {}", names.join(", "))),
            None => Ok(()),
        }
    }

    /// Hands the text of a file to `apply`, and names the file in any error.
    fn with_file(mut self, path: &Path, apply: fn(Self, &str) -> Self) -> Self {
        if self.error.is_some() {
            return self;
        }
        match read_file(path) {
            Ok(text) => {
                self = apply(self, &text);
                self.error = self.error.map(|error| Error::new(error.kind(), &error).within(path.display()));
            }
            Err(error) => self.error = Some(error),
        }
        self
    }

    /// Applies a setting that could be read. Otherwise [`Self::build`] fails, with the first such error.
    fn checking<T>(mut self, setting: Result<T>, apply: impl FnOnce(&mut Options, T)) -> Self {
        match setting {
            Ok(setting) => apply(&mut self.options, setting),
            Err(error) => self.error = self.error.or(Some(error)),
        }
        self
    }
}
