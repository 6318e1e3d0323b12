//! One step for each request of a conversation, replayed where the planner was not there to see it.

use tersec_ir::{
    CacheKind, Constraints, Error, ErrorKind, FragmentId, History, ImageScorer, Plan, Profile, Result, Score,
    Tokens, Usage, Violation, verify,
};

use crate::change::{JournalChange, Mark, Stranded};
use crate::choose::Chooser;
use crate::explain::Decision;
use crate::input::{Environment, Past, PlanInput};
use crate::journal::{Journal, Step};
use crate::recurrence::Recurrence;
use crate::state::State;
use crate::upkeep::Upkeep;
use crate::{budget, markers};

/// Plans the requests of one conversation.
#[derive(Default)]
pub struct Planner {
    journal: Journal,
    state: State,
    /// Where the journal ended when its last change was taken or applied.
    logged: Mark,
    stranded: Vec<Stranded>,
}

/// How a request stands to the last one.
#[derive(Clone, Copy, Default)]
struct Edit {
    recurrence: Recurrence,
    /// It extends a request that was really sent under the same settings.
    goes_on: bool,
}

/// Why a request could not be planned.
pub(crate) enum Refusal {
    /// At its smallest it has so many tokens.
    OverBudget(Tokens),
    Other(Error),
}

impl Planner {
    /// A planner that goes on from `journal`, which must be sound.
    pub fn resume(journal: Journal) -> Self {
        Self { journal, ..Self::default() }
    }

    /// The change to the journal since the last one. Its branches are dropped, since earlier changes hold them.
    pub fn take_change(&mut self) -> JournalChange {
        let change = self.journal.change_since(self.logged);
        self.journal.branches.clear();
        self.stranded.clear();
        self.logged = change.mark();
        change
    }

    /// The change from an empty journal to this one.
    pub fn whole_journal(&self) -> JournalChange {
        self.journal.change_since(Mark::default())
    }

    /// Applies the change that followed this journal, and says whether it fits.
    pub fn apply(&mut self, change: &JournalChange) -> bool {
        if !change.only_extends(&self.journal) {
            self.reconsider();
        }
        self.logged = change.mark();
        self.journal.apply(change)
    }

    /// Takes a change that came after a lost one. The next plan uses its steps, and works out those between.
    pub fn salvage(&mut self, change: &JournalChange) {
        self.stranded.push(change.stranded());
    }

    /// Plans a request and verifies the plan. After an error the journal is as it was.
    pub fn plan(
        &mut self,
        env: &Environment,
        input: &PlanInput,
        scorer: &mut dyn ImageScorer,
    ) -> Result<Decision> {
        self.try_plan(env, input, scorer).map_err(|refusal| match refusal {
            Refusal::OverBudget(size) => budget::refusal(&self.journal, size, env, input, scorer),
            Refusal::Other(error) => error,
        })
    }

    pub(crate) fn try_plan(
        &mut self,
        env: &Environment,
        input: &PlanInput,
        scorer: &mut dyn ImageScorer,
    ) -> std::result::Result<Decision, Refusal> {
        self.extend(env, input, |planner, edit| planner.advance(edit, env, input, scorer))
    }

    /// Plans the safest request: what was sent before, and the rest as it stands.
    pub fn plan_verbatim(&mut self, env: &Environment, input: &PlanInput) -> Result<()> {
        self.extend(env, input, |planner, edit| {
            if let Some(len) = planner.unrecorded(input).pop() {
                planner.adopt(len, edit, env, input);
            }
            let before = planner.state.plan.clone();
            planner.adopt(input.fragments.len(), edit, env, input);
            planner.verify(env, input, &before)
        })
    }

