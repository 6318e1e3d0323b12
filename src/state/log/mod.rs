//! The state of each conversation after each of its replies, as a log of steps.
//!
//! A [`Step`] holds what one turn changed, names those before it, and never changes itself. So forks share their past,
//! and a retry or a refused request harms nothing. Memory is the working copy. A store, if there is one, is how the
//! log outlives the process or reaches another, and nothing here waits for it: [`Load`] and [`Save`] are the caller's
//! to run.

mod entry;
mod jobs;
mod memory;
mod origin;
mod released;
mod search;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tersec_backends::HistoryKey;

pub use self::entry::ConversationId;
pub(crate) use self::entry::ServerReply;
use self::entry::{Checkpointed, Entry, Key, Pointer, Step, StepId};
pub use self::jobs::{Load, Loaded, Save, Saved};
use self::memory::{Memory, Node};
pub(crate) use self::origin::Origin;
pub(crate) use self::search::{Missing, Search};
use crate::compile::conversation::Conversation;
use crate::store::link::Link;
use crate::store::{self, Store};

/// A step names this many before it, so that a log is read in few round trips, and past any that are lost.
const NAMED: usize = 16;
/// A checkpoint is written once the log has grown by this share, which keeps the average cost of a turn level.
const CHECKPOINT_SHARE: u64 = 4;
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
    /// The reply so far, if the caller will ask for the rest with a token alone.
    pub unfinished: Vec<String>,
    pub server_reply: Option<(HistoryKey, ServerReply)>,
    pub request_bytes: usize,
    /// When the request was made, in seconds.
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
        let FinishedTurn { origin, mut conversation, keys, at, .. } = turn;
        let change = conversation.state.take_change();
        let parent = if change.is_whole() { None } else { origin.node().cloned() };
        let depth = origin.node().map_or(0, |node| node.step.depth + 1);
        let last_checkpoint = parent.as_ref().map(|parent| parent.step.checkpointed);
        let needs_checkpoint = last_checkpoint.is_some_and(|last| self.is_checkpoint_due(last, depth, at));
        let step = Arc::new(Step {
            conversation: origin.id.clone(),
            is_held_out: origin.is_held_out,
            depth,
            earlier: parent.as_ref().map_or(Vec::new(), |parent| parent.lineage().take(NAMED).collect()),
            checkpointed: match last_checkpoint {
                Some(last) if !needs_checkpoint => last,
                _ => Checkpointed { depth, at },
            },
            prompt: origin.prompt,
            earlier_prompts: origin.earlier_prompts.clone(),
            unfinished: turn.unfinished,
            change,
        });
        let text = entry::write(&*step);
        let id = StepId::of(&text);
        let node = Arc::new(Node::new(id, Arc::clone(&step), parent.clone()));
        let bytes = text.len();

        // A reader follows a key to its step, so the step is written first.
        let mut entries = vec![Entry { key: Key::Step(id), text }];
        entries.extend(keys.iter().map(|&key| Entry::new(Key::Reply(key), &Pointer { to: id })));
        let others =
            Vec::from_iter(turn.server_reply.map(|(key, reply)| Entry::new(Key::ServerReply(key), &reply)));
        entries.extend_from_slice(&others);
        if needs_checkpoint {
            entries.push(Entry::new(Key::Checkpoint(id), &step.with_change(conversation.state.whole())));
        }

        let mut memory = self.memory();
        memory.add_step(&node, &keys, bytes);
        memory.add_entries(others);
        let evicted = memory.add_warm(id, conversation, turn.request_bytes);
        // Freeing a conversation takes a while, which other exchanges need not wait for.
        drop(memory);
        drop(evicted);

        let depends_on = if needs_checkpoint { None } else { parent };
        Some(Save::new(Arc::clone(self.link.as_ref()?), entries, depends_on))
    }

    /// A checkpoint bounds what a reader has to load, and how old the entries are that a live conversation needs.
    fn is_checkpoint_due(&self, last: Checkpointed, depth: u64, at: u64) -> bool {
        let Some(link) = &self.link else { return false };
        let has_grown = depth.saturating_sub(last.depth)
            >= FEWEST_STEPS_PER_CHECKPOINT.max(last.depth / CHECKPOINT_SHARE);
        has_grown || at.saturating_sub(last.at) >= store::grace(link.lifetime()).as_secs().max(1)
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        self.memory.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
