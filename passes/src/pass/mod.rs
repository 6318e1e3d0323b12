//! The passes. Each is a file here with one [`Pass`] in it, and a line in the list below.

use std::sync::Arc;

use tersec_ir::{Body, Fragment, Kind, Loss, Rendering, TERSE, Tokens};

use crate::facts::Facts;
use crate::input::{Input, Pass, Stage};
use crate::text::lines::{self, Line};
use crate::text::note::OPENING;

/// Declares the passes' modules and lists them. A pass has the name of its file.
macro_rules! passes {
    ($($name:ident,)*) => {
        $(mod $name;)*
        /// The names of the passes, in the order in which they run.
        pub const PASSES: &[&str] = &[$(stringify!($name)),*];
        const ALL: &[Pass] = &[$($name::PASS),*];
    };
}

passes! {
    terse,
    data,
    gutter,
    prefix,
    terminal,
    repeats,
    stub,
    fold,
    picture,
    downscale,
}

pub(crate) use fold::short_call;

/// A rendering that saves less is not worth reading differently.
const LEAST_SAVING: Tokens = Tokens(8);

/// Runs the passes of one stage on a fragment.
pub(crate) fn offers(stage: Stage, mut input: Input) -> Vec<Arc<Rendering>> {
    let fragment = input.fragment;
    // Another tersec in front has written this. Hidden once more, it would take two recalls to get to the text.
    let is_note = fragment.kind == Kind::Result && fragment.text.starts_with(OPENING);
    // A fold leaves a fragment out whole, so it can take one that is sealed.
    if (fragment.sealed || fragment.unseen) && stage != Stage::Fold || input.facts.pinned || is_note {
        return Vec::new();
    }
    for (&name, pass) in PASSES.iter().zip(ALL) {
        // The caller knows its own content best, so nothing competes with its terse form.
        let applies =
            if fragment.notes.terse.is_some() { name == TERSE } else { pass.kinds.contains(&fragment.kind) };
        if applies && pass.stage == stage && input.enables(name) {
            // A line of an index is judged together with the rest of its round.
            let is_wanted = |offer: &Rendering| stage == Stage::Fold || is_useful(offer, fragment.tokens);
            let useful = (pass.propose)(&input).into_iter().filter(is_wanted);
            input.offers.extend(useful.map(|offer| Arc::new(Rendering { pass: name.into(), ..offer })));
        }
    }
    input.offers
}

/// The text that the `data` pass has offered, if it has.
pub(crate) fn data_among(offers: &[Arc<Rendering>]) -> Option<&str> {
    offers.iter().find_map(|offer| match &offer.body {
        Body::Text(text) if offer.pass == "data" => Some(&**text),
        _ => None,
    })
}

/// The lines of a fragment in the form that the `data` pass has offered, without what the agent added after them.
pub(crate) fn lines_as_data<'a>(facts: &'a Facts, fragment: &Fragment) -> Option<Vec<Line<'a>>> {
    let (_, tail) = facts.body_and_tail(&fragment.text);
    Some(lines::split(data_among(&facts.offers)?.strip_suffix(tail)?, false))
}

fn is_useful(offer: &Rendering, given: Tokens) -> bool {
    // Even a tiny image may have to go, to meet a limit on their number.
    let is_shorter = offer.tokens + LEAST_SAVING <= given || offer.loss == Loss::Pixels;
    match &offer.body {
        Body::Text(text) => is_shorter && !text.trim().is_empty(),
        _ => true,
    }
}
