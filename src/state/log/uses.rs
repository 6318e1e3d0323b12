//! When a conversation's cache was last read, which its history cannot tell.
//!
//! A pause may hold requests that leave no reply in the history: tersec's renewals, and the caller's own keep-alives.
//! Each has an entry of its own, so that a renewal on one worker never overwrites a request on another.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tersec_backends::Trail;
use tersec_ir::Digest;
use tersec_planner::Renewed;

use super::Log;
use super::entry::{self, ConversationId, Entry, EntryId, Key};
use super::jobs::{Load, named};
use super::origin::{Origin, Source};
use super::search::{Search, Searched};

/// After fewer seconds no cache has expired or been renewed, so the store is not asked.
const SHORTEST_IDLE: u64 = 200;

/// The latest request of a conversation.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Latest {
    /// Its identity.
    pub request: Digest,
    pub step: EntryId,
    /// When it was made, in seconds.
    pub at: u64,
}

impl Search {
    /// Tells `origin` how its cache was kept alive until `now`.
    ///
    /// A request that repeats the latest one goes on from that, so that it is sent as it was.
    pub fn find_uses(&mut self, origin: &mut Origin, trail: &Trail, now: u64) -> Searched<()> {
        let Some(mut since) = origin.node().map(|node| node.step.at) else { return Ok(()) };
        if now < since.saturating_add(SHORTEST_IDLE) {
            return Ok(());
        }
        let keys = [Key::Latest(origin.id.clone()), Key::Renewed(origin.id.clone())];
        self.need(&keys)?;
        let Some(latest) = self.latest(&origin.id) else { return Ok(()) };
        if latest.request == trail.request()
            && let Some(node) = self.node(latest.step)?.filter(|node| node.is_intact)
        {
            since = node.step.at;
            origin.source = Source::Step(node);
        }
        let by_caller = Renewed { at: latest.at, count: 0 };
        let uses = self.read_both(&keys[1]).into_iter().chain([by_caller]);
        origin.renewed = uses.max_by_key(|renewed| renewed.at).filter(|renewed| renewed.at > since);
        Ok(())
    }

    fn latest(&mut self, conversation: &ConversationId) -> Option<Latest> {
        let known: Vec<Latest> = self.read_both(&Key::Latest(conversation.clone()));
        known.into_iter().max_by_key(|latest| latest.at)
    }
}

impl Log {
    /// Notes that a request of `conversation` is under way, which the store learns only with its reply.
    pub fn note_request(&self, conversation: &ConversationId, at: u64) {
        let key = Key::Latest(conversation.clone());
        let mut memory = self.memory();
        if let Some(latest) = memory.entry(&key).and_then(|text| entry::read::<Latest>(&text).ok()) {
            memory.add_entries(&[Entry::new(key, &Latest { at, ..latest })]);
        }
    }

    /// Whether no worker has seen a request of `conversation` after the `request` made `at`. This blocks on the store.
    pub fn is_latest(self: &Arc<Self>, conversation: &ConversationId, request: Digest, at: u64) -> bool {
        let key = Key::Latest(conversation.clone());
        let mut search = Search::new(Arc::clone(self));
        if let Some(link) = self.link() {
            search.receive(Load::new(Arc::clone(link), vec![key.clone()]).run());
        }
        let known: Vec<Latest> = search.read_both(&key);
        known.into_iter().all(|latest| latest.at < at || latest.at == at && latest.request == request)
    }

    /// Notes a renewal. This blocks on the store, which is tried again later if it fails.
    pub fn note_renewal(&self, conversation: &ConversationId, renewed: Renewed) {
        let entries = [Entry::new(Key::Renewed(conversation.clone()), &renewed)];
        self.memory().add_entries(&entries);
        if let Some(link) = self.link() {
            let _ = link.put(named(entries));
        }
    }
}
