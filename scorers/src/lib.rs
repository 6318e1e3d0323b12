//! Image scorers: the sandbox, the language models and the sidecar, put together.
//!
//! [`Scorers`] is what all conversations share, [`ScoringState`] what one of them keeps, and
//! [`TurnScorer`] scores the images of one request. Nothing here knows a wire format.

mod background;
mod budget;
mod drafts;
mod facts;
mod helpers;
mod run;
mod scorers;
mod script;
mod state;
mod turn;

pub use scorers::{Scored, Scorers};
pub use state::ScoringState;
pub use tersec_nlp::tokens as keywords;
pub use turn::{Pixels, TurnScorer};
