//! The verifier, which stands between the planner and the emitter. Its rules:
//!
//! 1. The plan has one entry for each fragment.
//! 2. Sealed fragments are sent verbatim, and only functions are deferred.
//! 3. Prompts and the user's words change only through the caller's own terse forms.
//! 4. No text is blank, only images become images, and only a fold leaves out calls and results.
//! 5. A call is folded with its results, ahead of the result that holds their index, and never in the newest round.
//! 6. What needs recall is left out only where the recall tool is declared.
//! 7. A note points back, at a fragment that is shown whole, by words that can be read there.
//! 8. Nothing ahead of bound reasoning differs from what was last sent.
//! 9. Markers are in order, within the provider's number, and long ones come first.
//! 10. Only an image is shown again, and only later on.

use std::fmt;
use std::sync::Arc;

use crate::{Body, FOLD, FragmentId, History, Kind, Marker, Plan, Rendering, Role, TERSE};

/// Checks `plan`, and returns every rule that it breaks.
pub fn verify(history: &History, plan: &Plan, constraints: &Constraints) -> Vec<Violation> {
    if plan.renderings.len() != history.len() {
        return vec![Violation { at: None, rule: "the plan does not cover the history" }];
    }
    let mut violations = Vec::new();
    let mut broken = |at, rule| violations.push(Violation { at: Some(at), rule });
    for id in history.ids() {
        let fault = |sent: &Arc<Rendering>| {
            misrenders(history, plan, id, sent)
                .or_else(|| mispoints(history, plan, constraints.before, id, sent))
        };
        if let Some(rule) = plan.rendering(id).and_then(fault).or_else(|| misfolds(history, plan, id)) {
            broken(id, rule);
        }
    }
    if let Some(id) = lacks_index(history, plan) {
        broken(id, "folded without an index");
    }
    if let Some(id) = edits_bound(history, plan, constraints) {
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
#[derive(Clone, Copy, Debug)]
pub struct Constraints<'a> {
    /// The plan of the last request.
    pub before: &'a Plan,
    /// The number of leading fragments whose reasoning is bound to that plan.
    pub bound: usize,
    /// The markers that the caller placed, which are not ours to judge.
    pub given: &'a [Marker],
    /// The most markers that the provider takes.
    pub markers: usize,
    /// The provider refuses a long-lived marker after a short-lived one.
    pub long_first: bool,
    /// The provider marks the end by itself, whatever stands there.
    pub marks_end: bool,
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
    let is_fold = sent.pass == FOLD;
    let fits = match &sent.body {
        Body::Text(text) => !text.trim().is_empty() && fragment.kind != Kind::Tool,
        Body::Image { .. } => fragment.kind == Kind::Image,
        Body::Deferred { .. } => fragment.kind == Kind::Tool && !fragment.sealed,
        Body::Index(_) => is_fold && fragment.kind == Kind::Result,
        Body::Dropped if is_fold => match fragment.role {
            Role::Assistant | Role::Tool => true,
            // An agent's count of the tokens left goes with the round that it follows.
            Role::System => id.index() > history.preamble() && plan.folds(FragmentId::new(id.index() - 1)),
            Role::User => false,
        },
        Body::Dropped => matches!(fragment.kind, Kind::Reasoning | Kind::Tool),
    };
    if !fits {
        Some("the rendering does not suit the fragment")
    } else if fragment.sealed && !matches!(sent.body, Body::Dropped | Body::Index(_)) {
        Some("sealed, but not sent verbatim")
    } else if matches!(fragment.kind, Kind::Prompt | Kind::Message)
        && sent.pass != TERSE
        && !(is_fold && sent.body == Body::Dropped)
    {
        Some("words changed without the caller's terse form")
    } else if sent.loss.needs_recall() && !plan.recall {
        Some("left out with no way to recall it")
    } else {
        None
    }
}

fn mispoints(
    history: &History,
    plan: &Plan,
    before: &Plan,
    id: FragmentId,
    sent: &Rendering,
) -> Option<&'static str> {
    if sent.sources.iter().any(|&source| source >= id || !plan.shows(source)) {
        return Some("refers to something that is not shown above");
    }
    // Text is searched only when a note or its source is new.
    let is_new = |id| plan.rendering(id).map(Arc::as_ptr) != before.rendering(id).map(Arc::as_ptr);
    let is_named = |&source: &FragmentId| {
        sent.pointers.iter().any(|&(place, _)| place == history.call_of(source).unwrap_or(source))
    };
    let is_lost = |(place, words): &(FragmentId, String)| {
        *place >= id || (is_new(id) || is_new(*place)) && !plan.finds(history, *place, words)
    };
    (is_new(id) && !sent.sources.iter().all(is_named) || sent.pointers.iter().any(is_lost))
        .then_some("a note names something that the model cannot see")
}

