//! Validates and runs small Python functions within a budget.
//!
//! Source passes an allow-list ([`validate`]), is rewritten so that all work goes through guards
//! ([`instrument`]), and runs on a worker thread whose guards charge fuel ([`guard`]). The budget
//! counts work, not time, so a function that fails does so everywhere.

mod guard;
mod instrument;
mod source;
#[cfg(test)]
mod tests;
mod validate;
mod values;
mod weigh;
mod worker;

use std::fmt;
use std::sync::Arc;

use rustpython_vm::compiler::CodeObject;
use serde_json::Value;

pub use validate::{BUILTINS, HELPERS, METHODS};

/// A checked and compiled `def score(message, image)`.
#[derive(Clone)]
pub struct Scorer {
    code: Arc<CodeObject>,
}

/// Answers a scorer's calls of the [`HELPERS`].
pub trait Helpers: Send + Sync {
    /// The result of `name(*arguments)`, or why there is none.
    fn call(&self, name: &str, arguments: &[Value]) -> Result<Value, String>;
}

/// Why source was refused or a run failed, in words that its author can act on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// The line at fault, from 1.
    pub line: Option<usize>,
    /// What is wrong.
    pub reason: String,
}

impl Scorer {
    /// Checks and compiles `source`.
    pub fn compile(source: &str) -> Result<Self, Refusal> {
        let source = source::Source::new(source)?;
        worker::run(move |_| {
            let mut module = source.parse()?;
            validate::scorer(&module, &source)?;
            instrument::function(&mut module);
            Ok(Self { code: Arc::new(source.compile(module)?) })
        })
    }

    /// Scores each image against `message`. No run sees anything of another.
    pub fn run(
        &self,
        message: &str,
        images: Vec<Value>,
        helpers: Arc<dyn Helpers>,
    ) -> Vec<Result<f64, Refusal>> {
        let code = Arc::clone(&self.code);
        let message = message.to_owned();
        let count = images.len();
        let scores = worker::run(move |machine| Ok(machine.score(&code, &message, &images, &helpers)));
        scores.unwrap_or_else(|failure| vec![Err(failure); count])
    }
}

impl Refusal {
    fn new(reason: impl Into<String>) -> Self {
        Self { line: None, reason: reason.into() }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "line {line}: {}", self.reason),
            None => f.write_str(&self.reason),
        }
    }
}

impl std::error::Error for Refusal {}
