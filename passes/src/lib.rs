//! The passes, which propose other ways to send each fragment, and the analysis that they rest on.
//!
//! Start at [`Analysis`]: it learns the [`Facts`] of each fragment as it arrives, and runs the passes
//! that `pass/mod.rs` lists. Nothing here knows a price or a provider's JSON, or does I/O.
//! What is known of particular agents and their tools is data, in `agents.toml`.

mod agents;
mod analysis;
mod call;
mod custom;
mod documents;
mod events;
mod extract;
mod facts;
mod images;
mod input;
mod line_index;
mod listing;
mod pass;
mod policy;
mod quotes;
mod round;
mod split;
mod standing;
#[cfg(test)]
mod tests;
mod text;
mod tools;
mod value;
mod work_list;

pub use agents::Agents;
pub use analysis::Analysis;
pub use call::{Script, path_in, strings_in};
pub use custom::{CustomPass, Fragment, Offer, PassFailure, Proposal};
pub use documents::Documents;
pub use events::Status;
pub use facts::{Facts, Subject};
pub use input::Resources;
pub use pass::PASSES;
pub use policy::{Action, Policy, Rule};
pub use round::Round;
pub use text::note::{OPENING, definition_of};
pub use text::{index, numbering};
pub use tools::MANY_TOOLS;
