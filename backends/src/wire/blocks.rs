//! The numbered blocks of a stream: which are held or hidden, and what numbers the rest get.

use rustc_hash::FxHashMap;

use super::Event;

pub(crate) struct Blocks {
    /// The member of an event that numbers its block.
    key: &'static str,
    /// The number that the caller knows each block of this round by; `None` if it is hidden.
    places: FxHashMap<u64, Option<u64>>,
    held: FxHashMap<u64, Vec<Event>>,
    shown: u64,
}

impl Blocks {
    pub fn new(key: &'static str) -> Self {
        Self { key, places: FxHashMap::default(), held: FxHashMap::default(), shown: 0 }
    }

    /// Keeps the events of a block back until [`Self::release`].
    pub fn hold(&mut self, index: u64) {
        self.held.insert(index, Vec::new());
    }

    pub fn held(&self, index: u64) -> Option<&[Event]> {
        self.held.get(&index).map(Vec::as_slice)
    }

    pub fn holds_any(&self) -> bool {
        !self.held.is_empty()
    }

    pub fn take(&mut self, index: u64, event: Event, out: &mut Vec<Event>) {
        if let Some(held) = self.held.get_mut(&index) {
            return held.push(event);
        }
        let place = self.places.entry(index).or_insert_with(|| {
            self.shown += 1;
            Some(self.shown - 1)
        });
        out.extend(place.map(|place| event.numbered(self.key, place)));
    }

    pub fn release(&mut self, index: u64, is_hidden: bool, out: &mut Vec<Event>) {
        if is_hidden {
            self.places.insert(index, None);
        }
        for event in self.held.remove(&index).unwrap_or_default() {
            self.take(index, event, out);
        }
    }

    /// Frees the number of the last block, which the provider has taken back.
    pub fn withdraw(&mut self, index: u64) {
        if let Some(Some(_)) = self.places.remove(&index) {
            self.shown -= 1;
        }
    }

    pub fn next_round(&mut self) {
        *self = Self { shown: self.shown, ..Self::new(self.key) };
    }
}
