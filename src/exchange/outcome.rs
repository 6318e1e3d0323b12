//! What one exchange cost and saved. It holds no content, so it can go into any log.

use std::fmt;

use serde::{Deserialize, Serialize};
use tersec_backends::Format;

use super::notices::Notice;
use crate::report::MissCause;
use crate::state::log::ConversationId;

/// The account of one exchange. Money is in US dollars, at the catalogue's prices.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Outcome {
    /// The same for all exchanges of a conversation. It is empty if the request could not be read.
    pub conversation: ConversationId,
    /// The model.
    pub model: String,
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
    /// An estimate of the input tokens of the caller's own request.
    pub plain_tokens: u32,
    /// An estimate of what that request and the same reply would have cost, with the cache used well.
    pub plain_dollars: f64,
    /// `plain_dollars` less the bill: negative for a loss. In [`Mode::Shadow`], what compiling would have saved.
    pub saved_dollars: f64,
    /// Why the cache missed, if it did.
    pub miss: Option<MissCause>,
    /// The model binds its reasoning to what tersec sent, so it would refuse or drop that reasoning without tersec.
    pub is_bound: bool,
}

/// What went to the provider.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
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
    /// The caller's request, which cannot be compiled.
    #[default]
    Unchanged,
}

/// The usage of all rounds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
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
    /// The provider gave no usage, so the input is tersec's estimate and the output is unknown.
    pub estimated: bool,
}

/// The name that it has in JSON.
impl fmt::Display for Mode {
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
        write!(f, "{} tokens in, {} out, ${:.4}, ", billed.input, billed.output, billed.dollars)?;
        write!(f, "{verb} ${:.4}, {recalls} recalled", self.saved_dollars.abs())?;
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
