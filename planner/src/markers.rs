//! Places cache markers: at the end, and ahead of where the next rewrite is likely to start.

use tersec_ir::{CacheKind, CacheRule, FragmentId, Lifetime, Marker};

use crate::input::{Environment, PlanInput};
use crate::state::State;

/// How far back from a wanted place a fragment that can take a marker is looked for.
const REACH: usize = 64;

/// The markers of a step whose renderings are already in `state`.
pub(crate) fn place(state: &State, lifetime: Lifetime, env: &Environment, input: &PlanInput) -> Vec<Marker> {
    let (history, rule) = (&state.history, &env.profile.cache);
    let mut markers: Vec<_> =
        input.markers.iter().copied().filter(|given| given.after.index() < history.len()).collect();
    if rule.kind == CacheKind::Automatic || input.manual_cache {
        return markers;
    }
    // In a replayed request, the caller's later markers stood somewhere too; one of them at its end.
    let elsewhere = (input.markers.len() - markers.len()).saturating_sub(1);
    let slots = rule.markers.saturating_sub(elsewhere);

    let hit = state.cache.hit(history.len(), rule);
    let ending = |end: usize| last_markable(state, end).filter(|&end| state.upto(end, input) >= rule.minimum);
    // Behind the hit only an entry that is already there can be kept alive.
    let anchor = |share| {
        let wanted = state.settled(share).filter(|_| state.plan.recall && state.frozen(env) == 0)?;
        ending(wanted).filter(|&end| end > hit).or(Some(state.cache.hit(wanted, rule)))
    };
    let out_of_sight = Some(hit).filter(|hit| history.len() - hit >= rule.look_back);
    // Our estimate may be short, and a marker under the minimum costs nothing, so the end always has one.
    let wanted = [
        last_markable(state, history.len()),
        out_of_sight,
        anchor(env.settings.numbers.anchors[0]),
        ending(history.preamble()),
        anchor(env.settings.numbers.anchors[1]),
    ];
    for end in wanted.into_iter().flatten().filter(|&end| end > 0) {
        let after = FragmentId::new(end - 1);
        let is_given_later = end < history.len()
            && history.ids().skip(end).take(REACH).all(|id| !history[id].markable)
            && markers.iter().any(|marker| marker.after > after);
        if markers.len() < slots
            && history[after].markable
            && !is_given_later
            && markers.iter().all(|marker| marker.after != after)
        {
            let place = markers.partition_point(|marker| marker.after < after);
            markers.insert(place, Marker { after, lifetime: legal(lifetime, markers.split_at(place), rule) });
        }
    }
    markers
}

/// The long lifetime pays once gaps that outlast the short one are frequent enough.
pub(crate) fn lifetime(state: &State, env: &Environment) -> Lifetime {
    let (price, steps) = (&env.profile.price, state.steps.max(1) as f64);
    // Each such gap costs a write of the whole context; the long lifetime, a premium on each new token.
    let expiries = (state.totals.long_gaps as f64 - 0.5) / steps * (price.write - price.read);
    let premium = (price.write_long - price.write) / steps;
    let wanted =
        env.settings.lifetime.unwrap_or(if expiries > premium { Lifetime::Long } else { Lifetime::Short });
    if env.profile.cache.long_seconds.is_some() { wanted } else { Lifetime::Short }
}

fn last_markable(state: &State, end: usize) -> Option<usize> {
    let can_mark = |&id: &FragmentId| state.history[id].markable && !state.plan.drops(id);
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
