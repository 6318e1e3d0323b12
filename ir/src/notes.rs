//! What the caller says about a fragment. Saved contexts hold these types.

use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The caller's annotations on a fragment.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Notes {
    /// It is always sent verbatim.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub pinned: bool,
    /// It differs at each request, and so was sent after all that is cached.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub volatile: bool,
    /// The caller's shorter form.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub terse: Option<Terse>,
    /// The share of answers that the shorter form makes worse.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub loses: Option<f32>,
    /// What an image shows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<Arc<str>>,
    /// How much this request needs an image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub score: Option<f32>,
    /// The Python that scores an image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scorer: Option<Arc<str>>,
}

/// A shorter form that the caller gave.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Terse {
    /// The text, made when a pass first asks.
    pub text: LazyText,
    /// The chance that a request has to recall what it leaves out; `None` if there is nothing to recall.
    pub chance: Option<f32>,
}

type Thunk = Box<dyn FnOnce() -> String + Send>;

/// Text from a closure that runs when first needed, and at most once.
#[derive(Clone, Debug)]
pub struct LazyText(Arc<LazyLock<String, Thunk>>);

impl LazyText {
    /// Defers `make`.
    pub fn new(make: impl FnOnce() -> String + Send + 'static) -> Self {
        Self(Arc::new(LazyLock::new(Box::new(make))))
    }

    /// The text.
    pub fn get(&self) -> &str {
        &self.0
    }
}

impl Serialize for LazyText {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.get().serialize(to)
    }
}

impl<'de> Deserialize<'de> for LazyText {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        String::deserialize(from).map(|text| Self::new(|| text))
    }
}
