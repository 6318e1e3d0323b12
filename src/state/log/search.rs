//! Finding the state that a request goes on from: in memory, and then in the store.
//!
//! A search does no I/O. Where it needs entries that it has not been given, it stops with [`Missing`]. The exchange has
//! them loaded and asks again from the start, which is cheap, since all that was loaded is kept.

use std::sync::{Arc, MutexGuard};

use rustc_hash::FxHashMap;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tersec_backends::{HistoryKey, ReleasedKeys, Trail};
use tersec_ir::Result;

use super::entry::{self, EntryId, Key, Pointer, ServerReply, Step};
use super::jobs::{Load, Loaded};
use super::memory::{Memory, Node};
use super::origin::{Origin, Source};
use super::{Log, released};

/// The latest replies are looked for in batches of these sizes. Nearly always the first has a state.
const BATCHES: [usize; 3] = [1, 8, 64];

pub(crate) struct Search {
    log: Arc<Log>,
    /// What the store has answered.
    texts: FxHashMap<Key, Option<String>>,
    /// The steps among that, each with the size of its text.
    steps: FxHashMap<Key, (Arc<Step>, usize)>,
    /// The store has failed or there is none, so that nothing more is asked of it.
    is_alone: bool,
    /// What could not be read.
    pub failure: Option<String>,
}

/// The entries that a search needs before it can go on.
pub(crate) struct Missing(Vec<Key>);

pub(super) type Searched<T> = std::result::Result<T, Missing>;

/// A place where the state may be.
struct Candidate {
    keys: Vec<HistoryKey>,
    released_keys: Vec<Key>,
    is_current: bool,
}

impl Search {
    pub fn new(log: Arc<Log>) -> Self {
        let is_alone = log.link().is_none();
        Self { log, texts: FxHashMap::default(), steps: FxHashMap::default(), is_alone, failure: None }
    }

    /// The job that fetches what is missing.
    pub fn load(&self, Missing(keys): Missing) -> Option<Load> {
        Some(Load::new(Arc::clone(self.log.link()?), keys))
    }

    pub fn receive(&mut self, Loaded(answer): Loaded) {
        match answer {
            Ok(entries) => self.texts.extend(entries),
            Err(cause) => self.go_on_alone(cause),
        }
    }

    /// Makes do with memory, and with what has been loaded.
    pub fn go_on_alone(&mut self, cause: String) {
        self.is_alone = true;
        self.failure = Some(cause);
    }

    /// The state after the latest reply of `trail` that has one, or after the reply that `token` was given for.
    pub fn origin(
        &mut self,
        trail: &Trail,
        token: Option<&str>,
        released: &ReleasedKeys,
    ) -> Searched<Option<Origin>> {
        let by_token = token.map(|token| Candidate {
            keys: vec![trail.key_of_handle(token)],
            released_keys: Vec::new(),
            is_current: true,
        });
        let by_reply = |index: usize| Candidate {
            keys: trail.keys(index).into_iter().chain(trail.key_of_start(index)).collect(),
            released_keys: released::pointer_keys(released, trail, index),
            is_current: index + 1 == trail.replies(),
        };
        // The first reply is tried last, so that a deep edit at least stays in its conversation.
        let reach: usize = BATCHES.iter().sum();
        let latest = (1..trail.replies()).rev().take(reach - 1);
        let first = (0..trail.replies()).take(1);
        let mut candidates = by_token.into_iter().chain(latest.chain(first).map(by_reply));
        for size in BATCHES.into_iter().chain([usize::MAX]) {
            let batch: Vec<_> = candidates.by_ref().take(size).collect();
            if let Some(origin) = self.first_of(&batch, trail)? {
                return Ok(Some(origin));
            }
        }
        Ok(None)
    }

    /// What the server holds in place of the reply that the caller knows as `id`.
    pub fn server_reply(&mut self, trail: &Trail, id: &str) -> Searched<Option<ServerReply>> {
        let key = Key::ServerReply(trail.key_of_handle(id));
        let released_key = released::alias_key(id);
        let in_memory = self.memory().entry(&key);
        if let Some(text) = in_memory {
            return Ok(self.or_note(entry::read(&text)));
        }
        self.need([&key, &released_key])?;
        Ok(self.read(&key).or_else(|| released::alias(self, &released_key)))
    }

