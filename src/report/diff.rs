//! The first difference between two requests, and the cache that it costs.

use tersec_ir::{FragmentId, Role, Tokens, excerpt};

use crate::read::prepared::Prepared;
use crate::report::Difference;

/// The characters shown ahead of the first that differs.
const LEAD_IN: usize = 24;

/// The first thing that the cache finds changed.
struct Change {
    /// The number of fragments ahead of it.
    intact: usize,
    path: String,
    before: String,
    after: String,
}

pub(crate) fn between(old: &Prepared, new: &Prepared) -> Option<Difference> {
    let Change { intact, path, before, after } = first_change(old, new)?;
    let shared = before.chars().zip(after.chars()).take_while(|(a, b)| a == b).count();
    let around = |text: &str| {
        excerpt(&text.chars().skip(shared.saturating_sub(LEAD_IN)).take(400).collect::<String>(), 80)
    };

    let mut changed: Tokens = old.fragments[intact..old.stable].iter().map(|fragment| fragment.tokens).sum();
    if intact == 0 {
        changed += old.lowered.frame.hidden;
    }
    let cacheable = |tokens| if tokens < old.model.profile.cache.minimum { Tokens(0) } else { tokens };
    let kept = cacheable(old.lowered.tokens() - changed);
    let lost = cacheable(old.lowered.tokens()) - kept;
    let profile = &new.model.profile;
    let price = &profile.price;
    Some(Difference {
        path,
        before: around(&before),
        after: around(&after),
        cached_tokens_kept: kept.0,
        cached_tokens_lost: lost.0,
        guessed: price.is_guess,
        dollars: price.input.of(lost)
            * (price.write - price.read)
            * profile.tier_factor(new.lowered.tokens()),
    })
}

fn first_change(old: &Prepared, new: &Prepared) -> Option<Change> {
    if old.model.name != new.model.name {
        let path = "$.model".to_owned();
        return Some(Change {
            intact: 0,
            path,
            before: old.model.name.clone(),
            after: new.model.name.clone(),
        });
    }
    let pairs = old.fragments[..old.stable].iter().zip(&new.fragments);
    let same = pairs.take_while(|(old, new)| old.digest == new.digest).count();
    // The cache reads the settings after the tools and the system prompt, and ahead of the messages.
    let preamble = old.fragments.iter().take_while(|fragment| fragment.role == Role::System).count();
    if same >= preamble && old.lowered.frame.setup != new.lowered.frame.setup {
        let (key, before, after) = old.lowered.changed_setting(&new.lowered).unwrap_or_default();
        return Some(Change { intact: preamble, path: format!("$.{key}"), before, after });
    }
    if same == old.stable || same == new.fragments.len() {
        return None;
    }
    Some(Change {
        intact: same,
        path: new.lowered.path(FragmentId::new(same)),
        before: old.fragments[same].text.to_string(),
        after: new.fragments[same].text.to_string(),
    })
}
