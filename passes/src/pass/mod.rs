//! The passes. Each is a file here with one [`Pass`] in it, and a line in the list below.

use std::sync::Arc;

use tersec_ir::{Body, Fragment, Kind, Loss, Rendering, TERSE, Tokens};

use crate::custom::{CustomPass, PassFailure};
use crate::facts::Facts;
use crate::input::{Input, Pass, Stage};
use crate::text::lines::{self, Line};
use crate::text::note::{self, OPENING};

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
    document,
    fold,
    defer,
    picture,
    downscale,
}

pub(crate) use fold::short_call;

/// A rendering that saves less is not worth reading differently.
const LEAST_SAVING: Tokens = Tokens(8);

/// Runs the passes of one stage on a fragment.
pub(crate) fn offers(stage: Stage, mut input: Input) -> Vec<Arc<Rendering>> {
    let fragment = input.fragment;
    if is_left_alone(stage, &input) {
        return Vec::new();
    }
    for (&name, pass) in PASSES.iter().zip(ALL) {
        // The caller knows its own content best, so nothing competes with its terse form.
        let has_terse_form = fragment.notes.terse.is_some() && fragment.kind != Kind::Tool;
        let applies = if has_terse_form { name == TERSE } else { pass.kinds.contains(&fragment.kind) };
        // Citations name places in the text, which every other pass would move.
        let keeps_citations = name == "document" || !fragment.is_citable();
        if applies && keeps_citations && pass.stage == stage && input.enables(name) {
            // A line of an index is judged together with the rest of its round.
            let is_wanted = |offer: &Rendering| stage == Stage::Fold || is_useful(offer, fragment.tokens);
            let useful = (pass.propose)(&input).into_iter().filter(is_wanted);
            input.offers.extend(useful.map(|offer| Arc::new(Rendering { pass: name.into(), ..offer })));
        }
    }
    input.offers
}

/// Runs the program's own passes on a fragment that has arrived.
pub(crate) fn custom_offers(input: &Input) -> Vec<Result<Rendering, PassFailure>> {
    let fragment = input.fragment;
    // What a recall has brought back must not be shortened in the same way again.
    let applies = CustomPass::KINDS.contains(&fragment.kind)
        && fragment.notes.terse.is_none()
        && !input.facts.recalled
        && !fragment.is_citable();
    if !applies || is_left_alone(Stage::Arrival, input) {
        return Vec::new();
    }
    let mut offers = Vec::new();
    for pass in input.resources.policy.custom.iter().filter(|pass| input.enables(&pass.name)) {
        match pass.run(input) {
            Ok(Some(offer)) if is_useful(&offer, fragment.tokens) => offers.push(Ok(offer)),
            Ok(_) => {}
            Err(cause) => {
                offers.push(Err(PassFailure { fragment: input.id, pass: pass.name.clone(), cause }))
            }
        }
    }
    offers
}

/// Whether no pass of a stage may touch a fragment.
fn is_left_alone(stage: Stage, input: &Input) -> bool {
    let fragment = input.fragment;
    // Another tersec in front has written this. Hidden once more, it would take two recalls to get to the text.
    let is_note = fragment.kind == Kind::Result && fragment.text.starts_with(OPENING);
    let loads_tool = input.facts.call.is_some() && note::opens_with_definition(&fragment.text);
    // A fold leaves a fragment out whole, so it can take one that is sealed.
    (fragment.sealed || fragment.unseen) && stage != Stage::Fold
        || input.facts.pinned
        || is_note
        || loads_tool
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
        Body::Deferred { .. } => is_shorter,
        _ => true,
    }
}
