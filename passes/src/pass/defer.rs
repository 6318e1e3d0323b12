//! A tool that is unlikely to be called, as its name and one line. The model loads the rest when it wants it.

use tersec_ir::{Body, Deferral, Kind, Loss, Rendering, Tokens};

use crate::input::{Input, Pass, Stage};
use crate::text::note;

pub(super) const PASS: Pass =
    Pass { kinds: &[Kind::Tool], stage: Stage::FirstSend, propose: |input| Vec::from_iter(propose(input)) };

const LONGEST_LINE: usize = 120;

fn propose(input: &Input) -> Option<Rendering> {
    let chance = input.facts.chance_of_call?;
    let by = input.resources.deferral?;
    let name = input.fragment.tool.as_deref()?;
    let line = first_sentence(&input.fragment.function.as_ref()?.description);
    // A line of a list, or a whole declaration with its note and an open schema.
    let framing = Tokens(if by == Deferral::ByProvider { 3 } else { 22 });
    let tokens = input.resources.counter.count(&format!("{name} {line}")) + framing;
    Some(Rendering::new(Body::Deferred { line, by }, tokens, Loss::Detail { chance }))
}

fn first_sentence(description: &str) -> String {
    let line = description.trim().lines().next().unwrap_or_default();
    // A capital after the stop tells the end of a sentence from "e.g.".
    let mut ends = line.match_indices(". ").map(|(stop, _)| stop + 1);
    let end = ends.find(|&end| line[end..].trim_start().starts_with(char::is_uppercase));
    note::clipped(&line[..end.unwrap_or(line.len())], LONGEST_LINE)
}
