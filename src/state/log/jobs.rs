//! The calls of a store that an exchange asks its driver to make. They block, so run them where that does no harm.
//!
//! A job reports to the store's [`Link`] by itself. So one that the exchange has stopped waiting for still counts.

use std::fmt;
use std::sync::Arc;

use super::entry::{Entry, EntryId, Key};
use super::memory::Node;
use crate::recall::Archive;
use crate::store::link::Link;

/// Reads entries from the store.
pub struct Load {
    link: Arc<Link>,
    keys: Vec<Key>,
}

/// What came of a [`Load`].
pub struct Loaded(pub(super) Result<Vec<(Key, Option<String>)>, String>);

/// Writes a turn to the store.
pub struct Save {
    link: Arc<Link>,
    entries: Vec<Entry>,
    earlier: Earlier,
}

/// What was written before, and what a turn is of little use without.
pub(super) struct Earlier {
    pub parent: Option<Arc<Node>>,
    pub archive: Option<(EntryId, Arc<Archive>)>,
}

/// What came of a [`Save`].
#[derive(Debug)]
pub struct Saved(pub(crate) Result<(), String>);

impl Load {
    pub(super) fn new(link: Arc<Link>, keys: Vec<Key>) -> Self {
        Self { link, keys }
    }

    /// Calls the store.
    pub fn run(self) -> Loaded {
        let names: Vec<_> = self.keys.iter().map(Key::to_string).collect();
        Loaded(self.link.get(&names).map(|texts| self.keys.into_iter().zip(texts).collect()))
    }
}

impl Save {
    pub(super) fn new(link: Arc<Link>, entries: Vec<Entry>, earlier: Earlier) -> Self {
        Self { link, entries, earlier }
    }

    /// Calls the store. What that does not take is tried again with a later turn.
    pub fn run(self) -> Saved {
        let Self { link, entries, earlier } = self;
        let written = link.put(named(entries));
        // A store that has restarted gets the conversation's past again, which this process still has.
        if written.is_ok() && earlier.is_gone(&link) {
            return Saved(link.put(named(earlier.entries())));
        }
        Saved(written)
    }
}

impl Earlier {
    /// Judged by the latest entry alone, which costs one read.
    fn is_gone(&self, link: &Link) -> bool {
        let parent = self.parent.as_ref().map(|parent| Key::Step(parent.id));
        let Some(latest) = parent.or(self.archive.as_ref().map(|&(id, _)| Key::Archive(id))) else {
            return false;
        };
        link.get(&[latest.to_string()]).is_ok_and(|texts| texts[0].is_none())
    }

    fn entries(&self) -> impl Iterator<Item = Entry> {
        let nodes = self.parent.iter().flat_map(|parent| parent.ancestry());
        let archive =
            self.archive.iter().map(|(id, archive)| Entry { key: Key::Archive(*id), text: archive.save() });
        nodes.map(|node| Entry::new(Key::Step(node.id), &*node.step)).chain(archive)
    }
}

pub(super) fn named(entries: impl IntoIterator<Item = Entry>) -> Vec<(String, String)> {
    entries.into_iter().map(|entry| (entry.key.to_string(), entry.text)).collect()
}

// These leave the entries out, which hold parts of a conversation.
impl fmt::Debug for Load {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Load").finish_non_exhaustive()
    }
}

impl fmt::Debug for Loaded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loaded").finish_non_exhaustive()
    }
}

impl fmt::Debug for Save {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Save").finish_non_exhaustive()
    }
}
