//! The working copy of the log. It forgets whole conversations, so a busy one never loses its early steps.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tersec_backends::HistoryKey;

use super::entry::{ConversationId, Entry, EntryId, Key, Step};
use crate::compile::conversation::Conversation;
use crate::recall::Archive;
use crate::store::bounded::Bounded;

/// About the memory that warm conversations may take, and the least that one counts for.
const WARM_BYTES: usize = 256 << 20;
const LEAST_WARM_BYTES: usize = WARM_BYTES / 256;
/// The bytes of entries that belong to no step.
const ENTRY_BYTES: usize = 32 << 20;
const ARCHIVE_BYTES: usize = 64 << 20;
/// What a key costs in the maps, about.
const KEY_BYTES: usize = 128;

pub(super) struct Memory {
    /// By their own keys, and by those of their replies.
    nodes: FxHashMap<Key, Arc<Node>>,
    /// The keys in `nodes` that each conversation has.
    conversations: Bounded<ConversationId, Vec<Key>>,
    /// Conversations as they stand after a step. One that is here need not be read and lowered again.
    warm: Bounded<EntryId, Conversation>,
    entries: Bounded<Key, String>,
    archives: Bounded<EntryId, Arc<Archive>>,
}

/// A step, linked to the one before it.
pub(crate) struct Node {
    pub id: EntryId,
    pub step: Arc<Step>,
    /// The nearest earlier step that there is. A step that holds the whole state needs none.
    parent: Option<Arc<Node>>,
    /// No step before it is lost.
    pub is_intact: bool,
}

impl Memory {
    pub fn new(bytes: usize) -> Self {
        Self {
            nodes: FxHashMap::default(),
            conversations: Bounded::new(bytes),
            warm: Bounded::new(WARM_BYTES),
            entries: Bounded::new(ENTRY_BYTES),
            archives: Bounded::new(ARCHIVE_BYTES),
        }
    }

    pub fn node(&self, key: &Key) -> Option<Arc<Node>> {
        self.nodes.get(key).cloned()
    }

    /// Adds a step whose text has `bytes`, as the state after the reply that has `keys`.
    pub fn add_step(&mut self, node: &Arc<Node>, keys: &[HistoryKey], bytes: usize) {
        let conversation = &node.step.conversation;
        let (mut owned, weight) = self.conversations.take_weighed(conversation).unwrap_or_default();
        for key in keys.iter().copied().map(Key::Reply).chain([Key::Step(node.id)]) {
            self.nodes.insert(key.clone(), Arc::clone(node));
            owned.push(key);
        }
        let weight = weight + size_of::<Step>() + bytes + KEY_BYTES * (keys.len() + 1);
        for (evicted, keys) in self.conversations.put(conversation.clone(), owned, weight) {
            for key in keys {
                // A later conversation with the same history may have taken the key over.
                if self.nodes.get(&key).is_some_and(|node| node.step.conversation == evicted) {
                    self.nodes.remove(&key);
                }
            }
        }
    }

    pub fn entry(&mut self, key: &Key) -> Option<String> {
        self.entries.get(key).cloned()
    }

    pub fn add_entries(&mut self, entries: &[Entry]) {
        for Entry { key, text } in entries {
            self.entries.put(key.clone(), text.clone(), text.len() + KEY_BYTES);
        }
    }

    pub fn archive(&mut self, id: EntryId) -> Option<Arc<Archive>> {
        self.archives.get(&id).cloned()
    }

    pub fn add_archive(&mut self, id: EntryId, archive: Arc<Archive>, bytes: usize) {
        self.archives.put(id, archive, bytes);
    }

    pub fn take_warm(&mut self, id: EntryId) -> Option<Conversation> {
        self.warm.take_weighed(&id).map(|(conversation, _)| conversation)
    }

    /// Returns those that make room for it.
    pub fn add_warm(&mut self, id: EntryId, conversation: Conversation) -> Vec<(EntryId, Conversation)> {
        // Text is held several times over. An image is held once, but is quick to read again, so it gives way sooner.
        let (request_bytes, text_bytes) = conversation.sizes();
        self.warm.put(id, conversation, LEAST_WARM_BYTES.max(3 * request_bytes + text_bytes))
    }
}

impl Node {
    pub fn new(id: EntryId, step: Arc<Step>, parent: Option<Arc<Self>>) -> Self {
        let follows_on = |parent: &Arc<Self>| parent.is_intact && step.earlier.first() == Some(&parent.id);
        let is_intact = step.change.is_whole() || parent.as_ref().is_some_and(follows_on);
        Self { id, step, parent, is_intact }
    }

    /// This node and those before it, the newest first.
    pub fn ancestry(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |node| node.parent.as_deref())
    }

    /// The ids of this step and of those that it names.
    pub fn lineage(&self) -> impl Iterator<Item = EntryId> {
        [self.id].into_iter().chain(self.step.earlier.iter().copied())
    }
}

/// In a loop, since a long log would overflow the stack.
impl Drop for Node {
    fn drop(&mut self) {
        let mut next = self.parent.take();
        while let Some(mut node) = next.and_then(Arc::into_inner) {
            next = node.parent.take();
        }
    }
}
