//! The passes, which propose renderings, and the planner, which picks among them.
//!
//! Passes know no prices, and the planner knows no text. Neither knows a provider's JSON, reads a
//! clock or does I/O.

mod lines;
mod note;
mod pass;
mod planner;
mod policy;
mod reuse;
mod scoring;
mod study;

pub use lines::{bodies as line_bodies, slice as lines_of};
pub use note::RecallId;
pub use pass::NAMES as PASSES;
pub use pass::names::words as identifiers;
pub use planner::{
    Decision, Env, Journal, LedgerEntry, Occasion, Past, Planner, RECALL_CALL, RECALL_STAYS, RecallTool,
    Rewrite, Settings, Step, Target, Verdict,
};
pub use policy::{Action, Policy, Rule};
pub use scoring::{Candidate, ImageScorer, Score, THRESHOLD, Turn};
pub use study::{path_in, strings_in};
