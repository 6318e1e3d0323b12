//! The state of each conversation after each of its replies, as a log of steps.
//!
//! A [`Step`] holds what one turn changed, names those before it, and never changes itself. So forks share their past,
//! and a retry or a refused request harms nothing. Memory is the working copy. A store, if there is one, is how the
//! log outlives the process or reaches another, and nothing here waits for it: [`Load`] and [`Save`] are the caller's
//! to run.

mod archives;
mod entry;
mod jobs;
mod memory;
mod origin;
mod released;
mod search;
mod sessions;
mod uses;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tersec_backends::HistoryKey;
use tersec_ir::Digest;

pub(crate) use self::archives::Summary;
pub use self::entry::ConversationId;
use self::entry::{Archived, Checkpointed, EntryId, Key, Pointer, Step};
pub(crate) use self::entry::{Entry, ServerReply};
use self::jobs::Earlier;
pub use self::jobs::{Load, Loaded, Save, Saved};
use self::memory::{Memory, Node};
pub(crate) use self::origin::Origin;
pub(crate) use self::search::{Missing, Search};
use self::uses::Latest;
use crate::compile::conversation::Conversation;
use crate::report::counterfactual::Track;
use crate::store::link::Link;
use crate::store::{self, Store};

/// A step names this many before it, so that a log is read in few round trips, and past any that are lost.
const NAMED: usize = 16;
/// A checkpoint is written once the log has grown by one part in so many, which keeps the average cost of a turn level.
const CHECKPOINT_SHARE: u64 = 2;
const FEWEST_STEPS_PER_CHECKPOINT: u64 = 32;
/// The bytes of steps that stay in memory, with a store to read them back from and without one.
const MEMORY_WITH_STORE: usize = 32 << 20;
const MEMORY_ALONE: usize = 256 << 20;

pub(crate) struct Log {
    memory: Mutex<Memory>,
    link: Option<Arc<Link>>,
}

/// A turn whose reply the caller has got, in whole or in part.
pub(crate) struct FinishedTurn {
    pub origin: Origin,
    pub conversation: Conversation,
    /// What the caller's next request will be found by.
    pub keys: Vec<HistoryKey>,
    pub proof: Option<Digest>,
    /// The reply so far, if the caller will ask for the rest with a token alone.
    pub unfinished: Vec<String>,
    pub server_reply: Option<(HistoryKey, ServerReply)>,
    pub summary: Option<Summary>,
    /// What a history that goes on from its reply, a summary, will find the session by.
    pub session_notes: Vec<Entry>,
    pub track: Option<Track>,
    /// The identity of the request.
    pub request: Digest,
    /// When it was made, in seconds.
    pub at: u64,
}

impl Log {
    pub fn new(store: Option<Box<dyn Store>>) -> Self {
        let bytes = if store.is_some() { MEMORY_WITH_STORE } else { MEMORY_ALONE };
        Self { memory: Mutex::new(Memory::new(bytes)), link: store.map(|store| Arc::new(Link::new(store))) }
    }

    pub fn link(&self) -> Option<&Arc<Link>> {
        self.link.as_ref()
    }

    /// Adds a turn to the working copy, and returns the job that takes it to the store.
    pub fn append(&self, turn: FinishedTurn) -> Option<Save> {
        let FinishedTurn { mut origin, mut conversation, keys, at, .. } = turn;
        let renewed_archive = self.renew_archive(&mut origin, at);
        let change = conversation.state.take_change();
        let parent = if change.is_whole() { None } else { origin.node().cloned() };
        let depth = origin.node().map_or(0, |node| node.step.depth + 1);
        let last_checkpoint = parent.as_ref().map(|parent| parent.step.checkpointed);
        let needs_checkpoint = last_checkpoint.is_some_and(|last| self.is_checkpoint_due(last, depth, at));
        let mut session_notes = turn.session_notes;
        if session_notes.is_empty() && (parent.is_none() || needs_checkpoint) {
            session_notes.extend(origin.session_key.map(|key| origin.session.note(key)));
        }
        let step = Arc::new(Step {
            session: Some(origin.session.id).filter(|session| *session != origin.id),
            conversation: origin.id,
            is_held_out: origin.session.is_held_out,
            is_drawn: origin.session.is_drawn,
            depth,
            at,
            earlier: parent.as_ref().map_or(Vec::new(), |parent| parent.lineage().take(NAMED).collect()),
            checkpointed: match last_checkpoint {
                Some(last) if !needs_checkpoint => last,
                _ => Checkpointed { depth, at },
            },
            prompt: origin.prompt,
            earlier_prompts: origin.earlier_prompts,
            proof: turn.proof,
            unfinished: turn.unfinished,
            archived: origin.archived,
            track: turn.track,
            change,
        });
        let text = entry::write(&*step);
        let id = EntryId::of(&text);
        let step_bytes = text.len();

        // A reader follows a key to its step, so the step is written first.
        let mut entries = vec![Entry { key: Key::Step(id), text }];
        entries.extend(keys.iter().map(|&key| Entry::new(Key::Reply(key), &Pointer { to: id })));
        entries.extend(renewed_archive);
        if needs_checkpoint {
            entries.push(Entry::new(Key::Checkpoint(id), &step.with_change(conversation.state.whole())));
        }

        let latest = [Entry::new(
            Key::Latest(step.conversation.clone()),
            &Latest { request: turn.request, step: id, at },
        )];

        let mut memory = self.memory();
        memory.add_entries(&latest);
        entries.extend(latest);
        memory.add_step(&Arc::new(Node::new(id, step, parent.clone())), &keys, step_bytes);
        if let Some((key, reply)) = turn.server_reply {
            let entry = [Entry::new(Key::ServerReply(key), &reply)];
            memory.add_entries(&entry);
            entries.extend(entry);
        }
        if let Some(summary) = turn.summary {
            entries.extend(summary.remember(&mut memory));
        }
        memory.add_entries(&session_notes);
        entries.extend(session_notes);
        let evicted = memory.add_warm(id, conversation);
        // Freeing a conversation takes a while, which other exchanges need not wait for.
        drop(memory);
        drop(evicted);

        let earlier = Earlier {
            parent: if needs_checkpoint { None } else { parent },
            archive: origin.archived.map(|archived| archived.id).zip(origin.archive),
        };
        Some(Save::new(Arc::clone(self.link.as_ref()?), entries, earlier))
    }

    /// A checkpoint bounds what a reader has to load, and how old the entries are that a live conversation needs.
    fn is_checkpoint_due(&self, last: Checkpointed, depth: u64, at: u64) -> bool {
        let most_steps = FEWEST_STEPS_PER_CHECKPOINT.max(last.depth / CHECKPOINT_SHARE);
        self.link.is_some() && depth.saturating_sub(last.depth) >= most_steps || self.is_aging(last.at, at)
    }

    /// The archive of a conversation that goes on is written again before it would expire.
    fn renew_archive(&self, origin: &mut Origin, at: u64) -> Option<Entry> {
        let Archived { id, .. } = origin.archived.filter(|archived| self.is_aging(archived.at, at))?;
        let text = origin.archive.as_ref()?.save();
        origin.archived = Some(Archived { id, at });
        Some(Entry { key: Key::Archive(id), text })
    }

    /// Whether an entry that was `written` then would expire before a conversation that has a reply `now`.
    fn is_aging(&self, written: u64, now: u64) -> bool {
        let Some(link) = &self.link else { return false };
        now.saturating_sub(written) >= store::grace(link.lifetime()).as_secs().max(1)
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
