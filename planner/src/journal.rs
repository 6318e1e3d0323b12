//! What each request of a conversation sent. This is the planner's stored state: all else is derived.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tersec_ir::{Digest, Fragment, FragmentId, Marker, Rendering, Reshown, Score, Tokens, Usage};

use crate::branches::Branch;
use crate::recurrence::shared_prefix;

/// The requests of a conversation, in order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Journal {
    /// The identity of each fragment of the last request.
    pub digests: Vec<Digest>,
    /// One step for each request.
    pub steps: Vec<Step>,
    /// The requests of histories that the caller has left and may come back to, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub branches: Vec<Branch>,
}

/// One request, as its difference from the one before.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Step {
    /// The fragments that it held.
    pub len: usize,
    /// When it was sent, in seconds, if the caller said.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub at: Option<u64>,
    /// How the cache was kept alive since the request before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub renewed: Option<Renewed>,
    /// The model and the request's settings, which the cache is keyed on.
    pub setup: Digest,
    /// The compiler's settings.
    pub settings: Digest,
    /// The model binds the reasoning in its reply to this request.
    #[serde(skip_serializing_if = "is_default")]
    pub binds: bool,
    /// The cache could not be read past this fragment, whatever the earlier steps suggest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cut: Option<usize>,
    /// The requests in a row, this one included, that did not go on from the one before.
    #[serde(skip_serializing_if = "is_default")]
    pub breaks: usize,
    /// The leading fragments that the next request was expected to start with, unless that was all of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub recurs: Option<usize>,
    /// The fragments that the model no longer read.
    #[serde(skip_serializing_if = "is_default")]
    pub unseen: usize,
    /// It was over the limit even at its smallest.
    #[serde(skip_serializing_if = "is_default")]
    pub overflows: bool,
    /// The recall tool was declared.
    pub recall: bool,
    /// The renderings that it changed or added.
    pub changes: Vec<(FragmentId, Option<Arc<Rendering>>)>,
    /// The fragments whose carried reasoning it left out for the first time.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stripped: Vec<FragmentId>,
    /// The size of the reasoning that it left out for the first time, if it left any out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dropped_reasoning: Option<Tokens>,
    /// The images shown again, if that list changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reshown: Option<Vec<Reshown>>,
    /// Its cache markers.
    pub markers: Vec<Marker>,
    /// The scores given for it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub scores: Vec<Score>,
    /// The predicted bill.
    pub usage: Usage,
    /// The predicted bill of the plain request with the cache used well.
    pub plain: Usage,
    /// The predicted bill of the request exactly as the caller gave it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub given: Option<Usage>,
    /// The bill that the provider reported.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub billed: Option<Usage>,
    /// The request's size by the provider, where that is not the total of `billed`. Zero if it is not known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt: Option<Tokens>,
    /// What it changed of what had been sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rewrite: Option<PricedRewrite>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// How the cache of a request was kept alive in the pause after it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Renewed {
    /// When it was last read, in seconds.
    pub at: u64,
    /// The renewals that tersec paid for. With none, it was the caller that read it.
    pub count: u32,
}

/// A change to what was already sent, and the sum that justified it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PricedRewrite {
    /// The first fragment that changed.
    pub from: usize,
    /// Tokens that the changes took out.
    pub saved: Tokens,
    /// Cached tokens that could no longer be read.
    pub lost: Tokens,
    /// The gain over the horizon against no rewrite, in plain input tokens. A limit can force a loss.
    pub gain: f64,
}

impl Journal {
    /// The number of leading fragments that are the ones last sent.
    pub fn common_prefix(&self, fragments: &[Arc<Fragment>]) -> usize {
        shared_prefix(&self.digests, fragments)
    }

    /// Whether any request was sent otherwise than as the caller gave it, markers aside.
    pub fn has_changed_anything(&self) -> bool {
        self.steps.iter().any(|step| step.recall || !step.changes.is_empty())
    }

    /// Whether any request went to a model that binds reasoning.
    pub fn has_bound_anything(&self) -> bool {
        self.steps.iter().any(|step| step.binds)
    }

    /// The number of fragments that the steps cover.
    pub(crate) fn sent(&self) -> usize {
        self.steps.last().map_or(0, |step| step.len)
    }

    /// Whether every id in it is in range, as it is in any journal that the planner wrote.
    pub fn is_sound(&self) -> bool {
        self.sent() == self.digests.len()
            && are_sound(&self.steps)
            && self.branches.iter().all(Branch::is_sound)
    }
}

pub(crate) fn are_sound(steps: &[Step]) -> bool {
    let is_sound = |step: &Step| {
        let renderings = || step.changes.iter().filter_map(|(_, rendering)| rendering.as_ref());
        let mut ids = (step.changes.iter().map(|(id, _)| *id))
            .chain(renderings().flat_map(|sent| sent.sources.iter().copied()))
            .chain(renderings().flat_map(|sent| &sent.pointers).map(|(id, _)| *id))
            .chain(step.stripped.iter().copied())
            .chain(step.reshown.iter().flatten().flat_map(|reshown| [reshown.image, reshown.ahead_of]))
            .chain(step.markers.iter().map(|marker| marker.after))
            .chain(step.scores.iter().map(|score| score.image));
        ids.all(|id| id.index() < step.len)
    };
    steps.is_sorted_by_key(|step| step.len) && steps.iter().all(is_sound)
}
