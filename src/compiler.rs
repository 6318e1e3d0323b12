//! The compiler and its settings.

use std::sync::Arc;

use tersec_backends::{Catalogue, Format, Tokenizer};
use tersec_ir::{Digest, Error, ErrorKind, Horizon, Lifetime, Result, Tokens};
use tersec_passes::{Action, PASSES, Past, Rule, Settings, Target};

use crate::{Compiled, Conversation, Request};

/// Compiles requests. It is cheap to clone, and serves any number of conversations from any thread.
#[derive(Clone)]
pub struct Compiler {
    pub(crate) options: Arc<Options>,
    pub(crate) tokenizer: Arc<Tokenizer>,
}

#[derive(Clone, Default)]
pub(crate) struct Options {
    pub settings: Settings,
    /// Changes whenever the settings do.
    pub fingerprint: Digest,
    pub catalogue: Catalogue,
    pub model: Option<String>,
    pub from: Option<Format>,
    pub to: Option<Format>,
    pub lossy_conversion: bool,
    pub past: Option<Past>,
    pub recall: Recall,
    pub overflow: Overflow,
    pub downscale: Option<u32>,
    pub bundles: Vec<(String, Vec<String>)>,
    #[cfg(feature = "scorers")]
    pub scorers: crate::Scorers,
}

/// When the recall tool is declared. Without it, nothing is ever hidden from the model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Recall {
    /// Where the caller has tools of its own, and so a loop that answers calls.
    #[default]
    Auto,
    /// Always. The caller must answer its calls.
    On,
    /// Never.
    Off,
}

/// The last resort for a conversation that no longer fits, and whose reasoning is bound to it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Overflow {
    /// None: a budget is an error, and the model's own limit a warning.
    #[default]
    Refuse,
    /// Drop the reasoning, so that what is ahead of it can be shortened.
    DropReasoning,
    /// Near the model's limit, have Anthropic clear old results. The report names the beta to send.
    ProviderClears,
}

impl Compiler {
    /// A compiler for [`Target::COST`].
    pub fn new() -> Self {
        Self::builder().build().expect("the defaults are valid")
    }

    /// Starts on a compiler with other settings.
    pub fn builder() -> Builder {
        Builder { options: Options::default(), tokenizer: None, error: None }
    }

    /// Starts on a compiler with this one's settings, which shares its caches.
    pub fn to_builder(&self) -> Builder {
        Builder {
            options: Options::clone(&self.options),
            tokenizer: Some(Arc::clone(&self.tokenizer)),
            error: None,
        }
    }

    /// A conversation with no requests yet. Keep it: each request then costs only its new turn.
    pub fn conversation(&self) -> Conversation {
        Conversation::new(self.clone())
    }

    /// Compiles one request with no state, by working out the plans of the earlier ones.
    pub fn compile<'a>(&self, request: impl Into<Request<'a>>) -> Result<Compiled> {
        self.conversation().compile_once(request.into())
    }

    /// Estimates the input tokens of a request as it stands.
    pub fn count<'a>(&self, request: impl Into<Request<'a>>) -> Result<u32> {
        Ok(self.conversation().read(&request.into())?.lowered.tokens().0)
    }
}

impl Default for Compiler {
    fn default() -> Self {
        Self::new()
    }
}

/// The settings of a [`Compiler`].
#[derive(Clone)]
#[must_use]
pub struct Builder {
    pub(crate) options: Options,
    tokenizer: Option<Arc<Tokenizer>>,
    error: Option<Error>,
}

impl Builder {
    /// What to compile for.
    pub fn target(mut self, target: Target) -> Self {
        self.options.settings.target = target;
        self
    }

    /// Replaces the model that requests name. Gemini's requests name none.
    pub fn model(mut self, model: impl Into<String>) -> Self {
        self.options.model = Some(model.into());
        self
    }

    /// The format of requests, which is otherwise told from their shape.
    pub fn from(mut self, format: Format) -> Self {
        self.options.from = Some(format);
        self
    }

    /// The format to write, which is otherwise the request's own.
    pub fn to(mut self, format: Format) -> Self {
        self.options.to = Some(format);
        self
    }

