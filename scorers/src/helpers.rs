//! The helpers that scorers call.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use serde_json::{Value, json};
use tersec_nlp::{Failure, Inference, Language, Lexical, Neural};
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
    fallback: OnceLock<String>,
}

impl Helpers {
    pub fn new(models: Option<Arc<Neural>>, sidecar: Option<Client>) -> Self {
        Self { models, sidecar, llm_calls: 0.into(), fallback: OnceLock::new() }
    }

    /// Why words stood in for a model, if they did.
    pub fn fallback(&self) -> Option<String> {
        self.fallback.get().cloned()
    }

    /// Asks the models, and where they fail, the words alone.
    fn language<T>(&self, ask: impl Fn(&dyn Language) -> Result<T, Failure>) -> Result<T, String> {
        let answer = match self.models.as_deref() {
            Some(models) => ask(models),
            None => Err("there is no folder of models".into()),
        };
        answer.or_else(|cause| {
            self.fallback.get_or_init(|| format!("scored by shared words, as {cause}"));
            ask(&Lexical).map_err(|cause| cause.to_string())
        })
    }

    fn similarity(&self, first: &str, second: &str) -> Result<Value, String> {
        self.language(|language| language.similarity(first, second)).map(Value::from)
    }

    fn similarities(&self, first: &str, others: &[Value]) -> Result<Value, String> {
        if others.len() > MOST_COMPARED {
            let count = others.len();
            return Err(format!(
                "compares with at most {MOST_COMPARED} strings at once, and this list has {count}"
            ));
        }
        others
            .iter()
            .map(|other| self.similarity(first, other.as_str().ok_or("the list must hold strings")?))
            .collect()
    }

    fn inference(&self, premise: &str, hypothesis: &str) -> Result<Value, String> {
        let Inference { entailment, neutral, contradiction } =
            self.language(|language| language.inference(premise, hypothesis))?;
        Ok(json!({"entailment": entailment, "neutral": neutral, "contradiction": contradiction}))
    }

    fn entities(&self, text: &str) -> Result<Value, String> {
        self.language(|language| language.entities(text)).map(Value::from)
    }

    fn llm(&self, question: &str, schema: Option<&Value>) -> Result<Value, String> {
        let client = self.sidecar.as_ref().ok_or("there is no sidecar, or the target has no time for it")?;
        if self.llm_calls.fetch_add(1, Relaxed) >= MOST_LLM_CALLS {
            return Err(format!("one turn may make {MOST_LLM_CALLS} such calls"));
        }
        let prompt = Prompt { system: "Answer briefly.", turns: vec![question.into()], image: None };
        let Some(schema) = schema else {
            return client.ask(&prompt).map(Value::String).map_err(|error| error.to_string());
        };
        let validator =
            jsonschema::validator_for(schema).map_err(|cause| format!("the schema is invalid: {cause}"))?;
        let answer = client.ask_json(&prompt, schema).map_err(|error| error.to_string())?;
        if !validator.is_valid(&answer) {
            return Err("the answer does not fit the schema".into());
        }
        Ok(answer)
    }
}

impl tersec_sandbox::Helpers for Helpers {
    fn call(&self, name: &str, arguments: &[Value]) -> Result<Value, String> {
        use Value::{Array, Object, String as Text};
        match (name, arguments) {
            ("text_similarity", [Text(first), Text(second)]) => self.similarity(first, second),
            ("text_similarity", [Text(first), Array(others)]) => self.similarities(first, others),
            ("text_similarity", _) => Err("takes two strings, or a string and a list of strings".into()),
            ("nli_scores", [Text(premise), Text(hypothesis)]) => self.inference(premise, hypothesis),
            ("nli_scores", _) => Err("takes two strings".into()),
            ("call_llm_typed", [Text(question), schema @ Object(_)]) => self.llm(question, Some(schema)),
            ("call_llm_typed", _) => Err("takes a string and a JSON Schema as a dict".into()),
            ("call_llm", [Text(question)]) => self.llm(question, None),
            ("text_entities", [Text(text)]) => self.entities(text),
            ("text_tokens", [Text(text)]) => Ok(tersec_nlp::tokens(text).to_vec().into()),
            _ => Err("takes one string".into()),
        }
    }
}
