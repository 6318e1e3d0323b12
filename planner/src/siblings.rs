//! The latest requests of one application, across its conversations.
//!
//! A request whose history was changed finds no state of its own, and a single question never has any. What such
//! requests have in common shows only beside each other.

use std::collections::{HashSet, VecDeque};
use std::sync::{Arc, Mutex, PoisonError};

use tersec_ir::{Digest, Fragment, Kind, Role};

use crate::recurrence::{Earlier, Recurrence, shared_prefix};

const MOST_CONVERSATIONS: usize = 256;
const MOST_FRAGMENTS: usize = 1 << 17;
/// The latest conversations by which a new one is judged.
const SAMPLE: usize = 16;
/// A write costs a quarter of a token, and a read saves nine tenths, so from this chance of a read on it pays.
const BREAK_EVEN: f64 = 0.22;
/// The conversations that are taken to have gone on before any is seen: without tools, and with them.
/// Agents often start many at once, and those must not pass for single questions.
const PRIOR: [f64; 2] = [0.5, 2.0];

/// The last request of each recent conversation, as digests. It holds no text.
#[derive(Default)]
pub struct Siblings(Mutex<VecDeque<Sibling>>);

struct Sibling {
    digests: Vec<Digest>,
    replies: usize,
    /// Its last reply and its last fragment. The next request of its conversation still holds one of them.
    landmarks: Vec<Digest>,
    recurrence: Recurrence,
    /// Some request of its conversation started with all of the one before.
    has_gone_on: bool,
}

impl Siblings {
    /// Takes in a request, and says what its siblings show of it.
    pub(crate) fn add(&self, fragments: &[Arc<Fragment>]) -> Recurrence {
        let mut newest_first = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let mut new = Sibling::of(fragments);
        let shared: Vec<_> = newest_first.iter().map(|old| shared_prefix(&old.digests, fragments)).collect();
        match predecessor(&new, &newest_first, &shared).and_then(|index| newest_first.remove(index)) {
            Some(old) => {
                new.recurrence = Recurrence::after(old.as_earlier(), fragments);
                let is_longer = new.digests.len() > old.digests.len();
                new.has_gone_on = old.has_gone_on || is_longer && new.digests.starts_with(&old.digests);
            }
            // A longer history is more likely one that was resumed, or that another worker has seen.
            None if new.replies <= 1 && !is_likely_to_go_on(fragments, &newest_first, &shared) => {
                new.recurrence.recurs = shared.iter().copied().max();
            }
            None => {}
        }
        let recurrence = new.recurrence;
        newest_first.push_front(new);
        forget_oldest(&mut newest_first);
        recurrence
    }
}

impl Sibling {
    fn of(fragments: &[Arc<Fragment>]) -> Self {
        let is_reply = |fragment: &Arc<Fragment>| fragment.role == Role::Assistant;
        let last_reply = fragments.iter().rfind(|fragment| is_reply(fragment));
        Self {
            digests: fragments.iter().map(|fragment| fragment.digest).collect(),
            replies: fragments.windows(2).filter(|pair| !is_reply(&pair[0]) && is_reply(&pair[1])).count(),
            landmarks: last_reply.into_iter().chain(fragments.last()).map(|it| it.digest).collect(),
            recurrence: Recurrence::default(),
            has_gone_on: false,
        }
    }

    fn as_earlier(&self) -> Earlier<'_> {
        Earlier { digests: &self.digests, recurrence: self.recurrence, is_first: self.replies == 0 }
    }
}

/// The last request of the conversation that `new` belongs to. `shared` is the prefix that it has in common with each.
fn predecessor(new: &Sibling, siblings: &VecDeque<Sibling>, shared: &[usize]) -> Option<usize> {
    let closest = |is_candidate: &dyn Fn(usize) -> bool| {
        (0..siblings.len()).rev().filter(|&index| is_candidate(index)).max_by_key(|&index| shared[index])
    };
    let extended = closest(&|index| shared[index] == siblings[index].digests.len());
    if extended.is_some() || new.replies == 0 {
        return extended;
    }
    let held: HashSet<_> = new.digests.iter().collect();
    closest(&|index| siblings[index].landmarks.iter().any(|landmark| held.contains(landmark)))
}

/// Whether enough of the conversations that started like this one went on.
fn is_likely_to_go_on(fragments: &[Arc<Fragment>], siblings: &VecDeque<Sibling>, shared: &[usize]) -> bool {
    let least_shared = usize::from(shared.iter().any(|&count| count > 0));
    let alike = siblings.iter().zip(shared).filter(|&(_, &count)| count >= least_shared);
    let sample: Vec<_> = alike.map(|(sibling, _)| sibling.has_gone_on).take(SAMPLE).collect();
    let gone_on = sample.iter().filter(|&&has_gone_on| has_gone_on).count();
    let has_tools = fragments.first().is_some_and(|first| first.kind == Kind::Tool);
    (gone_on as f64 + PRIOR[usize::from(has_tools)]) / (sample.len() + 1) as f64 >= BREAK_EVEN
}

fn forget_oldest(newest_first: &mut VecDeque<Sibling>) {
    newest_first.truncate(MOST_CONVERSATIONS);
    let mut held: usize = newest_first.iter().map(|sibling| sibling.digests.len()).sum();
    while held > MOST_FRAGMENTS
        && let Some(oldest) = newest_first.pop_back()
    {
        held -= oldest.digests.len();
    }
}
