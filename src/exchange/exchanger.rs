//! What all exchanges of one client or proxy share.

use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use http::{Method, Request, Uri};
use tersec_backends::Route;

use super::Exchange;
use super::states::States;
use crate::compile::compiler::Compiler;
use crate::store::{MemoryStore, Store};

/// Begins exchanges, and keeps the state of their conversations. It is cheap to clone, and serves any thread.
#[derive(Clone)]
#[must_use]
pub struct Exchanger {
    pub(super) compiler: Compiler,
    pub(super) states: Arc<States>,
    pub(super) max_recalls: u32,
    pub(super) usage: Usage,
    pub(super) shadow: bool,
    pub(super) holdout: f64,
}

/// The usage in a reply that took several rounds. The [`Outcome`](super::Outcome) always has all of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Usage {
    /// The sum of all rounds: what was billed.
    #[default]
    Sum,
    /// The input of the last round and the output of all: what an agent needs to tell how full its context is.
    LastRound,
}

impl Exchanger {
    /// An exchanger that keeps its state in memory.
    pub fn new(compiler: Compiler) -> Self {
        let states = Arc::new(States::new(Box::new(MemoryStore::default())));
        Self { compiler, states, max_recalls: 4, usage: Usage::Sum, shadow: false, holdout: 0.0 }
    }

    /// Compiles with `compiler` from now on, and shares its state with those that it was cloned from.
    pub fn compiler(self, compiler: Compiler) -> Self {
        Self { compiler, ..self }
    }

    /// Keeps the state in `store`.
    pub fn store(self, store: impl Store + 'static) -> Self {
        Self { states: Arc::new(States::new(Box::new(store))), ..self }
    }

    /// The most rounds of recall that one exchange answers (default: 4). The next is refused, and one more is an error.
    pub fn max_recalls(self, max_recalls: u32) -> Self {
        Self { max_recalls, ..self }
    }

    /// What usage a reply shows.
    pub fn usage(self, usage: Usage) -> Self {
        Self { usage, ..self }
    }

    /// Sends every request as it is, and only estimates what compiling would save.
    pub fn shadow(self, shadow: bool) -> Self {
        Self { shadow, ..self }
    }

    /// Leaves this share of new conversations, from 0 to 1, uncompiled to their end.
    pub fn holdout(self, share: f64) -> Self {
        Self { holdout: share, ..self }
    }

    /// Whether a request asks a model for something. Any other can be sent without an exchange, and unread.
    pub fn concerns(method: &Method, uri: &Uri) -> bool {
        method == Method::POST && (Route::find(uri).is_some() || Route::is_other_api(uri))
    }

    /// Finds the conversation of a request that is sent at `now`, and compiles it. This reads the store.
    pub fn begin(&self, request: Request<Bytes>, now: SystemTime) -> Exchange {
        Exchange::begin(self, request, now)
    }
}

impl Default for Exchanger {
    fn default() -> Self {
        Self::new(Compiler::new())
    }
}
