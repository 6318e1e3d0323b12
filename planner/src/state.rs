//! The planner's working state: a history, and the journal's steps applied to it.

use std::sync::Arc;

use tersec_ir::{
    CacheRule, Digest, Fragment, FragmentId, History, Kind, Lifetime, Loss, Marker, Plan, Tokens, Usage,
};

use tersec_passes::{Analysis, Resources};

use crate::cache::{Cache, usual_markers};
use crate::input::{Environment, PlanInput};
use crate::journal::Step;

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
    /// The images that the last request showed.
    pub images_shown: usize,
    /// The steps applied so far.
    pub steps: usize,
    last: Option<(Option<u64>, Digest)>,
    pub totals: Totals,
}

#[derive(Clone, Copy, Default)]
struct Sums {
    sent: Tokens,
    plain: Tokens,
    /// What hiding could still take out.
    spare: Tokens,
}

/// What the conversation has shown of its own habits.
#[derive(Clone, Copy, Default)]
pub(crate) struct Totals {
    pub dollars: f64,
    pub plain_dollars: f64,
    /// Gaps between requests that only the long lifetime would have bridged.
    pub long_gaps: usize,
    pub predicted_reads: f64,
    pub billed_reads: f64,
    /// The provider's last count over ours.
    pub scale: Option<f64>,
}

impl State {
    /// Starts a step: takes in the fragments up to `len`, and lets the time pass.
    pub fn begin(
        &mut self,
        fragments: &[Arc<Fragment>],
        at: Option<u64>,
        setup: Digest,
        rule: &CacheRule,
        resources: Resources,
    ) {
        let had_images = !self.analysis.images.is_empty();
        for fragment in &fragments[self.history.len()..] {
            self.history.push(Arc::clone(fragment));
        }
        self.analysis.catch_up(&self.history, resources);
        let Some((last_at, last_setup)) = self.last.replace((at, setup)) else { return };
        let gap = last_at.zip(at).map_or(USUAL_GAP, |(last, now)| now.saturating_sub(last));
        self.totals.long_gaps += usize::from((rule.seconds..rule.seconds_for(Lifetime::Long)).contains(&gap));
        let gains_images = rule.keyed_on_images
            && self.analysis.images.last().is_some_and(|image| image.index() >= self.plan.renderings.len());
        for (cache, had_images) in
            [(&mut self.cache, self.images_shown > 0), (&mut self.plain_cache, had_images)]
        {
            cache.wait(gap, rule);
            if setup != last_setup || gains_images && !had_images {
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
        self.plan.renderings.resize(step.len, None);
        for (id, rendering) in &step.changes {
            self.plan.renderings[id.index()].clone_from(rendering);
        }
        self.sums.truncate(intact);
        for id in self.history.ids().skip(intact) {
            let (before, sent) =
                (self.sums.last().copied().unwrap_or_default(), self.plan.tokens(&self.history, id));
            let sums = Sums {
                sent: before.sent + sent,
                plain: before.plain + self.history[id].tokens,
                spare: before.spare + self.spare_in(id, sent),
            };
            self.sums.push(sums);
        }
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
    }

    /// Ends a step: sends it with `markers`, and returns its bill and the plain request's.
    pub fn send(&mut self, markers: &[Marker], env: &Environment, input: &PlanInput) -> (Usage, Usage) {
        let (rule, len) = (&env.profile.cache, self.history.len());
        self.plan.markers = markers.to_vec();
        self.steps += 1;
        let mut cache = std::mem::take(&mut self.cache);
        let mut usage = cache.send(len, markers, |count| self.upto(count, input), rule);
        self.cache = cache;
        let usual =
            usual_markers(&self.history, markers.last().map_or(Lifetime::Short, |last| last.lifetime), rule);
        let plain_upto = |count: usize| {
            input.hidden + count.checked_sub(1).map_or(Tokens(0), |last| self.sums[last].plain)
        };
        let mut plain = self.plain_cache.send(len, &usual, plain_upto, rule);
        usage.plain += input.trailing;
        plain.plain += input.trailing;
        (usage, plain)
    }

    /// Adds a step's bill to the totals.
    pub fn settle(&mut self, step: &Step, env: &Environment) {
        self.totals.dollars += env.profile.dollars(step.usage);
        self.totals.plain_dollars += env.profile.dollars(step.plain);
    }

    /// Learns from what the provider billed for the last step.
    pub fn observe(&mut self, predicted: Usage, billed: Usage, rule: &CacheRule) {
        let scale = (billed.total().float() / predicted.total().float().max(1.0)).clamp(0.25, 4.0);
        self.totals.scale = Some(scale);
        self.totals.predicted_reads += predicted.read.float() * scale;
        self.totals.billed_reads += billed.read.float().min(predicted.read.float() * scale);
        // A cache that charges for writes says when it has kept nothing.
        if rule.kind == tersec_ir::CacheKind::Marked && billed.total() == billed.plain {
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

    /// The number of leading fragments that live reasoning is bound to.
    pub fn frozen(&self, env: &Environment) -> usize {
        let last = self
            .analysis
            .reasoning
            .filter(|_| env.profile.binds_reasoning)
            .map_or(0, |last| last.index() + 1);
        let is_live = |&id: &FragmentId| self.history[id].kind == Kind::Reasoning && !self.plan.drops(id);
        self.history.ids().take(last).rfind(is_live).map_or(0, |id| id.index() + 1)
    }

    pub fn shows_pixels(&self, image: FragmentId) -> bool {
        self.plan.rendering(image).is_none_or(|sent| sent.loss != Loss::Pixels)
    }

    fn spare_in(&self, id: FragmentId, sent: Tokens) -> Tokens {
        let hidden = self.analysis[id]
            .offers
            .iter()
            .find(|offer| matches!(offer.loss, Loss::Text { .. } | Loss::Pixels));
        hidden.map(|offer| sent - offer.tokens).filter(|&spare| spare >= LEAST_SPARE).unwrap_or_default()
    }
}
