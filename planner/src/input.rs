//! What the planner is told: of the caller, of the model, and of one request.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tersec_ir::{
    Body, Counter, Deferral, Digest, Fragment, FragmentId, Horizon, Lifetime, Marker, Profile, Score, Tokens,
};
use tersec_passes::{Policy, Resources};

use crate::journal::Renewed;
use crate::numbers::Numbers;
use crate::pauses::Pauses;
use crate::siblings::Siblings;
use crate::target::Target;

/// The caller's standing wishes.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// What to plan for.
    pub target: Target,
    /// The requests to price over. Without it, an estimate is made, and bets are held to a budget for risk.
    pub horizon: Option<Horizon>,
    /// The most tokens that a request may have.
    pub budget: Option<Tokens>,
    /// How long cache entries live. Without it, the gaps between requests decide.
    pub lifetime: Option<Lifetime>,
    /// An image is needed if it scores 65 or more, and otherwise not.
    pub threshold: bool,
    /// Bound reasoning may be dropped from a conversation that no longer fits.
    pub drop_reasoning: bool,
    /// Old reasoning may be dropped at a turn of the user's, where that pays.
    pub may_drop_reasoning: bool,
    /// What to keep and to shorten.
    pub policy: Policy,
    /// The fitted numbers.
    pub numbers: Numbers,
}

/// What stays the same from one request to the next. After a change, call [`Planner::reconsider`].
#[derive(Clone, Copy)]
pub struct Environment<'a> {
    /// The model.
    pub profile: &'a Profile,
    /// Its way of counting.
    pub counter: &'a dyn Counter,
    /// The caller's wishes.
    pub settings: &'a Settings,
    /// A fingerprint of those wishes.
    pub fingerprint: Digest,
}

/// One request.
#[derive(Clone, Copy)]
pub struct PlanInput<'a> {
    /// Its history, less what is never cached.
    pub fragments: &'a [Arc<Fragment>],
    /// Tokens that the provider puts ahead of the fragments.
    pub hidden: Tokens,
    /// Tokens after the fragments, which are never cached.
    pub trailing: Tokens,
    /// The recall tool.
    pub recall: RecallTool<'a>,
    /// The caller's cache markers.
    pub markers: &'a [Marker],
    /// Who places the markers.
    pub marking: Marking,
    /// The lifetime that the request gives to markers that name none.
    pub lifetime: Option<Lifetime>,
    /// Markers may get another lifetime than the caller gave them.
    pub may_change_lifetime: bool,
    /// Someone will renew its cache as [`Decision::renewals`](crate::Decision::renewals) says.
    pub may_renew: bool,
    /// How the cache was kept alive since the last request.
    pub renewed: Option<Renewed>,
    /// The pauses of the user's other conversations.
    pub habits: &'a Pauses,
    /// The provider leaves all that is sent in the model's sight.
    pub may_cite: bool,
    /// A fingerprint of the model and of the settings that the cache is keyed on.
    pub setup: Digest,
    /// The time in seconds.
    pub at: Option<u64>,
    /// How to take the requests that the journal lacks.
    pub past: Option<Past>,
    /// The application's other requests, where the caller knows them.
    pub siblings: Option<&'a Siblings>,
    /// Reasoning from this fragment on is no longer valid.
    pub unbind_from: Option<usize>,
    /// How tools may be deferred, if they may.
    pub deferral: Option<Deferral>,
    /// Tools that may be left out if that pays.
    pub unwanted_tools: Option<&'a [FragmentId]>,
    /// Messages that no image can be put in.
    pub cannot_host: &'a [FragmentId],
    /// The caller's own scores for images, in order. Requests that are replayed are taken to have had the same.
    pub scores: &'a [Score],
    /// Makes a smaller copy of an image, for the passes.
    pub shrink: &'a dyn Fn(FragmentId, u32) -> Option<(Body, Tokens)>,
}

/// Who places a request's cache markers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Marking {
    /// The planner adds to the caller's.
    Planned,
    /// None may be added. A provider that marks the end by itself still does.
    Off,
    /// The caller has taken them into its own hands, and the provider adds none.
    Manual,
}

/// Where a request stands with the recall tool.
#[derive(Clone, Copy, Debug, Default)]
pub struct RecallTool<'a> {
    /// Its name.
    pub name: &'a str,
    /// What declaring it adds.
    pub tokens: Tokens,
    /// It may be declared.
    pub wanted: bool,
    /// It is declared in the first request, before anything is hidden.
    pub from_start: bool,
    /// It is wanted only to leave images or documents out, in a request that has no other tool.
    pub for_attachments: bool,
    /// The caller has declared it.
    pub is_given: bool,
    /// This request's tool choice allows it.
    pub callable: bool,
    /// The tool choice of earlier requests is taken to have allowed it.
    pub was_callable: bool,
    /// The request asks for the summary that will replace the history.
    pub summary: Option<Summary>,
}

/// What becomes of hidden content when the caller replaces its history by a summary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Summary {
    /// It is kept, and can still be recalled afterwards. So the request goes out as before, and is read from the cache.
    Archived,
    /// It is gone, so the request must show it.
    Final,
}

/// How to take the earlier requests of a conversation for which there is no state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Past {
    /// They went through tersec with the same settings, so their plans are worked out again.
    Replay,
    /// They were sent as they stand.
    Adopt,
}

impl<'a> Environment<'a> {
    pub(crate) fn resources(&self, input: &PlanInput<'a>) -> Resources<'a> {
        let recall_tool = input.recall.name;
        let shrink = input.shrink;
        Resources {
            counter: self.counter,
            policy: &self.settings.policy,
            recall_tool,
            may_cite: input.may_cite,
            deferral: input.deferral,
            shrink,
        }
    }
}
