//! The one migration: what earlier releases left in a store is read here, and the next step holds it whole.
//!
//! Entries of version 1 are edits to the text of a saved state. Before those, a store held whole states.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use tersec_backends::{Document, Format, ReleasedKeys, Trail, whole_state_keys};

use super::entry::{ConversationId, Key, ServerReply};
use super::origin::{Origin, Source};
use super::search::{Search, Searched};
use crate::state::envelope::damaged;

#[derive(Deserialize)]
struct Pointer {
    to: String,
}

/// The part of an entry that leads to those before it.
#[derive(Deserialize)]
struct Lineage {
    depth: usize,
    /// The latest first.
    earlier: Vec<String>,
}

#[derive(Deserialize)]
struct Entry {
    conversation: ConversationId,
    held_out: bool,
    /// Each is a byte offset in the text before, the length to take out there, and what to put in.
    edits: Vec<(usize, usize, String)>,
}

impl Search {
    /// The state that the first release's Python package kept whole, for a conversation that is now `new`.
    pub fn whole_state(&mut self, request: &Document, format: Format, new: Origin) -> Searched<Origin> {
        if self.is_alone() {
            return Ok(new);
        }
        let keys: Vec<_> = whole_state_keys(format, request).into_iter().map(Key::Released).collect();
        self.need(&keys)?;
        Ok(match keys.iter().find_map(|key| self.text(key)) {
            Some(state) => Origin { source: Source::Released(state.into()), ..new },
            None => new,
        })
    }
}

pub(super) fn pointer_keys(keys: &ReleasedKeys, trail: &Trail, reply: usize) -> Vec<Key> {
    keys.keys(trail, reply).iter().map(|key| Key::Released(format!("reply:{key}"))).collect()
}

pub(super) fn alias_key(id: &str) -> Key {
    Key::Released(format!("alias:{id}"))
}

pub(super) fn alias(search: &mut Search, key: &Key) -> Option<ServerReply> {
    read(search, key).map(|Pointer { to }| ServerReply { id: to, answers: Vec::new() })
}

/// The state that the first of `pointers` leads to.
pub(super) fn origin(search: &mut Search, pointers: &[Key], trail: &Trail) -> Searched<Option<Origin>> {
    let Some(Pointer { to }) = pointers.iter().find_map(|key| read(search, key)) else { return Ok(None) };
    let mut newest_first = Vec::new();
    let mut wanted = vec![to];
    let mut depth = usize::MAX;
    while !wanted.is_empty() {
        let keys: Vec<_> = wanted.iter().map(|id| Key::Released(format!("state:{id}"))).collect();
        search.need(&keys)?;
        let oldest = keys.last().and_then(|key| read::<Lineage>(search, key));
        let Some(oldest) = oldest.filter(|oldest| oldest.depth < depth) else { return Ok(None) };
        depth = oldest.depth;
        wanted = oldest.earlier;
        newest_first.extend(keys);
    }
    Ok(replay(search, &newest_first, trail))
}

fn replay(search: &mut Search, newest_first: &[Key], trail: &Trail) -> Option<Origin> {
    let mut origin = Origin::new(trail, 0, 0.0);
    let mut state = String::new();
    for key in newest_first.iter().rev() {
        let entry: Entry = read(search, key)?;
        for (start, length, new) in entry.edits.iter().rev() {
            let span = *start..start.checked_add(*length)?;
            state.get(span.clone())?;
            state.replace_range(span, new);
        }
        origin.session.id = entry.conversation.clone();
        origin.session.is_held_out = entry.held_out;
        origin.id = entry.conversation;
    }
    Some(Origin { source: Source::Released(state), proof: trail.proof(), ..origin })
}

fn read<T: DeserializeOwned>(search: &mut Search, key: &Key) -> Option<T> {
    let read = serde_json::from_str(search.text(key)?).map_err(damaged);
    search.or_note(read)
}
