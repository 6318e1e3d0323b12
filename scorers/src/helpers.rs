//! The helpers that scorers call.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use serde_json::{Value, json};
use tersec_nlp::{Failure, Language, Lexical, Neural};
use tersec_sidecar::{Client, Prompt};

/// For all the scorers of one turn together.
const MOST_LLM_CALLS: usize = 4;
/// Enough for all the rivals that an image can have.
const MOST_COMPARED: usize = 64;

/// The helpers of one turn.
pub(crate) struct Helpers {
    models: Option<Arc<Neural>>,
    sidecar: Option<Client>,
    llm_calls: AtomicUsize,
    slow_bytes: AtomicUsize,
    fallback: OnceLock<String>,
}

impl Helpers {
    pub fn new(models: Option<Arc<Neural>>, sidecar: Option<Client>) -> Self {
        Self { models, sidecar, llm_calls: 0.into(), slow_bytes: 0.into(), fallback: OnceLock::new() }
    }

    /// Why words stood in for a model, if they did.
    pub fn fallback(&self) -> Option<String> {
        self.fallback.get().cloned()
    }

    /// How much text has gone to inference and entities, whether or not their answers were remembered.
    pub fn slow_bytes(&self) -> usize {
        self.slow_bytes.load(Relaxed)
    }

    fn language<T>(&self, ask: impl Fn(&dyn Language) -> Result<T, Failure>) -> Result<T, String> {
        let answer =
            self.models.as_deref().map_or(Err("there is no folder of models".into()), |models| ask(models));
        answer.or_else(|cause| {
            self.fallback.get_or_init(|| format!("scored by shared words, as {cause}"));
            ask(&Lexical).map_err(|cause| cause.to_string())
        })
    }

    fn llm(&self, prompt: &str, schema: Option<&Value>) -> Result<Value, String> {
        let client = self.sidecar.as_ref().ok_or("there is no sidecar, or the target has no time for it")?;
        if self.llm_calls.fetch_add(1, Relaxed) >= MOST_LLM_CALLS {
            return Err(format!("one turn may make {MOST_LLM_CALLS} such calls"));
        }
        let prompt = Prompt { system: "Answer briefly.", turns: vec![prompt.into()], image: None };
        schema
            .map_or_else(
                || client.ask(&prompt).map(Value::String),
                |schema| client.ask_typed(&prompt, schema),
            )
            .map_err(|error| error.to_string())
    }
}

impl tersec_sandbox::Helpers for Helpers {
    fn call(&self, name: &str, arguments: &[Value]) -> Result<Value, String> {
        use Value::{Array, String as Text};
        let similarity = |first: &str, second: &str| {
            self.language(|language| language.similarity(first, second)).map(Value::from)
        };
        match (name, arguments) {
            ("text_similarity", [Text(first), Text(second)]) => similarity(first, second),
            ("text_similarity", [Text(first), Array(others)]) if others.len() <= MOST_COMPARED => others
                .iter()
                .map(|other| similarity(first, other.as_str().ok_or("the list must hold strings")?))
                .collect(),
            ("text_similarity", [Text(_), Array(others)]) => Err(format!(
                "compares with at most {MOST_COMPARED} strings at once, and this list has {}",
                others.len()
            )),
            ("text_similarity", _) => Err("takes two strings, or a string and a list of strings".into()),
            ("nli_scores", [Text(premise), Text(hypothesis)]) => {
                self.slow_bytes.fetch_add(premise.len() + hypothesis.len(), Relaxed);
                let found = self.language(|language| language.inference(premise, hypothesis))?;
                Ok(
                    json!({"entailment": found.entailment, "neutral": found.neutral, "contradiction": found.contradiction}),
                )
            }
            ("text_entities", [Text(text)]) => {
                // This model has twice the layers.
                self.slow_bytes.fetch_add(2 * text.len(), Relaxed);
                self.language(|language| language.entities(text)).map(Value::from)
            }
            ("text_tokens", [Text(text)]) => Ok(tersec_nlp::tokens(text).to_vec().into()),
            ("call_llm", [Text(prompt)]) => self.llm(prompt, None),
            ("call_llm_typed", [Text(prompt), schema @ Value::Object(_)]) => self.llm(prompt, Some(schema)),
            ("nli_scores", _) => Err("takes two strings".into()),
            ("call_llm_typed", _) => Err("takes a string and a JSON Schema as a dict".into()),
            _ => Err("takes one string".into()),
        }
    }
}