    /// Notes what the provider billed for the last request, and the size that it gave for it, if it gave one.
    pub fn observe(&mut self, billed: Usage, prompt: Option<Tokens>, profile: &Profile) {
        let is_current = self.state.steps == self.journal.steps.len();
        let Some(step) = self.journal.steps.last_mut() else { return };
        step.prompt = Some(prompt.unwrap_or_default()).filter(|&size| size != billed.total());
        match step.billed.replace(billed) {
            None if is_current => self.state.observe(step, &profile.cache),
            _ => self.reconsider(),
        }
    }

    /// Forgets all that was derived from the journal, as after a change of model.
    pub fn reconsider(&mut self) {
        self.state = State::default();
    }

    /// The dollars that the requests so far are predicted to cost, the plain ones, and those as given.
    pub fn spent(&self) -> [f64; 3] {
        let totals = self.state.totals;
        [totals.dollars, totals.plain_dollars, totals.given_dollars]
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

    /// What declaring the recall tool added to the last request.
    pub fn recall_tokens(&self) -> Tokens {
        self.state.recall_tokens
    }

    /// The index of the rule that applies to a fragment.
    pub fn rule(&self, id: FragmentId) -> Option<usize> {
        self.state.analysis[id].rule
    }

    /// What the program's own passes have failed on, in order.
    pub fn pass_failures(&self) -> &[tersec_passes::PassFailure] {
        &self.state.analysis.failures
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
    fn extend<T, E>(
        &mut self,
        env: &Environment,
        input: &PlanInput,
        add: impl FnOnce(&mut Self, Edit) -> std::result::Result<T, E>,
    ) -> std::result::Result<T, E> {
        let goes_on = self
            .journal
            .steps
            .last()
            .is_some_and(|last| last.settings == env.fingerprint && last.len < input.fragments.len());
        let mut edit = Edit { goes_on, recurrence: Recurrence::of(&self.journal, input) };
        // Only a switch of branch cannot be undone by cutting off steps, so only then is the journal copied.
        let mut before = None;
        if !self.journal.leads_to(input.fragments) {
            let old = before.insert(self.journal.clone());
            self.journal.switch_to(input.fragments);
            self.reconsider();
            // The requests that are replayed after an edit were never sent, so nothing past it is cached.
            let common = old.common_prefix(input.fragments);
            if self.journal.sent() > common {
                edit.recurrence = Recurrence::default();
            }
            edit.recurrence.intact = Some(common.max(self.journal.sent()));
            edit.goes_on = false;
        }
        let known = self.journal.steps.len();
        self.catch_up(env, input);
        let outcome = add(self, edit);
        if outcome.is_ok() {
            let new = &input.fragments[self.journal.digests.len()..];
            self.journal.digests.extend(new.iter().map(|fragment| fragment.digest));
        } else {
            self.reconsider();
            self.journal.steps.truncate(known);
            if let Some(before) = before {
                self.journal = before;
            }
        }
        outcome
    }

    /// The lengths of the requests that the history shows and the journal lacks.
    fn unrecorded(&self, PlanInput { fragments, .. }: &PlanInput) -> Vec<usize> {
        let ends = self.journal.sent() + 1..fragments.len();
        // Volatile text that reasoning has since made permanent came after what was planned.
        let planned =
            |end: usize| end - fragments[..end].iter().rev().take_while(|last| last.notes.volatile).count();
        let ends =
            ends.filter(|&end| History::opens_reply(&fragments[end - 1], &fragments[end])).map(planned);
        ends.filter(|&end| end > self.journal.sent()).collect()
    }

    fn advance(
        &mut self,
        edit: Edit,
        env: &Environment,
        input: &PlanInput,
        scorer: &mut dyn ImageScorer,
    ) -> std::result::Result<Decision, Refusal> {
        let fragments = input.fragments;
        let unrecorded = self.unrecorded(input);
        let is_bound = |&first: &usize| {
            env.profile.binds_reasoning && fragments[first..].iter().any(|fragment| fragment.has_reasoning())
        };
        if input.past.is_none() && self.journal.sent() == 0 && unrecorded.first().is_some_and(is_bound) {
            return Err(Refusal::Other(Error::new(ErrorKind::Settings, UNKNOWN_PAST)));
        }
        for step in Stranded::steps_for(std::mem::take(&mut self.stranded), fragments) {
            if step.len >= self.journal.sent() {
                self.work_out_past(&unrecorded, step.len, edit, env, input, scorer);
                self.journal.steps.push(step);
                self.catch_up(env, input);
            }
        }
        self.work_out_past(&unrecorded, fragments.len(), edit, env, input, scorer);
        let before = self.state.plan.clone();
        let decision = self.step(fragments.len(), edit, env, input, scorer).expect("the last step is live");
        let size =
            self.journal.steps.last().map_or(0.0, |step| step.usage.total().float() * self.scale()).ceil();
        if env.settings.budget.is_some_and(|budget| size > budget.float()) {
            return Err(Refusal::OverBudget(Tokens(size as u32)));
        }
        self.verify(env, input, &before).map(|()| decision).map_err(Refusal::Other)
    }

    /// Adds a step for each `unrecorded` request between the journal's last and the one of `end` fragments.
    fn work_out_past(
        &mut self,
        unrecorded: &[usize],
        end: usize,
        edit: Edit,
        env: &Environment,
        input: &PlanInput,
        scorer: &mut dyn ImageScorer,
    ) {
        let sent = self.journal.sent();
        let mut lengths = unrecorded.iter().copied().filter(|&len| sent < len && len < end);
        if input.past != Some(Past::Adopt) {
            for len in lengths {
                self.step(len, edit, env, input, scorer);
            }
        } else if let Some(last) = lengths.next_back() {
            self.adopt(last, edit, env, input);
        }
    }

    fn verify(&self, env: &Environment, input: &PlanInput, before: &Plan) -> Result<()> {
        let constraints = Constraints {
            before,
            bound: self.state.bound(env),
            given: input.markers,
            markers: env.profile.cache.markers,
            long_first: env.profile.cache.kind == CacheKind::Marked,
            marks_end: markers::marks_end(&env.profile.cache, input),
        };
        let violations = verify(&self.state.history, &self.state.plan, &constraints);
        if violations.is_empty() {
            return Ok(());
        }
        let broken: Vec<_> = violations.iter().map(Violation::to_string).collect();
        Err(Error::new(ErrorKind::Bug, format!("the plan does not verify: {}", broken.join("; "))))
    }

    /// Brings the state up to the journal.
    fn catch_up(&mut self, env: &Environment, input: &PlanInput) {
        if !self.state.refresh(input.fragments) {
            self.reconsider();
        }
        let state = &mut self.state;
        for step in &self.journal.steps[state.steps..] {
            state.begin(step, env, input);
            for score in &step.scores {
                state.analysis.score(&state.history, score, env.resources(input));
            }
            state.apply(step, &env.profile.cache);
            state.send(&step.markers, env, input);
            state.settle(step, env);
            state.observe(step, &env.profile.cache);
        }
    }

    /// Starts on the request of the first `len` fragments.
    fn begin(&mut self, len: usize, edit: Edit, env: &Environment, input: &PlanInput) -> Step {
        // The reply that comes back may be the one to an earlier try.
        let was_bound = self.journal.steps.last().is_some_and(|last| last.len == len && last.binds);
        let mut step = Step {
            len,
            setup: input.setup,
            binds: env.profile.binds_reasoning || was_bound,
            ..Step::default()
        };
        if len == input.fragments.len() {
            let mut unseen = (0..len).filter(|&index| input.fragments[index].unseen);
            step.unseen = unseen.clone().count();
            let newly_unseen = self.journal.steps.last().and_then(|last| unseen.nth(last.unseen));
            step.at = input.at;
            step.breaks = edit.recurrence.breaks;
            step.recurs = edit.recurrence.recurs;
            step.cut = edit.recurrence.intact.into_iter().chain(newly_unseen).min();
            step.renewed = input.renewed;
        }
        self.state.begin(&step, env, input);
        step
    }

    fn adopt(&mut self, len: usize, edit: Edit, env: &Environment, input: &PlanInput) {
        let recall = self.state.plan.recall || input.recall.is_given;
        let step = Step { recall, ..self.begin(len, edit, env, input) };
        self.finish(step, edit, env, input);
    }

    /// Plans the request of the first `len` fragments, and explains it if it is the live one.
    fn step(
        &mut self,
        len: usize,
        edit: Edit,
        env: &Environment,
        input: &PlanInput,
        scorer: &mut dyn ImageScorer,
    ) -> Option<Decision> {
        let resources = env.resources(input);
        let sent = self.journal.sent();
        let live = len == input.fragments.len();
        let mut step = Step { settings: env.fingerprint, ..self.begin(len, edit, env, input) };
        let state = &mut self.state;
        // The scores of a past turn matter only if they could have hidden something.
        let may_hide = state.plan.recall || input.recall.wanted || input.recall.is_given;
        let turn = if live || may_hide { state.analysis.turn(&state.history, sent, live) } else { None };
        let given = &input.scores[..input.scores.partition_point(|score| score.image.index() < len)];
        step.scores = turn.map_or(Vec::new(), |turn| scorer.score(&turn));
        step.scores.retain(|score| given.iter().all(|own| own.image != score.image));
        step.scores.extend_from_slice(given);
        for score in &step.scores {
            state.analysis.score(&state.history, score, resources);
        }

        let first_offers = |id| {
            let offers = state.analysis.first_offers(&state.history, &state.plan, id, resources);
            offers.into_iter().map(move |offer| (id, offer))
        };
        let mut first_offers: Vec<_> = state.history.ids().skip(sent).flat_map(first_offers).collect();
        // A history that keeps changing keeps no round in which a tool was loaded.
        if edit.recurrence.is_habit() {
            first_offers.retain(|(id, _)| state.history[*id].function.is_none());
        }
        let mut chooser = Chooser::new(state, &first_offers, env, input);
        if let Some(last) = self.journal.steps.last() {
            let is_cached =
                state.cache.hit(len, &env.profile.cache) > 0 || last.usage.total() == last.usage.plain;
            let is_same = (last.setup, last.settings) == (step.setup, step.settings)
                && step.scores.iter().all(|score| last.scores.contains(score));
            // A retry is sent as it was, unless the cache has lost it since and no reply can be bound to it.
            chooser.repeats = last.len == len && (is_same && is_cached || last.binds);
            chooser.has_new_settings = last.settings != step.settings;
            chooser.follows_overflow = last.overflows;
        }
        let attempt = chooser.choose();
        chooser.record(&attempt, &mut step);
        let decision = live.then(|| chooser.explain(&attempt));
        self.finish(step, edit, env, input);
        let upkeep = Upkeep { state: &self.state, env, input };
        decision.map(|decision| Decision {
            renewals: upkeep.renewals(),
            answer_awaits: upkeep.answer_awaits(),
            ..decision
        })
    }

    fn finish(&mut self, mut step: Step, edit: Edit, env: &Environment, input: &PlanInput) {
        self.state.apply(&step, &env.profile.cache);
        // A horizon of one says that this is the last request, unless it has said so before.
        let is_last = env.settings.horizon.is_some_and(|horizon| horizon.later() == 0.0) && !edit.goes_on;
        step.markers = markers::place(&self.state, &step, is_last, env, input);
        let [usage, plain, given] = self.state.send(&step.markers, env, input);
        step.usage = usage;
        step.plain = plain;
        step.given = (given != plain).then_some(given);
        self.state.settle(&step, env);
        self.journal.steps.push(step);
    }
}

const UNKNOWN_PAST: &str = "this model refuses its earlier reasoning if the history before it has changed, and tersec has no \
    state that says how this history was sent; say whether it went through tersec (--past replay) or not (--past adopt)";
