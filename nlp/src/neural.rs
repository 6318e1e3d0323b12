//! The three models: each loaded when first asked, and its answers remembered.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use ndarray::{Array1, Array2, ArrayView1, Axis};
use quick_cache::sync::Cache;
use tokenizers::models::wordpiece::WordPiece;
use tokenizers::normalizers::BertNormalizer;
use tokenizers::pre_tokenizers::bert::BertPreTokenizer;
use tokenizers::processors::bert::BertProcessing;
use tokenizers::{Tokenizer, TruncationParams};

use crate::encoder::{Encoder, Rten};
use crate::weights::Weights;
use crate::{Failure, Inference, Language, Model};

/// Time grows with length, and a message shows its subject early.
const MOST_TOKENS: usize = 96;
/// More than those tokens can ever cover.
const MOST_BYTES: usize = 2048;
/// The answers of each model that are kept.
const REMEMBERED: usize = 4096;
/// The label of a word that is part of no name. One that begins a name starts with `B`.
const OUTSIDE: &str = "O";

/// What runs the models' layers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Engine {
    /// `rten`, with 8-bit weights.
    #[default]
    Rten,
    /// `rust-bert` on libtorch.
    #[cfg(feature = "rust-bert")]
    RustBert,
}

/// The models in one folder.
pub struct Neural {
    folder: PathBuf,
    engine: Engine,
    loaded: [OnceLock<Result<Loaded, String>>; 3],
    embeddings: Cache<String, Arc<Array1<f32>>>,
    inferences: Cache<(String, String), Inference>,
    entities: Cache<String, Vec<String>>,
}

struct Loaded {
    tokenizer: Tokenizer,
    encoder: Box<dyn Encoder>,
    /// The dense layers after the encoder, with `tanh` between them.
    head: Vec<(Array2<f32>, Array1<f32>)>,
    labels: Vec<String>,
}

impl Neural {
    /// The models under `folder`. Nothing is read yet.
    pub fn new(folder: PathBuf, engine: Engine) -> Self {
        Self {
            folder,
            engine,
            loaded: Default::default(),
            embeddings: Cache::new(REMEMBERED),
            inferences: Cache::new(REMEMBERED),
            entities: Cache::new(REMEMBERED),
        }
    }

    /// The unit vector of a text's meaning.
    pub fn embedding(&self, text: &str) -> Result<Arc<Array1<f32>>, Failure> {
        let model = self.model(Model::Embedding)?;
        self.embeddings.get_or_insert_with(capped(text), || {
            let sum = model
                .encoder
                .encode(model.tokenizer.encode(capped(text), true)?.get_ids())?
                .sum_axis(Axis(0));
            Ok(Arc::new(&sum / sum.dot(&sum).sqrt()))
        })
    }

    fn model(&self, model: Model) -> Result<&Loaded, Failure> {
        let load = || {
            let folder = model.folder(&self.folder);
            if !folder.join("model.safetensors").exists() {
                return Err(format!("{} is not installed (tersec models pull)", model.repository()));
            }
            load(model, &folder, self.engine)
                .map_err(|cause| format!("cannot load {}: {cause}", model.repository()))
        };
        self.loaded[model as usize].get_or_init(load).as_ref().map_err(|reason| reason.as_str().into())
    }
}

fn capped(text: &str) -> &str {
    &text[..text.floor_char_boundary(MOST_BYTES)]
}

fn load(model: Model, folder: &Path, engine: Engine) -> Result<Loaded, Failure> {
    let weights = Weights::read(folder)?;
    let mut tokenizer = if model == Model::Entities {
        cased_tokenizer(folder)?
    } else {
        Tokenizer::from_file(folder.join("tokenizer.json"))?
    };
    tokenizer
        .with_padding(None)
        .with_truncation(Some(TruncationParams { max_length: MOST_TOKENS, ..Default::default() }))?;
    let head: &[&str] = match model {
        Model::Embedding => &[],
        Model::Inference => &["classifier.dense", "classifier.out_proj"],
        Model::Entities => &["classifier"],
    };
    let layer =
        |name| Ok((weights.matrix(&format!("{name}.weight"))?, weights.vector(&format!("{name}.bias"))?));
    let encoder: Box<dyn Encoder> = match engine {
        Engine::Rten => Box::new(Rten::new(&weights, model == Model::Inference)?),
        #[cfg(feature = "rust-bert")]
        Engine::RustBert => crate::libtorch::load(folder, &weights, !head.is_empty())?,
    };
    let head = head.iter().map(layer).collect::<Result<_, Failure>>()?;
    Ok(Loaded { tokenizer, encoder, head, labels: weights.config.id2label.into_values().collect() })
}

