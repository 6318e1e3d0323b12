//! The state of each conversation after each of its replies. `docs/state.md` describes the stored form.
//!
//! An entry holds the edits to the state before it and never changes, so a fork, a retry or a refused
//! request cannot harm another branch. The keys of a [`Trail`] point to entries.

use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tersec_backends::Trail;

use super::edits::{self, Edit};
use crate::compile::conversation::Conversation;
use crate::store::bounded::Bounded;
use crate::store::{Result, Store};

const VERSION: u32 = 1;
/// An entry names this many before it, so that a chain is read in few round trips.
const NAMED: usize = 16;
/// A chain starts anew once this share of the store's lifetime has passed, before its first entry expires.
const RENEWED_AFTER: u32 = 8;
/// The bytes of the requests whose conversations stay in memory, and the least that one counts for.
const LIVE_BYTES: usize = 128 << 20;
const LEAST_BYTES: usize = LIVE_BYTES / 256;
const POINTERS: usize = 1024;

pub(super) struct States {
    store: Box<dyn Store>,
    /// Conversations by their last entry. One that is here need not be read and lowered again.
    live: Mutex<Bounded<(Snapshot, Conversation)>>,
    /// The latest pointers and whether the store took them, for while it fails.
    pointers: Mutex<Bounded<(String, bool)>>,
}

/// A conversation as it was after one reply.
#[derive(Clone, Default)]
pub(super) struct Snapshot {
    pub conversation: String,
    pub is_held_out: bool,
    /// As [`Conversation::save`] wrote it. It is empty before the first reply.
    pub state: String,
    /// Its entry and those before it, the newest first. It is empty if none is stored.
    chain: Vec<String>,
    depth: usize,
    /// When the first entry of the chain was written.
    since: u64,
}

pub(super) struct Found {
    pub snapshot: Snapshot,
    pub live: Option<Conversation>,
    /// It is the state after the last reply in the history.
    pub is_current: bool,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    version: u32,
    conversation: String,
    held_out: bool,
    since: u64,
    depth: usize,
    earlier: Vec<String>,
    edits: Vec<Edit>,
}

#[derive(Serialize, Deserialize)]
struct Pointer {
    version: u32,
    to: String,
}

impl Snapshot {
    pub fn new(conversation: String, is_held_out: bool, state: String) -> Self {
        Self { conversation, is_held_out, state, ..Self::default() }
    }
}

impl States {
    pub fn new(store: Box<dyn Store>) -> Self {
        Self {
            store,
            live: Mutex::new(Bounded::new(LIVE_BYTES)),
            pointers: Mutex::new(Bounded::new(POINTERS)),
        }
    }

    /// The state after the latest reply of `trail` that has one. With `takes`, a live conversation is handed over.
    pub fn find(&self, trail: &Trail, takes: bool) -> Result<Option<Found>> {
        let (mut end, mut batch) = (trail.replies(), 1);
        while end > 0 {
            let start = end.saturating_sub(batch);
            let keys =
                (start..end).rev().flat_map(|reply| trail.keys(reply)).map(|key| format!("reply:{key}"));
            if let Some(id) = self.follow(&keys.collect::<Vec<_>>())? {
                let is_current = end == trail.replies();
                let live = match takes {
                    true => lock(&self.live).take(&id).map(|(snapshot, live)| (snapshot, Some(live))),
                    false => lock(&self.live).get(&id).map(|(snapshot, _)| (snapshot.clone(), None)),
                };
                let (snapshot, live) = live.map_or_else(|| self.read(id).map(|read| (read, None)), Ok)?;
                return Ok(Some(Found { snapshot, live, is_current }));
            }
            (end, batch) = (start, batch * 8);
        }
        Ok(None)
    }

    /// The state that the first release kept under one of `keys`.
    pub fn find_released(&self, keys: &[String]) -> Result<Option<String>> {
        Ok(if keys.is_empty() { None } else { self.store.get(keys)?.into_iter().flatten().next() })
    }

