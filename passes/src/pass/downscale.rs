//! A smaller copy of a new image, where the caller allows that.

use tersec_ir::{Kind, Loss, Rendering};

use crate::input::{Input, Pass, Stage};

pub(super) const PASS: Pass =
    Pass { kinds: &[Kind::Image], stage: Stage::FirstSend, propose: |input| Vec::from_iter(propose(input)) };

fn propose(input: &Input) -> Option<Rendering> {
    let (side, (width, height)) = (input.resources.policy.downscale?, input.fragment.picture?.size?);
    let (body, tokens) = (width.max(height) > side).then(|| (input.resources.shrink)(input.id, side))??;
    let tokens = tokens + input.fragment.framing;
    Some(Rendering::new(body, tokens, Loss::Waived))
}
