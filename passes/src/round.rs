//! The rounds that can be folded. A round is one reply with calls, and their results.

use std::ops::Range;
use std::sync::Arc;

use tersec_ir::{FragmentId, History, Kind, Rendering, Role};

use crate::agents::Agents;
use crate::split;

/// A round whose calls and results could all give way to lines of an index.
#[derive(Clone, Debug)]
pub struct Round {
    /// Its fragments, with any trailers that the agent sent after them as messages of their own.
    pub fragments: Range<usize>,
    /// The result in which the index is sent, if this round is the last that the index stands for.
    pub last_result: FragmentId,
    /// The call of that result, which then stays.
    pub last_call: FragmentId,
    /// How that call is then sent, if not as it is.
    pub short_call: Option<Arc<Rendering>>,
    /// The reply has words that stay. They need a call after them, so no index goes on past this round.
    pub keeps_words: bool,
}

impl Round {
    /// The round that `id` is in, if it ends in a result that an index could be written to.
    pub(crate) fn around(history: &History, id: FragmentId, agents: &Agents) -> Option<Self> {
        let mut fragments = history.round_of(id)?;
        let last_result = FragmentId::new(fragments.end - 1);
        if history[last_result].kind != Kind::Result || history[last_result].sealed {
            return None;
        }
        let is_trailer = |&next: &FragmentId| {
            let next = &history[next];
            next.role == Role::System
                && next.kind == Kind::Prompt
                && split::is_only_trailer(&next.text, agents)
        };
        fragments.end += history.ids().skip(fragments.end).take_while(is_trailer).count();
        let last_call = history.call_of(last_result)?;
        Some(Self { fragments, last_result, last_call, short_call: None, keeps_words: false })
    }

    /// Its fragments in order.
    pub fn ids(&self) -> impl Iterator<Item = FragmentId> + Clone + use<> {
        self.fragments.clone().map(FragmentId::new)
    }

    /// Whether its lines can go into the index of `next`.
    pub fn leads_into(&self, next: &Self) -> bool {
        !self.keeps_words && self.fragments.end == next.fragments.start
    }
}
