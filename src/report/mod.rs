//! What was done to a request and why, as data. Token counts are estimates; money is in US dollars.

pub(crate) mod account;
pub(crate) mod counterfactual;
pub(crate) mod diff;

use std::fmt;

use serde::{Deserialize, Serialize};
use tersec_backends::Format;
use tersec_ir::excerpt;
pub use tersec_ir::{Bill, Dollars};

/// The account of one compiled request.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The model that it was priced for.
    pub model: String,
    /// The format that it was written in.
    pub format: Format,
    /// The target.
    pub target: String,
    /// The number of requests that the plan was priced over.
    pub horizon: f64,
    /// The predicted bill for its input.
    pub sent: Bill,
    /// The same for the caller's request with the cache used well.
    pub plain: Bill,
    /// The same for the caller's request exactly as it was given, with its own cache markers or none.
    pub given: Bill,
    /// The recalls to expect over the horizon.
    pub expected_recalls: f64,
    /// This request's share of what they would cost.
    pub expected_recall_dollars: f64,
    /// What the sidecar has cost since the compiler's last request. An exchange has that in its outcome instead.
    pub sidecar_dollars: f64,
    /// `plain` less `sent`, expected recalls and the sidecar. It is negative while a rewrite is being paid for.
    pub saved_dollars: f64,
    /// The predicted bill of the conversation so far, without recalls.
    pub conversation_dollars: f64,
    /// The same for the plain requests.
    pub conversation_plain_dollars: f64,
    /// The same for the requests as they were given.
    pub conversation_given_dollars: f64,
    /// The change to what had been sent, if there was one.
    pub rewrite: Option<Rewrite>,
    /// Why the request is not expected to read all of the last one from the cache.
    pub miss: Option<Miss>,
    /// The passes' changes at this request, taken or not.
    pub passes: Vec<Pass>,
    /// What the model reads besides the fragments. With them, it adds up to `sent`.
    pub added: Vec<Added>,
    /// Every fragment, in order.
    pub fragments: Vec<Fragment>,
    /// What the caller should know.
    pub warnings: Vec<String>,
    /// Names to send in the `anthropic-beta` header.
    pub betas: Vec<String>,
    /// The model's prices are a guess, and so are all the dollars of this report.
    pub guessed: bool,
}

/// A part of the prompt that is not in the caller's request.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Added {
    /// `provider`, for what the provider puts ahead of every request, or `recall tool`.
    pub name: &'static str,
    /// Its size.
    pub tokens: u32,
    /// Its text, where that is known.
    pub text: Option<String>,
}

/// A priced change to what was already sent.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Rewrite {
    /// The index of the first fragment that changed.
    pub from: usize,
    /// Tokens taken out.
    pub tokens_saved: u32,
    /// Cached tokens that are no longer read.
    pub cached_tokens_lost: u32,
    /// The gain over the horizon under the target, in plain input tokens. A limit can force a loss.
    pub sum: f64,
    /// What it adds to this request's bill. It is negative if the rewrite is cheaper at once.
    pub dollars_now: f64,
    /// The part of that which is output: the model is assumed to think some dropped reasoning again.
    pub rethinking_dollars: f64,
    /// What it takes off the bill of each later request.
    pub dollars_each: f64,
    /// The later requests that it takes to earn that back, if it ever does.
    pub pays_back_after: Option<u32>,
}

/// One pass's changes to either new or already sent fragments.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Pass {
    /// The pass.
    pub name: String,
    /// The fragments were already sent.
    pub rewrites: bool,
    /// How many fragments.
    pub fragments: usize,
    /// Tokens taken out.
    pub tokens_saved: u32,
    /// Cached tokens that these changes alone would forfeit.
    pub cached_tokens_lost: u32,
    /// Their gain over the horizon less that loss, in plain input tokens.
    pub sum: f64,
    /// That sum in dollars. Under a target other than cost, it includes what time and quality are taken to be worth.
    pub dollars: f64,
    /// The changes were made.
    pub taken: bool,
}

/// How one fragment was sent.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Fragment {
    /// Such as `f12`.
    pub id: String,
    /// The JSON path of the tool, message or item that holds it.
    pub path: String,
    /// `tool`, `prompt`, `example`, `data`, `message`, `call`, `result`, `image`, `reasoning` or `opaque`.
    pub kind: &'static str,
    /// `system`, `user`, `assistant` or `tool`.
    pub role: &'static str,
    /// The tool that it defines, calls or comes from.
    pub tool: Option<String>,
    /// For a result, the id of its call.
    pub call: Option<String>,
    /// Its first words.
    pub excerpt: String,
    /// Its size as given.
    pub tokens: u32,
    /// Its size as sent. For an image, that includes its being shown again.
    pub sent_tokens: u32,
    /// `verbatim`, or the pass whose rendering was sent.
    pub rendering: String,
    /// What was sent leaves something out.
    pub lossy: bool,
    /// `read`, `write` or `plain`.
    pub cache: &'static str,
    /// A cache marker follows it.
    pub marker: bool,
    /// Why it was sent so.
    pub reason: String,
    /// The caller's rule that applies to it.
    pub rule: Option<String>,
    /// For an image, how it was judged.
    pub image: Option<Image>,
}

