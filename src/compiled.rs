//! A compiled request. Its report is written only if it is asked for.

use std::fmt::{self, Write};
use std::sync::OnceLock;

use tersec_ir::{Body, FragmentId, Kind, Listing, Reshown};

use crate::account::Account;
use crate::report::Report;

/// The request to send, and the account of it.
pub struct Compiled {
    body: String,
    pub(crate) account: Account,
    report: OnceLock<Report>,
}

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
        for id in history.ids().filter(|&id| !self.account.plan.drops(id)) {
            let fragment = &history[id];
            let (role, kind, tool) =
                (fragment.role.name(), fragment.kind.name(), history.tool_of(id).unwrap_or_default());
            let _ = match self.account.plan.folds(id) {
                true => writeln!(out, "── user message"),
                false => writeln!(out, "── {role} {kind} {tool}"),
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
