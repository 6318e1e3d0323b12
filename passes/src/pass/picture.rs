//! An image as its description.

use std::sync::Arc;

use tersec_ir::{FragmentId, History, Kind, Loss, Rendering, Role};

use super::Input;
use crate::note;

pub(crate) const LONGEST_DESCRIPTION: usize = 600;
const LONGEST_BORROWED: usize = 120;
/// How far from an image its neighbouring text is looked for.
const REACH: usize = 8;

pub(super) fn offer(input: &Input) -> Option<Arc<Rendering>> {
    input.offer(
        "picture",
        format!("{} {}", input.hidden("image"), input.facts.label),
        Loss::Pixels,
        Vec::new(),
    )
}

/// The caller's description, or else one made from the nearest text that came with the image.
pub(crate) fn describe(history: &History, id: FragmentId, first_new: usize, ordinal: usize) -> String {
    if let Some(description) = &history[id].notes.description {
        return note::quoted(description, LONGEST_DESCRIPTION);
    }
    let sides =
        (1..=REACH).flat_map(|distance| [id.index().checked_sub(distance), Some(id.index() + distance)]);
    let near =
        sides.flatten().filter(|index| (first_new..history.len()).contains(index)).map(FragmentId::new);
    let speaks = |&other: &FragmentId| {
        let fragment = &history[other];
        let is_text = matches!(fragment.kind, Kind::Message | Kind::Result | Kind::Data)
            && fragment.role != Role::Assistant;
        is_text && history.turn_of(other) == history.turn_of(id) && !fragment.text.trim().is_empty()
    };
    match near.into_iter().find(speaks) {
        Some(other) => {
            format!("Image {ordinal}, sent with: {}", note::quoted(&history[other].text, LONGEST_BORROWED))
        }
        None => format!("Image {ordinal}"),
    }
}
