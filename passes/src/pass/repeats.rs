//! Runs of lines that the request already shows become references to them.
//!
//! A file that is read again is thus sent as its difference from the earlier read.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use tersec_ir::{Digest, Fragment, FragmentId, Kind, Loss, Plan, Rendering};

use super::Input;
use super::data::Value;
use super::listing::{self, Elision};
use crate::lines::{self, Line};
use crate::note::{self, OPENING};

/// Shorter lines are too common to start a search from.
const SHORTEST_ANCHOR: usize = 16;
/// The places remembered for one line, newest last.
const MOST_PLACES: usize = 6;
/// A shorter run is cheaper to show than to refer to.
const SHORTEST_RUN: usize = 80;

/// Where each line of the calls and results so far can be found.
#[derive(Default)]
pub(crate) struct Shown {
    places: FxHashMap<Digest, Vec<(FragmentId, u32)>>,
    sources: FxHashMap<FragmentId, Source>,
}

struct Source {
    lines: Vec<Digest>,
    /// The index and the number of the first line, if there is one numbered run.
    numbering: Option<(usize, u32, usize)>,
}

impl Shown {
    pub fn index(&mut self, id: FragmentId, fragment: &Fragment) {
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
pub(super) fn written_text(arguments: &str) -> String {
    let arguments = Value::json(arguments);
    let long = arguments.iter().flat_map(Value::strings).filter(|(_, text)| text.len() >= SHORTEST_RUN);
    long.last().map(|(_, text)| text.to_owned()).unwrap_or_default()
}

fn is_anchor(line: &Line) -> bool {
    line.body.trim_ascii().len() >= SHORTEST_ANCHOR
}

pub(crate) fn offer<'a>(
    input: &Input,
    shown: &Shown,
    plan: &Plan,
    label: impl Fn(FragmentId) -> &'a str,
) -> Option<Arc<Rendering>> {
    let is_open = !input.fragment.sealed && !input.facts.pinned && input.fragment.notes.terse.is_none();
    let own = shown
        .sources
        .get(&input.id)
        .filter(|_| input.fragment.kind == Kind::Result && is_open && input.takes_notes())?;
    let lines = input.lines();
    let (mut elisions, mut sources, mut start) = (Vec::new(), Vec::new(), 0);
    for run in lines.chunk_by(|line, next| line.leads_to(next) || line.number.or(next.number).is_none()) {
        let (mut free, end) = (start, start + run.len());
        for anchor in start..end {
            let places =
                shown.places.get(&own.lines[anchor]).filter(|_| anchor >= free).into_iter().flatten();
            let candidates = places.filter(|&&(source, _)| source < input.id && plan.shows(source)).map(
                |&(source, line)| {
                    let (ours, theirs) = (&own.lines[free..end], &shown.sources[&source].lines);
                    let (ours, theirs) = (ours.split_at(anchor - free), theirs.split_at(line as usize));
                    let back =
                        ours.0.iter().rev().zip(theirs.0.iter().rev()).take_while(|(a, b)| a == b).count();
                    let ahead = ours.1.iter().zip(theirs.1).take_while(|(a, b)| a == b).count();
                    Match { source, from: line as usize - back, start: anchor - back, len: back + ahead }
                },
            );
            // The model must find the lines themselves there, not a further reference or a new notation.
            let literal = candidates.filter(|found| found.is_literal(lines, plan));
            let Some(found) = literal.max_by_key(|found| found.len) else { continue };
            let repeated = &lines[found.start..found.start + found.len];
            if repeated.iter().map(|line| line.body.trim_ascii().len()).sum::<usize>() >= SHORTEST_RUN {
                let note = found.note(repeated, &shown.sources[&found.source], label(found.source), input);
                elisions.push(Elision { start: found.start, len: found.len, note });
                sources.push(found.source);
                free = found.start + found.len;
            }
        }
        start = end;
    }
    sources.sort_unstable();
    sources.dedup();
    (!sources.is_empty())
        .then(|| input.offer("repeats", listing::write(input, lines, &elisions), Loss::Nothing, sources))?
}

struct Match {
    source: FragmentId,
    /// The first line in the source.
    from: usize,
    /// The first line here.
    start: usize,
    len: usize,
}

impl Match {
    fn is_literal(&self, lines: &[Line], plan: &Plan) -> bool {
        let Some(rendering) = plan.rendering(self.source).filter(|sent| !sent.sources.is_empty()) else {
            return true;
        };
        let tersec_ir::Body::Text(text) = &rendering.body else { return false };
        let mut anchors = lines[self.start..self.start + self.len].iter().filter(|line| is_anchor(line));
        let ends = [anchors.next(), anchors.next_back()];
        ends.into_iter().flatten().all(|line| text.contains(line.body))
    }

    fn note(&self, repeated: &[Line], source: &Source, label: &str, input: &Input) -> String {
        let Self { source: id, from, len, .. } = *self;
        let part = if input.history[id].kind == Kind::Call { "call" } else { "result" };
        let within = |&(index, _, count): &(usize, u32, usize)| from >= index && from + len <= index + count;
        if len == source.lines.len() {
            format!("{OPENING}: same as the {label} {part} {id} above]")
        } else if let Some((index, number, _)) = source.numbering.filter(within) {
            let first = number as usize + from - index;
            format!("{OPENING}: same as lines {first}-{} of the {label} {part} {id} above]", first + len - 1)
        } else {
            // Without numbers to go by, a model finds the place by its first words.
            let opening = repeated.iter().find(|line| is_anchor(line)).map_or("", |line| line.body);
            format!(
                "{OPENING}: same as rows {}-{} of the {label} {part} {id} above, from: {}]",
                from + 1,
                from + len,
                note::quoted(opening, 32)
            )
        }
    }
}
