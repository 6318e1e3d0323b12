//! The shape of a pass, and what it is shown.

use std::cell::OnceCell;
use std::sync::Arc;

use tersec_ir::{
    Body, Counter, Deferral, Fragment, FragmentId, History, Kind, Loss, Plan, RecallId, Rendering, Tokens,
};

use crate::call::{Activity, Call};
use crate::facts::Facts;
use crate::line_index::LineIndex;
use crate::policy::Policy;
use crate::split::Split;
use crate::text::lines::{self, Line};
use crate::text::note;

/// Looks at one fragment, and proposes other ways to send it.
pub(crate) struct Pass {
    /// The fragments that it is shown.
    pub kinds: &'static [Kind],
    pub stage: Stage,
    pub propose: fn(&Input) -> Vec<Rendering>,
}

/// When a pass runs, and so how long its offers hold.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Stage {
    /// When the fragment arrives. The offer can be taken at any later request.
    Arrival,
    /// When the fragment is first planned. The pass may look at the plan, and the offer is now or never.
    FirstSend,
    /// When the fragment's round is complete. The offer is taken together with those for the rest of the round.
    Fold,
}

/// What passes are given besides the history.
#[derive(Clone, Copy)]
pub struct Resources<'a> {
    /// The model's way of counting.
    pub counter: &'a dyn Counter,
    /// What the caller wants kept or shortened.
    pub policy: &'a Policy,
    /// The name of the recall tool.
    pub recall_tool: &'a str,
    /// The provider leaves what was sent in the model's sight, so notes may point to it.
    pub may_cite: bool,
    /// How tools may be deferred, if they may.
    pub deferral: Option<Deferral>,
    /// Makes a copy of an image whose longer side has so many pixels, and counts it.
    pub shrink: &'a dyn Fn(FragmentId, u32) -> Option<(Body, Tokens)>,
}

/// The fragment that a pass is shown.
pub(crate) struct Input<'a> {
    pub history: &'a History,
    /// How the fragments before it are sent. It is empty at [`Stage::Arrival`].
    pub plan: &'a Plan,
    pub id: FragmentId,
    pub fragment: &'a Fragment,
    pub facts: &'a Facts,
    pub line_index: &'a LineIndex,
    pub resources: Resources<'a>,
    /// What the passes before this one have offered.
    pub offers: Vec<Arc<Rendering>>,
    all_facts: &'a [Facts],
    lines: OnceCell<Vec<Line<'a>>>,
}

impl<'a> Input<'a> {
    pub fn new(
        history: &'a History,
        plan: &'a Plan,
        id: FragmentId,
        all_facts: &'a [Facts],
        line_index: &'a LineIndex,
        resources: Resources<'a>,
    ) -> Self {
        Self {
            history,
            plan,
            id,
            fragment: &history[id],
            facts: &all_facts[id.index()],
            line_index,
            resources,
            offers: Vec::new(),
            all_facts,
            lines: OnceCell::new(),
        }
    }

    /// Its text, up to the end of the tool's output. [`Self::rendering`] puts back what the agent added after that.
    pub fn text(&self) -> &'a str {
        self.text_of(self.id)
    }

    pub fn text_of(&self, id: FragmentId) -> &'a str {
        self.facts_of(id).body_and_tail(&self.history[id].text).0
    }

    /// Its lines, or none if it is too large to take apart.
    pub fn lines(&self) -> &[Line<'a>] {
        self.lines.get_or_init(|| {
            if !lines::is_readable(self.text()) {
                return Vec::new();
            }
            lines::split(self.text(), self.call().is_some_and(Call::lists_file))
        })
    }

    /// Every text of the result that it is a part of.
    pub fn parts(&self) -> impl Iterator<Item = (&'a Fragment, &'a Split)> {
        let ids = self.facts.parts.clone().map(FragmentId::new);
        ids.filter_map(|id| Some((&*self.history[id], self.facts_of(id).split.as_deref()?)))
    }

    /// The call that it is, or answers.
    pub fn call(&self) -> Option<&'a Call> {
        self.facts.call.as_deref()
    }

    pub fn activity(&self) -> Activity {
        self.call().map_or(Activity::Other, |call| call.activity)
    }

    pub fn facts_of(&self, id: FragmentId) -> &'a Facts {
        &self.all_facts[id.index()]
    }

    pub fn enables(&self, pass: &str) -> bool {
        self.resources.policy.enables(pass)
    }

    pub fn has_offer_of(&self, pass: &str) -> bool {
        self.offers.iter().any(|offer| offer.pass == pass)
    }

    /// Whether it can be written as lines with notes among them, which would be told from the text.
    pub fn takes_notes(&self) -> bool {
        !self.lines().is_empty() && !self.text().contains(note::OPENING)
    }

    /// The note that says that `what` of this fragment is hidden.
    pub fn hidden(&self, what: impl std::fmt::Display) -> String {
        note::hidden(what, RecallId::new(self.id, self.fragment))
    }

    /// The fragment with `text` in place of [`Self::text`].
    pub fn rendering(&self, text: String, loss: Loss) -> Rendering {
        let (_, tail) = self.facts.body_and_tail(&self.fragment.text);
        self.counted(text + tail, loss)
    }

    /// The fragment as `text` and nothing else.
    pub fn counted(&self, text: String, loss: Loss) -> Rendering {
        let tokens = self.resources.counter.count(&text) + self.fragment.framing;
        Rendering::new(Body::Text(text), tokens, loss)
    }
}
