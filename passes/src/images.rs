//! What is known of images without looking at them: their descriptions, and the turn to score them for.

use tersec_ir::{FragmentId, History, ImageToScore, Kind, Role, Turn};

use crate::facts::Facts;
use crate::text::note;

pub(crate) const LONGEST_DESCRIPTION: usize = 600;
const LONGEST_BORROWED: usize = 120;
/// How far from an image its neighbouring text is looked for.
const REACH: usize = 8;
/// Only this many of the newest images are scored; older ones are left to their age.
const MOST_SCORED: usize = 64;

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

/// The turn made of the fragments from `sent` on. With nothing to judge there is none: the wake gate.
pub(crate) fn turn<'a>(
    history: &'a History,
    facts: &'a [Facts],
    images: &[FragmentId],
    sent: usize,
    live: bool,
) -> Option<Turn<'a>> {
    let says = |id: &FragmentId, role| {
        history[*id].kind == Kind::Message && history[*id].role == role && !history[*id].notes.volatile
    };
    let images = &images[images.len().saturating_sub(MOST_SCORED)..];
    let newest = *images.last()?;
    let words = history.ids().skip(sent).filter(|id| says(id, Role::User)).map(|id| &*history[id].text);
    let message = words.collect::<Vec<_>>().join("\n");
    if message.is_empty() && newest.index() < sent {
        return None;
    }
    let candidate = |&id: &FragmentId| ImageToScore {
        id,
        digest: history[id].digest,
        description: &facts[id.index()].label,
        described: history[id].notes.description.is_some(),
        scorer: history[id].notes.scorer.as_deref(),
        age: history.turns() - facts[id.index()].turn,
        previous_score: facts[id.index()].score.as_ref().map(|(score, _)| score.value),
    };
    let (earlier, arriving) = images.iter().map(candidate).partition(|image| image.id.index() < sent);
    let last =
        |role, end| history.ids().take(end).rfind(|id| says(id, role)).map_or("", |id| &*history[id].text);
    let previous_message = last(Role::User, sent);
    let previous_reply = last(Role::Assistant, history.len());
    Some(Turn { message, previous_message, previous_reply, earlier, arriving, live })
}
