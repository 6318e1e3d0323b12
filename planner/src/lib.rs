//! The planner, which picks among the passes' offers by what each would cost.
//!
//! Start at [`Planner::plan`]. For each request it estimates what the model will still need (`need`),
//! prices every offer (`pricing`), finds the cheapest plan (`search`, steered by `choose`), places the
//! cache markers (`markers`), and adds the outcome to the [`Journal`]. It reads no text, no provider's
//! JSON and no clock. Every number that was fitted to data is in `numbers.toml`.

mod branches;
mod budget;
mod cache;
mod change;
mod choose;
mod explain;
mod fold;
mod hedge;
mod images;
mod input;
mod journal;
mod markers;
mod need;
mod numbers;
mod planner;
mod pricing;
mod rates;
mod record;
mod recurrence;
mod scope;
mod search;
mod siblings;
mod state;
mod target;
#[cfg(test)]
mod tests;

pub use change::JournalChange;
pub use explain::{Decision, LedgerEntry, Verdict};
pub use input::{Environment, Marking, Past, PlanInput, RecallTool, Settings, Summary};
pub use journal::{Journal, PricedRewrite, Step};
pub use numbers::Numbers;
pub use planner::Planner;
pub use siblings::Siblings;
pub use target::Target;
