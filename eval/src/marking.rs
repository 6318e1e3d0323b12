//! The caller's own cache markers, which a log has only for its last request or not at all.

use tersec_backends::{Document, Emission, Lowered, cache};
use tersec_ir::{CacheKind, FragmentId, Lifetime, Marker, Plan, Result, Tokens, Usage};

use crate::facts::Facts;
use crate::recording::Recording;

/// How much of each request the caller has cached.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reach {
    Nothing,
    /// The tools and the system prompt.
    Preamble,
    Everything,
}

impl Reach {
    /// What the usage of most requests shows. With no usage to go by, the caller is taken to be careful.
    pub fn shown_by(facts: &[Facts], preamble: Tokens) -> Self {
        let telling = |facts: &Facts| {
            let rule = &facts.model.profile.cache;
            let needs_markers = rule.kind == CacheKind::Marked && facts.invoice.is_some();
            facts.input.filter(|input| needs_markers && input.total() >= rule.minimum)
        };
        let inputs: Vec<Usage> = facts.iter().filter_map(telling).collect();
        let leaves_history_out = |input: &&Usage| input.plain > (input.total() - preamble).scaled(0.5);
        // The first request has no history to tell by.
        let unmarked = inputs.iter().skip(1).filter(leaves_history_out).count();
        if !inputs.is_empty() && inputs.iter().all(|input| input.plain == input.total()) {
            Self::Nothing
        } else if 2 * unmarked > inputs.len() {
            Self::Preamble
        } else {
            Self::Everything
        }
    }

    /// What the markers of a request show that is known to be as its caller sent it.
    pub fn marked_in(request: &Lowered, kind: CacheKind) -> Self {
        match request.frame.markers.last() {
            _ if kind != CacheKind::Marked => Self::Everything,
            None => Self::Nothing,
            Some(last) if last.after.index() < cache::preamble(request) => Self::Preamble,
            Some(_) => Self::Everything,
        }
    }

    /// The number of fragments ahead of each marker.
    pub fn ends(self, preamble: usize, all: usize) -> Vec<usize> {
        match self {
            Self::Nothing => Vec::new(),
            Self::Preamble => vec![preamble],
            Self::Everything => vec![preamble, all],
        }
    }
}

/// The lifetime that a request asks for at its end, if it asks for any.
pub(crate) fn stated_lifetime(request: &Lowered) -> Option<Lifetime> {
    request.frame.markers.last().map(|marker| marker.lifetime).or(request.frame.lifetime)
}

impl Recording {
    /// The request at `index` with the markers that its caller gave it, if `document` lacks any.
    pub(crate) fn with_callers_markers(&self, index: usize, document: &Document) -> Result<Option<String>> {
        let Some(facts) = self.facts.get(index) else { return Ok(None) };
        let logged = &self.whole().frame.markers;
        let Some(lifetime) = logged.last().map(|last| last.lifetime).or(facts.lifetime) else {
            return Ok(None);
        };
        if facts.model.profile.cache.kind != CacheKind::Marked {
            return Ok(None);
        }
        let request = self.lower_parsed(document.clone(), self.whole())?;
        let ends = if logged.is_empty() {
            self.reach.ends(cache::preamble(&request), request.fragments.len())
        } else if request.frame.markers.len() < logged.len() {
            // A marker was cut off with the later messages. The caller moves it along, so it stood at the end.
            vec![request.fragments.len()]
        } else {
            return Ok(None);
        };
        let mut plan = Plan { renderings: vec![None; request.fragments.len()], ..Plan::default() };
        for end in ends {
            if let Some(index) = request.fragments[..end].iter().rposition(|fragment| fragment.markable) {
                plan.markers.push(Marker { after: FragmentId::new(index), lifetime });
            }
        }
        plan.markers.dedup_by_key(|marker| marker.after);
        Ok(Some(request.emit(&plan, &Emission { cache: CacheKind::Marked, ..Emission::default() }).body))
    }
}
