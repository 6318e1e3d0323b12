//! What a conversation keeps between requests. `docs/state.md` describes how it is stored.
//!
//! A caller that compiles by hand saves it whole (`saved`). An exchange keeps it as a `log` of `change`s.

pub(crate) mod change;
pub(crate) mod choices;
mod envelope;
pub(crate) mod feedback;
pub(crate) mod log;
mod saved;

use tersec_planner::Planner;

use crate::recall::hidden_rounds::HiddenRounds;
use crate::recall::tool::Definition;
use crate::scoring::ScoringState;
use crate::state::change::Logged;
use crate::state::choices::Choices;
use crate::state::feedback::Feedback;

/// All that a history cannot tell.
#[derive(Default)]
pub(crate) struct State {
    pub planner: Planner,
    pub hidden: HiddenRounds,
    /// The hidden rounds of histories that the caller has left.
    pub left: Vec<HiddenRounds>,
    pub feedback: Feedback,
    pub scoring: ScoringState,
    /// Only an exchange makes these, so only a log holds them.
    pub choices: Choices,
    pub recall_tool: Definition,
    /// What the log has of it. `None` if the next change must hold everything.
    logged: Option<Logged>,
}

impl State {
    /// Whether this release could have made it. One that fails this could make a compile panic.
    pub fn is_sound(&self) -> bool {
        self.planner.journal().is_sound()
            && self.left.iter().chain([&self.hidden]).all(HiddenRounds::is_sound)
    }
}
