//! What each recorded reply copied from its context: identifiers, and whole lines in its calls.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use tersec_ir::{Body, Fragment, FragmentId, Kind, Plan};
use tersec_passes::{identifiers, line_bodies, strings_in};

/// A shorter line could be written from memory.
const SHORTEST_LINE: usize = 25;

pub(super) struct Quotes {
    /// For each identifier and line, the fragments that hold it, in order.
    holders: FxHashMap<Arc<str>, Vec<FragmentId>>,
    /// For each fragment, what it would have to have seen in order to say it.
    quoted: Vec<Vec<Arc<str>>>,
}

impl Quotes {
    pub fn new(fragments: &[Arc<Fragment>]) -> Self {
        let mut quotes = Self { holders: FxHashMap::default(), quoted: Vec::new() };
        for (id, fragment) in (0..).map(FragmentId::new).zip(fragments) {
            let strings = strings_in(&fragment.text);
            let lines = strings
                .iter()
                .flat_map(|text| line_bodies(text))
                .map(str::trim)
                .filter(|line| line.len() >= SHORTEST_LINE && line.contains(' '));
            let mut quoted = Vec::new();
            for value in identifiers(&fragment.text).chain(lines) {
                let value = quotes
                    .holders
                    .get_key_value(value)
                    .map_or_else(|| Arc::from(value), |(known, _)| Arc::clone(known));
                let holders = quotes.holders.entry(Arc::clone(&value)).or_default();
                if holders.last() != Some(&id) {
                    let is_copied = !holders.is_empty()
                        && (fragment.kind == Kind::Call
                            || fragment.kind == Kind::Message && !value.contains(' '));
                    quoted.extend(is_copied.then_some(value));
                    holders.push(id);
                }
            }
            quotes.quoted.push(quoted);
        }
        quotes
    }

    /// The fragments that the model would have had to recall before it could give `reply`.
    pub fn missed(&self, reply: Range<usize>, plan: &Plan, mut recalled: Vec<FragmentId>) -> Vec<FragmentId> {
        let known = recalled.len();
        for value in self.quoted[reply.clone()].iter().flatten() {
            let holders = &self.holders[value];
            let holders = &holders[..holders.partition_point(|id| id.index() < reply.start)];
            let shows = |id: &FragmentId| match plan.rendering(*id).map(|sent| &sent.body) {
                Some(Body::Text(_)) if recalled.contains(id) => true,
                // Even a lossless form can make a model work a number out, which counts against it.
                Some(Body::Text(text)) if !value.contains(' ') => {
                    text.contains(&**value) && identifiers(text).any(|word| word == &**value)
                }
                Some(Body::Text(_)) => plan.shows(*id),
                _ => true,
            };
            if !holders.iter().rev().any(shows) {
                recalled.extend(holders.last());
            }
        }
        recalled.split_off(known)
    }
}
