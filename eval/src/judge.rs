//! What a recorded reply copied from its context, and whether a compiled request still shows that.
//!
//! A reply copies exact words, and in its calls whole lines too. A rewritten text shows a line if it
//! holds the same words in the same order, and a word only among most of its old neighbours.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use tersec_ir::{Digest, Fragment, FragmentId, Kind};

use crate::reading::{self, Reading};

/// A shorter line could be written from memory.
const SHORTEST_LINE: usize = 25;
/// The words on each side of a value that give it its meaning.
const NEIGHBOURS: usize = 3;
/// How many of those words, the value included, must still be shown.
const LEAST_PERCENT_OF_NEIGHBOURS: usize = 70;

pub(crate) struct Judge<'a> {
    recorded: &'a [Arc<Fragment>],
    readings: Vec<Reading>,
    /// For each word and phrase, the recorded fragments that hold it, in order.
    holders: FxHashMap<Digest, Vec<usize>>,
    digests: FxHashSet<Digest>,
    /// What can be read in each text that was sent in place of recorded ones.
    rewritten: FxHashMap<Digest, Reading>,
}

/// Something that a reply took from its context.
enum Quote {
    Word(Digest),
    /// The phrases of a line.
    Line(Vec<Digest>),
}

impl<'a> Judge<'a> {
    pub fn new(recorded: &'a [Arc<Fragment>]) -> Self {
        let readings: Vec<_> = recorded.iter().map(|fragment| Reading::of(fragment)).collect();
        let mut holders: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for (index, reading) in readings.iter().enumerate() {
            for &key in &reading.keys {
                holders.entry(key).or_default().push(index);
            }
        }
        let digests = recorded.iter().map(|fragment| fragment.digest).collect();
        Self { recorded, readings, holders, digests, rewritten: FxHashMap::default() }
    }

    /// What the model would have had to recall to give `reply` to `sent`, with `held` recalled already.
    pub fn missed(
        &mut self,
        reply: Range<usize>,
        sent: &[Arc<Fragment>],
        held: &[FragmentId],
    ) -> Vec<FragmentId> {
        let changed: Vec<_> =
            sent.iter().filter(|fragment| !self.digests.contains(&fragment.digest)).collect();
        for fragment in &changed {
            self.rewritten.entry(fragment.digest).or_insert_with(|| Reading::of(fragment));
        }
        let held = held.iter().map(|id| &self.recorded[id.index()]);
        let mut whole: FxHashSet<_> = sent.iter().chain(held).map(|fragment| fragment.digest).collect();
        let mut missed = Vec::new();
        for quote in self.recorded[reply.clone()].iter().flat_map(|fragment| quotes(fragment)) {
            let sources: Vec<_> = self.sources(&quote).take_while(|&source| source < reply.start).collect();
            // Reasoning cannot be recalled. Its loss is charged as thinking again.
            let can_be_recalled = |&&source: &&usize| self.recorded[source].kind != Kind::Reasoning;
            let Some(&newest) = sources.iter().rfind(can_be_recalled) else { continue };
            let is_shown = sources.iter().rev().any(|&source| whole.contains(&self.recorded[source].digest))
                || changed.iter().any(|text| self.shows(&self.rewritten[&text.digest], &quote, &sources));
            if !is_shown {
                // One recall brings the whole fragment, and so serves the later quotes from it too.
                whole.insert(self.recorded[newest].digest);
                missed.push(FragmentId::new(newest));
            }
        }
        missed
    }

    /// The recorded fragments that hold a quote, in order.
    fn sources(&self, quote: &Quote) -> impl Iterator<Item = usize> {
        let keys = match quote {
            Quote::Word(key) => std::slice::from_ref(key),
            Quote::Line(keys) => keys,
        };
        let holders = keys.first().and_then(|key| self.holders.get(key)).into_iter().flatten().copied();
        holders.filter(move |&source| keys.iter().all(|key| self.readings[source].keys.contains(key)))
    }

    /// Whether a rewritten `text` shows a quote as one of its `sources` did.
    fn shows(&self, text: &Reading, quote: &Quote, sources: &[usize]) -> bool {
        let key = match quote {
            Quote::Line(keys) => return keys.iter().all(|key| text.keys.contains(key)),
            Quote::Word(key) => key,
        };
        let keeps_meaning = |&source: &usize| {
            let words = &self.readings[source].words;
            (0..words.len()).filter(|&at| words[at].key == *key).any(|at| {
                let near = &words[at.saturating_sub(NEIGHBOURS)..words.len().min(at + NEIGHBOURS + 1)];
                let shown = near.iter().filter(|word| text.keys.contains(&word.key)).count();
                shown * 100 >= near.len() * LEAST_PERCENT_OF_NEIGHBOURS
            })
        };
        text.keys.contains(key) && sources.iter().rev().any(keeps_meaning)
    }
}

fn quotes(fragment: &Fragment) -> Vec<Quote> {
    if !matches!(fragment.kind, Kind::Call | Kind::Message) {
        return Vec::new();
    }
    let mut quotes = Vec::new();
    for line in reading::texts(fragment).iter().flat_map(|text| text.lines()) {
        let words = reading::words(line);
        if fragment.kind == Kind::Call && line.trim().len() >= SHORTEST_LINE {
            quotes.push(Quote::Line(reading::phrases(&words).collect()));
        }
        quotes.extend(words.iter().filter(|word| word.is_exact).map(|word| Quote::Word(word.key)));
    }
    quotes
}

#[cfg(test)]
mod tests {
    use super::*;

    const FARES: &str =
        "flight HAT170 from Lyon on May 3 costs 240\nthe lounge closes early on public holidays";

    fn fragment(kind: Kind, text: &str) -> Arc<Fragment> {
        Arc::new(Fragment { kind, text: text.into(), digest: Digest::of(text), ..Fragment::default() })
    }

    fn check(reply: &str, sent: &str, is_missed: bool) {
        let recorded = [fragment(Kind::Result, FARES), fragment(Kind::Call, reply)];
        let missed = Judge::new(&recorded).missed(1..2, &[fragment(Kind::Result, sent)], &[]);
        assert_eq!(!missed.is_empty(), is_missed, "{reply} after {sent}");
    }

    #[test]
    fn a_value_is_shown_only_with_what_gives_it_meaning() {
        check("book HAT170", FARES, false);
        check("book HAT170", "flight: HAT170, from: Lyon, on: May", false);
        check("book HAT170", "mentions: HAT170 240", true);
        check("book HAT999", "hidden", false);
    }

    #[test]
    fn reasoning_is_never_recalled() {
        let recorded = [
            fragment(Kind::Result, FARES),
            fragment(Kind::Reasoning, "HAT170 or HAT999"),
            fragment(Kind::Call, "book HAT170 HAT999"),
        ];
        assert_eq!(Judge::new(&recorded).missed(2..3, &[], &[]), [FragmentId::new(0)]);
        assert_eq!(Judge::new(&recorded).missed(2..3, &recorded[1..2], &[]), []);
    }

    #[test]
    fn a_line_is_shown_only_in_its_own_order() {
        check(
            "the lounge closes early on public holidays",
            "2\t\"the lounge  closes early on public holidays\"",
            false,
        );
        check(
            "the lounge closes early on public holidays",
            "on public holidays the lounge closes early",
            true,
        );
    }
}
