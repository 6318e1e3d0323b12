//! The caller's own terse form, on a fragment of any kind.

use tersec_ir::{Kind, Loss, Rendering};

use crate::input::{Input, Pass, Stage};

pub(super) const PASS: Pass =
    Pass { kinds: &[], stage: Stage::Arrival, propose: |input| Vec::from_iter(propose(input)) };

fn propose(input: &Input) -> Option<Rendering> {
    let terse = input.fragment.notes.terse.as_ref()?;
    let text = terse.text.get();
    let is_arguments =
        || terse.chance.is_none() && serde_json::from_str::<serde_json::Map<_, _>>(text).is_ok();
    (input.fragment.kind != Kind::Call || is_arguments()).then_some(())?;
    Some(match terse.chance {
        None => {
            let share = input.fragment.notes.loses.filter(|&share| share > 0.0);
            input.rendering(text.to_owned(), share.map_or(Loss::Nothing, |share| Loss::Nuance { share }))
        }
        Some(chance) => {
            input.rendering(format!("{text}\n{}", input.hidden("full version")), Loss::Detail { chance })
        }
    })
}
