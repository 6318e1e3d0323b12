//! The caller's own terse form, on a fragment of any kind.

use tersec_ir::{Kind, Loss, Rendering};

use crate::input::{Input, Pass, Stage};

pub(super) const PASS: Pass =
    Pass { kinds: &[], stage: Stage::Arrival, propose: |input| Vec::from_iter(propose(input)) };

fn propose(input: &Input) -> Option<Rendering> {
    let terse = input.fragment.notes.terse.as_ref()?;
    let text = terse.text.get();
    if input.fragment.kind == Kind::Call {
        // Arguments must stay a JSON object, and can hold no note.
        let is_object = serde_json::from_str::<serde_json::Map<_, _>>(text).is_ok();
        if !is_object || terse.chance.is_some() {
            return None;
        }
    }
    Some(match (terse.chance, input.fragment.notes.loses) {
        (Some(chance), _) => {
            input.counted(format!("{text}\n{}", input.hidden("full version")), Loss::Detail { chance })
        }
        (None, Some(share)) if share > 0.0 => input.counted(text.to_owned(), Loss::Nuance { share }),
        (None, _) => input.counted(text.to_owned(), Loss::Nothing),
    })
}
