//! What the request that was *not* sent would have been billed. A saving is the difference between that and the bill.
//!
//! Of the caller's own request and the compiled one, only one goes out: as a rule the compiled one, and in shadow the
//! caller's. The other is followed here from turn to turn, as if it had gone to a provider of its own:
//!
//! - Its size is the provider's count of the one that was sent, plus the difference between the two (`size`).
//! - It meets a cache of its own, with its own markers and lifetimes, on the real clock (`hits`).
//! - The caller's never outgrows the model's window, since an agent would have replaced its history by a summary.
//!
//! The planner is not asked about it, since it would be judging itself.

mod hits;
mod shape;
mod size;

use serde::{Deserialize, Serialize};
use tersec_backends::cache;
use tersec_ir::{Digest, Tokens, Usage};
use tersec_planner::Renewed;

pub(crate) use self::hits::Caches;
use self::hits::Hits;
use self::shape::Shape;
use self::size::Sizes;
use crate::compile::compiled::Compiled;

/// What an agent's history is taken to shrink to when it no longer fits. Writing that summary is not charged.
const SUMMARY: Tokens = Tokens(2000);

/// Follows one conversation's requests.
pub(crate) struct Counterfactual {
    caches: Caches,
    /// Requests share a cache only under one credential.
    credential: Digest,
    /// The time of this turn, in seconds.
    now: u64,
    sends: Sends,
    /// The last use of the cache in the pause before it, by a renewal or by the caller's own keep-alive.
    renewed: Option<Renewed>,
    pub track: Option<Track>,
}

/// Which request goes out.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sends {
    /// The compiled one.
    Compiled,
    /// The caller's, which is compared with the compiled one.
    Shadowed,
    /// The caller's, which is compared with nothing, but warms the cache for others like it.
    HeldOut,
}

/// What a turn leaves for the next one. The log keeps it, so that any worker can go on.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Track {
    model: Digest,
    sizes: Sizes,
    hits: Hits,
    /// What summaries would have taken out of the caller's own history.
    summed_up: Tokens,
}

/// The input of both requests.
pub(crate) struct Inputs {
    /// As the provider reported it, or else an estimate.
    pub sent: Usage,
    pub unsent: Usage,
}

/// Something of each of the two requests.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Both<T> {
    sent: T,
    unsent: T,
}

impl Counterfactual {
    pub fn new(caches: Caches, credential: Digest, now: u64, sends: Sends) -> Self {
        Self { caches, credential, now, sends, renewed: None, track: None }
    }

    /// Goes on from the `track` of the last turn, after a pause in which the cache may have been `renewed`.
    pub fn after(self, track: Option<Track>, renewed: Option<Renewed>) -> Self {
        Self { renewed, track, ..self }
    }

    /// Takes the first request of a turn, with the provider's count of it if there is one.
    pub fn send(&mut self, compiled: &Compiled, reported: Option<Usage>) -> Inputs {
        let model = &compiled.account.request.model;
        let rule = &model.profile.cache;
        let model_name = Digest::of(&model.name);
        let last = self.track.take().filter(|last| last.model == model_name);
        let last_sizes = last.as_ref().map(|last| &last.sizes);

        let given = Shape::given(compiled);
        let mut shapes = match self.sends {
            Sends::Compiled => Both { sent: given.compiled(compiled), unsent: given },
            Sends::Shadowed => Both { unsent: given.compiled(compiled), sent: given },
            Sends::HeldOut => Both { sent: given.clone(), unsent: given },
        };
        let extends = last_sizes.map_or(Both { sent: false, unsent: false }, |last| last.lead_to(&shapes));
        let sizes = Sizes::new(&shapes, reported.map(Usage::total), last_sizes, extends);
        let size = sizes.tokens();

        let turn = hits::Turn { now: self.now, renewed: self.renewed, rule, size, reported, extends };
        let last_hits = last.as_ref().map(|last| &last.hits);
        let sent =
            reported.unwrap_or_else(|| turn.assume(&mut shapes.sent, compiled.account.step.usage, last_hits));
        let owner = self.credential.then(model_name);
        let (mut read, hits) =
            self.caches.with(owner, |cache| turn.read(cache, &mut shapes, sent, last_hits));

        let mut summed_up = Tokens(0);
        if self.sends == Sends::Compiled {
            // A request that the provider took shows that the window is at least that large.
            let window = model.profile.limits.input.max(size.sent);
            summed_up = summed_up_to_fit(&shapes.unsent, size.unsent, window, last.as_ref());
            read = shapes.unsent.take_out(summed_up, read);
        }
        let Shape { prefixes, markers, .. } = &shapes.unsent;
        let mut unsent = cache::bill(prefixes, size.unsent - summed_up, markers, read, rule);
        if hits::charges_no_writes(sent, &shapes.sent, rule) {
            unsent = Usage { read, plain: unsent.total() - read, ..Usage::default() };
        }
        self.track = Some(Track { model: model_name, sizes, hits, summed_up });
        Inputs { sent, unsent }
    }

    /// Takes the `output` of a round, of which the model would not have written the `extra` for the other request.
    pub fn reply(&mut self, output: Tokens, extra: Tokens, is_first_round: bool) {
        if let Some(track) = &mut self.track {
            track.sizes.reply(output, extra, is_first_round);
        }
    }
}

/// What summaries must have taken out of a history of `size` for it to fit in `window`.
fn summed_up_to_fit(shape: &Shape, size: Tokens, window: Tokens, last: Option<&Track>) -> Tokens {
    if size <= window {
        return Tokens(0);
    }
    let so_far = last.map_or(Tokens(0), |last| last.summed_up);
    let most = size - shape.preamble() - SUMMARY;
    if size - so_far <= window {
        return so_far.min(most);
    }
    // A summary replaces all that came before this turn.
    let earlier = last.map_or(size, |last| last.sizes.tokens().unsent) - shape.preamble() - SUMMARY;
    earlier.min(most).max(size - window)
}
