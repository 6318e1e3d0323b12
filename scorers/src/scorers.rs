//! What the conversations of one compiler share: models, the sidecar and background work.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tersec_ir::{Digest, Error, ErrorKind, ImageToScore, Result, Turn};
use tersec_nlp::{Engine, Model, Neural};
use tersec_sidecar::{Brief, Client, Sidecar, Written};

use crate::background::Background;
use crate::script::compile;
use crate::{budget, drafts, facts, helpers, run};

/// What decides which images a turn needs. Clones share their models and their background work.
#[derive(Clone)]
#[must_use]
pub struct Scorers {
    folder: Option<PathBuf>,
    models: Option<Arc<Neural>>,
    custom: Option<Arc<str>>,
    pub(crate) sidecar: Option<Client>,
    pub(crate) judges: bool,
    pub(crate) inference_budget: usize,
    pub(crate) background: Arc<Background>,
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
        let scorers = Self {
            folder: None,
            models: None,
            custom: None,
            sidecar: None,
            judges: false,
            inference_budget: budget::INFERENCE_BUDGET,
            background: Arc::default(),
        };
        match tersec_nlp::default_folder() {
            Some(folder) => scorers.models(folder),
            None => scorers,
        }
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

    /// Scores images with the `def score(message, image)` in `source`, except those that have a scorer of their own.
    pub fn scorer(mut self, source: &str) -> Result<Self> {
        compile(source)?;
        self.custom = Some(source.into());
        Ok(self)
    }

    /// The bytes that one turn's scorers may give to `nli_scores` and `text_entities` (default: 128, about 12 ms).
    ///
    /// The likeliest images are scored first. Past the budget, those whose scorers need more get the default score.
    pub fn inference_budget(mut self, bytes: usize) -> Self {
        self.inference_budget = bytes;
        self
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
        let models: &[Model] =
            if all { &[Model::Embedding, Model::Inference, Model::Entities] } else { &[Model::Embedding] };
        for &model in models {
            let pulled =
                tersec_nlp::pull(model, &folder, |done, size| progress(model.repository(), done, size));
            pulled.map_err(|cause| Error::new(ErrorKind::Helper, cause))?;
        }
        Ok(folder)
    }

    /// Runs one `def score(message, image)`.
    pub fn score(&self, source: &str, message: &str, description: &str) -> Result<Scored> {
        self.score_first(source, &run::alone(message, description))
    }

    /// The sidecar, if there is one.
    #[doc(hidden)]
    pub fn client(&self) -> Option<&Client> {
        self.sidecar.as_ref()
    }

    /// Works out in the background what depends on an image alone, before any message is compared with it.
    pub(crate) fn prepare(&self, image: &ImageToScore) {
        let Some(models) = self.models.clone() else { return };
        let description = image.description.to_owned();
        let source = image.scorer.or(self.custom()).map(str::to_owned);
        let helpers = self.helpers(false);
        self.background.prepare(move || {
            drop(models.embedding(&description));
            if let Some(source) = source {
                run::rehearse(&source, &description, &helpers);
            }
        });
    }

    /// What the sidecar wrote for `job`, if it has ended. If it has not begun, it begins.
    pub(crate) fn claim_or_start(
        &self,
        job: Digest,
        client: &Client,
        brief: impl FnOnce() -> Brief,
    ) -> Option<Written> {
        self.background.claim_or_start(job, || {
            let client = client.clone();
            let brief = brief();
            // The queue holds this work, so the work must not hold the queue.
            let scorers = Self { background: Arc::default(), ..self.clone() };
            move || {
                tersec_sidecar::write_scorer(&client, &drafts::INSTRUCTIONS, &brief, |source, description| {
                    drafts::try_draft(&scorers, source, description)
                })
            }
        })
    }

    /// The caller's scorer for all images, if there is one.
    #[doc(hidden)]
    pub fn custom(&self) -> Option<&str> {
        self.custom.as_deref()
    }

    /// Runs `source` on the first of a turn's earlier images.
    pub(crate) fn score_first(&self, source: &str, turn: &Turn) -> Result<Scored> {
        let helpers = self.helpers(true);
        let wants_default = source.contains("default_score");
        let defaults = if wants_default { run::defaults(turn, &helpers).0 } else { Vec::new() };
        let image = facts::of(turn, &defaults).remove(0);
        let value = run::one(source, &turn.message, image, helpers.clone())?;
        Ok(Scored { value, fallback: helpers.fallback() })
    }

    fn engine(mut self, engine: Engine) -> Self {
        self.models = self.folder.clone().map(|folder| Arc::new(Neural::new(folder, engine)));
        self
    }

    pub(crate) fn helpers(&self, may_ask_sidecar: bool) -> Arc<helpers::Helpers> {
        let sidecar = if may_ask_sidecar { self.sidecar.clone() } else { None };
        Arc::new(helpers::Helpers::new(self.models.clone(), sidecar))
    }
}

impl Default for Scorers {
    fn default() -> Self {
        Self::new()
    }
}
