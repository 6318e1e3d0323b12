//! Bills recorded conversations as a compiler would have sent them, and tries them on a model.
//!
//! Start at [`Logs`], which reads logs into [`Recording`]s. [`Recording::replay`] compiles each request of one and
//! bills the body that comes out. The bill comes from a simulated cache, with a recall charged wherever the recorded
//! reply quotes what was hidden. Both work from the bodies alone, so they share no logic with the passes or the
//! planner that they measure. Where a log has usage, `facts` and `sizes` take from it what the bodies cannot tell.

mod account;
mod biller;
mod estimate;
mod facts;
mod fill_in;
mod judge;
mod levers;
mod logs;
mod marking;
mod masking;
mod outcome;
mod pauses;
mod reading;
mod recording;
#[cfg(feature = "scorers")]
mod relevance;
mod replay;
mod sizes;
mod suggest;
mod trial;

pub use estimate::Estimate;
pub use levers::Lever;
pub use logs::{Logs, NamedRecording, Proxied};
pub use outcome::{Billed, Outcome, ToolUse};
pub use pauses::Pauses;
pub use recording::Recording;
#[cfg(feature = "scorers")]
pub use relevance::{ImageOutcome, Relevance};
pub use replay::Replay;
pub use suggest::{Suggestion, suggest};
pub use trial::{LiveOutcome, Trial};
