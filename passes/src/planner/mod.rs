//! The planner: one step for each request of a conversation, replayed where it was not there to see it.

mod cache;
mod choose;
mod explain;
mod journal;
mod markers;
mod menu;
mod need;
mod search;
mod state;
mod target;

use std::sync::Arc;

use tersec_ir::{
    Counter, Digest, Error, ErrorKind, Fragment, FragmentId, History, Horizon, Kind, Lifetime, Marker, Plan,
    Profile, Rendering, Result, Tokens, Usage,
};

use crate::policy::Policy;
use crate::scoring::{ImageScorer, Score, Turn};
use crate::study::Means;
use choose::Chooser;
pub use explain::{Decision, LedgerEntry, Verdict};
pub use journal::{Journal, Rewrite, Step};
use state::State;
pub use target::{RECALL_CALL, RECALL_STAYS, Target};

/// Plans the requests of one conversation.
#[derive(Default)]
pub struct Planner {
    journal: Journal,
    state: State,
}

/// The caller's standing wishes.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// What to plan for.
    pub target: Target,
    /// The requests to price over. Without it, an estimate is made and hedged.
    pub horizon: Option<Horizon>,
    /// The most tokens that a request may have.
    pub budget: Option<Tokens>,
    /// How long cache entries live. Without it, the gaps between requests decide.
    pub lifetime: Option<Lifetime>,
    /// An image is needed if it scores 65 or more, and otherwise not.
    pub threshold: bool,
    /// Bound reasoning may be dropped from a conversation that no longer fits.
    pub drop_reasoning: bool,
    /// What to keep and to shorten.
    pub policy: Policy,
}

/// What stays the same from one request to the next. After a change, call [`Planner::reconsider`].
#[derive(Clone, Copy)]
pub struct Env<'a> {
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
#[derive(Clone, Copy, Default)]
pub struct Occasion<'a> {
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
    /// No marker may be added.
    pub manual_cache: bool,
    /// A fingerprint of the model and of the settings that the cache is keyed on.
    pub setup: Digest,
    /// The time in seconds.
    pub at: Option<u64>,
    /// How to take the requests that the journal lacks.
    pub past: Option<Past>,
    /// Reasoning from this fragment on is no longer valid.
    pub unbind_from: Option<usize>,
    /// Tools that may be left out if that pays.
    pub unwanted_tools: Option<&'a [FragmentId]>,
    /// Messages that no image can be put in.
    pub cannot_host: &'a [FragmentId],
    /// The caller's own scores for images.
    pub scores: &'a [Score],
    /// Offers a smaller copy of an image.
    pub downscale: Option<&'a dyn Fn(FragmentId) -> Option<Rendering>>,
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
    /// The caller has declared it.
    pub is_given: bool,
    /// This request's tool choice allows it.
    pub callable: bool,
    /// The tool choice of earlier requests is taken to have allowed it.
    pub was_callable: bool,
}

/// How to take the earlier requests of a conversation for which there is no state.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Past {
    /// They went through tersec with the same settings, so their plans are worked out again.
    Replay,
    /// They were sent as they stand.
    Adopt,
}

impl Planner {
    /// A planner that goes on from `journal`, which must be sound.
    pub fn resume(journal: Journal) -> Self {
        Self { journal, state: State::default() }
    }

    /// Plans a request, and returns the plan of the one before too. After an error the journal is as it was.
    pub fn plan(
        &mut self,
        env: &Env,
        occasion: &Occasion,
        scorer: &mut dyn ImageScorer,
    ) -> Result<(Decision, Plan)> {
        self.extend(env, occasion, |planner| planner.advance(env, occasion, scorer))
    }

    /// Plans the safest request: what was sent before, and the rest as it stands.
    pub fn plan_verbatim(&mut self, env: &Env, occasion: &Occasion) -> Result<()> {
        self.extend(env, occasion, |planner| {
            let unseen = planner.unseen(occasion).pop();
            unseen
                .into_iter()
                .chain([occasion.fragments.len()])
                .for_each(|len| planner.adopt(len, env, occasion));
            Ok(())
        })
    }

    /// Notes what the provider billed for the last request.
    pub fn observe(&mut self, billed: Usage, profile: &Profile) {
        let is_folded = self.state.steps == self.journal.steps.len();
        let Some(step) = self.journal.steps.last_mut() else { return };
        match step.billed.replace(billed) {
            None if is_folded => self.state.observe(step.usage, billed, &profile.cache),
            _ => self.reconsider(),
        }
    }

