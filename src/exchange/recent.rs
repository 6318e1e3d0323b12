//! The latest requests as they were read, so that the next of a conversation pays only for what is new.
//!
//! Its conversation is not known until a request is read, so the last one is found by how its text starts. That is only
//! a guess, and a wrong one does no harm: whatever is reused is compared first.

use std::sync::{Mutex, MutexGuard, PoisonError};

use tersec_backends::{Document, Trail};
use tersec_ir::Digest;

use crate::store::bounded::Bounded;

/// They share their text with the conversations that are warm, so this is seldom memory of their own.
const MOST_BYTES: usize = 128 << 20;
const LEAST_BYTES_EACH: usize = MOST_BYTES / 256;

pub(super) struct RecentRequests(Mutex<Bounded<Digest, (Document, Trail)>>);

/// The identity of the first half or more of a text, and of the first half of that.
///
/// Each covers a power of two, so a text that grows at its end keeps one of them.
pub(super) struct Start([Digest; 2]);

impl Start {
    pub fn of(body: &[u8]) -> Self {
        // The last messages change as their cache markers move on.
        let settled = body.len() - body.len() / 4;
        let length = settled.next_power_of_two() / 2;
        Self([length, length / 2].map(|length| Digest::of(&body[..length])))
    }
}

impl RecentRequests {
    pub fn new() -> Self {
        Self(Mutex::new(Bounded::new(MOST_BYTES)))
    }

    /// The request that one with this `start` most likely goes on from.
    pub fn take(&self, start: &Start) -> Option<(Document, Trail)> {
        let mut recent = self.lock();
        start.0.iter().find_map(|key| recent.take_weighed(key)).map(|(request, _)| request)
    }

    pub fn put(&self, start: &Start, document: Document, trail: Trail) {
        let weight = document.bytes().max(LEAST_BYTES_EACH);
        // The lock is let go before those that make room are freed.
        let _evicted = self.lock().put(start.0[0], (document, trail), weight);
    }

    fn lock(&self) -> MutexGuard<'_, Bounded<Digest, (Document, Trail)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
