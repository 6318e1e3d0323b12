//! Archives in the log: what was hidden when a caller replaced its history by a summary.
//!
//! The turn that writes a summary stores its archive, and a [`SummaryNote`] under each key by which the next history
//! may find it. That history begins a new conversation, whose steps name the archive.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tersec_backends::{Document, Format, Phrases, SummarySample, Trail};

use super::entry::{Archived, Entry, EntryId, Key};
use super::origin::Origin;
use super::search::{Search, Searched};
use crate::recall::Archive;

/// A summary that the model has just written.
pub(crate) struct Summary {
    entries: Vec<Entry>,
    id: EntryId,
    archive: Arc<Archive>,
}

#[derive(Serialize, Deserialize)]
struct SummaryNote {
    archive: Archived,
    sample: SummarySample,
}

impl Summary {
    /// `reply` holds the summary, and was asked for at `at` seconds by a request with `trail`.
    pub fn new(archive: Archive, reply: &[Arc<str>], trail: &Trail, at: u64) -> Self {
        let text = archive.save();
        let id = EntryId::of(&text);
        let note = SummaryNote { archive: Archived { id, at }, sample: SummarySample::of(reply) };
        let by_phrase = note.sample.clues().iter().map(|&phrase| trail.key_of_phrase(phrase));
        let mut entries = vec![Entry { key: Key::Archive(id), text }];
        entries.extend(
            trail
                .key_of_session()
                .into_iter()
                .chain(by_phrase)
                .map(|key| Entry::new(Key::Summary(key), &note)),
        );
        Self { entries, id, archive: Arc::new(archive) }
    }

    /// Puts it in `memory`, and returns the entries for the store.
    pub(super) fn remember(self, memory: &mut super::Memory) -> Vec<Entry> {
        if let [archive, notes @ ..] = &self.entries[..] {
            memory.add_archive(self.id, self.archive, archive.text.len());
            memory.add_entries(notes);
        }
        self.entries
    }
}

impl Search {
    /// Gives `origin` its archive: that of a summary which `request` goes on from, or else the one that it had.
    pub fn inherit(
        &mut self,
        origin: &mut Origin,
        trail: &Trail,
        request: &Document,
        format: Format,
    ) -> Searched<()> {
        // A history that goes on from its last reply cannot have been replaced since.
        if !origin.is_current && !origin.session.is_held_out {
            origin.archived = self.summary(trail, request, format)?.or(origin.archived);
        }
        let Some(Archived { id, .. }) = origin.archived else { return Ok(()) };
        origin.archive = self.memory().archive(id);
        if origin.archive.is_some() {
            return Ok(());
        }
        let key = Key::Archive(id);
        self.need([&key])?;
        if let Some(text) = self.text(&key) {
            let bytes = text.len();
            let opened = Archive::open(text).map(Arc::new);
            origin.archive = self.or_note(opened);
            if let Some(archive) = &origin.archive {
                self.memory().add_archive(id, Arc::clone(archive), bytes);
            }
        }
        Ok(())
    }

    fn summary(&mut self, trail: &Trail, request: &Document, format: Format) -> Searched<Option<Archived>> {
        let phrases = Phrases::of(request, format);
        let by_session = trail.key_of_session().map(Key::Summary);
        let by_phrase: Vec<_> =
            phrases.clues.iter().map(|&phrase| Key::Summary(trail.key_of_phrase(phrase))).collect();
        self.need(by_session.iter().chain(&by_phrase))?;

        let mut notes: Vec<SummaryNote> = by_phrase.iter().flat_map(|key| self.read_both(key)).collect();
        notes.retain(|note| phrases.hold(&note.sample));
        if let Some(key) = &by_session {
            notes.extend(self.read_both(key));
        }
        // A later archive takes in the earlier ones.
        Ok(notes.into_iter().map(|note| note.archive).max_by_key(|archive| archive.at))
    }
}
