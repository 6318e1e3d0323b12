//! Where each line of the calls and results so far can be found.

use rustc_hash::FxHashMap;
use tersec_ir::{Digest, Fragment, FragmentId, Kind};

use crate::text::lines::{self, Line};
use crate::value::Value;

/// Shorter lines are too common to start a search from.
const SHORTEST_ANCHOR: usize = 16;
/// The places remembered for one line, newest last.
const MOST_PLACES: usize = 6;
/// A shorter run is cheaper to show than to refer to.
pub(crate) const SHORTEST_RUN: usize = 80;

#[derive(Default)]
pub(crate) struct LineIndex {
    pub places: FxHashMap<Digest, Vec<(FragmentId, u32)>>,
    pub sources: FxHashMap<FragmentId, Source>,
}

pub(crate) struct Source {
    pub lines: Vec<Digest>,
    /// The index and the number of the first line, if there is one numbered run.
    pub numbering: Option<(usize, u32, usize)>,
}

impl LineIndex {
    pub fn add(&mut self, id: FragmentId, fragment: &Fragment) {
        if fragment.text.len() < SHORTEST_RUN {
            return;
        }
        let written = (fragment.kind == Kind::Call).then(|| written_text(&fragment.text));
        let lines = lines::split(written.as_deref().unwrap_or(&fragment.text));
        let digests: Vec<_> = lines.iter().map(|line| Digest::of(line.body)).collect();
        for (index, (_, digest)) in
            (0..).zip(lines.iter().zip(&digests)).filter(|(_, (line, _))| is_anchor(line))
        {
            let places = self.places.entry(*digest).or_default();
            if places.last().is_none_or(|&(last, _)| last != id) {
                places.drain(..(places.len() + 1).saturating_sub(MOST_PLACES));
                places.push((id, index));
            }
        }
        let first = lines.iter().enumerate().find_map(|(index, line)| Some((index, line.number?)));
        let count = lines.iter().filter(|line| line.number.is_some()).count();
        let numbering =
            first.filter(|_| lines::one_run(&lines)).map(|(index, number)| (index, number, count));
        self.sources.insert(id, Source { lines: digests, numbering });
    }
}

/// The text that a call wrote: its last long string, which in an edit is the new text.
fn written_text(arguments: &str) -> String {
    let arguments = Value::json(arguments);
    let long = arguments.iter().flat_map(Value::strings).filter(|(_, text)| text.len() >= SHORTEST_RUN);
    long.last().map(|(_, text)| text.to_owned()).unwrap_or_default()
}

pub(crate) fn is_anchor(line: &Line) -> bool {
    line.body.trim_ascii().len() >= SHORTEST_ANCHOR
}
