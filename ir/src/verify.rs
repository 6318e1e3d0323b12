//! The verifier, which stands between the planner and the emitter. Its rules:
//!
//! 1. The plan has one entry for each fragment.
//! 2. Sealed fragments are sent verbatim.
//! 3. Prompts and people's words change only through the caller's own terse forms.
//! 4. No text is blank, only images become images, and only reasoning and tools are dropped.
//! 5. What needs recall is left out only where the recall tool is declared.
//! 6. A reference points back, at a fragment that is shown whole.
//! 7. Nothing ahead of bound reasoning differs from what was last sent.
//! 8. Markers are in order, within the provider's number, and long ones come first.
//! 9. Only an image is shown again, and only later on.

use std::fmt;

use crate::{Body, FragmentId, History, Kind, Marker, Plan, Rendering, TERSE};

/// Checks `plan`, and returns every rule that it breaks.
pub fn verify(history: &History, plan: &Plan, constraints: &Constraints) -> Vec<Violation> {
    if plan.renderings.len() != history.len() {
        return vec![Violation { at: None, rule: "the plan does not cover the history" }];
    }
    let mut violations = Vec::new();
    let mut broken = |at, rule| violations.push(Violation { at: Some(at), rule });
    for id in history.ids() {
        if let Some(rule) = plan.rendering(id).and_then(|sent| misrenders(history, plan, id, sent)) {
            broken(id, rule);
        }
    }
    if let Some(id) = constraints.bound_to.and_then(|before| edits_bound(history, plan, before)) {
        broken(id, "changed ahead of bound reasoning");
    }
    for (id, rule) in mismarks(history, &plan.markers, constraints) {
        broken(id, rule);
    }
    for reshown in &plan.reshown {
        let in_order = reshown.image < reshown.ahead_of && reshown.ahead_of.index() < history.len();
        if !in_order || history[reshown.image].kind != Kind::Image {
            broken(reshown.image, "shown again, but not an earlier image");
        }
    }
    violations
}

/// What a plan is held to beyond its own history.
#[derive(Clone, Copy, Debug, Default)]
pub struct Constraints<'a> {
    /// The plan of the last request, if the model binds reasoning to it.
    pub bound_to: Option<&'a Plan>,
    /// The markers that the caller placed, which are not ours to judge.
    pub given: &'a [Marker],
    /// The most markers that the provider takes.
    pub markers: usize,
    /// The provider refuses a long-lived marker after a short-lived one.
    pub long_first: bool,
}

/// A broken rule and its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Violation {
    /// The fragment at fault.
    pub at: Option<FragmentId>,
    /// What is wrong.
    pub rule: &'static str,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.at {
            Some(id) => write!(f, "{id}: {}", self.rule),
            None => f.write_str(self.rule),
        }
    }
}

fn misrenders(history: &History, plan: &Plan, id: FragmentId, sent: &Rendering) -> Option<&'static str> {
    let fragment = &history[id];
    let fits = match &sent.body {
        Body::Text(text) => !text.trim().is_empty(),
        Body::Image { .. } => fragment.kind == Kind::Image,
        Body::Dropped => matches!(fragment.kind, Kind::Reasoning | Kind::Tool),
    };
    if !fits {
        Some("the rendering does not suit the fragment")
    } else if fragment.sealed && sent.body != Body::Dropped {
        Some("sealed, but not sent verbatim")
    } else if matches!(fragment.kind, Kind::Prompt | Kind::Message) && sent.pass != TERSE {
        Some("words changed without the caller's terse form")
    } else if sent.loss.needs_recall() && !plan.recall {
        Some("left out with no way to recall it")
    } else if sent.sources.iter().any(|&source| source >= id || !plan.shows(source)) {
        Some("refers to something that is not shown above")
    } else {
        None
    }
}

/// The first fragment that differs from `before` and has live reasoning after it.
fn edits_bound(history: &History, plan: &Plan, before: &Plan) -> Option<FragmentId> {
    let mut live = history.ids().rev().filter(|&id| !plan.drops(id));
    let signed = live.find_map(|id| history.signed_by(id))?;
    let sent = before.renderings.len().min(signed.index() + 1);
    if sent > 0 && plan.recall != before.recall {
        return Some(FragmentId::new(0));
    }
    history.ids().take(sent).find(|&id| {
        plan.rendering(id) != before.rendering(id) || !plan.reshown_at(id).eq(before.reshown_at(id))
    })
}

