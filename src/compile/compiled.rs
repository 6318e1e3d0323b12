//! A compiled request. Its report is written only if it is asked for.

use std::fmt;
use std::sync::OnceLock;

use tersec_backends::Format;
use tersec_ir::{Body, FragmentId, Kind, Listing, RecallId, Reshown};
use tersec_planner::Renewals;

use crate::report::Report;
use crate::report::account::{Account, CacheEnds, Fate};

/// The request to send, and the account of it.
pub struct Compiled {
    body: String,
    pub(crate) account: Account,
    report: OnceLock<Report>,
}

/// The fragments of the last request that was reported.
#[doc(hidden)]
#[derive(Default)]
pub struct Seen(Vec<Option<Fate>>);

/// What differs about a request from the last one that was reported. A move in the cache alone does not count.
#[doc(hidden)]
pub struct Changes {
    /// The report, with only the fragments that differ.
    pub report: Report,
    /// Their indexes.
    pub indexes: Vec<usize>,
    pub cache_ends: CacheEnds,
    /// The number of all fragments.
    pub fragments: usize,
}

impl Compiled {
    pub(crate) fn new(body: String, account: Account) -> Self {
        Self { body, account, report: OnceLock::new() }
    }

    /// Puts the caller's own request in place of the compiled one, at the plain request's price.
    pub(crate) fn make_plain(&mut self, body: String) {
        self.body = body;
        let Account { step, spent: [sent, plain, _], .. } = &mut self.account;
        step.usage = step.plain;
        *sent = *plain;
    }

    /// The request body, as JSON.
    pub fn body(&self) -> &str {
        &self.body
    }

    /// The format that the body is in.
    pub fn format(&self) -> Format {
        self.account.request.model.format
    }

    /// The request body, as JSON.
    pub fn into_body(self) -> String {
        self.body
    }

    /// Leaves only the account.
    pub(crate) fn take_body(&mut self) -> String {
        std::mem::take(&mut self.body)
    }

    /// What the caller should know. The report has these too.
    pub fn warnings(&self) -> Vec<String> {
        self.account.warnings()
    }

    /// When to renew its cache while the next request is awaited, if it is [renewable](crate::Request::renewable).
    pub fn renewals(&self) -> Option<Renewals> {
        self.account.decision.as_ref()?.renewals
    }

    /// The tokens of old reasoning that this request is the first to leave out, if there is any. It cannot be recalled.
    pub fn dropped_reasoning(&self) -> Option<u32> {
        self.account.step.dropped_reasoning.map(|tokens| self.account.scaled(tokens))
    }

    /// What was done, and why.
    pub fn report(&self) -> &Report {
        self.report.get_or_init(|| self.account.report())
    }

    /// What has changed since the last request that `seen` was shown.
    #[doc(hidden)]
    pub fn report_since(&self, seen: &mut Seen) -> Changes {
        let cache_ends = self.account.cache_ends();
        let fragments = self.account.request.fragments.len();
        let mut changes =
            Changes { report: self.account.summary(), indexes: Vec::new(), cache_ends, fragments };
        seen.0.resize(fragments, None);
        for ((index, fate), last) in self.account.fates().enumerate().zip(&mut seen.0) {
            if last.as_ref() != Some(&fate) {
                *last = Some(fate.clone());
                changes.report.fragments.push(self.account.row(index, fate, cache_ends));
                changes.indexes.push(index);
            }
        }
        changes
    }

    /// The text of the fragment at `index` as the caller gave it. For an image, its URL.
    pub fn original(&self, index: usize) -> Option<String> {
        let fragment = self.account.request.fragments.get(index)?;
        if fragment.kind == Kind::Image {
            self.account.request.lowered.image(FragmentId::new(index))?.url()
        } else {
            Some(fragment.text.to_string())
        }
    }

    /// The text that was sent in place of the fragment at `index`, if any was.
    pub fn replacement(&self, index: usize) -> Option<&str> {
        match &self.account.plan.renderings.get(index)?.as_ref()?.body {
            Body::Text(text) | Body::Index(text) | Body::Deferred { line: text, .. } => Some(text),
            _ => None,
        }
    }

    /// What an index says of the call or result at `index`, if that was folded into one: its heading, and the line.
    pub fn index_line(&self, index: usize) -> Option<String> {
        let fragments = &self.account.request.fragments;
        let call_id = fragments.get(index)?.call_id.as_ref()?;
        if !self.account.plan.folds(FragmentId::new(index)) {
            return None;
        }
        let is_part = |at: &usize| {
            fragments[*at].kind == Kind::Result && fragments[*at].call_id.as_ref() == Some(call_id)
        };
        let part = (index..fragments.len()).find(is_part)?;
        let first_part = (0..=part).rev().take_while(is_part).last()?;
        let id = RecallId::with_call(FragmentId::new(first_part), &fragments[first_part]).to_string();
        let results = (part..fragments.len()).filter(|&at| fragments[at].kind == Kind::Result);
        results.filter_map(|at| self.replacement(at)).find_map(|text| {
            let line = text.lines().find(|line| line.ends_with(&id))?;
            Some(format!("{}\n{line}", text.lines().next()?))
        })
    }

    /// The image at `index` as a `data:` URL, no larger than `longest_side`, if it is in the request.
    pub fn thumbnail(&self, index: usize, longest_side: u32) -> Option<String> {
        // Only an image that is in the request has a size.
        self.account.request.fragments.get(index)?.picture?.size?;
        let source = self.account.request.lowered.image(FragmentId::new(index))?;
        source.shrunk(longest_side).map_or(source, |(small, _)| small).url()
    }

    /// The IR's text form: a line for each fragment, and one for each rendering and marker.
    pub fn ir(&self) -> String {
        Listing(&self.account.history(), &self.account.plan).to_string()
    }

    /// The prompt as the model reads it.
    pub fn prompt(&self) -> String {
        let plan = &self.account.plan;
        let history = self.account.history();
        let mut recall_tool = self.account.added().into_iter().find_map(|added| added.text);
        let mut out = String::new();
        for id in history.ids().filter(|&id| !plan.drops(id)) {
            let fragment = &history[id];
            // The recall tool follows the caller's own tools.
            if fragment.kind != Kind::Tool
                && let Some(tool) = recall_tool.take()
            {
                out += &format!("── system tool {}\n{tool}\n", self.account.request.recall.name);
            }
            if matches!(plan.rendering(id).map(|sent| &sent.body), Some(Body::Index(_))) {
                out += "── user message\n";
            } else {
                let tool = history.tool_of(id).unwrap_or_default();
                out += &format!("── {} {} {tool}\n", fragment.role.name(), fragment.kind.name());
            }
            for reshown in plan.reshown_at(id) {
                out += &format!("{}\n(image)\n", Reshown::caption(reshown.image));
            }
            let original = if fragment.kind == Kind::Image { "(image)" } else { &fragment.text };
            out += self.replacement(id.index()).unwrap_or(original);
            out.push('\n');
        }
        out
    }
}

impl fmt::Debug for Compiled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Compiled").field("body", &self.body).finish_non_exhaustive()
    }
}
