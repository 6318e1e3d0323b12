//! The first difference between two requests, and the cache that it costs.

use tersec_ir::{FragmentId, Tokens, excerpt};

use crate::read::prepared::Prepared;
use crate::report::Difference;

/// The characters shown ahead of the first that differs.
const LEAD_IN: usize = 24;

pub(crate) fn between(old: &Prepared, new: &Prepared) -> Option<Difference> {
    let pairs = old.fragments[..old.stable].iter().zip(&new.fragments);
    let same = pairs.take_while(|(old, new)| old.digest == new.digest).count();
    let preamble =
        old.fragments.iter().take_while(|fragment| fragment.role == tersec_ir::Role::System).count();
    let text = |request: &Prepared| {
        request.fragments.get(same).map_or(String::new(), |fragment| fragment.text.to_string())
    };
    let (intact, place, before, after) = if old.model.name != new.model.name {
        (0, "$.model".to_owned(), old.model.name.clone(), new.model.name.clone())
    } else if old.lowered.frame.setup != new.lowered.frame.setup && same >= preamble {
        let (key, before, after) = old.lowered.changed_setting(&new.lowered).unwrap_or_default();
        (preamble, format!("$.{key}"), before, after)
    } else if same < old.stable && same < new.fragments.len() {
        (same, new.lowered.path(FragmentId::new(same)), text(old), text(new))
    } else {
        return None;
    };
    let shared = before.chars().zip(after.chars()).take_while(|(a, b)| a == b).count();
    let around = |text: &str| {
        excerpt(&text.chars().skip(shared.saturating_sub(LEAD_IN)).take(400).collect::<String>(), 80)
    };
    let lost: Tokens = old.fragments[intact..old.stable].iter().map(|fragment| fragment.tokens).sum();
    let lost = if intact == 0 { lost + old.lowered.frame.hidden } else { lost };
    let cacheable = |tokens| if tokens < old.model.profile.cache.minimum { Tokens(0) } else { tokens };
    let kept = cacheable(old.lowered.tokens() - lost);
    let (lost, profile) = (cacheable(old.lowered.tokens()) - kept, &new.model.profile);
    let price = &profile.price;
    Some(Difference {
        path: place,
        before: around(&before),
        after: around(&after),
        cached_tokens_kept: kept.0,
        cached_tokens_lost: lost.0,
        dollars: price.input.of(lost)
            * (price.write - price.read)
            * profile.tier_factor(new.lowered.tokens()),
    })
}