fn mismarks(
    history: &History,
    markers: &[Marker],
    constraints: &Constraints,
) -> Vec<(FragmentId, &'static str)> {
    let ours = markers.iter().enumerate().filter(|(_, marker)| !constraints.given.contains(marker));
    let fault = |(index, marker): (usize, &Marker)| {
        let (earlier, later) = (&markers[..index], &markers[index + 1..]);
        let rule = if marker.after.index() >= history.len() || !history[marker.after].markable {
            "cannot take a cache marker"
        } else if markers.len() > constraints.markers {
            "one cache marker too many"
        } else if earlier.iter().any(|other| other.after >= marker.after) {
            "cache markers out of order"
        } else if constraints.long_first
            && (earlier.iter().any(|other| other.lifetime < marker.lifetime)
                || later.iter().any(|other| other.lifetime > marker.lifetime))
        {
            "a long-lived cache marker after a short-lived one"
        } else {
            return None;
        };
        Some((marker.after, rule))
    };
    ours.filter_map(fault).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::{Fragment, Lifetime, Loss, Reshown, Tokens};

    const KINDS: [Kind; 5] = [Kind::Message, Kind::Result, Kind::Reasoning, Kind::Result, Kind::Opaque];

    fn check(edit: impl FnOnce(&mut Plan), expected: &[&str]) {
        let fragment = |kind| Fragment {
            kind,
            markable: kind != Kind::Reasoning,
            sealed: kind == Kind::Opaque,
            ..Fragment::default()
        };
        let history: History = KINDS.map(fragment).map(Arc::new).into_iter().collect();
        let before = Plan { renderings: vec![None; 2], ..Plan::default() };
        let mut plan = Plan { renderings: vec![None; KINDS.len()], ..Plan::default() };
        edit(&mut plan);
        let constraints = Constraints { bound_to: Some(&before), given: &[], markers: 2, long_first: true };
        let found: Vec<_> = verify(&history, &plan, &constraints).iter().map(Violation::to_string).collect();
        assert_eq!(found, expected);
    }

    fn sent(body: Body, loss: Loss, sources: &[usize]) -> Option<Arc<Rendering>> {
        let sources = sources.iter().copied().map(FragmentId::new).collect();
        Some(Arc::new(Rendering { pass: "test".into(), body, tokens: Tokens(1), loss, sources }))
    }

    fn text(loss: Loss, sources: &[usize]) -> Option<Arc<Rendering>> {
        sent(Body::Text("short".into()), loss, sources)
    }

    fn marker(after: usize, lifetime: Lifetime) -> Marker {
        Marker { after: FragmentId::new(after), lifetime }
    }

    #[test]
    fn renderings_are_held_to_their_fragments() {
        check(|plan| plan.renderings[3] = text(Loss::Nothing, &[1]), &[]);
        check(|plan| plan.renderings.clear(), &["the plan does not cover the history"]);
        check(|plan| plan.renderings[4] = text(Loss::Nothing, &[]), &["f4: sealed, but not sent verbatim"]);
        check(
            |plan| plan.renderings[3] = text(Loss::Pixels, &[]),
            &["f3: left out with no way to recall it"],
        );
        check(
            |plan| plan.renderings[3] = text(Loss::Nothing, &[4]),
            &["f3: refers to something that is not shown above"],
        );
        check(
            |plan| plan.renderings[3] = sent(Body::Dropped, Loss::Waived, &[]),
            &["f3: the rendering does not suit the fragment"],
        );
        check(
            |plan| plan.renderings[0] = text(Loss::Nothing, &[]),
            &["f0: words changed without the caller's terse form", "f0: changed ahead of bound reasoning"],
        );
    }

    #[test]
    fn reasoning_binds_until_it_is_dropped() {
        check(|plan| plan.recall = true, &["f0: changed ahead of bound reasoning"]);
        check(
            |plan| plan.renderings[1] = text(Loss::Nothing, &[]),
            &["f1: changed ahead of bound reasoning"],
        );
        let edit_and_drop = |plan: &mut Plan| {
            plan.renderings[1] = text(Loss::Nothing, &[]);
            plan.renderings[2] = sent(Body::Dropped, Loss::Waived, &[]);
        };
        check(edit_and_drop, &[]);
    }

    #[test]
    fn markers_and_reshown_images_are_placed_legally() {
        check(|plan| plan.markers = vec![marker(2, Lifetime::Short)], &["f2: cannot take a cache marker"]);
        let order = "a long-lived cache marker after a short-lived one";
        check(
            |plan| plan.markers = vec![marker(0, Lifetime::Short), marker(1, Lifetime::Long)],
            &[&format!("f0: {order}"), &format!("f1: {order}")],
        );
        let reshown = Reshown { image: FragmentId::new(1), ahead_of: FragmentId::new(3), tokens: Tokens(1) };
        check(|plan| plan.reshown.push(reshown), &["f1: shown again, but not an earlier image"]);
    }
}
