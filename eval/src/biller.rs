//! Adds up the whole bill of one replay: input, output, recalls, renewals, and what is thought again.

use std::sync::Arc;

use tersec::measure::thought_again;
use tersec_backends::Lowered;
use tersec_ir::{FragmentId, Lifetime, Result, Tokens, Usage};

use crate::account::{Account, Marking, Sending};
use crate::facts::Facts;
use crate::judge::Judge;
use crate::marking::stated_lifetime;
use crate::outcome::Outcome;
use crate::recording::Recording;
use crate::sizes::Measured;

/// The seconds between two requests, where a recording has no times.
const SECONDS_BETWEEN: u64 = 24;
/// The output tokens of a recall call.
const RECALL_CALL: Tokens = Tokens(60);
/// The requests for which recalled content is paid for, unless reasoning binds it for good.
const RECALL_STAYS: usize = 8;

/// Bills the requests of a recording as they were sent, with a recall wherever a reply quotes what was hidden.
pub(crate) struct Biller<'a> {
    recording: &'a Recording,
    /// It is made once something has been left out.
    judge: Option<Judge<'a>>,
    /// One for each way to mark the requests. The cheapest counts.
    accounts: Vec<Account>,
    last_request: Arc<Lowered>,
    now: u64,
    /// Recalled fragments, each with the last request that carries it.
    carried: Vec<(FragmentId, usize)>,
    /// The recorded reasoning that the last request lacked.
    missing_reasoning: Tokens,
}

/// All of a request's bill that does not depend on the cache.
struct Extras {
    /// The recorded reply.
    output: Tokens,
    /// The reasoning that it is the first to leave out.
    dropped: Tokens,
    /// Earlier recalls that it still carries.
    carried: Tokens,
    /// What its reply has to recall first, which takes a second request.
    recalled: Option<Tokens>,
}

impl<'a> Biller<'a> {
    /// Bills requests with the markers that their bodies have.
    pub fn with_own_markers(recording: &'a Recording) -> Self {
        Self::new(recording, &[Marking::AsSent])
    }

    /// Bills requests with the caller's markers. If the log does not show their lifetime, the cheaper one counts.
    pub fn with_callers_markers(recording: &'a Recording) -> Self {
        let marking = |lifetime| Marking::Callers(recording.reach, lifetime);
        match stated_lifetime(recording.whole()) {
            Some(lifetime) => Self::new(recording, &[marking(lifetime)]),
            None if recording.profile().cache.long_seconds.is_some() => {
                Self::new(recording, &[marking(Lifetime::Short), marking(Lifetime::Long)])
            }
            None => Self::new(recording, &[marking(Lifetime::Short)]),
        }
    }

    fn new(recording: &'a Recording, markings: &[Marking]) -> Self {
        Self {
            recording,
            judge: None,
            accounts: markings.iter().copied().map(Account::new).collect(),
            last_request: Arc::clone(recording.whole()),
            now: 0,
            carried: Vec::new(),
            missing_reasoning: Tokens(0),
        }
    }

    /// Charges for `body`, sent as the request at `index`, and returns what its reply had to recall.
    pub fn charge(&mut self, index: usize, body: &str) -> Result<Vec<FragmentId>> {
        self.last_request = Arc::new(self.recording.lower(body, &self.last_request)?);
        Ok(self.charge_last(index))
    }

    /// Charges for the request at `index` as it was recorded.
    pub fn charge_plain(&mut self, index: usize) -> Result<()> {
        let document = self.recording.document(index);
        self.last_request = Arc::new(self.recording.lower_parsed(document, &self.last_request)?);
        self.charge_last(index);
        Ok(())
    }

    /// Charges for renewing the cache of the last request, which is at `index`, at each of `times`.
    pub fn renew(&mut self, index: usize, times: &[u64]) {
        let measured = self.measure(index);
        let (request, facts) = (&self.last_request, &self.recording.facts[index]);
        for &now in times {
            let sending = Sending {
                request,
                measured: &measured,
                facts,
                reach: self.recording.reach,
                now,
                last: self.now,
            };
            for account in &mut self.accounts {
                account.renew(&sending);
            }
        }
    }

    /// What each request so far was charged.
    pub fn charges(self) -> Vec<Outcome> {
        let cheapest = self.accounts.into_iter().min_by(|a, b| a.dollars().total_cmp(&b.dollars()));
        cheapest.map(|account| account.charges).unwrap_or_default()
    }

