//! An image as its description.

use tersec_ir::{Kind, Loss, Rendering};

use crate::input::{Input, Pass, Stage};

pub(super) const PASS: Pass = Pass { kinds: &[Kind::Image], stage: Stage::Arrival, propose };

fn propose(input: &Input) -> Vec<Rendering> {
    vec![input.rendering(format!("{} {}", input.hidden("image"), input.facts.label), Loss::Pixels)]
}
