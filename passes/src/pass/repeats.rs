//! Runs of lines that the request already shows become references to them.
//!
//! A file that is read again is thus sent as its difference from the earlier read.

use tersec_ir::{FragmentId, Kind, Loss, Plan, Rendering};

use crate::input::{Input, Pass, Stage};
use crate::line_index::{SHORTEST_RUN, Source, is_anchor};
use crate::listing::{self, Elision};
use crate::text::lines::Line;
use crate::text::note::{self, OPENING};

pub(super) const PASS: Pass =
    Pass { kinds: &[Kind::Result], stage: Stage::FirstSend, propose: |input| Vec::from_iter(propose(input)) };

fn propose(input: &Input) -> Option<Rendering> {
    let (index, plan) = (input.line_index, input.plan);
    let own = index.sources.get(&input.id).filter(|_| input.takes_notes())?;
    let lines = input.lines();
    let (mut elisions, mut sources, mut start) = (Vec::new(), Vec::new(), 0);
    for run in lines.chunk_by(|line, next| line.leads_to(next) || line.number.or(next.number).is_none()) {
        let (mut free, end) = (start, start + run.len());
        for anchor in start..end {
            let places =
                index.places.get(&own.lines[anchor]).filter(|_| anchor >= free).into_iter().flatten();
            let candidates = places.filter(|&&(source, _)| source < input.id && plan.shows(source)).map(
                |&(source, line)| {
                    let (ours, theirs) = (&own.lines[free..end], &index.sources[&source].lines);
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
                let note = found.note(
                    repeated,
                    &index.sources[&found.source],
                    &input.facts_of(found.source).label,
                    input,
                );
                elisions.push(Elision { start: found.start, len: found.len, note });
                sources.push(found.source);
                free = found.start + found.len;
            }
        }
        start = end;
    }
    sources.sort_unstable();
    sources.dedup();
    (!sources.is_empty()).then(|| Rendering {
        sources,
        ..input.rendering(listing::write(input, lines, &elisions), Loss::Nothing)
    })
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
