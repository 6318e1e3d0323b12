//! What one exchange cost and saved. It holds no content, so it can go into any log.

use std::fmt;

use serde::{Deserialize, Serialize};
use tersec_backends::Format;
use tersec_planner::Wait;
use tersec_sidecar::GateCounts;

use super::caller::Caller;
use super::notices::Notice;
use crate::report::{Dollars, MissCause};
use crate::state::log::ConversationId;

/// The account of one exchange. Money is in US dollars, at the catalogue's prices.
#[derive(Clone, Debug, Default, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Outcome {
    /// The same for all exchanges of a conversation. It is empty if the request could not be read.
    pub conversation: ConversationId,
    /// The same for the conversations of one piece of work: an agent's side calls, its subagents, and what follows a
    /// summary.
    pub session: ConversationId,
    /// The side of the hold-out that the session was drawn for, if lots were drawn.
    pub arm: Option<Arm>,
    /// Who sent the request.
    pub caller: Caller,
    /// A coding agent made it for its own ends, as for a title.
    pub is_side_call: bool,
    /// The model.
    pub model: String,
    /// The bundle that the request was narrowed to.
    pub bundle: Option<String>,
    /// The API, if it is known.
    pub format: Option<Format>,
    /// What was sent.
    pub mode: Mode,
    /// Why the request was not compiled, or why nothing in it could be hidden.
    pub notice: Option<Notice>,
    /// The provider's last status, or tersec's own if it ended the exchange with an error.
    pub status: Option<u16>,
    /// The caller got a whole reply.
    pub complete: bool,
    /// The replies that the provider gave.
    pub rounds: u32,
    /// The recalls that were answered.
    pub recalls: u32,
    /// What the provider billed for all rounds.
    pub billed: Billed,
    /// What the rounds that the caller never saw added to that.
    pub recall_dollars: f64,
    /// What the sidecar has cost since the last exchange, its work in the background included.
    pub sidecar_dollars: f64,
    /// What came to the novelty gate in that time.
    pub gate: GateCounts,
    /// An estimate of the input tokens of the caller's own request.
    pub plain_tokens: u32,
    /// An estimate of what the caller alone would have paid for it and its reply, with its own markers and lifetimes.
    pub plain_dollars: f64,
    /// `plain_dollars` less the bill and the sidecar: negative for a loss. In [`Mode::Shadow`], what compiling would have saved.
    pub saved_dollars: f64,
    /// The tokens of earlier reasoning that were left out for the first time. They cannot be recalled.
    pub dropped_reasoning: u32,
    /// What the conversation waits for now, if it is expected to go on.
    pub awaits: Option<Wait>,
    /// Why the cache missed, if it did.
    pub miss: Option<MissCause>,
    /// The model binds its reasoning to what tersec sent, so it would refuse or drop that reasoning without tersec.
    pub is_bound: bool,
}

/// What went to the provider.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Mode {
    /// The compiled request.
    Compiled,
    /// Compiling failed, so the history as it was last sent, and the rest as it stands.
    Fallback,
    /// The caller's request, while compiling was only estimated.
    Shadow,
    /// The caller's request, since its conversation is held out for comparison.
    Holdout,
    /// A request of the proxy's own, which keeps a cache alive. Its plain bill is zero, so all its cost is a loss.
    Renewal,
    /// The caller's request, which cannot be compiled.
    #[default]
    Unchanged,
}

/// A side of the hold-out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum Arm {
    /// Its requests are compiled.
    Compiled,
    /// They are sent as they are.
    Holdout,
}

/// The usage of all rounds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[cfg_attr(feature = "typescript", derive(ts_rs::TS))]
#[non_exhaustive]
pub struct Billed {
    /// Input tokens, cached ones included.
    pub input: u32,
    /// Those that were read from the cache.
    pub read: u32,
    /// Those that were written to it.
    pub written: u32,
    /// Output tokens, reasoning included.
    pub output: u32,
    /// What they cost.
    pub dollars: f64,
    /// The provider gave no usage, or the reply was cut short before it had given all, so some counts are estimates.
    pub estimated: bool,
    /// The model's prices are a guess, and so are all the dollars of this outcome.
    pub guessed: bool,
}

/// The name that it has in JSON.
impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// The name that it has in JSON.
impl fmt::Display for Arm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { conversation, model, billed, recalls, .. } = self;
        let verb = match (self.mode == Mode::Shadow, self.saved_dollars < 0.0) {
            (false, false) => "saved",
            (false, true) => "lost",
            (true, false) => "would save",
            (true, true) => "would lose",
        };
        write!(f, "{conversation} {} {}: ", model.escape_debug(), self.mode)?;
        write!(f, "{} tokens in, {} out, ", billed.input, billed.output)?;
        if self.caller.is_subscription {
            let share =
                self.saved_dollars.abs() / self.plain_dollars.max(billed.dollars).max(f64::MIN_POSITIVE);
            write!(f, "{verb} {:.0}% of its usage", 100.0 * share)?;
        } else {
            let guess = if billed.guessed { " at guessed prices" } else { "" };
            write!(
                f,
                "{}{guess}, {verb} {}",
                Dollars(billed.dollars).precise(),
                Dollars(self.saved_dollars.abs()).precise()
            )?;
        }
        write!(f, ", {recalls} recalled")?;
        if self.dropped_reasoning > 0 {
            write!(f, ", {} tokens of reasoning left out", self.dropped_reasoning)?;
        }
        if let Some(cause) = self.miss {
            write!(f, ", cache miss ({cause})")?;
        }
        if let Some(notice) = &self.notice {
            write!(f, ", {}", notice.cause)?;
        }
        match self.status {
            _ if self.complete => Ok(()),
            Some(status @ 300..) => write!(f, ", status {status}"),
            _ => write!(f, ", cut short"),
        }
    }
}