fn cased_tokenizer(folder: &Path) -> Result<Tokenizer, Failure> {
    let mut tokenizer =
        Tokenizer::new(WordPiece::from_file(&folder.join("vocab.txt").to_string_lossy()).build()?);
    let special = |token: &str| {
        tokenizer
            .token_to_id(token)
            .map(|id| (token.to_owned(), id))
            .ok_or("the vocabulary lacks a special token")
    };
    let processor = BertProcessing::new(special("[SEP]")?, special("[CLS]")?);
    let _ = tokenizer.with_normalizer(Some(BertNormalizer::new(true, true, Some(false), false)));
    tokenizer.with_pre_tokenizer(Some(BertPreTokenizer)).with_post_processor(Some(processor));
    Ok(tokenizer)
}

impl Loaded {
    fn likeliest_label(&self, state: ArrayView1<f32>) -> &str {
        self.classify(state).max_by(|(_, a), (_, b)| a.total_cmp(b)).map_or(OUTSIDE, |(label, _)| label)
    }

    /// Each label with its chance, for one token's state.
    fn classify(&self, state: ArrayView1<f32>) -> impl Iterator<Item = (&str, f32)> {
        let mut logits = state.to_owned();
        for (index, (weight, bias)) in self.head.iter().enumerate() {
            if index > 0 {
                logits.mapv_inplace(f32::tanh);
            }
            logits = weight.dot(&logits) + bias;
        }
        let odds = logits.mapv(f32::exp);
        self.labels.iter().map(String::as_str).zip(&odds / odds.sum())
    }
}

impl Language for Neural {
    fn similarity(&self, first: &str, second: &str) -> Result<f32, Failure> {
        Ok(self.embedding(first)?.dot(&*self.embedding(second)?))
    }

    fn inference(&self, premise: &str, hypothesis: &str) -> Result<Inference, Failure> {
        let model = self.model(Model::Inference)?;
        let pair = (capped(premise), capped(hypothesis));
        self.inferences.get_or_insert_with(&(pair.0.to_owned(), pair.1.to_owned()), || {
            let states = model.encoder.encode(model.tokenizer.encode(pair, true)?.get_ids())?;
            let chances: Vec<_> = model.classify(states.row(0)).collect();
            let chance = |name| {
                chances
                    .iter()
                    .find(|(label, _)| *label == name)
                    .map(|(_, chance)| *chance)
                    .ok_or("not an inference model")
            };
            Ok(Inference {
                entailment: chance("entailment")?,
                neutral: chance("neutral")?,
                contradiction: chance("contradiction")?,
            })
        })
    }

    fn entities(&self, text: &str) -> Result<Vec<String>, Failure> {
        let model = self.model(Model::Entities)?;
        let text = capped(text);
        self.entities.get_or_insert_with(text, || {
            let encoding = model.tokenizer.encode(text, true)?;
            let states = model.encoder.encode(encoding.get_ids())?;
            let mut spans: Vec<Range<usize>> = Vec::new();
            let mut is_inside = false;
            let mut last_word = None;
            for (index, state) in states.rows().into_iter().enumerate() {
                let (start, end) = encoding.get_offsets()[index];
                let word = encoding.get_word_ids()[index];
                // A word takes the label of its first piece. A special token belongs to no word.
                if word != last_word {
                    let label = if word.is_some() { model.likeliest_label(state) } else { OUTSIDE };
                    if label.starts_with('B') || (label != OUTSIDE && !is_inside) {
                        spans.push(start..end);
                    }
                    is_inside = label != OUTSIDE;
                    last_word = word;
                }
                if is_inside && let Some(span) = spans.last_mut() {
                    span.end = end;
                }
            }
            Ok(spans.into_iter().filter_map(|span| text.get(span)).map(str::to_owned).collect())
        })
    }
}
