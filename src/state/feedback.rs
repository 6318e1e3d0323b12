//! What the provider says back: billed usage, why the cache missed, and refused reasoning.

use std::sync::Arc;

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use tersec_backends::{Format, Lowered, Response};
use tersec_ir::{
    CacheRule, Digest, Error, ErrorKind, FOLD, Fragment, FragmentId, Kind, Result, Role, Tokens, Usage,
    excerpt,
};
use tersec_planner::{Journal, Planner, Step};

use crate::read::prepared::Prepared;
use crate::read::reader::Reader;
use crate::report::{Bill, Miss, MissCause, Observation};

/// A read this far under the plain extension of the last request counts as a miss.
const MISS_BELOW: f64 = 0.8;

/// What is kept of the last request in order to judge its response.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Feedback {
    model: Option<(String, Format)>,
    /// Why the last request could not read all that the one before it had sent.
    miss: Option<Miss>,
    /// The message from which the provider no longer takes the reasoning.
    unbound_from: Option<usize>,
}

impl Feedback {
    /// Notes a request that is the last of `journal`. `edit` is what the caller changed in it, if anything.
    pub fn sent(&mut self, request: &Prepared, edit: Option<Miss>, journal: &Journal) {
        *self = Self {
            model: Some((request.model.name.clone(), request.model.format)),
            miss: edit.or_else(|| foreseen_miss(&journal.steps, &request.model.profile.cache)),
            unbound_from: None,
        };
    }

    pub fn miss(&self) -> Option<&Miss> {
        self.miss.as_ref()
    }

    /// That of the last request.
    pub fn format(&self) -> Option<Format> {
        self.model.as_ref().map(|(_, format)| *format)
    }

    /// The first fragment whose reasoning has to go.
    pub fn unbind_from(&self, lowered: &Lowered, journal: &Journal) -> Option<usize> {
        let message = self.unbound_from?;
        let openers = lowered.fragments.iter().filter(|fragment| fragment.opens_message);
        let roles: Vec<_> = openers.map(|first| first.role).collect();
        let alternates = !roles.contains(&Role::System)
            && roles.windows(2).all(|pair| (pair[0] == Role::Assistant) != (pair[1] == Role::Assistant));
        let mut sent =
            journal.steps.iter().flat_map(|step| &step.changes).filter_map(|(_, sent)| sent.as_ref());
        // The provider counts messages after merging neighbours of one role, and without those that were folded,
        // so then its index is no guide.
        if !alternates || sent.any(|sent| sent.pass == FOLD) {
            return Some(0);
        }
        Some(lowered.first_of_message(message).map_or(0, FragmentId::index))
    }

    /// Sets the provider's response beside the prediction, and lets the planner learn from it.
    pub fn observe(&self, response: &str, planner: &mut Planner, reader: Reader) -> Result<Observation> {
        let response = Response::parse(response)?;
        let nothing_sent = || Error::new(ErrorKind::State, "there is no request for this response");
        let (name, format) = self.model.as_ref().ok_or_else(nothing_sent)?;
        let profile = &reader.model(name, *format).profile;
        let steps = &planner.journal().steps;
        let predicted = Bill::new(steps.last().ok_or_else(nothing_sent)?.usage, planner.scale(), profile);
        let Some(billed) = response.usage else {
            return Ok(Observation { predicted, billed: None, miss: None, unbound: true });
        };
        // A bill that is summed over the server's own steps says nothing of this request's cache.
        let is_telling = response.prompt == Some(billed.total());
        let miss = if is_telling { self.billed_miss(billed, steps, &profile.cache) } else { None };
        planner.observe(billed, response.prompt, profile);
        let cost = response.charges.cost(profile, &reader.options.catalogue, *format);
        let mut bill = Bill::new(response.charges.input(), 1.0, profile);
        bill.dollars = cost.request + cost.other_input;
        Ok(Observation { predicted, billed: Some(bill), miss, unbound: response.unbound })
    }

    /// Notes the reasoning that the provider says no longer matches the history, if it says so.
    pub fn repair(&mut self, response: &str) -> bool {
        let Some(response) = Response::parse(response).ok().filter(|response| response.unbound) else {
            return false;
        };
        self.unbound_from = Some(response.unbound_from.unwrap_or(0));
        true
    }

