//! The sizes that a log's usage shows, where they differ from our estimates of what the log holds.
//!
//! A transcript lacks the agent's prompt, its reminders and the text of reasoning, and the provider counts the rest its own
//! way. What the log lacks stays in every request, however it is compiled, so it can only make a saving smaller.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tersec_backends::Lowered;
use tersec_backends::cache::{self, Prefix};
use tersec_ir::{CacheRule, Digest, Fragment, Kind, Tokens};

use crate::recording::Cut;

/// Less new text than this says more about the agent's reminders than about the provider's count.
const TELLING: Tokens = Tokens(500);
/// No provider's count is further from our estimate.
const SCALES: (f64, f64) = (0.5, 2.0);

/// What the provider counted for one request.
#[derive(Clone, Copy)]
pub(crate) struct Counted {
    /// `None` if only a compiled request was counted.
    pub input: Option<Tokens>,
    pub output: Tokens,
}

/// The real sizes of one recording.
pub(crate) struct Sizes {
    /// The provider's count of a text over ours.
    scale: f64,
    /// The size of each recorded fragment.
    fragments: Vec<Tokens>,
    /// What the log lacks ahead of its first message.
    unlogged_prompt: Tokens,
    /// For each recorded fragment, all else that the log lacks up to there.
    unlogged: Vec<Tokens>,
    /// For each recorded fragment, the size of the plain request up to and including it.
    ends: Vec<Tokens>,
    /// For each recorded fragment, the reasoning up to there.
    reasoning: Vec<Tokens>,
    /// The size of the recorded tools and system prompt.
    logged_preamble: Tokens,
    /// For each request, the share of all this that it still held. An agent may clear old results without a trace.
    shares: Vec<f64>,
    /// The recorded fragments that have each digest, in order.
    places: FxHashMap<Digest, Vec<usize>>,
}

/// One request at its real size.
pub(crate) struct Measured {
    pub prefixes: Vec<Prefix>,
    pub total: Tokens,
    /// The size of its tools and system prompt, logged or not.
    pub preamble: Tokens,
    /// The same of the plain request.
    pub plain_preamble: Tokens,
    /// It holds every fragment of the plain request.
    pub is_whole: bool,
    /// The reasoning of the plain request that it lacks.
    pub missing_reasoning: Tokens,
    /// Where each fragment that is sent as it was recorded ends: in the plain request, and in this one.
    landmarks: Vec<(Tokens, Tokens)>,
}

impl Sizes {
    /// There is one of `counts` for each of `cuts`.
    pub fn new(whole: &Lowered, cuts: &[Cut], counts: &[Option<Counted>]) -> Self {
        let scale = scale(whole, cuts, counts);
        let fragments = fragment_sizes(whole, cuts, counts, scale);
        let trailing = sum(&fragments[fragments.len() - whole.frame.trailing..]);

        let mut unlogged_prompt = None;
        let mut added = vec![Tokens(0); fragments.len()];
        let mut shares = Vec::new();
        let mut share = 1.0;
        let mut explained = whole.frame.hidden + trailing;
        let mut last_reply = 0;
        for (cut, counted) in cuts.iter().zip(counts) {
            explained += sum(&fragments[last_reply..cut.reply.start]);
            if let Some(Counted { input: Some(input), .. }) = *counted {
                let missing = input - explained;
                match unlogged_prompt {
                    None => unlogged_prompt = Some(missing),
                    Some(_) => added[last_reply] = missing,
                }
                explained += missing;
                share = input.float() / explained.float().max(1.0);
            }
            shares.push(share);
            last_reply = cut.reply.start;
        }

        let unlogged_prompt = unlogged_prompt.unwrap_or_default();
        let unlogged = running_sums(Tokens(0), &added);
        let ends = running_sums(whole.frame.hidden + unlogged_prompt, &fragments);
        let ends = ends.iter().zip(&unlogged).map(|(&logged, &unlogged)| logged + unlogged).collect();
        let mut places: FxHashMap<_, Vec<_>> = FxHashMap::default();
        let mut reasoning = Vec::new();
        for (index, fragment) in whole.fragments.iter().enumerate() {
            places.entry(fragment.digest).or_default().push(index);
            reasoning.push(if fragment.kind == Kind::Reasoning { fragments[index] } else { Tokens(0) });
        }
        let reasoning = running_sums(Tokens(0), &reasoning);
        let logged_preamble = whole.frame.hidden + sum(&fragments[..cache::preamble(whole)]);
        Self { scale, fragments, unlogged_prompt, unlogged, ends, reasoning, logged_preamble, shares, places }
    }

    /// The size of some recorded fragments.
    pub fn of(&self, fragments: impl IntoIterator<Item = usize>) -> Tokens {
        fragments.into_iter().map(|index| self.fragments[index]).sum()
    }

    /// The size of the plain request's tools and system prompt, logged or not.
    pub fn preamble(&self) -> Tokens {
        self.logged_preamble + self.unlogged_prompt
    }

