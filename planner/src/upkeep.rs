//! What pauses cost a cached token, and the two ways to lower that: the long lifetime, and renewals.
//!
//! A renewal sends the last request again for no output. It costs one read, and the entry lives as long again.

use std::time::Duration;

use tersec_ir::{CacheKind, Kind, Lifetime};

use crate::input::{Environment, PlanInput};
use crate::pauses::{Forecast, Pauses, Wait, corrected};
use crate::risk;
use crate::state::State;

/// A renewal is sent this share of a lifetime early, and at least so many seconds.
const EARLY: (u64, u64) = (15, 40);
/// So many renewals need no savings to pay for them, or a young conversation could bridge no pause.
const UNCOVERED_RENEWALS: u32 = 3;
/// After so many pauses that outlast the short lifetime, waiting for a cheap moment to leave it is the dearer bet.
const EXPIRIES_BORNE: u32 = 3;
/// A user whose conversations pause less than once in so many waits has no use for the long lifetime.
const WAITS_WITHOUT_PAUSE: u32 = 1000;

/// When to renew the cache of a request, should the next one keep it waiting.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Renewals {
    /// How long the cache lives from the start of a request or a renewal.
    pub lifetime: Duration,
    /// The time from the start of one to the start of the next.
    pub every: Duration,
    /// The most that are expected to pay, if the reply has calls.
    pub after_calls: u32,
    /// The same if it is an answer.
    pub after_answer: u32,
}

/// Prices the pauses of one conversation, for each cached token, in plain input tokens.
pub(crate) struct Upkeep<'a> {
    pub state: &'a State,
    pub env: &'a Environment<'a>,
    pub input: &'a PlanInput<'a>,
}

/// The best way through one wait.
#[derive(Clone, Copy)]
struct Bridge {
    renewals: u32,
    /// What they are expected to cost, with the writing again if they do not reach.
    cost: f64,
}

