//! Where the sidecar is served.

use std::time::Duration;

use crate::client::Client;

/// A small model that describes images, writes scorers and makes checked choices.
///
/// It is sent images and parts of the conversation. Its key is read from the environment at each call.
#[derive(Clone, Debug)]
#[must_use]
pub struct Sidecar {
    pub(crate) api: Api,
    /// Up to and including the version, such as `http://localhost:8080/v1`.
    pub(crate) url: String,
    pub(crate) model: String,
    /// Only the variable's name is kept, so that no `Debug` output can show the key.
    pub(crate) key_variable: String,
    pub(crate) timeout: Duration,
}

/// How an endpoint is spoken to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    /// Anthropic Messages.
    Anthropic,
    /// OpenAI's APIs, and servers that copy them.
    OpenAi,
    /// Gemini. It takes bodies through [`Client::post`] only.
    Gemini,
}

impl Sidecar {
    /// A model behind Anthropic's Messages API at a base URL that ends in `/v1`. The key is `ANTHROPIC_API_KEY`.
    pub fn anthropic(url: &str, model: &str) -> Self {
        Self::new(Api::Anthropic, url, model)
    }

    /// A model behind OpenAI's Chat Completions, or a server that copies it. The key is `OPENAI_API_KEY`.
    pub fn openai(url: &str, model: &str) -> Self {
        Self::new(Api::OpenAi, url, model)
    }

    /// Reads the key from another environment variable.
    pub fn key_variable(mut self, name: &str) -> Self {
        self.key_variable = name.into();
        self
    }

    /// The longest that one attempt may take; 30 seconds by default.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    #[doc(hidden)]
    pub fn new(api: Api, url: &str, model: &str) -> Self {
        let key_variable = match api {
            Api::Anthropic => "ANTHROPIC_API_KEY",
            Api::OpenAi => "OPENAI_API_KEY",
            Api::Gemini => "GEMINI_API_KEY",
        };
        Self {
            api,
            url: url.into(),
            model: model.into(),
            key_variable: key_variable.into(),
            timeout: Duration::from_secs(30),
        }
    }

    #[doc(hidden)]
    pub fn client(self) -> Client {
        Client::new(self)
    }
}
