//! Replays recorded conversations and bills them, against a simulated cache.
//!
//! Recalls are estimated: one is charged wherever the recorded reply quotes something that was hidden.
//! The measuring is done by the `tersec-eval` crate, which these types hand a compiler's requests to.

#[cfg(feature = "scorers")]
mod images;
#[cfg(feature = "scorers")]
mod live;
mod logs;
mod recording;
mod replay;
mod run;

pub use logs::{Logs, Read};
pub use recording::Recording;
pub use replay::{Billed, Replay, ToolUse};
pub use tersec_eval::Outcome;
#[cfg(feature = "scorers")]
pub use {
    images::Relevance,
    live::Trial,
    tersec_eval::{Estimate, ImageOutcome, LiveOutcome},
};
