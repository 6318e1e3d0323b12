//! Where in the request each line of the calls and results so far can be read.

use std::ops::Range;

use rustc_hash::FxHashMap;
use tersec_ir::{Digest, FragmentId};

use crate::facts::{ALL_LINES, Facts};
use crate::text::lines::{self, Line};

/// Shorter lines are too common to start a search from.
const SHORTEST_ANCHOR: usize = 16;
/// The places remembered for one line, newest last.
const MOST_PLACES: usize = 4;
/// Fewer bytes are cheaper to show than to refer to.
pub(crate) const SHORTEST_RUN: usize = 90;

#[derive(Default)]
pub(crate) struct LineIndex {
    pub places: FxHashMap<Digest, Vec<(FragmentId, u32)>>,
    pub sources: FxHashMap<FragmentId, Source>,
    /// The last result of each whole text that is sent with no reference in it.
    pub wholes: FxHashMap<Digest, FragmentId>,
    /// The calls that a note would name alike, in order.
    namesakes: FxHashMap<Digest, Vec<FragmentId>>,
}

pub(crate) struct Source {
    pub lines: Vec<Digest>,
    /// The lines that a search can start from.
    pub anchors: Vec<u32>,
    /// The indexes of the numbered lines and the first one's number, if they make one run.
    pub numbering: Option<(Range<usize>, u32)>,
    /// Equal for texts that are the same, line numbers included.
    pub whole: Digest,
}

impl LineIndex {
    pub fn add(&mut self, id: FragmentId, lines: &[Line]) {
        if lines.iter().map(|line| line.body.len()).sum::<usize>() < SHORTEST_RUN {
            return;
        }
        let digests: Vec<_> = lines.iter().map(|line| Digest::of(line.body)).collect();
        let is_anchor = |&at: &u32| lines[at as usize].body.trim_ascii().len() >= SHORTEST_ANCHOR;
        let first = lines.iter().enumerate().find_map(|(index, line)| Some((index, line.number?)));
        let count = lines.iter().filter(|line| line.number.is_some()).count();
        let numbering = match first {
            Some((at, number)) if lines::one_run(lines) => Some((at..at + count, number)),
            _ => None,
        };
        let source = Source {
            anchors: (0..lines.len() as u32).filter(is_anchor).collect(),
            numbering,
            whole: lines
                .iter()
                .zip(&digests)
                .fold(Digest::default(), |all, (line, &body)| all.and(line.gutter).then(body)),
            lines: digests,
        };
        self.sources.insert(id, source);
    }

    /// Takes in the text that a call wrote: its last long string, which in an edit is the new text.
    pub fn add_call(&mut self, id: FragmentId, tool: &str, facts: &Facts, strings: &[(String, String)]) {
        self.namesakes.entry(name_of(tool, facts)).or_default().push(id);
        if let Some((_, written)) = strings.iter().rfind(|(_, text)| text.len() >= SHORTEST_RUN) {
            self.add(id, &lines::split(written, false));
            self.publish(id, &[ALL_LINES]);
        }
    }

    /// Makes the `literal` lines of a fragment the newest places at which they can be read.
    pub fn publish(&mut self, id: FragmentId, literal: &[Range<usize>]) {
        let Some(source) = self.sources.get(&id) else { return };
        for &line in source.anchors.iter().filter(|&&line| around(literal, line as usize).is_some()) {
            let places = self.places.entry(source.lines[line as usize]).or_default();
            if places.iter().all(|&(other, _)| other != id) {
                places.drain(..(places.len() + 1).saturating_sub(MOST_PLACES));
                places.push((id, line));
            }
        }
    }

    /// The calls, in order, that go by the same words as the one with these `facts`.
    pub fn namesakes(&self, tool: &str, facts: &Facts) -> &[FragmentId] {
        self.namesakes.get(&name_of(tool, facts)).map_or(&[], Vec::as_slice)
    }
}

/// The one of the ordered `ranges` that holds `line`.
pub(crate) fn around(ranges: &[Range<usize>], line: usize) -> Option<&Range<usize>> {
    ranges.get(ranges.partition_point(|range| range.end <= line)).filter(|range| range.contains(&line))
}

fn name_of(tool: &str, facts: &Facts) -> Digest {
    Digest::of(tool).and(facts.call.as_ref().map_or("", |call| &call.name))
}
