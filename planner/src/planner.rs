//! One step for each request of a conversation, replayed where the planner was not there to see it.

use tersec_ir::{
    CacheKind, Constraints, Error, ErrorKind, FragmentId, History, ImageScorer, Kind, Lifetime, Plan,
    Profile, Result, Score, Tokens, Usage, Violation, verify,
};

use crate::choose::Chooser;
use crate::explain::Decision;
use crate::input::{Environment, Past, PlanInput};
use crate::journal::{Journal, Step};
use crate::state::State;
use crate::{markers, pricing};

/// Plans the requests of one conversation.
#[derive(Default)]
pub struct Planner {
    journal: Journal,
    state: State,
}

impl Planner {
    /// A planner that goes on from `journal`, which must be sound.
    pub fn resume(journal: Journal) -> Self {
        Self { journal, state: State::default() }
    }

    /// Plans a request and verifies the plan. After an error the journal is as it was.
    pub fn plan(
        &mut self,
        env: &Environment,
        input: &PlanInput,
        scorer: &mut dyn ImageScorer,
    ) -> Result<Decision> {
        self.extend(env, input, |planner| planner.advance(env, input, scorer))
    }

    /// Plans the safest request: what was sent before, and the rest as it stands.
    pub fn plan_verbatim(&mut self, env: &Environment, input: &PlanInput) -> Result<()> {
        self.extend(env, input, |planner| {
            let unseen = planner.unseen(input).pop();
            unseen.into_iter().for_each(|len| planner.adopt(len, env, input));
            let before = planner.bound_plan(env);
            planner.adopt(input.fragments.len(), env, input);
            planner.verify(env, input, &before)
        })
    }

    /// Notes what the provider billed for the last request.
    pub fn observe(&mut self, billed: Usage, profile: &Profile) {
        let is_current = self.state.steps == self.journal.steps.len();
        let Some(step) = self.journal.steps.last_mut() else { return };
        match step.billed.replace(billed) {
            None if is_current => self.state.observe(step.usage, billed, &profile.cache),
            _ => self.reconsider(),
        }
    }

    /// Forgets all that was derived from the journal, as after a change of model.
    pub fn reconsider(&mut self) {
        self.state = State::default();
    }

    /// The dollars that the requests so far are predicted to cost, and the plain ones.
    pub fn spent(&self) -> (f64, f64) {
        (self.state.totals.dollars, self.state.totals.plain_dollars)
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
        self.state.totals.scale.unwrap_or(1.0)
    }

    /// The index of the rule that applies to a fragment.
    pub fn rule(&self, id: FragmentId) -> Option<usize> {
        self.state.analysis[id].rule
    }

    /// Each image with its description and latest score.
    pub fn images(&self) -> impl Iterator<Item = (FragmentId, &str, Option<&Score>)> {
        let analysis = &self.state.analysis;
        analysis
            .images
            .iter()
            .map(|&id| (id, &*analysis[id].label, analysis[id].score.as_ref().map(|(score, _)| score)))
    }

    /// Adds steps to the journal from the last request that the history still holds whole.
    fn extend<T>(
        &mut self,
        env: &Environment,
        input: &PlanInput,
        add: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let common = self.journal.common_prefix(input.fragments);
        let known = self.journal.steps.partition_point(|step| step.len <= common);
        let abandoned = self.journal.steps.split_off(known);
        if !abandoned.is_empty() {
            self.reconsider();
        }
        self.catch_up(env, input);
        let outcome = add(self);
        if outcome.is_err() {
            self.reconsider();
            self.journal.steps.splice(known.., abandoned);
            return outcome;
        }
        // The requests that were replayed after an edit were never sent, so nothing past it is cached.
        if let Some(last) = self.journal.steps.last_mut().filter(|_| !abandoned.is_empty()) {
            let intact = if common == 0 { Tokens(0) } else { self.state.upto(common, input) };
            for usage in [&mut last.usage, &mut last.plain] {
                (usage.read, usage.written) = (usage.read.min(intact), usage.written + (usage.read - intact));
            }
        }
        self.journal.digests.truncate(common);
        self.journal.digests.extend(input.fragments[common..].iter().map(|fragment| fragment.digest));
        outcome
    }

    /// The lengths of the requests that the history shows and the journal lacks.
    fn unseen(&self, PlanInput { fragments, .. }: &PlanInput) -> Vec<usize> {
        let ends = self.journal.sent() + 1..fragments.len();
        ends.filter(|&end| History::opens_reply(&fragments[end - 1], &fragments[end])).collect()
    }

