//! A client for Anthropic and OpenAI-compatible endpoints.

use std::time::Duration;

use serde_json::{Value, json};
use tersec_ir::{Error, ErrorKind, Result, excerpt};
use ureq::http::Response;
use ureq::tls::{RootCerts, TlsConfig};

const RETRIES: u32 = 2;
const FIRST_BACKOFF: Duration = Duration::from_millis(500);
/// A server that asks for a longer wait is not waited for.
const LONGEST_WAIT: Duration = Duration::from_secs(60);
/// Limits on output, tried in turn. Reasoning counts against them, and small servers refuse a large one.
const MAX_TOKENS: [u32; 2] = [1024, 16384];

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

/// Where a model is served. It names the variable that holds the key, and never holds the key.
#[derive(Clone, Debug)]
pub struct Endpoint {
    /// How it is spoken to.
    pub api: Api,
    /// The base URL, up to and including the version, such as `http://localhost:8080/v1`.
    pub url: String,
    /// The model to ask.
    pub model: String,
    /// The environment variable with the key.
    pub key_variable: String,
    /// The longest that one attempt may take.
    pub timeout: Duration,
}

/// What to ask.
#[derive(Clone, Debug, Default)]
pub struct Prompt<'a> {
    /// The system text.
    pub system: &'a str,
    /// The user's and the model's words in turn, starting with the user's.
    pub turns: Vec<String>,
    /// An image for the first turn: its media type, and the file in base64.
    pub image: Option<(&'a str, &'a str)>,
}

/// Talks to one endpoint.
#[derive(Clone)]
pub struct Client {
    endpoint: Endpoint,
    agent: ureq::Agent,
}

impl Client {
    /// A client that has not connected yet.
    pub fn new(endpoint: Endpoint) -> Self {
        let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build();
        // A redirect would carry the key to a host that the user did not name.
        let config =
            ureq::Agent::config_builder().tls_config(tls).max_redirects(0).http_status_as_error(false);
        Self { agent: config.timeout_global(Some(endpoint.timeout)).build().new_agent(), endpoint }
    }

    /// The model's answer.
    pub fn ask(&self, prompt: &Prompt) -> Result<String> {
        self.complete(prompt, None)
    }

    /// The model's answer as JSON that is checked against `schema`.
    pub fn ask_typed(&self, prompt: &Prompt, schema: &Value) -> Result<Value> {
        let validator = jsonschema::validator_for(schema)
            .map_err(|cause| failure(format!("the schema is invalid: {cause}")))?;
        // Providers take only an object at the top.
        let wrapped = json!({"type": "object", "properties": {"answer": schema}, "required": ["answer"], "additionalProperties": false});
        let answer = serde_json::from_str::<Value>(&self.complete(prompt, Some(wrapped))?).ok();
        let answer = answer.and_then(|mut answer| Some(answer.get_mut("answer")?.take()));
        answer
            .filter(|answer| validator.is_valid(answer))
            .ok_or_else(|| failure("the answer does not fit the schema"))
    }

    /// Posts a body to `path` under the base URL, and retries what the providers say may be retried.
    pub fn post(&self, path: &str, body: &str) -> Result<String> {
        let key = std::env::var(&self.endpoint.key_variable).unwrap_or_default();
        let key = key.trim();
        // An error may echo the key.
        let hide = |text: &str| {
            excerpt(&if key.is_empty() { text.to_owned() } else { text.replace(key, "***") }, 300)
        };
        let mut attempt = 0;
        loop {
            let (wait, reason) = match self.send(path, body, key) {
                Ok(response) if response.status().is_success() => return Ok(response.into_body()),
                Ok(response) => (
                    self.wait_for(&response, attempt),
                    format!("HTTP {}: {}", response.status().as_u16(), hide(response.body())),
                ),
                Err(cause) => (Some(FIRST_BACKOFF * 2_u32.pow(attempt)), hide(&cause.to_string())),
            };
            std::thread::sleep(
                wait.filter(|&wait| attempt < RETRIES && wait <= LONGEST_WAIT)
                    .ok_or_else(|| failure(reason))?,
            );
            attempt += 1;
        }
    }

