//! Bills recorded conversations as a compiler would have sent them, and tries them on a model.
//!
//! A [`Recording`] gives the requests, and a [`Till`] is shown the body that was sent for each. It
//! keeps a cache of its own and judges recalls from the text, so it shares no logic with the passes
//! or the planner that it measures.

mod cache;
mod judge;
mod live;
mod logs;
mod masking;
mod reading;
mod recording;
mod relevance;
mod till;

pub use live::{Endpoint, Estimate, LiveOutcome, Sample, send_samples};
pub use logs::{Found, Logged, Logs, Sent};
pub use recording::Recording;
pub use relevance::{ImageOutcome, Relevance};
pub use till::{Marking, Outcome, Till};
