//! Joins the lines of rounds that are folded together into one index.
//!
//! The index quotes what tools returned, so it goes out as a tool's result: that of the last call that it lists. The
//! request then still goes from a reply to its results, whatever stood between the rounds.

use std::collections::BTreeMap;
use std::sync::Arc;

use tersec_ir::{Body, FOLD, FragmentId, Kind, Profile, Rendering, Tokens};
use tersec_passes::{Round, index};

use crate::input::Environment;
use crate::state::State;

type Changes = BTreeMap<FragmentId, Option<Arc<Rendering>>>;

/// An index with more calls is left as it is, or a conversation's state would hold it again at every step.
const MOST_REWRITTEN: usize = 16;

/// Writes an index for the rounds that `changes` fold.
///
/// An index that was sent before and ends just ahead of them is taken in, if its last round is `worth_reopening`.
pub(crate) fn join(
    changes: &mut Changes,
    state: &State,
    worth_reopening: impl Fn(&Round) -> bool,
    env: &Environment,
) {
    let all = &state.analysis.rounds;
    let Some((first_change, _)) = changes.first_key_value() else { return };
    let first = all.partition_point(|round| round.last_result < *first_change);
    let is_folded =
        |&at: &usize| matches!(changes.get(&all[at].last_result), Some(Some(sent)) if sent.pass == FOLD);
    let folded: Vec<usize> = (first..all.len()).filter(is_folded).collect();
    for run in folded.chunk_by(|&a, &b| all[a].leads_into(&all[b])) {
        let start = start_with_earlier_index(run[0], changes, state, &worth_reopening);
        write_index(&all[start..=run[run.len() - 1]], changes, state, env);
    }
}

/// What an index takes besides its lines.
pub(crate) fn heading(env: &Environment) -> Tokens {
    env.counter.count(&index::write(&[], index::Bearer::default())) + framing(env.profile)
}

/// What is sent of a round after all if its index ends there.
pub(crate) fn tokens_that_stay(round: &Round, state: &State) -> Tokens {
    let staying = round.ids().filter(|&id| stays(round, id));
    staying.map(|id| Rendering::size(staying_as(round, id), &state.history[id])).sum()
}

/// The last round of an index keeps the shape of a round: its last call, and any trailers after the result.
fn stays(last_round: &Round, id: FragmentId) -> bool {
    id == last_round.last_call || id > last_round.last_result
}

fn staying_as(last_round: &Round, id: FragmentId) -> Option<&Arc<Rendering>> {
    if id == last_round.last_call { last_round.short_call.as_ref() } else { None }
}

/// The result that holds an index, its message, and the reply ahead of it.
fn framing(profile: &Profile) -> Tokens {
    profile.tokens.result + profile.tokens.message.scaled(2.0)
}

/// The first round of a short index that the round at `start` follows and can take in, or else `start`.
fn start_with_earlier_index(
    start: usize,
    changes: &Changes,
    state: &State,
    worth_reopening: impl Fn(&Round) -> bool,
) -> usize {
    let rounds = &state.analysis.rounds;
    let Some(previous) = rounds[..start].last() else { return start };
    let holds_index = matches!(
        state.plan.rendering(previous.last_result),
        Some(sent) if sent.pass == FOLD && matches!(sent.body, Body::Text(_))
    );
    let is_changed = changes.contains_key(&previous.last_result);
    if !holds_index || is_changed || !previous.leads_into(&rounds[start]) || !worth_reopening(previous) {
        return start;
    }
    let mut first = start - 1;
    let mut calls = 0;
    loop {
        calls += rounds[first].ids().filter(|&id| state.history[id].kind == Kind::Call).count();
        if calls >= MOST_REWRITTEN {
            return start;
        }
        // The rounds of an index are all known as such, unless the settings have changed since it was written.
        let before = FragmentId::new(rounds[first].fragments.start - 1);
        if !state.plan.drops(before) || !state.plan.folds(before) {
            return first;
        }
        if first == 0 || !rounds[first - 1].leads_into(&rounds[first]) {
            return start;
        }
        first -= 1;
    }
}

fn write_index(rounds: &[Round], changes: &mut Changes, state: &State, env: &Environment) {
    let last = rounds.last().expect("an index has a round");
    let earlier = rounds[..rounds.len() - 1].iter().flat_map(Round::ids);
    let earlier_calls = earlier.filter(|&id| state.history[id].kind == Kind::Call).count();
    let bearer = index::Bearer {
        is_shortened: last.short_call.is_some(),
        calls_before_words: if last.keeps_words { earlier_calls } else { 0 },
    };
    let mut lines = Vec::new();
    for id in rounds.iter().flat_map(Round::ids) {
        let Some(offer) = &state.analysis[id].folded else { continue };
        let sent = match &offer.body {
            _ if stays(last, id) => staying_as(last, id).cloned(),
            Body::Text(line) => {
                lines.push(line.clone());
                if id == last.last_result {
                    let text = index::write(&lines, bearer);
                    let tokens = env.counter.count(&text) + framing(env.profile);
                    Some(with_body(offer, Body::Text(text), tokens))
                } else {
                    Some(with_body(offer, Body::Dropped, Tokens(0)))
                }
            }
            _ => Some(Arc::clone(offer)),
        };
        changes.insert(id, sent);
    }
}

fn with_body(offer: &Rendering, body: Body, tokens: Tokens) -> Arc<Rendering> {
    Arc::new(Rendering { pass: FOLD.into(), ..Rendering::new(body, tokens, offer.loss) })
}
