//! The recall tool, by which a model gets back what was hidden from it. Start at `answer.rs`.

mod answer;
mod archive;
mod copies;
pub(crate) mod deferred;
pub(crate) mod hidden_rounds;
mod lookup;
mod original;
mod search;
pub(crate) mod tool;

use tersec_ir::Plan;
use tersec_passes::Agents;

use crate::read::prepared::Prepared;
pub use answer::Recalled;
pub(crate) use answer::{answer_json, intercepts, messages};
pub(crate) use archive::Archive;

/// What a model's calls are judged against, and answered from.
#[derive(Clone, Copy)]
pub(crate) struct Sources<'a> {
    /// The request that the model replied to.
    pub request: &'a Prepared,
    /// How that was sent. Without it, anything may have been hidden.
    pub plan: Option<&'a Plan>,
    pub archive: Option<&'a Archive>,
    pub agents: &'a Agents,
}
