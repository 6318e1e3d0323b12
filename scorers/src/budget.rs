//! The budget that the scorers of one message share for the slow models.
//!
//! It counts text and not time, so every worker gets the same scores. Only work that the message causes counts: a call
//! that another scorer has made is answered from memory, and one about the image alone was worked out when that arrived.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use serde_json::Value;

use crate::helpers::Helpers;

/// About 12 ms of inference.
pub(crate) const INFERENCE_BUDGET: usize = 128;
/// The slow helpers, and what a byte costs in each. The second's model has twice the layers.
const SLOW_HELPERS: [(&str, usize); 2] = [("nli_scores", 1), ("text_entities", 2)];

pub(crate) struct Budget {
    bytes_left: usize,
    /// The calls that have been paid for.
    paid: HashSet<(String, Vec<Value>)>,
}

/// The helpers as one image's scorer sees them.
pub(crate) struct Metered {
    helpers: Arc<Helpers>,
    budget: Arc<Mutex<Budget>>,
    source: String,
    description: String,
    has_overrun: AtomicBool,
}

impl Budget {
    pub fn shared(bytes: usize) -> Arc<Mutex<Self>> {
        Arc::new(Mutex::new(Self { bytes_left: bytes, paid: HashSet::new() }))
    }

    /// Says whether the call may be made. The last one may cost more than is left.
    fn pay(&mut self, name: &str, arguments: &[Value], bytes: usize) -> bool {
        let call = (name.to_owned(), arguments.to_vec());
        if self.paid.contains(&call) {
            return true;
        }
        if self.bytes_left == 0 {
            return false;
        }
        self.bytes_left = self.bytes_left.saturating_sub(bytes);
        self.paid.insert(call);
        true
    }
}

impl Metered {
    pub fn new(helpers: &Arc<Helpers>, budget: &Arc<Mutex<Budget>>, source: &str, description: &str) -> Self {
        Self {
            helpers: Arc::clone(helpers),
            budget: Arc::clone(budget),
            source: source.into(),
            description: description.into(),
            has_overrun: false.into(),
        }
    }

    /// Whether the scorer made a call that the budget did not cover, so that its score is not its own.
    pub fn has_overrun(&self) -> bool {
        self.has_overrun.load(Relaxed)
    }

    fn may_call(&self, name: &str, arguments: &[Value]) -> bool {
        let Some((_, each)) = SLOW_HELPERS.iter().find(|(slow, _)| *slow == name) else { return true };
        let texts = || arguments.iter().filter_map(Value::as_str);
        if texts().all(|text| self.is_fixed(text)) {
            return true;
        }
        let bytes = each * texts().map(str::len).sum::<usize>();
        self.budget.lock().unwrap_or_else(PoisonError::into_inner).pay(name, arguments, bytes)
    }

    /// Whether a text is the same at every message.
    fn is_fixed(&self, text: &str) -> bool {
        let is_quoted_in = |quote| self.source.contains(&format!("{quote}{text}{quote}"));
        text == self.description || is_quoted_in('"') || is_quoted_in('\'')
    }
}

impl tersec_sandbox::Helpers for Metered {
    fn call(&self, name: &str, arguments: &[Value]) -> Result<Value, String> {
        if self.may_call(name, arguments) {
            return self.helpers.call(name, arguments);
        }
        self.has_overrun.store(true, Relaxed);
        // Words alone answer, so that a rehearsal goes on to the scorer's other fixed texts.
        Helpers::new(None, None).call(name, arguments)
    }
}
