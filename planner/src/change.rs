//! What one turn did to a journal. A log of these is how a journal is stored a turn at a time.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tersec_ir::{Digest, Fragment, Usage};

use crate::journal::{Journal, Step, are_sound};

/// How a journal differs from an earlier version of itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JournalChange {
    digests: ListChange<Digest>,
    steps: ListChange<Step>,
    /// The identity of all digests after the change.
    history: Digest,
}

/// Where a journal ended when its last change was taken.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Mark {
    digests: usize,
    steps: usize,
    history: Digest,
}

/// Steps that cannot join the journal yet, because a change before theirs was lost.
pub(crate) struct Stranded {
    /// The number of fragments in the history that they were made for, and its identity.
    fragments: usize,
    history: Digest,
    steps: Vec<Step>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct ListChange<T> {
    /// The length to cut the list to.
    kept: usize,
    #[serde(default = "Vec::new", skip_serializing_if = "Vec::is_empty")]
    edited: Vec<(usize, T)>,
    added: Vec<T>,
}

impl Journal {
    /// The change since `mark`, before which the journal had no branches.
    pub(crate) fn change_since(&self, mark: Mark) -> JournalChange {
        // A journal only grows, except that it cuts off branches. So those show all that was replaced.
        let first_cut = self.branches.iter().min_by_key(|branch| branch.root.0);
        let Some(cut) = first_cut.filter(|cut| cut.root.0 < mark.steps) else {
            return JournalChange {
                digests: ListChange::between(mark.digests, &[], &self.digests, Digest::eq),
                steps: ListChange::between(mark.steps, &[], &self.steps, Step::eq),
                history: extended(mark.history, &self.digests[mark.digests..]),
            };
        };
        let is_old_tail = self.branches.len() == 1 && cut.root.0 + cut.steps.len() == mark.steps;
        let (old_digests, old_steps) =
            if is_old_tail { (&cut.digests[..], &cut.steps[..]) } else { Default::default() };
        JournalChange {
            digests: ListChange::between(cut.from, old_digests, &self.digests, Digest::eq),
            steps: ListChange::between(cut.root.0, old_steps, &self.steps, is_same_plan),
            history: extended(Digest::default(), &self.digests),
        }
    }

    /// Says whether `change` was made for a journal like this one. If not, the journal is of no further use.
    pub(crate) fn apply(&mut self, change: &JournalChange) -> bool {
        change.digests.apply(&mut self.digests) && change.steps.apply(&mut self.steps)
    }
}

impl JournalChange {
    pub(crate) fn mark(&self) -> Mark {
        Mark { digests: self.digests.length(), steps: self.steps.length(), history: self.history }
    }

    /// Whether it leaves all of `journal` as it is.
    pub(crate) fn only_extends(&self, journal: &Journal) -> bool {
        self.steps.kept == journal.steps.len()
            && self.steps.edited.is_empty()
            && self.digests.edited.is_empty()
    }

    pub(crate) fn stranded(&self) -> Stranded {
        let edited = self.steps.edited.iter().map(|(_, step)| step);
        let steps = edited.chain(&self.steps.added).cloned().collect();
        Stranded { fragments: self.digests.length(), history: self.history, steps }
    }
}

impl Stranded {
    /// The steps of all that were made for a start of `fragments`, in order.
    pub fn steps_for(all: Vec<Self>, fragments: &[Arc<Fragment>]) -> Vec<Step> {
        if all.is_empty() {
            return Vec::new();
        }
        let mut histories = vec![Digest::default()];
        for (index, fragment) in fragments.iter().enumerate() {
            histories.push(histories[index].then(fragment.digest));
        }
        let fits = |stranded: &Self| {
            histories.get(stranded.fragments) == Some(&stranded.history)
                && are_sound(&stranded.steps)
                && stranded.steps.iter().all(|step| step.len <= stranded.fragments)
        };
        all.into_iter().filter(fits).flat_map(|stranded| stranded.steps).collect()
    }
}

impl<T: Clone> ListChange<T> {
    /// The change to `new` from a list that has its first `same` elements, and then `old`.
    fn between(same: usize, old: &[T], new: &[T], is_same: impl Fn(&T, &T) -> bool) -> Self {
        let kept = new.len().min(same + old.len());
        let edited = (same..kept).filter(|&index| !is_same(&old[index - same], &new[index]));
        Self {
            kept,
            edited: edited.map(|index| (index, new[index].clone())).collect(),
            added: new[kept..].to_vec(),
        }
    }

    fn apply(&self, list: &mut Vec<T>) -> bool {
        if self.kept > list.len() || self.edited.iter().any(|(index, _)| *index >= self.kept) {
            return false;
        }
        list.truncate(self.kept);
        for (index, element) in &self.edited {
            list[*index] = element.clone();
        }
        list.extend_from_slice(&self.added);
        true
    }

    fn length(&self) -> usize {
        self.kept.saturating_add(self.added.len())
    }
}

fn extended(history: Digest, digests: &[Digest]) -> Digest {
    digests.iter().copied().fold(history, Digest::then)
}

/// Whether two steps differ in nothing but the predicted bill of a request that was never sent.
///
/// A prompt that changes at every turn has the whole past planned again, and its size is in every prediction.
fn is_same_plan(old: &Step, new: &Step) -> bool {
    let unpriced = |step: &Step| Step {
        usage: Usage::default(),
        plain: Usage::default(),
        given: None,
        rewrite: None,
        ..step.clone()
    };
    old == new || old.at.is_none() && old.billed.is_none() && unpriced(old) == unpriced(new)
}
