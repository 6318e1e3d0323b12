//! Places cache markers: at the end, and ahead of where the next rewrite is likely to start.

use tersec_ir::{CacheKind, CacheRule, FragmentId, History, Lifetime, Marker};

use super::state::State;
use super::{Env, Occasion};

/// Anchors go ahead of these shares of what could still be hidden: nearly all of it, and its newer part.
const ANCHORS: [f64; 2] = [0.03, 0.35];
/// How far back from a wanted place a fragment that can take a marker is looked for.
const REACH: usize = 64;

/// The markers of a step whose renderings are already in `state`.
pub(super) fn place(state: &State, lifetime: Lifetime, env: &Env, occasion: &Occasion) -> Vec<Marker> {
    let (history, rule) = (&state.history, &env.profile.cache);
    let mut markers: Vec<_> =
        occasion.markers.iter().copied().filter(|given| given.after.index() < history.len()).collect();
    if rule.kind == CacheKind::Automatic || occasion.manual_cache {
        return markers;
    }
    // In a replayed request, the caller's later markers stood somewhere too; one of them at its end.
    let elsewhere = (occasion.markers.len() - markers.len()).saturating_sub(1);
    let slots = rule.markers.saturating_sub(elsewhere);

    let hit = state.cache.hit(history.len(), rule);
    let ending =
        |end: usize| last_markable(state, end).filter(|&end| state.upto(end, occasion) >= rule.minimum);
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
        anchor(ANCHORS[0]),
        ending(history.preamble()),
        anchor(ANCHORS[1]),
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

/// What a careful caller would mark: the end of the preamble, and the end.
pub(super) fn usual(history: &History, lifetime: Lifetime, rule: &CacheRule) -> Vec<Marker> {
    let mut ends = vec![history.preamble(), history.len()];
    ends.dedup();
    let ends = ends.into_iter().filter(|&end| end > 0 && rule.kind != CacheKind::Automatic);
    ends.map(|end| Marker { after: FragmentId::new(end - 1), lifetime }).collect()
}

/// The long lifetime pays once gaps that outlast the short one are frequent enough.
pub(super) fn lifetime(state: &State, env: &Env) -> Lifetime {
    let (price, steps) = (&env.profile.price, state.steps.max(1) as f64);
    // Each such gap costs a write of the whole context; the long lifetime, a premium on each new token.
    let expiries = (state.record.long_gaps as f64 - 0.5) / steps * (price.write - price.read);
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
