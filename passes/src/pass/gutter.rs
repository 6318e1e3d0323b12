//! Line numbers without their padding.

use tersec_ir::{Kind, Rendering};

use crate::input::{Input, Pass, Stage};
use crate::listing;

pub(super) const PASS: Pass = Pass {
    kinds: &[Kind::Result, Kind::Data],
    stage: Stage::Arrival,
    propose: |input| Vec::from_iter(propose(input)),
};

fn propose(input: &Input) -> Option<Rendering> {
    let has_numbers = input.lines().iter().any(|line| line.number.is_some());
    if has_numbers { listing::shortest(input) } else { None }
}