fn misfolds(history: &History, plan: &Plan, id: FragmentId) -> Option<&'static str> {
    let call = history.call_of(id)?;
    let next = FragmentId::new(id.index() + 1);
    let has_next_part = || next.index() < history.len() && history.call_of(next) == Some(call);
    let goes_with_call = match plan.rendering(id).map(|sent| &sent.body) {
        Some(Body::Text(_)) if plan.folds(id) => !plan.drops(call),
        // Where the call stays, the last part of its result holds the index.
        Some(Body::Dropped) if !plan.drops(call) => has_next_part() && plan.folds(next),
        _ => plan.folds(call) == plan.folds(id),
    };
    if !goes_with_call {
        Some("a call and its result are not folded together")
    } else if plan.folds(id) && history.turn_of(id) == history.turns() {
        Some("the newest round is folded")
    } else {
        None
    }
}

/// A result that is left out, with no index ahead of the next thing that the user or a tool says.
fn lacks_index(history: &History, plan: &Plan) -> Option<FragmentId> {
    let mut unlisted = None;
    for id in history.ids() {
        if plan.folds(id) && history[id].role == Role::Tool {
            unlisted = plan.drops(id).then_some(id);
        } else if unlisted.is_some() && !plan.drops(id) && history[id].role != Role::Assistant {
            break;
        }
    }
    unlisted
}

