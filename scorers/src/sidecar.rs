//! Where the sidecar is served.

use std::time::Duration;

use tersec_sidecar::{Api, Client, Endpoint};

/// A small model that describes images, writes scorers and makes checked choices.
///
/// It is sent images and parts of the conversation. Its key is read from the environment at each call.
#[derive(Clone, Debug)]
#[must_use]
pub struct Sidecar(Endpoint);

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
        self.0.key_variable = name.into();
        self
    }

    /// The longest that one attempt may take; 30 seconds by default.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.0.timeout = timeout;
        self
    }

    #[doc(hidden)]
    pub fn new(api: Api, url: &str, model: &str) -> Self {
        let key_variable = match api {
            Api::Anthropic => "ANTHROPIC_API_KEY",
            Api::OpenAi => "OPENAI_API_KEY",
            Api::Gemini => "GEMINI_API_KEY",
        };
        Self(Endpoint {
            api,
            url: url.into(),
            model: model.into(),
            key_variable: key_variable.into(),
            timeout: Duration::from_secs(30),
        })
    }

    #[doc(hidden)]
    pub fn client(self) -> Client {
        Client::new(self.0)
    }
}