/// How an image was judged.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Image {
    /// What it shows, as far as is known.
    pub description: String,
    /// Its latest score, from 0 to 100.
    pub score: Option<f32>,
    /// Who gave that score: `default`, `sidecar`, `judge`, the caller's own scorer (`custom`), or the `caller` itself.
    pub scorer: Option<String>,
    /// The Python that gave it.
    pub source: Option<String>,
    /// Why a better judge was not used.
    pub fallback: Option<String>,
    /// `sent`, `hidden`, or `shown again`.
    pub fate: &'static str,
    /// The id of the message at which it is shown again.
    pub shown_at: Option<String>,
}

/// Why the cache was not read as far as the last request went.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Miss {
    /// The kind of reason.
    pub cause: MissCause,
    /// The same in words, with the place.
    pub detail: String,
}

/// The kinds of [`Miss`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum MissCause {
    /// The caller changed what it had sent before.
    Changed,
    /// The caller sent the same tools in another order.
    ToolOrder,
    /// The model changed, or a setting that the cache is keyed on.
    Settings,
    /// The provider no longer had the entry.
    Expired,
    /// The request, or the one before it, was too short to be cached.
    UnderMinimum,
    /// tersec shortened earlier content.
    Rewritten,
}

/// The name that it has in JSON.
impl std::fmt::Display for MissCause {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl Miss {
    pub(crate) fn new(cause: MissCause, detail: impl Into<String>) -> Self {
        Self { cause, detail: detail.into() }
    }
}

/// A prediction beside the provider's own figures.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Observation {
    /// What was predicted.
    pub predicted: Bill,
    /// What was billed, unless the request was refused.
    pub billed: Option<Bill>,
    /// Why the cache missed, if it did.
    pub miss: Option<Miss>,
    /// The provider refused or dropped reasoning: see [`Conversation::repair`](crate::Conversation::repair).
    pub unbound: bool,
}

/// The first difference between two requests.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Difference {
    /// Where it is in the second.
    pub path: String,
    /// The first request's text there.
    pub before: String,
    /// The second's.
    pub after: String,
    /// The first request's tokens that can still be read from the cache, at most.
    pub cached_tokens_kept: u32,
    /// Those that cannot.
    pub cached_tokens_lost: u32,
    /// What writing those again costs over reading them.
    pub dollars: f64,
    /// The model's prices are a guess.
    pub guessed: bool,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { model, target, sent, plain, given, .. } = self;
        let guess = if self.guessed { " at guessed prices" } else { "" };
        writeln!(f, "{model}{guess}, target {target}")?;
        for (name, bill) in [("compiled", sent), ("plain", plain), ("as given", given)] {
            let Bill { tokens, read, dollars, .. } = *bill;
            writeln!(
                f,
                "{name:>9}: {tokens:>7} tokens, {read:>7} read from the cache, {}",
                Dollars(dollars).precise()
            )?;
        }
        let verb = if self.saved_dollars < 0.0 { "loses" } else { "saves" };
        write!(
            f,
            "This request {verb} {} after expected recalls",
            Dollars(self.saved_dollars.abs()).precise()
        )?;
        write!(
            f,
            ".\nSo far, without recalls, the input costs {} against {} plain. All are estimates.",
            Dollars(self.conversation_dollars).precise(),
            Dollars(self.conversation_plain_dollars).precise()
        )?;
        for Fragment { id, image, reason, .. } in &self.fragments {
            let Some(Image { description, score, scorer, fate, .. }) = image else { continue };
            let score = match (score, scorer) {
                (Some(score), Some(scorer)) => format!("score {score:.0} ({scorer})"),
                _ => "not scored".into(),
            };
            let description = excerpt(description, 50);
            write!(f, "\nImage {id}, {description}: {fate}, {score}. {reason}")?;
        }
        for warning in &self.warnings {
            write!(f, "\nWarning: {warning}.")?;
        }
        Ok(())
    }
}

impl fmt::Display for Rewrite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { from, tokens_saved, dollars_now, dollars_each, .. } = self;
        write!(f, "The history was rewritten from f{from} on, which took out {tokens_saved} tokens. ")?;
        let verb = if *dollars_now > 0.0 { "costs" } else { "saves" };
        write!(f, "That {verb} {} now", Dollars(dollars_now.abs()).precise())?;
        if self.rethinking_dollars > 0.0 {
            let rethinking = Dollars(self.rethinking_dollars).precise();
            write!(
                f,
                ", counting {rethinking} for the model to think again after its old reasoning was left out"
            )?;
        }
        write!(f, ". It saves {} on each later request", Dollars(*dollars_each).precise())?;
        match self.pays_back_after {
            Some(0) => f.write_str("."),
            Some(1) => f.write_str(", so the next request pays it back."),
            Some(requests) => write!(f, ", so it pays back after {requests} requests."),
            None => f.write_str(", so it does not pay back in money."),
        }
    }
}