/// The first fragment that differs from the last plan and has bound reasoning after it.
fn edits_bound(
    history: &History,
    plan: &Plan,
    &Constraints { before, bound, .. }: &Constraints,
) -> Option<FragmentId> {
    let mut live = history.ids().take(bound).rev().filter(|&id| plan.sends_reasoning(history, id));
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
    let is_given_place = |marker: &Marker| constraints.given.iter().any(|given| given.after == marker.after);
    let fault = |(index, marker): (usize, &Marker)| {
        let earlier = &markers[..index];
        let later = &markers[index + 1..];
        let is_implied = constraints.marks_end && marker.after.index() + 1 == history.len();
        let is_new = !is_given_place(marker);
        let rule = if marker.after.index() >= history.len()
            || is_new && !history[marker.after].markable && !is_implied
        {
            "cannot take a cache marker"
        } else if is_new && markers.len() > constraints.markers {
            "one cache marker too many"
        } else if is_new && earlier.iter().any(|other| other.after >= marker.after) {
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
    use super::*;
    use crate::{Fragment, Lifetime, Loss, Reshown, Tokens};

    const KINDS: [Kind; 5] = [Kind::Message, Kind::Result, Kind::Reasoning, Kind::Result, Kind::Opaque];

    fn check(edit: impl FnOnce(&mut Plan), expected: &[&str]) {
        let fragment = |kind| Fragment {
            kind,
            text: "some words".into(),
            markable: kind != Kind::Reasoning,
            sealed: kind == Kind::Opaque,
            ..Fragment::default()
        };
        let history: History = KINDS.map(fragment).map(Arc::new).into_iter().collect();
        let before = Plan { renderings: vec![None; 2], ..Plan::default() };
        let mut plan = Plan { renderings: vec![None; KINDS.len()], ..Plan::default() };
        edit(&mut plan);
        let constraints = Constraints {
            before: &before,
            bound: usize::MAX,
            given: &[],
            markers: 2,
            long_first: true,
            marks_end: false,
        };
        let found: Vec<_> = verify(&history, &plan, &constraints).iter().map(Violation::to_string).collect();
        assert_eq!(found, expected);
    }

    fn sent(body: Body, loss: Loss, sources: &[usize]) -> Option<Arc<Rendering>> {
        let sources: Vec<_> = sources.iter().copied().map(FragmentId::new).collect();
        let pointers = sources.iter().map(|&source| (source, "words".into())).collect();
        Some(Arc::new(Rendering { sources, pointers, ..Rendering::new(body, Tokens(1), loss) }))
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
    fn a_note_names_only_what_can_be_read() {
        let lost = ["f3: a note names something that the model cannot see"];
        for pointers in [vec![], vec![(FragmentId::new(1), "result f1".to_owned())]] {
            let note = Rendering { pointers, ..Rendering::clone(&text(Loss::Nothing, &[1]).unwrap()) };
            check(|plan| plan.renderings[3] = Some(Arc::new(note)), &lost);
        }
        let in_another_form = |plan: &mut Plan| {
            plan.renderings[1..4].clone_from_slice(&[
                text(Loss::Nothing, &[]),
                sent(Body::Dropped, Loss::Waived, &[]),
                text(Loss::Nothing, &[1]),
            ]);
        };
        check(in_another_form, &lost);
    }

    #[test]
    fn a_round_is_folded_whole_and_under_an_index() {
        let part =
            |kind, role| Arc::new(Fragment { kind, role, call_id: Some("c".into()), ..Fragment::default() });
        let round = [part(Kind::Call, Role::Assistant), part(Kind::Result, Role::Tool)];
        let history: History =
            [[Arc::default(), Arc::default()], round.clone(), round].concat().into_iter().collect();
        let faults = |folded: &[(usize, Body)]| {
            let mut plan = Plan { renderings: vec![None; 6], recall: true, ..Plan::default() };
            for (at, body) in folded {
                let rendering = Rendering::new(body.clone(), Tokens(0), Loss::Text { names: 1.0 });
                plan.renderings[*at] = Some(Arc::new(Rendering { pass: FOLD.into(), ..rendering }));
            }
            let constraints = Constraints {
                before: &plan,
                bound: 0,
                given: &[],
                markers: 0,
                long_first: false,
                marks_end: false,
            };
            verify(&history, &plan, &constraints).iter().map(Violation::to_string).collect::<String>()
        };
        let index = || Body::Index("calls".into());
        assert_eq!(faults(&[(2, Body::Dropped), (3, index())]), "");
        let as_result = || Body::Text("calls".into());
        assert_eq!(faults(&[(3, as_result())]), "");
        assert_eq!(
            faults(&[(2, Body::Dropped), (3, as_result())]),
            "f3: a call and its result are not folded together"
        );
        assert_eq!(faults(&[(2, Body::Dropped)]), "f3: a call and its result are not folded together");
        assert_eq!(faults(&[(2, Body::Dropped), (3, Body::Dropped)]), "f3: folded without an index");
        assert_eq!(faults(&[(4, Body::Dropped), (5, index())]), "f5: the newest round is folded");
        assert_eq!(faults(&[(1, Body::Dropped)]), "f1: the rendering does not suit the fragment");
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
        let reshown = Reshown {
            image: FragmentId::new(1),
            ahead_of: FragmentId::new(3),
            tokens: Tokens(1),
            passing: false,
        };
        check(|plan| plan.reshown.push(reshown), &["f1: shown again, but not an earlier image"]);
    }
}
