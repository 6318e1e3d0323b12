//! The caller's own terse form.

use std::sync::Arc;

use tersec_ir::{Loss, Rendering};

use super::Input;

pub(super) fn offer(input: &Input) -> Option<Arc<Rendering>> {
    let terse = input.fragment.notes.terse.as_ref()?;
    let (text, loss) = match terse.chance {
        None => (terse.text.get().to_owned(), Loss::Nothing),
        Some(chance) => {
            (format!("{}\n{}", terse.text.get(), input.hidden("full version")), Loss::Detail { chance })
        }
    };
    input.offer("terse", text, loss, Vec::new())
}
