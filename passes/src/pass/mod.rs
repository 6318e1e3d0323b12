//! The passes. Each looks at one fragment, and may offer another way to send it.

mod arguments;
pub(crate) mod data;
mod listing;
pub(crate) mod names;
pub(crate) mod picture;
pub(crate) mod repeats;
mod stub;
mod terminal;
mod terse;
#[cfg(test)]
mod tests;

use std::cell::OnceCell;
use std::sync::Arc;

use tersec_ir::{Body, Fragment, FragmentId, History, Kind, Loss, Rendering, Tokens};

use crate::lines::{self, Line};
use crate::note::{self, RecallId};
use crate::study::{Facts, Means};
use names::Names;

/// The names of the passes.
pub const NAMES: [&str; 9] =
    ["terse", "data", "gutter", "prefix", "terminal", "repeats", "stub", "arguments", "picture"];

/// A rendering that saves less is not worth reading differently.
const LEAST_SAVING: Tokens = Tokens(8);

/// Every way to send a fragment that does not depend on how others are sent.
pub(crate) fn offers(input: &Input, names: &mut Names) -> Vec<Arc<Rendering>> {
    let mut offers = Vec::new();
    match input.fragment.kind {
        _ if input.fragment.sealed || input.facts.pinned => {}
        // The caller knows its own content best, so nothing competes with its terse form.
        _ if input.fragment.notes.terse.is_some() => offers.extend(terse::offer(input)),
        Kind::Result | Kind::Data => {
            let as_data = data::offer(input);
            if as_data.is_none() {
                offers.extend(listing::offer(input));
                offers.extend(terminal::offer(input));
            }
            offers.extend(as_data);
            if input.fragment.kind == Kind::Result {
                offers.extend(stub::offers(input, names));
            }
        }
        Kind::Call => offers.extend(arguments::offers(input, names)),
        Kind::Image => offers.extend(picture::offer(input)),
        _ => {}
    }
    names.learn(&input.fragment.text);
    offers
}

/// The fragment that a pass is shown.
pub(crate) struct Input<'a> {
    pub history: &'a History,
    pub id: FragmentId,
    pub fragment: &'a Fragment,
    pub facts: &'a Facts,
    means: Means<'a>,
    lines: OnceCell<Vec<Line<'a>>>,
}

impl<'a> Input<'a> {
    pub fn new(history: &'a History, id: FragmentId, facts: &'a Facts, means: Means<'a>) -> Self {
        Self { history, id, fragment: &history[id], facts, means, lines: OnceCell::new() }
    }

    fn text(&self) -> &'a str {
        &self.fragment.text
    }

    fn lines(&self) -> &[Line<'a>] {
        self.lines.get_or_init(|| lines::split(self.text()))
    }

    fn enables(&self, pass: &str) -> bool {
        self.means.policy.enables(pass)
    }

    /// Whether notes among the text would be told from the text.
    fn takes_notes(&self) -> bool {
        !self.text().contains(note::OPENING)
    }

    fn hidden(&self, what: impl std::fmt::Display) -> String {
        note::hidden(what, RecallId::new(self.id, self.fragment))
    }

    /// Counts `text`, and makes it an offer if the pass is on and it is shorter.
    fn offer(
        &self,
        pass: &'static str,
        text: String,
        loss: Loss,
        sources: Vec<FragmentId>,
    ) -> Option<Arc<Rendering>> {
        let tokens = self.means.counter.count(&text) + self.fragment.framing;
        // Even a tiny image may have to go, to meet a limit on their number.
        let is_shorter = tokens + LEAST_SAVING <= self.fragment.tokens || loss == Loss::Pixels;
        let is_useful = self.enables(pass) && is_shorter && !text.trim().is_empty();
        is_useful
            .then(|| Arc::new(Rendering { pass: pass.into(), body: Body::Text(text), tokens, loss, sources }))
    }
}