    /// Forgets all that was derived from the journal, as after a change of model.
    pub fn reconsider(&mut self) {
        self.state = State::default();
    }

    /// The dollars that the requests so far are predicted to cost, and the plain ones.
    pub fn spent(&self) -> (f64, f64) {
        (self.state.record.dollars, self.state.record.plain_dollars)
    }

    /// The stored state.
    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    /// The history of the last request.
    pub fn history(&self) -> &History {
        &self.state.history
    }

    /// The plan of the last request.
    pub fn current(&self) -> &Plan {
        &self.state.plan
    }

    /// The provider's last count of a request over ours.
    pub fn scale(&self) -> f64 {
        self.state.record.scale.unwrap_or(1.0)
    }

    /// The index of the rule that applies to a fragment.
    pub fn rule(&self, id: FragmentId) -> Option<usize> {
        self.state.study[id].rule
    }

    /// Each image with its description and latest score.
    pub fn images(&self) -> impl Iterator<Item = (FragmentId, &str, Option<&Score>)> {
        let study = &self.state.study;
        study
            .images
            .iter()
            .map(|&id| (id, &*study[id].label, study[id].score.as_ref().map(|(score, _)| score)))
    }

    /// Adds steps to the journal from the last request that the history still holds whole.
    fn extend<T>(
        &mut self,
        env: &Env,
        occasion: &Occasion,
        add: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let common = self.journal.common_prefix(occasion.fragments);
        let known = self.journal.steps.partition_point(|step| step.len <= common);
        let abandoned = self.journal.steps.split_off(known);
        if !abandoned.is_empty() {
            self.reconsider();
        }
        self.fold(env, occasion);
        let outcome = add(self);
        if outcome.is_err() {
            self.reconsider();
            self.journal.steps.splice(known.., abandoned);
            return outcome;
        }
        // The requests that were replayed after an edit were never sent, so nothing past it is cached.
        if let Some(last) = self.journal.steps.last_mut().filter(|_| !abandoned.is_empty()) {
            let intact = if common == 0 { Tokens(0) } else { self.state.upto(common, occasion) };
            for usage in [&mut last.usage, &mut last.plain] {
                (usage.read, usage.written) = (usage.read.min(intact), usage.written + (usage.read - intact));
            }
        }
        self.journal.digests.truncate(common);
        self.journal.digests.extend(occasion.fragments[common..].iter().map(|fragment| fragment.digest));
        outcome
    }

    /// The lengths of the requests that the history shows and the journal lacks.
    fn unseen(&self, Occasion { fragments, .. }: &Occasion) -> Vec<usize> {
        let ends = self.journal.sent() + 1..fragments.len();
        ends.filter(|&end| History::opens_reply(&fragments[end - 1], &fragments[end])).collect()
    }

    fn advance(
        &mut self,
        env: &Env,
        occasion: &Occasion,
        scorer: &mut dyn ImageScorer,
    ) -> Result<(Decision, Plan)> {
        let (fragments, sent, unseen) = (occasion.fragments, self.journal.sent(), self.unseen(occasion));
        let is_bound = |&first: &usize| {
            env.profile.binds_reasoning
                && fragments[first..].iter().any(|fragment| fragment.kind == Kind::Reasoning)
        };
        match occasion.past {
            None if sent == 0 && unseen.first().is_some_and(is_bound) => {
                return Err(Error::new(ErrorKind::Settings, UNKNOWN_PAST));
            }
            Some(Past::Adopt) => unseen.last().into_iter().for_each(|&len| self.adopt(len, env, occasion)),
            _ => unseen.into_iter().for_each(|len| drop(self.step(len, env, occasion, scorer))),
        }
        let before = if env.profile.binds_reasoning { self.state.plan.clone() } else { Plan::default() };
        let decision = self.step(fragments.len(), env, occasion, scorer).expect("the last step is live");
        let size =
            self.journal.steps.last().map_or(0.0, |step| step.usage.total().float() * self.scale()).ceil();
        match env.settings.budget.filter(|budget| decision.overflows && size > budget.float()) {
            Some(budget) => {
                let message = format!(
                    "the request cannot fit in {budget} tokens; the smallest budget that fits is {size}"
                );
                Err(Error::new(ErrorKind::Budget, message).within("$"))
            }
            None => Ok((decision, before)),
        }
    }