    /// Why the last of `steps` missed the cache, if its bill shows that it did.
    fn billed_miss(&self, billed: Usage, steps: &[Step], rule: &CacheRule) -> Option<Miss> {
        let (last, earlier) = steps.split_last()?;
        let predicted = last.usage;
        let scale = billed.total().float() / predicted.total().float().max(1.0);
        let falls_short_of = |tokens: Tokens| billed.read.float() < tokens.float() * scale * MISS_BELOW;
        let cached = earlier.last().map(|before| before.usage.total()).filter(|&size| size >= rule.minimum);
        let is_short = billed.total() < rule.minimum;
        if !is_short && !falls_short_of(cached.unwrap_or_default().min(predicted.total())) {
            return None;
        }
        let follows_replay = last.at.is_some() && earlier.last().is_some_and(|before| before.at.is_none());
        // A rewrite explains no more of a miss than was predicted.
        let explains = |miss: &Miss| miss.cause != MissCause::Rewritten || !falls_short_of(predicted.read);
        Some(match self.miss.clone().filter(explains) {
            Some(foreseen) => foreseen,
            None if is_short => under_minimum("the request is", rule),
            // The provider cannot have lost what was not written, or a request that was only worked out.
            None if !falls_short_of(predicted.read) || follows_replay => return None,
            None => Miss::new(
                MissCause::Expired,
                "nothing in the request explains it, so the provider must have dropped its entry",
            ),
        })
    }
}

/// The first place at which the caller changed what it had sent.
pub(crate) fn first_edit(request: &Prepared, journal: &Journal) -> Option<Miss> {
    let common = journal.common_prefix(&request.fragments[..request.stable]);
    if common == journal.digests.len() {
        return None;
    }
    let new = request.fragments.get(common)?;
    let path = request.lowered.path(FragmentId::new(common));
    if has_reordered_tools(&request.fragments[common..], &journal.digests[common..]) {
        return Some(Miss::new(MissCause::ToolOrder, format!("the tools were reordered at {path}")));
    }
    let start = excerpt(&new.text, 80);
    let detail = format!("the {} at {path} differs from the last request's: {start:?}", new.kind.name());
    Some(Miss::new(MissCause::Changed, detail))
}

/// Whether `fragments` start with tools that are the first of `earlier` in some order.
fn has_reordered_tools(fragments: &[Arc<Fragment>], earlier: &[Digest]) -> bool {
    let tools = fragments.iter().take_while(|fragment| fragment.kind == Kind::Tool);
    let tools: FxHashSet<_> = tools.map(|tool| tool.digest).collect();
    !tools.is_empty() && tools == earlier.iter().copied().take(tools.len()).collect()
}

/// Why the last of `steps` will miss the cache, though the caller has changed nothing.
fn foreseen_miss(steps: &[Step], rule: &CacheRule) -> Option<Miss> {
    let has_expired = |before: &Step, last: &Step| {
        let last_use = last.renewed.map(|renewed| renewed.at).or(before.at);
        last_use.zip(last.at).is_some_and(|(then, now)| now >= then.saturating_add(rule.seconds))
            && last.usage.read.float() < before.usage.total().float() * MISS_BELOW
    };
    Some(match steps {
        [.., last] if last.usage.total() < rule.minimum => under_minimum("the request is", rule),
        [.., before, last] if before.setup != last.setup => {
            Miss::new(MissCause::Settings, "the model, or a setting that the cache is keyed on, changed")
        }
        [.., before, last] if has_expired(before, last) => {
            let why =
                format!("the last request was over {} seconds ago, so its entry had expired", rule.seconds);
            Miss::new(MissCause::Expired, why)
        }
        [.., last] if last.rewrite.is_some_and(|rewrite| rewrite.lost > Tokens(0)) => Miss::new(
            MissCause::Rewritten,
            "tersec shortened earlier content, so what follows it is written to the cache again",
        ),
        [.., before, _] if before.usage.total() < rule.minimum => under_minimum("the last request was", rule),
        _ => return None,
    })
}

fn under_minimum(subject: &str, rule: &CacheRule) -> Miss {
    Miss::new(
        MissCause::UnderMinimum,
        format!("{subject} under the {} tokens that the model caches", rule.minimum),
    )
}
