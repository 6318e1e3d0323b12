//! The calls of a store that an exchange asks its driver to make. They block, so run them where that does no harm.
//!
//! A job reports to the store's [`Link`] by itself. So one that the exchange has stopped waiting for still counts.

use std::fmt;
use std::sync::Arc;

use super::entry::{Entry, Key};
use super::memory::Node;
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
    /// The step without which those are of little use.
    parent: Option<Arc<Node>>,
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
    pub(super) fn new(link: Arc<Link>, entries: Vec<Entry>, parent: Option<Arc<Node>>) -> Self {
        Self { link, entries, parent }
    }

    /// Calls the store. What that does not take is tried again with a later turn.
    pub fn run(self) -> Saved {
        let Self { link, entries, parent } = self;
        let written = link.put(named(entries));
        // A store that has restarted gets the conversation's past again, which this process still has.
        if written.is_ok()
            && let Some(parent) = parent
            && link.get(&[Key::Step(parent.id).to_string()]).is_ok_and(|texts| texts[0].is_none())
        {
            let past = parent.ancestry().map(|node| Entry::new(Key::Step(node.id), &*node.step));
            return Saved(link.put(named(past)));
        }
        Saved(written)
    }
}

fn named(entries: impl IntoIterator<Item = Entry>) -> Vec<(String, String)> {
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
