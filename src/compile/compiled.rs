//! A compiled request. Its report is written only if it is asked for.

use std::fmt::{self, Write};
use std::sync::OnceLock;

use tersec_ir::{Body, FragmentId, Kind, Listing, Reshown};

use crate::report::Report;
use crate::report::account::{Account, Fate};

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

impl Compiled {
    pub(crate) fn new(body: String, account: Account) -> Self {
        Self { body, account, report: OnceLock::new() }
    }

    /// Puts the caller's own request in place of the compiled one, at the plain request's price.
    pub(crate) fn make_plain(&mut self, body: String) {
        let Account { step, spent, .. } = &mut self.account;
        (self.body, step.usage, spent[0]) = (body, step.plain, spent[1]);
    }

    /// The request body, as JSON.
    pub fn body(&self) -> &str {
        &self.body
    }

    /// The request body, as JSON.
    pub fn into_body(self) -> String {
        self.body
    }

    /// What the caller should know. The report has these too.
    pub fn warnings(&self) -> Vec<String> {
        self.account.warnings()
    }

    /// What was done, and why.
    pub fn report(&self) -> &Report {
        self.report.get_or_init(|| self.account.report())
    }

    /// The report with only those fragments that differ from the last request that `seen` was shown.
    ///
    /// Also returns their indexes, and the numbers of leading fragments that are read from the cache, that are read
    /// or written, and of all. A move in the cache alone does not count as a difference.
    #[doc(hidden)]
    pub fn report_since(&self, seen: &mut Seen) -> (Report, Vec<usize>, [usize; 3]) {
        let count = self.account.request.fragments.len();
        seen.0.resize(count, None);
        let is_new = |index: usize, fate: &Fate| {
            let is_new = seen.0[index].as_ref() != Some(fate);
            if is_new {
                seen.0[index] = Some(fate.clone());
            }
            is_new
        };
        let [read, written] = self.account.cache_ends();
        let (indexes, fragments) = self.account.fragments([read, written], is_new).unzip();
        (Report { fragments, ..self.account.summary() }, indexes, [read, written, count])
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
            Body::Text(text) | Body::Index(text) => Some(text),
            _ => None,
        }
    }

    /// The image at `index` as a `data:` URL, no larger than `longest_side`, if it is in the request.
    pub fn thumbnail(&self, index: usize, longest_side: u32) -> Option<String> {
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
        let mut out = String::new();
        let history = self.account.history();
        let mut tool = self.account.added().into_iter().find_map(|added| added.text);
        for id in history.ids().filter(|&id| !self.account.plan.drops(id)) {
            let fragment = &history[id];
            let (role, kind, name) =
                (fragment.role.name(), fragment.kind.name(), history.tool_of(id).unwrap_or_default());
            if let Some(tool) = tool.take_if(|_| fragment.kind != Kind::Tool) {
                let _ = writeln!(out, "── system tool {}\n{tool}", self.account.request.recall.name);
            }
            let _ = match self.account.plan.folds(id) {
                true => writeln!(out, "── user message"),
                false => writeln!(out, "── {role} {kind} {name}"),
            };
            self.account
                .plan
                .reshown_at(id)
                .for_each(|reshown| out.extend([&Reshown::caption(reshown.image), "\n(image)\n"]));
            let own = if fragment.kind == Kind::Image { "(image)" } else { &fragment.text };
            out.extend([self.replacement(id.index()).unwrap_or(own), "\n"]);
        }
        out
    }
}

impl fmt::Debug for Compiled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Compiled").field("body", &self.body).finish_non_exhaustive()
    }
}
