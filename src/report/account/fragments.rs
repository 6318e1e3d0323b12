//! The report's row for each fragment.

use std::sync::Arc;

use tersec_ir::{Digest, FragmentId, Kind, Rendering, Tokens, excerpt};
use tersec_planner::Verdict;

use super::Account;
use crate::report;

/// What can differ about a row from one request to the next, but for its place in the cache. It is cheap to compare, so a row that has not changed need not be written again.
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

impl Account {
    /// The rows, each with its index, of the fragments that `is_wanted`.
    pub fn fragments(
        &self,
        cache_ends: [usize; 2],
        mut is_wanted: impl FnMut(usize, &Fate) -> bool,
    ) -> impl Iterator<Item = (usize, report::Fragment)> {
        let [read, written] = cache_ends;
        let mut images = self.images.iter().peekable();
        self.request.fragments.iter().enumerate().filter_map(move |(index, fragment)| {
            let id = FragmentId::new(index);
            let fate = Fate {
                digest: fragment.digest,
                rendering: self.plan.rendering(id).cloned().map(Same),
                verdict: self.decision.as_ref().and_then(|decision| decision.verdicts.get(index)).copied(),
                marker: self.plan.markers.iter().any(|marker| marker.after == id),
                image: images.next_if(|(image, _)| *image == id).map(|(_, image)| image.clone()),
            };
            let cache = if index < read {
                "read"
            } else if index < written {
                "write"
            } else {
                "plain"
            };
            is_wanted(index, &fate).then(|| (index, self.row(id, fate, cache)))
        })
    }

    /// The number of leading fragments that are read from the cache, and of those that are read or written.
    pub fn cache_ends(&self) -> [usize; 2] {
        let (usage, mut end, mut counts) = (self.step.usage, self.step.usage.total(), [0; 2]);
        let bounds = [usage.read, usage.total() - usage.plain];
        for (index, fragment) in self.request.fragments.iter().enumerate().rev() {
            let id = FragmentId::new(index);
            let size = Rendering::size(self.plan.rendering(id), fragment);
            let middle = end - Tokens(size.0 / 2);
            counts = [0, 1].map(|part| if middle <= bounds[part] { counts[part].max(index + 1) } else { 0 });
            if counts[0] > 0 {
                break;
            }
            end = end - size - self.plan.reshown_at(id).map(|reshown| reshown.tokens).sum();
        }
        counts
    }

    /// The size of a fragment as sent, with any copy of it that is shown again.
    pub fn sent_tokens(&self, id: FragmentId) -> Tokens {
        let again =
            self.plan.reshown.iter().filter(|reshown| reshown.image == id).map(|reshown| reshown.tokens);
        Rendering::size(self.plan.rendering(id), &self.request.fragments[id.index()]) + again.sum()
    }

    fn row(
        &self,
        id: FragmentId,
        Fate { rendering, verdict, marker, image, .. }: Fate,
        cache: &'static str,
    ) -> report::Fragment {
        let (fragments, rendering) = (&self.request.fragments, rendering.map(|same| same.0));
        let (fragment, earlier) = (&fragments[id.index()], &fragments[..id.index()]);
        let call = fragment.call_keys().filter(|_| fragment.kind != Kind::Call).find_map(|key| {
            earlier.iter().rposition(|call| call.kind == Kind::Call && call.call_keys().any(|own| own == key))
        });
        let rule = self.rules.get(id.index()).copied().flatten();
        let rule = rule.map(|rule| self.options.settings.policy.rules[rule].label.clone());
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
            reason: self.reason(rendering.as_deref(), verdict, image.as_ref(), rule.as_deref()),
            rule,
            image,
        }
    }
}
