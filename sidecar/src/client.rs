//! A client for Anthropic and OpenAI-compatible endpoints.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use http::{Request, Response};
use serde_json::{Value, json};
use tersec_backends::Catalogue;
use tersec_ir::{Digest, Error, ErrorKind, Result, excerpt};

use crate::activity::{Activity, Unbilled};
use crate::bodies::{anthropic_body, openai_body, text_of};
use crate::gate::{Gate, GateCounts};
use crate::network::Network;
use crate::retry;
use crate::sidecar::{Api, Sidecar};

/// The longest that a caller's request waits for an answer.
const PATIENCE: Duration = Duration::from_secs(10);
/// After an answer has been waited for in vain, no request waits again for this long.
const REST: Duration = Duration::from_secs(60);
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

/// Talks to one endpoint. Clones share their gate and their account.
#[derive(Clone)]
pub struct Client {
    sidecar: Sidecar,
    patient: Network,
    impatient: Network,
    /// A caller's request waits for the answer.
    is_hurried: bool,
    shared: Arc<Mutex<Shared>>,
}

#[derive(Default)]
struct Shared {
    /// Each subject is a question.
    gate: Gate<Value>,
    unbilled: Unbilled,
    failure: Option<String>,
    stalled_at: Option<Instant>,
}

/// The model's answer as JSON.
pub(crate) struct Answered {
    pub value: Value,
    /// It is the one that the model gave to the same question before.
    pub is_reused: bool,
}

impl Client {
    pub(crate) fn new(sidecar: Sidecar) -> Self {
        Self {
            patient: Network::new(sidecar.timeout),
            impatient: Network::new(sidecar.timeout.min(PATIENCE)),
            sidecar,
            is_hurried: false,
            shared: Arc::default(),
        }
    }

    /// This client for a question that a caller's request waits for. It asks once, and soon gives up.
    #[must_use]
    pub fn hurried(&self) -> Self {
        Self { is_hurried: true, ..self.clone() }
    }

    /// What the sidecar has done since this was last called.
    pub fn take_activity(&self, catalogue: &Catalogue) -> Activity {
        let failure = self.shared().failure.take();
        let warning =
            failure.map(|cause| format!("the sidecar failed, so tersec goes on without its answer: {cause}"));
        Activity { warning, ..self.take_bill(catalogue) }
    }

    /// The same, but any warning waits for a caller that can give it.
    pub fn take_bill(&self, catalogue: &Catalogue) -> Activity {
        let unbilled = std::mem::take(&mut self.shared().unbilled);
        let gate = std::mem::take(&mut self.shared().gate.counts);
        Activity { dollars: unbilled.dollars(&self.sidecar, catalogue), gate, warning: None }
    }

    /// The model's answer. Text is always acted on, so it is never reused.
    pub fn ask(&self, prompt: &Prompt) -> Result<String> {
        self.shared().gate.counts += GateCounts { fresh: 1, reused: 0 };
        self.complete(prompt, None).inspect_err(|cause| self.note_failure(cause))
    }

    /// The model's answer as JSON. Not every server holds it to `schema`, so the caller must check its shape.
    pub fn ask_json(&self, prompt: &Prompt, schema: &Value) -> Result<Value> {
        Ok(self.ask_through_gate(prompt, schema, &Value::Null)?.value)
    }

    /// The same. An answer calls for no action, and so can be reused, if it is none, no, empty or the `standing` one.
    pub(crate) fn ask_through_gate(
        &self,
        prompt: &Prompt,
        schema: &Value,
        standing: &Value,
    ) -> Result<Answered> {
        let question = Digest::of(json!([prompt.system, prompt.turns, prompt.image, schema]).to_string());
        let subject = question.to_string();
        let key = format!("standing={standing}");
        if let Some(value) = self.shared().gate.reuse(&subject, &key) {
            return Ok(Answered { value, is_reused: true });
        }
        self.shared().gate.forget(&subject);
        let value = self.complete_json(prompt, schema).inspect_err(|cause| self.note_failure(cause))?;
        if [&Value::Null, &json!(false), &json!([]), standing].contains(&&value) {
            self.shared().gate.remember(&subject, key, value.clone());
        }
        Ok(Answered { value, is_reused: false })
    }

    /// Has the next [`Activity`] warn of a failure.
    pub fn note_failure(&self, cause: impl std::fmt::Display) {
        self.shared().failure = Some(cause.to_string());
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
                Err(cause) => (Some(retry::backoff(attempt)), redacted(&cause, key)),
            };
            match wait {
                Some(wait) if !self.is_hurried && attempt < retry::RETRIES && wait <= retry::LONGEST_WAIT => {
                    std::thread::sleep(wait)
                }
                _ => return Err(failure(reason)),
            }
            attempt += 1;
        }
    }

    fn send(&self, path: &str, body: &str, key: &str) -> std::result::Result<Response<String>, String> {
        let request = self.head(path, key).body(body).map_err(|cause| cause.to_string())?;
        if !self.is_hurried {
            return self.patient.send(request);
        }
        if self.shared().stalled_at.is_some_and(|then| then.elapsed() < REST) {
            return Err("it has just stalled, and is left alone for a minute".into());
        }
        let start = Instant::now();
        let response = self.impatient.send(request);
        if response.is_err() && start.elapsed() >= self.sidecar.timeout.min(PATIENCE) {
            self.shared().stalled_at = Some(Instant::now());
        }
        response
    }

    fn head(&self, path: &str, key: &str) -> http::request::Builder {
        let url = format!("{}/{path}", self.sidecar.url.trim_end_matches('/'));
        let mut request = Request::post(url).header("content-type", "application/json");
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
        request
    }

    fn shared(&self) -> MutexGuard<'_, Shared> {
        self.shared.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn complete_json(&self, prompt: &Prompt, schema: &Value) -> Result<Value> {
        // Providers take only an object at the top.
        let wrapped = json!({
            "type": "object", "properties": {"answer": schema}, "required": ["answer"], "additionalProperties": false,
        });
        let text = self.complete(prompt, Some(&wrapped))?;
        let mut reply: Value = serde_json::from_str(&text).unwrap_or_default();
        reply.get_mut("answer").map(Value::take).ok_or_else(|| failure("the answer does not fit the schema"))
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
            self.shared().unbilled.add(&reply);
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

/// The start of an error's text, without the key, which a server may echo.
fn redacted(text: &str, key: &str) -> String {
    const LONGEST: usize = 300;
    if key.is_empty() { excerpt(text, LONGEST) } else { excerpt(&text.replace(key, "***"), LONGEST) }
}

pub(crate) fn failure(reason: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Helper, reason)
}
