//! The report's row for each fragment.

use std::sync::Arc;

use tersec_ir::{Digest, FragmentId, Kind, Rendering, Tokens, excerpt};
use tersec_passes::PassFailure;
use tersec_planner::Verdict;

use super::Account;
use crate::report;

/// What can differ about a row from one request to the next, but for its place in the cache.
///
/// It is cheap to compare, so a row that has not changed need not be written again.
#[derive(Clone, PartialEq)]
pub(crate) struct Fate {
    digest: Digest,
    rendering: Option<Same>,
    verdict: Option<Verdict>,
    marker: bool,
    image: Option<report::Image>,
}

/// A rendering that is compared by its address, since its text may be long.
#[derive(Clone)]
struct Same(Arc<Rendering>);

impl PartialEq for Same {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// How far into a request the cache reaches.
#[derive(Clone, Copy)]
pub struct CacheEnds {
    /// The number of leading fragments that are read from it.
    pub read: usize,
    /// The number of those that are read or written.
    pub written: usize,
}

impl Account {
    /// The fate of each fragment, in order.
    pub fn fates(&self) -> impl Iterator<Item = Fate> {
        self.request.fragments.iter().enumerate().map(|(index, fragment)| {
            let id = FragmentId::new(index);
            let image = self.images.binary_search_by_key(&id, |(image, _)| *image).ok();
            Fate {
                digest: fragment.digest,
                rendering: self.plan.rendering(id).cloned().map(Same),
                verdict: self.decision.as_ref().and_then(|decision| decision.verdicts.get(index)).copied(),
                marker: self.plan.markers.iter().any(|marker| marker.after == id),
                image: image.map(|at| self.images[at].1.clone()),
            }
        })
    }

    /// A provider may cut within a fragment, which then counts on the side where its middle lies.
    pub fn cache_ends(&self) -> CacheEnds {
        let usage = self.step.usage;
        let mut ends = CacheEnds { read: 0, written: 0 };
        let mut end = usage.total();
        for (index, fragment) in self.request.fragments.iter().enumerate().rev() {
            let id = FragmentId::new(index);
            let size = Rendering::size(self.plan.rendering(id), fragment);
            let middle = end - Tokens(size.0 / 2);
            if middle <= usage.total() - usage.plain {
                ends.written = ends.written.max(index + 1);
            }
            if middle <= usage.read {
                ends.read = index + 1;
                break;
            }
            end = end - size - self.plan.reshown_at(id).map(|reshown| reshown.tokens).sum();
        }
        ends
    }

    /// The size of a fragment as sent, with any copy of it that is shown again.
    pub fn sent_tokens(&self, id: FragmentId) -> Tokens {
        let again =
            self.plan.reshown.iter().filter(|reshown| reshown.image == id).map(|reshown| reshown.tokens);
        Rendering::size(self.plan.rendering(id), &self.request.fragments[id.index()]) + again.sum()
    }

    pub fn row(&self, index: usize, fate: Fate, cache_ends: CacheEnds) -> report::Fragment {
        let Fate { rendering, verdict, marker, image, .. } = fate;
        let id = FragmentId::new(index);
        let fragments = &self.request.fragments;
        let fragment = &fragments[index];
        let rendering = rendering.map(|same| same.0);
        let call = self.call_of(index);
        let rule = self.rules.get(index).copied().flatten();
        let rule = rule.map(|rule| self.options.settings.policy.rules[rule].label.clone());
        let mut reason =
            self.reason(fragment.kind, rendering.as_deref(), verdict, image.as_ref(), rule.as_deref());
        let later_failures = &self.pass_failures[self.pass_failures.partition_point(|it| it.fragment < id)..];
        for PassFailure { pass, cause, .. } in later_failures.iter().take_while(|it| it.fragment == id) {
            reason += &format!(" Your pass `{pass}` failed on it: {cause}");
        }
        let cache = if index < cache_ends.read {
            "read"
        } else if index < cache_ends.written {
            "write"
        } else {
            "plain"
        };
        report::Fragment {
            id: id.to_string(),
            path: self.request.lowered.path(id),
            kind: fragment.kind.name(),
            role: fragment.role.name(),
            tool: call.map_or(fragment, |call| &fragments[call]).tool.clone(),
            call: call.map(|call| FragmentId::new(call).to_string()),
            excerpt: excerpt(image.as_ref().map_or(&fragment.text, |image| &image.description), 100),
            tokens: self.scaled(fragment.tokens),
            sent_tokens: self.scaled(self.sent_tokens(id)),
            rendering: rendering.as_ref().map_or("verbatim".into(), |sent| sent.pass.to_string()),
            lossy: !self.plan.shows(id),
            cache,
            marker,
            reason,
            rule,
            image,
        }
    }

    /// The index of the call that the fragment at `index` answers, if it answers one.
    fn call_of(&self, index: usize) -> Option<usize> {
        let fragment = &self.request.fragments[index];
        if fragment.kind == Kind::Call {
            return None;
        }
        let earlier = &self.request.fragments[..index];
        fragment.call_keys().find_map(|key| {
            earlier.iter().rposition(|call| call.kind == Kind::Call && call.call_keys().any(|own| own == key))
        })
    }
}
