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
    input.lines().iter().all(|line| line.number.is_none()).then(|| listing::shortest(input))?
}
