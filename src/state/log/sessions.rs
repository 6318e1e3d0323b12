//! Sessions: the conversations that make up one piece of a user's work, and are held out together or not at all.
//!
//! An agent's side calls, its subagents and what follows a summary each begin a conversation of their own. They find
//! their session by the name that their requests give it, or else by the summary that they go on from.

use serde::{Deserialize, Serialize};
use tersec_backends::{Document, Format, HistoryKey, Phrases, SummarySample, Trail};
use tersec_ir::Digest;

use super::entry::{ConversationId, Entry, Key};
use super::origin::Origin;
use super::search::{Search, Searched};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Session {
    pub id: ConversationId,
    pub is_held_out: bool,
    /// Lots were drawn for that, so it can be compared with others for which they were.
    pub is_drawn: bool,
}

#[derive(Serialize, Deserialize)]
struct SessionNote {
    session: Session,
    /// The summary, if the note is stored under a phrase of one.
    sample: Option<SummarySample>,
    /// The agent has just had its history summed up.
    #[serde(default)]
    has_summary: bool,
}

impl Session {
    /// The session that `number` stands for. Every worker draws the same lot for it.
    pub(super) fn new(number: u64, trail: &Trail, holdout: f64) -> Self {
        // A history that has replies may have been compiled before, and then cannot go out as it stands.
        let is_drawn = holdout > 0.0 && trail.replies() == 0;
        let lot = number as f64 / u64::MAX as f64;
        Self {
            id: format!("{number:016x}").as_str().into(),
            is_held_out: is_drawn && lot < holdout,
            is_drawn,
        }
    }

    /// The entry by which a request that names it finds it.
    pub(super) fn note(&self, key: HistoryKey) -> Entry {
        Entry::new(
            Key::Session(key),
            &SessionNote { session: self.clone(), sample: None, has_summary: false },
        )
    }
}

impl Origin {
    /// The entries by which a history that goes on from `summary` finds this session. `trail` is that of the request for it.
    pub fn session_notes(&self, summary: SummarySample, trail: &Trail) -> Vec<Entry> {
        let note = |sample| SessionNote { session: self.session.clone(), sample, has_summary: true };
        let keys: Vec<_> = summary.clues().iter().map(|&phrase| trail.key_of_phrase(phrase)).collect();
        let with_sample = note(Some(summary));
        let by_phrase = keys.into_iter().map(|key| Entry::new(Key::Session(key), &with_sample));
        by_phrase.chain(self.session_key.map(|key| Entry::new(Key::Session(key), &note(None)))).collect()
    }
}

impl Search {
    /// Puts a conversation that is new into its session, which the request may give a `name`.
    pub fn join_session(
        &mut self,
        origin: &mut Origin,
        name: Option<&str>,
        trail: &Trail,
        request: &Document,
        format: Format,
        holdout: f64,
    ) -> Searched<()> {
        origin.session_key = name.map(|name| trail.key_of_handle(name));
        if origin.has_state() {
            return Ok(());
        }
        let phrases = Phrases::of(request, format);
        let by_phrase = phrases.clues.iter().map(|&phrase| trail.key_of_phrase(phrase));
        let keys: Vec<_> = by_phrase.chain(origin.session_key).map(Key::Session).collect();
        self.need(&keys)?;

        let notes: Vec<SessionNote> = keys.iter().flat_map(|key| self.read_both(key)).collect();
        let applies = |note: &SessionNote| note.sample.as_ref().is_none_or(|sample| phrases.hold(sample));
        if let Some(note) = notes.into_iter().find(applies) {
            origin.session = note.session;
            origin.follows_summary = note.has_summary;
        } else if let Some(name) = name {
            origin.session = Session::new(Digest::of(name).0, trail, holdout);
        }
        Ok(())
    }
}