    fn send(&self, path: &str, body: &str, key: &str) -> std::result::Result<Response<String>, ureq::Error> {
        let request = self
            .agent
            .post(format!("{}/{path}", self.endpoint.url.trim_end_matches('/')))
            .content_type("application/json");
        let (request, header, value) = match self.endpoint.api {
            Api::Anthropic => {
                (request.header("anthropic-version", "2023-06-01"), "x-api-key", key.to_owned())
            }
            Api::OpenAi => (request, "authorization", format!("Bearer {key}")),
            Api::Gemini => (request, "x-goog-api-key", key.to_owned()),
        };
        let (head, mut body) =
            if key.is_empty() { request } else { request.header(header, value) }.send(body)?.into_parts();
        Ok(Response::from_parts(head, body.read_to_string()?))
    }

    /// How long to wait before trying again, unless that would not help.
    fn wait_for(&self, response: &Response<String>, attempt: u32) -> Option<Duration> {
        let header = |name| response.headers().get(name).and_then(|value| value.to_str().ok());
        let time = |name, per_second: f64| {
            Duration::try_from_secs_f64(header(name)?.parse::<f64>().ok()? / per_second).ok()
        };
        let asked = time("retry-after-ms", 1000.0).or_else(|| time("retry-after", 1.0));
        let spent = [
            "insufficient_quota",
            "credit_balance_exhausted",
            "spend_limit_exceeded",
            "usage_limit_exceeded",
        ];
        let clears = match response.status().as_u16() {
            // Anthropic's spend cap is a 429 without a time.
            429 if self.endpoint.api == Api::Anthropic => asked.is_some(),
            429 => !spent.iter().any(|code| response.body().contains(code)),
            status => matches!(status, 408 | 409 | 500..),
        };
        header("x-should-retry")
            .map_or(clears, |verdict| verdict == "true")
            .then(|| asked.unwrap_or(FIRST_BACKOFF * 2_u32.pow(attempt)))
    }

    fn complete(&self, prompt: &Prompt, schema: Option<Value>) -> Result<String> {
        for max_tokens in MAX_TOKENS {
            let (path, body) = self.request(prompt, schema.as_ref(), max_tokens);
            let reply: Value = serde_json::from_str(&self.post(path, &body.to_string())?)
                .map_err(|_| failure("the reply is not JSON"))?;
            match reply["stop_reason"].as_str().or(reply["choices"][0]["finish_reason"].as_str()) {
                Some("max_tokens" | "length") => {}
                Some(
                    reason @ ("refusal"
                    | "content_filter"
                    | "schema_enforcement_failed"
                    | "model_context_window_exceeded"),
                ) => {
                    return Err(failure(format!("the reply was stopped: {reason}")));
                }
                _ => return text_of(&reply).ok_or_else(|| failure("the reply holds no text")),
            }
        }
        Err(failure("the reply was cut off at the limit on output"))
    }

    /// The path to post to, and the body.
    fn request(&self, prompt: &Prompt, schema: Option<&Value>, max_tokens: u32) -> (&'static str, Value) {
        let is_anthropic = self.endpoint.api == Api::Anthropic;
        let roles = ["user", "assistant"].into_iter().cycle();
        let mut messages: Vec<_> =
            roles.zip(&prompt.turns).map(|(role, text)| json!({"role": role, "content": text})).collect();
        if let Some(((media_type, data), first)) = prompt.image.zip(messages.first_mut()) {
            let image = match is_anthropic {
                true => {
                    json!({"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}})
                }
                false => {
                    json!({"type": "image_url", "image_url": {"url": format!("data:{media_type};base64,{data}")}})
                }
            };
            first["content"] = json!([image, {"type": "text", "text": first["content"]}]);
        }
        let model = &self.endpoint.model;
        let (path, mut body, format) = if is_anthropic {
            let format = schema.map(|schema| {
                ("output_config", json!({"format": {"type": "json_schema", "schema": schema}}))
            });
            (
                "messages",
                json!({"model": model, "max_tokens": max_tokens, "system": prompt.system, "messages": messages}),
                format,
            )
        } else {
            messages.insert(0, json!({"role": "system", "content": prompt.system}));
            let format = schema.map(|schema| {
                (
                    "response_format",
                    json!({"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}),
                )
            });
            (
                "chat/completions",
                json!({"model": model, "max_completion_tokens": max_tokens, "messages": messages}),
                format,
            )
        };
        format.into_iter().for_each(|(key, format)| body[key] = format);
        (path, body)
    }
}

fn text_of(reply: &Value) -> Option<String> {
    let block =
        reply["content"].as_array().and_then(|blocks| blocks.iter().find_map(|block| block["text"].as_str()));
    let text = block.or(reply["choices"][0]["message"]["content"].as_str())?;
    (!text.trim().is_empty()).then(|| text.to_owned())
}

pub(crate) fn failure(reason: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Helper, reason)
}
