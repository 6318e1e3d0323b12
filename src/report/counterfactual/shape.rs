//! A request, reduced to what its bill depends on.

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use tersec_backends::cache::{self, Marker, Prefix};
use tersec_ir::{Digest, Fragment, FragmentId, Kind, Lifetime, Role, Tokens};

use crate::compile::compiled::Compiled;
use crate::read::prepared::Prepared;

#[derive(Clone)]
pub(super) struct Shape {
    /// Their sizes are our own estimates, until they are resized.
    pub prefixes: Vec<Prefix>,
    pub markers: Vec<Marker>,
    pub content: Content,
    /// Our estimate of the model's last reply in it, without the reasoning.
    pub reply: Tokens,
    /// Our estimate of all of it, in the terms of `prefixes`.
    total: Tokens,
    /// The number of prefixes that hold only tools and system text.
    preamble: usize,
}

/// What a request holds. Reasoning is encrypted, so only its blocks can be counted.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Content {
    /// Our estimate of all else.
    pub text: Tokens,
    pub reasoning_blocks: u32,
}

impl Shape {
    /// The caller's own request.
    pub fn given(compiled: &Compiled) -> Self {
        let request = &compiled.account.request;
        let lowered = &request.lowered;
        let rule = &request.model.profile.cache;
        let mut prefixes = cache::prefixes(lowered, rule);
        prefixes.truncate(request.stable);
        let preamble = cache::preamble(lowered).min(prefixes.len());
        let mut markers = cache::markers(lowered, prefixes.len(), rule.kind);
        // A context has no markers of its own, so it gets those that a careful caller would have set.
        if request.annotations.is_some() {
            let ends = [preamble, prefixes.len()].into_iter().filter_map(|end| end.checked_sub(1));
            markers = ends.map(|index| Marker { index, lifetime: Lifetime::Short }).collect();
        }
        let mut content = Content { text: lowered.frame.hidden, reasoning_blocks: 0 };
        for fragment in &lowered.fragments {
            content.add(fragment, fragment.tokens);
        }
        content.text = content.text - recalled(request);
        let is_models = |fragment: &&Fragment| fragment.role == Role::Assistant;
        let newest_first = lowered.fragments.iter().rev().map(|fragment| &**fragment);
        let reply = newest_first.skip_while(|fragment| !is_models(fragment)).take_while(is_models);
        Self {
            markers,
            content,
            reply: reply.filter(|it| it.kind != Kind::Reasoning).map(|it| it.tokens).sum(),
            total: lowered.tokens(),
            preamble,
            prefixes,
        }
    }

    /// This request, which is the caller's own, as it was compiled.
    pub fn compiled(&self, compiled: &Compiled) -> Self {
        let account = &compiled.account;
        let plan = &account.plan;
        let mut total: Tokens = account.added_tokens();
        let mut content = Content { text: total, reasoning_blocks: 0 };
        // The identity of all that differs from the caller's request so far.
        let mut changes = u64::from(plan.recall && !account.request.recall.is_given);
        let mut prefixes = self.prefixes.clone();
        for (index, fragment) in account.request.fragments.iter().enumerate() {
            let id = FragmentId::new(index);
            let tokens = account.sent_tokens(id);
            let is_stripped = plan.stripped.binary_search(&id).is_ok();
            if plan.rendering(id).is_some() || is_stripped {
                changes = Digest(changes).then(fragment.digest).and(tokens.0.to_le_bytes()).0;
            }
            if fragment.kind != Kind::Reasoning || !plan.drops(id) {
                content.add(fragment, tokens);
            }
            total += tokens;
            if let Some(prefix) = prefixes.get_mut(index) {
                prefix.key.0 ^= changes;
                prefix.tokens = total;
            }
        }
        let planned = plan.markers.iter().map(|it| Marker { index: it.after.index(), lifetime: it.lifetime });
        let markers = planned.filter(|marker| marker.index < prefixes.len()).collect();
        Self { prefixes, markers, content, total, ..*self }
    }

    /// The size of its tools and system text.
    pub fn preamble(&self) -> Tokens {
        self.prefixes[..self.preamble].last().map_or(Tokens(0), |last| last.tokens)
    }

    /// The index and the key of its longest prefix.
    pub fn end(&self) -> (usize, Digest) {
        self.prefixes.last().map_or_else(Default::default, |last| (self.prefixes.len() - 1, last.key))
    }

    /// The lifetime of the entry that the next request would read.
    pub fn lifetime(&self) -> Option<Lifetime> {
        self.markers.last().map(|last| last.lifetime)
    }

    /// Makes the sizes those of a request of `total` tokens, some of whose prefixes have a `known` size.
    pub fn resize(&mut self, total: Tokens, known: impl Fn(Digest) -> Option<Tokens>) {
        // Each size that is not known lies as far between its neighbours as our estimates put it.
        let mut later = (self.total, total);
        let mut end = self.prefixes.len();
        while end > 0 {
            let size_at = |index: usize| Some((index, known(self.prefixes[index].key)?.min(later.1)));
            let found = (0..end).rev().find_map(size_at);
            let earlier =
                found.map_or_else(Default::default, |(index, size)| (self.prefixes[index].tokens, size));
            let start = found.map_or(0, |(index, _)| index);
            let scale = (later.1 - earlier.1).float() / (later.0 - earlier.0).float().max(1.0);
            for prefix in &mut self.prefixes[start..end] {
                prefix.tokens = earlier.1 + (prefix.tokens - earlier.0).scaled(scale);
            }
            later = earlier;
            end = start;
        }
        self.total = total;
    }

    /// Takes the oldest `tokens` out of the history, and returns what is then left of the first `read`.
    pub fn take_out(&mut self, tokens: Tokens, read: Tokens) -> Tokens {
        let preamble = self.preamble();
        let left = |size: Tokens| (size - tokens).max(size.min(preamble));
        self.total = self.total - tokens;
        for prefix in &mut self.prefixes {
            prefix.tokens = left(prefix.tokens).min(self.total);
        }
        left(read).min(self.total)
    }
}

impl Content {
    fn add(&mut self, fragment: &Fragment, tokens: Tokens) {
        match fragment.kind {
            Kind::Reasoning => self.reasoning_blocks += u32::from(!fragment.unseen),
            _ => self.text += tokens,
        }
    }
}

/// The tokens of earlier recalls, which the caller's own request does not hold.
fn recalled(request: &Prepared) -> Tokens {
    let mut tokens = Tokens(0);
    if request.recall.is_given {
        return tokens;
    }
    let mut recall_ids = FxHashSet::default();
    for fragment in &request.fragments {
        let is_named = fragment.tool.as_ref().is_some_and(|tool| request.recall.matches(tool));
        if is_named && fragment.kind == Kind::Call {
            recall_ids.extend(&fragment.call_id);
        }
        if is_named || fragment.call_id.as_ref().is_some_and(|id| recall_ids.contains(id)) {
            tokens += fragment.tokens;
        }
    }
    tokens
}
