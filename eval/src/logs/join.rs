//! Joins the requests that extend one another. Only the longest of each conversation is kept.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};
use tersec_backends::{Document, Format, Trail};
use tersec_ir::{Digest, Result};

use super::entry::Entry;
use super::{Logged, Sent};

/// A request is known by the digest of its history.
#[derive(Default)]
pub(super) struct Joiner {
    /// In the order in which they came. `None` is one that has been extended since.
    longest: Vec<Option<Longest>>,
    /// Where each request stands in `longest`.
    places: FxHashMap<Digest, Vec<usize>>,
    /// The requests that some other one extends.
    extended: FxHashSet<Digest>,
    /// Each time that a request was logged.
    logged: FxHashMap<Digest, VecDeque<Sent>>,
}

/// A request that no other has extended so far.
struct Longest {
    name: String,
    file: usize,
    entry: Entry,
    /// The requests that led to it, and last itself. It is empty for one that cannot be joined.
    chain: Vec<Digest>,
    /// What is known of the requests of one that cannot be joined.
    unjoined: Vec<Sent>,
}

impl Joiner {
    pub fn add(&mut self, mut entry: Entry, name: &str, file: usize, format: Option<Format>) -> Result<()> {
        let document = Document::parse(&entry.body, &Document::default())?;
        entry.sent.model = document.model();
        let mut request = Longest { name: name.into(), file, entry, chain: Vec::new(), unjoined: Vec::new() };
        let is_saved_context = document.value("tersec_context").is_some();
        if !is_saved_context {
            let format = match format {
                Some(format) => format,
                None => document.format(document.model().as_deref())?,
            };
            let trail = Trail::new(format, &Default::default(), &Default::default(), &document, "", None);
            let chain = trail.requests();
            // One that ends in a reply, or goes on from the server's history, extends no other.
            if chain.len() != trail.replies() && document.value("previous_response_id").is_none() {
                request.chain = chain;
            } else if request.entry.is_one_request {
                request.unjoined = vec![Sent::past(); chain.len().saturating_sub(1)];
                request.unjoined.push(request.entry.sent.clone());
            }
        }
        self.insert(request);
        Ok(())
    }

    fn insert(&mut self, request: Longest) {
        let Some((&own, earlier)) = request.chain.split_last() else {
            self.longest.push(Some(request));
            return;
        };
        for shorter in earlier {
            self.extended.insert(*shorter);
            for place in self.places.remove(shorter).unwrap_or_default() {
                self.longest[place] = None;
            }
        }
        self.logged.entry(own).or_default().push_back(request.entry.sent.clone());
        if self.extended.contains(&own) {
            return;
        }
        // A whole conversation that stands twice in a file is not replayed twice.
        let places = self.places.entry(own).or_default();
        let last_copy = places.last().and_then(|&place| self.longest[place].as_ref());
        let is_whole_conversation = !request.entry.is_one_request && !earlier.is_empty();
        if is_whole_conversation && last_copy.is_some_and(|copy| copy.file == request.file) {
            return;
        }
        places.push(self.longest.len());
        self.longest.push(Some(request));
    }

    /// The conversations, each with its name.
    pub fn finish(mut self) -> Vec<(String, Logged)> {
        let mut conversations = Vec::new();
        for Longest { name, entry, chain, unjoined, .. } in self.longest.into_iter().flatten() {
            // Otherwise it is a finished conversation, which stands for all the requests that led to it.
            let was_logged_by_request = (entry.is_one_request && unjoined.is_empty())
                || chain.iter().rev().skip(1).any(|earlier| self.logged.contains_key(earlier));
            let mut requests = unjoined;
            if was_logged_by_request {
                for request in &chain {
                    // The requests that two branches share were made once, and go to the first.
                    requests.push(
                        self.logged.get_mut(request).and_then(VecDeque::pop_front).unwrap_or_else(Sent::past),
                    );
                }
            }
            conversations.push((name, Logged { body: entry.body, requests }));
        }
        conversations
    }
}
