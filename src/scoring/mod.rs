//! Image scorers: the sandbox, the language models and the sidecar, put together.

mod background;
mod facts;
mod helpers;
mod judge;
mod sidecar;

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use tersec_ir::{Digest, Error, ErrorKind, FragmentId, Result};
use tersec_nlp::{Engine, Model, Neural};
use tersec_passes::{Candidate, Turn};
use tersec_sandbox::Scorer;

use background::Background;
pub(crate) use judge::{Judge, Memory};
pub use sidecar::Sidecar;

pub(crate) const DEFAULT_SOURCE: &str = include_str!("default.py");
static DEFAULT: LazyLock<Result<Scorer>> = LazyLock::new(|| compile(DEFAULT_SOURCE));

/// What decides which images a turn needs. Clones share their models and their background work.
#[derive(Clone)]
#[must_use]
pub struct Scorers {
    folder: Option<PathBuf>,
    models: Option<Arc<Neural>>,
    pub(crate) sidecar: Option<tersec_sidecar::Client>,
    judges: bool,
    background: Arc<Background>,
}

/// What one run of a scorer came to.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Scored {
    /// The number that it returned.
    pub value: f64,
    /// Why shared words stood in for a model, if they did.
    pub fallback: Option<String>,
}

impl Scorers {
    /// The default scorer with no sidecar, on the models in `TERSEC_MODELS` or the user's cache, if any are there.
    pub fn new() -> Self {
        let scorers =
            Self { folder: None, models: None, sidecar: None, judges: false, background: Arc::default() };
        tersec_nlp::default_folder().into_iter().fold(scorers, Self::models)
    }

    /// Takes the models from another folder. They are loaded when first needed.
    pub fn models(mut self, folder: impl AsRef<Path>) -> Self {
        self.folder = Some(folder.as_ref().into());
        self.engine(Engine::Rten)
    }

    /// Runs the models with `rust-bert`.
    #[cfg(feature = "rust-bert")]
    pub fn rust_bert(self) -> Self {
        self.engine(Engine::RustBert)
    }

    /// Has `sidecar` describe new images and write their scorers, in the background.
    pub fn sidecar(mut self, sidecar: Sidecar) -> Self {
        self.sidecar = Some(sidecar.client());
        self
    }

    /// Under a target that favours quality, asks the sidecar at each turn. Compiling then waits for it.
    pub fn judge_each_turn(mut self, judges: bool) -> Self {
        self.judges = judges;
        self
    }

    /// Fetches the embedding model from the hub, and with `all` those for inference and entities too.
    ///
    /// `progress` gets a model's name, the bytes of its current file so far, and that file's size.
    pub fn pull(&self, all: bool, mut progress: impl FnMut(&str, u64, Option<u64>)) -> Result<PathBuf> {
        let folder = self
            .folder
            .clone()
            .ok_or_else(|| Error::new(ErrorKind::Settings, "there is no cache folder; set TERSEC_MODELS"))?;
        for model in
            [Model::Embedding, Model::Inference, Model::Entities].into_iter().take(if all { 3 } else { 1 })
        {
            let pulled =
                tersec_nlp::pull(model, &folder, |done, size| progress(model.repository(), done, size));
            pulled.map_err(|cause| Error::new(ErrorKind::Helper, cause))?;
        }
        Ok(folder)
    }

    /// Runs one `def score(message, image)`.
    pub fn score(&self, source: &str, message: &str, description: &str) -> Result<Scored> {
        let image = Candidate {
            id: FragmentId::new(0),
            digest: Digest::default(),
            description,
            described: true,
            age: 1,
            previous_score: None,
        };
        let turn = Turn { message: message.into(), earlier: vec![image], ..Turn::default() };
        let helpers = self.helpers(true);
        let score = compile(source)?.run(message, facts::of(&turn), helpers.clone()).remove(0);
        Ok(Scored { value: score.map_err(refused)?, fallback: helpers.fallback() })
    }

    fn engine(mut self, engine: Engine) -> Self {
        self.models = self.folder.clone().map(|folder| Arc::new(Neural::new(folder, engine)));
        self
    }

    fn helpers(&self, may_ask: bool) -> Arc<helpers::Helpers> {
        Arc::new(helpers::Helpers::new(self.models.clone(), self.sidecar.clone().filter(|_| may_ask)))
    }
}

impl Default for Scorers {
    fn default() -> Self {
        Self::new()
    }
}

fn compile(source: &str) -> Result<Scorer> {
    Scorer::compile(source).map_err(refused)
}

pub(crate) fn refused(refusal: tersec_sandbox::Refusal) -> Error {
    let error = Error::new(ErrorKind::Settings, refusal.reason);
    refusal.line.into_iter().fold(error, |error, line| error.within(format_args!("line {line}")))
}