impl Upkeep<'_> {
    /// The lifetime of this request's markers.
    ///
    /// The long one is a bet, made only in a conversation that has paused. It is not taken back, since no provider says
    /// what becomes of an entry whose lifetime goes back and forth.
    pub fn lifetime(&self) -> Lifetime {
        let Self { state, env, input } = self;
        let given = input.markers.last().filter(|last| last.after.index() >= state.history.preamble());
        let given = given.map(|last| last.lifetime).or(input.lifetime).unwrap_or(Lifetime::Short);
        if env.profile.cache.long_seconds.is_none() {
            return Lifetime::Short;
        }
        if let Some(lifetime) = env.settings.lifetime {
            return lifetime;
        }
        if !input.may_change_lifetime {
            return given;
        }
        if state.pauses.paused() == 0 {
            return if never_pause(input.habits) { Lifetime::Short } else { given };
        }
        let is_long = state.plan.markers.last().is_some_and(|last| last.lifetime == Lifetime::Long);
        if is_long || self.long_lifetime_pays() && self.can_afford_long_lifetime() {
            Lifetime::Long
        } else {
            given
        }
    }

    /// What each later request is expected to add to a token's read. Until a conversation has paused, nothing.
    pub fn per_request(&self, lifetime: Lifetime) -> f64 {
        if self.state.pauses.paused() == 0 {
            return 0.0;
        }
        self.mean(|forecast| self.bridge(forecast, lifetime).cost)
    }

    /// Those for the request that the state has just sent.
    pub fn renewals(&self) -> Option<Renewals> {
        let Self { state, env, input } = self;
        let last = state.plan.markers.last()?;
        let cached = state.upto(last.after.index() + 1, input);
        if !input.may_renew || cached < env.profile.cache.minimum {
            return None;
        }
        let each = cached.float() * env.profile.price.read;
        let affordable = risk::savings(state, env) / each;
        let most = |wait| {
            let paying = self.bridge(self.forecast(wait), last.lifetime).renewals;
            paying.min(UNCOVERED_RENEWALS.max(affordable as u32))
        };
        Some(Renewals {
            lifetime: Duration::from_secs(env.profile.cache.seconds_for(last.lifetime)),
            every: Duration::from_secs(self.period(last.lifetime)),
            after_calls: most(Wait::Tool),
            after_answer: self.answer_awaits().map_or(0, most),
        })
    }

    /// Whom an answer to this request waits for. Nobody is expected back after a summary, or a first question without tools.
    pub fn answer_awaits(&self) -> Option<Wait> {
        let history = &self.state.history;
        let wait = self.state.answer_awaits();
        let has_tools = history.ids().take(history.preamble()).any(|id| history[id].kind == Kind::Tool);
        let is_one_off = wait == Wait::Newcomer && !has_tools && history.turns() == 0;
        if is_one_off || self.input.recall.summary.is_some() { None } else { Some(wait) }
    }

    /// Whether a token saves more in upkeep, until the conversation is abandoned, than the long lifetime adds to it.
    fn long_lifetime_pays(&self) -> bool {
        let Self { state, env, .. } = self;
        let price = &env.profile.price;
        let is_warm = state.cache.hit(state.history.len(), &env.profile.cache) > 0;
        // Such a cache writes all of a short-lived entry again in order to make it last.
        let rewrites = is_warm && env.profile.cache.kind == CacheKind::Implicit;
        let premium = price.write_long - if rewrites { price.read } else { price.write };
        let saving = self.per_request(Lifetime::Short) - self.per_request(Lifetime::Long);
        saving > premium * self.mean(|forecast| forecast.abandoned)
    }

    /// Whether the budget for risk covers the change to the long lifetime.
    ///
    /// A request that only adds to a warm entry stakes next to nothing. Any other writes the whole history at the dearer price.
    fn can_afford_long_lifetime(&self) -> bool {
        let Self { state, env, input } = self;
        let price = &env.profile.price;
        let sent = state.plan.renderings.len();
        let rule = &env.profile.cache;
        let is_warm = state.cache.hit(sent, rule) > state.history.preamble();
        let only_adds = is_warm && rule.kind == CacheKind::Marked;
        let keeps_expiring = !is_warm && state.pauses.outlasting(rule.seconds) >= EXPIRIES_BORNE;
        let stake = state.upto(sent, input).float() * (price.write_long - price.write);
        only_adds || keeps_expiring || stake <= risk::budget(state, env)
    }

    fn bridge(&self, forecast: Forecast, lifetime: Lifetime) -> Bridge {
        let price = &self.env.profile.price;
        let seconds = self.env.profile.cache.seconds_for(lifetime);
        let expiry = price.write_for(lifetime) - price.read;
        let mut best = Bridge { renewals: 0, cost: expiry * forecast.comes_after(seconds) };
        if !self.input.may_renew || price.read <= 0.0 {
            return best;
        }
        let break_even = (expiry / price.read) as u32;
        let mut reads = 0.0;
        for renewals in 1..=break_even {
            let time = u64::from(renewals) * self.period(lifetime);
            if time >= Pauses::LONGEST {
                break;
            }
            reads += forecast.abandoned + forecast.comes_after(time);
            let cost = reads * price.read + expiry * forecast.comes_after(time + seconds);
            if cost < best.cost {
                best = Bridge { renewals, cost };
            }
        }
        best
    }

    /// The seconds from one renewal to the next.
    fn period(&self, lifetime: Lifetime) -> u64 {
        let seconds = self.env.profile.cache.seconds_for(lifetime);
        seconds.saturating_sub((seconds / EARLY.0).max(EARLY.1)).max(seconds.div_ceil(2)).max(1)
    }

    /// The mean of `measure` over the waits to come, which are for people about as often as they have been.
    fn mean(&self, measure: impl Fn(Forecast) -> f64) -> f64 {
        let own = &self.state.pauses;
        let people = own.ended(Wait::Newcomer) + own.ended(Wait::Person);
        let share = corrected(self.env.settings.numbers.answers, people, people + own.ended(Wait::Tool));
        share * measure(self.forecast(self.state.answer_awaits()))
            + (1.0 - share) * measure(self.forecast(Wait::Tool))
    }

    fn forecast(&self, wait: Wait) -> Forecast {
        Forecast::new(wait, &self.env.settings.numbers, self.input.habits, &self.state.pauses)
    }
}

fn never_pause(habits: &Pauses) -> bool {
    let waits: u32 = Wait::ALL.into_iter().map(|wait| habits.ended(wait)).sum();
    waits >= WAITS_WITHOUT_PAUSE * (habits.paused() + 1)
}
