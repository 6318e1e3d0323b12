//! A result as a stub: how it ended, how much is hidden, how to get it, and an extract.

use tersec_ir::{Kind, Loss, Rendering, Tokens};

use crate::extract::{self, Outcome};
use crate::input::{Input, Pass, Stage};
use crate::text::note;

pub(super) const PASS: Pass = Pass { kinds: &[Kind::Result], stage: Stage::Arrival, propose };

/// A shorter result saves too little to be worth the doubt that a note raises.
const SHORTEST: Tokens = Tokens(80);

/// The stub with an extract, and a bare one.
fn propose(input: &Input) -> Vec<Rendering> {
    if input.fragment.tokens - input.fragment.framing < SHORTEST {
        return Vec::new();
    }
    let bare = input.hidden(format_args!("{}; {}", Outcome::of(input), note::extent(input.text())));
    let extract = extract::of(input)
        .map(|extract| input.rendering(format!("{bare}\n{extract}"), Loss::Text { names: 0.0 }));
    let names = if extract.is_some() { 1.0 } else { 0.0 };
    extract.into_iter().chain([input.rendering(bare, Loss::Text { names })]).collect()
}