    fn advance(
        &mut self,
        env: &Environment,
        input: &PlanInput,
        scorer: &mut dyn ImageScorer,
    ) -> Result<Decision> {
        let (fragments, sent, unseen) = (input.fragments, self.journal.sent(), self.unseen(input));
        let is_bound = |&first: &usize| {
            env.profile.binds_reasoning
                && fragments[first..].iter().any(|fragment| fragment.kind == Kind::Reasoning)
        };
        match input.past {
            None if sent == 0 && unseen.first().is_some_and(is_bound) => {
                return Err(Error::new(ErrorKind::Settings, UNKNOWN_PAST));
            }
            Some(Past::Adopt) => unseen.last().into_iter().for_each(|&len| self.adopt(len, env, input)),
            _ => unseen.into_iter().for_each(|len| drop(self.step(len, env, input, scorer))),
        }
        let before = self.bound_plan(env);
        let decision = self.step(fragments.len(), env, input, scorer).expect("the last step is live");
        let size =
            self.journal.steps.last().map_or(0.0, |step| step.usage.total().float() * self.scale()).ceil();
        match env.settings.budget.filter(|budget| decision.overflows && size > budget.float()) {
            Some(budget) => {
                let message = format!(
                    "the request cannot fit in {budget} tokens; the smallest budget that fits is {size}"
                );
                Err(Error::new(ErrorKind::Budget, message).within("$"))
            }
            None => self.verify(env, input, &before).map(|()| decision),
        }
    }

    /// The plan that reasoning in the next request is bound to.
    fn bound_plan(&self, env: &Environment) -> Option<Plan> {
        env.profile.binds_reasoning.then(|| self.state.plan.clone())
    }

    fn verify(&self, env: &Environment, input: &PlanInput, bound_to: &Option<Plan>) -> Result<()> {
        let constraints = Constraints {
            bound_to: bound_to.as_ref(),
            given: input.markers,
            markers: env.profile.cache.markers,
            long_first: env.profile.cache.kind == CacheKind::Marked,
        };
        let violations = verify(&self.state.history, &self.state.plan, &constraints);
        let broken: Vec<_> = violations.iter().map(Violation::to_string).collect();
        let refusal =
            || Error::new(ErrorKind::Bug, format!("the plan does not verify: {}", broken.join("; ")));
        broken.is_empty().then_some(()).ok_or_else(refusal)
    }

    /// Brings the state up to the journal.
    fn catch_up(&mut self, env: &Environment, input: &PlanInput) {
        for step in &self.journal.steps[self.state.steps..] {
            self.state.begin(
                &input.fragments[..step.len],
                step.at,
                step.setup,
                &env.profile.cache,
                env.resources(input),
            );
            step.scores.iter().for_each(|score| {
                self.state.analysis.score(&self.state.history, score, env.resources(input))
            });
            self.state.apply(step, &env.profile.cache);
            self.state.send(&step.markers, env, input);
            self.state.settle(step, env);
            step.billed
                .into_iter()
                .for_each(|billed| self.state.observe(step.usage, billed, &env.profile.cache));
        }
    }

    fn adopt(&mut self, len: usize, env: &Environment, input: &PlanInput) {
        let rule = &env.profile.cache;
        let recall = self.state.plan.recall || input.recall.is_given;
        let at = input.at.filter(|_| len == input.fragments.len());
        self.state.begin(&input.fragments[..len], at, input.setup, rule, env.resources(input));
        let mut step = Step { len, at, setup: input.setup, recall, ..Step::default() };
        self.state.apply(&step, rule);
        step.markers = markers::place(&self.state, Lifetime::Short, env, input);
        self.finish(step, env, input);
    }

    /// Plans the request of the first `len` fragments, and explains it if it is the live one.
    fn step(
        &mut self,
        len: usize,
        env: &Environment,
        input: &PlanInput,
        scorer: &mut dyn ImageScorer,
    ) -> Option<Decision> {
        let (rule, resources, live) =
            (&env.profile.cache, env.resources(input), len == input.fragments.len());
        let (state, sent) = (&mut self.state, self.journal.sent());
        let mut step = Step {
            len,
            at: input.at.filter(|_| live),
            setup: input.setup,
            settings: env.fingerprint,
            ..Step::default()
        };
        state.begin(&input.fragments[..len], step.at, step.setup, rule, resources);
        step.scores =
            state.analysis.turn(&state.history, sent, live).map_or(Vec::new(), |turn| scorer.score(&turn));
        step.scores.extend(input.scores.iter().filter(|_| live).cloned());
        step.scores.iter().for_each(|score| state.analysis.score(&state.history, score, resources));

        let first_offers = |id| {
            let offers = state.analysis.first_offers(&state.history, &state.plan, id, resources);
            offers.into_iter().map(move |offer| (id, offer))
        };
        let first_offers: Vec<_> = state.history.ids().skip(sent).flat_map(first_offers).collect();
        let (dropped, lifetime) = (pricing::dropped(), markers::lifetime(state, env));
        let mut chooser = Chooser::new(state, &first_offers, &dropped, lifetime, env, input, live);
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
        step.markers = markers::place(state, lifetime, env, input);
        self.finish(step, env, input);
        decision
    }

    fn finish(&mut self, mut step: Step, env: &Environment, input: &PlanInput) {
        (step.usage, step.plain) = self.state.send(&step.markers, env, input);
        self.state.settle(&step, env);
        self.journal.steps.push(step);
    }
}

const UNKNOWN_PAST: &str = "this history holds reasoning that is bound to the requests as they were sent, and there is no state; \
    set the past (--past) to replay if they went through tersec, or to adopt if they did not";
