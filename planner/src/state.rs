//! The planner's working state: a history, and the journal's steps applied to it.

use std::sync::Arc;

use tersec_ir::{
    CacheKind, CacheRule, Digest, Fragment, FragmentId, History, Kind, Lifetime, Loss, Marker, Plan, Role,
    Tokens, Usage,
};

use tersec_passes::Analysis;

use crate::cache::{Cache, usual_markers};
use crate::input::{Environment, PlanInput};
use crate::journal::Step;
use crate::pauses::{Pauses, Wait};
use crate::{markers, recurrence};

/// The time taken to pass between two requests when the caller gives none.
const USUAL_GAP: u64 = 24;
/// A smaller saving is never worth starting a rewrite for.
const LEAST_SPARE: Tokens = Tokens(80);

#[derive(Default)]
pub(crate) struct State {
    pub history: History,
    pub analysis: Analysis,
    /// Covers the fragments that have been sent, which are fewer than the history's during a step.
    pub plan: Plan,
    /// Running totals over the fragments.
    sums: Vec<Sums>,
    pub cache: Cache,
    plain_cache: Cache,
    given_cache: Cache,
    /// The images that the last request showed.
    pub images_shown: usize,
    /// What the recall tool added to it.
    pub recall_tokens: Tokens,
    /// The leading fragments of it that the next is expected to start with, unless that is all of them.
    recurs: Option<usize>,
    /// The steps applied so far.
    pub steps: usize,
    last: Option<Last>,
    /// The number of leading fragments that end with the last reply of a model that binds reasoning.
    bound: usize,
    /// The replies before the last request that dropped reasoning.
    pub last_drop: Option<usize>,
    pub pauses: Pauses,
    pub totals: Totals,
}

#[derive(Clone, Copy, Default)]
struct Sums {
    sent: Tokens,
    plain: Tokens,
    /// What hiding could still take out.
    spare: Tokens,
    /// Some fragment so far could still be sent otherwise.
    is_open: bool,
}

/// What the next step needs to know of the last.
#[derive(Clone, Copy)]
struct Last {
    at: Option<u64>,
    /// What it would wait for after an answer.
    answer_awaits: Wait,
    setup: Digest,
    binds: bool,
}

/// What the conversation has shown of its own habits.
#[derive(Clone, Copy, Default)]
pub(crate) struct Totals {
    pub dollars: f64,
    pub plain_dollars: f64,
    pub given_dollars: f64,
    pub predicted_reads: f64,
    pub billed_reads: f64,
    /// The provider's last count over ours.
    pub scale: Option<f64>,
}

impl State {
    /// Takes in what has changed about fragments that were read before. Says whether that could be done.
    pub fn refresh(&mut self, fragments: &[Arc<Fragment>]) -> bool {
        let mut first = None;
        for (id, fragment) in self.history.ids().zip(fragments) {
            let known = &self.history[id];
            if known.tokens != fragment.tokens || known.unseen != fragment.unseen {
                let facts = &self.analysis[id];
                if matches!(fragment.kind, Kind::Call | Kind::Result)
                    || !facts.offers.is_empty()
                    || facts.folded.is_some() && fragment.kind != Kind::Prompt
                {
                    return false;
                }
                first.get_or_insert(id.index());
            } else if known.markable == fragment.markable {
                continue;
            }
            self.history.replace(id, Arc::clone(fragment));
        }
        if let Some(first) = first {
            self.sum_from(first);
        }
        true
    }

