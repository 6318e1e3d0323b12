//! Joins the lines of rounds that are folded together into one index.

use std::sync::Arc;

use tersec_ir::{Body, Counter, FOLD, FragmentId, History, Kind, Profile, Rendering, Tokens};
use tersec_passes::index;

use crate::state::State;

type Change = (FragmentId, Option<Arc<Rendering>>);

/// An index with more calls is left as it is, or a conversation's state would hold it again at every step.
const MOST_REWRITTEN: usize = 16;

/// Takes each short index that a new fold follows into `changes`, if it lies at `open` or later, so that they are joined.
pub(crate) fn reopen_neighbours(changes: &mut Vec<Change>, state: &State, open: usize) {
    let (plan, mut taken) = (&state.plan, Vec::new());
    for (id, _) in changes.iter().filter(|change| is_fold(change) && change.0.index() > open) {
        let last = FragmentId::new(id.index() - 1);
        if !plan.folds(last) || plan.drops(last) || changes.binary_search_by_key(&last, |&(id, _)| id).is_ok()
        {
            continue;
        }
        let run = || {
            state
                .history
                .ids()
                .take(id.index())
                .rev()
                .take_while(|&at| at == last || plan.folds(at) && plan.drops(at))
        };
        let calls = run().filter(|&at| state.history[at].kind == Kind::Call).take(MOST_REWRITTEN).count();
        if calls < MOST_REWRITTEN && run().all(|at| state.analysis[at].folded.is_some()) {
            taken.extend(run().map(|at| (at, state.analysis[at].folded.clone())));
        }
    }
    changes.append(&mut taken);
    changes.sort_by_key(|&(id, _)| id);
}

/// Moves the lines of each unbroken run of folded fragments to its last result, as a message with this `framing`.
pub(crate) fn join(changes: &mut [Change], history: &History, counter: &dyn Counter, framing: Tokens) {
    for run in changes.chunk_by_mut(|a, b| is_fold(a) && is_fold(b) && a.0.index() + 1 == b.0.index()) {
        let mut lines = Vec::new();
        for sent in run.iter_mut().filter_map(|(_, rendering)| rendering.as_mut()) {
            if let Body::Index(line) = &sent.body {
                lines.push(line.clone());
                *sent = with_body(sent, Body::Dropped, Tokens(0));
            }
        }
        // The run may end in the reasoning of a reply whose words stay.
        let last = run.iter_mut().rfind(|(id, _)| history[*id].kind == Kind::Result);
        if let Some((_, Some(last))) = last.filter(|_| !lines.is_empty()) {
            let text = index::write(&lines);
            let tokens = counter.count(&text) + framing;
            *last = with_body(last, Body::Index(text), tokens);
        }
    }
}

/// What an index adds besides its text: it is a message, and may split the one that it goes into.
pub(crate) fn framing(profile: &Profile) -> Tokens {
    profile.tokens.message.scaled(2.0)
}

fn is_fold((_, rendering): &Change) -> bool {
    rendering.as_ref().is_some_and(|sent| sent.pass == FOLD)
}

fn with_body(sent: &Rendering, body: Body, tokens: Tokens) -> Arc<Rendering> {
    Arc::new(Rendering { pass: FOLD.into(), ..Rendering::new(body, tokens, sent.loss) })
}