    pub(super) fn memory(&self) -> MutexGuard<'_, Memory> {
        self.log.memory()
    }

    /// What the store has at `key`, and what memory has. Either may be the newer.
    pub(super) fn read_both<T: Serialize + DeserializeOwned>(&mut self, key: &Key) -> Vec<T> {
        let in_memory = self.memory().entry(key).and_then(|text| entry::read(&text).ok());
        in_memory.into_iter().chain(self.read(key)).collect()
    }

    pub(super) fn is_alone(&self) -> bool {
        self.is_alone
    }

    /// Stops the search until all of `keys` have been asked for.
    pub(super) fn need<'a>(&self, keys: impl IntoIterator<Item = &'a Key>) -> Searched<()> {
        let missing: Vec<_> = keys.into_iter().filter(|key| !self.texts.contains_key(key)).cloned().collect();
        if missing.is_empty() || self.is_alone { Ok(()) } else { Err(Missing(missing)) }
    }

    pub(super) fn text(&self, key: &Key) -> Option<&str> {
        self.texts.get(key)?.as_deref()
    }

    /// An entry that cannot be read counts as lost.
    pub(super) fn or_note<T>(&mut self, read: Result<T>) -> Option<T> {
        read.map_err(|cause| self.failure = Some(cause.to_string())).ok()
    }

    fn first_of(&mut self, batch: &[Candidate], trail: &Trail) -> Searched<Option<Origin>> {
        // The store is asked only about replies that are later than any in memory.
        let in_memory = batch.iter().position(|candidate| self.remembered(candidate).is_some());
        let later = &batch[..in_memory.unwrap_or(batch.len())];
        let pointers = later.iter().flat_map(|candidate| candidate.keys.iter().copied().map(Key::Reply));
        let pointers: Vec<_> = pointers.collect();
        self.need(pointers.iter().chain(later.iter().flat_map(|candidate| &candidate.released_keys)))?;

        for candidate in batch {
            let node = match self.remembered(candidate) {
                Some(node) => Some(node),
                None => self.stored(candidate)?,
            };
            if let Some(node) = node {
                return self.under_prompt(node, trail, candidate.is_current).map(Some);
            }
            if let Some(origin) = released::origin(self, &candidate.released_keys, trail)? {
                return Ok(Some(Origin { is_current: candidate.is_current, ..origin }));
            }
        }
        Ok(None)
    }

    /// With a store, a looser key is no hit: another worker may have stored the very reply, which differs in reasoning.
    fn remembered(&self, candidate: &Candidate) -> Option<Arc<Node>> {
        let memory = self.memory();
        let keys = candidate.keys.iter().map(|&key| Key::Reply(key));
        for key in keys {
            if let Some(node) = memory.node(&key) {
                return Some(node);
            }
            let is_not_stored = self.texts.get(&key).is_some_and(Option::is_none);
            if !self.is_alone && !is_not_stored {
                return None;
            }
        }
        None
    }

    fn stored(&mut self, candidate: &Candidate) -> Searched<Option<Arc<Node>>> {
        for key in candidate.keys.iter().map(|&key| Key::Reply(key)) {
            let mut node = self.memory().node(&key);
            if node.is_none()
                && let Some(Pointer { to }) = self.read(&key)
            {
                node = self.node(to)?;
            }
            if node.is_some() {
                return Ok(node);
            }
        }
        Ok(None)
    }

    /// A caller that goes back to an earlier prompt goes on from its last step under that prompt.
    fn under_prompt(&mut self, latest: Arc<Node>, trail: &Trail, is_current: bool) -> Searched<Origin> {
        let mut earlier_prompts = latest.step.earlier_prompts.iter();
        let left_at = earlier_prompts.find(|(prompt, _)| *prompt == trail.prompt()).map(|&(_, id)| id);
        let mut origin = Origin::after(latest, trail.prompt(), is_current);
        if let Some(id) = left_at
            && let Some(node) = self.node(id)?
        {
            origin.source = Source::Step(node);
            origin.is_current = false;
        }
        Ok(origin)
    }

    /// The step `head`, linked to as many of those before it as there are.
    pub(super) fn node(&mut self, head: EntryId) -> Searched<Option<Arc<Node>>> {
        let mut newest_first: Vec<(EntryId, Arc<Step>, usize)> = Vec::new();
        let mut node = None;
        let mut ahead = vec![head];
        while let Some(&id) = ahead.first() {
            node = self.memory().node(&Key::Step(id));
            if node.is_some() {
                break;
            }
            if !self.texts.contains_key(&Key::Step(id)) {
                self.need(&self.keys_until_memory(&ahead))?;
            }
            // Depths fall, so that no damaged entry can lead in a circle.
            let limit = newest_first.last().map_or(u64::MAX, |(_, later, _)| later.depth);
            let found = self.step(Key::Checkpoint(id)).or_else(|| self.step(Key::Step(id)));
            match found.filter(|(step, _)| step.depth < limit) {
                Some((step, bytes)) => {
                    ahead = if step.change.is_whole() { Vec::new() } else { step.earlier.clone() };
                    newest_first.push((id, step, bytes));
                }
                None if id == head => return Ok(None),
                None => drop(ahead.remove(0)),
            }
        }
        for (id, step, bytes) in newest_first.into_iter().rev() {
            let linked = Arc::new(Node::new(id, step, node));
            // The store may yet come back with what is missing.
            if linked.is_intact {
                self.memory().add_step(&linked, &[], bytes);
            }
            node = Some(linked);
        }
        Ok(node)
    }

    fn keys_until_memory(&self, ids: &[EntryId]) -> Vec<Key> {
        let memory = self.memory();
        let unknown = ids.iter().take_while(|&&id| memory.node(&Key::Step(id)).is_none());
        unknown.flat_map(|&id| [Key::Step(id), Key::Checkpoint(id)]).collect()
    }

    fn step(&mut self, key: Key) -> Option<(Arc<Step>, usize)> {
        if !self.steps.contains_key(&key) {
            let bytes = self.text(&key)?.len();
            let step = self.read(&key)?;
            self.steps.insert(key.clone(), (Arc::new(step), bytes));
        }
        self.steps.get(&key).cloned()
    }

    fn read<T: Serialize + DeserializeOwned>(&mut self, key: &Key) -> Option<T> {
        let read = entry::read(self.text(key)?);
        self.or_note(read)
    }
}
