//! Joins the requests that extend one another. Only the longest of each conversation is kept.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};
use tersec_backends::{Document, Format, Trail};
use tersec_ir::{Digest, Result};

use super::entry::Entry;
use super::{Logged, Sent};

const PAST: Sent = Sent { time: None, billed: None, is_past: true };

#[derive(Default)]
pub(super) struct Joiner {
    /// In the order in which they came. `None` is one that has been extended since.
    longest: Vec<Option<Longest>>,
    /// The places in `longest`, by the identity of the request there.
    places: FxHashMap<Digest, Vec<usize>>,
    /// The requests that some other one extends.
    extended: FxHashSet<Digest>,
    /// Each time that a request was logged.
    logged: FxHashMap<Digest, VecDeque<Sent>>,
}

struct Longest {
    name: String,
    file: usize,
    entry: Entry,
    requests: Vec<Digest>,
    /// What is known of its requests, if it is joined with nothing.
    alone: Vec<Sent>,
}

impl Joiner {
    pub fn add(&mut self, entry: Entry, name: &str, file: usize, format: Option<Format>) -> Result<()> {
        let document = Document::parse(&entry.body, &Document::default())?;
        let (mut requests, mut alone) = (Vec::new(), Vec::new());
        if document.value("tersec_context").is_none() {
            let format = format.map_or_else(|| document.format(document.model().as_deref()), Ok)?;
            let trail = Trail::new(format, &Default::default(), &Default::default(), &document, "");
            requests = trail.requests();
            // One that ends in a reply, or goes on from the server's history, extends no other.
            if requests.len() == trail.replies() || document.value("previous_response_id").is_some() {
                let earlier = requests.drain(..).skip(1).map(|_| PAST);
                alone = if entry.is_one_request { earlier.chain([entry.sent]).collect() } else { Vec::new() };
            }
        }
        if let Some((own, earlier)) = requests.split_last() {
            for request in earlier.iter().filter(|&&request| self.extended.insert(request)) {
                self.places
                    .remove(request)
                    .into_iter()
                    .flatten()
                    .for_each(|place| self.longest[place] = None);
            }
            self.logged.entry(*own).or_default().push_back(entry.sent);
            let places = self.places.entry(*own).or_default();
            let is_retry = places
                .last()
                .and_then(|&place| self.longest[place].as_ref())
                .is_some_and(|it| it.file == file);
            // A whole conversation that stands twice in a file is not replayed twice.
            if self.extended.contains(own) || is_retry && !entry.is_one_request && !earlier.is_empty() {
                return Ok(());
            }
            places.push(self.longest.len());
        }
        self.longest.push(Some(Longest { name: name.into(), file, entry, requests, alone }));
        Ok(())
    }

    pub fn finish(mut self) -> Vec<Logged> {
        let conversation = |Longest { name, entry, requests, alone, .. }| {
            let mut earlier = requests.iter().rev().skip(1);
            let is_log = entry.is_one_request && alone.is_empty()
                || earlier.any(|request| self.logged.contains_key(request));
            // The requests that two branches share were made once, and go to the first.
            let sent = |request| {
                let sent = self.logged.get_mut(request).and_then(VecDeque::pop_front);
                sent.unwrap_or(PAST)
            };
            Logged {
                name,
                body: entry.body,
                requests: if is_log { requests.iter().map(sent).collect() } else { alone },
            }
        };
        self.longest.into_iter().flatten().map(conversation).collect()
    }
}
