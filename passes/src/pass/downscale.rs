//! A smaller copy of a new image, where the caller allows that.

use tersec_ir::{Kind, Loss, Rendering};

use crate::input::{Input, Pass, Stage};

pub(super) const PASS: Pass =
    Pass { kinds: &[Kind::Image], stage: Stage::FirstSend, propose: |input| Vec::from_iter(propose(input)) };

fn propose(input: &Input) -> Option<Rendering> {
    let side = input.resources.policy.downscale?;
    let (width, height) = input.fragment.picture?.size?;
    if width.max(height) <= side {
        return None;
    }
    let (body, tokens) = (input.resources.shrink)(input.id, side)?;
    let tokens = tokens + input.fragment.framing;
    Some(Rendering::new(body, tokens, Loss::Waived))
}
