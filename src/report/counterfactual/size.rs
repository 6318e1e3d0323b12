//! The size of the request that was not sent, in the provider's own tokens.
//!
//! Our counts of text are off by a factor, and reasoning cannot be counted at all. So as little as possible is
//! estimated: each size is the last one plus what this turn added, and the provider's reports say what that was.

use serde::{Deserialize, Serialize};
use tersec_ir::{Digest, Tokens};

use super::Both;
use super::shape::{Content, Shape};

/// A first request is mostly tools, which count unlike later text. So it weighs as no more than so many tokens.
const FIRST_WEIGHT: Tokens = Tokens(2000);

/// The sizes of one turn's requests, and what the conversation has shown of how the provider counts.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Sizes {
    requests: Both<Request>,
    /// The next request's growth will show what was added: this one was counted, and no hidden round followed it.
    is_telling: bool,
    /// The output of the reply, and the part of it that the other request would not have had.
    output: Tokens,
    extra_output: Tokens,
    /// The provider's tokens for each of ours.
    text: Ratio,
    /// Its tokens for each block of reasoning.
    reasoning: Ratio,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Request {
    tokens: Tokens,
    content: Content,
    /// The index and the key of its longest prefix.
    end: (usize, Digest),
}

/// A quotient of two sums.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(super) struct Ratio(i64, i64);

impl Sizes {
    /// `reported` is the provider's count of the request that was sent. Each of the two `extends` its `last`, or not.
    pub fn new(
        shapes: &Both<Shape>,
        reported: Option<Tokens>,
        last: Option<&Self>,
        extends: Both<bool>,
    ) -> Self {
        let mut sizes = last.cloned().unwrap_or_else(|| Self::first(shapes, reported));
        if let Some(size) = reported
            && extends.sent
            && sizes.is_telling
        {
            sizes.learn_text(&shapes.sent, size);
        }
        if extends.unsent {
            sizes.learn_reasoning(&shapes.unsent);
        }

        let before = sizes.requests;
        let sent = match reported {
            Some(size) => size.float(),
            None if extends.sent => sizes.grown(before.sent, &shapes.sent),
            None => sizes.estimate(shapes.sent.content),
        };
        let has_new_reasoning = before.unsent.gains_reasoning(&shapes.unsent);
        let extra = if has_new_reasoning { sizes.extra_output.float() } else { 0.0 };
        let gap = sizes.estimate(shapes.unsent.content) - sizes.estimate(shapes.sent.content);
        let unsent = if extends.sent && sizes.is_telling {
            // Both grew by as much, but for what was left out this time.
            let last_gap = sizes.estimate(before.unsent.content) - sizes.estimate(before.sent.content);
            before.unsent.tokens.float() + (sent - before.sent.tokens.float()) + (gap - last_gap) - extra
        } else if extends.unsent && shapes.sent.end() != shapes.unsent.end() {
            sizes.grown(before.unsent, &shapes.unsent) - extra
        } else {
            sent + gap
        };
        sizes.requests =
            Both { sent: Request::new(&shapes.sent, sent), unsent: Request::new(&shapes.unsent, unsent) };
        sizes.is_telling = reported.is_some();
        sizes
    }

    pub fn tokens(&self) -> Both<Tokens> {
        Both { sent: self.requests.sent.tokens, unsent: self.requests.unsent.tokens }
    }

    /// Whether each of the next turn's requests only adds to this turn's.
    pub fn lead_to(&self, next: &Both<Shape>) -> Both<bool> {
        let Both { sent, unsent } = self.requests;
        Both { sent: sent.leads_to(&next.sent), unsent: unsent.leads_to(&next.unsent) }
    }

    pub fn reply(&mut self, output: Tokens, extra: Tokens, is_first_round: bool) {
        self.output = output;
        self.extra_output = extra;
        self.is_telling &= is_first_round;
    }

    /// What is known before the first turn.
    fn first(shapes: &Both<Shape>, reported: Option<Tokens>) -> Self {
        let Content { text, reasoning_blocks } = shapes.sent.content;
        let weight = text.min(FIRST_WEIGHT);
        let mut ratio = Ratio::default();
        match reported {
            Some(size) if reasoning_blocks == 0 => {
                ratio.add(size.float() * weight.float() / text.float().max(1.0), weight.float());
            }
            _ => ratio.add(weight.float(), weight.float()),
        }
        Self {
            requests: Both {
                sent: Request::new(&shapes.sent, 0.0),
                unsent: Request::new(&shapes.unsent, 0.0),
            },
            is_telling: false,
            output: Tokens(0),
            extra_output: Tokens(0),
            text: ratio,
            reasoning: Ratio::default(),
        }
    }

    /// Learns from a request of `size` that only adds to the last one.
    fn learn_text(&mut self, shape: &Shape, size: Tokens) {
        let last = self.requests.sent;
        let mut counted = size - last.tokens;
        let mut estimated = shape.content.text - last.content.text;
        // A reply with reasoning comes back as large as it was billed.
        if last.gains_reasoning(shape) {
            counted = counted - self.output;
            estimated = estimated - shape.reply;
        }
        self.text.add(counted.float(), estimated.float());
    }

    fn learn_reasoning(&mut self, shape: &Shape) {
        let last = self.requests.unsent;
        if last.gains_reasoning(shape) {
            let blocks = shape.content.reasoning_blocks - last.content.reasoning_blocks;
            self.reasoning.add(self.last_reasoning(shape), blocks.into());
        }
    }

    /// The size of `shape`, which only adds to `last`.
    fn grown(&self, last: Request, shape: &Shape) -> f64 {
        let text = (shape.content.text - last.content.text).float() * self.scale();
        let reasoning = if last.gains_reasoning(shape) { self.last_reasoning(shape) } else { 0.0 };
        last.tokens.float() + text + reasoning
    }

    /// What is left of the last output once its text is taken off.
    fn last_reasoning(&self, shape: &Shape) -> f64 {
        self.output.float() - shape.reply.float() * self.scale()
    }

    fn estimate(&self, content: Content) -> f64 {
        let each_block = self.reasoning.or(0.0).max(0.0);
        content.text.float() * self.scale() + f64::from(content.reasoning_blocks) * each_block
    }

    fn scale(&self) -> f64 {
        self.text.or(1.0).clamp(0.25, 4.0)
    }
}

impl Request {
    fn new(shape: &Shape, tokens: f64) -> Self {
        Self { tokens: Tokens(tokens.round() as u32), content: shape.content, end: shape.end() }
    }

    fn leads_to(self, next: &Shape) -> bool {
        let (index, key) = self.end;
        next.prefixes.get(index).is_some_and(|prefix| prefix.key == key)
    }

    fn gains_reasoning(self, next: &Shape) -> bool {
        next.content.reasoning_blocks > self.content.reasoning_blocks
    }
}

impl Ratio {
    pub fn add(&mut self, part: f64, whole: f64) {
        self.0 = self.0.saturating_add(part.round() as i64);
        self.1 = self.1.saturating_add(whole.round() as i64);
    }

    /// Its value, or `otherwise` if nothing has been added.
    pub fn or(self, otherwise: f64) -> f64 {
        if self.1 > 0 { self.0 as f64 / self.1 as f64 } else { otherwise }
    }
}
