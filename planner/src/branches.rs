//! Forks. What a history's requests sent is kept when the caller leaves it, since reasoning may be bound to that.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tersec_ir::{Digest, Fragment};

use crate::journal::{Journal, Step, are_sound};

/// Branches are kept until they hold this many times the steps of the longest, and this many more.
const MOST_STEPS: (usize, usize) = (4, 256);

/// The last steps of a journal, cut off.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Branch {
    /// The number of steps that it grew from, and their identity.
    pub(crate) root: (usize, Digest),
    /// The number of fragments that those cover.
    pub(crate) from: usize,
    /// The identity of each fragment after them.
    pub(crate) digests: Vec<Digest>,
    pub(crate) steps: Vec<Step>,
}

impl Journal {
    /// Whether `fragments` go on from the last request, and from no branch.
    pub(crate) fn leads_to(&self, fragments: &[Arc<Fragment>]) -> bool {
        self.common_prefix(fragments) == self.sent() && self.best_branch(fragments).is_none()
    }

    /// Makes the steps those of the longest known run of requests that `fragments` go on from.
    pub(crate) fn switch_to(&mut self, fragments: &[Arc<Fragment>]) {
        while let Some(best) = self.best_branch(fragments) {
            let branch = self.branches.remove(best);
            self.cut_off(branch.root.0);
            self.digests.extend(branch.digests);
            self.steps.extend(branch.steps);
        }
        let common = self.common_prefix(fragments);
        self.cut_off(self.steps.partition_point(|step| step.len <= common));
        let sizes = || self.branches.iter().map(|branch| branch.steps.len());
        let room = MOST_STEPS.0 * sizes().fold(self.steps.len(), usize::max) + MOST_STEPS.1;
        let mut held: usize = sizes().sum();
        self.branches.retain(|branch| {
            let fits = held <= room;
            held -= if fits { 0 } else { branch.steps.len() };
            fits
        });
    }

    fn cut_off(&mut self, kept: usize) {
        let steps = self.steps.split_off(kept);
        if !steps.is_empty() {
            let root = (kept, self.identity(kept));
            let from = self.sent();
            self.branches.push(Branch { root, from, digests: self.digests.split_off(from), steps });
        }
    }

    /// The branch that holds the most of `fragments`, if that is more than the steps do.
    fn best_branch(&self, fragments: &[Arc<Fragment>]) -> Option<usize> {
        let ours = self.common_prefix(fragments);
        let reach = |(index, branch): (usize, &Branch)| {
            let pairs = branch.digests.iter().zip(fragments.get(branch.from..)?);
            let common =
                branch.from + pairs.take_while(|(digest, fragment)| **digest == fragment.digest).count();

            let (count, identity) = branch.root;
            let is_rooted = || {
                count <= self.steps.len()
                    && self.steps[..count].last().map_or(0, |step| step.len) == branch.from
                    && self.identity(count) == identity
            };
            (branch.from <= ours && common > ours && is_rooted()).then_some((common, index))
        };
        self.branches.iter().enumerate().filter_map(reach).max().map(|(_, index)| index)
    }

    /// A fingerprint of the first `count` steps, and of the history that they were made for.
    fn identity(&self, count: usize) -> Digest {
        let steps = &self.steps[..count];
        let history = self.digests[..steps.last().map_or(0, |step| step.len)].iter().copied();
        let sent = steps
            .iter()
            .flat_map(|step| [step.len as u64, step.changes.len() as u64, step.usage.total().0.into()]);
        history.chain(sent.map(Digest)).fold(Digest::default(), Digest::then)
    }
}

impl Branch {
    pub(crate) fn is_sound(&self) -> bool {
        let mut lens = self.steps.iter().map(|step| step.len);
        lens.clone().all(|len| len >= self.from)
            && lens.next_back() == self.from.checked_add(self.digests.len())
            && are_sound(&self.steps)
    }
}