    /// Starts a step: takes in its fragments, and lets the time pass.
    pub fn begin(&mut self, step: &Step, env: &Environment, input: &PlanInput) {
        let rule = &env.profile.cache;
        let had_images = !self.analysis.images.is_empty();
        let sent = self.history.len();
        self.recurs = step.recurs;
        for fragment in &input.fragments[sent..step.len] {
            self.history.push(Arc::clone(fragment));
        }
        self.analysis.catch_up(&self.history, env.resources(input));
        let answer_awaits = self.answer_awaits();
        let last =
            self.last.replace(Last { at: step.at, answer_awaits, setup: step.setup, binds: step.binds });
        let Some(last) = last else { return };
        if last.binds && step.len > sent {
            self.bound = step.len;
        }
        let gap = last.at.zip(step.at).map_or(USUAL_GAP, |(last, now)| now.saturating_sub(last));
        let renewed = step.renewed.zip(step.at).map(|(renewed, now)| now.saturating_sub(renewed.at).min(gap));
        let renewals = step.renewed.map_or(0, |renewed| renewed.count);
        let read = self.upto(self.cache.hit(sent, rule), input);
        self.totals.dollars += f64::from(renewals) * env.profile.dollars(Usage { read, ..Usage::default() });
        let renewed_by_caller = if renewals == 0 { renewed } else { None };
        if step.len > sent {
            let has_results = input.fragments[sent..step.len].iter().any(|new| new.role == Role::Tool);
            let wait = if has_results { Wait::Tool } else { last.answer_awaits };
            // This conversation has come back, however late.
            self.pauses.add(wait, renewed_by_caller.unwrap_or(gap).min(Pauses::LONGEST - 1));
        }
        let gains_images =
            rule.keyed_on_images && self.analysis.images.last().is_some_and(|image| image.index() >= sent);
        let caches = [
            (&mut self.cache, self.images_shown > 0, renewed),
            (&mut self.plain_cache, had_images, renewed_by_caller),
            (&mut self.given_cache, had_images, renewed_by_caller),
        ];
        for (cache, had_images, renewed) in caches {
            cache.wait(gap, renewed, rule);
            if let Some(intact) = step.cut {
                cache.cut(intact, rule);
            }
            if step.setup != last.setup || gains_images && !had_images {
                cache.cut(self.history.preamble(), rule);
            }
        }
    }

    /// Makes the plan that of `step`, and forgets the cache past the first change.
    pub fn apply(&mut self, step: &Step, rule: &CacheRule) {
        let sent = self.plan.renderings.len();
        let mut intact = step.changes.iter().map(|(id, _)| id.index()).fold(sent, usize::min);
        if let Some(reshown) = &step.reshown {
            let differing = self.plan.reshown.iter().filter(|old| !reshown.contains(old));
            intact = differing.map(|old| old.ahead_of.index()).fold(intact, usize::min);
            self.plan.reshown.clone_from(reshown);
        }
        intact = step.stripped.iter().map(|id| id.index()).fold(intact, usize::min);
        self.plan.stripped.extend(&step.stripped);
        self.plan.stripped.sort_unstable();
        self.plan.renderings.resize(step.len, None);
        for (id, rendering) in &step.changes {
            self.plan.renderings[id.index()].clone_from(rendering);
        }
        let changed = step.changes.iter().map(|&(id, _)| id).filter(|id| id.index() < sent);
        for id in
            changed.chain(self.history.ids().skip(sent)).filter(|&id| self.history[id].kind == Kind::Result)
        {
            self.analysis.sent(id, self.plan.rendering(id));
        }
        self.sum_from(intact);
        let is_image = |id: FragmentId| self.history[id].kind == Kind::Image;
        if step.changes.iter().any(|(id, _)| is_image(*id))
            || step.reshown.is_some()
            || self.history.ids().skip(sent).any(is_image)
        {
            let shown = self.analysis.images.iter().filter(|&&image| self.shows_pixels(image)).count()
                + self.plan.reshown.len();
            if rule.keyed_on_images && (shown == 0) != (self.images_shown == 0) {
                intact = intact.min(self.history.preamble());
            }
            self.images_shown = shown;
        }
        self.cache.cut(if step.recall == self.plan.recall { intact } else { 0 }, rule);
        self.plan.recall = step.recall;
        if step.dropped_reasoning.is_some() {
            self.last_drop = Some(self.history.turns());
        }
    }

    /// Ends a step: sends it with `markers`, and returns its bill, the plain request's, and that of the request as given.
    pub fn send(&mut self, markers: &[Marker], env: &Environment, input: &PlanInput) -> [Usage; 3] {
        let rule = &env.profile.cache;
        let len = self.history.len();
        self.plan.markers = markers.to_vec();
        self.recall_tokens = self.upto(0, input) - input.hidden;
        self.steps += 1;
        let mut cache = std::mem::take(&mut self.cache);
        let sent = cache.send(len, markers, |count| self.upto(count, input), rule);
        self.cache = cache;
        let given = markers::as_given(len, rule, input);
        let lifetime = given.last().or(markers.last()).map_or(Lifetime::Short, |last| last.lifetime);
        let usual = recurrence::held_back(usual_markers(&self.history, lifetime, rule), self.recurs);
        let upto = |count: usize| {
            input.hidden + count.checked_sub(1).map_or(Tokens(0), |last| self.sums[last].plain)
        };
        [sent, self.plain_cache.send(len, &usual, upto, rule), self.given_cache.send(len, &given, upto, rule)]
            .map(|usage| Usage { plain: usage.plain + input.trailing, ..usage })
    }