    /// Measures `request`, which was sent in place of the one at `index` and its first `recorded` fragments.
    pub fn measure(&self, index: usize, recorded: usize, request: &Lowered, rule: &CacheRule) -> Measured {
        let share = self.shares[index];
        let mut prefixes = cache::prefixes(request, rule);
        let (cacheable, trailing) = request.fragments.split_at(prefixes.len());
        let places = self.places_of(cacheable, recorded);

        let mut logged = request.frame.hidden + self.unlogged_prompt;
        let mut unlogged = Tokens(0);
        let mut reasoning = Tokens(0);
        let mut landmarks = Vec::new();
        for ((prefix, fragment), place) in prefixes.iter_mut().zip(cacheable).zip(places) {
            logged += match place {
                Some(place) if fragment.kind == Kind::Reasoning && !fragment.unseen => {
                    reasoning += self.fragments[place];
                    self.fragments[place]
                }
                _ => fragment.tokens.scaled(self.scale),
            };
            unlogged = place.map_or(unlogged, |place| self.unlogged[place]);
            prefix.tokens = (logged + unlogged).scaled(share);
            landmarks.extend(place.map(|place| (self.ends[place].scaled(share), prefix.tokens)));
        }

        let size =
            |fragments: &[Arc<Fragment>]| fragments.iter().map(|it| it.tokens.scaled(self.scale)).sum();
        let at_end = |sums: &[Tokens]| sums[..recorded].last().copied().unwrap_or_default();
        let preamble = request.frame.hidden
            + self.unlogged_prompt
            + size(&cacheable[..cache::preamble(request).min(cacheable.len())]);
        Measured {
            total: (logged + at_end(&self.unlogged) + size(trailing)).scaled(share),
            preamble: preamble.scaled(share),
            plain_preamble: self.preamble().scaled(share),
            is_whole: landmarks.len() == recorded,
            missing_reasoning: at_end(&self.reasoning) - reasoning,
            prefixes,
            landmarks,
        }
    }

    /// Which of the first `recorded` fragments each of `sent` is, unless it was rewritten.
    ///
    /// Equal fragments are matched from the end, where a compiler changes least.
    fn places_of(&self, sent: &[Arc<Fragment>], recorded: usize) -> Vec<Option<usize>> {
        let mut end = recorded;
        let mut found = vec![None; sent.len()];
        for (found, fragment) in found.iter_mut().zip(sent).rev() {
            let Some(places) = self.places.get(&fragment.digest) else { continue };
            *found = places[..places.partition_point(|&place| place < end)].last().copied();
            end = found.unwrap_or(end);
        }
        found
    }
}

impl Measured {
    /// The tokens of this request that stand for the first `plain` tokens of the plain one, at the least.
    pub fn standing_for(&self, plain: Tokens) -> Tokens {
        let next = self.landmarks.iter().find(|&&(plain_end, _)| plain_end > plain).or(self.landmarks.last());
        next.map_or(plain, |&(plain_end, end)| plain + end - plain_end)
    }
}

/// The median of how much a request grew beyond the last reply, over our estimate of what the agent added.
fn scale(whole: &Lowered, cuts: &[Cut], counts: &[Option<Counted>]) -> f64 {
    let mut ratios = Vec::new();
    for (cuts, counts) in cuts.windows(2).zip(counts.windows(2)) {
        let [Some(before), Some(after)] = *counts else { continue };
        let (Some(input_before), Some(input_after)) = (before.input, after.input) else { continue };
        let added = &whole.fragments[cuts[0].reply.end..cuts[1].reply.start];
        let estimate: Tokens = added.iter().map(|fragment| fragment.tokens).sum();
        let growth = input_after - input_before - before.output;
        if estimate >= TELLING && growth > Tokens(0) {
            ratios.push(growth.float() / estimate.float());
        }
    }
    ratios.sort_by(f64::total_cmp);
    // Of two middle ones the lower is the safer, since reminders only add.
    ratios.get(ratios.len().saturating_sub(1) / 2).map_or(1.0, |ratio| ratio.clamp(SCALES.0, SCALES.1))
}

/// The size of each recorded fragment. Reasoning is the output that the rest of its reply does not explain.
fn fragment_sizes(whole: &Lowered, cuts: &[Cut], counts: &[Option<Counted>], scale: f64) -> Vec<Tokens> {
    let mut sizes: Vec<_> = whole.fragments.iter().map(|fragment| fragment.tokens.scaled(scale)).collect();
    let is_reasoning = |&index: &usize| {
        let fragment = &whole.fragments[index];
        fragment.kind == Kind::Reasoning && !fragment.unseen
    };
    for (cut, counted) in cuts.iter().zip(counts) {
        let Some(Counted { output, .. }) = *counted else { continue };
        let (reasoning, said): (Vec<_>, Vec<_>) = cut.reply.clone().partition(is_reasoning);
        let thought = output - said.iter().map(|&index| sizes[index]).sum();
        for &index in &reasoning {
            sizes[index] = thought.scaled(1.0 / reasoning.len() as f64);
        }
    }
    sizes
}

fn sum(sizes: &[Tokens]) -> Tokens {
    sizes.iter().copied().sum()
}

fn running_sums(start: Tokens, sizes: &[Tokens]) -> Vec<Tokens> {
    let mut total = start;
    let mut sums = Vec::with_capacity(sizes.len());
    for &size in sizes {
        total += size;
        sums.push(total);
    }
    sums
}
