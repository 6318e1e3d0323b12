//! Places cache markers: at the end, and ahead of where the next rewrite is likely to start.
//!
//! A marker costs a write, so it is placed only where a later request is expected to read it.

use tersec_ir::{CacheKind, CacheRule, FragmentId, Lifetime, Marker, Tokens};

use crate::input::{Environment, Marking, PlanInput};
use crate::journal::Step;
use crate::retrieval;
use crate::state::State;
use crate::upkeep::Upkeep;

/// How far back from a wanted place a fragment that can take a marker is looked for.
const REACH: usize = 64;
/// Markers go ahead of these shares of what could still be hidden, so that a rewrite of the rest keeps the cache so far.
const ANCHORS: [f64; 2] = [0.25, 0.6];

/// The markers that the request of the first `len` fragments has if none is added.
pub(crate) fn as_given(len: usize, rule: &CacheRule, input: &PlanInput) -> Vec<Marker> {
    let mut markers: Vec<_> =
        input.markers.iter().copied().filter(|given| given.after.index() < len).collect();
    // A replayed request had the caller's last marker at its own end.
    let moved = input.markers.last().filter(|last| last.after.index() >= len).map(|last| last.lifetime);
    let implied = marks_end(rule, input).then(|| input.lifetime.unwrap_or(Lifetime::Short));
    if let Some((last, lifetime)) = len.checked_sub(1).zip(moved.or(implied))
        && markers.last().is_none_or(|marker| marker.after.index() != last)
    {
        markers.push(Marker { after: FragmentId::new(last), lifetime });
    }
    markers
}

/// Whether the provider marks the end of the request by itself, unless it is asked not to.
pub(crate) fn marks_end(rule: &CacheRule, input: &PlanInput) -> bool {
    rule.kind == CacheKind::Implicit && input.marking != Marking::Manual
}

/// The markers of a step whose renderings are already in `state`.
pub(crate) fn place(
    state: &State,
    step: &Step,
    is_last: bool,
    env: &Environment,
    input: &PlanInput,
) -> Vec<Marker> {
    let history = &state.history;
    let rule = &env.profile.cache;
    if rule.kind == CacheKind::Automatic || input.marking != Marking::Planned {
        return as_given(history.len(), rule, input);
    }
    let is_sent = |given: &Marker| given.after.index() < history.len() && !state.plan.folds(given.after);
    let mut markers: Vec<_> = input.markers.iter().copied().filter(is_sent).collect();
    let lifetime = Upkeep { state, env, input }.lifetime();
    if input.may_change_lifetime && markers.last().is_some_and(|last| last.lifetime != lifetime) {
        change_lifetimes(&mut markers, lifetime, history.preamble());
    }
    // In a replayed request, the caller's later markers stood somewhere too; one of them at its end.
    let elsewhere = (input.markers.len() - markers.len()).saturating_sub(1);
    let slots = rule.markers.saturating_sub(elsewhere);

    let hit = state.cache.hit(history.len(), rule);
    let ending =
        |end: usize| last_markable(state, input, end).filter(|&end| state.upto(end, input) >= rule.minimum);
    let may_rewrite = env.settings.may_drop_reasoning || state.frozen(state.bound(env)) == 0;
    let passing = retrieval::passing_from(state, env).or_else(|| passing_from(state));
    // Behind the hit only an entry that is already there can be kept alive.
    let anchor = |share| {
        if !state.plan.recall || !may_rewrite {
            return None;
        }
        let wanted = state.settled(share)?;
        ending(wanted.min(passing.unwrap_or(usize::MAX)))
            .filter(|&end| end > hit)
            .or(Some(state.cache.hit(wanted, rule)))
    };
    // Without the implied marker, an entry could be read only through one of ours.
    let can_keep_hit = hit == 0 || history[FragmentId::new(hit - 1)].markable || !marks_end(rule, input);
    let wanted = if is_last && can_keep_hit {
        vec![Some(hit)]
    } else if let Some(recurs) = step.recurs
        && can_keep_hit
    {
        vec![last_markable(state, input, recurs), Some(hit), ending(history.preamble().min(recurs))]
    } else {
        // Our estimate may be short, and a marker under the minimum costs nothing, so the end always has one.
        let end = match passing.and_then(|from| last_markable(state, input, from)) {
            None if marks_end(rule, input) => Some(history.len()),
            None => last_markable(state, input, history.len()),
            before => before,
        };
        let out_of_sight = Some(hit).filter(|hit| history.len() - hit >= rule.look_back);
        let [early, late] = ANCHORS.map(anchor);
        vec![end, out_of_sight, early, ending(history.preamble()), late]
    };
    for end in wanted.into_iter().flatten().filter(|&end| end > 0) {
        let after = FragmentId::new(end - 1);
        let is_free = markers.len() < slots && markers.iter().all(|marker| marker.after != after);
        let is_implied = end == history.len() && marks_end(rule, input);
        if !is_free || !history[after].markable && !is_implied {
            continue;
        }
        // The provider's own marker has the request's lifetime, and we can give it no other.
        let lifetime =
            if history[after].markable { lifetime } else { input.lifetime.unwrap_or(Lifetime::Short) };
        let place = markers.partition_point(|marker| marker.after < after);
        markers.insert(place, Marker { after, lifetime: legal(lifetime, markers.split_at(place), rule) });
    }
    markers
}

/// Gives the caller's markers `lifetime`. A long-lived one in the preamble stays, since other conversations read it.
fn change_lifetimes(markers: &mut [Marker], lifetime: Lifetime, preamble: usize) {
    for marker in markers {
        marker.lifetime =
            if marker.after.index() < preamble { marker.lifetime.max(lifetime) } else { lifetime };
    }
}

/// The message at which an image passes through this request. Nothing from there on is worth caching.
fn passing_from(state: &State) -> Option<usize> {
    let history = &state.history;
    let new =
        || state.plan.reshown.iter().filter(|reshown| history.turn_of(reshown.ahead_of) == history.turns());
    if !new().all(|reshown| reshown.passing) {
        return None;
    }
    let host = new().next()?.ahead_of;
    // What else the turn brings would be paid for twice.
    let tail = history.ids().skip(host.index()).map(|id| history[id].tokens).sum::<Tokens>();
    (tail < new().map(|reshown| reshown.tokens).sum::<Tokens>().scaled(0.25)).then_some(host.index())
}

/// The last place up to `end` that can have a marker, or has the caller's.
fn last_markable(state: &State, input: &PlanInput, end: usize) -> Option<usize> {
    let is_given = |id: FragmentId| input.markers.iter().any(|given| given.after == id);
    let is_sent = |id| !state.plan.drops(id) && !state.plan.defers(id);
    let can_mark = |&id: &FragmentId| (state.history[id].markable || is_given(id)) && is_sent(id);
    state.history.ids().take(end).rev().take(REACH).find(can_mark).map(|id| id.index() + 1)
}

/// `wanted`, unless the markers around it force the other lifetime.
fn legal(wanted: Lifetime, (earlier, later): (&[Marker], &[Marker]), rule: &CacheRule) -> Lifetime {
    if rule.kind != CacheKind::Marked {
        return wanted;
    }
    let at_least = later.iter().map(|marker| marker.lifetime).fold(wanted, Ord::max);
    earlier.iter().map(|marker| marker.lifetime).fold(at_least, Ord::min)
}
