//! Adds up the bill of one replay.

use std::sync::Arc;

use tersec_backends::Lowered;
use tersec_backends::cache::{self, Cache, Marker};
use tersec_ir::{CacheKind, FragmentId, Lifetime, Profile, Result, Tokens, Usage};

use crate::judge::Judge;
use crate::outcome::Outcome;
use crate::recording::Recording;

/// The seconds between two requests, where a recording has no times.
const SECONDS_BETWEEN: u64 = 24;
/// The output tokens of a recall call.
const RECALL_CALL: Tokens = Tokens(60);
/// The requests for which recalled content is paid for, unless reasoning binds it for good.
const RECALL_STAYS: usize = 8;

/// Bills the requests of a recording as they were sent, with a recall wherever a reply quotes what was hidden.
pub(crate) struct Biller<'a> {
    recording: &'a Recording,
    judge: Judge<'a>,
    /// One for each way to mark the requests. The cheapest counts.
    accounts: Vec<Account>,
    last_request: Arc<Lowered>,
    now: u64,
    /// Recalled fragments, each with the last request that carries it.
    carried: Vec<(FragmentId, usize)>,
}

struct Account {
    marking: Marking,
    cache: Cache,
    charges: Vec<Outcome>,
}

/// Where the cache markers of the requests are.
#[derive(Clone, Copy)]
enum Marking {
    /// Where the bodies have them.
    AsSent,
    /// After the system prompt, and at the end.
    Usual(Lifetime),
}

impl<'a> Biller<'a> {
    /// Bills requests with the markers that their bodies have.
    pub fn with_own_markers(recording: &'a Recording) -> Self {
        Self::new(recording, &[Marking::AsSent])
    }

    /// Bills requests with the markers of a careful caller, and with whichever lifetime turns out cheaper.
    pub fn with_usual_markers(recording: &'a Recording) -> Self {
        if recording.profile().cache.long_seconds.is_some() {
            Self::new(recording, &[Marking::Usual(Lifetime::Short), Marking::Usual(Lifetime::Long)])
        } else {
            Self::new(recording, &[Marking::Usual(Lifetime::Short)])
        }
    }

    fn new(recording: &'a Recording, markings: &[Marking]) -> Self {
        let open = |&marking| Account { marking, cache: Cache::default(), charges: Vec::new() };
        Self {
            recording,
            judge: Judge::new(&recording.whole().fragments),
            accounts: markings.iter().map(open).collect(),
            last_request: Arc::clone(recording.whole()),
            now: 0,
            carried: Vec::new(),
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

    /// What each request so far was charged.
    pub fn charges(self) -> Vec<Outcome> {
        let dollars = |account: &Account| account.charges.iter().map(|charge| charge.dollars).sum::<f64>();
        let cheapest = self.accounts.into_iter().min_by(|a, b| dollars(a).total_cmp(&dollars(b)));
        cheapest.map(|account| account.charges).unwrap_or_default()
    }

    fn charge_last(&mut self, index: usize) -> Vec<FragmentId> {
        let recording = self.recording;
        let profile = recording.profile();
        let request = &self.last_request;
        self.now = recording.time(index).unwrap_or(self.now.saturating_add(SECONDS_BETWEEN));

        self.carried.retain(|&(_, until)| index <= until);
        let carried: Vec<_> = self.carried.iter().map(|&(id, _)| id).collect();
        let recalled = self.judge.missed(recording.reply(index), &request.fragments, &carried);
        let until = if profile.binds_reasoning { usize::MAX } else { index + RECALL_STAYS };
        self.carried.extend(recalled.iter().map(|&id| (id, until)));

        let size =
            |ids: &[FragmentId]| ids.iter().map(|id| recording.whole().fragments[id.index()].tokens).sum();
        let recalled_size = if recalled.is_empty() { None } else { Some(size(&recalled)) };
        let prefixes = cache::prefixes(request, &profile.cache);
        for account in &mut self.accounts {
            let markers = account.marking.markers(request, prefixes.len(), profile.cache.kind);
            let usage = account.cache.send(&prefixes, request.tokens(), &markers, self.now, &profile.cache);
            account.charges.push(if recording.is_billed(index) {
                outcome(usage, size(&carried), recalled_size, profile)
            } else {
                Outcome::default()
            });
        }
        recalled
    }
}

/// The charge for a request that still carries earlier recalls, and for the second request that a new recall takes.
fn outcome(usage: Usage, carried: Tokens, recalled: Option<Tokens>, profile: &Profile) -> Outcome {
    let first = Usage { read: usage.read + carried, ..usage };
    let mut requests = vec![first];
    let mut output_dollars = 0.0;
    if let Some(recalled) = recalled {
        requests.push(Usage { read: first.total(), written: recalled, ..Usage::default() });
        output_dollars = profile.price.output.of(RECALL_CALL);
    }
    let dollars = output_dollars + requests.iter().map(|&usage| profile.dollars(usage)).sum::<f64>();
    Outcome {
        requests: 1,
        dollars,
        tokens: requests.iter().map(|usage| u64::from(usage.total().0)).sum(),
        cached_tokens: requests.iter().map(|usage| u64::from(usage.read.0)).sum(),
        recalls: u64::from(recalled.is_some()),
        recall_dollars: dollars - profile.dollars(usage),
        compile_seconds: 0.0,
    }
}

impl Marking {
    /// The markers on the first `cacheable` fragments of `request`.
    fn markers(self, request: &Lowered, cacheable: usize, kind: CacheKind) -> Vec<Marker> {
        let after_first = |count: usize, lifetime| Some(Marker { index: count.checked_sub(1)?, lifetime });
        if let Self::Usual(lifetime) = self {
            let ends = [cache::preamble(request), cacheable];
            return ends.into_iter().filter_map(|count| after_first(count, lifetime)).collect();
        }
        cache::markers(request, cacheable, kind)
    }
}