    fn charge_last(&mut self, index: usize) -> Vec<FragmentId> {
        let recording = self.recording;
        let facts = &recording.facts[index];
        let reply = recording.reply(index);
        let measured = self.measure(index);

        let dropped = measured.missing_reasoning - self.missing_reasoning;
        self.missing_reasoning = measured.missing_reasoning;
        // What was recalled is folded away with the rest, once no reasoning holds it.
        let is_unbound = dropped > Tokens(0) && facts.model.profile.binds_reasoning;
        self.carried.retain(|&(_, until)| index <= until && !is_unbound);
        let carried = recording.sizes.of(self.carried.iter().map(|(id, _)| id.index()));
        let recalled = self.recall(index, &measured);
        let recalled_size = recording.sizes.of(recalled.iter().map(|id| id.index()));
        let output = facts.counted.map_or_else(|| recording.sizes.of(reply), |counted| counted.output);
        let extras = Extras {
            output,
            dropped,
            carried,
            recalled: if recalled.is_empty() { None } else { Some(recalled_size) },
        };

        let last = self.now;
        self.now = facts.time.unwrap_or(last.saturating_add(SECONDS_BETWEEN));
        let request = &self.last_request;
        let sending =
            Sending { request, measured: &measured, facts, reach: recording.reach, now: self.now, last };
        for account in &mut self.accounts {
            let usage = account.send(&sending);
            account.charges.push(if facts.is_billed {
                outcome(usage, &extras, facts)
            } else {
                Outcome::default()
            });
        }
        recalled
    }

    fn measure(&self, index: usize) -> Measured {
        let recording = self.recording;
        let rule = &recording.facts[index].model.profile.cache;
        recording.sizes.measure(
            recording.skipped() + index,
            recording.reply(index).start,
            &self.last_request,
            rule,
        )
    }

    /// What the reply to the last request has to recall. It is carried from now on.
    fn recall(&mut self, index: usize, measured: &Measured) -> Vec<FragmentId> {
        if measured.is_whole {
            return Vec::new();
        }
        let recording = self.recording;
        let judge = self.judge.get_or_insert_with(|| Judge::new(&recording.whole().fragments));
        let carried: Vec<_> = self.carried.iter().map(|&(id, _)| id).collect();
        let recalled = judge.missed(recording.reply(index), &self.last_request.fragments, &carried);
        let is_bound = recording.facts[index].model.profile.binds_reasoning;
        let until = if is_bound { usize::MAX } else { index + RECALL_STAYS };
        self.carried.extend(recalled.iter().map(|&id| (id, until)));
        recalled
    }
}

fn outcome(usage: Usage, extras: &Extras, facts: &Facts) -> Outcome {
    let profile = &facts.model.profile;
    let (factor, aside) = facts.invoice.map_or((1.0, 0.0), |invoice| (invoice.factor, invoice.aside));
    let first = Usage { read: usage.read + extras.carried, ..usage };
    let mut requests = vec![first];
    let mut with_recalls = profile.dollars(first);
    if let Some(recalled) = extras.recalled {
        let second = Usage { read: first.total(), written: recalled, ..Usage::default() };
        with_recalls += profile.dollars(second) + profile.output_dollars(RECALL_CALL, first.total());
        requests.push(second);
    }
    let rethinking_dollars = factor * profile.output_dollars(thought_again(extras.dropped), usage.total());
    let output_dollars = factor * profile.output_dollars(extras.output, usage.total()) + rethinking_dollars;
    Outcome {
        requests: 1,
        subscription_requests: u64::from(facts.is_subscription),
        dollars: factor * with_recalls + output_dollars + aside,
        output_dollars,
        request_tokens: u64::from(usage.total().0),
        request_cached_tokens: u64::from(usage.read.0),
        tokens: requests.iter().map(|usage| u64::from(usage.total().0)).sum(),
        cached_tokens: requests.iter().map(|usage| u64::from(usage.read.0)).sum(),
        recalls: u64::from(extras.recalled.is_some()),
        drops: u64::from(extras.dropped > Tokens(0)),
        dropped_tokens: u64::from(extras.dropped.0),
        rethinking_dollars,
        recall_dollars: factor * (with_recalls - profile.dollars(usage)),
        ..Outcome::default()
    }
}
