//! Which part of a request a later one will start with. Only that part is worth writing to the cache.
//!
//! Most callers only append to their history, so all of a request recurs. Some change it each time:
//!
//! ```text
//! system, q1, a1, passages + q2               the passages are left out of the history,
//! system, q1, a1, q2, a2, passages + q3       so all recurs but the last message
//!
//! system, task, step 1, step 2, step 3        a window slides over the steps,
//! system, task, step 2, step 3, step 4        so only the system prompt and the task recur
//! ```

use std::sync::Arc;

use tersec_ir::{Digest, Fragment, FragmentId, Kind, Marker, Role};

use crate::input::PlanInput;
use crate::journal::Journal;

/// One edit is ordinary: a summary, a fork, a correction. This many in a row are the caller's habit.
const HABIT: usize = 2;

/// How a request stands to the one before, and so what to expect of the next.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Recurrence {
    /// The leading fragments that are still the same, unless all are.
    pub intact: Option<usize>,
    /// The requests in a row, this one included, that did not go on from the one before.
    pub breaks: usize,
    /// The leading fragments that the next request is expected to start with, unless that is all of them.
    pub recurs: Option<usize>,
}

/// What is kept of a request to compare the next one with.
#[derive(Clone, Copy)]
pub(crate) struct Earlier<'a> {
    pub digests: &'a [Digest],
    pub recurrence: Recurrence,
    /// It opened its conversation.
    pub is_first: bool,
}

impl Recurrence {
    /// That of a request, from the conversation's own `journal` if that has a step, and else from its siblings.
    pub fn of(journal: &Journal, input: &PlanInput) -> Self {
        // The siblings are shown every request, so that they know which of them were gone on from.
        let among_siblings = input.siblings.map(|siblings| siblings.add(input.fragments));
        let Some(last) = journal.steps.last() else {
            let recurrence = among_siblings.unwrap_or_default();
            return Self { recurs: recurrence.recurs.or_else(|| marked_as_stable(input)), ..recurrence };
        };
        let earlier = Earlier {
            digests: &journal.digests,
            recurrence: Self { intact: last.cut, breaks: last.breaks, recurs: last.recurs },
            is_first: journal.steps.len() == 1,
        };
        Self::after(earlier, input.fragments)
    }

    /// That of the request of `fragments`, which follows `earlier`.
    pub fn after(earlier: Earlier, fragments: &[Arc<Fragment>]) -> Self {
        let intact = shared_prefix(earlier.digests, fragments);
        let lost = earlier.digests.len() - intact;
        match (lost, fragments.len() - intact) {
            (0, 0) => return Self { intact: None, ..earlier.recurrence },
            (0, _) => return Self::default(),
            (_, 0) => return Self { intact: Some(intact), ..Self::default() },
            _ => {}
        }
        // Where not even the first request was gone on from, nothing says that any will be. But tools often come late.
        let has_never_gone_on = earlier.is_first && fragments[intact].kind != Kind::Tool;
        let breaks = if has_never_gone_on { HABIT } else { earlier.recurrence.breaks + 1 };
        if breaks < HABIT {
            return Self { intact: Some(intact), breaks, recurs: None };
        }
        let has_moved = earlier.recurrence.intact.is_none_or(|before| before < intact);
        let recurs = if has_moved { one_turn_later(intact, lost, fragments) } else { intact };
        Self { intact: Some(intact), breaks, recurs: Some(recurs) }
    }

    /// Whether the caller changes its history from each request to the next.
    pub fn is_habit(self) -> bool {
        self.breaks >= HABIT
    }
}

/// `markers` with any that lies past the first `recurs` fragments moved back to their end.
pub(crate) fn held_back(mut markers: Vec<Marker>, recurs: Option<usize>) -> Vec<Marker> {
    let Some(recurs) = recurs else { return markers };
    let Some(last) = recurs.checked_sub(1).map(FragmentId::new) else { return Vec::new() };
    for marker in &mut markers {
        marker.after = marker.after.min(last);
    }
    markers.dedup_by_key(|marker| marker.after);
    markers
}

pub(crate) fn shared_prefix(digests: &[Digest], fragments: &[Arc<Fragment>]) -> usize {
    digests.iter().zip(fragments).take_while(|(digest, fragment)| **digest == fragment.digest).count()
}

/// Where the next edit will be, for a caller whose last one was at `edit` and took the place of `lost` fragments.
fn one_turn_later(edit: usize, lost: usize, fragments: &[Arc<Fragment>]) -> usize {
    if fragments[edit].role == Role::System {
        return edit;
    }
    let is_reply = |index: usize| fragments[index].role == Role::Assistant;
    let opens_side = |&index: &usize| {
        index == 0 || fragments[index - 1].role == Role::System || is_reply(index) != is_reply(index - 1)
    };
    let offset = edit - (0..=edit).rfind(opens_side).unwrap_or(0);
    match (edit + 1..fragments.len()).filter(opens_side).nth(1) {
        Some(same_side_again) => (same_side_again + offset).min(fragments.len() - 1),
        // The end of the last request is gone, and the reply stands in its place.
        None if is_reply(edit) => fragments.len().saturating_sub(lost).max(edit),
        None => edit,
    }
}

/// A first request whose caller marks one part of the system prompt, and nothing after it, says that the rest varies.
fn marked_as_stable(input: &PlanInput) -> Option<usize> {
    let end = input.markers.last()?.after.index() + 1;
    let splits_prompt = input.fragments.get(end - 1..=end)?.iter().all(|part| part.kind == Kind::Prompt);
    let is_first = input.fragments.iter().all(|fragment| fragment.role != Role::Assistant);
    if splits_prompt && is_first { Some(end) } else { None }
}
