//! A start that many lines share, such as a folder, written once.

use tersec_ir::{Kind, Rendering};

use crate::input::{Input, Pass, Stage};
use crate::listing;

pub(super) const PASS: Pass = Pass {
    kinds: &[Kind::Result, Kind::Data],
    stage: Stage::Arrival,
    propose: |input| Vec::from_iter(propose(input)),
};

fn propose(input: &Input) -> Option<Rendering> {
    // The gutter pass writes a numbered text, and groups its other lines as it goes.
    let has_numbers = input.lines().iter().any(|line| line.number.is_some());
    if has_numbers { None } else { listing::shortest(input) }
}