    /// Adds a step's bill to the totals.
    pub fn settle(&mut self, step: &Step, env: &Environment) {
        self.totals.dollars += env.profile.dollars(step.usage);
        self.totals.plain_dollars += env.profile.dollars(step.plain);
        self.totals.given_dollars += env.profile.dollars(step.given.unwrap_or(step.plain));
    }

    /// Learns from what the provider billed for a step, the last one.
    pub fn observe(&mut self, step: &Step, rule: &CacheRule) {
        let (Some(billed), predicted) = (step.billed, step.usage) else { return };
        let size = step.prompt.unwrap_or(billed.total());
        if size > Tokens(0) {
            self.totals.scale = Some((size.float() / predicted.total().float().max(1.0)).clamp(0.25, 4.0));
        }
        // A bill that is empty, or summed over the server's own steps, says nothing of this request's cache.
        if size != billed.total() || size == Tokens(0) {
            return;
        }
        let Some(scale) = self.totals.scale else { return };
        self.totals.predicted_reads += predicted.read.float() * scale;
        self.totals.billed_reads += billed.read.float().min(predicted.read.float() * scale);
        // A cache that charges for writes says when it has kept nothing.
        if rule.kind == CacheKind::Marked && billed.total() == billed.plain {
            self.cache.cut(0, rule);
        }
    }

    /// The tokens in the first `count` fragments as sent, with all that goes ahead of them.
    pub fn upto(&self, count: usize, input: &PlanInput) -> Tokens {
        let recall = if self.plan.recall { input.recall.tokens } else { Tokens(0) };
        input.hidden + recall + count.checked_sub(1).map_or(Tokens(0), |last| self.sums[last].sent)
    }

    /// The number of leading fragments that hold no more than `share` of what could still be hidden.
    pub fn settled(&self, share: f64) -> Option<usize> {
        let all = self.sums.last()?.spare;
        (all > Tokens(0)).then(|| self.sums.partition_point(|sums| sums.spare <= all.scaled(share)))
    }

    /// The number of leading fragments that can never be sent otherwise.
    pub fn finished(&self) -> usize {
        self.sums.partition_point(|sums| !sums.is_open)
    }

    /// The number of leading fragments whose reasoning is bound: all, or those that a binding model wrote.
    pub fn bound(&self, env: &Environment) -> usize {
        if env.profile.binds_reasoning { self.history.len() } else { self.bound }
    }

    /// The number of leading fragments that reasoning among the first `count` is bound to.
    pub fn frozen(&self, count: usize) -> usize {
        let all = &self.analysis.reasoning;
        let mut within = all[..all.partition_point(|id| id.index() < count)].iter();
        within.rfind(|&&id| self.plan.sends_reasoning(&self.history, id)).map_or(0, |id| id.index() + 1)
    }

    /// Whom the conversation waits for if the next reply is an answer.
    pub fn answer_awaits(&self) -> Wait {
        if self.analysis.user_turns > 0 { Wait::Person } else { Wait::Newcomer }
    }

    pub fn shows_pixels(&self, image: FragmentId) -> bool {
        self.plan.rendering(image).is_none_or(|sent| sent.loss != Loss::Pixels)
    }

    fn sum_from(&mut self, first: usize) {
        self.sums.truncate(first);
        for id in self.history.ids().take(self.plan.renderings.len()).skip(first) {
            let before = self.sums.last().copied().unwrap_or_default();
            let facts = &self.analysis[id];
            let sent = self.plan.tokens(&self.history, id);
            let is_folded = self.plan.folds(facts.folds_with.unwrap_or(id));
            let smallest = facts.offers.iter().chain(&facts.folded).map(|offer| offer.tokens).min();
            let is_open = !is_folded && (smallest.is_some() || self.plan.rendering(id).is_some());
            let is_spare = is_open && !self.analysis.status(&self.history, id).is_standing;
            let saving = smallest.map_or(Tokens(0), |smallest| sent - smallest);
            let spare = if is_spare && saving >= LEAST_SPARE { saving } else { Tokens(0) };
            self.sums.push(Sums {
                sent: before.sent + sent,
                plain: before.plain + self.history[id].tokens,
                spare: before.spare + spare,
                is_open: before.is_open || is_open,
            });
        }
    }
}
