//! A result as a stub: how much is hidden, how to get it, an extract, and all that the agent added to it.

use tersec_ir::{Kind, Loss, Rendering, Tokens};

use crate::extract::{self, Output, Verdict};
use crate::input::{Input, Pass, Stage};

pub(super) const PASS: Pass = Pass { kinds: &[Kind::Result], stage: Stage::Arrival, propose };

/// A shorter result saves too little to be worth the doubt that a note raises.
const SHORTEST: Tokens = Tokens(80);

/// The stub with an extract, and a bare one.
fn propose(input: &Input) -> Vec<Rendering> {
    let Some(split) = input.facts.split.as_deref() else { return Vec::new() };
    if input.fragment.tokens - input.fragment.framing < SHORTEST || split.output.is_empty() {
        return Vec::new();
    }
    let output = Output::of(input, [(input.fragment, split)].into_iter());
    let verdict = Verdict::of(input);
    let extent = extract::extent(&output);
    let mut opening = vec![match verdict {
        Some(verdict) => input.hidden(format_args!("{verdict}; {extent}")),
        None => input.hidden(extent),
    }];
    opening.extend(split.notices.iter().map(|notice| format!("it says: {notice}")));
    let added: Vec<_> =
        split.added.iter().map(|span| format!("\n{}", &input.fragment.text[span.clone()])).collect();

    let stub = |extract: &[String], names| {
        input.counted([&opening, extract, &added].concat().join("\n"), Loss::Text { names })
    };
    let extract = extract::of(input, &output, verdict);
    if extract.is_empty() { vec![stub(&[], 0.0)] } else { vec![stub(&extract, 0.0), stub(&[], 1.0)] }
}