    /// Brings the state up to the journal.
    fn fold(&mut self, env: &Env, occasion: &Occasion) {
        for step in &self.journal.steps[self.state.steps..] {
            self.state.begin(
                &occasion.fragments[..step.len],
                step.at,
                step.setup,
                &env.profile.cache,
                means(env, occasion),
            );
            step.scores
                .iter()
                .for_each(|score| self.state.study.score(&self.state.history, score, means(env, occasion)));
            self.state.apply(step, &env.profile.cache);
            self.state.send(&step.markers, env, occasion);
            self.state.settle(step, env);
            step.billed
                .into_iter()
                .for_each(|billed| self.state.observe(step.usage, billed, &env.profile.cache));
        }
    }

    fn adopt(&mut self, len: usize, env: &Env, occasion: &Occasion) {
        let rule = &env.profile.cache;
        let recall = self.state.plan.recall || occasion.recall.is_given;
        let at = occasion.at.filter(|_| len == occasion.fragments.len());
        self.state.begin(&occasion.fragments[..len], at, occasion.setup, rule, means(env, occasion));
        let mut step = Step { len, at, setup: occasion.setup, recall, ..Step::default() };
        self.state.apply(&step, rule);
        step.markers = markers::place(&self.state, Lifetime::Short, env, occasion);
        self.finish(step, env, occasion);
    }

    /// Plans the request of the first `len` fragments, and explains it if it is the live one.
    fn step(
        &mut self,
        len: usize,
        env: &Env,
        occasion: &Occasion,
        scorer: &mut dyn ImageScorer,
    ) -> Option<Decision> {
        let (rule, means, live) = (&env.profile.cache, means(env, occasion), len == occasion.fragments.len());
        let (state, sent) = (&mut self.state, self.journal.sent());
        let mut step = Step {
            len,
            at: occasion.at.filter(|_| live),
            setup: occasion.setup,
            settings: env.fingerprint,
            ..Step::default()
        };
        state.begin(&occasion.fragments[..len], step.at, step.setup, rule, means);
        step.scores =
            Turn::of(&state.history, &state.study, sent, live).map_or(Vec::new(), |turn| scorer.score(&turn));
        step.scores.extend(occasion.scores.iter().filter(|_| live).cloned());
        step.scores.iter().for_each(|score| state.study.score(&state.history, score, means));

        let first_offer = |id| {
            let smaller = || {
                occasion.downscale.filter(|_| !state.study[id].pinned && !state.history[id].sealed)?(id)
                    .map(Arc::new)
            };
            Some((id, state.study.reference(&state.history, &state.plan, id, means).or_else(smaller)?))
        };
        let first_offers: Vec<_> = state.history.ids().skip(sent).filter_map(first_offer).collect();
        let (dropped, lifetime) = (menu::dropped(), markers::lifetime(state, env));
        let mut chooser = Chooser::new(state, &first_offers, &dropped, lifetime, env, occasion, live);
        // A retry is sent as it was, unless the cache has lost it since.
        let repeats = |last: &Step| {
            (last.len, last.setup, last.settings) == (len, step.setup, env.fingerprint)
                && step.scores.iter().all(|score| last.scores.contains(score))
                && (state.cache.hit(len, rule) > 0 || last.usage.total() == last.usage.plain)
        };
        chooser.repeats = self.journal.steps.last().is_some_and(repeats);
        let attempt = chooser.choose();
        chooser.record(&attempt, &mut step);
        let decision = live.then(|| chooser.explain(&attempt));

        state.apply(&step, rule);
        step.markers = markers::place(state, lifetime, env, occasion);
        self.finish(step, env, occasion);
        decision
    }

    fn finish(&mut self, mut step: Step, env: &Env, occasion: &Occasion) {
        (step.usage, step.plain) = self.state.send(&step.markers, env, occasion);
        self.state.settle(&step, env);
        self.journal.steps.push(step);
    }
}

const UNKNOWN_PAST: &str = "this history holds reasoning that is bound to the requests as they were sent, and there is no state; \
    set the past (--past) to replay if they went through tersec, or to adopt if they did not";

fn means<'a>(env: &Env<'a>, occasion: &Occasion<'a>) -> Means<'a> {
    Means { counter: env.counter, policy: &env.settings.policy, recall_tool: occasion.recall.name }
}
