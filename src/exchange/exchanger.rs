//! What all exchanges of one client or proxy share.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::{Method, Request, Uri};
use tersec_backends::Route;
use tersec_planner::Pauses;

use super::applications::Applications;
use super::hosts::Refusals;
use super::recent::RecentRequests;
use super::{Exchange, Mode, Totals};
use crate::compile::compiler::Compiler;
use crate::report::counterfactual::Caches;
use crate::state::log::Log;
use crate::store::{Health, Store};

/// Begins exchanges, and keeps the state of their conversations. It is cheap to clone, and serves any thread.
#[derive(Clone)]
#[must_use]
pub struct Exchanger {
    pub(super) compiler: Compiler,
    pub(super) log: Arc<Log>,
    pub(super) refusals: Arc<Refusals>,
    pub(super) recent: Arc<RecentRequests>,
    pub(super) applications: Arc<Applications>,
    pub(super) caches: Caches,
    habits: Arc<Mutex<Pauses>>,
    pub(super) renews: bool,
    pub(super) max_recalls: u32,
    pub(super) usage: Usage,
    pub(super) shadow: bool,
    pub(super) holdout: f64,
    pub(super) ping_after: Option<Duration>,
    pub(super) runs_request_scorers: bool,
    pub(super) keeps_bodies: bool,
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
        Self {
            compiler,
            log: Arc::new(Log::new(None)),
            refusals: Arc::new(Refusals::new()),
            recent: Arc::new(RecentRequests::new()),
            applications: Arc::new(Applications::new()),
            caches: Caches::new(),
            habits: Arc::default(),
            renews: false,
            max_recalls: 4,
            usage: Usage::Sum,
            shadow: false,
            holdout: 0.0,
            ping_after: None,
            runs_request_scorers: true,
            keeps_bodies: true,
        }
    }

    /// Compiles with `compiler` from now on, and shares its state with those that it was cloned from.
    pub fn compiler(self, compiler: Compiler) -> Self {
        Self { compiler, ..self }
    }

    /// Keeps the state in `store` as well, so that it outlasts the process and reaches others.
    pub fn store(self, store: impl Store + 'static) -> Self {
        Self { log: Arc::new(Log::new(Some(Box::new(store)))), ..self }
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
    ///
    /// A conversation whose reasoning is bound to compiled requests keeps their history, and gains its new turns as they are.
    pub fn shadow(self, shadow: bool) -> Self {
        Self { shadow, ..self }
    }

    /// Leaves this share of new sessions, from 0 to 1, uncompiled to their end.
    pub fn holdout(self, share: f64) -> Self {
        Self { holdout: share, ..self }
    }

    /// Sends the caller a ping whenever a hidden round or a held call has kept its stream silent for this long.
    pub fn ping_after(self, silence: Duration) -> Self {
        Self { ping_after: Some(silence), ..self }
    }

    /// Whether to run the scorers that come with a request (default: yes). A server for others must not.
    pub fn request_scorers(self, runs_request_scorers: bool) -> Self {
        Self { runs_request_scorers, ..self }
    }

    /// Whether an exchange keeps the bodies that it has sent (default: yes).
    ///
    /// Without them it takes a third of the memory, and [`Exchange::request_body`] and each compiled body are empty.
    pub fn keep_bodies(self, keeps_bodies: bool) -> Self {
        Self { keeps_bodies, ..self }
    }

    /// Whether the driver sends each [`Exchange::renewal`] (default: no). They are offered only for an API key.
    pub fn renewals(self, renews: bool) -> Self {
        Self { renews, ..self }
    }

    /// Expects conversations to pause as these earlier ones did, here and in all clones.
    pub fn expect(&self, pauses: Pauses) {
        *self.habits.lock().unwrap_or_else(PoisonError::into_inner) = pauses;
    }

    pub(super) fn habits(&self) -> Pauses {
        *self.habits.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// How the store is doing. Without one, nothing can fail.
    pub fn store_health(&self) -> Health {
        self.log.link().map(|link| link.health()).unwrap_or_default()
    }

    /// Tries the store, and gives it the turns that it has missed. This blocks.
    ///
    /// Every turn that is saved does the same, so this is for a process that has gone quiet or is about to end.
    pub fn recover_store(&self) {
        if let Some(link) = self.log.link() {
            link.recover();
        }
    }

    /// In shadow nothing is compiled, so there is nothing to hold a session out of.
    pub(super) fn held_out_share(&self) -> f64 {
        if self.shadow { 0.0 } else { self.holdout }
    }

    /// Adds to `totals` what the sidecar has done in the background since the last exchange.
    pub fn settle(&self, totals: &mut Totals) {
        let options = &self.compiler.options;
        let Some(sidecar) = options.scorers.client() else { return };
        let activity = sidecar.take_bill(&options.catalogue);
        totals.add_sidecar(activity.dollars, activity.gate);
        *totals.saving_in(if self.shadow { Mode::Shadow } else { Mode::Compiled }) -= activity.dollars;
    }

    /// Whether it has bundles or models to choose among. Computing may then wait for the sidecar.
    pub(super) fn makes_choices(&self) -> bool {
        let config = &self.compiler.options.config;
        !config.bundles.is_empty() || !config.candidates.is_empty()
    }

    /// Whether a request asks a model for something. Any other can be sent without an exchange, and unread.
    pub fn concerns(method: &Method, uri: &Uri) -> bool {
        method == Method::POST && (Route::find(uri).is_some() || Route::is_other_api(uri))
    }

    /// The exchange of a request that is made at `now`. Nothing is done until it is polled.
    pub fn begin(&self, request: Request<Bytes>, now: SystemTime) -> Exchange {
        Exchange::begin(self.clone(), request, now)
    }
}

impl Default for Exchanger {
    fn default() -> Self {
        Self::new(Compiler::new())
    }
}
