//! Embeddings, inference and entities behind one trait, from small BERT models or from words alone.

mod encoder;
mod graph;
mod hub;
mod lexical;
#[cfg(feature = "rust-bert")]
mod libtorch;
mod neural;
mod onnx;
#[cfg(test)]
mod tests;
mod weights;

pub use hub::{Model, default_folder, pull};
pub use lexical::{Lexical, tokens};
pub use neural::{Engine, Neural};

/// Why a model could not be fetched, loaded or run.
pub type Failure = Box<dyn std::error::Error + Send + Sync>;

/// What scorers ask about text.
pub trait Language: Send + Sync {
    /// How alike two texts are in meaning, up to 1.
    fn similarity(&self, first: &str, second: &str) -> Result<f32, Failure>;
    /// How far `premise` bears out `hypothesis`.
    fn inference(&self, premise: &str, hypothesis: &str) -> Result<Inference, Failure>;
    /// The people, organisations, places and other names in `text`, in order.
    fn entities(&self, text: &str) -> Result<Vec<String>, Failure>;
}

/// Three chances that add up to 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Inference {
    /// The hypothesis follows.
    pub entailment: f32,
    /// It may or may not hold.
    pub neutral: f32,
    /// It cannot hold.
    pub contradiction: f32,
}
