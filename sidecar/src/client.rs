//! A client for Anthropic and OpenAI-compatible endpoints.

use serde_json::{Value, json};
use tersec_ir::{Error, ErrorKind, Result, excerpt};
use ureq::http::Response;
use ureq::tls::{RootCerts, TlsConfig};

use crate::retry;
use crate::sidecar::{Api, Sidecar};

/// Limits on output, tried in turn. Reasoning counts against them, and small servers refuse a large one.
const MAX_TOKENS: [u32; 2] = [1024, 16384];
/// The reasons for stopping that a second attempt would meet again.
const FINAL_STOPS: [&str; 4] =
    ["refusal", "content_filter", "schema_enforcement_failed", "model_context_window_exceeded"];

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
    sidecar: Sidecar,
    agent: ureq::Agent,
}

impl Client {
    pub(crate) fn new(sidecar: Sidecar) -> Self {
        let agent = ureq::Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            // A redirect would carry the key to a host that the user did not name.
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_global(Some(sidecar.timeout))
            .build()
            .new_agent();
        Self { sidecar, agent }
    }

    /// The model's answer.
    pub fn ask(&self, prompt: &Prompt) -> Result<String> {
        self.complete(prompt, None)
    }

    /// The model's answer as JSON. Not every server holds it to `schema`, so the caller must check its shape.
    pub fn ask_json(&self, prompt: &Prompt, schema: &Value) -> Result<Value> {
        // Providers take only an object at the top.
        let wrapped = json!({
            "type": "object", "properties": {"answer": schema}, "required": ["answer"], "additionalProperties": false,
        });
        let text = self.complete(prompt, Some(&wrapped))?;
        let mut reply: Value = serde_json::from_str(&text).unwrap_or_default();
        reply.get_mut("answer").map(Value::take).ok_or_else(|| failure("the answer does not fit the schema"))
    }

    /// Posts a body to `path` under the base URL, and retries what the providers say may be retried.
    pub fn post(&self, path: &str, body: &str) -> Result<String> {
        let key = std::env::var(&self.sidecar.key_variable).unwrap_or_default();
        let key = key.trim();
        let mut attempt = 0;
        loop {
            let (wait, reason) = match self.send(path, body, key) {
                Ok(response) if response.status().is_success() => return Ok(response.into_body()),
                Ok(response) => (
                    retry::wait_after(&response, self.sidecar.api, attempt),
                    format!("HTTP {}: {}", response.status().as_u16(), redacted(response.body(), key)),
                ),
                Err(cause) => (Some(retry::backoff(attempt)), redacted(&cause.to_string(), key)),
            };
            match wait {
                Some(wait) if attempt < retry::RETRIES && wait <= retry::LONGEST_WAIT => {
                    std::thread::sleep(wait)
                }
                _ => return Err(failure(reason)),
            }
            attempt += 1;
        }
    }

    fn send(&self, path: &str, body: &str, key: &str) -> std::result::Result<Response<String>, ureq::Error> {
        let url = format!("{}/{path}", self.sidecar.url.trim_end_matches('/'));
        let mut request = self.agent.post(url).content_type("application/json");
        if self.sidecar.api == Api::Anthropic {
            request = request.header("anthropic-version", "2023-06-01");
        }
        // A server of the user's own may need no key.
        if !key.is_empty() {
            request = match self.sidecar.api {
                Api::Anthropic => request.header("x-api-key", key),
                Api::OpenAi => request.header("authorization", format!("Bearer {key}")),
                Api::Gemini => request.header("x-goog-api-key", key),
            };
        }
        let (head, mut body) = request.send(body)?.into_parts();
        Ok(Response::from_parts(head, body.read_to_string()?))
    }

    fn complete(&self, prompt: &Prompt, schema: Option<&Value>) -> Result<String> {
        let model = &self.sidecar.model;
        for max_tokens in MAX_TOKENS {
            let (path, body) = match self.sidecar.api {
                Api::Anthropic => ("messages", anthropic_body(model, prompt, schema, max_tokens)),
                Api::OpenAi | Api::Gemini => {
                    ("chat/completions", openai_body(model, prompt, schema, max_tokens))
                }
            };
            let reply = self.post(path, &body.to_string())?;
            let reply: Value = serde_json::from_str(&reply).map_err(|_| failure("the reply is not JSON"))?;
            match reply["stop_reason"].as_str().or(reply["choices"][0]["finish_reason"].as_str()) {
                Some("max_tokens" | "length") => {}
                Some(reason) if FINAL_STOPS.contains(&reason) => {
                    return Err(failure(format!("the reply was stopped: {reason}")));
                }
                _ => return text_of(&reply).ok_or_else(|| failure("the reply holds no text")),
            }
        }
        Err(failure("the reply was cut off at the limit on output"))
    }
}

fn anthropic_body(model: &str, prompt: &Prompt, schema: Option<&Value>, max_tokens: u32) -> Value {
    let image = prompt.image.map(|(media_type, data)| {
        json!({"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}})
    });
    let messages = messages(&prompt.turns, image);
    let mut body =
        json!({"model": model, "max_tokens": max_tokens, "system": prompt.system, "messages": messages});
    if let Some(schema) = schema {
        body["output_config"] = json!({"format": {"type": "json_schema", "schema": schema}});
    }
    body
}

fn openai_body(model: &str, prompt: &Prompt, schema: Option<&Value>, max_tokens: u32) -> Value {
    let image = prompt.image.map(|(media_type, data)| {
        json!({"type": "image_url", "image_url": {"url": format!("data:{media_type};base64,{data}")}})
    });
    let mut messages = messages(&prompt.turns, image);
    messages.insert(0, json!({"role": "system", "content": prompt.system}));
    let mut body = json!({"model": model, "max_completion_tokens": max_tokens, "messages": messages});
    if let Some(schema) = schema {
        body["response_format"] =
            json!({"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}});
    }
    body
}

/// The turns as messages, with the block of an image ahead of the first one's text.
fn messages(turns: &[String], image: Option<Value>) -> Vec<Value> {
    let roles = ["user", "assistant"].into_iter().cycle();
    let mut messages: Vec<_> =
        roles.zip(turns).map(|(role, text)| json!({"role": role, "content": text})).collect();
    if let Some(image) = image
        && let Some(first) = messages.first_mut()
    {
        first["content"] = json!([image, {"type": "text", "text": first["content"]}]);
    }
    messages
}

fn text_of(reply: &Value) -> Option<String> {
    let mut blocks = reply["content"].as_array().into_iter().flatten();
    let anthropic = blocks.find_map(|block| block["text"].as_str());
    let text = anthropic.or(reply["choices"][0]["message"]["content"].as_str())?;
    if text.trim().is_empty() { None } else { Some(text.to_owned()) }
}

/// The start of an error's text, without the key, which a server may echo.
fn redacted(text: &str, key: &str) -> String {
    const LONGEST: usize = 300;
    if key.is_empty() { excerpt(text, LONGEST) } else { excerpt(&text.replace(key, "***"), LONGEST) }
}

pub(crate) fn failure(reason: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Helper, reason)
}
