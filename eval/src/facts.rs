//! What a log tells of each request besides its text: the model, the time, the prices and how the cache fared.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tersec::measure::Parsed;
use tersec_ir::{CacheKind, Lifetime, Profile, Tokens, Usage};

use crate::logs::Sent;
use crate::marking::stated_lifetime;
use crate::sizes::Counted;

/// The circumstances of one request.
pub(crate) struct Facts {
    /// When it was sent, in seconds.
    pub time: Option<u64>,
    /// It counts towards the bill, and is not only the history of those that do.
    pub is_billed: bool,
    /// The proxy could have renewed its cache: its time is known, and nothing forbids that.
    pub may_renew: bool,
    /// It was sent under a subscription's login.
    pub is_subscription: bool,
    /// Its agent exits once it has an answer.
    pub is_noninteractive: bool,
    /// The pause ahead of it in seconds, if the caller's own cache did not last that long.
    pub long_pause: Option<u64>,
    /// The model that it is priced as.
    pub model: Arc<Model>,
    /// The lifetime that the caller asked for, if the usage so far shows one.
    pub lifetime: Option<Lifetime>,
    /// By the provider's own rules, no earlier request of the conversation was still cached.
    pub is_cold: bool,
    /// What the provider counted, in the tokens of `model`.
    pub counted: Option<Counted>,
    /// How it billed that input.
    pub input: Option<Usage>,
    /// What it cost, unless it is priced as another model than answered it.
    pub invoice: Option<Invoice>,
}

pub(crate) struct Model {
    pub name: String,
    pub profile: Profile,
}

/// What one request really cost.
#[derive(Clone, Copy)]
pub(crate) struct Invoice {
    pub dollars: f64,
    /// The factor on the list prices, as for a faster tier.
    pub factor: f64,
    /// The part that the provider spent by itself, as on an advisor.
    pub aside: f64,
    /// What it cost as the proxy sent it. If there is such a figure, `dollars` is the ledger's estimate without tersec.
    pub proxied_dollars: Option<f64>,
}

/// The facts of each of `requests` requests, of which `log` tells all or none.
pub(crate) fn gather(parsed: &Parsed, log: &[Sent], requests: usize) -> Vec<Facts> {
    let main = Arc::new(Model { name: parsed.model.clone(), profile: parsed.profile.clone() });
    let mut models = FxHashMap::from_iter([(parsed.model.as_str(), Arc::clone(&main))]);
    let mut all: Vec<Facts> = Vec::new();
    let mut answered_last = Arc::clone(&main);
    let unlogged = Sent::default();
    let usual_lifetime = stated_lifetime(&parsed.lowered).unwrap_or(Lifetime::Short);
    for sent in log.iter().chain(std::iter::repeat(&unlogged)).take(requests) {
        let answered = match sent.model.as_deref() {
            Some(name) => Arc::clone(models.entry(name).or_insert_with(|| Model::find(name, parsed))),
            None => Arc::clone(&answered_last),
        };
        let model = Arc::clone(if parsed.is_model_forced { &main } else { &answered });
        let last = all.last();
        let last_lifetime = last.and_then(|last| last.lifetime);
        let pause =
            sent.time.zip(last.and_then(|last| last.time)).map(|(now, then)| now.saturating_sub(then));
        let lasts = answered.profile.cache.seconds_for(last_lifetime.unwrap_or(usual_lifetime));
        let long_pause = pause.filter(|&pause| pause >= lasts);
        let is_cold = last.is_none() || long_pause.is_some() || answered.name != answered_last.name;

        let scale = model.profile.tokens.scale / answered.profile.tokens.scale;
        let billed_input = sent.billed.as_ref().and_then(|billed| billed.usage);
        let input = billed_input.or_else(|| sent.accounted?.input);
        let is_as_answered = model.name == answered.name;
        let shown_lifetime = billed_input.and_then(|input| lifetime(input, &answered.profile));
        all.push(Facts {
            time: sent.time,
            is_billed: !sent.is_past,
            may_renew: sent.time.is_some() && !sent.is_subscription && !sent.ends_subagent,
            is_subscription: sent.is_subscription,
            is_noninteractive: sent.is_noninteractive,
            long_pause,
            lifetime: shown_lifetime.or(last_lifetime),
            is_cold,
            counted: counted(sent, scale),
            input: input.map(|input| scaled(input, scale)),
            invoice: if is_as_answered { invoice(sent, &model.profile, parsed) } else { None },
            model,
        });
        answered_last = answered;
    }
    all
}

impl Model {
    fn find(name: &str, parsed: &Parsed) -> Arc<Self> {
        let profile = parsed.catalogue.find(name, parsed.lowered.format()).profile;
        Arc::new(Self { name: name.into(), profile })
    }
}

fn lifetime(input: Usage, profile: &Profile) -> Option<Lifetime> {
    if input.written_long > Tokens(0) {
        Some(Lifetime::Long)
    } else if input.written > Tokens(0) || profile.cache.kind != CacheKind::Marked {
        Some(Lifetime::Short)
    } else {
        None
    }
}

fn counted(sent: &Sent, scale: f64) -> Option<Counted> {
    let (input, output) = if let Some(accounted) = sent.accounted {
        (accounted.input.map(Usage::total), accounted.output)
    } else {
        let billed = sent.billed.as_ref()?;
        (Some(billed.prompt?), billed.charges.output())
    };
    Some(Counted { input: input.map(|input| input.scaled(scale)), output: output.scaled(scale) })
}

fn invoice(sent: &Sent, profile: &Profile, parsed: &Parsed) -> Option<Invoice> {
    if let Some(accounted) = sent.accounted {
        let proxied_dollars = Some(accounted.sent_dollars);
        return Some(Invoice { dollars: accounted.dollars, factor: 1.0, aside: 0.0, proxied_dollars });
    }
    let billed = sent.billed.as_ref()?;
    let input = billed.usage?;
    let cost = billed.charges.cost(profile, &parsed.catalogue, parsed.lowered.format());
    let listed = profile.dollars(input) + profile.output_dollars(billed.charges.output(), input.total());
    let factor = if listed > 0.0 { (cost.request + cost.output) / listed } else { 1.0 };
    Some(Invoice { dollars: cost.total(), factor, aside: cost.other_input, proxied_dollars: None })
}

fn scaled(usage: Usage, factor: f64) -> Usage {
    Usage {
        read: usage.read.scaled(factor),
        written: usage.written.scaled(factor),
        written_long: usage.written_long.scaled(factor),
        plain: usage.plain.scaled(factor),
    }
}