    /// Keeps `conversation`, which went on from `from`, as the state after the last reply of `trail`.
    pub fn keep(
        &self,
        trail: &Trail,
        from: Snapshot,
        conversation: Conversation,
        bytes: usize,
        now: u64,
    ) -> Result<()> {
        let Some(reply) = trail.replies().checked_sub(1) else { return Ok(()) };
        let is_young = now.saturating_sub(from.since) < (self.store.lifetime() / RENEWED_AFTER).as_secs();
        let from = match is_young && !from.chain.is_empty() {
            true => from,
            false => {
                Snapshot { since: now, ..Snapshot::new(from.conversation, from.is_held_out, String::new()) }
            }
        };
        let state = conversation.save();
        let entry = serde_json::to_string(&Entry {
            version: VERSION,
            conversation: from.conversation.clone(),
            held_out: from.is_held_out,
            since: from.since,
            depth: from.depth + 1,
            earlier: from.chain.clone(),
            edits: edits::between(&from.state, &state),
        })?;
        let id = format!("{:x}", Sha256::digest(&entry))[..24].to_owned();
        let keys: Vec<_> = trail.keys(reply).into_iter().map(|key| format!("reply:{key}")).collect();
        let mut entries = vec![(format!("state:{id}"), entry)];
        entries.extend(keys.iter().map(|key| (key.clone(), pointer(&id))));
        let stored = self.store.put(&entries);

        let chain =
            [id.clone()].into_iter().chain(from.chain).take(NAMED).filter(|_| stored.is_ok()).collect();
        let snapshot = Snapshot { state, chain, depth: from.depth + 1, ..from };
        keys.into_iter().for_each(|key| lock(&self.pointers).put(key, (id.clone(), stored.is_ok()), 1));
        lock(&self.live).put(id, (snapshot, conversation), bytes.max(LEAST_BYTES));
        stored
    }

    /// Notes that the reply which the caller knows as `shown` is `real` on the server.
    pub fn alias(&self, shown: &str, real: &str) -> Result<()> {
        self.store.put(&[(format!("alias:{shown}"), pointer(real))])
    }

    pub fn real_id(&self, shown: &str) -> Result<Option<String>> {
        self.follow(&[format!("alias:{shown}")])
    }

    /// Where the first of `keys` points that is set.
    fn follow(&self, keys: &[String]) -> Result<Option<String>> {
        let stored = self.store.get(keys);
        for (index, key) in keys.iter().enumerate() {
            let own = lock(&self.pointers).get(key).cloned();
            if let Some((id, _)) = own.filter(|(_, is_stored)| !is_stored || stored.is_err()) {
                return Ok(Some(id));
            }
            if let Some(text) = stored.iter().find_map(|texts| texts.get(index)?.as_ref()) {
                return Ok(Some(parse::<Pointer>(text)?.to));
            }
        }
        stored.map(|_| None)
    }

    fn read(&self, id: String) -> Result<Snapshot> {
        let (mut entries, mut wanted) = (Vec::<Entry>::new(), vec![id.clone()]);
        while !wanted.is_empty() {
            let keys: Vec<_> = wanted.iter().map(|id| format!("state:{id}")).collect();
            let mut texts = self.store.get(&keys)?.into_iter();
            for _ in keys {
                let entry: Entry =
                    parse(&texts.next().flatten().ok_or("a part of it is gone from the store")?)?;
                if entries.last().is_some_and(|later| later.depth <= entry.depth) {
                    return Err("its parts are out of order".into());
                }
                wanted.clone_from(&entry.earlier);
                entries.push(entry);
            }
        }
        let state =
            entries.iter().rev().try_fold(String::new(), |state, entry| edits::apply(state, &entry.edits));
        let Entry { conversation, held_out, since, depth, earlier, .. } = entries.swap_remove(0);
        let chain = [id].into_iter().chain(earlier).take(NAMED).collect();
        let state = state.ok_or("its parts do not fit together")?;
        Ok(Snapshot { conversation, is_held_out: held_out, state, chain, depth, since })
    }
}

fn pointer(to: &str) -> String {
    serde_json::json!(Pointer { version: VERSION, to: to.into() }).to_string()
}

fn parse<T: DeserializeOwned>(text: &str) -> Result<T> {
    #[derive(Deserialize)]
    struct Versioned {
        version: u32,
    }
    match serde_json::from_str::<Versioned>(text)?.version {
        VERSION => Ok(serde_json::from_str(text)?),
        other => {
            Err(format!("it has version {other}, and this release reads {VERSION}; use a newer tersec")
                .into())
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