    /// Makes what the other format has no place for a warning, not an error.
    pub fn lossy_conversion(mut self, allowed: bool) -> Self {
        self.options.lossy_conversion = allowed;
        self
    }

    /// How to take the earlier requests of a conversation for which there is no state.
    pub fn past(mut self, past: Past) -> Self {
        self.options.past = Some(past);
        self
    }

    /// The number of requests to price a plan over, this one included. By default it is estimated.
    pub fn horizon(mut self, requests: u32) -> Self {
        self.options.settings.horizon = Some(Horizon::new(requests.into()));
        self
    }

    /// The most input tokens that a request may have.
    pub fn budget(mut self, tokens: u32) -> Self {
        self.options.settings.budget = Some(Tokens(tokens));
        self
    }

    /// What to do when bound reasoning keeps a request from fitting.
    pub fn overflow(mut self, overflow: Overflow) -> Self {
        self.options.overflow = overflow;
        self.options.settings.drop_reasoning = overflow == Overflow::DropReasoning;
        self
    }

    /// How long cache entries live. By default the gaps between requests decide.
    pub fn lifetime(mut self, lifetime: Lifetime) -> Self {
        self.options.settings.lifetime = Some(lifetime);
        self
    }

    /// When the recall tool is declared.
    pub fn recall(mut self, recall: Recall) -> Self {
        self.options.recall = recall;
        self
    }

    /// Always sends verbatim the calls and results of tools whose names match, as in `mcp__db__*`.
    pub fn pin_tool(self, pattern: &str) -> Self {
        self.pin(Some(pattern.into()), None, format!("the pin on tool {pattern}"))
    }

    /// Always sends verbatim the calls that name a matching path, as in `*.sql`, and their results.
    pub fn pin_path(self, pattern: &str) -> Self {
        self.pin(None, Some(pattern.into()), format!("the pin on path {pattern}"))
    }

    /// Switches off a pass, by its name in reports.
    pub fn without_pass(mut self, name: &str) -> Self {
        self.options.settings.policy.disabled.push(name.into());
        let unknown = || {
            Error::new(
                ErrorKind::Settings,
                format!("unknown pass {name:?}; the passes are {}", PASSES.join(", ")),
            )
        };
        self.checking(PASSES.contains(&name).then_some(()).ok_or_else(unknown), |_, ()| {})
    }

    /// Takes an image as needed if it scores 65 or more, and otherwise as not needed.
    pub fn image_threshold(mut self, plain: bool) -> Self {
        self.options.settings.threshold = plain;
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
        self.options.downscale = Some(longest_side.max(1));
        self
    }

    /// Lays a TOML file of models over the catalogue.
    pub fn catalogue(self, toml: &str) -> Self {
        let catalogue = self.options.catalogue.with(toml);
        self.checking(catalogue, |options, catalogue| options.catalogue = catalogue)
    }

    /// Names a set of tools that a request can be narrowed to, with [`Request::bundle`].
    pub fn bundle(mut self, name: &str, tools: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.options.bundles.retain(|(other, _)| other != name);
        self.options.bundles.push((name.into(), tools.into_iter().map(Into::into).collect()));
        self
    }

    /// The compiler, or the first setting that was wrong.
    pub fn build(mut self) -> Result<Compiler> {
        self.options.fingerprint =
            Digest::of(format!("{:?}{:?}", self.options.settings, self.options.recall));
        let compiler =
            || Compiler { options: Arc::new(self.options), tokenizer: self.tokenizer.unwrap_or_default() };
        self.error.map_or_else(|| Ok(compiler()), Err)
    }

    pub(crate) fn checking<T>(mut self, setting: Result<T>, apply: impl FnOnce(&mut Options, T)) -> Self {
        match setting {
            Ok(setting) => apply(&mut self.options, setting),
            Err(error) => drop(self.error.get_or_insert(error)),
        }
        self
    }

    fn pin(mut self, tool: Option<String>, path: Option<String>, label: String) -> Self {
        self.options.settings.policy.rules.push(Rule {
            action: Action::Keep,
            tool,
            path,
            image: None,
            label,
        });
        self
    }
}
